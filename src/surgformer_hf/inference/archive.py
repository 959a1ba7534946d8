"""Which cases a run of `predict` covers, what each one's outputs are called, and which are finished."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..files import VIDEO_SUFFIXES, content_digest, digest, visible_files
from ..reporting.exports import SUMMARY_NAME, read_record


class Job(NamedTuple):
    name: str
    """The outputs' path below the output folder, without a suffix."""
    parts: tuple[Path, ...]

    def source(self) -> dict[str, Any]:
        """What a result keeps of its recording. The folder is only hashed, as its name may identify a patient."""
        return {
            "files": [part.name for part in self.parts],
            "location": digest([part.resolve() for part in self.parts]),
            "content": digest([content_digest(part) for part in self.parts]),
        }


def plan_jobs(inputs: Sequence[Path], cases: Sequence[Sequence[str]], output_dir: Path) -> list[Job]:
    """A job for each `(name, file, ...)` case, and for each other video in the inputs. No two share a name."""
    named = []
    for name, *files in cases:
        if not files or name.startswith(".") or Path(name).name != name or Path(name).suffix.lower() in VIDEO_SUFFIXES:
            raise ValueError(f"--case takes a plain name and then the case's files in order, not {[name, *files]}")
        named.append(Job(name, tuple(map(Path, files))))
    if len({job.name.casefold() for job in named}) < len(named):
        raise ValueError("each --case needs a name of its own")

    taken = {part.resolve() for job in named for part in job.parts}
    single = []
    for given in inputs:
        videos = visible_files(given, VIDEO_SUFFIXES) if given.is_dir() else [given]
        if not videos:
            raise ValueError(f"{given}: holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})")
        for video in videos:
            if video.resolve() not in taken:
                taken.add(video.resolve())
                relative = video.relative_to(given) if given.is_dir() else Path(video.name)
                single.append(Job(relative.with_suffix("").as_posix(), (video,)))
    return [_apart_from_earlier_runs(job, output_dir) for job in named + _with_distinct_names(single, named)]


def is_finished(job: Job, output_dir: Path, about: Mapping[str, Any]) -> bool:
    """The JSON is written last, so one that matches vouches for the files that it lists."""
    record = read_record(output_dir / f"{job.name}.json")
    return (
        record is not None
        and record.get("source", {}).get("content") == about["source"]["content"]
        and record["model"].get("fingerprint") == about["model"]["fingerprint"]
        and record["settings"] == about["settings"]
        and all((output_dir / f"{job.name}{suffix}").is_file() for suffix in record["outputs"])
    )


def finished_records(output_dir: Path) -> dict[str, dict[str, Any]]:
    paths = visible_files(output_dir, frozenset({".json"}))
    records = {path.relative_to(output_dir).with_suffix("").as_posix(): read_record(path) for path in paths}
    return {name: record for name, record in records.items() if record and record["settings"] is not None}


def _with_distinct_names(jobs: list[Job], named: list[Job]) -> list[Job]:
    """Videos that share a name are told apart by their folders and, failing that, by their suffixes."""

    def clashing(candidates: list[Job]) -> list[bool]:
        counts = Counter(job.name.casefold() for job in candidates + named)
        return [counts[job.name.casefold()] > 1 for job in candidates]

    def with_folders(job: Job) -> Job:
        rivals = [other.parts[0].absolute().parent for other in jobs if other.name.casefold() == job.name.casefold()]
        if len(set(rivals)) == 1:
            return job
        below = Path(os.path.relpath(job.parts[0], os.path.commonpath([os.path.normpath(path) for path in rivals])))
        return job._replace(name=below.with_suffix("").as_posix())

    for rename in (with_folders, lambda job: job._replace(name=job.name + job.parts[0].suffix), _with_hash):
        jobs = [rename(job) if clashes else job for job, clashes in zip(jobs, clashing(jobs), strict=True)]
    return jobs


def _apart_from_earlier_runs(job: Job, output_dir: Path) -> Job:
    """Step aside from the summary, from another recording's results, and from files that are not ours."""
    record_path = output_dir / f"{job.name}.json"
    if job.name.casefold() == PurePosixPath(SUMMARY_NAME).stem:
        return _with_hash(job)
    if not (record_path.exists() and all(part.is_file() for part in job.parts)):
        return job
    earlier, source = (read_record(record_path) or {}).get("source", {}), job.source()
    is_same = any(earlier.get(key) == source[key] for key in ("location", "content"))
    return job if is_same else _with_hash(job)


def _with_hash(job: Job) -> Job:
    return job._replace(name=f"{job.name}-{digest([part.resolve() for part in job.parts])[:8]}")
