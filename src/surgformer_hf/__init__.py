"""Surgformer, surgical phase recognition in video, as a Hugging Face model.

The names in `__all__` and the `surgformer` command are the public interface; the submodules are private.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from . import model  # noqa: F401  It arranges for the Auto classes to be registered.
from .errors import InputError
from .progress import Reporter, reporting_to

if TYPE_CHECKING:
    from .checkpoints.conversion import from_backbone
    from .model import (
        SurgformerConfig,
        SurgformerForVideoClassification,
        SurgformerMemoryConfig,
        SurgformerMemoryForVideoClassification,
        SurgformerMemoryVideoProcessor,
        SurgformerModel,
        SurgformerVideoProcessor,
        read_frames,
    )
    from .prediction.attention import draw_attention
    from .prediction.guide.guide import Guide
    from .prediction.labelling import label_recording, phase_at
    from .prediction.live.session import LiveSession
    from .project import Project
    from .runtime.backends.optimize import optimize_for_inference
    from .timeline import Timeline
    from .training.finetune.builder import load_clip_dataset
    from .training.finetune.scoring import phase_metrics
    from .training.finetune.trainer import SurgformerTrainer
    from .training.finetune.training_arguments import SurgformerTrainingArguments

__all__ = [
    "METRIC_PATH",
    "Guide",
    "InputError",
    "LiveSession",
    "Project",
    "Reporter",
    "SurgformerConfig",
    "SurgformerForVideoClassification",
    "SurgformerMemoryConfig",
    "SurgformerMemoryForVideoClassification",
    "SurgformerMemoryVideoProcessor",
    "SurgformerModel",
    "SurgformerTrainer",
    "SurgformerTrainingArguments",
    "SurgformerVideoProcessor",
    "Timeline",
    "draw_attention",
    "from_backbone",
    "label_recording",
    "load_clip_dataset",
    "optimize_for_inference",
    "phase_at",
    "phase_metrics",
    "read_frames",
    "reporting_to",
]

__version__ = "0.4.0"

METRIC_PATH = str(Path(__file__).parent / "evaluation" / "surgical_phase.py")
"""What `evaluate.load` takes for the strict and relaxed scores."""

_MODULE_OF = {
    "Guide": ".prediction.guide.guide",
    "LiveSession": ".prediction.live.session",
    "Project": ".project",
    "SurgformerConfig": ".model",
    "SurgformerForVideoClassification": ".model",
    "SurgformerMemoryConfig": ".model",
    "SurgformerMemoryForVideoClassification": ".model",
    "SurgformerMemoryVideoProcessor": ".model",
    "SurgformerModel": ".model",
    "SurgformerTrainer": ".training.finetune.trainer",
    "SurgformerTrainingArguments": ".training.finetune.training_arguments",
    "SurgformerVideoProcessor": ".model",
    "Timeline": ".timeline",
    "draw_attention": ".prediction.attention",
    "from_backbone": ".checkpoints.conversion",
    "label_recording": ".prediction.labelling",
    "load_clip_dataset": ".training.finetune.builder",
    "optimize_for_inference": ".runtime.backends.optimize",
    "phase_at": ".prediction.labelling",
    "phase_metrics": ".training.finetune.scoring",
    "read_frames": ".model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name], __name__), name)


def __dir__() -> list[str]:
    return __all__


# transformers' pipelines are slow to import, so ours waits until someone uses them.
register_post_import_hook(lambda _: import_module(".prediction.pipeline", __name__), "transformers.pipelines")
