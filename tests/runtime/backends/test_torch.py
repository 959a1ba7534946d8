import copy
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from surgformer_hf import label_recording, optimize_for_inference
from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.prediction import labelling
from surgformer_hf.runtime.backends import optimize, torch_network
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from surgformer_hf.runtime.torch_models import Graph
from tests.support import ROOT
from tests.support.tiny import random_clips, tiny_model


@pytest.mark.parametrize("variant", [{}, {"temporal_attention": "global"}, {"cls_aggregation": "mean"}])
@pytest.mark.parametrize("onednn", [False, True])
@torch.no_grad()
def test_the_fast_path_is_exact(variant, onednn, monkeypatch):
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(optimize, "_PREFER_ONEDNN", onednn)
    model, calls = tiny_model(**variant), []
    expected = model(random_clips(), output_hidden_states=True).logits
    model.surgformer.layers[0].temporal.output.register_forward_hook(lambda *_: calls.append(1))
    assert_close(optimize_for_inference(model)(random_clips()).logits, expected, atol=1e-5, rtol=0)
    assert_close(copy.deepcopy(optimize_for_inference(model))(random_clips()).logits, expected, atol=1e-5, rtol=0)
    assert not calls


@torch.no_grad()
def test_folded_weights_are_never_saved_nor_outlive_the_ordinary_ones(tmp_path):
    model, other = optimize_for_inference(tiny_model()), tiny_model(seed=1)
    model.save_pretrained(tmp_path)
    assert_close(load_file(tmp_path / "model.safetensors"), tiny_model().state_dict(), atol=0, rtol=0)
    model.load_state_dict(other.state_dict())
    assert_close(model(random_clips()).logits, other(random_clips()).logits)
    assert all(layer.temporal.folded is None for layer in optimize_for_inference(model).train().surgformer.layers)


def test_no_private_name_of_torch_is_used():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert "import torch" in source
    assert not re.findall(r"torch\.(?:\w+\.)*_[a-zA-Z]\w*", source)


def test_a_gpus_batch_is_sized_from_its_free_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=80 << 30))
    sizes = []
    for free in (80 << 30, 2 << 30):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, free=free: (free, 80 << 30))
        sizes.append(torch_network._fitting_batch_size(torch.device("cuda"), 16 * 196 * 768))
    assert sizes == [64, 4]


@pytest.mark.parametrize("fitting", [3, 0])
def test_a_batch_that_does_not_fit_is_halved_until_none_does(
    checkpoint, video, tmp_path, surgformer, monkeypatch, fitting
):
    expected, forward = label_recording(video, checkpoint).probabilities, Graph.forward

    def run_out(graph, clips):
        if len(clips) > fitting:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(graph, clips)

    monkeypatch.setattr(Graph, "forward", run_out)
    if fitting:
        np.testing.assert_allclose(label_recording(video, checkpoint).probabilities, expected, atol=1e-5)
    else:
        status, _, errors = surgformer("predict", video, "--model", checkpoint, "--output", tmp_path, "--backend=torch")
        assert (status, "too little free memory" in errors, "--device cpu" in errors) == (1, True, True)


def test_bfloat16_stays_close(checkpoint, video):
    exact, rough = (label_recording(video, checkpoint, dtype=dtype).probabilities for dtype in ("float32", "bfloat16"))
    assert 0 < np.abs(exact - rough).max() < 0.03


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="torch.compile needs a C++ compiler")
def test_the_model_compiles_as_one_graph(checkpoint, video):
    """`fullgraph` makes any graph break an error; the stance makes a second compilation one."""
    compiled = load_predictor(checkpoint, RunOptions(batch_size=16, compile=True))
    compiled.run(np.zeros((8, 3, 32, 32), dtype=np.uint8), np.arange(8)[None])
    with torch.compiler.set_stance("fail_on_recompile"):
        found = labelling.label_case(JoinedVideo(video), compiled).probabilities
    np.testing.assert_allclose(found, label_recording(video, checkpoint).probabilities, atol=1e-4)


@pytest.mark.slow
def test_the_training_step_has_no_graph_break():
    model = torch.compile(tiny_model().train(), fullgraph=True, backend="aot_eager")
    model(random_clips(), labels=torch.eye(7)[:2]).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
