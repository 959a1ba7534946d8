import json
import shutil
from dataclasses import replace

import pytest

from surgformer_hf import label_recording
from surgformer_hf.checkpoints.provenance import (
    FROZEN_BACKBONE,
    Provenance,
    load_provenance,
    provenance_from,
    provenance_of,
)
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


def test_a_withheld_record_stays_known_as_missing_in_all_that_starts_from_it(model, tmp_path):
    recorded = Provenance("random weights", training_videos=1, seen_recordings=["0123456789abcdef"])
    recorded.save(model)
    assert not provenance_from(str(model), "a checkpoint").lacks_training_record

    recorded.without_cases().save(model)
    assert provenance_of(str(model)).lacks_training_record
    trained_on = replace(provenance_from(str(model), "a checkpoint"), training_videos=1, seen_recordings=["f" * 16])
    assert trained_on.lacks_training_record


def test_a_surgformer_without_a_record_may_have_seen_anything_and_a_backbone_has_seen_no_case(checkpoint, encoder):
    assert provenance_from(str(checkpoint), "a checkpoint").lacks_training_record
    assert not provenance_from(str(encoder), FROZEN_BACKBONE).lacks_training_record
