"""`surgformer cross-validate`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..results.tables import print_tables
from . import command_parser, reject_unused_flags
from .run_flags import DATA_FLAGS, add_help_all, read_settings, show_in_help

_EPILOG = """\
The folds take the place of the recipe's splits.

examples:
  surgformer cross-validate    (in a project)
  surgformer cross-validate --recipe few-videos --data_dir ours --dataset cholec80 --output_dir cv"""

_MAIN_FLAGS = {"--operation REGEX": "what the names of one operation's, or surgeon's, videos share"}
_OF_ONE_RUN = ("validation_videos", "test_videos", "do_train", "do_eval", "do_predict", "resume_from_checkpoint")


def main(argv: Sequence[str]) -> None:
    parser = _parser()
    own, others = parser.parse_known_args(argv)
    for name in _OF_ONE_RUN:
        if any(flag.lstrip("-").partition("=")[0].replace("-", "_") == name for flag in others):
            raise InputError(f"--{name} would have no effect: every video is tested in one fold. See --videos")
    if not own.by:
        reject_unused_flags(own, {"cases": None}, "without --by")

    from ..project import find_project

    project = find_project()
    if not (output := own.output_dir or (project and project.check_dir)) and not own.help_all:
        raise InputError("name a folder for the scores with --output_dir, or run this in a project")
    settings = read_settings(parser, argv, "surgformer cross-validate", [f"--output_dir={output}"])
    if getattr(settings.training, "push_to_hub", False):
        raise InputError("--push_to_hub would have no effect: cross-validation makes no model to keep")

    from ..training.cross_validation import Plan, cross_validate

    plan = Plan(
        videos=own.videos or ["all"],
        folds=own.folds,
        seeds=own.seeds,
        smooth=bool(project and project.smooth and own.delay is None) if own.smooth is None else own.smooth,
        delay=own.delay or 0,
        by=own.by,
        fold=own.fold,
        case_table=own.cases or (project.table_file if project else None),
        keeps_earlier=not own.output_dir,
    )
    if outcome := cross_validate(settings, plan):
        print()
        print_tables(outcome.tables)
        print(f"The scores, figures and predictions are in {output}")


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("cross-validate", _EPILOG)
    add = parser.add_argument
    add("--output_dir", "--output-dir", metavar="DIR", help="gets scores.json, tables, figures and predictions/")
    add("--videos", "--train_videos", nargs="+", metavar="V", help="all that are labelled by default")
    add("--folds", type=int, metavar="N", help="5 by default, or one for each operation if there are fewer")
    add("--seeds", type=int, default=1, metavar="K", help="repeats, each with its own folds and training")
    add("--fold", type=int, metavar="K", help="run only this one, from 1; the last job writes the scores")
    add("--smooth", action=argparse.BooleanOptionalAction, help="use all later frames; a project's default")
    add("--delay", type=int, metavar="S", help="score answers that use the next S seconds")
    add("--by", metavar="COLUMN", help="also by group: a column of cases.csv, or subfolder")
    add("--cases", type=Path, metavar="CSV", help="that table, if it is not the project's or beside the videos")
    add_help_all(parser)
    show_in_help(parser, DATA_FLAGS | _MAIN_FLAGS)
    return parser
