import json
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from surgformer_hf import label_recording
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.checkpoints.provenance import Provenance
from surgformer_hf.records.basis import recorded_basis
from surgformer_hf.runtime import stored_encoder
from surgformer_hf.runtime.loading import load_parts, open_predictor
from surgformer_hf.storage.identity import sampled_identity
from surgformer_hf.training.data_arguments import DataArguments
from surgformer_hf.training.memory import method
from tests.support import FIXTURES, contents, python
from tests.support.operations import PHASES, write_labels, write_operation, write_operations
from tests.support.recordings import ffmpeg
from tests.support.tiny import save_tiny_encoder


@pytest.fixture
def data(tmp_path):
    return write_operations(tmp_path / "data")


@pytest.fixture
def flags(data, encoder, tmp_path):
    """Keywords override the usual settings, and None leaves one out."""

    def make(*others, output="model", **given):
        usual = {"recipe": "few-videos", "data_dir": data, "encoder": encoder, "frame_interval": 2}
        settings = usual | {"output_dir": tmp_path / output, "cache_dir": tmp_path / "cache"} | given
        named = [f"--{name}={value}" for name, value in settings.items() if value is not None]
        return ["train", *named, "--phases", *PHASES, *others]

    return make


@pytest.fixture
def train(surgformer, flags):
    """It must succeed. Gives all that was printed, on one line."""

    def run(*others, **given):
        status, output, errors = surgformer(*flags(*others, **given))
        assert status == 0, errors
        return " ".join((output + errors).split())

    return run


@pytest.fixture
def refusal(surgformer, flags):
    def run(*others, **given):
        status, _, errors = surgformer(*flags(*others, **given))
        assert status == 1
        return " ".join(errors.split())

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The number of steps at each call of the encoder on a recording."""
    counts, encode_steps = [], stored_encoder.encode_steps
    monkeypatch.setattr(stored_encoder, "encode_steps", lambda *own: counts.append(len(own[2])) or encode_steps(*own))
    return counts


def head(folder):
    return {name: array for name, array in load_file(folder / "model.safetensors").items() if "memory_head" in name}


def read_json(path):
    return json.loads(path.read_text())


def scored_probabilities(model, name):
    return np.loadtxt(model / "predictions" / f"{name}.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))


def test_it_learns_the_phases_and_predict_gives_what_training_scored(train, data, tmp_path):
    output, model = train(test_videos="op3"), tmp_path / "model"
    assert "train: 2 videos" in output
    assert read_json(model / "test_scores.json")["strict"]["accuracy"] > 85
    predicted = label_recording(data / "videos" / "op3.mp4", model).probabilities
    np.testing.assert_allclose(predicted, scored_probabilities(model, "op3"), atol=1e-4)
    assert read_json(model / "provenance.json")["model_id"] == load_parts(model).manifest.identify()
    assert "not the model of the Surgformer paper" in (model / "README.md").read_text()
    assert not [path for path in model.rglob("*") if path.is_file() and bytes(tmp_path.parent) in path.read_bytes()]


def test_it_says_what_it_chose_and_those_flags_give_the_same_model(train, tmp_path):
    output = train()
    assert "Accuracy to expect" in output
    chosen = output.partition("where not given: ")[2].partition(" Accuracy")[0].replace(",", "").split()
    train(*chosen, output="again", frame_interval=None)
    np.testing.assert_equal(head(tmp_path / "again"), head(tmp_path / "model"))
    assert read_json(tmp_path / "again" / "config.json") == read_json(tmp_path / "model" / "config.json")


def test_two_videos_or_a_phase_of_one_alone_train_with_the_defaults(train, data):
    assert "defaults, where not given, as choosing needs 3 operations" in train(train_videos="op1,op2")
    write_labels(data, "op1", (8, 14, 8), ("Access", "Repair", "Idle"))
    assert "defaults, where not given, as only one operation has Idle" in train("Idle", output="other")


def test_a_test_videos_labels_change_no_setting_head_or_temperature(train, data, tmp_path):
    write_operation(data, "op4", 4, (14, 14, 14))
    for number in (1, 2, 3):
        write_operation(data, f"op{number}", number, (12 + number, 14, 16))
    assert "Chosen by leaving out" in train(test_videos="op4", frame_interval=None)
    write_labels(data, "op4", (2, 2, 38), PHASES[::-1])  # Phases this brief would change the interval too.
    train(test_videos="op4", frame_interval=None, output="changed")
    train(train_videos="op1,op2,op3", validation_videos="op4", frame_interval=None, output="validated")
    train(train_videos="op1,op2,op3", frame_interval=None, output="alone")
    for name in ("config.json", "model.safetensors", "video_preprocessor_config.json"):
        assert len({(tmp_path / own / name).read_bytes() for own in ("model", "changed", "validated", "alone")}) == 1


def test_each_frame_gets_the_label_of_its_own_second(train, data, monkeypatch):
    seen, fit_head = [], method.fit_head
    monkeypatch.setattr(method, "fit_head", lambda *given: seen.extend(given[0]) or fit_head(*given))
    write_labels(data, "op1", (5, 12, 13))
    train(train_videos="op1", frame_interval=4)
    assert seen[0].labels.tolist() == [0, 0, 1, 1, 1, 2, 2, 2]


def test_a_three_second_phase_is_learnt(train, refusal, data, tmp_path):
    for number in (1, 2, 3):
        write_operation(data, f"op{number}", number, (13, 3, 14))
    assert "example" not in train(frame_interval=None)
    assert label_recording(data / "videos" / "op1.mp4", tmp_path / "model").durations["Repair"] == 3
    assert "Repair: too short for a frame every 4 s" in refusal(frame_interval=4, output="other")


def test_seconds_with_no_picture_are_neither_learnt_nor_given_a_phase(train, data, tmp_path):
    write_operation(data, "op1", 1, (20, 40, 20))
    whole, holed = data / "videos" / "op1.mp4", data / "videos" / "op1.mkv"
    ffmpeg("-i", whole, "-vf", "select='not(between(t,20,49))'", "-fps_mode", "passthrough", holed)
    whole.unlink()
    assert "116 s labelled, 30 s unlabelled" in train()
    timeline = label_recording(holed, tmp_path / "model", smooth=True)
    assert np.flatnonzero(timeline.phase_ids == -1).tolist() == list(range(20, 50))
    write_labels(data, "op1", (50, 10, 20))
    train(output="other")
    np.testing.assert_equal(head(tmp_path / "other"), head(tmp_path / "model"))


def test_after_a_correction_nothing_is_encoded_and_the_earlier_model_is_kept(train, data, tmp_path, encoded):
    model = tmp_path / "model"
    train(test_videos="op3")
    before = contents(model)
    assert "earlier" not in train(test_videos="op3")
    write_labels(data, "op1", (12, 10, 8))
    assert "is kept in" in train()
    assert len(encoded) == 3
    assert contents(model / "earlier" / "1") == before
    assert not (model / "test_scores.json").exists()
    assert not np.array_equal(*(head(folder)["memory_head.weight"] for folder in (model, model / "earlier" / "1")))


def test_training_again_imports_no_torch_and_holds_few_files_open(train, flags, data, tmp_path):
    if sys.platform == "win32":
        pytest.skip("has no limit on open files to lower")
    for number in range(4, 50):
        write_video(data / "videos" / f"op{number}.mp4", np.full((6, 32, 32, 3), 5 * number, np.uint8), fps=1)
        write_labels(data, f"op{number}", (2, 2, 2))
    train()
    write_labels(data, "op1", (12, 10, 8))
    code = (
        "import resource, sys; from surgformer_hf.cli import main; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))"
        "\nassert main(sys.argv[1:]) == 0; assert 'torch' not in sys.modules"
    )
    python("-c", code, *flags())
    assert (
        read_json(tmp_path / "model" / "provenance.json")["model_id"]
        == load_parts(tmp_path / "model").manifest.identify()
    )


def test_scoring_alone_leaves_the_model_as_it_is(train, refusal, data, tmp_path):
    model = tmp_path / "model"
    assert "holds no model to score" in refusal("--do_predict", test_videos="op3")
    train(train_videos="op1,op2")
    before = (model / "model.safetensors").read_bytes()
    write_labels(data, "op1", (12, 10, 8))
    train("--do_predict", test_videos="op3")
    assert (model / "model.safetensors").read_bytes() == before
    assert not (model / "earlier").exists()
    assert read_json(model / "test_scores.json")["strict"]["accuracy"] > 85
    assert [entry["split"] for entry in read_json(model / "provenance.json")["results"]] == ["test"]


def test_the_model_knows_which_labels_made_it(train, data, tmp_path):
    def unseen():
        every = DataArguments(data_dir=str(data), phases=list(PHASES), train_videos=["all"]).find(("train",))["train"]
        return list(recorded_basis(read_json(tmp_path / "model" / "provenance.json"), {}).changes(every, {}).labelled)

    train(train_videos="op1,op2")
    assert unseen() == ["op3"]
    write_labels(data, "op1", (9, 13, 8))
    assert unseen() == ["op1", "op3"]
    assert "op1" not in (tmp_path / "model" / "provenance.json").read_text()
    assert recorded_basis(read_json(FIXTURES / "release-0.2" / "memory-model" / "provenance.json"), {}) is None


def test_labels_that_are_edited_during_encoding_are_learnt(train, data, tmp_path, monkeypatch):
    encode_steps = stored_encoder.encode_steps
    monkeypatch.setattr(
        stored_encoder, "encode_steps", lambda *own: write_labels(data, "op1", (12, 10, 8)) or encode_steps(*own)
    )
    train()
    train(output="afterwards")
    np.testing.assert_equal(head(tmp_path / "model"), head(tmp_path / "afterwards"))


def test_all_labels_are_checked_before_anything_is_encoded(refusal, data, encoded):
    write_labels(data, "op2", (8, 14, 40))
    write_labels(data, "op3", (8, 14, 50))
    errors = refusal()
    assert "op2" in errors
    assert "op3" in errors
    assert encoded == []


@pytest.mark.parametrize("change", ["moved", "recording", "encoder", "crop_margin", "frame_interval", "image_size"])
def test_stored_features_are_used_only_while_they_hold(train, data, tmp_path, encoded, change):
    train(train_videos="op1")
    if change == "moved":
        given = {"data_dir": shutil.copytree(data, tmp_path / "elsewhere")}
    elif change == "recording":
        given = write_operation(data, "op1", seed=9) or {}
    elif change == "encoder":
        given = {"encoder": save_tiny_encoder(tmp_path / "other", seed=1)}
    else:
        given = {change: {"crop_margin": False, "frame_interval": 1, "image_size": 16}[change]}
    train(train_videos="op1", output="again", **given)
    assert len(encoded) == (1 if change == "moved" else 2)


@pytest.mark.parametrize("name", ["notes", "surgformer"])
def test_another_model_and_someones_readme_are_kept(refusal, tmp_path, checkpoint, encoded, name):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "README.md").write_text("mine")
    shutil.copytree(checkpoint, tmp_path / "surgformer")
    before = contents(tmp_path / name)
    assert "is kept" in refusal("--replace_model", output=name)
    assert contents(tmp_path / name) == before
    assert encoded == []


def test_a_model_of_other_phases_or_another_encoder_is_replaced_only_if_asked(train, refusal, tmp_path):
    model, other = tmp_path / "model", save_tiny_encoder(tmp_path / "other", seed=1)
    train()
    before = contents(model)
    assert "other phases (Access, Repair, Closure, not Access, Repair, Closure, Idle)" in refusal("Idle")
    assert "with another encoder" in refusal(encoder=other)
    assert contents(model) == before
    train("Idle", "--replace_model", encoder=other)
    assert contents(model / "earlier" / "1") == before
    assert len(read_json(model / "config.json")["id2label"]) == 4
    assert "is kept in" in train("Idle", encoder=other, frame_interval=1)


def test_a_kill_while_saving_leaves_no_mixture_that_loads(train, flags, surgformer, data, tmp_path, monkeypatch):
    model, replace = tmp_path / "model", type(tmp_path).replace

    def killed_after_the_weights(path, target):
        replace(path, target)
        if path != target == model / "model.safetensors":
            raise KeyboardInterrupt

    train()
    before = contents(model)
    write_labels(data, "op1", (12, 10, 8))
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "replace", killed_after_the_weights)
        assert surgformer(*flags(centring=0.5))[0] == 130
    assert not (model / "config.json").exists()
    assert contents(model / "earlier" / "1") == before
    train(centring=0.5)
    assert load_parts(model).manifest.head_settings["centring"] == 0.5


@pytest.mark.parametrize("again", [(), ("--do_predict",)])
def test_a_copy_without_the_hidden_folder_is_used_again_and_loses_nothing(train, data, tmp_path, again):
    train(test_videos="op3")
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    (copy / "README.md").write_text("edited")
    (copy / "mine.py").write_text("mine")
    before = contents(copy)
    write_labels(data, "op1", (12, 10, 8))
    write_labels(data, "op3", (10, 16, 8))
    train(*again, test_videos="op3", output="copy")
    assert (copy / "test_scores.json").read_bytes() != before["test_scores.json"]
    assert before.items() <= (contents(copy) | contents(copy / "earlier" / "1")).items()
    assert (copy / "mine.py").exists()


def test_videos_that_trained_the_encoder_choose_nothing_and_promise_no_accuracy(train, data, checkpoint, tmp_path):
    def train_on_encoder(output, **provenance):
        surgformer = shutil.copytree(checkpoint, tmp_path / f"{output}-encoder")
        Provenance(training_videos=3, **provenance).save(surgformer)
        printed = train(encoder=surgformer, frame_interval=None, output=output)
        is_promised = "held_out_accuracy" in (tmp_path / output / "README.md").read_text()
        assert is_promised == ("Accuracy to expect" in printed)
        return is_promised, read_json(tmp_path / output / "config.json")["online_temperature"] != 1, printed

    ours = [sampled_identity(path) for path in (data / "videos").iterdir()]
    assert train_on_encoder("others", seen_recordings=["0123456789abcdef"])[:2] == (True, True)
    is_promised, is_calibrated, printed = train_on_encoder("same", seen_recordings=ours)
    assert not (is_promised or is_calibrated)
    assert "Trained with the defaults" in printed
    assert "the encoder was trained or chosen on op1, op2, op3" in printed
    assert not train_on_encoder("unrecorded")[0]


def test_a_memory_model_as_the_encoder_is_said_to_lose_what_it_learnt(train, memory_checkpoint):
    assert "Only its frozen encoder is used" in train(encoder=memory_checkpoint)
    assert "Only its frozen encoder" not in train(output="other")


def test_black_bars_change_no_answer_by_default(train, data, tmp_path):
    def difference(model):
        plain, with_bars = (label_recording(path, tmp_path / model).phase_ids for path in (video, barred))
        return (plain != with_bars).mean()

    video, barred = data / "videos" / "op3.mp4", tmp_path / "barred.mp4"
    ffmpeg("-i", video, "-vf", "scale=256:256,pad=768:256:256:0", barred)
    train(train_videos="op1,op2")
    train(train_videos="op1,op2", crop_margin=False, output="uncut")
    assert difference("model") == 0 < difference("uncut")


def test_a_model_that_was_told_to_keep_the_margin_does_not_pass_that_on(train, tmp_path):
    train(crop_margin=False)
    train()
    assert read_json(tmp_path / "model" / "video_preprocessor_config.json")["do_crop_margin"]


def test_a_partly_labelled_recording_is_used_as_far_as_it_goes(train, data):
    write_labels(data, "op1", (8, 6, 0))
    assert "46 s labelled, 16 s unlabelled" in train(train_videos="op1,op2")


def test_thin_evidence_is_named(train, refusal, data):
    output = train("Idle", train_videos="op1")
    assert "no training video has an example of Idle" in output
    assert "only one training video" in output
    write_labels(data, "op1", (30, 0, 0))
    assert "fewer than two phases" in refusal(train_videos="op1", output="other")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"learning_rate": 1}, "--learning_rate is a setting for fine-tuning Surgformer"),
        ({"centering": 1}, "centring?"),
        ({"centring": 2}, "--centring must be from 0 to 1"),
        ({"states_per_phase": 0}, "--states_per_phase must be"),
        ({"shrinkage": 1e-300}, "--shrinkage must be"),
        ({"evidence_weight": "nan"}, "--evidence_weight must be"),
        ({"seed": -1}, "--seed must be"),
        ({"tcn_stages": 2}, "--tcn_stages needs --head tcn"),
        ({"head": "tcn", "shrinkage": 1}, "--shrinkage is for the linear head"),
        ({"license": "apache2"}, "did you mean apache-2.0?"),
        ({"encoder": "nobody/nothing"}, "nobody/nothing"),
    ],
)
def test_a_setting_that_cannot_be_heeded_is_refused_by_name(refusal, tmp_path, setting, cause):
    assert cause in refusal(**setting)
    assert not (tmp_path / "model").exists()


def test_each_setting_of_the_head_changes_the_predictions(train, tmp_path):
    changes = {"centring": 0.2, "shrinkage": 9, "states_per_phase": 1, "evidence_weight": 1, "online_hmm": False}
    changes |= {"classify_states": True, "previous_step": True}
    train(test_videos="op3")
    for name, value in changes.items():
        train(test_videos="op3", output=name, **{name: value})
    # These phases are so plain that a calibrated model is sure of each, so the test is of frames that show none.
    width = json.loads((tmp_path / "model" / "config.json").read_text())["feature_size"]
    features = np.random.default_rng(0).normal(size=(30, width))
    answers = (open_predictor(tmp_path / name).head.start().push(features) for name in ("model", *changes))
    assert len({own.tobytes() for own in answers}) == 8


@pytest.mark.slow
def test_tecno_exports_and_loads_by_its_own_code(train, surgformer, data, tmp_path, monkeypatch):
    model, video = tmp_path / "model", data / "videos" / "op3.mp4"
    train(recipe="tecno", frame_interval=None, test_videos="op3", tcn_epochs=5)
    assert head(model)["memory_head.stage1_dilated_weight"].shape == (9, 45, 3 * 45)
    scored = scored_probabilities(model, "op3")
    assert surgformer("export", model, tmp_path / "export", "--format=onnx")[0] == 0
    for own in (model, tmp_path / "export"):
        np.testing.assert_allclose(label_recording(video, own).probabilities, scored, atol=1e-3)

    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path))
    answers = json.loads(python(FIXTURES.parent / "support" / "without_package.py", model, video).stdout)
    np.testing.assert_allclose(np.exp(answers["logits"][0]), scored[-1], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("phases:\n  0: In\n  1: Out", "phases must be a plain list"),
        ("phases:\n  - In: 0\n  - Out: 1", "phases must be a plain list"),
        ("extend: cholec80", "did you mean extends?"),
        ("epochs: 3", "unknown setting epochs; see"),
        ("method: other", "method must be one of clips, memory"),
    ],
)
def test_a_recipes_fault_is_named_with_its_file(surgformer, tmp_path, text, cause):
    (tmp_path / "ours.yaml").write_text(text)
    status, _, errors = surgformer("train", "--recipe", tmp_path / "ours.yaml")
    assert status == 1
    assert "ours.yaml: " in errors
    assert cause in errors
