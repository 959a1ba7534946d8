"""`surgformer cross-validate`."""

from ..project import Project
from ..project.training import OF_ONE_RUN
from ..settings import declarations
from ..training.settings import TRAINING_GROUPS, Plan
from .parser import Command, Flags
from .train import DATA_SETTINGS

_EPILOG = """\
The folds take the place of the recipe's splits.

examples:
  surgformer cross-validate    (in a project)
  surgformer cross-validate --recipe few-videos --data_dir ours --dataset cholec80 --output_dir cv"""

COMMAND = Command(
    [Plan, *TRAINING_GROUPS],
    _EPILOG,
    main=[*declarations(Plan), *DATA_SETTINGS, "output_dir", "operation"],
    without=OF_ONE_RUN,
    takes_trainer_flags=True,
)


def run(flags: Flags) -> None:
    from ..results.tables import print_tables
    from ..training.cross_validation.tables import check_tables

    project = Project.here()
    if report := project.cross_validate(**flags):
        print()
        print_tables(check_tables(report))
        output = flags["output_dir"].value if "output_dir" in flags else project.check_dir
        print(f"The scores, figures and predictions are in {output}")
