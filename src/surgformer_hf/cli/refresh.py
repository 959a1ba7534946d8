"""`surgformer refresh`."""

from dataclasses import dataclass
from pathlib import Path

from ..checkpoints.remote_code import refresh_code
from ..settings import REQUIRED, Settings, build, setting
from .parser import Command, Flags

_EPILOG = """\
Only those who load a checkpoint with trust_remote_code=True run the code in its folder. The
weights, the settings and the results stay as they are. For a repo on the Hub, `push` again.

example:
  surgformer refresh my-model"""


@dataclass(frozen=True, kw_only=True)
class RefreshSettings(Settings):
    checkpoints: list[Path] = setting(REQUIRED, "A model's folder.", "CHECKPOINT", positional=True)


COMMAND = Command([RefreshSettings], _EPILOG)


def run(flags: Flags) -> None:
    for folder in build(RefreshSettings, flags).checkpoints:
        print(f"{folder}: its code is {'now' if refresh_code(folder) else 'already'} this release's")
