"""Where our classes load, save and upload otherwise than transformers' do. List these before its base classes."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from .input_error import InputError

_LOCATING_OPTIONS = ("revision", "subfolder", "cache_dir", "local_files_only")


class PrivateUploads:
    """What was made from patients' recordings goes to a private repo, unless `private=False` is given."""

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """As transformers', but a new repo is private, and a public one is refused, unless `private=False`."""
        return super().push_to_hub(repo_id, **_private_by_default(repo_id, options))  # type: ignore[misc]

    def save_pretrained(self, save_directory: str | os.PathLike[str], *arguments: Any, **options: Any) -> Any:
        """As transformers'. With `push_to_hub=True`, the repo is private as in `push_to_hub`."""
        if options.get("push_to_hub"):
            options.setdefault("repo_id", Path(save_directory).name)
            options = _private_by_default(options["repo_id"], options)
        return super().save_pretrained(os.fspath(save_directory), *arguments, **options)  # type: ignore[misc]


class ModelDefaults(PrivateUploads):
    """A model remembers which version of its repo it came from, and colleagues can read the weights that it saves."""

    loaded_with: Mapping[str, Any] = {}
    """The arguments of `from_pretrained` that, with `name_or_path`, find the processor that belongs to the weights."""

    @classmethod
    def from_pretrained(cls, *arguments: Any, **options: Any) -> Any:
        loaded = super().from_pretrained(*arguments, **options)  # type: ignore[misc]
        model = loaded[0] if options.get("output_loading_info") else loaded
        model.loaded_with = {name: options[name] for name in _LOCATING_OPTIONS if name in options}
        return loaded

    def save_pretrained(self, save_directory: str | os.PathLike[str], *arguments: Any, **options: Any) -> None:
        """As transformers', but the weights' permissions follow the umask, which safetensors ignores."""
        super().save_pretrained(save_directory, *arguments, **options)
        for weights in Path(save_directory).glob("*model*.safetensors"):
            with suppress(OSError):  # Network drives may have no permissions to set.
                shutil.copymode(next(weights.parent.glob("*config.json"), weights), weights)


def create_repo(api: HfApi, repo_id: str, repo_type: str, public: bool, consent: str) -> str:
    """Create the repo unless it exists, and return its full name. `consent` says how to ask for a public one."""
    sdk = "static" if repo_type == "space" else None
    repo_id = api.create_repo(repo_id, repo_type=repo_type, private=not public, exist_ok=True, space_sdk=sdk).repo_id
    # Creating leaves an existing public repo public.
    if not public and not api.repo_info(repo_id, repo_type=repo_type).private:
        raise InputError(f"exists and is public; to upload there, give {consent}", repo_id)
    return repo_id


def _private_by_default(repo_id: str, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("private") is False:
        return options
    create_repo(HfApi(token=options.get("token")), repo_id, "model", public=False, consent="private=False")
    return options | {"private": True}
