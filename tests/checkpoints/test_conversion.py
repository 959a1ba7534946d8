import argparse
import json
import os
import zipfile

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import label_recording
from surgformer_hf.checkpoints.conversion import build_model, from_backbone
from surgformer_hf.checkpoints.key_names import to_timm_names
from surgformer_hf.checkpoints.sources import open_source
from tests.support import FIXTURES, contents
from tests.support.tiny import SIZES, random_clips, randomize
from tests.support.training import IMAGE_SIZES, save_tiny_vit

BASELINE = FIXTURES / "model" / "baseline.weights.safetensors"


def reference(variant="hta_target", part="weights"):
    return load_file(FIXTURES / "model" / f"{variant}.{part}.safetensors")


def save_as_numpy_1(content, path):
    """NumPy 1 pickled its scalars under another module name."""
    torch.save(content, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(b"numpy._core", b"numpy.core") if name.endswith(".pkl") else data)


OPTIMISER = {"param_groups": [{"lr": np.float64(1e-4), "step": np.int64(3)}]}
FILE_KINDS = {
    "mp_rank_00_model_states.pt": lambda w, path: save_as_numpy_1(
        {"module": w, "optimizer": OPTIMISER, "names": {"a"}}, path
    ),
    "checkpoint-49.pth": lambda w, path: torch.save(
        {"model": w, "optimizer": OPTIMISER, "args": argparse.Namespace(a=1)}, path
    ),
    "weights.safetensors": save_file,
}


@pytest.fixture
def convert(surgformer, tmp_path):
    def run(path, *flags, heads=4):
        return surgformer("convert", path, tmp_path / "out", f"--num-attention-heads={heads}", *flags)

    return run


@pytest.mark.parametrize("kind", FILE_KINDS)
@pytest.mark.parametrize("variant", ["baseline", "hta_mean", "hta_target"])
def test_the_authors_files_convert(convert, tmp_path, kind, variant):
    FILE_KINDS[kind](reference(variant), tmp_path / kind)
    assert convert(tmp_path / kind, "--dataset=autolaparo")[0] == 0
    model, case = AutoModel.from_pretrained(tmp_path / "out"), reference(variant, "case")
    assert_close(model(case["pixel_values"].float()).logits, case["logits"].float(), atol=2e-5, rtol=0)
    assert model.config.id2label[6] == "Washing"
    assert not AutoVideoProcessor.from_pretrained(tmp_path / "out").do_crop_margin


@pytest.mark.parametrize("flags", [(), ("--phases", *"abcdefg")])
def test_the_authors_weights_do_not_lose_their_margin_cut_to_a_guess(convert, tmp_path, flags):
    assert "--dataset, or give --crop-margin" in convert(BASELINE, *flags)[2]
    assert not (tmp_path / "out").exists()


def test_without_a_data_set_phases_are_not_guessed(convert, tmp_path):
    assert "generic names" in convert(BASELINE, "--crop-margin")[2]
    assert AutoModel.from_pretrained(tmp_path / "out").config.id2label[0] == "Phase 0"
    assert AutoVideoProcessor.from_pretrained(tmp_path / "out").do_crop_margin
    assert "exists already" in convert(BASELINE, "--crop-margin")[2]


def test_a_converted_backbone_labels_nothing_until_it_is_trained(convert, surgformer, tmp_path, video):
    assert convert(save_tiny_vit(tmp_path / "vit"), "--phases", "a", "b")[0] == 0
    status, _, errors = surgformer("predict", video, "--model", tmp_path / "out", "--output", tmp_path / "results")
    assert status == 1
    assert "head is untrained" in errors

    model = AutoModel.from_pretrained(tmp_path / "out")
    model(random_clips(frames=16), labels=torch.tensor([1, 1])).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.save_pretrained(tmp_path / "out")
    assert len(label_recording(video, tmp_path / "out")) == 41


def test_from_backbone_gives_what_convert_saves(convert, tmp_path):
    vit = save_tiny_vit(tmp_path / "vit", image_mean=[0.5] * 3)
    convert(vit, "--phases", "a", "b")
    model, processor = from_backbone(vit, ["a", "b"])
    assert_close(model.surgformer.state_dict(), AutoModel.from_pretrained(tmp_path / "out").surgformer.state_dict())
    assert list(processor.image_mean) == [0.5] * 3
    with pytest.raises(TypeError, match="num_frame"):
        from_backbone(vit, ["a", "b"], num_frame=8)


@torch.no_grad()
def test_interpolated_positions_are_those_of_a_model_built_for_that_size(tmp_path):
    vit, clips = save_tiny_vit(tmp_path), random_clips(size=48)
    small, large = (from_backbone(vit, ["a", "b"], image_size=size)[0].surgformer for size in (32, 48))
    assert_close(small(clips, interpolate_pos_encoding=True).pooler_output, large(clips).pooler_output)


def test_a_file_that_wants_to_run_code_is_refused(convert, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": reference(), "args": MakesFolder()}, tmp_path / "bad.pth")
    status, _, errors = convert(tmp_path / "bad.pth")
    assert status == 1
    assert "would run code" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["bad.pth"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("blocks.1.norm2.bias"), "lacks weights layers.1.mlp.norm.bias"),
        (lambda w: w.pop("blocks.1.norm_cls.bias"), "lacks weights layers.1.spatial.cls_norm.bias"),
        (lambda w: w.pop("head.weight"), "lacks the weights head.weight"),
        (lambda w: w.update(register_tokens=torch.ones(1)), "has unused weights register_tokens"),
        (lambda w: w.update({"norm.bias": torch.ones(3)}), "has wrongly shaped weights norm.bias"),
    ],
)
def test_an_unexpected_weight_is_named(convert, tmp_path, change, message):
    weights = reference()
    change(weights)
    save_file(weights, tmp_path / "w.safetensors")
    assert message in convert(tmp_path / "w.safetensors", "--dataset=cholec80")[2]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("content", [b"", b"text, not weights", b"PK\x03\x04 cut off"])
@pytest.mark.parametrize("name", ["w.pth", "w.safetensors"])
def test_other_files_are_refused(convert, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert f"{name}: not a file of weights" in convert(tmp_path / name)[2]


@pytest.mark.parametrize("form", ["folder", "k400.pyth", "k400.pyth?dl=0"])
def test_a_timesformer_gives_its_own_logits_and_starts_a_surgformer(tmp_path, form):
    theirs = randomize(transformers.TimesformerForVideoClassification(transformers.TimesformerConfig(**SIZES)))
    theirs.save_pretrained(path := tmp_path)
    if form != "folder":
        weights = to_timm_names(load_file(tmp_path / "model.safetensors"))
        torch.save({"model_state": {f"model.{key}": w for key, w in weights.items()}}, path := tmp_path / form)
    source = open_source(str(path), num_attention_heads=4)
    baseline = build_model(source, "ab", keep_head=True)
    assert_close(baseline(random_clips()).logits, theirs(random_clips()).logits, atol=2e-5, rtol=0)

    paper = {"temporal_attention": "hierarchical", "cls_aggregation": "target", "num_frames": 16}
    start = build_model(source, "abc", keep_head=False, **paper).surgformer
    assert not start.embeddings.time_embeddings.any()
    for segment in start.layers[1].temporal.segments:
        assert_close(segment.state_dict(), baseline.surgformer.layers[1].temporal.segments[0].state_dict())


@pytest.mark.parametrize(
    ("model_class", "size"),
    [("ViTModel", 32), ("ViTForImageClassification", 32), ("ViTMAEForPreTraining", 32), ("Dinov2Model", 48)],
)
def test_an_image_model_gives_its_own_class_feature_on_a_still_clip(tmp_path, model_class, size):
    model_class = getattr(transformers, model_class)
    decoder = {"decoder_hidden_size": 32, "decoder_num_hidden_layers": 1, "mask_ratio": 0.0}
    theirs = randomize(model_class(model_class.config_class(**IMAGE_SIZES, **decoder)))
    theirs.save_pretrained(tmp_path)
    picture = random_clips(frames=1, size=size)
    expected = theirs.base_model(picture[:, 0]).last_hidden_state[:, 0]

    ours = build_model(open_source(str(tmp_path)), "ab", False, cls_aggregation="mean", image_size=size).surgformer
    assert_close(ours(picture.expand(-1, 16, -1, -1, -1)).pooler_output, expected, atol=2e-5, rtol=0)
    assert_close(ours.layers[0].temporal.segments[2].state_dict(), ours.layers[0].spatial.attention.state_dict())


def test_a_timm_or_mae_file_gives_the_same_start(tmp_path):
    """The reference weights without their temporal part are a ViT under timm's names."""
    weights = {k: w.float() for k, w in reference("baseline").items() if "temporal" not in k and k != "time_embed"}
    extras = {"mask_token": torch.ones(1, 1, 32), "decoder_embed.weight": torch.ones(4, 32)}
    torch.save({"model": weights | extras}, tmp_path / "mae.pth")
    source = open_source(str(tmp_path / "mae.pth"), num_attention_heads=4)
    assert sorted(source.dropped) == ["decoder_embed.weight", "head.bias", "head.weight", "mask_token"]
    layer = build_model(source, "ab", keep_head=False).surgformer.layers[1]
    assert_close(layer.temporal.segments[1].qkv.weight, weights["blocks.1.attn.qkv.weight"])
    assert not layer.temporal.output.weight.any()


def test_an_existing_empty_folder_is_filled_in_place(convert, tmp_path):
    """Windows cannot rename a folder onto another, and a shell that stands in the folder would be left in none."""
    (tmp_path / "out").mkdir()
    identity = (tmp_path / "out").stat().st_ino
    assert convert(BASELINE, "--dataset=cholec80")[0] == 0
    assert (tmp_path / "out").stat().st_ino == identity
    assert (tmp_path / "out" / "model.safetensors").exists()


def test_a_folder_with_files_is_left_as_it_is(convert, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "README.md").write_text("mine")
    assert convert(BASELINE, "--dataset=cholec80")[0] == 1
    assert contents(tmp_path) == {"out/README.md": b"mine"}


def test_a_web_address_is_named_as_one(convert):
    status, _, errors = convert("https://files.invalid/s/secret/k400.pyth?dl=0")
    assert status == 1
    assert "download the file" in errors
    assert "secret" not in errors


@pytest.mark.parametrize(
    ("stated", "mean", "std"),
    [
        ({"image_mean": [0.5, 0.4, 0.3], "image_std": 0.5}, [0.5, 0.4, 0.3], [0.5] * 3),
        ({"image_mean": [0.5] * 3, "do_normalize": False}, [0] * 3, [1] * 3),
        ({}, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ],
)
def test_a_backbone_keeps_its_own_normalisation(convert, tmp_path, stated, mean, std):
    save_tiny_vit(tmp_path / "vit", **stated)
    assert convert(tmp_path / "vit", "--phases", "a", "b")[0] == 0
    processor = AutoVideoProcessor.from_pretrained(tmp_path / "out")
    assert (list(processor.image_mean), list(processor.image_std)) == (mean, std)


def test_a_timm_repo_keeps_its_own_normalisation(tmp_path):
    weights = {k: w for k, w in reference("baseline").items() if "temporal" not in k and k != "time_embed"}
    save_file(weights, tmp_path / "model.safetensors")
    config = {"architecture": "vit", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert open_source(str(tmp_path), 4).normalization == {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}


def test_heads_that_contradict_the_config_are_refused(convert, tmp_path):
    save_tiny_vit(tmp_path / "vit")
    assert "num_attention_heads 4, not 2" in convert(tmp_path / "vit", "--phases=a,b", heads=2)[2]


@torch.no_grad()
def test_a_timesformer_that_dino_trained_converts_from_its_teacher(convert, tmp_path):
    plain = {name: value for name, value in reference("baseline").items() if not name.startswith("head.")}
    teacher = {f"backbone.{name}": value for name, value in plain.items()} | {"head.last_layer.weight_g": torch.ones(1)}
    student = {f"module.{name}": value * 2 for name, value in teacher.items()}
    torch.save({"student": student, "teacher": teacher, "args": argparse.Namespace()}, tmp_path / "endo.pth")
    assert convert(tmp_path / "endo.pth", "--phases", "a", "b")[0] == 0

    expected = from_backbone(BASELINE, ["a", "b"], num_attention_heads=4)[0].surgformer
    assert_close(AutoModel.from_pretrained(tmp_path / "out").surgformer.state_dict(), expected.state_dict())
    assert json.loads((tmp_path / "out" / "provenance.json").read_text())["starting_weights"] == "a TimeSformer"
