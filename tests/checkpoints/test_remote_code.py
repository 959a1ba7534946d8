import json
import shutil

import pytest

from surgformer_hf import InputError, label_recording
from surgformer_hf.checkpoints.remote_code import code_files, refresh_code
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import FIXTURES, ROOT, contents, python

OLD = [FIXTURES / "format-1" / "checkpoint", FIXTURES / "release-0.2" / "memory-model"]


def without_code(folder):
    return {name: content for name, content in contents(folder).items() if not name.endswith(".py")}


@pytest.mark.parametrize("old", OLD, ids=lambda path: path.name)
def test_refreshing_replaces_the_code_and_nothing_else(old, surgformer, tmp_path):
    folder = shutil.copytree(old, tmp_path / "model")
    (folder / "our_script.py").write_text("print('ours')")
    assert "is now" in surgformer("refresh", folder)[1]
    assert without_code(folder) == without_code(old)
    new = code_files(json.loads((folder / "config.json").read_text())["model_type"])
    assert {path.name for path in folder.glob("*.py")} == {*new, "our_script.py"}
    assert all((folder / name).read_bytes() == path.read_bytes() for name, path in new.items())
    assert "is already" in surgformer("refresh", folder)[1]


def test_edited_code_is_kept_and_the_new_belongs_to_the_run(tmp_path):
    folder = shutil.copytree(OLD[1], tmp_path / "model")
    edited = (folder / "layers.py").read_bytes() + b"# Our change\n"
    (folder / "layers.py").write_bytes(edited)
    refresh_code(folder)
    assert [path.read_bytes() for path in folder.glob("earlier-code/*/*")] == [edited]
    output = OutputFolder(folder)
    assert output.owns("layers.py", output.owner_of("config.json"))


def test_another_folder_is_not_refreshed(encoder):
    with pytest.raises(InputError, match="is not the folder of a Surgformer"):
        refresh_code(encoder)


@pytest.mark.slow
@pytest.mark.parametrize("old", OLD, ids=lambda path: path.name)
def test_a_refreshed_checkpoint_gives_its_answers_without_the_package(old, video, tmp_path):
    folder = shutil.copytree(old, tmp_path / "model")
    refresh_code(folder)
    script = ROOT / "tests" / "support" / "without_package.py"
    answers = json.loads(python(script, folder, video, env={"HF_HOME": str(tmp_path / "home")}).stdout)
    expected = label_recording(video, old).probabilities[-1].max()
    assert answers["pipeline"][0]["score"] == pytest.approx(expected, abs=1e-5)
