"""Features as files, to train on elsewhere, or with temporal models of one's own."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ... import progress
from ...cases.case import Case
from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import LabelledCase
from ...errors import counted
from ...migrations.features import owner_in_release_0_2
from ...records import Record
from ...records.splits import labelled_case
from ...runtime.feature_store import Features
from ...runtime.stored_encoder import StoredEncoder
from ...runtime.workers import CaseProgress, Workers, size_of
from ...storage.identity import sample_of, sampled_identity
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED
from .failures import Failures

FORMAT_VERSION = 1
SUFFIX = ".safetensors"


def write_features(
    cases: Sequence[Case],
    encoder: StoredEncoder,
    output: Path,
    records: Mapping[str, Record],
    stray_errors: Sequence[Exception] = (),
) -> int:
    """Write a file for each case, with the labels of its record. Return how many failed, which stop no other.

    Args:
        stray_errors: About label files that could be any case's. They count as failures.
    """
    failures, owners, workers = Failures(), {}, Workers()
    shared = encoder.shared_among(workers)
    with OutputFolder(output) as folder:
        for error in stray_errors:
            failures.add(error)
        for case in cases:
            with failures.caught():
                case.check()
                if (record := records.get(case.name)) and record.problem:
                    raise record.problem.error()
                owners[case] = _claim(folder, case, encoder)
        sizes = {case: size_of(case) for case in owners}
        with progress.task(f"Encoding {counted(len(owners), 'case', 'cases')}", sum(sizes.values())) as advance:
            shares = {case: CaseProgress(size, advance) for case, size in sizes.items()}

            def write(case: Case) -> None:
                features, record = shared.features(case, shares[case], workers.cores_each), records.get(case.name)
                labels = labelled_case(record) if record and record.vouched else None
                with folder.writing(owners[case]) as draft:
                    (draft / case.name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / (case.name + SUFFIX)).write_bytes(_as_safetensors(case, features, encoder, labels))

            with closing(workers.each(write, list(owners))) as ended:
                for case, future in ended:
                    with failures.caught():
                        future.result()
                        progress.say(f"Wrote {folder.path / case.name}{SUFFIX}")
                    shares[case].complete()
    return len(failures.errors)


def holds_features_of(output: Path, encoder: StoredEncoder) -> bool:
    return any(_is_from(_metadata(path), encoder) for path in output.rglob(f"*{SUFFIX}"))


def _claim(folder: OutputFolder, case: Case, encoder: StoredEncoder) -> str:
    """The owner key of the case's file, which may be replaced."""
    name, sample = case.name + SUFFIX, sampled_identity(case.files)
    owner = f"{sample}-features-{encoder.identity}"
    if folder.owner_of(name) is None:  # The folder may have been copied without its ledger.
        about = _metadata(folder.path / name)
        if _is_from(about, encoder) and sample_of(about.get("recording", "")) == sample:
            folder.adopt([name], owner)
    elif folder.owns(name, owner_in_release_0_2(sample, encoder.identity)):
        folder.adopt([name], owner)
    folder.check([name], owner)
    return owner


def _metadata(path: Path) -> dict[str, str]:
    with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
        return file.metadata() or {}
    return {}


def _is_from(about: Mapping[str, str], encoder: StoredEncoder) -> bool:
    return about.get("encoder") == encoder.identity_in(about.get("dtype", "float32"))


def _as_safetensors(case: Case, features: Features, encoder: StoredEncoder, labels: LabelledCase | None) -> bytes:
    seconds = np.arange(0, features.seconds, encoder.predictor.settings.step_seconds)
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
        "file_samples": json.dumps(case.file_samples()),
        "incomplete": json.dumps(features.facts.is_incomplete),
    }
    if labels:
        truth = labels.annotation.timeline
        ids = np.pad(truth.phase_ids, (0, max(features.seconds - len(truth), 0)), constant_values=UNLABELLED)
        arrays["labels"] = np.where(has_picture, ids[seconds], UNLABELLED).astype(np.int64)
        about["phases"] = json.dumps(truth.phase_names, ensure_ascii=False)
        about["unknown_phases"] = json.dumps(labels.unknown_phases, ensure_ascii=False)
        about["is_testable"] = json.dumps(labels.testing is not None)
    return save(arrays, about)
