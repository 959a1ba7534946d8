"""Training on the files that `surgformer features` wrote at another site."""

import json
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from surgformer_hf import Project
from surgformer_hf.errors import InputError
from surgformer_hf.project.status import Status
from tests.support.operations import PHASES, write_labels, write_operation
from tests.support.timelines import no_figures  # noqa: F401
from tests.support.tiny import save_tiny_encoder

LENGTHS = {"op1": (16, 14, 12), "op2": (12, 18, 14), "op3": (14, 12, 16), "op4": (18, 14, 12), "op5": (14, 14, 14)}


def site(folder, *names):
    for name in names:
        write_operation(folder, name, int(name[-1]), LENGTHS[name])
    return folder


@pytest.fixture
def export(tmp_path, encoder):
    """Writes the features of the other site's three operations."""
    theirs = site(tmp_path / "theirs", "op2", "op3", "op4")

    def write(output="sent", **given):
        usual = {"model": encoder, "videos": theirs / "videos", "labels": theirs / "labels", "phases": PHASES}
        Project(None).features(output=tmp_path / output, **usual | given)
        return tmp_path / output

    return write


@pytest.fixture
def train(tmp_path, encoder):
    """Trains on our one operation, and tests on another."""
    ours = site(tmp_path / "ours", "op1", "op5")

    def run(output="model", **given):
        usual = {"recipe": "few-videos", "encoder": encoder, "data_dir": ours, "phases": PHASES, "test_videos": "op5"}
        return Project(None).train_model(output_dir=tmp_path / output, **usual | given).folder

    return run


def read(path):
    return json.loads(path.read_text())


def assert_same_head(one, other):
    assert read(one / "config.json") == read(other / "config.json")
    expected = load_file(other / "model.safetensors")
    for name, array in load_file(one / "model.safetensors").items():
        np.testing.assert_allclose(array, expected[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("given", [{}, {"every": 2}, {"phases": [phase.upper() for phase in PHASES[::-1]]}])
def test_feature_files_give_the_model_that_their_recordings_give(train, export, tmp_path, monkeypatch, given):
    # On some processors a feature's last digit depends on the size of its batch, and `every` changes that.
    monkeypatch.setattr("surgformer_hf.runtime.backends.torch_network._MAX_BATCH", 1)
    pooled = train(feature_files=export(**given))
    together = train("together", data_dir=site(tmp_path / "all", *LENGTHS))
    assert_same_head(pooled, together)
    assert "Training used 1 of its videos, and the features of 3 from elsewhere" in (pooled / "README.md").read_text()
    assert read(pooled / "provenance.json")["seen_recordings"] == read(together / "provenance.json")["seen_recordings"]


def test_a_file_of_our_test_video_or_one_that_came_twice_is_left_out(train, export, tmp_path):
    sent = export()
    ours = export("of-ours", videos=tmp_path / "ours" / "videos", labels=tmp_path / "ours" / "labels")
    with pytest.warns(UserWarning, match="here already are left out: op1.safetensors, op5.safetensors, op2"):
        model = train(feature_files=[sent, ours, sent / "op2.safetensors"])
    assert_same_head(model, train("plain", feature_files=sent))


def test_files_that_do_not_fit_are_refused_by_name(train, export, tmp_path):
    sent = export()
    unfit = {
        "comes from another encoder": export("a", model=save_tiny_encoder(tmp_path / "other", seed=1)),
        "another crop_margin": export("b", crop_margin=False),
        r"has other phases \(Access, Repair, Closure, Idle, not": export("c", phases=[*PHASES, "Idle"]),
    }
    for cause, folder in unfit.items():
        shutil.copy(folder / "op3.safetensors", sent / "op3.safetensors")
        with pytest.raises(InputError, match=f"op3.safetensors: .*{cause}"):
            train(feature_files=sent)
    with pytest.raises(InputError, match="has a feature every 4 s, and the model takes one every 2 s"):
        train(feature_files=sent / "op2.safetensors", frame_interval=2)
    with pytest.raises(InputError, match="holds no features with labels"):
        train(feature_files=export("d", labels=None, phases=None))
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("damage", ["cut", "not numbers", "zeros", "labels", "times", "weights"])
def test_a_damaged_file_is_refused_by_name(train, export, encoder, damage):
    path = export() / "op3.safetensors"
    with safe_open(path, "np") as file:
        about, arrays = file.metadata(), load_file(path)
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:-100])
    elif damage == "weights":
        shutil.copy(encoder / "model.safetensors", path)
    else:
        name, factor = {"labels": ("labels", 5), "times": ("times", 0), "zeros": ("features", 0)}.get(
            damage, ("features", np.nan)
        )
        arrays[name][-3:] *= factor
        save_file(arrays, path, about)
    with pytest.raises(InputError, match=r"op3\.safetensors: is damaged"):
        train(feature_files=path.parent)


@pytest.mark.usefixtures("no_figures")
def test_a_project_lists_them_and_can_train_before_it_has_a_label(export, encoder, tmp_path):
    folder = site(tmp_path / "ours", "op1", "op5")
    shutil.rmtree(folder / "labels")
    Project.create(folder, phases=PHASES, encoder=encoder)
    with (folder / "surgformer.yaml").open("a") as settings:
        settings.write("feature_files: [partner]\n")
    partner = export("ours/partner")
    (project := Project(folder)).train_model()
    assert project.predict()["op1"].durations == pytest.approx(dict(zip(PHASES, LENGTHS["op1"], strict=True)), abs=4)
    assert not Status(project).model_changes

    (partner / "op4.safetensors").unlink()
    assert Status(project).model_changes.settings == ("feature_files",)
    for name in ("op1", "op5"):
        write_labels(folder, name, LENGTHS[name])
    report = project.cross_validate()
    assert report["videos"] == ["op1", "op5"]
    assert Status(project).is_check_current
