"""What each thing that a person can do on the case screen does to the labels. The page has no rules of its own.

An edit changes only the seconds that it is about, and saves as a person's only what they reached or named. It is given
the `guess`: what the screen shows wherever nobody has decided, with the source that it gets if a person lets it stand.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Annotated, NamedTuple

import msgspec

from ...errors import InputError
from ...outside import Stretches, seconds_in, stretches_where
from ..formats.own import SET, UNCHECKED
from .spans import FROM_A_PERSON, Answer, Labelling, Span, decided, layered

Second = Annotated[int, msgspec.Meta(ge=0)]
Guess = Sequence[Span]


class Edited(NamedTuple):
    """
    Attributes:
        message: What was done, or why nothing was.
        go_to: Where the playhead or the question should move.
    """

    labelling: Labelling
    message: str
    go_to: int | None = None


class Stretch(NamedTuple):
    start: int
    end: int
    phase: str | None


def shown(labelling: Labelling, guess: Guess) -> tuple[Span, ...]:
    """The labels over the guess, which never covers any of them."""
    return layered(labelling.seconds, guess, decided(labelling.spans))


def segments(spans: Iterable[Span]) -> list[Stretch]:
    """The unbroken stretches of one phase, whatever their sources."""
    runs = (list(run) for _, run in groupby(spans, key=lambda span: span.phase))
    return [Stretch(run[0].start, run[-1].end, run[0].phase) for run in runs]


def open_ends(labelling: Labelling) -> list[Stretch]:
    """The phases that were started and can still run on, each as far as it has got."""
    runs = (_run_in(labelling.said, start) for start in labelling.open_starts)
    return [run for run in runs if run.start < run.end < _first_with_another_phase(labelling, run.end, run.phase)]


class _Edit(msgspec.Struct, frozen=True, tag=True):
    """
    Attributes:
        second: That of the playhead, or of the question.
    """

    second: Second

    def apply(self, labelling: Labelling, guess: Guess) -> Edited:
        if self.second >= labelling.seconds:
            return Edited(labelling, f"The recording ends at {clock(labelling.seconds)}")
        edited = self._change(labelling, guess)
        if edited.labelling.checked and _unlabels(labelling, edited.labelling):
            edited = edited._replace(labelling=_unmarked(edited.labelling))
        if labelling.checked and not edited.labelling.checked and not isinstance(self, Unmark):
            return edited._replace(message=f"{edited.message}. The case is no longer checked")
        return edited

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        raise NotImplementedError

    def _segment(self, labelling: Labelling, guess: Guess) -> Stretch:
        return next(each for each in segments(shown(labelling, guess)) if self.second < each.end)


class AnswerQuestion(_Edit, frozen=True):
    """With no `phase`, it is "I can't tell" or "outside the body". It replaces an earlier answer for that second."""

    phase: str | None = None
    is_outside: bool = False

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        is_marked = any(start <= self.second < end for start, end in labelling.outside.outside)
        answer = Answer(self.second, self.phase, marked_outside=self.is_outside and not is_marked)
        if answer.marked_outside:
            labelling = _with_marks(labelling, outside=(self.second, self.second + 1))
        labelling = _unmarked(labelling).replace(answers=(*labelling.answers, answer), open_starts=())
        said = self.phase or ("Outside the body" if self.is_outside else "Could not tell")
        return Edited(labelling, f"{said} at {clock(self.second)}")


class TakeBack(_Edit, frozen=True):
    """Takes back the last answer, whatever else was done since."""

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        if not labelling.answers:
            return Edited(labelling, "There is no answer to take back")
        *earlier, last = labelling.answers
        marks = labelling.outside
        if last.marked_outside:
            still_outside = _without(marks.outside, (last.second, last.second + 1), labelling.seconds)
            marks = msgspec.structs.replace(marks, outside=still_outside)
        labelling = _unmarked(labelling).replace(answers=tuple(earlier), outside=marks)
        return Edited(labelling, f"Took back the answer for {clock(last.second)}", last.second)


class StartPhase(_Edit, frozen=True):
    """The phase runs from here as far as the person plays or steps, or to their next start.

    In a stretch that they have labelled before, it takes the rest of that stretch. It stops at an answer that differs.
    """

    phase: str | None

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        start, done = self.second, []
        if _at(labelling.said, start).source not in FROM_A_PERSON:
            labelling = _unmarked(labelling)  # The rest was filled in without this start.
        if earlier := _open_end_that_reaches(labelling, start):
            labelling = _painted(labelling, earlier.end, start, earlier.phase)
            done.append(_describe(earlier._replace(end=start), labelling))
        end = self._end(labelling)
        labelling = _painted(labelling, start, end, self.phase)
        labelling = labelling.replace(
            starts=_with(labelling.starts, start), open_starts=_with(labelling.open_starts, start)
        )
        if end > start + 1:
            done.append(_describe(Stretch(start, end, self.phase), labelling))
        else:
            done.append(f"{_name(self.phase)} from {clock(start)}")
        return Edited(labelling, "; ".join(done))

    def _end(self, labelling: Labelling) -> int:
        start = self.second
        end = max(_run_in(labelling.stretches, start).end, start + 1)
        end = min([end, *(later for later in labelling.starts if later > start)])
        next_start = min((later for later in labelling.open_starts if later > start), default=None)
        if next_start is not None and _first_with_another_phase(labelling, end, self.phase) >= next_start:
            end = next_start
        differing = (second for second, phase in labelling.answered.items() if second > start and phase != self.phase)
        return min([end, *differing])


class Watch(_Edit, frozen=True):
    """The person has played or stepped from `second` up to, but not including, `end`."""

    end: Second

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        message = ""
        for run in open_ends(labelling):
            if self.second <= run.end < self.end:
                end = min(self.end, _first_with_another_phase(labelling, run.end, run.phase))
                labelling = _painted(labelling, run.end, end, run.phase)
                message = _describe(run._replace(end=end), labelling)
        return Edited(labelling, message)


class StopLabelling(_Edit, frozen=True):
    """The phases that were started end where they have got to."""

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        done = "; ".join(_describe(run, labelling) for run in open_ends(labelling))
        return Edited(labelling.replace(open_starts=()), done)


class ContinueHere(_Edit, frozen=True):
    """The last phase that was decided before the playhead goes on up to it."""

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        earlier = [span for span in decided(labelling.said) if span.start <= self.second]
        if not earlier:
            return Edited(labelling, "Start a phase first")
        last = earlier[-1]
        if last.end > self.second:
            return Edited(labelling, "This second is labelled already")
        stretch = Stretch(last.end, self.second + 1, last.phase)
        return Edited(_painted(labelling, *stretch), _describe(stretch, labelling))


class Relabel(_Edit, frozen=True):
    """The whole segment gets the phase."""

    phase: str | None

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        stretch = self._segment(labelling, guess)._replace(phase=self.phase)
        if stretch.start and _at(shown(labelling, guess), stretch.start - 1).phase == self.phase:
            labelling = _without_start(labelling, stretch.start)  # It now goes on from the segment before.
        return Edited(_painted(labelling, *stretch), _describe(stretch, labelling))


class MoveBoundary(_Edit, frozen=True):
    """The boundary that is nearest to `second` moves `to` a second, or `by` so many. It is then a start."""

    to: int | None = None
    by: int = 0

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        spans = shown(labelling, guess)
        if not (boundaries := [segment.start for segment in segments(spans)[1:]]):
            return Edited(labelling, "There is no boundary yet")
        old = min(boundaries, key=lambda boundary: abs(boundary - self.second))
        new = min(max(old + self.by if self.to is None else self.to, 0), labelling.seconds)
        if new == old:
            return Edited(labelling, f"The boundary is at {clock(new)} already")
        before, after = _at(spans, old - 1), _at(spans, old)
        growing = before if new > old else after
        is_undecided_blank = growing.phase is None and growing.source not in FROM_A_PERSON
        was_open = old in labelling.open_starts
        labelling = _painted(
            _without_start(labelling, old),
            min(old, new),
            max(old, new),
            growing.phase,
            UNCHECKED if is_undecided_blank else SET,
        )
        if new < labelling.seconds and after.phase and (new < old or _at(spans, new).phase == after.phase):
            if _at(labelling.said, new).source not in FROM_A_PERSON:
                labelling = _painted(labelling, new, new + 1, after.phase)
            open_starts = _with(labelling.open_starts, new) if was_open else labelling.open_starts
            labelling = labelling.replace(starts=_with(labelling.starts, new), open_starts=open_starts)
        return Edited(labelling, f"Boundary at {clock(new)}", new)


class Accept(_Edit, frozen=True):
    """The segment, or the `stretch`, stays as it is shown."""

    stretch: tuple[Second, Second] | None = None

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        start, end = self.stretch or self._segment(labelling, guess)[:2]
        if not any(span.phase for span in _cut(shown(labelling, guess), start, end)):
            return Edited(labelling, "There is no phase here to accept")
        standing = _cut(layered(labelling.seconds, guess, labelling.rest), start, end)
        stretches = layered(labelling.seconds, (span for span in standing if span.phase), decided(labelling.stretches))
        accepting = labelling.replace(stretches=stretches, open_starts=())
        return Edited(accepting, f"Accepted {_times(start, end, labelling)}")


class Clear(_Edit, frozen=True):
    """All that was said about the segment is removed."""

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        start, end, _ = self._segment(labelling, guess)
        unconfirmed = (*_cut(labelling.unconfirmed, 0, start), *_cut(labelling.unconfirmed, end, labelling.seconds))
        labelling = _painted(_without_start(_unmarked(labelling), start), start, end, None, UNCHECKED)
        return Edited(labelling.replace(unconfirmed=unconfirmed), f"Cleared {_times(start, end, labelling)}")


class MarkChecked(_Edit, frozen=True):
    """All the rest is saved as it is shown. Where that is no phase, the person confirms that there is none."""

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        spans = shown(labelling, guess)
        if not any(span.phase for span in spans):
            return Edited(labelling, "Nothing is labelled yet")
        undecided = [span for span in labelling.said if span.source == UNCHECKED]
        filled_in = [span if span.phase else span._replace(source=SET) for span in spans]
        rest = decided(layered(labelling.seconds, filled_in, _as_unchecked(decided(labelling.said))))
        seconds = sum(span.end - span.start for span in undecided)
        message = (
            f"Marked as checked, which saves the other {clock(seconds)} as shown" if seconds else "Marked as checked"
        )
        return Edited(labelling.replace(checked=True, rest=tuple(rest), open_starts=()), message)


class Unmark(_Edit, frozen=True):
    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        return Edited(_unmarked(labelling), "No longer marked as checked")


class MarkOutside(_Edit, frozen=True):
    """Confirms or adds a stretch `outside` the body, clears one that is `inside`, or with both, moves one."""

    outside: tuple[Second, Second] | None = None
    inside: tuple[Second, Second] | None = None

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        if not (stretch := self.outside or self.inside) or stretch[0] >= stretch[1]:
            raise InputError("no stretch was given")
        message = f"{'Outside' if self.outside else 'Inside'} the body, {_times(*stretch, labelling)}"
        return Edited(_with_marks(labelling, self.outside, self.inside), message)


class MarkLookedThrough(_Edit, frozen=True):
    """Whether the person has looked through the whole case for stretches outside the body."""

    reviewed: bool = True

    def _change(self, labelling: Labelling, guess: Guess) -> Edited:
        marks = msgspec.structs.replace(labelling.outside, reviewed=self.reviewed)
        message = "Looked through" if self.reviewed else "Not looked through"
        return Edited(labelling.replace(outside=marks), f"{message} for pictures outside the body")


Edit = (
    AnswerQuestion
    | TakeBack
    | StartPhase
    | Watch
    | StopLabelling
    | ContinueHere
    | Relabel
    | MoveBoundary
    | Accept
    | Clear
    | MarkChecked
    | Unmark
    | MarkOutside
    | MarkLookedThrough
)


def clock(seconds: int) -> str:
    """A time as the page writes it.

    >>> clock(169), clock(3723)
    ('2:49', '1:02:03')
    """
    minutes, second = divmod(seconds, 60)
    return f"{minutes}:{second:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def _painted(labelling: Labelling, start: int, end: int, phase: str | None, source: str = SET) -> Labelling:
    """With that stretch set. The starts within it go, as do the answers that name another phase."""

    def is_within(second: int) -> bool:
        return start < second < end

    return labelling.replace(
        stretches=layered(labelling.seconds, labelling.stretches, [Span(start, end, phase, source)]),
        answers=tuple(
            answer for answer in labelling.answers if answer.phase in (None, phase) or not start <= answer.second < end
        ),
        starts=tuple(second for second in labelling.starts if not is_within(second)),
        open_starts=tuple(second for second in labelling.open_starts if not is_within(second)),
    )


def _unmarked(labelling: Labelling) -> Labelling:
    return labelling.replace(checked=False, rest=())


def _without_start(labelling: Labelling, second: int) -> Labelling:
    return labelling.replace(
        starts=tuple(start for start in labelling.starts if start != second),
        open_starts=tuple(start for start in labelling.open_starts if start != second),
    )


def _unlabels(before: Labelling, after: Labelling) -> bool:
    had, has = (seconds_in((span[:2] for span in each.spans if span.phase), each.seconds) for each in (before, after))
    return bool((had & ~has).any())


def _with_marks(
    labelling: Labelling, outside: tuple[int, int] | None = None, inside: tuple[int, int] | None = None
) -> Labelling:
    marks, seconds = labelling.outside, labelling.seconds
    are_outside, are_inside = marks.outside, marks.inside
    if inside:
        are_outside, are_inside = _without(are_outside, inside, seconds), (*are_inside, inside)
    if outside:
        are_outside, are_inside = (*are_outside, outside), _without(are_inside, outside, seconds)
    are_outside, are_inside = (stretches_where(seconds_in(each, seconds)) for each in (are_outside, are_inside))
    return labelling.replace(outside=msgspec.structs.replace(marks, outside=are_outside, inside=are_inside))


def _without(stretches: Stretches, stretch: tuple[int, int], seconds: int) -> Stretches:
    return stretches_where(seconds_in(stretches, seconds) & ~seconds_in([stretch], seconds))


def _open_end_that_reaches(labelling: Labelling, second: int) -> Stretch | None:
    """The phase that was started last before that second, if nothing that a person gave stands between."""
    if not (earlier := [start for start in labelling.open_starts if start < second]):
        return None
    run = _run_in(labelling.said, max(earlier))
    return run if run.start < run.end < second <= _first_with_another_phase(labelling, run.end, run.phase) else None


def _run_in(spans: Sequence[Span], start: int) -> Stretch:
    """How far a person gave the phase that they gave at `start`, without a break. It is empty if they gave none."""
    phase, end = _at(spans, start).phase, start
    for span in _cut(spans, start, spans[-1].end):
        if span.phase != phase or span.source not in FROM_A_PERSON:
            break
        end = span.end
    return Stretch(start, end, phase)


def _first_with_another_phase(labelling: Labelling, start: int, phase: str | None) -> int:
    """The first second from `start` on to which a person gave another phase, or else the recording's end."""
    later = _cut(labelling.said, start, labelling.seconds)
    return next(
        (span.start for span in later if span.source in FROM_A_PERSON and span.phase != phase), labelling.seconds
    )


def _at(spans: Sequence[Span], second: int) -> Span:
    return spans[bisect_right(spans, second, key=lambda span: span.start) - 1]


def _cut(spans: Iterable[Span], start: int, end: int) -> list[Span]:
    pieces = (span._replace(start=max(span.start, start), end=min(span.end, end)) for span in spans)
    return [piece for piece in pieces if piece.start < piece.end]


def _as_unchecked(spans: Iterable[Span]) -> list[Span]:
    return [Span(span.start, span.end, None, UNCHECKED) for span in spans]


def _with(seconds: Iterable[int], second: int) -> tuple[int, ...]:
    return tuple(sorted({*seconds, second}))


def _name(phase: str | None) -> str:
    return phase or "No phase"


def _times(start: int, end: int, labelling: Labelling) -> str:
    return f"{clock(start)} to {'the end' if end >= labelling.seconds else clock(end)}"


def _describe(stretch: Stretch, labelling: Labelling) -> str:
    return f"{_name(stretch.phase)}, {_times(stretch.start, stretch.end, labelling)}"
