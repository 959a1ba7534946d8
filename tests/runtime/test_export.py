import json
import re
import shutil
import signal
import tomllib
from functools import cache

import numpy as np
import pytest

from surgformer_hf import InputError, label_recording
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.cli import main
from surgformer_hf.runtime.backends import converting
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from tests.support import FIXTURES, ROOT, contents, python
from tests.support.tiny import noise_frames, save_tiny_checkpoint

pytest.importorskip("onnxscript")

RELEASED = FIXTURES / "format-1" / "checkpoint"
EACH_KIND_AND_FORMAT = [
    ("clips", "openvino"),
    ("memory", "onnx"),
    pytest.param("clips", "onnx", marks=pytest.mark.slow),
    pytest.param("memory", "openvino", marks=pytest.mark.slow),
]

WITHOUT_PACKAGES = """
import json, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))
from surgformer_hf.cli import main
print(json.dumps([main(command) for command in json.loads(sys.argv[1])]))
"""


def left_out_by_the_manual():
    """The packages that an installation without PyTorch lacks."""
    light = (ROOT / "requirements-without-torch.txt").read_text(encoding="utf-8")
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    names = [re.match(r"[\w-]+", line)[0] for line in needed if f"\n{line}\n" not in light]
    assert {"torch", "transformers"} <= set(names)
    return [*names, "onnx", "onnx_ir", "onnxscript"]


@pytest.fixture(scope="module")
def models(memory_checkpoint):
    return {"clips": RELEASED, "memory": memory_checkpoint}


@pytest.fixture(scope="module")
def exported(models, tmp_path_factory):
    @cache
    def export(kind, backend, *flags):
        folder = tmp_path_factory.mktemp("export")
        assert main(["export", str(models[kind]), str(folder), "--format", backend, *flags]) == 0
        return folder

    return export


@pytest.mark.parametrize(("kind", "backend"), EACH_KIND_AND_FORMAT)
def test_an_export_answers_as_its_checkpoint_does(kind, backend, models, exported, video):
    folder = exported(kind, backend)
    for smooth in (False, True):
        found, expected = (label_recording(video, model, smooth=smooth) for model in (folder, models[kind]))
        np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-4)
        np.testing.assert_array_equal(found.phase_ids, expected.phase_ids)

    ours, theirs = load_predictor(folder), load_predictor(models[kind])
    assert (ours.network.backend, ours.network.dtype) == (backend, "float32")
    for name in ("settings", "prepare", "fingerprint", "network_fingerprint"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.head.smoothing_weight == theirs.head.smoothing_weight
    assert not any(str(ROOT).encode() in content for content in contents(folder).values())


def test_an_export_names_nobody(surgformer, tmp_path):
    """The run's own folder does: it holds the test case's scores and predictions."""
    model = shutil.copytree(FIXTURES / "release-0.2" / "memory-model", tmp_path / "Surname")
    assert surgformer("export", model, tmp_path / "export", "--format", "openvino")[0] == 0
    written = b"".join(path.read_bytes() for path in (tmp_path / "export").rglob("*") if path.is_file())
    assert not re.search(rb"Surname|\bop[123]\b[.\"]", written)
    assert str(tmp_path).encode() not in written


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["onnx", "openvino"])
def test_int8_is_smaller_and_close_and_never_passes_for_float32(backend, exported):
    folders = exported("memory", backend, "--int8"), exported("memory", backend)
    small, large = (next(f.stat().st_size for f in path.iterdir() if f.suffix in (".bin", ".data")) for path in folders)
    assert small < 0.7 * large

    rough, exact = map(load_predictor, folders)
    frames = np.stack([exact.prepare(frame) for frame in noise_frames(8)])
    found, expected = (predictor.run(frames, np.arange(8)[:, None]) for predictor in (rough, exact))
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.05
    assert rough.network.dtype == "int8"
    assert rough.fingerprint != exact.fingerprint
    assert rough.network_fingerprint != exact.network_fingerprint
    with pytest.raises(InputError, match="exported in int8"):
        load_predictor(folders[0], RunOptions(dtype="float32"))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["onnx", "openvino"])
def test_int8_reaches_the_mlp_that_the_class_token_and_the_patches_share(backend, tmp_path, surgformer):
    model = save_tiny_checkpoint(tmp_path / "model", intermediate_size=4096, num_frames=4)
    assert surgformer("export", model, tmp_path / "int8", "--format", backend, "--int8")[0] == 0
    [weights] = (path for path in (tmp_path / "int8").iterdir() if path.suffix in (".bin", ".data"))
    assert weights.stat().st_size < 0.4 * (model / "model.safetensors").stat().st_size


def test_predict_and_live_run_where_torch_cannot_be_imported(models, exported, tmp_path):
    write_video(video := tmp_path / "case.mp4", noise_frames(12), fps=2)
    commands = []
    for kind, backend in EACH_KIND_AND_FORMAT[:2]:
        model = ["--model", str(exported(kind, backend))]
        commands += [["predict", str(video), *model, "--output", str(tmp_path / kind)]]
    commands += [["live", str(video), *model, "--speed", "20"], ["live", str(video), "--model", str(RELEASED)]]
    done = python("-c", WITHOUT_PACKAGES, json.dumps(commands), *left_out_by_the_manual())

    *_, last_live, statuses = done.stdout.splitlines()
    assert json.loads(statuses) == [0, 0, 0, 1], done.stderr
    assert "a checkpoint needs torch" in done.stderr
    for kind, model in models.items():
        table = np.genfromtxt(tmp_path / kind / "case.csv", delimiter=",", skip_header=1)
        np.testing.assert_allclose(table[:, 2:], label_recording(video, model).probabilities, atol=1e-4)
    np.testing.assert_allclose(list(json.loads(last_live)["probabilities"].values()), table[-1, 2:], atol=1e-5)


def test_results_of_the_checkpoint_count_as_finished_for_its_export(exported, video, tmp_path, surgformer):
    assert surgformer("predict", video, "--model", RELEASED, "--output", tmp_path, "--formats")[0] == 0
    model = exported("clips", "openvino")
    assert "finished earlier" in surgformer("predict", video, "--model", model, "--output", tmp_path, "--formats")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "torch"}, "exported for the onnx back end"),
        ({"num_frames": 8}, "num_frames fixed at 1"),
        ({"device": "cuda"}, "the device cuda needs"),
        ({"batch_size": 4}, "a batch size of 4 needs"),
        ({"compile": True}, "compile needs"),
        ({"dtype": "bfloat16"}, "no dtype bfloat16"),
    ],
)
def test_an_export_refuses_the_options_that_it_cannot_heed(options, message, exported):
    with pytest.raises(InputError, match=message):
        load_predictor(exported("memory", "onnx"), RunOptions(**options))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.onnx.data", lambda content: content[:-4] + b"\0\0\0\1", "missing or damaged"),
        ("head.safetensors", lambda content: content[:100], "missing or damaged"),
        ("surgformer-export.json", lambda content: content.replace(b"Access", b"Entry"), "was edited"),
        ("surgformer-export.json", lambda content: content.replace(b'version": 1', b'version": 2'), "upgrade"),
    ],
)
def test_a_changed_export_is_refused(file, change, message, exported, tmp_path):
    folder = shutil.copytree(exported("memory", "onnx"), tmp_path / "copy")
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(ValueError, match=f"{file}: .*{message}"):
        load_predictor(folder)


def test_export_replaces_nothing_of_another_model(models, exported, surgformer, tmp_path):
    (tmp_path / "model.onnx").write_text("someone's own")
    for source, output, message in [
        (models["clips"], exported("memory", "onnx"), "is kept"),
        (models["memory"], tmp_path, "is kept"),
        (models["memory"], models["memory"], "holds a checkpoint"),
        (exported("memory", "onnx"), tmp_path, "is exported already"),
    ]:
        before = contents(output)
        status, _, errors = surgformer("export", source, output, "--format", "onnx")
        assert (status, contents(output)) == (1, before)
        assert message in errors


def test_an_export_that_disagrees_with_torch_is_not_written(models, surgformer, tmp_path, exported, monkeypatch):
    """Another network, of the same shapes, stands in for a faulty conversion."""
    other = exported("memory", "onnx")
    monkeypatch.setattr(converting, "write_onnx", lambda *_: None)
    monkeypatch.setattr(
        converting.runtime("onnx"),
        "write_network",
        lambda _, folder, int8: [shutil.copy(file, folder) for file in other.glob("model.*")],
    )
    model = shutil.copytree(models["memory"], tmp_path / "model")
    settings = model / "video_preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"image_mean": [0.5, 0.4, 0.31]}))
    status, _, errors = surgformer("export", model, tmp_path / "out", "--format", "onnx")
    assert status == 1
    assert "differ from torch's" in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs signals")
def test_a_signal_is_handled_after_another_thread_dropped_an_openvino_model(exported):
    script = """
import signal, sys, threading
from surgformer_hf import LiveSession
dropping = threading.Thread(target=[LiveSession(sys.argv[1])].clear)
dropping.start()
dropping.join()
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR1)
"""
    assert python("-c", script, exported("clips", "openvino")).stdout == "handled\n"
