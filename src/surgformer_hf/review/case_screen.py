"""What the case screen is sent."""

from typing import Any

from ..labels.saved.store import Labels
from ..results.catalogue import Entry
from ..results.page.media import describe_parts, whole_seconds
from ..results.page.page_data import describe_phases, describe_prediction
from ..storage.files import digest
from ..timeline import runs_of
from .workspace import Workspace


def describe_case(workspace: Workspace, entry: Entry) -> dict[str, Any]:
    """It reads only the recording's header, so that a long one opens at once; `describe_media` then has the truth."""
    notes: list[str] = []
    prediction = reference = None
    media = describe_media(workspace, entry, scan=False)
    try:
        if entry.result and entry.result.is_of(entry.files):
            timeline = entry.result.timeline(workspace.phases)
            prediction = describe_prediction(timeline, entry.result.record["model"]["name"])
            media["seconds"] = entry.result.seconds
            if timeline.probabilities is None:
                notes.append(f"{entry.result.name}.csv is missing or was edited, so no confidence is shown.")
        elif entry.result:
            notes.append(f"{entry.result.path.name} is the result of another recording of this name, and is not shown.")
    except (ValueError, OSError) as error:
        notes.append(f"The prediction is not shown. {error}")
    with workspace.lock:
        labels = workspace.labels(entry).load()
        try:
            found = workspace.reference(entry)
            reference = found and runs_of(found.timeline.phase_ids)
        except (ValueError, OSError) as error:
            notes.append(f"The annotation is not shown. {error}")
    return media | {
        "name": entry.name,
        "key": digest(workspace.folder.path.resolve(), entry.name),
        "phases": describe_phases(workspace.phases),
        "prediction": prediction,
        "reference": reference,
        "labels": describe_labels(labels),
        "notes": notes,
    }


def describe_media(workspace: Workspace, entry: Entry, scan: bool) -> dict[str, Any]:
    pictures = workspace.pictures(entry.files)
    case = pictures.scan() if scan else pictures.scanned
    parts = describe_parts(entry.files, case)
    if case is None and not all(part["length"] for part in parts):
        return describe_media(workspace, entry, scan=True)
    return {"parts": parts, "seconds": case.seconds if case else whole_seconds(parts)}


def describe_labels(labels: Labels) -> dict[str, Any]:
    described = {key: getattr(labels, key) for key in ("spans", "checked", "revision", "editor", "hold", "note")}
    return described | {"canTakeOver": labels.can_take_over}
