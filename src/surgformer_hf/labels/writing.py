"""Labels or predictions written in another format, for a team's own tool."""

import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import quote, unquote

from ..errors import InputError, KeptFileError, listed
from ..storage.files import digest, write_text
from ..storage.ledger import checksum
from ..storage.output_folder import OutputFolder
from ..timeline import Timeline, runs_of
from .annotations import Annotation
from .formats import elan, label_studio, own
from .names import without_video_suffix
from .presets import has_control_characters

FORMATS = ("table", "cholec80", "elan", "label-studio")
COUNTING_FRAMES = ("cholec80", "label-studio")

_TASKS_NAME = "label-studio.json"


def export_labels(
    annotations: Mapping[str, Annotation],
    to: str,
    output: Path,
    recordings: Mapping[str, Path],
    fps: float = 25.0,
    url_prefix: str = "",
) -> list[str]:
    """Write all files or none, and return their names. No absolute path goes into them.

    Args:
        annotations: By the names of their videos.
        recordings: Likewise. A video that is not among them is taken to be NAME.mp4.
    """
    texts, tasks = {}, []
    for name, annotation in annotations.items():
        timeline, recording = annotation.timeline, recordings.get(name, output / f"{name}.mp4")
        if odd := next(filter(has_control_characters, timeline.phase_names), None):
            raise InputError(f"the phase {odd!r} has a control character, which the tools cannot hold", annotation.path)
        if to == "table":
            texts[f"{name}.csv"] = own.write_table(timeline, annotation.is_prediction)
        elif to == "cholec80":
            texts[f"{name}-phase.txt"] = frame_table(timeline, fps)
        elif to == "elan":
            beside = _path_from((output / name).parent, recording)
            texts[f"{name}.eaf"] = elan.write(timeline, beside, annotation.is_prediction)
        else:
            address = url_prefix + quote(str(PurePosixPath(name).with_name(recording.name)), errors="replace")
            tasks.append(label_studio.task(timeline, address, fps, annotation.is_prediction))
    if tasks:
        texts[_TASKS_NAME] = label_studio.write(tasks)

    owner = _owner_key(output, {annotation.path for annotation in annotations.values()})
    with OutputFolder(output) as folder:
        earlier = {name: folder.owner_of(name) or "" for name in texts}
        replaced = [
            name for name, key in earlier.items() if {*key.split()} & {*owner.split()} and folder.owns(name, key)
        ]
        folder.check([name for name in texts if name not in replaced], owner)
        if _TASKS_NAME in replaced:
            _refuse_dropping_tasks(output / _TASKS_NAME, list(annotations))
        folder.adopt(replaced, owner)
        with folder.writing(owner) as draft:
            for name, text in texts.items():
                write_text(draft / name, text)
    return list(texts)


def frame_table(timeline: Timeline, fps: float) -> str:
    names = own.cells_by_id(timeline, unlabelled="unlabelled")
    rows = (
        (frame, names[phase_id])
        for start, end, phase_id in runs_of(timeline.phase_ids)
        for frame in range(own.tick_at(start / timeline.fps, fps), own.tick_at(end / timeline.fps, fps))
    )
    return own.as_table(("Frame", "Phase"), rows, separator="\t")


def _owner_key(output: Path, sources: Collection[Path]) -> str:
    """An export replaces an earlier one only if it comes from the same labels, wherever those have been moved.

    They are the same if one of the key's words is: their place, their place as seen from the output, or their content.
    """
    place = digest(sorted({str(path.resolve().parent) for path in sources}))
    relative_place = digest(sorted({_path_from(output, path.parent).as_posix() for path in sources}))
    return f"{place} {relative_place} {digest(sorted(str(checksum(path)) for path in sources))}"


def _refuse_dropping_tasks(path: Path, names: list[str]) -> None:
    """All videos share one file, so another video's export would take this one's place."""
    addresses = (without_video_suffix(unquote(task["data"]["video"])) for task in json.loads(path.read_bytes()))
    last_parts = {PurePosixPath(name).name for name in names}
    dropped = [a for a in addresses if not (a in names or re.split("[/=]", a)[-1] in last_parts)]
    if dropped:
        cause = f"holds the export of {listed(dropped)}, so it is kept; export all together, or choose another folder"
        raise KeptFileError(cause, path)


def _path_from(folder: Path, path: Path) -> PurePath:
    """As the user named them: a link's target may bear a patient's name."""
    with suppress(ValueError):  # They lie on two drives.
        return PurePath(os.path.relpath(path, folder))
    return PurePath(path.name)
