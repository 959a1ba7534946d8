"""The `datasets` builder: a row for each labelled second, and its clip gathered when the row is read."""

import copy
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import datasets
import numpy as np
import torch
from numpy.typing import NDArray

from ... import progress
from ...cases.finding import CaseSource
from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import LabelledCase, LabelSource
from ...cases.splits import Selection, Splits, data_set_folders
from ...errors import InputError, explain_writing
from ...labels.options import ReadOptions
from ...labels.presets import find_preset
from ...model import SurgformerVideoProcessor
from ...model.clip_sampling import clip_seconds
from ...records.splits import find_splits
from ...storage.cache import Cache
from ...storage.files import printable
from ...timeline import UNLABELLED, Timeline
from .frame_store import CacheDir, FrameStore, prepare_store, remove_departed, tidy_format_1

_TIMES = ("video", "time", "seconds")
_IGNORED_BY_THE_LOSS = -100


class PreparedVideo(NamedTuple):
    name: str
    store: FrameStore
    timeline: Timeline
    """Its labels, where it has a picture."""

    def row_times(self, is_for_training: bool) -> NDArray[np.int64]:
        """A row begins at each frame. To score every second, one also begins where the label changes between two."""
        times = self.store.seconds[self.store.seconds < len(self.timeline)]
        changes = np.flatnonzero(np.diff(self.timeline.phase_ids, prepend=UNLABELLED - 1))
        return times if is_for_training else np.union1d(times, changes)


class SurgicalClips(datasets.GeneratorBasedBuilder):
    """Rows of `video`, `time`, `seconds` (how long the row stands, 1 unless frames are sparse) and `labels`.

    Unlabelled frames have no row in the training split, and the label -1 in the others, which keeps their time whole.
    """

    def __init__(self, videos: Mapping[str, Sequence[PreparedVideo]], cache_dir: str) -> None:
        self.videos = videos
        super().__init__(cache_dir=cache_dir)

    def _info(self) -> datasets.DatasetInfo:
        phases = next(iter(self.videos.values()))[0].timeline.phase_names
        features = {
            "video": datasets.Value("string"),
            "time": datasets.Value("int32"),
            "seconds": datasets.Value("int32"),
            "labels": datasets.ClassLabel(names=list(phases)),
        }
        return datasets.DatasetInfo(features=datasets.Features(features))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name=split, gen_kwargs={"split": split}) for split in self.videos]

    def _generate_examples(self, split: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for video in self.videos[split]:
            name, times, ids = printable(video.name), video.row_times(split == "train"), video.timeline.phase_ids
            for time, seconds in zip(times.tolist(), np.diff(times, append=len(ids)).tolist(), strict=True):
                if ids[time] != UNLABELLED or split != "train":
                    yield f"{name}@{time}", {"video": name, "time": time, "seconds": seconds, "labels": int(ids[time])}


@dataclass(frozen=True, eq=False)
class GatherClips:
    """Rows to model inputs. A clip is read from its own video's store, so it cannot cross into another."""

    stores: Mapping[str, FrameStore]
    processor: SurgformerVideoProcessor
    num_frames: int
    normalize: bool
    passed_on: tuple[str, ...]
    """Those of `video`, `time` and `seconds` that a row carries."""

    def __call__(self, rows: dict[str, list[Any]]) -> dict[str, Any]:
        clips = [self._clip(self.stores[video], time) for video, time in zip(rows["video"], rows["time"], strict=True)]
        shown = {name: values for name, values in rows.items() if name not in _TIMES or name in self.passed_on}
        return {"pixel_values": clips, **_with_ignored_labels(shown)}

    def _clip(self, store: FrameStore, time: int) -> torch.Tensor:
        target = store.seconds[store.rows_at(np.array(time))]
        clip = torch.from_numpy(store.frames_at(clip_seconds(target, self.num_frames, self.processor.frame_interval)))
        return self.processor.normalize_frames(clip) if self.normalize else clip


def _with_ignored_labels(rows: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if "labels" not in rows:
        return rows
    return rows | {"labels": [_IGNORED_BY_THE_LOSS if label == UNLABELLED else label for label in rows["labels"]]}


class ClipDataset(datasets.Dataset):
    """A `Dataset` whose columns and filters read no frames, and which the stock Trainer takes as it is."""

    @property
    def _gather(self) -> GatherClips | None:
        transform = self.format["format_kwargs"].get("transform")
        return transform if isinstance(transform, GatherClips) else None

    @classmethod
    def of(cls, rows: datasets.Dataset) -> Self:
        clips = copy.copy(rows)
        clips.__class__ = cls
        return clips

    def __getitem__(self, key: Any) -> Any:
        if self._gather and isinstance(key, str) and key in self.column_names:
            return self.with_transform(_with_ignored_labels)[key]
        return super().__getitem__(key)

    def filter(self, *arguments: Any, **options: Any) -> Self:
        """The function sees `video`, `time`, `seconds` and `labels`."""
        if not self._gather:
            return self.of(super().filter(*arguments, **options))
        return self.with_transform(_with_ignored_labels).filter(*arguments, **options).with_transform(self._gather)

    def select(self, *arguments: Any, **options: Any) -> Self:
        """Shuffling, sorting, sharding and splitting come through here too."""
        return self.of(super().select(*arguments, **options))

    def remove_columns(self, column_names: str | list[str], **options: Any) -> Self:
        """Those that a clip is found by only vanish from the rows."""
        names = [column_names] if isinstance(column_names, str) else column_names
        if not (gather := self._gather):
            return super().remove_columns(names, **options)
        rest = super().remove_columns([name for name in names if name not in _TIMES], **options)
        return rest.with_transform(replace(gather, passed_on=tuple(n for n in gather.passed_on if n not in names)))


@dataclass(frozen=True)
class PreparedClips:
    videos: Mapping[str, Sequence[PreparedVideo]]
    rows: Mapping[str, datasets.Dataset]

    def describe(self) -> str:
        """A line for each split."""
        lines = []
        for split, videos in self.videos.items():
            unlabelled = sum(int((video.timeline.phase_ids == UNLABELLED).sum()) for video in videos)
            size = sum(video.store.size for video in videos)
            lines.append(
                f"{split}: {len(videos)} videos, {len(self.rows[split])} clips, "
                f"{unlabelled} s unlabelled and left out, {size / 1e9:.2f} GB of frames"
            )
        return "\n".join(lines)

    def as_clips(
        self,
        split: str,
        processor: SurgformerVideoProcessor,
        num_frames: int | None = None,
        normalize: bool = True,
        with_times: bool = False,
    ) -> ClipDataset:
        stores = {printable(video.name): video.store for video in self.videos[split]}
        passed_on = _TIMES if with_times else ()
        gather = GatherClips(stores, processor, num_frames or processor.num_frames, normalize, passed_on)
        return ClipDataset.of(self.rows[split]).with_transform(gather)


def prepare_clips(splits: Splits, processor: SurgformerVideoProcessor, cache_dir: CacheDir = None) -> PreparedClips:
    """Decode whatever is not stored, and build the rows."""

    def prepare(video: LabelledCase) -> PreparedVideo:
        store, labels = prepare_store(video.case, processor.preparation, cache_dir), video.annotation.timeline
        phase_ids = np.where(seconds_without_picture(store.gaps, len(labels)), UNLABELLED, labels.phase_ids)
        advance(1)
        return PreparedVideo(video.name, store, replace(labels, phase_ids=phase_ids))

    # Ranks start at different videos, so that they share the decoding and do not queue for it.
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    videos = [video for members in splits.values() for video in members]
    first = len(videos) * rank // world_size
    threads = max(1, min(8, (os.cpu_count() or 1) // 2 // world_size))
    with progress.task("Preparing videos", len(videos)) as advance, ThreadPoolExecutor(threads) as pool:
        done = {video.name: video for video in pool.map(prepare, videos[first:] + videos[:first])}
    if rank == 0:
        remove_departed(cache_dir)
        tidy_format_1(cache_dir)

    prepared = {split: [done[video.name] for video in members] for split, members in splits.items()}
    if "train" in prepared and all((video.timeline.phase_ids == UNLABELLED).all() for video in prepared["train"]):
        raise InputError("no second of the training videos has both a label and a picture")
    # The rows take seconds to build and name the videos, so they stay in memory only.
    rows = Cache("rows", cache_dir).folder
    with (
        explain_writing(rows, only_if_full=True),
        tempfile.TemporaryDirectory(dir=rows if os.access(rows, os.W_OK) else None) as scratch,
    ):
        builder = SurgicalClips(prepared, scratch)
        builder.download_and_prepare()
        return PreparedClips(prepared, builder.as_dataset(in_memory=True))


def load_clip_dataset(
    data_dir: str | os.PathLike[str],
    processor: SurgformerVideoProcessor,
    *,
    dataset: str | None = None,
    phases: Sequence[str] | None = None,
    splits: Mapping[str, Selection] | None = None,
    with_times: bool = False,
    label_fps: float | None = None,
    label_first_id: int | None = None,
    frame_fps: float | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> datasets.DatasetDict:
    """Load a folder of videos and labels as splits whose rows are `pixel_values` and `labels`.

    The columns `video`, `time` and `seconds` can be read and filtered by, and neither reads any frame.

    Args:
        dataset: The name of a public data set; or give your own `phases`, in id order.
        splits: Videos by split, as in `{"train": "1-32", "validation": ["video33", 34]}`; the data set's by default.
        with_times: Whether each row, and so each batch, also carries `video`, `time` and `seconds`, for the metric.
        label_fps: The rate at which the label files count frames.
        label_first_id: 0 or 1, where the label files use ids and leave it open.
        frame_fps: The rate at which the names of extracted pictures count.
        cache_dir: Where the decoded frames are kept, if not in this package's cache.

    >>> clips = load_clip_dataset("cholec80", SurgformerVideoProcessor(), dataset="cholec80", splits={"train": "1-2"})
    >>> clips["train"][0]["pixel_values"].shape
    torch.Size([16, 3, 224, 224])
    """
    preset = find_preset(dataset, phases)
    options = ReadOptions("label", label_fps, label_first_id)
    videos, labels = data_set_folders(Path(data_dir), None, None)
    source = CaseSource([videos], LabelSource(labels, preset, options), frame_fps=frame_fps)
    clips = prepare_clips(find_splits(source, splits or preset.splits), processor, cache_dir)
    return datasets.DatasetDict(
        {split: clips.as_clips(split, processor, with_times=with_times) for split in clips.rows}
    )
