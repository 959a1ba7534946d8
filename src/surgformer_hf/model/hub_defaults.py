"""Where our classes load, save and upload otherwise than transformers' do. List these before its base classes."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from .input_error import InputError
from .named_class import AUTO_CLASS, custom_model_class, import_class, reference_to, require_consent

_LOCATING_OPTIONS = ("revision", "subfolder", "cache_dir", "local_files_only", "token")


class _LocatingOptions(dict[str, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        """A model that is pickled or copied takes no token along."""
        return dict, ({name: value for name, value in self.items() if name != "token"},)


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
    """A model loads as the class that saved it, remembers where from, and saves weights that colleagues can read."""

    config: Any
    _auto_class: str | None

    loaded_with: Mapping[str, Any] = {}
    """The arguments of `from_pretrained` that, with `name_or_path`, find the processor that belongs to the weights."""

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *arguments: Any, **options: Any) -> Any:
        """As transformers'. The Auto classes always come here, so a derived class is looked for on their behalf."""
        name = pretrained_model_name_or_path
        where = _LocatingOptions({option: options[option] for option in _LOCATING_OPTIONS if option in options})
        named = custom_model_class(options["config"].to_dict()) if options.pop("_from_auto", False) else None
        if named and named.rpartition("--")[2] != reference_to(cls):
            require_consent(named, name, bool(options.get("trust_remote_code")), "trust_remote_code=True")
            derived = import_class(named, name, **where)
            if not isinstance(options["config"], derived.config_class):
                options["config"] = derived.config_class.from_dict(options["config"].to_dict())
            return derived.from_pretrained(name, *arguments, **options)

        loaded = super().from_pretrained(name, *arguments, **options)  # type: ignore[misc]
        (loaded[0] if options.get("output_loading_info") else loaded).loaded_with = where
        return loaded

    def save_pretrained(self, save_directory: str | os.PathLike[str], *arguments: Any, **options: Any) -> None:
        """As transformers', but the weights' permissions follow the umask, which safetensors ignores."""
        if self._auto_class:  # transformers would enter this class under that one name only.
            self.config.auto_map |= dict.fromkeys(("AutoModel", AUTO_CLASS), reference_to(type(self)))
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
