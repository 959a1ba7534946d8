"""Files as labelling tools, data sets and people write them, each with its right values."""

import json
import shutil

import numpy as np
import pytest

from surgformer_hf.errors import InputError
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import PRESETS, find_preset
from tests.support import FIXTURES
from tests.support.labels import as_runs, notes_of

FORMS = FIXTURES / "more-annotation-forms"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(FORMS.glob("*/expected.json"))}
REFUSALS = {
    "minutes_read_as_hours": "minutes and seconds were probably taken for hours and minutes.*--reference-unit min:sec",
    "repeated_phase_heading": r"columns 2 \(Phase\) and 3 \(Phase\).*disagree.*--reference-column",
    "unclosed_quote": "line 4: the quote that opens here is not closed",
    "wall_clock_times": "times of day.*--reference-origin",
}


def read(form, source=None, role=None, preset=None, **options):
    expected = EXPECTED[form]
    role = role or ("prediction" if expected.get("side") == "predictions" else "reference")
    options = ReadOptions(role, **{"fps": expected.get("frame_rate")} | options)
    preset = preset or find_preset(None, expected["phases"])
    found = read_annotations(find_annotation_files(source or FORMS / form), preset, options)
    return {annotation.name.removesuffix("_pred"): as_runs(annotation.timeline) for annotation in found.values()}


def test_all_forms_are_there():
    assert len(EXPECTED) == 25


@pytest.mark.parametrize("form", sorted(EXPECTED.keys() - REFUSALS.keys()))
def test_each_form_gives_its_runs(form):
    assert read(form) == EXPECTED[form]["videos"]


@pytest.mark.parametrize("form", REFUSALS)
def test_each_ambiguous_file_is_refused_with_its_name_and_the_cause(form):
    for path in find_annotation_files(FORMS / form):
        with pytest.raises(InputError, match=f"{path.name}.*{REFUSALS[form]}"):
            read(form, path)


@pytest.mark.parametrize(
    ("form", "file", "remedy", "first", "seconds"),
    [
        ("minutes_read_as_hours", "op_818.csv", {"unit": "min:sec"}, ["Access", 100], 857),
        ("minutes_read_as_hours", "op_958.xlsx", {"unit": "min:sec"}, ["Access", 223], 1125),
        ("minutes_read_as_hours", "op_818.csv", {"unit": "s"}, ["Access", 6000], 51420),
        ("repeated_phase_heading", "op_637.csv", {"column": "3"}, ["Preparation", 8], None),
        ("wall_clock_times", "op_503.csv", {"origin": "9:14:07"}, ["Access", 14], 71),
    ],
)
def test_the_flag_that_a_refusal_names_settles_it(form, file, remedy, first, seconds):
    (runs,) = read(form, FORMS / form / file, **remedy).values()
    assert runs[0] == first
    assert seconds in (None, sum(length for _, length in runs))


def test_one_table_gives_each_side_its_own_column(surgformer):
    form = "truth_and_prediction_columns"
    assert read(form, role="prediction") == EXPECTED[form]["predictions"]
    sides = "--references", FORMS / form, "--predictions", FORMS / form
    _, output, errors = surgformer("score", *sides, "--phases", *EXPECTED[form]["phases"], "--json")
    truth, predicted = (
        np.repeat(*zip(*EXPECTED[form][side]["op_221"], strict=True)) for side in ("videos", "predictions")
    )
    assert json.loads(output)["strict"]["accuracy"] == pytest.approx(100 * np.mean(truth == predicted))
    assert "'true_phase'" in errors
    assert "'pred_phase'" in errors


def test_the_data_sets_rate_is_said_once(tmp_path):
    for name in ("1.txt", "2.txt", "3.txt"):
        shutil.copy(FORMS / "frames_at_5fps" / "903_pred.txt", tmp_path / name)
    (note,) = notes_of(lambda: read("frames_at_5fps", tmp_path, preset=PRESETS["cataract101"], fps=None))
    assert "1.txt and 2 more: its frames count at 25 fps" in note


@pytest.mark.parametrize(
    ("form", "dataset"),
    [
        ("cholect50_json", "cholect50"),
        ("multibypass140_json", "multibypass140"),
        ("pitvis", "pitvis"),
        ("cataract1k", "cataract1k"),
    ],
)
def test_a_data_sets_preset_has_the_phases_of_its_files(form, dataset):
    assert read(form, preset=PRESETS[dataset]) == EXPECTED[form]["videos"]
