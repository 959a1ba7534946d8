"""A project's `forget`: removing what is stored of a case, for a patient who withdraws consent.

The recording and a person's label files are never touched, and a model keeps what it has learnt. It names those.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import MissingInputError
from ..settings import REQUIRED, setting
from ..storage.settings import CacheSettings

if TYPE_CHECKING:
    from .project import Project


@dataclass(frozen=True, kw_only=True)
class ForgetSettings(CacheSettings):
    cases: list[str] = setting(
        REQUIRED, "Its name in the project, or its recording.", "CASE", positional=True, one_call=True
    )
    folders: list[Path] = setting([], "Also search these, beyond the project.", "DIR", one_call=True)
    dry_run: bool = setting(False, "Only list.", one_call=True)


class Forgotten(NamedTuple):
    """
    Attributes:
        removed: The files and folders that were deleted or, in a dry run, would be.
        changed: Those that were to go, and are kept because someone changed them.
        models: The folders of the models that learnt from the case.
        remaining: The recording, its labels, and the other files that hold its name or its hash.
    """

    removed: list[Path]
    changed: list[Path]
    models: list[Path]
    remaining: list[Path]


def forget(project: "Project", settings: ForgetSettings) -> dict[str, Forgotten]:
    from .stored_case import StoredCase

    if missing := [folder for folder in settings.folders if not folder.is_dir()]:
        raise MissingInputError("no such folder", missing[0])
    cases = [StoredCase(project, name, settings.folders, settings.cache_dir) for name in settings.cases]
    if unknown := [case.name for case in cases if not (case.paths or case.models or case.remaining)]:
        raise MissingInputError("is no case, and nothing is stored under that name", unknown[0])

    to_go = {path for case in cases for path in case.paths}
    changed = [] if settings.dry_run else [path for case in cases for path in case.remove()]
    changed = [path for path in dict.fromkeys(changed) if path.exists()]
    return {
        case.name: Forgotten(
            [path for path in case.paths if path not in changed],
            [path for path in changed if path in (*case.paths, *case.shared_files)],
            case.models,
            [path for path in case.remaining if path not in to_go],
        )
        for case in cases
    }
