"""`STEM.json`: all that is stored of one case's prediction, but for the probabilities, which `STEM.csv` holds.

Each field that a release has added has a default, so every earlier result opens.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import __version__
from .errors import InputError
from .storage.files import write_text
from .storage.identity import end_of, recording_identity, sampled_identity
from .timeline import UNLABELLED, Timeline

FORMAT = "surgformer-prediction"
FORMAT_VERSION = 1
MARK = rf'"format"\s*:\s*"{FORMAT}"'
"""The pattern that tells our JSON from any other program's."""

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
WholeSeconds = Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]


class UnfinishedError(InputError):
    """The run was stopped while it replaced this case's files, so they may not belong together."""


class StoredRecording(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    Attributes:
        files: Their names, without folders, or the pseudonyms for those.
        content: The recording's identity. Compare it with `same_recording`.
        parts: The sampled identity of each file, where there are several.
        end: The size of the last file and a hash of its last bytes, by which a copy that went on is recognised.
    """

    files: tuple[str, ...]
    content: str
    parts: tuple[str, ...] = ()
    end: tuple[int, str] | None = None

    @classmethod
    def of(cls, files: Sequence[Path], names: Sequence[str] = ()) -> Self:
        """`names` stand in for those of the files, where a pseudonym hides them."""
        parts = tuple(map(sampled_identity, files)) if len(files) > 1 else ()
        end = end_of(files[-1], files[-1].stat().st_size) if files[-1].is_file() else None
        return cls(tuple(names or (path.name for path in files)), recording_identity(files), parts, end)

    def is_start_of(self, files: Sequence[Path], names: Sequence[str]) -> bool:
        """Whether these files are the same recording, of which more has been copied or recorded since."""
        if not self.end or self.files != tuple(names[: len(self.files)]):
            return False
        last = files[len(self.files) - 1]
        return last.is_file() and end_of(last, self.end[0]) == self.end


class StoredModel(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    Attributes:
        name: Its folder's last part, or its name on the Hub.
        fingerprint: The model's id, which changes with anything in it that changes a prediction.
        labels_digest: Of the labels that it was trained on.
        has_seen_recording: Whether it was trained or chosen on this recording.
        lacks_training_record: Whether its weights do not say what they were trained on, so that this cannot be known.
    """

    name: str
    fingerprint: str | None = None
    labels_digest: str | None = None
    has_seen_recording: bool = False
    lacks_training_record: bool = False


class StoredSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What was asked of the model, and then how its answers were to be written down."""

    num_frames: int | None = None
    frame_interval: int | None = None
    dtype: str | None = None
    is_rounded_on_request: bool = False
    """Whether the user named that precision, and it is less than float32."""
    fast: dict[str, int | float] | None = None
    smoothing_weight: float | None = None
    picture_times: str | None = None
    """For a folder of pictures, a digest of the seconds at which they were taken to stand."""
    seed: int | None = None
    operation: str | None = None
    """In cross-validation, the pattern that grouped the videos."""
    recipe: str | None = None
    """A digest of the training settings, without the seed."""
    reference: str | None = None
    """A digest of the labels that the page shows."""
    formats: tuple[str, ...] = ()
    thumbnails: bool = False
    keep_outside: bool = False
    """Whether those may show what is outside the body."""
    outside_marks: str | None = None
    """A digest of the stretches that a person kept them out of."""
    outside_finder: str | None = None
    """A digest of what the finder of those stretches had been taught. None if nothing looked for them."""
    challenge_fps: float = 25.0


class StoredSegment(msgspec.Struct, frozen=True):
    start: Seconds
    end: Seconds
    phase: str


class StoredPrediction(msgspec.Struct, frozen=True, kw_only=True):
    """It has no date and no path, so the same work always gives the same bytes.

    Attributes:
        source: None where the recording is known only by the result's name.
        outputs: The suffixes of the files beside the JSON.
        delay: As in `Timeline`, like `uses_later_frames` and `unfamiliar`.
        incomplete: Whether the recording is cut off, so that its durations are not the operation's.
        joints: The times at which a file's clock jumps, so that time may be missing there.
        missing_phases: The usual phases that are absent or far too short, each with its least seconds in training.
        outside: Where the scope is outside the body. None, and absent from the file, where nothing has looked or
            could tell.
        durations: The seconds in each phase.
        confidence: The mean probability of the chosen phase.
        computed_seconds: Those at which the model was run, if not all.

    >>> stored = StoredPrediction.of(Timeline(np.array([0, 0, 1]), ("Access", "Repair")), StoredModel("ours"))
    >>> StoredPrediction.parse(stored.to_json(), Path("case.json")).timeline().durations
    {'Access': 2.0, 'Repair': 1.0}
    """

    package_version: str | None = None
    source: StoredRecording | None = None
    model: StoredModel
    settings: StoredSettings
    outputs: tuple[str, ...] = (".csv",)
    uses_later_frames: bool
    delay: int = 0
    unfamiliar: bool | None = None
    incomplete: bool = False
    joints: tuple[Seconds, ...] = ()
    missing_phases: dict[str, int] = {}
    outside: tuple[tuple[WholeSeconds, WholeSeconds], ...] | None = None
    duration: Seconds
    phases: tuple[str, ...]
    durations: dict[str, Seconds]
    segments: tuple[StoredSegment, ...]
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    computed_seconds: tuple[int, ...] | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if strays := {segment.phase for segment in self.segments}.difference(self.phases):
            raise ValueError(f"a segment has the phase {min(strays)!r}, which is not among its phases")

    @classmethod
    def of(cls, timeline: Timeline, model: StoredModel, settings: StoredSettings | None = None, **further: Any) -> Self:
        """`further` are the fields that a timeline does not hold, such as `source`."""
        return cls(
            package_version=__version__,
            model=model,
            settings=settings or StoredSettings(),
            uses_later_frames=timeline.uses_later_frames,
            delay=timeline.delay,
            unfamiliar=timeline.unfamiliar,
            duration=timeline.duration,
            phases=timeline.phase_names,
            durations=timeline.durations,
            segments=tuple(StoredSegment(*segment) for segment in timeline.segments),
            confidence=_mean_confidence(timeline),
            computed_seconds=msgspec.UNSET if timeline.computed is None else _true_at(timeline.computed),
            **further,
        )

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if `path` is missing or some other program's. See `parse` for what is refused."""
        if not path.is_file() or not re.search(MARK.encode(), content := path.read_bytes()):
            return None
        return cls.parse(content, path)

    @classmethod
    def parse(cls, text: str | bytes, path: Path) -> Self:
        """One that is damaged, newer than this release or unfinished is an `InputError` that names `path`."""
        try:
            content = json.loads(text)  # msgspec's own parser refuses the escapes of a file's name that is not UTF-8.
            if (version := msgspec.convert(content, _Version).format_version) > FORMAT_VERSION:
                raise InputError(f"has format version {version}: upgrade surgformer-hf", path)
            if content.get("settings", {}) is None:
                raise UnfinishedError("is from a run of `surgformer predict` that did not finish; run it again", path)
            return msgspec.convert(content, cls)
        except (json.JSONDecodeError, UnicodeError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"is damaged ({error})", path) from error

    def to_json(self, finished: bool = True) -> str:
        """An unfinished one stands in for the true one while the files beside it are being replaced."""
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **msgspec.to_builtins(self)}
        if self.outside is None:
            del content["outside"]
        if not finished:
            content["settings"] = None
        return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def write(self, path: Path) -> None:
        """Into a draft of an `OutputFolder`."""
        write_text(path, self.to_json())

    @property
    def seconds(self) -> int:
        return round(self.duration)

    def timeline(self) -> Timeline:
        """A sample a second, without probabilities."""
        phase_ids, id_of = np.full(self.seconds, UNLABELLED), {name: index for index, name in enumerate(self.phases)}
        for segment in self.segments:
            phase_ids[round(segment.start) : round(segment.end)] = id_of[segment.phase]
        computed = None
        if self.computed_seconds is not msgspec.UNSET:
            computed = np.isin(np.arange(self.seconds), self.computed_seconds)
        return Timeline(
            phase_ids,
            self.phases,
            computed=computed,
            uses_later_frames=self.uses_later_frames,
            delay=self.delay,
            unfamiliar=self.unfamiliar,
        )


class _Version(msgspec.Struct):
    format_version: int


def _mean_confidence(timeline: Timeline) -> float | None:
    labelled = np.flatnonzero(timeline.phase_ids != UNLABELLED)
    if timeline.probabilities is None or not len(labelled):
        return None
    return round(float(timeline.probabilities[labelled, timeline.phase_ids[labelled]].mean(dtype=float)), 4)


def _true_at(flags: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(np.flatnonzero(flags).tolist())
