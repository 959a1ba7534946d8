import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf.prediction.live.feed_clock import FeedClock

STEP = 0.04
TIMES = np.arange(0, 10, STEP)
stalls = st.floats(1.5, 300)


def last_time(stamps, arrivals, reconnects_at=None):
    clock = FeedClock()
    pairs = enumerate(zip(stamps, arrivals, strict=True))
    times = [clock.time_of(stamp, arrival, STEP, index == reconnects_at) for index, (stamp, arrival) in pairs]
    assert times == sorted(times)
    return times[-1]


@given(stalls, st.sampled_from(["true", "paused", "restarted", "leapt", "none"]), st.booleans(), st.integers(0, 3))
def test_frames_that_were_never_sent_leave_a_gap_whatever_the_timestamps_do(stall, stamps, reconnects, held_back):
    true = np.append(TIMES, 10 + stall + TIMES)
    later = {"true": 10 + stall, "paused": 10, "restarted": 0, "leapt": 90_000, "none": 0}[stamps] + TIMES
    arrivals = true.copy()
    if not reconnects:  # A decoder gives up its last few frames only when more come.
        arrivals[len(TIMES) - held_back : len(TIMES)] = 10 + stall
    sent = [None] * len(true) if stamps == "none" else np.append(TIMES, later)
    assert last_time(sent, arrivals, len(TIMES) if reconnects else None) == pytest.approx(true[-1], abs=0.2)


@given(st.floats(1.5, 14), st.floats(1.3, 100))
def test_frames_that_were_only_held_up_leave_no_gap(stall, rush):
    true = np.arange(0, 80, STEP)
    arrivals = np.where(true < 5, true, np.maximum(true, 5 + stall + (true - 5) / rush))
    assert last_time(true, arrivals) == pytest.approx(true[-1])


def test_jitter_bursts_and_a_leap_without_a_wait_do_not_move_the_clock():
    true = np.arange(0, 60, STEP)
    jittered = np.sort(true + np.random.default_rng(0).uniform(0, 0.5, len(true)))
    for arrivals in (jittered, true // 6 * 6):
        assert last_time(true, arrivals) == pytest.approx(true[-1])
    assert last_time(true + 3600 * (true > 30), true) == pytest.approx(true[-1])
