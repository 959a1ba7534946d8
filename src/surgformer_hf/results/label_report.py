"""What was understood from label files, for a person to check before training on them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..labels.annotations import SLIGHT_OVERLAP, Annotation
from ..timeline import UNLABELLED, runs_of
from .exports import clock
from .tables import Table

FORMAT_VERSION = 1

Report = dict[str, Any]
_Stretches = Sequence[Sequence[float]]

_LISTED = 4


def label_report(
    annotations: Mapping[str, Annotation],
    lengths: Mapping[str, float | None] | None,
    assumptions: Sequence[str],
    allows_overlaps: bool,
    max_length_difference: float,
) -> Report:
    """`lengths` has the seconds of each recording that was found, by video key; it is None if none were looked for."""
    videos, problems = {}, []
    for key, annotation in annotations.items():
        timeline, length = annotation.timeline, (lengths or {}).get(key)
        rate, runs = timeline.fps, runs_of(timeline.phase_ids)
        videos[annotation.name] = {
            "file": str(annotation.path),
            "seconds": timeline.duration,
            "recording_seconds": length,
            "durations": timeline.durations,
            "segments": [segment._asdict() for segment in timeline.segments],
            "gaps": [(first / rate, after / rate) for first, after, phase in runs if phase == UNLABELLED],
            "overlaps": annotation.overlaps,
        }
        causes = []
        overlaps = [(start, end) for start, end in annotation.overlaps if end - start > SLIGHT_OVERLAP]
        if overlaps and not allows_overlaps:
            causes.append(f"segments overlap at {_stretches(overlaps)}; correct them, or give --allow-overlaps")
        if lengths is not None and key not in lengths:
            causes.append("no recording has its name")
        if length is not None and abs(timeline.duration - length) > max_length_difference + 1e-6:
            is_partial = annotation.may_end_early and timeline.duration < length
            remedy = "the rest counts as unlabelled" if is_partial else "check --fps and --unit"
            causes.append(f"the labels last {clock(timeline.duration)} and the recording {clock(length)}; {remedy}")
        problems += [f"{annotation.name}: {cause}" for cause in causes]

    phases = next(iter(annotations.values())).timeline.phase_names
    about = {"format_version": FORMAT_VERSION, "phases": list(phases)}
    return about | {"videos": videos, "assumptions": list(assumptions), "problems": problems}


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
    return Table(
        f"{len(rows)} video{'s' * (len(rows) > 1)}", header, rows, "Gaps are left out of training and scoring."
    )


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
    listed = ", ".join(f"{clock(start)}–{clock(end)}" for start, end in stretches[:_LISTED])
    return listed + f" and {len(stretches) - _LISTED} more" * (len(stretches) > _LISTED) or "none"
