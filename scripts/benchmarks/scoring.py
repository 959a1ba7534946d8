"""Scoring DACAT's published predictions, and replaying the offline methods on them."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from surgformer_hf import Timeline
from surgformer_hf.evaluation.frame_scores import Rules, score_frames
from surgformer_hf.evaluation.segment_scores import score_segments
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.prediction.search import Search
from surgformer_hf.runtime.smoothing import count_transitions, viterbi

from .measuring import Setup


def whole_process(setup: Setup) -> Iterator[str]:
    work = {}
    for copies in (1, 10):
        folder = setup.scratch / str(copies)
        for copy in range(copies):
            for role in ("references", "predictions"):
                shutil.copytree(setup.real("dacat") / role, folder / role / str(copy), copy_function=shutil.copyfile)
        command = [sys.executable, "-m", "surgformer_hf", "score", "--dataset=cholec80"]
        for role in ("reference", "prediction"):
            command += [f"--{role}s={folder / role}s", f"--{role}-fps=1"]
        work[f"{40 * copies} videos"] = partial(subprocess.run, command, check=True, capture_output=True)
    few, many = setup.medians(work).values()
    yield f"40 videos: {few:.2f} s; 400 videos: {many:.2f} s ({many / few:.1f}×)"


def replay(setup: Setup) -> Iterator[str]:
    def read(name: str) -> dict[str, Timeline]:
        found = read_annotations(find_annotation_files(setup.real(name)), PRESETS["cholec80"], ReadOptions(fps=1))
        return {key: annotation.timeline for key, annotation in found.items()}

    truth = read("dacat/references")
    hard = {key: np.eye(7, dtype=np.float32)[line.phase_ids] for key, line in read("dacat/predictions").items()}
    counts = count_transitions(read("labels/cholec80-train").values(), 7)
    searched = {key: (np.zeros_like(dense), np.zeros(len(dense), dtype=bool)) for key, dense in hard.items()}
    for key, dense in hard.items():
        Search().fill(dense.__getitem__, 0, len(dense) - 1, *searched[key])

    methods = {
        "dense": {key: dense.argmax(-1) for key, dense in hard.items()},
        "--fast": {key: found.argmax(-1) for key, (found, _) in searched.items()},
        "--smooth": {key: viterbi(dense, counts) for key, dense in hard.items()},
    }
    for name, predictions in methods.items():
        videos = {key: (truth[key].phase_ids, ids) for key, ids in predictions.items()}
        scores, segments = score_frames(videos, "strict", Rules(7)), score_segments(videos, Rules(7))
        yield (
            f"{name}: accuracy {scores.overall('accuracy'):.2f}, Jaccard {scores.overall('jaccard'):.2f}, "
            f"{segments['predicted_segments']:.1f} segments a video"
        )
    computed = np.concatenate([mask for _, mask in searched.values()])
    yield f"--fast: {computed.sum()} model calls for {len(computed)} seconds, {1 / computed.mean():.1f}× fewer"
