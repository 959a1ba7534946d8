"""Scoring DACAT's published predictions, replaying the offline methods on them, and how often intervals hold."""

import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from surgformer_hf import Timeline
from surgformer_hf.evaluation.bootstrap import Bootstrap, Figure
from surgformer_hf.evaluation.frame_scores import FrameScores, Rules, score_frames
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
    read = partial(read_cholec80, setup)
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


def coverage(setup: Setup, trials: int = 1000) -> Iterator[str]:
    """DACAT's 40 videos are the population. Each group is one of them, drawn at random, as one to three videos."""
    truth, predicted = read_cholec80(setup, "dacat/references"), read_cholec80(setup, "dacat/predictions")
    population = score_frames(
        {key: (truth[key].phase_ids, predicted[key].phase_ids) for key in truth}, "strict", Rules(7)
    )

    def drawn(videos: list[str], rows: np.ndarray, measure: str) -> list[Figure]:
        by_video = {measure: population.by_video[measure][rows]}
        return [partial(FrameScores(videos, population.frames[rows], by_video).overall, measure)]

    for groups, most_videos in product((5, 10, 40), (1, 3)):
        random, covered, differed = np.random.default_rng(0), defaultdict(list), defaultdict(list)
        for _ in range(trials):
            group_of = np.arange(groups).repeat(random.integers(1, most_videos + 1, groups))
            videos = [f"video {number}" for number in range(len(group_of))]
            bootstrap = Bootstrap(operation_of=dict(zip(videos, map(str, group_of), strict=True)))
            one, other = random.integers(len(truth), size=(2, groups))[:, group_of]
            for measure in ("accuracy", "jaccard"):
                ours, theirs = drawn(videos, one, measure), drawn(videos, other, measure)
                low, high = bootstrap.over_runs(ours, videos).percent_interval()
                covered[measure].append(low <= population.overall(measure) <= high)
                differed[measure].append(bootstrap.over_runs(ours, videos, theirs).as_difference()["p_value"] < 0.05)
        figures = (
            f"{key} covered {np.mean(covered[key]):.1%}, p < 0.05 {np.mean(differed[key]):.1%}" for key in covered
        )
        yield f"{groups} groups of up to {most_videos}: {'; '.join(figures)}"


def read_cholec80(setup: Setup, name: str) -> dict[str, Timeline]:
    found = read_annotations(find_annotation_files(setup.real(name)), PRESETS["cholec80"], ReadOptions(fps=1))
    return {key: annotation.timeline for key, annotation in found.items()}
