"""`surgformer convert`."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import KeptFileError
from ..labels.presets import find_preset
from ..labels.settings import PhaseNames
from ..settings import REQUIRED, build, like, setting
from ..storage.output_folder import OutputFolder
from ..training.finetune.arguments import ModelArguments
from .parser import Command, Flags

_EPILOG = """\
The variant and the sizes are worked out from the weights.

example:
  surgformer convert mp_rank_00_model_states.pt surgformer-cholec80 --dataset cholec80"""


@dataclass(frozen=True, kw_only=True)
class ConvertSettings(PhaseNames):
    checkpoint: str = setting(
        REQUIRED,
        "A DeepSpeed, .pth, .pyth or safetensors file, or a transformers model.",
        "CHECKPOINT",
        positional=True,
    )
    output_dir: Path = setting(REQUIRED, "A new or empty folder.", "OUTPUT", positional=True)
    crop_margin: bool | None = like(ModelArguments, "crop_margin")
    num_attention_heads: int | None = like(ModelArguments, "num_attention_heads", help="Needed for an unusual width.")
    frame_interval: int = like(ModelArguments, "frame_interval", default=4)


COMMAND = Command([ConvertSettings], _EPILOG)


def run(flags: Flags) -> None:
    from ..checkpoints.conversion import convert
    from ..checkpoints.model_card import describe_checkpoint
    from ..checkpoints.sources import open_source
    from ..checkpoints.weight_files import room_for

    settings = build(ConvertSettings, flags)
    preset = find_preset(settings.dataset, settings.phases) if settings.dataset or settings.phases else None

    with OutputFolder(settings.output_dir) as folder:
        # Another model's files would be read along with the new ones, even if none had to be replaced.
        if any(folder.path.glob("[!.]*")):
            raise KeptFileError("exists already and holds files; name a new or an empty folder", folder.path)
        source = open_source(settings.checkpoint, settings.num_attention_heads)
        model, processor, provenance = convert(source, preset, settings.frame_interval, settings.crop_margin)
        with room_for(model.parameters(), folder.path), folder.writing("converted weights", "config.json") as draft:
            model.save_pretrained(draft)
            processor.save_pretrained(draft)
            describe_checkpoint(draft, provenance)
    config = model.config
    print(
        f"{settings.output_dir}: {config.temporal_attention} attention, {config.cls_aggregation} aggregation, "
        f"{config.num_frames} frames, {config.num_labels} phases, {model.num_parameters():,} parameters"
    )
