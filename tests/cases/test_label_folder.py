"""Which labels are a case's own, and how far they have come."""

import json
import shutil

import pytest

from surgformer_hf.cases.finding import CaseSource, find_cases
from surgformer_hf.cases.label_folder import LabelFolder
from surgformer_hf.cases.labelled import LabelSource
from surgformer_hf.labels.presets import Preset
from surgformer_hf.labels.saved.spans import Labelling, Span
from surgformer_hf.storage import identity
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import FIXTURES, contents

PRESET = Preset("own", ("Access", "Repair", "Closure"))
STATES = {
    "2024/op1": "checked",
    "begun": "in progress",
    "done": "checked",
    "new": "none",
    "pat1/video": "checked",
    "split": "checked",
}
CLOSURE = Labelling((Span(0, 12, "Closure", "set"),), checked=True)


@pytest.fixture
def study(tmp_path):
    """As release 0.2 left it."""
    return shutil.copytree(FIXTURES / "release-0.2" / "labels", tmp_path / "study")


def opened(study, output=None):
    source = LabelSource(study / "labels", PRESET)
    cases = find_cases(CaseSource([study / "videos"], source))
    return cases, LabelFolder(source, cases, output)


def states(study):
    cases, labels = opened(study)
    return {case.name: labels.read(case).state for case in cases}


def save(study, name, labelling):
    with OutputFolder(study / "labels") as output:
        cases, labels = opened(study, output)
        with labels.editing(cases[name]) as saved:
            saved.save(labelling, saved.load().revision, "tab")


def test_labels_of_release_0_2_keep_their_state_and_versions_without_a_hash_or_a_scan(study, monkeypatch):
    monkeypatch.delattr(identity, "_hash_whole")
    monkeypatch.delattr("surgformer_hf.cases.case.Case.open")
    before = contents(study)
    assert states(study) == STATES
    cases, labels = opened(study)
    assert labels.strays == []
    assert [span[:2] for span in labels.read(cases["done"]).labelling.rest] == [(4, 9), (9, 12)]
    with labels.editing(cases["done"]) as saved:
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
    assert states(study)["2023/op1"] == "none"


def test_a_recording_that_replaced_a_checked_one_has_no_labels(study):
    (study / "videos" / "new.mp4").replace(study / "videos" / "done.mp4")
    cases, labels = opened(study)
    assert labels.read(cases["done"]).state == "none"
    assert labels.read(cases["done"]).spans == ()
    assert "another recording" in labels.read(cases["done"]).hold


def test_old_labels_get_the_whole_identity_and_then_notice_an_edit_between_the_samples(study, monkeypatch):
    sample = identity.sample_hash(video := study / "videos" / "done.mp4")
    with OutputFolder(study / "labels") as output:
        cases, labels = opened(study, output)
        monkeypatch.setattr(identity, "_is_settled", lambda *_: True)
        whole = cases["done"].identity()
        with labels.editing(cases["done"]) as saved:
            saved.complete_identity()
    newest = max((study / "labels" / ".review" / "versions" / "done").iterdir())
    assert json.loads(newest.read_text())["recording"] == whole
    assert labels.read(cases["done"]).state == "checked"

    monkeypatch.setattr(identity, "sample_hash", lambda _: sample)
    video.write_bytes(video.read_bytes()[::-1])
    cases["done"].identity()
    assert labels.read(cases["done"]).state == "none"


def test_labels_that_stop_before_the_recording_does_are_not_checked_once_that_is_known(study, monkeypatch):
    monkeypatch.setattr(identity, "_is_settled", lambda *_: True)
    (study / "labels" / "new.csv").write_text("start,end,phase\n0,6,Access\n")
    cases, labels = opened(study)
    labels.read(cases["new"])
    cases["new"].seconds()
    assert labels.read(cases["new"]).state == "in progress"


def test_a_table_that_was_edited_by_hand_keeps_saying_what_was_only_accepted(study):
    table = study / "labels" / "done.csv"
    table.write_text(table.read_text().replace("Closure", "Access"))
    cases, labels = opened(study)
    assert labels.read(cases["done"]).inferred_seconds == 8
    assert labels.read(cases["done"]).timeline(PRESET.phases).durations == {"Access": 7, "Repair": 5, "Closure": 0}


def test_labels_whose_recording_is_gone_are_strays(study):
    (study / "videos" / "done.mp4").unlink()
    (study / "labels" / "other.csv").write_text("start,end,phase\n0,6,Access\n")
    assert opened(study)[1].strays == ["done", "other"]
