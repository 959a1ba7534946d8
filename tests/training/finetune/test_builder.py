import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from surgformer_hf import SurgformerVideoProcessor, load_clip_dataset
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.storage.files import digest, write_text
from surgformer_hf.storage.identity import sample_hash
from surgformer_hf.training.finetune import frame_store
from tests.support.tiny import noise_frames
from tests.support.training import STORED

PROCESSOR = SurgformerVideoProcessor(num_frames=4, frame_interval=2, size={"height": 32, "width": 32})


@pytest.fixture
def own_data(tmp_path):
    for seed, name in enumerate(("left", "right")):
        write_video(tmp_path / "videos" / f"{name}.mp4", noise_frames(20, seed), fps=2)
        write_text(tmp_path / "labels" / f"{name}.csv", "start,end,phase\n0,4,a\n6,10,b")
    return tmp_path


@pytest.fixture
def decoded(monkeypatch):
    paths, real = [], frame_store.JoinedVideo
    monkeypatch.setattr(frame_store, "JoinedVideo", lambda parts: paths.append(parts[0].name) or real(parts))
    return paths


def load(folder, splits=None, **options):
    options = options or {"phases": ["a", "b"]}
    splits = splits or {"train": "left, right"}
    return load_clip_dataset(folder, PROCESSOR, splits=splits, cache_dir=folder / "cache", **options)


def test_each_row_is_the_processors_clip_of_its_own_video(own_data):
    train = load(own_data)["train"]
    rows = train.with_format(None)
    assert list(rows["time"]) == [0, 1, 2, 3, 6, 7, 8, 9] * 2
    for clip, row in zip(train, rows, strict=True):
        path = own_data / "videos" / f"{row['video']}.mp4"
        assert_close(clip["pixel_values"], PROCESSOR(path, at_seconds=row["time"]).pixel_values[0], atol=0, rtol=0)
        assert clip["labels"] == (row["time"] > 4)
    assert len(pickle.dumps(train)) < 20_000  # Less than the frames of one video.


def test_evaluation_splits_keep_unlabelled_time(own_data):
    assert [row["labels"] for row in load(own_data, {"test": "left"})["test"]] == [0] * 4 + [-100] * 2 + [1] * 4


def test_a_video_is_decoded_once_and_again_only_when_it_changes(own_data, decoded):
    with ThreadPoolExecutor(3) as pool:
        before, *_ = pool.map(lambda _: load(own_data)["train"][0], range(3))
    assert sorted(decoded) == ["left.mp4", "right.mp4"]

    write_text(own_data / "labels" / "left.csv", "start,end,phase\n0,10,b")
    assert load(own_data)["train"][0]["labels"] == 1
    write_video(own_data / "videos" / "left.mp4", noise_frames(20, seed=9), fps=2)
    assert not load(own_data)["train"][0]["pixel_values"].equal(before["pixel_values"])
    assert decoded[2:] == ["left.mp4"]
    assert len(list(own_data.glob("cache/frames/*/*/frames.uint8"))) == 2


@pytest.mark.parametrize(
    ("dataset", "video", "labels", "rows"),
    [
        ("cholec80", "video01", "phase_annotations/video01-phase", [(f, "ClippingCutting") for f in range(25 * 602)]),
        ("autolaparo", "01", "labels/label_01", [(frame, 3) for frame in range(1, 603)]),
    ],
)
def test_public_data_sets_as_they_unpack(tmp_path, dataset, video, labels, rows):
    write_video(tmp_path / "videos" / f"{video}.mp4", noise_frames(600), fps=1)
    write_text(tmp_path / f"{labels}.txt", "Frame\tPhase\n" + "".join(f"{frame}\t{phase}\n" for frame, phase in rows))
    write_text(tmp_path / "videos" / f"{video}-timestamp.txt", "not a video")
    with pytest.warns(UserWarning, match="trimmed"):
        train = load(tmp_path, {"train": 1}, dataset=dataset)["train"]
    assert (len(train), set(train["labels"])) == (600, {2})
    assert tuple(train.features["labels"].names) == PRESETS[dataset].phases


@pytest.mark.parametrize(
    ("numbers", "times"),
    [(range(12), range(12)), (range(1, 13), range(12)), (range(0, 300, 25), range(12)), ((0, 100, 200), (0, 4, 8))],
)
def test_folders_of_pictures(tmp_path, numbers, times):
    folder, frames = tmp_path / "frames" / "video01", noise_frames(len(numbers))
    folder.mkdir(parents=True)
    for number, frame in zip(numbers, frames, strict=True):
        Image.fromarray(frame).save(folder / f"{number}.png")
    write_text(tmp_path / "labels" / "video01.csv", "start,end,phase\n0,12,Preparation")
    train = load(tmp_path, {"train": "1-1"}, dataset="cholec80")["train"]
    assert list(train.with_format(None)["time"]) == list(times)
    shown = np.searchsorted(times, times[-1] - np.array([6, 4, 2, 0]), side="right") - 1
    assert_close(train[-1]["pixel_values"], PROCESSOR(frames[shown]).pixel_values[0])


def test_bad_splits_and_labels_are_refused(own_data):
    with pytest.raises(ValueError, match=r"left\.mp4: is in the test split, and it or a copy is in the train"):
        load(own_data, {"train": "left", "test": "LEFT.mp4"})
    with pytest.raises(ValueError, match="has no video middle"):
        load(own_data, {"train": "middle"})
    write_text(own_data / "labels" / "left.csv", "start,end,phase\n0,13,a")
    with pytest.raises(ValueError, match=r"lasts 10 s, and .*left\.csv 13 s"):
        load(own_data)
    (own_data / "videos" / "right.mp4").write_bytes((own_data / "videos" / "left.mp4").read_bytes())
    with pytest.raises(ValueError, match="or a copy"):
        load(own_data, {"train": "left", "validation": "right"})


def stored_case(cache, **processing):
    """The frames of the first recording of `STORED`, which has a black margin."""
    processor = SurgformerVideoProcessor(num_frames=1, size={"height": 16, "width": 16}, **processing)
    clips = load_clip_dataset(STORED / "data", processor, phases=list("abc"), splits={"test": 1}, cache_dir=cache)
    return torch.cat(clips["test"][:]["pixel_values"])


def test_frames_with_and_without_the_margin_are_stored_apart(tmp_path):
    cut, whole = (stored_case(tmp_path, do_crop_margin=choice) for choice in (True, False))
    assert whole[..., 0].max() < -1.5 < cut[..., 0].min()


def test_a_store_of_the_first_release_is_found_and_opens_whole(tmp_path, decoded):
    video = (STORED / "data" / "videos" / "case01.mp4").resolve()
    # Where that release put it.
    family, state = digest(video, [3, 16, 16], True, 1), digest(sample_hash(video), video.stat().st_mtime_ns)
    shutil.copytree(STORED / "frame-store", tmp_path / "old" / "frames" / family / state)
    from_store = stored_case(tmp_path / "old")
    assert (decoded, len(from_store)) == ([], 24)
    assert_close(from_store, stored_case(tmp_path / "new"), atol=0.04, rtol=0)  # Two levels of 255.


def test_a_store_that_was_cut_short_is_made_again(tmp_path):
    whole = stored_case(tmp_path)
    (path,) = tmp_path.glob("frames/*/*/frames.uint8")
    path.write_bytes(path.read_bytes()[: 3 * 16 * 16])
    assert stored_case(tmp_path).equal(whole)


def test_cases_in_several_files_are_joined_and_kept_apart(tmp_path):
    for seed, case in enumerate(("left", "right")):
        for part in (1, 2):
            write_video(tmp_path / "videos" / f"{case}_part{part}.mp4", noise_frames(10, 2 * seed + part), fps=2)
        write_text(tmp_path / "labels" / f"{case}.csv", "start,end,phase\n0,10,a")
    train = load(tmp_path)["train"]
    for row, name in ((4, "left_part1"), (9, "left_part2"), (19, "right_part2")):
        expected = PROCESSOR(tmp_path / "videos" / f"{name}.mp4", at_seconds=4).pixel_values[0, -1]
        assert train[row]["pixel_values"][-1].equal(expected)
