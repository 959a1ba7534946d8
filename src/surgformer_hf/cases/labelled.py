"""Setting label files beside the cases that they describe."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..labels.annotations import Annotation, find_annotation_files, read_annotations
from ..labels.found_phases import find_phases
from ..labels.options import ReadOptions
from ..labels.pairing import trim_reference
from ..labels.presets import Preset
from ..timeline import Timeline
from .case import Case, Cases


@dataclass(frozen=True)
class LabelSource:
    """A folder or a file of labels, and how to read it. Without a preset, the phases are those that it names."""

    path: Path
    preset: Preset | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def files(self) -> dict[Path, str]:
        """None at all, if nothing has been labelled yet."""
        with suppress(InputError):
            return find_annotation_files(self.path) if self.path.exists() else {}
        return {}

    def cases_named(self, cases: Cases) -> set[str]:
        """The names of the cases that have labels here, found without reading the labels themselves."""
        return {case.name for name in self.files().values() if (case := _match(cases, name))}


class LabelledCase(NamedTuple):
    case: Case
    annotation: Annotation

    @property
    def name(self) -> str:
        return self.case.name

    def labels_for(self, seconds: int, last_frame_second: int, max_difference: float) -> Timeline:
        """Its labels, cut to a recording of that length, which they must nearly agree with."""
        rate_flags = "--label_fps and --frame_fps" if self.case.is_pictures else "--label_fps"
        unknown_end = seconds - last_frame_second - 1  # Sparse pictures do not show just where the video ends.
        return trim_reference(self.annotation, seconds, self.case.files[0], max_difference + unknown_end, rate_flags)


class CaseLabels(NamedTuple):
    annotations: dict[str, Annotation]
    """By the names of the cases."""
    problems: dict[str, InputError]
    """Why labels cannot be used, by the name of their case or, where that is unknown, of their file."""
    strays: list[str]
    """The videos that have labels and are not among the cases."""


def read_case_labels(cases: Cases, source: LabelSource, only: Collection[str] | None = None) -> CaseLabels:
    """The labels of the cases that are named in `only`, or of all."""

    def duration(key: str) -> float | None:
        case = _match(cases, key)
        return case.seconds() if case and not case.is_pictures else None

    class Wanted:
        def __contains__(self, key: object) -> bool:
            return (case := _match(cases, str(key))) is not None and case.name in (only or ())

    files = find_annotation_files(source.path)
    preset = source.preset or find_phases(files, source.options)
    read = read_annotations(files, preset, source.options, duration, None if only is None else Wanted(), only is None)
    labels = CaseLabels({}, {}, [])
    for annotation in read.values():
        if (case := cases.match(annotation.name)) is None:
            labels.strays.append(annotation.name)
        elif (other := labels.annotations.setdefault(case.name, annotation)) is not annotation:
            raise InputError(f"is for the same video as {other.path}; move one away", annotation.path)
    return labels


def _match(cases: Cases, name: str) -> Case | None:
    with suppress(InputError):
        return cases.match(name)
    return None
