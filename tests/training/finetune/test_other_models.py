"""transformers' own video classifiers, on Surgformer's road."""

import json

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForVideoClassification, AutoVideoProcessor, pipeline

from surgformer_hf import InputError, Project, SurgformerVideoProcessor, label_recording
from surgformer_hf.checkpoints.model_files import stated_normalization
from surgformer_hf.cli import main
from tests.support.tiny import SIZES, noise_frames, randomize
from tests.support.training import STORED, brief_run, read, stopped_at, weights

VIDEO = STORED / "data" / "videos" / "case03.mp4"
NORMALISATION = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.1]}
WIDTHS = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 5}
CLIPS = {"image_size": 16, "num_frames": 4, "intermediate_size": 16}
PREDICTOR = {"pred_hidden_size": 12, "pred_num_attention_heads": 1, "pred_num_hidden_layers": 1}
SHAPES = {
    "Timesformer": CLIPS | {"patch_size": 8},
    "VideoMAE": CLIPS | {"patch_size": 8},
    "Vivit": CLIPS | {"tubelet_size": [2, 8, 8]},
    "VJEPA2": PREDICTOR | {"crop_size": 16, "frames_per_clip": 4, "patch_size": 8, "num_pooler_layers": 1},
}


def save_published(kind, folder):
    """As such a model lies on the Hub: with another task's head, and with its own processor's settings."""
    config = getattr(transformers, f"{kind}Config")(**WIDTHS, **SHAPES[kind])
    randomize(AutoModelForVideoClassification.from_config(config)).save_pretrained(folder)
    name = "video_preprocessor_config.json" if kind == "VJEPA2" else "preprocessor_config.json"
    (folder / name).write_text(json.dumps(NORMALISATION))
    return folder


def flags(published, output, **changes):
    kept = {"model_name_or_path": published, "keep_architecture": True, "validation_videos": None}
    return brief_run(output, **dict.fromkeys(SIZES) | kept | changes)


@pytest.fixture(scope="module", params=SHAPES)
def published(request, tmp_path_factory):
    return save_published(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def trained(published, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    assert main(["train", *flags(published, folder)]) == 0
    return folder


def stored_probabilities(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4))


@torch.no_grad()
def test_it_trains_as_itself_and_predict_gives_what_its_forward_gives(published, trained, surgformer, tmp_path):
    model, processor = (
        AutoModelForVideoClassification.from_pretrained(trained),
        AutoVideoProcessor.from_pretrained(trained),
    )
    before = AutoModelForVideoClassification.from_pretrained(published)
    assert type(model) is type(before)
    assert model.config.problem_type is None
    assert {key: list(getattr(processor, key)) for key in NORMALISATION} == NORMALISATION
    old, new = (torch.cat([weight.flatten() for weight in each.base_model.parameters()]) for each in (before, model))
    assert 0 < (new - old).abs().max() < 0.1

    clips = torch.cat([processor(VIDEO, at_seconds=second).pixel_values for second in range(24)])
    expected = model(clips).logits.softmax(-1)
    assert expected.std(0).max() > 1e-4
    assert surgformer("predict", VIDEO, "--model", trained, "--output", tmp_path)[0] == 0
    for folder in (tmp_path, trained / "predictions"):
        np.testing.assert_allclose(stored_probabilities(folder / "case03.csv"), expected, atol=2e-6)
    (best,) = pipeline("video-classification", model=trained)(VIDEO, top_k=1, at_seconds=9)
    assert best["score"] == pytest.approx(expected[9].max().item(), abs=1e-6)

    sides = ["--references", STORED / "data" / "labels", "--predictions", tmp_path, "--skip-unpaired"]
    report = json.loads(surgformer("score", *sides, "--phases", *"abc", "--json")[1])
    assert report["strict"] == read(trained / "test_scores.json")["strict"]


def test_it_resumes_to_the_same_weights_and_is_scored_again_as_itself(published, trained, surgformer, tmp_path):
    with stopped_at(8):
        surgformer("train", *flags(published, tmp_path / "run"))
    assert "Resuming" in surgformer("train", *flags(published, tmp_path / "run"))[1]
    assert_close(weights(tmp_path / "run"), weights(trained), atol=0, rtol=0)

    assert "has finished" in surgformer("train", *flags(published, tmp_path / "run"))[1]
    assert surgformer("train", *flags(trained, tmp_path / "again", keep_architecture=None, do_predict=True))[0] == 0
    for folder in ("run", "again"):
        found, expected = (each / "predictions" / "case03.csv" for each in (tmp_path / folder, trained))
        assert found.read_text() == expected.read_text()


@torch.no_grad()
def test_it_is_a_memory_models_encoder(published, surgformer, tmp_path):
    data = ["--data_dir", STORED / "data", "--phases=a,b,c", "--train_videos=1,2", "--backend=torch", "--dtype=float32"]
    status, _, errors = surgformer(
        "train", "--recipe=few-videos", *data, "--encoder", published, "--output_dir", tmp_path
    )
    assert status == 0, errors
    model, processor = AutoModel.from_pretrained(tmp_path), AutoVideoProcessor.from_pretrained(tmp_path)
    assert (model.config.num_frames, list(processor.image_std)) == (4, NORMALISATION["image_std"])
    expected = model(**processor(VIDEO)).step_logits[0].exp()
    found = label_recording(VIDEO, tmp_path, dtype="float32").probabilities[:: processor.frame_interval]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_model_that_was_not_trained_on_our_clips_says_what_to_do(published):
    for model in (published, AutoModelForVideoClassification.from_pretrained(published)):
        with pytest.raises(InputError, match=r"has no video processor of ours.*keep_architecture"):
            label_recording(VIDEO, model)


def test_lora_adapts_it_too(published, surgformer, tmp_path):
    pytest.importorskip("peft")
    status, _, errors = surgformer("train", *flags(published, tmp_path / "run", lora_rank=2, max_steps=4))
    assert status == 0, errors
    stored = stored_probabilities(tmp_path / "run" / "predictions" / "case03.csv")
    np.testing.assert_allclose(label_recording(VIDEO, tmp_path / "run").probabilities, stored, atol=1e-5)


@pytest.mark.parametrize("normalises", [True, False])
def test_vivit_keeps_the_offset_of_its_normalisation(normalises, tmp_path):
    theirs = transformers.VivitImageProcessor(do_resize=False, do_center_crop=False, do_normalize=normalises)
    theirs.save_pretrained(tmp_path)
    frames = list(noise_frames(4))
    ours = SurgformerVideoProcessor(num_frames=4, do_resize=False, do_crop_margin=False)
    found = ours(frames, **stated_normalization(str(tmp_path))).pixel_values
    assert_close(found, theirs(frames, return_tensors="pt").pixel_values)


def test_training_in_python_returns_it_with_its_head(tmp_path):
    model = Project(None).train(
        model_name_or_path=save_published("Timesformer", tmp_path / "published"),
        keep_architecture=True,
        data_dir=STORED / "data",
        phases=list("abc"),
        train_videos=1,
        max_steps=1,
        output_dir=tmp_path / "run",
        report_to="none",
    )
    assert type(model) is transformers.TimesformerForVideoClassification


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("VideoMAE", {"keep_architecture": None}, "train it as it is, with --keep_architecture"),
        ("Vivit", {"num_frames": 8}, "do not fit another num_frames"),
        ("VideoMAE", {"test_num_frames": 8}, "takes only clips of 4 frames"),
        ("VJEPA2", {"num_frames": 5}, "in groups of 2"),
        ("Timesformer", {"model_name_or_path": None}, "--keep_architecture needs --model_name_or_path"),
    ],
)
def test_what_a_model_cannot_take_is_refused(kind, changes, message, surgformer, tmp_path):
    status, _, errors = surgformer("train", *flags(save_published(kind, tmp_path / kind), tmp_path / "run", **changes))
    assert status == 1
    assert message in errors
