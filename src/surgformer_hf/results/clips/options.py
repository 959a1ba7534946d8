"""Which clips are cut, and what is blacked out in them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...errors import InputError, setting_name
from ...settings import setting
from ..output_options import ShownPictures


@dataclass(frozen=True, kw_only=True)
class ClipOptions(ShownPictures):
    phase: list[str] = setting([], "The phase to cut out; may be repeated.", "NAME", repeated=True, one_call=True)
    whole: bool = setting(False, "Write each operation whole; it needs no labels.", one_call=True)
    min_seconds: float = setting(0.0, "Leave out shorter stretches.", "S", within=(0, math.inf))
    margin: int = setting(0, "Seconds to add before and after, as far as labels go.", "S", within=(0, math.inf))
    mask: list[list[int]] = setting([], "Black out these pixels, now and later.", "X Y WIDTH HEIGHT", count=4)
    unmask: bool = setting(False, "Take off the masks that earlier runs gave.", one_call=True)
    names: bool = setting(False, "Name the clips after their cases, which may name patients.", one_call=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(min(x, y) < 0 or min(width, height) < 1 for x, y, width, height in self.mask):
            raise InputError(f"{setting_name('mask')} takes X and Y from 0, and a width and a height from 1")

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        yield from super().without_effect()
        if self.whole and not self.phase:
            yield ["min_seconds", "margin"], f"without {setting_name('phase')}"
