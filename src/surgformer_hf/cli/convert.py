"""`surgformer convert`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..checkpoints.conversion import convert
from ..checkpoints.model_card import describe_checkpoint
from ..checkpoints.sources import open_source
from ..checkpoints.weight_files import room_for
from ..errors import KeptFileError
from ..labels.presets import PRESETS, find_preset
from ..storage.output_folder import OutputFolder
from . import command_parser

_EPILOG = """\
The variant and the sizes are worked out from the weights.

example:
  surgformer convert mp_rank_00_model_states.pt surgformer-cholec80 --dataset cholec80"""


def main(argv: Sequence[str]) -> None:
    parser = command_parser("convert", _EPILOG)
    parser.add_argument("checkpoint", help="a DeepSpeed, .pth, .pyth or safetensors file, or a transformers model")
    parser.add_argument("output_dir", type=Path, help="a new or empty folder")
    parser.add_argument("--dataset", metavar="NAME", help=f"what it was trained on: {', '.join(PRESETS)}")
    parser.add_argument("--phases", nargs="+", metavar="NAME", help="your own phases, in id order")
    parser.add_argument(
        "--crop-margin",
        action=argparse.BooleanOptionalAction,
        help="whether the black margin is cut from each frame (default: as for --dataset)",
    )
    parser.add_argument("--num-attention-heads", type=int, metavar="N", help="needed for an unusual width")
    parser.add_argument(
        "--frame-interval", type=int, default=4, metavar="S", help="seconds between a clip's frames (default: 4)"
    )
    arguments = parser.parse_args(argv)
    preset = find_preset(arguments.dataset, arguments.phases) if arguments.dataset or arguments.phases else None

    with OutputFolder(arguments.output_dir) as folder:
        # Another model's files would be read along with the new ones, even if none had to be replaced.
        if any(folder.path.glob("[!.]*")):
            raise KeptFileError("exists already and holds files; name a new or an empty folder", folder.path)
        source = open_source(arguments.checkpoint, arguments.num_attention_heads)
        model, processor, provenance = convert(source, preset, arguments.frame_interval, arguments.crop_margin)
        with room_for(model.parameters(), folder.path), folder.writing("converted weights", "config.json") as draft:
            model.save_pretrained(draft)
            processor.save_pretrained(draft)
            describe_checkpoint(draft, provenance)
    config = model.config
    print(
        f"{arguments.output_dir}: {config.temporal_attention} attention, {config.cls_aggregation} aggregation, "
        f"{config.num_frames} frames, {config.num_labels} phases, {model.num_parameters():,} parameters"
    )
