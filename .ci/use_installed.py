"""Use the installed package as a new user would. A deprecation warning from one of its own calls is an error."""

import logging
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import surgformer_hf
from surgformer_hf.cli import main

WITHOUT_THE_PACKAGE = """
import sys
sys.modules["surgformer_hf"] = None
from transformers import pipeline
print(pipeline("video-classification", model=sys.argv[1], trust_remote_code=True)(sys.argv[2], top_k=1))
"""


class FailOnDeprecation(logging.Handler):
    """transformers logs many of its deprecations, and does not warn of them."""

    def emit(self, record: logging.LogRecord) -> None:
        if "deprecated" in record.getMessage():
            raise FutureWarning(record.getMessage())


def surgformer(*arguments: object) -> None:
    print("$ surgformer", *arguments, flush=True)
    if main(["--traceback", *map(str, arguments)]):
        sys.exit("That command failed.")


print(sys.version, *(f"{name} {version(name)}" for name in ("torch", "transformers", "av", "numpy")), sep="; ")
for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module=r"surgformer_hf(\.|$)")
logging.getLogger("transformers").addHandler(FailOnDeprecation())

surgformer("demo")
video = min(Path().rglob("*.mp4"))
seconds = len(list(surgformer_hf.read_frames(video)))
models = [path.parent for path in sorted(Path("surgformer-demo").glob("*/model.safetensors"))]
assert len(models) == 2, models
for model in models:
    expected = surgformer_hf.label_recording(video, model, backend="torch", dtype="float32")
    assert len(expected.phase_ids) == seconds
    for backend in ("onnx", "openvino"):
        export = f"{model.name}-{backend}"
        surgformer("export", model, export, "--format", backend)
        surgformer("predict", video, "--model", export, "--output", f"predicted-{export}")
        found = surgformer_hf.label_recording(video, export, dtype="float32")
        assert abs(found.probabilities - expected.probabilities).max() < 1e-2
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE, model, video], check=True)
