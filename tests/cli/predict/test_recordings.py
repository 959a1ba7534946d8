"""Recordings that are cut off, retouched, linked or without a picture, and what a result gives away of them."""

import json
import shutil

import pytest

from tests.support import FIXTURES, contents
from tests.support.predicting import blacked_out, rows, summary, write_raw_video
from tests.support.recordings import X264, encode

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
pytestmark = pytest.mark.filterwarnings("ignore:.*cut off")
SMALL = (160, 96)


@pytest.fixture(params=["clips", "memory"])
def each_model(request, checkpoint):
    return f"--model={checkpoint if request.param == 'clips' else FIXTURES / 'release-0.2' / 'memory-model'}"


def stored(path):
    return json.loads(path.read_text())


@needs_ffmpeg
@pytest.mark.parametrize("filling", [b"", b"\0"], ids=["shorter", "zeros"])
def test_half_a_copy_is_marked_and_gives_way_to_the_whole(predict, each_model, out, tmp_path, filling):
    (folder := tmp_path / "videos").mkdir()
    encode(video := folder / "op.mkv", 20, X264, fps=5, size=SMALL)
    whole = video.read_bytes()
    video.write_bytes(whole[: len(whole) // 2] + filling * (len(whole) - len(whole) // 2))
    assert predict(folder, each_model, "--formats", "vtt")[0] == 0
    [row] = rows(out / "summary.csv")
    assert {row[phase] for phase in stored(out / "op.json")["phases"]} == {""}
    assert row["incomplete"] == "true"
    assert stored(out / "op.json")["incomplete"]

    video.write_bytes(whole)
    assert predict(folder, each_model, "--formats", "vtt")[0] == 0
    assert summary(out) == {"op": 20}
    assert contents(out).keys() == {"op.csv", "op.json", "op.vtt", "summary.csv"}
    assert not stored(out / "op.json")["incomplete"]


@needs_ffmpeg
def test_another_recording_does_not_replace_an_incomplete_result(predict, out, tmp_path):
    encode(video := tmp_path / "op.mkv", 20, X264, fps=5, size=SMALL)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    predict(video, "--formats")
    earlier = contents(out)
    encode(tmp_path / "other.mkv", 20, X264, fps=5, size=SMALL, start=100)
    predict((tmp_path / "other.mkv").replace(video), "--formats")
    assert contents(out).items() > earlier.items()


def test_a_case_that_gains_a_part_counts_once(predict, archive, out):
    (archive / "a" / "case.mp4").rename(archive / "a" / "op_part1.mp4")
    predict(archive / "a", "--join-parts", "--formats")
    (archive / "b" / "case.mp4").rename(archive / "a" / "op_part2.mp4")
    predict(archive / "a", "--join-parts", "--formats")
    assert summary(out) == {"op": 25}
    assert contents(out).keys() == {"op.csv", "op.json", "summary.csv"}


@needs_ffmpeg
def test_seconds_without_a_picture_get_no_phase(predict, each_model, out, tmp_path):
    dropping = "-vf select='lt(t,4)+gte(t,30)' -fps_mode passthrough"
    encode(video := tmp_path / "op.mkv", 40, f"{dropping} {X264}", fps=5, size=SMALL)
    for flags in ([], ["--smooth"]):  # For a memory model, the second run is on stored features.
        assert predict(video, each_model, *flags)[0] == 0
        assert [int(row["time"]) for row in rows(out / "op.csv") if not row["phase"]] == list(range(4, 30))
        assert sum(stored(out / "op.json")["durations"].values()) == 14


@needs_ffmpeg
def test_a_jump_of_the_clock_is_recorded(predict, each_model, out, tmp_path):
    encode(tmp_path / "a.ts", 3, X264, size=SMALL)
    encode(tmp_path / "b.ts", 3, f"{X264} -output_ts_offset 5000", start=3, size=SMALL)
    (tmp_path / "op.ts").write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    for formats in ([], ["vtt"]):
        predict(tmp_path / "op.ts", each_model, "--formats", *formats)
        assert stored(out / "op.json")["joints"] == [3]


def test_a_stretch_that_is_blacked_out_gets_new_results_in_place_of_the_old(predict, each_model, out, tmp_path):
    predict(video := write_raw_video(tmp_path / "op.avi"), each_model, "--formats")
    before = contents(out)
    blacked_out(video)
    assert predict(video, each_model, "--formats")[0] == 0
    assert contents(out).keys() == before.keys()
    assert contents(out)["op.csv"] != before["op.csv"]


def test_an_older_result_is_matched_by_its_sample_only_once(predict, out, tmp_path):
    predict(video := write_raw_video(tmp_path / "op.avi"), "--formats")
    older = stored(out / "op.json")
    older["source"]["content"] = older["source"]["content"][:16]
    del older["package_version"]
    (out / "op.json").write_text(json.dumps(older, indent=2) + "\n")
    shutil.rmtree(out / ".surgformer")
    assert "finished earlier" in predict(video, "--formats")[2]
    blacked_out(video)
    assert predict(video, "--formats")[0] == 0
    assert predict.computed == ["op.avi"]


def test_results_below_a_link_in_the_output_folder_are_finished(predict, archive, out, tmp_path):
    out.mkdir()
    (tmp_path / "elsewhere").mkdir()
    (out / "b").symlink_to(tmp_path / "elsewhere")
    predict(archive, "--formats")
    status, output, errors = predict(archive, "--formats")
    assert status == 0, errors
    assert output == ""
    assert len(summary(out)) == 3


def test_outputs_name_a_recording_only_as_the_user_did_and_show_no_frame(predict, archive, checkpoint, out, tmp_path):
    (tmp_path / "Surname_1961").mkdir()
    (tmp_path / "case01.mp4").symlink_to((archive / "a" / "case.mp4").rename(tmp_path / "Surname_1961/Surname.mp4"))
    (tmp_path / "model").symlink_to(shutil.copytree(checkpoint, tmp_path / "Surname_1961" / "Surnames-model"))
    predict(tmp_path / "case01.mp4", "--model", tmp_path / "model")
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"Surname" not in written
    assert str(tmp_path).encode() not in written
    assert b"data:image/jpeg" not in written
    predict(tmp_path / "case01.mp4", "--model", tmp_path / "model", "--thumbnails")
    assert "data:image/jpeg" not in (out / "case01.html").read_text()  # Nothing could look for the outside of the body.
    predict(tmp_path / "case01.mp4", "--model", tmp_path / "model", "--thumbnails", "--keep-outside")
    assert "data:image/jpeg" in (out / "case01.html").read_text()
    assert predict.computed == []


def test_the_summary_tells_two_models_apart(predict, archive, out):
    predict(archive / "a", "--formats")
    predict(archive / "b" / "op 1.2.MKV", "--formats", "--model", FIXTURES / "release-0.2" / "memory-model")
    ids = {row["case"]: row["model_id"] for row in rows(out / "summary.csv")}
    assert ids == {name: stored(out / f"{name}.json")["model"]["fingerprint"] for name in ("case", "op 1.2")}
    assert len(set(ids.values())) == 2
