"""Cases without a recording: the labelled files that `surgformer features` wrote at another site."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from ... import progress
from ...cases.operations import operation_keys
from ...errors import InputError, MissingInputError, listed, setting_name
from ...labels.annotations import errors_together
from ...labels.names import name_key
from ...model.hmm import Ids
from ...prediction.batch.feature_files import FORMAT_VERSION, SUFFIX
from ...runtime.predictor import Floats
from ...storage.files import digest, visible_files
from ...storage.identity import sample_of
from ...timeline import UNLABELLED, Timeline
from .fitting import Example

_AGAIN = "have it written again with `surgformer features`"


class _Header(msgspec.Struct):
    """A file's metadata. Lists are JSON, as safetensors holds only text. Release 0.3 wrote none of the last three."""

    format_version: int
    encoder: str
    dtype: str
    recording: str
    phases: str = "[]"
    is_testable: bool = True
    unknown_phases: str = "[]"
    file_samples: str = "[]"


@dataclass(frozen=True, eq=False)
class FeatureFile:
    """
    Attributes:
        labels: For each step, an id among our phases, or -1.
        step_seconds: Between its features.
        identities: The sampled identities of its recording, and of that one's files.
        operation: What it shares with the other files of its operation.
    """

    path: Path
    labels: Ids
    has_picture: NDArray[np.bool_]
    step_seconds: int
    identities: frozenset[str]
    operation: str
    unknown_phases: tuple[int, ...]
    header: _Header

    @classmethod
    def read(cls, path: Path, phases: Sequence[str], operation: str) -> Self | None:
        """Read all but the features. None if it has no labels."""
        try:
            with safe_open(path, "np") as file:
                header = msgspec.convert(file.metadata() or {}, _Header, strict=False)
                if header.format_version > FORMAT_VERSION:
                    raise InputError(f"has format version {header.format_version}: upgrade surgformer-hf", path)
                if "labels" not in file.keys():  # noqa: SIM118  It is no mapping.
                    return None
                labels, times, has_picture = map(file.get_tensor, ("labels", "times", "has_picture"))
                steps, _ = file.get_slice("features").get_shape()
            lists = (header.phases, header.unknown_phases, header.file_samples)
            their_phases, unknown, samples = (msgspec.convert(json.loads(text), list[str]) for text in lists)
        except InputError:
            raise
        except (OSError, SafetensorError, ValueError) as error:
            raise InputError(f"is damaged, or is no file of features ({error}); {_AGAIN}", path) from error
        is_a_row_a_step = labels.shape == times.shape == has_picture.shape == (steps,)
        if not is_a_row_a_step or not np.isin(labels, range(UNLABELLED, len(their_phases))).all():
            raise InputError(f"is damaged: its labels do not fit its features; {_AGAIN}", path)
        if steps < 2 or (labels == UNLABELLED).all():
            return None
        if times[1] < 1 or not np.array_equal(times, np.arange(steps) * np.round(times[1])):
            raise InputError(f"is damaged: its times are not evenly spaced seconds from 0; {_AGAIN}", path)
        our_id = _our_ids(their_phases, phases, path)
        return cls(
            path,
            np.array([*our_id.values(), UNLABELLED])[labels.astype(np.int64)],
            has_picture.astype(bool),
            int(times[1]),
            frozenset({sample_of(header.recording), *samples}),
            operation,
            tuple(our_id[phase] for phase in unknown if phase in our_id),
            header,
        )

    def timeline(self, phases: Sequence[str]) -> Timeline:
        return Timeline(self.labels.repeat(self.step_seconds), tuple(phases))

    def is_from(self, network_fingerprint: str) -> bool:
        """Whether that network made it, in whichever precision."""
        return self.header.encoder == digest(network_fingerprint, self.header.dtype, self.step_seconds)

    def example(self, step_seconds: int, is_testable: bool) -> Example:
        steps = np.arange(0, len(self.labels), step_seconds // self.step_seconds)
        steps = steps[self.has_picture[steps]]
        labels = self.labels[steps]
        testing = labels if is_testable and self.header.is_testable else None
        return Example(lambda: self._features()[steps], labels, self.operation, testing, self.unknown_phases)

    def _features(self) -> Floats:
        with safe_open(self.path, "np") as file:
            features = file.get_tensor("features").astype(np.float32, copy=False)
        if not (np.isfinite(features).all() and features.any(axis=1).all()):
            raise InputError(f"is damaged: some of its features are blank, or not numbers; {_AGAIN}", self.path)
        return features


def read_feature_files(places: Sequence[Path], phases: Sequence[str]) -> list[FeatureFile]:
    """Read the labelled files among these, and in or below these folders. One error names all that are unfit."""
    files: list[FeatureFile] = []
    errors: list[InputError] = []
    unlabelled = []
    for number, place in enumerate(place.expanduser() for place in places):
        if not place.exists():
            raise MissingInputError(f"no such file or folder, which {setting_name('feature_files')} names", place)
        paths = visible_files(place, frozenset({SUFFIX})) if place.is_dir() else [place]
        names = [path.relative_to(place.parent).with_suffix("").as_posix() for path in paths]
        operations, count = operation_keys(names), len(files) + len(errors)
        for path, name in zip(paths, names, strict=True):
            try:
                # No case's name begins with a slash, and two sites may each have an op1.
                if file := FeatureFile.read(path, phases, f"/{number}/{operations[name]}"):
                    files.append(file)
                else:
                    unlabelled.append(name)
            except InputError as error:
                errors.append(error)
        if len(files) + len(errors) == count:
            errors.append(InputError("holds no features with labels; write them where the labels are", place))
    if errors:
        raise errors_together(errors)
    if unlabelled:
        progress.note(f"feature files without labels are left out: {listed(unlabelled)}")
    return files


def without_repeats(files: Sequence[FeatureFile], ours: Collection[str]) -> list[FeatureFile]:
    """Leave out the files of recordings that are among `ours`, which may be for testing, or that came before."""
    known, kept = set(ours), []
    for file in files:
        if known.isdisjoint(file.identities):
            kept.append(file)
        known |= file.identities
    if repeats := [file.path.name for file in files if file not in kept]:
        progress.note(f"feature files of recordings that are here already are left out: {listed(repeats)}")
    return kept


def _our_ids(theirs: Sequence[str], ours: Sequence[str], path: Path) -> dict[str, int]:
    """By each of their phases, in their order. The order and the case of letters may differ between sites."""
    id_of = {name_key(phase): index for index, phase in enumerate(ours)}
    if sorted(map(name_key, theirs)) != sorted(id_of):
        raise InputError(
            f"has other phases ({listed(theirs, 20)}, not {listed(ours, 20)}); both sites need the same", path
        )
    return {phase: id_of[name_key(phase)] for phase in theirs}
