import json
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open

from surgformer_hf import InputError, label_recording
from surgformer_hf.runtime import backends, loading
from surgformer_hf.runtime.backends import converting, openvino_network, torch_network
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from surgformer_hf.runtime.stored_encoder import NamedEncoder
from surgformer_hf.storage import cache
from tests.support import python
from tests.support.tiny import save_tiny_memory_model

pytest.importorskip("onnxscript")
pytestmark = pytest.mark.filterwarnings("ignore:converting the model")


@pytest.fixture(scope="module")
def onnx_folder(memory_checkpoint, tmp_path_factory):
    parts, folder = loading.load_parts(memory_checkpoint), tmp_path_factory.mktemp("onnx")
    converting.write_onnx(parts.graph, parts.manifest.clip_shape, folder / "float32.onnx")
    return folder


@pytest.fixture
def conversions(onnx_folder, tmp_path, monkeypatch):
    """A machine with an empty cache and no GPU, where tiny models convert too. The slow tracing is shared."""
    calls = []

    def write_onnx(graph, clip_shape, path):
        calls.append(path)
        shutil.copytree(onnx_folder, path.parent, dirs_exist_ok=True)

    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "_WEIGHTS_WORTH_CONVERTING", 0)
    monkeypatch.setattr(backends, "_has_accelerator", lambda: False)
    monkeypatch.setattr(converting, "write_onnx", write_onnx)
    return calls


@pytest.mark.parametrize(
    ("absent", "options", "expected"),
    [
        ([], {}, "openvino"),
        ([], {"device": "cpu", "dtype": "float32", "batch_size": 1}, "openvino"),
        (["openvino"], {}, "onnx"),
        (["openvino", "onnxruntime"], {}, "torch"),
        (["onnxscript"], {}, "torch"),
        ([], {"backend": "onnx"}, "onnx"),
        ([], {"dtype": "bfloat16"}, "torch"),
        ([], {"batch_size": 4}, "torch"),
    ],
)
def test_the_fastest_back_end_that_can_serve_is_taken(
    absent, options, expected, conversions, memory_checkpoint, monkeypatch
):
    for package in absent:
        monkeypatch.setitem(sys.modules, package, None)
    assert load_predictor(memory_checkpoint, RunOptions(**options)).network.backend == expected


def test_a_gpu_comes_before_any_cpu_back_end(monkeypatch):
    monkeypatch.setattr(backends.shutil, "which", lambda tool: tool == "nvidia-smi")
    for is_usable, expected in ((True, "torch"), (False, "openvino")):
        monkeypatch.setattr(torch.accelerator, "is_available", lambda is_usable=is_usable: is_usable)
        assert backends.fastest_backend(RunOptions()) == expected
        assert backends.fastest_backend(RunOptions(device="cpu")) == "openvino"


def test_a_gpu_runs_in_float16_which_is_the_more_exact_half_precision(checkpoint, video):
    exact, half, brain = (
        label_recording(video, checkpoint, dtype=dtype).probabilities
        for dtype in ("float32", torch_network._default_dtype(torch.device("cuda")), "bfloat16")
    )
    assert 0 < np.abs(half - exact).mean() < np.abs(brain - exact).mean() / 4


@pytest.fixture
def bfloat16_pays(conversions, monkeypatch):
    """Even for a tiny network."""
    if "bfloat16" not in openvino_network._native_dtypes():
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(openvino_network, "_BYTES_WORTH_HALVING", 0)


@pytest.mark.parametrize(
    ("native", "size", "expected"),
    [(["bfloat16"], 90_000_000, "bfloat16"), (["bfloat16"], 90_000, "float32"), (["float16"], 90_000_000, "float32")],
)
def test_openvino_takes_bfloat16_only_where_it_pays(native, size, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(openvino_network, "_native_dtypes", lambda: ["float32", *native])
    with (tmp_path / "model.bin").open("wb") as weights:
        weights.truncate(size)
    assert openvino_network._default_dtype(tmp_path / "model.xml") == expected


def test_bfloat16_is_announced_and_float32_can_be_had_and_is_then_kept(
    bfloat16_pays, memory_checkpoint, video, tmp_path, surgformer
):
    def predict(*flags):
        errors = surgformer("predict", video, "--model", memory_checkpoint, "--output", tmp_path / "out", *flags)[2]
        return errors, np.genfromtxt(tmp_path / "out" / "case.csv", delimiter=",", skip_header=1)[:, 2:]

    (first, rough), (second, exact), (third, _) = predict(), predict("--dtype=float32"), predict()
    assert ("openvino, bfloat16" in first, "openvino, float32" in second) == (True, True)
    assert 1e-4 < np.abs(rough - exact).max() < 0.05
    np.testing.assert_allclose(
        exact, label_recording(video, memory_checkpoint, backend="torch").probabilities, atol=1e-4
    )
    assert "finished earlier" in third


def test_features_take_the_fastest_precision_and_float32_can_be_had(
    bfloat16_pays, memory_checkpoint, video, tmp_path, surgformer
):
    def features(*flags):
        assert surgformer("features", video, "--model", memory_checkpoint, "--output", tmp_path / "out", *flags)[0] == 0
        with safe_open(tmp_path / "out" / "case.safetensors", "numpy") as file:
            return file.metadata()["dtype"], file.get_tensor("features")

    (first, rough), (second, exact), (third, again) = features(), features("--dtype=float32"), features()
    assert (first, second, third) == ("bfloat16", "float32", "float32")
    assert np.abs(again - exact).max() == 0 < np.abs(rough - exact).max()


def test_an_encoder_of_a_kind_that_was_not_measured_is_not_rounded(bfloat16_pays, memory_checkpoint, monkeypatch):
    monkeypatch.setattr("surgformer_hf.runtime.conversions._MAY_BE_ROUNDED", ())
    assert [load_predictor(memory_checkpoint).network.dtype for _ in ("new", "cached")] == ["float32"] * 2


def test_training_and_the_model_that_it_makes_share_one_conversion(conversions, encoder, memory_checkpoint):
    in_training = NamedEncoder(str(encoder), frame_interval=2).predictor.network
    in_predicting = load_predictor(memory_checkpoint).network
    assert (in_training.backend, in_training.dtype) == ("openvino", in_predicting.dtype)
    assert len(conversions) == 1


@pytest.mark.parametrize("instructions", ["AVX512_CORE_VNNI", "AVX2"])
def test_a_precision_that_is_switched_off_is_not_chosen(instructions):
    if "bfloat16" not in openvino_network._native_dtypes():
        pytest.skip("this processor has no bfloat16")
    script = "from surgformer_hf.runtime.backends.openvino_network import _native_dtypes; print(_native_dtypes())"
    assert "bfloat16" not in python("-c", script, env={"ONEDNN_MAX_CPU_ISA": instructions}).stdout


def test_a_back_end_that_is_missing_or_cannot_heed_an_option_says_so(memory_checkpoint, monkeypatch):
    with pytest.raises(InputError, match="compile needs a checkpoint on the torch back end"):
        load_predictor(memory_checkpoint, RunOptions(backend="onnx", compile=True))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"needs onnxruntime: pip install 'surgformer-hf\[onnx\]'"):
        load_predictor(memory_checkpoint, RunOptions(backend="onnx"))


def test_a_later_run_imports_no_torch(conversions, memory_checkpoint):
    fingerprint = load_predictor(memory_checkpoint, RunOptions(device="cpu")).fingerprint
    script = f"""
import sys
from surgformer_hf.runtime.loading import RunOptions, load_predictor
predictor = load_predictor({str(memory_checkpoint)!r}, RunOptions(device="cpu"))
print(predictor.network.backend, predictor.fingerprint, "torch" in sys.modules)
"""
    assert python("-c", script).stdout.split() == ["openvino", fingerprint, "False"]


def test_a_retrained_head_is_noticed_and_its_encoder_is_not_converted_again(conversions, encoder, video, tmp_path):
    for seed in (0, 1):
        model = save_tiny_memory_model(tmp_path / "model", encoder, seed=seed)
        expected = label_recording(video, model, backend="torch").probabilities
        for _ in ("new", "cached"):
            np.testing.assert_allclose(label_recording(video, model).probabilities, expected, atol=1e-4)
    assert len(conversions) == 1


def test_a_damaged_conversion_is_made_again(conversions, memory_checkpoint, tmp_path):
    load_predictor(memory_checkpoint)
    [weights] = tmp_path.rglob("model.bin")
    whole = weights.read_bytes()
    weights.unlink()
    weights.write_bytes(bytes(len(whole)))
    assert load_predictor(memory_checkpoint).network.backend == "openvino"
    assert weights.read_bytes() == whole


def test_only_the_networks_used_last_are_kept(conversions, memory_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setitem(cache._ENTRIES_KEPT, "converted", 2)
    model = shutil.copytree(memory_checkpoint, tmp_path / "model")
    file = model / "video_preprocessor_config.json"
    counts = []
    for interval in (1, 2, 1, 3, 1, 2):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"frame_interval": interval}))
        assert load_predictor(model).settings.step_seconds == interval
        counts.append(len(conversions))
    assert counts == [1, 2, 2, 3, 3, 4]
    assert len(list(tmp_path.rglob("model.bin"))) == 2


def test_a_network_that_will_not_convert_runs_on_torch_with_a_note(conversions, memory_checkpoint, monkeypatch):
    def fail(*_):
        conversions.append(None)
        raise RuntimeError("no rule for this layer\nand pages of advice")

    monkeypatch.setattr(converting, "write_onnx", fail)
    for _ in range(2):
        with pytest.warns(match=r"using torch.*\(no rule for this layer\)$"):
            assert load_predictor(memory_checkpoint).network.backend == "torch"
    assert len(conversions) == 2
    with pytest.raises(InputError, match="cannot be converted for openvino"):
        load_predictor(memory_checkpoint, RunOptions(backend="openvino"))


def test_a_conversion_that_failed_on_a_full_disk_is_tried_again(conversions, memory_checkpoint, monkeypatch):
    def fill_up(*_):
        raise RuntimeError("basic_ios::clear: iostream error")

    with monkeypatch.context() as full, pytest.warns(match="using torch"):
        full.setattr(openvino_network, "write_network", fill_up)
        load_predictor(memory_checkpoint)
    assert load_predictor(memory_checkpoint).network.backend == "openvino"


def test_a_model_that_takes_frames_of_any_size_stays_on_torch(conversions, memory_checkpoint, video, tmp_path):
    file = shutil.copytree(memory_checkpoint, tmp_path / "model") / "video_preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"do_resize": False}))
    with pytest.warns(match="using torch.*do_resize=False"):
        assert len(label_recording(video, file.parent)) == 41


def test_a_cache_that_cannot_be_written_stops_nothing(conversions, memory_checkpoint, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.warns(match="using torch.*cannot be written to"):
        assert load_predictor(memory_checkpoint).network.backend == "torch"


def test_telemetry_is_off_before_either_runtime_loads(tmp_path):
    """Stand-ins take the place of the code that would send it."""
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('OpenVINO loaded its telemetry')")
    (tmp_path / "onnxruntime.py").write_text(
        "import os\n"
        "__version__ = os.environ['ORT_DISABLE_TELEMETRY']\n"
        "def disable_telemetry_events(): print('no events')"
    )
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from surgformer_hf.runtime.backends import runtime\n"
        "runtime('openvino'); print(runtime('onnx').VERSION)"
    )
    assert python("-c", script, env={"ORT_DISABLE_TELEMETRY": "0"}).stdout.splitlines() == ["no events", "1"]
