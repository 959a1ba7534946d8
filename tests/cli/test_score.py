import json
from xml.etree import ElementTree

import pytest

from surgformer_hf.storage.files import write_text
from tests.support import FIXTURES, contents, real_data
from tests.support.timelines import no_figures  # noqa: F401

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
    assert status == 1
    assert output == ""
    assert "--label-fps" in errors
    found = json.loads(surgformer(*dacat(), "--reference-fps=1", "--bootstrap=0", "--json")[1])
    assert found["scored_seconds"] == 98234


def test_names_stay_text_in_every_format(score, tmp_path):
    _, terminal, _ = score("--output", tmp_path / "out", "--figure-format=svg", "--per-video")
    assert all(name in terminal for name in [*PHASES, "92.50 ± 3.54", "video02"])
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
    assert json.loads(score("--json")[1])["scored_seconds"] == 80
    score.write("ours/video1.csv", 20, end=37)
    status, _, errors = score()
    assert status == 1
    assert "video1.csv: lasts 37 s" in errors


def test_unlabelled_time_is_counted_but_a_gap_in_predictions_is_an_error(score, tmp_path):
    gapped = f"start,end,phase\n0,20,{PHASES[0]}\n25,40,{PHASES[1]}"
    write_text(tmp_path / "truth" / "video01-phase.txt", gapped)
    report = json.loads(score("--json", "--rate=5")[1])
    assert report["unlabelled_seconds"] == 5
    assert report["strict"]["per_video"]["video01"]["accuracy"] == 100
    write_text(tmp_path / "ours" / "video2.csv", gapped)
    assert "no prediction at 20 s" in score()[2]


def test_the_tables_f1_counts_a_phase_that_is_never_hit_as_zero(score, tmp_path):
    for number in (1, 2):
        write_text(tmp_path / f"ours/video{number}.csv", f"start,end,phase\n0,40,{PHASES[0]}")
    strict = json.loads(score("--json")[1])["strict"]
    assert [strict["f1"], strict["f1_with_misses"], strict["missed_phases"]] == pytest.approx([200 / 3, 100 / 3, 2])
    for flags, f1 in (([], "33.33 ± 0.00"), (["--baseline", tmp_path / "theirs"], "33.3 ± 0.0")):
        _, _, header, _, *rows = score("--markdown", *flags)[1].split("\n\nPercentages")[0].splitlines()
        assert [cell for title, cell in zip(header.split("|"), rows[-1].split("|"), strict=True) if "F1" in title] == [
            f" {f1} "
        ]
    assert "2 times" in score("--markdown")[1]
    assert "| 33.33 ± 0.00 | 66.67 ± 0.00 |" in score("--markdown", "--protocol=relaxed")[1]


def test_a_baseline_gets_the_tables_of_two_methods(score, surgformer, tmp_path):
    methods = f"--method=Baseline={tmp_path / 'theirs'}", f"--method=Predictions={tmp_path / 'ours'}"
    side_by_side = surgformer("score", "--references", tmp_path / "truth", "--phases", *PHASES, *methods, "--markdown")
    outputs = side_by_side[1], score("--baseline", tmp_path / "theirs", "--markdown")[1]
    one, other = ([line for line in output.splitlines() if line.startswith(("#", "|"))] for output in outputs)
    assert one == other
    assert any(line.startswith("| Predictions | Accuracy | +17.50 |") for line in one)


def test_two_videos_and_one_run_get_a_warning_and_no_small_p(score, tmp_path):
    _, output, errors = score("--baseline", tmp_path / "theirs", "--markdown")
    assert "between seeds" in output
    assert "between seeds" in errors
    report = json.loads(score("--baseline", tmp_path / "theirs", "--json")[1])
    assert report["comparison"]["strict"]["accuracy"]["p_value"] == 0.5


def test_tables_by_phase_and_video_are_given_for_several_runs(score, tmp_path):
    output = score(tmp_path / "theirs", "--per-video", "--protocol=relaxed", "--tolerance=0", "--markdown")[1]
    assert all(text in output for text in ("By phase, relaxed", "By video, relaxed", "| video01 | 85.00 |"))


@pytest.mark.usefixtures("no_figures")
def test_someones_own_scores_are_kept_and_our_outdated_figures_go(score, tmp_path):
    write_text(tmp_path / "out" / "scores.md", "my own")
    status, _, errors = score("--output", tmp_path / "out")
    assert status == 1
    assert "scores.md" in errors
    assert contents(tmp_path / "out") == {"scores.md": b"my own"}
    (tmp_path / "out" / "scores.md").unlink()
    assert [score("--output", tmp_path / "out", f"--figure-format={kind}")[0] for kind in ("png", "svg")] == [0, 0]
    assert {name.rpartition(".")[2] for name in contents(tmp_path / "out")} == {"json", "md", "tex", "svg"}


@pytest.mark.parametrize(
    "flags",
    [
        ["--ribbons", "video01"],
        ["--figure-format=svg"],
        ["--seed=1", "--bootstrap=0"],
        ["--published"],
        ["--cases=a.csv"],
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(score, flags):
    status, _, errors = score(*flags)
    assert status == 1
    assert f"{flags[0].partition('=')[0]} would have no effect" in errors


def test_one_run_cannot_stand_for_two(score, tmp_path):
    assert "names one run twice" in score(tmp_path / "ours")[2]


def test_relaxed_scores_stay_out_of_the_tables_where_they_would_forgive_whole_segments(score):
    assert "| relaxed" not in score("--markdown")[1]
    assert "Relaxed scores are left out: the windows of 10 s" in score("--markdown")[1]
    assert "| relaxed |" in score("--markdown", "--tolerance=2")[1]
    assert "Warning: the windows of 10 s" in score("--markdown", "--protocol=relaxed")[1]


def test_ids_that_count_from_zero_are_not_taken_for_phases_named_by_numbers(surgformer, tmp_path):
    write_text(tmp_path / "truth.csv", "start,end,phase\n0,10,1\n10,20,2\n20,30,3")
    write_text(tmp_path / "ours.csv", "start,end,phase\n0,10,0\n10,20,1\n20,30,2")
    sides = ["--references", tmp_path / "truth.csv", "--predictions", tmp_path / "ours.csv"]
    output = surgformer("score", *sides, "--phases", 1, 2, 3, "--prediction-first-id=0", "--json")[1]
    assert json.loads(output)["strict"]["accuracy"] == 100


def test_methods_get_a_row_and_a_ribbon_each_and_a_name_given_twice_means_seeds(score, surgformer, tmp_path):
    for number in (1, 2):
        score.write(f"again/video{number}.csv", 32)
    methods = [
        f"--method={name}={tmp_path / folder}"
        for name, folder in (("Ours", "ours"), ("B & C", "theirs"), ("B & C", "again"))
    ]
    command = ["score", "--references", tmp_path / "truth", *methods, "--phases", *PHASES]
    report = json.loads(surgformer(*command, "--json", "--output", tmp_path / "out")[1])
    assert report["methods"]["Ours"] == json.loads(score("--json")[1])
    assert len(report["methods"]["B & C"]["runs"]) == 2
    assert report["differences"]["B & C"]["strict"]["accuracy"]["difference"] == pytest.approx(72.5 - 92.5)
    assert r"Ours & \textbf{92.5 $\pm$ 3.5}" in (tmp_path / "out" / "scores.tex").read_text()
    assert r"| B \& C | 72.5 ± 3.5 |" in (tmp_path / "out" / "scores.md").read_text()
    assert (tmp_path / "out" / "ribbons.pdf").read_bytes().startswith(b"%PDF")
    assert report["trail"]["labels"].encode() in (tmp_path / "out" / "ribbons.png").read_bytes()


def test_published_figures_are_marked_as_their_papers(surgformer, tmp_path):
    write_text(tmp_path / "one.csv", "start,end,phase\n0,60,Preparation\n60,120,ClippingCutting")
    command = ["score", "--references", tmp_path / "one.csv", f"--method=Ours={tmp_path / 'one.csv'}", "--published"]
    assert "| Surgformer (its paper's) | 92.4 ± 6.4 |" in surgformer(*command, "--dataset=cholec80", "--markdown")[1]
    assert "known only for" in surgformer(*command, "--phases", "Preparation", "ClippingCutting")[2]


def test_raters_in_folders_and_in_one_sheet_agree_alike(surgformer, tmp_path):
    rows = {"anna": ["0,20,A", "20,40,B"], "ben": ["5,24,A", "24,30,B"]}
    for rater, own in rows.items():
        write_text(tmp_path / rater / "labels" / "op1.csv", "\n".join(["start,end,phase", *own]))
    sheet = [f"{rater},{row}" for rater, own in rows.items() for row in own]
    write_text(tmp_path / "op1.csv", "\n".join(["rater,start,end,phase", *sheet]))
    command = ["score", "--phases", "A", "B", "--raters"]
    report = json.loads(surgformer(*command, *(tmp_path / rater / "labels" for rater in rows), "--json")[1])
    assert report["raters"] == ["anna", "ben"]
    assert report["kappa"] == pytest.approx(9 / 14)
    assert report == json.loads(surgformer(*command, tmp_path / "op1.csv", "--json")[1])
    assert (
        "the 25 s that all raters labelled, which is 62.5%"
        in surgformer(*command, tmp_path / "op1.csv", "--markdown")[1]
    )
    assert "two or more" in surgformer(*command, tmp_path / "anna")[2]


def test_groups_come_from_a_table_of_cases_or_from_subfolders(score, tmp_path):
    for name in ("lyon/left", "lyon/right"):
        score.write(f"truth/{name}.csv", 20)
        score.write(f"ours/{name}.csv", 30)
    assert "cases.csv: no such file" in score("--by=grade")[2]
    write_text(tmp_path / "cases.csv", "case;Grade\nvideo1;II\nlyon/left;ii\nvideo2;I\n")

    def accuracies(by):
        groups = json.loads(score(f"--by={by}", "--json")[1])["by_group"]["groups"]
        return {group: own["strict"]["accuracy"]["mean"] for group, own in groups.items()}

    assert accuracies("grade") == pytest.approx({"I": 90, "II": 85, "(none)": 75})
    assert accuracies("subfolder") == pytest.approx({"lyon": 75, "(none)": 92.5})
    assert "| II − I |" in score("--by=grade", "--markdown")[1]
    assert "has no column 'centre'" in score("--by=centre")[2]


def test_labels_that_were_accepted_from_a_model_are_said_to_lean_towards_it(score, tmp_path):
    rows = f"start,end,phase,source\n0,20,{PHASES[0]},set\n20,40,{PHASES[1]},accepted"
    write_text(tmp_path / "truth" / "video01-phase.txt", rows)
    assert "20 s of the labels were inferred or merely accepted" in score("--markdown")[1]
