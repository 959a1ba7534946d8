"""Drawn videos of a made-up procedure, for the demo.

Cutting and clipping come in a random order, and each is followed by rinsing. Rinsing is drawn by one function that
is not told what came before, so only earlier frames can tell "Rinse after cutting" from "Rinse after clipping".
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ..storage.files import staged, write_text

PHASES = ("Preparation", "Cutting", "Rinse after cutting", "Clipping", "Rinse after clipping", "Closure")
LOOK_ALIKES = (PHASES[2], PHASES[4])

_FPS, _WIDTH, _HEIGHT = 4, 256, 144
_TOOL_COLOURS = {"Preparation": "#e8e8e8", "Cutting": "#f5d327", "Clipping": "#31c46b", "Closure": "#20103a"}


def write_dataset(folder: Path, count: int, seed: int = 0) -> None:
    """`videos/case01.mp4` and `labels/case01.csv`, and so on."""
    for number in range(1, count + 1):
        random = np.random.default_rng([seed, number])
        plan = _plan(random)
        write_video(folder / "videos" / f"case{number:02}.mp4", _draw(plan, random), _FPS)
        ends = np.cumsum([seconds for _, seconds in plan])
        rows = [f"{end - seconds},{end},{phase}\n" for (phase, seconds), end in zip(plan, ends, strict=True)]
        write_text(folder / "labels" / f"case{number:02}.csv", "start,end,phase\n" + "".join(rows))


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]], fps: int, lossless: bool = False) -> None:
    """RGB frames as H.264, which browsers play. The same frames always give the same file."""
    # With its AVX-512 routines, x264 encodes the same small pictures a little differently from one time to the next.
    options = {"preset": "veryfast", "x264-params": "cpu-independent=1"} | ({"qp": "0"} if lossless else {})
    with staged(path) as draft, av.open(draft, "w") as container:
        stream = container.add_stream("libx264", rate=fps, options=options)
        for index, frame in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def _plan(random: np.random.Generator) -> list[tuple[str, int]]:
    plan = [("Preparation", int(random.integers(6, 12)))]
    for action in random.permutation(["Cutting", "Clipping"] * 4):
        plan += [
            (str(action), int(random.integers(4, 7))),
            (f"Rinse after {action.lower()}", int(random.integers(6, 11))),
        ]
    return [*plan, ("Closure", int(random.integers(6, 12)))]


def _draw(plan: list[tuple[str, int]], random: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    blotches = random.integers(-25, 25, (5, 8, 1)) + random.integers(-12, 12, 3) + (165, 70, 70)
    tissue = Image.fromarray(blotches.astype(np.uint8)).resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)
    tip = np.array([_WIDTH, _HEIGHT]) / 2
    for phase, seconds in plan:
        for _ in range(seconds * _FPS):
            tip = np.clip(tip + random.normal(0, 5, 2), (60, 40), (_WIDTH - 60, _HEIGHT - 40))
            picture = tissue.copy()
            pen, (x, y) = ImageDraw.Draw(picture), tip
            pen.line((_WIDTH, _HEIGHT, x, y), fill="#8a8f98", width=14)
            if phase in LOOK_ALIKES:
                _draw_rinsing(pen, tip, random)
            else:
                pen.regular_polygon((x, y, 38), 3 + PHASES.index(phase), rotation=x, fill=_TOOL_COLOURS[phase])
            yield np.asarray(picture)


def _draw_rinsing(pen: ImageDraw.ImageDraw, tip: NDArray[np.float64], random: np.random.Generator) -> None:
    for x, y in tip + random.normal(0, 20, (14, 2)):
        pen.circle((x, y), 11, fill="#5ab4f0")
