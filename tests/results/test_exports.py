import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf import Timeline
from surgformer_hf.cases.case import Case
from surgformer_hf.labels.annotations import read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import find_preset
from surgformer_hf.records import Record
from surgformer_hf.results import exports
from surgformer_hf.results.folder import Result, ResultFolder
from surgformer_hf.results.summary import summary_csv
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction
from tests.support.recordings import ffmpeg
from tests.support.timelines import from_runs, runs

NAMES = ("=1+1", "<b>x</b> --> y", 'a;b,"c"#\\', "Start", "End", "Time", "Étape 7")


def timeline(phase_runs):
    ids = from_runs(phase_runs)
    return Timeline(ids, NAMES, probabilities=np.eye(7, dtype=np.float32)[ids])


@given(runs, st.sampled_from([1, 25, 29.97]))
def test_tables_read_back_as_they_were_written(tmp_path_factory, phase_runs, fps):
    written, path = timeline(phase_runs), tmp_path_factory.mktemp("tables") / "v.csv"
    for text in (exports.prediction_csv(written), exports.challenge_table(written, fps)):
        path.write_text(text, encoding="utf-8")
        found = read_annotations({path: "v"}, find_preset(None, NAMES), ReadOptions("prediction", fps=fps))[
            "v"
        ].timeline
        assert found.segments == written.segments


def test_spreadsheets_get_no_formula():
    shown = timeline([(0, 2)])
    assert exports.prediction_csv(shown).startswith("time,phase,'=1+1,")
    assert "\n0,'=1+1," in exports.prediction_csv(shown)
    result = Result("@case", Path(), StoredPrediction.of(shown, StoredModel("=model")), None, 0)
    ids, columns = {name: index for index, name in enumerate(NAMES)}, {"=a": "=b", "c": "-1.5"}
    record = Record(Case("@case", (Path(),)), NAMES, 2, result=result, phase_of=ids, columns=columns)
    table = summary_csv([record], headings=list(columns))
    assert "\n'@case,2,1,false,2," in table
    assert ",'=model," in table
    assert table.endswith(",'=b,-1.5\n")
    assert "problem,'=a,c\n" in table


def test_webvtt():
    cues = "00:00:00.000 --> 01:00:01.000\n=1+1\n\n01:00:01.000 --> 01:00:03.000\n&lt;b&gt;x&lt;/b&gt; --&gt; y\n"
    assert exports.webvtt(timeline([(0, 3601), (1, 2)])) == f"WEBVTT\n\nNOTE {exports.PREDICTION_NOTE}\n\n{cues}"


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
def test_ffmpeg_adds_the_chapters(video, tmp_path):
    names = (*NAMES[:2], "a;b#c\\d\\", *NAMES[3:])
    shown = Timeline(from_runs([(0, 10), (2, 20), (6, 10)]), names)
    (tmp_path / "chapters").write_text(exports.ffmpeg_chapters(shown), encoding="utf-8")
    ffmpeg("-i", video, "-i", tmp_path / "chapters", "-map_chapters", 1, "-c", "copy", tmp_path / "out.mkv")
    with av.open(tmp_path / "out.mkv") as container:
        found = [(c["start"] * c["time_base"], c["metadata"]["title"].rstrip()) for c in container.chapters()]
    assert found == [(start, phase) for start, _, phase in shown.segments]


def test_unlabelled_seconds_get_no_phase():
    gapped = timeline([(3, 1), (-1, 1), (4, 1)])
    assert exports.challenge_table(gapped, 1) == "Frame\tPhase\n0\tStart\n1\t\n2\tEnd\n"
    assert "\n1,," in exports.prediction_csv(gapped)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.integers(0, 99))
def test_a_stored_prediction_comes_back_whole(tmp_path_factory, ids, seed):
    random, stem = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "stored"
    shares, computed = random.dirichlet(np.ones(7), len(ids)).astype(np.float32), random.random(len(ids)) < 0.5
    written = Timeline(np.array(ids), NAMES, probabilities=shares, computed=computed, uses_later_frames=True)
    stem.with_suffix(".csv").write_text(exports.prediction_csv(written), encoding="utf-8")
    StoredPrediction.of(written, StoredModel("m")).write(stem.with_suffix(".json"))
    found = ResultFolder(stem.with_suffix(".json")).named("stored").timeline()
    np.testing.assert_equal(vars(found), vars(exports.as_stored(written)))
