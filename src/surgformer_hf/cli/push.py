"""`surgformer push`."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub.errors import HTTPError

from . import command_parser, reject_unused_flags

_EPILOG = """\
No frame, local path or video's name is uploaded. Log in first, with `hf auth login`.

example:
  surgformer push my-model our-lab/hernia-phases --license cc-by-nc-4.0"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("push", _EPILOG)
    parser.add_argument("checkpoint", type=Path, nargs="?", help="the model's folder; not with --metric")
    parser.add_argument("repo_id", metavar="OWNER/NAME")
    parser.add_argument("--metric", action="store_true", help="upload the evaluate metric, as a Space")
    parser.add_argument("--public", action="store_true", help="repos are private without it")
    parser.add_argument("--license", help="where the data and the starting weights leave it open, such as apache-2.0")
    arguments = parser.parse_intermixed_args(argv)
    if arguments.metric == (arguments.checkpoint is not None):
        parser.error("give either a checkpoint or --metric, and then OWNER/NAME")
    if arguments.metric:
        reject_unused_flags(arguments, {"license": None}, "with --metric")

    from ..checkpoints.publishing import push_checkpoint, push_metric  # So that --help needs no torch.

    try:
        if arguments.metric:
            print(push_metric(arguments.repo_id, arguments.public))
        else:
            print(push_checkpoint(arguments.checkpoint, arguments.repo_id, arguments.public, arguments.license))
    except HTTPError as error:
        raise ConnectionError(f"{arguments.repo_id}: the upload failed: {error}") from error
