"""What each back end and precision does to the accuracy of a model that was trained on torch."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from surgformer_hf.cases.case import Case
from surgformer_hf.runtime.encoding import encode_steps
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from surgformer_hf.runtime.predictor import Floats, Ints, Predictor

from .few_videos import STEP_SECONDS, five_folds, trained_model
from .measuring import Setup, Skipped, has_bfloat16, surgformer

_EXACT_WAYS = (("openvino", "float32"), ("onnx", "float32"))
_ROUNDING_WAYS = (("openvino", "bfloat16"), ("openvino", "int8"), ("onnx", "int8"))


def memory_model(setup: Setup) -> Iterator[str]:
    """Five folds, online. The heads are fitted on torch's float32 features, as `train` does."""
    folds = five_folds(setup)
    labels, exact = [fold.labels for fold in folds], [fold.head.start().push(fold.features) for fold in folds]
    yield f"torch, float32: {_compared(exact, exact, labels)}"
    for name, predictor in _predictors(setup, trained_model(setup), _EXACT_WAYS + _ROUNDING_WAYS):
        found = [fold.head.start().push(_outputs(predictor, fold.case)) for fold in folds]
        yield f"{name}: {_compared(found, exact, labels)}"


def small_surgformer(setup: Setup) -> Iterator[str]:
    """Video 41, which it was not trained on, at each of its pictures."""
    if setup.checkpoint is None:
        raise Skipped("needs --checkpoint")
    case, labels = next((fold.case, fold.labels) for fold in five_folds(setup) if fold.case.name == "video41")
    exact = _outputs(load_predictor(setup.checkpoint, RunOptions(backend="torch", dtype="float32")), case)
    yield f"torch, float32: {_compared([exact], [exact], [labels])}"
    yield f"torch, bfloat16: {_compared([_in_bfloat16(setup.checkpoint, case)], [exact], [labels])}"
    for name, predictor in _predictors(setup, Path(setup.checkpoint), _ROUNDING_WAYS):
        yield f"{name}: {_compared([_outputs(predictor, case)], [exact], [labels])}"


def _in_bfloat16(checkpoint: str, case: Case) -> Floats:
    """Every weight and every activation is rounded, which is more than OpenVINO rounds."""
    predictor = load_predictor(checkpoint, RunOptions(backend="torch", device="cpu", dtype="bfloat16"))
    with nullcontext() if has_bfloat16() else _ProductsInFloat32():
        return _outputs(predictor, case)


class _ProductsInFloat32(TorchFunctionMode):
    """As bfloat16 hardware multiplies: rounded inputs, sums in float32, a rounded result. torch's own way is slow."""

    def __torch_function__(self, function: Any, _: Any, given: tuple = (), options: dict | None = None) -> Any:
        is_product = getattr(function, "__name__", "") in ("linear", "conv2d", "matmul")
        if not (is_product and given[0].dtype == torch.bfloat16):
            return function(*given, **options or {})
        return function(
            *(part.float() if torch.is_tensor(part) else part for part in given), **options or {}
        ).bfloat16()


def _predictors(setup: Setup, model: Path, ways: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Predictor]]:
    for backend, dtype in ways:
        if dtype == "int8":
            surgformer("export", model, export := setup.scratch / backend, f"--format={backend}", "--int8")
            yield f"{backend}, {dtype}", load_predictor(export)
        elif dtype != "bfloat16" or has_bfloat16():
            yield f"{backend}, {dtype}", load_predictor(model, RunOptions(backend=backend, dtype=dtype))


def _outputs(predictor: Predictor, case: Case) -> Floats:
    pictures = case.open()
    steps = np.arange(0, pictures.seconds, STEP_SECONDS) // predictor.settings.step_seconds
    return np.concatenate(list(encode_steps(pictures.frames_at, predictor, steps)))


def _compared(found: list[Floats], exact: list[Floats], labels: list[Ints]) -> str:
    accuracy = np.mean([np.mean(answers.argmax(-1) == truth) for answers, truth in zip(found, labels, strict=True)])
    ours, theirs = np.concatenate(found), np.concatenate(exact)
    changed = np.mean(ours.argmax(-1) != theirs.argmax(-1))
    return (
        f"accuracy {100 * accuracy:.2f}; another phase than torch's at {changed:.2%} of steps; "
        f"probabilities within {np.abs(ours - theirs).max():.1e}"
    )
