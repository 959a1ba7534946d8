"""What `score` makes of our own results, whose JSON says which model and recording they are of."""

import json
import shutil

import numpy as np
import pytest

from surgformer_hf import Project, Timeline
from surgformer_hf.results.exports import prediction_csv
from surgformer_hf.storage.files import digest, write_text
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction, StoredRecording, StoredSettings
from tests.support import operations
from tests.support.timelines import from_runs

PHASES = operations.PHASES
RIGHT, WRONG = [(0, 8), (1, 14), (2, 8)], [(2, 22), (0, 8)]


def write_result(stem, runs, *, recording=None, files=None, model="a1", seen=False, settings=None, **further):
    ids = from_runs(runs)
    timeline = Timeline(ids, PHASES, probabilities=np.eye(3, dtype=np.float32)[ids])
    source = StoredRecording.of(files) if files else StoredRecording(("x.mp4",), digest(recording or stem.name))
    made_by = StoredModel("ours", model, has_seen_recording=seen)
    write_text(stem.with_suffix(".csv"), prediction_csv(timeline))
    stored = StoredPrediction.of(timeline, made_by, StoredSettings(**settings or {}), source=source, **further)
    stored.write(stem.with_suffix(".json"))


@pytest.fixture
def result(tmp_path):
    def write(name, runs=RIGHT, folder="predicted", **about):
        operations.write_labels(tmp_path, name, (8, 14, 8))
        write_result(tmp_path / folder / name, runs, **about)

    return write


@pytest.fixture
def score(surgformer, tmp_path):
    def run(*flags):
        sides = ["--references", tmp_path / "labels", "--predictions", tmp_path / "predicted"]
        return surgformer("score", "--phases", *PHASES, *sides, *flags)

    run.report = lambda *flags: json.loads(run(*flags, "--json")[1])
    return run


def test_seen_videos_their_other_parts_and_copies_are_left_out(result, score):
    result("old_part1", seen=True)
    result("old_part2")
    result("new", WRONG)
    result("new again", WRONG, recording="new")
    report = score.report()
    assert report["videos"] == ["new"]
    assert report["strict"]["accuracy"] == 0
    assert sorted(report["left_out"]) == ["new again", "old_part1", "old_part2"]


def test_seen_videos_can_be_included_and_every_output_is_then_marked(result, score, tmp_path):
    result("old", seen=True)
    assert "--include-seen" in score()[2]
    result("new", WRONG)
    report = score.report("--include-seen", "--output", tmp_path / "out", "--figure-format=svg")
    assert report["seen_videos"] == ["old"]
    assert report["strict"]["accuracy"] == 50
    for name in ("scores.md", "scores.tex", "ribbons.svg", "confusion.svg", "durations.svg"):
        assert "INCLUDES SEEN VIDEOS" in (tmp_path / "out" / name).read_text(), name


def test_a_video_that_one_method_has_seen_is_left_out_for_all(result, score, tmp_path):
    for name in ("one", "two", "three"):
        result(name)
        result(name, WRONG, "other", model="b2", seen=name == "one")
    assert score.report("--baseline", tmp_path / "other")["videos"] == ["three", "two"]


def test_weights_with_no_record_of_their_training_videos_get_a_warning(surgformer, checkpoint, video, tmp_path):
    write_text(tmp_path / "labels" / "case.csv", "start,end,phase\n0,41,Preparation")
    surgformer("predict", video, "--model", checkpoint, "--output", tmp_path / "predicted")
    sides = ["--references", tmp_path / "labels", "--predictions", tmp_path / "predicted"]
    status, output, errors = surgformer("score", "--dataset=cholec80", *sides, "--markdown")
    assert status == 0
    assert "no record of their training videos" in output
    assert "no record of their training videos" in " ".join(errors.split())


def test_two_models_results_are_not_pooled(result, score):
    result("one")
    result("two", model="b2")
    status, _, errors = score()
    assert status == 1
    assert "different models, ours (id a1) and ours (id b2)" in errors


@pytest.mark.parametrize(
    ("other", "cause"), [({"model": "b2", "settings": {"num_frames": 8}}, "differ in num_frames"), ({}, "same model")]
)
def test_two_methods_are_not_averaged_as_seeds(result, score, tmp_path, other, cause):
    result("one")
    result("one", WRONG, "other", **other)
    errors = score(tmp_path / "other")[2]
    assert cause in errors
    assert "--method NAME=DIR" in errors


def test_the_groups_that_cross_validation_made_are_resampled(result, score, tmp_path):
    for surgeon in "ABCDE":
        for trial in range(4):
            result(f"{surgeon}{trial}", settings={"operation": "^."})
            result(f"{surgeon}{trial}", WRONG, "other", model="b2")
    report = score.report("--baseline", tmp_path / "other")
    assert report["settings"]["operations"] == 5
    assert report["comparison"]["strict"]["accuracy"]["p_value"] == 1 / 16


def test_the_scores_name_the_model_the_settings_and_the_version(result, score):
    result("one", settings={"num_frames": 8})
    (run,) = score.report()["trail"]["runs"]
    assert run["model_id"] == "a1"
    assert run["settings"] == {"num_frames": 8}
    assert "From model ours, id a1; labels" in score("--latex")[1]


def test_an_incomplete_result_and_seconds_without_a_picture_are_left_out(result, score):
    result("cut", [(0, 8), (1, 2)], incomplete=True)
    result("gap", [(0, 8), (-1, 12), (1, 2), (2, 8)])
    report = score.report()
    assert report["left_out"] == {"cut": "their recordings are cut off"}
    assert report["seconds_without_picture"] == 12
    assert report["strict"]["accuracy"] == 100


def test_a_case_called_summary_is_scored(score, tmp_path):
    operations.write_labels(tmp_path, "summary", (8, 14, 8))
    write_result(tmp_path / "predicted" / f"summary-{digest('it')[:8]}", RIGHT, recording="it")
    write_text(tmp_path / "predicted" / "summary.csv", "case,seconds,segments,uses_later_frames\nsummary,30,3,false\n")
    assert score.report()["videos"] == ["summary"]


def test_in_a_project_it_needs_no_flags_and_scores_only_a_recordings_own_result(surgformer, tmp_path, monkeypatch):
    operations.write_operations(tmp_path, 4)
    videos = tmp_path / "videos"
    shutil.move(videos / "op1.mp4", videos / "op1_part1.mp4")
    (tmp_path / "labels" / "op4.csv").unlink()
    Project.create(tmp_path, phases=PHASES)
    monkeypatch.chdir(videos)
    assert "run `surgformer predict`" in surgformer("score")[2]

    write_result(tmp_path / "predicted" / "op1", RIGHT, files=[videos / "op1_part1.mp4"])
    write_result(tmp_path / "predicted" / "op2", [(0, 32)], recording="an earlier file of that name")
    write_result(tmp_path / "predicted" / "op3", [(0, 34)], files=[videos / "op3.mp4"], seen=True)
    write_result(tmp_path / "predicted" / "op4", [(0, 36)], files=[videos / "op4.mp4"])
    write_text(tmp_path / "cases.csv", "case,grade\nop1,I\nop4,II\n")
    report = json.loads(surgformer("score", "--json", "--by=grade")[1])
    assert report["videos"] == ["op1"]
    assert report["strict"]["accuracy"] == 100
    assert sorted(report["left_out"]) == ["op2", "op3"]
    assert list(report["by_group"]["groups"]) == ["I"]
