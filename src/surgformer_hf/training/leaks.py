"""Which labels may teach or score a model: none that would flatter it, or teach it something untrue."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from .. import progress
from ..cases.labelled import LabelledCase
from ..cases.splits import Splits
from ..errors import InputError, listed, setting_name
from ..labels.formats.own import ACCEPTED
from ..timeline import UNLABELLED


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
    """What a model has seen once it is trained on these splits. Validation videos count, as they choose its weights."""
    videos = [*splits.get("train", ()), *splits.get("validation", ())]
    return sorted({*seen, *(part for video in videos for part in file_identities(video))})


def phases_shown(videos: Iterable[LabelledCase]) -> set[str]:
    return {segment.phase for video in videos for segment in video.annotation.timeline.segments}


def why_not_scored(video: LabelledCase, taught: Collection[str]) -> str | None:
    """Why a model that was taught those phases may not be scored on the case, or None if it may."""
    if video.testing is None:
        return video.why_not_tested
    if added := _added_phases(video, taught):
        return f"it was labelled before {listed(added)} became a phase"
    return None


def as_scored(video: LabelledCase) -> LabelledCase:
    """The case with just those labels that a model may be scored against."""
    assert video.testing is not None
    return video._replace(annotation=video.annotation._replace(timeline=video.testing))


def has_accepted(video: LabelledCase) -> bool:
    is_labelled = video.annotation.timeline.phase_ids != UNLABELLED
    return bool((video.annotation.samples_from(ACCEPTED) & is_labelled).any())


def without_accepted(videos: Iterable[LabelledCase]) -> list[LabelledCase]:
    """The cases with just the labels that people gave, for a model that is to be scored on other cases of theirs.

    The model whose answers were accepted had learnt those other cases, so its answers carry their labels.
    """
    kept = []
    for video in videos:
        labels = video.annotation
        phase_ids = np.where(labels.samples_from(ACCEPTED), UNLABELLED, labels.timeline.phase_ids)
        if (phase_ids != UNLABELLED).any():
            kept.append(
                video._replace(annotation=labels._replace(timeline=replace(labels.timeline, phase_ids=phase_ids)))
            )
    return kept


def too_few_to_score(what: str, videos: Sequence[LabelledCase], taught: Collection[str]) -> InputError:
    """The refusal that says what would let these cases be scored."""
    unanswered = [video.name for video in videos if video.testing is None]
    unconfirmed = [video.name for video in videos if video.testing is not None and _added_phases(video, taught)]
    remedies = []
    if unanswered:
        remedies.append(f"answer the questions of {listed(unanswered, 20)} in `surgformer review`")
    if unconfirmed:
        remedies.append(f"label the added phases in {listed(unconfirmed, 20)}, or run `surgformer confirm` for them")
    return InputError(
        f"{what}, since a case is scored only where people gave most of its labels, from all of today's phases, and "
        f"at most a tenth was accepted from a model; {', and '.join(remedies)}"
    )


def usable_splits(splits: Splits, learns_around_unknown_phases: bool) -> dict[str, list[LabelledCase]]:
    """Leave out, with a note, the cases that may not serve in their split. Scored ones come `as_scored`."""
    # A saved model, which is only scored, may know any phase.
    videos = [video for members in splits.values() for video in members]
    taught = phases_shown(splits["train"]) if "train" in splits else {p for v in videos for p in v.unknown_phases}
    usable = {}
    for split, members in splits.items():
        if split != "train":
            usable[split] = _scored_cases(split, members, taught)
        else:
            usable[split] = list(members) if learns_around_unknown_phases else _knowing_all(members, taught)
    if "test" in usable and (accepted := [video.name for video in usable.get("train", ()) if has_accepted(video)]):
        progress.note(
            f"{listed(accepted)}: some labels were accepted from a model; if that one had learnt the test videos, "
            "the scores flatter. `surgformer cross-validate` leaves such labels out"
        )
    return usable


def _scored_cases(split: str, videos: Sequence[LabelledCase], taught: Collection[str]) -> list[LabelledCase]:
    reasons = {video.name: why_not_scored(video, taught) for video in videos}
    if all(reasons.values()):
        raise too_few_to_score(f"no {split} video can be scored", videos, taught)
    for name, reason in reasons.items():
        if reason:
            progress.note(f"{name} is left out of the {split} split: {reason}")
    return [as_scored(video) for video in videos if not reasons[video.name]]


def _knowing_all(videos: Sequence[LabelledCase], taught: Collection[str]) -> list[LabelledCase]:
    if older := [video.name for video in videos if _added_phases(video, taught)]:
        progress.note(
            f"left out of training, as they were labelled before a phase was added and would teach its absence: "
            f"{listed(older)}; label it there, or run `surgformer confirm` for them"
        )
    return [video for video in videos if video.name not in older]


def _added_phases(video: LabelledCase, taught: Collection[str]) -> list[str]:
    return [phase for phase in video.unknown_phases if phase in taught]
