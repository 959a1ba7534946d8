"""What the case screen is sent. A stretch is its start and its end in whole seconds, and then anything else."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import counted
from ..labels.saved.edits import clock, open_ends, segments, shown
from ..labels.saved.spans import Labelling, Span, as_csv, decided
from ..labels.saved.versions import Version
from ..outside import around_doubts, seconds_in, stretches_where
from ..records import Record
from ..results.page.media import describe_media
from ..results.page.page_data import describe_phases, describe_prediction
from ..storage.files import digest
from ..storage.identity import same_recording
from ..timeline import UNLABELLED, runs_of
from .case_editor import CaseEditor
from .fillers import prediction_with_probabilities
from .messages import in_the_apps_words
from .workspace import Workspace

_CERTAINTY_SAMPLES = 1000


def describe_case(workspace: Workspace, editor: CaseEditor) -> dict[str, Any]:
    """All that the screen opens with."""
    record, prediction = editor.record, None
    notes = list(_notes_on_result(workspace, record))
    if record.result and not record.is_spot_check and (timeline := prediction_with_probabilities(record)):
        prediction = describe_prediction(timeline, record.result.prediction)
        if timeline.probabilities is None:
            notes.append(f"{record.result.name}.csv is missing or was edited, so the model's doubts are not shown.")
    reference = workspace.reference(record)
    if reference and reference.problem:
        notes.append(f"The annotation is not shown. {reference.problem.cause}.")
    return describe_media(record.case, editor.seconds, record.case.starts()) | {
        "name": record.name,
        "key": workspace.draft_key(record),
        "recording": record.case.identity(wait=False),
        "phases": describe_phases(record.phases),
        "prediction": prediction,
        "reference": runs_of(reference.timeline.phase_ids) if reference and reference.timeline else None,
        "isSpotCheck": record.is_spot_check,
        "isSearchedForOutside": bool(record.result and record.result.prediction.outside is not None),
        "notes": notes,
        "stored": describe_stored(workspace, record),
        "labels": describe_labels(editor, editor.stored()),
    }


def describe_stored(workspace: Workspace, record: Record) -> dict[str, Any]:
    """How the case's labels stand on disk, and what a person must settle about them."""
    labels, problem = record.labels, record.problem or record.waits_for
    is_for_another = problem is not None and problem.doubt == "recording"
    return {
        "revision": labels.revision,
        "editor": labels.editor,
        "hold": labels.hold,
        "note": labels.note,
        "canTakeOver": labels.can_take_over and not is_for_another,
        "isForAnother": is_for_another,
        "problem": problem and _as_sentences(problem.cause, problem.remedy),
        "isProblem": record.problem is not None,
        "canConfirm": record.waits_for is not None,
        "strays": workspace.records.strays if record.state in ("new", "predicted") and not labels.hold else [],
    }


def describe_labels(editor: CaseEditor, labelling: Labelling) -> dict[str, Any]:
    """The labels as they are drawn. The page keeps `labelling` unread, and sends it back with the next edit."""
    phases, guess = editor.record.phases, editor.guess(labelling)
    spans = shown(labelling, guess)
    is_given = seconds_in((span[:2] for span in decided(labelling.spans)), labelling.seconds)
    has_phase = seconds_in((span[:2] for span in spans if span.phase), labelling.seconds)
    return {
        "labelling": labelling,
        "shown": digest(guess),
        "table": as_csv(labelling.spans).decode(),
        "segments": [(*run, int(is_given[run[0] : run[1]].sum())) for run in _with_ids(segments(spans), phases)],
        "undecided": stretches_where(~is_given),
        "blank": stretches_where(~is_given & ~has_phase),
        "labelledSeconds": int((is_given & has_phase).sum()),
        "unconfirmed": stretches_where(
            seconds_in((row[:2] for row in labelling.unconfirmed), len(is_given)) & ~is_given
        ),
        "isChecked": labelling.checked,
        "answers": [(second, phases.index(phase)) for second, phase in labelling.answered.items()],
        "answerCount": len(labelling.answers),
        "openEnds": _with_ids(open_ends(labelling), phases),
        "outside": _outside(editor.record, labelling),
        "isLookedThrough": labelling.outside.reviewed,
        "advice": _describe_advice(editor, labelling),
    }


def describe_version(version: Version, record: Record) -> dict[str, Any]:
    labelling = version.labelling
    labelled = [span for span in decided(labelling.spans) if span.phase]
    if not same_recording(version.recording, record.case.identity(wait=False)):
        progress = "made for another recording"
    elif labelling.checked:
        progress = "marked as checked"
    elif labelling.answers:
        progress = counted(len(labelling.answers), "answer", "answers")
    else:
        progress = f"{clock(sum(span.end - span.start for span in labelled))} labelled"
    return {
        "number": version.number,
        "saved": version.saved,
        "action": version.action,
        "progress": progress,
        "labelling": labelling,
        "runs": _with_ids((span for span in labelled if span.phase in record.phases), record.phases),
        "unknownPhase": min(labelling.named_phases.difference(record.phases), default=None),
    }


def _describe_advice(editor: CaseEditor, labelling: Labelling) -> dict[str, Any] | None:
    if (advice := editor.advice(labelling)) is None:
        return None
    step = len(advice.confidence) // _CERTAINTY_SAMPLES + 1
    return {
        "question": advice.question,
        "boundaryQuestion": advice.boundary_question,
        "questionsLeft": advice.questions_left,
        "questionsToSettle": advice.questions_to_settle,
        "expectedAccuracy": advice.expected_accuracy,
        "certainty": {"step": step, "percents": np.round(100 * advice.confidence[::step]).astype(int).tolist()},
        "hasModel": editor.has_model,
        "whyUnfinished": editor.why_unfinished(labelling),
    }


def _outside(record: Record, labelling: Labelling) -> list[tuple[int, int, bool]]:
    """The stretches that clips would black out, each with whether a person has confirmed all of it."""
    found = record.result.prediction.outside if record.result else None
    stretches = labelling.outside.over((*(found or ()), *around_doubts(labelling.skipped)), labelling.seconds) or ()
    is_confirmed = seconds_in(labelling.outside.outside, labelling.seconds)
    return [(start, end, bool(is_confirmed[start:end].all())) for start, end in stretches]


def _with_ids(stretches: Iterable[Span | tuple[int, int, str | None]], phases: Sequence[str]) -> list[tuple[int, ...]]:
    return [(each[0], each[1], phases.index(each[2]) if each[2] else UNLABELLED) for each in stretches]


def _notes_on_result(workspace: Workspace, record: Record) -> Iterator[str]:
    """Why there is a result under the case's name, and no prediction is shown."""
    results = workspace.records.results
    if record.result and not record.prediction:
        yield "The prediction is not shown, since its model has other phases. Train and predict again."
    elif results is not None and not record.result:
        if error := results.damaged.get(record.name):
            yield f"Its result cannot be read. {error}"
        elif other := results.named(record.name):
            yield f"{other.path.name} is the result of another recording of this name, and is not shown."


def _as_sentences(cause: str, remedy: str) -> str:
    """A cause may begin with a file's name, whose letters must stay as they are."""
    subject = cause.replace("it", "It", 1) if cause.startswith(("it ", "its ")) else cause
    return in_the_apps_words(f"{subject}. {remedy[:1].upper()}{remedy[1:]}.")
