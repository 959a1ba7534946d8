"""Drives and systems unlike Linux's own disk. Each test stands in for what it needs of them."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path, PureWindowsPath

import pytest

from surgformer_hf.cli import streams
from surgformer_hf.errors import InputError, KeptFileError
from surgformer_hf.storage import files
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support.windows import held_open

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither flock nor limits on a file's size")


def write(folder, key_file=None, **texts):
    with folder.writing(key_file=key_file) as draft:
        for name, text in texts.items():
            (draft / name).write_text(text)


def texts_in(path):
    return {file.name: file.read_text() for file in path.iterdir() if file.is_file()}


@pytest.mark.parametrize("key_file", [None, "a"])
def test_a_file_that_is_held_open_is_named_and_nothing_changes(tmp_path, key_file):
    with OutputFolder(tmp_path) as folder:
        write(folder, key_file, a="old", b="old")
        with held_open(tmp_path / "b"), pytest.raises(KeptFileError, match="b: is open in another program"):
            write(folder, key_file, a="new", b="new")
        assert texts_in(tmp_path) == {"a": "old", "b": "old"}
        assert not folder.was_cut_short
        write(folder, key_file, a="new", b="new")
    assert texts_in(tmp_path) == {"a": "new", "b": "new"}


def test_a_file_that_is_held_open_and_would_not_change_is_no_obstacle(tmp_path):
    with OutputFolder(tmp_path) as folder:
        write(folder, a="old", b="same")
        with held_open(tmp_path / "b"):
            write(folder, a="new", b="same")
    assert texts_in(tmp_path) == {"a": "new", "b": "same"}


def test_removing_keeps_a_file_that_is_held_open_and_still_owns_it(tmp_path):
    with OutputFolder(tmp_path) as folder:
        write(folder, a="1", b="2")
        with held_open(tmp_path / "a"):
            assert folder.remove(["a", "b"]) == ["a"]
        assert folder.owns("a")
    assert texts_in(tmp_path) == {"a": "1"}


def test_a_virus_scanner_that_looks_at_every_file_fails_no_run(tmp_path, monkeypatch):
    def refusing_every_other_time(action):
        refused = set()

        def act(path, *arguments, **keywords):
            if not str(path).endswith(".lock") and "dir_fd" not in keywords:
                refused.symmetric_difference_update([os.fspath(path)])
                if os.fspath(path) in refused:
                    raise PermissionError(errno.EACCES, "being used by another process", os.fspath(path))
            return action(path, *arguments, **keywords)

        return act

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing_every_other_time(getattr(os, name)))
    with OutputFolder(tmp_path) as folder:
        write(folder, "a", a="old", b="old", c="old")
        write(folder, "a", a="new", b="new")
        assert folder.remove(["c"]) == []
    assert texts_in(tmp_path) == {"a": "new", "b": "new"}
    assert not (tmp_path / ".surgformer" / "ledger.journal").exists()


@posix_only
@pytest.mark.parametrize("cause", ["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def test_a_drive_without_flock_is_written_by_one_run_at_a_time(tmp_path, monkeypatch, cause):
    def lacking(*_):
        raise OSError(getattr(errno, cause), cause)

    with OutputFolder(tmp_path) as folder:  # This leaves lock files, as in a folder that was copied to such a drive.
        write(folder, a="old")
    monkeypatch.setattr("fcntl.flock", lacking)
    for text in ("new", "newer"):
        with OutputFolder(tmp_path) as folder:
            write(folder, a=text)
            with pytest.raises(InputError, match="another run is writing"), OutputFolder(tmp_path):
                pass
    assert texts_in(tmp_path) == {"a": "newer"}


@posix_only
def test_a_run_that_was_killed_on_a_drive_without_flock_does_not_keep_the_next_out(tmp_path):
    lacking = "import errno, fcntl\ndef flock(*_): raise OSError(errno.ENOLCK, '')\nfcntl.flock = flock\n"
    entering = "import os, sys\nfrom surgformer_hf.storage.output_folder import OutputFolder\n"
    entering += "folder = OutputFolder(sys.argv[1]).__enter__()\nos._exit(7)"
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", lacking + entering, tmp_path], check=False).returncode == 7


def test_a_limit_on_the_size_of_files_is_blamed_on_the_folder_that_has_it(tmp_path, monkeypatch):
    def too_large(source, destination):
        raise OSError(errno.EFBIG, "File too large", source, None, destination)

    monkeypatch.setattr(shutil, "copyfile", too_large)
    with (
        OutputFolder(tmp_path) as folder,
        pytest.raises(InputError, match="takes no file of that size") as refusal,
        folder.writing() as draft,
    ):
        shutil.copyfile("modeling_surgformer.py", draft / "modeling_surgformer.py")
    assert str(refusal.value).startswith(f"{tmp_path}: ")


def test_a_file_of_the_cache_that_grows_too_large_is_named(tmp_path, capsys):
    with pytest.raises(OSError, match="too large") as failure, files.staged(tmp_path / "features"):
        raise OSError(errno.EFBIG, "File too large")
    streams.report_error(failure.value)
    assert capsys.readouterr().err.startswith(f"error: {tmp_path / 'features'}: ")


def test_entering_does_not_use_tempfile_which_stalls_on_a_read_only_share(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "_mkstemp_inner", None)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    with OutputFolder(tmp_path) as folder:
        write(folder, a="1")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".surgformer", "a"]


@pytest.mark.parametrize(
    ("path", "unlimited"),
    [
        (r"C:\Team\predicted", r"\\?\C:\Team\predicted"),
        (r"\\nas\or\predicted", r"\\?\UNC\nas\or\predicted"),
        (r"\\?\C:\Team", r"\\?\C:\Team"),
    ],
)
def test_a_draft_is_spelt_so_that_windows_does_not_limit_its_length(path, unlimited):
    assert files.extended_length(PureWindowsPath(path)) == unlimited


def test_a_name_as_long_as_the_folder_allows_is_written(tmp_path):
    name = "x" * min(259 - len(str(tmp_path)) - 1, 255)
    with OutputFolder(tmp_path) as folder:
        write(folder, **{name: "1"})
    assert Path(tmp_path, name).read_text() == "1"


def test_a_printed_command_works_as_typed_in_powershell(monkeypatch):
    words = ["cd", r"C:\Dr O'Neil\手术 $1"]
    monkeypatch.setattr(sys, "platform", "win32")
    assert streams.shell_line(words) == r"cd 'C:\Dr O''Neil\手术 $1'"
    assert streams.shell_line(["surgformer", "review", r"demo\videos", r"--labels=demo\my-labels"]).count("'") == 0
    monkeypatch.setattr(sys, "platform", "linux")
    assert streams.shell_line(["cd", "a b"]) == "cd 'a b'"


def test_piped_output_spells_a_name_as_it_is():
    as_on_windows = """
import sys
from surgformer_hf.cli import streams
sys.stdout.reconfigure(encoding="cp1252")
sys.platform = "win32"
streams.escape_what_cannot_be_printed()
print(chr(0x624B))"""
    printed = subprocess.run([sys.executable, "-c", as_on_windows], capture_output=True, check=True)
    assert printed.stdout.decode().strip() == "手"
