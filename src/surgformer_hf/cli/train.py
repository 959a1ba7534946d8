"""`surgformer train`, which is also `scripts/run_phase.py`."""

from ..project import Project
from ..training.settings import TRAINING_GROUPS
from .parser import Command, Flags

_EPILOG = """\
examples:
  surgformer train    (in a project)
  surgformer train --recipe few-videos --data_dir ours --phases Access Repair --output_dir my-model
  surgformer train --recipe cholec80 --data_dir cholec80 --output_dir surgformer-cholec80"""

DATA_SETTINGS = (
    *("recipe", "data_dir", "videos_dir", "labels_dir", "phases", "dataset"),
    *("model_name_or_path", "frame_interval", "crop_margin", "cache_dir"),
)

COMMAND = Command(
    TRAINING_GROUPS,
    _EPILOG,
    main=[*DATA_SETTINGS, "output_dir", "train_videos", "validation_videos", "test_videos"],
    takes_trainer_flags=True,
)


def run(flags: Flags) -> None:
    from ..results.scores.score_tables import protocol_table
    from ..results.tables import print_tables

    for split, result in Project.here().train_model(**flags).results.items():
        print_tables([protocol_table(result.scores, f"The {split} split")])
