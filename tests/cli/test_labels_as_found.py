"""Label files as public data sets, other methods and people write them, through `labels` and `score`."""

import json

import pytest

from tests.support.labels import write_study

PHASES = ("--phases", "A", "B", "C")
ABC = [("A", 0, 10), ("B", 10, 40), ("C", 40, 60)]


@pytest.fixture
def labels(surgformer, tmp_path):
    """Runs `labels --json` on these files and recordings, and gives its report."""

    def report(files, *flags, videos=None, fps=1):
        write_study(tmp_path, videos or {}, files, fps)
        status, output, errors = surgformer("labels", tmp_path / "labels", *flags, "--json")
        return json.loads(output) if status == 0 else {"refusal": errors}

    return report


def segments(report):
    assert "refusal" not in report, report["refusal"]
    return {
        name: [(each["phase"], each["start"], each["end"]) for each in video["segments"]]
        for name, video in report["videos"].items()
    }


def by_frame(runs):
    return [label for label, start, end in runs for _ in range(start, end)]


@pytest.mark.parametrize("heading", ["Steps", "Phases", "gesture", "Surgical task", "groundtruth_taskname"])
def test_other_words_head_the_phases(labels, heading):
    rows = "".join(f"{frame},{label}\n" for frame, label in enumerate([0] * 50 + [3] * 100, start=1))
    report = labels({"op.csv": f"Frame,{heading}\n{rows}"}, videos={"op.mp4": 15}, fps=10)
    assert segments(report) == {"op": [("0", 0, 5), ("3", 5, 15)]}


def test_such_a_word_does_not_compete_with_a_column_of_phases(labels):
    assert segments(labels({"op.csv": "start,end,action,phase\n0,9,pull,A"})) == {"op": [("A", 0, 9)]}


@pytest.mark.parametrize("header", ["Start Stop Motion Primitive\n", "start end phase\n", ""])
def test_commas_in_a_spaced_table_are_part_of_the_names(labels, header):
    text = header + "0 299 Touch(L, Block)\n300 449 Grasp(L, Block)\n450 899 Grasp(R, Block)\n"
    expected = [("Touch(L, Block)", 0, 10), ("Grasp(L, Block)", 10, 15), ("Grasp(R, Block)", 15, 30)]
    assert segments(labels({"op.txt": text}, "--fps", 30, "--unit", "frames")) == {"op": expected}


@pytest.mark.parametrize(
    "text",
    [
        "0 10 S1 True \n10 15 S2 True \n15 30 S1 False",
        "0 10 S1 success\n10 15 S2 success\n15 30 S1 failure",
        "0 10 S1 pass\n10 15 S2 fail\n15 30 S1 pass",
        "0 10 S1 True False\n10 15 S2 True True\n15 30 S1 False True",
        "0 10 S1 True\n10 15 S2\n15 30 S1 False",
        "0,10,S1,True\n10,15,S2,True\n15,30,S1,False",
        "Start Stop Gesture Success\n0 10 S1 yes\n10 15 S2 yes\n15 30 S1 no",
    ],
)
@pytest.mark.parametrize("flags", [(), ("--column", 3)])
def test_a_flag_after_the_phase_is_no_part_of_it(labels, text, flags):
    assert segments(labels({"op.txt": text}, *flags)) == {"op": [("S1", 0, 10), ("S2", 10, 15), ("S1", 15, 30)]}


@pytest.mark.parametrize("name", ["Touch(L; Block)", "Cut|left", "Phase F", "First pass"])
def test_a_spaced_tables_names_keep_their_marks_and_their_last_words(labels, name):
    report = labels({"op.txt": f"0 10 {name}\n10 20 Rest\n20 30 {name}"})
    assert segments(report) == {"op": [(name, 0, 10), ("Rest", 10, 20), (name, 20, 30)]}


def test_ms_tcns_list_of_classes_is_no_video(labels):
    files = {"op.txt": "\n".join(by_frame(ABC)), "mapping.txt": "0 A\n1 B\n2 C"}
    assert segments(labels(files, "--fps", 1)) == {"op": ABC}


def test_further_columns_without_a_header_are_a_doubt(labels):
    files = {"op.txt": "0 10 S1 1\n10 15 S2 0"}
    assert "--label-column" in labels(files)["refusal"]
    assert segments(labels(files, "--column", 3)) == {"op": [("S1", 0, 10), ("S2", 10, 15)]}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{video}/{video}-{frame}.jpg {id}"),
        ("", "/data/{video}/frames/{frame:05}.png,{id}"),
        ("", "D:\\frames\\{video}\\{frame}.jpg\t{id}"),
        ("", "{video}_{frame:06}.jpg {name}"),
        ("image_path,phase\n", "{video}/{frame}.jpg,{name}"),
        ("path,label\n", "{video}/{frame}.jpg,{id}"),
    ],
)
def test_a_list_of_pictures_is_split_by_video(labels, header, row):
    expected = {"video01": ABC, "video02": [("A", 0, 15), ("C", 15, 20)]}
    rows = [
        row.format(video=video, frame=frame, id="ABC".index(name), name=name)
        for video, runs in expected.items()
        for frame, name in enumerate(by_frame(runs))
    ]
    text = header + "\n".join(rows[::2] + rows[1::2])
    assert segments(labels({"train_list.txt": text}, "--fps", 1, *PHASES)) == expected


def coco(boxes=1, step=1, **tasks):
    frames = range(0, 60 * step, step)
    images = [{"id": n, "file_name": f"CASE001/{n:05}.jpg", "video_name": "CASE001", "frame_num": n} for n in frames]
    marks = [{"image_id": n, **{task: int(n >= 10 * step) for task in tasks}} for n in frames for _ in range(boxes)]
    names = {f"{task}_categories": [{"id": n, "name": each} for n, each in enumerate(tasks[task])] for task in tasks}
    return {"train.json": json.dumps({**names, "images": images, "annotations": marks})}


def test_coco_gives_each_videos_phases_and_steps(labels):
    both = {"phases": ["Idle", "Cut"], "steps": ["Look", "Tie"]}
    phases = {"CASE001": [("Idle", 0, 10), ("Cut", 10, 60)]}
    assert segments(labels(coco(phases=both["phases"]), "--fps", 1)) == phases
    assert segments(labels(coco(boxes=2, step=30, **both), "--fps", 30)) == phases
    assert segments(labels(coco(**both), "--fps", 1, "--tier", "steps"))["CASE001"][0] == ("Look", 0, 10)


@pytest.mark.parametrize("name", ["op1", "op1.txt"])
def test_ms_tcns_results_are_scored(surgformer, tmp_path, name):
    write_study(tmp_path, {}, {"op1.txt": "\n".join(by_frame(ABC))})
    (results := tmp_path / "results").mkdir()
    predicted = by_frame([("A", 0, 16), ("B", 16, 40), ("C", 40, 60)])
    (results / name).write_text("### Frame level recognition: ###\n" + " ".join(predicted))
    sides = ("--references", tmp_path / "labels", "--predictions", results)
    status, output, errors = surgformer("score", *sides, "--reference-fps", 1, "--prediction-fps", 1, *PHASES)
    assert status == 0, errors
    assert "90.00" in output


def test_a_pitvis_submission_is_scored(surgformer, tmp_path):
    rows = "".join(f"1,{second},{step},3,-2\n" for second, step in enumerate([-1] * 5 + [1] * 20 + [14] * 20))
    header = "int_video,int_time,int_step,int_instrument1,int_instrument2\n"
    write_study(tmp_path, {}, {"annotations_01.csv": header + rows})
    (submitted := tmp_path / "pred").mkdir()
    (submitted / "01.csv").write_text("int_time,int_step\n" + "".join(f"{second},1\n" for second in range(45)))
    sides = ("--references", tmp_path / "labels", "--predictions", submitted)
    status, output, errors = surgformer("score", *sides, "--dataset", "pitvis")
    assert status == 0, errors
    assert "50.00" in output


PARTS = {"op_part1.mp4": 60, "op_part2.mp4": 50}


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("start_part,start_time,stop_part,stop_time,phase\n1,5.0,1,25.0,A\n2,30.0,2,48.0,B", ("B", 90, 108)),
        ("start_part,start_time,stop_part,stop_time,phase\n1,5,1,25,A\n1,50,2,8,B", ("B", 50, 68)),
        ("Part,Start,End,Phase\n1,0:05,0:25,A\n2,0:10,0:48,B", ("B", 70, 108)),
        ("video part,start,end,phase\n0,5,25,A\n1,30,48,B", ("B", 90, 108)),
        ("start_file,start,end_file,end,phase\n1,5,1,25,A\n2,30,2,48,B", ("B", 90, 108)),
        ("file number,start,end,phase\n1,5,25,A\n2,30,48,B", ("B", 90, 108)),
        ("video_segment,start,end,phase\n1,5,25,A\n2,30,48,B", ("B", 90, 108)),
        ("part,start,end,phase\n1,5,25,A\n2,90,108,B", ("B", 90, 108)),
    ],
)
def test_times_within_parts_count_from_the_operations_start(labels, text, second):
    assert segments(labels({"op.csv": text}, videos=PARTS)) == {"op": [("A", 5, 25), second]}


@pytest.mark.parametrize("videos", [{}, {"op.mp4": 110}, PARTS])
def test_times_within_parts_that_are_not_at_hand_are_refused(labels, videos):
    text = "start_part,start_time,stop_part,stop_time,phase\n1,5,1,25,A\n3,30,3,48,B"
    assert "start_part" in labels({"op.csv": text}, videos=videos)["refusal"]


def boris_export(start):
    return {
        "b.csv": "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)\n"
        f"op,/data/b.mp4,100.0,A,STATE,{start},{start + 10}\nop,/data/b.mp4,100.0,B,STATE,{start + 10},{start + 30}"
    }


def test_an_export_through_queued_recordings_is_not_read_late(labels):
    assert "--label-origin" in labels(boris_export(20), videos={"b.mp4": 80})["refusal"]
    assert segments(labels(boris_export(20), "--origin", 20)) == {"b": [("A", 0, 10), ("B", 10, 30)]}


def test_an_export_that_starts_at_0_is_of_the_first_in_its_queue(labels):
    assert segments(labels(boris_export(0), videos={"b.mp4": 80})) == {"b": [("A", 0, 10), ("B", 10, 30)]}


@pytest.mark.parametrize("header", ["start,end,phase", "start (min),end (min),phase"])
@pytest.mark.parametrize(("end", "seconds"), [("1.20", 80), ("3.00", 180)])
def test_minutes_with_a_dot_before_the_seconds_are_a_doubt(labels, header, end, seconds):
    files = {"op.csv": f"{header}\n0.00,0.50,A\n0.50,{end},B"}
    assert "--label-unit min:sec" in labels(files, videos={"op.mp4": seconds})["refusal"]
    assert segments(labels(files, "--unit", "min:sec")) == {"op": [("A", 0, 50), ("B", 50, seconds)]}
    assert segments(labels(files, "--unit", "min"))["op"][0] == ("A", 0, 30)


@pytest.mark.parametrize(("middle", "end"), [("0.75", "3.00"), ("0.50", "2.50"), ("20.50", "149.25")])
def test_decimals_that_cannot_be_seconds_of_a_minute_are_no_doubt(labels, middle, end):
    files = {"op.csv": f"start,end,phase\n0.00,{middle},A\n{middle},{end},B"}
    seconds = 180 if end == "3.00" else 150
    assert segments(labels(files, videos={"op.mp4": seconds}))["op"][1][2] == seconds


@pytest.mark.parametrize("flags", [(), ("--phases", "A", "B", "BileSpill")])
def test_a_point_event_is_reported(labels, flags):
    report = labels({"op.csv": "start,end,phase\n0,40,A\n30,30,BileSpill\n40,60,B"}, *flags)
    assert segments(report) == {"op": [("A", 0, 40), ("B", 40, 60)]}
    assert any("BileSpill" in problem for problem in report["problems"])


def test_a_point_event_is_no_phase_and_can_be_left_out(labels):
    files = {"op.csv": "start,end,phase\n0,39,A\n30,30,BileSpill\n40,59,B"}
    assert labels(files)["phases"] == ["A", "B"]
    assert segments(labels(files, *PHASES)) == {"op": [("A", 0, 40), ("B", 40, 60)]}
    assert labels(files, "--rename", "BileSpill=")["problems"] == []


@pytest.mark.parametrize(
    "text", ["Behavior,Behavior type,Start (s),Stop (s)\nA,STATE,0,9\nBleeding,POINT,3,3", "0,9,A\n3.2,3.6,Bleeding"]
)
def test_other_events_that_leave_no_trace_are_named(labels, text):
    assert any("Bleeding" in note for note in labels({"op.csv": text})["assumptions"])


@pytest.mark.parametrize("flags", [(), PHASES])
@pytest.mark.parametrize(
    "text",
    [
        "start,end,phase\n0,10,A\n10,40,B\n40,,C",
        "start,end,phase\n0:00,0:10,A\n0:10,0:40,B\n0:40,End,C",
        "phase;start;end\nC;40;end of video\nA;0;10\nB;10;40",
        "0,10,A\n10,40,B\n40,end,C",
        "start,end,phase\n0,10,A\n10,40,B\n40,60,C\n\nLabelled by Dr X",
        "start,end,phase\n0,10,A\n10,40,B\n40,,C\nLabelled by Dr X, Y, Z and W, 12 March\n2024-03-12",
        "phase,start,end\nA,0,10\nB,10,40\nC,40,60\nLabelled by,Dr X",
        "0 10 A\n10 40 B\n40 60 C\nLabelled by Dr X",
        "start,end,phase\n0,11,A\n10,41,B\n40,60,C",
    ],
)
def test_sheets_as_people_end_them(labels, text, flags):
    report = labels({"op.csv": text}, *flags, videos={"op.mp4": 60})
    assert (segments(report), report["problems"]) == ({"op": ABC}, [])


@pytest.mark.parametrize("last_rows", ["10,,B\n40,60,C", "1O,40,B", "ten,,B", "10,soon,B"])
def test_a_faulty_row_is_no_footer_and_no_open_end(labels, last_rows):
    report = labels({"op.csv": f"start,end,phase\n0,10,A\n{last_rows}"}, *PHASES, videos={"op.mp4": 60})
    assert "line 3" in report["refusal"]


@pytest.mark.parametrize(("seconds", "end", "fits"), [(2760, 2765, True), (2760, 2820, False), (81, 180, False)])
def test_labels_may_outlast_a_recording_by_a_small_share(labels, seconds, end, fits):
    report = labels({"op.csv": f"start (s),end (s),phase\n0,30,A\n30,{end},B"}, videos={"op.mp4": seconds})
    assert (report["problems"] == []) is fits
