"""A project's `confirm`: a person's word that labels fit, where nothing else can tell."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError, setting_name
from ..records.problem import Doubt, Problem
from ..settings import Settings, setting

if TYPE_CHECKING:
    from .project import Project

_DOUBTS: dict[str, Doubt] = {"recordings": "recording", "gaps": "gaps", "phases": "phases"}


@dataclass(frozen=True, kw_only=True)
class ConfirmSettings(Settings):
    cases: list[str] = setting(
        [], "Confirm what `surgformer status` asks about these.", "CASE", positional=True, one_call=True
    )
    all: str | None = setting(
        None,
        "For every case: recordings, that the labels fit those which were encoded anew; gaps, that the time which "
        "labels leave out has no phase; phases, that those which were added since do not occur.",
        "WHAT",
        choices=tuple(_DOUBTS),
        one_call=True,
    )
    attach: str | None = setting(None, "The name or the file of labels that belong to CASE.", "LABELS", one_call=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.cases) == bool(self.all):
            raise InputError(f"name the cases to confirm, or give {setting_name('all')}, but not both")
        if self.attach and len(self.cases) != 1:
            raise InputError(f"{setting_name('attach')} takes the labels of one case; name that case")


class Confirmed(NamedTuple):
    """
    Attributes:
        settled: By the name of each case that was confirmed, what was in doubt.
        waiting: By the name of each case that was meant and is not in order yet, why not.
    """

    settled: dict[str, Doubt]
    waiting: dict[str, Problem]


def confirm(project: "Project", settings: ConfirmSettings) -> Confirmed:
    project.require_file()
    records = project.records()
    doubts = {record.name: record.waits_for.doubt for record in records if record.waits_for}
    meant = [records.named(name).name for name in settings.cases]
    if settings.attach:
        records.reattach(settings.attach, meant[0])
        settled: dict[str, Doubt | None] = {meant[0]: "recording"}
    elif settings.all:
        meant = [name for name, doubt in doubts.items() if doubt == _DOUBTS[settings.all]]
        settled = {name: doubts[name] for name in records.confirm(None, _DOUBTS[settings.all])}
    else:
        settled = {name: doubts[name] for name in records.confirm(meant)}
    waiting = {name: records[name].problem or records[name].waits_for for name in meant if name in records}
    return Confirmed(
        {name: doubt for name, doubt in settled.items() if doubt},
        {name: problem for name, problem in waiting.items() if problem},
    )
