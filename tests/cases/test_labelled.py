import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from surgformer_hf.cases.case import Case
from surgformer_hf.cases.finding import find_cases
from surgformer_hf.cases.labelled import read_case_labels
from surgformer_hf.labels.formats.own import ACCEPTED, INFERRED
from tests.support import FIXTURES
from tests.support.labels import case_labels, runs_by_case, source_of, write_study

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAVED = "start,end,phase,source\n0,2,Cut,seen\n2,5,Cut,inferred\n5,6,,set\n6,9,{}\n"


def test_a_missing_or_empty_folder_has_no_labels(tmp_path):
    assert case_labels(write_study(tmp_path, {"a.mp4": 2}, {})) == ({}, {}, [])
    (tmp_path / "labels").rmdir()
    assert case_labels(tmp_path) == ({}, {}, [])


def test_each_problem_is_its_own_cases(tmp_path):
    sheet = "video,start,end,phase\na,0,9,Cut\nb,0,soon,Cut\nc,0:00,0:20,Cut\nelsewhere,0,9,Cut"
    videos = dict.fromkeys(["a.mp4", "b.mp4", "c.mp4", "d.mp4", "e.mp4", "e.mov"], 9)
    write_study(tmp_path, videos, {"all.csv": sheet, "d.eaf": "<", "e.csv": "0,9,Cut", "x.eaf": "<"})
    labels = case_labels(tmp_path)
    assert list(labels.annotations) == ["a"]
    assert sorted(labels.problems) == ["b", "c", "d", "e.mov", "e.mp4", "x.eaf"]
    assert labels.strays == ["elsewhere"]
    assert sorted(case_labels(tmp_path, only={"a", "e.mov"}).problems) == ["e.mov", "x.eaf"]


def test_segments_are_filled_up_to_the_recording_and_samples_must_reach_its_end(tmp_path):
    samples = "time,phase\n" + "".join(f"{second},Cut\n" for second in range(5))
    labels = case_labels(write_study(tmp_path, {"a.mp4": 9, "b.mp4": 9}, {"a.csv": "0,5,Cut", "b.csv": samples}))
    assert runs_by_case(labels) == {"a": [["Cut", 5], [None, 4]]}
    assert "lasts 9 s" in str(labels.problems["b"])


def test_one_case_is_read_as_it_is_among_all(tmp_path):
    labels = {"whole.txt": "0 299 3\n300 599 2", "begun.txt": "0 4 2\n5 8 1"}
    write_study(tmp_path, {"whole.mp4": 20, "begun.mp4": 20}, labels)
    assert runs_by_case(case_labels(tmp_path, only={"begun"})) == {"begun": [["Cut", 1], [None, 19]]}


def test_without_measuring_no_recording_is_scanned(tmp_path, monkeypatch):
    write_study(tmp_path, {"a.mp4": 9}, {"a.csv": "start,phase\n0,Cut\n5,Close"})
    monkeypatch.setattr(Case, "open", lambda _: pytest.fail("it was scanned"))
    assert runs_by_case(case_labels(tmp_path, measure=False)) == {"a": [["Cut", 5], ["Close", 4]]}


def test_saved_labels_say_who_decided_what(tmp_path):
    tables = {"whole.csv": SAVED.format("Close,accepted"), "begun.csv": SAVED.format(",unchecked")}
    annotations = case_labels(write_study(tmp_path, {"whole.mp4": 9, "begun.mp4": 9}, tables)).annotations
    assert annotations["whole"].is_whole
    assert not annotations["begun"].is_whole
    assert np.flatnonzero(annotations["whole"].samples_from(INFERRED, ACCEPTED)).tolist() == [2, 3, 4, 6, 7, 8]
    assert annotations["begun"].model_seconds == 3


def test_the_options_for_a_teams_files_leave_saved_labels_alone(tmp_path):
    tables = {"ours.csv": SAVED.format("Close,set"), "theirs.csv": "start,end,mine\n9:00:00,9:00:09,Cut"}
    write_study(tmp_path, {"ours.mp4": 9, "theirs.mp4": 9}, tables)
    runs = runs_by_case(case_labels(tmp_path, origin="9:00:00", column="mine"))
    assert runs == {"ours": [["Cut", 5], [None, 1], ["Close", 3]], "theirs": [["Cut", 9]]}


def test_labels_that_were_taken_back_in_the_app_hide_the_teams_file(tmp_path):
    tables = {"a.txt": "0,9,Cut", "a.csv": "start,end,phase,source\n0,9,,unchecked"}
    assert case_labels(write_study(tmp_path, {"a.mp4": 9}, tables)) == ({}, {}, [])


def test_saved_labels_are_not_given_to_a_recording_that_took_the_name(tmp_path):
    folder = shutil.copytree(FIXTURES / "release-0.2" / "labels", tmp_path / "study")
    before = case_labels(folder, preset=None)
    name = next(name for name in before.annotations if (folder / "videos" / f"{name}.mp4").exists())
    write_study(folder, {f"{name}.mp4": len(before.annotations[name].timeline)}, {})
    assert "was made for another recording" in str(case_labels(folder, preset=None).problems[name])


@pytest.mark.parametrize(("pictures", "frame_fps", "is_read"), [(20, None, True), (100, None, False), (100, 5, True)])
def test_labels_must_confirm_that_pictures_are_a_second_apart(tmp_path, pictures, frame_fps, is_read):
    write_study(tmp_path, {}, {"op.csv": "0:00,0:10,Cut\n0:10,0:20,Close"})
    (tmp_path / "videos" / "op").mkdir(parents=True)
    for number in range(1, pictures + 1):
        Image.new("RGB", (2, 2)).save(tmp_path / "videos" / "op" / f"{number:05}.png")
    source = replace(source_of(tmp_path), frame_fps=frame_fps)
    labels = read_case_labels(find_cases(source), source.labels)
    if is_read:
        assert labels.annotations["op"].timeline.durations == {"Open up": 0, "Cut": 10, "Close": 10}
    else:
        assert "frame_fps" in str(labels.problems["op"])
