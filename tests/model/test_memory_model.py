import json
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoConfig, AutoModel, AutoVideoProcessor, pipeline

from surgformer_hf import InputError, LiveSession, SurgformerMemoryConfig, label_recording, phase_at, read_frames
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.model.phase_memory import HeadSettings
from surgformer_hf.runtime.loading import load_parts
from tests.support import FIXTURES
from tests.support.tiny import noise_frames, random_clips, randomize

RELEASE = FIXTURES / "release-0.2"


@pytest.mark.parametrize(("results", "smooth"), [("results", False), ("results-smoothed", True)])
def test_a_model_of_release_0_2_gives_the_answers_and_the_fingerprint_that_it_gave(results, smooth):
    model, stored = RELEASE / "memory-model", RELEASE / results / "op3"
    timeline = label_recording(RELEASE / "recordings" / "videos" / "op3.mp4", model, smooth=smooth, backend="torch")
    expected = np.loadtxt(stored.with_suffix(".csv"), delimiter=",", skiprows=1, usecols=(2, 3, 4))
    np.testing.assert_allclose(timeline.probabilities, expected, atol=1e-5)
    assert timeline.unfamiliar is None
    fingerprint = json.loads(stored.with_suffix(".json").read_text())["model"]["fingerprint"]
    assert load_parts(model).manifest.identify() == fingerprint


def test_features_are_pooled_as_in_release_0_2():
    model = RELEASE / "memory-model"
    inputs = AutoVideoProcessor.from_pretrained(model, trust_remote_code=False)(RELEASE / "recordings/videos/op1.mp4")
    found = AutoModel.from_pretrained(model, trust_remote_code=False)(**inputs).features[0]
    stored = load_file(RELEASE / "features" / "op1.safetensors")
    np.testing.assert_allclose(found, stored["features"][stored["times"] % 2 == 0], atol=1e-4)


def test_class_tokens_come_from_the_last_layer_and_from_a_sixth_and_a_third_before_it():
    sizes = {"image_size": 16, "patch_size": 8, "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 12}
    config = SurgformerMemoryConfig(encoder_config={"model_type": "dinov2", **sizes}, feature_size=32)
    model, clips = randomize(AutoModel.from_config(config)), random_clips(batch=2, frames=1, size=16)
    layers = torch.stack(model.encoder(clips[:, 0], output_hidden_states=True).hidden_states)
    layers = torch.nn.functional.layer_norm(layers, [8])
    expected = [layers[12, :, 0], layers[10, :, 0], layers[8, :, 0], layers[12, :, 1:].mean(1)]
    torch.testing.assert_close(model.encode(clips), torch.cat(expected, dim=-1))


def edited(checkpoint, folder, change):
    shutil.copytree(checkpoint, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    return load_parts(folder).manifest


def test_the_pooling_is_in_the_config_and_in_the_stored_features_key(memory_checkpoint, tmp_path):
    def pooled(name):
        return edited(memory_checkpoint, tmp_path, lambda config: config["encoder_config"].update(feature_pooling=name))

    assert AutoConfig.from_pretrained(memory_checkpoint).encoder_config.feature_pooling == "class_tokens"
    assert pooled("mean").identify_network() != pooled("class_tokens").identify_network()
    with pytest.raises(InputError, match="feature_pooling"):
        pooled("from a later release")


def test_every_setting_of_the_head_is_in_the_fingerprint(memory_checkpoint, tmp_path):
    changes = {field.name: 0.5 for field in fields(HeadSettings)} | {"online_hmm": False, "least_steps": [1, 2, 3, 4]}
    manifests = [edited(memory_checkpoint, tmp_path, lambda c, own=own: c.update([own])) for own in changes.items()]
    fingerprints = {manifest.identify() for manifest in (load_parts(memory_checkpoint).manifest, *manifests)}
    assert len(fingerprints) == len(changes) + 1


def test_later_frames_change_no_earlier_online_answer(memory_checkpoint, tmp_path):
    frames = noise_frames(41)
    write_video(tmp_path / "one.mkv", frames, fps=1, lossless=True)
    write_video(tmp_path / "other.mkv", [*frames[:21], *noise_frames(20, seed=1)], fps=1, lossless=True)
    one, other = (
        label_recording(tmp_path / name, memory_checkpoint).probabilities for name in ("one.mkv", "other.mkv")
    )
    np.testing.assert_array_equal(one[:22], other[:22])
    assert np.abs(one[22] - other[22]).max() > 1e-3

    one, other = (label_recording(path, memory_checkpoint, smooth=True) for path in sorted(tmp_path.glob("*.mkv")))
    assert one.uses_later_frames
    assert np.abs(one.probabilities[20] - other.probabilities[20]).max() > 1e-4


def test_the_first_frames_change_the_last_answer(memory_checkpoint):
    model, frames = AutoModel.from_pretrained(memory_checkpoint), random_clips(batch=1, frames=30)
    assert (model(frames).logits - model(frames[:, 5:]).logits).abs().max() > 1e-3


def test_predict_live_and_the_pipeline_agree(memory_checkpoint, video, surgformer, tmp_path):
    assert surgformer("predict", video, "--model", memory_checkpoint, "--output", tmp_path, "--formats")[0] == 0
    predicted = np.loadtxt(tmp_path / "case.csv", delimiter=",", skiprows=1, usecols=range(2, 6))

    session = LiveSession(memory_checkpoint)
    answers = [session.update(frame, index / 5) for index, frame in enumerate(read_frames(video, fps=5))]
    np.testing.assert_allclose([list(a.probabilities.values()) for a in answers[::5]], predicted, atol=1e-4)

    piped = {
        row["label"]: row["score"] for row in pipeline("video-classification", model=str(memory_checkpoint))(str(video))
    }
    assert piped == pytest.approx(answers[-1].probabilities, abs=1e-4)
    assert list(phase_at(video, 17, memory_checkpoint).probabilities.values()) == pytest.approx(predicted[17], abs=1e-4)


def test_a_case_in_three_files_equals_the_same_case_in_one(memory_checkpoint, tmp_path):
    frames = noise_frames(120)
    write_video(tmp_path / "whole.mkv", frames, fps=4, lossless=True)
    parts = [tmp_path / f"part{number}.mkv" for number in range(3)]
    for path, piece in zip(parts, np.split(frames, [37, 83]), strict=True):
        write_video(path, piece, fps=4, lossless=True)
    whole, joined = (label_recording(files, memory_checkpoint) for files in (tmp_path / "whole.mkv", parts))
    np.testing.assert_array_equal(joined.probabilities, whole.probabilities)


@pytest.mark.slow
def test_it_loads_by_its_own_code_without_the_package(memory_checkpoint, video, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path))
    script = Path(__file__).parents[1] / "support" / "without_package.py"
    answers = json.loads(subprocess.check_output([sys.executable, script, memory_checkpoint, video]))
    inputs = AutoVideoProcessor.from_pretrained(memory_checkpoint)(video)
    expected = AutoModel.from_pretrained(memory_checkpoint)(**inputs).logits[0]
    assert answers["module"].startswith("transformers_modules")
    torch.testing.assert_close(torch.tensor(answers["logits"]), expected.expand(2, -1))
    assert answers["pipeline"][0]["score"] == pytest.approx(expected.exp().max().item(), abs=1e-5)


def test_half_precision_leaves_the_head_in_full(memory_checkpoint):
    model = AutoModel.from_pretrained(memory_checkpoint, dtype=torch.bfloat16)
    assert (model.encoder.dtype, model.memory_head.weight.dtype) == (torch.bfloat16, torch.float32)
    assert model(random_clips(batch=2, frames=3)).logits.shape == (2, 4)


@pytest.mark.parametrize(
    "setting",
    [
        {"centring": 1.5},
        {"states_per_phase": 0},
        {"evidence_weight": 0.0},
        {"format_version": 3},
        {"online_temperature": 0.0},
    ],
)
def test_an_impossible_setting_is_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting)).replace("format_", "format ")):
        SurgformerMemoryConfig(**setting)


def test_another_clip_length_is_refused(memory_checkpoint, video):
    assert AutoConfig.from_pretrained(memory_checkpoint).num_frames == 1
    with pytest.raises(InputError, match="num_frames"):
        label_recording(video, memory_checkpoint, num_frames=8)
