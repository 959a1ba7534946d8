"""`surgformer attention`."""

from dataclasses import dataclass
from pathlib import Path

from ..cases.case import Case
from ..errors import InputError
from ..project import Project
from ..project.recordings import ModelChoice
from ..records import Record
from ..results.output_options import ShownPictures
from ..runtime.run_options import ClipLength, RemoteCode
from ..settings import REQUIRED, setting
from ..storage.output_folder import OutputFolder
from ..storage.settings import CacheSettings
from .parser import Command, Flags

_EPILOG = """\
The figure shows the recording's pictures, but for those from outside the body, and not its name.

example:
  surgformer attention case.mp4 --at 600 --model surgformer-cholec80 --output attention.png"""

_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True, kw_only=True)
class AttentionSettings(ShownPictures, CacheSettings, RemoteCode, ClipLength, ModelChoice):
    videos: list[Path] = setting(
        REQUIRED, "A recording, or one operation's files in order.", "VIDEO", positional=True, one_call=True
    )
    at: float = setting(REQUIRED, "The time whose clip is drawn.", "SECONDS", one_call=True)
    output: Path = setting(REQUIRED, f"A picture: {', '.join(_SUFFIXES)}.", "FILE", one_call=True)
    block: int | None = setting(None, "The block to show, counted from 1; the last by default.")


COMMAND = Command([AttentionSettings], _EPILOG)


def run(flags: Flags) -> None:
    project, settings = Project.here().settle(AttentionSettings, flags)
    output = settings.output
    if output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"must end in one of {', '.join(_SUFFIXES)}", output)
    model = settings.model_in(project)

    with OutputFolder(output.parent) as folder:
        case = Case(settings.videos[0].stem, tuple(settings.videos))
        owner = case.identity(wait=False)
        folder.check([output.name], owner)
        from ..prediction.attention import attention_figure, clip_attention
        from ..project.screening import Screens

        attention = clip_attention(
            case.files, settings.at, model, None, settings.num_frames, settings.block, settings.trust_remote_code
        )
        screen = Screens(project, settings.cache_dir).wherever_from(Record(case, phases=()))
        figure = attention_figure(attention, None if settings.keep_outside else screen)
        with folder.writing(owner) as draft:
            figure.savefig(draft / output.name)
    print(output)
