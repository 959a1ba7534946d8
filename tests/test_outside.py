import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf.outside import OutsideMarks, seconds_in
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction
from surgformer_hf.timeline import Timeline

stretches = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=4).map(tuple)


@pytest.mark.parametrize("outside", [None, (), ((1, 3),)])
def test_a_result_tells_nothing_found_from_nothing_looked(outside):
    text = StoredPrediction.of(Timeline(np.zeros(4, int), ("Access",)), StoredModel("ours"), outside=outside).to_json()
    assert ("outside" in json.loads(text)) == (outside is not None)
    assert StoredPrediction.parse(text, Path("case.json")).outside == outside


@given(stretches, stretches, stretches)
def test_a_persons_word_wins_at_every_second(found, outside, inside):
    merged = seconds_in(OutsideMarks(outside, inside).over(found, 30), 30)
    for second in range(30):
        is_found, is_marked, is_cleared = (any(a <= second < b for a, b in each) for each in (found, outside, inside))
        assert merged[second] == (is_marked or (is_found and not is_cleared))


def test_a_few_marks_are_no_look_through_the_case():
    assert OutsideMarks(outside=((1, 2),)).over(None, 5) is None
    assert OutsideMarks(outside=((1, 2),), reviewed=True).over(None, 5) == ((1, 2),)
