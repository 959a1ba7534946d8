"""Saving a report in every format, with its figures."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...evaluation.protocols import PROTOCOLS
from ...evaluation.report import FORMAT_VERSION, Pairs
from ...storage.files import read_versioned_json, write_json, write_text
from ...storage.output_folder import OutputFolder
from ..before_ledger import holds, is_as_old_as
from ..tables import Table, latex, markdown
from .score_tables import report_tables

TABLE_NAMES = ("scores.json", "scores.md", "scores.tex")
MOST_RIBBONS = 20

_OWNER = "score"


def write_scores(
    draft: Path,
    report: dict[str, Any],
    tables: Sequence[Table],
    pairs: Pairs,
    figure_format: str = "png",
    ribbons: Sequence[str] | None = None,
) -> None:
    """The three `TABLE_NAMES`, the confusion matrix, and ribbons of the first run's `pairs`, all or those named."""
    from .figures import save_confusion, save_ribbons  # Matplotlib is slow to import.

    write_json(draft / "scores.json", report)
    write_text(draft / "scores.md", markdown(tables))
    write_text(draft / "scores.tex", latex(tables))

    remarks = ["uses later frames"] * report["uses_later_frames"] + ["first run"] * ("runs" in report)
    for name, videos in _ribbon_pages(pairs, figure_format, ribbons).items():
        save_ribbons(draft / name, {video: pairs[video] for video in videos}, ", ".join(remarks).capitalize())
    title = ", ".join([f"Strict, frames of {len(pairs)} video{'s' * (len(pairs) > 1)} pooled", *remarks])
    counts = report.get("runs", [report])[0]["confusion_matrix"]
    save_confusion(draft / f"confusion.{figure_format}", counts, report["phases"], title)


def save_scores(
    path: Path,
    report: dict[str, Any],
    tables: Sequence[Table],
    pairs: Pairs,
    figure_format: str = "png",
    ribbons: Sequence[str] | None = None,
) -> None:
    """`write_scores` into a user's folder, in place of all that an earlier `score` left there."""
    names = [*TABLE_NAMES, f"confusion.{figure_format}", *_ribbon_pages(pairs, figure_format, ribbons)]
    with OutputFolder(path) as folder:
        if folder.owner_of("scores.json") is None:
            folder.adopt(_unchanged_from_before_the_ledger(path), _OWNER)
        folder.check(names, _OWNER)
        with folder.writing(_OWNER) as draft:
            write_scores(draft, report, tables, pairs, figure_format, ribbons)
        folder.remove(set(folder.names(_OWNER)) - set(names), _OWNER)


def _ribbon_pages(pairs: Pairs, suffix: str, chosen: Sequence[str] | None) -> dict[str, list[str]]:
    names = list(chosen or pairs)
    if unknown := [name for name in names if name not in pairs]:
        raise InputError(f"--ribbons: there is no video {unknown[0]!r}; the names are like {next(iter(pairs))!r}")
    return {
        f"ribbons{f'-{page}' if page > 1 else ''}.{suffix}": names[first : first + MOST_RIBBONS]
        for page, first in enumerate(range(0, len(names), MOST_RIBBONS), start=1)
    }


def _unchanged_from_before_the_ledger(folder: Path) -> list[str]:
    """The tables are made again from the JSON, and where they agree with it, each vouches for the other."""
    path = folder / "scores.json"
    with suppress(OSError, ValueError, LookupError, TypeError):  # Then it is no report of ours.
        report = read_versioned_json(path, FORMAT_VERSION)
        choices = [report_tables(report, *flags) for flags in product(PROTOCOLS, (False, True))]
        names = [
            name
            for name, render in (("scores.md", markdown), ("scores.tex", latex))
            if any(holds(folder / name, render(tables)) for tables in choices)
        ]
        if names and holds(path, json.dumps(report, indent=2, ensure_ascii=False) + "\n"):
            figures = (file for name in ("confusion", "ribbons", "ribbons-[0-9]*") for file in folder.glob(f"{name}.*"))
            drawn = (file for file in figures if file.suffix in (".png", ".svg") and is_as_old_as(file, path))
            return [path.name, *names, *(file.name for file in drawn if b"matplotlib.org" in file.read_bytes())]
    return []
