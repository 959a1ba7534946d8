import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import PureWindowsPath

import av
import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close
from transformers import Trainer, TrainingArguments

from surgformer_hf import SurgformerVideoProcessor, load_clip_dataset
from surgformer_hf.cases.case import Case
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.storage.files import digest, write_text
from surgformer_hf.storage.identity import sample_hash
from surgformer_hf.training.finetune import frame_store
from surgformer_hf.training.finetune.frame_store import FrameStore, prepare_store, stored_entries
from tests.support import contents
from tests.support.tiny import noise_frames, tiny_model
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
    names, real = [], JoinedVideo.frames_at

    def frames_at(video, seconds):
        names.append(video.parts[0].path.name)
        return real(video, seconds)

    monkeypatch.setattr(JoinedVideo, "frames_at", frames_at)
    return names


def load(folder, splits=None, **options):
    options = options if "dataset" in options else {"phases": ["a", "b"]} | options
    splits = splits or {"train": "left, right"}
    return load_clip_dataset(folder, PROCESSOR, splits=splits, cache_dir=folder / "cache", **options)


def test_each_row_is_the_processors_clip_of_its_own_video(own_data):
    train = load(own_data)["train"]
    rows = train.remove_columns("pixel_values")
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
    train = load(tmp_path, {"train": 1}, dataset=dataset)["train"]
    assert list(train["labels"]) == [2] * 600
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
    assert list(train["time"]) == list(times)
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


@pytest.fixture
def format_1_cache(tmp_path, monkeypatch):
    """The first recording of `STORED`, and rows, where releases 0.1 and 0.2 kept them by default."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    root, video = tmp_path / "datasets" / "surgformer", (STORED / "data" / "videos" / "case01.mp4").resolve()
    family, state = digest(video, [3, 16, 16], True, 1), digest(sample_hash(video), video.stat().st_mtime_ns)
    shutil.copytree(STORED / "frame-store", root / "frames" / family / state)
    write_text(root / "rows" / "surgical_clips" / "rows.arrow", "case01")
    return root


@pytest.mark.parametrize("is_named", [False, True])
def test_a_store_of_format_1_is_taken_over_and_opens_whole(tmp_path, format_1_cache, decoded, is_named):
    cache = format_1_cache.rename(tmp_path / "named") if is_named else tmp_path / "cache"
    from_store = stored_case(cache)
    assert stored_case(cache).equal(from_store)
    assert decoded == []
    assert len(list(tmp_path.rglob("frames.uint8"))) == 1
    assert not list(tmp_path.rglob("rows.arrow"))
    assert not format_1_cache.exists()
    assert_close(from_store, stored_case(tmp_path / "new"), atol=0.04, rtol=0)  # Two levels of 255.


def test_frames_go_to_the_one_private_cache_and_rows_to_no_file(own_data, tmp_path, monkeypatch):
    monkeypatch.setenv("SURGFORMER_CACHE", str(cache := tmp_path / "one"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    load_clip_dataset(own_data, PROCESSOR, phases=["a", "b"], splits={"train": "left"})["train"].shuffle(seed=0)
    assert len(list(cache.rglob("frames.uint8"))) == 1
    assert os.name == "nt" or cache.stat().st_mode & 0o777 == 0o700
    assert not contents(cache / "rows")
    assert not (tmp_path / "datasets").exists()


@pytest.mark.parametrize(("name", "content"), [("frames.uint8", bytes(3 * 16 * 16)), ("index.json", b'{"shape": 1}')])
def test_a_damaged_store_is_made_again(tmp_path, name, content):
    whole = stored_case(tmp_path)
    (path,) = tmp_path.glob(f"frames/*/*/{name}")
    path.write_bytes(content)
    assert stored_case(tmp_path).equal(whole)


def test_a_frame_that_is_zeroed_is_never_trained_on(tmp_path):
    whole = stored_case(tmp_path)
    with next(tmp_path.glob("frames/*/*/frames.uint8")).open("r+b") as file:
        file.write(bytes(100))
    with pytest.raises(ValueError, match="is damaged; run the command again"):
        stored_case(tmp_path)
    assert stored_case(tmp_path).equal(whole)


@pytest.mark.parametrize("path", [r"\\nas\or\op 1.mp4", r"D:\手术\op 1.mp4"])
def test_a_recordings_place_on_windows_is_read_back(path, monkeypatch):
    monkeypatch.setattr(frame_store, "url2pathname", pytest.importorskip("nturl2path").url2pathname)
    assert str(frame_store._path_of(PureWindowsPath(path).as_uri())) == path


def test_a_store_that_cannot_be_written_to_is_still_read(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    whole = stored_case(tmp_path)
    shutil.rmtree(tmp_path / "frames" / "locations")
    monkeypatch.setattr("filelock.BaseFileLock.acquire", refuse)
    case = Case("case01", (STORED / "data" / "videos" / "case01.mp4",))
    store = prepare_store(case, SurgformerVideoProcessor(size={"height": 16, "width": 16}).preparation, tmp_path)
    assert len(store.frames_at(store.seconds)) == len(whole)


def test_a_moved_recording_keeps_its_frames(own_data, decoded):
    load(own_data)
    for path in own_data.glob("*/left.*"):
        path.rename(path.with_stem("renamed"))
    load(own_data, {"train": "renamed, right"})
    load(own_data, {"train": "renamed, right"})
    assert len(decoded) == 2


def test_an_edit_that_keeps_the_size_and_the_date_is_seen(tmp_path):
    (folder := tmp_path / "frames" / "op").mkdir(parents=True)
    for number, frame in enumerate(noise_frames(40)):
        Image.fromarray(frame).save(folder / f"{number}.bmp")
    write_text(tmp_path / "labels" / "op.csv", "start,end,phase\n0,40,a")
    before = load(tmp_path, {"train": "op"})["train"][7]["pixel_values"][-1]
    status = (folder / "7.bmp").stat()
    Image.fromarray(0 * frame).save(folder / "7.bmp")
    os.utime(folder / "7.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load(tmp_path, {"train": "op"})["train"][7]["pixel_values"][-1].max() < -1.5 < before.max()
    assert len(list(tmp_path.rglob("frames.uint8"))) == 1


def test_a_recording_that_changes_while_it_is_decoded_is_not_stored(own_data, monkeypatch):
    real = JoinedVideo.frames_at

    def frames_then_change(video, seconds):
        yield from real(video, seconds)
        write_video(video.parts[0].path, noise_frames(20, seed=9), fps=2)

    monkeypatch.setattr(JoinedVideo, "frames_at", frames_then_change)
    with pytest.raises(ValueError, match="changed while it was read"):
        load(own_data, {"train": "left"})
    assert not list(own_data.rglob("frames.uint8"))


def take_away_one(videos):
    (videos / "left.mp4").unlink()


def unmount(videos):
    videos.rename(videos.with_name("elsewhere"))


def leave_an_empty_mount_point(videos):
    for path in videos.iterdir():
        path.unlink()


def leave_a_mount_point_with_a_file(videos):
    unmount(videos)
    write_text(videos / "not-mounted.txt", "")


@pytest.mark.parametrize(
    ("change", "kept"),
    [(take_away_one, 1), (unmount, 2), (leave_an_empty_mount_point, 2), (leave_a_mount_point_with_a_file, 2)],
)
def test_frames_go_with_their_recording_but_not_with_its_drive(own_data, change, kept):
    load(own_data)
    change(own_data / "videos")
    stored_case(own_data / "cache")
    assert len(list(own_data.glob("cache/frames/*/*/frames.uint8"))) == kept + 1
    assert any(b"left.mp4" in content for content in contents(own_data / "cache").values()) == (kept == 2)


def test_all_that_is_stored_of_a_case_can_be_listed(own_data, format_1_cache):
    first = Case("case01", (STORED / "data" / "videos" / "case01.mp4",))
    assert [path.parent.name for path in stored_entries(first, own_data / "cache")] == ["frames", "rows"]
    load(own_data)
    for path in stored_entries(Case("left", (own_data / "videos" / "left.mp4",)), own_data / "cache"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    left_over = contents(own_data / "cache")
    assert sum(name.endswith("frames.uint8") for name in left_over) == 1
    assert not any(b"left.mp4" in content for content in left_over.values())


@pytest.mark.parametrize("files", [["op.1.mp4"], ["op.1_part1.mp4", "op.1_part2.mp4"], ["op.1/a.mp4", "op.1/b.mp4"]])
def test_the_frames_of_a_deleted_recording_are_found_by_its_name(own_data, files):
    videos, cache = own_data / "videos", own_data / "cache"
    load(own_data)
    others = contents(cache)
    (videos / "op.1").mkdir()
    for seed, name in enumerate(files, start=5):
        write_video(own_data / f"patient{seed}.mp4", noise_frames(4, seed), fps=2)
        (videos / name).symlink_to(own_data / f"patient{seed}.mp4")
    prepare_store(Case("op.1", tuple(videos / name for name in files)), PROCESSOR.preparation, cache)
    shutil.rmtree(videos)

    assert stored_entries(Case("op", (videos / "op",)), cache) == []
    for path in stored_entries(Case("op.1", (videos / "op.1",)), cache):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert contents(cache) == others


def test_a_deleted_recordings_store_of_format_1_is_found_by_its_name(tmp_path):
    family = tmp_path / "frames" / digest((tmp_path / "op.mkv").resolve(), [3, 16, 16], True, 1)
    shutil.copytree(STORED / "frame-store", family / "state")
    assert stored_entries(Case("op", (tmp_path / "op",)), tmp_path) == [family]


def test_reading_clips_leaves_no_file_open(own_data):
    psutil = pytest.importorskip("psutil")
    train, process = load(own_data)["train"], psutil.Process()
    assert len(list(train)) == 16
    assert not [file for file in process.open_files() if str(own_data) in file.path]


def test_seconds_without_a_picture_are_not_learnt_or_scored(tmp_path):
    (tmp_path / "videos").mkdir()
    with av.open(tmp_path / "videos" / "op.mkv", "w") as container:
        stream = container.add_stream("mpeg4", rate=2, width=64, height=48)
        for number, picture in zip([*range(10), *range(140, 150)], noise_frames(20), strict=True):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    write_text(tmp_path / "labels" / "op.csv", "start,end,phase\n0,75,a")
    assert list(load(tmp_path, {"train": "op"})["train"]["time"]) == [*range(5), *range(70, 75)]
    assert list(load(tmp_path, {"test": "op"})["test"]["labels"]) == [0] * 5 + [-100] * 65 + [0] * 5


def test_a_row_to_score_also_begins_where_the_label_changes_between_frames(tmp_path):
    (folder := tmp_path / "frames" / "op").mkdir(parents=True)
    for number, frame in zip((0, 4, 8), noise_frames(3), strict=True):
        Image.fromarray(frame).save(folder / f"{number}.png")
    write_text(tmp_path / "labels" / "op.csv", "start,end,phase\n0,5,a\n5,12,b")
    rows = load(tmp_path, {"test": "op"}, frame_fps=1, with_times=True)["test"][:]
    assert rows["time"] == [0, 4, 5, 8]
    assert rows["seconds"] == [4, 1, 3, 4]
    assert rows["labels"] == [0, 0, 1, 1]
    assert rows["pixel_values"][1].equal(rows["pixel_values"][2])


def test_columns_and_filters_read_no_frames(own_data, monkeypatch):
    train = load(own_data)["train"]
    with monkeypatch.context() as patch:
        patch.delattr(FrameStore, "frames_at")
        right = train.shuffle(seed=0).filter(lambda row: row["video"] == "right").sort("time")
        assert list(right["video"]) == ["right"] * 8
        assert right["time"][-1] == 9
        assert len(train.filter(lambda video: video == "left", input_columns="video")) == 8
    assert right[0]["pixel_values"].equal(train[8]["pixel_values"])


@pytest.mark.parametrize("with_times", [False, True])
def test_the_stock_trainer_and_a_plain_loop_take_it_as_it_is(own_data, with_times):
    clips, model = load(own_data, {"train": "left", "test": "right"}, with_times=with_times), tiny_model(num_labels=2)
    batch = next(iter(torch.utils.data.DataLoader(clips["train"], batch_size=3)))
    assert model(**batch).loss > 0
    assert batch.get("video") == (["left"] * 3 if with_times else None)

    before = model.classifier.bias.clone()
    trainer = Trainer(model, TrainingArguments(own_data / "run", max_steps=1), train_dataset=clips["train"])
    trainer.train()
    assert not model.classifier.bias.cpu().equal(before)
    assert trainer.predict(clips["test"]).predictions.shape == (10, 2)


def test_cases_in_several_files_are_joined_and_kept_apart(tmp_path):
    for seed, case in enumerate(("left", "right")):
        for part in (1, 2):
            write_video(tmp_path / "videos" / f"{case}_part{part}.mp4", noise_frames(10, 2 * seed + part), fps=2)
        write_text(tmp_path / "labels" / f"{case}.csv", "start,end,phase\n0,10,a")
    train = load(tmp_path)["train"]
    for row, name in ((4, "left_part1"), (9, "left_part2"), (19, "right_part2")):
        expected = PROCESSOR(tmp_path / "videos" / f"{name}.mp4", at_seconds=4).pixel_values[0, -1]
        assert train[row]["pixel_values"][-1].equal(expected)
