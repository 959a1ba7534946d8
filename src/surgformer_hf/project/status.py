"""Where a project stands: whether its model, check and predictions are current, and the next useful step."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..cases.labelled import LabelledCase
from ..cases.splits import cases_of_splits
from ..checkpoints.model_files import read_settings
from ..checkpoints.provenance import FILE_NAME as PROVENANCE_FILE
from ..errors import InputError, counted, listed
from ..records import Record, Records, State
from ..records.basis import Changes, recorded_basis
from ..records.splits import labelled_case
from ..runtime.run_options import LaterFrames
from ..settings import build
from .predicting import PredictSettings
from .training import todays_shaping

if TYPE_CHECKING:
    from .project import Project

# One operation cannot tell a phase from a patient's looks, and two leave nothing to choose settings on.
ADVISED_CASES = 3


class Step(NamedTuple):
    name: Literal["add", "fix", "label", "train", "check", "predict", "done"]
    advice: str


class Status:
    """As things are when each attribute is first asked for. Pass the project's records, if they are at hand."""

    def __init__(self, project: "Project", records: Records | None = None) -> None:
        self._project = project
        self.records = project.records() if records is None else records
        self.cases = list(self.records)
        self.has_model = project.has_model

    @cached_property
    def counts(self) -> Counter[State]:
        return Counter(record.state for record in self.cases)

    @cached_property
    def model_changes(self) -> Changes:
        """What has changed since the model was trained. Of a model that does not say what it learnt, nothing has."""
        if not (self.has_model and (basis := recorded_basis(self._provenance, self._settings_in_model))):
            return Changes()
        splits = ("train", "validation") if basis.format_version else ("train",)
        return basis.changes(self._videos_of(splits), self._training_settings, self.cases)

    @property
    def why_retrain(self) -> str | None:
        """Why the model is out of date, if it is."""
        if not self.model_changes:
            return None
        changes = str(self.model_changes)
        if all(self.records[name].state == "checked" for name in self.model_changes.labelled):
            changes = changes.replace(" labelled", " checked")
        return f"{changes[0].upper()}{changes[1:]} since the model was trained"

    @cached_property
    def unpredicted(self) -> list[str]:
        """The cases that lack a prediction by the present model, with today's settings. Problems are not among them."""
        asked = build(PredictSettings, self._project.layer_for(PredictSettings)).answers_of(
            self._provenance.get("model_id")
        )

        def is_current(record: Record) -> bool:
            return record.result is not None and asked.are_in(record.result.prediction)

        return [record.name for record in self.cases if not record.problem and not is_current(record)]

    @cached_property
    def check_scores(self) -> dict[str, Any]:
        """The last cross-validation's `scores.json`. It is empty if there is none that can be read."""
        with suppress(InputError, OSError):
            return _read_json(self._project.check_dir, "scores.json")
        return {}

    @cached_property
    def is_check_current(self) -> bool:
        """Whether a cross-validation has run on the labels and with the settings as they are now."""
        folder = self._project.check_dir
        if not (folder / "scores.json").is_file():
            return False
        folds = _read_json(folder, "folds.json")
        if (basis := recorded_basis(folds, _older_settings(folds.get("settings", {})))) is None:
            return False
        asked = {"smooth": self._later_frames.smooth, "delay": self._later_frames.delay}
        return not basis.changes(list(self._labelled.values()), self._training_settings | asked)

    @cached_property
    def next_step(self) -> Step:
        problems = [record.name for record in self.cases if record.problem]
        unchecked = len(self.cases) - self.counts["checked"] - len(problems)
        if not self.cases:
            return Step("add", f"There are no recordings yet: put some in {self._project.videos}")
        if not self.has_model and unchecked and self.counts["checked"] < ADVISED_CASES:
            return Step("label", f"Label {ADVISED_CASES} operations or more: run `surgformer review`")
        is_check_due = sum(video.testing is not None for video in self._labelled.values()) > 1
        is_training_due = not self.has_model or self.model_changes
        # Training now would leave out labels that a person has made.
        if is_training_due and (in_the_way := [name for name in problems if self.records.has_labels(name)]):
            return _fix(in_the_way)
        if is_training_due and not self._labelled and unchecked:
            return Step("label", "No case has labels to train on: run `surgformer review`")
        if not self.has_model and self._labelled:
            labelled = counted(len(self._labelled), "case has", "cases have")
            return Step("train", f"{labelled} labels: run `surgformer train`")
        if self.why_retrain:
            return Step("train", f"{self.why_retrain}: run `surgformer train`")
        if self.has_model and self.unpredicted:
            lacking = counted(len(self.unpredicted), "case has", "cases have")
            return Step("predict", f"{lacking} no prediction by this model: run `surgformer predict`")
        if is_check_due and not self.is_check_current:
            return Step("check", "The model has not been tested on these labels: run `surgformer cross-validate`")
        if unchecked:
            return Step("label", f"{counted(unchecked, 'case is', 'cases are')} not checked: run `surgformer review`")
        if waiting := [record.name for record in self.cases if record.problem or record.waits_for]:
            return _fix(waiting)
        return Step("done", "Every case is checked, and the model is up to date")

    @cached_property
    def _labelled(self) -> dict[str, LabelledCase]:
        return {record.name: labelled_case(record) for record in self.cases if record.for_training is not None}

    def _videos_of(self, splits: Collection[str]) -> list[LabelledCase]:
        """The cases that training would take for those splits."""
        chosen = cases_of_splits(self.records.cases, self._project.data.selections)
        names = {case.name for split in splits for case in chosen[split]}
        return [video for name, video in self._labelled.items() if name in names]

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return _read_json(self._project.model_dir, PROVENANCE_FILE)

    @cached_property
    def _later_frames(self) -> LaterFrames:
        return build(LaterFrames, self._project.layer_for(LaterFrames))

    @cached_property
    def _training_settings(self) -> dict[str, Any]:
        return todays_shaping(self._project)

    @property
    def _settings_in_model(self) -> dict[str, Any]:
        """What the files of a model from before `Basis` show of its settings."""
        if self._provenance.get("basis"):
            return {}
        config = _read_json(self._project.model_dir, "config.json")
        processor = _read_json(self._project.model_dir, "video_preprocessor_config.json")
        return {
            "phases": list(config.get("id2label", {}).values()),
            "crop_margin": processor.get("do_crop_margin"),
            "frame_interval": processor.get("frame_interval"),
            "encoder": self._provenance.get("base_model"),
        }


def _fix(names: list[str]) -> Step:
    return Step("fix", f"{listed(names)} {'needs' if len(names) == 1 else 'need'} a look: the list above says why")


def _older_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a check from before `Basis`, without the encoder, which it spelt in another way."""
    return {"crop_margin": False} | {name: value for name, value in settings.items() if name != "model_name_or_path"}


def _read_json(folder: Path, name: str) -> dict[str, Any]:
    return (read_settings(str(folder), name) or {}) if (folder / name).is_file() else {}
