"""Print pip constraints that hold each dependency, and those of the extras, at the lowest version that is declared."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
for requirement in sorted({*project["dependencies"], *(name for names in extras for name in names)}):
    if not (bound := re.match(r"([\w.-]+)>=([\d.]+)", requirement)):
        raise SystemExit(f"pyproject.toml: {requirement} has no lower bound")
    print(f"{bound[1]}=={bound[2]}")
