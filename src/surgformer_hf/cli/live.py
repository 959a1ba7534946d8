"""`surgformer live`."""

import argparse
import json
import warnings
from collections.abc import Sequence

from ..prediction.live.feeds import RECONNECT_SECONDS, follow, open_feed
from ..prediction.live.session import LiveSession
from . import command_parser
from .model_flags import add_model_flags
from .progress import say_what_runs

FORMAT_VERSION = 1

_EXAMPLE = """example, which prints a line of JSON each second:
  surgformer live rtsp://camera/stream --model my-model > case.jsonl"""


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse_args(argv)
    feed = open_feed(
        arguments.source, arguments.input_format, arguments.speed, arguments.framerate, arguments.reconnect
    )
    options = {name: getattr(arguments, name) for name in ("num_frames", "device", "dtype", "backend", "compile")}
    session = LiveSession(arguments.model, **options)
    say_what_runs(session.predictor)

    has_warned = False
    for prediction, skipped, gap in follow(feed, session):
        if gap:
            warnings.warn(f"the feed had no picture for {gap} s before {prediction.time} s", stacklevel=1)
        elif skipped and not has_warned:
            warnings.warn("the model is slower than the feed, so it skips to the newest second", stacklevel=1)
            has_warned = True
        line = {
            "format_version": FORMAT_VERSION,
            **prediction._asdict(),
            "skipped_seconds": skipped,
            "gap_seconds": gap,
        }
        print(json.dumps(line), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("live", _EXAMPLE)
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a camera's number or device, a stream's address, or a file")
    add("--reconnect", type=float, metavar="S", help=f"how long to try a lost feed again ({RECONNECT_SECONDS:g} s)")
    add("--framerate", type=float, metavar="R", help="to ask of a camera; 30 on macOS, else its own, by default")
    add("--input-format", metavar="NAME", help="FFmpeg's name for the kind of device, such as dshow")
    add("--speed", type=float, help="play a file this many times as fast (default: 1)")
    add_model_flags(parser)
    return parser
