import numpy as np
from hypothesis import strategies as st

runs = st.lists(st.tuples(st.integers(0, 6), st.integers(1, 30)), min_size=1, max_size=8)


def from_runs(phase_runs):
    return np.repeat(*np.array(phase_runs).T)


@st.composite
def video_pairs(draw):
    truth = from_runs(draw(runs))
    return truth, np.resize(from_runs(draw(runs)), len(truth))
