import json
import shutil

import pytest

from surgformer_hf import Project
from surgformer_hf.cases.case import Case
from surgformer_hf.errors import KeptFileError
from surgformer_hf.results.case_files import remove_result, results_of
from surgformer_hf.results.folder import ResultFolder
from surgformer_hf.results.summary import remove_rows, write_summary
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import FIXTURES, contents
from tests.support.predicting import rows, summary

RELEASE = FIXTURES / "release-0.2"
VIDEOS = RELEASE / "recordings" / "videos"
CASES = [Case(f"op{number}", (VIDEOS / f"op{number}.mp4",)) for number in (1, 2, 3)]
PHASES = ("Access", "Repair", "Closure")


@pytest.fixture
def folder(tmp_path):
    with OutputFolder(shutil.copytree(RELEASE / "results", tmp_path / "results")) as entered:
        yield entered


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path / "project", phases=PHASES)
    for case in CASES:
        shutil.copy(case.files[0], project.videos)
    return project


def summarised(folder, cases=CASES, project=None):
    write_summary(folder, ResultFolder(folder.path), cases, project and project.records())
    return {row["case"]: row for row in rows(folder.path / "summary.csv")}


def test_an_unfamiliar_case_has_no_durations_until_it_is_checked(folder, project):
    (folder.path / "op1.json").write_text(
        json.dumps(json.loads((folder.path / "op1.json").read_text()) | {"unfamiliar": True})
    )
    row = summarised(folder)["op1"]
    assert [row[phase] for phase in PHASES] == ["", "", ""]
    assert row["unfamiliar"] == "true"

    (project.labels / "op1.csv").write_text("start (s),end (s),phase\n0,1,Access\n1,3,Repair\n3,30,Closure\n")
    table = summarised(folder, project=project)
    assert [table["op1"][phase] for phase in PHASES] == ["1", "2", "27"]
    assert {name: row["checked"] for name, row in table.items() if row["checked"] != "false"} == {"op1": "true"}
    assert table["op2"]["unfamiliar"] == ""


def test_the_teams_columns_are_carried_and_hide_none_of_ours(folder, project):
    project.table_file.write_text("case,surgeon,seconds,Repair\nop2,B,slow,mesh\n")
    table = summarised(folder, project=project)
    assert table["op2"]["surgeon"] == "B"
    assert table["op2"]["seconds"] == "32"
    assert table["op2"]["Repair (cases.csv)"] == "mesh"
    assert table["op1"]["surgeon"] == ""


def test_a_cases_name_and_columns_never_go_to_the_recording_that_had_the_name_before(folder, project):
    (project.videos / "op2.mp4").replace(project.videos / "op1.mp4")
    project.table_file.write_text("case,surgeon\nop1,B\n")
    table = summarised(folder, CASES[:1], project)
    [earlier] = (row for name, row in table.items() if name.startswith("op1-"))
    assert table["op1"]["seconds"] == "32"
    assert earlier["seconds"] == "30"
    assert earlier["surgeon"] == ""


def test_a_cases_results_and_its_row_can_be_removed(folder):
    (folder.path / "op4.vtt").write_text("my subtitles")
    [joined] = results_of(Case("op4_part2", (VIDEOS / "op4_part2.mp4",)), ResultFolder(folder.path))
    assert remove_result(folder, joined) == [folder.path / "op4.vtt"]
    remove_rows(folder, [joined.name])
    assert [name for name in contents(folder.path) if name.startswith("op4")] == ["op4.vtt"]
    assert summary(folder.path) == {"op1": 30, "op2": 32, "op3": 34}

    (folder.path / "summary.csv").write_text("case\nop1\n")
    with pytest.raises(KeptFileError):
        remove_rows(folder, ["op1"])
