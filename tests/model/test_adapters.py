import numpy as np
import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import InputError, label_recording, optimize_for_inference, phase_at
from tests.support.tiny import random_clips

peft = pytest.importorskip("peft", reason="needs the peft extra")


def lora(**settings):
    """Its adapters start at random, so that they change the answers."""
    torch.manual_seed(0)
    return peft.LoraConfig(init_lora_weights=False, **settings)


@pytest.fixture(params=["get_peft_model", "add_adapter"])
def adapted(request, checkpoint):
    model, config = AutoModel.from_pretrained(checkpoint), lora(target_modules="all-linear")
    if request.param == "get_peft_model":
        return peft.get_peft_model(model, config).eval()
    model.add_adapter(config)
    return model.eval()


@torch.no_grad()
def test_labelling_heeds_an_adapter_and_leaves_it_in_place(adapted, checkpoint, video):
    inputs = AutoVideoProcessor.from_pretrained(checkpoint)(video, at_seconds=30)
    expected = adapted(**inputs).logits.softmax(-1)[0]
    np.testing.assert_allclose(label_recording(video, adapted).probabilities[30], expected, atol=1e-5)
    np.testing.assert_allclose(list(phase_at(video, 30, adapted).probabilities.values()), expected, atol=1e-5)
    assert_close(adapted(**inputs).logits.softmax(-1)[0], expected, atol=0, rtol=0)
    assert np.abs(label_recording(video, checkpoint).probabilities[30] - expected.numpy()).max() > 0.01


@torch.no_grad()
def test_the_fast_path_keeps_an_adapter(adapted):
    expected = adapted(random_clips()).logits
    assert_close(optimize_for_inference(adapted)(random_clips()).logits, expected, atol=1e-5, rtol=0)


def test_a_disabled_adapter_and_its_head_stay_out(checkpoint, video):
    model = peft.get_peft_model(AutoModel.from_pretrained(checkpoint), lora(modules_to_save=["classifier"]))
    torch.nn.init.normal_(model.classifier.weight)
    with model.disable_adapter():
        found = label_recording(video, model).probabilities
    np.testing.assert_allclose(found, label_recording(video, checkpoint).probabilities, atol=1e-5)


def test_pefts_defaults_train_even_with_checkpointing(checkpoint):
    model = AutoModel.from_pretrained(checkpoint)
    model.gradient_checkpointing_enable()
    model = peft.get_peft_model(model, lora()).train()
    model(pixel_values=random_clips(), labels=torch.tensor([1, 2])).loss.backward()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    assert len(trained) == 2 * 4 * 2  # Two matrices for each of a block's four attentions.
    assert all(weight.grad is not None for weight in trained)


def test_a_merged_model_without_its_processor_says_what_is_missing(checkpoint, video, tmp_path):
    peft.get_peft_model(AutoModel.from_pretrained(checkpoint), lora()).merge_and_unload().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"processor\.save_pretrained"):
        label_recording(video, tmp_path)
