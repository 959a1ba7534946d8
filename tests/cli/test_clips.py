from fractions import Fraction

import av
import numpy as np

from surgformer_hf import read_frames
from surgformer_hf.storage.files import write_text
from tests.support import contents
from tests.support.recordings import MPEG2, PATCHES, X264, read_patches, read_time_ms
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
        "clips", tmp_path / "labels", "--phase", "clip/CUT", "--output", tmp_path / "out"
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
        write_result(tmp_path / "results" / name, [plain_video(tmp_path / "v" / f"{name}.mp4", 40, number)], plan)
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
    assert name == "good_Repair_00h00m20s-00h00m40s_predicted.mp4"
    assert stamps(tmp_path / "out" / name, 1) == list(range(20_001, 40_000, 1000))

    (tmp_path / "out" / name).write_text("narrated")
    assert "is kept" in clips(*flags)[2]
    assert (tmp_path / "out" / name).read_text() == "narrated"
