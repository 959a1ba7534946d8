import pytest

from tests.support import contents, python
from tests.support.hub import loopback_hub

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
        server.env["HF_HOME"] = str(tmp_path / "home")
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
