"""A project that is copied, taken to another machine, or used beside Excel."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from surgformer_hf import LiveSession
from surgformer_hf.model.phase_memory import PhaseMemory
from surgformer_hf.prediction.batch.stored_results import StoredResults
from surgformer_hf.runtime.predictor import Predictor
from tests.support import FIXTURES, contents
from tests.support.operations import write_labels, write_operation
from tests.support.predicting import rows
from tests.support.windows import held_open


@pytest.fixture
def predicted(project, run):
    """The folder of results, of which op4's is the only one without labels."""
    write_operation(project.folder, "op4", seed=4)
    (project.labels / "op4.csv").unlink()
    project.table_file.write_text("case,surgeon\nop1,A\nop4,B\n")
    run("train")
    run("predict")
    return project.predicted_dir


def forbid(monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, lambda *_: pytest.fail("it was computed again"))


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float16"])
def test_on_another_machine_nothing_is_computed_again(project, predicted, run, tmp_path, monkeypatch, dtype):
    moved = shutil.copytree(project.folder, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.rmtree(moved / "predicted" / ".surgformer")
    for file in moved.glob("predicted/*.json"):  # As a processor with a faster precision would have left it.
        file.write_text(file.read_text().replace('"float32"', f'"{dtype}"'))
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "another cache"))
    monkeypatch.chdir(moved)
    forbid(monkeypatch, Predictor, "run")
    forbid(monkeypatch, PhaseMemory, "classify")
    assert run("predict") == ""
    (moved / "predicted" / "op4.vtt").unlink()
    run("predict")
    assert contents(moved / "predicted")["op4.vtt"] == contents(predicted)["op4.vtt"]


def test_training_after_a_predicted_case_is_labelled_encodes_nothing(project, predicted, run, monkeypatch):
    write_labels(project.folder, "op4", (8, 14, 8))
    forbid(monkeypatch, Predictor, "run")
    run("train")
    assert json.loads((project.model_dir / "provenance.json").read_text())["training_videos"] == 4


def test_results_that_lost_their_ledger_are_replaced(project, predicted, run):
    shutil.rmtree(predicted / ".surgformer")
    earlier = rows(predicted / "summary.csv")
    write_labels(project.folder, "op1", (5, 17, 8))
    write_labels(project.folder, "op4", (9, 13, 8))
    run("train")
    assert run("predict").count(".csv") == 4
    assert rows(predicted / "summary.csv") != earlier


@pytest.mark.parametrize("release", ["release-0.2/results", "release-0.3/project/predicted"])
def test_so_are_those_of_earlier_releases(surgformer, tmp_path, release):
    stored = FIXTURES / release
    out = shutil.copytree(stored, tmp_path / "out", ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copyfile)
    (out / "summary.csv").write_text(
        "".join(",".join(line.split(",")[:12]) + "\n" for line in (stored / "summary.csv").read_text().splitlines())
    )
    videos = (
        next(stored.parent.rglob("videos/op3.mp4")) if "0.3" in release else stored.parent / "recordings/videos/op3.mp4"
    )
    model = FIXTURES / "release-0.2" / "memory-model"
    status, output, errors = surgformer("predict", videos, "--model", model, "--output", out, "--delay=4")
    assert (status, output.strip()) == (0, str(out / "op3.csv")), errors


def move_a_second(text):
    """From op4's first phase to its second, so that the row still adds up."""
    *others, last = text.splitlines()
    cells = last.split(",")
    cells[4:6] = str(int(cells[4]) - 1), str(int(cells[5]) + 1)
    return "\n".join([*others, ",".join(cells), ""])


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("op4.ffmetadata", lambda text: text.replace("Repair", "Mesh")),
        ("op4.html", lambda text: text.replace("<body>", "<body>My remarks")),
        ("summary.csv", move_a_second),
        ("summary.csv", lambda text: text.replace(",B\n", ",C\n")),
        ("summary.csv", lambda text: text.replace("\n", ",mine\n")),
    ],
)
def test_what_someone_changed_is_kept_without_a_ledger_too(predicted, surgformer, name, edit):
    shutil.rmtree(predicted / ".surgformer")
    (predicted / name).write_text(edited := edit((predicted / name).read_text()))
    status, _, errors = surgformer("predict", "--no-smooth")
    assert (status, errors.count("is not known"), f"{name}: is not known" in errors) == (1, 1, True)
    assert (predicted / name).read_text() == edited


@pytest.mark.parametrize("name", ["op2.csv", "op2.html", "summary.csv"])
def test_a_file_that_excel_holds_stops_nothing_else_and_leaves_its_case_whole(predicted, surgformer, run, name):
    earlier = contents(predicted)
    with held_open(predicted / name):
        status, output, errors = surgformer("predict", "--no-smooth")
    assert (status, f"{name}: is open in another program" in errors) == (1, True)
    assert output.count(".csv") == (4 if name == "summary.csv" else 3)
    of_its_case = {file: content for file, content in earlier.items() if file.startswith(Path(name).stem)}
    assert contents(predicted).items() > of_its_case.items()
    assert len(rows(predicted / "summary.csv")) == 4
    run("predict", "--no-smooth")


def test_a_file_that_excel_opens_while_the_model_runs_leaves_its_case_whole(predicted, surgformer, monkeypatch):
    monkeypatch.setattr(StoredResults, "require_closed", lambda *_: None)
    earlier = (predicted / "op2.json").read_bytes()
    with held_open(predicted / "op2.vtt"):
        assert surgformer("predict", "--no-smooth")[0] == 1
    assert (predicted / "op2.json").read_bytes() == earlier


@pytest.mark.skipif(sys.platform != "linux", reason="reads what is mapped from /proc")
def test_a_loaded_model_keeps_no_file_mapped_which_windows_could_not_replace(project):
    for load in (project.train, lambda: LiveSession(project.model_dir, backend="torch")):
        loaded = load()
        assert str(project.model_dir.resolve()) not in Path("/proc/self/maps").read_text(), loaded
