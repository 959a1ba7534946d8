import errno
import os
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file
from transformers import AutoModel, AutoVideoProcessor

from tests.support import FIXTURES

RELEASE = FIXTURES / "release-0.2"


def test_it_writes_the_models_own_features_with_their_times(surgformer, memory_checkpoint, video, tmp_path):
    assert surgformer("features", video, "--model", memory_checkpoint, "--output", tmp_path)[0] == 0
    written = load_file(tmp_path / "case.safetensors")
    inputs = AutoVideoProcessor.from_pretrained(memory_checkpoint)(video)
    expected = AutoModel.from_pretrained(memory_checkpoint)(**inputs).features[0]
    assert written["times"].tolist() == list(range(0, 41, 2))
    np.testing.assert_allclose(written["features"], expected, atol=1e-4)
    assert safe_open(tmp_path / "case.safetensors", "np").metadata()["format_version"] == "1"


def test_a_surgformers_features_may_be_closer_together_than_its_frames(surgformer, checkpoint, video, tmp_path):
    assert surgformer("features", video, "--model", checkpoint, "--output", tmp_path, "--every", 1)[0] == 0
    inputs = AutoVideoProcessor.from_pretrained(checkpoint)(video, at_seconds=23)
    expected = AutoModel.from_pretrained(checkpoint).surgformer(**inputs).pooler_output[0].detach()
    np.testing.assert_allclose(load_file(tmp_path / "case.safetensors")["features"][23], expected, atol=1e-4)
    status, _, errors = surgformer("features", video, "--model", checkpoint, "--output", tmp_path, "--every", 3)
    assert (status, "--every" in errors) == (1, True)


@pytest.mark.parametrize("obstacle", ["broken.mp4", "out/broken.safetensors"])
def test_a_bad_recording_or_someones_file_stops_no_other(surgformer, encoder, video, tmp_path, obstacle):
    (tmp_path / "out").mkdir()
    for name in ("broken.mp4", "whole.mp4"):
        shutil.copy(video, tmp_path / name)
    (tmp_path / obstacle).write_text("not ours")
    status, _, errors = surgformer("features", tmp_path, "--model", encoder, "--output", tmp_path / "out")
    assert (status, obstacle in errors, (tmp_path / obstacle).read_text()) == (1, True, "not ours")
    assert load_file(tmp_path / "out" / "whole.safetensors")["features"].shape == (11, 128)


def test_folders_of_pictures_another_size_and_labels(surgformer, tmp_path):
    (tmp_path / "op5.csv").write_text("start (s),end (s),phase\n0,2,Repair\n4,6,Access\n")
    command = ["features", RELEASE / "pictures", "--frame-fps=1", "--model", RELEASE / "memory-model"]
    labels = ["--labels", tmp_path / "op5.csv", "--phases", "Access", "Repair"]
    assert surgformer(*command, *labels, "--output", tmp_path / "usual")[0] == 0
    assert surgformer(*command, "--image_size=64", "--output", tmp_path / "large")[0] == 0
    usual, large = (load_file(tmp_path / name / "op5.safetensors") for name in ("usual", "large"))
    assert usual["labels"].tolist() == [1, -1, 0]
    assert safe_open(tmp_path / "usual" / "op5.safetensors", "np").metadata()["phases"] == '["Access", "Repair"]'
    assert np.abs(usual["features"] - large["features"]).max() > 0.01


def test_the_files_of_release_0_2_are_ours_and_hold_the_same_features(surgformer, tmp_path):
    out = shutil.copytree(RELEASE / "features", tmp_path / "out")
    videos, model = RELEASE / "recordings" / "videos", RELEASE / "memory-model"
    assert surgformer("features", videos, "--join-parts", "--model", model, "--output", out)[0] == 0
    for name in ("op1.safetensors", "op4.safetensors"):
        expected = load_file(RELEASE / "features" / name)["features"]
        np.testing.assert_allclose(load_file(out / name)["features"], expected, atol=1e-4)


@pytest.mark.parametrize("every", [0, 10**30])
def test_an_impossible_step_names_its_flag(surgformer, encoder, video, tmp_path, every):
    assert (
        "--every must be"
        in surgformer("features", video, "--model", encoder, "--output", tmp_path, "--every", every)[2]
    )


def test_files_that_lost_their_ledger_and_were_made_with_the_margin_on_are_ours(surgformer, encoder, video, tmp_path):
    command = ["features", video, "--model", encoder, "--output"]
    surgformer(*command, tmp_path / "new")
    surgformer(*command, tmp_path / "earlier", "--no-crop-margin")
    uncropped = load_file(tmp_path / "earlier" / "case.safetensors")["features"]
    shutil.rmtree(tmp_path / "earlier" / ".surgformer")
    assert surgformer(*command, tmp_path / "earlier")[0] == 0
    assert np.array_equal(load_file(tmp_path / "earlier" / "case.safetensors")["features"], uncropped)
    assert not np.array_equal(load_file(tmp_path / "new" / "case.safetensors")["features"], uncropped)


def test_a_full_disk_ends_the_run(surgformer, encoder, tmp_path, monkeypatch):
    def fill_up(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    errors = surgformer("features", RELEASE / "recordings" / "videos", "--model", encoder, "--output", tmp_path)[2]
    assert errors.count("the disk is full") == 1
