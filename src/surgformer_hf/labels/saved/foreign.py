"""The label files in a folder that the app did not write, such as a team's own, read as `train` reads them."""

from collections.abc import Callable, Collection, Container
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..annotations import Annotation, find_annotation_files, read_annotations
from ..names import video_key
from ..options import ReadOptions
from ..presets import Preset


class Listing(NamedTuple):
    named: dict[str, dict[Path, str]]
    """By video key, the files that are named after that video."""
    others: dict[Path, str]
    """Any of these may be a sheet that covers many videos."""
    ours: Container[Path] = ()

    def has_foreign(self, key: str) -> bool:
        return bool(self.others) or any(path not in self.ours for path in self.named.get(key, ()))


class LabelFiles:
    """Each file is read once, and again when it changes."""

    def __init__(self, source: Path, preset: Preset, options: ReadOptions) -> None:
        self.source, self._preset, self._options = source, preset, options
        self._known: dict[Path, tuple[tuple[int, ...], dict[str, Annotation] | Exception]] = {}

    def list(self, keys: Container[str], ours: Container[Path] = ()) -> Listing:
        listing = Listing({}, {}, ours)
        for path, name in files_in(self.source).items():
            if (key := video_key(name)) in keys:
                listing.named.setdefault(key, {})[path] = name
            elif path not in ours:
                listing.others[path] = name
        return listing

    def find(
        self, key: str, listing: Listing, keys: Collection[str], seconds_of: Callable[[str], float | None]
    ) -> Annotation | None:
        """One video's labels. Raises if a file for it cannot be read."""
        files = listing.named.get(key, {}) | listing.others
        read = {path: self._read(path, name, keys, seconds_of) for path, name in files.items()}
        holding = {path: files[path] for path, annotations in read.items() if key in annotations}
        if len(holding) > 1:  # Which of them counts is for the shared reader to say.
            return read_annotations(holding, self._preset, self._options, seconds_of, {key})[key]
        return next((read[path][key] for path in holding), None)

    def _read(
        self, path: Path, name: str, keys: Collection[str], seconds_of: Callable[[str], float | None]
    ) -> dict[str, Annotation]:
        stamp = (*stamp_of(path), len(keys))
        if path not in self._known or self._known[path][0] != stamp:
            try:
                annotations = read_annotations({path: name}, self._preset, self._options, seconds_of, keys, True)
                if any(annotation.is_prediction for annotation in annotations.values()):
                    raise InputError("is a prediction, not a person's labels; keep results in another folder", path)
                self._known[path] = stamp, annotations
            except (ValueError, OSError) as error:
                self._known[path] = stamp, error
        if isinstance(outcome := self._known[path][1], Exception):
            raise outcome.with_traceback(None)
        return outcome


def files_in(source: Path) -> dict[Path, str]:
    """As `find_annotation_files`, but a folder may have none yet."""
    try:
        return find_annotation_files(source) if source.exists() else {}
    except ValueError:
        return {}


def stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size
