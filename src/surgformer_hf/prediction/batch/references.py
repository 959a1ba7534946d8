"""The labels to show beside predictions on the review pages."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ...cases.jobs import Job
from ...cases.joined_video import JoinedVideo
from ...labels.annotations import Annotation, find_annotation_files, read_annotations
from ...labels.names import video_key
from ...labels.options import ReadOptions
from ...labels.pairing import trim_reference
from ...labels.presets import preset_with_phases
from ...timeline import Timeline


@dataclass(frozen=True)
class References:
    path: Path
    options: ReadOptions
    max_length_difference: float

    def read(self, jobs: Sequence[Job], phases: Sequence[str]) -> dict[str, Annotation]:
        """By the jobs' names. A job is matched with its folders or, if no other shares its file's name, without."""
        short = {job.name: video_key(PurePosixPath(job.name).name) for job in jobs}
        counts = Counter(short.values())
        keys = {name: [video_key(name), *[key] * (counts[key] == 1)] for name, key in short.items()}
        job_of = {key: job for job in jobs for key in keys[job.name]}

        def seconds(key: str) -> float | None:
            return JoinedVideo(job_of[key].parts).seconds if key in job_of else None

        files, preset = find_annotation_files(self.path), preset_with_phases(phases)
        labels = read_annotations(files, preset, self.options, seconds, only=job_of)
        found = {}
        for job in jobs:
            if key := next((key for key in keys[job.name] if key in labels), None):
                found[job.name] = labels[key]
            else:
                warnings.warn(f"{job.name}: has no annotation of that name in {self.path}", stacklevel=1)
        return found

    def fit(self, reference: Annotation, case: JoinedVideo) -> Timeline:
        limit = self.max_length_difference
        return trim_reference(reference, case.seconds, case.parts[0].path, limit, "--reference-fps")
