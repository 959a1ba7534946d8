import errno
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from surgformer_hf.storage import cache as cache_module
from surgformer_hf.storage.cache import Cache


def write_weights(draft):
    (draft / "weights").write_bytes(b"12345678")


@pytest.mark.parametrize(
    "damage", [lambda file: file.write_bytes(b"12\0\0\0678"), Path.unlink, lambda file: file.with_name("more").touch()]
)
def test_a_damaged_entry_is_not_found_and_is_made_again(tmp_path, damage):
    cache = Cache("encoders", tmp_path)
    damage(cache.add("key", write_weights) / "weights")
    assert cache.find("key") is None
    assert (cache.add("key", write_weights) / "weights").read_bytes() == b"12345678"
    assert cache.find("key")


def test_of_those_who_ask_at_once_one_writes(tmp_path):
    writers = []

    def add(number):
        return Cache("converted", tmp_path).add("key", lambda _: (time.sleep(0.05), writers.append(number)))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(add, range(4)))) == len(writers) == 1


def test_the_entries_that_were_used_last_are_kept(tmp_path):
    cache = Cache("converted", tmp_path)
    for key in "abcdae":
        if not cache.find(key):
            cache.add(key, write_weights)
        time.sleep(0.02)
    assert [key for key in "abcde" if cache.find(key)] == list("acde")


@pytest.fixture
def icacls(monkeypatch):
    """The calls that Windows' tool for access lists would get. Its `status` is what it answers."""

    class Calls(list):
        status = 0

    def run(command, **_):
        calls.append(list(map(str, command)))
        return subprocess.CompletedProcess(command, calls.status)

    calls = Calls()
    monkeypatch.setattr(cache_module, "_IS_WINDOWS", True)
    monkeypatch.setattr(subprocess, "run", run)
    return calls


def test_on_windows_a_cache_gets_an_access_list_of_its_own_once(icacls, tmp_path, monkeypatch):
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "cache"))
    for kind in ("frames", "features", "frames"):
        Cache(kind)
    [(tool, folder, *changes)] = icacls
    assert (Path(tool).name, folder) == ("icacls.exe", str(tmp_path / "cache"))
    owner_system_and_administrators = [f"*S-1-{account}:(OI)(CI)F" for account in ("3-4", "5-18", "5-32-544")]
    assert changes == ["/inheritance:r", "/grant:r", *owner_system_and_administrators]


def test_on_windows_a_teams_cache_is_left_open_and_a_drive_without_access_lists_is_named(icacls, tmp_path):
    Cache("frames", tmp_path)
    assert not icacls
    icacls.status = 1
    with pytest.warns(match="cannot keep other users out"):
        Cache("frames", tmp_path / "new")


def test_a_read_only_share_is_asked_once_for_a_scratch_folder(tmp_path, monkeypatch):
    """On Windows, `tempfile` takes each refusal for a name that is in use, and tries billions of others."""
    cache, asked, mkdir = Cache("rows", tmp_path), [], tempfile._os.mkdir

    def refuse_in_the_cache(path, *arguments, **keywords):
        if Path(path).parent != cache.folder:
            return mkdir(path, *arguments, **keywords)
        asked.append(path)
        raise FileExistsError(errno.EEXIST, "as tempfile takes it") if len(asked) < 9 else KeyboardInterrupt

    monkeypatch.setattr("os.mkdir", refuse_in_the_cache)
    with cache.scratch() as scratch:
        (scratch / "rows").touch()
    assert (len(asked), scratch.exists()) == (1, False)
