"""What the case screen is sent."""

from typing import Any

import numpy as np

from ..cases.case import Case
from ..labels.formats.own import SEEN, UNCHECKED
from ..labels.saved.spans import Labelling
from ..labels.saved.store import Labels
from ..labels.saved.versions import Version
from ..prediction.guide.adviser import Adviser, Answer
from ..results.page.media import describe_media
from ..results.page.page_data import describe_phases, describe_prediction
from ..storage.identity import same_recording
from ..timeline import UNLABELLED, runs_of
from .workspace import Workspace

_CERTAINTY_SAMPLES = 1000


def describe_case(workspace: Workspace, case: Case) -> dict[str, Any]:
    """It never scans the recording, so that a long one opens at once. Until `isMeasured`, lengths are the headers'."""
    case.check()
    notes: list[str] = []
    prediction = reference = None
    seconds, starts = case.known_seconds(), case.known_starts()
    try:
        if result := workspace.result(case):
            timeline = result.timeline(workspace.phases)
            prediction, seconds = describe_prediction(timeline, result.prediction), seconds or result.seconds
            if timeline.probabilities is None:
                notes.append(f"{result.name}.csv is missing or was edited, so no confidence is shown.")
        elif problem := workspace.result_problem(case):
            notes.append(problem)
    except (ValueError, OSError) as error:
        notes.append(f"The prediction is not shown. {error}")
    if workspace.references:
        workspace.references.refresh()
        annotated = workspace.references.read(case)
        if annotated.spans:
            reference = runs_of(annotated.timeline(workspace.phases).phase_ids)
        elif annotated.hold:
            notes.append(f"The annotation is not shown. {annotated.hold}")
    workspace.labels.refresh()
    return describe_media(case, seconds, starts) | {
        "isMeasured": bool(seconds and starts),
        "name": case.name,
        "key": workspace.draft_key(case),
        "recording": case.identity(wait=False),
        "phases": describe_phases(workspace.phases),
        "prediction": prediction,
        "reference": reference,
        "labels": describe_labels(workspace.labels.read(case)),
        "notes": notes,
    }


def _for_page(labelling: Labelling) -> dict[str, Any]:
    return {
        "spans": [(*span[:3], span.source.replace("unconfirmed", "inferred")) for span in labelling.spans],
        "checked": labelling.checked,
        "rest": [span[:2] for span in labelling.rest],
        "guided": bool(labelling.answers),
        "skipped": labelling.skipped,
    }


def describe_labels(labels: Labels) -> dict[str, Any]:
    return _for_page(labels.labelling) | {
        "revision": labels.revision,
        "editor": labels.editor,
        "hold": labels.hold,
        "note": labels.note,
        "canTakeOver": labels.can_take_over,
        "isForAnother": labels.is_for_another,
    }


def describe_version(version: Version, recording: str) -> dict[str, Any]:
    return _for_page(version.labelling) | {
        "number": version.number,
        "saved": version.saved,
        "action": version.action,
        "isForAnother": not same_recording(version.recording, recording),
    }


def describe_advice(adviser: Adviser, labelling: Labelling, phases: tuple[str, ...]) -> dict[str, Any]:
    """What follows from a person's answers and edits, and which second to ask about next."""
    answers = [Answer(second, None) for second in labelling.skipped if second < adviser.seconds]
    fixed = []
    for start, end, phase, source in labelling.spans:
        phase_id = phases.index(phase) if phase else UNLABELLED
        if source == SEEN and phase and labelling.answers:
            answers += [Answer(second, phase_id) for second in range(start, min(end, adviser.seconds))]
        elif source != UNCHECKED:
            fixed.append((start, end, phase_id))
    advice = adviser.advise(answers, fixed)
    step = adviser.seconds // _CERTAINTY_SAMPLES + 1
    return {
        "runs": runs_of(advice.phase_ids),
        "overruled": advice.doubted,
        "certainty": {"step": step, "percents": np.round(100 * advice.confidence[::step]).astype(int).tolist()},
        "expectedAccuracy": advice.expected_accuracy,
        "question": advice.question,
        "boundaryQuestion": advice.boundary_question,
        "basis": adviser.basis,
    }
