"""What all figures share: a paper's size and style, and names in any script on a machine that may lack its font."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import progress
from ..storage.files import staged
from .tables import one_line

PAGE_WIDTH = 7.0

_MOST_PIXELS = 10_000_000
_STYLE = {
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "surgformer",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # Names are text, even with dollar signs.
    "hatch.color": "white",
    "axes.linewidth": 0.6,
}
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

    @classmethod
    def for_file(cls, path: Path) -> Self:
        return cls(keeps_text=path.suffix == ".svg")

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
def saved_figure(
    path: Path, width: float, height: float, title: str, trail: str, lettering: Lettering
) -> Iterator[Figure]:
    """An empty figure, in inches, that is saved after the block. Its metadata holds `trail`, a line on what gave it."""
    style: Any = _STYLE | {"font.family": lettering.families}
    with matplotlib.rc_context(style), warnings.catch_warnings(), _finding_fonts_quietly(), staged(path) as draft:
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # Only an SVG has such text, and keeps it as text.
        height += 0.2 if title else 0
        figure = Figure((width, height), layout="constrained")
        yield figure
        if title:
            figure.suptitle(title, fontsize=8)
        trail_key, date_key = ("Subject", "CreationDate") if path.suffix == ".pdf" else ("Description", "Date")
        metadata = {trail_key: one_line(trail), date_key: None}
        dpi = min(300, int((_MOST_PIXELS / (width * height)) ** 0.5))
        figure.savefig(draft, dpi=dpi, bbox_inches="tight", pad_inches=0.04, metadata=metadata)


def plain_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(length=2, labelsize=7)


@contextmanager
def _finding_fonts_quietly() -> Iterator[None]:
    """Matplotlib logs a line for each font that lacks the very weight asked for, though any weight will do."""
    logger = logging.getLogger(font_manager.__name__)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@cache
@_finding_fonts_quietly()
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
