"""Writing a study into its folder, in place of the last one."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from ..results.latex import latex
from ..storage.files import write_json, write_text
from ..storage.output_folder import OutputFolder
from .figures import save_figure
from .page import PAGE_NAME, report_html
from .prose import methods_paragraph
from .study import Study
from .table import durations_csv, durations_table

_JSON_NAME = "study.json"
_OWNER = "study"


def save_study(study: Study, path: Path) -> dict[str, Any]:
    """Return what `study.json` holds."""
    content = study.to_json() | {"methods": methods_paragraph(study)}
    pictures = [f"{name}.{suffix}" for name in study.figures for suffix in ("png", "pdf")]
    texts = {"durations.csv": durations_csv(study), "durations.tex": latex([durations_table(study)])}
    names = [PAGE_NAME, _JSON_NAME, *texts, *pictures]
    with OutputFolder(path) as folder:
        folder.check(names, _OWNER)
        with folder.writing(_OWNER) as draft:
            for name in pictures:
                save_figure(study, draft / name)
            addresses = {name: _data_address(draft / f"{name}.png") for name in study.figures}
            for name, text in (texts | {PAGE_NAME: report_html(study, addresses, is_whole_page=True)}).items():
                write_text(draft / name, text)
            write_json(draft / _JSON_NAME, content)
        folder.remove(set(folder.names(_OWNER)) - set(names), _OWNER)
    return content


def _data_address(picture: Path) -> str:
    return f"data:image/png;base64,{b64encode(picture.read_bytes()).decode()}"
