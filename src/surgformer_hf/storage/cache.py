"""Where to keep what can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """It may not exist yet, and may be deleted between runs."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("SURGFORMER_CACHE") or caches / "surgformer-hf").expanduser()
