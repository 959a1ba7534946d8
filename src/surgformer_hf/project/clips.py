"""A project's `clips`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import progress
from ..errors import InputError, MissingInputError, listed, setting_name
from ..labels.settings import LabelSettings
from ..records import Voucher
from ..results.clips.options import ClipOptions
from ..settings import setting
from ..storage.settings import CacheSettings

if TYPE_CHECKING:
    from ..results.clips.folder import Cut
    from .project import Project


@dataclass(frozen=True, kw_only=True)
class ClipSettings(LabelSettings, CacheSettings, ClipOptions):
    sources: list[Path] = setting(
        [], "Files or folders; a project's by default.", "RESULT_OR_LABELS", positional=True, one_call=True
    )
    videos: list[Path] = setting([], "The recordings, unless they lie beside those.", "PATH", one_call=True)
    output: Path | None = setting(
        None, "The folder to write into; a project's clips/ by default.", "DIR", one_call=True
    )

    @property
    def places(self) -> Sequence[Path] | None:
        has_inputs = self.sources or (self.videos and not self.phase)
        return [*self.sources, *self.videos, self.output] if has_inputs and self.output else None


def cut(project: "Project", settings: ClipSettings) -> "Cut":
    from ..results.clips.folder import CaseToCut, cut_clips
    from .clip_sources import ChosenCases
    from .screening import Screens

    if not (settings.phase or settings.whole):
        raise InputError(f"name a phase with {setting_name('phase')}, or give {setting_name('whole')}")
    if settings.places is None:
        project.require_file(*(name for name in ("sources", "output") if not getattr(settings, name)))
    if missing := [path for path in (*settings.sources, *settings.videos) if not path.exists()]:
        raise MissingInputError("no such file or folder", missing[0])

    chosen, screens, cases = ChosenCases(project, settings), Screens(project, settings.cache_dir), []
    for record, is_projects in chosen.records:
        screen = screens.of(record) if is_projects else screens.wherever_from(record)
        is_from_model = bool(record.vouched and record.vouched.annotation.is_prediction)
        is_predicted = (record.vouchers < Voucher.ACCEPTED) | is_from_model
        cases.append(CaseToCut(record.case, record.for_clips, is_predicted, None if settings.keep_outside else screen))
    for error in chosen.errors:
        progress.failed(error)
    if chosen.unfamiliar:
        names = listed(chosen.unfamiliar)
        progress.note(f"left out until someone has checked them, being unfamiliar to the model: {names}")
    written = cut_clips(cases, settings.output or project.folder / "clips", settings)
    return written._replace(failures=[*chosen.errors, *written.failures])
