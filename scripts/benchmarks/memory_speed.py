"""The speed of the memory model's live answers, early and late."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np
from transformers import Dinov2Config, Dinov2Model

from surgformer_hf.checkpoints.encoders import load_encoder
from surgformer_hf.labels.presets import PRESETS

from .few_videos import trained_model
from .measuring import Setup, on_one_thread, surgformer

_CLIPS = ("clips/autolaparo.mp4", "clips/cholec80.mp4")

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


def live_latency(setup: Setup) -> Iterator[str]:
    model, int8 = trained_model(setup), setup.scratch / "int8"
    surgformer("export", model, int8, "--format=onnx", "--int8")
    ways = ((model, {}), (model, {"dtype": "float32"}), (int8, {}))
    for (folder, options), clip in product(ways, map(setup.real, _CLIPS)):
        backend, dtype, delays = json.loads(on_one_thread(_LIVE, folder, clip, json.dumps(options)))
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
    hours = np.loadtxt(on_one_thread(_TEN_HOURS, model).splitlines())
    for name, (seconds, kilobytes) in (("first", hours[0]), ("tenth", hours[-1])):
        yield f"the {name} hour: {seconds / 3.6:.2f} ms for a second of video, {kilobytes / 1024:.1f} MiB in use"
