"""The memory model on the five sample operations: the cost of training it, a late start, and another encoder."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surgformer_hf.cases.case import Case
from surgformer_hf.model.phase_memory import PhaseMemory
from surgformer_hf.runtime.predictor import Floats, Ints
from surgformer_hf.training.run import Run
from surgformer_hf.training.settings import run_settings

from .measuring import Cost, Setup, Skipped, surgformer

STEP_SECONDS = 4
_FOUR_VIDEOS = "--train_videos=1,2,4,5"
_FIXED_SETTINGS = [
    *("--head=linear", "--shrinkage=1", "--states_per_phase=4", "--classify_states=false", "--previous_step=false"),
    *("--evidence_weight=0.1", "--smoothing_weight=0.05"),
]


class Fold(NamedTuple):
    """A head, with the operation that it has not seen. The features and the labels are a row for each step."""

    case: Case
    head: PhaseMemory
    features: Floats
    labels: Ints


def training(setup: Setup) -> Iterator[str]:
    labels = shutil.copytree(
        setup.real("cholec80-sample/phase_annotations"), setup.scratch / "labels", copy_function=shutil.copyfile
    )
    flags = [_FOUR_VIDEOS, f"--labels_dir={labels}", f"--cache_dir={setup.scratch / 'store'}"]
    occasions = {
        "from nothing stored": [],
        "after a label correction": [],
        "after another, with the settings fixed": _FIXED_SETTINGS,
    }
    for occasion, settings in occasions.items():
        cost = _run(setup, "train", setup.scratch / "model", *flags, *settings)
        yield f"{occasion}: {cost.wall_seconds:.1f} s, at most {cost.peak_mebibytes:.0f} MiB"
        sheet = labels / "video01-phase.txt"
        sheet.write_text(sheet.read_text().replace("CalotTriangleDissection", "Preparation", 3))


def late_start(setup: Setup) -> Iterator[str]:
    found = {fold.case.name: _on_the_last_two_thirds(fold) for fold in five_folds(setup)}
    for name, (whole, late) in (found | {"mean": np.mean(list(found.values()), axis=0)}).items():
        yield f"the last two thirds, {name}: {whole:.1f} having seen the start, {late:.1f} without"


def surgformer_as_encoder(setup: Setup) -> Iterator[str]:
    """Only video 41 is scored, as the small run was trained on the other four."""
    if setup.checkpoint is None:
        raise Skipped("needs --checkpoint")
    yield f"the memory on DINOv2: {_on_video_41(setup)}"
    yield f"Surgformer alone: {_scores(Path(setup.checkpoint, 'test_scores.json'))}"
    yield f"the memory on Surgformer: {_on_video_41(setup, f'--encoder={setup.checkpoint}')}"


def trained_model(setup: Setup) -> Path:
    _run(setup, "train", setup.scratch / "model", _FOUR_VIDEOS)
    return setup.scratch / "model"


def five_folds(setup: Setup) -> list[Fold]:
    settings = run_settings(recipe="few-videos", data_dir=setup.real("cholec80-sample"), dataset="cholec80")
    run, videos, folds = Run(settings), settings.data.find(("train",))["train"], []
    for left_out in videos:
        others = [video for video in videos if video is not left_out]
        model = run.complete({"train": others, "test": [left_out]}, folder=None).learner
        labels = left_out.annotation.timeline.phase_ids[::STEP_SECONDS]
        folds.append(Fold(left_out.case, model.head.memory(), model.material.features(left_out).values, labels))
    return folds


def sample_flags(setup: Setup) -> list[str]:
    return ["--recipe=few-videos", f"--data_dir={setup.real('cholec80-sample')}", "--dataset=cholec80"]


def _on_video_41(setup: Setup, *flags: str) -> str:
    _run(setup, "train", setup.scratch / "tested", _FOUR_VIDEOS, "--test_videos=41", *flags)
    return _scores(setup.scratch / "tested" / "test_scores.json")


def _on_the_last_two_thirds(fold: Fold) -> list[float]:
    """The accuracy there, of a recording that begins at the start and of one that begins there."""
    steps = len(fold.labels) - len(fold.labels) // 3
    answers = (fold.head.start().push(shown)[-steps:] for shown in (fold.features, fold.features[-steps:]))
    return [100 * np.mean(found.argmax(-1) == fold.labels[-steps:]) for found in answers]


def _run(setup: Setup, command: str, output: Path, *flags: str) -> Cost:
    return surgformer(command, *sample_flags(setup), f"--output_dir={output}", *flags)


def _scores(path: Path) -> str:
    strict = json.loads(path.read_bytes())["strict"]
    return f"accuracy {strict['accuracy']:.2f}, Jaccard {strict['jaccard']:.2f}"
