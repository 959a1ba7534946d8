"""Clips as a column of a `datasets` table. A row holds where its frames lie, and they are gathered when it is read."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn, Self

import datasets
import numpy as np
import pyarrow as pa
import torch
from datasets.features.features import register_feature
from datasets.table import array_cast

from ...errors import InputError
from ...model import SurgformerVideoProcessor
from ...model.clip_sampling import clip_seconds
from ...model.video_processing_surgformer import normalize
from .frame_store import open_store

PIXELS = "pixel_values"

_open_store = lru_cache(maxsize=4096)(open_store)


@dataclass
class Clip:
    """A feature like `datasets.Image`: whatever is done to the table, reading this column gives the pixels.

    Attributes:
        mean, std: To normalise with, in grey levels. Without them, a clip is uint8.
    """

    num_frames: int
    frame_interval: int
    mean: list[float] | None = None
    std: list[float] | None = None
    _type: str = field(default="SurgformerClip", init=False, repr=False)

    @classmethod
    def made_by(cls, processor: SurgformerVideoProcessor, num_frames: int | None = None) -> Self:
        mean, std = (values.tolist() for values in processor.normalization)
        return cls(num_frames or processor.num_frames, processor.frame_interval, mean, std)

    def __call__(self) -> pa.DataType:
        """What a row holds. Each names its own video's store of frames, so no clip crosses into another."""
        return pa.struct({"store": pa.string(), "time": pa.int32()})

    def decode_example(self, reference: Mapping[str, Any], **_: Any) -> torch.Tensor:
        store = _open_store(Path(reference["store"]))
        target = store.seconds[store.rows_at(np.array(reference["time"]))]
        frames = torch.from_numpy(store.frames_at(clip_seconds(target, self.num_frames, self.frame_interval)))
        return frames if self.mean is None else normalize(frames, torch.tensor(self.mean), torch.tensor(self.std))

    def cast_storage(self, storage: pa.Array) -> pa.Array:
        """Having this, the column is one value to the library, and not a table of two."""
        return array_cast(storage, self())

    def embed_storage(self, *_: Any, **__: Any) -> NoReturn:
        """`save_to_disk` and `push_to_hub` ask this of every column that refers to files."""
        raise InputError(
            "clips cannot be saved or uploaded, as their frames stay in this machine's cache; call "
            f'load_clip_dataset again, which decodes nothing twice, or first remove_columns("{PIXELS}")'
        )


# Unwrapped, since it would tell every user that it is experimental.
register_feature.__wrapped__(Clip, Clip._type)


def as_uint8(clips: Any) -> Any:
    """The same rows, with a quarter of the bytes. A data set that is not ours, or has a transform, is left alone."""
    is_plain = isinstance(clips, datasets.Dataset) and clips.format["type"] != "custom"
    if is_plain and isinstance(feature := clips.features.get(PIXELS), Clip):
        return clips.cast_column(PIXELS, replace(feature, mean=None, std=None))
    return clips


class ClipDataset(datasets.Dataset):
    """A `Dataset` that gathers no clip which is not looked at, and copies none into its table.

    The library's `filter` would hold a thousand clips at once, and its `map` would store each that was looked at.
    """

    @classmethod
    def of(cls, rows: datasets.Dataset) -> Self:
        clips = copy.copy(rows)
        clips.__class__ = cls
        return clips

    def map(self, function: Callable[..., Any] | None = None, *arguments: Any, **options: Any) -> Self:
        return self.of(super().map(function and partial(_keeping_references, function), *arguments, **options))

    def filter(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Self:
        def mark(*row: Any, **keywords: Any) -> dict[str, Any]:
            return {"is_kept": function(*row, **keywords)}

        marks = self.map(mark, *arguments, remove_columns=self.column_names, **options).to_dict()
        return self.select(np.flatnonzero(marks.get("is_kept", ())))

    def select(self, *arguments: Any, **options: Any) -> Self:
        """Shuffling, sorting, sharding and splitting come through here too."""
        return self.of(super().select(*arguments, **options))

    def add_column(self, *arguments: Any, **options: Any) -> Self:
        return self.of(super().add_column(*arguments, **options))


def _keeping_references(function: Callable[..., Any], row: Any, *arguments: Any, **keywords: Any) -> Any:
    """The library stores what was read of a row, so the function gets a copy."""
    changes = function(copy.copy(row), *arguments, **keywords)
    if not (isinstance(changes, Mapping) and PIXELS in changes):
        return changes
    was_read = PIXELS not in getattr(changes, "keys_to_format", ())
    had_clip = isinstance(row, Mapping) and PIXELS in row
    if was_read and not (had_clip and np.array_equal(changes[PIXELS], copy.copy(row)[PIXELS])):
        raise InputError(
            f"map cannot change {PIXELS}, as it would store every clip whole, which for Cholec80 is 800 GB; "
            "use with_transform, which changes a clip when it is read"
        )
    del changes[PIXELS]  # type: ignore[attr-defined]
    return changes
