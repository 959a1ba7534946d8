"""`surgformer convert`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..checkpoints.conversion import build_model
from ..checkpoints.model_card import describe_checkpoint
from ..checkpoints.provenance import inherited_provenance
from ..checkpoints.sources import open_source
from ..data.presets import PRESETS, Preset, find_preset
from ..files import staged
from ..model import SurgformerVideoProcessor
from . import command_parser


def main(argv: Sequence[str]) -> None:
    parser = command_parser("convert", "The variant and the sizes are worked out from the weights.")
    parser.add_argument("checkpoint", help="a DeepSpeed, .pth, .pyth or safetensors file, or a transformers model")
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--dataset", help=f"what it was trained on: {', '.join(PRESETS)}")
    parser.add_argument("--phases", nargs="+", metavar="NAME", help="your own phases, in id order")
    parser.add_argument("--num-attention-heads", type=int, metavar="N", help="needed for an unusual width")
    parser.add_argument(
        "--frame-interval", type=int, default=4, metavar="S", help="between a clip's frames (default: 4)"
    )
    arguments = parser.parse_args(argv)
    if arguments.output_dir.exists() and (arguments.output_dir.is_file() or any(arguments.output_dir.iterdir())):
        raise FileExistsError(f"{arguments.output_dir}: exists already; name a new folder")
    preset = find_preset(arguments.dataset, arguments.phases) if arguments.dataset or arguments.phases else None

    source = open_source(arguments.checkpoint, arguments.num_attention_heads)
    if source.kind == "surgformer":
        raise ValueError(f"{source.name}: is a Hugging Face Surgformer already")
    head = source.weights.get("classifier.weight")
    if head is None and source.kind == "authors":
        raise ValueError(f"{source.name}: lacks the weights head.weight")
    if preset is None:
        if head is None:
            raise ValueError(f"{source.name}: has no head for phases; name them with --dataset or --phases")
        preset = Preset("custom", tuple(f"Phase {index}" for index in range(len(head))))
        warnings.warn("without --dataset the phases get generic names, and no black margin is cut", stacklevel=1)
    keep_head = head is not None and len(head) == len(preset.phases)
    if head is not None and not keep_head and source.kind == "authors":
        raise ValueError(f"{source.name}: its head has {len(head)} phases, not {len(preset.phases)}")
    if not keep_head:
        warnings.warn("the head is untrained, so this model is only a start for training", stacklevel=1)
    if source.dropped:
        warnings.warn(
            f"dropped on purpose: {', '.join(sorted({k.split('.')[0] for k in source.dropped}))}", stacklevel=1
        )

    # With the mean, an image model's own class feature comes through.
    model = build_model(
        source, preset.phases, keep_head, **({"cls_aggregation": "mean"} if source.kind == "image" else {})
    )
    processor = SurgformerVideoProcessor.for_config(
        model.config, do_crop_margin=preset.crop_margin, frame_interval=arguments.frame_interval
    )
    provenance = inherited_provenance(source)
    if source.kind == "authors" and preset.name in PRESETS:
        provenance = replace(provenance, dataset=preset.name)
    with staged(arguments.output_dir.resolve()) as draft:
        model.save_pretrained(draft)
        processor.save_pretrained(draft)
        describe_checkpoint(draft, provenance)
    config = model.config
    print(
        f"{arguments.output_dir}: {config.temporal_attention} attention, {config.cls_aggregation} aggregation, "
        f"{config.num_frames} frames, {config.num_labels} phases, {model.num_parameters():,} parameters"
    )
