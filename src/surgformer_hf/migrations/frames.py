"""Frame stores of format 1. They lay in the cache of `datasets`, and knew a recording by its path, date and sample."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..cases.case import Case
from ..storage.cache import CacheDir
from ..storage.files import digest
from ..storage.identity import sample_hash


def older_stores(case: Case, shape: Sequence[int], crop_margin: bool, cache_dir: CacheDir) -> Iterator[Path]:
    """Yield where the recording's store would be. Once the caller has had it, it is deleted, with earlier states'."""
    from ..cases.pictures import PictureFolder

    for root in _roots(cache_dir):
        if not (family := root / "frames" / _family(case.files, shape, crop_margin)).is_dir():
            continue
        if case.is_pictures and isinstance(pictures := case.open(), PictureFolder):
            yield family / pictures.state
        else:
            yield family / digest(
                *(fact for part in case.files for fact in (sample_hash(part), part.stat().st_mtime_ns))
            )
        shutil.rmtree(family, ignore_errors=True)
        with suppress(OSError):
            family.with_suffix(".lock").unlink()


def older_entries(spellings: Sequence[Sequence[Path]], cache_dir: CacheDir) -> Iterator[Path]:
    """Yield the stores of a recording whose files had any of those paths, and all rows, which may name it."""
    for root in _roots(cache_dir):
        for index in sorted(root.glob("frames/*/*/index.json")):
            with suppress(OSError, ValueError, LookupError):
                shape, family = json.loads(index.read_bytes())["shape"], index.parents[1]
                if family.name in (_family(files, shape, cut) for files in spellings for cut in (False, True)):
                    yield family
        yield from sorted(root.glob("rows/*"))


def tidy_older_caches(cache_dir: CacheDir = None) -> None:
    """Delete the rows that earlier releases kept, and close their open cache to others until it has been emptied."""
    in_datasets, *named = _roots(cache_dir)
    for root in (in_datasets, *named):
        shutil.rmtree(root / "rows" / "surgical_clips", ignore_errors=True)
        with suppress(OSError):
            for lock in root.glob("rows/*.lock"):
                lock.unlink()
    with suppress(OSError):
        in_datasets.chmod(0o700)
        for folder in (*in_datasets.iterdir(), in_datasets):
            folder.rmdir()


def _roots(cache_dir: CacheDir) -> list[Path]:
    from datasets import config  # It takes a second to import.

    return [Path(config.HF_DATASETS_CACHE) / "surgformer", *([Path(cache_dir).expanduser()] if cache_dir else [])]


def _family(files: Sequence[Path], shape: Sequence[int], crop_margin: bool) -> str:
    return digest(*(path.resolve() for path in files), shape, crop_margin, 1)
