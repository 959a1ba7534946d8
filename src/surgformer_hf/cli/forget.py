"""`surgformer forget`."""

from collections.abc import Sequence
from pathlib import Path

from ..cases.case import Case, Cases
from ..errors import MissingInputError
from ..project import Project, find_project
from ..project.forgetting import Traces
from . import command_parser, report_error

_EPILOG = """\
It lists and then removes the case's frames, features, results, pages and clips, and the scores
that include it. The recording and a person's labels are never touched.

example:
  surgformer forget 2024/case07"""


def main(argv: Sequence[str]) -> int:
    parser = command_parser("forget", _EPILOG)
    add = parser.add_argument
    add("cases", nargs="+", metavar="CASE", help="its name in the project, or its recording")
    add("--folders", type=Path, nargs="+", default=[], metavar="DIR", help="also search these, beyond the project")
    add("--cache-dir", type=Path, metavar="DIR", help="the cache that was used, if not the usual one")
    add("--dry-run", action="store_true", help="only list")
    arguments = parser.parse_args(argv)
    if missing := [folder for folder in arguments.folders if not folder.is_dir()]:
        raise MissingInputError("no such folder", missing[0])
    project = find_project()
    cases = project.find_cases() if project else Cases([])
    folders = [*(project.output_folders() if project else ()), *arguments.folders]
    cache_dir = arguments.cache_dir or (project.data.cache_dir if project else None)

    found = {
        case: Traces(case, folders, cache_dir) for case in (_case(name, cases, project) for name in arguments.cases)
    }
    for case, traces in found.items():
        if not (traces.paths or traces.models or case.files[0].exists()):
            raise MissingInputError("is no case, and nothing is stored under that name", case.name)
    for case, traces in found.items():
        print(f"{case.name}: {'these were computed from it' if traces.paths else 'nothing is stored'}")
        print("".join(f"  {path}\n" for path in traces.paths), end="", flush=True)
        for model in traces.models:
            print(f"The model in {model} was trained on it, and keeps what it learnt until you delete it.")
    if arguments.dry_run:
        return 0
    kept = [path for traces in found.values() for path in traces.remove() if path.exists()]
    for path in kept:
        report_error(f"{path}: was changed by someone, so it is left for you to delete")
    print("Removed. Take the recording and its labels away too, or the next run will compute from them again.")
    return 1 if kept else 0


def _case(name: str, cases: Cases, project: Project | None) -> Case:
    """Only its very name or file will do, as a loose match could be another patient's."""
    if name in cases:
        return cases[name]
    if (path := Path(name)).exists():
        same = (case for case in cases if any(file.exists() and file.samefile(path) for file in case.files))
        return next(same, Case(path.stem, (path,)))
    return Case(name, ((project.videos if project else Path()) / name,))  # Its recording may be gone already.
