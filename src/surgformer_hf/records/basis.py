"""What a model or a cross-validation was made from, and the one comparison that says whether it is current.

It is kept as hashes, which give away no name and no label.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import msgspec

from ..cases.labelled import LabelledCase
from ..errors import counted, listed
from ..storage.files import digest
from ..timeline import Timeline
from .record import Record

FORMAT_VERSION = 1


class Changes(NamedTuple):
    """What is different today. It is false if nothing is.

    Attributes:
        labelled: The cases whose labels, as they are now, did not go in.
        withdrawn: How many cases went in that have no labels to give any more.
        settings: The names of those that have changed, `phases` among them.
        outside_marks: Whether people have marked or cleared other stretches outside the body.
    """

    labelled: tuple[str, ...] = ()
    withdrawn: int = 0
    settings: tuple[str, ...] = ()
    outside_marks: bool = False

    def __bool__(self) -> bool:
        return bool(self.labelled or self.withdrawn or self.settings or self.outside_marks)

    def __str__(self) -> str:
        """
        >>> str(Changes(("op1",), settings=("encoder",)))
        'the setting encoder was changed and 1 case was labelled'
        """
        settings = "setting {} was" if len(self.settings) == 1 else "settings {} were"
        phrases = [
            self.settings and f"the {settings.format(listed(self.settings))} changed",
            self.labelled and f"{counted(len(self.labelled), 'case was', 'cases were')} labelled",
            self.withdrawn and f"{counted(self.withdrawn, 'case has lost its', 'cases have lost their')} labels",
            self.outside_marks and "stretches outside the body were corrected",
        ]
        return " and ".join(phrase for phrase in phrases if isinstance(phrase, str))


class Basis(msgspec.Struct, frozen=True):
    """
    Attributes:
        labels: By a hash of each recording, a hash of the labels that it gave.
        settings: By name, a hash of each setting that decides the outcome.
        outside_marks: The `marks_digest` of all cases; None for what learns nothing from those marks.
    """

    labels: dict[str, str]
    settings: dict[str, str]
    outside_marks: str | None = None
    format_version: int = FORMAT_VERSION

    @classmethod
    def of(cls, videos: Iterable[LabelledCase], settings: Mapping[str, Any]) -> Self:
        labels = {_recording(video): _labels(video) for video in videos}
        return cls(dict(sorted(labels.items())), _hashed(settings))

    def to_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)

    def changes(
        self, videos: Iterable[LabelledCase], settings: Mapping[str, Any], records: Iterable[Record] = ()
    ) -> Changes:
        """Compare it with today's labelled cases and settings, and with the marks in today's records."""
        by_recording, today = {_recording(video): video for video in videos}, _hashed(settings)
        # Release 0.3 recorded the labels that it learnt in another way, and only some of its settings.
        is_older = self.format_version == 0
        labels_of = _labels_in_release_0_3 if is_older else _labels
        names = self.settings.keys() & today.keys() if is_older else self.settings.keys() | today.keys()
        return Changes(
            tuple(video.name for key, video in by_recording.items() if self.labels.get(key) != labels_of(video)),
            len(self.labels.keys() - by_recording.keys()),
            tuple(sorted(name for name in names if self.settings.get(name) != today.get(name))),
            self.outside_marks is not None and self.outside_marks != marks_digest(records),
        )


def recorded_basis(stored: Mapping[str, Any], known_settings: Mapping[str, Any]) -> Basis | None:
    """Read the basis from a model's provenance or a check's folds. None if they do not say what they were made from.

    Args:
        known_settings: What else tells how it was made, for where it has no basis but the hashes of its labels.
    """
    try:
        if stored.get("basis"):
            return msgspec.convert(stored["basis"], Basis)
        digests = [each.split("-") for each in stored.get("label_digests", ())]
        labels = {recording: labels for recording, _, labels in digests}
    except ValueError:
        return None
    return Basis(labels, _hashed(known_settings), format_version=0) if labels else None


def teaching_outside(records: Iterable[Record]) -> list[Record]:
    """The cases in which a person has marked or cleared stretches outside the body, and that a model may learn from."""
    marked = (record for record in records if record.outside_marks.outside or record.outside_marks.inside)
    return [record for record in marked if not (record.problem or record.is_spot_check)]


def marks_digest(records: Iterable[Record]) -> str:
    cases = teaching_outside(records)
    return digest(sorted((c.case.file_samples(), c.outside_marks.outside, c.outside_marks.inside) for c in cases))


def _hashed(settings: Mapping[str, Any]) -> dict[str, str]:
    return {name: digest(value) for name, value in sorted(settings.items()) if value is not None}


def _recording(video: LabelledCase) -> str:
    return digest(video.case.file_samples())


def _labels(video: LabelledCase) -> str:
    def segments(timeline: Timeline | None) -> object:
        return timeline and timeline.segments

    return digest(segments(video.annotation.timeline), segments(video.testing), video.unknown_phases)


def _labels_in_release_0_3(video: LabelledCase) -> str:
    """It learnt every row that had a phase, confirmed or not."""
    written, seconds = video.annotation.as_written or video.annotation.timeline, len(video.annotation.timeline)
    return digest(replace(written, phase_ids=written.phase_ids[:seconds]).segments)
