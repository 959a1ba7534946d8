import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf import InputError, Timeline
from surgformer_hf.cases.case import Case
from surgformer_hf.cases.finding import CaseSource, find_cases
from surgformer_hf.results.folder import ResultFolder
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction, StoredRecording, UnfinishedError
from tests.support import FIXTURES

RELEASE = FIXTURES / "release-0.2"
VIDEOS = RELEASE / "recordings" / "videos"
EARLIER = [
    *sorted(FIXTURES.glob("format-1/**/predictions*/**/*.json")),
    *sorted(RELEASE.glob("results*/*.json")),
    RELEASE / "memory-model" / "predictions" / "op3.json",
]


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(RELEASE / "results", tmp_path / "results")


@pytest.mark.parametrize("path", EARLIER, ids=lambda path: path.relative_to(FIXTURES).as_posix())
def test_every_earlier_result_opens_whole(path):
    stored, content = StoredPrediction.read(path), json.loads(path.read_text())
    assert [segment._asdict() for segment in stored.timeline().segments] == content["segments"]
    assert stored.model.fingerprint == content["model"].get("fingerprint")
    assert stored.unfamiliar is None


@given(st.lists(st.integers(-1, 2), min_size=1), st.sampled_from([None, True, False]), st.integers(0, 20))
def test_a_timeline_comes_back_as_it_was(ids, unfamiliar, delay):
    timeline = Timeline(np.array(ids), ("Total", "切開", "a\\"), delay=delay, unfamiliar=unfamiliar)
    stored = StoredPrediction.of(timeline, StoredModel("m"), source=StoredRecording(("\udcff.mp4",), "0" * 16))
    found = StoredPrediction.parse(stored.to_json().encode(errors="backslashreplace"), VIDEOS)
    assert found == stored
    np.testing.assert_equal(vars(found.timeline()), vars(timeline))


def test_an_unfinished_result_is_refused_and_is_not_called_damaged(results):
    stored = StoredPrediction.read(results / "op1.json")
    (results / "op1.json").write_text(stored.to_json(finished=False))
    with pytest.raises(UnfinishedError):
        StoredPrediction.read(results / "op1.json")
    assert ResultFolder(results).named("op1") is None
    assert not ResultFolder(results).damaged


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:300],
        lambda text: "",
        lambda text: text.replace('"phase": "Repair"', '"phase": "Other"'),
        lambda text: text.replace('"duration": 30.0', '"duration": NaN'),
        lambda text: text.replace('"format_version": 1', '"format_version": 99'),
    ],
)
def test_a_damaged_result_is_listed(results, damage):
    (results / "op1.json").write_text(damage((results / "op1.json").read_text()))
    folder = ResultFolder(results)
    assert list(folder.damaged) == ["op1"]
    assert isinstance(folder.damaged["op1"], InputError)
    assert [result.name for result in folder] == ["op2", "op3", "op4"]


def test_a_result_follows_its_recording_and_not_its_name(results, tmp_path):
    folder = ResultFolder(results)
    renamed = Case("op1", (shutil.copyfile(VIDEOS / "op2.mp4", tmp_path / "op1.mp4"),))
    assert folder.of(renamed).name == "op2"
    assert folder.of(Case("op1", (VIDEOS / "op4_part1.mp4",))) is None


def test_a_result_without_a_source_needs_its_name_and_its_length():
    folder, case = ResultFolder(RELEASE / "memory-model" / "predictions"), Case("op3", (VIDEOS / "op3.mp4",))
    assert folder.of(case).seconds == 34
    assert folder.of(replace(case, files=(VIDEOS / "op1.mp4",))) is None


def test_results_keep_their_cases_joined(results):
    folder = ResultFolder(results)
    cases = find_cases(CaseSource([VIDEOS], recorded=folder.joins()))
    assert {case.name: folder.of(case).name for case in cases} == {f"op{n}": f"op{n}" for n in range(1, 5)}
