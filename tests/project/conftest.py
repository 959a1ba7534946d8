import pytest

from surgformer_hf import Project
from tests.support.operations import PHASES, write_operations


@pytest.fixture
def project(tmp_path, encoder, monkeypatch):
    """It has three labelled operations and a cache of its own, and is the current folder."""
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "cache"))
    folder = write_operations(tmp_path / "ours")
    Project.create(folder, phases=PHASES, encoder=encoder)
    with (folder / "surgformer.yaml").open("a") as settings:
        settings.write("frame_interval: 2\n")
    monkeypatch.chdir(folder)
    return Project(folder)


@pytest.fixture
def run(surgformer):
    """A command that must succeed. It returns what was printed."""

    def succeeding(*arguments):
        status, output, errors = surgformer(*arguments)
        assert status == 0, errors
        return output

    return succeeding
