"""The files of a model that is named by its folder or by its repo on the Hub.

huggingface_hub is imported only for a repo, so that work on a folder starts quickly.
"""

import json
import re
import threading
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import InputError, MissingInputError, hide_passwords

_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "adapter_model.safetensors")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_VIDEO_PROCESSOR_FILE = "video_preprocessor_config.json"
# The Hub is soon given up for a model that is downloaded already, and later for a file that the run cannot do without.
_SECONDS_TO_WAIT_FOR_THE_HUB, _SECONDS_TO_WAIT_FOR_A_FILE = 2, 20


def require_model(name: str) -> None:
    """Refuse what cannot be a model's name, and a model whose weights are not the whole of it."""
    path = Path(name)
    if re.match(r"https?://", name, re.IGNORECASE):
        raise MissingInputError("is a web address; download the file, and name that", hide_passwords(name))
    # Sent to the Hub as a repo's name, a mistyped path could give away a patient's.
    if not path.exists() and (not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or path.parent.is_dir()):
        raise MissingInputError("no such file or folder (a model on the Hub is named OWNER/NAME)", name)
    if find_optional_file(name, "adapter_config.json"):
        raise InputError(
            "holds a LoRA or other adapter that is not merged into its weights; "
            "merge it with peft's merge_and_unload(), and save the result in a new folder",
            name,
        )


def is_cache_only(model: str) -> bool:
    """Whether it is a downloaded model whose Hub does not answer. Pass this on as `local_files_only`.

    Otherwise the libraries wait for the Hub once for each file, and try again and again for each that the repo lacks.
    """
    return not Path(model).exists() and _is_cached_and_out_of_reach(model)


def find_file(model: str, filename: str) -> Path | None:
    """The path of one of the model's files, or None if the model is known to have no such file.

    The checks for leaks and licences rest on these files. So if the Hub fails and its cache cannot tell, this raises.
    """
    if Path(model).exists():
        return path if (path := Path(model, filename)).is_file() else None
    is_known, cached = _look_in_cache(model, filename)
    if is_known and is_cache_only(model):
        return cached
    try:
        return _download(model, filename)
    except _OutageError as outage:
        if is_known:
            return cached
        raise MissingInputError(
            f"cannot be fetched, as the Hub {outage}, and no earlier download shows what its {filename} says. Try "
            f"again later, or run `hf download {model} --local-dir FOLDER` where the Hub answers, and name that folder",
            model,
        ) from outage


def find_optional_file(model: str, filename: str) -> Path | None:
    """As `find_file`, for a file that no leak or licence rests on: a model that is downloaded needs no Hub for it."""
    return _look_in_cache(model, filename)[1] if is_cache_only(model) else find_file(model, filename)


def card_licenses(model: str) -> list[str]:
    """All that its card names. One that the Hub has no name for goes by its own, or else by "other"."""
    if (path := find_file(model, "README.md")) is None:
        return []

    from huggingface_hub import metadata_load

    card = metadata_load(path) or {}
    named = card.get("license") or []
    names = named if isinstance(named, list) else [named]
    return [str(card.get("license_name") or name if name == "other" else name).lower() for name in names]


def read_settings(model: str, filename: str) -> dict[str, Any] | None:
    """One of the model's JSON files, if it has it."""
    path = find_file(model, filename)
    return _settings_in(path) if path else None


def _settings_in(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"not valid JSON ({error})", path) from error
    if not isinstance(content, dict):
        raise InputError("does not hold a model's settings", path)
    return content


def stated_normalization(model: str) -> dict[str, list[float]]:
    """The `image_mean` and `image_std` that a backbone's weights were made for, where its files say so."""
    config = read_settings(model, "config.json") or {}
    timm = config.get("pretrained_cfg", config)
    stated = {"image_mean": timm.get("mean"), "image_std": timm.get("std")}
    if files := [path for name in _PROCESSOR_FILES if (path := find_file(model, name))]:
        from transformers import ImageProcessingMixin

        try:
            stated |= ImageProcessingMixin.get_image_processor_dict(files[0].parent)[0]
        except OSError as error:
            raise InputError("its image processor's settings are damaged or incomplete", model) from error
    stated |= video_processor_settings(model)
    if stated.get("do_normalize") is False:
        stated |= {"image_mean": 0, "image_std": 1}
    values = {key: stated[key] for key in ("image_mean", "image_std") if stated[key] is not None}
    values = {key: value if isinstance(value, list) else [value] * 3 for key, value in values.items()}
    if stated.get("offset") is True and len(values) == 2:  # ViViT first takes grey levels to between -1 and 1.
        full_scale = 255 * stated.get("rescale_factor", 1 / 127.5)
        values["image_mean"] = [(mean + 1) / full_scale for mean in values["image_mean"]]
        values["image_std"] = [std / full_scale for std in values["image_std"]]
    return values


def video_processor_settings(model: str) -> dict[str, Any]:
    """Empty for a model that has none. One that was downloaded without them needs no Hub to say so again."""
    path = find_optional_file(model, _VIDEO_PROCESSOR_FILE)
    return _settings_in(path) if path else {}


class _OutageError(Exception):
    """What the Hub did instead of answering."""


def _download(repo_id: str, filename: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import (
        GatedRepoError,
        HTTPError,
        LocalEntryNotFoundError,
        RemoteEntryNotFoundError,
        RepositoryNotFoundError,
    )

    # Asked first, since the library would try a failing Hub again and again, for minutes.
    failure = _ask_hub(repo_id, filename, _SECONDS_TO_WAIT_FOR_A_FILE)
    if isinstance(failure, GatedRepoError):
        cause = f"is gated: accept its terms at https://huggingface.co/{repo_id}, and log in with `hf auth login`"
        raise InputError(cause, repo_id) from failure
    if isinstance(failure, RepositoryNotFoundError):
        raise MissingInputError(f"is no folder, and the Hub does not give it out (HTTP {_status(failure)})", repo_id)
    if isinstance(failure, RemoteEntryNotFoundError):
        with suppress(HTTPError, OSError):  # This makes the Hub's cache remember the absence.
            hf_hub_download(repo_id, filename)
    if failure:
        if _status(failure) == HTTPStatus.NOT_FOUND:
            return None
        raise _OutageError(f"answers HTTP {_status(failure)}" if _status(failure) else "is out of reach") from failure
    try:
        return Path(hf_hub_download(repo_id, filename))
    except (HTTPError, LocalEntryNotFoundError) as error:
        raise _OutageError("broke off the download") from error


def _look_in_cache(repo_id: str, filename: str) -> tuple[bool, Path | None]:
    """Whether the Hub's cache holds the file or shows that the repo lacks it; and the file."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo_id, filename)
    if isinstance(found, str):
        return True, Path(found)
    was_found_absent = found is not None
    listing = _cached_listing(repo_id)
    return was_found_absent or (listing is not None and filename not in listing), None


def _cached_listing(repo_id: str) -> list[str] | None:
    """The names of the repo's files, if it was downloaded as a whole."""
    import huggingface_hub

    if hasattr(huggingface_hub, "get_cached_repo_tree"):
        with suppress(huggingface_hub.errors.CachedRepoTreeNotFoundError):
            return [file.path for file in huggingface_hub.get_cached_repo_tree(repo_id)]
    # Earlier versions of the library keep no listing. A card shows a whole download, as loading a model fetches none.
    card = huggingface_hub.try_to_load_from_cache(repo_id, "README.md")
    if huggingface_hub.is_offline_mode() and isinstance(card, str):
        return [path.name for path in Path(card).parent.iterdir()]
    return None


@cache
def _is_cached_and_out_of_reach(repo_id: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    cached = [name for name in _WEIGHT_FILES if isinstance(try_to_load_from_cache(repo_id, name), str)]
    return bool(cached) and _ask_hub(repo_id, cached[0], _SECONDS_TO_WAIT_FOR_THE_HUB) is not None


def _ask_hub(repo_id: str, filename: str, seconds: float) -> Exception | None:
    """None if the Hub says within that time that it has the file, and otherwise what went wrong."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answers: SimpleQueue[Exception | None] = SimpleQueue()

    def ask() -> None:
        try:
            get_hf_file_metadata(hf_hub_url(repo_id, filename), timeout=seconds)
        except Exception as error:  # Failures, from the proxy to the login, share no class.
            answers.put(error)
        else:
            answers.put(None)

    threading.Thread(target=ask, daemon=True).start()  # No timeout covers looking up the Hub's address.
    try:
        return answers.get(timeout=seconds)
    except Empty:
        return TimeoutError()


def _status(failure: Exception) -> int | None:
    return getattr(getattr(failure, "response", None), "status_code", None)
