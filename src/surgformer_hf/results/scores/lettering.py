"""Names in figures, in whatever script, on a machine that may have no font for them."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from matplotlib import font_manager

from ... import progress
from ..tables import one_line

_BUNDLED_FONT = "DejaVu Sans"  # It comes with Matplotlib.
_LONGEST = 44


class Lettering:
    """The labels of one figure, and the font families that they need.

    Args:
        keeps_text: Whether the file stores text as text, so that its viewer finds the fonts.
    """

    def __init__(self, keeps_text: bool) -> None:
        self.families = [_BUNDLED_FONT]
        self._keeps_text = keeps_text

    def labels(self, names: Iterable[str], kind: str, first_number: int = 1) -> list[str]:
        """A name that no installed font can draw gives way to its number, such as "Phase no. 2"."""
        labels = []
        for number, name in enumerate(map(one_line, names), start=first_number):
            if len(name) > _LONGEST:
                name = f"{name[: _LONGEST // 2]}…{name[-_LONGEST // 2 + 1 :]}"
            families = [_family_with(character) for character in name]
            self.families += [new for new in dict.fromkeys(families) if new and new not in self.families]
            if None in families and not self._keeps_text:
                progress.note("no installed font has the letters of some names, so the figures number them in order")
                name = f"{kind} no. {number}"
            labels.append(name)
        return labels


@contextmanager
def finding_fonts_quietly() -> Iterator[None]:
    """Matplotlib logs a line for each font that lacks the very weight asked for, though any weight will do."""
    logger = logging.getLogger(font_manager.__name__)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@cache
@finding_fonts_quietly()
def _family_with(character: str) -> str | None:
    installed = sorted({font.name for font in font_manager.fontManager.ttflist}, key=_preference)
    # Matplotlib's last resort has every character, as a box.
    usable = (family for family in installed if not family.startswith(("Last Resort", "LastResort")))
    return next((family for family in usable if ord(character) in _characters_of(family)), None)


def _preference(family: str) -> tuple[bool, bool, str]:
    return family != _BUNDLED_FONT, "Sans" not in family, family


@cache
def _characters_of(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        font = font_manager.get_font(path)
    except (OSError, RuntimeError, ValueError):  # It has been removed since Matplotlib listed it, or is damaged.
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
