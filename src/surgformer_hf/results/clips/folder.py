"""A folder of clips: which stretches it gets, what they are called, and which earlier ones they supersede."""

import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from ... import progress
from ...cases.joined_video import JoinedVideo
from ...errors import FullDiskError, InputError, listed, setting_name
from ...labels.names import name_key
from ...storage.files import digest
from ...storage.identity import sample_of
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED, Segment, Timeline, runs_of
from .encoding import Mask, write_clip
from .key import key_path, read_key, write_key
from .sources import TimedCase

CODE = re.compile(r"case-[0-9a-f]{6}(?=_)")
"""A case's neutral name. It is drawn at random, so that not even the cases' order shows."""
# With the times, a name must fit the 255 bytes that file systems allow.
_PHASE_BYTES, _CASE_BYTES = 60, 140


@dataclass(frozen=True)
class ClipOptions:
    """
    Attributes:
        min_seconds: Shorter stretches are left out.
        margin: The seconds to add before and after, as far as the labels go.
        names: Whether clips are named after their cases.
    """

    phases: Sequence[str]
    min_seconds: float = 0
    margin: int = 0
    masks: Sequence[Mask] = ()
    names: bool = False

    def __post_init__(self) -> None:
        if not (self.margin >= 0 and self.min_seconds >= 0):
            raise InputError(f"{setting_name('margin')} and {setting_name('min_seconds')} must be 0 or more")
        if any(min(mask.x, mask.y) < 0 or min(mask.width, mask.height) < 1 for mask in self.masks):
            raise InputError(f"{setting_name('mask')} takes X and Y from 0, and a width and a height from 1")


def cut_clips(cases: Sequence[TimedCase], output: Path, options: ClipOptions) -> int:
    """Return how many cases failed. One that does stops no other."""
    known = list(dict.fromkeys(phase for timed in cases for phase in timed.timeline.phase_names))
    for phase in options.phases:
        if cases and name_key(phase) not in map(name_key, known):
            raise InputError(f"there is no phase {phase!r}; the phases are {', '.join(known)}")
    failures = 0
    with OutputFolder(output) as folder:
        clips = _ClipFolder(folder, options)
        for timed in cases:
            try:
                clips.update(timed)
            except (FullDiskError, BrokenPipeError):
                raise
            except (ValueError, OSError) as error:
                progress.failed(error)
                failures += 1
        clips.finish()
    return failures


def stretches_of(timeline: Timeline, phase: str, shortest: float, margin: int) -> list[Segment]:
    """Those that last `shortest` or more, each widened by `margin`. Unlabelled time may show faces, and stops it.

    >>> import numpy as np
    >>> stretches_of(Timeline(np.array([0, 0, 0, 1, 1, 0, -1, 0]), ("Access", "Repair")), "Repair", 0, margin=2)
    [Segment(start=1.0, end=6.0, phase='Repair')]
    """
    labelled = [(start, end) for start, end, is_labelled in runs_of(timeline.phase_ids != UNLABELLED) if is_labelled]
    stretches = []
    for start, end, name in timeline.segments:
        if name_key(name) == name_key(phase) and end - start >= shortest:
            first, last = next((first, last) for first, last in labelled if first <= start < last)
            stretches.append(Segment(max(start - margin, float(first)), min(end + margin, float(last)), name))
    return stretches


def clip_name(stem: str, stretch: Segment, is_predicted: bool) -> str:
    """
    >>> clip_name("2024/case01", Segment(725, 850, "Clip/cut"), is_predicted=True)
    '2024/case01_Clip-cut_00h12m05s-00h14m10s_predicted.mp4'
    """
    path = PurePosixPath(stem)
    start, end = (f"{time // 3600:02.0f}h{time % 3600 // 60:02.0f}m{time % 60:02.0f}s" for time in stretch[:2])
    name = f"{_shortened(path.name, _CASE_BYTES)}_{_slug(stretch.phase)}_{start}-{end}"
    return path.with_name(f"{name}_predicted.mp4" if is_predicted else f"{name}.mp4").as_posix()


class _ClipFolder:
    """In the ledger, a clip's owner is its recording's identity and its masks."""

    def __init__(self, folder: OutputFolder, options: ClipOptions) -> None:
        self._folder, self._options = folder, options
        self._key = read_key(folder.path)
        self._earlier = defaultdict(list)
        for name in folder.names():
            if name.endswith(".mp4"):
                self._earlier[sample_of(folder.owner_of(name) or "")].append(name)
        self._current: set[str] = set()
        self._lacking: dict[str, list[str]] = defaultdict(list)

    def update(self, timed: TimedCase) -> None:
        case, folder, options = timed.case, self._folder, self._options
        case.check()
        if case.is_pictures:
            raise InputError("is a folder of pictures, and a clip needs the video", case.files[0])
        stretches = self._stretches(timed)
        owner = f"{case.identity()} {digest(sorted(options.masks))}"
        earlier = [name for name in self._earlier[sample_of(owner)] if name not in self._current]
        stem = case.name if options.names or not stretches else self._code_for(case.name, earlier)
        clips = {clip_name(stem, stretch, timed.is_predicted): stretch for stretch in stretches}

        for name in earlier:
            own = folder.owner_of(name) or ""
            # Of other phases, only those are superseded that show the recording as it was before an edit.
            is_superseded = self._is_of_wanted_phase(name, timed) or not case.is_recording(own.partition(" ")[0])
            if is_superseded and not (name in clips and own == owner) and folder.remove([name], own):
                progress.note(f"{folder.path / name}: is out of date, but someone changed it, so it is kept")
        folder.check(clips, owner)
        video = cache(lambda: JoinedVideo(case.files))
        for name, stretch in clips.items():
            if not folder.owns(name, owner):
                with folder.writing(owner) as draft:
                    write_clip(draft / name, video(), stretch, options.masks)
            self._current.add(name)
            progress.say(str(folder.path / name))

    def finish(self) -> None:
        length = f" of {self._options.min_seconds:g} s or more" if self._options.min_seconds else ""
        for phase, names in self._lacking.items():
            progress.note(f"{listed(names)}: {'have' if names[1:] else 'has'} no {phase}{length}")
        used = {found[0] for name in self._folder.names() if (found := CODE.match(name))}
        if (key := {code: name for code, name in self._key.items() if code in used}) != self._key:
            write_key(self._folder.path, key)
        if key:
            progress.note(f"{key_path(self._folder.path)} says which case each clip is from; do not pass it on")

    def _stretches(self, timed: TimedCase) -> list[Segment]:
        stretches = []
        for phase in self._options.phases:
            stretches += (found := stretches_of(timed.timeline, phase, self._options.min_seconds, self._options.margin))
            if not found:
                self._lacking[phase].append(timed.case.name)
        return stretches

    def _is_of_wanted_phase(self, name: str, timed: TimedCase) -> bool:
        wanted = set(map(name_key, self._options.phases))
        spellings = [*self._options.phases, *(own for own in timed.timeline.phase_names if name_key(own) in wanted)]
        return any(re.search(rf"_{re.escape(_slug(phase))}_\d\dh\d\dm\d\ds-", name) for phase in spellings)

    def _code_for(self, case_name: str, earlier: Sequence[str]) -> str:
        """The key is written before the clips, so that no clip is ever without its entry."""
        code = next((found[0] for name in earlier if (found := CODE.match(name))), None)
        while not code or (code in self._key and not any(name.startswith(code) for name in earlier)):
            code = f"case-{secrets.token_hex(3)}"
        if self._key.get(code) != case_name:
            write_key(self._folder.path, self._key | {code: case_name})
            self._key[code] = case_name
        return code


def _slug(phase: str) -> str:
    return _shortened(re.sub(r"[\W_]+", "-", phase).strip("-") or "phase", _PHASE_BYTES)


def _shortened(text: str, most_bytes: int) -> str:
    if len(encoded := text.encode(errors="surrogateescape")) <= most_bytes:
        return text
    return f"{encoded[: most_bytes - 7].decode(errors='ignore')}-{digest(text)[:6]}"
