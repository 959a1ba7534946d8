"""Names in figures, in whatever script, on a machine that may have no font for them."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager

from ... import progress
from ..tables import one_line

_OWN_FONT = "DejaVu Sans"  # It comes with Matplotlib.
_LONGEST = 44


class Lettering:
    """The labels of one figure, and the font families that they need.

    Args:
        keeps_text: Whether the file stores text as text, so that its viewer finds the fonts.
    """

    def __init__(self, keeps_text: bool) -> None:
        self.families = [_OWN_FONT]
        self._keeps_text = keeps_text

    def labels(self, names: Iterable[str], kind: str, first_number: int = 1) -> list[str]:
        """A name that no installed font can draw gives way to its number, such as "Phase no. 2"."""
        labels = []
        for number, name in enumerate(map(one_line, names), start=first_number):
            if len(name) > _LONGEST:
                name = f"{name[: _LONGEST // 2]}…{name[-_LONGEST // 2 + 1 :]}"
            families = [_family_with(character) for character in name]
            self.families += [own for own in dict.fromkeys(families) if own and own not in self.families]
            if None in families and not self._keeps_text:
                progress.note("no installed font has the letters of some names, so the figures number them in order")
                name = f"{kind} no. {number}"
            labels.append(name)
        return labels


@cache
def _family_with(character: str) -> str | None:
    installed = sorted({font.name for font in font_manager.fontManager.ttflist}, key=_preference)
    # Matplotlib's last resort has every character, as a box.
    usable = (family for family in installed if not family.startswith(("Last Resort", "LastResort")))
    return next((family for family in usable if ord(character) in _characters_of(family)), None)


def _preference(family: str) -> tuple[bool, bool, str]:
    return family != _OWN_FONT, "Sans" not in family, family


@cache
def _characters_of(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        font = font_manager.get_font(path)
    except (OSError, RuntimeError, ValueError):  # It has been removed since Matplotlib listed it, or is damaged.
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
