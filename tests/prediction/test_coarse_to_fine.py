"""What `--fast` decodes, seen through a network that reads the time drawn into each frame."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from surgformer_hf import InputError
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.cases.key_frames import nearest_key_frames
from surgformer_hf.model.phase_memory import PhaseMemory
from surgformer_hf.prediction.labelling import label_case
from surgformer_hf.prediction.search import Search
from surgformer_hf.runtime.loading import load_predictor
from surgformer_hf.runtime.predictor import Predictor, PredictorSettings
from surgformer_hf.runtime.smoothing import ClipHead
from tests.support.recordings import X264, encode, read_time_ms

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command to make recordings")


class Clock:
    """The second phase starts at `change_seconds`."""

    backend, dtype, batch_size = "clock", "float32", 3
    change_seconds = 31.5

    def __init__(self):
        self.decoded, self.clips = [], []

    def prepare(self, frame):
        self.decoded.append(read_time_ms(frame) / 1000)
        return np.array(self.decoded[-1])

    def run(self, frames, clips):
        self.clips += frames[clips].tolist()
        return np.eye(2, dtype=np.float32)[(frames[clips[:, -1]] >= self.change_seconds).astype(int)]


class RememberingHead(ClipHead):
    is_stateful = True


def clock_predictor(head, num_frames, step_seconds):
    clock, settings = Clock(), PredictorSettings(("a", "b"), num_frames, 4, step_seconds)
    return clock, Predictor(settings, clock.prepare, clock, head(None), str, str)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """A minute each, by the seconds between key frames."""
    folder = tmp_path_factory.mktemp("key-frames")
    for gap in (3, 20):
        encode(folder / f"{gap}.mp4", 61, f"{X264} -g {5 * gap}", fps=5, size=(160, 96))
    return {gap: JoinedVideo(folder / f"{gap}.mp4") for gap in (3, 20)}


def test_a_key_frame_is_taken_only_within_its_bounds(cases):
    found = nearest_key_frames(cases[20], [9, 11, 11, 30, 59], [0, 0, 0, 25, 0], [60, 60, 19, 35, 99])
    assert found == pytest.approx([0, 20, 0, 30, 60])
    twice = JoinedVideo([cases[20].parts[0].path] * 2)
    assert nearest_key_frames(twice, [80], 0, 200) == pytest.approx([81])


def test_a_memory_model_sees_key_frames_and_then_frames_of_their_own_steps_around_a_change(cases):
    clock, predictor = clock_predictor(RememberingHead, 1, 4)
    progress = []
    fast = label_case(cases[3], predictor, Search(4), advance=progress.append)
    assert clock.decoded == [0, 3, 9, 12, 15, 21, 24, 27, 33, 36, 39, 45, 48, 51, 57, 60, 28]
    assert fast.segments == label_case(cases[3], predictor).segments == [(0, 32, "a"), (32, 61, "b")]
    assert fast.uses_later_frames
    assert sum(progress) == 61


def test_where_no_key_frame_is_near_the_exact_frame_is_taken_once(cases):
    clock, predictor = clock_predictor(RememberingHead, 1, 4)
    label_case(cases[20], predictor, Search(4))
    assert clock.decoded == list(range(0, 61, 4))


def test_a_wide_grid_leaves_out_steps_but_not_near_a_change(cases):
    clock, predictor = clock_predictor(RememberingHead, 2, 4)
    fast = label_case(cases[3], predictor, Search.suited_to(predictor, grid_seconds=12, min_confidence=0.5))
    assert fast.segments == [(0, 32, "a"), (32, 61, "b")]
    assert np.flatnonzero(fast.computed[::4]).tolist() == [0, 3, 5, 6, 7, 8, 9, 10, 11, 12, 15]
    assert clock.clips[6:] == [[16, 21], [24, 28], [28, 33], [36, 40], [40, 45]]  # The grid had the other two.
    with pytest.raises(InputError, match="multiple of the model's 4 s, not 6"):
        Search.suited_to(predictor, grid_seconds=6)


def test_a_change_is_followed_when_a_close_look_moves_it(cases):
    """The first look puts the change at 28 s, and the second at 24 s, which brings 8 s within a grid of it."""
    clock, predictor = clock_predictor(RememberingHead, 1, 4)
    clock.change_seconds = 21
    fast = label_case(cases[20], predictor, Search.suited_to(predictor, min_confidence=0))
    assert fast.segments == [(0, 24, "a"), (24, 61, "b")]
    assert clock.decoded == [*(0, 20, 32, 40, 60), *(12, 16, 20, 24, 28, 36, 40, 44), 8]


def test_an_unsure_model_sees_each_step_once_and_by_a_key_frame_early_in_it_if_there_is_one(cases):
    clock, predictor = clock_predictor(RememberingHead, 1, 4)
    clock.run = lambda frames, clips: np.tile(np.float32([0.6, 0.4]), (len(clips), 1))
    assert label_case(cases[3], predictor, Search(12, 0.95)).computed.all()
    assert clock.decoded == [*(0, 12, 24, 36, 48, 60), *(4, 9, 16, 21, 28, 33, 40, 45, 52, 57)]


def test_each_kind_of_model_has_its_own_defaults():
    assert Search.suited_to(clock_predictor(ClipHead, 2, 1)[1]) == Search(32, 0.5)
    assert Search.suited_to(clock_predictor(RememberingHead, 1, 4)[1]) == Search(16, 0.95)


def test_a_calibrated_memory_is_trusted_at_a_lower_confidence(memory_checkpoint):
    predictor = load_predictor(memory_checkpoint)
    settings = predictor.head.settings.stored()
    for temperature, sure in ((1.0, 0.95), (2.5, 0.8)):
        head = PhaseMemory(predictor.head.arrays, **settings | {"online_temperature": temperature})
        assert Search.suited_to(replace(predictor, head=head)).min_confidence == sure


def test_an_unsure_step_is_in_doubt_too():
    probabilities = np.array([[0.9, 0.1]] * 3 + [[0.6, 0.4]] + [[0.9, 0.1]] * 3)
    assert np.flatnonzero(Search(4, 0.7).steps_in_doubt(probabilities, 1)).tolist() == [2, 3, 4]
    assert not Search(4, 0.5).steps_in_doubt(probabilities, 1).any()


@pytest.mark.parametrize(("gap", "decoded"), [(3, 16 + 4), (20, 61)])
def test_bisection_decodes_between_its_clips_only_near_a_change_if_key_frames_allow(cases, gap, decoded):
    clock, predictor = clock_predictor(ClipHead, 2, 1)
    assert label_case(cases[gap], predictor, Search.suited_to(predictor)).segments == [(0, 32, "a"), (32, 61, "b")]
    assert len(clock.decoded) == len(set(clock.decoded)) == decoded
    assert all(last - first == 4 or last == 0 for first, last in clock.clips)
