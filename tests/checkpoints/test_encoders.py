import argparse
import json
import re
import shutil

import pytest
import torch
import torchvision
from transformers import (
    AutoModel,
    AutoVideoProcessor,
    HieraConfig,
    HieraModel,
    ResNetConfig,
    ResNetForImageClassification,
    ViTConfig,
    ViTForImageClassification,
    ViTMAEConfig,
    ViTMAEForPreTraining,
    ViTMAEModel,
)

from surgformer_hf import InputError, from_backbone
from surgformer_hf.checkpoints.encoders import load_encoder
from surgformer_hf.storage.files import write_text
from tests.support.tiny import random_clips, randomize, save_tiny_checkpoint, save_tiny_encoder

NORMALISATION = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
VIT = {"image_size": 32, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def save_with_normalisation(model, folder):
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(NORMALISATION))


def save_vit(folder):
    save_with_normalisation(ViTForImageClassification(ViTConfig(**VIT)), folder)


def save_resnet(folder):
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], image_size=32)
    save_with_normalisation(ResNetForImageClassification(config), folder)


def save_hiera(folder):
    config = HieraConfig(embed_dim=8, image_size=[32, 32], depths=[1, 1, 1, 1], num_heads=[1, 1, 1, 1])
    save_with_normalisation(HieraModel(config), folder)


def save_mae(folder):
    decoder = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_num_attention_heads": 2}
    save_with_normalisation(randomize(ViTMAEForPreTraining(ViTMAEConfig(**VIT, **decoder, patch_size=8))), folder)


def save_with_whole_processor(folder):
    (save_tiny_encoder(folder) / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": NORMALISATION}))


def save_timm(folder):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet")
    model.pretrained_cfg |= {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.3, 0.4), "input_size": (3, 32, 32)}
    timm.models.save_for_hf(model, folder, safe_serialization=True)


@pytest.mark.parametrize(
    "save",
    [
        save_tiny_encoder,
        save_vit,
        save_resnet,
        save_hiera,
        save_mae,
        save_with_whole_processor,
        save_timm,
        save_tiny_checkpoint,
    ],
)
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
    assert type(processor).__name__ == "SurgformerMemoryVideoProcessor"
    assert processor.size["height"] == 32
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


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    save_mae(tmp_path)
    pictures = random_clips(frames=1)[:, 0]
    unmasked = ViTMAEModel.from_pretrained(tmp_path, mask_ratio=0.0)(pictures).last_hidden_state
    torch.testing.assert_close(load_encoder(str(tmp_path)).network(pictures).last_hidden_state[:, 0], unmasked[:, 0])


def test_an_encoder_that_does_not_repeat_itself_is_refused(encoder, monkeypatch):
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, values: torch.dropout(values, 0.5, train=True))
    with pytest.raises(InputError, match="other features each time"):
        load_encoder(str(encoder))


def as_masked_autoencoder(weights):
    decoder = {name: torch.ones(1) for name in ("mask_token", "decoder_embed.weight", "decoder_blocks.0.norm1.bias")}
    return {"model": weights | decoder, "args": argparse.Namespace(epochs=15)}


def as_dino_run(weights):
    teacher = {f"backbone.{name}": value for name, value in weights.items()} | {"head.mlp.0.bias": torch.ones(1)}
    return {"student": {f"module.{name}": value * 2 for name, value in teacher.items()}, "teacher": teacher}


def as_metaformer(weights):
    """In the names of that architecture's authors, which SurgeNet's files have."""
    renamed = {}
    for name, value in weights.items():
        name = re.sub(r"^stages\.(\d)\.downsample\.", r"downsample_layers.\1.", name)
        name = re.sub(r"^(downsample_layers\.\d)\.norm", r"\1.pre_norm", name)
        name = name.replace("stem.norm", "downsample_layers.0.post_norm").replace("stem.", "downsample_layers.0.")
        renamed[name.replace(".blocks.", ".").replace("head.norm", "norm")] = value
    return renamed | {"head.fc1.weight": torch.ones(1), "head.norm.weight": torch.ones(1)}


@pytest.mark.parametrize(
    ("architecture", "wrap"),
    [("test_vit", as_masked_autoencoder), ("test_resnet", as_dino_run), ("caformer_s18", as_metaformer)],
)
def test_a_file_of_weights_for_a_timm_architecture_is_an_encoder(architecture, wrap, tmp_path):
    timm = pytest.importorskip("timm")
    backbone = timm.create_model(architecture, num_classes=0).eval()
    torch.save(wrap(dict(backbone.state_dict())), tmp_path / "surgical.pth")
    encoder = load_encoder(str(tmp_path / "surgical.pth"), architecture=architecture, **NORMALISATION)
    encoder.build_model(["In", "Out"]).save_pretrained(tmp_path / "model")

    frames = random_clips(batch=1, frames=1, size=encoder.processor.size["height"])
    features = AutoModel.from_pretrained(tmp_path / "model")(frames).features
    torch.testing.assert_close(features[0], backbone(frames[0]))
    assert list(encoder.processor.image_mean) == NORMALISATION["image_mean"]
    assert "surgical" not in (tmp_path / "model" / "config.json").read_text()


def as_vissl_run(weights):
    trunk = {f"_feature_blocks.{name}": value for name, value in weights.items()}
    model = {"model": {"trunk": trunk, "heads": {"0.clf.0.weight": torch.ones(1)}}, "meta": None}
    return {"phase_idx": 99, "classy_state_dict": {"train": True, "base_model": model, "optimizer": {}}}


def as_moco_run(weights):
    query = {f"module.encoder_q.{name}": value for name, value in weights.items()}
    key = {f"module.encoder_k.{name}": value * 2 for name, value in weights.items()}
    return {"epoch": 9, "state_dict": query | key | {"module.queue": torch.ones(1), "module.queue_ptr": torch.ones(1)}}


def torchvision_vit():
    return torchvision.models.VisionTransformer(64, 16, num_layers=12, num_heads=3, hidden_dim=192, mlp_dim=768)


@pytest.mark.parametrize(
    ("architecture", "build", "classifier", "wrap"),
    [
        ("resnet18", torchvision.models.resnet18, "fc", as_vissl_run),
        ("resnet18", torchvision.models.resnet18, "fc", as_moco_run),
        ("convnext_tiny", torchvision.models.convnext_tiny, "classifier.2", as_dino_run),
        ("vit_tiny_patch16_224", torchvision_vit, "heads.head", dict),
        pytest.param("swin_tiny_patch4_window7_224", torchvision.models.swin_t, "head", dict, marks=pytest.mark.slow),
    ],
)
@torch.no_grad()
def test_a_torchvision_backbone_gives_its_own_features_in_any_wrapper(architecture, build, classifier, wrap, tmp_path):
    pytest.importorskip("timm")
    backbone, size = build().eval(), 224 if "swin" in architecture else 64
    for weight in backbone.parameters():
        if weight.squeeze().ndim == 1:  # Norms and scales begin alike, which would hide a mix-up.
            weight.add_(0.1 * torch.randn_like(weight))
    torch.save(wrap(dict(backbone.state_dict())), tmp_path / "surgical.pth")
    backbone.set_submodule(classifier, torch.nn.Identity())

    encoder = load_encoder(str(tmp_path / "surgical.pth"), size, architecture=architecture, **NORMALISATION)
    frames = random_clips(batch=1, frames=1, size=size)
    torch.testing.assert_close(
        encoder.build_model(["In", "Out"]).encode(frames), backbone(frames[0]), atol=1e-4, rtol=0
    )


@torch.no_grad()
def test_a_vit_as_dinov2s_training_saves_it_is_an_encoder_and_starts_a_surgformer(tmp_path):
    """Its blocks lie in chunks, and it has a mask token and two projection heads."""
    timm = pytest.importorskip("timm")
    backbone = timm.create_model("vit_small_patch14_dinov2", img_size=28, init_values=0.5).eval()
    chunked = {
        "backbone." + re.sub(r"^blocks\.(\d+)", lambda found: f"blocks.{int(found[1]) // 3}.{found[1]}", name): value
        for name, value in backbone.state_dict().items()
    }
    extras = dict.fromkeys(("backbone.mask_token", "dino_head.mlp.0.bias", "ibot_head.mlp.0.bias"), torch.ones(1, 384))
    torch.save({"teacher": chunked | extras}, path := tmp_path / "surgical.pth")
    picture = random_clips(batch=1, frames=1, size=28)

    encoder = load_encoder(str(path), 28, architecture="vit_small_patch14_dinov2", **NORMALISATION)
    torch.testing.assert_close(encoder.build_model(["In", "Out"]).encode(picture), backbone(picture[0]))
    model, _ = from_backbone(path, ["In", "Out"], num_frames=4)
    found = model.surgformer(picture.expand(1, 4, -1, -1, -1)).pooler_output
    torch.testing.assert_close(found, backbone(picture[0]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"architecture": "test_vit"}, "needs timm's name for its architecture.* image_mean"),
        ({"architecture": "test_vat", **NORMALISATION}, "timm has no architecture test_vat"),
        ({"architecture": "test_resnet", **NORMALISATION}, "does not fit test_resnet: it lacks bn1.bias"),
        ({"architecture": "test_vit2", **NORMALISATION}, "does not fit test_vit2"),
        ({"architecture": "test_vit", **NORMALISATION, "image_mean": [124, 116, 104]}, "three numbers from 0 to 1"),
    ],
)
def test_a_file_of_weights_that_cannot_be_used_says_why(settings, cause, tmp_path):
    timm = pytest.importorskip("timm")
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "surgical.pth")
    with pytest.raises(InputError, match=cause):
        load_encoder(str(tmp_path / "surgical.pth"), **settings)


def test_a_backbone_that_an_earlier_release_downloaded_needs_no_hub(encoder, tmp_path, monkeypatch):
    """That release did not ask for a video processor, so the cache does not show that there is none."""
    repo, commit = tmp_path / "models--lab--earlier", "a" * 40
    shutil.copytree(encoder, repo / "snapshots" / commit)
    write_text(repo / "refs" / "main", commit)
    for absent in ("adapter_config.json", "processor_config.json"):
        write_text(repo / ".no_exist" / commit / absent, "")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert list(load_encoder("lab/earlier").processor.image_mean) == [0.5, 0.4, 0.3]
