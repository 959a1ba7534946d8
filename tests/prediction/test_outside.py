"""The rule, on made-up features. `scripts/benchmarks/outside.py` measures it on real operations."""

import json

import msgspec
import numpy as np
import pytest

from surgformer_hf.outside import OutsideMarks
from surgformer_hf.prediction.outside import TAUGHT_FILE, Taught, find_in_features, teach_outside

WIDTH = 64
ROOM, SMOKE = np.eye(WIDTH)[:2]


def operation(steps=200, seed=0, **views):
    """Features that scatter by 1 around a patient's own. Each view is (first step, end, how it differs)."""
    random = np.random.default_rng(seed)
    features = 3 * random.normal(size=WIDTH) + random.normal(size=(steps, WIDTH)) / WIDTH**0.5
    for first, end, difference in views.values():
        features[first:end] += difference
    return features.astype(np.float32)


def test_a_stretch_reaches_to_the_steps_that_are_inside():
    assert find_in_features(operation(room=(50, 53, 3 * ROOM)), 4, 800) == ((197, 212),)
    assert find_in_features(operation(a=(0, 1, 3 * ROOM), b=(199, 200, 3 * ROOM)), 4, 798) == ((0, 4), (793, 798))


@pytest.mark.parametrize("steps", [1, 2, 3, 200])
def test_a_recording_that_stays_inside_has_none(steps):
    assert find_in_features(operation(steps), 4, 4 * steps) == ()


def test_a_recording_of_one_still_picture_has_none():
    assert find_in_features(np.ones((50, WIDTH), np.float32), 4, 200) == ()


@pytest.mark.parametrize("room_steps", [90, 110, 150])
def test_where_much_is_the_room_it_does_not_tell(room_steps):
    assert find_in_features(operation(225, room=(0, room_steps, 3 * ROOM)), 4, 900) is None


@pytest.mark.parametrize("room_steps", [80, 150, 300])
def test_a_room_whose_pictures_are_all_unlike_hides_nothing_from_it(room_steps):
    """As in a real encoder's features: the body's scatter by a third of their length, and the room's by half."""
    random = np.random.default_rng(0)
    common, body, room = np.eye(WIDTH)[:3]
    scatter = random.normal(size=(room_steps + 75, WIDTH)) / WIDTH**0.5
    features = np.where(np.arange(len(scatter))[:, None] < room_steps, room, body) * 0.4 + 0.8 * common
    features += scatter * np.where(np.arange(len(scatter)) < room_steps, 0.45, 0.25)[:, None]
    assert find_in_features(features, 4, 4 * len(features)) is None
    assert find_in_features(features[room_steps:], 4, 300) == ()


def test_a_long_look_at_the_room_does_not_hide_by_swaying_the_median():
    assert find_in_features(operation(90, room=(0, 18, 1.3 * ROOM)), 4, 360) == ((0, 72),)


def test_a_long_phase_that_looks_only_a_little_different_is_shown():
    assert find_in_features(operation(90, phase=(40, 52, 0.95 * SMOKE)), 4, 360) == ()


def test_a_step_between_two_that_are_outside_is_marked_with_them():
    assert find_in_features(operation(a=(50, 51, 3 * ROOM), b=(52, 53, 3 * ROOM)), 4, 800) == ((197, 212),)


def taught_by(folder, lessons):
    teach_outside(folder, lessons)
    return msgspec.convert(json.loads((folder / TAUGHT_FILE).read_text()), Taught)


@pytest.mark.parametrize(("operations", "smoke", "is_cleared"), [(3, 1.6, True), (2, 1.6, False), (3, 4, False)])
def test_a_view_that_people_cleared_in_enough_operations_is_no_longer_marked(tmp_path, operations, smoke, is_cleared):
    views = {"room": (20, 30, 3 * ROOM), "smoke": (60, 70, 1.6 * SMOKE)}
    marks = OutsideMarks(outside=((80, 120),), inside=((240, 280),))
    taught = taught_by(tmp_path, [(operation(seed=seed + 1, **views), 4, marks) for seed in range(operations)])
    unseen = operation(room=(100, 103, 3 * ROOM), smoke=(150, 153, smoke * SMOKE))
    assert find_in_features(unseen, 4, 800) == ((397, 412), (597, 612))
    assert find_in_features(unseen, 4, 800, taught) == ((397, 412), (597, 612))[: 1 if is_cleared else 2]


def test_marks_teach_a_view_that_is_too_faint_to_stand_out(tmp_path):
    lessons = [(operation(seed=seed, room=(20, 30, 0.9 * ROOM)), 4, OutsideMarks(((80, 120),))) for seed in (1, 2)]
    taught = taught_by(tmp_path, lessons)
    unseen = operation(room=(100, 103, 0.9 * ROOM))
    assert find_in_features(unseen, 4, 800) == ()
    assert find_in_features(unseen, 4, 800, taught) == ((397, 412),)


def test_without_a_stretch_that_a_person_marked_nothing_is_taught(tmp_path):
    found_by_itself = operation(room=(50, 53, 3 * ROOM))
    teach_outside(tmp_path, [(found_by_itself, 4, OutsideMarks()), (operation(), 4, OutsideMarks(reviewed=True))])
    assert not any(tmp_path.iterdir())
