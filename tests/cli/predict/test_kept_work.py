import errno
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from surgformer_hf import Project
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.prediction.batch import run as archive_run
from surgformer_hf.storage.files import write_text
from tests.support import contents
from tests.support.predicting import summary
from tests.support.tiny import noise_frames


def correct(path):
    header, first, *others = path.read_text().splitlines(keepends=True)
    time, phase, rest = first.split(",", 2)
    path.write_text("".join([header, f"{time},{'Preparation' if phase != 'Preparation' else 'x'},{rest}", *others]))
    return path.read_bytes()


def during_labelling(monkeypatch, action):
    """Once, in the first case."""
    label_case, actions = archive_run.label_case, [action]

    def act_and_label(*given, **options):
        if actions:
            actions.pop()()
        return label_case(*given, **options)

    monkeypatch.setattr(archive_run, "label_case", act_and_label)


@pytest.mark.parametrize("has_lost_its_record", [False, True])
def test_a_new_recording_under_an_old_path_leaves_the_earlier_results(predict, archive, out, has_lost_its_record):
    predict(video := archive / "a" / "case.mp4")
    if has_lost_its_record:
        (out / "case.json").unlink()
    earlier = contents(out)
    write_video(video, noise_frames(9, seed=7), fps=1)
    status, output, errors = predict(video)
    assert (status, "are kept" in errors) == (0, True)
    assert contents(out).items() > earlier.items()
    assert len(Path(output.strip()).read_text().splitlines()) == 1 + 9
    assert predict(video)[1] == ""


@pytest.mark.parametrize(("flags", "deleted"), [(["--smooth"], None), ([], "case.vtt"), ([], "case.json")])
def test_a_corrected_table_is_kept_and_that_is_said_first(predict, archive, out, flags, deleted):
    predict(archive, "--formats", "vtt")
    corrected = correct(out / "b" / "case.csv")
    status, _, errors = predict(archive, "--formats", "vtt")
    assert (status, "b/case.csv: was changed" in errors) == (0, True)
    if deleted:
        (out / "b" / deleted).unlink()
    status, _, errors = predict(archive, *flags, "--formats", "vtt")
    assert (out / "b" / "case.csv").read_bytes() == corrected
    assert (status, "case.csv: was changed" in errors.partition("back end")[0]) == (1, True)
    assert len(predict.computed) == 2 * len(flags)


def test_a_table_that_is_corrected_while_the_model_runs_is_kept(predict, video, out, monkeypatch):
    predict(video, "--formats")
    corrected = {}
    during_labelling(monkeypatch, lambda: (correct(out / "case.csv"), corrected.update(contents(out))))
    assert predict(video, "--smooth", "--formats")[0] == 1
    assert contents(out) == corrected


def test_an_edited_file_is_kept_when_its_format_is_dropped(predict, video, out):
    predict(video, "--formats", "vtt", "chapters")
    (out / "case.vtt").write_text("my subtitles")
    assert "case.vtt: is out of date" in predict(video, "--formats")[2]
    assert contents(out).keys() == {"case.csv", "case.json", "case.vtt"}


@pytest.mark.parametrize("name", ["a/case-phase.txt", "summary.csv"])
def test_a_users_own_file_is_kept_and_the_rest_is_done(predict, archive, out, name):
    write_text(out / name, "my own")
    status, _, errors = predict(archive, "--formats", "challenge")
    assert (out / name).read_text() == "my own"
    assert (status, name in errors.splitlines()[0], (out / "b" / "case.csv").exists()) == (1, True, True)


def test_a_recording_is_counted_and_computed_once_however_it_is_moved_copied_or_joined(predict, archive, out):
    shutil.copy(archive / "b" / "op 1.2.MKV", archive / "copy.mkv")
    predict(archive, "--formats")
    assert (summary(out), len(predict.computed)) == ({"a/case": 12, "b/case": 13, "b/op 1.2": 14}, 3)

    (archive / "a" / "case.mp4").rename(archive / "renamed.mp4")
    predict(archive, "--formats")
    assert (summary(out), predict.computed) == ({"renamed": 12, "b/case": 13, "b/op 1.2": 14}, [])
    assert (out / "renamed.csv").read_bytes() == (out / "a" / "case.csv").read_bytes()

    predict(archive / "b" / "case.mp4", "--formats")
    assert summary(out) == {"renamed": 12, "case": 13, "b/op 1.2": 14}
    predict("--formats", "--case", "joined", archive / "b" / "case.mp4", archive / "renamed.mp4")
    assert summary(out) == {"joined": 25, "b/op 1.2": 14}
    predict(archive, "--formats")
    assert summary(out) == {"joined": 25, "b/op 1.2": 14}


def test_a_second_run_into_the_folder_is_refused(predict, archive, out, checkpoint, monkeypatch):
    refusals = []
    with ThreadPoolExecutor(1) as pool:
        second = partial(Project(None).predict, videos=archive, smooth=True, model=checkpoint, output=out)
        during_labelling(monkeypatch, lambda: refusals.append(pool.submit(second).exception()))
        assert predict(archive, "--formats")[0] == 0
    assert "another run is writing here" in str(refusals[0])


@pytest.mark.parametrize(
    "damage", [lambda text: text[:200], lambda text: "", lambda text: text.replace("duration", "")]
)
def test_a_damaged_record_stops_only_its_own_case(predict, archive, out, damage):
    predict(archive / "a", "--formats")
    (out / "case.json").write_text(damage((out / "case.json").read_text()))
    status, output, errors = predict(archive / "a", archive / "b" / "op 1.2.MKV", "--formats")
    assert status == 1
    assert output.count("\n") == 1
    assert re.search("case.json: is damaged.*; delete it", errors)
    (out / "case.json").unlink()
    assert predict(archive / "a", "--formats")[0] == 0
    assert summary(out) == {"case": 12, "op 1.2": 14}


def test_a_folder_that_cannot_be_written_to_is_found_before_the_model_runs(predict, archive, out):
    write_text(out / "b", "a file where a folder must go")
    assert "is not a folder that can be written to" in predict(archive, "--formats")[2]
    assert predict.computed == ["case.mp4"]
    status, _, errors = predict(archive, "--output", out / "b" / "below")
    assert (status, "cannot be written to" in errors, predict.computed) == (1, True, [])


def test_a_full_disk_ends_the_run_and_leaves_the_earlier_results(predict, archive, out, monkeypatch):
    predict(archive, "--formats", "vtt")
    earlier, write = contents(out), Path.write_text

    def fill_up(path, *arguments, **options):
        if path.suffix == ".vtt":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, *arguments, **options)

    monkeypatch.setattr(Path, "write_text", fill_up)
    status, _, errors = predict(archive, "--smooth", "--workers=1", "--formats", "vtt")
    assert (status, errors.count("error:"), f"{out}: the disk is full" in errors) == (1, 1, True)
    assert contents(out) == earlier


def test_a_recording_that_is_still_being_copied_gets_no_result(predict, archive, out, monkeypatch):
    def grow():
        with (archive / "a" / "case.mp4").open("ab") as file:
            file.write(bytes(8))

    during_labelling(monkeypatch, grow)
    assert "changed while it was read" in predict(archive / "a")[2]
    assert not out.exists()
