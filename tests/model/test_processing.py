import platform

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close
from torchvision.transforms.v2 import functional as torchvision

from surgformer_hf import InputError, SurgformerVideoProcessor, read_frames
from surgformer_hf.model.clip_sampling import clip_seconds
from surgformer_hf.model.frame_preparation import content_box, resize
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
    assert content_box(np.dstack([grey] * 3)) == expected


def test_a_dark_frame_is_kept_whole():
    assert content_box(np.full((300, 400, 3), 15, np.uint8)) == (slice(None), slice(None))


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


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512") and platform.machine() != "arm64",
    reason="torchvision resizes in floating point on this processor",
)
@given(st.lists(st.integers(1, 130), min_size=4, max_size=4))
def test_resizing_equals_torchvisions_bit_for_bit(sizes):
    frame = np.random.default_rng(sizes).integers(0, 256, (*sizes[:2], 3), dtype=np.uint8)
    expected = torchvision.resize(torch.from_numpy(frame).permute(2, 0, 1), sizes[2:], antialias=False)
    assert np.array_equal(resize(frame, *sizes[2:]), expected.permute(1, 2, 0))


def test_the_margin_is_cut_unless_that_is_switched_off(processor):
    clip = np.zeros((4, 300, 500, 3), np.uint8)
    clip[:, 40:260, 120:380] = 200
    plain = {"do_rescale": False, "do_normalize": False}
    assert (processor(clip, **plain).pixel_values == 200).all()
    assert (processor(clip, do_crop_margin=False, **plain).pixel_values[..., :7] == 0).all()


@pytest.mark.parametrize("settings", [{}, {"do_crop_margin": False}, {"do_crop_margin": False, "do_resize": False}])
def test_the_saved_settings_prepare_the_same_frames(settings, tmp_path):
    processor = SurgformerVideoProcessor(size={"height": 20, "width": 30}, **settings)
    processor.save_pretrained(tmp_path)
    prepare = SurgformerVideoProcessor.from_pretrained(tmp_path).preparation
    frame = np.pad(noise_frames(1)[0], [(9, 9), (30, 30), (0, 0)])
    assert np.array_equal(prepare(frame), processor.prepare_frame(frame))


@pytest.mark.parametrize(
    ("settings", "value", "shape"),
    [
        ({"do_normalize": False}, 0.2, (32, 32)),
        ({"do_normalize": False, "do_rescale": False}, 51, (32, 32)),
        ({"do_normalize": False, "rescale_factor": 0.5}, 25.5, (32, 32)),
        ({"do_rescale": False, "image_mean": [1, 1, 1], "image_std": [2, 2, 2]}, 25, (32, 32)),
        ({"image_mean": 0.1, "image_std": 0.5, "size": {"height": 5, "width": 6}}, 0.2, (5, 6)),
        ({"do_normalize": False, "do_resize": False, "do_crop_margin": False}, 0.2, (8, 9)),
    ],
)
def test_settings_are_heeded_when_loading_and_when_calling(processor, settings, value, shape, tmp_path):
    processor.save_pretrained(tmp_path)
    clip, before = np.full((4, 8, 9, 3), 51, np.uint8), processor.to_dict()
    for found in (SurgformerVideoProcessor.from_pretrained(tmp_path, **settings)(clip), processor(clip, **settings)):
        assert_close(found.pixel_values, torch.full((1, 4, 3, *shape), float(value)))
    assert processor.to_dict() == before


@pytest.mark.parametrize(
    "setting", [{"do_center_crop": True}, {"resample": 3}, {"fps": 2}, {"do_resize": False}, {"num_frames": 0}]
)
def test_a_setting_that_cannot_be_heeded_is_refused_by_name(processor, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        SurgformerVideoProcessor(**setting)
    with pytest.raises(InputError, match=next(iter(setting))):
        processor(noise_frames(4), **setting)


def test_a_misspelt_setting_is_refused(processor):
    with pytest.raises(TypeError, match="do_normalise"):
        processor(noise_frames(4), do_normalise=False)
