"""Random ordinary things are done to a project. After each, `status`, the summary and the app's table must agree, and
each duration must be the expected one, or be absent with a reason.

What is expected comes from the test's own account of each operation, and from nothing that the product has noted.
"""

import csv
import itertools
import json
import logging
import os
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np
import pytest
import yaml

from surgformer_hf import Project
from surgformer_hf.review.archive_rows import archive_rows
from tests.support.operations import PHASES

COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])


@dataclass(eq=False)
class Operation:
    """
    Attributes:
        content: The bytes of its whole recording.
        paths: Where the recording lies, and its twins.
        lengths: The seconds in each of the first three phases, by its sheet if it has one.
        sheet: It is the one that was written for this operation, wherever the recording has gone since.
        fault: What is wrong with its sheet.
        phases_then: How many phases there were when it was labelled.
    """

    content: bytes
    paths: list[Path]
    lengths: list[int]
    sheet: Path | None = None
    fault: str | None = None
    phases_then: int = 0
    is_cut_off: bool = False
    is_on_drive: bool = False
    inherits: list[Path] = field(default_factory=list)
    """The sheets of the operations whose recording it overwrote."""


class Team:
    """Each of `ACTIONS` is a method."""

    ACTIONS = (
        *("add", "rename", "swap", "copy", "link", "hard_link", "replace", "cut_off", "restore", "move_to_drive"),
        *("unplug", "plug_in", "label", "edit", "mistype", "stop_early", "run_late", "confirm"),
        *("rename_phase", "add_phase", "train"),
    )

    def __init__(self, root, encoder, seed, surgformer):
        self.random, self.numbers, self.surgformer = np.random.default_rng(seed), itertools.count(), surgformer
        self.encoder, self.drive, self.is_plugged_in = str(encoder), root / "drive", True
        self.phases, self.renames, self.operations = list(PHASES), {}, []
        for folder in (self.drive, Path("videos"), Path("labels")):
            folder.mkdir()
        self.write_settings()
        for _ in range(3):
            self.label(self.add())
        self.add()

    def write_settings(self):
        settings = {"phases": self.phases, "encoder": self.encoder, "frame_interval": 2}
        if self.renames:
            settings["rename"] = [f"{old}={new}" for old, new in self.renames.items()]
        Path("surgformer.yaml").write_text(yaml.safe_dump(settings))

    def new_path(self):
        folder = Path("videos", self.random.choice(["", "2025"]))
        folder.mkdir(exist_ok=True)
        return folder / f"op{next(self.numbers)}.avi"

    def some(self, where=lambda operation: True):
        """An operation that lies whole in one file on this machine, or else a new one."""
        plain = [each for each in self.operations if len(each.paths) == 1 and not (each.is_on_drive or each.is_cut_off)]
        fitting = list(filter(where, plain))
        return fitting[self.random.integers(len(fitting))] if fitting else self.add()

    def add(self, path=None):
        path, lengths = path or self.new_path(), self.random.integers(8, 14, 3).tolist()
        ids = np.arange(3).repeat(lengths)
        noise = self.random.integers(-30, 30, (len(ids), 4, 4, 3)).repeat(8, 1).repeat(8, 2)
        with av.open(path, "w") as container:
            stream = container.add_stream("rawvideo", rate=1, width=32, height=32, pix_fmt="bgr24")
            for frame in (COLOURS[ids, None, None] + noise).astype(np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        self.operations.append(Operation(path.read_bytes(), [path], lengths))
        return self.operations[-1]

    def rename(self):
        operation = self.some(lambda each: not each.inherits)
        operation.paths = [operation.paths[0].rename(self.new_path())]

    def swap(self):
        one = self.some(lambda each: not each.inherits)
        other = self.some(lambda each: each is not one and not each.inherits)
        one.paths, other.paths = other.paths, one.paths
        for operation in (one, other):
            operation.paths[0].write_bytes(operation.content)

    def twin(self, make):
        operation = self.some()
        operation.paths.append(self.new_path())
        make(operation.paths[0].absolute(), operation.paths[1])

    def copy(self):
        self.twin(shutil.copy)

    def link(self):
        self.twin(os.symlink)

    def hard_link(self):
        self.twin(os.link)

    def replace(self):
        self.operations.remove(old := self.some())
        self.add(old.paths[0]).inherits = [*old.inherits, *filter(None, [old.sheet])]

    def cut_off(self):
        operation = self.some()
        operation.paths[0].write_bytes(operation.content[: len(operation.content) * 2 // 3])
        operation.is_cut_off = True

    def restore(self):
        for operation in self.operations:
            if operation.is_cut_off:
                operation.paths[0].write_bytes(operation.content)
                operation.is_cut_off = False

    def move_to_drive(self):
        self.plug_in()
        operation = self.some()
        operation.paths[0].symlink_to(operation.paths[0].rename(self.drive / f"{next(self.numbers)}.avi"))
        operation.is_on_drive = True

    def unplug(self):
        if self.is_plugged_in:
            self.drive.rename(self.drive.with_name("elsewhere"))
        self.is_plugged_in = False

    def plug_in(self):
        if not self.is_plugged_in:
            self.drive.with_name("elsewhere").rename(self.drive)
        self.is_plugged_in = True

    def sheet_for(self, path):
        return Path("labels", path.relative_to("videos")).with_suffix(".csv")

    def label(self, operation=None):
        operation = operation or self.some(lambda each: not (each.sheet or self.sheet_for(each.paths[0]).exists()))
        operation.sheet, operation.phases_then = self.sheet_for(operation.paths[0]), len(self.phases)
        self.write_sheet(operation)
        return operation

    def labelled(self):
        """One whose sheet can be edited without doubt about whom the edit is for."""
        operation = self.some(lambda each: each.sheet and each.sheet == self.sheet_for(each.paths[0]))
        if operation.sheet is None:
            self.label(operation)
            self.check()
        return operation

    def write_sheet(self, operation, fault=None):
        ends, names, operation.fault = np.cumsum(operation.lengths).tolist(), self.phases[:3], fault
        starts = [0, *ends]
        if fault == "mistyped":
            names[1] += "zz"
        elif fault == "stops early":
            names.pop()
        elif fault == "runs late":
            ends[-1] += 100
        operation.sheet.parent.mkdir(exist_ok=True)
        rows = "".join(f"{start},{end},{name}\n" for start, end, name in zip(starts, ends, names, strict=False))
        operation.sheet.write_text(f"start (s),end (s),phase\n{rows}")

    def edit(self):
        operation = self.labelled()
        operation.lengths[0] += 1
        operation.lengths[1] -= 1
        self.write_sheet(operation)

    def mistype(self):
        self.write_sheet(self.labelled(), "mistyped")

    def stop_early(self):
        self.write_sheet(self.labelled(), "stops early")

    def run_late(self):
        self.write_sheet(self.labelled(), "runs late")

    def confirm(self):
        """A person says that the added phases do not occur, in the cases that ask just that."""
        self.surgformer("confirm", "--all", "phases")
        for operation in self.operations:
            if operation.sheet and self.is_sound(operation) and not operation.fault:
                operation.phases_then = len(self.phases)

    def rename_phase(self):
        index = self.random.integers(3)
        old, self.phases[index] = self.phases[index], f"Step{next(self.numbers)}x"
        self.renames = {name: self.phases[index] if new == old else new for name, new in self.renames.items()}
        self.renames[old] = self.phases[index]
        self.write_settings()

    def add_phase(self):
        self.phases.append(f"Extra{next(self.numbers)}x")
        self.write_settings()

    def train(self):
        """It may refuse while a labelled case has a problem, and then the model stays."""
        status, _, errors = self.surgformer("train")
        assert status == 0 or any(each.inherits or each.fault or not self.is_sound(each) for each in self.operations), (
            errors
        )

    def is_sound(self, operation):
        """Whether its recording is all there, under no name that a sheet of a lost recording has."""
        lost = {sheet for each in self.operations for sheet in each.inherits}
        lost |= {each.sheet for each in self.operations if self.is_unreadable(each) and each is not operation}
        return not self.is_unreadable(operation) and lost.isdisjoint(map(self.sheet_for, operation.paths))

    def is_unreadable(self, operation):
        return operation.is_cut_off or (operation.is_on_drive and not self.is_plugged_in)

    def check(self):
        time.sleep(0.03)  # Nothing is remembered of a file that was changed within the last tick.
        self.surgformer("predict")
        status = {case["name"]: case for case in json.loads(self.surgformer("status", "--json")[1])["cases"]}
        summary = {row["case"]: row for row in csv.DictReader(Path("predicted/summary.csv").read_text().splitlines())}
        table = {row.name: row for row in archive_rows(Project().records())}
        assert status.keys() == summary.keys() == table.keys()
        assert len(status) == len(self.operations)

        for operation in self.operations:
            names = (path.relative_to("videos").with_suffix("").as_posix() for path in operation.paths)
            [name] = (name for name in names if name in status)
            row, state = summary[name], status[name]["state"]
            durations = [int(row[phase]) if row[phase] else None for phase in self.phases]
            assert state == row["state"] == table[name].state
            assert durations == list(table[name].durations or [None] * len(self.phases))
            if durations == [None] * len(self.phases):
                assert status[name]["remark"]
                assert row["problem"] or row["flags"]
            self.check_figures(operation, state, durations, row)

    def check_figures(self, operation, state, durations, row):
        absent = [None] * len(self.phases)
        has_fault = self.is_unreadable(operation) or operation.fault in ("mistyped", "runs late")
        is_taken_for_another = not self.is_sound(operation) and state == "problem"
        if has_fault or is_taken_for_another:
            assert durations == absent
        elif operation.sheet and not operation.fault:
            known = [*operation.lengths, *[0] * (operation.phases_then - 3)]
            assert (state, durations) == ("checked", known + [None] * (len(self.phases) - len(known)))
        else:
            assert state == ("in progress" if operation.sheet else "predicted")
            if row["unfamiliar"] == "true":
                assert durations == absent
                return
            predicted = self.prediction_of(operation)
            if operation.sheet:
                predicted[: sum(operation.lengths[:2])] = np.repeat(self.phases[:2], operation.lengths[:2]).tolist()
            assert durations[:3] == [predicted.count(phase) for phase in self.phases[:3]]
            assert all(
                seconds in (None, predicted.count(phase)) for phase, seconds in zip(self.phases, durations, strict=True)
            )

    def prediction_of(self, operation):
        """Each second's phase, by the model run on a copy outside the project."""
        (copy := self.drive.with_name("alone.avi")).write_bytes(operation.content)
        output = self.drive.with_name(f"alone{next(self.numbers)}")
        [timeline] = (
            Project(None).predict(videos=[copy], model="model", output=output, smooth=True, formats=[]).values()
        )
        return [self.renames.get(name, name) for name in np.array(timeline.phase_names)[timeline.phase_ids].tolist()]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_every_figure_is_right_or_absent_with_a_reason(tmp_path, encoder, monkeypatch, surgformer, seed):
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "cache"))
    (tmp_path / "ours").mkdir()
    monkeypatch.chdir(tmp_path / "ours")
    team = Team(tmp_path, encoder, seed, surgformer)
    team.train()
    team.check()
    for action in team.random.permutation(Team.ACTIONS * (2 if seed else 1)):
        logging.getLogger(__name__).warning(action)  # A failure then shows what led to it.
        getattr(team, action)()
        team.check()
