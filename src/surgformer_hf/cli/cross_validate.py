"""`surgformer cross-validate`."""

from collections.abc import Sequence

from ..errors import InputError
from ..results.tables import print_tables
from . import command_parser
from .run_flags import DATA_FLAGS, add_help_all, read_settings, show_in_help

_EPILOG = """\
The folds take the place of the recipe's splits.

example:
  surgformer cross-validate --recipe few-videos --data_dir ours --dataset cholec80 --output_dir cv"""

_OF_ONE_RUN = ("validation_videos", "test_videos", "do_train", "do_eval", "do_predict", "resume_from_checkpoint")


def main(argv: Sequence[str]) -> None:
    parser = command_parser("cross-validate", _EPILOG)
    add = parser.add_argument
    add("--output_dir", "--output-dir", metavar="DIR", help="gets scores.json, tables, ribbons and predictions/")
    add("--videos", "--train_videos", nargs="+", default=["all"], metavar="V", help="all that are labelled by default")
    add("--folds", type=int, metavar="N", help="5 by default, or one for each operation if there are fewer")
    add("--seeds", type=int, default=1, metavar="K", help="repeats, each with its own folds and training")
    add("--operation", metavar="REGEX", help="the part of a name that videos of one operation share")
    add("--smooth", action="store_true", help="score the likeliest sequence as a whole (not online)")
    add_help_all(parser)
    show_in_help(parser, DATA_FLAGS)
    own, others = parser.parse_known_args(argv)
    for name in _OF_ONE_RUN:
        if any(flag.lstrip("-").partition("=")[0].replace("-", "_") == name for flag in others):
            raise InputError(f"--{name} would have no effect: every video is tested in one fold. See --videos")
    if not (own.output_dir or own.help_all):
        raise InputError("name a folder for the scores with --output_dir")
    settings = read_settings(parser, argv, "surgformer cross-validate", [f"--output_dir={own.output_dir}"])
    if getattr(settings.training, "push_to_hub", False):
        raise InputError("--push_to_hub would have no effect: cross-validation makes no model to keep")

    from ..training.cross_validation import Plan, cross_validate

    if outcome := cross_validate(settings, Plan(own.videos, own.folds, own.seeds, own.operation, own.smooth), print):
        print()
        print_tables(outcome.tables)
        print(f"The scores, ribbons and predictions are in {own.output_dir}")
