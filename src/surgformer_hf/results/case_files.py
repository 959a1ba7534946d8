"""Writing and removing all of one case's outputs."""

from contextlib import suppress
from pathlib import Path

import msgspec

from .. import progress
from ..cases.case import Case
from ..errors import InputError
from ..outside import Stretches, seconds_in, stretches_where
from ..storage.files import holds
from ..storage.identity import sample_of, sampled_identity
from ..storage.output_folder import OutputFolder
from ..stored_prediction import StoredPrediction
from ..timeline import Timeline
from . import exports
from .folder import Result, ResultFolder
from .output_options import FORMATS, SUFFIXES
from .page.stand_alone import review_page
from .recognising import adopt_unchanged, sealed


def write_case(
    folder: OutputFolder,
    name: str,
    case: Case,
    timeline: Timeline,
    truth: Timeline | None,
    stored: StoredPrediction,
    hidden: Stretches = (),
) -> None:
    """Replace the case's files by those that `stored` lists, and remove those in other formats.

    Args:
        hidden: Further stretches than those that were found, from which the page may show no picture.
    """
    assert stored.source is not None
    owner, settings = stored.source.content, stored.settings

    def render(suffix: str) -> str:
        if suffix != ".html":
            return exports.as_file(timeline, suffix, settings.challenge_fps)
        shown = stored
        if hidden and stored.outside is not None:
            outside = stretches_where(seconds_in((*stored.outside, *hidden), stored.seconds))
            shown = msgspec.structs.replace(stored, outside=outside)
        return sealed(review_page(folder.path / name, case, timeline, shown, truth))

    texts = {name + suffix: render(suffix) for suffix in stored.outputs}
    outdated = [name + suffix for suffix in FORMATS.values() if suffix not in stored.outputs]

    # All is on disk before anything is replaced, and the innermost draft is published first. Until the true JSON
    # follows the unfinished one, neither a rerun nor `score` trusts the files.
    with folder.writing(owner) as last:
        _write(last / f"{name}.json", stored.to_json())
        with folder.writing(owner) as second, folder.writing(owner) as first:
            _write(first / f"{name}.json", stored.to_json(finished=False))
            for file, text in texts.items():
                _write(second / file, text)
            folder.check(texts, owner)  # One may have been edited while the model ran.
            for file in (file for file, text in texts.items() if not holds(folder.path / file, text)):
                folder.require_closed(file)
        if ours := [file for file in outdated if folder.is_for(file, owner)]:
            for kept in folder.remove(ours, owner):
                progress.note(f"{folder.path / kept}: is out of date, but someone changed it, so it is kept")


def results_of(case: Case, results: ResultFolder) -> list[Result]:
    """Every result that was computed from any of the case's files: under any name, joined, retouched or half copied."""
    samples: set[str] = set()
    with suppress(InputError, OSError):
        samples = {sampled_identity(case.files), *case.file_samples()}
    if not samples:  # The recording is gone, so only its name is left to go by.
        return results.of_name(case.name)
    found = [r for r in results if not samples.isdisjoint([sample_of(r.recording or ""), *r.file_samples])]
    named = (result for result in results.of_name(case.name) if result not in found)
    return found + [result for result in named if not result.recording or is_earlier_state(result, case)]


def is_earlier_state(result: Result, case: Case) -> bool:
    """Whether the result is of this recording as it was before it was retouched, or before its copying had ended."""
    if (source := result.prediction.source) is None:
        return False
    if sample_of(source.content) == sampled_identity(case.files) or source.is_start_of(case.files, case.file_names):
        return True
    # Some programs give a file its whole size before they fill it.
    has_same_files = source.files == case.file_names
    size = source.end[0] if source.end else None
    return result.prediction.incomplete and has_same_files and size == case.files[-1].stat().st_size


def files_of(result: Result) -> list[Path]:
    """The result's files that are there, the JSON last."""
    paths = (result.path.with_name(result.path.stem + suffix) for suffix in (*result.prediction.outputs, ".json"))
    return [path for path in paths if path.is_file()]


def remove_result(folder: OutputFolder, result: Result) -> list[Path]:
    """Delete its files, and return those that are kept because someone changed them."""
    adopt_unchanged(folder, [result])
    owner = folder.owner_of(f"{result.name}.json") or result.recording or ""
    names = [result.name + suffix for suffix in SUFFIXES]
    listed = {path.relative_to(folder.path).as_posix() for path in files_of(result)}
    kept = folder.remove([name for name in names if name in listed or folder.is_for(name, owner)], owner)
    return [folder.path / name for name in kept]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file's name that is not UTF-8 becomes escapes, from which JSON gives the very name back.
    path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
