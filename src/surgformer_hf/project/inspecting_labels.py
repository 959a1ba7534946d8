"""A project's `labels`: what was understood from label files, and writing them in another format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases
from ..cases.label_names import CaseVideos
from ..cases.labelled import LabelSource
from ..cases.settings import CaseReading
from ..cases.splits import LABEL_FOLDERS
from ..errors import InputError, MissingInputError, listed, setting_name
from ..labels.annotations import errors_together, read_labels
from ..labels.formats import SUFFIXES
from ..labels.listing import Listing
from ..labels.settings import LabelSettings
from ..labels.writing import COUNTING_FRAMES, FORMATS, export_labels
from ..progress import Reporter, reporting_to
from ..results.label_report import Report, label_report
from ..settings import like, setting
from ..storage.files import VIDEO_SUFFIXES
from .places import is_same_place

if TYPE_CHECKING:
    from .project import Project


@dataclass(frozen=True, kw_only=True)
class InspectSettings(LabelSettings):
    paths: list[Path] = setting(
        [], "Label files, predictions or their folders; a project's by default.", "PATH", positional=True, one_call=True
    )
    videos: Path | None = setting(
        None, "The recordings, if not beside the labels or in ../videos.", "DIR", one_call=True
    )
    frame_fps: float | None = like(CaseReading, "frame_fps")
    rate: float = setting(1.0, "Samples kept for each second.", "FPS", above=0, one_call=True)
    to: str | None = setting(None, f"Write them as {', '.join(FORMATS)}.", "FORMAT", choices=FORMATS, one_call=True)
    output: Path | None = setting(None, "The folder to write them into.", "DIR", one_call=True)
    output_fps: float = setting(25.0, "The rate of the frames that are written.", "R", one_call=True)
    url_prefix: str = setting("", "What Label Studio needs before a recording's name.", "URL", one_call=True)
    prediction_fps: float | None = like(
        LabelSettings, "label_fps", help="The same, as `score` spells it.", one_call=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.to) != bool(self.output):
            raise InputError(f"give {setting_name('to')} and {setting_name('output')} together")
        if self.to in COUNTING_FRAMES and not self.rate <= self.output_fps <= 120:
            raise InputError(f"{setting_name('output_fps')} must be from {setting_name('rate')}, {self.rate:g}, to 120")

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        if self.to not in COUNTING_FRAMES:
            yield ["output_fps"], f"without {setting_name('to')} {' or '.join(COUNTING_FRAMES)}"
        if self.to != "label-studio":
            yield ["url_prefix"], f"without {setting_name('to')} label-studio"

    @property
    def places(self) -> Sequence[Path] | None:
        return list(map(_labels_in, self.paths)) or None


class Inspected(NamedTuple):
    """
    Attributes:
        report: What `labels --json` prints.
        errors: Why some files cannot be read.
    """

    report: Report
    errors: list[InputError]


class _Notes(Reporter):
    def __init__(self) -> None:
        self.texts: dict[str, None] = {}

    def note(self, text: str) -> None:
        self.texts[text] = None


def inspect(project: "Project", settings: InspectSettings) -> Inspected:
    paths = list(settings.places or ())
    if not (paths or project.has_file):
        raise InputError("name the label files or their folder, or run this in a project")
    paths = paths or [project.labels]
    source = _source(project, settings, paths[0])
    assert source.labels is not None
    options, notes = source.labels.options, _Notes()
    # Overlaps and predictions are to be shown here, where other commands refuse them.
    lenient = replace(options, allow_overlaps=options.allow_overlaps or not settings.to, allow_predictions=True)
    labels = replace(source.labels, options=lenient)
    with reporting_to(notes):
        listing = _listing(paths)
        cases = find_cases(replace(source, labels=labels)) if source.videos else Cases([])
        if not labels.preset and any(case.is_pictures for case in cases):  # A data set knows its pictures' rate.
            labels = replace(labels, preset=read_labels(listing, None, lenient).preset)
            cases = find_cases(replace(source, labels=labels))
        read = read_labels(listing, labels.preset, lenient, CaseVideos(cases, measured=cases))
        read.notes.report()
    annotations, errors = read.annotations | read.strays, list(read.problems.values())
    unlabelled = [case.name for case in cases if case.name not in annotations and case.name not in read.problems]
    if unlabelled and any(path.is_dir() for path in paths):
        notes.note(f"no labels for {len(unlabelled)} of the recordings: {listed(unlabelled)}")
    if not annotations or (errors and settings.to):
        raise errors_together(errors or [InputError("labels nothing", paths[0])])

    report = label_report(annotations, cases, options, list(notes.texts))
    if settings.to:
        recordings = {case.name: case.files[0] for case in cases if len(case.files) == 1 and not case.is_pictures}
        assert settings.output is not None
        report["written"] = export_labels(
            annotations, settings.to, settings.output, recordings, settings.output_fps, settings.url_prefix
        )
    return Inspected(report, errors)


def _source(project: "Project", settings: InspectSettings, labels: Path) -> CaseSource:
    """The recordings, and how to read their labels."""
    source = project.source if project.has_file else CaseSource(_recordings_near(labels), may_be_empty=True)
    if settings.videos and not (project.has_file and is_same_place(settings.videos, project.videos)):
        if not settings.videos.is_dir():
            raise MissingInputError("is not a folder of recordings", settings.videos)
        source = CaseSource([settings.videos], join_parts=source.join_parts)
    options = settings.read_options(sample_fps=settings.rate)
    options = replace(options, fps=settings.prediction_fps or options.fps)
    return replace(source, labels=LabelSource(labels, settings.named_preset, options), frame_fps=settings.frame_fps)


def _labels_in(path: Path) -> Path:
    """A data set's folder stands for its labels, as it does in training."""
    return next((path / name for name in LABEL_FOLDERS if (path / name).is_dir()), path)


def _recordings_near(labels: Path) -> list[Path]:
    folder = labels if labels.is_dir() else labels.parent
    if (videos := Path(os.path.normpath(folder / os.pardir / "videos"))).is_dir():
        return [videos]
    return [folder] if any(path.suffix.lower() in VIDEO_SUFFIXES for path in folder.glob("*")) else []


def _listing(paths: Sequence[Path]) -> Listing:
    listing = Listing({}, [])
    for path in paths:
        if not path.exists():
            raise MissingInputError("no such file or folder", path)
        files, skipped = LabelSource(path).listing()
        if not files:
            raise InputError(f"holds no annotation files ({', '.join(sorted(SUFFIXES))})", path)
        listing.files.update(files)
        listing.skipped.extend(skipped)
    return listing
