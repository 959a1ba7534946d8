import numpy as np
import pytest
from hypothesis import strategies as st

runs = st.lists(st.tuples(st.integers(0, 6), st.integers(1, 30)), min_size=1, max_size=8)


def from_runs(phase_runs):
    return np.repeat(*np.array(phase_runs).T)


@st.composite
def video_pairs(draw):
    truth = from_runs(draw(runs))
    return truth, np.resize(from_runs(draw(runs)), len(truth))


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing them takes longer than all else."""
    for name in ("ribbons", "confusion", "durations", "reliability", "learning_curve"):
        monkeypatch.setattr(f"surgformer_hf.results.scores.figures.save_{name}", lambda path, *_: path.write_text(""))
