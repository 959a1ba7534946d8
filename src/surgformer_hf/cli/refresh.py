"""`surgformer refresh`."""

from collections.abc import Sequence
from pathlib import Path

from ..checkpoints.remote_code import refresh_code
from . import command_parser

_EPILOG = """\
Only those who load a checkpoint with trust_remote_code=True run the code in its folder. The
weights, the settings and the results stay as they are. For a repo on the Hub, `push` again.

example:
  surgformer refresh my-model"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("refresh", _EPILOG)
    parser.add_argument("checkpoints", type=Path, nargs="+", metavar="CHECKPOINT", help="a model's folder")
    for folder in parser.parse_args(argv).checkpoints:
        print(f"{folder}: its code is {'now' if refresh_code(folder) else 'already'} this release's")
