import errno
import json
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
from tests.support.senders import rtsp_camera, sending, serving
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
    assert (status, "back end: torch, float32" in errors) == (0, True)
    check_lines(lines, label_recording(video, checkpoint, num_frames=num_frames, backend="torch").probabilities)


def test_a_stream_is_read_to_its_end(live, checkpoint, feed):
    with serving(sending(feed.read_bytes())) as port:
        status, lines, _ = live(f"tcp://127.0.0.1:{port}", "--reconnect=0")
    assert status == 0
    check_lines(lines, label_recording(feed, checkpoint, backend="torch").probabilities)


def test_a_dropout_of_twelve_seconds_keeps_the_clock_and_is_marked(live, tmp_path):
    with av.open(tmp_path / "holed.ts", "w") as container:
        stream = container.add_stream("libx264", rate=5, width=64, height=48)
        for number, pixels in zip([*range(16), *range(75, 91)], noise_frames(32), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with serving(sending((tmp_path / "holed.ts").read_bytes())) as port:
        _, lines, errors = live(f"tcp://127.0.0.1:{port}", "--reconnect=0")
    assert (lines[-1]["time"], sum(line["gap_seconds"] for line in lines)) == (18, 11)
    assert "no picture for 11 s" in errors


def test_a_dropped_stream_is_reconnected_and_giving_up_is_an_error(live, feed):
    with serving(sending(feed.read_bytes()), sending(feed.read_bytes(), after=2)) as port:
        started = time.monotonic()
        status, lines, errors = live(f"tcp://127.0.0.1:{port}", "--reconnect=3")
    gap = sum(line["gap_seconds"] for line in lines)
    assert 2 <= gap <= time.monotonic() - started
    assert lines[-1]["time"] - gap in (19, 20)  # The second connection's timestamps start again.
    assert (status, "reconnecting" in errors, "did not come back within 3 s" in errors) == (1, True, True)


@pytest.mark.parametrize(("then_silent", "cause"), [(False, "was lost"), (True, "was lost (nothing came for 1.5 s)")])
def test_rtsp_gets_through_over_tcp_and_its_loss_is_an_error(live, feed, monkeypatch, then_silent, cause):
    monkeypatch.setattr(connections, "SILENCE_SECONDS", 1.5)
    with serving(rtsp_camera(feed.read_bytes(), then_silent)) as port:
        status, lines, errors = live(f"rtsp://127.0.0.1:{port}/camera", "--reconnect=0")
    assert (status, cause in errors) == (1, True), errors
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
    assert (status, "hunter2" in errors, "127.0.0.1" in errors) == (1, False, True), errors


def test_a_macos_camera_gets_a_rate_and_is_asked_again_when_not_ready(live, feed, monkeypatch):
    opened, real_open = [], av.open

    class Camera:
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
    assert (status, f"{flag} would have no effect" in errors) == (1, True)
