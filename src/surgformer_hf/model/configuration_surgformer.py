"""The settings of a Surgformer network."""

from typing import Any

from transformers import PreTrainedConfig

from .hub_defaults import PrivateUploads
from .input_error import InputError
from .named_class import AUTO_CLASS, STOCK_SURGFORMER

FORMAT_VERSION = 1
START_FROM_BACKBONE = (
    "to start from a ViT, DINOv2 or TimeSformer, call surgformer_hf.from_backbone(name, phases), "
    "or run `surgformer convert`"
)

_CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)


class SurgformerConfig(PrivateUploads, PreTrainedConfig):
    """The defaults are the paper's Cholec80 model. Fields shared with `TimesformerConfig` mean the same.

    Args:
        num_frames: Frames in a clip. It may be changed when a checkpoint is loaded.
        num_time_embeddings: The clip length that the weights were made for; `num_frames` by default.
        temporal_attention: `"hierarchical"`, or `"global"` for one segment, as in TimeSformer.
        num_temporal_segments: Segments of hierarchical attention; each is twice as long as the one before.
        segment_alpha: Weight of a segment's own output on the frames that it shares with the shorter one.
        segment_beta: Weight of the shorter segment's output on those frames.
        cls_aggregation: How the frames' class tokens are merged: `"mean"`, or `"target"` to weigh them by
            their likeness to the last frame's.
        smoothing: What training learnt besides the weights: `start_counts` and `transition_counts`, and from
            validation videos the `weight` for smoothing and the `temperature` that calibrates the logits.
        format_version: The version of the checkpoint's layout.

    >>> config = SurgformerConfig(num_frames=8, id2label={0: "Access", 1: "Repair"})
    >>> config.phase_names, config.segment_count
    (('Access', 'Repair'), 3)
    """

    model_type = "surgformer"

    image_size: int = 224
    patch_size: int = 16
    num_channels: int = 3
    num_frames: int = 16
    num_time_embeddings: int | None = None
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    layer_norm_eps: float = 1e-6
    initializer_range: float = 0.02
    drop_path_rate: float = 0.1
    classifier_dropout: float = 0.5
    temporal_attention: str = "hierarchical"
    num_temporal_segments: int = 3
    segment_alpha: float = 0.5
    segment_beta: float = 0.5
    cls_aggregation: str = "target"
    smoothing: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        self.id2label: dict[int, str] | None
        if self.id2label is None and "num_labels" not in kwargs:
            self.id2label = dict(enumerate(_CHOLEC80_PHASES))
        super().__post_init__(**kwargs)
        self.num_time_embeddings = self.num_time_embeddings or self.num_frames
        # Saving enters only the saved class in this map, so the rest is set here.
        self.auto_map = {
            "AutoConfig": "configuration_surgformer.SurgformerConfig",
            "AutoModel": STOCK_SURGFORMER,
            AUTO_CLASS: STOCK_SURGFORMER,
        } | (kwargs.get("auto_map") or {})
        self.settle()

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if (kind := config_dict.get("model_type", cls.model_type)) != cls.model_type:
            advice = "load it with AutoModel" if kind == "surgformer_memory" else START_FROM_BACKBONE
            raise InputError(f"this is a {kind} model, not a Surgformer; {advice}")
        return super().from_dict(config_dict, **kwargs)

    @property
    def phase_names(self) -> tuple[str, ...]:
        return tuple(name for _, name in sorted((self.id2label or {}).items()))

    @property
    def segment_count(self) -> int:
        return self.num_temporal_segments if self.temporal_attention == "hierarchical" else 1

    def settle(self) -> None:
        """Check the fields, and make them agree. The model asks again, as `from_pretrained` overrides some later."""
        self._check()
        self.label2id = {name: index for index, name in enumerate(self.phase_names)}
        counts = (self.smoothing or {}).get("start_counts")
        if counts is not None and len(counts) != self.num_labels:
            self.smoothing = None  # It was learnt for a head that has been replaced.

    def _check(self) -> None:
        if self.problem_type not in (None, "single_label_classification", "multi_label_classification", "regression"):
            raise ValueError(f"transformers knows no problem_type {self.problem_type!r}")
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"the checkpoint has format version {self.format_version}: upgrade surgformer-hf")
        if self.temporal_attention not in ("hierarchical", "global"):
            raise ValueError(f"temporal_attention is 'hierarchical' or 'global', not {self.temporal_attention!r}")
        if self.cls_aggregation not in ("target", "mean"):
            raise ValueError(f"cls_aggregation is 'target' or 'mean', not {self.cls_aggregation!r}")
        if self.num_temporal_segments < 1:
            raise ValueError(f"num_temporal_segments must be at least 1, not {self.num_temporal_segments}")
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"{self.num_attention_heads} attention heads do not divide the width {self.hidden_size}")
        if self.image_size % self.patch_size:
            raise ValueError(f"image_size {self.image_size} is not a multiple of the patch size {self.patch_size}")
        self.check_clip_length(self.num_frames)

    def check_clip_length(self, num_frames: int) -> None:
        multiple = 2 ** (self.segment_count - 1)
        if num_frames < 1 or num_frames % multiple:
            raise ValueError(
                f"a clip of {num_frames} frames does not divide into {self.segment_count} temporal segments: "
                f"num_frames must be a positive multiple of {multiple}"
            )
