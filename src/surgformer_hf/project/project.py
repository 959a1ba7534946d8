"""The loop of labelling, training, checking and predicting, for one folder. The commands and the app sit on it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases
from ..cases.splits import LABEL_FOLDERS, VIDEO_FOLDERS
from ..cases.table import FILE_NAME as TABLE_NAME
from ..cases.table import CaseTable, read_case_table
from ..errors import InputError, KeptFileError, MissingInputError, explain_writing, setting_name, spelling_settings
from ..labels.presets import Preset, find_preset
from ..labels.saved.folder_settings import Settings as SavedSettings
from ..storage.files import write_text
from ..storage.output_folder import OutputFolder
from ..training.data_arguments import DataArguments
from ..training.recipe_files import Defaults, MemorySettings, RunSettings, parse_data_settings, parse_settings
from ..training.recipe_reading import Setting, lay_over, name_of_flag, read_recipe
from .settings_file import DEFAULT_RECIPE, FILE_NAME, new_settings_text, read_settings

if TYPE_CHECKING:
    from transformers import PreTrainedModel

PathLike = str | os.PathLike[str]


class Project:
    """A folder with a `surgformer.yaml`, which is read once, when this is made.

    Attributes:
        videos: The folder of recordings.
        labels: The folder of labels.
        model_dir: Where `train` saves.
        check_dir: Where `cross_validate` writes.
        predicted_dir: Where `predict` writes.

    >>> project = Project.create("new-project", phases=["Access", "Repair", "Closure"])
    >>> project.phases, project.cases
    (('Access', 'Repair', 'Closure'), [])
    """

    def __init__(self, folder: PathLike = ".") -> None:
        self.folder = Path(folder).expanduser()
        if not (path := self.folder / FILE_NAME).is_file():
            raise MissingInputError(f"has no {FILE_NAME}; make it a project with `surgformer init`", self.folder)
        self._settings = settings = read_settings(path)
        self.videos, self.labels = settings.videos, settings.labels
        self.smooth, self.table_file = settings.smooth, self.folder / TABLE_NAME
        self.model_dir, self.check_dir, self.predicted_dir = (self.folder / n for n in ("model", "check", "predicted"))
        self.data: DataArguments = parse_data_settings(lay_over(settings.recipe, settings.training))
        if settings.has_method_settings:
            self.run_settings()
        try:
            with spelling_settings(str):
                self.source: CaseSource = self.data.source(may_be_empty=True)
        except InputError as error:
            raise InputError(error.cause, path) from None

    @classmethod
    def create(
        cls,
        folder: PathLike = ".",
        *,
        phases: Sequence[str] | None = None,
        dataset: str | None = None,
        videos: PathLike | None = None,
        labels: PathLike | None = None,
        encoder: PathLike | None = None,
        recipe: str = DEFAULT_RECIPE,
    ) -> Self:
        """Make a project of a folder, which may be new or hold recordings and labels already."""
        folder = Path(folder).expanduser()
        if (folder / FILE_NAME).exists():
            raise KeptFileError("exists already; edit it to change the project", folder / FILE_NAME)
        if videos and not Path(videos).expanduser().is_dir():
            raise MissingInputError("no such folder", videos)
        videos = Path(videos).expanduser() if videos else _first_folder(folder, VIDEO_FOLDERS, "videos")
        labels = Path(labels).expanduser() if labels else _first_folder(folder, LABEL_FOLDERS, "labels")
        if not (phases or dataset):
            own = read_recipe(recipe)
            phases, dataset = (own[key].value if key in own else None for key in ("phases", "dataset"))
        if not (phases or dataset or (phases := SavedSettings.read(labels).phases)):
            raise InputError(f"name the phases, with {setting_name('phases')} or {setting_name('dataset')}")
        preset, _ = find_preset(dataset, phases), read_recipe(recipe)
        encoder = encoder and os.fspath(encoder)
        text = new_settings_text(folder, preset.phases, dataset and preset.name, videos, labels, recipe, encoder)
        with explain_writing(folder):
            for needed in (videos, labels):
                needed.mkdir(parents=True, exist_ok=True)
            write_text(folder / FILE_NAME, text)
        return cls(folder)

    @cached_property
    def preset(self) -> Preset:
        return self.data.preset

    @property
    def phases(self) -> tuple[str, ...]:
        return self.preset.phases

    @property
    def cases(self) -> list[Any]:
        return list(self.find_cases())

    def find_cases(self) -> Cases:
        return find_cases(self.source)

    def case_table(self, cases: Cases) -> CaseTable:
        return read_case_table(self.table_file, cases)

    def trained_model(self) -> Path:
        """The model's folder, once it holds one."""
        if (output := OutputFolder(self.model_dir)).was_cut_short:
            with output:
                pass
        if not (self.model_dir / "config.json").is_file():
            raise MissingInputError("holds no model yet; run `surgformer train`", self.model_dir)
        return self.model_dir

    def run_settings(self, flags: Sequence[str] = (), prog: str = "surgformer train") -> RunSettings | MemorySettings:
        """For training and cross-validation: the recipe, under the project's file, under those flags."""
        own = self._settings.training | {"output_dir": Setting(str(self.model_dir), None)}
        named = {name_of_flag(flag) for flag in flags if flag.startswith("--")}
        if named & {"data_dir", "videos_dir"}:  # Then the project's folders and joined cases are not meant.
            own = lay_over(own, {}, ["case", *(("videos_dir", "labels_dir") if "data_dir" in named else ())])
        every_case = {} if self.data.dataset else {"train_videos": Setting("all", None)}
        return parse_settings(flags, prog, Defaults(every_case, self._settings.recipe, own))

    def train(self, **settings: Any) -> "PreTrainedModel":
        """Train on the labelled cases, save in `model/`, and return the model. Any setting of `train` is a keyword."""
        from ..training.methods import train

        chosen = self.run_settings(list(_as_flags(settings)))
        train(chosen)
        from transformers import AutoModel

        return AutoModel.from_pretrained(chosen.training.output_dir)


def find_project() -> Project | None:
    """The project that the current folder is, or lies below. Its paths are relative, and so read well in messages."""
    here = Path.cwd()
    for depth, folder in enumerate((here, *here.parents)):
        if (folder / FILE_NAME).is_file():
            return Project(Path(*[".."] * depth))
    return None


def _first_folder(folder: Path, names: Sequence[str], default: str) -> Path:
    return next((folder / name for name in names if (folder / name).is_dir()), folder / default)


def _as_flags(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping) and name == "rename":
            value = [f"{old}={new}" for old, new in value.items()]
        if isinstance(value, list | tuple):
            yield from (f"--{name}", *map(str, value or [""]))
        elif value is not None:
            yield f"--{name}={value}"
