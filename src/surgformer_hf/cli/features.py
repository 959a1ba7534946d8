"""`surgformer features`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.labelled import LabelSource
from ..errors import MissingInputError
from ..labels.presets import find_preset
from ..prediction.batch.feature_files import write_features
from ..runtime.run_options import BACKENDS, DTYPES, RunOptions
from ..runtime.stored_encoder import NamedEncoder
from . import command_parser, reject_unused_flags
from .annotation_flags import add_annotation_flags, read_options
from .case_flags import add_case_flags, cases_from, project_for, reject_reading_flags

if TYPE_CHECKING:
    from ..project import Project

_EPILOG = """\
Each DIR/STEM.safetensors holds `features`, (steps, width), and `times`, (steps,), in seconds.
With labels, it also holds `labels`, (steps,): the ids of the `phases` in its metadata, or -1.

example:
  surgformer features archive --model facebook/dinov2-small --crop-margin --output features"""
_ENCODER_CHOICES = ("crop_margin", "image_size", "architecture", "image_mean", "image_std")


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    project = project_for(parser, arguments)
    labels = _labels(arguments, project)
    cases = cases_from(arguments, project, labels)
    if project:
        arguments.model = arguments.model or str(project.trained_model())
        arguments.output = arguments.output or project.folder / "features"
        arguments.cache_dir = arguments.cache_dir or project.data.cache_dir

    options = RunOptions(device=arguments.device, dtype=arguments.dtype, backend=arguments.backend)
    choices = {name: value for name in _ENCODER_CHOICES if (value := getattr(arguments, name)) is not None}
    encoder = NamedEncoder(arguments.model, options, arguments.cache_dir, arguments.every, **choices)
    return 1 if write_features(cases, encoder, arguments.output, labels) else 0


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("features", _EPILOG)
    add_case_flags(parser)
    add = parser.add_argument
    add("--model", help="a memory model, a Surgformer or an image backbone")
    add("--output", type=Path, metavar="DIR")
    add("--every", type=int, metavar="S", help="seconds between features; the model's frame interval by default")
    add("--crop-margin", action="store_const", const=True, help="cut the black margin, whatever the model's setting")
    add("--image-size", "--image_size", type=int, metavar="PX", help="the side that frames are resized to")
    add("--architecture", metavar="NAME", help="timm's name for what a --model that is a file of weights fits")
    add("--image-mean", type=float, nargs=3, metavar="X", help="the normalisation that such a file was made for")
    add("--image-std", type=float, nargs=3, metavar="X")
    add("--labels", type=Path, metavar="PATH", help="labels to write beside the features")
    add("--phases", nargs="+", metavar="NAME", help="their phases in id order, or")
    add("--dataset", metavar="NAME", help="a public data set's")
    add("--backend", choices=BACKENDS, help="torch by default")
    add("--device", help="such as cpu or cuda:1; the accelerator by default")
    add("--dtype", choices=DTYPES, help="float32 by default")
    add("--cache-dir", type=Path, metavar="DIR", help="the feature store, which training and `predict` share")
    add_annotation_flags(parser, "label", brief=True)
    return parser


def _labels(arguments: argparse.Namespace, project: "Project | None") -> LabelSource | None:
    if not arguments.labels:
        reject_unused_flags(arguments, {"phases": None, "dataset": None}, "without --labels")
        reject_reading_flags(arguments, "label", "without --labels")
        return project.source.labels if project else None
    if project and not (arguments.dataset or arguments.phases):
        preset = project.preset
    else:
        preset = find_preset(arguments.dataset, arguments.phases, arguments.label_tier)
    if not arguments.labels.exists():
        raise MissingInputError("no such file or folder", arguments.labels)
    return LabelSource(arguments.labels, preset, read_options(arguments, "label"))
