"""A folder of clips that is made to be passed on: which clips it gets, and what becomes of the earlier ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ... import progress
from ...cases.case import Case
from ...cases.joined_video import JoinedVideo
from ...errors import FullDiskError, InputError, counted, listed, setting_name
from ...labels.names import name_key
from ...migrations.clips import take_hashes_out
from ...outside import Stretches
from ...storage.files import digest
from ...storage.identity import sample_of
from ...storage.output_folder import OutputFolder
from ...timeline import Segment, Timeline
from .encoding import Mask, write_clip
from .key import ClipKey, KeyedCase
from .naming import CODE, WHOLE_OPERATION, clip_name, phase_in_names, stem_of, stretch_named, stretches_of
from .options import ClipOptions

_NOT_SCREENED = "not-screened"


class Screen(Protocol):
    """Says which seconds of one recording may not be shown. Either method may raise an `InputError`."""

    def state(self, start: float, end: float) -> str:
        """Changes whenever `hidden` would, and needs no decoding."""

    def hidden(self, start: float, end: float) -> Stretches: ...


class CaseToCut(NamedTuple):
    """
    Attributes:
        timeline: None for a case without phases, which can only be written whole.
        is_predicted: For each second, whether its phase is a model's.
        screen: None to show every second.
    """

    case: Case
    timeline: Timeline | None
    is_predicted: NDArray[np.bool_]
    screen: Screen | None


class Cut(NamedTuple):
    """
    Attributes:
        clips: Those that were asked for, whether they were written now or earlier.
        failures: Each has been reported already.
    """

    clips: list[Path]
    failures: list[Exception]


def cut_clips(cases: Sequence[CaseToCut], output: Path, options: ClipOptions) -> Cut:
    """Bring the folder up to date. A case that fails stops no other."""
    known = list(dict.fromkeys(name for each in cases if each.timeline for name in each.timeline.phase_names))
    for phase in options.phase:
        if known and name_key(phase) not in map(name_key, known):
            raise InputError(f"there is no phase {phase!r}; the phases are {', '.join(known)}")
    with OutputFolder(output) as folder:
        clips = _ClipFolder(folder, options)
        for each in cases:
            with clips.going_on_after_failure():
                clips.update(each)
        clips.mask_the_rest()
        clips.finish()
    return clips.cut


def code_of_clip(name: str, folder: OutputFolder) -> str | None:
    """The code of the case that a clip shows, whether or not it is in the file's name."""
    if making := _Making.parse(folder.owner_of(name) or ""):
        return making.code
    return found[0] if (found := CODE.match(name)) else None


def _rests_on_model(stretch: Segment, source: CaseToCut) -> bool:
    return stretch.phase != WHOLE_OPERATION and bool(source.is_predicted[int(stretch.start) : int(stretch.end)].any())


class _Making(NamedTuple):
    """How a clip was made. It is the clip's owner in the ledger, which travels with the folder and so names nobody.

    Attributes:
        masks: A digest of them.
        screening: The state of its case's `Screen`.
    """

    code: str
    masks: str
    screening: str

    @classmethod
    def parse(cls, owner: str) -> Self | None:
        parts = owner.split(" ")
        return cls(*parts) if len(parts) == len(cls._fields) and CODE.match(f"{parts[0]}_") else None

    @property
    def owner(self) -> str:
        return " ".join(self)


class _ClipFolder:
    def __init__(self, folder: OutputFolder, options: ClipOptions) -> None:
        self._folder, self._options = folder, options
        self._key = ClipKey.beside(folder.path)
        take_hashes_out(folder.path, self._move_hash_to_key)
        self._made = {name: making for name in folder.names() if (making := _Making.parse(folder.owner_of(name) or ""))}
        self._masks = self._masks_to_apply()
        self._masks_digest = digest(self._masks)
        self._codes_in_use: set[str] = set()
        self._lacking: dict[str, list[str]] = defaultdict(list)
        self.cut = Cut([], [])

    @contextmanager
    def going_on_after_failure(self) -> Iterator[None]:
        try:
            yield
        except (FullDiskError, BrokenPipeError):
            raise
        except (ValueError, OSError) as error:
            progress.failed(error)
            self.cut.failures.append(error)

    def update(self, source: CaseToCut) -> None:
        """Cut what is asked of one case, and make its other clips hide what these do."""
        case = source.case
        case.check()
        if case.is_pictures:
            raise InputError("is a folder of pictures, and a clip needs the video", case.files[0])
        code = self._code_of(case)
        stem = case.name if self._options.names else code
        asked = {clip_name(stem, each, _rests_on_model(each, source)): each for each in self._stretches(source)}
        others = self._remove_superseded(source, code, asked)
        if asked or others:  # The key is written before the clips, so that no clip is ever without its entry.
            self._key.cases[code] = KeyedCase(case.name, case.identity())
            self._key.save()

        video = cache(lambda: JoinedVideo(case.files))
        for name, stretch in asked.items():
            self._cut(name, stretch, code, source.screen, video)
            self.cut.clips.append(self._folder.path / name)
            progress.say(str(self._folder.path / name))
        for name in others:
            would_show_more = source.screen is None and self._made[name].screening != _NOT_SCREENED
            if not would_show_more and self._is_unchanged(name):
                self._cut(name, stretch_named(name), code, source.screen, video)

    def mask_the_rest(self) -> None:
        """Lay new masks over the clips that could not be cut again, as those whose recording is not at hand."""
        for name, making in list(self._made.items()):
            if making.masks == self._masks_digest:
                continue
            if self._is_unchanged(name):
                with self.going_on_after_failure():
                    clip = JoinedVideo(self._folder.path / name)
                    self._write(name, making._replace(masks=self._masks_digest), clip, Segment(0, clip.seconds + 1, ""))
            elif (self._folder.path / name).exists():
                progress.note(f"{self._folder.path / name}: lacks a mask, but someone changed it, so it is kept")

    def finish(self) -> None:
        length = f" of {self._options.min_seconds:g} s or more" if self._options.min_seconds else ""
        for phase, names in self._lacking.items():
            progress.note(f"{listed(names)}: {'have' if names[1:] else 'has'} no {phase}{length}")
        unscreened = [name for name, making in self._made.items() if making.screening == _NOT_SCREENED]
        if unscreened and not self._options.keep_outside:
            progress.note(f"cut earlier, and may still show what is outside the body: {listed(unscreened)}")
        used = {making.code for making in self._made.values()}
        self._key.cases = {code: case for code, case in self._key.cases.items() if code in used}
        if self._options.unmask or any(making.masks == self._masks_digest for making in self._made.values()):
            self._key.masks = self._masks
        self._key.save()
        if self._key.cases:
            progress.note(f"{self._key.path} says which case each clip is from; do not pass it on")

    def _move_hash_to_key(self, name: str, recording: str, masks: str) -> str:
        """The new owner of a clip from release 0.3."""
        known = (code for code, case in self._key.cases.items() if case.recording == recording)
        code = found[0] if (found := CODE.match(name)) else next(known, None) or self._key.new_code()
        case_name = self._key.cases[code].name if code in self._key.cases else stem_of(name)
        self._key.cases[code] = KeyedCase(case_name, recording)
        self._key.save()
        return _Making(code, masks, _NOT_SCREENED).owner

    def _masks_to_apply(self) -> tuple[Mask, ...]:
        given = {Mask(*numbers) for numbers in self._options.mask}
        if self._options.unmask:
            return tuple(sorted(given))
        if remembered := set(self._key.masks) - given:
            kept = counted(len(remembered), "mask from an earlier run stays", "masks from earlier runs stay")
            progress.note(f"{kept} on; {setting_name('unmask')} would end that")
        has_masked_clips = any(making.masks != digest([]) for making in self._made.values())
        if has_masked_clips and not (given or remembered):
            cause = f"its clips have a mask that {self._key.path.name} does not record"
            remedy = f"give it again with {setting_name('mask')}, or take it off with {setting_name('unmask')}"
            raise InputError(f"{cause}; {remedy}", self._folder.path)
        return tuple(sorted(given | remembered))

    def _stretches(self, source: CaseToCut) -> list[Segment]:
        options = self._options
        stretches = [Segment(0, source.case.seconds(), WHOLE_OPERATION)] if options.whole else []
        if source.timeline is None:
            return stretches
        for phase in options.phase:
            stretches += (found := stretches_of(source.timeline, phase, options.min_seconds, options.margin))
            if not found:
                self._lacking[phase].append(source.case.name)
        return stretches

    def _code_of(self, case: Case) -> str:
        """The one that its recording had before, under any name and before any retouching, or else a new one."""
        sample = sample_of(case.identity())
        free = {code: keyed for code, keyed in self._key.cases.items() if code not in self._codes_in_use}
        earlier = [code for code, keyed in free.items() if sample_of(keyed.recording) == sample]
        code = max(earlier, key=lambda code: free[code].name == case.name) if earlier else self._key.new_code()
        self._codes_in_use.add(code)
        return code

    def _remove_superseded(self, source: CaseToCut, code: str, asked: dict[str, Segment]) -> list[str]:
        """Return the case's earlier clips that stay though they are not asked for, being of other phases."""
        was_retouched = code in self._key.cases and not source.case.is_recording(self._key.cases[code].recording)
        wanted = set(map(name_key, self._options.phase))
        phases = [name for name in source.timeline.phase_names if name_key(name) in wanted] if source.timeline else []
        recut = {*map(phase_in_names, [*phases, *self._options.phase, *[WHOLE_OPERATION] * self._options.whole])}
        others = []
        for name in [name for name, making in self._made.items() if making.code == code]:
            is_gone = not (self._folder.path / name).exists()
            if was_retouched or is_gone or (name not in asked and stretch_named(name).phase in recut):
                if self._folder.remove([name], self._made[name].owner):
                    progress.note(f"{self._folder.path / name}: is out of date, but someone changed it, so it is kept")
                else:
                    del self._made[name]
            elif name not in asked:
                others.append(name)
        return others

    def _cut(
        self, name: str, stretch: Segment, code: str, screen: Screen | None, video: Callable[[], JoinedVideo]
    ) -> None:
        start, end, _ = stretch
        making = _Making(code, self._masks_digest, screen.state(start, end) if screen else _NOT_SCREENED)
        earlier = self._made.get(name)
        is_another_case = earlier is not None and earlier.code != code and earlier.code in self._key.cases
        if earlier:  # A file that the ledger has lost is taken over later, if the very same bytes are written.
            self._folder.check([name], making.owner if is_another_case else earlier.owner)
        if earlier == making and (self._folder.path / name).exists():
            return
        hidden = screen.hidden(start, end) if screen else ()
        if earlier == making._replace(screening=_NOT_SCREENED) and not hidden:  # The same pictures would be written.
            self._folder.adopt([name], making.owner)
            self._made[name] = making
        else:
            self._write(name, making, video(), stretch, hidden)

    def _write(self, name: str, making: _Making, video: JoinedVideo, stretch: Segment, hidden: Stretches = ()) -> None:
        with self._folder.writing(making.owner) as draft:
            write_clip(draft / name, video, stretch, self._masks, hidden)
            self._key.masks = self._masks  # Only now are they known to fit.
            self._key.save()
            if name in self._made:
                self._folder.remove([name], self._made[name].owner)
        self._made[name] = making

    def _is_unchanged(self, name: str) -> bool:
        return self._folder.owns(name, self._made[name].owner)
