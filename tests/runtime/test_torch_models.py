import json
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import label_recording
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from tests.support import FIXTURES
from tests.support.tiny import save_tiny_memory_model


def edited(checkpoint, folder, file, **settings):
    shutil.copytree(checkpoint, folder)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | settings))
    return folder


def test_a_loaded_model_is_left_as_it_was(checkpoint, video):
    model = AutoModel.from_pretrained(checkpoint).train()
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    classes = [type(module) for module in model.modules()]
    found = label_recording(video, model, dtype="bfloat16").probabilities

    assert all(module.training for module in model.modules())
    assert all(weight.requires_grad for weight in model.parameters())
    assert [type(module) for module in model.modules()] == classes
    assert_close(model.state_dict(), weights, atol=0, rtol=0)
    np.testing.assert_array_equal(found, label_recording(video, checkpoint, dtype="bfloat16").probabilities)


def test_a_pinned_revision_pins_the_processor_too(checkpoint, video, tmp_path, monkeypatch):
    repo, pinned, newest = tmp_path / "models--team--phases", "a" * 40, "b" * 40
    shutil.copytree(checkpoint, repo / "snapshots" / pinned)
    edited(checkpoint, repo / "snapshots" / newest, "video_preprocessor_config.json", frame_interval=3)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(newest)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))

    expected = label_recording(video, AutoModel.from_pretrained(checkpoint)).probabilities
    model = AutoModel.from_pretrained("team/phases", revision=pinned)
    np.testing.assert_array_equal(label_recording(video, model).probabilities, expected)
    assert np.abs(label_recording(video, "team/phases").probabilities - expected).max() > 1e-3


@torch.no_grad()
def test_a_memory_model_answers_as_its_own_forward_pass(memory_checkpoint, video):
    inputs = AutoVideoProcessor.from_pretrained(memory_checkpoint)(video)
    expected = AutoModel.from_pretrained(memory_checkpoint)(**inputs).step_logits[0].exp()
    found = label_recording(video, memory_checkpoint).probabilities
    np.testing.assert_allclose(found, expected.repeat_interleave(2, dim=0)[:41], atol=1e-4)


def test_the_fingerprint_of_a_format_1_checkpoint_holds():
    assert load_predictor(FIXTURES / "format-1" / "checkpoint").fingerprint == "932838c852edddb6"


@pytest.mark.parametrize("kind", ["checkpoint", "memory_checkpoint"])
def test_every_setting_of_the_processor_changes_both_fingerprints(kind, request, tmp_path):
    checkpoint = request.getfixturevalue(kind)
    margin = AutoVideoProcessor.from_pretrained(checkpoint).do_crop_margin
    changes = {"do_normalize": False, "rescale_factor": 0.01, "do_crop_margin": not margin, "frame_interval": 3}
    folders = [edited(checkpoint, tmp_path / k, "video_preprocessor_config.json", **{k: v}) for k, v in changes.items()]
    predictors = [load_predictor(folder) for folder in (checkpoint, *folders)]
    assert len({p.fingerprint for p in predictors}) == len({p.network_fingerprint for p in predictors}) == 5


def test_a_new_head_keeps_the_fingerprint_of_the_network(memory_checkpoint, encoder, tmp_path):
    old, new = load_predictor(memory_checkpoint), load_predictor(save_tiny_memory_model(tmp_path, encoder, seed=1))
    assert old.network_fingerprint == new.network_fingerprint
    assert old.fingerprint != new.fingerprint


@pytest.mark.parametrize("kind", ["checkpoint", "memory_checkpoint"])
def test_the_precision_is_no_part_of_a_fingerprint(kind, request):
    folder = request.getfixturevalue(kind)
    exact, rough = (load_predictor(folder, RunOptions(dtype=dtype)) for dtype in ("float32", "bfloat16"))
    assert rough.network.dtype == "bfloat16"
    assert rough.fingerprint == exact.fingerprint
    assert rough.network_fingerprint == exact.network_fingerprint
