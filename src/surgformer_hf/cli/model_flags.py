"""The flags of the commands that run a model."""

import argparse

from ..runtime.run_options import BACKENDS, DTYPES, RunOptions


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help="a checkpoint or an export, or OWNER/NAME on the Hub; a project's by default")
    group.add_argument("--num-frames", type=int, metavar="T", help="another clip length than the checkpoint's")
    group.add_argument("--backend", choices=BACKENDS, help="the fastest that is installed by default")
    group.add_argument("--device", help="such as cpu or cuda:1; the accelerator by default")
    group.add_argument("--dtype", choices=DTYPES, help="by default float32, or half precision where that is faster")
    group.add_argument("--compile", action="store_true", help="use torch.compile, which takes minutes to start")


def run_options(arguments: argparse.Namespace) -> RunOptions:
    return RunOptions(
        num_frames=arguments.num_frames,
        device=arguments.device,
        dtype=arguments.dtype,
        compile=arguments.compile,
        backend=arguments.backend,
    )
