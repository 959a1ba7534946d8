import numpy as np
from PIL import Image

from surgformer_hf.results.scores.figures import save_confusion


def test_a_hundred_phases_give_a_figure_of_bounded_size(tmp_path):
    save_confusion(tmp_path / "confusion.png", np.eye(100).tolist(), [f"Step {n}" for n in range(100)], "Title")
    with Image.open(tmp_path / "confusion.png") as figure:
        assert figure.width * figure.height < 11_000_000
