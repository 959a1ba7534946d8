"""What encoding costs: against FFmpeg's decoding alone, in a first training, and on more cores."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from surgformer_hf.model.video_reading import Recording

from .few_videos import STEP_SECONDS, trained_model
from .measuring import WITHOUT_BFLOAT16, Cost, Setup, Skipped, cost_of, has_bfloat16, on_one_thread, surgformer

_MINUTES, _ARCHIVE_CASES, _ARCHIVE_MINUTES = 20, 4, 10
_480P = "clips/cholec80.mp4"
# DINOv2-small has 12 blocks of 257 tokens, 384 wide: the products with weights, and attention's own two.
_ENCODER_FLOP = 12 * (24 * 257 * 384**2 + 4 * 257**2 * 384)

# Prints the encoder's precision, its CPU seconds for a frame, and the operations a second of its MLPs' bare products.
_ENCODER_ALONE = """
import sys, time, timeit
import numpy as np
from surgformer_hf import read_frames
from surgformer_hf.runtime.backends import openvino_network as backend
from surgformer_hf.runtime.loading import load_predictor
predictor = load_predictor(sys.argv[1])
frames = predictor.prepare(next(read_frames(sys.argv[2])))[None]
random = np.random.default_rng(0)
tokens = source = backend.ops.parameter((257, 384), np.float32)
for shape in [(384, 1536), (1536, 384)] * 4:
    tokens = backend.ops.matmul(tokens, random.normal(0, 0.03, shape).astype(np.float32), False, False)
products = backend.openvino.Model(tokens, [source])
settings = backend._arithmetic(predictor.network.dtype)
compiled = backend._CORE.compile_model(products, "CPU", settings | {"INFERENCE_NUM_THREADS": 1})
inputs = random.normal(size=(257, 384)).astype(np.float32)
turns = (lambda: predictor.network.run(frames, np.zeros((1, 1), int)), lambda: compiled(inputs))
rounds = [[timeit.timeit(work, timer=time.process_time, number=1) for work in turns] for _ in range(30)]
seconds, bare_seconds = np.median(rounds, axis=0)
print(predictor.network.dtype, seconds, 8 * 2 * 257 * 384 * 1536 / bare_seconds)
"""

# Prints the wall and CPU seconds of encoding a folder's recordings on so many cores, with a network that costs nothing.
_WITHOUT_A_NETWORK = """
import os, pathlib, sys, time, types
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[4])])
from dataclasses import replace
import numpy as np
from surgformer_hf.cases.case import Case
from surgformer_hf.runtime.loading import open_predictor
from surgformer_hf.runtime.stored_encoder import StoredEncoder
free = types.SimpleNamespace(backend="none", dtype="float16", batch_size=64, is_accelerated=True)
free.run = lambda frames, clips: np.ones((len(clips), 1536), np.float32)
encoder = StoredEncoder(replace(open_predictor(sys.argv[1]), network=free), sys.argv[3])
cases = [Case(path.stem, (path,)) for path in pathlib.Path(sys.argv[2]).iterdir()]
for case in cases:
    case.identity()
start = time.perf_counter(), time.process_time()
encoder.features_of(cases)
print(time.perf_counter() - start[0], time.process_time() - start[1])
"""


def against_ffmpeg(setup: Setup, clip: str) -> Iterator[str]:
    """Whole processes, start-up and every output included. Only the first run's conversion of the model is not."""
    model, video = trained_model(setup), _looped(setup.real(clip), setup.scratch / "looped.mp4", _MINUTES)
    decoding = cost_of("ffmpeg", "-i", video, "-f", "null", "-").cpu_seconds
    yield f"looped to {Recording(video).duration / 60:.1f} minutes: ffmpeg {decoding:.1f} s of CPU"
    ways = {"as it is": {}, **({"without bfloat16": WITHOUT_BFLOAT16} if has_bfloat16() else {})}
    for way, environment in ways.items():
        dtype, frame, limit = on_one_thread(_ENCODER_ALONE, model, setup.real(clip), environment=environment).split()
        _, seconds, mebibytes = _predict(video, model, setup.scratch / way, environment)
        encoding = float(frame) * 60 * _MINUTES / STEP_SECONDS
        yield f"the processor {way}, {dtype}: {seconds:.1f} s, {seconds / decoding:.2f}× ffmpeg; {mebibytes:.0f} MiB"
        speed = _ENCODER_FLOP / float(frame) / float(limit)
        yield (
            f"  the encoder alone: {encoding:.1f} s, {encoding / seconds:.0%} of that, at {speed:.0%} of the "
            f"matrix-product limit of {float(limit) / 1e9:.0f} GOP/s"
        )
    surgformer("export", model, export := setup.scratch / "export", "--format=openvino", "--int8")
    seconds = _predict(video, export, setup.scratch / "int8", WITHOUT_BFLOAT16).cpu_seconds
    yield f"an int8 export, without bfloat16: {seconds:.1f} s, {seconds / decoding:.2f}× ffmpeg"


def first_training(setup: Setup) -> Iterator[str]:
    """On one video with nothing stored, once the encoder has been converted by training on a short one."""
    clip, scratch = setup.real(_480P), setup.scratch

    def train(name: str, minutes: float, store: str) -> Cost:
        if not (data := scratch / name).exists():
            _looped(clip, data / "videos" / "op.mp4", minutes)
            (data / "labels").mkdir()
            rows = f"start (s),end (s),phase\n0,{30 * minutes},Access\n{30 * minutes},{60 * minutes},Repair\n"
            (data / "labels" / "op.csv").write_text(rows)
        flags = [f"--data_dir={data}", f"--cache_dir={scratch / store}", f"--output_dir={data / store}"]
        return surgformer("train", "--recipe=few-videos", "--frame_interval=4", *flags, "--phases", "Access", "Repair")

    train("short", 0.5, "first")
    training = train("long", _MINUTES, "first").cpu_seconds
    predicting = _predict(scratch / "long" / "videos", scratch / "long" / "first", scratch / "predicted").cpu_seconds
    yield f"training {training:.1f} s of CPU, predicting {predicting:.1f} s: {training / predicting:.2f}×"

    def stored() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in (scratch / "predicted-store").rglob("*.float32")}

    before, again = stored(), train("long", _MINUTES, "predicted-store").cpu_seconds
    yield f"on the predicted case: {again:.1f} s, and {len(stored().items() - before.items())} recordings encoded"


def more_cores(setup: Setup) -> Iterator[str]:
    """This is wall time, so it needs a quiet machine."""
    if len(os.sched_getaffinity(0)) < 2:
        raise Skipped("needs two cores")
    model, archive = trained_model(setup), setup.scratch / "archive"
    for number in range(_ARCHIVE_CASES):  # Each is a second longer than the last, and so another recording.
        _looped(setup.real(_480P), archive / f"op{number}.mp4", _ARCHIVE_MINUTES + number / 60)
    (one, cpu_seconds), (two, _) = (
        map(float, on_one_thread(_WITHOUT_A_NETWORK, model, archive, setup.scratch / cores, cores).split())
        for cores in "12"
    )
    yield f"{one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f}×"
    rate = _ARCHIVE_CASES * _ARCHIVE_MINUTES * 60 / STEP_SECONDS / cpu_seconds
    yield f"a core supplies {rate:.0f} frames a second, so each 1,000 of a GPU's need {1000 / rate:.0f} cores"


def _predict(videos: Path, model: Path, output: Path, environment: dict[str, str] | None = None) -> Cost:
    """With a store of its own, or a run would take the last one's features."""
    flags = ["--model", model, "--output", output, f"--cache-dir={output}-store"]
    return cost_of(sys.executable, "-m", "surgformer_hf", "predict", videos, *flags, environment=environment)


def _looped(clip: Path, video: Path, minutes: float) -> Path:
    if not shutil.which("ffmpeg"):
        raise Skipped("needs the ffmpeg command")
    video.parent.mkdir(parents=True, exist_ok=True)
    cost_of("ffmpeg", "-stream_loop", "-1", "-i", clip, "-t", 60 * minutes, "-c", "copy", video)
    return video
