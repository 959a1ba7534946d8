"""The one place for what can be made again. It holds patients' frames, so only its owner may enter it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

Kind = Literal["converted", "encoders", "features", "frames", "manifests", "recordings", "rows"]
_OWNER_ONLY = 0o700


def cache_folder(kind: Kind, cache_dir: str | os.PathLike[str] | None = None) -> Path:
    """The folder for one kind of entry. It is made if that is possible, since a read-only cache is still of use.

    A `cache_dir` that exists keeps its mode, so that a team can share one.
    """
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    root = Path(cache_dir or os.environ.get("SURGFORMER_CACHE") or caches / "surgformer-hf").expanduser()
    with suppress(OSError):
        root.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
        (root / kind).mkdir(exist_ok=True)
        if not cache_dir:
            # The variable may name a folder that is not ours alone, such as /tmp.
            is_ours = all(entry.name in get_args(Kind) for entry in root.iterdir())
            if (private := root if is_ours else root / kind).stat().st_mode & 0o077:
                private.chmod(_OWNER_ONLY)
    return root / kind
