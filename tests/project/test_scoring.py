"""`score` in a project takes its labels from the record."""

import json
import shutil
from pathlib import Path

import pytest

from surgformer_hf import Project
from tests.support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The one that release 0.3 stored. Its model has seen every labelled case."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "release-0.3" / "project", tmp_path / "project"))


def test_only_what_a_person_gave_is_scored():
    report = Project().score(include_seen=True)
    assert {"op1", "op2", "op3"} <= set(report["videos"])
    assert "accepted" in report["left_out"]["op6"]
    assert "half" in report["left_out"]["op4"]


def test_a_case_with_a_problem_is_left_out_and_a_renamed_one_is_followed():
    Project().records()
    Path("labels/op7.csv").write_text("start (s),end (s),phase\n0,32,Lunch\n")
    Path("videos/op1.mp4").rename("videos/renamed.mp4")
    report = Project().score(include_seen=True)
    assert "Lunch" in report["left_out"]["op7"]
    assert "renamed" in report["videos"]


def test_the_command_and_python_agree_and_naming_the_projects_folders_changes_nothing(surgformer):
    expected = Project().score(include_seen=True, rate=2, by="surgeon")
    for folders in ([], ["--references", "labels", "--predictions", "predicted"]):
        found = json.loads(surgformer("score", *folders, "--include_seen", "--rate=2", "--by=surgeon", "--json")[1])
        assert found == expected
    assert expected["scored_seconds"] == Project().score(include_seen=True)["scored_seconds"]


def test_labels_from_elsewhere_take_the_projects_phases_but_not_its_way_of_reading(tmp_path):
    with Path("surgformer.yaml").open("a") as settings:
        settings.write("rename: [Closure=Repair]\ninclude_seen: true\n")
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "op7.csv").write_text("start (s),end (s),phase\n0,6,Access\n6,24,Repair\n24,32,Closure\n")
    report = Project().score(references=tmp_path / "other", skip_unpaired=True)
    assert (report["videos"], report["durations"]["Closure"]["true_seconds"]) == (["op7"], 8)
