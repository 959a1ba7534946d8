"""Which class a checkpoint names, where that is not one of this package's or of transformers'."""

import os
from collections.abc import Mapping
from typing import Any

from .input_error import InputError

AUTO_CLASS = "AutoModelForVideoClassification"
STOCK_SURGFORMER = "modeling_surgformer.SurgformerForVideoClassification"
STOCK_CLASSES = frozenset(
    {
        STOCK_SURGFORMER,
        "modeling_surgformer.SurgformerModel",
        "modeling_surgformer_memory.SurgformerMemoryForVideoClassification",
        "video_processing_surgformer.SurgformerVideoProcessor",
        "video_processing_surgformer_memory.SurgformerMemoryVideoProcessor",
    }
)
_STOCK_NAMES = frozenset(reference.partition(".")[2] for reference in STOCK_CLASSES)


def reference_to(cls: type) -> str:
    """`MODULE.CLASS`, as an `auto_map` has it."""
    return f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}"


def custom_model_class(config: Mapping[str, Any]) -> str | None:
    """The reference to the class that a `config.json` names, if that is someone's own."""
    if reference := _custom_entry(config, AUTO_CLASS):
        return reference
    # transformers enters no class of a script in the map, but it does give its name.
    architecture = (config.get("architectures") or [""])[0].removeprefix("FSDP")
    is_ours = str(config.get("model_type")).startswith("surgformer")
    return f"__main__.{architecture}" if is_ours and architecture and architecture not in _STOCK_NAMES else None


def custom_processor_class(settings: Mapping[str, Any]) -> str | None:
    """The same for a `video_preprocessor_config.json`."""
    return _custom_entry(settings, "AutoVideoProcessor")


def require_consent(reference: str, model: str | os.PathLike[str], is_trusted: bool, consent: str) -> None:
    """Refuse a class whose code was not saved, or may not run. `consent` says how to allow it."""
    module, _, name = reference.rpartition(".")
    if module == "__main__":
        raise InputError(
            f"was saved by the class {name}, whose code it does not hold; put that class in a module of its own, "
            f"load these weights with {name}.from_pretrained, and save them again",
            model,
        )
    if not is_trusted:
        raise InputError(f"has code of its own, {name} in {module}.py; read that, and allow it with {consent}", model)


def import_class(reference: str, model: str | os.PathLike[str], **where: Any) -> Any:
    """Run the checkpoint's code, and return the class. `where` are the options that found the checkpoint."""
    from transformers.dynamic_module_utils import get_class_from_dynamic_module

    try:
        return get_class_from_dynamic_module(reference, os.fspath(model), **where)
    except (AttributeError, ImportError, OSError, SyntaxError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"its class {reference} cannot be imported ({cause})", model) from error


def _custom_entry(settings: Mapping[str, Any], auto_class: str) -> str | None:
    reference = (settings.get("auto_map") or {}).get(auto_class)
    # `OWNER/REPO--` may come before the module.
    return reference if isinstance(reference, str) and reference.rpartition("--")[2] not in STOCK_CLASSES else None
