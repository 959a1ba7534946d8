import json
import os
import shutil
import threading
from contextlib import nullcontext

import numpy as np
import pytest

from surgformer_hf import Reporter, label_recording, reporting_to
from surgformer_hf.cases.finding import CaseSource, find_cases
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.checkpoints.provenance import Provenance
from surgformer_hf.prediction.batch import run as archive_run
from surgformer_hf.prediction.batch.run import predict_cases
from surgformer_hf.prediction.batch.settings import BatchSettings
from surgformer_hf.results import case_files
from surgformer_hf.storage.files import write_text
from surgformer_hf.storage.identity import sampled_identity
from tests.support import contents
from tests.support.predicting import rows, summary
from tests.support.tiny import noise_frames, save_tiny_checkpoint


def probabilities(path):
    return np.array([list(row.values())[2:] for row in rows(path)], dtype=float)


def test_the_outputs_of_one_video(predict, video, out):
    status, output, errors = predict(video)
    assert (status, output, errors) == (0, f"{out / 'case.csv'}\n", "back end: torch, float32\n")
    suffixes = (".csv", ".json", ".vtt", ".ffmetadata", "-phase.txt", ".html")
    assert contents(out).keys() == {f"case{suffix}" for suffix in suffixes}
    record, table = json.loads((out / "case.json").read_text()), rows(out / "case.csv")
    assert (record["format_version"], record["uses_later_frames"]) == (1, False)
    assert record["confidence"] == pytest.approx(probabilities(out / "case.csv").max(axis=1).mean(), abs=1e-4)
    assert list(table[0]) == ["time", "phase", *record["phases"]]
    assert [row["time"] for row in table] == list(map(str, range(41)))
    assert all(row["phase"] == max(record["phases"], key=row.get) and len(row["Preparation"]) == 8 for row in table)


def test_another_clip_length_is_heeded(predict, checkpoint, video, out):
    predict(video, "--num-frames=4", "--formats")
    short, usual = (label_recording(video, checkpoint, num_frames=n, backend="torch").probabilities for n in (4, None))
    np.testing.assert_allclose(probabilities(out / "case.csv"), short, atol=1e-5)
    assert np.abs(short - usual).max() > 0.01


def test_smoothing_follows_the_counts_that_training_learnt(predict, video, out, tmp_path):
    """These allow nothing but to go round the phases, one a second, which no fixed cost of switching would give."""
    learnt = {"start_counts": [10**9] + [0] * 6, "transition_counts": np.roll(np.eye(7) * 1e9, 1, axis=1).tolist()}
    predict(video, "--smooth", "--formats", "--model", save_tiny_checkpoint(tmp_path / "learnt", smoothing=learnt))
    phases = json.loads((out / "case.json").read_text())["phases"]
    assert [row["phase"] for row in rows(out / "case.csv")] == [phases[second % 7] for second in range(41)]


def test_a_bad_file_is_reported_and_the_rest_go_on(predict, archive, out):
    (archive / "a" / "bad.mp4").write_text("no video")
    status, _, errors = predict(archive, "--formats")
    assert status == 1
    assert "bad.mp4: not a video" in errors
    assert not list(out.rglob("*bad*"))
    assert summary(out) == {"a/case": 12, "b/case": 13, "b/op 1.2": 14}


def test_progress_covers_the_whole_archive_once(archive, checkpoint, out):
    class Adding(Reporter):
        total = done = 0

        def task(self, description, total):
            self.total += total
            return nullcontext(lambda amount: setattr(self, "done", self.done + amount))

    with reporting_to(heard := Adding()):
        outcome = predict_cases(find_cases(CaseSource([archive])), out, BatchSettings(str(checkpoint), workers=1))
    assert heard.done == pytest.approx(heard.total)
    assert {name: len(timeline) for name, timeline in outcome.timelines().items()} == summary(out)


def test_cases_run_side_by_side_and_give_the_same_files(predict, archive, out, tmp_path, monkeypatch):
    predict(archive, "--workers=1")
    label_case, together = archive_run.label_case, threading.Barrier(3)
    monkeypatch.setattr(archive_run, "label_case", lambda *a, **k: (together.wait(30), label_case(*a, **k))[1])
    assert predict(archive, "--workers=3", "--output", tmp_path / "parallel")[0] == 0
    assert contents(tmp_path / "parallel") == contents(out)


def test_the_model_runs_again_only_for_what_changes_its_answers(predict, archive, out, tmp_path):
    def written_and_computed(*flags):
        return len(predict(archive / "a", *flags)[1].splitlines()), len(predict.computed)

    assert [written_and_computed(), written_and_computed()] == [(1, 1), (0, 0)]
    whole = contents(out)
    (out / "case.html").unlink()
    assert (written_and_computed(), contents(out)) == ((1, 0), whole)
    assert written_and_computed("--formats", "challenge", "--challenge-fps=1") == (1, 0)
    for flags in (["--smooth"], ["--fast"], ["--fast", "--grid=4"], ["--num-frames=4"], ["--dtype=bfloat16"], []):
        assert [written_and_computed("--formats", *flags) for _ in range(2)] == [(1, 1), (0, 0)], flags
    assert written_and_computed("--formats", "--model", save_tiny_checkpoint(tmp_path / "other", seed=1)) == (1, 1)
    assert contents(out).keys() == {"case.csv", "case.json", "summary.csv"}


def test_a_page_gets_the_same_numbers_from_the_model_as_from_the_stored_table(predict, video, out, monkeypatch):
    monkeypatch.setattr(case_files, "review_page", lambda _, __, timeline, *___: str(timeline.probabilities.tolist()))
    predict(video)
    first = (out / "case.html").rename(out / "first").read_text()
    predict(video)
    assert (predict.computed, (out / "case.html").read_text()) == ([], first)


def test_videos_with_one_name_never_overwrite_each_other(predict, archive, out):
    one, other = archive / "a" / "case.mp4", archive / "b" / "case.mp4"
    for video in (one, other, other, one):
        predict(video, "--formats")
    assert sorted(summary(out).values()) == [12, 13]

    shutil.rmtree(out)
    for seed, path in enumerate(more := [one.with_suffix(".mov"), archive / "summary.mp4"]):
        write_video(path, noise_frames(3, seed), fps=1)
    predict(one, other, *more, "--formats")
    *names, last = summary(out)
    assert names == ["a/case.mov", "a/case.mp4", "b/case"]
    assert last == "summary"


def test_a_file_name_that_is_not_utf_8(predict, archive, out):
    name = os.fsdecode(b"M\xfcller")
    try:
        (archive / "a" / "case.mp4").rename(archive / f"{name}.mp4")
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    assert [predict(archive)[0], predict(archive)[0], predict.computed] == [0, 0, []]
    assert (out / f"{name}.html").is_file()
    assert len(summary(out)) == 3


def test_references_are_shown_and_one_that_is_missing_is_noted(predict, archive, out, tmp_path):
    predict(archive)
    without = contents(out)
    write_text(tmp_path / "labels" / "op 1.2.csv", "start,end,phase\n0,14,Preparation\n")
    _, output, errors = predict(archive, "--references", tmp_path / "labels")
    assert (output.count("\n"), errors.count("has no annotation"), predict.computed) == (1, 2, [])
    assert contents(out)["b/op 1.2.html"] != without["b/op 1.2.html"]
    write_text(tmp_path / "labels" / "case.csv", "start,end,phase\n0,12,Preparation\n")
    assert "could be a/case or b/case" in predict(archive, "--references", tmp_path / "labels")[2]


def test_score_leaves_out_training_videos_and_copies(predict, surgformer, archive, checkpoint, out, tmp_path):
    model = shutil.copytree(checkpoint, tmp_path / "model")
    Provenance(seen_recordings=[sampled_identity(archive / "b" / "case.mp4")]).save(model)
    shutil.copy(archive / "a" / "case.mp4", archive / "copy.mp4")
    predict(archive, "--formats", "--model", model)
    for name, seconds in {"a/case": 12, "b/case": 13, "copy": 12, "b/op 1.2": 14}.items():
        write_text(tmp_path / "labels" / f"{name}.csv", f"start,end,phase\n0,{seconds},Preparation\n")
    command = ["--references", tmp_path / "labels", "--predictions", out, "--dataset=cholec80", "--bootstrap=0"]
    left_out = json.loads(surgformer("score", *command, "--json")[1])["left_out"]
    assert left_out.keys() == {"b/case", "b/op 1.2", "a/case"}
    assert "trained or chosen" in left_out["b/case"]
    assert left_out["b/op 1.2"] == left_out["b/case"]  # A subfolder is one operation.
    assert "repeat" in left_out["a/case"]


@pytest.mark.parametrize("flags", [[], ["--fast"], ["--smooth"]])
def test_score_reads_the_outputs_and_repeats_that_they_are_offline(predict, surgformer, archive, out, tmp_path, flags):
    predict(archive, "--formats", "challenge", *flags)
    shutil.copytree(
        out, tmp_path / "truth", ignore=lambda _, names: [n for n in names if "." in n and "-phase" not in n]
    )
    command = ["score", "--references", tmp_path / "truth", "--predictions", out, "--dataset=cholec80"]
    command += ["--reference-fps=25", "--bootstrap=0"]
    report = json.loads(surgformer(*command, "--json")[1])
    assert (report["strict"]["accuracy"], report["uses_later_frames"]) == (100, bool(flags))
    assert ("NOT ONLINE" in surgformer(*command, "--markdown")[1]) == bool(flags)
    assert ("computed_seconds" in (out / "a" / "case.json").read_text()) == ("--fast" in flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["missing.mp4"], "missing.mp4: no such file"),
        (["--num-frames=10"], "multiple of 4"),
        (["--model=patient-17"], "patient-17: no such file or folder"),
        (["--device=abacus"], "'abacus' cannot be used"),
        (["--smooth", "--smoothing-weight=0"], "from 1e-06 to 10, not 0"),
        (["--smooth", "--delay=8"], "choose one of them"),
        (["--thumbnails", "--formats"], "--thumbnails would have no effect"),
        (["--workers=0"], "at least 1"),
        (["--case", "twice", "a.mp4", "./a.mp4"], "one file twice"),
        (["--grid=32"], "--grid would have no effect without --fast"),
        (["--min-confidence=0.9"], "--min-confidence would have no effect"),
        (["--smoothing-weight=1"], "--smoothing-weight would have no effect"),
        (["--challenge-fps=1", "--formats", "vtt"], "--challenge-fps would have no effect"),
        (["--references=.", "--formats"], "--references would have no effect"),
        (["--reference-fps=25"], "--reference-fps would have no effect"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(predict, video, out, flags, message):
    status, _, errors = predict(*[video] * flags[0].startswith("--"), *flags)
    assert (status, errors.count("\n"), message in errors) == (1, 1, True), errors
    assert not out.exists()
