import numpy as np
import pytest

from surgformer_hf import LiveSession, label_recording, read_frames
from tests.support.tiny import noise_frames


@pytest.mark.parametrize("fps", [1, 5])
def test_a_session_gives_the_probabilities_of_predict(checkpoint, video, fps):
    session, buffer, found = LiveSession(checkpoint, backend="torch"), np.empty((48, 64, 3), np.uint8), {}
    for index, frame in enumerate(read_frames(video, fps)):
        buffer[:] = frame
        prediction = session.update(buffer, 1000.1 + index / fps)
        found[prediction.time] = list(prediction.probabilities.values())
    np.testing.assert_allclose(
        list(found.values()), label_recording(video, checkpoint, backend="torch").probabilities, atol=1e-5
    )
    assert len(session._history) == 15


def test_a_second_shows_the_last_frame_before_it(checkpoint):
    frames, times = noise_frames(5), [0, 0.9, 1.1, 30.5, 31.2]
    irregular, regular = LiveSession(checkpoint, backend="torch"), LiveSession(checkpoint, backend="torch")
    for frame, time in zip(frames, times, strict=True):
        irregular.add_frame(frame, time)
    for second in range(32):
        regular.add_frame(frames[np.searchsorted(times, second, side="right") - 1], second)
    assert irregular.predict() == regular.predict()
    with pytest.raises(ValueError, match="must not go back"):
        irregular.add_frame(frames[0], 31)


def test_a_memory_session_misses_no_step_however_seldom_it_is_asked(memory_checkpoint, video):
    expected = label_recording(video, memory_checkpoint, backend="torch").probabilities
    session = LiveSession(memory_checkpoint, backend="torch")
    for index, frame in enumerate(read_frames(video, 5)):
        session.add_frame(frame, 7.3 + index / 5)
        if index in (0, 3, 11, 127, 200):
            answer = session.predict()
            assert list(answer.probabilities.values()) == pytest.approx(expected[index // 5], abs=1e-4)
            assert len(session._history) == 1


@pytest.mark.parametrize("delay", [1, 5, 60])
@pytest.mark.parametrize("model", ["checkpoint", "memory_checkpoint"])
def test_a_delayed_session_gives_the_delayed_answers_of_predict(model, delay, video, request):
    folder = request.getfixturevalue(model)
    session = LiveSession(folder, backend="torch", delay=delay)
    answers = [session.update(frame, second) for second, frame in enumerate(read_frames(video))]
    assert answers[:delay] == [None] * min(delay, 41)
    answers = answers[delay:] + session.finish()
    assert [answer.time for answer in answers] == list(range(41))
    expected = label_recording(video, folder, backend="torch", delay=delay).probabilities
    np.testing.assert_allclose([list(answer.probabilities.values()) for answer in answers], expected, atol=1e-4)
    with pytest.raises(ValueError, match="is finished"):
        session.add_frame(noise_frames(1)[0], 42)
