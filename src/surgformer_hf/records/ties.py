"""Which recording each set of labels was made for, and with which phases. A project notes that in its own folder.

Names are kept as digests, so the file names nobody.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..cases.case import Case, label_key
from ..errors import InputError, explain_writing
from ..outside import Stretches
from ..storage.files import digest, read_versioned_json, write_json
from ..storage.identity import Identity, end_of
from ..storage.locks import file_lock
from ..storage.output_folder import HIDDEN_FOLDER

FORMAT_VERSION = 1


class LabelsId(NamedTuple):
    """What tells one set of labels from another.

    Attributes:
        name: The `label_key` of the name that they give their video.
        file: The `file_key` of their file.
        checksum: Of that file's content. It is empty for the app's tables, whose versions say what they were made for.
    """

    name: str
    file: str
    checksum: str


class Tie(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    Attributes:
        labels: Their `file` is emptied once it has been seen to be gone.
        recording: Its identity.
        end: The size of its last file and a hash of the last bytes, by which a copy that went on is recognised.
        seconds: Its true length, so that a project which is copied to another machine needs no scan.
        phases: Those that the person chose among, under every name that they have had since.
        confirmed_gaps: The stretches that the labels leave out, and that a person confirmed to have no phase.
        began_as: The sample that the recording had while it was being copied, if the app saved labels for it then.
    """

    labels: LabelsId
    recording: str
    end: tuple[int, str] | None
    seconds: int
    phases: tuple[str, ...]
    is_cut_off: bool = False
    confirmed_gaps: Stretches = ()
    began_as: str | None = None

    def is_to(self, identity: Identity) -> bool:
        return identity.matches(self.recording)

    def is_to_start_of(self, case: Case) -> bool:
        """Whether the recording was still being copied when the tie was made."""
        last = case.files[-1]
        if not (self.end and last.is_file()):
            return False
        size = last.stat().st_size
        was_filled_in = self.is_cut_off and size == self.end[0]  # Some programs give a file its whole size at once.
        return was_filled_in or (size > self.end[0] and end_of(last, self.end[0]) == self.end)


def file_key(path: Path, labels: Path) -> str:
    return digest(path.relative_to(labels).as_posix())


class Ties:
    """A project's ties. Without a project there are none, and none are kept."""

    def __init__(self, project: Path | None) -> None:
        self._path = None if project is None else project / HIDDEN_FOLDER / "ties.json"
        self._by_name: dict[str, list[Tie]] = defaultdict(list)
        self._by_sample: dict[str, list[Tie]] = defaultdict(list)
        self._changes: list[tuple[Tie | None, Tie | None]] = []
        for tie in self._read():
            self._index(tie)

    def __iter__(self) -> Iterator[Tie]:
        return iter([tie for ties in self._by_name.values() for tie in ties])

    def named(self, name: str) -> list[Tie]:
        """The ties of the labels that call their video so."""
        return list(self._by_name.get(label_key(name), ()))

    def to_recording(self, identity: Identity) -> list[Tie]:
        return [tie for tie in self._by_sample.get(identity.sample, ()) if tie.is_to(identity)]

    def of(self, labels: LabelsId, identity: Identity) -> Tie | None:
        """The tie of these labels: one to this recording if there is any, and else one to another."""
        # A label file that was renamed together with its recording is known by its content.
        for tie in self.to_recording(identity):
            if tie.labels.name == labels.name or (labels.checksum and tie.labels.checksum == labels.checksum):
                return tie
        for tie in self._by_name.get(labels.name, ()):
            if tie.labels.file == labels.file or (labels.checksum and tie.labels.checksum == labels.checksum):
                return tie
        return None

    def put(self, tie: Tie) -> None:
        """Note a tie, in place of the one that these labels had."""
        same_name = self._by_name.get(tie.labels.name, [])
        if self._path is None or tie in same_name:
            return
        identity = Identity(tie.recording)
        for old in list(same_name):
            if old.labels.file == tie.labels.file or (not old.labels.file and old.is_to(identity)):
                self._change(old, None)
        self._change(None, tie)

    def note_content(self, tie: Tie, checksum: str) -> None:
        """Keep up with an edit of a team's file, so that it follows its recording even while it has a fault."""
        if checksum != tie.labels.checksum:
            self._change(tie, msgspec.structs.replace(tie, labels=tie.labels._replace(checksum=checksum)))

    def keep_files(self, files: Collection[str]) -> None:
        """Mark the ties of all other files as gone, so that new labels may take their names."""
        for tie in self:
            if tie.labels.file and tie.labels.file not in files:
                self._change(tie, msgspec.structs.replace(tie, labels=tie.labels._replace(file="")))

    def remove(self, samples: Collection[str], names: Collection[str]) -> bool:
        """Drop the ties to those recordings and of the labels with those names, and say whether there were any."""
        keys = set(map(label_key, names))
        found = [tie for tie in self if Identity(tie.recording).sample in samples or tie.labels.name in keys]
        for tie in found:
            self._change(tie, None)
        return bool(found)

    def save(self) -> None:
        """Write the changes, over whatever another process has noted meanwhile."""
        if self._path is None or not self._changes:
            return
        with self._locked(self._path):
            ties = dict.fromkeys(self._read())
            for old, new in self._changes:
                if old:
                    ties.pop(old, None)
                if new:
                    ties[new] = None
            write_json(self._path, {"format_version": FORMAT_VERSION, "ties": msgspec.to_builtins(list(ties))})
        self._changes.clear()

    def _change(self, old: Tie | None, new: Tie | None) -> None:
        self._changes.append((old, new))
        if old:
            self._by_name[old.labels.name].remove(old)
            self._by_sample[Identity(old.recording).sample].remove(old)
        if new:
            self._index(new)

    def _index(self, tie: Tie) -> None:
        self._by_name[tie.labels.name].append(tie)
        self._by_sample[Identity(tie.recording).sample].append(tie)

    def _read(self) -> list[Tie]:
        if self._path is None or not self._path.is_file():
            return []
        try:
            return msgspec.convert(read_versioned_json(self._path, FORMAT_VERSION).get("ties"), list[Tie])
        except msgspec.ValidationError as error:
            remedy = "restore it, or delete it to tie all labels to the recordings that have their names today"
            raise InputError(f"is damaged ({error}); {remedy}", self._path) from None

    @staticmethod
    @contextmanager
    def _locked(path: Path) -> Iterator[None]:
        with explain_writing(path.parent):
            path.parent.mkdir(exist_ok=True)
            with file_lock(path.with_suffix(".lock")):
                yield
