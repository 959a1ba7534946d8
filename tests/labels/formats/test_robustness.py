"""Whatever is written is read back equal, and whatever is damaged gives a result or a clear error."""

import json
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from surgformer_hf.errors import InputError
from surgformer_hf.labels.annotations import read_annotations
from surgformer_hf.labels.formats import elan, label_studio, own, source, workbooks
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import find_preset
from surgformer_hf.labels.writing import frame_table
from surgformer_hf.results import exports
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction
from surgformer_hf.timeline import Timeline
from tests.labels.formats.test_samples import EXPECTED, FORMS
from tests.labels.formats.test_sheets import save_ods, save_xls
from tests.labels.formats.test_tools import FILES
from tests.support.labels import OWN, read_text
from tests.support.timelines import from_runs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AWKWARD = find_preset(None, ["=SUM(A1)", 'a, "b"; c', "<i> & é", "7", "End", "Total", "縫合 #2"])
ROUND_TRIPS = {
    "v.csv": lambda timeline, fps: own.write_table(timeline),
    "v-phase.txt": frame_table,
    "v.eaf": lambda timeline, fps: elan.write(timeline, Path("v.mp4")),
    "p.json": lambda timeline, fps: label_studio.write([label_studio.task(timeline, "v.mp4", fps, False)]),
}
OF_PREDICTIONS = {
    "v.csv": exports.prediction_csv,
    "v.json": lambda timeline: StoredPrediction.of(timeline, StoredModel("ours")).to_json(),
    "v.vtt": exports.webvtt,
    "v.ffmetadata": exports.ffmpeg_chapters,
}


def phase_ids(lowest):
    return st.lists(st.tuples(st.integers(lowest, 6), st.integers(1, 12)), min_size=1, max_size=8).map(from_runs)


def read_back(folder, name, text, **options):
    (folder / name).write_text(text, encoding="utf-8")
    return read_annotations({folder / name: "v"}, AWKWARD, ReadOptions(**options))["v"].timeline


@given(phase_ids(-1), st.sampled_from([1, 3, 25]), st.sampled_from([25, 29.97, 60]))
def test_labels_are_read_back_equal(tmp_path_factory, ids, rate, fps):
    assume(ids.max() >= 0)
    for name, write in ROUND_TRIPS.items():
        text = write(Timeline(ids, AWKWARD.phases, rate), fps)
        options = {"sample_fps": rate, "fps": fps if name.endswith(".txt") else None}
        assert read_back(tmp_path_factory.getbasetemp(), name, text, **options).phase_ids.tolist() == ids.tolist(), name


@given(phase_ids(0), st.booleans())
@settings(max_examples=30)
def test_predictions_are_read_back_equal(tmp_path_factory, ids, is_offline):
    timeline = Timeline(ids, AWKWARD.phases, probabilities=np.eye(7, dtype="f")[ids], uses_later_frames=is_offline)
    for name, write in OF_PREDICTIONS.items():
        found = read_back(tmp_path_factory.getbasetemp(), name, write(timeline), role="prediction")
        assert found.phase_ids.tolist() == ids.tolist(), name
        assert found.uses_later_frames == (is_offline and name != "v.csv")


def test_another_reader_of_eaf_agrees_with_what_is_written(tmp_path):
    import pympi

    timeline = Timeline(np.array([-1, 0, 0, 2]), AWKWARD.phases)
    (tmp_path / "v.eaf").write_text(elan.write(timeline, Path("my case.mp4")), encoding="utf-8")
    document = pympi.Elan.Eaf(tmp_path / "v.eaf", suppress_version_warning=True)
    assert document.get_annotation_data_for_tier("Phases") == [(1000, 3000, "=SUM(A1)"), (3000, 4000, "<i> & é")]
    assert len(document.get_cv_entries("phases")) == 7
    assert document.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./my%20case.mp4"


WRONG_VALUES = [None, True, -1, 1e308, 10**400, float("nan"), "", "x", "../..", "\ud800", [], [[]], {}, {"a": 1}]
WRONG_WORDS = ["", "-1", "1e999", "nan", "9" * 400, "x", '"', "1:2:3:4", "²", "\0", "\t", ",", "0", "End"]


def with_a_wrong_value(content, chance):
    if not isinstance(content, dict | list) or not content or chance.random() < 0.12:
        return chance.choice(WRONG_VALUES)
    key = chance.choice(list(content) if isinstance(content, dict) else range(len(content)))
    content[key] = with_a_wrong_value(content[key], chance)
    return content


def damaged(text, suffix, chance):
    lines, kind = re.split(r"(?<=\n)|(?<=>)(?=<)", text), chance.randrange(7)
    place = chance.randrange(len(lines))
    if kind == 0:
        return text[: chance.randrange(len(text))]
    if kind == 1:
        return "".join(lines[:place] + chance.sample(lines[place:], len(lines) - place))
    if kind == 2:
        return "".join(lines[:place] + lines[place : place + 3] * chance.choice([0, 2]) + lines[place + 3 :])
    if suffix in (".json", ".boris"):
        return json.dumps(with_a_wrong_value(json.loads(text), chance))
    word = chance.choice(list(re.finditer(chance.choice([r"[\d.:]+", r"\w+"]), text)) or [re.match("", text)])
    return text[: word.start()] + chance.choice(WRONG_WORDS) + text[word.end() :]


def samples():
    yield from ((name, text.encode(), OWN, 1) for name, text in FILES.values())
    for form, expected in EXPECTED.items():
        path = next(path for path in sorted((FORMS / form).rglob("*.*")) if path.name != "expected.json")
        yield path.name, path.read_bytes(), find_preset(None, expected["phases"]), expected.get("frame_rate")


def fuzz(folder, seed, rounds):
    """How many of the damaged files were read, and how many were refused."""
    rows = {"Times": [["Phase", "Start", "End"], ["Cut", 0, 2], [None, 2, 4]]}
    save_xls(folder / "v.xls", rows, [(1, 2)], "mm:ss")
    save_ods(folder / "v.ods", rows, [(1, 2)], "mm:ss")
    books = [(name, (folder / name).read_bytes(), OWN, None) for name in ("v.xls", "v.ods")]
    chance, read, refused = random.Random(seed), 0, 0
    for name, content, preset, fps in [*samples(), *books]:
        for _ in range(rounds):
            if (suffix := Path(name).suffix) in workbooks.READERS:
                place = chance.randrange(len(content))
                broken = content[:place] + chance.randbytes(2) + content[place + 2 :] * chance.randrange(2)
            else:
                broken = damaged(content.decode(), suffix, chance).encode(errors="replace")
            (folder / name).write_bytes(broken)
            try:
                options = ReadOptions(chance.choice(["reference", "prediction"]), chance.choice([fps, fps, None]))
                read_annotations({folder / name: "v"}, preset, options, lambda _: chance.choice([None, 5, 80]))
                read += 1
            except InputError as error:
                assert name in str(error)
                refused += 1
    return read, refused


@pytest.mark.slow
def test_damaged_files_give_results_or_clear_errors(tmp_path):
    assert min(fuzz(tmp_path, seed=0, rounds=25)) > 100


LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "ha"}">' for n in range(10))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.eaf", f"<!DOCTYPE a [{LAUGHS}]><ANNOTATION_DOCUMENT>&e9;</ANNOTATION_DOCUMENT>", "XML entities"),
        ("v.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><annotations>&e;</annotations>', "XML entities"),
        ("v.xml", "<annotations>" + "<a>" * 100_000, "nested too deeply"),
        ("v.csv", "time" + ",phase" * 100_000, "more than 1000 columns"),
        ("v.txt", " \n" * 200_000, "is empty"),
        ("v.json", '{"timelinelabels": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=["entities", "external entity", "deep XML", "wide", "blank", "deep JSON"],
)
def test_files_that_would_swell_are_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text, name=name)


def test_sizes_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_CELLS", 100)
    save_ods(tmp_path / "v.ods", {"a": [["Cut"]]}, [(0, 10**9)], "")
    with pytest.raises(InputError, match="more than 100 cells"):
        read_annotations({tmp_path / "v.ods": "v"}, OWN, ReadOptions())

    monkeypatch.setattr(workbooks, "MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "v.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 1001)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_annotations({tmp_path / "v.xlsx": "v"}, OWN, ReadOptions())

    with (tmp_path / "v.csv").open("wb") as file:
        file.truncate(source.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than 200 MB"):
        read_annotations({tmp_path / "v.csv": "v"}, OWN, ReadOptions())
