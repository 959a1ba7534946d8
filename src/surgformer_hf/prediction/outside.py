"""Finding where the scope is outside the body, from an image encoder's features. It needs no labels and no training.

Most of an operation looks alike, and the room does not. So a step is marked if its feature is far from the median of
its own recording's. Where people have marked other operations, a linear classifier that they taught has a say too.
"""

import os
import threading
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..cases.case import Case
from ..checkpoints.model_files import find_file
from ..errors import InputError
from ..outside import STEP_SECONDS, TAUGHT_FILE, OutsideMarks, Stretches, seconds_in, stretches_where
from ..runtime.feature_store import Features
from ..runtime.predictor import Floats, Predictor
from ..runtime.stored_encoder import NamedEncoder, StoredEncoder
from ..storage.files import read_versioned_json, write_json
from ..timeline import runs_of

DEFAULT_ENCODER = "facebook/dinov2-small"
FORMAT_VERSION = 1

# Distances from a recording's median feature, in multiples of their median. A stretch needs one step that is far,
# and runs on for as long as its steps are unusual.
_FAR, _UNUSUAL = 1.65, 1.4
_MOST_MARKED = 0.25
_RIDGE = 0.03
_MOST_INSIDE_STEPS = 500
"""Of one operation, to teach with."""

Flags = NDArray[np.bool_]


class Taught(msgspec.Struct, frozen=True):
    """A linear classifier over `_offsets`, which was fitted to give 1 outside the body and -1 inside."""

    weights: list[float]
    bias: float


class OutsideFinder:
    """Looks through recordings with a memory model's own features, or else with the default encoder's.

    Args:
        model: The folder or the name of the model that `predictor` is.
    """

    def __init__(
        self,
        model: str | None = None,
        predictor: Predictor | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._model, self._cache_dir, self._turn = model, cache_dir, threading.Lock()
        self._predictor = predictor if predictor and _sees_single_pictures(predictor) else None
        self._open_default = cache(self._try_default)

    @property
    def can_look(self) -> bool:
        return bool(self._predictor or self.default_encoder)

    @property
    def default_encoder(self) -> NamedEncoder | None:
        """None if it can be neither downloaded nor run here."""
        with self._turn:
            return self._open_default()

    def find(self, case: Case, features: Features | None = None) -> Stretches | None:
        """None where there is no encoder to look with, or where its features do not tell.

        Args:
            features: The predictor's, if they are at hand.
        """
        if self._predictor:
            features = features or StoredEncoder(self._predictor, self._cache_dir).features(case)
            step_seconds = self._predictor.settings.step_seconds
            return find_in_features(features.values, step_seconds, features.seconds, self._taught)
        if encoder := self.default_encoder:
            features = encoder.features(case)
            return find_in_features(features.values, STEP_SECONDS, features.seconds)
        return None

    @cached_property
    def _taught(self) -> Taught | None:
        if not (self._model and (path := find_file(self._model, TAUGHT_FILE))):
            return None
        try:
            return msgspec.convert(read_versioned_json(path, FORMAT_VERSION), Taught)
        except msgspec.ValidationError as error:
            raise InputError(f"is damaged ({error})", path) from error

    def _try_default(self) -> NamedEncoder | None:
        try:
            if find_file(DEFAULT_ENCODER, "config.json") is None:
                return None
            return NamedEncoder(DEFAULT_ENCODER, None, self._cache_dir, STEP_SECONDS, crop_margin=True)
        except (InputError, OSError, ImportError):
            return None


def find_in_features(
    features: Floats, step_seconds: int, seconds: int, taught: Taught | None = None
) -> Stretches | None:
    """The stretches, from a feature for each step; None if too much is unlike the rest to tell which is the body.

    The scope may have left just after one step and be back just before another, so a stretch reaches up to both.
    """
    offsets = _offsets(features)
    is_marked = _unlike_the_rest(offsets)
    if is_marked.mean() > _MOST_MARKED:
        return None
    if taught and len(taught.weights) == offsets.shape[1]:
        is_marked |= offsets @ np.array(taught.weights) + taught.bias > 0
    times = np.flatnonzero(is_marked) * step_seconds
    return stretches_where(seconds_in(zip(times - step_seconds + 1, times + step_seconds, strict=True), seconds))


def teach_outside(folder: Path, lessons: Iterable[tuple[Floats, int, OutsideMarks]]) -> None:
    """Write into a model's folder what people's marks teach, if they have marked anything as outside.

    Args:
        lessons: For each operation its features, the seconds between them, and the marks.
    """
    outside, inside = [], []
    for features, step_seconds, marks in lessons:
        if marks == OutsideMarks():
            continue
        offsets, seconds = _offsets(features), len(features) * step_seconds
        is_outside, is_cleared = (seconds_in(each, seconds)[::step_seconds] for each in (marks.outside, marks.inside))
        # What is unlike the rest and was not cleared, such as the inside of a port, teaches neither.
        ordinary = np.flatnonzero(~is_outside & ~is_cleared & ~_unlike_the_rest(offsets))
        outside.append(offsets[is_outside])
        inside += [offsets[is_cleared & ~is_outside], offsets[ordinary[:: len(ordinary) // _MOST_INSIDE_STEPS + 1]]]
    if any(map(len, outside)) and any(map(len, inside)):
        taught = _fit(np.concatenate(outside), np.concatenate(inside))
        write_json(folder / TAUGHT_FILE, {"format_version": FORMAT_VERSION, **msgspec.to_builtins(taught)})


def _fit(outside: Floats, inside: Floats) -> Taught:
    """Ridge regression, in which the two sides weigh the same however few steps one has."""
    means = [side.mean(axis=0, dtype=np.float64) for side in (outside, inside)]
    middle, half_gap = (means[0] + means[1]) / 2, (means[0] - means[1]) / 2
    scatter = sum((side - middle).T @ (side - middle) / (2 * len(side)) for side in (outside, inside))
    weights = np.linalg.solve(scatter + _RIDGE * np.eye(len(middle)), half_gap)
    return Taught(weights.round(6).tolist(), round(float(-middle @ weights), 6))


def _offsets(features: Floats) -> Floats:
    """Each feature less the recording's median, in units of the median distance."""
    offsets = features - np.median(features, axis=0)
    return offsets / max(np.median(np.linalg.norm(offsets, axis=1)), 1e-6)


def _unlike_the_rest(offsets: Floats) -> Flags:
    distances = np.linalg.norm(offsets, axis=1)
    is_marked = np.zeros(len(distances), dtype=bool)
    for start, end, is_unusual in runs_of(distances > _UNUSUAL):
        is_marked[start:end] = is_unusual and distances[start:end].max() > _FAR
    return is_marked


def _sees_single_pictures(predictor: Predictor) -> bool:
    """Whether its features are each of one picture, and come at least as often as the default encoder's."""
    settings = predictor.settings
    return predictor.head.is_stateful and settings.num_frames == 1 and STEP_SECONDS % settings.step_seconds == 0
