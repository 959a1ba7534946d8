"""Noticing when a model is scored on recordings that it, or the weights that it started from, has seen."""

from collections.abc import Collection, Sequence

from ..cases.labelled import LabelledCase
from ..cases.splits import Splits
from ..errors import InputError, listed, setting_name


def file_identities(video: LabelledCase) -> list[str]:
    """One for each file of the operation. They follow from the content alone, and give away no name."""
    return video.case.file_samples()


def seen_among(videos: Sequence[LabelledCase], seen: Collection[str]) -> list[str]:
    """The names of the videos of which a file is among the `seen`."""
    identities = set(seen)
    return [video.name for video in videos if identities and not identities.isdisjoint(file_identities(video))]


def check_leaks(splits: Splits, seen: Collection[str], include_seen: bool) -> dict[str, list[str]]:
    """By split, the validation and test videos that are among the `seen`. Test videos may be so only if asked.

    Validation videos are there to be chosen on, so their scores are merely marked.
    """
    leaks = {split: seen_among(videos, seen) for split, videos in splits.items() if split != "train"}
    if (names := leaks.get("test")) and not include_seen:
        raise InputError(
            f"these weights were trained or chosen on {listed(names)} before, so they cannot be tested on them; "
            f"name other {setting_name('test_videos')}, or give {setting_name('include_seen')} for marked scores"
        )
    return leaks


def seen_after(splits: Splits, seen: Collection[str]) -> list[str]:
    """What a model has seen once it is trained. Validation videos count, since they choose its weights."""
    videos = [*splits.get("train", ()), *splits.get("validation", ())]
    return sorted({*seen, *(part for video in videos for part in file_identities(video))})
