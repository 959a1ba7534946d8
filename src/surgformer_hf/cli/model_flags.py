"""The flags of the commands that run a model."""

import argparse

from ..runtime.run_options import BACKENDS, DTYPES, RunOptions


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="a checkpoint, an export, or OWNER/NAME on the Hub")
    add("--num-frames", type=int, metavar="T", help="another clip length than the checkpoint's")
    add(
        "--backend",
        choices=BACKENDS,
        metavar="B",
        help=f"{', '.join(BACKENDS)}; by default the fastest that is installed",
    )
    add("--device", help="such as cpu or cuda:1; the accelerator by default")
    add("--dtype", choices=DTYPES, metavar="D", help=f"{', '.join(DTYPES)}; by default half where that is faster")
    add("--compile", action="store_true", help="use torch.compile, which takes minutes to start")


def run_options(arguments: argparse.Namespace) -> RunOptions:
    return RunOptions(
        num_frames=arguments.num_frames,
        device=arguments.device,
        dtype=arguments.dtype,
        compile=arguments.compile,
        backend=arguments.backend,
    )
