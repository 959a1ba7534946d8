"""A project's `train`, `prepare` and `cross_validate`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import InputError, setting_name
from ..settings import Given, Layer, build, declarations, keywords, lay_over
from ..training.settings import TRAINING_GROUPS, Plan, RecipeChoice, run_settings, with_recipe
from ..training.shaping import holds_uncropped_model, shaping_settings
from .places import is_same_place

if TYPE_CHECKING:
    from ..training.results import RunResult
    from ..training.run import Run
    from .project import Project

OF_ONE_RUN = ("validation_videos", "test_videos", "do_train", "do_eval", "do_predict", "resume_from_checkpoint")
"""The settings that the folds of a cross-validation take the place of."""


class Trained(NamedTuple):
    folder: Path
    results: "RunResult"


def train(project: "Project", given: Mapping[str, Any]) -> Trained:
    run = training_run(project, given)
    results = run.train()
    return Trained(Path(run.settings.training.output_dir or "").expanduser(), results)


def prepare(project: "Project", given: Mapping[str, Any]) -> None:
    training_run(project, given).prepare()


def cross_validate(project: "Project", given: Mapping[str, Any]) -> dict[str, Any] | None:
    from ..training.cross_validation import cross_validate

    return cross_validate(*checking_run(project, given))


def todays_shaping(project: "Project") -> dict[str, Any]:
    """The settings that would shape the project's next model. It needs no torch."""
    return shaping_settings(with_recipe(project.training_layer()))


def training_run(project: "Project", given: Mapping[str, Any]) -> "Run":
    """With the recipe's settings, under the project's file, under those of the call."""
    return _run(project, keywords(given, declarations(*TRAINING_GROUPS)), project.model_dir)


def checking_run(project: "Project", given: Mapping[str, Any]) -> tuple["Run", Plan]:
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
    run = _run(project, layer, project.check_dir)
    if getattr(run.settings.training, "push_to_hub", False):
        raise InputError(f"{setting_name('push_to_hub')} would have no effect: cross-validation keeps no model")
    case_table = plan.case_table or (project.table_file if project.has_file else None)
    is_projects = project.has_file and is_same_place(run.settings.training.output_dir or "", project.check_dir)
    return run, replace(plan, case_table=case_table, keeps_earlier=is_projects)


def _run(project: "Project", given: Layer, output: Path) -> "Run":
    from ..training.run import Run

    layer, of_data = _with_project(project, given, output) if project.has_file else (with_recipe(given), {})
    settings = run_settings(layer)
    earlier_models = [settings.training.output_dir, project.has_file and project.model_dir]
    is_uncropped = any(holds_uncropped_model(Path(folder).expanduser()) for folder in earlier_models if folder)
    data = replace(settings.data, follows_uncropped_model=is_uncropped, **of_data)
    return Run(settings._replace(data=data), shaping_settings(layer))


def _with_project(project: "Project", given: Layer, output: Path) -> tuple[Layer, dict[str, Any]]:
    """The call's settings over the project's, and what ties the data to the project, if it is the project's."""
    places = {"data_dir": project.folder, "videos_dir": project.videos, "labels_dir": project.labels}
    given = {
        name: setting
        for name, setting in given.items()
        if not (name in places and is_same_place(str(setting.value), places[name]))
    }
    of_project = project.training_layer() | {"output_dir": Given(output, "output_dir")}
    if has_other_videos := given.keys() & {"data_dir", "videos_dir"}:
        meant_no_more = ("case", "videos_dir", "labels_dir") if "data_dir" in given else ("case",)
        of_project = {name: value for name, value in of_project.items() if name not in meant_no_more}
    layer = with_recipe(lay_over(of_project, given))
    if not project.data.dataset:  # Only a public data set has splits of its own.
        layer.setdefault("train_videos", Given("all", "train_videos"))
    is_projects_model = is_same_place(str(layer["output_dir"].value), project.model_dir)
    if is_projects_model and build(RecipeChoice, layer).method == "memory":
        # The file says what the model is to be, and the old one is kept.
        layer.setdefault("replace_model", Given(True, "replace_model"))
    if has_other_videos:
        return layer, {}
    ties_in = None if "labels_dir" in given else project.folder  # Its ties are to its own labels.
    return layer, {"project": ties_in, "names": project.source.names}
