"""`surgformer features`."""

from ..project import Project
from ..project.features import FeatureSettings
from .parser import Command, Flags

_EPILOG = """\
Each DIR/STEM.safetensors holds `features`, (steps, width), and `times`, (steps,), in seconds.
With labels, it also holds `labels`, (steps,): the ids of the `phases` in its metadata, or -1.

example:
  surgformer features archive --model facebook/dinov2-small --output features"""

COMMAND = Command([FeatureSettings], _EPILOG)


def run(flags: Flags) -> int:
    return 1 if Project.here().features(**flags) else 0
