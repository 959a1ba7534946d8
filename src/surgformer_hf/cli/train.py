"""`surgformer train`, which is also `scripts/run_phase.py`."""

from collections.abc import Sequence

from ..reporting.score_tables import print_tables, protocol_table
from ..training.recipe_files import parse_settings
from ..training.run import run


def main(argv: Sequence[str]) -> None:
    for split, scores in run(parse_settings(argv)).items():
        print_tables([protocol_table(scores, f"The {split} split")])
