"""Go round a project's loop with the installed commands, as a team would, on whichever system this is.

use_project.py loop FOLDER             make a project there, label it in the app, and use every step
use_project.py reopen FOLDER OTHER     another system's project needs no work here, and agrees with ours in FOLDER
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from safetensors.numpy import load_file, save_file

from surgformer_hf.cases.synthetic import write_video

PROJECT = "équipe 手术 2025"
PHASES = ("Access", "Réparation", "缝合")
COLOURS = np.array([[200, 40, 40], [200, 130, 60], [150, 40, 130]])
LABELLED = {"op 1": (12, 20, 12), "opération 2": (16, 16, 10), "2025/手术 3": (10, 24, 14)}
UNLABELLED = {"op 4": (14, 18, 12), "病例 5": (12, 22, 10)}
SECONDS_FOR_A_STEP = 900

COMMAND = [sys.executable, "-m", "surgformer_hf"]


def surgformer(*arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    print("$ surgformer", *arguments, flush=True)
    run = subprocess.run([*COMMAND, *arguments], input="", capture_output=True, encoding="utf-8", check=False)
    assert run.returncode == status, f"It ended with {run.returncode}:\n{run.stdout}{run.stderr}"
    return run


def draw_recordings(videos: Path) -> None:
    for seed, (name, lengths) in enumerate((LABELLED | UNLABELLED).items()):
        ids = np.arange(len(PHASES)).repeat(lengths)
        noise = np.random.default_rng(seed).integers(-20, 20, (len(ids), 8, 8, 3)).repeat(8, 1).repeat(8, 2)
        write_video(videos / f"{name}.mp4", (COLOURS[ids, None, None] + noise).astype(np.uint8), fps=1)


def save_encoder(folder: Path) -> None:
    """Save a tiny one whose weights NumPy draws, since torch draws others in each release."""
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"image_size": 32, "patch_size": 8, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained(folder)
    random, weights = np.random.default_rng(0), load_file(folder / "model.safetensors")
    for name in sorted(weights):
        if weights[name].ndim > 1:
            weights[name] = random.normal(0, 0.1, weights[name].shape).astype(np.float32)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))


class App:
    """The requests that the app's pages make."""

    def __init__(self, address: str) -> None:
        self._address, self._opener = address, build_opener(ProxyHandler({}))

    def ask(self, path: str, method: str = "GET", body: object = None) -> Any:
        request = Request(self._address + path, json.dumps(body).encode() if body else None, method=method)
        with self._opener.open(request, timeout=SECONDS_FOR_A_STEP) as response:
            return json.load(response)

    def label(self, name: str, lengths: tuple[int, ...]) -> None:
        """Start each phase, play to its end, and mark the case as checked."""
        edits = []
        for phase, length, end in zip(PHASES, lengths, accumulate(lengths), strict=True):
            edits.append({"type": "StartPhase", "second": end - length, "phase": phase})
            edits.append({"type": "Watch", "second": end - length, "end": end})
        self.edit(name, *edits, {"type": "MarkChecked", "second": 0})

    def edit(self, name: str, *edits: dict[str, Any]) -> None:
        [case] = (row["id"] for row in self.ask("archive")["rows"] if row["name"] == name)
        opened = self.ask(f"cases/{case}/")
        change = {"labels": opened["labels"]["labelling"], "revision": opened["stored"]["revision"], "edits": edits}
        answer = self.ask(f"cases/{case}/labels", "PUT", change)
        assert "unsaved" not in answer, answer["unsaved"]

    def run_step(self, step: str) -> None:
        print(f"The app's step: {step}", flush=True)
        job, deadline = self.ask(f"loop/{step}", "POST")[step], time.monotonic() + SECONDS_FOR_A_STEP
        while job["state"] in ("waiting", "running") and time.monotonic() < deadline:
            time.sleep(1)
            job = self.ask("loop")[step]
        assert job["state"] == "done", job
        assert not [line for kind, line in job["lines"] if kind == "failed"], job


@contextmanager
def running_app() -> Iterator[App]:
    command = [*COMMAND, "review", "--no-browser", "--port=0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield App(server.stdout.readline().strip())
        finally:
            server.terminate()


def durations(results: Path) -> dict[str, tuple[int, ...]]:
    with (results / "summary.csv").open(encoding="utf-8-sig") as summary:
        return {row["case"]: tuple(int(row[phase]) for phase in PHASES) for row in csv.DictReader(summary)}


def phases_by_second(results: Path) -> dict[str, list[str]]:
    tables = {name: (results / f"{name}.csv").read_text(encoding="utf-8-sig") for name in LABELLED | UNLABELLED}
    return {name: [row["phase"] for row in csv.DictReader(table.splitlines())] for name, table in tables.items()}


def contents(*folders: str) -> dict[Path, bytes]:
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.suffix != ".lock"}


def predict_with_a_result_held_open() -> None:
    """Windows lets nobody replace a file that Python has open, just as with one that Excel has."""
    held, other = (Path("predicted", f"{name}.csv") for name in UNLABELLED)
    before = contents("predicted")
    with held.open("rb"):
        errors = surgformer("predict", "--delay=0", status=1).stderr
    assert f"{held}: is open in another program" in errors, errors
    assert all(path.read_bytes() == before[path] for path in held.parent.glob(f"{held.stem}.*"))
    assert other.read_bytes() != before[other]
    surgformer("predict")
    assert (held.read_bytes(), other.read_bytes()) == (before[held], before[other])


def loop(folder: Path) -> None:
    os.chdir(folder)
    save_encoder(Path(PROJECT, "encoder"))
    assert PROJECT in surgformer("init", PROJECT, "--phases", *PHASES, f"--encoder={Path(PROJECT, 'encoder')}").stdout
    os.chdir(PROJECT)
    draw_recordings(Path("videos"))
    with Path("surgformer.yaml").open("a", encoding="utf-8") as settings:
        settings.write("frame_interval: 2\n")
    rows = [f"{name},{'AB'[number % 2]}\n" for number, name in enumerate(LABELLED | UNLABELLED)]
    Path("cases.csv").write_text("case,surgeon\n" + "".join(rows), encoding="utf-8-sig")

    with running_app() as app:
        for name, lengths in LABELLED.items():
            app.label(name, lengths)
        for name in LABELLED | UNLABELLED:  # In such drawings, nothing but a person can tell what is the body.
            app.edit(name, {"type": "MarkLookedThrough", "second": 0})
        for step in ("train", "predict", "check"):
            app.run_step(step)
    found = durations(Path("predicted"))
    assert {name: found[name] for name in LABELLED} == LABELLED, found
    assert all(np.allclose(found[name], lengths, atol=2) for name, lengths in UNLABELLED.items()), found

    for backend in ("torch", "openvino"):
        output = Path("..", f"on {backend}")
        surgformer("predict", f"--backend={backend}", f"--output={output}", f"--cache-dir={output} cache")
        assert phases_by_second(output) == phases_by_second(Path("predicted")), backend
    if sys.platform == "win32":
        predict_with_a_result_held_open()

    study = json.loads(surgformer("study", "--by=surgeon", "--json").stdout)
    assert {row["group"] for row in study["durations"]} >= {"A", "B"} and Path("study/study.html").is_file()
    surgformer("clips", f"--phase={PHASES[2]}")
    assert len(list(Path("clips").rglob("*.mp4"))) == len(LABELLED | UNLABELLED)

    shutil.copytree(Path(), Path("..", "as it was"))
    forgotten = next(reversed(UNLABELLED))
    surgformer("forget", forgotten)
    assert len(list(Path("clips").rglob("*.mp4"))) == len(LABELLED | UNLABELLED) - 1
    for path, content in contents("predicted", "clips", "study").items():
        assert forgotten not in str(path) and forgotten.encode() not in content, path


def reopen(folder: Path, other: Path) -> None:
    ours, theirs = folder / "as it was", folder / "from another system"
    os.chdir(shutil.copytree(other / "as it was", theirs))
    before = contents("model", "check", "predicted", "labels", "clips")
    status = json.loads(surgformer("status", "--json").stdout)
    assert {case["name"]: case["state"] for case in status["cases"]} == (
        dict.fromkeys(LABELLED, "checked") | dict.fromkeys(UNLABELLED, "predicted")
    )
    assert status["next"]["name"] == "label", status["next"]  # Any stale model, check or result would come first.
    surgformer("predict")
    surgformer("clips", f"--phase={PHASES[2]}")
    assert contents("model", "check", "predicted", "labels", "clips") == before
    assert not list(Path(os.environ["SURGFORMER_CACHE"]).glob("features/*/*")), "Something was encoded again."
    assert phases_by_second(theirs / "predicted") == phases_by_second(ours / "predicted")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    action, *folders = sys.argv[1], *(Path(name).absolute() for name in sys.argv[2:])
    folders[0].mkdir(parents=True, exist_ok=True)
    os.environ |= {"SURGFORMER_CACHE": str(folders[0] / f"cache of {action}"), "HF_HUB_OFFLINE": "1"}
    {"loop": loop, "reopen": reopen}[action](*folders)
    print("That worked.")
