"""A project's `train`, `prepare` and `cross_validate`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import InputError, setting_name
from ..settings import Given, Layer, build, declarations, keywords, lay_over
from ..training.settings import TRAINING_GROUPS, MemorySettings, Plan, RunSettings, run_settings, with_recipe
from .places import is_same_place

if TYPE_CHECKING:
    from ..training.results import RunResult
    from .project import Project

OF_ONE_RUN = ("validation_videos", "test_videos", "do_train", "do_eval", "do_predict", "resume_from_checkpoint")
"""The settings that the folds of a cross-validation take the place of."""


class Trained(NamedTuple):
    folder: Path
    results: "RunResult"


def train(project: "Project", given: Mapping[str, Any]) -> Trained:
    from ..training.methods import train

    settings = train_settings(project, given)
    results = train(settings)
    return Trained(Path(settings.training.output_dir or "").expanduser(), results)


def prepare(project: "Project", given: Mapping[str, Any]) -> None:
    from ..training.methods import prepare

    prepare(train_settings(project, given))


def cross_validate(project: "Project", given: Mapping[str, Any]) -> dict[str, Any] | None:
    from ..training.cross_validation import cross_validate

    outcome = cross_validate(*check_settings(project, given))
    return outcome and outcome.report


def train_settings(project: "Project", given: Mapping[str, Any]) -> RunSettings | MemorySettings:
    """The recipe's, under the project's file, under those of the call."""
    settings = _run_settings(project, keywords(given, declarations(*TRAINING_GROUPS)), project.model_dir)
    if isinstance(settings, MemorySettings) and _writes_into(project, settings, project.model_dir):
        # The file says what the model is to be, and the old one is kept.
        return settings._replace(training=replace(settings.training, replace_model=True))
    return settings


def check_settings(project: "Project", given: Mapping[str, Any]) -> tuple[RunSettings | MemorySettings, Plan]:
    """How each fold is trained, and what the cross-validation is to do."""
    layer = keywords(given, declarations(Plan, *TRAINING_GROUPS))
    for name in layer.keys() & {*OF_ONE_RUN}:
        raise InputError(
            f"{layer[name].spelling} would have no effect: every video is tested in one fold. "
            f"See {setting_name('videos')}"
        )
    if "train_videos" in layer:
        layer["videos"] = layer.pop("train_videos")
    if "output_dir" not in layer:
        project.require_file("output_dir")
    of_plan = {name: layer.pop(name) for name in declarations(Plan) if name in layer}
    plan = build(Plan, lay_over(project.layer_for(Plan), of_plan))
    settings = _run_settings(project, layer, project.check_dir)
    if getattr(settings.training, "push_to_hub", False):
        raise InputError(f"{setting_name('push_to_hub')} would have no effect: cross-validation keeps no model")
    case_table = plan.case_table or (project.table_file if project.has_file else None)
    is_projects = _writes_into(project, settings, project.check_dir)
    return settings, replace(plan, case_table=case_table, keeps_earlier=is_projects)


def _run_settings(project: "Project", given: Layer, output: Path) -> RunSettings | MemorySettings:
    if not project.has_file:
        return run_settings(given)
    own_places = {"data_dir": project.folder, "videos_dir": project.videos, "labels_dir": project.labels}
    for name in given.keys() & own_places.keys():
        if is_same_place(str(given[name].value), own_places[name]):
            del given[name]

    of_project = project.training_layer() | {"output_dir": Given(output, "output_dir")}
    if given.keys() & {"data_dir", "videos_dir"}:  # Then the project's recordings, and their joins, are not meant.
        meant_no_more = ("case", "videos_dir", "labels_dir") if "data_dir" in given else ("case",)
        of_project = {name: value for name, value in of_project.items() if name not in meant_no_more}
    layer = with_recipe(lay_over(of_project, given))
    if not project.data.dataset:  # Only a public data set has splits of its own.
        layer.setdefault("train_videos", Given("all", "train_videos"))
    settings = run_settings(layer)
    if given.keys() & {"data_dir", "videos_dir"}:
        return settings
    ties_in = None if "labels_dir" in given else project.folder  # Its ties are to its own labels.
    return settings._replace(data=replace(settings.data, project=ties_in, names=project.source.names))


def _writes_into(project: "Project", settings: RunSettings | MemorySettings, folder: Path) -> bool:
    return project.has_file and is_same_place(settings.training.output_dir or "", folder)
