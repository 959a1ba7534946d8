"""`summary.csv`: every operation once, with the seconds in each phase. In a project it has a row for each record."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

from .. import progress
from ..cases.case import Case
from ..errors import InputError
from ..labels.formats.own import as_table, as_text
from ..migrations.result_files import parts_in_release_0_1
from ..records import Record, Records, Voucher
from ..storage.files import holds, printable, write_text
from ..storage.identity import sample_of
from ..storage.output_folder import OutputFolder
from .exports import SUMMARY_NAME
from .folder import Result, ResultFolder, name_suffix

_OWNER = "summary"
_BEFORE_PHASES = ("case", "seconds", "segments", "uses_later_frames")
_AFTER_PHASES = (
    *("checked", "unfamiliar", "incomplete", "model", "model_id"),
    *("state", "labelled_seconds", "unlabelled_seconds", "outside_seconds", "flags", "problem"),
)


def check_summary(folder: OutputFolder, results: ResultFolder, records: Records | None = None) -> None:
    """Raise if the summary may not be replaced. One that the ledger does not know is ours if nobody has changed it."""
    if folder.owner_of(SUMMARY_NAME) is None and _is_unchanged(folder, results, records):
        folder.adopt([SUMMARY_NAME], _OWNER)
    folder.check([SUMMARY_NAME], _OWNER)


def has_summary(folder: OutputFolder) -> bool:
    return folder.owns(SUMMARY_NAME, _OWNER)


def write_summary(
    folder: OutputFolder, results: ResultFolder, cases: Iterable[Case], records: Records | None = None
) -> None:
    """Sum up a project's `records` and any other `cases` or, without a project, all of the results.

    Where a recording has results under several names, those of `cases` win.
    """
    if records is None:
        table = summary_csv(_records_of_results(folder, results, cases))
    else:
        records.refresh(results)
        visitors = _records_of_visitors(results, cases, records)
        if not (len(records) or visitors):  # A drive that is not plugged in looks like an empty folder.
            return
        table = summary_csv([*records, *visitors], records.phases, records.columns)
    with folder.writing(_OWNER) as draft:
        write_text(draft / SUMMARY_NAME, table)


def summary_csv(records: Iterable[Record], phases: Sequence[str] = (), headings: Sequence[str] = ()) -> str:
    """A row for each record. A duration that is not known is an empty cell, and the row says why."""
    records = sorted(records, key=lambda record: record.name)
    phases = list(dict.fromkeys([*phases, *(phase for record in records for phase in record.phases)]))
    ours = {*_BEFORE_PHASES, *_AFTER_PHASES}
    header = [
        *_BEFORE_PHASES,
        *(f"{phase} (phase)" if phase in ours else phase for phase in phases),
        *_AFTER_PHASES,
        *(f"{heading} (cases.csv)" if heading in ours or heading in phases else heading for heading in headings),
    ]
    return as_table(list(map(as_text, header)), (_row(record, phases, headings) for record in records))


def as_given(text: str) -> str:
    """A team's value as a cell. A negative number is no formula, and stays a number."""
    return text if re.fullmatch(r"-\d+([.,]\d+)?", text) else as_text(text)


def remove_rows(folder: OutputFolder, names: Collection[str]) -> None:
    """Take the rows of those cases or results out of the summary. One that someone changed is a `KeptFileError`."""
    cells = set(map(_cell, names))
    if cells.isdisjoint(_listed_names(folder)):
        return
    check_summary(folder, ResultFolder(folder.path))
    header, *rows = _read_rows(folder)
    with folder.writing(_OWNER) as draft:
        write_text(draft / SUMMARY_NAME, as_table(header, (row for row in rows if row[0] not in cells)))


def _row(record: Record, phases: Sequence[str], headings: Sequence[str]) -> list[str]:
    timeline, durations, outside = record.timeline, record.durations or {}, record.outside
    stored = record.result.prediction if record.result and not record.problem else None
    model = stored.model if stored and record.state != "checked" else None
    cells = {
        "case": as_text(record.name),
        "seconds": _number(record.seconds),
        "segments": _number(len(timeline.segments) if timeline and durations else None),
        "uses_later_frames": _flag(timeline.uses_later_frames if timeline else None),
        "checked": _flag(record.state == "checked"),
        "unfamiliar": _flag(stored.unfamiliar if stored else None),
        "incomplete": _flag(None if record.seconds is None else record.is_cut_off),
        "model": as_text(model.name) if model else "",
        "model_id": (model and model.fingerprint) or "",
        "state": record.state,
        "labelled_seconds": _number(record.seconds_from(Voucher.PERSON, Voucher.ANSWERS) if timeline else None),
        "unlabelled_seconds": _number(record.unlabelled_seconds),
        "outside_seconds": _number(None if outside is None else sum(end - start for start, end in outside)),
        "flags": "; ".join(record.flags),
        "problem": as_text(str(record.problem or "")),
    }
    return [
        *(cells[column] for column in _BEFORE_PHASES),
        *(_number(durations.get(phase)) for phase in phases),
        *(cells[column] for column in _AFTER_PHASES),
        *(as_given(record.columns.get(heading, "")) for heading in headings),
    ]


def _records_of_results(folder: OutputFolder, results: ResultFolder, cases: Iterable[Case]) -> list[Record]:
    case_of: dict[Result, Case] = {}
    for case in cases:
        if (result := results.of(case)) and (result not in case_of or result.case_name == case.name):
            case_of[result] = case
    counted = _each_operation_once(results, case_of, _listed_names(folder))
    names = {result: result.name if results.named(result.case_name) else result.case_name for result in counted}
    if len(set(names.values())) < len(names):
        names = {result: result.name for result in counted}
    return [_record_of(result, name) for result, name in names.items()]


def _records_of_visitors(results: ResultFolder, cases: Iterable[Case], records: Records) -> list[Record]:
    """Of the cases that were predicted into a project's folder, and are not among its recordings."""
    known = {sample for record in records if record.result for sample in record.result.file_samples}
    known_files = {record.files for record in records}
    visitors = []
    for case in (case for case in cases if case.files not in known_files):
        if (result := results.of(case)) and known.isdisjoint(result.file_samples):
            known.update(result.file_samples)
            name = case.name + name_suffix(result.recording or "") if case.name in records else case.name
            visitors.append(_record_of(result, name))
    return visitors


def _record_of(result: Result, name: str) -> Record:
    """Of a case that is known by its result alone."""
    stored = result.prediction
    phase_ids = {phase: phase_id for phase_id, phase in enumerate(stored.phases)}
    return Record(
        Case(name, (result.path,)), stored.phases, result.seconds, stored.incomplete, result=result, phase_of=phase_ids
    )


def _each_operation_once(
    results: ResultFolder, case_of: Mapping[Result, Case], listed: Collection[str]
) -> list[Result]:
    """A joined case counts in place of its parts."""
    files = {result: _files_of(result, case_of.get(result), results) for result in results}

    def precedence(result: Result) -> tuple[bool | str, ...]:
        return len(files[result]) == 1, result not in case_of, _cell(result.name) not in listed, result.name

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
    return [sample_of(source.content), *(parts_in_release_0_1(result, results) or [result.name])]


def _is_unchanged(folder: OutputFolder, results: ResultFolder, records: Records | None) -> bool:
    """Tell whether the summary is laid out as ours, and holds no figure or column that a person has put there."""
    try:
        header, *rows = _read_rows(folder)
    except (OSError, ValueError, csv.Error):
        return False
    if tuple(header[: len(_BEFORE_PHASES)]) != _BEFORE_PHASES or any(len(row) != len(header) for row in rows):
        return False
    # A spreadsheet saves it with other line ends, quotes or capitals.
    if not holds(folder.path / SUMMARY_NAME, as_table(header, rows)):
        return False
    phases = list(takewhile(lambda heading: heading not in _AFTER_PHASES, header[len(_BEFORE_PHASES) :]))
    teams = [heading for heading in header if heading not in (*_BEFORE_PHASES, *phases, *_AFTER_PHASES)]
    of_results = (_record_of(result, name) for result in results for name in (result.name, result.case_name))
    known: dict[str, list[dict[str, str]]] = defaultdict(list)
    for record in (*(records or ()), *of_results):
        table = summary_csv([record], headings=records.columns if records else ())
        known[_cell(record.name)] += csv.DictReader(io.StringIO(table, newline=""))

    def is_ours(row: dict[str, str]) -> bool:
        def agrees_in(headings: Sequence[str]) -> bool:
            return any(all(row[name] == other.get(name, "") for name in headings) for other in known[row["case"]])

        has_our_figures = agrees_in(["seconds", *phases]) or _has_no_figures(row, phases) or _adds_up(row, phases)
        return has_our_figures and (not any(row[heading] for heading in teams) or agrees_in(teams))

    return all(is_ours(dict(zip(header, row, strict=True))) for row in rows)


def _has_no_figures(row: Mapping[str, str], phases: Sequence[str]) -> bool:
    return not any(row[phase] for phase in phases)


def _adds_up(row: Mapping[str, str], phases: Sequence[str]) -> bool:
    """For a row from labels, which may have been corrected since. Nothing else can then vouch for it."""
    with suppress(ValueError):
        total = sum(float(row.get(heading) or 0) for heading in (*phases, "unlabelled_seconds"))
        is_from_labels = row.get("checked") == "true" or row.get("state") == "in progress"
        return is_from_labels and total == float(row["seconds"])
    return False


def _flag(value: bool | None) -> str:
    return "" if value is None else str(value).lower()


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:g}"


def _cell(name: str) -> str:
    return printable(as_text(name))


def _listed_names(folder: OutputFolder) -> set[str]:
    with suppress(OSError, ValueError, csv.Error):
        return {row[0] for row in _read_rows(folder)[1:]}
    return set()


def _read_rows(folder: OutputFolder) -> list[list[str]]:
    text = (folder.path / SUMMARY_NAME).read_bytes().decode()
    return [row for row in csv.reader(io.StringIO(text, newline="")) if row]
