"""What the archive screen is sent: a row for each case, and how the cases compare."""

import time
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..cases.case import Case
from ..labels.names import video_key
from ..labels.saved.foreign import Listing
from ..labels.saved.spans import UNCHECKED
from ..labels.saved.store import LENGTH_SLACK, Labels
from ..results.folder import Result
from ..results.page.page_data import confidence_of, describe_phases
from ..timeline import UNLABELLED, Run, runs_of
from .outliers import durations_of, rare_steps, spread_of
from .workspace import Workspace

# The table must not wait for a thousand files to be read. Each answer reads for this long, and the page asks again.
_READING_SECONDS = 0.4
_RIBBON_SAMPLES = 400
_STATE_ORDER = {"predicted": 0, "in progress": 0, "new": 1, "checked": 2}


class ArchiveScreen:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._doubts: WeakKeyDictionary[Result, float | None] = WeakKeyDictionary()
        self._read: set[tuple[str, Result | None]] = set()

    def describe(self) -> dict[str, Any]:
        """The rows come least certain first, and the checked ones last."""
        workspace = self._workspace
        with workspace.lock:
            workspace.refresh()
            listing, cases = workspace.list_labels(), workspace.cases
        described, reading = [], 0.0
        for entry in cases:
            case_id = workspace.case_id(entry)
            is_new, began = (case_id, workspace.result(entry)) not in self._read, time.perf_counter()
            may_read = not is_new or reading < _READING_SECONDS
            described.append(self._row(case_id, entry, listing, may_read))
            if is_new and may_read:
                self._read.add((case_id, workspace.result(entry)))
                reading += time.perf_counter() - began

        # A case that is only partly labelled would pass for a short one.
        compared = [(row, runs) for row, runs in described if row["isWhole"]]
        for (row, _), steps in zip(compared, rare_steps([runs for _, runs in compared]), strict=True):
            row["rareSteps"] = steps
        phase_ids = range(len(workspace.phases))
        return {
            "folder": workspace.folder.path.resolve().name,
            "phases": describe_phases(workspace.phases),
            "spreads": [spread_of([row["durations"][phase] for row, _ in compared]) for phase in phase_ids],
            "rows": sorted((row for row, _ in described), key=lambda r: (_STATE_ORDER[r["state"]], -(r["doubt"] or 0))),
        }

    def _row(self, case_id: str, entry: Case, listing: Listing, may_read: bool) -> tuple[dict[str, Any], list[Run]]:
        workspace, result = self._workspace, self._workspace.result(entry)
        labels, predicted, seconds, doubt, problem = Labels(), [], result.seconds if result else 0, None, None
        waits_for_labels = not may_read and listing.has_foreign(video_key(entry.name))
        waits_for_facts = not may_read and not (result and "confidence" in result.record)
        try:
            if not waits_for_labels:
                with workspace.lock:
                    labels = workspace.labels(entry, listing).load()
                problem = None if labels.spans else labels.hold
            predicted = result.runs(workspace.phases) if result else []
            if not waits_for_facts:
                doubt = self._doubt(result) if result else None
                seconds = seconds or entry.seconds()
        except (ValueError, OSError) as error:
            problem = str(error)

        seconds = seconds or (labels.spans[-1].end if labels.spans else 0)
        phase_ids, checked_seconds = np.full(seconds, UNLABELLED, dtype=np.int16), 0
        for start, end, phase_id in predicted:
            phase_ids[start:end] = phase_id
        for start, end, phase, source in labels.spans:
            if source != UNCHECKED:
                phase_ids[start:end] = workspace.phases.index(phase) if phase else UNLABELLED
                checked_seconds += end - start
        runs = runs_of(phase_ids)
        # Someone's own file may be whole, yet stop long before the recording does.
        is_checked = labels.checked and checked_seconds >= seconds - LENGTH_SLACK
        state = "checked" if is_checked else "in progress" if checked_seconds else "predicted" if predicted else "new"
        row = {
            "id": case_id,
            "name": entry.name,
            "files": len(entry.files),
            "seconds": seconds or None,
            "state": state,
            "checkedSeconds": min(checked_seconds, seconds),
            "doubt": doubt,
            "ribbon": runs_of(phase_ids[:: seconds // _RIBBON_SAMPLES + 1]),
            "durations": durations_of(runs, len(workspace.phases)),
            "isWhole": is_checked or bool(predicted),
            "rareSteps": [],
            "problem": problem,
            "isPending": waits_for_labels or waits_for_facts,
        }
        return row, runs

    def _doubt(self, result: Result) -> float | None:
        """One less the mean confidence. Earlier releases' results do not state it, so their table is read."""
        if "confidence" in result.record:
            return round(1 - result.record["confidence"], 4)
        if result not in self._doubts:
            timeline = result.timeline(self._workspace.phases)
            self._doubts[result] = None
            if timeline.probabilities is not None:
                confidence = confidence_of(timeline.phase_ids, timeline.probabilities)
                self._doubts[result] = round(1 - float(confidence.mean()), 4)
        return self._doubts[result]
