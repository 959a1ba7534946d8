"""The memory model's speed: `predict` against FFmpeg's decoding alone, and live answers early and late."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from transformers import Dinov2Config, Dinov2Model

from surgformer_hf.checkpoints.encoders import load_encoder
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.model.video_reading import Recording

from .few_videos import STEP_SECONDS, trained_model
from .measuring import Cost, Setup, Skipped, cost_of, has_bfloat16, surgformer

_CLIPS, _MINUTES = ("clips/autolaparo.mp4", "clips/cholec80.mp4"), 20
# DINOv2-small has 12 blocks of 257 tokens, 384 wide: the products with weights, and attention's own two.
_ENCODER_FLOP = 12 * (24 * 257 * 384**2 + 4 * 257**2 * 384)

# Prints the encoder's CPU seconds for a frame, and the FLOP/s of a bare product of its MLP's size.
_ENCODER_ALONE = """
import os, sys, time, timeit
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import numpy as np
from surgformer_hf import read_frames
from surgformer_hf.runtime.loading import RunOptions, load_predictor
predictor = load_predictor(sys.argv[1], RunOptions(dtype="float32"))
frames = np.stack([predictor.prepare(frame) for frame in read_frames(sys.argv[2])][:8])
tokens, weights = np.ones((8 * 257, 384), np.float32), np.ones((384, 1536), np.float32)
def best(work): return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=7))
seconds = best(lambda: predictor.network.run(frames, np.arange(8)[:, None]))
print(seconds / 8, 2 * tokens.size * 1536 / best(lambda: tokens @ weights))
"""

# Prints the back end, then the wall and CPU seconds from handing over each step's frame to having its answer.
_LIVE = """
import json, os, sys, time
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from surgformer_hf import LiveSession, read_frames
session, frames, delays = LiveSession(sys.argv[1], **json.loads(sys.argv[3])), list(read_frames(sys.argv[2])), []
for step in range(50):
    start = time.perf_counter(), time.process_time()
    session.update(frames[step % len(frames)], step * session.predictor.settings.step_seconds)
    delays.append((time.perf_counter() - start[0], time.process_time() - start[1]))
print(json.dumps([session.predictor.network.backend, session.predictor.network.dtype, delays]))
"""

# Prints the CPU seconds of each of ten hours at a frame a second, and the memory in use at its end, in kB.
_TEN_HOURS = """
import pathlib, re, sys, time, numpy as np
from surgformer_hf import LiveSession
session, frames = LiveSession(sys.argv[1]), np.random.default_rng(0).integers(0, 256, (7, 64, 64, 3), dtype=np.uint8)
for hour in range(10):
    start = time.process_time()
    for second in range(3600 * hour, 3600 * (hour + 1)):
        session.update(frames[second % len(frames)], second)
    print(time.process_time() - start, re.search(r"VmRSS:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def against_ffmpeg(setup: Setup, clip: str) -> Iterator[str]:
    """Whole processes, start-up and every output included. Only the first run's conversion of the model is not."""
    if not shutil.which("ffmpeg"):
        raise Skipped("needs the ffmpeg command")
    model, video = trained_model(setup), setup.scratch / "looped.mp4"

    def predict(video: Path, name: str, *flags: str) -> Cost:
        folder = setup.scratch / name  # With a store of its own, or a run would take the last one's features.
        return surgformer("predict", video, "--model", model, "--output", folder, f"--cache-dir={folder}-store", *flags)

    predict(setup.real(clip), "first")
    cost_of("ffmpeg", "-stream_loop", "-1", "-i", setup.real(clip), "-t", 60 * _MINUTES, "-c", "copy", video)
    decoding = cost_of("ffmpeg", "-i", video, "-f", "null", "-").cpu_seconds
    yield f"looped to {Recording(video).duration / 60:.1f} minutes: ffmpeg {decoding:.1f} s of CPU"
    for flags in ([], ["--fast"], *([["--dtype=float32"]] if has_bfloat16() else [])):
        name = " ".join(["predict", *flags])
        _, seconds, mebibytes = predict(video, name, *flags)
        yield f"{name}: {seconds:.1f} s, {seconds / decoding:.2f}× ffmpeg; at most {mebibytes:.0f} MiB"
    frame, limit = map(float, _on_one_thread(_ENCODER_ALONE, model, setup.real(clip)).split())
    yield (
        f"the encoder alone, in float32: {frame * 60 * _MINUTES / STEP_SECONDS:.1f} s, at "
        f"{_ENCODER_FLOP / frame / limit:.0%} of the matrix-product limit of {limit / 1e9:.0f} GFLOP/s"
    )


def live_latency(setup: Setup) -> Iterator[str]:
    model, int8 = trained_model(setup), setup.scratch / "int8"
    surgformer("export", model, int8, "--format=onnx", "--int8")
    ways = ((model, {}), (model, {"dtype": "float32"}), (int8, {}))
    for (folder, options), clip in product(ways, map(setup.real, _CLIPS)):
        backend, dtype, delays = json.loads(_on_one_thread(_LIVE, folder, clip, json.dumps(options)))
        for clock, column in zip(("wall", "CPU"), 1000 * np.array(delays).T, strict=True):
            yield (
                f"{clip.name}, {backend} {dtype}, {clock} time: median {np.median(column):.0f} ms, "
                f"the first {column[0]:.0f} ms, the slowest other {column[1:].max():.0f} ms"
            )


def tenth_hour(setup: Setup) -> Iterator[str]:
    """The encoder is tiny, since a real one's constant cost would hide a growth in the rest."""
    Dinov2Model(Dinov2Config(image_size=32, hidden_size=48, num_hidden_layers=2)).save_pretrained(setup.scratch)
    (setup.scratch / "preprocessor_config.json").write_text('{"do_normalize": false}')
    encoder, model = load_encoder(str(setup.scratch)), setup.scratch / "model"
    encoder.build_model(PRESETS["cholec80"].phases).save_pretrained(model)
    encoder.processor.save_pretrained(model)
    hours = np.loadtxt(_on_one_thread(_TEN_HOURS, model).splitlines())
    for name, (seconds, kilobytes) in (("first", hours[0]), ("tenth", hours[-1])):
        yield f"the {name} hour: {seconds / 3.6:.2f} ms for a second of video, {kilobytes / 1024:.1f} MiB in use"


def _on_one_thread(script: str, *arguments: Path | str) -> str:
    if sys.platform != "linux":
        raise Skipped("measures processes as only Linux allows")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment, text=True)
