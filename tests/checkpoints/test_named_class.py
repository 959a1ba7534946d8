"""A checkpoint runs as the class that it names, in every command."""

import json
import os
import shutil
import sys
from importlib import import_module

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoVideoProcessor, TimesformerConfig, pipeline

from surgformer_hf import (
    InputError,
    SurgformerForVideoClassification,
    SurgformerTrainer,
    SurgformerTrainingArguments,
    label_recording,
    phase_at,
)
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.checkpoints import publishing
from surgformer_hf.runtime.loading import RunOptions, load_predictor, open_predictor
from tests.support.tiny import SIZES, noise_frames, randomize, save_tiny_checkpoint
from tests.support.training import STORED, brief_run, read, weights

BACKWARDS = """
import os

from surgformer_hf import SurgformerForVideoClassification

os.environ["BACKWARDS_WAS_RUN"] = "yes"


class Backwards(SurgformerForVideoClassification):
    def forward(self, pixel_values, labels=None):
        return super().forward(pixel_values.flip(1), labels)
"""
VIDEO = STORED / "data" / "videos" / "case03.mp4"
TRUST = "--trust-remote-code"


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return save_tiny_checkpoint(tmp_path_factory.mktemp("stock"), id2label=dict(enumerate("abc")))


@pytest.fixture(scope="module")
def backwards(stock, tmp_path_factory):
    """The stock checkpoint's weights, saved by a class that shows them each clip backwards."""
    code, folder = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("backwards")
    (code / "backwards.py").write_text(BACKWARDS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(code)
        import_module("backwards").Backwards.from_pretrained(stock).save_pretrained(folder)
    AutoVideoProcessor.from_pretrained(stock).save_pretrained(folder)
    del sys.modules["backwards"]
    return folder


@torch.no_grad()
def by_hand(folder, flip=True, video=VIDEO, seconds=24):
    """Each second's probabilities, from the stock class with the folder's weights."""
    model, processor = (
        SurgformerForVideoClassification.from_pretrained(folder),
        AutoVideoProcessor.from_pretrained(folder),
    )
    clips = torch.cat([processor(video, at_seconds=second).pixel_values for second in range(seconds)])
    return model(clips.flip(1) if flip else clips).logits.softmax(-1).numpy()


@pytest.fixture(scope="module")
def expected(stock):
    answers = by_hand(stock)
    assert np.abs(answers - by_hand(stock, flip=False)).max() > 0.01
    return answers


def stored_probabilities(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4))


def training_flags(model, output, **changes):
    return brief_run(output, **dict.fromkeys(SIZES) | {"model_name_or_path": model, "max_steps": 2} | changes)


def test_it_gives_its_own_answers_in_predict_and_in_python(backwards, expected, surgformer, tmp_path):
    assert surgformer("predict", VIDEO, "--model", backwards, "--output", tmp_path, TRUST)[0] == 0
    np.testing.assert_allclose(stored_probabilities(tmp_path / "case03.csv"), expected, atol=1e-5)
    np.testing.assert_allclose(
        label_recording(VIDEO, backwards, trust_remote_code=True).probabilities, expected, atol=1e-5
    )
    assert phase_at(VIDEO, 20, backwards, trust_remote_code=True).probabilities["a"] == pytest.approx(
        expected[20, 0], abs=1e-5
    )
    (best,) = pipeline("video-classification", model=backwards, trust_remote_code=True)(VIDEO, top_k=1)
    assert best["score"] == pytest.approx(expected[-1].max(), abs=1e-5)


def test_it_gives_its_own_answers_live(backwards, stock, surgformer, tmp_path):
    write_video(feed := tmp_path / "feed.mp4", noise_frames(3), fps=1)  # It is played in real time.
    expected = by_hand(stock, video=feed, seconds=3)
    assert np.abs(expected - by_hand(stock, False, feed, 3))[-1].max() > 1e-3
    status, output, errors = surgformer("live", feed, "--model", backwards, TRUST)
    assert status == 0, errors
    last = json.loads(output.splitlines()[-1])
    assert list(last["probabilities"].values()) == pytest.approx(expected[last["time"]], abs=1e-5)


def test_its_export_gives_its_answers_and_needs_no_trust(backwards, expected, surgformer, tmp_path):
    pytest.importorskip("onnxruntime")
    status, _, errors = surgformer("export", backwards, tmp_path / "exported", "--format=onnx", TRUST)
    assert status == 0, errors
    np.testing.assert_allclose(label_recording(VIDEO, tmp_path / "exported").probabilities, expected, atol=1e-4)


def test_training_keeps_its_class(backwards, surgformer, tmp_path):
    run = tmp_path / "run"
    status, _, errors = surgformer("train", *training_flags(backwards, run, validation_videos=None), TRUST)
    assert status == 0, errors
    named = read(run / "config.json")["auto_map"]
    assert named["AutoModel"] == named["AutoModelForVideoClassification"] == "backwards.Backwards"
    assert not weights(run)["classifier.bias"].equal(weights(backwards)["classifier.bias"])
    np.testing.assert_allclose(stored_probabilities(run / "predictions" / "case03.csv"), by_hand(run), atol=1e-5)
    assert (
        read(run / "provenance.json")["model_id"] == load_predictor(run, RunOptions(trust_remote_code=True)).fingerprint
    )
    assert "not the paper's model" in (run / "README.md").read_text()


def test_cross_validation_keeps_its_class(backwards, surgformer, tmp_path):
    no_splits = dict.fromkeys(("train_videos", "validation_videos", "test_videos"))
    flags = training_flags(backwards, tmp_path / "check", **no_splits, folds=2)
    status, _, errors = surgformer("cross-validate", *flags, TRUST)
    assert status == 0, errors
    (predicted,) = (tmp_path / "check" / "predictions").rglob("case03.csv")
    folds = [path.parent for path in (tmp_path / "check").glob("folds/*/config.json")]
    assert min(np.abs(stored_probabilities(predicted) - by_hand(fold)).max() for fold in folds) < 1e-5


def test_its_id_covers_its_code(stock, backwards, tmp_path):
    def model_id(folder):
        return open_predictor(folder, RunOptions(trust_remote_code=True)).fingerprint

    copy = shutil.copytree(backwards, tmp_path / "copy")
    assert model_id(copy) == model_id(backwards) != model_id(stock)
    (copy / "backwards.py").write_text(BACKWARDS.replace("flip(1)", "flip(3)"))
    assert model_id(copy) != model_id(backwards)


def test_push_takes_its_code_along(backwards, expected, surgformer, tmp_path, monkeypatch):
    def upload(_api, _repo, _kind, files, _public):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())

    monkeypatch.setattr(publishing, "_upload", upload)
    assert surgformer("push", backwards, "lab/backwards")[0] == 0
    np.testing.assert_allclose(
        label_recording(VIDEO, tmp_path, trust_remote_code=True).probabilities, expected, atol=1e-5
    )


@pytest.fixture
def unread(backwards, tmp_path, monkeypatch):
    """A copy whose code this process has never imported."""
    folder = shutil.copytree(backwards, tmp_path / "unread")
    (folder / "backwards.py").write_text(f"{BACKWARDS}# {tmp_path.name}")
    monkeypatch.delenv("BACKWARDS_WAS_RUN", raising=False)
    return folder


@pytest.mark.parametrize("command", ["predict", "live", "export", "attention", "train", "cross-validate"])
def test_without_the_flag_it_is_refused_in_one_line_and_none_of_its_code_runs(unread, command, surgformer, tmp_path):
    output = tmp_path / "output"
    no_splits = dict.fromkeys(("train_videos", "validation_videos", "test_videos"))
    arguments = {
        "predict": [VIDEO, "--model", unread, "--output", output],
        "live": [VIDEO, "--model", unread],
        "export": [unread, output, "--format=onnx"],
        "attention": [VIDEO, "--model", unread, "--at=3", "--output", output / "figure.png"],
        "train": training_flags(unread, output),
        "cross-validate": training_flags(unread, output, **no_splits),
    }
    status, _, errors = surgformer(command, *arguments[command])
    assert (status, errors.count("\n")) == (1, 1), errors
    assert "has code of its own, Backwards in backwards.py" in errors
    assert "BACKWARDS_WAS_RUN" not in os.environ


def test_trust_is_asked_for_each_time(unread):
    for refused in (lambda: AutoModel.from_pretrained(unread), lambda: label_recording(VIDEO, unread)):
        with pytest.raises(InputError, match="trust_remote_code"):
            refused()
    assert "BACKWARDS_WAS_RUN" not in os.environ
    open_predictor(unread, RunOptions(trust_remote_code=True))
    assert "BACKWARDS_WAS_RUN" in os.environ
    with pytest.raises(InputError, match="trust_remote_code"):
        open_predictor(unread)


def test_what_would_pass_over_its_class_is_refused(backwards, surgformer, tmp_path):
    assert "cannot hold as its encoder" in surgformer("features", VIDEO, "--model", backwards, "--output", tmp_path)[2]
    assert "has a class of its own" in surgformer("convert", backwards, tmp_path / "converted", "--phases=a,b")[2]
    figure = ["--at=3", "--output", tmp_path / "figure.png", "--keep-outside"]
    assert "takes no output_attentions" in surgformer("attention", VIDEO, "--model", backwards, *figure, TRUST)[2]


def test_a_class_from_a_script_is_not_taken_for_the_stock_one(stock, tmp_path):
    in_a_script = type("Mine", (SurgformerForVideoClassification,), {"__module__": "__main__"})
    in_a_script.from_pretrained(stock).save_pretrained(tmp_path)
    AutoVideoProcessor.from_pretrained(stock).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="was saved by the class Mine, whose code it does not hold"):
        label_recording(VIDEO, tmp_path, trust_remote_code=True)


def test_a_second_head_is_not_dropped_in_silence(stock, tmp_path):
    model = SurgformerForVideoClassification.from_pretrained(stock)
    model.tools = torch.nn.Linear(2, 2)
    model.save_pretrained(tmp_path)
    AutoVideoProcessor.from_pretrained(stock).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"does not use: tools\.bias"):
        label_recording(VIDEO, tmp_path)


OTHER_BASES = """
from transformers import TimesformerForVideoClassification

from surgformer_hf import SurgformerConfig, SurgformerForVideoClassification


class ScaledConfig(SurgformerConfig):
    scale: float = 1.0


class Scaled(SurgformerForVideoClassification):
    config_class = ScaledConfig

    def forward(self, pixel_values):
        return super().forward(self.config.scale * pixel_values)


class BackwardsTimesformer(TimesformerForVideoClassification):
    def forward(self, pixel_values, **options):
        return super().forward(pixel_values.flip(1), **options)
"""


@pytest.mark.parametrize("name", ["Scaled", "BackwardsTimesformer"])
def test_a_class_with_its_own_config_or_another_base_goes_from_a_script_through_the_command(
    name, stock, surgformer, tmp_path, monkeypatch
):
    (tmp_path / "other_bases.py").write_text(OTHER_BASES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "other_bases", raising=False)
    kind, processor = getattr(import_module("other_bases"), name), AutoVideoProcessor.from_pretrained(stock)
    if name == "Scaled":
        model = kind.from_pretrained(stock, scale=-2.0)
    else:
        model = randomize(kind(TimesformerConfig(**SIZES, id2label=dict(enumerate("abc")))))
    args = SurgformerTrainingArguments(tmp_path / "start", report_to="none")
    SurgformerTrainer(model, args, processing_class=processor).save_model()

    flags = training_flags(tmp_path / "start", run := tmp_path / "run", validation_videos=None)
    assert "has code of its own" in surgformer("train", *flags)[2]
    status, _, errors = surgformer("train", *flags, TRUST)
    assert status == 0, errors
    model.load_state_dict(weights(run))
    expected = model.eval()(processor(VIDEO).pixel_values).logits.softmax(-1)[0].tolist()
    assert label_recording(VIDEO, run, trust_remote_code=True).probabilities[-1] == pytest.approx(expected, abs=1e-5)
