import numpy as np
import pytest

from surgformer_hf.cases.synthetic import write_video


@pytest.mark.parametrize("seed", range(6))
def test_the_same_frames_always_give_the_same_file(tmp_path, seed):
    random = np.random.default_rng(seed)
    colours = random.integers(60, 200, (3, 1, 1, 3)).repeat(14, 0)
    frames = (colours + random.integers(-30, 30, (42, 4, 4, 3)).repeat(8, 1).repeat(8, 2)).astype(np.uint8)
    files = set()
    for _ in range(10):
        # Leave other bytes in the memory that x264 will be given.
        _ = [random.bytes(size) for size in random.integers(10, 5000, 300)]
        write_video(tmp_path / "case.mp4", frames, fps=1)
        files.add((tmp_path / "case.mp4").read_bytes())
    assert len(files) == 1
