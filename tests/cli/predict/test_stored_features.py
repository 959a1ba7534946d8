"""A frame is encoded once, and what release 0.2 stored is not computed again."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from surgformer_hf.cases.case import Case, Cases
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.prediction.batch.run import predict_cases
from surgformer_hf.prediction.batch.settings import BatchSettings
from surgformer_hf.results.output_options import OutputOptions
from surgformer_hf.runtime.predictor import Predictor
from surgformer_hf.runtime.run_options import RunOptions
from tests.support import FIXTURES, contents, python
from tests.support.predicting import rows, summary
from tests.support.tiny import noise_frames

RELEASE = FIXTURES / "release-0.2"
VIDEOS = RELEASE / "recordings" / "videos"

WITHOUT_TORCH_OR_DECODING = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "openvino", "onnxruntime"]))
from surgformer_hf.cli import main
from surgformer_hf.model.video_reading import Recording
Recording.__init__ = None
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def checkpoint():
    return RELEASE / "memory-model"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def encoded(monkeypatch):
    """A list that gains the number of clips in each run of a network."""
    run, counts = Predictor.run, []
    monkeypatch.setattr(
        Predictor, "run", lambda self, frames, clips: counts.append(len(clips)) or run(self, frames, clips)
    )
    return counts


def assert_same_answers(found, expected):
    for ours, theirs in zip(rows(found), rows(expected), strict=True):
        assert ours.pop("phase") == theirs.pop("phase")
        assert list(map(float, ours.values())) == pytest.approx(list(map(float, theirs.values())), abs=1e-4)


@pytest.mark.parametrize("model", ["memory-model", "export"])
def test_the_models_of_release_0_2_give_the_answers_that_they_gave(surgformer, out, model):
    if model == "export":
        pytest.importorskip("onnxruntime")
    command = ["predict", VIDEOS, "--join-parts", "--model", RELEASE / model, "--formats"]
    assert surgformer(*command, "--output", out)[0] == 0
    assert surgformer(*command, "--smooth", "--output", out / "smoothed")[0] == 0
    for name in ("op3", "op4"):
        assert_same_answers(out / f"{name}.csv", RELEASE / "results" / f"{name}.csv")
    assert_same_answers(out / "smoothed" / "op3.csv", RELEASE / "results-smoothed" / "op3.csv")
    assert json.loads((out / "op3.json").read_text())["model"]["fingerprint"] == "649c0496e9eea0c8"


def test_its_results_are_finished_and_stay_as_they_are(predict, out, encoded):
    shutil.copytree(RELEASE / "results", out)
    for _ in range(2):
        status, output, _ = predict(VIDEOS, "--join-parts", "--challenge-fps=2")
        assert status == 0
        assert output == ""
    assert contents(out) | {"summary.csv": None} == contents(RELEASE / "results") | {"summary.csv": None}
    assert summary(out) == summary(RELEASE / "results")

    assert predict(VIDEOS, "--join-parts", "--challenge-fps=2", "--no-thumbnails")[0] == 0
    assert "data:image/jpeg" not in (out / "op1.html").read_text()
    assert not encoded


def test_so_are_those_in_half_precision(predict, out, encoded):
    shutil.copytree(RELEASE / "results-bfloat16", out)
    assert "finished earlier" in predict(VIDEOS / "op3.mp4", "--dtype=bfloat16", "--formats")[2]
    assert not encoded


def test_its_feature_store_serves_predict(predict, out, cache, encoded):
    shutil.copytree(RELEASE / "feature-store", cache)
    assert predict(VIDEOS, "--join-parts", "--formats")[0] == 0
    assert not encoded
    assert_same_answers(out / "op4.csv", RELEASE / "results" / "op4.csv")


@pytest.mark.parametrize("flags", [["--smooth"], ["--delay=8"], ["--fast"], ["--dtype=bfloat16"]])
def test_other_settings_encode_nothing_again(predict, surgformer, checkpoint, out, tmp_path, encoded, flags):
    surgformer("features", VIDEOS / "op1.mp4", "--model", checkpoint, "--output", tmp_path / "features")
    assert predict(VIDEOS / "op1.mp4", "--formats", *flags)[0] == 0
    assert sum(encoded) == 15
    stored = json.loads((out / "op1.json").read_text())
    assert stored["settings"]["dtype"] == "float32"
    assert stored["delay"] == (8 if flags == ["--delay=8"] else 0)
    assert "finished earlier" in predict(VIDEOS / "op1.mp4", "--formats", *flags)[2]


def test_a_fast_run_does_not_pass_for_a_whole_one(predict, out, encoded):
    predict(VIDEOS / "op3.mp4", "--fast", "--formats")
    encoded.clear()
    predict(VIDEOS / "op3.mp4", "--formats")
    assert sum(encoded) == 17
    assert_same_answers(out / "op3.csv", RELEASE / "results" / "op3.csv")


def test_a_new_head_needs_neither_torch_nor_decoding(predict, checkpoint, out, tmp_path):
    from surgformer_hf.runtime.loading import remember_checkpoint

    predict(VIDEOS, "--join-parts")
    before = (out / "op4.csv").read_bytes()
    model = shutil.copytree(checkpoint, tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    weights["memory_head.weight"] = np.roll(weights["memory_head.weight"], 1, axis=0)
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    remember_checkpoint(model)
    done = python("-c", WITHOUT_TORCH_OR_DECODING, "predict", VIDEOS, "--join-parts", "--model", model, "--output", out)
    assert done.stdout.count(".csv") == 4
    assert (out / "op4.csv").read_bytes() != before


def test_what_a_model_was_taught_of_the_outside_reaches_its_results_without_encoding(
    predict, checkpoint, out, tmp_path, encoded
):
    model = shutil.copytree(checkpoint, tmp_path / "model")
    write_video(video := tmp_path / "op.mp4", noise_frames(1).repeat(30, axis=0), fps=1)
    predict(video, "--model", model, "--formats")
    assert json.loads((out / "op.json").read_text())["outside"] != [[0, 30]]
    encoded.clear()
    (model / "outside.json").write_text(json.dumps({"format_version": 1, "weights": [0] * 128, "bias": 1}))
    predict(video, "--model", model, "--formats")
    assert (json.loads((out / "op.json").read_text())["outside"], encoded) == ([[0, 30]], [])
    assert "finished earlier" in predict(video, "--model", model, "--formats")[2]


def test_no_thumbnail_is_taken_from_where_a_person_keeps_them_out(checkpoint, out, tmp_path):
    write_video(video := tmp_path / "op.mp4", noise_frames(1).repeat(30, axis=0), fps=1)
    settings = BatchSettings(str(checkpoint), RunOptions(backend="torch"), outputs=OutputOptions(thumbnails=True))
    for stretches, has_picture in (((), True), (((0, 30),), False)):
        predict_cases(Cases([Case("op", (video,))]), out, settings, hidden={(video.resolve(),): stretches})
        assert ("data:image/jpeg" in (out / "op.html").read_text()) == has_picture


def test_a_folder_of_pictures_is_a_case(predict, out):
    assert predict(RELEASE / "pictures", "--thumbnails")[0] == 0
    assert summary(out) == {"op5": 6}
    assert "finished earlier" in predict(RELEASE / "pictures", "--thumbnails")[2]
    assert predict(RELEASE / "pictures", "--frame-fps=0.5")[0] == 0
    assert summary(out) == {"op5": 12}
