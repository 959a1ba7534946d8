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


def test_marks_teach_a_view_that_is_too_faint_to_stand_out(tmp_path):
    lessons = [(operation(seed=seed, room=(20, 30, 0.9 * ROOM)), 4, OutsideMarks(((80, 120),))) for seed in (1, 2)]
    teach_outside(tmp_path, lessons)
    taught = msgspec.convert(json.loads((tmp_path / TAUGHT_FILE).read_text()), Taught)
    unseen = operation(room=(100, 103, 0.9 * ROOM))
    assert find_in_features(unseen, 4, 800) == ()
    assert find_in_features(unseen, 4, 800, taught) == ((397, 412),)


def test_without_a_stretch_that_a_person_marked_nothing_is_taught(tmp_path):
    found_by_itself = operation(room=(50, 53, 3 * ROOM))
    teach_outside(tmp_path, [(found_by_itself, 4, OutsideMarks()), (operation(), 4, OutsideMarks(reviewed=True))])
    assert not any(tmp_path.iterdir())
