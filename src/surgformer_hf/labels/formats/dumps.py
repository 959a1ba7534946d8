"""The predictions that the Surgformer authors' test run dumps: `0.txt`, `1.txt` and so on, a file for each process.

Below a line with two accuracies, a row has its index in the data set, the video, the frame, the logits and the true id.
The processes take rows in turn, and the last are filled up with repeats of the first.
"""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .source import LabelFile, read_text
from .track import Track, Unit

MARK = r"\A\s*+(?:[^\n]{0,200}\n\s*+)?\d++ \S++ \d++ \["

_ROW = re.compile(r"(\d{1,12}) (\S+) (\d{1,12}) \[([^\]]*)\] (-?\d+)")


class _Row(NamedTuple):
    position: int
    prediction: str
    target: str


def read(source: LabelFile) -> list[Track]:
    """The first of a run's files gives the tracks of all."""
    shards = [p for p in source.others if p.parent == source.path.parent and re.fullmatch(r"\d+\.txt", p.name.lower())]
    texts = {path: text for path in shards if re.search(MARK, text := read_text(path))} if source.path in shards else {}
    if texts and source.path != next(iter(texts)):
        return []

    videos: dict[str, dict[int, _Row]] = defaultdict(dict)
    for path, text in (texts or {source.path: source.text}).items():
        shard = LabelFile(path, source.options, source.vocabulary)
        lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]
        for number, line in lines[0 if _ROW.fullmatch(lines[0][1]) else 1 :]:
            video, frame, row = _parse(shard, number, line)
            if videos[video].setdefault(frame, row).position != row.position:
                raise shard.error(f"repeats frame {frame} of {video} under another index", number)

    column = _column(source)
    return [_track(source, video, rows, column) for video, rows in videos.items()]


def _parse(shard: LabelFile, number: int, line: str) -> tuple[str, int, _Row]:
    if not (found := _ROW.fullmatch(line)):
        raise shard.error("is not an index, a video, a frame, [logits] and an id", number)
    try:
        logits = np.asarray_chkfinite(found[4].split(","), dtype=np.float64)
    except ValueError:
        raise shard.error("has logits that are not finite numbers", number) from None
    return found[2], int(found[3]), _Row(int(found[1]), str(logits.argmax()), found[5])


def _column(source: LabelFile) -> str:
    options = source.options
    if options.column is not None:
        source.heeded.add("column")
        if options.column not in ("prediction", "target"):
            raise source.error(f"{options.flag('column')} {options.column}: a dump has 'prediction' and 'target'")
    if options.column is None and options.role in ("reference", "label"):
        source.notes.append("the labels are the dump's true ids, and not its predictions")
        return "target"
    return options.column or "prediction"


def _track(source: LabelFile, video: str, rows: dict[int, _Row], column: str) -> Track:
    positions = [row.position for row in rows.values()]
    if max(positions) - min(positions) >= len(positions):
        raise source.error(f"lacks rows of {video}; give the folder with the files of all the run's processes")
    labels, frames = [getattr(row, column) for row in rows.values()], np.array(list(rows), dtype=np.float64)
    track = Track(source.path, labels, frames, None, Unit.FRAMES, video=video, first_id=0)
    is_consecutive = np.ptp(frames) == len(frames) - 1
    return track.with_(usual_fps=1.0 if is_consecutive else None, is_prediction=column == "prediction")
