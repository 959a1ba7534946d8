"""Uploading a checkpoint or the metric. Only files named here leave the machine."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi

from .. import METRIC_PATH
from ..errors import InputError, MissingInputError
from ..model.hub_defaults import create_repo
from ..outside import TAUGHT_FILE
from . import provenance as provenance_file
from .model_card import card_for_folder
from .model_files import read_settings, require_model
from .remote_code import code_to_publish

CHECKPOINT_FILES = ("config.json", "model.safetensors", "video_preprocessor_config.json")
_METRIC_FILES = ("surgical_phase.py", "frame_scores.py", "segment_scores.py", "protocols.py")

_SPACE_CARD = """\
---
title: Surgical phase metric
sdk: static
license: apache-2.0
tags: [evaluate, metric]
---

Strict and relaxed accuracy, precision, recall, Jaccard and F1 for surgical phase recognition, from surgformer-hf.

```python
evaluate.load("{repo_id}").compute(predictions=ids, references=true_ids, video_ids=names)
```
"""


def push_checkpoint(
    folder: Path, repo_id: str, public: bool = False, license: str | None = None, token: str | None = None
) -> str:
    """Upload the weights, the processor, the code and a fresh card, in one commit, and return the repo's address."""
    for name in CHECKPOINT_FILES:
        if not (folder / name).is_file():
            raise MissingInputError(f"has no {name}, so it is not a whole Surgformer checkpoint", folder)
    require_model(str(folder))
    code = code_to_publish(folder)
    provenance = provenance_file.load_provenance(folder)
    provenance = replace(provenance, license=license or provenance.license)
    if public:
        provenance = provenance.without_cases()

    files: dict[str, Path | bytes] = {name: folder / name for name in CHECKPOINT_FILES}
    files |= code
    if (folder / TAUGHT_FILE).is_file():
        files[TAUGHT_FILE] = folder / TAUGHT_FILE
    files["config.json"] = json.dumps(_without_paths(read_settings(str(folder), "config.json")), indent=2).encode()
    files[provenance_file.FILE_NAME] = json.dumps(provenance.to_json(), indent=2).encode()
    files["README.md"] = card_for_folder(folder, repo_id, provenance).encode()
    return _upload(HfApi(token=token), repo_id, "model", files, public)


def push_metric(repo_id: str, public: bool = False) -> str:
    files: dict[str, Path | bytes] = {name: Path(METRIC_PATH).with_name(name) for name in _METRIC_FILES}
    # `evaluate.load` looks for a script named after the Space.
    files[f"{repo_id.rpartition('/')[2]}.py"] = files.pop("surgical_phase.py")
    files["README.md"] = _SPACE_CARD.format(repo_id=repo_id).encode()
    files["index.html"] = b"<!doctype html><p>A metric for <code>evaluate.load</code>; see README.md.</p>\n"
    return _upload(HfApi(), repo_id, "space", files, public)


def open_repo(api: HfApi, repo_id: str, repo_type: str, public: bool) -> str:
    """Create the repo unless it exists, and return its full name. One that is not as `public` says is refused."""
    consent = "--public (in training, --hub_private_repo false)"
    repo_id = create_repo(api, repo_id, repo_type, public, consent)
    if public and api.repo_info(repo_id, repo_type=repo_type).private:
        raise InputError(
            "exists and is private. Made public, its history would show the hashes of the training recordings; "
            f"name a new repo, or leave out {consent}",
            repo_id,
        )
    return repo_id


def _without_paths(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _without_paths(value) for key, value in settings.items() if key != "_name_or_path"}


def _upload(api: HfApi, repo_id: str, repo_type: str, files: dict[str, Path | bytes], public: bool) -> str:
    repo_id = open_repo(api, repo_id, repo_type, public)
    operations = [CommitOperationAdd(name, content) for name, content in sorted(files.items())]
    api.create_commit(repo_id, operations, commit_message="Upload with surgformer-hf", repo_type=repo_type)
    return f"{api.endpoint}/{'spaces/' if repo_type == 'space' else ''}{repo_id}"
