import numpy as np
import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel

from surgformer_hf import label_recording
from surgformer_hf.checkpoints.conversion import from_backbone
from surgformer_hf.cli import main
from tests.support import contents
from tests.support.tiny import SIZES, random_clips
from tests.support.training import STORED, brief_run, read, save_tiny_vit, stopped_at, weights

peft = pytest.importorskip("peft", reason="needs the peft extra")


@pytest.fixture(scope="module")
def lora(tmp_path_factory):
    vit = save_tiny_vit(tmp_path_factory.mktemp("vit"))
    changes = {"model_name_or_path": vit, "num_frames": 4, "lora_rank": 2, "lora_dropout": 0.1}
    return dict.fromkeys(SIZES) | changes | {"save_strategy": "steps", "save_steps": 4}


@pytest.fixture(scope="module")
def finished(lora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lora") / "run"
    assert main(["train", *brief_run(folder, **lora)]) == 0
    return folder


def start(lora):
    return from_backbone(lora["model_name_or_path"], list("abc"), num_frames=4, cls_aggregation="target")[0]


def test_the_weights_change_by_matrices_of_that_rank(lora, finished):
    before, after = start(lora).state_dict(), weights(finished)
    change = {key: after[key] - before[key] for key in before}
    for layer in ("temporal.output", "spatial.attention.qkv", "mlp.fc1"):
        assert torch.linalg.matrix_rank(change[f"surgformer.layers.0.{layer}.weight"], rtol=1e-3) == 2
    assert not change["surgformer.layers.0.mlp.fc1.bias"].any()
    assert change["surgformer.embeddings.time_embeddings"].any()
    assert read(finished / "provenance.json")["settings"]["lora_rank"] == 2
    assert not [name for name, content in contents(finished).items() if bytes(finished.parents[1]) in content]


@torch.no_grad()
def test_it_answers_alike_merged_unmerged_and_in_the_runs_own_predictions(lora, finished):
    unmerged, clips = peft.PeftModel.from_pretrained(start(lora), finished / "adapter"), random_clips(frames=4)
    assert_close(AutoModel.from_pretrained(finished)(clips).logits, unmerged(clips).logits, atol=1e-5, rtol=0)
    stored = np.loadtxt(finished / "predictions" / "case03.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    found = label_recording(STORED / "data" / "videos" / "case03.mp4", finished).probabilities
    np.testing.assert_allclose(found, stored, atol=1e-5)


def test_a_stopped_run_ends_as_an_unbroken_one_and_is_then_only_scored(train, lora, finished, tmp_path):
    with stopped_at(6):
        train(status=130, **lora)
    assert "lora_rank" in train(status=1, **lora | {"lora_rank": 0, "lora_dropout": 0})
    assert "Resuming" in train(**lora)
    assert_close(weights(tmp_path / "run"), weights(finished), atol=0, rtol=0)
    with stopped_at(0):
        train(**lora)
    assert contents(tmp_path / "run" / "predictions") == contents(finished / "predictions")


def test_only_the_named_layers_of_unfrozen_blocks_get_adapters(train, lora, tmp_path):
    train(**lora, lora_targets=["qkv"], freeze_layers=1, max_steps=2, activation_checkpointing=True)
    before, after = start(lora).surgformer.layers.state_dict(), weights(tmp_path / "run")
    changed = {key for key in before if not before[key].equal(after[f"surgformer.layers.{key}"])}
    assert "1.spatial.attention.qkv.weight" in changed
    assert all(key.startswith("1.") and ("qkv.weight" in key or "cls_norm" in key) for key in changed)
    assert "no unfrozen layer is called query" in train("other", status=1, **lora, lora_targets=["query"])
