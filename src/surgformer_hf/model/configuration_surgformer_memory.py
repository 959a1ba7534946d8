"""The settings of a memory model."""

import math
from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .configuration_surgformer import SurgformerConfig
from .hub_defaults import PrivateUploads
from .input_error import InputError
from .video_classifiers import clip_length, is_video_model

FORMAT_VERSION = 2


class SurgformerMemoryConfig(PrivateUploads, PreTrainedConfig):
    """A frozen encoder under a small causal head that remembers the whole operation so far.

    Args:
        encoder_config: The config of an image backbone from transformers or timm, or of a video model. The default
            has the shape of DINOv2-small.
        feature_size: The width of the encoder's feature.
        centring: The share of the mean of the recording's features so far that is subtracted from each, 0 to 1.
        states_per_phase: The states in a row that make up a phase. More of them make its length more certain.
        evidence_weight: What one step's log-probabilities count for against the HMM. Neighbouring frames are far from
            independent.
        smoothing_weight: The same where the whole recording is used, if it is another.
        online_hmm: Whether online answers go through the HMM, or are the classifier's own.
        online_temperature: Calibrates the online probabilities; above 1, they are less sure.
        smoothing_temperature: The same for the smoothed ones.
        least_steps: For each phase, the steps that it took up in nearly every training video, at the least.
        familiar_limit: The distance from the training features beyond which a frame is unfamiliar, if it is known.
        head_shapes: The shapes of the head's arrays, if they are not those of a linear classifier of single steps.
        format_version: The version of the checkpoint's layout.

    >>> SurgformerMemoryConfig(id2label={0: "Access", 1: "Repair"}).phase_names
    ('Access', 'Repair')
    """

    model_type = "surgformer_memory"
    sub_configs: ClassVar[dict[str, Any]] = {"encoder_config": AutoConfig}

    encoder_config: Any = None
    feature_size: int = 1536
    centring: float = 0.75
    states_per_phase: int = 4
    evidence_weight: float = 0.15
    smoothing_weight: float | None = None
    online_hmm: bool = True
    online_temperature: float = 1.0
    smoothing_temperature: float = 1.0
    least_steps: list[int] | None = None
    familiar_limit: float | None = None
    head_shapes: dict[str, list[int]] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.encoder_config is None:
            self.encoder_config = {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6}
        if isinstance(self.encoder_config, dict):
            self.encoder_config = _encoder_config(self.encoder_config)
        super().__post_init__(**kwargs)
        self.label2id = {name: index for index, name in enumerate(self.phase_names)}
        # Saving enters only the saved class in this map, so all of it is set here.
        self.auto_map = {
            "AutoConfig": "configuration_surgformer_memory.SurgformerMemoryConfig",
            "AutoModel": "modeling_surgformer_memory.SurgformerMemoryForVideoClassification",
            "AutoModelForVideoClassification": "modeling_surgformer_memory.SurgformerMemoryForVideoClassification",
        }
        self.check()

    @property
    def phase_names(self) -> tuple[str, ...]:
        return tuple(name for _, name in sorted((self.id2label or {}).items()))

    @property
    def encodes_clips(self) -> bool:
        return is_video_model(self.encoder_config)

    @property
    def num_frames(self) -> int:
        """The frames that the encoder sees at each step."""
        return clip_length(self.encoder_config) if self.encodes_clips else 1

    def check(self) -> None:
        """Refuse impossible settings. The model asks again, as `from_pretrained` overrides fields afterwards."""
        if self.format_version > FORMAT_VERSION:
            raise InputError(f"the checkpoint has format version {self.format_version}: upgrade surgformer-hf")
        if not 0 <= self.centring <= 1:
            raise InputError(f"centring must be from 0 to 1, not {self.centring}")
        if not 1 <= self.states_per_phase <= 32:
            raise InputError(f"states_per_phase must be from 1 to 32, not {self.states_per_phase}")
        if not 0 < self.evidence_weight <= 10:
            raise InputError(f"evidence_weight must be above 0 and at most 10, not {self.evidence_weight}")
        for name in ("smoothing_weight", "online_temperature", "smoothing_temperature", "familiar_limit"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value}")
        if self.least_steps is not None and len(self.least_steps) != self.num_labels:
            self.least_steps = None  # They were counted for other phases.

    def check_clip_length(self, num_frames: int) -> None:
        if num_frames != self.num_frames:
            raise InputError(f"a memory model's num_frames is fixed by training, at {self.num_frames}")


def _encoder_config(settings: dict[str, Any]) -> PreTrainedConfig:
    # Loaded as a Hub repo's own code, Surgformer is not among the Auto classes.
    kind = settings["model_type"]
    return (SurgformerConfig if kind == SurgformerConfig.model_type else type(AutoConfig.for_model(kind))).from_dict(
        settings
    )
