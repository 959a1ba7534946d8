"""`surgformer export`."""

from collections.abc import Sequence
from pathlib import Path

from ..runtime.export import export_model
from ..runtime.run_options import RUNTIMES
from . import command_parser

_EPILOG = """\
The export is checked against torch. `predict` and `live` take its folder as --model.

example:
  surgformer export my-model my-model-openvino --format openvino"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("export", _EPILOG)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a checkpoint's folder, or OWNER/NAME on the Hub")
    add("output", type=Path, metavar="OUTPUT", help="the folder to make")
    add("--format", required=True, choices=sorted(RUNTIMES), help="the back end that will run it")
    add("--int8", action="store_true", help="a quarter of the size, with slightly different answers")
    add("--num-frames", type=int, metavar="T", help="another clip length than the checkpoint's")
    arguments = parser.parse_args(argv)

    distance = export_model(arguments.model, arguments.output, arguments.format, arguments.int8, arguments.num_frames)
    print(f"{arguments.output}: on a test clip, its outputs differ from torch's by {distance:.1e} of their size")
