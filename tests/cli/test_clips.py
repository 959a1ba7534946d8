import re
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from surgformer_hf import read_frames
from surgformer_hf.storage.files import write_text
from surgformer_hf.storage.identity import recording_identity
from tests.support import FIXTURES, contents
from tests.support.clips import read_key
from tests.support.recordings import MPEG2, PATCHES, X264, ffmpeg, read_patches, read_time_ms
from tests.support.review import needs_ffmpeg, plain_video, predicted, stamped, write_result


def stamps(path, fps):
    return [read_time_ms(frame) for frame in read_frames(path, fps)]


@needs_ffmpeg
def test_a_clip_holds_exactly_the_phases_frames_across_files_and_offsets(surgformer, tmp_path):
    stamped(tmp_path / "videos" / "a.ts", 12, f"{MPEG2} -aspect 4:3 -metadata title=Patient", fps=25, audio="mp2")
    for number in range(3):
        stamped(tmp_path / "videos" / "b" / f"{number}.mp4", 4.6, f"{X264} -output_ts_offset 100", start=number * 4.6)
    write_text(tmp_path / "labels" / "a.csv", "start,end,phase\n0,5,Access\n5,8,Clip/cut\n8,12,Access")
    write_text(tmp_path / "labels" / "b.csv", "start,end,phase\n0,3,Access\n3,11,Clip/cut\n11,14,Access")
    status, output, errors = surgformer(
        "clips", tmp_path / "labels", "--phase", "clip/CUT", "--output", tmp_path / "out", "--names", "--keep-outside"
    )
    assert status == 0, errors
    a, b = output.splitlines()
    assert a == str(tmp_path / "out" / "a_Clip-cut_00h00m05s-00h00m08s.mp4")
    assert stamps(a, 25) == list(range(5000, 8000, 40))
    assert stamps(b, 5) == list(range(3000, 11000, 200))
    assert np.abs(read_patches(next(read_frames(a))) - PATCHES).max() < 10
    with av.open(a) as clip:
        assert [stream.type for stream in clip.streams] == ["video"]
        assert clip.streams.video[0].display_aspect_ratio == Fraction(4, 3)
        assert "title" not in clip.metadata


def test_results_give_clips_that_say_so_and_one_bad_case_stops_no_other(surgformer, tmp_path):
    plan = predicted([(1, 2), (0, 20), (1, 18)])
    for number, name in enumerate(["gone", "good", "replaced"]):
        write_result(
            tmp_path / "results" / name, [plain_video(tmp_path / "v" / f"{name}.mp4", 40, number)], plan, outside=()
        )
    (tmp_path / "v" / "gone.mp4").unlink()
    plain_video(tmp_path / "v" / "replaced.mp4", 40, 9)

    def clips(*flags, phase="Repair"):
        return surgformer("clips", tmp_path / "results", "--phase", phase, "--output", tmp_path / "out", *flags)

    assert "no such file" in clips("--videos", tmp_path / "absent")[2]
    flags = ["--min-seconds", 3, "--margin", 2]
    assert "the phases are Access, Repair, Closure" in clips(*flags, phase="Repare")[2]
    assert "good: has no Closure" in clips(*flags, phase="Closure")[2]
    status, _, errors = clips(*flags)
    assert status == 1
    assert "recording of gone was not found" in errors
    assert "replaced.mp4: is not the recording" in errors
    [name] = contents(tmp_path / "out")
    assert re.fullmatch(r"case-[0-9a-f]{6}_Repair_00h00m20s-00h00m40s_predicted.mp4", name)
    assert read_key(tmp_path / "out") == {name[:11]: "good"}
    assert stamps(tmp_path / "out" / name, 1) == list(range(20_001, 40_000, 1000))

    (tmp_path / "out" / name).write_text("narrated")
    assert "is kept" in clips(*flags)[2]
    assert (tmp_path / "out" / name).read_text() == "narrated"


@pytest.fixture
def cut(surgformer, tmp_path):
    """Cuts a recording of 40 s by these rows of labels. It returns the clips' names, less the case's own part."""

    def run(rows, *flags, case="Meier"):
        if not (video := tmp_path / "videos" / f"{case}.mp4").exists():
            plain_video(video)
        write_text(tmp_path / "labels" / f"{case}.csv", f"start (s),end (s),phase\n{rows}")
        status, _, errors = surgformer(
            "clips", tmp_path / "labels", "--output", tmp_path / "out", "--keep-outside", *flags
        )
        assert status == 0, errors
        return sorted(name.partition("_")[2] for name in contents(tmp_path / "out"))

    return run


def test_each_phase_that_is_named_is_cut(cut):
    clips = cut("0,2,A\n2,5,B\n5,40,C", "--phase=A", "--phase=B")
    assert clips == ["A_00h00m00s-00h00m02s.mp4", "B_00h00m02s-00h00m05s.mp4"]


def test_a_margin_stops_at_unlabelled_time(cut):
    assert cut("10,12,A\n12,15,B\n15,30,A", "--phase=B", "--margin=5") == ["B_00h00m10s-00h00m20s.mp4"]


def test_a_rerun_removes_what_corrected_labels_no_longer_hold_and_keeps_other_phases(cut):
    cut("0,2,A\n2,5,B\n5,40,C", "--phase=A")
    cut("0,2,A\n2,5,B\n5,40,C", "--phase=B")
    assert cut("0,2,A\n2,4,B\n4,40,C", "--phase=B") == ["A_00h00m00s-00h00m02s.mp4", "B_00h00m02s-00h00m04s.mp4"]


def test_clips_that_bore_the_name_give_way_to_neutral_ones(cut, tmp_path):
    cut("0,2,A\n2,40,B", "--phase=A", "--names")
    cut("0,2,A\n2,40,B", "--phase=A")
    for path in (tmp_path / "out").rglob("*"):
        assert "Meier" not in path.name
        assert path.is_dir() or b"Meier" not in path.read_bytes()
    assert "Meier" in (tmp_path / "out-key.csv").read_text()


def test_a_mask_blacks_out_its_rectangle_even_in_a_clip_that_was_cut_before(cut, tmp_path):
    def first_frame():
        return next(read_frames(next((tmp_path / "out").glob("*.mp4"))))

    cut("0,2,A\n2,40,B", "--phase=A")
    plain = first_frame().astype(int)
    cut("0,2,A\n2,40,B", "--phase=A", "--mask", 0, 0, 64, 1000)
    assert plain[:, :60].max() > 100
    assert first_frame()[:, :60].max() < 10
    assert np.abs(first_frame()[:, 70:] - plain[:, 70:]).mean() < 2


def hidden_columns(folder):
    """For each clip, by its phase, the tens of its first picture's columns that are black from top to bottom."""
    frames = {path.name.split("_")[1]: next(read_frames(path)) for path in folder.glob("*.mp4")}
    return {
        phase: [x for x in range(0, frame.shape[1] - 9, 10) if frame[:, x + 2 : x + 8].max() < 16]
        for phase, frame in frames.items()
    }


ROWS = "0,2,A\n2,5,B\n5,40,C"


def test_a_mask_stays_on_until_it_is_taken_off(cut, tmp_path):
    cut(ROWS, "--phase=A", "--mask", 0, 0, 20, 1000)
    cut(ROWS, "--phase=A", "--phase=B")
    assert hidden_columns(tmp_path / "out") == {"A": [0, 10], "B": [0, 10]}
    cut(ROWS, "--phase=A", "--mask", 40, 0, 10, 1000)
    assert hidden_columns(tmp_path / "out") == {"A": [0, 10, 40], "B": [0, 10, 40]}
    shutil.rmtree(tmp_path / "out")
    cut(ROWS, "--phase=A", "--phase=B")
    assert hidden_columns(tmp_path / "out") == {"A": [0, 10, 40], "B": [0, 10, 40]}
    cut(ROWS, "--phase=A", "--unmask")
    cut(ROWS, "--phase=A")
    assert hidden_columns(tmp_path / "out") == {"A": [], "B": []}


def test_a_new_mask_reaches_other_phases_and_clips_whose_recording_is_gone(cut, tmp_path):
    plain_video(tmp_path / "videos" / "gone.mp4", first_stamp=1)
    cut("0,2,Gone\n2,40,C", "--phase=Gone", case="gone")
    for path in (tmp_path / "videos" / "gone.mp4", tmp_path / "labels" / "gone.csv"):
        path.unlink()
    cut(ROWS, "--phase=A")
    cut(ROWS, "--phase=B", "--mask", 0, 0, 20, 1000)
    assert hidden_columns(tmp_path / "out") == {"A": [0, 10], "B": [0, 10], "Gone": [0, 10]}


def test_a_mask_that_does_not_fit_is_not_remembered_and_costs_no_clip(cut, surgformer, tmp_path):
    cut(ROWS, "--phase=A")
    before = contents(tmp_path / "out")
    flags = ["--phase=A", "--output", tmp_path / "out", "--keep-outside", "--mask", 500, 0, 9, 9]
    assert "lies outside its 128×72 picture" in surgformer("clips", tmp_path / "labels", *flags)[2]
    assert contents(tmp_path / "out") == before
    cut(ROWS, "--phase=A")


def holds_hash(folder, recording):
    content = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return any(part[:8].encode() in content for part in recording_identity(recording).split("-"))


@pytest.mark.parametrize("flags", [(), ("--names",)])
def test_the_folder_holds_no_hash_of_a_recording(cut, tmp_path, flags):
    cut(ROWS, "--phase=A", *flags)
    assert not holds_hash(tmp_path / "out", tmp_path / "videos" / "Meier.mp4")


def test_a_renamed_recording_keeps_its_clips(cut, tmp_path):
    cut(ROWS, "--phase=A")
    [clip] = (tmp_path / "out").glob("*.mp4")
    written = clip.stat().st_mtime_ns
    (tmp_path / "videos" / "Meier.mp4").rename(tmp_path / "videos" / "Huber.mp4")
    (tmp_path / "labels" / "Meier.csv").unlink()
    assert len(cut(ROWS, "--phase=A", case="Huber")) == 1
    assert clip.stat().st_mtime_ns == written
    assert "Meier" not in (tmp_path / "out-key.csv").read_text()


@pytest.fixture
def earlier(surgformer, tmp_path):
    """Runs `clips` into a folder that release 0.3 wrote, and returns its status and errors."""
    shutil.copytree(FIXTURES / "clips-0.3", tmp_path, dirs_exist_ok=True)

    def run(folder, *flags):
        flags = ("--phase=Repair", "--keep-outside", "--output", tmp_path / folder, *flags)
        return surgformer("clips", tmp_path / "labels", *flags)[::2]

    return run


@pytest.mark.parametrize("flags", [("plain",), ("named", "--names"), ("masked", "--mask", 0, 0, 16, 32)])
def test_an_earlier_releases_folder_loses_its_hashes_and_keeps_its_clips(earlier, tmp_path, flags):
    folder, recording = tmp_path / flags[0], tmp_path / "videos" / "Meier.mp4"
    before = {path: path.stat().st_mtime_ns for path in folder.glob("*.mp4")}
    assert holds_hash(folder, recording)
    assert earlier(*flags)[0] == 0
    assert not holds_hash(folder, recording)
    assert {path: path.stat().st_mtime_ns for path in folder.glob("*.mp4")} == before


def test_a_mask_that_nothing_recorded_is_not_taken_off_unasked(earlier, tmp_path):
    before = contents(tmp_path / "masked")
    status, errors = earlier("masked")
    assert status == 1
    assert "--mask" in errors
    assert contents(tmp_path / "masked") == before
    assert not holds_hash(tmp_path / "masked", tmp_path / "videos" / "Meier.mp4")
    assert earlier("masked", "--unmask")[0] == 0
    assert hidden_columns(tmp_path / "masked") == {"Repair": []}


def test_a_long_japanese_name_is_shortened(cut):
    phase = "胆嚢剥離" * 20
    assert len(cut(f"0,2,{phase}\n2,40,B", f"--phase={phase}", "--names", case="手術" * 40)) == 1


def test_labels_beside_results_are_cut_too_and_results_heed_rename(surgformer, tmp_path):
    write_result(tmp_path / "mixed" / "a", [plain_video(tmp_path / "videos" / "a.mp4")], predicted([(1, 2), (0, 38)]))
    plain_video(tmp_path / "videos" / "b.mp4", first_stamp=1)
    write_text(tmp_path / "mixed" / "b.csv", "start (s),end (s),phase\n0,3,Repair\n3,40,Access")
    flags = ["--phase=Mend", "--rename=Repair=Mend", "--names", "--keep-outside", "--output", tmp_path / "out"]
    assert surgformer("clips", tmp_path / "mixed", *flags)[0] == 0
    assert sorted(contents(tmp_path / "out")) == [
        "a_Mend_00h00m00s-00h00m02s_predicted.mp4",
        "b_Mend_00h00m00s-00h00m03s.mp4",
    ]


@needs_ffmpeg
def test_a_turned_anamorphic_recording_keeps_its_shape(cut, tmp_path):
    stamped(tmp_path / "flat.mp4", 4, f"{X264} -aspect 4:3")
    (tmp_path / "videos").mkdir()
    turned(tmp_path / "flat.mp4", tmp_path / "videos" / "Meier.mp4")
    cut("0,2,A\n2,4,B", "--phase=A")
    with av.open(next((tmp_path / "out").glob("*.mp4"))) as clip:
        assert clip.streams.video[0].display_aspect_ratio == Fraction(3, 4)


def turned(source, path):
    try:
        ffmpeg("-display_rotation", 90, "-i", source, "-c", "copy", path)
    except subprocess.CalledProcessError:  # FFmpeg before 6.
        ffmpeg("-i", source, "-c", "copy", "-metadata:s:v", "rotate=90", path)
