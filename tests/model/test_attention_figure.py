import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import InputError, phase_at
from surgformer_hf.prediction.attention import clip_attention, draw_attention


@torch.no_grad()
def test_it_shows_the_weights_of_that_clip_and_block(checkpoint, video):
    inputs = AutoVideoProcessor.from_pretrained(checkpoint)(video, at_seconds=30)
    output = AutoModel.from_pretrained(checkpoint)(**inputs, output_attentions=True)
    shown = clip_attention(video, 30.5, checkpoint, block=1)
    assert shown.seconds.tolist() == list(range(16, 31, 2))
    assert shown.title.startswith(phase_at(video, 30, checkpoint).phase)
    # The class token is token 0, and the top right patch of a 2×2 grid is token 2.
    np.testing.assert_allclose(shown.spatial[3, 0, 1], output.attentions[0][0, 3, :, 0, 2].mean(), rtol=1e-4)
    np.testing.assert_allclose(shown.windows[1][0], output.temporal_attentions[0][1][0, :, :, 3, 0].mean(), rtol=1e-4)
    np.testing.assert_allclose(shown.shares, output.aggregation_weights[0][0], atol=1e-4)


def test_each_windows_bars_stand_under_its_frames(checkpoint, video):
    *_, short, middle, whole, shares = draw_attention(video, 30, checkpoint).axes
    for axes, first in ((short, 6), (middle, 4), (whole, 0), (shares, 0)):
        (bars,) = axes.containers
        assert [round(bar.get_center()[0]) for bar in bars] == list(range(first, 8))
        assert sum(bar.get_height() for bar in bars) == pytest.approx(1, abs=1e-5)


def test_what_cannot_be_drawn_is_refused(checkpoint, memory_checkpoint, video):
    with pytest.raises(InputError, match="memory model"):
        draw_attention(video, 3, memory_checkpoint)
    with pytest.raises(InputError, match="from 1 to the model's 2"):
        draw_attention(video, 3, checkpoint, block=0)
    with pytest.raises(InputError, match="last whole second is 40"):
        draw_attention(video, 41, checkpoint)


def test_the_command_replaces_its_own_figure_and_no_other_file(surgformer, checkpoint, video, tmp_path):
    for second in (3, 30):
        assert (
            surgformer("attention", video, "--at", second, "--model", checkpoint, "--output", tmp_path / "a.png")[0]
            == 0
        )
    assert Image.open(tmp_path / "a.png").width > 1000
    (tmp_path / "mine.png").write_text("mine")
    assert surgformer("attention", video, "--at=3", "--model", checkpoint, "--output", tmp_path / "mine.png")[0] == 1
    assert (tmp_path / "mine.png").read_text() == "mine"
