"""Which files a result has beside its JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..errors import setting_name
from ..settings import Settings, setting

FORMATS = {"challenge": "-phase.txt", "chapters": ".ffmetadata", "review": ".html", "vtt": ".vtt"}
SUFFIXES = (".csv", *FORMATS.values(), ".json")


@dataclass(frozen=True, kw_only=True)
class ShownPictures(Settings):
    keep_outside: bool = setting(False, "Also show the pictures from outside the body, which can identify people.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(ShownPictures):
    formats: Sequence[str] = setting(tuple(FORMATS), f"Of {', '.join(FORMATS)}; all by default.", "F", choices=FORMATS)
    thumbnails: bool | None = setting(None, "Put frames in the page, which can identify people.")
    """None is no, but leaves an older release's finished page as it is."""
    find_outside: bool = setting(
        True, "With a Surgformer, run a small encoder too, to find where the scope is outside the body.", rare=True
    )
    challenge_fps: float = setting(25.0, "Rows a second in the challenge table.", "R", within=(1, 120), rare=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "formats", tuple(sorted(set(self.formats))))

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        yield from super().without_effect()
        if "challenge" not in self.formats:
            yield ["challenge_fps"], f"unless {setting_name('formats')} has challenge"
        if "review" not in self.formats and self.thumbnails:
            yield ["thumbnails"], f"unless {setting_name('formats')} has review"
        if not self.thumbnails:
            yield ["keep_outside"], f"without {setting_name('thumbnails')}"

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Of the files beside the JSON."""
        return ".csv", *(FORMATS[name] for name in self.formats)
