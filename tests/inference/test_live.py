import json
import socket
import threading

import numpy as np
import pytest

from surgformer_hf import LiveSession, label_recording, read_frames
from surgformer_hf.data.synthetic import write_video
from surgformer_hf.inference.feeds import follow, open_feed
from tests.support.tiny import noise_frames


@pytest.mark.parametrize("fps", [1, 5])
def test_a_session_gives_the_probabilities_of_predict(checkpoint, video, fps):
    session, buffer, found = LiveSession(checkpoint), np.empty((48, 64, 3), np.uint8), {}
    for index, frame in enumerate(read_frames(video, fps)):
        buffer[:] = frame
        prediction = session.update(buffer, 1000.1 + index / fps)
        found[prediction.time] = list(prediction.probabilities.values())
    np.testing.assert_allclose(list(found.values()), label_recording(video, checkpoint).probabilities, atol=1e-5)
    assert len(session._history) == 15


def test_a_second_shows_the_last_frame_before_it(checkpoint):
    frames, times = noise_frames(5), [0, 0.9, 1.1, 30.5, 31.2]
    irregular, regular = LiveSession(checkpoint), LiveSession(checkpoint)
    for frame, time in zip(frames, times, strict=True):
        irregular.add_frame(frame, time)
    for second in range(32):
        regular.add_frame(frames[np.searchsorted(times, second, side="right") - 1], second)
    assert irregular.predict() == regular.predict()
    with pytest.raises(ValueError, match="must not go back"):
        irregular.add_frame(frames[0], 31)


def test_a_slow_consumer_skips_to_the_newest_second(checkpoint):
    answered, fed = threading.Event(), threading.Event()

    def feed():
        for second, frame in enumerate(noise_frames(10)):
            yield frame, second
            answered.wait(60)
        fed.set()

    following = follow(feed(), LiveSession(checkpoint))
    first = next(following)
    answered.set()
    fed.wait(60)
    assert [(prediction.time, skipped) for prediction, skipped in [first, *following]] == [(0, 0), (9, 8)]


def check_lines(output, expected):
    lines = [json.loads(line) for line in output.splitlines()]
    assert sum(1 + line["skipped_seconds"] for line in lines) == len(expected)
    for line in lines:
        assert list(line["probabilities"].values()) == pytest.approx(expected[line["time"]], abs=1e-5)


def test_the_command_plays_a_file(surgformer, checkpoint, video):
    _, output, _ = surgformer("live", video, "--model", checkpoint, "--speed=100")
    check_lines(output, label_recording(video, checkpoint).probabilities)


def test_the_command_reads_a_stream(surgformer, checkpoint, tmp_path):
    write_video(tmp_path / "feed.ts", noise_frames(50), fps=5)
    with socket.create_server(("127.0.0.1", 0)) as server:

        def send():
            with server.accept()[0] as connection:
                connection.sendall((tmp_path / "feed.ts").read_bytes())

        threading.Thread(target=send, daemon=True).start()
        _, output, _ = surgformer("live", f"tcp://127.0.0.1:{server.getsockname()[1]}", "--model", checkpoint)
    check_lines(output, label_recording(tmp_path / "feed.ts", checkpoint).probabilities)


def test_a_stream_that_refuses_is_reported_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match=r"^rtsp://127\.0\.0\.1:\d+/camera: cannot be read"):
            next(open_feed(f"rtsp://user:secret@127.0.0.1:{closed.getsockname()[1]}/camera?key=secret"))
