"""Features as files, for people who train their own temporal models."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from ... import progress
from ...cases.case import Case, Cases
from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import CaseLabels, LabelSource, read_case_labels
from ...runtime.stored_encoder import StoredEncoder
from ...storage.files import digest
from ...storage.identity import sampled_identity
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED, Timeline
from .failures import Failures

FORMAT_VERSION = 1
SUFFIX = ".safetensors"


def write_features(
    cases: Cases, encoder: StoredEncoder, output: Path, labels: LabelSource | None = None
) -> list[Exception]:
    """A file for each case. One that fails stops no other; the reasons are reported and returned."""
    failures, ready = Failures(), []
    with OutputFolder(output) as folder:
        read = read_case_labels(cases, labels) if labels else CaseLabels({}, {}, [])
        for name in read.problems.keys() - {case.name for case in cases}:
            failures.add(read.problems[name])
        for case in cases:
            with failures.caught():
                case.check()
                if case.name in read.problems:
                    raise read.problems[case.name]
                ready.append((case, _claim(folder, case, encoder)))
        for case, owner in ready:
            with failures.caught():
                annotation = read.annotations.get(case.name)
                content = _as_safetensors(case, encoder, annotation.timeline if annotation else None)
                with folder.writing(owner) as draft:
                    (draft / case.name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / (case.name + SUFFIX)).write_bytes(content)
                progress.say(f"Wrote {folder.path / case.name}{SUFFIX}")
    return failures.errors


def _claim(folder: OutputFolder, case: Case, encoder: StoredEncoder) -> str:
    """The owner key of the case's file, which may be replaced."""
    name, sample = case.name + SUFFIX, sampled_identity(case.files)
    owner = f"{sample}-features-{encoder.identity}"
    if folder.owns(name, digest(sample, encoder.identity)):  # As release 0.2 wrote it.
        folder.adopt([name], owner)
    folder.check([name], owner)
    return owner


def _as_safetensors(case: Case, encoder: StoredEncoder, truth: Timeline | None) -> bytes:
    features, step = encoder.features(case), encoder.predictor.settings.step_seconds
    seconds = np.arange(0, features.seconds, step)
    has_picture = ~seconds_without_picture(features.facts.gaps, features.seconds)[seconds]
    arrays: dict[str, np.ndarray] = {
        "features": features.values,
        "times": seconds.astype(np.float64),
        "has_picture": has_picture,
    }
    about = {
        "format_version": str(FORMAT_VERSION),
        "seconds": str(features.seconds),
        "encoder": encoder.identity_in(features.dtype),
        "dtype": features.dtype,
        "recording": case.identity(),
        "incomplete": json.dumps(features.facts.is_incomplete),
    }
    if truth is not None:
        ids = np.pad(truth.phase_ids, (0, max(features.seconds - len(truth), 0)), constant_values=UNLABELLED)
        arrays["labels"] = np.where(has_picture, ids[seconds], UNLABELLED).astype(np.int64)
        about["phases"] = json.dumps(truth.phase_names, ensure_ascii=False)
    return save(arrays, about)
