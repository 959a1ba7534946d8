"""Which cases a run of `predict` covers, and what each would like its outputs to be called."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..storage.files import VIDEO_SUFFIXES, digest, visible_files
from ..storage.identity import sampled_identity


class Job(NamedTuple):
    name: str
    """The outputs' path below the output folder, without a suffix."""
    parts: tuple[Path, ...]

    def source(self) -> dict[str, Any]:
        """What a result keeps of its recording. The folder is only hashed, as its name may identify a patient."""
        if folder := next((part for part in self.parts if part.is_dir()), None):
            raise InputError("is a folder, and --case takes the files of one operation, in order", folder)
        source: dict[str, Any] = {
            "files": [part.name for part in self.parts],
            "location": self.location(),
            "content": sampled_identity(self.parts),
        }
        if len(self.parts) > 1:
            source["parts"] = [sampled_identity(part) for part in self.parts]
        return source

    def location(self) -> str:
        return digest([part.resolve() for part in self.parts])


def plan_jobs(inputs: Sequence[Path], cases: Sequence[Sequence[str]] = ()) -> list[Job]:
    """A job for each `(name, file, ...)` case, and for each other video in the inputs. No two share a name."""
    named = [_named_job(*case) for case in cases]
    if len({job.name.casefold() for job in named}) < len(named):
        raise InputError("each --case needs a name of its own")

    taken = {part.resolve() for job in named for part in job.parts}
    single = []
    for given in inputs:
        videos = visible_files(given, VIDEO_SUFFIXES) if given.is_dir() else [given]
        if not videos:
            raise InputError(f"holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})", given)
        for video in videos:
            if video.resolve() not in taken:
                taken.add(video.resolve())
                relative = video.relative_to(given) if given.is_dir() else Path(video.name)
                single.append(Job(relative.with_suffix("").as_posix(), (video,)))
    return named + _with_distinct_names(single, named)


def _named_job(name: str, *files: str) -> Job:
    if not files or name[:1] in "." or Path(name).name != name or Path(name).suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(f"--case takes a plain name and then the case's files in order, not {[name, *files]}")
    if len({Path(file).resolve() for file in files}) < len(files):
        raise InputError(f"--case {name} names one file twice")
    return Job(name, tuple(map(Path, files)))


def _with_distinct_names(jobs: list[Job], named: list[Job]) -> list[Job]:
    """Videos that share a name are told apart by their folders and, failing that, by their suffixes."""
    folders = defaultdict(set)
    for job in jobs:
        folders[job.name.casefold()].add(os.path.normpath(job.parts[0].absolute().parent))

    def with_folders(job: Job) -> str:
        if len(rivals := folders[job.name.casefold()]) == 1:
            return job.name
        return Path(os.path.relpath(job.parts[0], os.path.commonpath(list(rivals)))).with_suffix("").as_posix()

    def with_suffix(job: Job) -> str:
        return job.name + job.parts[0].suffix

    def with_hash(job: Job) -> str:
        return f"{job.name}-{job.location()[:8]}"

    for rename in (with_folders, with_suffix, with_hash):
        counts = Counter(job.name.casefold() for job in jobs + named)
        jobs = [job._replace(name=rename(job)) if counts[job.name.casefold()] > 1 else job for job in jobs]
    return jobs
