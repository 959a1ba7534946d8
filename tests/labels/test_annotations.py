import datetime
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.names import video_key
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import PRESETS, find_preset
from tests.support import FIXTURES, real_data
from tests.support.timelines import from_runs, runs

EXPECTED = json.loads((FIXTURES / "annotation-forms" / "expected.json").read_text())
CHOLEC80, OWN = PRESETS["cholec80"], find_preset(None, ["Open up", "Cut", "Close"])


def read_all(source, preset, **options):
    found = read_annotations(find_annotation_files(source), preset, ReadOptions(**options))
    return {key: annotation.timeline.phase_ids.tolist() for key, annotation in found.items()}


@pytest.fixture
def read(tmp_path):
    def read_text(text, preset=OWN, **options):
        (tmp_path / "v.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_all(tmp_path, preset, **options)["v"]

    return read_text


@pytest.mark.parametrize(("form", "fps"), EXPECTED["frame_numbering_fps"].items())
def test_every_sample_form_gives_the_same_timeline(form, fps):
    expected = from_runs(EXPECTED["phase_runs_seconds"]).tolist()
    assert read_all(FIXTURES / "annotation-forms" / form, CHOLEC80, fps=fps) == {"41": expected}


@pytest.mark.parametrize(
    ("folder", "dataset", "videos", "key", "length", "first"),
    [
        ("cholec80-train", "cholec80", 40, "10", 1749, [1, 1, 1, 1]),
        ("autolaparo", "autolaparo", 2, "1", 6386, [1, 1, 1, 1]),
        ("cataract101", "cataract101", 101, "269", 590, [-1, -1, -1, 0]),
    ],
)
def test_real_label_files_load(folder, dataset, videos, key, length, first):
    found = read_all(real_data(f"labels/{folder}"), PRESETS[dataset])
    assert (len(found), len(found[key]), found[key][:4]) == (videos, length, first)


@pytest.mark.parametrize(
    "text",
    [
        "phase;end;start\nclose;5;4\nOPEN_UP;1,5;0\ncut;4;1,5",
        'Start,End,Phase\n0,"1,5",open up\n"1,5",4,cut\n4,5,close',
        "sep=;\nCase 12, left\n\nStart (ms);End (ms);Step;N\n0;2000;Open up;x\n;;;y\n2000;4000;Cut\n4000;5000;Close",
        "start time\tend time\tlabel\r0:00\t0:02\tOpen up\r0:02\t0:00:04.0\tCut\r0:04\t0:05\tClose\r",
        "0 2 Open up\n2   4 Cut\n4 5 Close",
        "Frame Phase\n1 1\n2 1\n3 2\n4 2\n5 3",
        "time,phase\n0.0,0.0\n1.0,0.0\n2.0,1.0\n3.0,1.0\n4.0,2.0",
        "seconds,phase\n4,close\n3,cut\n2,cut\n1,open up\n0,open up",
        ",frame,phase_id,phase_name\n0,0,0,a\n1,1,0,a\n2,2,1,b\n3,3,1,b\n4,4,2,c",
        "0:00;Open up\n0:01;Open up\n0:02;Cut\n0:03;Cut\n0:04;Close",
        "path,label\nv7_0.png,1\nv7_1.png,1\nv7_2.png,2\nv7_3.png,2\nv7_4.png,3",
        "start_frame,end_frame,phase\n0,2,0\n2,4,1\n4,5,2",
        "Behavior,Behavior type,Start (s),Stop (s)\nOpen up,STATE,0,2\nBleed,POINT,1,1\nCut,STATE,2,4\nClose,STATE,4,5",
    ],
)
def test_forms_that_people_save(read, text):
    assert read(text, fps=1) == [0, 0, 1, 1, 2]


@given(runs, st.sampled_from(",;\t "), st.sampled_from([1, 25, 30]), st.booleans(), st.randoms())
def test_segments_and_frames_round_trip(tmp_path_factory, phase_runs, separator, fps, has_header, random):
    folder, expected = tmp_path_factory.mktemp("round_trip"), from_runs(phase_runs)
    ends = np.cumsum([length for _, length in phase_runs])
    tables = {
        "segments": [(end - n, end, CHOLEC80.phases[i].upper()) for (i, n), end in zip(phase_runs, ends, strict=True)],
        "frames": list(enumerate(expected.repeat(fps))),
    }
    for (name, rows), header in zip(tables.items(), [("start", "end", "phase"), ("Frame", "Phase")], strict=True):
        random.shuffle(rows) if name == "segments" else rows.reverse()
        lines = [separator.join(map(str, row)) for row in [header] * has_header + rows]
        (folder / f"{name}.txt").write_text("\n".join(lines))
    assert read_all(folder, CHOLEC80, fps=fps, first_id=0) == dict.fromkeys(tables, expected.tolist())


def test_xlsx_with_time_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Title"],
        [],
        ["Phase", "Start", "End"],
        ["Cut", datetime.time(0, 0, 1), datetime.timedelta(seconds=3)],
    ]:
        book.active.append(row)
    book.active.append(["Close", 3, 4.0])
    book.save(tmp_path / "v.xlsx")
    assert read_all(tmp_path, OWN) == {"v": [-1, 1, 1, 2]}

    book.active["B4"] = datetime.time(0, 1)
    book.active["B4"].number_format = "h:mm"
    book.save(tmp_path / "v.xlsx")
    with pytest.raises(ValueError, match=r"B4: .*hours and minutes"):
        read_all(tmp_path, OWN)


def test_gaps_and_blanks_are_unlabelled(read):
    assert read("start,end,phase\n1,2,Cut\n4,5,Close\n5,6,") == [-1, 1, -1, -1, 2, -1]
    assert read("time,phase\n" + "".join(f"{t},Cut\n" for t in (0, 1, 2, 3, 6, 7))) == [1, 1, 1, 1, -1, -1, 1, 1]


def test_inclusive_ends_are_read_with_a_note(read):
    with pytest.warns(UserWarning, match="ends count as included"):
        assert read("start,end,phase\n0,1,Open up\n2,3,Cut\n4,4,Close") == [0, 0, 1, 1, 2]


def test_a_table_of_several_videos(tmp_path):
    (tmp_path / "all.csv").write_text("video,start,end,phase\na,0,1,Cut\nb,0,1,Close\nA,1,2,Ｃｕｔ", encoding="utf-8")
    assert read_all(tmp_path, OWN) == {"a": [1, 1], "b": [2]}


def test_cataract101_phase_starts(tmp_path):
    (tmp_path / "annotations.csv").write_text("VideoID;FrameNo;Phase\n7;30;1\n7;75;5\n8;0;2")
    (tmp_path / "videos.csv").write_text("VideoID;Frames;FPS;Surgeon\n7;110;25;1\n8;50;25;1")
    assert read_all(tmp_path, PRESETS["cataract101"]) == {"7": [-1, -1, 0, 4, 4], "8": [1, 1]}


def test_one_file_settles_where_ids_start_for_its_folder(read, tmp_path):
    (tmp_path / "other.csv").write_text("start,end,phase\n0,1,3")
    assert read("start,end,phase\n0,1,1\n1,2,2") == [0, 1]


def test_autolaparos_own_bases_hold_for_its_files_but_not_for_predictions(read):
    text = "Frame\tPhase\n" + "".join(f"{frame}\t2\n" for frame in range(1, 1801))
    assert read(text, PRESETS["autolaparo"]) == [1] * 1800
    with pytest.raises(ValueError, match="--prediction-first-id"):
        read(text, PRESETS["autolaparo"], role="prediction")


@pytest.mark.parametrize(
    ("text", "message", "remedy", "expected"),
    [
        ("frame,phase\n0,Cut\n1,Cut", "unknown rate.*--reference-fps", {"fps": 1}, [1, 1]),
        ("time,phase\n0,1\n1,2", "from 0 or from 1.*--reference-first-id", {"first_id": 1}, [0, 1]),
        (
            "start,end,phase\n0,3,Cut\n1,2,Close",
            "line 3: overlaps line 2.*--allow-overlaps",
            {"allow_overlaps": True},
            [1, 2, 1],
        ),
        ("time,phase\n0,Cut\n1,Sew", "line 3: unknown phase 'Sew'.*--rename", {"renames": {"sew": "Close"}}, [1, 2]),
        ("time,phase\n0,0\n1,3", "line 3: phase id 3 is outside 0–2", {"renames": {"3": ""}}, [0, -1]),
    ],
)
def test_doubts_name_the_file_the_cause_and_the_flag(read, text, message, remedy, expected):
    with pytest.raises(ValueError, match=rf"v\.csv.*{message}"):
        read(text)
    assert read(text, **remedy) == expected


@pytest.mark.parametrize(
    ("dataset", "frames", "verdict"), [("cholec80", 3000, "short"), ("autolaparo", 90_000, "long")]
)
def test_an_assumed_rate_must_be_plausible(read, dataset, frames, verdict):
    text = "".join(f"{frame}\tPreparation\n" for frame in range(frames))
    with pytest.raises(ValueError, match=f"implausibly {verdict}.*--reference-fps"):
        read(text, PRESETS[dataset])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("frame,phase\n", "no rows"),
        ("Bild;Abschnitt\n0;Cut", "cannot tell what the columns"),
        ("frame,phase,step\n0,0,1", "could each hold the phase.*--reference-column"),
        ("start,phase\n0,Cut", "no 'end' column"),
        ("time,phase\n0,Open up\n30,Cut\n200,Close", "no 'end' column"),
        ("time,phase\n0,Cut\n1,Cut\n30,Cut\n200,Close", "unevenly spaced"),
        ("time,phase\n0,Cut\n0,Close", "repeats"),
        ("start,end,phase\n5,2,Cut", "ends before it starts"),
        ("start,end,phase\n0,1:75,Cut", "not a time"),
        ("start,end,phase\n0,nan,Cut", "not a time"),
        ("start,end,phase\n0,1,5,Cut", "more than 3 cells"),
        ("start;end;phase\n0;950;Cut\n950;1.200;Close", "thousands"),
        ("start;end;phase\n0;62,5;Cut\n62,5;1.200;Close", "1.200 could be thousands"),
        ("start,end,phase\n0,999999999,Cut", "the limit is 24"),
        ("frame,phase\n0.5,Cut", "not a frame number"),
    ],
)
def test_what_cannot_be_read_is_refused(read, text, message):
    with pytest.raises(ValueError, match=rf"v\.csv.*{message}"):
        read(text, fps=1)


def test_video_keys():
    assert {video_key(name) for name in ("video01-phase", "label_01", "Video 1", "01", "case_1_pred")} == {"1"}
    assert len({video_key(name) for name in ("1_11", "11_1", "a/1", "b/1", "workflow_01", "test_workflow_01")}) == 6
