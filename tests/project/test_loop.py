"""The whole loop with no flags, and from Python."""

import csv
import json
import os
import shutil

import numpy as np
import pytest

from surgformer_hf import Project, read_frames
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.labels.saved.folder_settings import Settings
from surgformer_hf.storage.identity import sampled_identity
from tests.support import contents, python
from tests.support.clips import read_key
from tests.support.operations import PHASES, write_labels, write_operation
from tests.support.review import rows_of, serving


def split(video, *parts):
    frames = list(read_frames(video))
    for part, own in zip(parts, np.array_split(frames, len(parts)), strict=True):
        write_video(video.with_name(part), own, fps=1)
    video.unlink()
    return [video.with_name(part) for part in parts]


def states(run):
    return {case["name"]: case["state"] for case in json.loads(run("status", "--json"))["cases"]}


def summary(project):
    return {
        row["case"]: row for row in csv.DictReader((project.predicted_dir / "summary.csv").read_text().splitlines())
    }


def test_every_command_sees_the_same_cases_under_the_same_names(project, run, tmp_path):
    videos, labels = project.videos, project.labels
    split(videos / "op1.mp4", "op1_part1.mp4", "op1_part2.mp4")
    joined = split(videos / "op2.mp4", "cam_0007.mp4", "cam_0008.mp4")
    record = {"files": [path.name for path in joined], "content": sampled_identity(joined)}
    Settings(list(PHASES), {"op2": record}).write(labels)
    write_operation(tmp_path, "far", seed=4)
    (videos / "linked").symlink_to(tmp_path / "videos")
    (tmp_path / "labels").rename(labels / "linked")
    (videos / "op3.mp4").rename(videos / "op3.mov")
    (labels / "op3.csv").rename(labels / "op3.mov.csv")
    write_operation(project.folder, "op3", seed=5)
    (labels / "op3.csv").rename(labels / "op3.mp4.csv")
    names = {"op1", "op2", "linked/far", "op3.mov", "op3.mp4"}

    assert states(run) == dict.fromkeys(names, "checked")
    assert {case.name for case in Project().cases} == names
    with serving() as client:
        assert rows_of(client).keys() == names
    run("train")
    assert json.loads((project.model_dir / "provenance.json").read_text())["training_videos"] == len(names)
    run("cross-validate")
    assert json.loads((project.check_dir / "scores.json").read_text())["strict"]["per_video"].keys() == names
    run("predict")
    assert summary(project).keys() == names
    assert Project().predict().keys() == names
    assert json.loads(run("score", "--include-seen", "--json"))["strict"]["per_video"].keys() == names
    run("clips", "--phase", "Repair", "--keep-outside")  # Its phases look as unlike as a body and a room.
    assert set(read_key(project.folder / "clips").values()) == names


def test_status_leads_round_the_loop(project, run, monkeypatch):
    def advice():
        return run("status").splitlines()[-1]

    write_operation(project.folder, "op4", seed=4)
    (project.labels / "op4.csv").unlink()
    monkeypatch.chdir(project.videos)
    assert states(run) == {"op1": "checked", "op2": "checked", "op3": "checked", "op4": "new"}
    assert advice() == "3 cases have labels: run `surgformer train`."
    run("train")
    assert advice() == "4 cases have no prediction by this model: run `surgformer predict`."
    run("predict")
    assert states(run)["op4"] == "predicted"
    assert "run `surgformer cross-validate`" in advice()
    run("cross-validate")
    assert advice() == "1 case is not checked: run `surgformer review`."
    write_labels(project.folder, "op4", (8, 14, 8))
    write_labels(project.folder, "op1", (10, 12, 8))
    assert advice() == "2 cases were checked since the model was trained: run `surgformer train`."


def test_the_loop_runs_from_python_and_keywords_override_the_file(project):
    project.table_file.write_text("Case;Surgeon\nop1;Li\n")
    assert project.train(centring=0.5).config.centring == 0.5
    assert project.cross_validate(centring=0.5)["strict"]["accuracy"] > 70
    assert project.predict()["op1"].uses_later_frames
    assert not project.predict(smooth=False)["op1"].uses_later_frames
    assert summary(project)["op1"]["Surgeon"] == "Li"
    assert summary(project)["op1"]["Access"] == "8"


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_project_that_is_carried_elsewhere_computes_nothing_again(project, run, tmp_path, monkeypatch, carry):
    run("train")
    run("predict")
    before = contents(project.folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(moved := carry(project.folder, tmp_path / "elsewhere"))
    monkeypatch.setattr(JoinedVideo, "frames_at", pytest.fail)
    assert "run `surgformer cross-validate`" in run("status")
    run("train")
    assert run("predict") == ""
    assert contents(moved) == before


def test_training_again_and_predicting_need_no_torch(project, run):
    run("train")
    write_labels(project.folder, "op1", (10, 12, 8))
    script = "import sys; from surgformer_hf.cli import main; print(main(['train']), main(['predict']), *sys.modules)"
    statuses_and_modules = python("-c", script, cwd=os.fspath(project.folder)).stdout.splitlines()[-1].split()
    assert statuses_and_modules[:2] == ["0", "0"]
    assert "torch" not in statuses_and_modules
