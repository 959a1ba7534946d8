"""A checkpoint loaded as the class that it names: ours, one of transformers' video classifiers, or someone's own."""

import inspect
import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING, AutoConfig, PreTrainedModel
from transformers.dynamic_module_utils import get_relative_import_files

from ..errors import InputError, MissingInputError, listed, setting_name
from ..model import SurgformerMemoryVideoProcessor, SurgformerVideoProcessor
from ..model.named_class import (
    AUTO_CLASS,
    STOCK_CLASSES,
    custom_model_class,
    custom_processor_class,
    import_class,
    reference_to,
)
from ..storage.files import digest
from .model_files import is_cache_only, read_settings
from .remote_code import require_trust

_PROCESSORS = {kind.__name__: kind for kind in (SurgformerVideoProcessor, SurgformerMemoryVideoProcessor)}
# These say how a model was saved or is run, and change none of its answers.
_NOT_ABOUT_ANSWERS = frozenset(
    {"_name_or_path", "architectures", "auto_map", "dtype", "transformers_version", "use_cache"}
    | {"id2label", "label2id", "problem_type", "smoothing"}
)


def load_named_model(name: str, trust_remote_code: bool = False) -> tuple[PreTrainedModel, set[str]]:
    """The model in float32, and the names of the weights that its files lack."""
    if Path(name).is_file():
        raise InputError("is a file, not a model's folder; make one with `surgformer convert`", name)
    require_trust(name, trust_remote_code)
    where = {"local_files_only": is_cache_only(name)}
    try:
        model, loading = _named_class(name, where).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **where
        )
    except SafetensorError as error:
        raise InputError(f"its weights are damaged ({error})", name) from error
    if model.config.model_type == "surgformer" and (unused := sorted(loading["unexpected_keys"])):
        raise InputError(f"has weights that {type(model).__name__} does not use: {listed(unused, most=4)}", name)
    return model, set(loading["missing_keys"])


def load_processor(name: str, trust_remote_code: bool = False, **where: Any) -> SurgformerVideoProcessor | None:
    """The processor that makes this checkpoint's causal clips; None if it has none, or only another kind."""
    try:
        settings, _ = SurgformerVideoProcessor.get_video_processor_dict(name, **where)
    except OSError:
        return None
    if reference := custom_processor_class(settings):
        require_trust(name, trust_remote_code)
        kind = import_class(reference, name, **where)
    else:
        kind = _PROCESSORS.get(settings.get("video_processor_type"))
    return kind.from_dict(settings) if kind and makes_causal_clips(kind) else None


def makes_causal_clips(processor_class: type) -> bool:
    """Whether it is one of our processors. That may be a checkpoint's copy of it, which is another class."""
    return hasattr(processor_class, "normalize_frames")


def is_stock(part: object) -> bool:
    """Whether a model or a processor is of one of this package's own classes, and not of a derived one."""
    return reference_to(type(part)) in STOCK_CLASSES


def save_code_with(model: PreTrainedModel) -> None:
    """Have `save_pretrained` put the code of someone's own class beside its weights, as it does for ours."""
    if _is_custom(type(model)):
        type(model).register_for_auto_class(AUTO_CLASS)


def code_digest(part: object) -> str:
    """A digest of a model's or processor's class: its name, and the code that is neither ours nor a library's."""
    custom = [cls for cls in type(part).__mro__ if _is_custom(cls)]
    modules = {file for cls in custom if (file := getattr(sys.modules.get(cls.__module__), "__file__", None))}
    files = {Path(file) for module in modules for file in (module, *get_relative_import_files(module))}
    return digest(type(part).__name__, sorted(file.read_text(encoding="utf-8") for file in files))


def deciding_config(model: PreTrainedModel) -> dict[str, Any]:
    """The settings that shape the network. Defaults are left out, as releases of transformers add to them."""
    defaults = dict(inspect.getmembers_static(type(model.config)))
    settings = json.loads(model.config.to_json_string())
    return {
        name: value
        for name, value in settings.items()
        if name not in _NOT_ABOUT_ANSWERS and not (name in defaults and _as_stored(defaults[name]) == value)
    }


def _named_class(name: str, where: dict[str, Any]) -> Any:
    if (settings := read_settings(name, "config.json")) is None:
        raise MissingInputError("has no config.json, so it is not a model's folder", name)
    if reference := custom_model_class(settings):
        return import_class(reference, name, **where)
    config = AutoConfig.from_pretrained(name, trust_remote_code=False, **where)
    if type(config) not in MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING:
        flag = setting_name("model_name_or_path")
        raise InputError(f"is a {config.model_type} model, which classifies no video; train from it with {flag}", name)
    architecture = (config.architectures or [""])[0]
    if architecture and not config.model_type.startswith("surgformer") and not hasattr(transformers, architecture):
        raise InputError(
            f"was saved by the class {architecture}, whose code it does not hold; before saving, call "
            f'{architecture}.register_for_auto_class("AutoModelForVideoClassification")',
            name,
        )
    return MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING[type(config)]


def _is_custom(cls: type) -> bool:
    package, module = cls.__module__.partition(".")[0], cls.__module__.rpartition(".")[2]
    is_ours = (Path(__file__).parents[1] / "model" / f"{module}.py").exists() and package == "transformers_modules"
    is_library = package in ("surgformer_hf", "transformers", "torch", "huggingface_hub", *sys.stdlib_module_names)
    return not (is_ours or is_library)


def _as_stored(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value
