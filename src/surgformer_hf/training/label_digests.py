"""Which labels made a model or a cross-validation. Each records them by hashes, which give away no name."""

from collections.abc import Iterable
from pathlib import Path

from ..cases.labelled import LabelledCase
from ..checkpoints.model_files import read_settings
from ..checkpoints.provenance import FILE_NAME
from ..storage.files import digest
from ..timeline import UNLABELLED

CHECK_RECORD = "folds.json"


def label_digest(video: LabelledCase) -> str:
    """`RECORDING-SECONDS-LABELS`. With the length, labels can be compared without scanning their recording."""
    return _digest_of_first(video, round(video.annotation.timeline.duration))


def labels_unseen_by(folder: Path, videos: Iterable[LabelledCase], record: str = FILE_NAME) -> list[str] | None:
    """The cases whose labels, as they are now, did not go into what the folder holds; None if it does not say."""
    if not (recorded := set((read_settings(str(folder), record) or {}).get("label_digests", ()))):
        return None
    seconds_of = {recording: int(seconds) for recording, seconds, _ in (own.split("-") for own in recorded)}
    return [
        video.name
        for video in videos
        if (video.annotation.timeline.phase_ids != UNLABELLED).any()
        and _digest_of_first(video, seconds_of.get(_recording(video), 0)) not in recorded
    ]


def _digest_of_first(video: LabelledCase, seconds: int) -> str:
    segments = video.annotation.timeline.segments
    within = [(start, float(min(end, seconds)), phase) for start, end, phase in segments if start < seconds]
    return f"{_recording(video)}-{seconds}-{digest(within)}"


def _recording(video: LabelledCase) -> str:
    return digest(video.case.file_samples())
