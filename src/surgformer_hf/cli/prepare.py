"""`surgformer prepare`. It takes the settings of `surgformer train`, so that it fills the cache that the run reads."""

from collections.abc import Sequence

from . import command_parser
from .run_flags import DATA_FLAGS, add_help_all, read_settings, show_in_help

_EPILOG = """\
Give it the flags of the `surgformer train` command that will follow. It stores frames for
Surgformer, or features for a memory model.

example:
  surgformer prepare --recipe cholec80 --data_dir cholec80"""

_MAIN_FLAGS = {
    "--train_videos VIDEOS": "names, numbers or ranges, such as 1-32; likewise the other splits",
    "--image_size PIXELS": "height and width of the stored frames",
}


def main(argv: Sequence[str]) -> None:
    parser = command_parser("prepare", _EPILOG)
    add_help_all(parser)
    show_in_help(parser, DATA_FLAGS | _MAIN_FLAGS)
    settings = read_settings(parser, argv, "surgformer prepare")
    from ..training.recipe_files import MemorySettings

    if isinstance(settings, MemorySettings):
        from ..training.memory.run import store_features

        store_features(settings)
    else:
        from ..training.finetune.run import prepare

        print(prepare(settings).describe())
