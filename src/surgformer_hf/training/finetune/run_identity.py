"""What makes two runs the same one: everything that shapes the weights, under the name that a user knows it by."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from ...cases.labelled import LabelledCase
from ...cases.splits import Splits
from ...model.video_classifiers import phase_names
from ...storage.files import digest
from ..leaks import file_identities
from ..settings import RunSettings
from .builder import PreparedVideo
from .starting_point import StartingPoint
from .trainer_options import WITHOUT_EFFECT_ON_WEIGHTS

Identity = dict[str, Any]

_RECIPE_FIELDS = (
    *("total_batch_size", "num_train_epochs", "max_steps", "learning_rate", "warmup_epochs", "layer_decay"),
    *("weight_decay", "max_grad_norm", "label_smoothing_factor", "fp16", "bf16", "seed"),
)


def run_identity(settings: RunSettings, start: StartingPoint, splits: Splits) -> Identity:
    """It holds no path and no name, so the data and the starting weights may move. Test videos shape nothing."""
    args, config = settings.training, start.model.config
    seen = [*splits["train"], *splits.get("validation", ())]
    options, names = args.to_dict(), {field.name for field in fields(args)} - WITHOUT_EFFECT_ON_WEIGHTS
    names -= asdict(args.augmentation).keys()  # They count only where there is augmentation.
    identity = {name: value for name, value in options.items() if name in names}
    identity |= {"ranks": args.world_size, "mixed_precision": args.mixed_precision}
    if args.load_best_model_at_end and args.save_strategy == "steps":
        identity["save_steps"] = args.save_steps
    identity |= {name: getattr(config, name) for name in asdict(settings.model) if hasattr(config, name)}
    identity |= {"num_frames": start.processor.num_frames} | input_settings(settings, start) | _augmentation(settings)
    identity |= {
        "freeze_layers": settings.model.freeze_layers,
        **_lora(settings),
        "starting weights": start.weights_identity,
        "phases": phase_names(config),
        "training videos or labels": _videos(splits["train"]),
        "validation videos or labels": _videos(splits.get("validation", ())),
        # The two above know a recording by a sample of it, as the records of earlier releases do.
        "content of the recordings": digest(sorted(video.case.identity() for video in seen)),
    }
    return json.loads(json.dumps(identity, default=str))


def input_settings(settings: RunSettings, start: StartingPoint) -> Identity:
    """What turns a recording into the model's input, apart from the number of frames."""
    processor = start.processor
    return {
        "image_size": processor.size["height"],
        "frame_interval": processor.frame_interval,
        "crop_margin": processor.do_crop_margin,
        "image_mean": list(processor.image_mean),
        "image_std": list(processor.image_std),
        "frame_fps": settings.data.frame_fps,
    }


def format_1_identity(settings: RunSettings, start: StartingPoint, training: Sequence[PreparedVideo]) -> Identity:
    """The run as release 0.1.0 recorded it, which needs the labels as they are after decoding."""
    labels = [(video.name, video.timeline.phase_ids.tolist()) for video in training]
    normalization = {key: input_settings(settings, start)[key] for key in ("image_mean", "image_std")}
    identity = recipe(settings) | model_settings(settings) | normalization | {"training videos": digest(labels)}
    return identity | {"max_steps": settings.training.max_steps, "test_num_frames": None}


def differences(earlier: Mapping[str, Any], identity: Identity) -> list[str]:
    """A setting that only one of the two has came or went with a release of ours or of transformers."""
    changed = [key for key, value in identity.items() if earlier.get(key, value) != value]
    has_other_videos = any(key.endswith("videos or labels") for key in changed)
    return [key for key in changed if not (has_other_videos and key == "content of the recordings")]


def model_settings(settings: RunSettings) -> dict[str, Any]:
    """Those that were asked of the model. Earlier releases' records lack the later ones, so their defaults do too."""
    asked = asdict(settings.model)
    del asked["trust_remote_code"]
    if not asked["keep_architecture"]:
        del asked["keep_architecture"]
    return asked


def recipe(settings: RunSettings) -> dict[str, Any]:
    """The main settings, for the model card."""
    args = settings.training
    optimisation = {name: getattr(args, name) for name in _RECIPE_FIELDS}
    if args.warmup_steps is not None:
        optimisation |= {"warmup_epochs": None, "warmup_steps": args.warmup_steps}
    if args.train_every != 1:
        optimisation["train_every"] = args.train_every
    chosen = optimisation | {"freeze_layers": settings.model.freeze_layers} | _augmentation(settings)
    if settings.model.lora_rank:
        chosen |= _lora(settings)
    return {name: value for name, value in chosen.items() if value not in (None, -1)}


def _lora(settings: RunSettings) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings.model).items() if name.startswith("lora_")}


def _augmentation(settings: RunSettings) -> dict[str, Any]:
    return asdict(settings.training.augmentation) if settings.training.augment else {"augment": False}


def _videos(videos: Sequence[LabelledCase]) -> str:
    written = (video.annotation.as_written or video.annotation.timeline for video in videos)
    return digest(
        [(file_identities(video), own.phase_ids.tolist()) for video, own in zip(videos, written, strict=True)]
    )
