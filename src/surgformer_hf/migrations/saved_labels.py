"""The versions that the app saved in formats 1 and 2, which kept what a person said and what was inferred together."""

from typing import Any

_Row = tuple[int, int, str | None, str]


def upgrade_version(version: dict[str, Any]) -> dict[str, Any]:
    """A version of any format in today's. Its file stays as it is, since a labels' folder may be read-only."""
    if version["format_version"] >= 3:
        return version
    if version["format_version"] == 2:
        return version | {"labelling": upgrade_labelling(version["labelling"])}
    # Format 1 does not say which seconds the marking as checked accepted, so it is taken to be all.
    accepted = [(start, end) for start, end, _, source in version["spans"] if source == "accepted"]
    return version | {"labelling": upgrade_labelling(version | {"rest": accepted})}


def upgrade_labelling(labelling: dict[str, Any]) -> dict[str, Any]:
    """Format 2's labels, which a browser may also hold as unsaved changes, in today's form.

    `inferred` stood both for the guide's inference and for an open end that nobody saw, so outside a checked case it
    becomes `unconfirmed`.
    """
    if "spans" not in labelling:
        return labelling
    is_checked = labelling.get("checked", False)
    filled_in = labelling.get("rest", ()) if is_checked else ()
    answers: list[tuple[int, str | None]] = [(second, None) for second in labelling.get("skipped", ())]
    stretches: list[_Row] = []
    rest: list[_Row] = []
    unconfirmed: list[_Row] = []
    for (start, end, phase, source), is_filled_in in _cut_at(labelling["spans"], filled_in):
        if phase is None and source in ("accepted", "inferred"):
            source = "set" if is_checked else "unchecked"
        is_answer = source == "seen" and labelling.get("guided", False)
        if is_answer:
            answers += [(second, phase) for second in range(start, end)]
        elif source == "inferred" and not is_filled_in:
            unconfirmed.append((start, end, phase, "unconfirmed"))
        if is_filled_in or (source == "inferred" and is_checked):
            rest.append((start, end, phase, source))
        is_kept_apart = is_answer or is_filled_in or source == "inferred"
        stretches.append((start, end, None, "unchecked") if is_kept_apart else (start, end, phase, source))
    return {"stretches": stretches, "checked": is_checked, "answers": answers, "rest": rest, "unconfirmed": unconfirmed}


def _cut_at(rows: list[_Row], ranges: Any) -> list[tuple[_Row, bool]]:
    """The rows, cut wherever one of the ranges starts or ends, each with whether it lies in one."""
    edges = sorted({edge for pair in ranges for edge in pair})
    pieces = []
    for start, end, phase, source in rows:
        inner = [edge for edge in edges if start < edge < end]
        for left, right in zip([start, *inner], [*inner, end], strict=True):
            pieces.append(((left, right, phase, source), any(first <= left < last for first, last in ranges)))
    return pieces
