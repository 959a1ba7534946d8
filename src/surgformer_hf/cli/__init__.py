"""The `surgformer` command. Each subcommand is a module with a `COMMAND` and a `run(flags)`, imported on demand."""

import argparse
import errno
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from .. import __version__
from ..errors import spelling_settings
from ..progress import note, reporting_to
from .streams import escape_what_cannot_be_printed, exit_at_once, hiding_passwords, report_error
from .terminal import Terminal

COMMANDS = {
    "demo": "train and try a tiny model on synthetic videos, with no download",
    "init": "start a project: a folder in which no command needs flags",
    "status": "say where a project stands, and what to do next",
    "review": "label, correct and review recordings in the browser",
    "confirm": "say that labels fit a changed recording, are whole, or lack an added phase",
    "labels": "show what was understood from label files, or write them in another format",
    "prepare": "decode a data set's videos once, ahead of training",
    "train": "train, validate and test a model",
    "cross-validate": "check a recipe by leaving operations out in turn",
    "predict": "label every second of recordings",
    "live": "label a camera, a stream or a file as it plays",
    "score": "score any method's predictions against annotations",
    "study": "compare phase durations between groups, as a table, figures and a page",
    "clips": "cut one phase out of many operations",
    "forget": "remove all that was computed from a case",
    "features": "write an encoder's features, for your own temporal model",
    "attention": "draw what a Surgformer looked at to label one second",
    "check-device": "compare a GPU with the CPU, and time training on it",
    "export": "save a model for ONNX Runtime or OpenVINO, to run without PyTorch",
    "convert": "turn the authors' checkpoint, or other weights, into a Hugging Face model",
    "refresh": "replace the code that a checkpoint carries with this release's",
    "push": "upload a model or the metric to the Hugging Face Hub",
}

# Bad input is one of these. Anything else is our fault, and keeps its traceback.
INPUT_ERRORS = (ValueError, OSError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv` this is the whole process, which it may end."""
    arguments = sys.argv[1:] if argv is None else argv
    escape_what_cannot_be_printed()
    with hiding_passwords(arguments) as has_passwords, warnings.catch_warnings(), reporting_to(Terminal()):
        warnings.showwarning = _show_as_note
        options = _parser().parse_args(arguments)
        try:
            return _run(options.command, options.arguments)
        except (KeyboardInterrupt, BrokenPipeError) as cut_short:
            status = 130 if isinstance(cut_short, KeyboardInterrupt) else 141  # As a shell reports those signals.
        except Exception as error:
            if isinstance(error, INPUT_ERRORS) and not options.traceback:
                report_error(error)
            elif has_passwords:
                traceback.print_exc()  # Python itself would print it once the passwords are no longer hidden.
            else:
                raise
            if not isinstance(error, OSError) or error.errno != errno.ENOSPC:
                return 1
            status = 1  # If it is standard output that is full, Python would complain again as it exits.
    return exit_at_once(status) if argv is None else status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "surgformer",
        description="Surgical phase recognition. Research software, not a medical device.",
        epilog="commands:\n" + "\n".join(f"  {name:16}{purpose}" for name, purpose in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below; each has --help")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _run(name: str, arguments: Sequence[str]) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        # In a log, the libraries' bars for loading and saving would only bury our own lines.
        for library in ("transformers", "datasets"):
            register_post_import_hook(lambda module: module.logging.disable_progress_bar(), library)
    module = command_module(name)
    with spelling_settings(module.COMMAND.spell):
        flags = module.COMMAND.parse(name, COMMANDS[name], arguments)
        with spelling_settings({setting: given.spelling for setting, given in flags.items()}.get):
            status = module.run(flags)
    sys.stdout.flush()  # So that a closed pipe or a full disk shows here.
    return status or 0


def command_module(name: str) -> ModuleType:
    return import_module(f".{name.replace('-', '_')}", __name__)


def _show_as_note(message: Warning | str, *_: Any, **__: Any) -> None:
    """The code that a checkpoint carries cannot reach our reporter, so it warns."""
    note(str(message))
