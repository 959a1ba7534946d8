"""Importing this makes the models known to transformers' Auto classes."""

from types import ModuleType

from transformers import AutoConfig, AutoModel, AutoModelForVideoClassification, AutoVideoProcessor
from wrapt import register_post_import_hook

from .configuration_surgformer import SurgformerConfig
from .configuration_surgformer_memory import SurgformerMemoryConfig
from .modeling_surgformer import SurgformerForVideoClassification
from .modeling_surgformer_memory import SurgformerMemoryForVideoClassification
from .video_processing_surgformer import SurgformerVideoProcessor
from .video_processing_surgformer_memory import SurgformerMemoryVideoProcessor

for config, classifier, processor in (
    (SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor),
    (SurgformerMemoryConfig, SurgformerMemoryForVideoClassification, SurgformerMemoryVideoProcessor),
):
    AutoConfig.register(config.model_type, config, exist_ok=True)
    # AutoModel gives the classifier: the bare backbone would silently drop the trained head.
    AutoModel.register(config, classifier, exist_ok=True)
    AutoModelForVideoClassification.register(config, classifier, exist_ok=True)
    AutoVideoProcessor.register(config, processor, exist_ok=True)

    # These make `save_pretrained` copy the code beside the weights.
    config.register_for_auto_class()
    classifier.register_for_auto_class("AutoModelForVideoClassification")
    processor.register_for_auto_class()


def _name_lora_targets(peft_constants: ModuleType) -> None:
    """What a `LoraConfig` without `target_modules` adapts: the attention's input, as for other models."""
    peft_constants.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING[SurgformerConfig.model_type] = ["qkv"]


register_post_import_hook(_name_lora_targets, "peft.utils.constants")
