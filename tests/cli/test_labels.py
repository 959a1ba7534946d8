import json
import shutil

import pytest

from surgformer_hf import Project
from surgformer_hf.storage.files import write_text
from tests.support import FIXTURES, contents, python
from tests.support.labels import write_study

FORMS = FIXTURES / "more-annotation-forms"


@pytest.fixture
def report(surgformer):
    def run(*arguments):
        status, output, errors = surgformer("labels", *arguments, "--json")
        assert status == 0, errors
        return json.loads(output)

    return run


def test_it_shows_gaps_overlaps_and_a_mismatch(surgformer, report, tmp_path, video):
    write_text(tmp_path / "labels" / "case.csv", "start,end,phase\n0,10,[b]Cut\n8,20,Sew\n25,400,[b]Cut")
    write_text(tmp_path / "labels" / "other.csv", "0:00,0:05,Sew")
    (tmp_path / "videos").mkdir()
    shutil.copy(video, tmp_path / "videos")

    found = report(tmp_path)
    case = found["videos"]["case"]
    assert (case["gaps"], case["overlaps"], case["recording_seconds"]) == ([[20, 25]], [[8, 10]], 41)
    assert case["durations"] == {"[b]Cut": 383, "Sew": 12}
    _, output, _ = surgformer("labels", tmp_path / "labels")
    for words in ("[b]Cut", "0:20–0:25", "overlap at 0:08–0:10", "last 6:40 and the recording 0:41", "other: no rec"):
        assert words in output


def test_it_finds_a_public_data_set_by_its_phases(report):
    found = report(FORMS / "cholect50_json")
    assert "the files name CholecT50's phases" in found["assumptions"][0]
    assert len(found["phases"]) == 7


@pytest.mark.parametrize("to", ["table", "cholec80", "elan", "label-studio"])
def test_what_it_writes_reads_the_same(report, tmp_path, to):
    before = report(FORMS / "boris_events", "--to", to, "--output", tmp_path)["videos"]
    after = report(tmp_path, *["--fps=25"] * (to == "cholec80"))["videos"]
    assert {name: v["segments"] for name, v in after.items()} == {name: v["segments"] for name, v in before.items()}


def test_predictions_go_to_label_studio_as_predictions(report, tmp_path):
    report(FORMS / "own_outputs" / "op_563.json", "--to=label-studio", "--url-prefix=/v/", "--output", tmp_path)
    (task,) = json.loads((tmp_path / "label-studio.json").read_text())
    assert (task["data"]["video"], "annotations" in task) == ("/v/op_563.mp4", False)
    assert task["predictions"][0]["result"][1]["value"]["ranges"] == [{"start": 326, "end": 900}]


def test_it_keeps_a_file_that_someone_corrected(surgformer, tmp_path):
    export = "labels", FORMS / "subtitles", "--to=elan", "--output", tmp_path
    assert [surgformer(*export)[0] for _ in range(2)] == [0, 0]
    (tmp_path / "op_195.eaf").write_text("corrected")
    before = contents(tmp_path)
    status, _, errors = surgformer(*export)
    assert status == 1
    assert "op_195.eaf: was changed" in errors
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("0,9,a\n5,12,b", ["--to=table"], "overlaps line 1"),
        ("video,start,end,phase\n../out,0,1,a\nb,0,1,a", ["--to=table"], "not a name for a file inside"),
        ("0,9,a\x07", ["--to=elan"], "has a control character"),
        ("0,9,a", [], "--to and --output together"),
        ("0,9,a", ["--to=elan", "--output-fps=30"], "--output-fps would have no effect"),
        ("0,9,a", ["--to=cholec80", "--output-fps=0.5"], "--output-fps must be"),
    ],
)
def test_it_writes_nothing_that_is_in_doubt(surgformer, tmp_path, text, flags, message):
    write_text(tmp_path / "v.csv", text)
    status, _, errors = surgformer("labels", tmp_path / "v.csv", *flags, "--output", tmp_path / "out")
    assert status == 1
    assert message in errors
    assert list(contents(tmp_path)) == ["v.csv"]


def test_score_takes_the_unit_of_either_side_from_the_other(surgformer, tmp_path):
    write_text(tmp_path / "frames.csv", "start,end,phase\n0,3000,a\n3000,6000,b")
    write_text(tmp_path / "clock.csv", "start,end,phase\n0:00,1:30,a\n1:30,3:20,b")
    for references, predictions in (("frames.csv", "clock.csv"), ("clock.csv", "frames.csv")):
        sides = "--references", tmp_path / references, "--predictions", tmp_path / predictions
        _, output, errors = surgformer("score", *sides, "--phases", "a", "b", "--json")
        assert (json.loads(output)["strict"]["accuracy"], errors.count("only at 30 fps")) == (95, 1)


def test_it_needs_no_torch():
    run = f"assert main(['labels', {str(FORMS / 'hand_kept_sheet')!r}]) == 0"
    python("-c", f"import sys; sys.modules['torch'] = None; from surgformer_hf.cli import main; {run}")


def test_a_phases_name_cannot_steer_the_terminal_or_fail_to_print(tmp_path):
    write_text(tmp_path / "case.csv", "start,end,phase\n0,10,\x1b[2JCut\n10,20,Präparation")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = python("-m", "surgformer_hf", "labels", tmp_path / "case.csv", env=ascii_only).stdout
    assert "\x1b" not in output
    assert r"\x1b[2JCut" in output
    assert r"Pr\xe4paration" in output


def test_in_a_project_it_needs_no_flags(report, tmp_path, monkeypatch):
    videos = {"2024/op1_part1.mp4": 4, "2024/op1_part2.mp4": 5, "new.mp4": 3}
    Project.create(write_study(tmp_path, videos, {"op1.csv": "0,9,cut"}), phases=["Open up", "Cut"])
    monkeypatch.chdir(tmp_path / "videos")
    found = report()
    assert found["videos"]["2024/op1"]["durations"] == {"Open up": 0, "Cut": 9}
    assert found["videos"]["2024/op1"]["recording_seconds"] == 9
    assert found["assumptions"] == ["no labels for 1 of the recordings: new"]


def test_it_shows_what_can_be_read_and_lists_all_that_cannot(surgformer, tmp_path):
    labels = {"a.csv": "0,9,Cut", "b.csv": "start,end,phase\n0,soon,Cut", "c.eaf": "<"}
    status, output, errors = surgformer("labels", write_study(tmp_path, {}, labels), "--json")
    assert status == 1
    assert list(json.loads(output)["videos"]) == ["a"]
    assert "b.csv, line 2: 'soon'" in errors
    assert "c.eaf: is not valid XML" in errors


def test_one_videos_export_does_not_replace_anothers(surgformer, tmp_path):
    labels = write_study(tmp_path, {}, {"a.csv": "0,9,Cut", "b.csv": "0,9,Cut"}) / "labels"
    export = "--to=label-studio", "--output", tmp_path / "out"
    assert surgformer("labels", labels / "a.csv", *export)[0] == 0
    before = contents(tmp_path / "out")
    status, _, errors = surgformer("labels", labels / "b.csv", *export)
    assert status == 1
    assert "holds the export of a" in errors
    assert contents(tmp_path / "out") == before
    assert surgformer("labels", labels, *export)[0] == 0


def test_an_export_stays_ours_in_a_renamed_project_and_is_no_other_teams(surgformer, tmp_path):
    def export(labels, output):
        return surgformer("labels", tmp_path / labels, "--to=table", "--output", tmp_path / output)[0]

    write_study(tmp_path / "old", {}, {"a.csv": "0,9,Cut"})
    assert export("old", "old/out") == 0
    write_study((tmp_path / "old").rename(tmp_path / "new"), {}, {"a.csv": "0,8,Cut"})
    assert export("new", "new/out") == 0
    write_study(tmp_path / "theirs", {}, {"a.csv": "0,7,Cut"})
    assert export("theirs", "new/out") == 1
    assert "0,8,Cut" in (tmp_path / "new" / "out" / "a.csv").read_text()


@pytest.mark.parametrize("to", ["table", "cholec80", "elan", "label-studio"])
def test_an_export_holds_no_absolute_path_and_no_links_target(report, tmp_path, to):
    write_study(tmp_path, {"Smith_1961.mp4": 9}, {"case01.csv": "0,9,Cut"})
    (tmp_path / "videos" / "Smith_1961.mp4").rename(tmp_path / "Smith_1961.mp4")
    (tmp_path / "videos" / "case01.mp4").symlink_to(tmp_path / "Smith_1961.mp4")
    report(tmp_path, "--to", to, "--output", tmp_path / "out")
    text = "".join(path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert tmp_path.name not in text
    assert "Smith" not in text
    assert ('RELATIVE_MEDIA_URL="../videos/case01.mp4"' in text) == (to == "elan")
