import json
import shutil

import pytest

from surgformer_hf import Project
from surgformer_hf.checkpoints.provenance import Provenance
from surgformer_hf.storage.identity import sampled_identity
from tests.support import FIXTURES, contents
from tests.support.operations import PHASES, few_videos_flags, write_labels, write_operation, write_operations
from tests.support.timelines import no_figures  # noqa: F401


@pytest.fixture
def data(tmp_path):
    return write_operations(tmp_path / "data")


@pytest.fixture(autouse=True)
def figures_only_where_asked(request):
    if "figures" not in request.node.name:
        request.getfixturevalue("no_figures")


@pytest.fixture
def cross_validate(surgformer, data, encoder, tmp_path):
    def run(*flags, output="check", data=data, encoder=encoder):
        return surgformer(
            "cross-validate", *few_videos_flags(data, encoder), f"--output_dir={tmp_path / output}", *flags
        )

    return run


def read(path):
    return json.loads(path.read_text())


def test_it_gives_tables_figures_and_the_scores_that_score_gives(cross_validate, surgformer, data, tmp_path):
    (data / "cases.csv").write_text("case,grade\nop1,I\nop2,I\nop3,II\n")
    status, output, errors = cross_validate("--by=grade")
    assert status == 0, errors
    for words in ("By video", "No phase is weak", "Its confidence", "Learning curve", "Durations by grade"):
        assert words in output
    for name in ("ribbons", "confusion", "durations", "confidence", "learning-curve"):
        assert (tmp_path / "check" / f"{name}.png").read_bytes().startswith(b"\x89PNG")

    sides = ["--references", data / "labels", "--predictions", tmp_path / "check" / "predictions"]
    scored = json.loads(surgformer("score", *sides, "--json", "--by=grade", "--phases", *PHASES)[1])
    checked = read(tmp_path / "check" / "scores.json")
    for key in scored.keys() - {"trail"}:
        assert checked[key] == scored[key], key
    assert checked["trail"]["labels"] == scored["trail"]["labels"]
    assert checked["trail"]["runs"][0]["model_id"] == scored["trail"]["runs"][0]["model_id"]
    assert [point["operations"] for point in checked["learning_curve"]] == [1, 2]
    assert str(tmp_path).encode() not in b"".join(contents(tmp_path / "check").values())


def test_a_videos_own_labels_have_no_say_in_its_prediction(cross_validate, data, tmp_path):
    cross_validate("--smooth")
    write_labels(data, "op2", (4, 4, 24), PHASES[::-1])
    cross_validate("--smooth", output="again")

    def is_same(name):
        return len({(tmp_path / folder / "predictions" / name).read_text() for folder in ("check", "again")}) == 1

    assert is_same("op2.csv")
    assert not is_same("op1.csv")
    assert read(tmp_path / "check" / "scores.json")["uses_later_frames"]


def test_seeds_deal_other_folds_and_keep_an_operations_files_together(cross_validate, data, tmp_path):
    for part in (1, 2):
        write_operation(data, f"long_part{part}", seed=10 + part)
    assert cross_validate("--folds=2", "--seeds=3")[0] == 0
    deals = read(tmp_path / "check" / "folds.json")["test_videos_by_seed"].values()
    assert len({str(folds) for folds in deals}) > 1
    assert all(("long_part1" in fold) == ("long_part2" in fold) for folds in deals for fold in folds)
    assert len(read(tmp_path / "check" / "scores.json")["runs"]) == 3


def test_a_delay_is_scored_and_said(cross_validate, tmp_path):
    assert "used the next 4 s" in " ".join(cross_validate("--delay=4")[1].split())
    assert read(tmp_path / "check" / "scores.json")["delay"] == 4
    assert read(tmp_path / "check" / "folds.json")["settings"]["delay"] == 4
    assert {fold["head"] for fold in read(tmp_path / "check" / "folds.json")["chosen_by_fold"].values()} == {"linear"}


def test_another_runs_folder_is_refused_and_left_as_it_is(cross_validate, tmp_path):
    cross_validate()
    before = contents(tmp_path / "check")
    assert "it had smooth false, not true" in cross_validate("--smooth")[2]
    for number in (4, 5):
        write_operation(tmp_path / "other", f"op{number}", number)
    assert "other recordings" in cross_validate(data=tmp_path / "other")[2]
    assert contents(tmp_path / "check") == before


def test_a_run_that_recorded_no_settings_is_kept_beside_the_new_one(cross_validate, tmp_path):
    shutil.copytree(FIXTURES / "release-0.2" / "check", tmp_path / "check")
    before = contents(tmp_path / "check")
    assert cross_validate()[0] == 0
    assert contents(tmp_path / "check" / "earlier" / "1") == before
    assert "verdict" in read(tmp_path / "check" / "scores.json")


def test_a_project_checks_what_predict_will_write_and_checks_again(surgformer, data, encoder, monkeypatch):
    Project.create(data, phases=PHASES, encoder=encoder)
    monkeypatch.chdir(data)
    assert surgformer("cross-validate")[0] == 0
    first = read(data / "check" / "scores.json")
    assert first["uses_later_frames"]

    write_labels(data, "op2", (8, 16, 8))
    write_operation(data, "op4", 4)
    assert surgformer("cross-validate")[0] == 0
    second = read(data / "check" / "scores.json")
    assert second["videos"] == [*first["videos"], "op4"]
    assert not (data / "check" / "earlier").exists()

    assert surgformer("cross-validate", "--no-smooth")[0] == 0
    assert not read(data / "check" / "scores.json")["uses_later_frames"]
    assert read(data / "check" / "earlier" / "1" / "scores.json") == second


def test_folds_run_one_by_one_give_what_one_run_gives(cross_validate, data, tmp_path):
    cross_validate(output="at-once")
    assert "once these folds are done too: 1, 2" in cross_validate("--fold=3")[1]
    cross_validate("--fold=1")
    assert not (tmp_path / "check" / "scores.json").exists()
    assert "Verdict" in cross_validate("--fold=2")[1]
    assert contents(tmp_path / "check") == contents(tmp_path / "at-once")

    write_labels(data, "op2", (8, 16, 8))
    assert "once these folds are done too: 2, 3" in cross_validate("--fold=1")[1]


def test_videos_that_the_encoder_has_seen_are_not_tested(cross_validate, data, encoder, tmp_path):
    trained = shutil.copytree(encoder, tmp_path / "trained")
    Provenance(seen_recordings=[sampled_identity(data / "videos" / "op1.mp4")]).save(trained)
    cross_validate(encoder=trained)
    assert read(tmp_path / "check" / "scores.json")["videos"] == ["op2", "op3"]
    cross_validate("--include_seen", encoder=trained, output="marked")
    assert read(tmp_path / "marked" / "scores.json")["seen_videos"] == ["op1"]


def test_an_encoder_without_a_record_of_its_training_is_named_with_the_scores(cross_validate, checkpoint, tmp_path):
    cross_validate(encoder=checkpoint)
    cross_validate(output="backbone")
    for folder, is_named in {"check": True, "backbone": False}.items():
        assert ("no record of their training" in str(read(tmp_path / folder / "scores.json")["warnings"])) == is_named


def test_a_subfolder_stays_in_one_fold(cross_validate, data, tmp_path):
    for number in (4, 5):
        (data / "labels" / "siteB").mkdir(exist_ok=True)
        write_operation(data, f"siteB/op{number}", number)
    cross_validate()
    assert ["siteB/op4", "siteB/op5"] in read(tmp_path / "check" / "folds.json")["test_videos_by_seed"]["0"]


def test_a_labelled_copy_of_a_recording_is_the_same_case(cross_validate, data, tmp_path):
    cross_validate(output="before")
    shutil.copy(data / "videos" / "op1.mp4", data / "videos" / "twin.mp4")
    shutil.copy(data / "labels" / "op1.csv", data / "labels" / "twin.csv")
    assert cross_validate()[0] == 0
    assert read(tmp_path / "check" / "scores.json") == read(tmp_path / "before" / "scores.json")


def test_a_copy_without_the_hidden_folder_is_checked_again_and_loses_nothing(cross_validate, data, tmp_path):
    cross_validate(output="first")
    copy = shutil.copytree(tmp_path / "first", tmp_path / "check", ignore=shutil.ignore_patterns(".*"))
    (copy / "scores.md").write_text("edited")
    before = contents(copy)
    write_labels(data, "op2", (8, 16, 8))
    status, _, errors = cross_validate()
    assert status == 0, errors
    assert contents(copy / "earlier" / "1") == before
    assert read(copy / "scores.json") != read(copy / "earlier" / "1" / "scores.json")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--videos=op1", "at least two operations"),
        ("--test_videos=op1", "--test_videos"),
        ("--seeds=0", "--seeds"),
        ("--fold=4", "--fold must be from 1 to 3"),
        ("--delay=-1", "--delay"),
    ],
)
def test_what_cannot_be_done_is_refused(cross_validate, flag, cause):
    status, _, errors = cross_validate(flag)
    assert status == 1
    assert cause in errors


@pytest.mark.slow
def test_it_takes_a_recipe_for_surgformer_too(surgformer, data, tmp_path):
    flags = ["--recipe=demo", f"--data_dir={data}", f"--cache_dir={tmp_path / 'cache'}", "--max_steps=2", "--folds=2"]
    flags += ["--smooth", f"--output_dir={tmp_path / 'check'}", "--phases", *PHASES]
    status, _, errors = surgformer("cross-validate", *flags)
    assert status == 0, errors
    report = read(tmp_path / "check" / "scores.json")
    assert report["videos"] == ["op1", "op2", "op3"]
    assert report["uses_later_frames"]
    (folds,) = read(tmp_path / "check" / "folds.json")["test_videos_by_seed"].values()
    configs = sorted((tmp_path / "check" / "folds").glob("*/config.json"))
    assert [sum(read(path)["smoothing"]["start_counts"]) for path in configs] == [3 - len(fold) for fold in folds]

    write_labels(data, "op2", (8, 16, 8))
    assert surgformer("cross-validate", *flags)[0] == 0
    assert len(list((tmp_path / "check" / "earlier" / "1" / "folds").glob("*/config.json"))) == 2
