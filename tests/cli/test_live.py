import errno
import json
import os
import socket
import sys
import threading
import time

import av
import pytest

from surgformer_hf import LiveSession, label_recording
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.prediction.live import connections
from surgformer_hf.prediction.live.feeds import follow
from tests.support.senders import rtsp_camera, sending, serving, web_file
from tests.support.tiny import noise_frames


@pytest.fixture
def live(surgformer, checkpoint):
    def run(*arguments, first=()):
        status, output, errors = surgformer(*first, "live", "--model", checkpoint, "--backend=torch", *arguments)
        return status, [json.loads(line) for line in output.splitlines()], errors

    return run


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    """Ten seconds, from 0 to 9.8."""
    path = tmp_path_factory.mktemp("feed") / "feed.ts"
    write_video(path, noise_frames(50), fps=5)
    return path


def check_lines(lines, expected):
    assert sum(1 + line["skipped_seconds"] for line in lines) == len(expected)
    for line in lines:
        assert list(line["probabilities"].values()) == pytest.approx(expected[line["time"]], abs=1e-5)
        assert line["gap_seconds"] == 0


def test_a_slow_consumer_skips_to_the_newest_second(checkpoint):
    answered, fed = threading.Event(), threading.Event()

    def feed():
        for second, frame in enumerate(noise_frames(10)):
            yield frame, second
            answered.wait(60)
        fed.set()

    following = follow(feed(), LiveSession(checkpoint, backend="torch"))
    first = next(following)
    answered.set()
    fed.wait(60)
    assert [(answer.prediction.time, answer.skipped_seconds) for answer in [first, *following]] == [(0, 0), (9, 8)]


@pytest.mark.parametrize("num_frames", [8, 4])
def test_a_file_is_played(live, checkpoint, video, num_frames):
    status, lines, errors = live(video, "--speed=200", "--num-frames", num_frames)
    assert status == 0
    assert "back end: torch, float32" in errors
    check_lines(lines, label_recording(video, checkpoint, num_frames=num_frames, backend="torch").probabilities)


def test_a_stream_is_read_to_its_end(live, checkpoint, feed):
    with serving(sending(feed.read_bytes())) as port:
        status, lines, _ = live(f"tcp://127.0.0.1:{port}", "--reconnect=0")
    assert status == 0
    check_lines(lines, label_recording(feed, checkpoint, backend="torch").probabilities)


def test_a_file_on_a_web_server_is_played_once(live, feed):
    content = feed.read_bytes()
    with serving(web_file(content), web_file(content)) as port:
        status, lines, _ = live(f"http://127.0.0.1:{port}/feed.ts", "--reconnect=1")
    assert status == 0
    assert lines[-1]["time"] == 9


def test_a_file_that_breaks_off_is_not_started_again(live, feed):
    content = feed.read_bytes()
    with serving(web_file(content, sent=len(content) * 3 // 4), web_file(content)) as port:
        status, lines, errors = live(f"http://127.0.0.1:{port}/feed.ts", "--reconnect=1")
    assert status == 1
    assert "broke off" in errors
    assert lines[-1]["time"] < 9


@pytest.mark.skipif(sys.platform == "win32", reason="Windows names its pipes otherwise")
def test_a_named_pipe_is_read_to_its_end(live, feed, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[feed.read_bytes()], daemon=True).start()
    status, lines, _ = live(pipe)
    assert status == 0
    assert lines[-1]["time"] == 9


def test_delayed_answers_say_so_and_reach_the_end(live, checkpoint, video):
    _, lines, _ = live(video, "--speed=200", "--delay=6")
    check_lines(lines, label_recording(video, checkpoint, backend="torch", delay=6).probabilities)
    assert {line["delay"] for line in lines} == {6}
    assert {line["unfamiliar"] for line in lines} == {None}


def write_with_gap(path):
    """Nothing lies between 3 s and 15 s."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=5, width=64, height=48)
        for number, pixels in zip([*range(16), *range(75, 91)], noise_frames(32), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_a_dropout_of_twelve_seconds_keeps_the_clock_and_is_marked(live, tmp_path):
    write_with_gap(tmp_path / "holed.ts")
    with serving(sending((tmp_path / "holed.ts").read_bytes())) as port:
        _, lines, errors = live(f"tcp://127.0.0.1:{port}", "--reconnect=0")
    assert lines[-1]["time"] == 18
    assert sum(line["gap_seconds"] for line in lines) == 11
    assert "no picture for 11 s" in errors


@pytest.mark.parametrize("delay", [0, 5])
def test_a_long_gap_in_a_file_gets_no_phase(live, tmp_path, delay):
    write_with_gap(tmp_path / "holed.mkv")
    _, lines, _ = live(tmp_path / "holed.mkv", "--speed=50", f"--delay={delay}")
    assert not [line["time"] for line in lines if 3 < line["time"] < 15]
    assert sum(line["gap_seconds"] for line in lines) == 11


def test_a_dropped_stream_is_reconnected_and_giving_up_is_an_error(live, feed):
    with serving(sending(feed.read_bytes()), sending(feed.read_bytes(), after=2)) as port:
        started = time.monotonic()
        status, lines, errors = live(f"tcp://127.0.0.1:{port}", "--reconnect=3")
    gap = sum(line["gap_seconds"] for line in lines)
    assert 2 <= gap <= time.monotonic() - started
    assert lines[-1]["time"] - gap in (19, 20)  # The second connection's timestamps start again.
    assert status == 1
    assert "reconnecting" in errors
    assert "did not come back within 3 s" in errors


@pytest.mark.parametrize(("then_silent", "cause"), [(False, "was lost"), (True, "was lost (nothing came for 1.5 s)")])
def test_rtsp_gets_through_over_tcp_and_its_loss_is_an_error(live, feed, monkeypatch, then_silent, cause):
    monkeypatch.setattr(connections, "SILENCE_SECONDS", 1.5)
    with serving(rtsp_camera(feed.read_bytes(), then_silent)) as port:
        status, lines, errors = live(f"rtsp://127.0.0.1:{port}/camera", "--reconnect=0")
    assert status == 1
    assert cause in errors
    assert lines[-1]["time"] >= 8


@pytest.mark.parametrize("first", [[], ["--traceback"]])
@pytest.mark.parametrize(
    "address",
    [
        "rtsp://user:hunter2@127.0.0.1:{}/camera?key=hunter2",
        "rtsp://127.0.0.1:{}/user=admin&password=hunter2",
        "user:hunter2@127.0.0.1:{}/camera",
    ],
)
def test_no_password_is_printed(live, first, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, errors = live(address.format(closed.getsockname()[1]), first=first)
    assert status == 1
    assert "hunter2" not in errors
    assert "127.0.0.1" in errors


def test_a_macos_camera_gets_a_rate_and_is_asked_again_when_not_ready(live, feed, monkeypatch):
    opened, real_open = [], av.open

    class Camera:
        size = None

        def __init__(self, source, **settings):
            opened.append((source, settings["format"], settings.get("options", {}).get("framerate")))
            self.file = real_open(feed)
            self.streams, self.duration, self.packets = self.file.streams, None, self.file.demux()

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def demux(self, *_):
            if (packet := next(self.packets, None)) is not None:
                yield packet
                raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(av, "open", Camera)
    monkeypatch.setattr("surgformer_hf.prediction.live.feeds.sys", type(sys)("sys"))
    monkeypatch.setattr("surgformer_hf.prediction.live.feeds.sys.platform", "darwin", raising=False)
    assert live("0", "--reconnect=0")[1][-1]["time"] == 9
    live("1", "--reconnect=0", "--framerate=60")
    assert opened == [("0", "avfoundation", "30"), ("1", "avfoundation", "60")]


@pytest.mark.parametrize(
    ("source", "flag"),
    [("tcp://127.0.0.1:0", "--speed"), ("tcp://127.0.0.1:0", "--framerate"), ("case.mp4", "--reconnect")],
)
def test_a_flag_that_would_do_nothing_is_refused(live, source, flag):
    status, _, errors = live(source, flag, 2)
    assert status == 1
    assert f"{flag} would have no effect" in errors
