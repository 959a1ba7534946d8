"""Setting label files beside the cases that they describe."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from ..errors import InputError, setting_name
from ..labels.annotations import Annotation, read_labels
from ..labels.listing import Listing, list_label_files
from ..labels.options import ReadOptions
from ..labels.pairing import fit_to_recording
from ..labels.presets import FOUND, Preset
from ..labels.saved.versions import version_of
from ..storage.identity import sample_of
from ..timeline import Timeline
from .case import Case, Cases
from .label_names import CaseVideos

if TYPE_CHECKING:
    from .pictures import PictureFolder

_CONFIRMING_SHARE = 0.75  # Labels that cover less of some pictures would fit another rate about as well.


@dataclass(frozen=True)
class LabelSource:
    """A folder or a file of labels, and how to read it. Without a preset, the phases are those that it names."""

    path: Path
    preset: Preset | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    without: frozenset[Path] = frozenset()
    """Files to pass over."""

    def listing(self) -> Listing:
        """It is empty if nothing has been labelled yet."""
        files, skipped = list_label_files(self.path) if self.path.exists() else Listing({}, [])
        return Listing({path: name for path, name in files.items() if path not in self.without}, skipped)

    def files(self) -> dict[Path, str]:
        return self.listing().files

    def cases_named(self, cases: Cases) -> set[str]:
        """The names of the cases that have labels here. A file that is named after a case need not be read for that."""
        videos, named, others = CaseVideos(cases), set(), {}
        for path, name in self.files().items():
            if (key := videos.known_key(name)) and path.suffix.lower() != ".boris":
                named.add(key)
            else:
                others[path] = name
        # Names of phases cannot be mapped until the phases are known.
        options = self.options if self.preset else replace(self.options, renames={})
        labels = read_labels(Listing(others, []), self.preset or Preset(FOUND, ()), options, videos)
        return named | {key for key in (*labels.annotations, *labels.problems) if key in cases}


class LabelledCase(NamedTuple):
    case: Case
    annotation: Annotation
    """Its timeline is as long as the recording, and has the seconds that may be trained on."""
    testing: Timeline | None = None
    """The seconds that a model may be scored against; None if the case may not be tested on."""
    why_not_tested: str | None = None
    unknown_phases: tuple[str, ...] = ()
    """Those that were added after it was labelled. Any of its seconds may show one."""

    @property
    def name(self) -> str:
        return self.case.name


class CaseLabels(NamedTuple):
    annotations: dict[str, Annotation]
    """By the names of the cases."""
    problems: dict[str, InputError]
    """Why labels cannot be used, by the name of their case or, where that is unknown, of their file."""
    strays: list[str]
    """The videos that have labels and are not among the cases."""


def read_case_labels(
    cases: Cases, source: LabelSource, only: Collection[str] | None = None, measure: bool = True
) -> CaseLabels:
    """The labels of the cases that are named in `only`, or of all. What is wrong with one costs no other.

    Args:
        measure: Whether recordings are scanned for their true lengths, which the timelines then have. Otherwise that
            holds only for those that have been scanned before.
    """
    videos, listing = CaseVideos(cases, measured=(cases if only is None else only) if measure else ()), source.listing()
    files = {path: _name_by_recording(source, path, name, videos) for path, name in listing.files.items()}
    read = read_labels(Listing(files, listing.skipped), source.preset, source.options, videos, only)
    labels = CaseLabels({}, read.problems, list(read.strays))
    for name, annotation in read.annotations.items():
        case = cases[name]
        try:
            _check_recording(source, annotation, case, wait=measure)
            seconds = case.seconds() if measure else case.known_seconds()
            labels.annotations[name] = fitted(annotation, case, source.options) if seconds else annotation
        except InputError as error:
            labels.problems[name] = error
            continue
        is_short = annotation.timeline.duration < (seconds or 0) - source.options.max_length_difference
        if is_short and annotation.may_end_early and not annotation.sources:
            read.notes.add(annotation.path, "the labels end before the recording does; the rest is unlabelled")
    read.notes.report()
    return labels


def _check_recording(source: LabelSource, annotation: Annotation, case: Case, wait: bool) -> None:
    case.check()
    if annotation.sources and not _is_for_recording(source, annotation.path, case, wait):
        remedy = "check in review that it fits, or move it away"
        raise InputError(f"was made for another recording than today's {case.name}; {remedy}", annotation.path)


def _is_for_recording(source: LabelSource, table: Path, case: Case, wait: bool) -> bool:
    """True unless the app saved the table, and for another recording."""
    if not (table.is_relative_to(source.path) and (version := version_of(source.path, table)) and version.recording):
        return True
    return case.is_recording(version.recording, wait and sample_of(version.recording) != version.recording)


def _name_by_recording(source: LabelSource, path: Path, name: str, videos: CaseVideos) -> str:
    """The app may have saved `op1.csv` before there was a second `op1`. It knows which recording that was for."""
    if videos.known_key(name) is None and (meant := videos.meanings.get(videos.unknown_key(name))):
        with suppress(InputError, OSError):
            fitting = [each for each in meant if _is_for_recording(source, path, videos.cases[each], wait=False)]
            return fitting[0] if len(fitting) == 1 else name
    return name


def fitted(annotation: Annotation, case: Case, options: ReadOptions, seconds: int | None = None) -> Annotation:
    """With a timeline as long as the recording. It is an error if the two cannot belong together."""
    timeline, seconds = annotation.timeline, seconds or case.seconds()
    slack, flags = options.max_length_difference, f"{options.flag('fps')} and {options.flag('unit')}"
    if pictures := _pictures_of(case):
        if pictures.is_rate_assumed and timeline.duration < _CONFIRMING_SHARE * seconds - slack:
            raise InputError(
                f"at a picture a second it lasts {seconds} s, and {annotation.path} {timeline.duration:g} s; give the "
                f"rate at which the pictures were taken with {setting_name('frame_fps')}, even if it is 1",
                case.files[0],
            )
        slack += pictures.spacing - 1  # Sparse pictures do not show just where the video ends.
        flags = f"{options.flag('fps')} and {setting_name('frame_fps')}"
    return fit_to_recording(annotation, seconds, case.files[0], slack, flags)


def _pictures_of(case: Case) -> "PictureFolder | None":
    return cast("PictureFolder", case.open()) if case.is_pictures else None
