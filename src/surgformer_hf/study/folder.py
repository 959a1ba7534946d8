"""Writing a study into its folder, in place of the last one."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from ..results.latex import latex
from ..storage.files import write_json, write_text
from ..storage.output_folder import OutputFolder
from .figures import figures_of
from .page import report_html
from .prose import methods_paragraph
from .study import Study
from .table import durations_csv, durations_table

PAGE_NAME, JSON_NAME = "study.html", "study.json"

_OWNER = "study"


def save_study(study: Study, path: Path) -> dict[str, Any]:
    """Return what `study.json` holds."""
    content, figures = study.to_json() | {"methods": methods_paragraph(study)}, figures_of(study)
    pictures = {f"{name}.{suffix}": draw for name, draw in figures.items() for suffix in ("png", "pdf")}
    texts = {"durations.csv": durations_csv(study), "durations.tex": latex([durations_table(study)])}
    names = [PAGE_NAME, JSON_NAME, *texts, *pictures]
    with OutputFolder(path) as folder:
        folder.check(names, _OWNER)
        with folder.writing(_OWNER) as draft:
            for name, draw in pictures.items():
                draw(study, draft / name)
            addresses = {name: _data_address(draft / f"{name}.png") for name in figures}
            for name, text in (texts | {PAGE_NAME: report_html(study, addresses, is_whole_page=True)}).items():
                write_text(draft / name, text)
            write_json(draft / JSON_NAME, content)
        folder.remove(set(folder.names(_OWNER)) - set(names), _OWNER)
    return content


def _data_address(picture: Path) -> str:
    return f"data:image/png;base64,{b64encode(picture.read_bytes()).decode()}"
