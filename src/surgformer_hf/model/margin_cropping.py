"""Cutting away the black margin around an endoscope's picture, as the released Cholec80 model expects."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2.functional import resize

_WORKING_HEIGHT = 300
_DARKEST_CONTENT = 16
_MEDIAN_WIDTH = 19
_IGNORED_COLUMNS = 10
_CROPPED_SIZE = [250, 250]


def crop_margin(frame: Tensor) -> Tensor:
    """The lit part of a uint8 (3, height, width) frame, at 250×250. An all-dark frame is kept whole."""
    height, width = frame.shape[-2:]
    frame = resize(frame, [_WORKING_HEIGHT, max(width * _WORKING_HEIGHT // height, 1)], antialias=False)
    rows, columns = content_box(frame)
    return resize(frame[:, rows, columns], _CROPPED_SIZE, antialias=False)


def content_box(frame: Tensor) -> tuple[slice, slice]:
    """The rows and columns that bound the lit area. The last of each is left out, as the authors do."""
    red, green, blue = frame.int()
    lit = 299 * red + 587 * green + 114 * blue + 500 >= 1000 * _DARKEST_CONTENT
    content = _majority(lit)[:, _IGNORED_COLUMNS:-_IGNORED_COLUMNS]
    rows = content.any(1).nonzero()[:, 0]
    columns = content.any(0).nonzero()[:, 0] + _IGNORED_COLUMNS
    if len(rows) < 2 or len(columns) < 2:
        return slice(None), slice(None)
    return slice(int(rows[0]), int(rows[-1])), slice(int(columns[0]), int(columns[-1]))


def _majority(mask: Tensor) -> Tensor:
    """The median filter of a binary picture, from running sums; it removes lettering and specks in the margin."""
    size, reach = _MEDIAN_WIDTH, _MEDIAN_WIDTH // 2
    # One more row and column in front, for the differences of running sums to start from.
    padded = F.pad(mask[None].to(torch.uint8), (reach + 1, reach, reach + 1, reach), mode="replicate")[0]
    sums = padded.cumsum(1, dtype=torch.int32)
    sums = (sums[:, size:] - sums[:, :-size]).cumsum(0, dtype=torch.int32)
    return sums[size:] - sums[:-size] > size * size // 2
