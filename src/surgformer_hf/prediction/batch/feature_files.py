"""Features as files, for people who train their own temporal models."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from ...cases.jobs import Job
from ...errors import InputError
from ...runtime.stored_encoder import StoredEncoder
from ...storage.files import digest
from ...storage.identity import sampled_identity
from ...storage.output_folder import OutputFolder

FORMAT_VERSION = 1


def write_features(jobs: Sequence[Job], encoder: StoredEncoder, output: Path) -> Iterator[Path | InputError]:
    """Yield each file once it is written, or the reason why it was not. One bad recording stops no other."""
    with OutputFolder(output) as folder:
        ready = []
        for job in jobs:
            try:
                owner = digest(job.source()["content"], encoder.identity)
                folder.check([f"{job.name}.safetensors"], owner)
                ready.append((job, owner))
            except InputError as error:
                yield error
        for job, owner in ready:
            try:
                yield _write(job, encoder, folder, owner)
            except InputError as error:
                yield error


def _write(job: Job, encoder: StoredEncoder, folder: OutputFolder, owner: str) -> Path:
    features, name = encoder.features(job.name, job.parts), f"{job.name}.safetensors"
    times = np.arange(len(features.values), dtype=np.float64) * encoder.predictor.settings.step_seconds
    about = {
        "format_version": str(FORMAT_VERSION),
        "seconds": str(features.seconds),
        "encoder": encoder.identity,
        "recording": sampled_identity(job.parts),
    }
    with folder.writing(owner) as draft:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        save_file({"features": np.array(features.values), "times": times}, draft / name, about)
    return folder.path / name
