"""The labels that the app saves: earlier releases' too, through changes of the phases, and until they are forgotten."""

import csv
import shutil
import stat
import sys
from pathlib import Path

import pytest

from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import Preset
from surgformer_hf.labels.saved.forgetting import forget_saved_labels, saved_label_files
from surgformer_hf.labels.saved.spans import Answer, Labelling, Span
from surgformer_hf.labels.saved.store import SavedLabels
from surgformer_hf.labels.saved.versions import Versions, saved_names
from surgformer_hf.labels.vocabulary import Vocabulary
from surgformer_hf.outside import OutsideMarks
from surgformer_hf.storage.output_folder import OutputFolder

RELEASED = Path(__file__).parent / "fixtures" / "release-0.3" / "project" / "labels"
PHASES = ("Access", "Repair", "Closure")
RECORDING = "0123456789abcdef"
TWO_PHASES = Labelling((Span(0, 4, "Access", "set"), Span(4, 9, "Repair", "set")), answers=(Answer(5, "Repair"),))


@pytest.fixture
def folder(tmp_path):
    with OutputFolder(tmp_path / "labels") as folder:
        yield folder


def store(folder, name="a", phases=PHASES, recording=RECORDING, **renames):
    vocabulary = Vocabulary(Preset("own", tuple(phases)), ReadOptions(renames=renames))
    return SavedLabels(folder, name, vocabulary, None, lambda: recording)


def save(saved, labelling):
    saved.save(labelling, saved.load().revision, "tab")


def released(folder, name):
    return store(folder, name, recording=next(Versions(folder.path, name).newest_first()).recording)


def rows_in(table):
    rows = list(csv.reader(table.read_text().splitlines()))[1:]
    return [(int(start), int(end), phase or None, source) for start, end, phase, source in rows]


def test_release_0_3_labels_open_whole_and_only_an_unchecked_cases_inferred_rows_wait_for_confirmation(tmp_path):
    folder = OutputFolder(shutil.copytree(RELEASED, tmp_path / "labels"))
    opened = {name: released(folder, name).load() for name in saved_names(folder.path)}
    assert [name for name, labels in opened.items() if labels.state == "checked"] == ["op3", "op6"]
    for name in set(opened) - {"op4"}:
        assert list(opened[name].spans) == rows_in(RELEASED / f"{name}.csv"), name
    assert opened["op4"].spans[-1] == (9, 36, "Repair", "unconfirmed")
    assert opened["op4"].labelled_seconds == 9
    assert (len(opened["op3"].labelling.answered), opened["2024/op8"].labelling.skipped) == (7, (12,))

    with folder:
        save(released(folder, "op4"), opened["op4"].labelling.replace(answers=(Answer(30, "Closure"),)))
    assert rows_in(folder.path / "op4.csv")[-3:] == [
        (9, 30, "Repair", "unconfirmed"),
        (30, 31, "Closure", "seen"),
        (31, 36, "Repair", "unconfirmed"),
    ]


def test_a_renamed_merged_or_dropped_phase_is_followed_and_an_unknown_one_holds_the_labels(folder):
    save(store(folder), TWO_PHASES)
    renamed = store(folder, phases=("Access", "Suture", "Closure"), Repair="Suture").load()
    assert (renamed.labelling.answered, renamed.phases) == ({5: "Suture"}, ("Access", "Suture", "Closure"))
    merged = store(folder, phases=("Access", "Closure"), Repair="Access").load()
    assert (merged.labelling.phases, merged.phases) == ({"Access"}, ("Access", "Closure"))
    assert store(folder, phases=("Access", "Closure"), Repair="").load().spans[1:] == ((4, 9, None, "set"),)
    assert store(folder, phases=("Access", "Closure")).load().unknown_phase == "Repair"


def test_labels_keep_their_list_of_phases_until_they_are_checked_or_confirmed(folder):
    more = (*PHASES, "Washing")
    for name in "ab":
        save(store(folder, name), TWO_PHASES)
        save(store(folder, name, more), TWO_PHASES.replace(answers=()))
        assert store(folder, name, more).load().phases == PHASES
    save(store(folder, "a", more), TWO_PHASES.replace(checked=True))
    store(folder, "b", more).confirm(9)
    assert [store(folder, name, more).load().phases for name in "ab"] == [more, more]


@pytest.mark.parametrize(("seconds", "state"), [(8, "checked"), (11, "checked"), (30, "in progress")])
def test_confirming_ties_labels_to_another_recording_and_keeps_the_mark_only_if_they_are_whole(folder, seconds, state):
    nothing, rest = (Span(0, 9, None, "unchecked"),), (Span(0, 9, "Access", "accepted"),)
    save(store(folder), Labelling(nothing, checked=True, rest=rest))
    other = store(folder, recording="f" * 16)
    assert other.load().is_for_another
    other.confirm(seconds)
    assert (other.load().state, other.load().labelled_seconds) == (state, min(seconds, 9))


def test_marks_of_outside_the_body_are_saved_without_a_table(folder):
    marks = OutsideMarks(outside=((2, 5),), reviewed=True)
    save(store(folder), Labelling((Span(0, 9, None, "unchecked"),), outside=marks))
    assert store(folder).load().labelling.outside == marks
    assert not (folder.path / "a.csv").exists()


def replace_a_hand_edited_table(folder, name):
    save(saved := store(folder, name), TWO_PHASES)
    (folder.path / f"{name}.csv").write_text("edited by hand")
    return saved.take_over(saved.load().revision, 9, TWO_PHASES)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_the_copy_of_a_file_that_gave_way_is_as_open_to_colleagues_as_the_labels_folder(folder):
    kept = replace_a_hand_edited_table(folder, "a")
    assert stat.S_IMODE(kept.parent.stat().st_mode) == stat.S_IMODE(folder.path.stat().st_mode)


def test_forgetting_leaves_no_trace_of_a_case_under_any_name_and_all_of_the_others(tmp_path):
    with OutputFolder(tmp_path) as folder:
        replace_a_hand_edited_table(folder, "smith/left")
        save(store(folder, "smith before renaming"), TWO_PHASES)
        save(store(folder, "left", recording="f" * 16), TWO_PHASES)
        listed = saved_label_files(tmp_path, ["smith/left"], [RECORDING])
        assert forget_saved_labels(folder, ["smith/left"], [RECORDING]) == listed
    for table in ("smith/left.csv", "smith before renaming.csv"):
        (tmp_path / table).unlink()
    (tmp_path / "smith").rmdir()
    traces = [
        str(path.relative_to(tmp_path)) + (path.read_text() if path.is_file() else "") for path in tmp_path.rglob("*")
    ]
    assert not [trace for trace in traces if "smith" in trace or RECORDING in trace]
    assert store(folder, "left", recording="f" * 16).load().labelling == TWO_PHASES
