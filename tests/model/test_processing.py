import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close

from surgformer_hf import SurgformerVideoProcessor, read_frames
from surgformer_hf.model.clip_sampling import clip_seconds
from surgformer_hf.model.margin_cropping import content_box
from tests.support import real_data
from tests.support.tiny import noise_frames


@pytest.fixture
def processor():
    return SurgformerVideoProcessor(num_frames=4, frame_interval=3, size={"height": 32, "width": 32})


def test_padding_repeats_the_earliest_second_reached():
    assert clip_seconds(9, 6, 4).tolist() == [1, 1, 1, 1, 5, 9]


@given(st.integers(0, 500), st.integers(1, 32), st.integers(1, 9))
def test_clips_step_back_from_the_target(target, frames, interval):
    expected = [target]
    while len(expected) < frames:
        expected.insert(0, expected[0] - interval if expected[0] >= interval else expected[0])
    assert clip_seconds(target, frames, interval).tolist() == expected


@pytest.mark.parametrize("name", ["frame1", "frame2"])
def test_matches_the_authors_preprocessing(name):
    folder = real_data("margins")
    found = SurgformerVideoProcessor().prepare_frame(Image.open(folder / f"{name}.png").convert("RGB"))
    expected = np.array(Image.open(folder / f"{name}.expected.png"), dtype=float)
    assert np.abs(found.permute(1, 2, 0).numpy() - expected).mean() < 0.5


@given(st.integers(0, 10_000))
def test_the_box_agrees_with_a_real_median_filter(seed):
    random = np.random.default_rng(seed)
    grey = np.where(random.random((90, 120)) < 0.3, 200, 15).astype(np.uint8)
    cv2.circle(grey, random.integers(20, 90, 2).tolist(), int(random.integers(20, 60)), 16, -1)
    rows, columns = np.nonzero(cv2.medianBlur((grey > 15).astype(np.uint8), 19)[:, 10:-10])
    expected = slice(rows.min(), rows.max()), slice(columns.min() + 10, columns.max() + 10)
    assert content_box(torch.from_numpy(grey).expand(3, -1, -1)) == expected


def test_a_dark_frame_is_kept_whole():
    assert content_box(torch.full((3, 300, 400), 15, dtype=torch.uint8)) == (slice(None), slice(None))


def test_files_and_arrays_give_the_same_clip(processor, video):
    expected = processor(video).pixel_values
    frames = np.stack(list(read_frames(video, fps=5)))
    assert expected.shape == (1, 4, 3, 32, 32)
    for same in (frames, list(frames), torch.from_numpy(frames).permute(0, 3, 1, 2), frames[None]):
        assert_close(processor(same, video_metadata={"fps": 5}).pixel_values, expected)
    assert_close(processor(frames[[155, 170, 185, 200]]).pixel_values, expected)
    assert_close(processor([video, str(video)]).pixel_values, expected.expand(2, -1, -1, -1, -1))
    assert_close(processor(video, at_seconds=4.9).pixel_values, processor(frames[[5, 5, 5, 20]]).pixel_values)


def test_normalisation():
    white = np.full((16, 8, 8, 3), 255, np.uint8)
    expected = (1 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    assert_close(SurgformerVideoProcessor()(white).pixel_values[0, 0, :, 0, 0], expected)


def test_what_cannot_be_sampled_is_refused(processor, video):
    with pytest.raises(ValueError, match="without their rate"):
        processor(noise_frames(9))
    with pytest.raises(ValueError, match="uint8 RGB"):
        processor(noise_frames(4) / 255)
    with pytest.raises(ValueError, match="last whole second is 40"):
        processor(video, at_seconds=41)
    with pytest.raises(ValueError, match="whole number"):
        SurgformerVideoProcessor(frame_interval=0.5)
