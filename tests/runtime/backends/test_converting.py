import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from surgformer_hf.runtime.backends import converting, openvino_network
from surgformer_hf.runtime.run_options import RunOptions

pytest.importorskip("onnxscript")

SHAPE = (1, 3, 16, 16)


class LikeDinov2(nn.Module):
    """Its position embeddings are resized, and all its keys share a large part."""

    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(torch.randn(1, 3, 64, 64))

    def forward(self, clips):
        queries = (clips[:, 0] % 4).float()  # Small whole numbers, so that only the scores are rounded.
        values = F.interpolate(self.positions, (16, 16), mode="bicubic")
        return F.scaled_dot_product_attention(queries, queries.mT + 100, values).flatten(1)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("converted")
    converting.convert(LikeDinov2(), SHAPE, "openvino", folder)
    return folder


def test_what_no_frame_changes_is_computed_once_in_converting(converted):
    assert "Interpolate" not in (converted / "model.xml").read_text()


def test_bfloat16_keeps_an_attention_whose_scores_are_all_large(converted):
    if "bfloat16" not in openvino_network._native_dtypes():
        pytest.skip("needs a processor with bfloat16")
    frames = np.random.default_rng(0).integers(0, 256, SHAPE, dtype=np.uint8)
    rough, exact = (
        openvino_network.open_network(converted, False, RunOptions(dtype=dtype)).run(frames, np.zeros((1, 1), int))
        for dtype in ("bfloat16", "float32")
    )
    assert 0 < np.linalg.norm(rough - exact) / np.linalg.norm(exact) < 0.01
