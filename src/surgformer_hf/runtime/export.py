"""A checkpoint as a folder that runs without torch."""

import shutil
from dataclasses import replace
from pathlib import Path

from ..checkpoints.model_files import find_file, require_model
from ..checkpoints.provenance import FILE_NAME as PROVENANCE_FILE
from ..errors import InputError
from ..outside import TAUGHT_FILE
from ..storage.files import digest
from ..storage.output_folder import OutputFolder
from .backends import require_conversion
from .loading import load_parts
from .manifest import HEAD_FILE, MANIFEST_FILE, StoredNetwork, is_export, write_manifest

# The licences, and what the model was taught of the outside of the body, go where the weights go.
_CARRIED = (PROVENANCE_FILE, TAUGHT_FILE)


def export_model(
    name: str,
    output: Path,
    backend: str,
    int8: bool = False,
    num_frames: int | None = None,
    trust_remote_code: bool = False,
) -> float:
    """Return the distance of the exported network's outputs from torch's, as a share of their length."""
    require_model(name)
    if is_export(Path(name)):
        raise InputError("is exported already; name the checkpoint that it was made from", name)
    if (output / "config.json").exists():
        raise InputError("holds a checkpoint; an export needs a folder of its own", output)
    require_conversion(backend)

    with OutputFolder(output) as folder:
        parts = load_parts(name, num_frames, trust_remote_code=trust_remote_code)
        manifest = parts.manifest
        owner = digest(manifest.identify(), manifest.settings.num_frames, backend, int8)
        folder.check([MANIFEST_FILE, HEAD_FILE, *_CARRIED, *(p.name for p in output.glob("model.*"))], owner)
        if int8:  # Each back end rounds in its own way, so their results must not pass for each other's.
            network_fingerprint = digest(manifest.identify_network(), backend, "int8")
            manifest = replace(manifest, identify=lambda: owner, identify_network=lambda: network_fingerprint)

        with folder.writing(owner) as draft:
            distance = parts.convert(backend, draft, int8)
            write_manifest(draft, manifest, StoredNetwork.of(draft, backend, int8))
            for file in _CARRIED:
                if found := find_file(name, file):
                    shutil.copyfile(found, draft / file)
    return distance
