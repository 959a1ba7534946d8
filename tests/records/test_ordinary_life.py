"""Things that happen in any project. After each, a figure is right or it is absent.

op1 and op2 are labelled in the team's own sheet, op3 and op6 were checked in the app, and op7 has only a prediction.
"""

import json
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

from surgformer_hf.cases.synthetic import write_video

SHEET = "labels/our sheet.csv"
TRUE = {"op1": [8, 14, 8], "op3": [12, 14, 8]}
ABSENT = [None, None, None]
by_sheet_and_by_app = pytest.mark.parametrize("name", TRUE)


def video(name):
    return Path(f"videos/{name}.mp4")


def record_anew(name, seconds):
    write_video(video(name), np.random.default_rng(seconds).integers(0, 255, (seconds, 32, 32, 3), np.uint8), fps=1)


def encode_anew(name):
    with av.open(video(name)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    write_video(video(name), frames, fps=1, lossless=True)


def trained_on():
    return json.loads(Path("model/provenance.json").read_text())["training_videos"]


def test_a_sheet_that_stops_early_is_not_checked_until_a_person_says_that_the_rest_has_no_phase(team):
    team.label("op7", "0,6,Access", "6,12,Repair")
    assert team.states()["op7"] == "in progress"
    row = team.summary()["op7"]
    assert (row["seconds"], row["checked"], row["flags"]) == ("32", "false", "labels stop early")
    assert team.durations("op7") == [6, 18, 8]

    assert "has no phase" in team.run("confirm", "op7")
    assert team.states()["op7"] == "checked"
    assert team.durations("op7") == [6, 6, 0]
    assert team.summary()["op7"]["unlabelled_seconds"] == "20"

    team.label("op7", "6,12,Repair")
    assert team.states()["op7"] == "in progress"


def test_a_sheet_that_outlasts_its_recording_is_a_problem(team):
    team.label("op7", "0,6,Access", "6,180,Repair")
    assert team.states()["op7"] == "problem"
    assert team.durations("op7") == ABSENT


@pytest.mark.parametrize(
    ("rows", "state"),
    [
        (["0,6,Access", "6,20,", "20,32,Closure"], "checked"),
        (["2,6,Access", "9,20,Repair", "20,31,Closure"], "checked"),
        (["0,6,Access", "6,20,Repair", "20,32,"], "checked"),
        (["0,6,Access", "20,32,Closure"], "in progress"),
    ],
)
def test_blank_rows_and_short_gaps_are_covered(team, rows, state):
    team.label("op7", *rows)
    assert team.states()["op7"] == state


@by_sheet_and_by_app
def test_labels_count_for_nothing_under_another_recording(team, name):
    original = video(name).read_bytes()
    record_anew(name, 60)
    assert team.states()[name] == "problem"
    assert "another recording" in team.cases()[name]["problem"]["cause"]
    assert team.durations(name) == ABSENT
    team.run("train")
    assert trained_on() == 6

    video(name).write_bytes(original)
    assert team.states()[name] == "checked"


def test_an_archive_that_was_encoded_anew_is_confirmed_at_once_but_for_what_has_another_length(team):
    for name in TRUE:
        encode_anew(name)
    record_anew("op2", 60)
    assert {team.states()[name] for name in (*TRUE, "op2")} == {"problem"}
    status, output, errors = team.surgformer("confirm", "--all", "recordings")
    assert (status, output.count("confirmed")) == (1, 2)
    assert "one of 0:32 and not 1:00" in errors
    assert {name: team.durations(name) for name in TRUE} == TRUE
    assert team.states()["op2"] == "problem"


@by_sheet_and_by_app
def test_labels_follow_their_recording_and_not_its_old_name(team, name):
    Path("videos/2025").mkdir()
    video(name).rename(video("2025/renamed"))
    assert team.states()["2025/renamed"] == "checked"
    assert team.summary()["2025/renamed"]["surgeon"] == "Surgeon A"
    record_anew(name, 30)
    assert (team.states()["2025/renamed"], team.states()[name]) == ("checked", "new")
    assert team.durations("2025/renamed") == TRUE[name]
    assert team.status()["problems"] == []


def test_labels_whose_recording_was_renamed_and_encoded_anew_can_be_attached_to_it(team):
    for name in TRUE:
        encode_anew(name)
        video(name).rename(video(f"new-{name[-1]}x"))
    assert "fit no case: op1, op3" in team.status()["problems"][0]["cause"]
    team.run("confirm", "new-1x", "--attach", "op1")
    team.run("confirm", "new-3x", "--attach", "labels/op3.csv")
    assert [team.durations("new-1x"), team.durations("new-3x")] == list(TRUE.values())
    assert (team.states()["new-1x"], team.states()["new-3x"]) == ("checked", "checked")
    assert "already" in team.surgformer("confirm", "op2", "--attach", "op6")[2]


@by_sheet_and_by_app
@pytest.mark.parametrize("make", [os.symlink, os.link, shutil.copy])
def test_a_link_or_a_copy_is_the_same_case(team, name, make):
    before = team.states()
    Path("videos/best").mkdir()
    make(video(name).absolute(), video("best/nice"))
    assert team.states() == before
    assert team.summary().keys() == before.keys()


def test_a_labelled_copy_is_learnt_once_and_one_whose_labels_differ_is_a_problem(team):
    shutil.copy(video("op1"), video("again"))
    team.label("again", "0,8,Access", "8,22,Repair", "22,30,Closure")
    team.run("train")
    assert trained_on() == 7
    team.label("again", "0,15,Access", "15,22,Repair", "22,30,Closure")
    assert team.states()["op1"] == "problem"
    assert "again" not in team.states()


def test_of_twins_the_one_that_has_labels_gives_the_name(team):
    record_anew("real", 20)
    video("link").symlink_to("real.mp4")
    assert team.cases()["real"]["twins"] == ["link"]
    team.label("link", "0,20,Repair")
    assert team.states()["link"] == "checked"
    assert "real" not in team.states()


def test_a_mistyped_phase_is_that_cases_problem_and_no_prediction_takes_its_place(team):
    team.label("op7", "0,6,Access", "6,20,Repiar", "20,32,Closure")
    rows = team.summary()
    assert team.durations("op7") == ABSENT
    assert rows["op7"]["state"] == team.states()["op7"] == "problem"
    assert "Repiar" in rows["op7"]["problem"]
    assert team.durations("op1") == TRUE["op1"]


@pytest.mark.parametrize(
    ("phases", "rename", "expected"),
    [
        ("- Access\n- Mend\n- Closure", "Repair=Mend", {"Access": 12, "Mend": 14, "Closure": 8}),
        ("- Access\n- Repair", "Closure=Repair", {"Access": 12, "Repair": 22}),
    ],
)
def test_a_renamed_or_merged_phase_is_followed_in_labels_and_predictions(team, phases, rename, expected):
    before = team.states()
    team.edit("surgformer.yaml", "- Access\n- Repair\n- Closure", phases)
    team.set(f"rename: [{rename}]")
    assert team.states() == before
    assert team.durations("op3", expected) == list(expected.values())
    assert sum(team.durations("op7", expected)) == 32
    assert rename.split("=")[0] not in team.summary()["op7"]


def test_a_phase_that_was_dropped_is_a_problem_that_says_how_to_map_it(team):
    team.edit("surgformer.yaml", "- Repair", "- Mend")
    for name in TRUE:
        assert team.states()[name] == "problem"
        assert "'Repair=PHASE'" in team.cases()[name]["problem"]["remedy"]


@by_sheet_and_by_app
def test_an_added_phase_is_unknown_in_earlier_cases_until_they_are_confirmed(team, name):
    team.edit("surgformer.yaml", "- Closure", "- Closure\n- Rinsing")
    assert team.durations(name, ["Access", "Rinsing"]) == [TRUE[name][0], None]
    assert team.durations("op7", ["Access", "Rinsing"]) == [10, None]
    assert team.states()[name] == "checked"

    encode_anew(name)
    team.run("confirm", name)
    assert team.durations(name, ["Access", "Rinsing"]) == [TRUE[name][0], None]
    team.run("confirm", name)
    assert team.durations(name, ["Rinsing"]) == [0]
    assert team.durations("op2", ["Rinsing"]) == [None]


def test_a_prediction_that_lacks_a_usual_phase_is_flagged(team):
    result = Path("predicted/op7.json")
    result.write_text(json.dumps(json.loads(result.read_text()) | {"missing_phases": {"Closure": 60}}))
    assert team.cases()["op7"]["remark"] == "its prediction lacks Closure"
    assert team.summary()["op7"]["flags"] == "lacks a phase"


def second_row(team):
    Path("cases.csv").write_text(Path("cases.csv").read_text() + "op2,Surgeon C,1\n")
    return "op2"


def missing_joined_file(team):
    team.set("joined:\n  op9: [first.mp4, second.mp4]")
    return "op9"


def two_recordings_for_one_sheet(team):
    record_anew("op9", 20)
    video("op9").rename("videos/op9.mov")
    record_anew("op9", 21)
    team.label("op9", "0,20,Repair")
    Path("cases.csv").write_text(Path("cases.csv").read_text() + "op9,Surgeon C,1\n")
    return "op9.mov"


def damaged_recording(team):
    video("op9").write_bytes(b"no video")
    team.summary()
    return "op9"


@pytest.mark.parametrize("fault", [second_row, missing_joined_file, two_recordings_for_one_sheet, damaged_recording])
def test_one_cases_fault_stops_no_other(team, fault):
    name = fault(team)
    record_anew("fresh", 25)
    rows = team.summary()
    assert rows[name]["state"] == team.states()[name] == "problem"
    assert team.cases()[name]["problem"]["remedy"]
    assert (team.states()["op1"], team.states()["fresh"]) == ("checked", "predicted")
    assert team.status()["next"]["name"] != "predict"


@pytest.mark.parametrize("name", ["op1", "op3"])
def test_another_recording_of_the_same_name_leaves_the_labelled_one_checked(team, name):
    record_anew("other", 20)
    video("other").rename(f"videos/{name}.mov")
    assert (team.states()[f"{name}.mp4"], team.states()[f"{name}.mov"]) == ("checked", "new")
    assert team.durations(f"{name}.mp4") == TRUE[name]


def test_an_unplugged_drive_empties_nothing_and_all_is_back_with_it(team, tmp_path):
    before, drive = team.summary(), Path("videos").rename(tmp_path / "drive")
    Path("videos").mkdir()
    assert team.summary() == before
    for path in drive.iterdir():
        Path("videos", path.name).symlink_to(path)
    assert team.summary() == before

    drive.rename(tmp_path / "unplugged")
    rows = team.summary()
    assert rows.keys() == before.keys()
    assert {row["state"] for row in rows.values()} == set(team.states().values()) == {"problem"}
    assert "plug in" in team.status()["problems"][0]["remedy"]

    (tmp_path / "unplugged").rename(drive)
    assert team.summary() == before


@pytest.mark.parametrize("folder", ["$RECYCLE.BIN/S-1-5", "@eaDir/op1.mp4", "2024/#recycle", "$Recycle.Bin"])
def test_what_a_system_keeps_for_itself_is_no_case(team, folder):
    before = team.states()
    record_anew(f"{folder}/deleted", 10)
    assert team.states() == before


@pytest.mark.parametrize("name", ["con", "AUX"])
def test_no_case_is_named_as_a_device_of_windows(team, name):
    team.edit("cases.csv", "op7", name)
    for part in (1, 2):
        video(f"op7_part{part}").rename(video(f"{name}_part{part}"))
    assert team.summary()[f"{name}_"]["surgeon"] == "Surgeon A"


def change_encoder(team):
    shutil.copytree("encoder", "other-encoder")
    team.edit("surgformer.yaml", "encoder: encoder", "encoder: other-encoder")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (change_encoder, "encoder"),
        (lambda team: team.set("crop_margin: true"), "crop_margin"),
        (lambda team: team.edit("surgformer.yaml", "- Closure", "- Closure\n- Rinsing"), "phases"),
        (lambda team: Path("labels/op3.csv").unlink(), "1 case has lost its labels"),
        (lambda team: video("op3").unlink(), "1 case has lost its labels"),
    ],
)
def test_the_model_is_out_of_date_after_a_change_of_settings_or_labels(team, change, cause):
    team.run("train")
    assert team.status()["next"]["name"] != "train"
    change(team)
    assert team.status()["next"]["name"] == "train"
    assert cause in team.advice()


@pytest.mark.parametrize("line", ["crop_margin: true", "frame_interval: 4"])
def test_the_model_of_an_earlier_release_is_held_against_the_settings_too(team, line):
    assert team.status()["next"]["name"] == "label"
    team.edit("surgformer.yaml", "frame_interval: 2", line if "interval" in line else f"frame_interval: 2\n{line}")
    assert team.status()["next"]["name"] == "train"


def test_predictions_and_the_check_are_out_of_date_after_a_change_of_smoothing(team):
    team.edit("surgformer.yaml", "smooth: true", "smooth: false")
    assert team.status()["next"]["name"] == "predict"
    team.run("predict")
    assert team.status()["next"]["name"] == "check"


def test_a_few_corrected_seconds_lie_over_the_prediction_and_do_not_become_the_case(team):
    Path("labels/op7.csv").write_text("start,end,phase,source\n0,10,,unchecked\n10,13,Access,set\n13,32,,unchecked\n")
    assert team.durations("op7") == [13, 11, 8]
    assert team.summary()["op7"]["checked"] == "false"
    team.run("cross-validate")
    assert "op7" not in json.loads(Path("check/scores.json").read_text())["videos"]


def test_a_pseudonym_is_all_that_is_written_of_a_files_name(team):
    record_anew("Smith John", 20)
    team.set("names:\n  case9: Smith John.mp4\n  case10: Jones Ann.mp4")
    team.label("case9", "0,5,Access", "5,15,Repair", "15,20,Closure")
    assert team.durations("case9") == [5, 10, 5]
    assert (team.states()["case9"], team.states()["case10"]) == ("checked", "problem")
    for command in ("train", "cross-validate", "study"):
        team.run(command)
    assert team.surgformer("features")[0] == 1  # For the case whose recording is missing.
    assert list(Path("features").glob("case9.*"))
    team.summary()
    team.surgformer("clips", "--phase", "Repair")
    assert "Smith" not in json.dumps(team.status())
    for path in Path().rglob("*"):
        if path.parts[0] not in ("videos", "surgformer.yaml"):
            content = path.read_bytes() if path.is_file() else b""
            assert not any(name in str(path) or name.encode() in content for name in ("Smith", "Jones")), path


def test_naming_the_projects_own_folders_changes_no_result(team):
    before = team.summary()
    assert {row["uses_later_frames"] for row in before.values() if row["state"] == "predicted"} == {"true"}
    files = {path: path.read_bytes() for path in Path("predicted").glob("[!.]*.*")}
    team.surgformer("predict", "videos", "--model", "model", "--output", "predicted")
    assert {path: path.read_bytes() for path in Path("predicted").glob("[!.]*.*")} == files


def test_a_sheet_with_a_fault_follows_its_recording_too(team):
    record_anew("one", 20)
    record_anew("other", 21)
    team.label("one", "0,5,Access", "5,20,Repair")
    team.status()
    team.edit("labels/one.csv", "Repair", "Rpeairr")
    team.status()
    video("one").rename(video("moved"))
    video("other").rename(video("one"))
    assert (team.states()["moved"], team.states()["one"]) == ("problem", "new")
