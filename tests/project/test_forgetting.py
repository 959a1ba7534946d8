import shutil

import pytest

from surgformer_hf import SurgformerVideoProcessor, load_clip_dataset
from surgformer_hf.storage.identity import sampled_identity
from tests.support import contents
from tests.support.operations import PHASES


def everything(*folders):
    """Each file's name and bytes, hidden ones too."""
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.as_posix().encode() + path.read_bytes() for path in files}


@pytest.fixture
def computed(project, run):
    """All that can be computed is, from three operations. One of them is Meier's."""
    for folder, suffix in ((project.videos, ".mp4"), (project.labels, ".csv")):
        (folder / "Meier").mkdir()
        (folder / f"op2{suffix}").rename(folder / "Meier" / f"Meier_1961{suffix}")
    run("train", "--test_videos", "Meier_1961")
    for command in ("train", "cross-validate", "predict --thumbnails", "features", "clips --phase Repair"):
        run(*command.split())
    run("clips", "--phase=Repair", "--names", "--output=named")
    processor = SurgformerVideoProcessor(size={"height": 16, "width": 16})
    load_clip_dataset(project.folder, processor, phases=PHASES, splits={"train": "all"})
    return project


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_nothing_of_the_case_is_left_and_all_else_is(computed, run, tmp_path, is_deleted_first):
    recording = computed.videos / "Meier" / "Meier_1961.mp4"
    sample, cache = sampled_identity(recording), tmp_path / "cache"
    if is_deleted_first:
        shutil.rmtree(recording.parent)
    inputs, before = everything(computed.videos, computed.labels), everything(computed.folder, cache)
    assert run("forget", "Meier/Meier_1961", "--dry-run").count("Meier_1961.html") == 1
    assert everything(computed.folder).items() <= before.items()

    output = run("forget", "Meier/Meier_1961")
    assert "The model in model was trained on it" in output
    assert everything(computed.videos, computed.labels) == inputs
    left = {path: content for path, content in everything(computed.folder, cache).items() if path not in inputs}
    assert [path for path, content in left.items() if b"Meier" in content] == []
    assert [path for path in left if sample in path.as_posix()] == []
    assert len(contents(computed.folder / "clips")) == 2
    assert len(list(cache.glob("features/*/*.float32"))) == 2
    assert len(list(cache.glob("frames/**/frames.uint8"))) == 2
    assert (computed.predicted_dir / "op1.html").exists()


def test_a_result_that_someone_edited_is_left_and_named(project, run, surgformer):
    run("train")
    run("predict")
    (project.predicted_dir / "op1.csv").write_text("corrected")
    status, _, errors = surgformer("forget", "op1")
    assert status == 1
    assert "op1.csv: was changed by someone" in errors
    assert [path.name for path in project.predicted_dir.glob("op1*")] == ["op1.csv"]


def test_a_name_that_is_only_similar_removes_nothing(project, surgformer):
    assert "is no case" in surgformer("forget", "op01")[2]
