"""The memory model on the five sample operations: the cost of training it, and how well it does."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from transformers import AutoConfig

from surgformer_hf.cases.pictures import PictureFolder
from surgformer_hf.model.phase_memory import PhaseMemory
from surgformer_hf.runtime.loading import RunOptions, load_predictor
from surgformer_hf.runtime.predictor import Floats, Ints
from surgformer_hf.runtime.stored_encoder import StoredEncoder
from surgformer_hf.training.data_arguments import DataArguments
from surgformer_hf.training.memory.arguments import MemoryArguments
from surgformer_hf.training.memory.fitting import Example, fit_head

from .measuring import Cost, Setup, Skipped, surgformer

STEP_SECONDS = 4
_FOUR_VIDEOS = "--train_videos=1,2,4,5"


class Operation(NamedTuple):
    pictures: PictureFolder
    labels: Ints
    """One for each step."""


class Fold(NamedTuple):
    """A head, with the features and labels of the operation that it has not seen."""

    name: str
    head: PhaseMemory
    features: Floats
    labels: Ints


def training(setup: Setup) -> Iterator[str]:
    labels = shutil.copytree(
        setup.real("cholec80-sample/phase_annotations"), setup.scratch / "labels", copy_function=shutil.copyfile
    )
    flags = [_FOUR_VIDEOS, f"--labels_dir={labels}", f"--cache_dir={setup.scratch / 'store'}"]
    for occasion in ("from nothing stored", "after a label correction"):
        cost = _run(setup, "train", setup.scratch / "model", *flags)
        yield f"{occasion}: {cost.wall_seconds:.1f} s, at most {cost.peak_mebibytes:.0f} MiB"
        sheet = labels / "video01-phase.txt"
        sheet.write_text(sheet.read_text().replace("CalotTriangleDissection", "Preparation", 3))


def accuracy(setup: Setup) -> Iterator[str]:
    for name, flags in (("online", []), ("smoothed", ["--smooth"])):
        _run(setup, "cross-validate", setup.scratch / name, *flags)
        yield f"five folds, {name}: {_scores(setup.scratch / name / 'scores.json')}"
    yield f"videos 1, 2, 4, 5 → 41, online: {_on_video_41(setup)}"
    late_starts = {fold.name: _on_the_last_two_thirds(fold) for fold in five_folds(setup)}
    for name, (whole, late) in (late_starts | {"mean": np.mean(list(late_starts.values()), axis=0)}).items():
        yield f"the last two thirds, {name}: {whole:.1f} having seen the start, {late:.1f} without"


def surgformer_as_encoder(setup: Setup) -> Iterator[str]:
    """Only video 41 is scored, as the small run was trained on the other four."""
    if setup.checkpoint is None:
        raise Skipped("needs --checkpoint")
    yield f"Surgformer alone: {_scores(Path(setup.checkpoint, 'test_scores.json'))}"
    yield f"under the memory: {_on_video_41(setup, f'--encoder={setup.checkpoint}')}"


def trained_model(setup: Setup) -> Path:
    _run(setup, "train", setup.scratch / "model", _FOUR_VIDEOS)
    return setup.scratch / "model"


def sample_operations(setup: Setup) -> dict[str, Operation]:
    data = DataArguments(str(setup.real("cholec80-sample")), "cholec80", train_videos=["all"], test_videos=[])
    operations = {}
    for video in data.find(("train",))["train"]:
        pictures = PictureFolder(video.source, None, data.preset.video_fps)
        truth = video.labels_for(pictures.seconds, int(pictures.times[-1]), data.max_length_difference)
        operations[video.name] = Operation(pictures, truth.phase_ids[::STEP_SECONDS])
    return operations


def five_folds(setup: Setup) -> list[Fold]:
    model = trained_model(setup)
    config = AutoConfig.from_pretrained(model)
    encoder, examples = StoredEncoder(load_predictor(model, RunOptions(backend="torch")), config.feature_size), {}
    for name, (pictures, labels) in sample_operations(setup).items():
        examples[name] = Example(np.array(encoder.features(name, pictures).values[: len(labels)]), labels)

    settings, folds = (config.centring, config.evidence_weight), []
    for name, left_out in examples.items():
        others = [example for example in examples.values() if example is not left_out]
        arrays = fit_head(others, config.num_labels, config.states_per_phase, *settings, MemoryArguments.shrinkage)
        folds.append(Fold(name, PhaseMemory(arrays, *settings), *left_out))
    return folds


def _on_video_41(setup: Setup, *flags: str) -> str:
    _run(setup, "train", setup.scratch / "tested", _FOUR_VIDEOS, "--test_videos=41", *flags)
    return _scores(setup.scratch / "tested" / "test_scores.json")


def _on_the_last_two_thirds(fold: Fold) -> list[float]:
    """The accuracy there, of a recording that begins at the start and of one that begins there."""
    steps = len(fold.labels) - len(fold.labels) // 3
    answers = (fold.head.start().push(shown)[-steps:] for shown in (fold.features, fold.features[-steps:]))
    return [100 * np.mean(found.argmax(-1) == fold.labels[-steps:]) for found in answers]


def _run(setup: Setup, command: str, output: Path, *flags: str) -> Cost:
    data = [f"--data_dir={setup.real('cholec80-sample')}", "--dataset=cholec80"]
    return surgformer(command, "--recipe=few-videos", *data, f"--output_dir={output}", *flags)


def _scores(path: Path) -> str:
    strict = json.loads(path.read_bytes())["strict"]
    return f"accuracy {strict['accuracy']:.2f}, Jaccard {strict['jaccard']:.2f}"
