import json
from xml.etree import ElementTree

import pytest

from surgformer_hf.storage.files import write_text
from tests.support import FIXTURES, contents, real_data

PHASES = ["$a$_&", "[b]<x>|"]


def dacat():
    folder = real_data("dacat")
    return "score", "--references", folder / "references", "--predictions", folder / "predictions", "--dataset=cholec80"


@pytest.fixture
def score(surgformer, tmp_path):
    def write(name, change, end=40):
        write_text(tmp_path / name, f"start,end,phase\n0,{change},{PHASES[0]}\n{change},{end},{PHASES[1]}")

    for number in (1, 2):
        write(f"truth/video0{number}-phase.txt", 20)
        write(f"ours/video{number}.csv", 20 + 2 * number)
        write(f"theirs/video{number}.csv", 30)

    def run(*flags):
        folders = ["--references", tmp_path / "truth", "--predictions", tmp_path / "ours"]
        return surgformer("score", "--phases", *PHASES, *folders, *flags)

    run.write = write
    return run


def test_dacat_matches_the_published_script(surgformer):
    found = json.loads(surgformer(*dacat(), "--reference-fps=1", "--prediction-fps=1", "--json")[1])
    for protocol, figures in json.loads((FIXTURES / "metrics" / "dacat.json").read_text()).items():
        for name, expected in figures.items():
            assert found[protocol][name] == pytest.approx(expected, abs=1e-4), (protocol, name)


def test_dacat_needs_one_sides_rate_and_the_lengths_give_the_other(surgformer):
    status, output, errors = surgformer(*dacat())
    assert (status, output) == (1, "")
    assert "--reference-fps" in errors
    status, _, errors = surgformer(*dacat(), "--reference-fps=1", "--bootstrap=0")
    assert (status, errors.count("only at 1 fps; --prediction-fps")) == (0, 1)


def test_names_stay_text_in_every_format(score, tmp_path):
    _, terminal, _ = score("--output", tmp_path / "out", "--figure-format=svg", "--per-video")
    assert all(name in terminal for name in [*PHASES, "92.50 ± 3.54", "relaxed_fixed", "video02"])
    assert r"\[b\]\<x\>\|" in score("--markdown")[1]
    assert r"\$a\$\_\&" in score("--latex")[1]
    for figure in ("ribbons.svg", "confusion.svg"):
        assert set(PHASES) <= set(ElementTree.parse(tmp_path / "out" / figure).getroot().itertext())


def test_runs_and_a_baseline(score, tmp_path):
    flags = tmp_path / "theirs", "--baseline", tmp_path / "theirs"
    report = json.loads(score(*flags, "--json")[1])
    assert [run["strict"]["accuracy"] for run in report["runs"]] == pytest.approx([92.5, 75])
    assert report["comparison"]["strict"]["accuracy"]["difference"] == pytest.approx(8.75)
    assert "over runs" in " ".join(score(*flags, "--output", tmp_path / "out")[1].split())


def test_a_video_without_a_partner(score):
    score.write("truth/video03.txt", 20)
    status, _, errors = score()
    assert status == 1
    assert "video03.txt: no prediction" in errors
    assert "--skip-unpaired" in errors
    assert len(json.loads(score("--skip-unpaired", "--json")[1])["videos"]) == 2


def test_lengths_may_differ_by_two_seconds(score):
    score.write("ours/video1.csv", 20, end=42)
    status, _, errors = score()
    assert (status, "trimmed" in errors) == (0, True)
    score.write("ours/video1.csv", 20, end=37)
    status, _, errors = score()
    assert (status, errors.count("\n"), "video1.csv: lasts 37 s" in errors) == (1, 1, True)


def test_unlabelled_time_is_counted_but_a_gap_in_predictions_is_an_error(score, tmp_path):
    gapped = f"start,end,phase\n0,20,{PHASES[0]}\n25,40,{PHASES[1]}"
    write_text(tmp_path / "truth" / "video01-phase.txt", gapped)
    report = json.loads(score("--json", "--rate=5")[1])
    assert (report["unlabelled_seconds"], report["strict"]["per_video"]["video01"]["accuracy"]) == (5, 100)
    write_text(tmp_path / "ours" / "video2.csv", gapped)
    assert "no prediction at 20 s" in score()[2]


def test_a_phase_that_is_never_hit_is_counted_beside_the_published_f1(score, tmp_path):
    for number in (1, 2):
        write_text(tmp_path / f"ours/video{number}.csv", f"start,end,phase\n0,40,{PHASES[0]}")
    strict = json.loads(score("--json")[1])["strict"]
    assert [strict["f1"], strict["f1_with_misses"], strict["missed_phases"]] == pytest.approx([200 / 3, 100 / 3, 2])
    assert all(text in score("--markdown")[1] for text in ("| 66.67 ± 0.00 | 33.33 ± 0.00 |", "2 times"))


def test_two_videos_and_one_run_get_warnings_and_no_small_p(score, tmp_path):
    _, output, errors = score("--baseline", tmp_path / "theirs", "--markdown")
    assert all(warning in text for warning in ("only 2 videos", "between seeds") for text in (output, errors))
    report = json.loads(score("--baseline", tmp_path / "theirs", "--json")[1])
    assert report["comparison"]["strict"]["accuracy"]["p_value"] == 0.5


def test_tables_by_phase_and_video_are_given_for_several_runs(score, tmp_path):
    output = score(tmp_path / "theirs", "--per-video", "--protocol=relaxed", "--tolerance=0", "--markdown")[1]
    assert all(text in output for text in ("By phase, relaxed", "By video, relaxed", "| video01 | 85.00 |"))


def test_someones_own_scores_are_kept_and_our_outdated_figures_go(score, tmp_path, monkeypatch):
    for name in ("save_ribbons", "save_confusion"):
        monkeypatch.setattr(f"surgformer_hf.results.scores.figures.{name}", lambda path, *_: path.write_text("figure"))
    write_text(tmp_path / "out" / "scores.md", "my own")
    status, _, errors = score("--output", tmp_path / "out")
    assert (status, "scores.md" in errors, contents(tmp_path / "out")) == (1, True, {"scores.md": b"my own"})
    (tmp_path / "out" / "scores.md").unlink()
    assert [score("--output", tmp_path / "out", f"--figure-format={kind}")[0] for kind in ("png", "svg")] == [0, 0]
    assert {name.rpartition(".")[2] for name in contents(tmp_path / "out")} == {"json", "md", "tex", "svg"}


@pytest.mark.parametrize("flags", [["--ribbons", "video01"], ["--figure-format=svg"], ["--seed=1", "--bootstrap=0"]])
def test_a_flag_that_would_do_nothing_is_refused(score, flags):
    status, _, errors = score(*flags)
    assert (status, f"{flags[0].partition('=')[0]} would have no effect" in errors) == (1, True)


def test_one_run_cannot_stand_for_two(score, tmp_path):
    assert "names one run twice" in score(tmp_path / "ours")[2]
