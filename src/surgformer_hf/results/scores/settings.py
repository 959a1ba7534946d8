"""The settings of `score`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...errors import setting_name
from ...evaluation.protocols import FORGIVENESS, PROTOCOLS
from ...labels.settings import LabelReading, LabelSettings
from ...settings import declarations, like, setting

_ONLY_FOR_PREDICTIONS = (
    *("references", "predictions", "baseline", "method", "published", "by", "case_table"),
    *("skip_unpaired", "include_seen", "protocol", "tolerance", "forgiveness"),
)


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(LabelSettings):
    """A project's `method`, `seed` and `include_seen` are training's, so here they are for one call."""

    references: Path | None = setting(None, "A folder of label files, or one file.", "PATH", one_call=True)
    predictions: list[Path] = setting([], "Likewise; several are seeds of one method.", "PATH", one_call=True)
    baseline: list[Path] = setting([], "Another method's runs, to compare with.", "PATH", one_call=True)
    method: list[str] = setting(
        [], "Instead, a row for each; a name given twice means seeds.", "NAME=PATH", repeated=True, one_call=True
    )
    raters: list[str] = setting([], "Instead, how well these labels agree; or one sheet.", "PATH", one_call=True)
    skip_unpaired: bool = setting(False, "Leave out videos that lack a partner.", one_call=True)
    include_seen: bool = setting(False, "Score copies, and videos that the model was trained on.", one_call=True)
    by: str | None = setting(None, "Also by group: a column of cases.csv, or subfolder.", "COLUMN")
    case_table: Path | None = setting(
        None, "That table, if it is not the project's or beside the references.", "CSV", rare=True, one_call=True
    )
    operation: str | None = setting(None, "What the names of videos that are not independent share.", "REGEX")
    rate: float = setting(1.0, "Samples scored for each second.", "FPS", above=0, rare=True)
    protocol: str = setting("strict", f"Of the detailed tables: {', '.join(PROTOCOLS)}.", "P", choices=PROTOCOLS)
    tolerance: float = setting(10.0, "The relaxed protocols' window.", "S", within=(0, float("inf")), rare=True)
    forgiveness: str | None = setting(
        None, "Their table, cholec80 or adjacent; the data set's by default.", "F", choices=FORGIVENESS, rare=True
    )
    bootstrap: int = setting(2000, "Draws for the intervals; 0 for none.", within=(0, 100_000), rare=True)
    seed: int = setting(0, "Of the bootstrap.", within=(0, float("inf")), rare=True, one_call=True)
    per_video: bool = setting(False, "Add a table with a row for each video.")
    published: bool = setting(False, "Add the papers' own figures below the methods.", one_call=True)
    output: Path | None = setting(None, "Also save every format, and the figures.", "DIR", one_call=True)
    figure_format: Literal["png", "svg", "pdf"] | None = setting(None, "Of the figures: png, svg or pdf.", "F")
    ribbons: list[str] = setting([], "The videos to draw; all by default.", "VIDEO", rare=True, one_call=True)

    prediction_fps: float | None = like(
        LabelReading, "label_fps", help="The rate at which frame numbers in predictions count."
    )
    prediction_first_id: int | None = like(LabelReading, "label_first_id", help="The first phase's id in predictions.")
    prediction_column: str | None = like(LabelReading, "label_column", help="The phase's column in predictions.")
    prediction_tier: str | None = like(LabelReading, "label_tier", help="The tier or sheet to read in predictions.")
    prediction_unit: str | None = like(LabelReading, "label_unit", help="Of times in predictions that state none.")
    prediction_origin: str | None = like(LabelReading, "label_origin", help="When the recording starts in predictions.")

    @property
    def places(self) -> Sequence[Path] | None:
        """How a project's labels are read says nothing of labels from elsewhere."""
        raters = [Path(rater.rpartition("=")[2]) for rater in self.raters]
        return [self.references] if self.references else raters or None

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        if not self.output:
            yield ["figure_format", "ribbons"], f"without {setting_name('output')}"
        if not self.bootstrap:
            yield ["seed"], f"with {setting_name('bootstrap')} 0"
        if self.raters:
            of_predictions = [name for name in declarations(ScoreSettings) if name.startswith("prediction_")]
            yield [*_ONLY_FOR_PREDICTIONS, *of_predictions], f"with {setting_name('raters')}"
        elif self.method:
            yield ["predictions", "baseline"], f"with {setting_name('method')}"
        else:
            yield ["published"], f"without {setting_name('method')}"
        if not self.by:
            yield ["case_table"], f"without {setting_name('by')}"
