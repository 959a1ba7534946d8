"""The `datasets` builder: a row for each labelled second of each split's videos."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import datasets
import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from ... import progress
from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import LabelledCase
from ...cases.settings import CaseReading
from ...cases.splits import Selection, Splits
from ...checkpoints.named_models import makes_causal_clips
from ...errors import InputError, counted, explain_writing
from ...labels.settings import LabelSettings
from ...migrations.frames import tidy_older_caches
from ...model import SurgformerVideoProcessor
from ...model.video_processing_surgformer import normalize
from ...records.splits import find_splits
from ...settings import build, declarations, keywords, refuse_unknown
from ...storage.cache import Cache, CacheDir
from ...storage.files import printable
from ...timeline import UNLABELLED, Timeline
from ..data_arguments import DataArguments
from ..leaks import usable_splits
from .clips import PIXELS, Clip, ClipDataset
from .frame_store import FrameStore, prepare_store, remove_departed

TIME_COLUMNS = ("video", "time", "seconds")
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
                f"{split}: {counted(len(videos), 'video', 'videos')}, {len(self.rows[split])} clips, "
                f"{unlabelled} s unlabelled and left out, {size / 1e9:.2f} GB of frames"
            )
        return "\n".join(lines)

    def as_clips(self, split: str, processor: SurgformerVideoProcessor, num_frames: int | None = None) -> ClipDataset:
        """The split's rows with their clips, and with the label that a loss passes over where there is none."""
        rows, stores = self.rows[split], {printable(video.name): video.store for video in self.videos[split]}
        places = {name: str(store.folder.resolve()) for name, store in stores.items()}
        columns = rows.to_dict()
        columns[PIXELS] = [
            {"store": places[video], "time": time}
            for video, time in zip(columns["video"], columns["time"], strict=True)
        ]
        columns["labels"] = [_IGNORED_BY_THE_LOSS if label == UNLABELLED else label for label in columns["labels"]]
        features = datasets.Features({**rows.features, PIXELS: Clip.made_by(processor, num_frames)})
        table = pa.Table.from_pydict(columns, schema=features.arrow_schema)
        return ClipDataset(table, split=rows.split)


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
        tidy_older_caches(cache_dir)

    prepared = {split: [done[video.name] for video in members] for split, members in splits.items()}
    if "train" in prepared and all((video.timeline.phase_ids == UNLABELLED).all() for video in prepared["train"]):
        raise InputError("no second of the training videos has both a label and a picture")
    # The rows take seconds to build and name the videos, so they stay in memory only.
    rows = Cache("rows", cache_dir)
    with explain_writing(rows.folder, only_if_full=True), rows.scratch() as scratch:
        builder = SurgicalClips(prepared, str(scratch))
        builder.download_and_prepare()
        return PreparedClips(prepared, builder.as_dataset(in_memory=True))


def load_clip_dataset(
    data_dir: str | os.PathLike[str],
    processor: SurgformerVideoProcessor,
    *,
    dataset: str | None = None,
    phases: Sequence[str] | None = None,
    splits: Mapping[str, Selection] | None = None,
    with_times: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> datasets.DatasetDict:
    """Load a folder of videos and labels as splits whose rows are `pixel_values` and `labels`, with their times.

    A row's `video`, `time` and `seconds` (how long it stands) can be read, mapped and filtered by without reading any
    frame. Outside the training split, unlabelled seconds keep their rows, with the label -100.

    Args:
        dataset: The name of a public data set; or give your own `phases`, in id order.
        splits: Videos by split, as in `{"train": "1-32", "validation": ["video33", 34]}`; the data set's by default.
        with_times: False leaves out `video`, `time` and `seconds`, without which the clips cannot be scored.
        cache_dir: Where the decoded frames are kept, if not in this package's cache.
        reading: How the files are read, as in `surgformer train`: `rename`, `label_fps`, `frame_fps` and the like.

    >>> clips = load_clip_dataset("cholec80", SurgformerVideoProcessor(), dataset="cholec80", splits={"train": "1-2"})
    >>> clips["train"][0]["pixel_values"].shape
    torch.Size([16, 3, 224, 224])
    """
    _require_clip_processor(processor)
    known = declarations(LabelSettings, CaseReading)
    given = keywords({"dataset": dataset, "phases": phases, **reading}, known)
    refuse_unknown(given, [*known, "operation", "videos_dir", "labels_dir"])
    data = replace(build(DataArguments, given), data_dir=os.fspath(data_dir))
    found = find_splits(data.source(), splits or data.preset.splits, operation=data.operation)
    prepared = prepare_clips(usable_splits(found, learns_around_unknown_phases=False), processor, cache_dir)
    clips = datasets.DatasetDict({split: prepared.as_clips(split, processor) for split in prepared.rows})
    return clips if with_times else clips.remove_columns(list(TIME_COLUMNS))


def _require_clip_processor(processor: Any) -> None:
    if not makes_causal_clips(type(processor)) or type(processor).__name__ == "SurgformerMemoryVideoProcessor":
        raise InputError(
            f"a {type(processor).__name__} makes no clip that ends at a given second; "
            "give SurgformerVideoProcessor.for_config(model.config). A memory model is trained by `surgformer train`"
        )
    grey_levels = torch.arange(255, dtype=torch.uint8).view(3, 5, 17)
    if not processor.normalize_frames(grey_levels).equal(normalize(grey_levels, *processor.normalization)):
        raise InputError(
            f"{type(processor).__name__} has a normalize_frames of its own, which these clips cannot follow; "
            "set image_mean and image_std instead, or change the clips in the model's forward"
        )
