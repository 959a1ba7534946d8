"""`surgformer live`."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..prediction.live.feeds import RECONNECT_SECONDS, follow, open_feed
from ..prediction.live.session import LiveSession
from ..progress import note
from ..project import find_project
from . import command_parser
from .model_flags import add_model_flags

FORMAT_VERSION = 1

_EXAMPLE = """example, which prints a line of JSON each second:
  surgformer live rtsp://camera/stream --model my-model > case.jsonl"""


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_args(argv)
    feed = open_feed(
        arguments.source, arguments.input_format, arguments.speed, arguments.framerate, arguments.reconnect
    )
    options = {name: getattr(arguments, name) for name in ("num_frames", "device", "dtype", "backend", "compile")}
    session = LiveSession(arguments.model or _model_of_project(), delay=arguments.delay, **options)
    print(f"back end: {session.predictor.network.backend}, {session.predictor.network.dtype}", file=sys.stderr)

    has_skipped = was_unfamiliar = False
    for prediction, skipped, gap in follow(feed, session):
        if gap:
            note(f"the feed had no picture for {gap} s before {prediction.time} s")
        elif skipped and not has_skipped:
            note("the model is slower than the feed, so it skips to the newest second")
            has_skipped = True
        if session.unfamiliar and not was_unfamiliar:
            note(f"up to {prediction.time} s, the feed is unlike the model's training videos")
            was_unfamiliar = True
        line = {
            "format_version": FORMAT_VERSION,
            **prediction._asdict(),
            "skipped_seconds": skipped,
            "gap_seconds": gap,
            "delay": session.delay,
            "unfamiliar": session.unfamiliar,
        }
        print(json.dumps(line), flush=True)


def _model_of_project() -> Path:
    if (project := find_project()) is None:
        raise InputError("name a model with --model, or run this in a project's folder")
    return project.trained_model()


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("live", _EXAMPLE)
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a camera's number or device, a stream's address, or a file")
    add("--reconnect", type=float, metavar="S", help=f"how long to try a lost feed again ({RECONNECT_SECONDS:g} s)")
    add("--framerate", type=float, metavar="R", help="to ask of a camera; 30 on macOS, else its own, by default")
    add("--input-format", metavar="NAME", help="FFmpeg's name for the kind of device, such as dshow")
    add("--speed", type=float, help="play a file this many times as fast (default: 1)")
    add("--delay", type=int, default=0, metavar="S", help="answer S seconds late, using the frames since")
    add_model_flags(parser)
    return parser
