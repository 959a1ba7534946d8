"""Saving a report in every format, with its figures."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from ...evaluation.protocols import PROTOCOLS
from ...evaluation.report import FORMAT_VERSION
from ...migrations.result_files import is_as_old_as
from ...storage.files import holds, read_versioned_json, write_json, write_text
from ...storage.output_folder import OutputFolder
from ..latex import FIT_TO_PAGE, PREAMBLE, latex
from ..tables import Table, markdown
from .cells import Scores
from .drawings import Drawings
from .score_tables import report_tables

TABLE_NAMES = ("scores.json", "scores.md", "scores.tex")

_OWNER = "score"


def write_scores(draft: Path, report: Scores, tables: Sequence[Table], drawings: Drawings) -> None:
    write_json(draft / "scores.json", report)
    write_text(draft / "scores.md", markdown(tables))
    write_text(draft / "scores.tex", latex(tables))
    for name, draw in drawings.items():
        draw(draft / name)


def save_scores(path: Path, report: Scores, tables: Sequence[Table], drawings: Drawings) -> None:
    """`write_scores` into a user's folder, in place of all that an earlier `score` left there."""
    names = [*TABLE_NAMES, *drawings]
    with OutputFolder(path) as folder:
        if folder.owner_of("scores.json") is None:
            folder.adopt(_unchanged_from_before_the_ledger(path), _OWNER)
        folder.check(names, _OWNER)
        with folder.writing(_OWNER) as draft:
            write_scores(draft, report, tables, drawings)
        folder.remove(set(folder.names(_OWNER)) - set(names), _OWNER)


def _unchanged_from_before_the_ledger(folder: Path) -> list[str]:
    """The tables are made again from the JSON, and where they agree with it, each vouches for the other."""
    path = folder / "scores.json"
    with suppress(OSError, ValueError, LookupError, TypeError):  # Then it is no report of ours.
        report: dict[str, Any] = read_versioned_json(path, FORMAT_VERSION)
        choices = [report_tables(report, *flags) for flags in product(PROTOCOLS, (False, True))]
        names = [
            name
            for name, render in (("scores.md", markdown), ("scores.tex", _latex_before_the_ledger))
            if any(holds(folder / name, render(tables)) for tables in choices)
        ]
        if names and holds(path, json.dumps(report, indent=2, ensure_ascii=False) + "\n"):
            pictures = (
                file for name in ("confusion", "ribbons", "ribbons-[0-9]*") for file in folder.glob(f"{name}.*")
            )
            drawn = (file for file in pictures if file.suffix in (".png", ".svg") and is_as_old_as(file, path))
            return [path.name, *names, *(file.name for file in drawn if b"matplotlib.org" in file.read_bytes())]
    return []


def _latex_before_the_ledger(tables: Sequence[Table]) -> str:
    text = latex(tables).replace(PREAMBLE, "% Needs \\usepackage{booktabs}.\n").replace("$-$", "-")
    return text.replace(FIT_TO_PAGE, "").replace("\\end{tabular}}", "\\end{tabular}")
