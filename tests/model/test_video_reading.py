import shutil
import warnings

import av
import numpy as np
import pytest

from surgformer_hf import InputError, read_frames
from surgformer_hf.cases.finding import CaseSource, find_cases
from surgformer_hf.cases.joined_video import JoinedVideo, seconds_without_picture
from surgformer_hf.model import video_decoding, video_index, video_reading
from surgformer_hf.model.video_reading import Recording
from tests.support import recordings
from tests.support.recordings import FORMS, MPEG2, X264, X265, encode, ffmpeg, read_time_ms

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command to make recordings")

SMALL = (160, 96)


def stamps(frames):
    return [read_time_ms(frame) for frame in frames]


# Each of these takes a road of its own through the reader.
QUICK_FORMS = (
    *("vfr.mp4", "h264_bframes.avi", "mjpeg.avi", "mpeg2.mpg", "rotate90.mov", "edit_list.mp4"),
    *("resolution_change.mp4", "clock_restart.ts", "bt709.mp4"),
)
WHOLE_FORMS = [
    pytest.param(name, marks=() if name in QUICK_FORMS else pytest.mark.slow)
    for name in FORMS
    if "truncated" not in name
]


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the packets that are given to a decoder."""
    numbers, fetch = [], video_decoding._fetch_packets

    def noting(*arguments):
        for packet in fetch(*arguments):
            numbers.extend([] if packet is None else [packet.pts])
            yield packet

    monkeypatch.setattr(video_decoding, "_fetch_packets", noting)
    return numbers


@pytest.mark.parametrize("name", WHOLE_FORMS)
def test_every_form_gives_the_frame_on_screen(name, tmp_path, monkeypatch):
    expected = recordings.make(name, tmp_path, seconds=8)["expected_ms"]
    monkeypatch.setattr(video_decoding, "_WORTH_SEEKING", 0)
    with warnings.catch_warnings(action="error"):
        frames, recording = list(read_frames(tmp_path / name)), Recording(tmp_path / name)
        assert stamps(frames) == expected
        for read, seconds in (
            (recording.clip_at, [1, 5, 7]),
            (recording.frames_at, [0, 7]),
            (recording.frames_at, [5]),
        ):
            assert all(np.array_equal(a, frames[second]) for a, second in zip(read(seconds), seconds, strict=True))
    if "untagged" not in name:
        assert np.abs(recordings.read_patches(frames[1]) - recordings.PATCHES).max() < 6


@pytest.mark.parametrize(("name", "is_used"), [("h264.mkv", True), ("edit_list.mp4", False), ("h264.ts", False)])
def test_decord_seeks_in_clean_files_only(name, is_used, tmp_path, monkeypatch):
    pytest.importorskip("decord", reason="decord has no wheel for this platform")
    recordings.make(name, tmp_path, seconds=5)
    recording, seen, real = Recording(tmp_path / name), [], video_reading.decode_with_decord
    monkeypatch.setattr(video_reading, "decode_with_decord", lambda *a: seen.append(real(*a)) or seen[-1])
    assert len(list(recording.clip_at([2, 4]))) == 2
    assert [len(frames) for frames in seen] == [2] * is_used


def test_many_scattered_frames_are_streamed_rather_than_held(tmp_path, monkeypatch):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=32x32:r=1:d=400", "-pix_fmt", "yuv420p", tmp_path / "a.mp4")
    asked = []
    monkeypatch.setattr(video_reading, "decode_with_decord", lambda _, positions, total: asked.append(len(positions)))
    for count in (16, 100):
        assert len(list(Recording(tmp_path / "a.mp4").clip_at(4 * np.arange(count)))) == count
    assert asked == [16]


@pytest.mark.parametrize("name", ["truncated_faststart.mp4", "truncated.mkv"])
def test_a_cut_off_file_gives_its_start_and_both_durations(name, tmp_path):
    expected = recordings.make(name, tmp_path)["expected_ms"]
    with pytest.warns(UserWarning, match=r"cut off; [67]\.\d s can be read, and the file declares 12\.0 s"):
        assert stamps(read_frames(tmp_path / name)) == expected[:7]
        assert JoinedVideo(tmp_path / name).is_incomplete


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.ts", X264), ("a.mkv", X264), ("a.avi", X264), ("a.mpg", MPEG2), ("a.mp4", f"{X264} -movflags +faststart")],
)
def test_wherever_a_file_is_cut_every_frame_read_is_right(name, codec, tmp_path):
    encode(tmp_path / name, 4, codec)
    whole = (tmp_path / name).read_bytes()
    for share in np.random.default_rng(0).uniform(0.5, 1, 8):
        (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
        found = stamps(read_frames(tmp_path / name, fps=25))
        assert len(found) >= 25
        assert found == list(range(0, 40 * len(found), 40))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.ts", f"{X265} -pix_fmt yuv420p"),
        ("a.ts", f"{X264}:open-gop=1 -g 12 -output_ts_offset 95440"),  # The 33-bit clock wraps on the way.
        ("a.mp4", f"{X264} -movflags frag_keyframe+empty_moov"),
        ("a.mp4", f"{X264}:intra-refresh=1 -bf 0 -g 20"),
        ("a.mkv", f"{X264}:interlaced=1 -g 10"),
        ("a.avi", "-c:v mpeg4 -q:v 3 -bf 2"),
        ("a.wmv", "-c:v wmv2 -q:v 3"),
        ("a.webm", "-c:v libvpx -deadline realtime -b:v 1M"),
        ("a.mov", "-c:v prores -pix_fmt yuv422p10le"),
        ("a.flv", X264),
        ("a.h264", X264),
    ],
)
def test_other_mixes_of_codec_and_container(name, codec, tmp_path):
    encode(tmp_path / name, 6, codec)
    with warnings.catch_warnings(action="error"):
        assert stamps(read_frames(tmp_path / name)) == list(range(0, 6000, 1000))
        assert stamps(Recording(tmp_path / name).frames_at([5.9])) == [5880]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", f"{X264}:open-gop=1 -g 12"), ("a.mkv", f"{X265}:keyint=12 -pix_fmt yuv420p"), ("a.mpg", MPEG2)],
)
def test_each_frame_of_an_open_group_is_the_same_alone_as_in_order(name, codec, tmp_path, monkeypatch):
    encode(tmp_path / name, 2, codec, size=SMALL)
    monkeypatch.setattr(video_decoding, "_WORTH_SEEKING", 0)
    with av.open(tmp_path / name) as container:
        in_order = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    recording = Recording(tmp_path / name)
    for number in range(20, 50):
        assert np.array_equal(next(recording.frames_at([number / 25])), in_order[number])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_only_what_leads_to_a_wanted_frame_is_read_and_decoded(name, tmp_path, decoded, monkeypatch):
    encode(tmp_path / name, 12, f"{X264} -g 25 -bf 0", size=SMALL)
    recording, read, real = Recording(tmp_path / name), [], video_decoding.read_packets
    assert recording.key_frame_times == pytest.approx(range(12))
    monkeypatch.setattr(video_decoding, "read_packets", lambda stream: (read.append(0) or p for p in real(stream)))
    decoded.clear()
    assert stamps(recording.frames_at([5.08, 11])) == [5080, 11000]
    assert decoded == [125, 126, 127, 275]
    assert len(read) < 60


def test_a_seek_that_overshoots_costs_time_but_no_frame(tmp_path, monkeypatch):
    encode(tmp_path / "a.mp4", 12, X264, size=SMALL)
    recording = Recording(tmp_path / "a.mp4")
    keys = recording._index.key_frames
    keys.pts[1] = keys.pts[3]
    assert stamps(recording.frames_at([0, 10])) == [0, 10000]
    monkeypatch.setattr(video_decoding, "_WORTH_SEEKING", 0)
    assert stamps(recording.frames_at([0, 3, 10])) == [0, 3000, 10000]


def test_a_new_size_that_is_stated_only_once_is_not_skipped(tmp_path):
    once = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 25 -bf 0 -sc_threshold 0"
    drop = ["-c", "copy", "-bsf:v", "filter_units=remove_types=7|8"]
    encode(tmp_path / "a.h264", 1, once, size=SMALL)
    encode(tmp_path / "b.h264", 1, once, start=1)
    encode(tmp_path / "c.h264", 3, once, start=2)
    ffmpeg("-i", tmp_path / "c.h264", *drop, tmp_path / "d.h264")
    (tmp_path / "all.h264").write_bytes(b"".join((tmp_path / f"{part}.h264").read_bytes() for part in "abd"))
    assert stamps(Recording(tmp_path / "all.h264").frames_at([0, 4])) == [0, 4000]


@pytest.mark.parametrize(("tag", "named"), [("bt2020c", "bt2020c"), ("ycgco", "YCgCo")])
def test_colours_that_cannot_be_converted_are_refused_by_name(tag, named, tmp_path):
    encode(tmp_path / "a.mp4", 1, f"{X264} -colorspace {tag}", size=SMALL)
    with pytest.raises(InputError, match=rf"a\.mp4: .*{named}.*export it as BT\.709"):
        read_frames(tmp_path / "a.mp4")


def test_a_stream_joined_between_keyframes_starts_at_its_first_picture(tmp_path):
    encode(tmp_path / "a.ts", 8, X264)
    whole = (tmp_path / "a.ts").read_bytes()
    (tmp_path / "a.ts").write_bytes(whole[len(whole) // 188 // 6 * 188 :])
    assert stamps(read_frames(tmp_path / "a.ts")) == list(range(2400, 8000, 1000))


def test_a_clock_that_leaps_forward_is_joined(tmp_path):
    encode(tmp_path / "a.ts", 3, X264)
    encode(tmp_path / "b.ts", 3, f"{X264} -output_ts_offset 5000", start=3)
    (tmp_path / "c.ts").write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    assert stamps(read_frames(tmp_path / "c.ts")) == list(range(0, 6000, 1000))
    joined = JoinedVideo([tmp_path / "a.ts", tmp_path / "c.ts"])
    assert joined.joints == [6]
    assert joined.gaps == []


def test_sound_that_outlasts_the_picture_is_no_cut(tmp_path):
    encode(tmp_path / "a.mp4", 3, X264)
    ffmpeg("-i", tmp_path / "a.mp4", "-f", "lavfi", "-i", "sine=d=9", "-c:v", "copy", "-c:a", "mp2", tmp_path / "b.mkv")
    with warnings.catch_warnings(action="error"):
        assert stamps(read_frames(tmp_path / "b.mkv")) == [0, 1000, 2000]


def test_damage_in_the_middle_keeps_time_and_is_reported(tmp_path):
    encode(tmp_path / "a.mp4", 10, X264)
    content = bytearray((tmp_path / "a.mp4").read_bytes())
    start, end = int(0.3 * len(content)), int(0.45 * len(content))
    content[start:end] = bytes(end - start)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.warns(UserWarning, match="damaged"):
        recording = JoinedVideo(tmp_path / "a.mp4")
        found = stamps(recording.frames_at(range(10)))
    assert found[:3] == [0, 1000, 2000]
    assert found[8:] == [8000, 9000]
    assert 4 in recording.damaged_times
    assert recording.gaps == []


@pytest.mark.parametrize("name", ["b.mkv", "b.ts", "b.mp4", "b.flv"])
def test_a_file_trimmed_between_reordered_frames_is_whole(name, tmp_path):
    encode(tmp_path / "a.mp4", 2, X264, size=SMALL)
    for frames in (22, 23):
        ffmpeg("-i", tmp_path / "a.mp4", "-frames:v", frames, "-c", "copy", tmp_path / name)
        with warnings.catch_warnings(action="error"):
            assert not JoinedVideo(tmp_path / name).is_incomplete


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize("filling", [b"", b"\0"], ids=["shorter", "zeros"])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", f"{X264} -movflags +faststart"), ("a.mkv", X264), ("a.avi", X264), ("a.ts", X264)]
)
def test_half_a_copy_is_incomplete_and_no_part_may_follow_it(name, codec, filling, tmp_path):
    whole, half = tmp_path / name, tmp_path / f"half-{name}"
    encode(whole, 6, codec, size=SMALL)
    content = whole.read_bytes()
    kept = len(content) // 1024 * 512
    kept -= 512 * (kept % 188 == 0)  # A stream that is cut between two packets shows no sign of it.
    half.write_bytes(content[:kept] + filling * (len(content) - kept))
    joined = JoinedVideo([whole, half])
    assert joined.is_incomplete
    assert joined.seconds < 11
    with pytest.raises(InputError, match=f"half-{name}: is cut off after .* when {name} starts"):
        JoinedVideo([half, whole])


@pytest.mark.filterwarnings("ignore:.*cut off")
@pytest.mark.parametrize(("name", "own", "other"), [("a.ts", 188, 192), ("a.ts", 188, 204), ("a.m2ts", 192, 188)])
def test_a_stream_is_incomplete_though_its_length_fits_another_size_of_packet(name, own, other, tmp_path):
    encode(whole := tmp_path / name, 6, X264, size=SMALL)
    assert not JoinedVideo(whole).is_incomplete
    content = whole.read_bytes()
    kept = next(length for length in range(len(content) // 2 // other * other, 0, -other) if length % own)
    (half := tmp_path / f"half-{name}").write_bytes(content[:kept])
    assert JoinedVideo(half).is_incomplete


@pytest.mark.filterwarnings("ignore:.*cut off")
def test_a_stream_that_was_split_by_size_keeps_its_clock(tmp_path):
    encode(tmp_path / "a.ts", 10, X264, size=SMALL)
    content = (tmp_path / "a.ts").read_bytes()
    split = len(content) // 1024 * 400
    (tmp_path / "1.ts").write_bytes(content[:split])
    (tmp_path / "2.ts").write_bytes(content[split:])
    joined = JoinedVideo([tmp_path / "1.ts", tmp_path / "2.ts"])
    assert stamps(joined.frames_at([1, 8, 9])) == [1000, 8000, 9000]
    assert not joined.is_incomplete


@pytest.mark.parametrize(("fps", "missing", "blank"), [(5, 65, range(4, 69)), (5, 8, []), ("1/4", 12, [])])
def test_a_long_stretch_without_frames_is_a_gap(fps, missing, blank, tmp_path):
    dropping = f"-vf select='lt(t,4)+gte(t,{4 + missing})' -fps_mode passthrough"
    encode(tmp_path / "a.mkv", 80, f"{dropping} {X264}", fps=fps, size=SMALL)
    recording = JoinedVideo(tmp_path / "a.mkv")
    assert np.flatnonzero(seconds_without_picture(recording.gaps, recording.seconds)).tolist() == list(blank)


def test_a_long_stretch_that_does_not_decode_is_a_gap_once_it_is_read(tmp_path):
    encode(tmp_path / "a.mp4", 60, f"{X264} -g 5 -bf 0", fps=5, size=SMALL)
    with av.open(tmp_path / "a.mp4") as container:
        offsets = [packet.pos for packet in container.demux()]
    content = bytearray((tmp_path / "a.mp4").read_bytes())
    content[offsets[100] : offsets[200]] = bytes(offsets[200] - offsets[100])
    (tmp_path / "a.mp4").write_bytes(content)
    recording = JoinedVideo(tmp_path / "a.mp4")
    with pytest.warns(UserWarning, match="damaged"):
        list(recording.frames_at(range(1, 60, 4)))
    assert recording.gaps == [(21, 41)]


def test_a_bare_stream_is_timed_by_the_rate_that_it_states(tmp_path):
    encode(tmp_path / "a.h264", 3, X264, fps=30, size=SMALL)
    assert stamps(read_frames(tmp_path / "a.h264")) == [0, 1000, 2000]
    encode(tmp_path / "a.hevc", 1, f"{X265}:vui-timing-info=0 -pix_fmt yuv420p", fps=30, size=SMALL)
    with pytest.raises(InputError, match="states no frame rate"):
        read_frames(tmp_path / "a.hevc")


def test_what_is_no_recording_is_refused(tmp_path):
    recordings.make("truncated_no_index.mp4", tmp_path, seconds=2)
    (tmp_path / "notes.txt").write_text("FFmpeg would play this as a terminal.\n" * 99)
    (tmp_path / "empty.mp4").touch()
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.mp4")
    ffmpeg("-f", "lavfi", "-i", "color", "-frames:v", 1, tmp_path / "picture.png")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name}: not a video"):
            read_frames(path)
    with pytest.raises(FileNotFoundError, match=r"missing\.mp4"):
        read_frames(tmp_path / "missing.mp4")


def test_limits(tmp_path, video, monkeypatch):
    ffmpeg("-f", "lavfi", "-i", "color=s=16x16:r=1/600", "-frames:v", 150, tmp_path / "long.mkv")
    with pytest.raises(ValueError, match="the limit is 24"):
        read_frames(tmp_path / "long.mkv")
    monkeypatch.setattr(video_index, "MAX_PIXELS", 1000)
    with pytest.raises(ValueError, match="the limit is 8K"):
        read_frames(video)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
@pytest.mark.parametrize("still_first", [False, True])
def test_a_larger_still_picture_is_not_the_recording(tmp_path, suffix, still_first):
    film, still, path = tmp_path / "film.mp4", tmp_path / "still.mp4", tmp_path / f"op{suffix}"
    encode(film, 3, X264, size=SMALL)
    encode(still, 0.04, X264)
    order = ("-map", "1", "-map", "0") if still_first else ("-map", "0", "-map", "1")
    ffmpeg("-i", film, "-i", still, *order, "-c", "copy", path)
    assert stamps(read_frames(path)) == [0, 1000, 2000]


def write_dicom(path, fragments, syntax, **attributes):
    import pydicom

    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.VideoEndoscopicImageStorage, "2.25.1"
    data.update(attributes)
    data.add_new("PixelData", "OB", pydicom.encaps.encapsulate(fragments, has_bot=False))
    data.save_as(path, enforce_file_format=True)
    return path


MPEG2_SYNTAX, H264_SYNTAX, JPEG_SYNTAX = (f"1.2.840.10008.1.2.4.{number}" for number in (100, 102, 50))


@pytest.mark.parametrize(
    ("inner", "codec", "syntax", "fragment_bytes"),
    [
        ("v.mp4", X264, H264_SYNTAX, 10**9),
        ("v.mp4", X264, f"{H264_SYNTAX}.1", 1000),
        ("v.ts", X264, H264_SYNTAX, 10**9),
        ("v.h264", X264, H264_SYNTAX, 10**9),
        ("v.mpg", MPEG2, MPEG2_SYNTAX, 10**9),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_dicom_video_is_read_as_the_stream_in_it(tmp_path, inner, codec, syntax, fragment_bytes):
    encode(tmp_path / inner, 7, codec, size=SMALL)
    content = (tmp_path / inner).read_bytes()
    fragments = [content[start : start + fragment_bytes] for start in range(0, len(content), fragment_bytes)]
    path = write_dicom(tmp_path / "op.dcm", fragments, syntax, NumberOfFrames=175, CineRate=25)
    assert stamps(read_frames(path, fps=1 / 3)) == [0, 3000, 6000]
    assert not Recording(path).is_incomplete


def test_dicom_with_a_jpeg_for_each_frame_runs_at_its_stated_rate(tmp_path):
    encode(tmp_path / "%02d.jpg", 3, "-q:v 2", fps=5, size=SMALL)
    pictures = [path.read_bytes() for path in sorted(tmp_path.glob("*.jpg"))]
    path = write_dicom(tmp_path / "op.dcm", pictures, JPEG_SYNTAX, NumberOfFrames=15, FrameTime=200)
    assert stamps(read_frames(path)) == [0, 1000, 2000]
    with pytest.raises(InputError, match="states no frame rate"):
        read_frames(write_dicom(path, pictures, JPEG_SYNTAX, NumberOfFrames=15))
    with pytest.raises(InputError, match="single picture"):
        read_frames(write_dicom(path, pictures[:1], JPEG_SYNTAX))


@pytest.mark.filterwarnings("ignore:.*skipped 1")
def test_a_dicom_snapshot_beside_the_recordings_is_no_case(tmp_path):
    encode(tmp_path / "%02d.jpg", 1, "-q:v 2", fps=5, size=SMALL)
    pictures = [path.read_bytes() for path in sorted(tmp_path.glob("*.jpg"))]
    (archive := tmp_path / "archive").mkdir()
    write_dicom(archive / "op.dcm", pictures, JPEG_SYNTAX, NumberOfFrames=5, FrameTime=200)
    write_dicom(archive / "snapshot.dcm", pictures[:1], JPEG_SYNTAX)
    assert [case.name for case in find_cases(CaseSource([archive]))] == ["op"]


def test_a_cut_off_dicom_video_is_incomplete_or_refused(tmp_path):
    encode(tmp_path / "v.ts", 7, X264, size=SMALL)
    path = write_dicom(tmp_path / "op.dcm", [(tmp_path / "v.ts").read_bytes()], H264_SYNTAX, NumberOfFrames=175)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])
    with pytest.warns(UserWarning, match="cut off"):
        assert Recording(path).is_incomplete
    for size in range(132, 400, 7):
        path.write_bytes(content[:size])
        with pytest.raises(InputError):
            Recording(path)
