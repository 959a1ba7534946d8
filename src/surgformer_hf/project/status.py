"""Where a project stands: each case's state, and the next useful step. It hashes, scans and decodes nothing."""

from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..cases.case import Case, Cases
from ..cases.label_folder import LabelFolder
from ..cases.labelled import LabelledCase, read_case_labels
from ..cases.splits import training_cases
from ..checkpoints.provenance import FILE_NAME as PROVENANCE_FILE
from ..checkpoints.provenance import FORMAT_VERSION as PROVENANCE_VERSION
from ..errors import InputError, counted
from ..results.folder import Result, ResultFolder
from ..storage.files import read_versioned_json
from ..training.label_digests import CHECK_RECORD, labels_unseen_by

if TYPE_CHECKING:
    from .project import Project

State = Literal["new", "predicted", "in progress", "checked"]
# One operation cannot tell a phase from a patient's looks, and two leave nothing to choose settings on.
ADVISED_CASES = 3


@dataclass(frozen=True)
class ProjectCase(Case):
    """
    Attributes:
        state: How far a person has labelled it or, if nobody has, whether there is a prediction.
        remark: What is wrong with it, or calls for a look.
    """

    state: State = field(default="new", compare=False)
    remark: str | None = field(default=None, compare=False)


class Step(NamedTuple):
    name: Literal["add", "label", "train", "check", "predict", "done"]
    advice: str


class Status:
    """As things are when each attribute is first asked for. Pass the cases, labels or results, if at hand."""

    def __init__(
        self,
        project: "Project",
        cases: Cases | None = None,
        labels: LabelFolder | None = None,
        results: ResultFolder | None = None,
    ) -> None:
        self._project = project
        self._cases = project.find_cases() if cases is None else cases
        self.labels = LabelFolder(project.label_source, self._cases) if labels is None else labels
        self.results = ResultFolder(project.predicted_dir, missing_ok=True) if results is None else results
        self.has_model = project.has_model

    @cached_property
    def cases(self) -> list[ProjectCase]:
        return [self._with_state(case) for case in self._cases]

    @cached_property
    def counts(self) -> Counter[State]:
        return Counter(case.state for case in self.cases)

    @cached_property
    def unlearnt(self) -> list[str]:
        """The cases whose labels, as they are now, did not go into the model."""
        if not self.has_model:
            return sorted(self._labelled)
        return labels_unseen_by(self._project.model_dir, self._training_videos) or []

    @cached_property
    def unpredicted(self) -> list[str]:
        """The cases that have no prediction by the present model."""
        path = self._project.model_dir / PROVENANCE_FILE
        model_id = read_versioned_json(path, PROVENANCE_VERSION).get("model_id") if path.is_file() else None
        return [
            name
            for name, result in self._result_of.items()
            if not self._cases[name].problem
            and not (result and model_id in (None, result.prediction.model.fingerprint))
        ]

    @cached_property
    def is_check_current(self) -> bool:
        """Whether a cross-validation has run on the labels as they are now."""
        folder = self._project.check_dir
        return (folder / "scores.json").is_file() and labels_unseen_by(
            folder, self._training_videos, CHECK_RECORD
        ) == []

    @cached_property
    def next_step(self) -> Step:
        labelled, unchecked = len(self._labelled), len(self.cases) - self.counts["checked"]
        if not self.cases:
            return Step("add", f"There are no recordings yet: put some in {self._project.videos}")
        if not self.has_model and unchecked and self.counts["checked"] < ADVISED_CASES:
            return Step("label", f"Label {ADVISED_CASES} operations or more: run `surgformer review`")
        if not self.has_model:
            return Step("train", f"{counted(labelled, 'case has', 'cases have')} labels: run `surgformer train`")
        if self.unlearnt:
            are_checked = all(case.state == "checked" for case in self.cases if case.name in self.unlearnt)
            since = (
                f"{counted(len(self.unlearnt), 'case was', 'cases were')} {'checked' if are_checked else 'labelled'}"
            )
            return Step("train", f"{since} since the model was trained: run `surgformer train`")
        if self.unpredicted:
            lacking = counted(len(self.unpredicted), "case has", "cases have")
            return Step("predict", f"{lacking} no prediction by this model: run `surgformer predict`")
        if labelled > 1 and not self.is_check_current:
            return Step("check", "The model has not been checked on these labels: run `surgformer cross-validate`")
        if unchecked:
            return Step("label", f"{counted(unchecked, 'case is', 'cases are')} not checked: run `surgformer review`")
        return Step("done", "Every case is checked, and the model is up to date")

    @cached_property
    def _labelled(self) -> set[str]:
        return {case.name for case in self.cases if case.state in ("in progress", "checked")}

    @cached_property
    def _training_videos(self) -> list[LabelledCase]:
        if not self._labelled:
            return []
        names = self._labelled & {case.name for case in training_cases(self._cases, self._project.data.selections)}
        found = read_case_labels(self._cases, self._project.label_source, names, measure=False).annotations
        return [LabelledCase(self._cases[name], annotation) for name, annotation in found.items()]

    @cached_property
    def _result_of(self) -> dict[str, Result | None]:
        return {case.name: self.results.of(case) for case in self._cases}

    def _with_state(self, case: Case) -> ProjectCase:
        own, result = {each.name: getattr(case, each.name) for each in fields(Case)}, self._result_of[case.name]
        try:
            labels = self.labels.read(case)
        except (InputError, OSError) as error:
            return ProjectCase(**own, remark=case.problem or str(error))
        state: State = labels.state if labels.state != "none" else "predicted" if result else "new"
        remark = case.problem or (labels.hold if labels.state == "none" else None)
        if result and not remark:
            if result.prediction.incomplete:
                remark = "its recording is cut off"
            elif result.prediction.unfamiliar and state != "checked":
                remark = "unfamiliar to the model"
        return ProjectCase(**own, state=state, remark=remark)
