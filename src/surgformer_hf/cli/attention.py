"""`surgformer attention`."""

from dataclasses import dataclass
from pathlib import Path

from ..cases.case import Case
from ..errors import InputError
from ..project import Project
from ..project.recordings import ModelChoice
from ..runtime.run_options import ClipLength
from ..settings import REQUIRED, Layer, build, setting
from ..storage.output_folder import OutputFolder
from .parser import Command

_EPILOG = """\
The figure shows the recording's pictures, and not its name.

example:
  surgformer attention case.mp4 --at 600 --model surgformer-cholec80 --output attention.png"""

_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True, kw_only=True)
class AttentionSettings(ClipLength, ModelChoice):
    videos: list[Path] = setting(REQUIRED, "A recording, or one operation's files in order.", "VIDEO", positional=True)
    at: float = setting(REQUIRED, "The time whose clip is drawn.", "SECONDS")
    output: Path = setting(REQUIRED, f"A picture: {', '.join(_SUFFIXES)}.", "FILE")
    block: int | None = setting(None, "The block to show, counted from 1; the last by default.")


COMMAND = Command([AttentionSettings], _EPILOG)


def run(flags: Layer) -> None:
    settings = build(AttentionSettings, flags)
    output = settings.output
    if output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"must end in one of {', '.join(_SUFFIXES)}", output)
    model = settings.model_in(Project.here())

    with OutputFolder(output.parent) as folder:
        owner = Case(output.stem, tuple(settings.videos)).identity(wait=False)
        folder.check([output.name], owner)
        from ..prediction.attention import draw_attention

        figure = draw_attention(
            settings.videos, settings.at, model, num_frames=settings.num_frames, block=settings.block
        )
        with folder.writing(owner) as draft:
            figure.savefig(draft / output.name)
    print(output)
