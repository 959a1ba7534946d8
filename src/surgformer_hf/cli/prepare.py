"""`surgformer prepare`. It takes the settings of `surgformer train`, so that it fills the cache that the run reads."""

from ..project import Project
from ..training.settings import TRAINING_GROUPS
from .parser import Command, Flags
from .train import DATA_SETTINGS

_EPILOG = """\
Give it the flags of the `surgformer train` command that will follow. It stores frames for
Surgformer, or features for a memory model.

example:
  surgformer prepare --recipe cholec80 --data_dir cholec80"""

COMMAND = Command(
    TRAINING_GROUPS, _EPILOG, main=[*DATA_SETTINGS, "train_videos", "image_size"], takes_trainer_flags=True
)


def run(flags: Flags) -> None:
    Project.here().prepare(**flags)
