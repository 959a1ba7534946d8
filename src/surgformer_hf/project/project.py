"""The loop of labelling, training, checking and predicting, for one folder. The commands and the app sit on it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases
from ..cases.label_folder import LabelFolder
from ..cases.labelled import LabelSource
from ..cases.splits import LABEL_FOLDERS, VIDEO_FOLDERS
from ..cases.table import FILE_NAME as TABLE_NAME
from ..cases.table import CaseTable, read_case_table
from ..errors import InputError, KeptFileError, MissingInputError, explain_writing, setting_name, spelling_settings
from ..labels.presets import Preset, find_preset
from ..labels.saved.folder_settings import Settings as SavedSettings
from ..storage.files import write_text
from ..storage.output_folder import OutputFolder
from ..timeline import Timeline
from ..training.data_arguments import DataArguments
from ..training.recipe_files import Defaults, MemorySettings, RunSettings, parse_data_settings, parse_settings
from ..training.recipe_reading import Setting, lay_over, name_of_flag, read_recipe
from .settings_file import DEFAULT_RECIPE, FILE_NAME, new_settings_text, read_settings
from .status import ProjectCase, Status

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from ..prediction.batch.run import Outcome
    from ..results.summary import SummaryInputs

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
        encoder = os.fspath(encoder) if encoder else None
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
    def label_source(self) -> LabelSource:
        assert self.source.labels is not None
        return self.source.labels

    @property
    def cases(self) -> list[ProjectCase]:
        """Each has its `name`, its `files` and its `state`: "new", "predicted", "in progress" or "checked"."""
        return Status(self).cases

    @property
    def has_model(self) -> bool:
        return (self.model_dir / "config.json").is_file() or OutputFolder(self.model_dir).was_cut_short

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
        settings = parse_settings(flags, prog, Defaults(every_case, self._settings.recipe, own))
        if isinstance(settings, MemorySettings) and "output_dir" not in named:
            settings.training.replace_model = True  # The file says what the model is to be, and the old one is kept.
        return settings

    def train(self, **settings: Any) -> "PreTrainedModel":
        """Train on the labelled cases, save in `model/`, and return the model. Any setting of `train` is a keyword."""
        saved_in = self.train_model(**settings)
        from transformers import AutoModel

        return AutoModel.from_pretrained(saved_in)

    def train_model(self, **settings: Any) -> Path:
        """As `train`, but return the model's folder. Loading it takes longer than training it again."""
        from ..training.methods import train

        chosen = self.run_settings(list(_as_flags(settings)))
        train(chosen)
        return Path(chosen.training.output_dir or self.model_dir).expanduser()

    def cross_validate(self, **settings: Any) -> dict[str, Any] | None:
        """Score each labelled case with a model that has not seen it, write `check/`, and return its `scores.json`.

        Any setting of `cross-validate` is a keyword. With `fold`, it returns None until all folds have run.
        """
        from ..training.cross_validation import Plan, cross_validate

        plan = {field.name: settings.pop(field.name) for field in fields(Plan) if field.name in settings}
        usual: dict[str, Any] = {
            "smooth": self.smooth and not plan.get("delay"),
            "case_table": self.table_file,
            "keeps_earlier": "output_dir" not in settings,
        }
        chosen = self.run_settings(list(_as_flags({"output_dir": self.check_dir} | settings)))
        outcome = cross_validate(chosen, Plan(**usual | plan))
        return outcome and outcome.report

    def predict(self, **settings: Any) -> dict[str, Timeline]:
        """Label every case that is not finished, write `predicted/`, and return all timelines by their cases' names.

        A case that is refused is reported, and has no timeline.

        Args:
            settings: `model`, `smooth`, `delay`, `fast`, `formats`, `thumbnails`, `backend`, `device` and `dtype`.
        """
        return self.predict_files(**settings).timelines()

    def predict_files(
        self,
        *,
        model: PathLike | None = None,
        smooth: bool | None = None,
        delay: int = 0,
        fast: bool = False,
        **others: Any,
    ) -> "Outcome":
        """As `predict`, but without reading the timelines back."""
        from ..prediction.batch.run import predict_cases
        from ..prediction.batch.settings import BatchSettings
        from ..results.case_files import OutputOptions
        from ..runtime.run_options import RunOptions

        outputs = {field.name: others.pop(field.name) for field in fields(OutputOptions) if field.name in others}
        if unknown := others.keys() - {field.name for field in fields(RunOptions)}:
            raise InputError(f"unknown setting {min(unknown)!r}")
        settings = BatchSettings(
            os.fspath(model or self.trained_model()),
            RunOptions(**others),
            fast={} if fast else None,
            smooth=self.smooth and not delay if smooth is None else smooth,
            delay=delay,
            outputs=OutputOptions(**outputs),
            cache_dir=self.data.cache_dir,
        )
        cases = self.find_cases()
        return predict_cases(cases, self.predicted_dir, settings, self.summary_inputs(cases))

    def summary_inputs(self, cases: Cases) -> "SummaryInputs":
        """What the summary takes from the project: the checked labels, and the columns of `cases.csv`."""
        from ..results.summary import SummaryInputs

        folder = LabelFolder(self.label_source, cases)
        labels = {case.name: folder.read(case) for case in cases if case.files[0].exists()}
        checked = {name: own.timeline(self.phases) for name, own in labels.items() if own.state == "checked"}
        return SummaryInputs(checked, self.case_table(cases).rows, cases)

    def output_folders(self) -> list[Path]:
        """Those in the project that commands may have written into."""
        inputs = {self.videos.resolve(), self.labels.resolve()}
        return sorted(path for path in self.folder.glob("[!.]*") if path.is_dir() and path.resolve() not in inputs)


def find_project() -> Project | None:
    """The project that the current folder is, or lies below. Its paths are relative, and so read well in messages."""
    here = Path.cwd()
    for depth, folder in enumerate((here, *here.parents)):
        if (folder / FILE_NAME).is_file():
            return Project(Path(*[".."] * depth))
    return None


def require_project() -> Project:
    if (project := find_project()) is None:
        raise MissingInputError(f"there is no {FILE_NAME} in this folder or above it; start with `surgformer init`")
    return project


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
