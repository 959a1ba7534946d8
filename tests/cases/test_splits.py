import shutil

import pytest

from surgformer_hf import InputError
from surgformer_hf.records.splits import find_splits
from tests.support.labels import source_of, write_study

OWN_FILE = "start (s),end (s),phase\n0,5,Cut\n5,9,Close\n"


def find(folder, videos, labels=None, operation=None, **splits):
    labels = {f"{name[:-4]}.csv": OWN_FILE for name in videos} if labels is None else labels
    source = source_of(write_study(folder, dict.fromkeys(videos, 9), labels))
    return find_splits(source, splits, operation=operation)


def names(found):
    return {split: [video.name for video in videos] for split, videos in found.items()}


def test_a_shared_sheet_is_read_beside_one_videos_own_file(tmp_path):
    sheet = "video,start (s),end (s),phase\nb,0,7,Cut\n"
    found = find(tmp_path, ["a.mp4", "b.mp4"], {"a.csv": OWN_FILE, "all.csv": sheet}, train="a, b")
    assert [video.annotation.timeline.durations["Cut"] for video in found["train"]] == [5, 7]


def test_a_video_in_a_subfolder_is_found_by_its_own_name(tmp_path):
    labels = {"a.csv": OWN_FILE, "b.csv": OWN_FILE}
    found = find(tmp_path, ["2024/a.mp4", "2025/may/b.mp4"], labels, train="a", test="b")
    assert names(found) == {"train": ["2024/a"], "test": ["2025/may/b"]}


def test_a_name_that_two_subfolders_have_matches_neither(tmp_path):
    with pytest.raises(InputError, match="a could be 2024/a or 2025/a"):
        find(tmp_path, ["2024/a.mp4", "2025/a.mp4"], {"a.csv": OWN_FILE}, train="a")


@pytest.mark.parametrize("spelling", ["op/part{}.mp4", "op_part{}.mp4"])
def test_one_label_file_for_a_split_case_takes_its_files_in_order(tmp_path, spelling):
    files = [spelling.format(number) for number in range(1, 11)]
    (video,) = find(tmp_path, files, {"op.csv": OWN_FILE}, train="all")["train"]
    assert video.case.files == tuple(tmp_path / "videos" / name for name in files)


def test_all_is_what_is_labelled_and_in_no_other_split(tmp_path):
    labels = dict.fromkeys(["a.csv", "b.csv", "c.csv", "lost.csv"], OWN_FILE)
    with pytest.warns(UserWarning, match="lost|new") as notes:
        found = find(tmp_path, ["a.mp4", "b.mp4", "c.mp4", "new.mp4"], labels, train="all", test="b")
    assert names(found) == {"train": ["a", "c"], "test": ["b"]}
    assert "no video was found for the labels of lost" in str(notes[0].message)
    assert "1 without labels, and so left out: new" in str(notes[1].message)


def test_a_subfolders_name_selects_its_cases(tmp_path):
    found = find(tmp_path, ["siteA/1.mp4", "siteA/2.mp4", "siteB/1.mp4", "siteB/2.mp4"], train="all", test="siteB")
    assert names(found) == {"train": ["siteA/1", "siteA/2"], "test": ["siteB/1", "siteB/2"]}


def test_a_file_of_a_training_case_cannot_be_a_test_video(tmp_path):
    with pytest.raises(InputError, match="has no video op/part2"):
        find(tmp_path, ["op/part1.mp4", "op/part2.mp4"], {"op.csv": OWN_FILE}, train="op", test="op/part2")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("op_part1", "op_part2"),
        ("pat1/ceiling", "pat1/endoscope"),
        ("op7/video001", "op7/video002"),
        ("Smith/0001", "Smith/0002"),
        ("2024/x_clip1", "2024/x_clip2"),
    ],
)
def test_an_operation_that_is_divided_between_splits_is_refused(tmp_path, first, second):
    videos, splits = [f"{first}.mp4", f"{second}.mp4", "other.mp4"], {"train": "all", "test": second}
    with pytest.raises(InputError, match=f"{second} is in the test split, and {first}, of the same operation"):
        find(tmp_path, videos, **splits)
    assert names(find(tmp_path, videos, operation=".+", **splits))["test"] == [second]


@pytest.mark.parametrize("first", ["2024/a", "siteB/a", "appendix/op1", "Smith/case_01"])
def test_an_ordinary_subfolder_may_be_divided(tmp_path, first):
    second = first[:-1] + "2"
    found = find(tmp_path, [f"{first}.mp4", f"{second}.mp4", "other.mp4"], train="all", test=second)
    assert names(found)["test"] == [second]


def test_a_copy_in_another_split_is_refused(tmp_path):
    write_study(tmp_path, {"a.mp4": 9}, {"b.csv": OWN_FILE})
    shutil.copy(tmp_path / "videos" / "a.mp4", tmp_path / "videos" / "b.mp4")
    with pytest.raises(InputError, match=r"b\.mp4: is in the test split, and it or a copy is in the train split"):
        find(tmp_path, ["a.mp4"], train="a", test="b")


def test_every_problem_is_listed_at_once(tmp_path):
    videos = ["long.mp4", "typo.mp4", "none.mp4", "good.mp4", "gap_part1.mp4", "gap_part3.mp4"]
    labels = dict.fromkeys(["good.csv", "gap.csv"], OWN_FILE)
    labels |= {"long.csv": "0:00,0:20,Cut", "typo.csv": "0,9,Kut"}
    with pytest.raises(InputError, match="5 problems") as caught:
        find(tmp_path, videos, labels, train="all", test="none, absent")
    for cause in (
        "lasts 9 s",
        "unknown phase 'Kut'",
        "none.mp4: has no labels",
        "part 2 is missing",
        "no video absent",
    ):
        assert cause in str(caught.value)


def test_labels_whose_video_is_absent_need_not_be_readable(tmp_path):
    labels = {"a.csv": OWN_FILE, "gone.csv": "start_frame,end_frame,phase\n0,250,Cut"}
    with pytest.warns(UserWarning, match="no video was found for the labels of gone"):
        assert names(find(tmp_path, ["a.mp4"], labels, train="all")) == {"train": ["a"]}
