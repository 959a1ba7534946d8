"""The archive's table: a row for each record, and those rows as a file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal
from weakref import WeakKeyDictionary

import msgspec

from ..labels.formats.own import as_table, as_text
from ..records import Record, State, Voucher
from ..records.problem import Doubt
from ..results.folder import Result
from ..results.page.page_data import confidence_of
from ..results.summary import as_given
from ..study.study import exclusion
from ..timeline import UNLABELLED, Run, runs_of
from .messages import in_the_apps_words
from .outliers import unusual_cases

_RIBBON_SAMPLES = 400
_BEFORE_PHASES, _AFTER_PHASES = ("case", "seconds", "state", "checked_seconds", "confidence"), ("remarks",)

_confidences: WeakKeyDictionary[Result, float | None] = WeakKeyDictionary()


class CaseRow(msgspec.Struct, rename="camel", kw_only=True):
    """
    Attributes:
        key: Under which a browser keeps its unsaved edits.
        columns: Its values in `cases.csv`, by heading.
        seconds: Its true length, never a header's; None until that is known.
        checked_seconds: Those whose phase a person gave or let stand.
        confidence: The model's mean, from 0 to 1.
        durations: The seconds in each phase, as in the summary. None if it is in no figure.
        figures: What its durations rest on.
        missing_phases: Usual phases that its prediction lacks or nearly lacks.
        problem: The cause and the remedy.
        to_confirm: What a person's word would settle.
        left_out: The team's reason for keeping it out of the study.
        is_pending: Whether it is still being read, so that the page should ask again.
    """

    name: str
    id: str = ""
    key: str = ""
    files: int = 1
    columns: dict[str, str] = {}
    state: State = "new"
    seconds: int | None = None
    checked_seconds: int = 0
    confidence: float | None = None
    ribbon: list[Run] = []
    durations: list[int | None] | None = None
    figures: Literal["checked", "predicted"] | None = None
    is_unfamiliar: bool = False
    is_cut_off: bool = False
    is_spot_check: bool = False
    missing_phases: tuple[str, ...] = ()
    remarks: list[str] = []
    problem: str | None = None
    to_confirm: Doubt | None = None
    left_out: str | None = None
    is_pending: bool = False


def archive_rows(records: Iterable[Record]) -> list[CaseRow]:
    """In the records' order. A case's remarks also say how it stands out from the others."""
    records = list(records)
    unusual = unusual_cases(records)
    return [_row(record, unusual.get(record.name, [])) for record in records]


def archive_csv(rows: Iterable[CaseRow], phases: Sequence[str], headings: Sequence[str]) -> str:
    """No two columns have one heading, and no cell is a formula."""
    ours = {*_BEFORE_PHASES, *_AFTER_PHASES}
    header = [
        *_BEFORE_PHASES,
        *(f"{phase} (phase)" if phase in ours else phase for phase in phases),
        *_AFTER_PHASES,
        *(f"{heading} (cases.csv)" if heading in ours or heading in phases else heading for heading in headings),
    ]

    def cells(row: CaseRow) -> list[object]:
        return [
            *(as_text(row.name), row.seconds, row.state, row.checked_seconds, row.confidence),
            *(row.durations or [None] * len(phases)),
            as_text("; ".join(filter(None, [row.problem, *row.remarks]))),
            *(as_given(row.columns.get(heading, "")) for heading in headings),
        ]

    return as_table(list(map(as_text, header)), map(cells, rows))


def _row(record: Record, unusual: list[str]) -> CaseRow:
    timeline, durations = record.timeline, record.durations
    result = record.result if record.prediction is not None and not record.problem else None
    return CaseRow(
        name=record.name,
        files=len(record.files),
        columns=dict(record.columns),
        state=record.state,
        seconds=record.seconds,
        checked_seconds=int((record.vouched.given_by(Voucher.ACCEPTED) != UNLABELLED).sum()) if record.vouched else 0,
        confidence=_confidence(result) if result else None,
        ribbon=[] if timeline is None else runs_of(timeline.phase_ids[:: len(timeline) // _RIBBON_SAMPLES + 1]),
        durations=[None if each is None else round(each) for each in durations.values()] if durations else None,
        figures=record.basis,
        is_unfamiliar="unfamiliar" in record.flags,
        is_cut_off=record.is_cut_off,
        is_spot_check=record.is_spot_check,
        missing_phases=record.missing_phases,
        remarks=[] if record.problem else [*_remarks(record), *unusual],
        problem=in_the_apps_words(str(record.problem)) if record.problem else None,
        to_confirm=record.waits_for.doubt if record.waits_for else None,
        left_out=exclusion(record),
    )


def _remarks(record: Record) -> Iterator[str]:
    if remark := record.remark:
        is_held_out = record.is_cut_off or "unfamiliar" in record.flags
        yield in_the_apps_words(f"{remark[0].upper()}{remark[1:]}{', so it is in no figure' if is_held_out else ''}")
    if record.state == "checked" and record.study_basis == "predicted":
        yield "Over a tenth was accepted from the model, so the study takes it as predicted"


def _confidence(result: Result) -> float | None:
    """Earlier releases' results do not state it, so their table is read, once."""
    if result not in _confidences:
        confidence = result.prediction.confidence
        if confidence is None and (timeline := result.timeline()).probabilities is not None:
            confidence = round(float(confidence_of(timeline.phase_ids, timeline.probabilities).mean()), 4)
        _confidences[result] = confidence
    return _confidences[result]
