import numpy as np
import pytest

from surgformer_hf import InputError
from surgformer_hf.cases.finding import CaseSource, find_cases
from surgformer_hf.cases.labelled import LabelSource
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.storage.files import write_text
from tests.support.windows import needs_links


@pytest.fixture
def find(tmp_path):
    """The cases among recordings of 10 s, where each of `labels` is labelled for that many seconds."""

    def run(*videos, labels=None, **options):
        for shade, name in enumerate(videos):
            write_video(tmp_path / "videos" / name, np.full((10, 16, 16, 3), 9 * shade, np.uint8), fps=1)
        for name, seconds in (labels or {}).items():
            write_text(tmp_path / "labels" / f"{name}.csv", f"start (s),end (s),phase\n0,4,In\n4,{seconds},Out\n")
        return find_cases(CaseSource([tmp_path / "videos"], LabelSource(tmp_path / "labels"), **options))

    return run


def file_names(cases):
    return {case.name: [path.name for path in case.files] for case in cases}


def test_numbered_parts_are_one_case_if_labelled_as_one_or_asked_for(find):
    assert list(file_names(find("op_part1.mp4", "op_part2.mp4"))) == ["op_part1", "op_part2"]
    assert file_names(find(join_parts=True)) == {"op": ["op_part1.mp4", "op_part2.mp4"]}
    assert file_names(find(labels={"op": 20})) == {"op": ["op_part1.mp4", "op_part2.mp4"]}


def test_parts_that_are_labelled_one_by_one_stay_apart(find):
    cases = find("op_part1.mp4", "op_part2.mp4", labels={"op_part1": 10}, join_parts=True)
    assert list(file_names(cases)) == ["op_part1", "op_part2"]


@pytest.mark.parametrize(("numbers", "missing"), [((1, 3), 2), ((2, 3), 1)])
def test_a_case_that_lacks_a_part_is_refused_and_no_other(find, numbers, missing):
    cases = find(*(f"op_part{number}.mp4" for number in numbers), "other.mp4", join_parts=True)
    with pytest.raises(InputError, match=f"part {missing} is missing"):
        cases["op"].open()
    assert cases["other"].seconds() == 10


@pytest.mark.parametrize("names", [("pat1/ceiling.mp4", "pat1/endoscope.mp4"), ("pat1_ch1.mp4", "pat1_ch2.mp4")])
def test_two_cameras_are_never_joined_end_to_end(find, names):
    assert len(find(*names, join_parts=True, join_folders=True)) == 2
    with pytest.raises(InputError, match="its labels are not as long as they are together"):
        find(labels={"pat1": 10})["pat1"].open()


def test_a_subfolder_is_one_case_where_its_labels_are_as_long_as_its_files(find):
    cases = find("2024/op/start.mp4", "2024/op/then.mp4", "2024/other.mp4", labels={"2024/op": 20})
    assert file_names(cases) == {"2024/op": ["start.mp4", "then.mp4"], "2024/other": ["other.mp4"]}
    assert cases["2024/op"].starts() == [0, 10]


def test_recordings_of_one_name_get_names_of_their_own_and_an_unclear_name_is_refused(find):
    cases = find("op1.mp4", "op1.mov", "a/case.mp4", "b/case.mp4", "Case 7.mp4", "video07.mp4")
    assert sorted(file_names(cases)) == ["Case 7", "a/case", "b/case", "op1.mov", "op1.mp4", "video07"]
    assert cases.match("OP1.MOV").name == "op1.mov"
    assert cases.match("video07").name == "video07"
    for unclear in ("op1", "case", "7"):
        with pytest.raises(InputError, match="could be"):
            cases.match(unclear)


def test_a_trial_answers_to_its_name_without_the_camera(find):
    assert find("trial_A1_capture1.avi").match("trial_A1").name == "trial_A1_capture1"


@needs_links
def test_links_are_followed_once_and_what_is_skipped_is_named(find, tmp_path):
    write_video(tmp_path / "elsewhere" / "far.mp4", np.zeros((3, 16, 16, 3), np.uint8), fps=1)
    find("near.mp4")
    videos = tmp_path / "videos"
    (videos / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(videos)
    (videos / "twice.mp4").symlink_to(videos / "near.mp4")
    (videos / "unmounted").symlink_to(tmp_path / "absent")
    for name in ("raw.h264", "scan.raw", "notes.txt"):
        (videos / name).touch()
    with pytest.warns(UserWarning) as notes:
        assert list(file_names(find())) == ["linked/far", "near", "raw"]
    skipped, unplugged, repeated = (str(note.message) for note in notes)
    assert skipped.endswith("skipped 1 that is no video: scan.raw")
    assert "unmounted: is a link to something that is not there" in unplugged
    assert repeated.endswith("twice.mp4 (as near)")
