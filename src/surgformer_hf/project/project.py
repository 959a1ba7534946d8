"""The loop of labelling, training, checking and predicting. The commands and the app only call it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ..cases.case import Cases
from ..cases.finding import CaseSource, find_cases
from ..cases.splits import LABEL_FOLDERS, VIDEO_FOLDERS
from ..cases.table import FILE_NAME as TABLE_NAME
from ..errors import InputError, KeptFileError, MissingInputError, explain_writing, setting_name, spelling_settings
from ..labels.presets import Preset, find_preset
from ..labels.saved.folder_settings import Settings as SavedSettings
from ..labels.settings import PhaseNames
from ..records import Record, Records
from ..results.folder import ResultFolder
from ..results.scores.settings import ScoreSettings
from ..settings import (
    Given,
    Layer,
    Settings,
    build,
    declarations,
    keywords,
    lay_over,
    refuse_unknown,
    signature_of,
    signature_of_all,
)
from ..settings.declaring import Group
from ..storage.files import write_text
from ..storage.output_folder import OutputFolder
from ..study.settings import StudySettings
from ..study.study import Study
from ..timeline import Timeline
from ..training.data_arguments import DataArguments
from ..training.settings import TRAINING_GROUPS, Plan, read_recipe, with_recipe
from . import clips, confirming, features, forgetting, inspecting_labels, predicting, studying, training
from .places import is_within
from .settings_file import (
    DEFAULT_RECIPE,
    FILE_NAME,
    ProjectKeys,
    new_settings_text,
    only_for_training,
    read_settings_file,
)

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from ..prediction.batch.run import Predicted
    from ..results.clips.folder import Cut
    from .scoring import Scored

PathLike = str | os.PathLike[str]
Result = TypeVar("Result")

COMMAND_SETTINGS: Sequence[type[Settings]] = (
    Plan,
    predicting.PredictSettings,
    features.FeatureSettings,
    ScoreSettings,
    StudySettings,
    clips.ClipSettings,
)
"""What `surgformer.yaml` may set besides training."""

_OUTPUT_FOLDERS = ("model", "check", "predicted", "clips", "features", "study")
_as_train = signature_of_all(TRAINING_GROUPS, rest="trainer_arguments")


class Project:
    """A team's recordings, labels, model and results, and the work that is done with them.

    Each verb takes its command's settings as keywords, which override `surgformer.yaml` as flags do.

    Args:
        folder: One with a `surgformer.yaml`, which is read now. With None there is no file, and each call names its
            own inputs and output.

    Attributes:
        videos: The folder of recordings.
        labels: The folder of labels.
        model_dir: Where `train` saves.
        check_dir: Where `cross_validate` writes.
        predicted_dir: Where `predict` writes.
        study_dir: Where `study` writes.

    >>> project = Project.create("new-project", phases=["Access", "Repair", "Closure"])
    >>> project.phases, project.cases
    (('Access', 'Repair', 'Closure'), [])
    """

    def __init__(self, folder: PathLike | None = ".") -> None:
        self.has_file, self.folder = folder is not None, Path(folder or ".").expanduser()
        self.keys, self._settings = ProjectKeys(), Layer()
        if self.has_file:
            self._read_file()
        self.videos, self.labels, self.table_file = self.keys.videos, self.keys.labels, self.folder / TABLE_NAME
        self.model_dir, self.check_dir, self.predicted_dir = (self.folder / name for name in _OUTPUT_FOLDERS[:3])
        self.study_dir = self.folder / "study"
        self.data = build(DataArguments, with_recipe(self.training_layer()))
        if self.has_file:
            self._check_source()

    @classmethod
    def here(cls) -> Self:
        """The project that the current folder is or lies below, or else one without a file.

        Its paths are relative, and so read well in messages.
        """
        for depth, folder in enumerate((Path.cwd(), *Path.cwd().parents)):
            if (folder / FILE_NAME).is_file():
                return cls(Path(*[".."] * depth))
        return cls(None)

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
            of_recipe = build(PhaseNames, read_recipe(recipe))
            phases, dataset = of_recipe.phases, of_recipe.dataset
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
    def source(self) -> CaseSource:
        self.require_file()
        return replace(self.data.source(may_be_empty=True), project=self.folder, names=dict(self.keys.names))

    @cached_property
    def preset(self) -> Preset:
        return self.data.preset

    @property
    def phases(self) -> tuple[str, ...]:
        return self.preset.phases

    @property
    def cases(self) -> list[Record]:
        """Each has its `name`, `files` and `state`: "new", "predicted", "in progress", "checked" or "problem"."""
        return list(self.records())

    @property
    def has_model(self) -> bool:
        return (self.model_dir / "config.json").is_file() or OutputFolder(self.model_dir).was_cut_short

    def find_cases(self) -> Cases:
        return find_cases(self.source)

    def records(self, *, measure: bool = True, output: OutputFolder | None = None) -> Records:
        """What is known of each case. `Records` explains the arguments."""
        return Records(self.source, ResultFolder(self.predicted_dir, missing_ok=True), measure=measure, output=output)

    def trained_model(self) -> Path:
        """The model's folder, once it holds one."""
        self.require_file("model")
        if (output := OutputFolder(self.model_dir)).was_cut_short:
            with output:
                pass
        if not (self.model_dir / "config.json").is_file():
            raise MissingInputError("holds no model yet; run `surgformer train`", self.model_dir)
        return self.model_dir

    @_as_train
    def train(self, **settings: Any) -> "PreTrainedModel":
        """Train on the labelled cases, save in `model/`, and return the model."""
        saved_in = self.train_model(**settings).folder
        from ..checkpoints.named_models import load_named_model
        from ..runtime.backends.optimize import read_into_memory

        # Any code in that folder is what this very call was allowed to train.
        return read_into_memory(load_named_model(str(saved_in), trust_remote_code=True)[0])

    @_as_train
    def train_model(self, **settings: Any) -> training.Trained:
        """As `train`, but return the model's folder and scores. Loading it takes longer than training it again."""
        return training.train(self, settings)

    @_as_train
    def prepare(self, **settings: Any) -> None:
        """Store the frames or the features that `train` will need with the same settings."""
        training.prepare(self, settings)

    @signature_of_all([Plan, *TRAINING_GROUPS], without=training.OF_ONE_RUN, rest="trainer_arguments")
    def cross_validate(self, **settings: Any) -> dict[str, Any] | None:
        """Score each labelled case with a model that has not seen it, write `check/`, and return its `scores.json`.

        With `fold`, it returns None until all folds have run.
        """
        return training.cross_validate(self, settings)

    @signature_of(predicting.PredictSettings)
    def predict(self, **settings: Any) -> dict[str, Timeline]:
        """Label every case that is not finished, write `predicted/`, and return all timelines by their cases' names.

        A case that is refused is reported, and has no timeline.
        """
        return self.predict_files(**settings).timelines()

    def predict_files(self, on_written: Callable[[Path], object] = lambda _: None, **settings: Any) -> "Predicted":
        """As `predict`, but without reading the timelines back. `on_written` is told of each new table."""
        return predicting.predict(*self.settle(predicting.PredictSettings, settings), on_written)

    @signature_of(ScoreSettings)
    def score(self, **settings: Any) -> dict[str, Any]:
        """Score `predicted/` against the labels, or any predictions against any. Return what `scores.json` holds."""
        return self.score_with_tables(**settings).report

    def score_with_tables(self, **settings: Any) -> "Scored":
        """As `score`, with the tables that the command prints."""
        from .scoring import score  # `status` has no use for all that it imports.

        # The phases, the results and the table of cases stay this project's, whoever's labels are scored.
        return score(self, self.settle(ScoreSettings, settings)[1])

    @signature_of(StudySettings)
    def study(self, **settings: Any) -> dict[str, Any]:
        """Write each phase's durations into `study/`, as a page, tables and figures. Return its `study.json`."""
        return self.write_study(**settings).content

    def write_study(self, **settings: Any) -> studying.Studied:
        """As `study`, with the study itself and the path of its page."""
        return studying.study(*self.settle(StudySettings, settings))

    def draw_spot_checks(self, count: int, by: str | None = None) -> None:
        """Draw predicted cases at random for a person to label, until each group has `count` or has none left."""
        studying.draw_spot_checks(self, Study(self.records(), by), count)

    def leave_out(self, case: str, reason: str) -> None:
        """Keep a case out of the study, by noting the reason in `cases.csv`. An empty reason takes it in again."""
        studying.leave_out(self, case, reason)

    @signature_of(features.FeatureSettings)
    def features(self, **settings: Any) -> int:
        """Write each case's features, with its labels, into `features/`. Return the number of cases that failed."""
        return features.write(*self.settle(features.FeatureSettings, settings))

    @signature_of(confirming.ConfirmSettings)
    def confirm(self, **settings: Any) -> confirming.Confirmed:
        """Take a person's word that labels fit a changed recording, are whole, or lack a phase that was added."""
        return confirming.confirm(*self.settle(confirming.ConfirmSettings, settings))

    @signature_of(inspecting_labels.InspectSettings)
    def inspect_labels(self, **settings: Any) -> inspecting_labels.Inspected:
        """Say what was understood from the project's label files, or from any, and write them in another format."""
        project, settled = self.settle(inspecting_labels.InspectSettings, settings)
        if project.has_file and not all(is_within(path, project.labels) for path in settled.places or ()):
            return Project(None).inspect_labels(**settings)  # Results, say, are not read as its labels are.
        return inspecting_labels.inspect(project, settled)

    @signature_of(clips.ClipSettings)
    def clips(self, **settings: Any) -> "Cut":
        """Cut phases or whole operations into `clips/`, with black wherever the scope is outside the body.

        A case that fails is reported, is among the result's `failures`, and stops no other.
        """
        return clips.cut(*self.settle(clips.ClipSettings, settings))

    @signature_of(forgetting.ForgetSettings)
    def forget(self, **settings: Any) -> dict[str, forgetting.Forgotten]:
        """Remove all that was computed from some cases. Return for each what was removed, and what remains."""
        return forgetting.forget(*self.settle(forgetting.ForgetSettings, settings))

    def settle(self, group: type[Group], settings: Mapping[str, Any]) -> tuple["Project", Group]:
        """A call's settings over the file's, and the project that is to do the work.

        A call that names all its inputs and its output, and none of this project's, takes nothing from it.
        """
        given = keywords(settings, declarations(group))
        refuse_unknown(given, declarations(group))
        merged = build(group, lay_over(self.layer_for(group), given))
        if merged.places is None or any(map(self.owns, merged.places)):
            return self, merged
        return Project(None), build(group, given)

    def layer_for(self, group: type[Settings]) -> Layer:
        """What the file says of those settings, over what its recipe says of the data."""
        of_data = {
            name: given for name, given in with_recipe(self._settings).items() if name in declarations(DataArguments)
        }
        wanted = {name for name, declared in declarations(group).items() if not declared.one_call}
        return {name: given for name, given in (of_data | self._settings).items() if name in wanted}

    def training_layer(self) -> Layer:
        """What the file says of training, with the project's folders and joined cases."""
        if not self.has_file:
            return {}
        joined = [[name, *(self.videos / file for file in files)] for name, *files in self.keys.joined]
        places = {"videos_dir": self.videos, "labels_dir": self.labels, "join_parts": True, "case": joined or None}
        path = self.folder / FILE_NAME
        return {name: Given(value, name, path) for name, value in places.items()} | only_for_training(
            self._settings, COMMAND_SETTINGS
        )

    def owns(self, path: PathLike) -> bool:
        """Whether it is, or lies in, the folder of this project's recordings, labels, model or results."""
        folders = (self.videos, self.labels, *(self.folder / name for name in _OUTPUT_FOLDERS))
        return self.has_file and any(is_within(path, folder) for folder in folders)

    def require_file(self, *lacking: str) -> None:
        """Refuse to go on without a file. `lacking` are the settings that the call left to the project."""
        if self.has_file:
            return
        if lacking:
            raise InputError(f"outside a project (`surgformer init`), name {' and '.join(map(setting_name, lacking))}")
        raise MissingInputError(f"there is no {FILE_NAME} in this folder or above it; start with `surgformer init`")

    def output_folders(self) -> list[Path]:
        """Those in the project that commands may have written into."""
        inputs = {self.videos.resolve(), self.labels.resolve()}
        return sorted(path for path in self.folder.glob("[!.]*") if path.is_dir() and path.resolve() not in inputs)

    def _read_file(self) -> None:
        if not (path := self.folder / FILE_NAME).is_file():
            raise MissingInputError(f"has no {FILE_NAME}; make it a project with `surgformer init`", self.folder)
        with spelling_settings(str):
            file = read_settings_file(path, COMMAND_SETTINGS)
        self.keys, self._settings = file.keys, file.settings

    def _check_source(self) -> None:
        try:
            with spelling_settings(str):
                _ = self.source
        except InputError as error:
            raise InputError(error.cause, self.folder / FILE_NAME) from None


def _first_folder(folder: Path, names: Sequence[str], default: str) -> Path:
    return next((folder / name for name in names if (folder / name).is_dir()), folder / default)
