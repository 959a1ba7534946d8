"""The `datasets` builder: a row for each labelled second, and its clip gathered when the row is read."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import numpy as np
import torch
from tqdm.auto import tqdm

from ...cases.finding import CaseSource
from ...cases.labelled import LabelledCase, LabelSource
from ...cases.splits import Selection, data_set_folders, find_splits
from ...errors import explain_writing
from ...labels.options import ReadOptions
from ...labels.presets import Preset, find_preset
from ...model import SurgformerVideoProcessor
from ...model.clip_sampling import clip_seconds
from ...storage.files import digest
from ...timeline import UNLABELLED, Timeline
from .frame_store import FORMAT_VERSION, FrameStore, prepare_store


class PreparedVideo(NamedTuple):
    name: str
    store: FrameStore
    timeline: Timeline
    """Its labels, cut to the part that has frames."""


class SurgicalClips(datasets.GeneratorBasedBuilder):
    """Rows of `video`, `time`, `seconds` (how long the frame stands, 1 unless frames are sparse) and `labels`.

    Unlabelled frames have no row in the training split, and the label -1 in the others, which keeps their time whole.
    """

    VERSION = datasets.Version(f"{FORMAT_VERSION}.0.0")

    def __init__(self, videos: Mapping[str, Sequence[PreparedVideo]], cache_dir: Path) -> None:
        self.videos = videos
        self.phases = next(iter(videos.values()))[0].timeline.phase_names
        # The cache is found by this name, so it must change whenever a row would.
        rows = {
            split: [(video.name, video.store.folder, video.timeline.phase_ids.tolist()) for video in members]
            for split, members in videos.items()
        }
        super().__init__(cache_dir=str(cache_dir / "rows"), config_name=digest(self.phases, rows))

    def _info(self) -> datasets.DatasetInfo:
        features = {
            "video": datasets.Value("string"),
            "time": datasets.Value("int32"),
            "seconds": datasets.Value("int32"),
            "labels": datasets.ClassLabel(names=list(self.phases)),
        }
        return datasets.DatasetInfo(features=datasets.Features(features))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name=split, gen_kwargs={"split": split}) for split in self.videos]

    def _generate_examples(self, split: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, store, timeline in self.videos[split]:
            times = store.seconds[store.seconds < len(timeline)]
            for time, seconds in zip(times.tolist(), np.diff(times, append=len(timeline)).tolist(), strict=True):
                label = int(timeline.phase_ids[time])
                if label != UNLABELLED or split != "train":
                    yield f"{name}@{time}", {"video": name, "time": time, "seconds": seconds, "labels": label}

    def describe(self) -> str:
        """A line for each split."""
        lines = []
        for split, videos in self.videos.items():
            unlabelled = sum(int((video.timeline.phase_ids == UNLABELLED).sum()) for video in videos)
            size = sum(path.stat().st_size for video in videos for path in video.store.folder.iterdir())
            lines.append(
                f"{split}: {len(videos)} videos, {self.info.splits[split].num_examples} clips, "
                f"{unlabelled} s unlabelled and left out, {size / 1e9:.2f} GB of frames"
            )
        return "\n".join(lines)

    def as_clips(
        self, split: str, processor: SurgformerVideoProcessor, num_frames: int | None = None, normalize: bool = True
    ) -> datasets.Dataset:
        stores = {video.name: video.store for video in self.videos[split]}
        gather = GatherClips(stores, processor, num_frames or processor.num_frames, normalize)
        return self.as_dataset(split=split).with_transform(gather)


@dataclass(frozen=True)
class GatherClips:
    """Rows to model inputs. A clip is read from its own video's store, so it cannot cross into another."""

    stores: Mapping[str, FrameStore]
    processor: SurgformerVideoProcessor
    num_frames: int
    normalize: bool

    def __call__(self, rows: dict[str, list[Any]]) -> dict[str, Any]:
        seconds = clip_seconds(rows["time"], self.num_frames, self.processor.frame_interval)
        clips = [
            torch.from_numpy(self.stores[video].frames_at(s)) for video, s in zip(rows["video"], seconds, strict=True)
        ]
        return {
            "pixel_values": [self.processor.normalize_frames(clip) for clip in clips] if self.normalize else clips,
            # -100 is what the loss ignores.
            "labels": [-100 if label == UNLABELLED else label for label in rows["labels"]],
        }


def prepare_clips(
    splits: Mapping[str, Sequence[LabelledCase]],
    preset: Preset,
    processor: SurgformerVideoProcessor,
    cache_dir: str | os.PathLike[str] | None = None,
    frame_fps: float | None = None,
    max_length_difference: float = 2,
) -> SurgicalClips:
    """Decode whatever is not cached, and build the rows."""
    cache = Path(cache_dir or Path(datasets.config.HF_DATASETS_CACHE) / "surgformer").expanduser()

    def prepare(video: LabelledCase) -> PreparedVideo:
        store = prepare_store(video, processor, cache, frame_fps, preset.video_fps)
        labels = video.labels_for(store.duration, store.seconds[-1], max_length_difference)
        return PreparedVideo(video.name, store, labels)

    # Ranks start at different videos, so that they share the decoding and do not queue for it.
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    videos = [video for members in splits.values() for video in members]
    first = len(videos) * rank // world_size
    with ThreadPoolExecutor(max(1, min(8, (os.cpu_count() or 1) // 2 // world_size))) as pool:
        jobs = pool.map(prepare, videos[first:] + videos[:first])
        done = {video.name: video for video in tqdm(jobs, "Preparing videos", len(videos), disable=rank > 0 or None)}

    builder = SurgicalClips({split: [done[v.name] for v in members] for split, members in splits.items()}, cache)
    with explain_writing(cache, only_if_full=True):
        builder.download_and_prepare()
    return builder


def load_clip_dataset(
    data_dir: str | os.PathLike[str],
    processor: SurgformerVideoProcessor,
    *,
    dataset: str | None = None,
    phases: Sequence[str] | None = None,
    splits: Mapping[str, Selection] | None = None,
    label_fps: float | None = None,
    label_first_id: int | None = None,
    frame_fps: float | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> datasets.DatasetDict:
    """Load a folder of videos and labels as splits whose rows are `pixel_values` and `labels`.

    Args:
        dataset: The name of a public data set; or give your own `phases`, in id order.
        splits: Videos by split, as in `{"train": "1-32", "validation": ["video33", 34]}`; the data set's by default.
        label_fps: The rate at which the label files count frames.
        label_first_id: 0 or 1, where the label files use ids and leave it open.
        frame_fps: The rate at which the names of extracted pictures count.
        cache_dir: Where the decoded frames are kept; in the `datasets` cache by default.

    >>> clips = load_clip_dataset("cholec80", SurgformerVideoProcessor(), dataset="cholec80", splits={"train": "1-2"})
    >>> clips["train"][0]["pixel_values"].shape
    torch.Size([16, 3, 224, 224])
    """
    preset = find_preset(dataset, phases)
    options = ReadOptions("label", label_fps, label_first_id)
    videos, labels = data_set_folders(Path(data_dir), None, None)
    source = CaseSource([videos], LabelSource(labels, preset, options), frame_fps=frame_fps)
    found = find_splits(source, splits or preset.splits)
    builder = prepare_clips(found, preset, processor, cache_dir, frame_fps)
    return datasets.DatasetDict({split: builder.as_clips(split, processor) for split in found})
