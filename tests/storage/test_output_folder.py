import errno
import itertools
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from surgformer_hf import InputError
from surgformer_hf.errors import KeptFileError
from surgformer_hf.storage import output_folder
from surgformer_hf.storage.files import write_text
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import contents


def write(path, files, owner=""):
    with OutputFolder(path) as folder, folder.writing(owner) as draft:
        for name, text in files.items():
            write_text(draft / name, text)


def test_our_own_unchanged_files_are_replaced_even_after_the_folder_moved(tmp_path):
    write(tmp_path / "out", {"a.csv": "1", "deep/er/b.csv": "2"}, "case")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    write(moved, {"deep/er/b.csv": "3"}, "case")
    assert contents(moved) == {"a.csv": b"1", "deep/er/b.csv": b"3"}
    assert OutputFolder(moved).names("case") == ["a.csv", "deep/er/b.csv"]


@pytest.mark.parametrize(
    ("name", "owner", "reason"),
    [("theirs", "case", "not known"), ("sub/edited", "case", "was changed"), ("ours", "other", "another recording")],
)
def test_any_other_file_is_kept_and_nothing_is_published(tmp_path, name, owner, reason):
    write(tmp_path, {"ours": "1", "sub/edited": "1"}, "case")
    (tmp_path / "theirs").write_text("2")
    (tmp_path / "sub" / "edited").write_text("2")
    before = contents(tmp_path)
    with pytest.raises(KeptFileError, match=reason):
        write(tmp_path, {"a new one": "3", name: "3"}, owner)
    with OutputFolder(tmp_path) as folder:
        with pytest.raises(KeptFileError, match=reason):
            folder.check([name.split("/")[0]], owner)
        assert folder.remove([name], owner) == [name]
    assert contents(tmp_path) == before


def test_files_from_before_the_ledger_are_taken_over_if_adopted_or_identical(tmp_path):
    for name in ("old/shown", "same"):
        write_text(tmp_path / name, "1")
    with OutputFolder(tmp_path) as folder:
        folder.adopt(["old", "absent"])
    write(tmp_path, {"same": "1"})
    write(tmp_path, {"old/shown": "2", "same": "2"})
    with OutputFolder(tmp_path) as folder:
        assert folder.remove(["same"]) == []
        assert folder.names() == ["old/shown"]
    assert contents(tmp_path) == {"old/shown": b"2"}


def test_a_second_run_is_refused_but_the_parts_of_one_run_take_turns(tmp_path):
    def write_joined(number):
        with OutputFolder(tmp_path, joined=True) as joined, joined.writing() as draft:
            (draft / str(number)).write_text("1")

    with OutputFolder(tmp_path) as folder:
        for _ in range(2):
            with pytest.raises(InputError, match="another run"):
                write(tmp_path, {"a": "1"})
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write_joined, range(8)))
        assert folder.names() == list("01234567")


def test_a_full_disk_at_any_step_leaves_whole_files_that_are_still_ours(tmp_path, monkeypatch):
    replace = Path.replace

    def fail_in_time(self, target):
        if next(steps) == failing_step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", fail_in_time)
    for step in range(6):  # Two drafts, two trials of whether a file is held open, and two files.
        out, steps, failing_step = tmp_path / str(step), itertools.count(), None
        write(out, {"a": "old", "b": "old"})
        steps, failing_step = itertools.count(), step
        with pytest.raises(InputError, match=re.escape(f"{out}: the disk is full")):
            write(out, {"a": "new", "b": "new"})
        assert set(contents(out).values()) <= {b"old", b"new"}
        write(out, {"a": "last", "b": "last"})
        assert contents(out) == {"a": b"last", "b": b"last"}


def test_a_run_that_wrote_nothing_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), OutputFolder(tmp_path / "new" / "out") as folder, folder.writing() as draft:
        (draft / "a").write_text("1")
        raise KeyError
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["../beside", "/absolute", ".surgformer/ledger"])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    with OutputFolder(tmp_path) as folder, pytest.raises(InputError, match="inside the output folder"):
        folder.check([name])


def test_a_folder_that_cannot_be_made_is_refused_on_entering(tmp_path):
    (tmp_path / "file").touch()
    for path, cause in ((tmp_path / "file", "is a file"), (tmp_path / "file" / "out", "cannot be written to")):
        with pytest.raises(InputError, match=cause), OutputFolder(path):
            pass


@pytest.mark.parametrize("moves", range(3))
def test_files_with_a_key_file_are_never_a_mixture_and_the_next_run_finishes_them(tmp_path, monkeypatch, moves):
    def save(text):
        with OutputFolder(tmp_path) as folder, folder.writing(key_file="config") as draft:
            for name in ("a", "config", "weights"):
                (draft / name).write_text(text)

    def die_in_time(new, old):
        if next(steps) == moves:
            raise KeyboardInterrupt
        new.replace(old)

    save("old")
    steps = itertools.count()
    monkeypatch.setattr(output_folder, "replace_file", die_in_time)
    with pytest.raises(KeyboardInterrupt):
        save("new")
    assert "config" not in contents(tmp_path)
    assert OutputFolder(tmp_path).was_cut_short
    with OutputFolder(tmp_path):
        assert contents(tmp_path) == dict.fromkeys(["a", "config", "weights"], b"new")


def test_a_journal_that_a_kill_cut_off_loses_no_whole_line(tmp_path):
    with OutputFolder(tmp_path / "out") as folder:
        with folder.writing() as draft:
            (draft / "a").write_text("1")
        killed = shutil.copytree(tmp_path / "out", tmp_path / "killed")
    with (killed / ".surgformer" / "ledger.journal").open("a") as journal:
        journal.write('{"files": {"b"')
    write(killed, {"a": "2", "c": "2"})
    assert OutputFolder(killed).names() == ["a", "c"]
    assert not (killed / ".surgformer" / "ledger.journal").exists()


def test_files_follow_the_umask_whatever_a_library_gave_them(tmp_path):
    with OutputFolder(tmp_path) as folder, folder.writing() as draft:
        (draft / "private").touch(0o600)
    (tmp_path / "plain").touch()
    assert (tmp_path / "private").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_file_is_replaced_once_its_reader_lets_go_as_on_windows(tmp_path, monkeypatch):
    replace, refusals = Path.replace, itertools.cycle([True, True, False])

    def refuse_while_read(self, target):
        if next(refusals):
            raise PermissionError(errno.EACCES, "in use")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refuse_while_read)
    write(tmp_path, {"a": "1"})
    assert contents(tmp_path) == {"a": b"1"}
