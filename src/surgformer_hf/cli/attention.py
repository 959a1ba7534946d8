"""`surgformer attention`."""

from collections.abc import Sequence
from pathlib import Path

from ..cases.case import Case
from ..errors import InputError
from ..storage.output_folder import OutputFolder
from . import command_parser

_SUFFIXES = (".png", ".pdf", ".svg")
_EPILOG = """\
The figure shows the recording's pictures, and not its name.

example:
  surgformer attention case.mp4 --at 600 --model surgformer-cholec80 --output attention.png"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("attention", _EPILOG)
    add = parser.add_argument
    add("videos", nargs="+", type=Path, metavar="VIDEO", help="a recording, or the files of one operation in order")
    add("--at", type=float, required=True, metavar="SECONDS", help="the time whose clip is drawn")
    add("--output", type=Path, required=True, metavar="FILE", help=", ".join(_SUFFIXES))
    add("--model", help="a Surgformer's folder, or OWNER/NAME on the Hub; a project's by default")
    add("--block", type=int, metavar="N", help="the block to show, counted from 1 (default: the last)")
    add("--num-frames", type=int, metavar="T", help="another clip length than the checkpoint's")
    arguments = parser.parse_args(argv)
    output = arguments.output
    if output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"must end in one of {', '.join(_SUFFIXES)}", output)

    from ..project import find_project

    project = None if arguments.model else find_project()
    if not (model := project.trained_model() if project else arguments.model):
        raise InputError("outside a project, name the model with --model")

    with OutputFolder(output.parent) as folder:
        owner = Case(output.stem, tuple(arguments.videos)).identity(wait=False)
        folder.check([output.name], owner)
        from ..prediction.attention import draw_attention

        figure = draw_attention(
            arguments.videos, arguments.at, model, num_frames=arguments.num_frames, block=arguments.block
        )
        with folder.writing(owner) as draft:
            figure.savefig(draft / output.name)
    print(output)
