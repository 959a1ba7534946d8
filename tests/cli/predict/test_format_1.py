"""What release 0.1.0 stored, before output folders had a ledger."""

import json
import os
import shutil

import pytest

from tests.support import FIXTURES, contents
from tests.support.predicting import rows, summary

STORED = FIXTURES / "format-1"
PARTS = [STORED / "recordings" / "one.mp4", STORED / "recordings" / "2024" / "two.mp4"]


def copy(name, to):
    return shutil.copytree(STORED / name, to, copy_function=shutil.copyfile, dirs_exist_ok=True)


@pytest.fixture
def checkpoint():
    return STORED / "checkpoint"


@pytest.fixture
def rerun(predict, out):
    copy("predictions", out)
    return lambda *flags: predict(STORED / "recordings", "--challenge-fps=2", *flags)


def test_the_checkpoint_gives_the_answers_that_it_gave(predict, out):
    predict(STORED / "recordings", "--formats")
    for found, stored in zip(rows(out / "one.csv"), rows(STORED / "predictions" / "one.csv"), strict=True):
        assert found.pop("phase") == stored.pop("phase")
        assert list(map(float, found.values())) == pytest.approx(list(map(float, stored.values())), abs=1e-4)


def test_finished_cases_are_recognised_and_left_as_they_are(rerun, predict, out):
    status, output, errors = rerun()
    assert (status, output, errors.count("finished earlier")) == (0, "", 2)
    assert contents(out) | {"summary.csv": None} == contents(STORED / "predictions") | {"summary.csv": None}
    assert summary(out) == summary(STORED / "predictions")

    copy("predictions-offline", out)
    predict("--fast", "--grid=4", "--smooth", "--formats", "vtt", "--case", "joined", *PARTS)
    assert (predict.computed, summary(out)) == ([], {"joined": 25})
    assert (rerun()[0], summary(out)) == (0, {"joined": 25})


def test_a_missing_file_is_made_again_without_the_model(rerun, predict, out):
    (out / "one.vtt").unlink()
    assert (rerun()[0], predict.computed) == (0, [])
    for name in ("one.csv", "one-phase.txt"):
        assert (out / name).read_bytes() == (STORED / "predictions" / name).read_bytes()
    assert (out / "one.vtt").read_text().endswith((STORED / "predictions/one.vtt").read_text().removeprefix("WEBVTT"))


@pytest.mark.parametrize("name", ["one.csv", "one.vtt", "one-phase.txt", "one.ffmetadata", "one.html", "one.json"])
def test_only_unchanged_files_are_replaced(rerun, out, name):
    (out / name).write_text((out / name).read_text().replace("ClippingCutting", "Preparation"))
    edited = {file: content for file, content in contents(out).items() if file.startswith("one")}
    assert rerun("--smooth")[0] == 1
    assert contents(out).items() > edited.items()
    assert json.loads((out / "2024" / "two.json").read_text())["uses_later_frames"]


def test_unchanged_results_and_their_summary_are_replaced(rerun, out):
    assert rerun("--smooth", "--formats", "challenge")[0] == 0
    assert [row["uses_later_frames"] for row in rows(out / "summary.csv")] == ["true", "true"]
    assert not list(out.rglob("*.html"))


def test_a_page_that_was_saved_later_and_an_edited_summary_are_kept(rerun, out):
    os.utime(out / "one.html", (0, (out / "one.json").stat().st_mtime + 3600))
    (out / "summary.csv").write_text(text := (out / "summary.csv").read_text().replace("one,12", "one,11"))
    errors = rerun("--smooth")[2]
    assert ("one.html: is not known" in errors, (out / "summary.csv").read_text()) == (True, text)


def test_predictions_score_as_they_did_and_unchanged_scores_are_replaced(surgformer, out, tmp_path):
    command = ["score", "--references", STORED / "labels", "--predictions", STORED / "predictions", "--json"]
    command += ["--dataset=cholec80", "--figure-format=svg", "--output"]
    status, output, errors = surgformer(*command, copy("scores", out))
    assert status == 0, errors
    found, stored = (
        json.loads((out / "scores.json").read_text()),
        json.loads((STORED / "scores/scores.json").read_text()),
    )
    assert found == json.loads(output)
    assert all(found[key] == stored[key] for key in ("videos", "segments", "confusion_matrix"))
    assert all(found["relaxed"][key] == value for key, value in stored["relaxed"].items() if key != "per_video")

    edited = copy("scores", tmp_path / "edited") / "scores.md"
    edited.write_text(edited.read_text() + "My remarks.\n")
    assert "scores.md: is not known" in surgformer(*command, edited.parent)[2]
