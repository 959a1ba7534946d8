import json

import pytest

from tests.support import contents, python
from tests.support.hub import loopback_hub
from tests.support.operations import few_videos_flags, write_operations

USE_BOTH_KINDS_AND_AN_ENCODER = """
import sys, surgformer_hf
from surgformer_hf.checkpoints.encoders import load_encoder
from surgformer_hf.checkpoints.provenance import provenance_from
for name in ("lab/clip", "lab/memory"):
    print(surgformer_hf.label_recording(sys.argv[1], name).segments)
print(load_encoder("lab/encoder").processor.image_mean, provenance_from("lab/encoder", "").inherited_licenses)
"""


@pytest.fixture
def hub(tmp_path):
    with loopback_hub() as server:
        server.env |= {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "home" / "hub")}
        yield server


@pytest.mark.slow
def test_what_was_downloaded_asks_a_hub_that_is_out_of_reach_only_once(
    hub, checkpoint, memory_checkpoint, encoder, video
):
    for name, folder in {"clip": checkpoint, "memory": memory_checkpoint, "encoder": encoder}.items():
        files = contents(folder) | {"README.md": b"---\nlicense: mit\n---\n"}
        hub.repos[f"lab/{name}"] = {"private": True, "files": files}
    usual = python("-c", USE_BOTH_KINDS_AND_AN_ENCODER, video, env=hub.env).stdout
    for outage in (503, "hang"):
        hub.outage, hub.requests = outage, 0
        assert python("-c", USE_BOTH_KINDS_AND_AN_ENCODER, video, env=hub.env).stdout == usual
        assert hub.requests == len(hub.repos)


def test_a_gated_model_says_how_to_get_in(hub, video, tmp_path):
    hub.repos["lab/gated"] = {"private": False, "files": {}, "gated": True}
    command = ["-m", "surgformer_hf", "predict", video, "--model=lab/gated", f"--output={tmp_path / 'out'}"]
    errors = python(*command, env=hub.env, check=False).stderr
    assert "accept its terms" in errors
    assert "hf auth login" in errors


# Prints what the checks for leaks and licences are told, or why the run stops.
ASK_FOR_LEAKS_AND_LICENCES = """
from surgformer_hf import InputError
from surgformer_hf.checkpoints import model_files, provenance
model_files._SECONDS_TO_WAIT_FOR_A_FILE = 1
try:
    print(provenance.seen_by("lab/encoder"), model_files.card_licenses("lab/encoder"))
except InputError as error:
    print(error)
"""
FETCH_THE_WEIGHTS_ALONE = """
from huggingface_hub import hf_hub_download
for name in ("config.json", "model.safetensors", "preprocessor_config.json"):
    hf_hub_download("lab/encoder", name)
"""
TOLD = "['feedface'] ['cc-by-nc-nd-4.0']\n"


@pytest.fixture
def trained_encoder(hub, encoder):
    files = contents(encoder) | {"README.md": b"---\nlicense: cc-by-nc-nd-4.0\n---\n"}
    files["provenance.json"] = json.dumps({"format_version": 1, "seen_recordings": ["feedface"]}).encode()
    hub.repos["lab/encoder"] = {"private": False, "files": files}
    return files


@pytest.mark.parametrize(
    ("outage", "of"), [(429, ""), (500, ""), ("hang", ""), (429, "README.md"), ("hang", "provenance.json")]
)
def test_a_hub_in_trouble_skips_no_check(hub, trained_encoder, outage, of):
    python("-c", FETCH_THE_WEIGHTS_ALONE, env=hub.env)
    hub.outage, hub.outage_of = outage, of
    assert "cannot be fetched" in python("-c", ASK_FOR_LEAKS_AND_LICENCES, env=hub.env).stdout
    for hub.outage in (None, outage):
        assert python("-c", ASK_FOR_LEAKS_AND_LICENCES, env=hub.env).stdout == TOLD


@pytest.mark.parametrize(
    "fetch",
    [
        FETCH_THE_WEIGHTS_ALONE + ASK_FOR_LEAKS_AND_LICENCES,
        "import huggingface_hub as h; h.snapshot_download('lab/encoder')",
    ],
)
def test_a_file_that_the_repo_is_known_to_lack_is_not_missed_offline(hub, trained_encoder, fetch):
    del trained_encoder["provenance.json"]
    python("-c", fetch, env=hub.env)
    told = python("-c", ASK_FOR_LEAKS_AND_LICENCES, env=hub.env | {"HF_HUB_OFFLINE": "1"}).stdout
    assert told == "[] ['cc-by-nc-nd-4.0']\n"


def test_a_busy_hub_gives_no_model_a_freer_licence_than_its_encoders(hub, trained_encoder, tmp_path):
    python("-c", FETCH_THE_WEIGHTS_ALONE, env=hub.env)
    hub.outage = 429
    flags = few_videos_flags(write_operations(tmp_path / "data"), "lab/encoder")
    command = ["-m", "surgformer_hf", "train", *flags, "--license=apache-2.0", f"--output_dir={tmp_path / 'model'}"]
    done = python(*command, env=hub.env, check=False)
    assert (done.returncode, (tmp_path / "model").exists()) == (1, False)
    assert "HTTP 429" in done.stderr


def test_a_model_that_an_earlier_release_downloaded_predicts_offline(hub, memory_checkpoint, video, tmp_path):
    hub.repos["lab/memory"] = {"private": True, "files": contents(memory_checkpoint)}
    predict = ["-m", "surgformer_hf", "predict", video, "--model=lab/memory", "--backend=torch", "--formats"]
    python(*predict, "--output", tmp_path / "online", env=hub.env)
    [never_asked_for] = (tmp_path / "home").glob("hub/*/.no_exist/*/outside.json")
    never_asked_for.unlink()
    hub.outage = 503
    python(*predict, "--output", tmp_path / "offline", env=hub.env)
    assert (tmp_path / "offline" / "case.csv").read_text() == (tmp_path / "online" / "case.csv").read_text()
