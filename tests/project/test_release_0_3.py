"""A project that release 0.3 stored opens whole, and nothing in it is computed again."""

import csv
import json
import shutil

import pytest

from surgformer_hf import Project
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.model.phase_memory import PhaseMemory
from tests.support import FIXTURES, contents
from tests.support.clips import read_key
from tests.support.operations import PHASES

RELEASE = FIXTURES / "release-0.3"
STATES = {
    "2024/op8": "in progress",
    "op1": "checked",
    "op2": "checked",
    "op3": "checked",
    "op4": "in progress",
    "op5": "in progress",
    "op6": "checked",
    "op7": "predicted",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A copy, with its cache, in which no frame may be decoded for a model."""
    copy = shutil.copytree(RELEASE, tmp_path / "release")
    monkeypatch.setenv("SURGFORMER_CACHE", str(copy / "cache"))
    monkeypatch.setattr(JoinedVideo, "frames_at", lambda *_, **__: pytest.fail("a recording was decoded again"))
    monkeypatch.chdir(copy / "project")
    return Project()


def assert_nothing_was_lost(folder):
    assert contents(RELEASE / "project" / folder.name).items() <= contents(folder).items()


def test_every_case_has_its_state_and_every_label_and_version_is_kept(project, run):
    assert {case["name"]: case["state"] for case in json.loads(run("status", "--json"))["cases"]} == STATES
    assert_nothing_was_lost(project.labels)


def test_the_results_are_finished(project, run, monkeypatch):
    monkeypatch.setattr(PhaseMemory, "classify", lambda *_: pytest.fail("a case was predicted again"))
    tables = [project.predicted_dir / f"{name}.csv" for name in STATES]
    before = [table.read_bytes() for table in tables]
    run("predict")
    assert [table.read_bytes() for table in tables] == before
    rows = {
        row["case"]: row for row in csv.DictReader((project.predicted_dir / "summary.csv").read_text().splitlines())
    }
    assert rows.keys() == STATES.keys()
    assert [rows["op7"][column] for column in (*PHASES, "surgeon")] == ["10", "14", "8", "Surgeon A"]


def test_the_model_answers_as_it_did(project, run, tmp_path):
    run("predict", "--output", tmp_path / "again", "--smooth")
    for name in STATES:
        now, then = (
            list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))
            for folder in (tmp_path / "again", project.predicted_dir)
        )
        assert [row.pop("phase") for row in now] == [row.pop("phase") for row in then]
        for ours, theirs in zip(now, then, strict=True):
            assert list(map(float, ours.values())) == pytest.approx(list(map(float, theirs.values())), abs=1e-4)


def test_training_and_checking_again_use_the_stored_features_and_keep_both_models(project, run):
    weights = {path.read_bytes() for path in project.model_dir.rglob("model.safetensors")}
    run("train")
    run("cross-validate")
    assert weights <= {path.read_bytes() for path in project.model_dir.rglob("model.safetensors")}
    assert_nothing_was_lost(project.labels)


def test_clips_keep_their_names_and_are_not_cut_again(project, run):
    folder = project.folder / "clips"
    key, clip = read_key(folder), folder / "case-ec06bc_Repair_00h00m08s-00h00m22s.mp4"
    written = clip.stat().st_mtime_ns
    run("clips", "labels/our sheet.csv", "--phase", "Repair", "--keep-outside")
    assert clip.stat().st_mtime_ns == written
    assert key["case-ec06bc"] == "op1"
    assert key.items() <= read_key(folder).items()


def test_the_prepared_frames_serve(project, run, monkeypatch):
    monkeypatch.chdir(project.folder.absolute().parent)
    videos = ["--train_videos", "op1", "--validation_videos", "", "--test_videos", ""]
    assert "30 clips" in run(
        "prepare", "--recipe=demo", "--data_dir=project", "--image_size=16", *videos, "--phases", *PHASES
    )
