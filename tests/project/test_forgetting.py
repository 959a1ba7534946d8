"""After `forget`, a search for the case's name and hash finds only what it said would remain."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace as with_fields

from surgformer_hf import SurgformerVideoProcessor, load_clip_dataset
from surgformer_hf.labels.saved.spans import Span
from surgformer_hf.spot_checks import SpotChecks
from surgformer_hf.storage.identity import recording_identity, sample_hash
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import FIXTURES, contents
from tests.support.operations import PHASES, write_operation

CASE = "Meier/Meier_1961"


def everything(*folders):
    """Each file's name and bytes, hidden ones too."""
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.as_posix().encode() + path.read_bytes() for path in files}


class Search:
    """For a recording's hashes and a name, in a project and its cache."""

    def __init__(self, recording, name="Meier", folders=None):
        self._needles = [name, sample_hash(recording), *recording_identity(recording).split("-")]
        self._folders = folders or [Path.cwd(), Path.cwd().parent / "cache"]

    def found(self):
        paths = (path for folder in self._folders for path in folder.rglob("*"))
        texts = {path: path.name.encode() + (path.read_bytes() if path.is_file() else b"") for path in paths}
        return sorted(path for path, text in texts.items() if any(each.encode() in text for each in self._needles))

    def beyond(self, output):
        """What is found outside the paths that the command listed as remaining, and their folders."""
        said = [line.strip() for line in output.partition("These ")[2].splitlines() if line.startswith("  ")]
        remaining = [Path(line).absolute() for line in said]
        return [
            path
            for path in self.found()
            if not any(path.is_relative_to(each) or each.is_relative_to(path) for each in remaining)
        ]


@pytest.fixture
def recording(project):
    """Meier's, which has no labels yet."""
    for folder in (project.videos, project.labels):
        (folder / "Meier").mkdir()
    write_operation(project.folder, CASE, 9)
    (project.labels / f"{CASE}.csv").rename(project.folder.parent / "sheet.csv")
    (project.labels / "Meier").rmdir()
    return project.videos / f"{CASE}.mp4"


def label_in_app(project, name=CASE):
    with OutputFolder(project.labels) as output, project.records(output=output).editing(name) as saved:
        for end in (8, 9):
            labels = saved.load()
            spans = Span(0, end, "Access", "set"), Span(end, 22, "Repair", "set"), Span(22, 30, "Closure", "set")
            saved.save(with_fields(labels.labelling, stretches=spans, checked=True), labels.revision, "test")


def label_in_sheet(project):
    (project.labels / "Meier").mkdir()
    shutil.copy(project.folder.parent / "sheet.csv", project.labels / f"{CASE}.csv")


def only_labelled(project, run):
    label_in_app(project)


def only_trained_on(project, run):
    label_in_sheet(project)
    run("train")


def only_predicted(project, run):
    project.table_file.write_text(f"case,surgeon\n{CASE},A\nop1,A\n")
    for command in ("train", "predict", "study --spot-checks 1"):
        run(*command.split())
    assert SpotChecks.read(project.folder).drawn


@pytest.mark.parametrize("is_deleted_first", [False, True])
@pytest.mark.parametrize("past", [only_labelled, only_trained_on, only_predicted])
def test_only_what_it_names_remains_and_nothing_once_its_advice_is_followed(
    project, recording, run, past, is_deleted_first
):
    past(project, run)
    search = Search(recording)
    if is_deleted_first:
        shutil.rmtree(recording.parent)
    output = run("forget", CASE)
    assert search.beyond(output) == []
    assert ("These models learnt from it" in output) is (past is only_trained_on)

    for folder in (project.videos / "Meier", project.labels / "Meier", project.model_dir):
        shutil.rmtree(folder, ignore_errors=True)
    project.table_file.unlink(missing_ok=True)
    run("train")
    assert search.found() == []


@pytest.fixture
def computed(project, recording, run):
    """All that can be computed is."""
    label_in_app(project)
    run("train", "--test_videos", "Meier_1961")
    for command in ("train", "cross-validate", "predict --thumbnails", "features", "score --include-seen --output=s"):
        run(*command.split())
    run("clips", "--phase=Repair", "--keep-outside")
    run("clips", "--phase=Repair", "--keep-outside", "--names", "--output=named")
    processor = SurgformerVideoProcessor(size={"height": 16, "width": 16})
    load_clip_dataset(project.folder, processor, phases=PHASES, splits={"train": "all"})
    return project


@pytest.mark.parametrize(("is_deleted_first", "has_ledgers"), [(False, True), (True, True), (True, False)])
def test_nothing_of_the_case_is_left_and_all_else_is(computed, recording, run, tmp_path, is_deleted_first, has_ledgers):
    search, cache = Search(recording), tmp_path / "cache"
    if is_deleted_first:
        shutil.rmtree(recording.parent)
    for hidden in () if has_ledgers else list(computed.folder.rglob(".surgformer")):
        shutil.rmtree(hidden)
    table, before = (computed.labels / f"{CASE}.csv").read_bytes(), everything(computed.folder)
    assert run("forget", CASE, "--dry-run").count("Meier_1961.html") == 1
    assert everything(computed.folder) == before

    output = run("forget", CASE)
    assert search.beyond(output) == []
    remaining = {line.strip() for line in output.partition("These ")[2].splitlines() if line.startswith("  ")}
    yours = {f"labels/{CASE}.csv", *[f"videos/{CASE}.mp4"] * (not is_deleted_first)}
    assert {Path(path).as_posix() for path in remaining} == {*yours, "model"}
    assert (computed.labels / f"{CASE}.csv").read_bytes() == table
    assert recording.exists() is not is_deleted_first
    assert len(contents(computed.folder / "clips")) == len(contents(computed.folder / "named")) == 3
    assert len(list(cache.glob("features/*/*.float32"))) == len(list(cache.glob("frames/**/frames.uint8"))) == 3
    assert (computed.predicted_dir / "op1.html").exists()


def test_a_recording_that_release_0_3_trained_on_is_found_by_its_place_in_the_cache(project, recording, run):
    """That release kept no ties."""
    only_trained_on(project, run)
    search = Search(recording)
    for folder in (recording.parent, project.folder / ".surgformer"):
        shutil.rmtree(folder)
    assert search.beyond(run("forget", CASE)) == []


def test_a_project_of_release_0_3_forgets_a_case_that_the_app_labelled(run, tmp_path, monkeypatch):
    copy = shutil.copytree(FIXTURES / "release-0.3", tmp_path / "release")
    monkeypatch.setenv("SURGFORMER_CACHE", str(copy / "cache"))
    monkeypatch.chdir(copy / "project")
    search = Search(Path("videos/op6.mp4"), "op6", [copy / "project", copy / "cache"])
    assert any(".review" in path.parts for path in search.found())
    assert search.beyond(run("forget", "op6")) == []


def test_its_copies_and_its_former_name_go_too(project, recording, run):
    only_predicted(project, run)
    search = Search(recording)
    shutil.copy(recording, project.videos / "best.mp4")
    recording.rename(project.videos / "case07.mp4")
    recording.parent.rmdir()
    output = run("forget", "case07")
    assert search.beyond(output) == []
    assert "best.mp4" in output


def test_another_patients_labels_under_its_name_are_left_alone(project, recording, run, surgformer):
    label_in_app(project)
    recording.rename(project.videos / "case07.mp4")
    assert "is the case case07 today" in surgformer("forget", CASE)[2]
    (project.videos / "op1.mp4").rename(recording)
    before = contents(project.labels / ".review" / "versions")
    output = run("forget", CASE)
    assert contents(project.labels / ".review" / "versions") == before != {}
    assert "Meier_1961.csv" not in output


def test_python_gets_what_was_removed_and_what_remains(project):
    project.train_model()
    [(name, forgotten)] = project.forget(cases="op2").items()
    assert (name, forgotten.models, forgotten.changed) == ("op2", [project.model_dir], [])
    assert forgotten.remaining == [project.videos / "op2.mp4", project.labels / "op2.csv"]
    assert {path.suffix for path in forgotten.removed} >= {".float32", ".json"}


def test_a_result_that_someone_edited_is_left_and_named(project, run, surgformer):
    run("train")
    run("predict")
    (project.predicted_dir / "op1.csv").write_text("corrected")
    status, _, errors = surgformer("forget", "op1")
    assert status == 1
    assert "op1.csv: was changed by someone" in errors
    assert [path.name for path in project.predicted_dir.glob("op1*")] == ["op1.csv"]
    assert b"op1" not in (project.predicted_dir / ".surgformer" / "ledger").read_bytes()


def test_a_clip_that_someone_made_of_ours_is_left_and_named(project, run, surgformer):
    clip = Path(run("clips", "labels/op1.csv", "--phase=Repair", "--keep-outside").strip())
    narrated = Path(shutil.copy(clip, clip.with_stem(f"{clip.stem} narrated")))
    assert f"{narrated.name}: was changed by someone" in surgformer("forget", "op1")[2]
    assert list(clip.parent.glob("*.mp4")) == [narrated]


def test_a_name_that_is_only_similar_removes_nothing(project, surgformer):
    assert "is no case" in surgformer("forget", "op01")[2]
