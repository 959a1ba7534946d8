import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from surgformer_hf import label_recording
from surgformer_hf.runtime import stored_encoder as features
from tests.support import contents
from tests.support.operations import PHASES, few_videos_flags, write_labels, write_operation, write_operations
from tests.support.tiny import save_tiny_encoder


@pytest.fixture
def data(tmp_path):
    return write_operations(tmp_path / "data")


@pytest.fixture
def train(surgformer, data, encoder, tmp_path):
    def run(*flags, output="model"):
        folders = [f"--output_dir={tmp_path / output}", f"--cache_dir={tmp_path / 'cache'}"]
        return surgformer("train", *few_videos_flags(data, encoder), *folders, *flags)

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The number of steps at each call of the encoder on a recording."""
    counts, encode_steps = [], features.encode_steps
    monkeypatch.setattr(features, "encode_steps", lambda *given: counts.append(len(given[2])) or encode_steps(*given))
    return counts


def head(folder):
    return {name: array for name, array in load_file(folder / "model.safetensors").items() if "memory_head" in name}


def test_it_learns_the_phases_and_predict_gives_what_training_scored(train, data, tmp_path):
    status, output, _ = train("--test_videos=op3", "--do_predict")
    assert (status, "train: 2 videos" in output, "The test split" in output) == (0, True, True)
    model = tmp_path / "model"
    assert json.loads((model / "test_scores.json").read_text())["strict"]["accuracy"] > 85
    scored = np.loadtxt(model / "predictions" / "op3.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    np.testing.assert_allclose(label_recording(data / "videos" / "op3.mp4", model).probabilities, scored, atol=1e-4)

    card = (model / "README.md").read_text()
    assert "not the model of the Surgformer paper" in card
    assert "1 test video, not a standard split, online" in card
    assert not any(
        str(tmp_path) in (model / name).read_text() for name in ("README.md", "config.json", "provenance.json")
    )


def test_test_and_validation_videos_have_no_say_in_the_model(train, data, tmp_path):
    write_labels(data, "op3", (4, 4, 26), PHASES[::-1])
    assert train("--train_videos=op1", "--validation_videos=op2", "--test_videos=op3")[0] == 0
    assert train("--train_videos=op1", output="alone")[0] == 0
    np.testing.assert_equal(head(tmp_path / "model"), head(tmp_path / "alone"))


def test_after_a_correction_nothing_is_encoded_and_the_earlier_model_is_kept(train, data, tmp_path, encoded):
    model = tmp_path / "model"
    train("--test_videos=op3")
    before, calls = contents(model), len(encoded)
    assert "earlier" not in train("--test_videos=op3")[1]
    write_labels(data, "op1", (12, 10, 8))
    status, output, _ = train()
    assert (status, len(encoded), calls) == (0, 3, 3)
    assert str(model / "earlier" / "1") in output
    assert contents(model / "earlier" / "1") == before
    assert not (model / "test_scores.json").exists()
    assert not np.array_equal(*(head(folder)["memory_head.weight"] for folder in (model, model / "earlier" / "1")))


@pytest.mark.parametrize(
    "change", ["moved", "recording", "encoder", "--crop_margin=true", "--frame_interval=1", "--image_size=16"]
)
def test_stored_features_are_used_only_while_they_hold(train, data, tmp_path, encoded, change):
    train("--train_videos=op1")
    flags = [change] if change.startswith("--") else []
    if change == "moved":
        flags = [f"--data_dir={shutil.copytree(data, tmp_path / 'elsewhere')}"]
    elif change == "recording":
        write_operation(data, "op1", seed=9)
    elif change == "encoder":
        flags = [f"--encoder={save_tiny_encoder(tmp_path / 'other', seed=1)}"]
    assert train("--train_videos=op1", *flags, output="again")[0] == 0
    assert len(encoded) == (1 if change == "moved" else 2)


def test_another_model_and_someones_readme_are_kept_and_nothing_is_encoded(train, tmp_path, checkpoint, encoded):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "README.md").write_text("mine")
    shutil.copytree(checkpoint, tmp_path / "surgformer")
    for name in ("notes", "surgformer"):
        before = contents(tmp_path / name)
        status, _, errors = train(output=name)
        assert (status, "is kept" in errors, contents(tmp_path / name), encoded) == (1, True, before, [])
    train()
    assert "belongs to another" in train("--phases", *PHASES, "Idle")[2]


def test_a_partly_labelled_recording_is_used_as_far_as_it_goes(train, data):
    write_labels(data, "op1", (8, 6, 0))
    status, output, _ = train("--train_videos=op1,op2")
    assert (status, "46 s labelled, 16 s unlabelled" in output) == (0, True)


def test_thin_evidence_is_named(train, data):
    status, _, errors = train("--train_videos=op1", "--phases", *PHASES, "Idle")
    assert status == 0
    assert "no training video has an example of Idle" in errors
    assert "only one training video" in errors
    write_labels(data, "op1", (30, 0, 0))
    status, _, errors = train("--train_videos=op1", output="other")
    assert (status, "fewer than two phases" in errors) == (1, True)


def test_testing_on_what_the_encoders_training_saw_is_noted(train, tmp_path):
    train()
    status, _, errors = train(f"--encoder={tmp_path / 'model'}", "--test_videos=op3", output="second")
    assert (status, "scores will flatter" in errors) == (0, True)
    assert "1 of them had been seen" in (tmp_path / "second" / "README.md").read_text()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--learning_rate=1", "--learning_rate=1 is a setting for fine-tuning Surgformer"),
        ("--centering=1", "did you mean centring?"),
        ("--centring=2", "centring must be from 0 to 1"),
        ("--states_per_phase=0", "states_per_phase must be"),
        ("--license=apache2", "did you mean apache-2.0?"),
        ("--encoder=nobody/nothing", "cannot be fetched"),
    ],
)
def test_a_setting_that_cannot_be_heeded_is_refused_by_name(train, tmp_path, flag, cause):
    status, _, errors = train(flag)
    assert (status, cause in errors, (tmp_path / "model").exists()) == (1, True, False), errors


@pytest.mark.parametrize("flag", ["--centring=0.2", "--shrinkage=9", "--states_per_phase=1", "--evidence_weight=1"])
def test_each_setting_of_the_head_changes_the_predictions(train, tmp_path, flag):
    train("--test_videos=op3")
    train("--test_videos=op3", flag, output="other")
    assert len({(tmp_path / name / "predictions" / "op3.csv").read_text() for name in ("model", "other")}) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("phases:\n  0: In\n  1: Out", "phases must be a plain list"),
        ("phases:\n  - In: 0\n  - Out: 1", "phases must be a plain list"),
        ("extend: cholec80", "did you mean extends?"),
        ("epochs: 3", "unknown setting 'epochs'; see"),
        ("method: other", "the method must be clips or memory"),
    ],
)
def test_a_recipes_fault_is_named_with_its_file(surgformer, tmp_path, text, cause):
    (tmp_path / "ours.yaml").write_text(text)
    status, _, errors = surgformer("train", "--recipe", tmp_path / "ours.yaml")
    assert (status, "ours.yaml: " in errors, cause in errors) == (1, True, True), errors
