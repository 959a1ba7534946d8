"""What the labelling tools' formats allow, beyond the sample files."""

import json

import pytest

from surgformer_hf.errors import InputError
from surgformer_hf.labels.presets import PRESETS, find_preset
from tests.support.labels import OWN, read_all, read_text

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXPECTED = [0, 0, 1, 1, 2]
SPANS = [(0, 2, "Open up"), (2, 4, "Cut"), (4, 5, "Close")]


def eaf(tiers, origin=0, extra=""):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{1000 * t}"/>' for t in range(9))
    body = "".join(
        f'<TIER TIER_ID="{name}">'
        + "".join(
            f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{start}" TIME_SLOT_REF1="t{start}" '
            f'TIME_SLOT_REF2="t{end}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>'
            for start, end, label in spans
        )
        + "</TIER>"
        for name, spans in tiers.items()
    )
    header = f'<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///v.mp4" TIME_ORIGIN="{origin}"/></HEADER>'
    return f"<ANNOTATION_DOCUMENT>{header}<TIME_ORDER>{slots}</TIME_ORDER>{body}{extra}</ANNOTATION_DOCUMENT>"


def cvat(body, meta="<size>5</size>"):
    return f"<annotations><meta><task><name>v</name>{meta}</task></meta>{body}</annotations>"


def image(frame, *tags, more=""):
    marks = "".join(f'<tag label="{tag}"/>' for tag in tags)
    return f'<image id="{frame}" name="frame_{frame:06}" {more}>{marks}</image>'


def ranges(spans):
    return [{"ranges": [{"start": start + 1, "end": end}], "timelinelabels": [label]} for start, end, label in spans]


def annotation(spans, **facts):
    return {"result": [{"from_name": "t", "type": "timelinelabels", "value": v} for v in ranges(spans)], **facts}


def task(*annotations, video="v.mp4", **facts):
    return {"data": {"video": video}, "annotations": annotations, **facts}


REFERRING_TIER = "".join(
    f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="r{start}" ANNOTATION_REF="cuts{start}">'
    f"<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    for start, _, label in SPANS
)
CVAT_TRACKS = "".join(
    f'<track label="{label}"><box frame="{start}" outside="0"/><box frame="{end}" outside="1"/></track>'
    for start, end, label in [*SPANS, (1, 3, "hook")]
)
BORIS_PROJECT = {
    "behaviors_conf": {
        str(n): {"code": code, "type": "Point event" if code == "bleed" else "State event"}
        for n, code in enumerate([*OWN.phases, "bleed"])
    },
    "observations": {
        "v": {"time offset": 10, "events": [[10 + t, "", c, "", ""] for *ts, c in [*SPANS, (1, "bleed")] for t in ts]}
    },
}
SOUND_TRACK = [
    {"from_name": "t", "type": "labels", "value": {"start": s, "end": e, "labels": [p]}} for s, e, p in SPANS
]

FILES = {
    "ELAN, with a tier for each phase": ("v.eaf", eaf({label: [(s, e, "")] for s, e, label in SPANS})),
    "ELAN, with phases in a tier that refers to another": (
        "v.eaf",
        eaf({"cuts": [(s, e, "") for s, e, _ in SPANS]}, extra=f'<TIER TIER_ID="r">{REFERRING_TIER}</TIER>'),
    ),
    "ELAN, with an unaligned slot in another tier": ("v.eaf", eaf({"a": SPANS, "words": [(0, 99, "hello")]})),
    "ELAN text, in milliseconds": ("v.txt", "".join(f"P\tAnn\t{s}000\t{e}000\t{e - s}000\t{p}\n" for s, e, p in SPANS)),
    "ELAN text, with durations and ids": ("v.txt", "P\t0.0\t2.0\t0\nP\t2.0\t2.0\t1\nP\t4.0\t1.0\t2\n"),
    "ELAN text, with a column for each tier": (
        "v.txt",
        '"#file:///v.mp4 -- offset: 0"\n\nBegin Time - ss.msec\tEnd Time - ss.msec\tTools\tSteps\n1\t3\thook\t\n'
        + "".join(f"{s}\t{e}\t\t{p}\n" for s, e, p in SPANS),
    ),
    "ELAN text, of several files": (
        "all.txt",
        "".join(f"P\t\t{s}.0\t{e}.0\t{p}\tv.eaf\t/a/v.eaf\n" for s, e, p in SPANS),
    ),
    "CVAT, with tags on the first frames": ("v.xml", cvat(image(0, "Open up") + image(2, "Cut") + image(4, "Close"))),
    "CVAT, with other tags too": (
        "annotations.xml",
        cvat("".join(image(f, OWN.phases[i], *["smoke"] * (f == 1)) for f, i in enumerate(EXPECTED))),
    ),
    "CVAT, with the phase as an attribute": (
        "v.xml",
        cvat(
            "".join(
                f'<tag label="phase" frame="{f}"><attribute name="n">{OWN.phases[i]}</attribute></tag>'
                for f, i in enumerate(EXPECTED)
            )
        ),
    ),
    "CVAT, with tracks": ("v.xml", cvat(CVAT_TRACKS)),
    "Label Studio, an upload": ("p.json", json.dumps([task(annotation(SPANS), video="/data/upload/3/0a1b2c3d-v.mp4")])),
    "Label Studio, a local file": ("p.json", json.dumps(task(annotation(SPANS), video="/data/local-files/?d=a/v.mp4"))),
    "Label Studio, JSON-MIN": ("p.json", json.dumps([{"video": "v.mp4", "annotator": 1, "t": ranges(SPANS)}])),
    "Label Studio, on the sound track": ("p.json", json.dumps([task({"result": SOUND_TRACK})])),
    "Label Studio, with a ground truth and a task not begun": (
        "p.json",
        json.dumps([task(annotation([(0, 5, "Cut")]), annotation(SPANS, ground_truth=True)), task(video="w.mp4")]),
    ),
    "VIA's export": (
        "via.csv",
        "# Exported using VIA\n"
        "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
        + "".join(f'"1_{s}","[""v.mp4""]",{s},{e},"{{""SEGMENTS"":""{p}""}}"\n' for s, e, p in SPANS),
    ),
    "BORIS's project, with an offset": ("study.boris", json.dumps(BORIS_PROJECT)),
    "BORIS, with tools in another category and a millisecond between states": (
        "v.csv",
        "Behavior,Behavioral category,Behavior type,Start (s),Stop (s)\nhook,tool,STATE,1,3\n"
        "Open up,early,STATE,0,1.999\nCut,early,STATE,2,3\nCut,early,STATE,3.001,4\nClose,late,STATE,4,5",
    ),
    "SRT, with markup": (
        "v.srt",
        "".join(f"{s + 1}\r\n00:00:0{s},000 --> 00:00:0{e},000\r\n<i>{p}</i>\r\n\r\n" for s, e, p in SPANS),
    ),
    "FFmpeg's chapters": (
        "v.ffmetadata",
        ";FFMETADATA1\n" + "".join(f"[CHAPTER]\nTIMEBASE=1/10\nSTART={s}0\nEND={e}0\ntitle={p}\n" for s, e, p in SPANS),
    ),
}


@pytest.mark.parametrize(("name", "text"), FILES.values(), ids=FILES)
def test_each_tools_forms_give_the_same_timeline(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert read_all(tmp_path, fps=1) == {"v": EXPECTED}


def test_elan_counts_from_the_recordings_origin(tmp_path):
    assert read_text(tmp_path, eaf({"a": SPANS}, origin=2000), name="v.eaf") == [-1, -1, *EXPECTED]


@pytest.mark.parametrize(
    ("name", "text", "tier"),
    [
        ("v.eaf", eaf({"Phases": [(0, 5, "Cut")], "Second look": SPANS}), "second look"),
        (
            "v.csv",
            "Observation id,Media file,Behavior,Behavior type,Start (s),Stop (s)\nAnna,v.mp4,Cut,STATE,0,5\n"
            + "".join(f"Ben,v.mp4,{p},STATE,{s},{e}\n" for s, e, p in SPANS),
            "ben",
        ),
        (
            "p.json",
            json.dumps([task(annotation([(0, 5, "Cut")], completed_by=1), annotation(SPANS, completed_by=7))]),
            "annotator 7",
        ),
    ],
)
def test_two_opinions_need_a_choice(tmp_path, name, text, tier):
    with pytest.raises(InputError, match=f"(?i)any of the tiers.*{tier}.*--reference-tier"):
        read_text(tmp_path, text, name=name, fps=1)
    assert read_text(tmp_path, text, name=name, fps=1, tier=tier) == EXPECTED
    with pytest.raises(InputError, match="--reference-tier third: no tier of that name"):
        read_text(tmp_path, text, name=name, fps=1, tier="third")


def test_label_studio_gives_each_side_its_own(tmp_path):
    text = json.dumps([task(annotation(SPANS), predictions=[annotation([(0, 5, "Cut")])])])
    assert read_text(tmp_path, text, name="p.json", fps=1) == EXPECTED
    assert read_text(tmp_path, text, name="p.json", fps=1, role="prediction") == [1] * 5


def test_a_cvat_project_holds_a_video_for_each_task(tmp_path):
    tasks = "".join(f"<task><id>{n}</id><name>t</name><source>{v}.mp4</source></task>" for n, v in enumerate("ab"))
    images = "".join(
        f'<image id="{2 * n + frame}" task_id="{n}" name="frame_{frame:06}"><tag label="{phase}"/></image>'
        for n, phase in enumerate(["Cut", "Close"])
        for frame in (0, 1)
    )
    meta = f"<meta><project><tasks>{tasks}</tasks></project></meta>"
    (tmp_path / "annotations.xml").write_text(f"<annotations>{meta}{images}</annotations>")
    assert read_all(tmp_path, fps=1) == {"a": [1, 1], "b": [2, 2]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "v.csv",
            "Time,Behavior,Status\n0,Cut,START\n2,Cut,STOP\n2,Close,START",
            "line 4: 'Close' starts at 2 s and never",
        ),
        ("v.csv", "Time,Behavior,Status\n2,Cut,STOP", "line 2: STOP of 'Cut' is out of turn"),
        ("v.eaf", eaf({"a": [(0, 99, "Cut")]}), "time that is missing"),
        ("v.xml", cvat(image(0, "Cut") + image(1, "Sew") + image(2, "Sew")), "unknown phase 'Sew'"),
        ("v.xml", cvat(image(0, "Cut", "Close") + image(1, "Cut")), "repeats the frame"),
        ("v.vtt", "WEBVTT\n\n00:00.000 --> 00:02.000\nCut\n\n00:02 --> 00:04\nClose", "only 1 of its 2 cues"),
        ("v.json", '{"name": "a model"}', "none of the formats"),
        ("v.json", '{"format": "surgformer-prediction", "format_version": 99}', "upgrade"),
        ("v.csv", "start,end,phase,format_version\n0,1,Cut,2", "upgrade"),
        ("0.txt", "9, 9\n0 v 0 [1, 0, 0] 0\n2 v 2 [1, 0, 0] 0", "lacks rows of v.*all the run's processes"),
        ("0.txt", "9, 9\n0 v 0 [nan, 0, 0] 0", "line 2: has logits that are not finite"),
    ],
)
def test_what_a_tools_file_lacks_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_text(tmp_path, text, name=name, fps=1)


def test_a_dump_holds_both_sides(tmp_path):
    text = "50.0, 100.0\n0 v 0 [0.1, 2.5, -1] 0\n1 v 1 [0, 1e-3, 3] 2\n"
    assert read_text(tmp_path, text, name="0.txt", role="prediction") == [1, 2]
    assert read_text(tmp_path, text, name="0.txt", fps=1) == [0, 2]


def test_heicholes_rate_differs_between_videos(tmp_path):
    for number in (15, 16):
        rows = "".join(f"{frame},{frame // 15_000}\n" for frame in range(0, 30_000, 50))
        (tmp_path / f"Hei-Chole{number}_Annotation_Phase.csv").write_text(rows)
    assert read_all(tmp_path, PRESETS["heichole"]) == {"15": [0] * 600 + [1] * 600, "16": [0] * 300 + [1] * 300}


def test_the_data_sets_own_ids_hold_where_no_row_shows_them(tmp_path):
    pitvis = "int_video,int_time,int_step\n3,0,1\n3,1,2\n3,2,-1"
    assert read_text(tmp_path, pitvis) == [0, 1, -1]
    ophnet = "video_id,start,end,split,surgery_id,phase_id\ncase_1,0,1.3,train,0,1\ncase_1,1.02,3,train,0,2"
    assert read_text(tmp_path, ophnet) == [1, 1, 2]


def test_multibypass140s_steps_are_a_tier(tmp_path):
    tiers = {tier: [{"start": 0, "end": 2000, "label_name": tier[0]}] for tier in ("phases", "steps")}
    assert read_text(tmp_path, json.dumps(tiers), find_preset(None, ["x", "s"]), "v.mp4.json") == [1, 1]
