"""Finding where the scope is outside the body, from an image encoder's features. It needs no labels and no training.

Most of an operation looks alike, and the room does not. So a step is marked if its feature is far from the median of
its own recording's. Where people have marked other operations, a linear classifier that they taught has a say too.
Where much of a recording is the room, its median is no picture of the body, and the answer is that nothing can tell.
`scripts/benchmarks/outside.py` measures it on real operations.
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
from ..checkpoints.model_files import find_file, find_optional_file
from ..errors import InputError
from ..outside import STEP_SECONDS, TAUGHT_FILE, OutsideMarks, Stretches, seconds_in, stretches_where
from ..runtime.feature_store import Features
from ..runtime.predictor import Floats, Predictor
from ..runtime.stored_encoder import NamedEncoder, StoredEncoder
from ..storage.files import read_versioned_json, write_json

DEFAULT_ENCODER = "facebook/dinov2-small"
FORMAT_VERSION = 1

# Distances from a recording's median feature, in multiples of their median. A step that is far is marked, and so is
# an unusual one beside it. One that is very far is unlike anything that a classifier was taught.
_UNUSUAL, _FAR, _VERY_FAR = 1.5, 1.65, 2.2
_MOST_MARKED = 0.25
# A stretch can sway the median if it stays beyond this distance for this share of the steps, and at least this many.
_RAISED, _SWAYING_SHARE, _FEWEST_SWAYING_STEPS = 1.2, 0.08, 4
# A recording shows two worlds if a quarter of it lies this far from its most uniform eighth: both in multiples of
# that eighth's radius, and as a share of a feature's length.
_APART_IN_RADII, _APART_IN_LENGTHS = 2.1, 0.61
_MOST_COMPARED_STEPS = 200
# A stretch could be the operation, amid a still picture of the room, if it is long or the rest hardly changes.
_LONG_SECONDS, _LEAST_OPERATION_SECONDS, _AMID_STILLS = 120, 30, 3
_COLOUR_SAMPLES = 5

_RIDGE = 0.005
_SURELY_INSIDE = -0.2
"""The classifier's answer below which it clears a step that is far."""
_OPERATIONS_TO_CLEAR = 3
"""Taught by fewer, it takes another theatre's room for the inside, and so may only add to what is marked."""
_MOST_INSIDE_STEPS = 500
"""Of one operation, to teach with."""

Flags = NDArray[np.bool_]


class Taught(msgspec.Struct, frozen=True):
    """A linear classifier over `_offsets`, which was fitted to give 1 outside the body and -1 inside.

    Attributes:
        operations: How many showed it the outside.
    """

    weights: list[float]
    bias: float
    operations: int = 1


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
            step_seconds, taught = self._predictor.settings.step_seconds, self._taught
        elif encoder := self.default_encoder:
            features, step_seconds, taught = encoder.features(case), STEP_SECONDS, None
        else:
            return None
        values = features.values
        found = find_in_features(values, step_seconds, features.seconds, taught)
        return None if found and _is_the_wrong_way_round(case, found, values, step_seconds) else found

    @cached_property
    def _taught(self) -> Taught | None:
        if not (self._model and (path := find_optional_file(self._model, TAUGHT_FILE))):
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
    is_marked = _marked_steps(offsets)
    if is_marked.mean() > _MOST_MARKED or _shows_two_worlds(features):
        return None
    if taught and len(taught.weights) == offsets.shape[1]:
        is_marked = _marked_steps(offsets, taught)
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
        ordinary = np.flatnonzero(~is_outside & ~is_cleared & ~_marked_steps(offsets))
        outside.append(offsets[is_outside])
        inside += [offsets[is_cleared & ~is_outside], offsets[ordinary[:: len(ordinary) // _MOST_INSIDE_STEPS + 1]]]
    if any(map(len, outside)) and any(map(len, inside)):
        weights, bias = _fit(np.concatenate(outside), np.concatenate(inside))
        taught = Taught(weights, bias, operations=sum(len(steps) > 0 for steps in outside))
        write_json(folder / TAUGHT_FILE, {"format_version": FORMAT_VERSION, **msgspec.to_builtins(taught)})


def _fit(outside: Floats, inside: Floats) -> tuple[list[float], float]:
    """Ridge regression, in which the two sides weigh the same however few steps one has."""
    means = [side.mean(axis=0, dtype=np.float64) for side in (outside, inside)]
    middle, half_gap = (means[0] + means[1]) / 2, (means[0] - means[1]) / 2
    scatter = sum((side - middle).T @ (side - middle) / (2 * len(side)) for side in (outside, inside))
    weights = np.linalg.solve(scatter + _RIDGE * np.eye(len(middle)), half_gap)
    return weights.round(6).tolist(), round(float(-middle @ weights), 6)


def _offsets(features: Floats) -> Floats:
    """Each feature less the recording's median, in units of the median distance."""
    offsets = features - _median_feature(features)
    return offsets / max(np.median(np.linalg.norm(offsets, axis=1)), 1e-6)


def _median_feature(features: Floats) -> Floats:
    # `np.median` gives the same, in over twice the time, which counts when an archive's features are stored.
    ordered, steps = np.sort(np.ascontiguousarray(features.T)), len(features)
    return ordered[:, (steps - 1) // 2 : steps // 2 + 1].mean(axis=1)


def _marked_steps(offsets: Floats, taught: Taught | None = None) -> Flags:
    distances = np.linalg.norm(offsets, axis=1)
    is_far, is_unusual = (distances > _FAR) | _is_in_a_stretch_apart(offsets, distances), distances > _UNUSUAL
    if taught:
        answers = offsets @ np.array(taught.weights) + taught.bias
        is_cleared = (answers < _SURELY_INSIDE) & (distances < _VERY_FAR) & (taught.operations >= _OPERATIONS_TO_CLEAR)
        is_far, is_unusual = (is_far & ~is_cleared) | (answers > 0), is_unusual & ~is_cleared
    follows_far, precedes_far = np.append(False, is_far[:-1]), np.append(is_far[1:], False)
    return is_far | (follows_far & precedes_far) | (is_unusual & (follows_far | precedes_far))


def _is_in_a_stretch_apart(offsets: Floats, distances: Floats) -> Flags:
    """A long look at the room draws the median towards it, and so seems near. It is held against the rest alone."""
    is_apart = np.zeros(len(offsets), dtype=bool)
    for start, end in stretches_where(distances > _RAISED):
        if end - start >= max(_SWAYING_SHARE * len(offsets), _FEWEST_SWAYING_STEPS):
            rest = np.delete(offsets, slice(start, end), axis=0)
            centre = _median_feature(rest)
            own, usual = (np.median(np.linalg.norm(side - centre, axis=1)) for side in (offsets[start:end], rest))
            is_apart[start:end] = own > _UNUSUAL * usual
    return is_apart


def _shows_two_worlds(features: Floats) -> bool:
    """Pictures of a room differ among themselves as much as from the body, so where they abound, none stands out."""
    steps = features[:: len(features) // _MOST_COMPARED_STEPS + 1].astype(np.float64)
    squares, eighth = np.square(steps).sum(axis=1), len(steps) // 8
    between = squares[:, None] + squares - 2 * steps @ steps.T
    densest = np.sort(between, axis=1)[:, eighth].argmin()
    centre = steps[np.argsort(between[densest])[: eighth + 1]].mean(axis=0)
    radius, reach = np.quantile(np.linalg.norm(steps - centre, axis=1), [1 / 8, 3 / 4])
    return bool(reach > _APART_IN_RADII * radius and reach > _APART_IN_LENGTHS * np.sqrt(squares).mean())


def _is_the_wrong_way_round(case: Case, found: Stretches, features: Floats, step_seconds: int) -> bool:
    """Whether a marked stretch is redder than the rest, and so may be the operation. Few recordings need decoding."""
    start, end = max(found, key=lambda stretch: stretch[1] - stretch[0])
    if end - start < _LEAST_OPERATION_SECONDS:
        return False
    times = np.arange(len(features)) * step_seconds
    is_in_it = (start <= times) & (times < end)
    if end - start < _LONG_SECONDS and np.median(np.linalg.norm(_offsets(features)[is_in_it], axis=1)) < _AMID_STILLS:
        return False
    if not len(shown := times[~seconds_in(found, times[-1] + 1)[times]]):
        return True
    recording = case.open()
    marked_redness, shown_redness = (
        np.median([redness_of(frame) for frame in recording.frames_at(side[:: len(side) // _COLOUR_SAMPLES + 1])])
        for side in (times[is_in_it], shown)
    )
    return bool(marked_redness > shown_redness)


def redness_of(frame: NDArray[np.uint8]) -> float:
    """Red's share of the light in the middle of a picture. A grey one has a third."""
    height, width, _ = frame.shape
    light = frame[height // 4 : 3 * height // 4 + 1, width // 4 : 3 * width // 4 + 1].mean(axis=(0, 1)) + 10
    return float(light[0] / light.sum())


def _sees_single_pictures(predictor: Predictor) -> bool:
    """Whether its features are each of one picture, and come at least as often as the default encoder's."""
    settings = predictor.settings
    return predictor.head.is_stateful and settings.num_frames == 1 and STEP_SECONDS % settings.step_seconds == 0
