"""What was understood from label files, for a person to check before training on them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..cases.case import Case, Cases
from ..cases.labelled import fitted
from ..errors import InputError, listed, setting_name
from ..labels.annotations import Annotation
from ..labels.options import ReadOptions
from ..timeline import UNLABELLED, runs_of
from .exports import clock
from .tables import Table

FORMAT_VERSION = 1

Report = dict[str, Any]
_Stretches = Sequence[Sequence[float]]

_LISTED = 4


def label_report(
    annotations: Mapping[str, Annotation], cases: Cases, options: ReadOptions, notes: Sequence[str]
) -> Report:
    """`annotations` are by the names of their cases or, for a video that is not among those, by their own."""
    videos, problems, by_name = {}, [], {case.name: case for case in cases}
    for name, annotation in annotations.items():
        timeline, case = annotation.timeline, by_name.get(name)
        gaps = [run for run in runs_of(timeline.phase_ids) if run.value == UNLABELLED]
        videos[name] = {
            "file": str(annotation.path),
            "seconds": timeline.duration,
            "recording_seconds": case.seconds() if case else None,
            "is_prediction": annotation.is_prediction,
            "durations": timeline.durations,
            "segments": [segment._asdict() for segment in timeline.segments],
            "gaps": [(start / timeline.fps, end / timeline.fps) for start, end, _ in gaps],
            "overlaps": annotation.overlaps,
        }
        causes = []
        if annotation.conflicts and not options.allow_overlaps:
            remedy = f"correct them, or give {options.flag('allow_overlaps')}"
            causes.append(f"segments overlap at {_stretches(annotation.conflicts)}; {remedy}")
        if annotation.left_out:
            remedy = f"give each an end if it is a phase, or else {setting_name('rename')} 'NAME='"
            causes.append(f"point events are left out: {listed(annotation.left_out, _LISTED)}; {remedy}")
        if case:
            causes += _mismatch(annotation, case, options)
        elif len(cases):
            causes.append("no recording has its name")
        problems += [f"{name}: {cause}" for cause in causes]

    phases = next(iter(annotations.values())).timeline.phase_names
    about = {"format_version": FORMAT_VERSION, "phases": list(phases)}
    return about | {"videos": videos, "assumptions": list(notes), "problems": problems}


def _mismatch(annotation: Annotation, case: Case, options: ReadOptions) -> list[str]:
    try:
        fitted(annotation, case, options)
    except InputError:
        lengths = f"the labels last {clock(annotation.timeline.duration)} and the recording {clock(case.seconds())}"
        if case.is_pictures:
            return [f"{lengths}; check {options.flag('fps')} and {setting_name('frame_fps')}"]
        return [f"{lengths}; check that both are whole, and {options.flag('fps')} and {options.flag('unit')}"]
    return []


def report_tables(report: Report, with_segments: bool) -> list[Table]:
    videos = report["videos"]
    segments = [_segments_table(name, video) for name, video in videos.items() if with_segments]
    return [*segments, _videos_table(videos), _phases_table(report)]


def _videos_table(videos: Mapping[str, Any]) -> Table:
    header = ["Video", "Length", "Recording", "Labelled", "Segments", "Gaps", "Overlaps"]
    rows = [
        [
            name,
            clock(video["seconds"]),
            "–" if video["recording_seconds"] is None else clock(video["recording_seconds"]),
            f"{sum(video['durations'].values()) / max(video['seconds'], video['recording_seconds'] or 0):.0%}",
            str(len(video["segments"])),
            _stretches(video["gaps"]),
            _stretches(video["overlaps"]),
        ]
        for name, video in videos.items()
    ]
    title = "1 video" if len(rows) == 1 else f"{len(rows)} videos"
    return Table(title, header, rows, "Gaps are left out of training and scoring.")


def _phases_table(report: Report) -> Table:
    by_phase = {p: [s for video in report["videos"].values() if (s := video["durations"][p])] for p in report["phases"]}
    whole = sum(map(sum, by_phase.values()))
    rows = [
        [phase, str(len(each)), clock(sum(each)), f"{sum(each) / whole:.0%}", clock(min(each)), clock(max(each))]
        for phase, each in by_phase.items()
        if each
    ]
    missing = [phase for phase, each in by_phase.items() if not each]
    note = "The shortest and longest are a video's time in the phase."
    note += f" Never labelled: {', '.join(missing)}." if missing else ""
    return Table("Phases", ["Phase", "Videos", "Total", "Share", "Shortest", "Longest"], rows, note)


def _segments_table(name: str, video: Mapping[str, Any]) -> Table:
    rows = [[s["phase"], clock(s["start"]), clock(s["end"]), clock(s["end"] - s["start"])] for s in video["segments"]]
    return Table(name, ["Phase", "Start", "End", "Duration"], rows, f"From {video['file']}.")


def _stretches(stretches: _Stretches) -> str:
    return listed([f"{clock(start)}–{clock(end)}" for start, end in stretches], _LISTED) or "none"
