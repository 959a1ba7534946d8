"""`surgformer export`."""

from dataclasses import dataclass
from pathlib import Path

from ..runtime.run_options import RUNTIMES, ClipLength, RemoteCode
from ..settings import REQUIRED, build, setting
from .parser import Command, Flags

_EPILOG = """\
The export is checked against torch. `predict` and `live` take its folder as --model.

example:
  surgformer export my-model my-model-openvino --format openvino"""


@dataclass(frozen=True, kw_only=True)
class ExportSettings(RemoteCode, ClipLength):
    model: str = setting(REQUIRED, "A checkpoint's folder, or OWNER/NAME on the Hub.", "MODEL", positional=True)
    output: Path = setting(REQUIRED, "The folder to make.", "OUTPUT", positional=True)
    format: str = setting(REQUIRED, f"The back end that will run it: {' or '.join(RUNTIMES)}.", "F", choices=RUNTIMES)
    int8: bool = setting(False, "A quarter of the size, with slightly different answers.")


COMMAND = Command([ExportSettings], _EPILOG)


def run(flags: Flags) -> None:
    settings = build(ExportSettings, flags)
    from ..runtime.export import export_model

    distance = export_model(
        settings.model, settings.output, settings.format, settings.int8, settings.num_frames, settings.trust_remote_code
    )
    print(f"{settings.output}: on a test clip, its outputs differ from torch's by {distance:.1e} of their size")
