"""The settings that shape a model, in a form that holds no path, so that today's can be compared with a model's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.model_files import read_settings
from ..checkpoints.provenance import FILE_NAME
from ..settings import Layer, build, declarations
from ..storage.files import visible_files
from ..storage.identity import sampled_identity
from .data_arguments import DataArguments
from .finetune.arguments import AugmentationArguments, ModelArguments
from .memory.arguments import MemoryArguments
from .settings import TRAINING_GROUPS, RecipeChoice

_GROUPS = {"memory": (MemoryArguments,), "clips": (ModelArguments, AugmentationArguments)}
_WEIGHT_SUFFIXES = frozenset({".safetensors", ".bin"})
_PROCESSOR = "video_preprocessor_config.json"
# Where a model's folder, an unfinished run's and a cross-validation's have a model.
_MODEL_PLACES = ("", "checkpoint-*/", "folds/*/", "folds/*/checkpoint-*/")


def shaping_settings(layer: Layer) -> dict[str, Any]:
    """By name, those of a layer with its recipes that are not at their defaults. It needs no torch."""
    method, data = build(RecipeChoice, layer).method, build(DataArguments, layer)
    shaping: dict[str, Any] = {"method": method, "operation": data.operation}
    if data.phases or data.dataset:
        shaping["phases"] = list(data.preset.phases)
    for group in _GROUPS[method]:
        settings = build(group, layer)
        for name, declared in declarations(group).items():
            if not declared.one_call and (value := getattr(settings, name)) != declared.default:
                shaping[name] = value
    # The Trainer's own count only where a file states them, since a call's mostly say how to run, not what to make.
    ours = declarations(*TRAINING_GROUPS).keys() - {"seed"}
    shaping |= {name: str(given.value) for name, given in layer.items() if given.file and name not in ours}
    shaping["encoder"] = model_without_path(shaping.pop("model_name_or_path", None))
    if "feature_files" in shaping:
        shaping["feature_files"] = _contents(shaping["feature_files"])
    return shaping


def model_without_path(model: str | None) -> str | None:
    """A name on the Hub as it is; of a file or a folder, the last part and a digest of the weights."""
    if model is None or not (path := Path(model).expanduser()).exists():
        return model
    weights = (
        [file for file in visible_files(path, _WEIGHT_SUFFIXES) if file.parent == path] if path.is_dir() else [path]
    )
    return f"{path.absolute().name} ({sampled_identity(weights)})"


def holds_uncropped_model(folder: Path) -> bool:
    """Whether the model there leaves the margin on without having been told to, as those of release 0.3 do."""
    processor = next((path for place in _MODEL_PLACES for path in folder.glob(place + _PROCESSOR)), None)
    if processor is None:
        return False
    settings, provenance = (read_settings(str(processor.parent), name) or {} for name in (_PROCESSOR, FILE_NAME))
    was_told = "crop_margin" in (provenance.get("basis") or {}).get("settings", ())
    return not (settings.get("do_crop_margin") or was_told)


def _contents(places: Sequence[Path]) -> list[str]:
    paths = (place.expanduser() for place in places)
    files = (file for path in paths for file in (visible_files(path, _WEIGHT_SUFFIXES) if path.is_dir() else [path]))
    return sorted(sampled_identity([file]) for file in files if file.is_file())
