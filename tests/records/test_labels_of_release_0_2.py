"""The labels that release 0.2's app saved, outside a project."""

import json
import shutil

import pytest

from surgformer_hf.cases.finding import CaseSource
from surgformer_hf.cases.labelled import LabelSource
from surgformer_hf.labels.presets import Preset
from surgformer_hf.labels.saved.spans import Labelling, Span
from surgformer_hf.records import Records, Voucher
from surgformer_hf.storage import identity
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import FIXTURES, contents

PRESET = Preset("own", ("Access", "Repair", "Closure"))
STATES = {
    "2024/op1": "checked",
    "begun": "in progress",
    "done": "checked",
    "new": "new",
    "pat1/video": "checked",
    "split": "checked",
}
CLOSURE = Labelling((Span(0, 12, "Closure", "set"),), checked=True)


@pytest.fixture
def study(tmp_path):
    """As release 0.2 left it."""
    return shutil.copytree(FIXTURES / "release-0.2" / "labels", tmp_path / "study")


def opened(study, output=None):
    return Records(CaseSource([study / "videos"], LabelSource(study / "labels", PRESET)), output=output)


def states(study):
    return {record.name: record.state for record in opened(study)}


def save(study, name, labelling):
    with OutputFolder(study / "labels") as output, opened(study, output).editing(name) as saved:
        saved.save(labelling, saved.load().revision, "tab")


def test_they_keep_their_state_and_versions_without_a_hash(study, monkeypatch):
    monkeypatch.delattr(identity, "_hash_whole")
    before = contents(study)
    assert states(study) == STATES
    records = opened(study)
    assert records.strays == []
    assert [span[:2] for span in records["done"].labels.labelling.rest] == [(4, 9), (9, 12)]
    with records.editing("done") as saved:
        assert [len(version.labelling.spans) for version in saved.versions.newest_first()] == [3, 2, 1]
    assert contents(study) == before


@pytest.mark.parametrize(("name", "table"), [("2024/op1", "op1.csv"), ("pat1/video", "pat1.csv")])
def test_labels_under_a_short_name_are_edited_where_they_are(study, name, table):
    tables = set(study.glob("labels/**/*.csv"))
    save(study, name, CLOSURE)
    assert "0,12,Closure,set" in (study / "labels" / table).read_text()
    assert set(study.glob("labels/**/*.csv")) == tables


def test_a_short_name_that_comes_to_fit_two_cases_stays_with_its_recording(study):
    (study / "videos" / "2023").mkdir()
    (study / "videos" / "new.mp4").rename(study / "videos" / "2023" / "op1.mp4")
    assert states(study)["2024/op1"] == "checked"
    assert states(study)["2023/op1"] == "new"


def test_they_get_the_whole_identity_and_then_notice_an_edit_between_the_samples(study, monkeypatch):
    sample = identity.sample_hash(video := study / "videos" / "done.mp4")
    monkeypatch.setattr(identity, "_is_settled", lambda *_: True)
    with OutputFolder(study / "labels") as output:
        case = (records := opened(study, output))["done"].case
        whole = case.identity()
        with records.editing("done") as saved:
            saved.complete_identity()
    newest = max((study / "labels" / ".review" / "versions" / "done").iterdir())
    assert json.loads(newest.read_text())["recording"] == whole
    assert states(study)["done"] == "checked"

    monkeypatch.setattr(identity, "sample_hash", lambda _: sample)
    video.write_bytes(video.read_bytes() + b"\0\0\0\x08free")
    case.identity()
    assert opened(study)["done"].problem.doubt == "recording"


def test_a_table_that_was_edited_by_hand_keeps_saying_what_was_only_accepted(study):
    table = study / "labels" / "done.csv"
    table.write_text(table.read_text().replace("Closure", "Access"))
    record = opened(study)["done"]
    assert record.seconds_from(Voucher.ACCEPTED) == 8
    assert record.durations == {"Access": 7, "Repair": 5, "Closure": 0}


def test_labels_whose_recording_is_gone_are_strays(study):
    (study / "videos" / "done.mp4").unlink()
    (study / "labels" / "other.csv").write_text("start,end,phase\n0,6,Access\n")
    assert opened(study).strays == ["done", "other"]
