import json
import shutil

import pytest

from surgformer_hf import label_recording
from surgformer_hf.checkpoints.provenance import load_provenance
from tests.support.training import STORED


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(STORED / "finished-run", tmp_path / "model")


def change(model, **keys):
    path = model / "provenance.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_an_unknown_key_is_named_and_the_rest_is_kept(model):
    change(model, hospital="North")
    with pytest.warns(UserWarning, match="provenance.json: hospital is unknown"):
        provenance = load_provenance(model)
    assert [result["split"] for result in provenance.results] == ["validation", "test"]


def test_a_value_of_the_wrong_kind_is_refused(model):
    change(model, inherited_licenses="mit")
    with pytest.raises(ValueError, match=r"provenance\.json: is damaged: Expected `array`.*inherited_licenses"):
        load_provenance(model)


def test_an_unmerged_adapter_is_refused(model, video):
    (model / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(ValueError, match="adapter that is not merged"):
        label_recording(video, model)
