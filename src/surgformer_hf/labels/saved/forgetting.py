"""Removing all that the app has saved of a case, for a patient who withdraws consent."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...errors import explain_writing
from ...storage.identity import same_recording
from ...storage.output_folder import OutputFolder
from .folder_settings import Settings
from .versions import HIDDEN_FOLDER, Versions, originals_of, saved_names


def saved_label_files(labels: Path, names: Iterable[str], recordings: Iterable[str] = ()) -> list[Path]:
    """The files that `forget_saved_labels` deletes."""
    return [
        path
        for name in _names_of(labels, names, recordings)
        for path in (*Versions(labels, name).paths(), *originals_of(labels, name))
    ]


def forget_saved_labels(folder: OutputFolder, names: Iterable[str], recordings: Iterable[str] = ()) -> list[Path]:
    """Delete the versions and copies under these names or for these recordings, and return their paths.

    The visible tables are a person's work, and stay.

    Args:
        folder: That of the labels, entered.
    """
    names = _names_of(folder.path, names, recordings)
    files = saved_label_files(folder.path, names)
    with explain_writing(folder.path):
        for path in files:
            path.unlink()
            _remove_empty_parents(path, folder.path)
    folder.disown(f"{name}.csv" for name in names)
    settings = Settings.read(folder.path)
    if any(name in settings.joined for name in names):
        joined = {name: files for name, files in settings.joined.items() if name not in names}
        replace(settings, joined=joined).write(folder.path)
    return files


def _names_of(labels: Path, names: Iterable[str], recordings: Iterable[str]) -> list[str]:
    """With the names under which one of the recordings was last labelled, as before it was renamed."""
    found, recordings = set(names), list(recordings)
    for name in saved_names(labels) if recordings else ():
        version = next(Versions(labels, name).newest_first(), None)
        if version and any(same_recording(version.recording, recording) for recording in recordings):
            found.add(name)
    return sorted(found)


def _remove_empty_parents(path: Path, labels: Path) -> None:
    """A folder that is left empty may bear a patient's name."""
    with suppress(OSError):
        for parent in path.parents:
            if parent in (labels, labels / HIDDEN_FOLDER):
                return
            parent.rmdir()
