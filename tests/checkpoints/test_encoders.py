import json

import pytest
import torch
from transformers import (
    AutoModel,
    AutoVideoProcessor,
    ResNetConfig,
    ResNetForImageClassification,
    ViTConfig,
    ViTForImageClassification,
)

from surgformer_hf import InputError
from surgformer_hf.checkpoints.encoders import load_encoder
from tests.support.tiny import random_clips, save_tiny_checkpoint, save_tiny_encoder

NORMALISATION = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}


def save_with_normalisation(model, folder):
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(NORMALISATION))


def save_vit(folder):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    save_with_normalisation(ViTForImageClassification(ViTConfig(image_size=32, **sizes)), folder)


def save_resnet(folder):
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], image_size=32)
    save_with_normalisation(ResNetForImageClassification(config), folder)


def save_timm(folder):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet")
    model.pretrained_cfg |= {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.3, 0.4), "input_size": (3, 32, 32)}
    timm.models.save_for_hf(model, folder, safe_serialization=True)


@pytest.mark.parametrize("save", [save_tiny_encoder, save_vit, save_resnet, save_timm, save_tiny_checkpoint])
def test_each_kind_of_encoder_is_saved_whole_with_its_own_normalisation(tmp_path, save):
    save(tmp_path / "backbone")
    encoder = load_encoder(str(tmp_path / "backbone"))
    model = encoder.build_model(["In", "Out"])
    model.save_pretrained(tmp_path / "model")
    encoder.processor.save_pretrained(tmp_path / "model")

    frames = random_clips(batch=1, frames=3)
    expected = model(frames)
    again = load_encoder(str(tmp_path / "backbone")).build_model(["In", "Out"])
    torch.testing.assert_close(again(frames).features, expected.features, rtol=0, atol=0)
    loaded = AutoModel.from_pretrained(tmp_path / "model")
    torch.testing.assert_close(loaded(frames).step_logits, expected.step_logits, rtol=0, atol=0)
    assert str(tmp_path) not in (tmp_path / "model" / "config.json").read_text()
    processor = AutoVideoProcessor.from_pretrained(tmp_path / "model")
    assert (type(processor).__name__, processor.size["height"]) == ("SurgformerMemoryVideoProcessor", 32)
    if save is not save_tiny_checkpoint:
        assert {key: list(getattr(processor, key)) for key in NORMALISATION} == NORMALISATION


def test_a_surgformer_encodes_the_clip_that_ends_at_each_step(checkpoint):
    frames = random_clips(batch=1, frames=10)
    features = load_encoder(str(checkpoint)).build_model(["In", "Out"])(frames).features
    expected = AutoModel.from_pretrained(checkpoint).surgformer(frames[:, 2:]).pooler_output
    torch.testing.assert_close(features[:, -1], expected)


def test_a_backbone_that_cannot_be_fetched_says_how_to_bring_it():
    with pytest.raises(InputError, match=r"nobody/nothing: cannot be fetched.*hf download"):
        load_encoder("nobody/nothing")


def test_a_size_that_the_encoder_cannot_take_is_refused(checkpoint):
    with pytest.raises(InputError, match="no encoder of 48×48 pictures"):
        load_encoder(str(checkpoint), image_size=48)


def test_an_unknown_normalisation_is_noted(tmp_path):
    (save_tiny_encoder(tmp_path) / "preprocessor_config.json").unlink()
    with pytest.warns(UserWarning, match="ImageNet's normalisation"):
        load_encoder(str(tmp_path))
