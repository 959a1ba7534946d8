"""One case as the archive lists it."""

from typing import Literal

import msgspec

from ..timeline import Run


class CaseRow(msgspec.Struct, rename="camel"):
    """
    Attributes:
        key: Under which a browser keeps its unsaved edits.
        own: Its values in `cases.csv`, by column.
        seconds: Its true length, never a header's; None until that is known.
        doubt: One less the model's mean confidence.
        durations: The seconds in each phase, by a person's labels where it has them, and else by the prediction.
        figures: What its durations rest on; None if they are kept out of every figure.
        missing_phases: Usual phases that its prediction lacks or nearly lacks.
        note: Why something under its name is not shown.
        problem: Why it cannot be worked on.
        is_pending: Whether it is still being read, so that the page should ask again.
    """

    id: str
    name: str
    key: str
    files: int
    own: dict[str, str]
    durations: list[int]
    state: Literal["new", "predicted", "in progress", "checked"] = "new"
    seconds: int | None = None
    checked_seconds: int = 0
    doubt: float | None = None
    ribbon: list[Run] = []
    figures: Literal["checked", "predicted"] | None = None
    is_unfamiliar: bool = False
    is_incomplete: bool = False
    missing_phases: tuple[str, ...] = ()
    rare_steps: list[tuple[int, int]] = []
    note: str | None = None
    problem: str | None = None
    is_pending: bool = False
