"""A project's `predict`."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..cases.labelled import LabelSource
from ..errors import MissingInputError, setting_name
from ..labels.settings import LabelReading
from ..results.output_options import OutputOptions
from ..runtime.run_options import LaterFrames, RunOptions, check_delay
from ..settings import declarations, like, setting
from ..storage.settings import CacheSettings
from ..training.memory.arguments import MemoryArguments
from .places import is_same_place
from .recordings import ModelOnRecordings

if TYPE_CHECKING:
    from ..prediction.batch.run import Outcome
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


def predict(project: "Project", settings: PredictSettings, on_written: Callable[[Path], object]) -> "Outcome":
    from ..prediction.batch.run import predict_cases
    from ..prediction.batch.settings import BatchSettings

    settings.check_places(project)
    if settings.references and not settings.references.exists():
        raise MissingInputError("no such file or folder", settings.references)
    references = settings.references and LabelSource(settings.references, None, settings.read_options())
    search = {"grid_seconds": settings.grid, "min_confidence": settings.min_confidence}
    batch = BatchSettings(
        model=settings.model_in(project),
        running=settings.part(RunOptions),
        fast={name: value for name, value in search.items() if value is not None} if settings.fast else None,
        smooth=settings.smooth,
        smoothing_weight=settings.smoothing_weight,
        delay=settings.delay,
        outputs=settings.part(OutputOptions),
        references=references,
        workers=settings.workers,
        cache_dir=settings.cache_dir,
    )
    cases, output = settings.cases_in(project, references), settings.output or project.predicted_dir
    is_projects = project.has_file and (is_same_place(output, project.predicted_dir) or settings.takes_all_of(project))
    return predict_cases(
        cases,
        output,
        batch,
        project.summary_inputs(project.find_cases()) if is_projects else None,
        always_summarise=any(path.is_dir() for path in settings.videos),
        on_written=lambda result: on_written(result.path.with_suffix(".csv")),
    )
