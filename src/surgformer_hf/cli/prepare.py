"""`surgformer prepare`. It takes the settings of `surgformer train`, so that it fills the cache that the run reads."""

from collections.abc import Sequence

from . import command_parser

_EPILOG = """\
Give it the flags of the `surgformer train` command that will follow. It stores frames for
Surgformer, or features for a memory model. `surgformer train --help-all` lists the other flags.

example:
  surgformer prepare --recipe cholec80 --data_dir cholec80"""

_MAIN_FLAGS = {
    ("--recipe", "NAME_OR_YAML"): "a recipe's name, or a file of settings",
    ("--data_dir", "DIR"): "the data set's folder, as it unpacks",
    ("--dataset", "NAME"): "a public data set, whose phases and splits are known",
    ("--phases", "NAME,..."): "or your own phases, in order",
    ("--train_videos", "VIDEOS"): "names, numbers or ranges, such as 1-32",
    ("--validation_videos", "VIDEOS"): "likewise",
    ("--test_videos", "VIDEOS"): "likewise",
    ("--image_size", "PIXELS"): "height and width of the stored frames",
    ("--crop_margin", "BOOL"): "whether to cut the black margin from each",
    ("--cache_dir", "DIR"): "where they are kept, if not in your home folder",
}


def main(argv: Sequence[str]) -> None:
    # This parser only shows the help, which then needs no torch.
    parser = command_parser("prepare", _EPILOG)
    for (flag, metavar), purpose in _MAIN_FLAGS.items():
        parser.add_argument(flag, metavar=metavar, help=purpose)
    parser.parse_known_args(argv)

    from ..training.recipe_files import MemorySettings, parse_settings

    settings = parse_settings(argv, "surgformer prepare")
    if isinstance(settings, MemorySettings):
        from ..training.memory.trainer import MemoryTrainer

        splits, trainer = settings.data.find(), MemoryTrainer(settings)
        for split, videos in splits.items():
            print(trainer.describe(split, videos))
    else:
        from ..training.finetune.run import prepare

        print(prepare(settings).describe())
