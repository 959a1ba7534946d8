"""Noticing when a model is scored on recordings that it, or the weights that it started from, has seen."""

import warnings
from collections.abc import Collection

from ..cases.labelled import LabelledCase
from ..cases.splits import Splits


def file_identities(video: LabelledCase) -> list[str]:
    """One for each file of the operation. They follow from the content alone, and give away no name."""
    return video.case.file_samples()


def note_leaks(splits: Splits, seen: Collection[str]) -> dict[str, list[str]]:
    """Warn of the validation and test videos that are among the `seen`, and return their names by split."""
    leaks = {
        split: [video.name for video in videos if seen and any(part in seen for part in file_identities(video))]
        for split, videos in splits.items()
        if split != "train"
    }
    for split, names in leaks.items():
        if names:
            warnings.warn(
                f"the {split} scores will flatter: these weights were trained or chosen on {', '.join(names)} before",
                stacklevel=2,
            )
    return leaks


def seen_after(splits: Splits, seen: Collection[str]) -> list[str]:
    """What a model has seen once it is trained. Validation videos count, since they choose its weights."""
    videos = [*splits.get("train", ()), *splits.get("validation", ())]
    return sorted({*seen, *(part for video in videos for part in file_identities(video))})
