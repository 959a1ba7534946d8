"""Training and checking take from each case's record what may teach, and what may score."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from surgformer_hf import Project
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.errors import InputError
from surgformer_hf.outside import TAUGHT_FILE, OutsideMarks
from surgformer_hf.prediction.outside import teach_outside
from surgformer_hf.project.status import Status
from surgformer_hf.runtime.loading import open_predictor
from surgformer_hf.runtime.stored_encoder import StoredEncoder
from surgformer_hf.spot_checks import SpotChecks
from surgformer_hf.storage.identity import sampled_identity
from surgformer_hf.storage.output_folder import OutputFolder
from surgformer_hf.training.data_arguments import DataArguments
from surgformer_hf.training.leaks import usable_splits
from tests.support.operations import PHASES, write_labels, write_operation, write_operations
from tests.support.timelines import no_figures  # noqa: F401
from tests.support.tiny import save_tiny_encoder

pytestmark = [pytest.mark.usefixtures("no_figures"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def project(tmp_path, encoder):
    Project.create(folder := write_operations(tmp_path / "ours"), phases=PHASES, encoder=encoder)
    return with_setting(Project(folder), "frame_interval: 2")


def with_setting(project, line, instead_of=None):
    path = project.folder / "surgformer.yaml"
    text = path.read_text()
    path.write_text(text.replace(instead_of, line) if instead_of else f"{text}{line}\n")
    return Project(project.folder)


def accept_unseen(project, name, lengths=(8, 14, 8)):
    rows = zip(np.cumsum(lengths) - lengths, np.cumsum(lengths), PHASES, strict=True)
    text = "".join(f"{start},{end},{phase},accepted\n" for start, end, phase in rows)
    (project.labels / f"{name}.csv").write_text(f"start,end,phase,source\n{text}")


def provenance(project):
    return json.loads((project.model_dir / "provenance.json").read_text())


def head(project):
    return load_file(project.model_dir / "model.safetensors")["memory_head.weight"]


def test_accepted_predictions_train_the_model_and_have_no_say_in_any_score(project):
    project.train_model()
    alone, expected, learnt = project.cross_validate(), provenance(project)["settings"], head(project)
    for number in (4, 5):
        write_operation(project.folder, f"op{number}", number)
        accept_unseen(project, f"op{number}", (20, 4, 6))
    project.train_model()
    assert provenance(project)["settings"] == expected
    assert "held_out_accuracy" in expected
    assert not np.allclose(head(project), learnt)

    report = project.cross_validate()
    assert report["videos"] == ["op1", "op2", "op3"]
    assert (report["strict"], report["confidence"]) == (alone["strict"], alone["confidence"])
    assert "left out, as over a tenth of it was accepted from a model: op4, op5" in report["warnings"]
    assert Status(project).is_check_current
    assert list(project.train_model(test_videos=["op3", "op4"]).results["test"].videos) == ["op3"]
    assert provenance(project)["training_videos"] == 3
    assert "held_out_accuracy" not in provenance(project)["settings"]


def test_an_untested_part_of_a_tested_operation_does_not_train_its_fold(project):
    for name, seed in (("pat7/first", 7), ("pat7/second", 8)):
        (project.labels / "pat7").mkdir(exist_ok=True)
        write_operation(project.folder, name, seed)

    def prediction(lengths):
        write_labels(project.folder, "pat7/second", lengths)
        project.cross_validate()
        return [(project.check_dir / "predictions" / f"{name}.csv").read_text() for name in ("pat7/first", "op1")]

    (first, other), (first_again, other_again) = prediction((8, 4, 0)), prediction((2, 2, 8))
    assert first == first_again
    assert other != other_again


def test_a_few_corrected_seconds_are_no_test_video(project):
    (project.labels / "op3.csv").write_text("start,end,phase,source\n0,10,,unchecked\n10,13,Access,set\n")
    assert project.cross_validate()["videos"] == ["op1", "op2"]


def test_with_too_few_to_score_the_refusal_says_whose_questions_to_answer(project):
    accept_unseen(project, "op2", (10, 14, 8))
    accept_unseen(project, "op3", (12, 14, 8))
    with pytest.raises(InputError, match=r"fewer than two operations .* answer the questions of op2, op3 in"):
        project.cross_validate()
    with pytest.raises(InputError, match=r"no test video can be scored.* answer the questions of op3 in"):
        project.train_model(test_videos="op3")


def test_a_case_with_a_problem_is_named_and_nothing_is_learnt_without_it(project):
    write_labels(project.folder, "op2", (10, 14, 8), ("Access", "Repiar", "Closure"))
    for verb in (project.train_model, project.cross_validate):
        with pytest.raises(InputError, match=r"op2\.csv.*Repiar"):
            verb()


def test_labels_do_not_train_under_another_recording(project):
    project.train_model()
    write_operation(project.folder, "op2", 9, (20, 20, 20))
    write_labels(project.folder, "op2", (10, 14, 8))
    project.train_model()
    assert provenance(project)["training_videos"] == 2


def test_training_after_a_predicted_case_is_labelled_encodes_nothing(project, monkeypatch):
    write_operation(project.folder, "op4", 4)
    (project.labels / "op4.csv").unlink()
    project.train_model()
    project.predict()
    write_labels(project.folder, "op4", (8, 14, 8))
    monkeypatch.setattr(JoinedVideo, "frames_at", lambda *_, **__: pytest.fail("a recording was decoded again"))
    project.train_model()
    assert provenance(project)["training_videos"] == 4


def test_a_spot_check_neither_trains_nor_chooses(project):
    project.train_model(train_videos=["op1", "op2"])
    without = head(project)
    SpotChecks().adding([sampled_identity(project.videos / "op3.mp4")]).save(project.folder)
    project.train_model()
    np.testing.assert_array_equal(head(project), without)
    assert sampled_identity(project.videos / "op3.mp4") not in provenance(project)["seen_recordings"]
    assert not Status(project).model_changes
    with pytest.raises(InputError, match="no labels to train on but those of the study's spot checks"):
        project.train_model(train_videos="op3")


def test_cases_from_before_a_phase_was_added_are_not_scored_until_they_are_confirmed(project):
    project.records()
    project = with_setting(project, "- Closure\n- Idle", instead_of="- Closure")
    assert project.cross_validate()["videos"] == ["op1", "op2", "op3"]  # No model names a phase that nobody showed it.

    write_operation(project.folder, "op4", 4)
    write_labels(project.folder, "op4", (8, 14, 4, 4), (*PHASES, "Idle"))
    with pytest.raises(InputError, match="label the added phases in op1, op2, op3, or run `surgformer confirm`"):
        project.cross_validate()
    project.train_model()
    assert provenance(project)["training_videos"] == 4
    found = DataArguments(
        data_dir=str(project.folder), phases=list(project.phases), train_videos=["all"], project=project.folder
    ).find()
    assert [video.name for video in usable_splits(found, learns_around_unknown_phases=False)["train"]] == ["op4"]

    project.records().confirm(doubt="phases")
    assert Status(project).model_changes.labelled == ("op1", "op2", "op3")
    assert len(project.cross_validate()["videos"]) == 4


@pytest.mark.parametrize("changed", ["encoder", "crop_margin", "centring", "frame_interval", "weights"])
def test_the_model_and_the_check_are_out_of_date_after_a_change_of_setting(project, encoder, tmp_path, changed):
    if changed == "weights":
        project = with_setting(project, str(save_tiny_encoder(tmp_path / "ours" / "backbone")), instead_of=str(encoder))
    project.train_model()
    project.cross_validate()
    assert not Status(project).model_changes
    assert Status(project).is_check_current
    if changed == "weights":
        save_tiny_encoder(tmp_path / "ours" / "backbone", seed=1)
    else:
        lines = {
            "encoder": (str(tmp_path / "other"), str(encoder)),
            "frame_interval": ("\n", "\nframe_interval: 2\n"),
            "crop_margin": ("crop_margin: false",),
            "centring": ("centring: 0.5",),
        }
        project = with_setting(project, *lines[changed])
    assert Status(project).model_changes.settings == ("encoder" if changed == "weights" else changed,)
    assert not Status(project).is_check_current


def test_marks_outside_the_body_teach_the_next_model_even_from_a_case_without_phases(project, tmp_path):
    def mark(marks):
        with OutputFolder(project.labels) as output, project.records(output=output).editing("op8") as saved:
            labels = saved.load()
            saved.save(labels.labelling.fitted(60).replace(outside=marks), labels.revision, "test")

    write_operation(project.folder, "op8", 8, (25, 10, 25))
    (project.labels / "op8.csv").unlink()
    project.train_model()
    assert not (project.model_dir / TAUGHT_FILE).exists()

    mark(marks := OutsideMarks(outside=((25, 35),), inside=((0, 25), (35, 60))))
    assert Status(project).why_retrain == "Stretches outside the body were corrected since the model was trained"
    project.train_model()
    assert not Status(project).model_changes
    features = StoredEncoder(open_predictor(project.model_dir)).features(project.records()["op8"].case)
    teach_outside(tmp_path, [(features.values, 2, marks)])
    assert (project.model_dir / TAUGHT_FILE).read_text() == (tmp_path / TAUGHT_FILE).read_text()

    mark(OutsideMarks())
    project.train_model()
    assert not (project.model_dir / TAUGHT_FILE).exists()
