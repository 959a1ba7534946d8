"""What the archive screen is sent: a row for each case, how the cases compare, and where the project stands."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..cases.case import Case, Cases
from ..cases.table import CaseTable
from ..errors import listed
from ..labels.saved.spans import UNCHECKED
from ..labels.saved.store import LENGTH_SLACK, Labels
from ..results.folder import Result
from ..results.page.page_data import confidence_of, describe_phases
from ..timeline import UNLABELLED, Run, runs_of
from .case_row import CaseRow
from .reading_ahead import Reader as Measurer
from .outliers import durations_of, limits_of, rare_steps
from .standing import Standing
from .suggestions import least_certain_first, suggest
from .workspace import Workspace

# The table must not wait for a thousand files to be read. Each answer reads for this long, and the page asks again.
_READING_SECONDS = 0.4
_RIBBON_SAMPLES = 400


class ArchiveScreen:
    def __init__(self, workspace: Workspace, measurer: Measurer) -> None:
        self._workspace, self._measurer, self._lock = workspace, measurer, threading.Lock()
        self._doubts: WeakKeyDictionary[Result, float | None] = WeakKeyDictionary()
        self._standing = workspace.project and Standing(workspace, workspace.project)
        self._versions: dict[Case, tuple[Result | None, str]] = {}
        """Of each case that has been read, its result and the revision of its labels."""

    def describe(self) -> dict[str, Any]:
        workspace, notes, table = self._workspace, [], CaseTable()
        try:
            workspace.refresh()
        except (ValueError, OSError) as error:
            notes.append(f"The list may be out of date. {error}")
        cases, project = workspace.cases, workspace.project
        try:
            table = project.case_table(cases) if project else table
        except (ValueError, OSError) as error:
            notes.append(f"The cases cannot be grouped. {error}")
        with self._lock:
            rows = self._read_rows(cases, table)
            self._versions = versions = {case: self._versions[case] for case in cases if case in self._versions}
            is_all_read, standing = len(versions) == len(cases), {}
            try:
                if self._standing and is_all_read:
                    standing = self._standing.describe(list(versions.items()))
            except (ValueError, OSError) as error:
                notes.append(f"Where the project stands cannot be told. {error}")
            notes += self._leftovers({result for result, _ in versions.values()}, is_all_read)

        compared = [row for row in rows if row.figures]
        return {
            "folder": (project.folder if project else workspace.folder.path).resolve().name,
            "phases": describe_phases(workspace.phases),
            "columns": table.columns,
            "limits": [limits_of([row.durations[index] for row in compared]) for index in range(len(workspace.phases))],
            "rows": (ordered := least_certain_first(rows)),
            "suggestions": suggest(ordered, workspace.phases),
            "notes": notes,
            "project": project and standing,
        }

    def _read_rows(self, cases: Cases, table: CaseTable) -> list[CaseRow]:
        workspace, columns = self._workspace, {heading: table.column(heading) for heading in table.columns}
        rows, runs, reading = dict[Case, CaseRow](), dict[Case, list[Run]](), 0.0

        def read(case: Case) -> None:
            own = {heading: values[case.name] for heading, values in columns.items() if case.name in values}
            identifiers = workspace.case_id(case), case.name, workspace.draft_key(case)
            row = rows[case] = CaseRow(*identifiers, len(case.files), own, [0] * len(workspace.phases))
            if case not in self._versions and reading >= _READING_SECONDS:
                row.is_pending = True
                return
            self._versions[case] = None, ""
            try:
                case.check()
                result, labels = workspace.result(case), workspace.labels.read(case)
                self._versions[case] = result, labels.revision
                runs[case] = self._fill(row, case, result, labels)
            except (ValueError, OSError) as error:
                row.problem = str(error)

        for case in cases:
            is_new, began = case not in self._versions, time.perf_counter()
            read(case)
            if is_new:
                reading += time.perf_counter() - began
        if unmeasured := [case for case in cases if rows[case].is_pending and case in self._versions]:
            self._measurer.wait_for_lengths(_READING_SECONDS - reading)
            for case in unmeasured:
                read(case)

        compared = [case for case in cases if rows[case].figures]
        for case, steps in zip(compared, rare_steps([runs[case] for case in compared]), strict=True):
            rows[case].rare_steps = steps
        return list(rows.values())

    def _fill(self, row: CaseRow, case: Case, result: Result | None, labels: Labels) -> list[Run]:
        """Returns the case's runs: a person's labels, over the prediction."""
        workspace, predicted = self._workspace, list[Run]()
        row.seconds = self._seconds(case, result)
        if row.seconds is None:
            row.is_pending = True
            return []
        if result or labels.spans:
            self._measurer.hash(case)
        if labels.is_for_another:
            row.note = "The labels under its name were made for another recording."
        elif labels.hold and not labels.spans:
            row.problem = labels.hold
        if result:
            try:
                predicted = result.runs(workspace.phases)
                row.doubt = self._doubt(result)
            except ValueError as error:
                row.note = f"The prediction is not shown. {error}"
            row.is_incomplete = result.prediction.incomplete
        else:
            row.note = row.note or workspace.result_problem(case)

        phase_ids = np.full(row.seconds, UNLABELLED)
        for start, end, phase_id in predicted:
            phase_ids[start:end] = phase_id
        labelled = labels.timeline(workspace.phases).phase_ids[: row.seconds]
        for span in labels.spans:
            if span.source != UNCHECKED:
                phase_ids[: len(labelled)][span.start : span.end] = labelled[span.start : span.end]
        runs = runs_of(phase_ids)
        row.checked_seconds = min(labels.labelled_seconds, row.seconds)
        row.ribbon = runs_of(phase_ids[:: row.seconds // _RIBBON_SAMPLES + 1])
        row.durations = durations_of(runs, len(workspace.phases))

        # Someone's own file may be whole, yet stop long before the recording does.
        if labels.state == "checked" and len(labelled) >= row.seconds - LENGTH_SLACK:
            row.state = row.figures = "checked"
            return runs
        row.state = "in progress" if row.checked_seconds else "predicted" if predicted else "new"
        # Without a prediction, a case that is partly labelled would pass for a short one.
        if result and predicted:
            row.is_unfamiliar = bool(result.prediction.unfamiliar)
            row.missing_phases = tuple(result.prediction.missing_phases)
            row.figures = None if row.is_unfamiliar or row.is_incomplete else "predicted"
        return runs

    def _seconds(self, case: Case, result: Result | None) -> int | None:
        """None until the recording has been scanned."""
        if result:
            return result.seconds
        if not case.is_pictures and (known := case.known_seconds()):
            return known
        length = self._measurer.length(case)
        return length.result() if length.done() else None

    def _doubt(self, result: Result) -> float | None:
        """Earlier releases' results do not state their confidence, so their table is read."""
        if result not in self._doubts:
            confidence = result.prediction.confidence
            if confidence is None and (timeline := result.timeline()).probabilities is not None:
                confidence = float(confidence_of(timeline.phase_ids, timeline.probabilities).mean())
            self._doubts[result] = None if confidence is None else round(1 - confidence, 4)
        return self._doubts[result]

    def _leftovers(self, used: set[Result | None], is_all_read: bool) -> Iterator[str]:
        """A note for each kind of file that is there, and is in no row."""
        workspace, results = self._workspace, self._workspace.results
        yield from _naming("These labels fit no case", workspace.labels.strays)
        if results is not None:
            yield from _naming("These results are damaged, and are left out", list(results.damaged))
            if is_all_read:
                unused = [result.name for result in results if result not in used]
                yield from _naming("These results belong to none of the recordings here", unused)


def _naming(statement: str, names: Sequence[str]) -> list[str]:
    return [f"{statement}: {listed(names)}."] if names else []
