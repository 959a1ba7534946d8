"""Finding the checkpoint that a killed run goes on from."""

import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ..files import read_versioned_json, write_json

FORMAT_VERSION = 1


def last_whole_checkpoint(output_dir: Path) -> Path | None:
    numbered = {int(step): path for path in output_dir.glob("checkpoint-*") if (step := path.name[11:]).isdecimal()}
    for _, folder in sorted(numbered.items(), reverse=True):
        if _is_whole(folder):
            return folder
        warnings.warn(f"{folder}: is incomplete, and is passed over", stacklevel=2)
    return None


def _is_whole(folder: Path) -> bool:
    """Each of these formats shows when a file stops short."""
    try:
        json.loads((folder / "trainer_state.json").read_bytes())
        json.loads((folder / "config.json").read_bytes())
        safe_open(folder / "model.safetensors", "pt")
    except (OSError, ValueError, SafetensorError):
        return False
    # The random states need not be there, as every step is seeded anew, but the Trainer loads those that are.
    archives = [folder / "optimizer.pt", folder / "scheduler.pt", *folder.glob("rng_state*.pth")]
    return all(zipfile.is_zipfile(path) for path in archives)


def check_same_run(output_dir: Path, settings: dict[str, Any]) -> None:
    """Refuse to go on from the checkpoints of a run with other settings."""
    path = output_dir / "run_settings.json"
    earlier = read_versioned_json(path, FORMAT_VERSION)["settings"] if path.exists() else settings
    if changed := [key for key in settings if earlier.get(key, settings[key]) != settings[key]]:
        raise ValueError(
            f"{output_dir}: holds a run with other settings ({', '.join(changed)}); choose another --output_dir, "
            "or name a checkpoint with --resume_from_checkpoint to go on regardless"
        )


def record_run(output_dir: Path, settings: dict[str, Any]) -> None:
    write_json(output_dir / "run_settings.json", {"format_version": FORMAT_VERSION, "settings": settings})
