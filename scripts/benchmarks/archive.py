"""Predicting an archive again after retraining, and what hashing its recordings costs."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgformer_hf import Project
from surgformer_hf.cases.case import Case
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.runtime.loading import open_predictor
from surgformer_hf.runtime.stored_encoder import StoredEncoder

from .measuring import Cost, Setup, cost_of, surgformer
from .recordings import repeated

_ENCODER = "facebook/dinov2-small"
_MINUTES = 40
_COUNTS = (6, 60, 600)


class _Replaying:
    """Stands in for the encoder, to fill the store in minutes instead of 14 hours. It gives real features."""

    backend, dtype, batch_size, is_accelerated = "torch", "float32", 4096, False

    def __init__(self, features: np.ndarray) -> None:
        self._features = features

    def run(self, frames: np.ndarray, clips: np.ndarray) -> np.ndarray:
        return self._features[np.linspace(0, len(self._features) - 1, len(clips)).astype(int)]


def stored_cases(setup: Setup, counts: tuple[int, ...] = _COUNTS) -> Iterator[str]:
    """Every case has results of an earlier model, and the features of one of the five real operations."""
    data = setup.real("cholec80-sample")
    project = Project.create(setup.scratch / "project", dataset="cholec80", encoder=_ENCODER)
    models = [setup.scratch / "earlier", project.model_dir]
    for model, videos in zip(models, (["1", "2", "4"], ["1", "2", "4", "5"]), strict=True):
        flags = ["--data_dir", data, "--dataset=cholec80", "--do_train", "--train_videos", *videos]
        surgformer("train", "--recipe=few-videos", *flags, "--output_dir", model)
    predictor = open_predictor(project.model_dir)
    operations = [Case(path.name, (path,), video_fps=25) for path in sorted((data / "frames").iterdir())]
    real = [StoredEncoder(predictor).features(case).values for case in operations]

    store = setup.scratch / "store"
    with (project.folder / "surgformer.yaml").open("a") as settings:
        settings.write(f"cache_dir: {store}\n")
    write_video(drawn := setup.scratch / "drawn.mp4", np.zeros((_MINUTES * 60, 16, 16, 3), np.uint8), fps=1)
    costs, made = {}, 0
    for count in counts:
        for number in range(made, count):
            # A box that players skip makes each a recording of its own.
            (video := project.videos / f"op{number:03}.mp4").write_bytes(
                drawn.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4)
            )
            time.sleep(0.025)  # What was computed from a file that has only just changed is not remembered.
            replaying = replace(predictor, network=_Replaying(real[number % len(real)]), prepare=np.asarray)
            StoredEncoder(replaying, store).features(Case(video.stem, (video,)))
        made = count
        _in_project(project, "predict", "--model", models[0])
        costs[count] = new = _in_project(project, "predict")
        again, status = _in_project(project, "predict"), _in_project(project, "status")
        yield (
            f"{count} cases of {_MINUTES} minutes: a new model {_both(new)}; nothing to do {_both(again)}; "
            f"status {_both(status)}"
        )
    *_, fewer, more = counts
    yield f"{more // fewer} times the cases cost {costs[more].cpu_seconds / costs[fewer].cpu_seconds:.1f} times the CPU"


# Prints the CPU seconds in hashing recordings, and in the whole process.
_TIMED_HASHING = """
import sys, time
from surgformer_hf.cli import main
from surgformer_hf.storage import identity
spent, hash_whole = [], identity._hash_whole
def timed(path):
    start = time.thread_time()
    value = hash_whole(path)
    spent.append(time.thread_time() - start)
    return value
identity._hash_whole = timed
assert main(sys.argv[2:]) == 0
open(sys.argv[1], "w").write(f"{sum(spent)} {time.process_time()}")
"""


def hashing(setup: Setup) -> Iterator[str]:
    """Ten minutes of real 480p video, with a memory model whose network has been converted before."""
    data, clip = setup.real("cholec80-sample"), shutil.copy(setup.real("clips/cholec80.mp4"), setup.scratch)
    model, times = setup.scratch / "model", setup.scratch / "times"
    flags = ["--data_dir", data, "--dataset=cholec80", "--do_train", "--output_dir", model]
    surgformer("train", "--recipe=few-videos", *flags)
    common = ["--model", model, "--output", setup.scratch / "out", "--cache-dir", setup.scratch / "store"]
    surgformer("predict", clip, *common)
    video = repeated(Path(clip), 19)
    for run in ("first", "second"):
        cost_of(sys.executable, "-c", _TIMED_HASHING, times, "predict", video, *common)
        spent, whole = map(float, times.read_text().split())
        size = video.stat().st_size / 1e6
        yield f"{run} run on {size:.0f} MB: hashing takes {spent:.2f} of {whole:.1f} CPU-s ({spent / whole:.1%})"


def _in_project(project: Project, *arguments: object) -> Cost:
    with chdir(project.folder):
        return surgformer(*arguments)


def _both(cost: Cost) -> str:
    return f"{cost.wall_seconds:.1f} s ({cost.cpu_seconds:.1f} CPU-s)"
