"""From a frame of any size to the small one that a network takes. It needs no torch, so exported models use it too."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .input_error import InputError

# The margin cut's figures are those that the released Cholec80 model expects.
_WORKING_HEIGHT = 300
_DARKEST_CONTENT = 16
_MEDIAN_WIDTH = 19
_IGNORED_COLUMNS = 10
_CROPPED_SIZE = 250
_GREY_PER_MILLE = np.array([299, 587, 114], dtype=np.float32)  # Sums stay below 2**24, so float32 is exact.

# Rows made at a time: few enough for the intermediate sums to stay in the processor's cache.
_BAND = 32


@dataclass(frozen=True)
class FramePreparation:
    """Cuts the margin from a uint8 RGB frame, channels first or last, and resizes it to (3, height, width).

    >>> prepare = FramePreparation(224, 224, do_crop_margin=True)
    >>> prepare(np.zeros((480, 854, 3), np.uint8)).shape
    (3, 224, 224)
    """

    height: int
    width: int
    do_crop_margin: bool
    do_resize: bool = True

    def __post_init__(self) -> None:
        if self.do_crop_margin and not self.do_resize:
            raise InputError("do_resize=False needs do_crop_margin=False too, as the margin cut resizes the frame")

    def __call__(self, frame: Any) -> NDArray[np.uint8]:
        pixels = np.asarray(frame.cpu() if hasattr(frame, "cpu") else frame)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or 3 not in (pixels.shape[0], pixels.shape[-1]):
            raise InputError(f"a frame must be uint8 RGB, not {pixels.dtype} of shape {pixels.shape}")
        if not pixels.size:
            raise InputError(f"a frame of shape {pixels.shape} has no pixels")
        if pixels.shape[-1] != 3:
            pixels = pixels.transpose(1, 2, 0)
        if self.do_crop_margin:
            pixels = crop_margin(pixels)
        if self.do_resize:
            pixels = resize(pixels, self.height, self.width)
        # Always a copy: a frame of the right size comes back as it is, and cameras reuse their buffers.
        return pixels.transpose(2, 0, 1).copy()


def crop_margin(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The endoscope's picture within a (height, width, 3) frame, at 250×250. An all-dark frame is kept whole."""
    height, width = frame.shape[:2]
    frame = resize(frame, _WORKING_HEIGHT, max(width * _WORKING_HEIGHT // height, 1))
    return resize(frame[content_box(frame)], _CROPPED_SIZE, _CROPPED_SIZE)


def content_box(frame: NDArray[np.uint8]) -> tuple[slice, slice]:
    """The rows and columns that bound the lit area. The last of each is left out, as the authors do."""
    lit = frame.astype(np.float32) @ _GREY_PER_MILLE >= 1000 * _DARKEST_CONTENT - 500
    content = _majority(lit)[:, _IGNORED_COLUMNS:-_IGNORED_COLUMNS]
    rows = np.flatnonzero(content.any(1))
    columns = np.flatnonzero(content.any(0)) + _IGNORED_COLUMNS
    if len(rows) < 2 or len(columns) < 2:
        return slice(None), slice(None)
    return slice(int(rows[0]), int(rows[-1])), slice(int(columns[0]), int(columns[-1]))


def _majority(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The median filter of a binary picture; it removes lettering and specks in the margin."""
    height, width = mask.shape
    padded = np.pad(mask, _MEDIAN_WIDTH // 2, mode="edge").view(np.uint8)
    down = np.add.reduce([padded[shift : shift + height] for shift in range(_MEDIAN_WIDTH)], dtype=np.uint8)
    counts = np.zeros((height, width), dtype=np.uint16)
    for shift in range(_MEDIAN_WIDTH):
        counts += down[:, shift : shift + width]
    return counts > _MEDIAN_WIDTH**2 // 2


def resize(frame: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """A (height, width, 3) frame at another size. One that has that size already is returned as it is.

    It is bilinear, and equal bit for bit to torchvision's for uint8 without antialiasing. Checkpoints were trained
    on those pixels, and other libraries' resizers differ from them by a few grey levels.
    """
    if frame.shape[:2] == (height, width):
        return frame
    down, across = _taps(frame.shape[0], height, 1), _taps(frame.shape[1], width, 3)
    resized = np.empty((height, width * 3), dtype=np.uint8)
    for top in range(0, height, _BAND):
        band = slice(top, top + _BAND)
        # Only the rows that the result draws on are resized across: of 1,080, that is at most 448 for a height of 224.
        used, order = np.unique([down.before[band], down.after[band]], return_inverse=True)
        rows = frame[used].reshape(len(used), -1)
        rows = _blend(rows.take(across.before, 1), rows.take(across.after, 1), across.weight, across.bits)
        upper, lower = rows[order.reshape(2, -1)]
        resized[band] = _blend(upper, lower, down.weight[band, None], down.bits)
    return resized.reshape(height, width, 3)


class _Taps(NamedTuple):
    """Each new sample lies `weight / 2**bits` of the way from the old sample `before` to the old sample `after`."""

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    weight: NDArray[np.int32]
    bits: int


@lru_cache(maxsize=256)
def _taps(old: int, new: int, channels: int) -> _Taps:
    position = np.clip(old / new * (np.arange(new) + 0.5) - 0.5, 0, old - 1)
    before = position.astype(np.intp)
    share = position - before
    # torch takes the finest fixed point at which the largest weight, a half or more, still fits an int16.
    bits = 15 if np.maximum(share, 1 - share).max() * 2**15 + 0.5 < 2**15 else 14
    weight = (share * 2**bits + 0.5).astype(np.int32)
    sides = (side[:, None] * channels + np.arange(channels) for side in (before, np.minimum(before + 1, old - 1)))
    return _Taps(next(sides).ravel(), next(sides).ravel(), weight.repeat(channels), bits)


def _blend(
    before: NDArray[np.uint8], after: NDArray[np.uint8], weight: NDArray[np.int32], bits: int
) -> NDArray[np.uint8]:
    step = np.subtract(after, before, dtype=np.int16).astype(np.int32)
    step *= weight
    step += 1 << (bits - 1)
    step >>= bits
    return before + step.astype(np.uint8)  # A step down wraps around twice, and so comes out right.
