"""Labelling whole recordings."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from surgformer_hf import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor, label_recording
from surgformer_hf.cases.synthetic import write_video

from .measuring import TINY, Setup, Skipped

# Prints the seconds taken, without imports, and the peak memory. The slow consumer waits before each batch of 64
# seconds, for longer than they take to decode, so an unbounded decoder would run ahead and pile up frames.
_PREDICT = """
import pathlib, re, sys, time
from surgformer_hf.cli import main
import surgformer_hf.cli.predict
from surgformer_hf.runtime.predictor import Predictor
run = Predictor.run
Predictor.run = lambda *arguments: time.sleep(float(sys.argv[1])) or run(*arguments)
start = time.perf_counter()
assert main(["predict", *sys.argv[2:]]) == 0
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def memory(setup: Setup) -> Iterator[str]:
    if sys.platform != "linux":
        raise Skipped("reads peak memory from /proc")
    model = SurgformerForVideoClassification(SurgformerConfig(**TINY))
    model.save_pretrained(setup.scratch / "model")
    SurgformerVideoProcessor.for_config(model.config).save_pretrained(setup.scratch / "model")
    texture = np.random.default_rng(0).integers(0, 256, (18, 32, 3), dtype=np.uint8).repeat(10, 0).repeat(10, 1)
    write_video(setup.scratch / "minute.mp4", (np.roll(texture, shift, axis=1) for shift in range(1500)), fps=25)

    for consumer, pause in (("plain", 0), ("slow consumer", 2)):
        results = []
        for minutes in (18, 180):
            video = repeated(setup.scratch / "minute.mp4", minutes)
            flags = [video, "--model", setup.scratch / "model", "--output", setup.scratch / consumer]
            done = subprocess.run([sys.executable, "-c", _PREDICT, str(pause), *flags], capture_output=True, check=True)
            results.append([float(figure) for figure in done.stdout.split()[-2:]])
        (short_time, short_peak), (long_time, long_peak) = results
        yield (
            f"{consumer}: 18 minutes take {short_time:.1f} s and {short_peak / 1024:.0f} MiB; 3 hours take "
            f"{long_time:.1f} s ({long_time / short_time:.1f}×) and {long_peak / 1024:.0f} MiB "
            f"({long_peak / short_peak - 1:+.1%})"
        )


def fast_against_dense(setup: Setup) -> Iterator[str]:
    pictures = sorted(setup.real("cholec80-sample/frames/video41").iterdir(), key=lambda path: int(path.stem))
    if setup.checkpoint is None:
        raise Skipped("needs --checkpoint")
    video = setup.scratch / "video41.mp4"
    write_video(video, itertools.chain.from_iterable([np.array(Image.open(path))] * 4 for path in pictures), fps=1)

    timelines, seconds = {}, {}
    for fast in (True, False):
        start = time.perf_counter()
        timelines[fast] = label_recording(video, setup.checkpoint, fast=fast, device=str(setup.device))
        seconds[fast] = time.perf_counter() - start
    calls, total = timelines[True].computed.sum(), len(timelines[True])
    yield f"dense: {total} calls in {seconds[False]:.0f} s, {len(timelines[False].segments)} segments"
    yield (
        f"--fast: {calls} calls ({total / calls:.1f}× fewer) in {seconds[True]:.0f} s "
        f"({seconds[False] / seconds[True]:.1f}× faster), {len(timelines[True].segments)} segments, "
        f"agreeing with dense on {np.mean(timelines[True].phase_ids == timelines[False].phase_ids):.1%} of seconds"
    )


def repeated(short: Path, count: int) -> Path:
    """A long recording, from the packets of a short one."""
    path = short.with_name(f"{count}.mp4")
    with av.open(path, "w") as output:
        for index in range(count):
            with av.open(short) as source:
                stream = output.streams[0] if index else output.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift = index * source.streams.video[0].duration
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    output.mux(packet)
    return path
