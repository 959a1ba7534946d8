"""Writing all of one case's outputs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..cases.joined_video import JoinedVideo
from ..errors import InputError
from ..storage.files import write_json, write_text
from ..storage.output_folder import OutputFolder
from ..timeline import Timeline
from . import exports
from .page.stand_alone import review_page

_OPTIONAL = {"vtt": ".vtt", "chapters": ".ffmetadata", "challenge": "-phase.txt", "review": ".html"}
SUFFIXES = (".json", ".csv", *_OPTIONAL.values())


@dataclass(frozen=True)
class OutputOptions:
    formats: Sequence[str] = tuple(_OPTIONAL)
    thumbnails: bool = True
    challenge_fps: float = 25.0

    def __post_init__(self) -> None:
        if not 1 <= self.challenge_fps <= 120:
            raise InputError(f"--challenge-fps must be from 1 to 120, not {self.challenge_fps}")

    @property
    def suffixes(self) -> list[str]:
        return [".json", ".csv", *(_OPTIONAL[name] for name in self.formats)]


def write_case(
    folder: OutputFolder,
    name: str,
    case: JoinedVideo,
    timeline: Timeline,
    truth: Timeline | None,
    options: OutputOptions,
    about: Mapping[str, Any],
) -> dict[str, Any]:
    """Replace the case's files, remove those in formats that are no longer wanted, and return its record."""
    timeline, owner = exports.as_stored(timeline), about["source"]["content"]
    model_name = about["model"]["name"]
    renderers = {
        "vtt": lambda: exports.webvtt(timeline),
        "chapters": lambda: exports.ffmpeg_chapters(timeline),
        "challenge": lambda: exports.challenge_table(timeline, options.challenge_fps),
        "review": lambda: review_page(folder.path / name, case, timeline, truth, model_name, options.thumbnails),
    }
    texts = {".csv": exports.prediction_csv(timeline)} | {_OPTIONAL[key]: renderers[key]() for key in options.formats}
    record = exports.prediction_record(timeline, **about, outputs=list(texts))
    outdated = [name + suffix for suffix in SUFFIXES if suffix not in options.suffixes]

    # All is on disk before anything is replaced, and the innermost draft is published first. A record with no
    # settings matches no run, so until the true one follows, neither a rerun nor `score` trusts the files.
    with folder.writing(owner) as last:
        write_json(last / f"{name}.json", record)
        with folder.writing(owner) as second, folder.writing(owner) as first:
            write_json(first / f"{name}.json", record | {"settings": None})
            for suffix, text in texts.items():
                write_text(second / (name + suffix), text)
            folder.check([name + suffix for suffix in texts], owner)  # One may have been edited while the model ran.
        for kept in folder.remove([file for file in outdated if folder.owner_of(file) == owner], owner):
            warnings.warn(f"{folder.path / kept}: is out of date, but someone changed it, so it is kept", stacklevel=1)
    return record
