import os
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from surgformer_hf.storage import identity
from surgformer_hf.storage.cache import Cache
from surgformer_hf.storage.files import write_text
from surgformer_hf.storage.identity import recording_identity, same_recording, sampled_identity
from tests.support.windows import needs_modes


@pytest.fixture
def recording(tmp_path):
    (path := tmp_path / "folder" / "case.avi").parent.mkdir()
    path.write_bytes(bytes(5 << 20))
    time.sleep(0.05)  # Nothing is remembered of a file that was changed within the last tick.
    return path


def test_a_recording_keeps_its_identity_when_moved_and_loses_it_when_changed(tmp_path):
    for name, text in {"a.mp4": "1", "b.mp4": "2", "frames/1.png": "1", "frames/2.png": "2"}.items():
        write_text(tmp_path / name, text)
    a, b, frames = tmp_path / "a.mp4", tmp_path / "b.mp4", tmp_path / "frames"
    assert recording_identity(shutil.copy(a, tmp_path / "c.avi")) == recording_identity([a])
    copied = shutil.copytree(frames, tmp_path / "copied")
    assert recording_identity(copied) == recording_identity(frames)
    (copied / "2.png").write_text("3")
    assert len({recording_identity(parts) for parts in (a, b, [a, b], [b, a], frames, copied)}) == 6


def test_an_edit_between_the_samples_is_seen_though_size_and_date_stay(recording):
    before, status = recording_identity(recording), recording.stat()
    with recording.open("r+b") as file:
        file.seek(3 << 19)
        file.write(b"edit")
    os.utime(recording, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert same_recording(sampled_identity(recording), before)
    assert not same_recording(recording_identity(recording), before)


def test_a_recording_is_hashed_once_even_if_its_folder_moves_and_nobody_has_to_wait(recording, monkeypatch):
    assert recording_identity(recording, wait=False) == sampled_identity(recording)
    whole = recording_identity(recording)
    moved = recording.parent.rename(recording.parent.with_name("moved")) / recording.name
    monkeypatch.setattr(identity, "_hash_whole", pytest.fail)
    assert recording_identity(moved) == whole
    assert recording_identity(moved, wait=False) == whole


@needs_modes
def test_the_cache_is_private_but_a_named_one_that_exists_keeps_its_mode(tmp_path, monkeypatch):
    for name in ("old", "shared", "home"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o755)
    (tmp_path / "home" / "letters").touch()

    def mode(path):
        return path.stat().st_mode & 0o777

    assert mode(Cache("frames", tmp_path / "shared").folder.parent) == 0o755
    assert mode(Cache("frames", tmp_path / "new").folder.parent) == 0o700
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "old"))
    assert mode(Cache("frames").folder.parent) == 0o700
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "home"))
    assert mode(Cache("frames").folder) == 0o700
    assert mode(tmp_path / "home") == 0o755


@pytest.fixture
def like_windows(monkeypatch):
    """There `st_ctime` is the time of creation, and NTFS's change time takes a call of its own."""
    true_stat = Path.stat

    def stat(path, **options):
        status = true_stat(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": 1})

    monkeypatch.setattr(Path, "stat", stat)
    if sys.platform != "win32":
        monkeypatch.setattr(identity, "_IS_WINDOWS", True, raising=False)
        monkeypatch.setattr(identity, "_windows_change_ns", lambda path: true_stat(path).st_ctime_ns, raising=False)


def test_on_windows_an_edit_that_restores_the_date_is_seen(recording, like_windows):
    before, status = recording_identity(recording), recording.stat()
    recording.write_bytes(b"1" * status.st_size)
    os.utime(recording, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert recording_identity(recording) != before


def test_on_windows_nothing_is_remembered_of_an_old_file_that_has_just_been_rewritten(
    recording, like_windows, monkeypatch
):
    recording.write_bytes(b"new")
    monkeypatch.setattr(identity, "time", SimpleNamespace(time_ns=lambda: recording.stat().st_mtime_ns + 1))
    identity.remember("fact", recording, lambda _: "of the new content")
    assert identity.recall("fact", recording) is None
