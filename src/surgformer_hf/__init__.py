"""Surgformer, surgical phase recognition in video, as a Hugging Face model.

The names in `__all__` and the `surgformer` command are the public interface; the submodules are private.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

if TYPE_CHECKING:
    from .data.builder import load_clip_dataset
    from .inference.labelling import label_recording, phase_at
    from .inference.live import LiveSession
    from .inference.optimize import optimize_for_inference
    from .model import (
        SurgformerConfig,
        SurgformerForVideoClassification,
        SurgformerModel,
        SurgformerVideoProcessor,
        read_frames,
    )
    from .timeline import Timeline

__all__ = [
    "METRIC_PATH",
    "LiveSession",
    "SurgformerConfig",
    "SurgformerForVideoClassification",
    "SurgformerModel",
    "SurgformerVideoProcessor",
    "Timeline",
    "label_recording",
    "load_clip_dataset",
    "optimize_for_inference",
    "phase_at",
    "read_frames",
]

__version__ = "0.1.0"

METRIC_PATH = str(Path(__file__).parent / "evaluation" / "surgical_phase.py")

_MODULE_OF = {
    "LiveSession": ".inference.live",
    "SurgformerConfig": ".model",
    "SurgformerForVideoClassification": ".model",
    "SurgformerModel": ".model",
    "SurgformerVideoProcessor": ".model",
    "Timeline": ".timeline",
    "label_recording": ".inference.labelling",
    "load_clip_dataset": ".data.builder",
    "optimize_for_inference": ".inference.optimize",
    "phase_at": ".inference.labelling",
    "read_frames": ".model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name], __name__), name)


def __dir__() -> list[str]:
    return __all__


# Importing torch takes seconds that scoring should not pay, so the Auto classes learn of the model only once
# transformers itself is imported, whether that is before or after this package.
register_post_import_hook(lambda _: import_module(".model", __name__), "transformers")
