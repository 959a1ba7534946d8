import json
import shutil

import pytest

from surgformer_hf.evaluation.verdict import judge_phases, sum_up
from tests.support.operations import PHASES, few_videos_flags, write_labels, write_operation, write_operations


@pytest.fixture
def data(tmp_path):
    return write_operations(tmp_path / "data")


@pytest.fixture(autouse=True)
def no_figures(monkeypatch, request):
    """Drawing them takes longer than all else."""
    if "figures" not in request.node.name:
        for name in ("save_ribbons", "save_confusion"):
            monkeypatch.setattr(f"surgformer_hf.results.scores.figures.{name}", lambda *_: None)


@pytest.fixture
def cross_validate(surgformer, data, encoder, tmp_path):
    def run(*flags, output="check"):
        return surgformer(
            "cross-validate", *few_videos_flags(data, encoder), f"--output_dir={tmp_path / output}", *flags
        )

    return run


def read(path):
    return json.loads(path.read_text())


def test_it_gives_tables_figures_and_the_scores_that_score_gives(cross_validate, surgformer, data, tmp_path):
    status, output, errors = cross_validate()
    assert (status, "By video" in output, "No phase is weak" in output, "only 3 videos" in errors) == (
        0,
        True,
        True,
        True,
    )
    assert (tmp_path / "check" / "ribbons.png").read_bytes().startswith(b"\x89PNG")
    sides = ["--references", data / "labels", "--predictions", tmp_path / "check" / "predictions"]
    assert json.loads(surgformer("score", *sides, "--json", "--phases", *PHASES)[1]) == read(
        tmp_path / "check" / "scores.json"
    )


def test_a_videos_own_labels_have_no_say_in_its_prediction(cross_validate, data, tmp_path):
    cross_validate("--smooth")
    write_labels(data, "op2", (4, 4, 24), PHASES[::-1])
    cross_validate("--smooth", output="again")

    def is_same(name):
        return len({(tmp_path / folder / "predictions" / name).read_text() for folder in ("check", "again")}) == 1

    assert (is_same("op2.csv"), is_same("op1.csv")) == (True, False)
    assert read(tmp_path / "check" / "scores.json")["uses_later_frames"]


def test_seeds_deal_other_folds_and_keep_an_operations_files_together(cross_validate, data, tmp_path):
    for part in (1, 2):
        write_operation(data, f"long_part{part}", seed=10 + part)
    assert cross_validate("--folds=2", "--seeds=3")[0] == 0
    deals = read(tmp_path / "check" / "folds.json")["test_videos_by_seed"].values()
    assert len({str(folds) for folds in deals}) > 1
    assert all(("long_part1" in fold) == ("long_part2" in fold) for folds in deals for fold in folds)
    assert len(read(tmp_path / "check" / "scores.json")["runs"]) == 3
    assert cross_validate("--folds=2")[0] == 0
    assert not list((tmp_path / "check").glob("predictions-seed*/*"))


def test_a_copy_of_a_recording_in_another_fold_is_refused(cross_validate, data):
    shutil.copy(data / "videos" / "op1.mp4", data / "videos" / "twin.mp4")
    shutil.copy(data / "labels" / "op1.csv", data / "labels" / "twin.csv")
    status, _, errors = cross_validate()
    assert (status, "or a copy" in errors) == (1, True)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--videos=op1", "at least two operations"), ("--test_videos=op1", "--test_videos"), ("--seeds=0", "--seeds")],
)
def test_what_cannot_be_done_is_refused(cross_validate, flag, cause):
    status, _, errors = cross_validate(flag)
    assert (status, cause in errors) == (1, True)


def test_it_takes_a_recipe_for_surgformer_too(surgformer, data, tmp_path):
    flags = ["--recipe=demo", f"--data_dir={data}", f"--cache_dir={tmp_path / 'cache'}", "--max_steps=2", "--folds=2"]
    status, _, errors = surgformer(
        "cross-validate", *flags, "--smooth", f"--output_dir={tmp_path / 'check'}", "--phases", *PHASES
    )
    assert status == 0, errors
    report = read(tmp_path / "check" / "scores.json")
    assert (report["videos"], report["uses_later_frames"]) == (["op1", "op2", "op3"], True)
    (folds,) = read(tmp_path / "check" / "folds.json")["test_videos_by_seed"].values()
    configs = sorted((tmp_path / "check" / "folds").glob("*/config.json"))
    assert [sum(read(path)["smoothing"]["start_counts"]) for path in configs] == [3 - len(fold) for fold in folds]


def test_the_verdict_names_weak_phases_and_their_commonest_error():
    report = {
        "phases": ["A", "B", "C", "D"],
        "strict": {"jaccard_per_phase": [60, 25, 100, None]},
        "confusion_matrix": [[90, 0, 0, 0], [60, 20, 0, 0], [0, 0, 9, 0], [0, 0, 0, 0]],
    }
    verdicts = judge_phases(report, {"A": 5, "B": 1, "C": 5, "D": 0})
    assert [(verdict.grade, verdict.remark) for verdict in verdicts] == [
        ("fair", "40% of its predictions are B"),
        ("weak", "75% of it is taken for A; only 1 video has it"),
        ("good", ""),
        ("never labelled", "the model will never predict it"),
    ]
    assert sum_up(verdicts).startswith("Weak: B.")
