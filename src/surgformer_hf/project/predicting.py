"""A project's `predict`."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.labelled import LabelSource
from ..errors import MissingInputError, setting_name
from ..labels.settings import LabelReading
from ..outside import Stretches, around_doubts
from ..records import Record
from ..results.finished import AskedAnswers
from ..results.output_options import OutputOptions
from ..runtime.run_options import LaterFrames, RunOptions, check_delay
from ..settings import declarations, like, setting
from ..storage.settings import CacheSettings
from ..training.memory.arguments import MemoryArguments
from .places import is_same_place
from .recordings import ModelOnRecordings

if TYPE_CHECKING:
    from ..prediction.batch.run import Predicted
    from .project import Project


@dataclass(frozen=True, kw_only=True)
class PredictSettings(LabelReading, CacheSettings, RunOptions, OutputOptions, LaterFrames, ModelOnRecordings):
    smoothing_weight: float | None = like(MemoryArguments, "smoothing_weight", rare=True)
    fast: bool = setting(False, "Look closely only where the phase changes (not online).")
    grid: int | None = setting(
        None, "Seconds between --fast's first looks; 32, or 16 for a memory model.", "S", within=(1, 256), rare=True
    )
    min_confidence: float | None = setting(None, "Below it, --fast looks closer.", "P", within=(0, 1), rare=True)
    references: Path | None = setting(None, "Labels to show on the pages.", "PATH", one_call=True)
    workers: int | None = setting(
        None, "Cases at a time; one for each core, up to 8, by default.", within=(1, math.inf)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_delay(self.delay, fast=self.fast)

    @property
    def search(self) -> dict[str, float] | None:
        """With `fast`, the fields of `Search` that were given."""
        given = {"grid_seconds": self.grid, "min_confidence": self.min_confidence}
        return {name: value for name, value in given.items() if value is not None} if self.fast else None

    def answers_of(self, model_id: str | None) -> AskedAnswers:
        return AskedAnswers(
            model_id, self.smooth, self.smoothing_weight if self.smooth else None, self.delay, self.search
        )

    def without_effect(self) -> Iterator[tuple[Iterable[str], str]]:
        yield from super().without_effect()
        if not self.fast:
            yield ["grid", "min_confidence"], f"without {setting_name('fast')}"
        if not self.smooth:
            yield ["smoothing_weight"], f"without {setting_name('smooth')}"
        if "review" not in self.formats:
            yield ["references"], f"unless {setting_name('formats')} has review"
        if not self.references:
            yield declarations(LabelReading), f"without {setting_name('references')}"


def predict(project: "Project", settings: PredictSettings, on_written: Callable[[Path], object]) -> "Predicted":
    from ..prediction.batch.run import predict_cases
    from ..prediction.batch.settings import BatchSettings

    settings.check_places(project)
    if settings.references and not settings.references.exists():
        raise MissingInputError("no such file or folder", settings.references)
    references = LabelSource(settings.references, None, settings.read_options()) if settings.references else None
    batch = BatchSettings(
        model=settings.model_in(project),
        running=settings.part(RunOptions),
        fast=settings.search,
        smooth=settings.smooth,
        smoothing_weight=settings.smoothing_weight,
        delay=settings.delay,
        outputs=settings.part(OutputOptions),
        references=references,
        workers=settings.workers,
        cache_dir=settings.cache_dir,
    )
    output = settings.output or project.predicted_dir
    is_projects = project.has_file and (is_same_place(output, project.predicted_dir) or settings.takes_all_of(project))
    records = project.records() if project.has_file else None
    return predict_cases(
        settings.cases_in(project, references, records),
        output,
        batch,
        records if is_projects else None,
        hidden=_hidden_stretches(records or ()),
        always_summarise=any(path.is_dir() for path in settings.videos),
        on_written=lambda result: on_written(result.path.with_suffix(".csv")),
    )


def _hidden_stretches(records: Iterable[Record]) -> dict[tuple[Path, ...], Stretches]:
    """By each case's files, where a person has marked the outside of the body, or could not tell the phase."""
    return {
        tuple(path.resolve() for path in record.files): (
            *record.outside_marks.outside,
            *around_doubts(record.doubted_seconds),
        )
        for record in records
    }
