"""`surgformer live`."""

import json
import sys
from dataclasses import asdict, dataclass

from ..prediction.live.feeds import RECONNECT_SECONDS, follow, open_feed
from ..prediction.live.session import LiveSession
from ..progress import note
from ..project import Project
from ..project.recordings import ModelChoice
from ..runtime.run_options import Delay, NetworkSettings
from ..settings import REQUIRED, build, setting
from .parser import Command, Flags

_EPILOG = """example, which prints a line of JSON each second:
  surgformer live rtsp://camera/stream --model my-model > case.jsonl"""

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class LiveSettings(NetworkSettings, Delay, ModelChoice):
    source: str = setting(
        REQUIRED, "A camera's number or device, a stream's address or a file.", "SOURCE", positional=True
    )
    reconnect: float | None = setting(
        None, f"How long to try a lost feed again; {RECONNECT_SECONDS:g} s by default.", "S"
    )
    framerate: float | None = setting(None, "To ask of a camera; 30 on macOS, else its own, by default.", "R")
    input_format: str | None = setting(None, "FFmpeg's name for the kind of device, such as dshow.", "NAME")
    speed: float | None = setting(None, "Play a file this many times as fast.")


COMMAND = Command([LiveSettings], _EPILOG)


def run(flags: Flags) -> None:
    settings = build(LiveSettings, flags)
    feed = open_feed(settings.source, settings.input_format, settings.speed, settings.framerate, settings.reconnect)
    options = asdict(settings.part(NetworkSettings))
    session = LiveSession(settings.model_in(Project.here()), delay=settings.delay, **options)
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
