"""The files of a model that is named by its folder or by its repo on the Hub.

huggingface_hub is imported only for a repo, so that work on a folder starts quickly.
"""

import json
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import InputError, MissingInputError, hide_passwords

_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "adapter_model.safetensors")
_SECONDS_TO_WAIT_FOR_THE_HUB = 2


def require_model(name: str) -> None:
    """Refuse what cannot be a model's name, and a model whose weights are not the whole of it."""
    path = Path(name)
    if re.match(r"https?://", name, re.IGNORECASE):
        raise MissingInputError("is a web address; download the file, and name that", hide_passwords(name))
    # Sent to the Hub as a repo's name, a mistyped path could give away a patient's.
    if not path.exists() and (not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or path.parent.is_dir()):
        raise MissingInputError("no such file or folder (a model on the Hub is named OWNER/NAME)", name)
    if find_file(name, "adapter_config.json"):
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
    """None if the model has no such file or, with the Hub out of reach, if it was never downloaded."""
    if Path(model).exists():
        return path if (path := Path(model, filename)).is_file() else None

    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError

    try:
        return Path(hf_hub_download(model, filename, local_files_only=is_cache_only(model)))
    except EntryNotFoundError:
        return None
    except GatedRepoError as error:
        cause = f"is gated: accept its terms at https://huggingface.co/{model}, and log in with `hf auth login`"
        raise InputError(cause, model) from error
    except HfHubHTTPError as error:
        status = error.response.status_code
        raise MissingInputError(f"is no folder, and the Hub does not give it out (HTTP {status})", model) from error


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
    if (path := find_file(model, filename)) is None:
        return None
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
    if find_file(model, "preprocessor_config.json") or find_file(model, "processor_config.json"):
        from transformers import ImageProcessingMixin

        try:
            stated |= ImageProcessingMixin.get_image_processor_dict(model, local_files_only=is_cache_only(model))[0]
        except OSError as error:
            raise InputError("its image processor's settings are damaged or incomplete", model) from error
    if stated.get("do_normalize") is False:
        stated = {"image_mean": 0, "image_std": 1}
    values = {key: stated[key] for key in ("image_mean", "image_std") if stated[key] is not None}
    return {key: value if isinstance(value, list) else [value] * 3 for key, value in values.items()}


@cache
def _is_cached_and_out_of_reach(repo_id: str) -> bool:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    cached = [name for name in _WEIGHT_FILES if isinstance(try_to_load_from_cache(repo_id, name), str)]
    if not cached:
        return False
    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):  # Whatever fails, from the proxy to the login, the download is still there.
            get_hf_file_metadata(hf_hub_url(repo_id, cached[0]), timeout=_SECONDS_TO_WAIT_FOR_THE_HUB)
            answered.set()

    # In a thread, as no timeout covers looking up the Hub's address.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_SECONDS_TO_WAIT_FOR_THE_HUB)
    return not answered.is_set()
