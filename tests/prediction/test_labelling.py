import dataclasses
import os
import shutil
import weakref

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import InputError, Timeline, label_recording, phase_at
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.prediction import coarse_to_fine as skimming
from surgformer_hf.prediction import labelling
from surgformer_hf.prediction.search import Search
from surgformer_hf.runtime import encoding as observing
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from surgformer_hf.runtime.predictor import PredictorSettings
from surgformer_hf.runtime.prefetch import prefetch
from surgformer_hf.runtime.smoothing import ClipHead, count_transitions
from tests.support.tiny import noise_frames


class ArrayCase(JoinedVideo):
    """Frames that no codec has touched: an encoder would let later frames alter earlier ones."""

    def __init__(self, frames, video):
        super().__init__(video)
        self.frames, self.seconds = frames, len(frames)

    def frames_at(self, seconds):
        return iter(self.frames[seconds])


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_every_second_is_the_plain_model_on_the_processors_clip(checkpoint, video, batch_size):
    model, processor = AutoModel.from_pretrained(checkpoint), AutoVideoProcessor.from_pretrained(checkpoint)
    timeline = labelling.label_case(
        JoinedVideo(video), load_predictor(checkpoint, RunOptions(batch_size=batch_size, backend="torch"))
    )
    for second in (0, 1, 7, 14, 15, 21, 40):
        expected = model(**processor(video, at_seconds=second)).logits[0].softmax(-1)
        assert_close(torch.from_numpy(timeline.probabilities[second]), expected, atol=1e-5, rtol=0)


def test_later_frames_never_change_an_earlier_prediction(checkpoint, video):
    frames, predictor = noise_frames(30), load_predictor(checkpoint, RunOptions(backend="torch"))
    changed = np.concatenate([frames[:18], noise_frames(12, seed=1)])
    one, other = (labelling.label_case(ArrayCase(f, video), predictor).probabilities for f in (frames, changed))
    assert np.array_equal(one[:18], other[:18])
    assert (one[18:] != other[18:]).any(axis=1).all()


def test_fast_gives_the_dense_answer_wherever_it_computes(checkpoint, video, monkeypatch):
    monkeypatch.setattr(skimming, "_SEARCH_WINDOW", 17)
    predictor = load_predictor(checkpoint, RunOptions(backend="torch"))
    dense, fast = (labelling.label_case(JoinedVideo(video), predictor, search) for search in (None, Search(8, 0)))
    assert (fast.uses_later_frames, dense.uses_later_frames) == (True, False)
    assert fast.computed[::8].all()
    assert not fast.computed.all()
    np.testing.assert_allclose(fast.probabilities[fast.computed], dense.probabilities[fast.computed], atol=1e-5)
    np.testing.assert_allclose(fast.probabilities.sum(axis=1), 1, atol=1e-5)


def test_the_python_interface(checkpoint, video):
    timeline = label_recording(video, AutoModel.from_pretrained(checkpoint))
    table = timeline.to_dataframe()
    assert list(table.columns) == ["time", "phase", *timeline.phase_names]
    assert len(table) == sum(timeline.durations.values()) == timeline.segments[-1].end == 41
    answer = phase_at(video, 12.7, checkpoint, backend="torch")
    assert (answer.time, answer.phase) == (12, timeline.phase_at(12.7)) == (12, table["phase"][12])
    assert list(answer.probabilities.values()) == pytest.approx(timeline.probabilities[12], abs=1e-5)
    assert label_recording(video, checkpoint, smooth=True, backend="torch").uses_later_frames
    with pytest.raises(ValueError, match="no frame at 41"):
        phase_at(video, 41, checkpoint)


def test_a_memory_model_answers_alike_by_every_road(memory_checkpoint, video):
    predictor, case = load_predictor(memory_checkpoint, RunOptions(batch_size=3, backend="torch")), JoinedVideo(video)
    features = np.concatenate(list(observing.encode_steps(case.frames_at, predictor, range(21))))
    for weight in (0.3, None):
        expected = labelling.timeline_from(features, predictor.head, predictor.settings, 41, weight).probabilities
        found = labelling.label_case(case, predictor, smoothing_weight=weight)
        np.testing.assert_allclose(found.probabilities, expected, atol=1e-6)
    answer = phase_at(video, 27.5, memory_checkpoint, backend="torch")
    assert list(answer.probabilities.values()) == pytest.approx(expected[27], abs=1e-4)
    assert label_recording(video, memory_checkpoint, fast=True, backend="torch").computed[::16].all()


def test_the_files_of_a_case_share_one_clock(tmp_path):
    shades = np.arange(0, 250, 10, dtype=np.uint8)[:, None, None, None] * np.ones((1, 16, 16, 3), np.uint8)
    write_video(tmp_path / "a.mp4", shades[:10], fps=4)  # 2.5 s
    write_video(tmp_path / "b.mp4", shades[10:], fps=4)
    case = JoinedVideo([tmp_path / "a.mp4", tmp_path / "b.mp4"])
    assert [round(frame.mean() / 10) for frame in case.frames_at(range(case.seconds))] == list(range(0, 25, 4))


def test_prefetching_is_bounded_and_passes_errors_on():
    made = []

    def items():
        for number in range(1, 20):
            made.append(number)
            yield number
        raise ValueError("damaged")

    with pytest.raises(ValueError, match="damaged"):
        for number in prefetch(items(), depth=3):
            assert len(made) <= number + 3


def test_an_output_that_is_no_number_is_an_error(checkpoint, video):
    model = AutoModel.from_pretrained(checkpoint)
    model.classifier.bias.data[3] = torch.nan
    with pytest.raises(ValueError, match="not a number"):
        label_recording(video, model)


def test_no_more_frames_are_held_late_in_a_recording_than_early(checkpoint, video):
    plain, alive, counts = (
        load_predictor(checkpoint, RunOptions(batch_size=4, backend="torch")),
        weakref.WeakValueDictionary(),
        [],
    )

    def prepare(frame):
        alive[len(counts)] = prepared = plain.prepare(frame)
        counts.append(len(alive))
        return prepared

    predictor = dataclasses.replace(plain, prepare=prepare)
    assert len(list(observing.encode_steps(ArrayCase(noise_frames(120), video).frames_at, predictor, range(120)))) == 30
    assert len(counts) == 120
    assert max(counts) <= 14 + 4 + 8 + 2  # A clip's reach, a batch, the read-ahead, and those changing hands.


def test_a_file_name_need_not_be_utf8(video, tmp_path):
    path = tmp_path / os.fsdecode(b"op\xe9ration.mp4")
    try:
        shutil.copy(video, path)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert len(list(JoinedVideo(path).frames_at([0, 40]))) == 2


@pytest.mark.parametrize("kind", ["checkpoint", "memory_checkpoint"])
def test_a_delayed_answer_uses_the_next_seconds_and_no_more(kind, video, request):
    predictor = load_predictor(request.getfixturevalue(kind), RunOptions(backend="torch"))
    frames = noise_frames(30)
    cases = [ArrayCase(own, video) for own in (frames, np.concatenate([frames[:20], noise_frames(10, seed=1)]))]
    one, other = (labelling.label_case(case, predictor, delay=6) for case in cases)
    np.testing.assert_allclose(one.probabilities[:14], other.probabilities[:14], atol=1e-7)
    assert np.abs(one.probabilities[14] - other.probabilities[14]).max() > 1e-6
    assert one.delay == 6
    assert one.uses_later_frames


@pytest.mark.parametrize("given", [{"delay": -1}, {"delay": 301}, {"delay": 0.5}, {"delay": 4, "smooth": True}])
def test_an_impossible_delay_is_refused(given, video, checkpoint):
    with pytest.raises(InputError, match="delay"):
        label_recording(video, checkpoint, **given)


def test_a_usual_phase_that_is_missing_or_far_too_short_is_named():
    def timeline(*lengths):
        return Timeline(np.arange(4).repeat(lengths), ("a", "b", "c", "d"))

    head = ClipHead(count_transitions([timeline(30, 60, 90, 0), timeline(40, 70, 80, 50)], 4))
    settings = PredictorSettings(("a", "b", "c", "d"), 1, 1)
    assert labelling.short_phases(timeline(0, 19, 30, 0), head, settings) == {"a": 30, "b": 60}
    assert labelling.short_phases(timeline(0, 19, 30, 0), ClipHead(None), settings) == {}
