import os
import tempfile

# Set before the libraries are imported. Test processes run side by side, so each gets one thread.
os.environ |= {"OMP_NUM_THREADS": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_OFFLINE": "1"}
# No test may depend on what this machine has downloaded.
os.environ["HF_HUB_CACHE"] = os.path.join(tempfile.gettempdir(), "surgformer-tests-without-downloads")  # noqa: PTH118

import pytest
from hypothesis import settings

from surgformer_hf.cases.synthetic import write_dataset, write_video
from surgformer_hf.cli import main
from tests.support.tiny import noise_frames, save_tiny_checkpoint, save_tiny_encoder, save_tiny_memory_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return save_tiny_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def memory_checkpoint(tmp_path_factory, encoder):
    """It takes a frame every 2 s."""
    return save_tiny_memory_model(tmp_path_factory.mktemp("memory"), encoder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SURGFORMER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def cache_of_one_module(tmp_path_factory, private_cache):
    """A conversion that another module left would be used by default, and its features are rounded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SURGFORMER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """41 seconds, 0 to 40, at 5 fps."""
    path = tmp_path_factory.mktemp("video") / "case.mp4"
    write_video(path, noise_frames(203), fps=5)
    return path


@pytest.fixture(scope="session")
def synthetic_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_dataset(folder, count=4)
    return folder


@pytest.fixture
def surgformer(capsys):
    """Runs the command in this process, and returns its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
