"""Folders of label files: which file is for which video, and which may be passed over."""

import os

import pytest

from surgformer_hf.errors import InputError
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations, read_raters
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.pairing import trim_reference
from tests.support.labels import OWN, notes_of, read_all

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHEET = "video,start,end,phase\na.mp4,0,1,Cut\nB.MOV,0,1,Cut\nc,0,soon,Cut"
REVIEWED = "start,end,phase,source\n0,1,Close,set\n1,2,Close,accepted\n2,3,,unchecked\n3,4,Cut,set"


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return tmp_path

    return write


def test_a_video_cell_may_end_in_the_recordings_suffix(folder):
    assert read_all(folder({"sheet.csv": SHEET.replace("soon", "1")})).keys() == {"a", "b", "c"}


def test_own_files_and_a_shared_sheet_are_read_together_and_the_rest_may_be_broken(folder):
    files = {"sheet.csv": SHEET, "d.csv": "0,1,Close", "e.eaf": "<", "f.csv": "start,end,phase,source", "x.txt": "hi"}
    assert read_all(folder(files), only={"a", "b", "d"}) == {"a": [1], "b": [1], "d": [2]}
    for wanted, message in {"c": "sheet.csv, line 4: 'soon'", "e": "e.eaf: is not valid XML", "f": "no rows"}.items():
        with pytest.raises(InputError, match=message):
            read_all(folder(files), only={"a", wanted})


def test_what_was_saved_in_review_counts_with_a_note(folder):
    path = folder({"sheet.csv": SHEET, "a-phase.txt": "0,1,Open up", "a.csv": REVIEWED})
    assert read_all(path, only={"a"}) == {"a": [2, 2, -1, 1]}
    (note,) = notes_of(lambda: read_all(path, only={"a"}))
    assert "and 1 more: gives way to what was saved in review" in note


def test_a_file_that_was_changed_after_review_is_not_passed_over(folder):
    path = folder({"a.txt": "0,1,Open up", "a.csv": REVIEWED})
    os.utime(path / "a.csv", (0, 0))
    with pytest.raises(InputError, match=r"a\.csv: is for the same video as .*a\.txt, and they disagree from 0 s"):
        read_all(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("video01.txt", "0,9,{}"),
        ("1.srt", "1\n00:00:00,000 --> 00:00:09,400\n{}"),
        ("all.csv", "video,start,end,phase\n1,0,9,{}\n2,0,1,Cut"),
    ],
)
def test_two_files_for_one_video_must_agree(folder, name, text):
    assert read_all(folder({"1.csv": "0,9,Cut", name: text.format("Cut")}))["1"] == [1] * 9
    with pytest.raises(InputError, match=rf"1\.csv: is for the same video as .*{name}, and they disagree"):
        read_all(folder({name: text.format("Close")}))


def test_other_programs_files_do_not_disturb_a_folder_of_tables(folder):
    files = {
        "a.csv": "0,1,Cut",
        "a.srt": "1\n00:00:00,000 --> 00:00:01,000\nHello",
        "config.json": "{}",
        "a.xml": "<a/>",
    }
    assert read_all(folder(files)) == {"a": [1]}


def test_a_sheet_of_one_video_is_named_by_its_file_unless_that_says_nothing(folder):
    one = "video,start,end,phase\nb,0,1,Cut"
    assert read_all(folder({"a.csv": one}) / "a.csv").keys() == {"a"}
    assert read_all(folder({"a.csv": one}) / "a.csv", only={"b"}).keys() == {"b"}
    assert read_all(folder({"labels.csv": one}) / "labels.csv").keys() == {"b"}


def test_a_file_that_labels_nothing_can_be_left_out(folder):
    files = find_annotation_files(folder({"a.csv": REVIEWED, "b.csv": "start,end,phase\n0,9,"}))
    with pytest.raises(InputError, match=r"b\.csv: labels nothing"):
        read_annotations(files, OWN, ReadOptions())
    (note,) = notes_of(lambda: read_annotations(files, OWN, ReadOptions(), skip_empty=True))
    assert "b.csv: labels nothing; left out" in note


@pytest.mark.parametrize(
    ("text", "may_end_early"),
    [(REVIEWED, True), ("0:00,0:04,Cut", True), ("0,4,Cut", True), ("time,phase\n0,Cut\n1,Cut", False)],
)
def test_labels_may_end_early_only_as_segments(folder, text, may_end_early):
    (labels,) = read_annotations(find_annotation_files(folder({"a.csv": text})), OWN, ReadOptions()).values()
    if may_end_early:
        assert trim_reference(labels, 9, "a.mp4", 2, "").phase_ids[4:].tolist() == [-1] * 5
    else:
        with pytest.raises(InputError, match=r"a\.mp4: lasts 9 s"):
            trim_reference(labels, 9, "a.mp4", 2, "")


def test_a_column_of_raters_splits_a_sheet_unless_they_took_turns(folder):
    sheet = "video,rater,start,end,phase\na,Ann,0,2,Cut\na,Ben,0,2,Close\nb,Ann,0,1,Cut\nb,Cy,1,2,Close"
    path = folder({"all.csv": sheet})
    raters = read_raters(find_annotation_files(path), OWN, ReadOptions())
    assert {rater: list(videos) for rater, videos in raters.items()} == {"Ann": ["a", "b"], "Ben": ["a"], "Cy": ["b"]}
    assert raters["Ben"]["a"].timeline.phase_ids.tolist() == [2, 2]
    assert read_all(path, only={"a"}, tier="ben") == {"a": [2, 2]}
    assert read_all(path, only={"b"}) == {"b": [1, 2]}


def test_a_row_that_waits_for_confirmation_is_no_label_and_no_blank(folder):
    table = "start,end,phase,source\n0,4,Cut,set\n4,5,,set\n5,9,Close,unconfirmed"
    (labels,) = read_annotations(find_annotation_files(folder({"a.csv": table})), OWN, ReadOptions()).values()
    assert labels.timeline.phase_ids.tolist() == [1] * 4 + [-1] * 5
    assert (labels.blank, labels.is_whole) == (((4, 5),), False)
