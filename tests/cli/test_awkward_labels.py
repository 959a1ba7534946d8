"""Labels that could be misread in silence: each is read right, or refused with what settles it."""

import json
import shutil
from itertools import groupby

import numpy as np
import pytest

from surgformer_hf.results.exports import prediction_csv
from surgformer_hf.timeline import Timeline
from tests.labels.formats.test_tools import annotation, eaf, task
from tests.support import FIXTURES
from tests.support.labels import write_study

AWKWARD = FIXTURES / "awkward-labels"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(AWKWARD.glob("*/expected.json"))}
PHASES = ("--phases", "Open up", "Cut", "Close")


def runs_in(video):
    phases = [None] * round(video["seconds"])
    for segment in video["segments"]:
        phases[int(segment["start"]) : int(segment["end"])] = [segment["phase"]] * int(
            segment["end"] - segment["start"]
        )
    return [[phase, len(list(run))] for phase, run in groupby(phases)]


@pytest.fixture
def read(surgformer):
    def runs_by_video(*arguments):
        status, output, errors = surgformer("labels", *arguments, "--json")
        assert status == 0, errors
        report = json.loads(output)
        assert report["problems"] == []
        return {name: runs_in(video) for name, video in report["videos"].items()}

    return runs_by_video


@pytest.fixture
def refusal(surgformer):
    def message(*arguments):
        status, _, errors = surgformer(*arguments)
        assert status == 1
        return errors

    return message


@pytest.mark.parametrize("case", [case for case, expected in EXPECTED.items() if "videos" in expected])
def test_each_awkward_case_gives_its_runs(read, case):
    expected = EXPECTED[case]
    flags = ["--dataset", expected["dataset"]] if "dataset" in expected else ["--phases", *expected["phases"]]
    assert read(AWKWARD / case, *flags) == expected["videos"]
    if rate := expected["frame_rate"]:
        assert read(AWKWARD / case, *flags, "--fps", rate, "--unit=frames") == expected["videos"]


def test_an_unfinished_observation_is_named_and_costs_no_other(surgformer):
    status, output, errors = surgformer("labels", AWKWARD / "boris_unfinished_observation", "--json")
    assert "'op_33'" in errors
    assert status == 1
    assert list(json.loads(output)["videos"]) == ["op_31", "op_32", "op_34"]


def boris_project(files, offsets=None, lengths=None, name="first look"):
    events = [[time, "", phase] for *times, phase in [(2, 6, "Cut"), (6, 9, "Close")] for time in times]
    observation = {"file": files, "events": events, "media_info": {"offset": offsets or {}, "length": lengths or {}}}
    behaviours = {code: {"code": code, "type": "State event"} for code in ("Cut", "Close")}
    return json.dumps({"behaviors_conf": behaviours, "observations": {name: observation}})


def boris_export(source="", durations="", files=("a.mp4", "b.mp4")):
    return (
        "Observation id,Source,Media duration (s),Behavior,Behavior type,Start (s),Stop (s),Media file name\n"
        f"op,{source},{durations},Cut,STATE,2,6,{files[0]}\nop,{source},{durations},Close,STATE,6,9,{files[1]}\n"
    )


QUEUE = {"a": [[None, 2], ["Cut", 2]], "b": [["Cut", 2], ["Close", 3]]}
WHOLE = [[None, 2], ["Cut", 4], ["Close", 3]]
TWO_MEDIA = eaf({"a": [(0, 2, "Cut")]}, origin=3000).replace(
    "<HEADER>", '<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///room.mp4"/>'
)


@pytest.mark.parametrize(
    ("videos", "labels", "expected"),
    [
        pytest.param(
            {"a.mp4": 4, "b.mp4": 5},
            {"op.csv": boris_export("player #1:a.mp4;b.mp4", "4.0;5.0")},
            QUEUE,
            id="queue in an export",
        ),
        pytest.param(
            {"op_part1.mp4": 4, "op_part2.mp4": 5},
            {"s.boris": boris_project({"1": ["D:/op_part1.mp4", "D:/op_part2.mp4"]})},
            {"op": WHOLE},
            id="queued parts",
        ),
        pytest.param(
            {"b.mp4": 8},
            {"s.boris": boris_project({"1": ["room.mp4"], "2": ["b.mp4"]}, {"2": 3})},
            {"b": [["Cut", 3], ["Close", 3]]},
            id="second player",
        ),
        pytest.param({"v.mp4": 9}, {"session.eaf": TWO_MEDIA}, {"v": [[None, 3], ["Cut", 2]]}, id="second medium"),
        pytest.param(
            {"op_part1.mp4": 4, "op_part2.mp4": 5},
            {"all.csv": "video,start,end,phase\nop,2,6,Cut\nop,6,9,Close"},
            {"op": WHOLE},
            id="parts in a shared sheet",
        ),
        pytest.param(
            {"trial_A1_capture1.mp4": 9},
            {"trial_A1.txt": "2 6 Cut\n6 9 Close"},
            {"trial_A1_capture1": WHOLE},
            id="camera in the name",
        ),
        pytest.param({"op.mp4": 9}, {"op/phases.csv": "2,6,Cut\n6,9,Close"}, {"op": WHOLE}, id="folder for each video"),
        pytest.param(
            {},
            {"v.csv": 'start,end,phase\n"1,249.5","1,251",Cut'},
            {"v": [[None, 1250], ["Cut", 1]]},
            id="grouped digits",
        ),
    ],
)
def test_labels_meet_their_own_footage(read, tmp_path, videos, labels, expected):
    assert read(write_study(tmp_path, videos, labels), *PHASES) == expected


@pytest.mark.parametrize(
    ("videos", "labels"),
    [
        (["op1.mp4", "op1.mov"], ["op1.mp4.csv", "op1.mov.csv"]),
        (["Case 1.mp4", "video01.mp4"], ["case_1_labels.csv", "video01-phase.txt"]),
        (["a/case.mp4", "b/case.mp4"], ["a/case.csv", "b/case.csv"]),
    ],
)
def test_cases_with_like_names_get_their_own_labels(read, tmp_path, videos, labels):
    texts = dict(zip(labels, ["0,4,Cut", "0,6,Close"], strict=True))
    write_study(tmp_path / "own", lengths := dict(zip(videos, [4, 6], strict=True)), texts)
    tasks = [task(annotation([(0, 4, "Cut")]), video=f"/data/?d=videos/{videos[0]}")]
    tasks += [task(annotation([(0, 6, "Close")]), video=f"/data/?d=videos/{videos[1]}")]
    write_study(tmp_path / "tool", lengths, {"project.json": json.dumps(tasks)})
    sheet = f"video,start,end,phase\n{videos[0]},0,4,Cut\n{videos[1]},0,6,Close"
    write_study(tmp_path / "sheet", lengths, {"all.csv": sheet})
    names = videos if "op1.mov" in videos else [video.removesuffix(".mp4") for video in videos]
    for folder in ("own", "tool", "sheet"):
        assert read(tmp_path / folder, *PHASES, "--fps=1") == {names[0]: [["Cut", 4]], names[1]: [["Close", 6]]}


@pytest.mark.parametrize(
    ("videos", "labels", "cause"),
    [
        ({"op1.mp4": 4, "op1.mov": 4}, {"op1.csv": "0,4,Cut"}, "could be op1.mov or op1.mp4"),
        ({"a.mp4": 4, "b.mp4": 9}, {"b.csv": boris_export()}, "run on through a.mp4, b.mp4, whose lengths"),
        (
            {"b.mp4": 9},
            {"b.csv": boris_export("player #1:room.mp4|player #2:b.mp4")},
            "where in its times b.mp4 starts",
        ),
        ({}, {"s.csv": boris_export(files="aa").replace("6,9", "6,NA")}, "observation 'op', 'Close' starts at 6 s"),
        ({"w.mp4": 9}, {"w.eaf": TWO_MEDIA}, "start at different times"),
        ({"v.mp4": 9, "room.mp4": 9}, {"session.eaf": TWO_MEDIA}, "side by side"),
        ({"v.mp4": 9, "w.mp4": 9}, {"w.eaf": eaf({"a": [(0, 2, "Cut")]})}, "was made on the recording v"),
        (
            {"v.mp4": 9},
            {"v.txt": '"#file:///v.mp4 -- offset: 3000, duration: 9"\nP\t\t0.0\t2.0\tCut\nP\t\t2.0\t3.0\tCut'},
            "v.mp4 starts",
        ),
        ({"v.mp4": 300}, {"v.csv": "0,2,Cut\n2,5,Close"}, "could be minutes or seconds; say which with --label-unit"),
        ({"v.mp4": 4}, {"v.txt": "Cut\nCut\n\nClose\nClose"}, "line 3: is empty, and would move all later labels"),
        ({"v.mp4": 9}, {"v.csv": "0,8,Close", "v.eaf": eaf({"a": [(0, 8, "Cut")]})}, "disagree from 0 s"),
        ({}, {"v.csv": "start,end,phase,rater\n0,9,Cut,Ann\n0,9,Close,Ben"}, "'Ann', 'Ben'; choose with --label-tier"),
    ],
)
def test_what_would_be_a_guess_is_refused(refusal, tmp_path, videos, labels, cause):
    assert cause in refusal("labels", write_study(tmp_path, videos, labels), *PHASES)


def test_one_folder_of_one_form_gets_one_unit(read, tmp_path):
    labels = {
        "whole.txt": "0 299 Cut\n300 599 Close",
        "early.txt": "0 299 Cut\n300 449 Close",
        "begun.txt": "0 4 Cut\n5 8 Close",
    }
    write_study(tmp_path, dict.fromkeys(["whole.mp4", "early.mp4", "begun.mp4"], 20), labels)
    expected = {"whole": [["Cut", 10], ["Close", 10]], "early": [["Cut", 10], ["Close", 5]], "begun": [["Cut", 1]]}
    assert read(tmp_path, *PHASES, "--fps=30") == expected
    assert read(tmp_path, *PHASES) == expected


def test_side_files_are_named_once_and_stop_nothing(surgformer, tmp_path):
    side_files = {
        "notes.txt": "Anna labelled these, in May",
        "checked.txt": "2 were checked again\n14 are left",
        "video01-tool.txt": "Frame\tGrasper\tHook\n0\t1\t0\n25\t1\t1",
        "video01.txt": "Much smoke.",
        "video02.anvil": "<annotation/>",
    }
    write_study(tmp_path, {}, {"video01-phase.txt": "0,9,Cut", **side_files})
    status, output, errors = surgformer("labels", tmp_path, *PHASES)
    assert status == 0, errors
    assert "skipped 5 files" in output
    for name in side_files:
        assert (output + errors).count(name) == 1


def test_multibypass140s_steps_have_names(read):
    form = FIXTURES / "more-annotation-forms" / "multibypass140_json"
    (runs,) = read(form, "--dataset=multibypass140", "--tier=steps").values()
    assert runs[1:3] == [["s0_null_step", 10], ["s2_trocar_placement", 28]]


@pytest.mark.parametrize("to", [None, "table", "elan", "label-studio"])
def test_a_prediction_is_not_the_truth_unless_the_user_says_so(surgformer, refusal, tmp_path, to):
    ids = np.array([0, 0, 1, 2])
    text = prediction_csv(Timeline(ids, PHASES[1:], probabilities=np.eye(3, dtype="f")[ids]))
    references = predictions = write_study(tmp_path, {}, {"v.csv": text}) / "labels"
    if to:
        references = tmp_path / "out"
        assert surgformer("labels", predictions, "--to", to, "--output", references)[0] == 0
    score = "score", "--references", references, "--predictions", predictions, *PHASES
    assert "is a model's prediction" in refusal(*score)
    assert surgformer(*score, "--allow-predictions")[0] == 0
    if to == "elan":
        (references / "v.eaf").write_text((references / "v.eaf").read_text().replace('"2000"', '"1000"'))
        assert surgformer(*score)[0] == 0


def test_numbers_are_all_ids_or_all_names(surgformer, refusal, tmp_path):
    (tmp_path / "truth.csv").write_text("start,end,phase\n0,2,1\n2,4,2\n4,6,3")
    (tmp_path / "ids.csv").write_text("start,end,phase\n0,2,0\n2,4,1\n4,6,2")
    score = "score", "--references", tmp_path / "truth.csv", "--predictions", tmp_path / "ids.csv", "--phases", 1, 2, 3
    output = surgformer(*score, "--prediction-first-id=0", "--json")[1]
    assert json.loads(output)["strict"]["accuracy"] == 100
    assert "--prediction-first-id" in refusal(*score)


@pytest.mark.parametrize("to", ["table", "cholec80"])
def test_no_phase_merges_or_vanishes(read, tmp_path, to):
    phases = ["Total", "Step 1-1", "Step 11", "=1+1"]
    rows = "".join(f"{n},{n + 1},{phase},1\n" for n, phase in enumerate(phases))
    write_study(tmp_path, {}, {"v.csv": f"start,end,phase,format_version\n{rows}"})
    expected = {"v": [[phase, 1] for phase in phases]}
    assert read(tmp_path, "--to", to, "--output", tmp_path / "out") == expected
    assert read(tmp_path / "out", "--fps=25") == expected


@pytest.mark.parametrize("name", ["-1", "Unlabelled", "a\tb"])
def test_a_phase_that_label_files_cannot_hold_is_refused(refusal, tmp_path, name):
    write_study(tmp_path, {}, {"v.csv": "0,9,Cut"})
    assert repr(name) in refusal("labels", tmp_path, f"--phases=Cut,{name}")


@pytest.mark.parametrize("phases", [[], ["--phases", "Доступ", "Шов"]])
def test_a_file_in_another_code_page_is_told_to_be_saved_again(refusal, tmp_path, phases):
    (tmp_path / "v.csv").write_bytes("start;end;phase\n0;9;Доступ".encode("cp1251"))
    assert "save it as CSV UTF-8" in refusal("labels", tmp_path, *phases)


def test_a_folder_of_results_is_read_once_for_each_case(surgformer, tmp_path):
    results = shutil.copytree(FIXTURES / "release-0.2" / "results", tmp_path / "results")
    report = json.loads(surgformer("labels", results, "--json")[1])
    assert sorted(report["videos"]) == sorted(path.stem for path in results.glob("*.json"))
    assert report["assumptions"] == []
