import pytest

from surgformer_hf import InputError
from surgformer_hf.cases.finding import CaseSource
from surgformer_hf.cases.labelled import LabelSource
from surgformer_hf.cases.splits import find_splits
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import find_preset

OWN_FILE = "start (s),end (s),phase\n0,5,In\n5,9,Out\n"


def find(folder, videos, labels, **splits):
    for name in videos:
        (folder / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "videos" / name).write_text(name)
    (folder / "labels").mkdir()
    for name, text in labels.items():
        (folder / "labels" / name).write_text(text)
    return find_splits(
        CaseSource(
            [folder / "videos"], LabelSource(folder / "labels", find_preset(None, ["In", "Out"]), ReadOptions("label"))
        ),
        splits,
    )


def test_a_shared_sheet_is_read_beside_one_videos_own_file(tmp_path):
    sheet = "video,start (s),end (s),phase\nb,0,7,In\n"
    found = find(tmp_path, ["a.mp4", "b.mp4"], {"a.csv": OWN_FILE, "all.csv": sheet}, train="a, b")
    assert [(video.name, len(video.annotation.timeline)) for video in found["train"]] == [("a", 9), ("b", 7)]


def test_a_video_in_a_subfolder_is_found_by_its_own_name(tmp_path):
    found = find(
        tmp_path, ["2024/a.mp4", "2025/may/b.mp4"], {"a.csv": OWN_FILE, "b.csv": OWN_FILE}, train="a", test="b"
    )
    assert [video.name for videos in found.values() for video in videos] == ["2024/a", "2025/may/b"]


def test_a_name_that_two_subfolders_have_matches_neither(tmp_path):
    with pytest.raises(InputError, match="a could be 2024/a or 2025/a"):
        find(tmp_path, ["2024/a.mp4", "2025/a.mp4"], {"a.csv": OWN_FILE}, train="a")


@pytest.mark.parametrize("spelling", ["op/part{}.mp4", "op_part{}.mp4"])
def test_one_label_file_for_a_split_case_takes_its_files_in_order(tmp_path, spelling):
    names = [spelling.format(number) for number in range(1, 11)]
    (video,) = find(tmp_path, names, {"op.csv": OWN_FILE}, train="all")["train"]
    assert video.case.files == tuple(tmp_path / "videos" / name for name in names)


def test_all_is_what_is_labelled_and_in_no_other_split(tmp_path):
    labels = dict.fromkeys(["a.csv", "b.csv", "c.csv", "lost.csv"], OWN_FILE)
    with pytest.warns(UserWarning, match="no video was found for the labels of lost"):
        found = find(tmp_path, ["a.mp4", "b.mp4", "c.mp4", "new.mp4"], labels, train="all", test="b")
    assert {split: [video.name for video in videos] for split, videos in found.items()} == {
        "train": ["a", "c"],
        "test": ["b"],
    }


def test_a_file_of_a_training_case_cannot_be_a_test_video(tmp_path):
    with pytest.raises(InputError, match="has no video op/part2"):
        find(tmp_path, ["op/part1.mp4", "op/part2.mp4"], {"op.csv": OWN_FILE}, train="op", test="op/part2")


def test_an_operation_that_is_divided_between_splits_is_noted(tmp_path):
    labels = dict.fromkeys(["op_part1.csv", "op_part2.csv"], OWN_FILE)
    with pytest.warns(UserWarning, match="op_part2: another part of the same operation"):
        find(tmp_path, ["op_part1.mp4", "op_part2.mp4"], labels, train="op_part1", test="op_part2")
