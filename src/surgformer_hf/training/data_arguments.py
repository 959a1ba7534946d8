"""The settings that say which videos and labels a run uses."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..cases.finding import CaseSource, joined_cases
from ..cases.labelled import LabelledCase, LabelSource
from ..cases.splits import Selection, data_set_folders, find_splits
from ..errors import InputError, setting_name
from ..labels.options import ReadOptions, parse_renames
from ..labels.presets import PRESETS, Preset, find_preset

SPLITS = ("train", "validation", "test")


def setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class DataArguments:
    data_dir: str | None = setting(None, "The data set's folder, as it unpacks.")
    dataset: str | None = setting(None, f"{', '.join(PRESETS)}; or give --phases.")
    phases: list[str] | None = setting(None, "Your own phases, in order.")
    train_videos: list[str] | None = setting(None, "Names, numbers or ranges, such as 1-32; all; or '' for none.")
    validation_videos: list[str] | None = setting(None, "The only videos that may pick a checkpoint.")
    test_videos: list[str] | None = setting(None, "Videos scored once, at the end.")
    videos_dir: str | None = setting(None, "Videos or folders of pictures, if not in DATA_DIR/videos or frames.")
    labels_dir: str | None = setting(None, "Annotations, if not in DATA_DIR/phase_annotations, labels or annotations.")
    join_parts: bool = setting(False, "NAME_part1, NAME_part2... are the case NAME, even without labels of that name.")
    case: list[str] | None = field(
        default=None,
        metadata={"help": "A name, and the files of one operation in order.", "action": "append"},
    )
    label_fps: float | None = setting(None, "The rate at which the annotations count frames.")
    label_first_id: int | None = setting(None, "Whether the annotations' phase ids count from 0 or 1.")
    label_column: str | None = setting(None, "The column that holds the phases, where several could.")
    label_tier: str | None = setting(None, "The tier or track that holds the phases, where several could.")
    label_unit: str | None = setting(None, "The unit of the annotations' times, where it is in doubt.")
    label_origin: str | None = setting(None, "The time in the annotations at which the recording starts.")
    frame_fps: float | None = setting(None, "The rate at which the names of extracted pictures count.")
    rename: list[str] | None = setting(None, "OLD=NEW for names in the annotations; OLD= leaves one out.")
    allow_overlaps: bool = setting(False, "Where segments overlap, let the later start win.")
    max_length_difference: float = setting(2.0, "Seconds by which labels and video may differ in length.")
    allow_predictions: bool = setting(False, "Take a model's output among the labels as if a person had made it.")
    operation: str | None = setting(None, "A regular expression for what the names of one operation's videos share.")
    include_seen: bool = setting(False, "Also test on videos that the starting weights have seen, and mark the scores.")
    cache_dir: str | None = setting(None, "Where decoded frames and features are kept, if not in your home folder.")

    @property
    def preset(self) -> Preset:
        return find_preset(self.dataset, self.phases, self.label_tier)

    def source(self, may_be_empty: bool = False) -> CaseSource:
        options = ReadOptions(
            "label",
            self.label_fps,
            self.label_first_id,
            self.allow_overlaps,
            parse_renames(self.rename),
            column=self.label_column,
            tier=self.label_tier,
            unit=self.label_unit,
            origin=self.label_origin,
            max_length_difference=self.max_length_difference,
            allow_predictions=self.allow_predictions,
        )
        folders = (self.data_dir, self.videos_dir, self.labels_dir)
        videos, labels = data_set_folders(*(Path(folder).expanduser() if folder else None for folder in folders))
        return CaseSource(
            [videos],
            LabelSource(labels, self.preset, options),
            joined_cases(self.case or ()),
            self.join_parts,
            frame_fps=self.frame_fps,
            may_be_empty=may_be_empty,
        )

    @property
    def selections(self) -> dict[str, Selection]:
        """The videos that each split names: the given ones, or else the data set's."""
        given = {split: getattr(self, f"{split}_videos") for split in SPLITS}
        return {split: self.preset.splits.get(split, "") if own is None else own for split, own in given.items()}

    def find(self, splits: tuple[str, ...] = SPLITS) -> dict[str, list[LabelledCase]]:
        return find_splits(self.source(), self.selections, only=splits, operation=self.operation)

    def find_asked(self, do_train: bool, do_eval: bool, do_predict: bool) -> dict[str, list[LabelledCase]]:
        """The splits that the `--do_` flags ask for, or without any, all that have videos."""
        asked = dict(zip(SPLITS, (do_train, do_eval, do_predict), strict=True))
        # Training looks at the validation videos, asked or not.
        wanted = tuple(s for s in SPLITS if asked[s] or not any(asked.values()) or (s == "validation" and do_train))
        splits = self.find(wanted)
        for split in SPLITS:
            if asked[split] and split not in splits:
                raise InputError(f"there are no {split} videos: name them with {setting_name(f'{split}_videos')}")
        return splits
