"""The true time of a live feed's frames, from their timestamps and from when they arrive."""

# Timestamps that leap further than this ahead of the time that has passed were set anew by the sender.
_LONGEST_LEAP_SECONDS = 15
_STALL_SECONDS = 1
# A feed that has not made up this much of a stall in that time is not going to.
_CATCHING_UP_SECONDS, _PATIENCE_SECONDS = 0.25, 2


class FeedClock:
    """Seconds since the first frame. Timestamps are exact, so they rule, and arrival times cover for their lapses.

    After a stall with no leap in the timestamps, the frames were either held up, and now come in a rush, or never
    taken. So the stall's length is owed, and what the rush does not pay back is added to the clock.
    """

    def __init__(self) -> None:
        self._elapsed = self._owed = 0.0
        self._last: tuple[float | None, float] | None = None
        self._owed_before, self._next_look = 0.0, 0.0

    def time_of(self, stamp: float | None, arrival: float, usual_step: float, has_reconnected: bool = False) -> float:
        """All are in seconds. `stamp` is the sender's, and `arrival` is on a clock of ours that never goes back."""
        last, self._last = self._last, (stamp, arrival)
        if last is None:
            return 0.0
        waited = arrival - last[1]
        step = usual_step if stamp is None or last[0] is None else stamp - last[0]
        is_set_anew = not 0 <= step <= waited + self._owed + _LONGEST_LEAP_SECONDS
        if is_set_anew:
            step = usual_step
        if has_reconnected or (is_set_anew and waited + self._owed > _STALL_SECONDS):
            step, self._owed = max(step, waited + self._owed), 0.0
        elif self._owed or waited - step > _STALL_SECONDS:
            step += self._settle(waited - step, arrival)
        self._elapsed += step
        return self._elapsed

    def _settle(self, delay: float, now: float) -> float:
        """The stalled seconds to add to the clock: 0 until the feed has stopped catching up."""
        self._owed = max(self._owed + delay, 0.0)
        if delay <= _STALL_SECONDS:
            if now < self._next_look:
                return 0.0
            if self._owed_before - self._owed < _CATCHING_UP_SECONDS:
                owed, self._owed = self._owed, 0.0
                return owed if owed > _STALL_SECONDS else 0.0
        self._owed_before, self._next_look = self._owed, now + _PATIENCE_SECONDS
        return 0.0
