"""Where the caches are."""

from dataclasses import dataclass
from pathlib import Path

from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class CacheSettings(Settings):
    cache_dir: Path | None = setting(None, "Where frames and features are kept, if not in your home.", "DIR", rare=True)
