"""A study as HTML: the report that the app shows, and the page that holds it with its figures."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jinja2

from .prose import methods_paragraph, spot_check_progress
from .study import Study
from .table import durations_table

PAGE_NAME = "study.html"
STYLE_SHEET = Path(__file__).with_name("study.css")


def report_html(study: Study, addresses: Mapping[str, str], is_whole_page: bool = False) -> str:
    """`addresses` are those of its figures. The app has its own account of the spot checks."""
    table, blocks = durations_table(study), list[list[list[str]]]()
    for row in table.rows:
        if row[0]:
            blocks.append([])
        blocks[-1].append(row)
    has_progress = is_whole_page and study.counts["predicted"]
    return (
        _environment()
        .get_template("page.html.jinja" if is_whole_page else "report.html.jinja")
        .render(
            study=study,
            table=table,
            rows_by_phase=blocks,
            addresses=addresses,
            methods=methods_paragraph(study),
            progress={group.name: spot_check_progress(study, group) for group in study.groups if has_progress},
        )
    )


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
