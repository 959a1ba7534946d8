import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.support import FIXTURES


class Team:
    """A project in the current folder, as its users see it: through the commands and the files that they write."""

    def __init__(self, surgformer):
        self.surgformer = surgformer

    def run(self, *arguments):
        status, output, errors = self.surgformer(*arguments)
        assert status == 0, errors
        return output

    def status(self):
        return json.loads(self.run("status", "--json"))

    def cases(self):
        return {case["name"]: case for case in self.status()["cases"]}

    def states(self):
        return {name: case["state"] for name, case in self.cases().items()}

    def advice(self):
        return self.status()["next"]["advice"]

    def summary(self):
        """The rows after `predict`, which may have refused some cases."""
        self.surgformer("predict")
        text = Path("predicted/summary.csv").read_text(encoding="utf-8-sig")
        return {row["case"]: row for row in csv.DictReader(text.splitlines())}

    def durations(self, name, phases=("Access", "Repair", "Closure")):
        row = self.summary()[name]
        return [int(row[phase]) if row[phase] else None for phase in phases]

    def label(self, name, *rows):
        Path(f"labels/{name}.csv").write_text("start (s),end (s),phase\n" + "".join(f"{row}\n" for row in rows))

    def edit(self, file, old, new):
        text = Path(file).read_text()
        assert old in text
        Path(file).write_text(text.replace(old, new))

    def set(self, line):
        with Path("surgformer.yaml").open("a") as settings:
            settings.write(f"{line}\n")


@pytest.fixture
def team(tmp_path, monkeypatch, surgformer):
    """The project that release 0.3 stored, which its README describes. `status` has been run once."""
    copy = shutil.copytree(FIXTURES / "release-0.3", tmp_path / "release")
    monkeypatch.setenv("SURGFORMER_CACHE", str(copy / "cache"))
    monkeypatch.chdir(copy / "project")
    (team := Team(surgformer)).status()
    return team
