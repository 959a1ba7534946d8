"""Who vouches for each second of a case's labels, and whether they cover its recording."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..labels.annotations import Annotation
from ..labels.formats.own import ACCEPTED, INFERRED, UNCHECKED, UNCONFIRMED
from ..outside import Stretches, seconds_in, stretches_where
from ..timeline import UNLABELLED

# Labels leave out a little where a row starts late, or where nobody waited for the last frame. What counts as little is
# a hundredth of the recording, within these bounds.
_SHORT_GAP_SECONDS, _SHORT_END_SECONDS = (5, 30), (2, 30)


class Voucher(IntEnum):
    """Who stands behind a second's phase, from the weakest to the strongest."""

    NOBODY = 0
    MODEL = 1
    UNCONFIRMED = 2
    """A label file has it, but no person gave it or has confirmed it. It counts for nothing."""
    ACCEPTED = 3
    """A person let a model's prediction stand."""
    ANSWERS = 4
    """It follows from a person's answers about other seconds."""
    PERSON = 5


_VOUCHER_OF_SOURCE = {
    UNCHECKED: Voucher.NOBODY,
    UNCONFIRMED: Voucher.UNCONFIRMED,
    ACCEPTED: Voucher.ACCEPTED,
    INFERRED: Voucher.ANSWERS,
}


@dataclass(frozen=True, eq=False)
class VouchedLabels:
    """A case's labels, with who vouches for each second. A second that a person left without a phase is theirs too.

    Attributes:
        annotation: Its timeline has a sample for each second of the recording.
        is_checked: Whether they are finished, and cover the whole recording.
        gaps: The stretches that they do not cover.
        unknown_phases: Those that were added after these labels were made.
    """

    annotation: Annotation
    vouchers: NDArray[np.int8]
    is_checked: bool
    gaps: Stretches
    unknown_phases: tuple[str, ...] = ()

    @classmethod
    def saved_in_app(cls, annotation: Annotation, is_marked_checked: bool) -> Self:
        vouchers = _stated_vouchers(annotation)
        if is_marked_checked:
            _cover_short_end(vouchers, annotation)
        gaps = stretches_where(vouchers < Voucher.ACCEPTED)
        return cls(annotation, vouchers, is_marked_checked and not gaps, gaps)

    @classmethod
    def from_file(cls, annotation: Annotation, confirmed_gaps: Iterable[tuple[int, int]], may_be_checked: bool) -> Self:
        """A file has no mark, so it is checked if it covers the recording."""
        vouchers = _stated_vouchers(annotation)
        is_open = vouchers == Voucher.NOBODY
        vouchers[is_open & seconds_in(confirmed_gaps, len(vouchers))] = Voucher.PERSON
        if not annotation.sources:  # Where it has them, it says itself what nobody has looked at.
            vouchers[seconds_in(annotation.blank, len(vouchers))] = Voucher.PERSON
            for start, end in stretches_where(vouchers == Voucher.NOBODY):
                if end < len(vouchers) and end - start <= _little(len(vouchers), _SHORT_GAP_SECONDS):
                    vouchers[start:end] = Voucher.PERSON
        _cover_short_end(vouchers, annotation)
        gaps = stretches_where(vouchers < Voucher.ACCEPTED)
        is_checked = may_be_checked and not gaps and not annotation.is_prediction
        if not is_checked:  # Nothing tells whether the app inferred these from answers, or ran on from an open end.
            vouchers[vouchers == Voucher.ANSWERS] = Voucher.UNCONFIRMED
        return cls(annotation, vouchers, is_checked, gaps)

    @property
    def phase_ids(self) -> NDArray[np.int64]:
        return self.annotation.timeline.phase_ids

    def given_by(self, weakest: Voucher) -> NDArray[np.int64]:
        """The phase of each second for which that voucher or a stronger one stands. The others are unlabelled."""
        return np.where(self.vouchers >= weakest, self.phase_ids, UNLABELLED)


def _stated_vouchers(annotation: Annotation) -> NDArray[np.int8]:
    vouchers = np.where(annotation.timeline.phase_ids == UNLABELLED, Voucher.NOBODY, Voucher.PERSON).astype(np.int8)
    for start, end, source in annotation.sources:
        vouchers[round(start) : round(end)] = _VOUCHER_OF_SOURCE.get(source, Voucher.PERSON)
    return vouchers


def _cover_short_end(vouchers: NDArray[np.int8], annotation: Annotation) -> None:
    """A file with a row for each moment has been held against its recording already, so its end is always short."""
    covered = np.flatnonzero(vouchers != Voucher.NOBODY)
    if not len(covered):
        return
    end = int(covered[-1]) + 1
    reaches_its_end = not annotation.may_end_early and end >= len(annotation.as_written or annotation.timeline)
    if reaches_its_end or len(vouchers) - end <= _little(len(vouchers), _SHORT_END_SECONDS):
        vouchers[end:] = Voucher.PERSON


def _little(seconds: int, bounds: tuple[int, int]) -> float:
    return min(max(seconds / 100, bounds[0]), bounds[1])
