"""`summary.csv`: every operation in a folder of results, once, with the seconds in each phase."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from .. import progress
from ..cases.case import Case
from ..errors import InputError
from ..labels.formats.own import as_table, as_text
from ..storage.files import printable, write_text
from ..storage.identity import sample_of
from ..storage.output_folder import OutputFolder
from ..timeline import Timeline
from .before_ledger import holds
from .exports import SUMMARY_NAME
from .folder import Result, ResultFolder, name_suffix

_OWNER = "summary"
_BEFORE_PHASES = ("case", "seconds", "segments", "uses_later_frames")
_AFTER_PHASES = ("checked", "unfamiliar", "incomplete", "model", "model_id")


@dataclass(frozen=True)
class SummaryInputs:
    """What a project adds to the results.

    Attributes:
        cases: All of its cases, if only some are being predicted.
        checked: By the names of the cases, the labels that a person has checked. They take a prediction's place.
        columns: By the names of the cases, the text under each heading of `cases.csv`.
    """

    checked: Mapping[str, Timeline] = field(default_factory=dict)
    columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    cases: Iterable[Case] | None = None


def check_summary(folder: OutputFolder, results: ResultFolder) -> None:
    """Raise if the summary may not be replaced. One from before the ledger is ours if its cases still give it."""
    if folder.owner_of(SUMMARY_NAME) is None and (folder.path / SUMMARY_NAME).exists():
        names = _listed_names(folder)
        listed = sorted((result for result in results if _cell(result.name) in names), key=lambda result: result.name)
        phases = _phases_of(listed)
        rows = ([as_text(result.name), *_figures(result.prediction.timeline(), phases)] for result in listed)
        if holds(folder.path / SUMMARY_NAME, as_table([*_BEFORE_PHASES, *map(as_text, phases)], rows)):
            folder.adopt([SUMMARY_NAME], _OWNER)
    folder.check([SUMMARY_NAME], _OWNER)


def has_summary(folder: OutputFolder) -> bool:
    return folder.owns(SUMMARY_NAME, _OWNER)


def write_summary(
    folder: OutputFolder, results: ResultFolder, cases: Iterable[Case], project: SummaryInputs | None = None
) -> None:
    """Where a recording has results under several names, those of `cases` win."""
    own_cases = project.cases if project else None
    cases = [*cases, *(own_cases or ())]
    case_of: dict[Result, Case] = {}
    for case in cases:
        if (result := results.of(case)) and (result not in case_of or result.case_name == case.name):
            case_of[result] = case
    counted = _each_operation_once(results, case_of, _listed_names(folder), project is not None)
    if own_cases is not None:  # A project is its recordings as they are now. The results of others merely stay.
        counted = [result for result in counted if result in case_of]
    if project:
        # A case's name must not stand for the recording that had it before.
        taken = {case.name for case in cases}
        names = {r: r.name + name_suffix(r.recording or "") if r.name in taken else r.name for r in counted}
        names |= {result: case_of[result].name for result in counted if result in case_of}
    else:
        names = {r: r.name if results.named(r.case_name) else r.case_name for r in counted}
    if len(set(names.values())) < len(names):
        names = {result: result.name for result in counted}
    table = summary_csv({name: result for result, name in names.items()}, project or SummaryInputs())
    with folder.writing(_OWNER) as draft:
        write_text(draft / SUMMARY_NAME, table)


def summary_csv(results: Mapping[str, Result], project: SummaryInputs) -> str:
    """A prediction of an unfamiliar video and a recording that is cut off have no durations to count."""
    names = sorted(results)
    checked_phases = (phase for labels in project.checked.values() for phase in labels.phase_names)
    phases = list(dict.fromkeys([*_phases_of(results[name] for name in names), *checked_phases]))
    headings = list(dict.fromkeys(heading for columns in project.columns.values() for heading in columns))

    def row(name: str) -> list[str]:
        stored, labels = results[name].prediction, project.checked.get(name)
        seconds, segments, is_offline, *durations = _figures(stored.timeline() if labels is None else labels, phases)
        if stored.incomplete or (stored.unfamiliar and labels is None):
            segments, durations = "", [""] * len(phases)
        flags = map(_flag, (labels is not None, stored.unfamiliar, stored.incomplete))
        model = (as_text(stored.model.name), stored.model.fingerprint or "") if labels is None else ("", "")
        own = (_as_given(project.columns.get(name, {}).get(heading, "")) for heading in headings)
        return [as_text(name), seconds, segments, is_offline, *durations, *flags, *model, *own]

    ours = {*_BEFORE_PHASES, *_AFTER_PHASES}
    header = [
        *_BEFORE_PHASES,
        *(f"{phase} (phase)" if phase in ours else phase for phase in phases),
        *_AFTER_PHASES,
        *(f"{heading} (cases.csv)" if heading in ours or heading in phases else heading for heading in headings),
    ]
    return as_table(list(map(as_text, header)), map(row, names))


def remove_rows(folder: OutputFolder, names: Collection[str]) -> None:
    """Take the rows of those cases or results out of the summary. One that someone changed is a `KeptFileError`."""
    cells = set(map(_cell, names))
    if cells.isdisjoint(_listed_names(folder)):
        return
    check_summary(folder, ResultFolder(folder.path))
    header, *rows = _read_rows(folder)
    with folder.writing(_OWNER) as draft:
        write_text(draft / SUMMARY_NAME, as_table(header, (row for row in rows if row[0] not in cells)))


def _each_operation_once(
    results: ResultFolder, case_of: Mapping[Result, Case], listed: Collection[str], in_project: bool
) -> list[Result]:
    """A joined case counts in place of its parts, unless a project now has them apart."""
    files = {result: _files_of(result, case_of.get(result), results) for result in results}

    def precedence(result: Result) -> tuple[bool | str, ...]:
        is_other, is_single = result not in case_of, len(files[result]) == 1
        return in_project and is_other, is_single, is_other, _cell(result.name) not in listed, result.name

    counted_as: dict[str, Result] = {}
    for result in sorted(files, key=precedence):
        if (twin := next((counted_as[file] for file in files[result] if file in counted_as), None)) is None:
            counted_as |= dict.fromkeys(files[result], result)
        elif result in case_of or _cell(result.name) in listed:
            progress.note(f"{result.name}: is left out of the summary, which has its recording as {twin.name}")
    return list(dict.fromkeys(counted_as.values()))


def _files_of(result: Result, case: Case | None, results: ResultFolder) -> list[str]:
    """The samples of a result's files, and of the whole if it has several."""
    if (source := result.prediction.source) is None:
        return [result.name]
    if len(source.files) == 1:
        return [sample_of(source.content)]
    with suppress(InputError, OSError):
        if parts := source.parts or (case.file_samples() if case else ()):
            return [sample_of(source.content), *parts]
    # Release 0.1 did not identify a case's single files, so those are known by their names and lengths.
    lengths = {
        sample_of(own.content): other.seconds
        for other in results
        if (own := other.prediction.source) and len(own.files) == 1 and own.files[0] in source.files
    }
    adds_up = len(lengths) == len(source.files) and abs(sum(lengths.values()) - result.seconds) <= len(lengths)
    return [sample_of(source.content), *(lengths if adds_up else [result.name])]


def _figures(timeline: Timeline, phases: Sequence[str]) -> list[str]:
    durations = timeline.durations
    in_phases = (f"{durations[phase]:g}" if phase in durations else "" for phase in phases)
    return [f"{timeline.duration:g}", str(len(timeline.segments)), _flag(timeline.uses_later_frames), *in_phases]


def _phases_of(results: Iterable[Result]) -> list[str]:
    return list(dict.fromkeys(phase for result in results for phase in result.prediction.phases))


def _flag(value: bool | None) -> str:
    return "" if value is None else str(value).lower()


def _as_given(text: str) -> str:
    """A negative number is no formula, and stays a number."""
    return text if text.removeprefix("-").replace(".", "", 1).isdecimal() else as_text(text)


def _cell(name: str) -> str:
    return printable(as_text(name))


def _listed_names(folder: OutputFolder) -> set[str]:
    with suppress(OSError, ValueError, csv.Error):
        return {row[0] for row in _read_rows(folder)[1:]}
    return set()


def _read_rows(folder: OutputFolder) -> list[list[str]]:
    text = (folder.path / SUMMARY_NAME).read_bytes().decode()
    return [row for row in csv.reader(io.StringIO(text, newline="")) if row]
