"""`surgformer features`."""

from collections.abc import Sequence
from pathlib import Path

from ..cases.jobs import plan_jobs
from ..runtime.run_options import BACKENDS, DTYPES, RunOptions
from . import command_parser
from .streams import report_error, say

_EPILOG = """\
Each DIR/STEM.safetensors holds `features`, (steps, width), and `times`, (steps,), in seconds.

example:
  surgformer features archive --model facebook/dinov2-small --crop-margin --output features"""


def main(argv: Sequence[str]) -> int:
    parser = command_parser("features", _EPILOG)
    add = parser.add_argument
    add("videos", type=Path, nargs="*", metavar="VIDEO_OR_DIR", help="folders are searched at any depth")
    add("--model", required=True, help="a memory model, a Surgformer or an image backbone")
    add("--output", type=Path, required=True, metavar="DIR")
    add("--case", action="append", nargs="+", default=[], metavar=("NAME", "FILE"), help="the files of one operation")
    add("--every", type=int, metavar="S", help="seconds between features; the model's frame interval by default")
    add("--crop-margin", action="store_const", const=True, help="cut the black margin, whatever the model's setting")
    add("--backend", choices=BACKENDS, help="torch by default")
    add("--device", help="such as cpu or cuda:1; the accelerator by default")
    add("--dtype", choices=DTYPES, help="float32 by default")
    add("--cache-dir", type=Path, metavar="DIR", help="the feature store, which training shares")
    arguments = parser.parse_args(argv)
    if not arguments.videos and not arguments.case:
        parser.error("name a video, a folder or a --case")
    jobs = plan_jobs(arguments.videos, arguments.case)

    from ..checkpoints.encoders import load_encoder
    from ..prediction.batch.feature_files import write_features
    from ..runtime.stored_encoder import open_encoder

    options = RunOptions(device=arguments.device, dtype=arguments.dtype, backend=arguments.backend)
    encoder = load_encoder(arguments.model, crop_margin=arguments.crop_margin)
    stored = open_encoder(encoder, options, arguments.cache_dir, arguments.every)
    failures = 0
    for outcome in write_features(jobs, stored, arguments.output):
        failures += isinstance(outcome, Exception)
        report_error(outcome) if isinstance(outcome, Exception) else say(f"Wrote {outcome}")
    return 1 if failures else 0
