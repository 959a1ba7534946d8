"""`surgformer train`, which is also `scripts/run_phase.py`."""

from collections.abc import Sequence

from ..results.scores.score_tables import protocol_table
from ..results.tables import print_tables
from . import command_parser
from .run_flags import DATA_FLAGS, add_help_all, read_settings, show_in_help

_EPILOG = """\
examples:
  surgformer train    (in a project)
  surgformer train --recipe few-videos --data_dir ours --phases Access Repair --output_dir my-model
  surgformer train --recipe cholec80 --data_dir cholec80 --output_dir surgformer-cholec80"""

_MAIN_FLAGS = {
    "--output_dir DIR": "gets the model, its scores and the test videos' predictions",
    "--train_videos VIDEOS": "names, numbers or ranges, such as 1-32; or all",
    "--validation_videos VIDEOS": "the only videos that may pick a checkpoint",
    "--test_videos VIDEOS": "videos that are scored once, at the end",
}


def main(argv: Sequence[str]) -> None:
    parser = command_parser("train", _EPILOG)
    add_help_all(parser)
    show_in_help(parser, DATA_FLAGS | _MAIN_FLAGS)
    settings = read_settings(parser, argv, "surgformer train")

    from ..training.methods import train

    for split, result in train(settings).items():
        print_tables([protocol_table(result.scores, f"The {split} split")])
