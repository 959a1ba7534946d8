"""The settings that both ways of training share: which videos and labels a run uses, and how its model sees them."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..cases.finding import CaseSource, joined_cases
from ..cases.labelled import LabelledCase, LabelSource
from ..cases.settings import CaseReading
from ..cases.splits import Selection, data_set_folders
from ..errors import InputError, setting_name
from ..labels.settings import LabelSettings
from ..records.splits import find_splits
from ..settings import Settings, setting
from ..storage.settings import CacheSettings

SPLITS = ("train", "validation", "test")
SIZES = (1, 16_384)


@dataclass(frozen=True, kw_only=True)
class InputArguments(Settings):
    model_name_or_path: str | None = setting(
        None, "The starting weights, or a memory model's encoder; also --encoder.", "MODEL"
    )
    image_size: int | None = setting(None, "Height and width of the model's input.", "PIXELS", within=SIZES)
    frame_interval: int | None = setting(None, "Seconds between the frames that the model sees.", "S", within=(1, 600))
    crop_margin: bool | None = setting(None, "Cut away a black margin or bars; on by default.")
    image_mean: list[float] | None = setting(None, "Red, green and blue, to normalise with.", count=3, within=(0, 1))
    image_std: list[float] | None = setting(None, "Their deviations.", count=3, within=(1e-6, 1))


@dataclass(frozen=True, kw_only=True)
class Leaks(Settings):
    operation: str | None = setting(None, "What the names of one operation's, or surgeon's, videos share.", "REGEX")
    include_seen: bool = setting(False, "Also test on videos that the weights have seen, and mark the scores.")


@dataclass(frozen=True, kw_only=True)
class DataArguments(CacheSettings, Leaks, CaseReading, LabelSettings):
    data_dir: str | None = setting(None, "Holds videos/ and labels/, or is a public data set.", "DIR", one_call=True)
    videos_dir: str | None = setting(None, "The recordings, if they are elsewhere.", "DIR", one_call=True)
    labels_dir: str | None = setting(None, "The labels, if they are elsewhere.", "DIR", one_call=True)
    train_videos: list[str] | None = setting(None, "Names, numbers or ranges, such as 1-32; or all.", "V")
    validation_videos: list[str] | None = setting(None, "The only videos that may pick a checkpoint.", "V")
    test_videos: list[str] | None = setting(None, "Videos that are scored once, at the end.", "V")
    project: Path | None = None
    """The project whose recordings and labels these are. It ties them together, and may give its cases `names`."""
    names: Mapping[str, str] = field(default_factory=dict)
    follows_uncropped_model: bool = False
    """Whether it trains again a model from before the margin was cut by default, whose stored features should serve."""

    @property
    def usual_crop_margin(self) -> bool:
        """Whether a new model cuts the margin, unless it is told. A public data set is treated as is customary."""
        return self.preset.crop_margin if self.dataset else not self.follows_uncropped_model

    def source(self, may_be_empty: bool = False) -> CaseSource:
        folders = (self.data_dir, self.videos_dir, self.labels_dir)
        videos, labels = data_set_folders(*(Path(folder).expanduser() if folder else None for folder in folders))
        return CaseSource(
            [videos],
            LabelSource(labels, self.preset, self.read_options()),
            joined_cases(self.case or ()),
            self.join_parts,
            frame_fps=self.frame_fps,
            may_be_empty=may_be_empty,
            project=self.project,
            names=self.names,
        )

    @property
    def selections(self) -> dict[str, Selection]:
        """The videos that each split names: the given ones, or else the data set's."""
        given = {split: getattr(self, f"{split}_videos") for split in SPLITS}
        return {split: self.preset.splits.get(split, "") if named is None else named for split, named in given.items()}

    def find(self, splits: Container[str] = SPLITS, may_lack_training: bool = False) -> dict[str, list[LabelledCase]]:
        """The cases of those of the splits that name any, as their records give them."""
        source = self.source(may_be_empty=may_lack_training)
        return find_splits(source, self.selections, splits, self.operation, may_lack_training)

    def find_asked(
        self, do_train: bool, do_eval: bool, do_predict: bool, may_lack_training: bool = False
    ) -> dict[str, list[LabelledCase]]:
        """The splits that the `--do_` flags ask for, or without any, all that have videos."""
        asked = [split for split, is_asked in zip(SPLITS, (do_train, do_eval, do_predict), strict=True) if is_asked]
        # Training looks at the validation videos, asked or not.
        splits = self.find([*asked, "validation"] if do_train else asked or SPLITS, may_lack_training)
        for split in asked:
            if split not in splits:
                raise InputError(f"there are no {split} videos: name them with {setting_name(f'{split}_videos')}")
        return splits
