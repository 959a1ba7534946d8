"""What each back end and precision does to the accuracy of a model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import sem
from torch.overrides import TorchFunctionMode

from surgformer_hf.cases.case import Case
from surgformer_hf.prediction.labelling import timeline_from
from surgformer_hf.runtime.encoding import encode_steps
from surgformer_hf.runtime.loading import RunOptions, load_predictor, open_predictor
from surgformer_hf.runtime.predictor import Floats, Ints, Predictor
from surgformer_hf.runtime.stored_encoder import StoredEncoder
from surgformer_hf.training.run import Run
from surgformer_hf.training.settings import run_settings

from .few_videos import STEP_SECONDS, five_folds
from .measuring import Setup, Skipped, has_bfloat16, surgformer
from .trust import GESTURES

_ROUNDING_WAYS = (("openvino", "bfloat16"), ("openvino", "int8"), ("onnx", "int8"))


def on_the_sample(setup: Setup) -> Iterator[str]:
    """The five folds."""
    yield from _fitted_and_run(setup, str, data_dir=setup.real("cholec80-sample"), dataset="cholec80")


def on_suturing(setup: Setup) -> Iterator[str]:
    """Each surgeon is left out in turn. A bench has no margin to cut, and every fold would choose the linear head."""
    data = {"data_dir": setup.real("jigsaws-suturing"), "phases": list(GESTURES), "operation": "_[A-Z](?=[0-9]{3})"}
    yield from _fitted_and_run(setup, lambda name: name[:-3], **data, crop_margin=False, head="linear")


def _fitted_and_run(setup: Setup, fold_of: Callable[[str], str], **settings: Any) -> Iterator[str]:
    """Heads that are fitted on the features of each way of encoding, and run on those of each."""
    stores, accuracies = _fill_stores(setup, settings), defaultdict(list)
    for fitted_on in stores:
        run = Run(asked := run_settings(recipe="few-videos", cache_dir=fitted_on, **settings))
        videos = asked.data.find(("train",))["train"]
        for fold in dict.fromkeys(fold_of(video.name) for video in videos):
            left_out = [video for video in videos if fold_of(video.name) == fold]
            others = [video for video in videos if fold_of(video.name) != fold]
            model = run.complete({"train": others, "test": left_out}, folder=None).learner
            head, steps = model.head.memory(), model.material.steps
            for run_on, video in product(stores, left_out):
                features = StoredEncoder(model.material.encoder.predictor, run_on).stored(video.case)
                truth = video.annotation.timeline.phase_ids
                weights = (None, head.smoothing_weight)
                found = (timeline_from(features.values, head, steps, features.seconds, weight) for weight in weights)
                accuracies[fitted_on.name, f"{run_on.name} ({features.dtype})"].append(
                    [100 * np.mean((each.phase_ids == truth)[truth >= 0]) for each in found]
                )
    exact = np.array(next(iter(accuracies.values())))
    for (fitted_on, run_on), of_videos in accuracies.items():
        columns = zip(("online", "smoothed"), np.transpose(of_videos), exact.T, strict=True)
        cells = (
            f"{name} {ours.mean():.2f} ({np.mean(ours - theirs):+.2f} ± {sem(ours - theirs):.2f})"
            for name, ours, theirs in columns
        )
        yield f"fitted on {fitted_on}, run on {run_on}: {', '.join(cells)}"


def _fill_stores(setup: Setup, settings: Mapping[str, Any]) -> list[Path]:
    """Encode the videos in float32, in the default precision, and as an int8 export does."""
    exact, usual, rough = stores = [setup.scratch / way for way in ("float32", "default", "int8")]
    flags = [word for name, value in settings.items() for word in (f"--{name}", *np.atleast_1d(value))]
    model, export = setup.scratch / "model", setup.scratch / "export"
    surgformer("train", "--recipe=few-videos", *flags, "--dtype=float32", "--cache_dir", exact, "--output_dir", model)
    surgformer("prepare", "--recipe=few-videos", *flags, "--cache_dir", usual)
    surgformer("export", model, export, "--format=openvino", "--int8")
    # An int8 export has an id of its own, so its features would not serve the model's training.
    in_int8 = replace(open_predictor(model), network=load_predictor(export).network)
    videos = run_settings(recipe="few-videos", **settings).data.find(("train",))["train"]
    StoredEncoder(in_int8, rough).features_of([video.case for video in videos])
    return stores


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
