"""Label, train, predict and check, all from the app. A program gives the answers, about drawn recordings."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from surgformer_hf.project import Project
from surgformer_hf.review import loop
from surgformer_hf.storage.ledger import checksum
from tests.support.operations import PHASES, write_operation
from tests.support.review import answer_all, press, rows_of, saved, serving

LENGTHS = {"op1": (8, 14, 8), "op2": (10, 14, 8), "op3": (12, 12, 10), "op4": (6, 18, 8)}
_PATIENCE_SECONDS = 300


@pytest.fixture
def project(tmp_path, encoder, monkeypatch):
    """With three recordings and their labels."""
    folder = tmp_path / "ours"
    for seed, name in enumerate(list(LENGTHS)[:3]):
        write_operation(folder, name, seed, LENGTHS[name])
    Project.create(folder, phases=PHASES, encoder=encoder)
    with (folder / "surgformer.yaml").open("a") as settings:
        settings.write("frame_interval: 2\n")
    monkeypatch.chdir(folder)
    return Project(folder)


def until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return outcome


def ended(client, step):
    def job():
        found = client.get("loop").json()[step]
        return found["state"] in ("done", "failed", "cancelled") and found

    return until(job)


def is_encoding(client):
    return any("op4" in task["description"] for task in client.get("loop").json()["train"]["tasks"])


def contents(folder):
    return {path.name: checksum(path) for path in folder.iterdir() if path.is_file()}


@pytest.mark.slow
def test_from_recordings_without_labels_to_a_predicted_and_checked_archive(project, page, tmp_path):
    for table in project.labels.iterdir():
        table.unlink()

    def step(name):
        return page.get_by_role("group", name=name, exact=True)

    def run(name):
        expect(step(name).locator(".primary")).to_have_text(name)
        step(name).get_by_role("button", name=name).click()
        expect(step(name)).to_have_attribute("data-state", "running")

    def wait_for(name, text):
        expect(step(name)).not_to_have_attribute("data-state", "running", timeout=1000 * _PATIENCE_SECONDS)
        expect(step(name)).to_contain_text(text)

    with serving("--port", 0) as client:
        page.goto(client.address)
        expect(step("Train").get_by_role("button", name="Train")).to_be_disabled()
        for done in range(3):
            expect(step("Label")).to_contain_text(f"{done} of 3 cases checked")
            name = page.locator("#suggestions a").first.inner_text()
            step("Label").get_by_role("button", name="Next case").click()
            access, repair, _ = LENGTHS[name]
            answer_all(page, lambda second, a=access, r=repair: (second >= a) + (second >= a + r))
            press(page, "Enter")
            expect(page.locator("#ending h2")).to_have_text("Checked")
            saved(page, project.labels / f"{name}.csv")
            page.get_by_role("button", name="Cases").click()

        run("Train")
        write_operation(tmp_path, "op4", 4, LENGTHS["op4"])
        (tmp_path / "videos" / "op4.mp4").rename(project.videos / "op4.mp4")
        expect(page.locator("tbody a").first).to_have_text("op4")
        wait_for("Train", "The model is up to date")
        run("Predict")
        wait_for("Predict", "All cases are predicted")
        expect(page.locator("tbody .state")).to_have_text(["predicted", "checked", "checked", "checked"])
        expect(page.locator("#suggestions li")).to_contain_text(["op4"])
        row = rows_of(client)["op4"]
        assert row["durations"] == pytest.approx(LENGTHS["op4"], abs=2)
        assert client.get(f"cases/{row['id']}/").json()["labels"]["advice"]["hasModel"]

        run("Test")
        wait_for("Test", "right on unseen cases")
        step("Test").get_by_role("button", name="Result").click()
        accuracy = json.loads((project.check_dir / "scores.json").read_bytes())["strict"]["accuracy"]
        expect(page.locator("#verdict b").first).to_have_text(f"{accuracy:.0f}%")
        expect(page.locator("#verdict img").first).not_to_have_js_property("naturalWidth", 0)


@pytest.mark.slow
def test_a_step_that_fails_says_why_and_drops_those_that_wait(project):
    (project.labels / "op2.csv").write_text("start (s),end (s),phase\n0,32,Lunch\n")
    with serving("--port", 0) as client:
        client.post("loop/train")
        assert client.post("loop/predict").json()["predict"]["state"] == "waiting"
        job = ended(client, "train")
        assert job["state"] == "failed"
        assert "op2.csv" in job["error"]
        assert "Lunch" in job["error"]
        assert ended(client, "predict")["state"] == "cancelled"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_cancelling_or_killing_in_mid_training_loses_no_label_and_leaves_the_old_model_whole(project):
    project.train_model()
    model = contents(project.model_dir)
    write_operation(project.folder, "op4", 4, (2000, 2000, 2000))  # Its encoding lasts long enough to be cut short.
    command = [sys.executable, "-m", "surgformer_hf", "review", "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as app:
        try:
            with httpx.Client(base_url=app.stdout.readline().strip(), trust_env=False, timeout=60) as client:
                address = f"cases/{rows_of(client)['op1']['id']}"
                client.post(
                    f"{address}/take-over",
                    json={"revision": client.get(f"{address}/labels").json()["stored"]["revision"]},
                )
                client.post("loop/train")
                until(lambda: is_encoding(client))
                client.delete("loop")
                assert ended(client, "train")["state"] == "cancelled"
                assert contents(project.model_dir) == model

                client.post("loop/train")
                until(lambda: is_encoding(client))
                spans = [[0, 9, "Access", "set"], [9, 30, "Repair", "set"]]
                edit = {
                    "labels": {"stretches": spans},
                    "editor": "tab",
                    "revision": client.get(f"{address}/labels").json()["stored"]["revision"],
                }
                client.put(f"{address}/labels", json=edit).raise_for_status()
        finally:
            os.kill(app.pid, signal.SIGKILL)
        app.communicate(timeout=60)  # The training shares the app's standard error, so this waits for it to stop too.

    assert contents(project.model_dir) == model
    with serving("--port", 0) as client:
        assert rows_of(client)["op1"]["ribbon"] == [[0, 9, 0], [9, 30, 1]]
        assert "2 cases were labelled" in client.get("archive").json()["project"]["whyRetrain"]


@pytest.fixture
def stand_in(monkeypatch):
    """Has every step run that Python in the real worker, in place of its work. It finds `project` and `progress`."""
    popen = subprocess.Popen

    def use(work, before=""):
        script = (
            f"import os, sys, time\n{before}\nfrom surgformer_hf import progress\n"
            "from surgformer_hf.review import loop_worker\n"
            f"def work(project, **settings):\n    {work}\n"
            "loop_worker.STEPS.update(dict.fromkeys(loop_worker.STEPS, work))\n"
            "sys.exit(loop_worker.main(*sys.argv[1:]))"
        )

        def start(command, **pipes):
            is_worker = any(str(part).endswith("loop_worker") for part in command)
            return popen([sys.executable, "-c", script, *command[4:]] if is_worker else command, **pipes)

        monkeypatch.setattr(loop.subprocess, "Popen", start)

    return use


def finished(steps, step):
    return until(lambda: (job := steps.describe()[step])["state"] in ("done", "failed", "cancelled") and job)


# Windows serves one call at a time on a pipe, and a library that loads asks about descriptor 0.
_AS_ON_WINDOWS = """
import threading
reading, read = threading.Event(), os.read
def noted_read(descriptor, size):
    noted_read.pipe = os.fstat(descriptor)
    reading.set()
    return read(descriptor, size)
os.read = noted_read
def load_a_library():
    assert reading.wait(60)
    if os.path.samestat(os.fstat(0), noted_read.pipe):
        raise ValueError("The library would wait for the read, for ever")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="stands in for Windows")
def test_a_step_can_load_a_library_while_it_listens_for_the_app(project, stand_in):
    stand_in("load_a_library()", _AS_ON_WINDOWS)
    with closing(loop.Loop(project)) as steps:
        steps.start("train")
        assert (finished(steps, "train")["error"], steps.describe()["train"]["state"]) == (None, "done")


def test_a_double_click_starts_a_step_and_cancel_stops_only_its_own(project, stand_in, page):
    stand_in("[time.sleep(0.1) for _ in range(3000)]")
    with serving("--port", 0) as client:
        page.goto(client.address)
        train, test = page.locator("#train-step"), page.locator("#check-step")
        button = train.get_by_role("button", name="Train")
        expect(button).to_be_enabled()
        box = button.bounding_box()
        for clicks in (1, 2):
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, click_count=clicks)
            expect(train).not_to_have_attribute("data-state", "idle")
        test.locator(".act").click()
        expect(test).to_have_attribute("data-state", "waiting")
        assert client.get("loop").json()["train"]["state"] == "running"
        expect(train).to_contain_text("0%")

        test.get_by_role("button", name="Cancel").click()
        expect(test).to_have_attribute("data-state", "cancelled")
        assert client.get("loop").json()["train"]["state"] == "running"
        page.route("**/loop", lambda route: route.abort())  # As when the app is killed.
        expect(train).not_to_have_attribute("data-state", "running", timeout=10_000)
        page.unroute("**/loop")


def test_cancelling_a_waiting_step_leaves_the_running_one(project, stand_in):
    stand_in("[time.sleep(0.1) for _ in range(3000)]")
    with serving("--port", 0) as client:
        for step in ("train", "predict", "check"):
            client.post(f"loop/{step}")
        states = {step: job["state"] for step, job in client.delete("loop/check").json().items()}
        assert states == {"train": "running", "predict": "waiting", "check": "cancelled"}
        client.delete("loop/train")
        assert ended(client, "predict")["state"] == "cancelled"


def test_an_error_names_no_flag_and_goes_once_the_project_changes(project, stand_in):
    before = "from surgformer_hf.errors import setting_name"
    stand_in("""raise ValueError(f"give {setting_name('label_fps')}, and run `surgformer train`")""", before)
    with closing(loop.Loop(project)) as steps:
        steps.start("train")
        error = finished(steps, "train")["error"]
        (project.labels / "op2.csv").write_text("start (s),end (s),phase\n0,32,Repair\n")
        assert steps.describe() == {}
        assert error == "give label_fps in surgformer.yaml, and press Train"


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_killed_step_ends_though_a_process_of_its_own_lives_on(project, stand_in):
    wait_for_the_test = f"[time.sleep(0.1) for _ in range(3000) if not os.path.exists({str(project.folder / 'end')!r})]"
    stand_in(f"os.kill(os.getpid(), 9) if os.fork() else ({wait_for_the_test}, os._exit(0))")
    with closing(loop.Loop(project)) as steps:
        steps.start("train")
        began = time.monotonic()
        assert "ended from outside" in finished(steps, "train")["error"]
        (project.folder / "end").touch()
        assert time.monotonic() - began < 200


def test_each_stage_of_a_step_shows_its_own_share_and_a_step_can_take_some_recordings(project, stand_in):
    stand_in(
        "with progress.task('Encoding', 1) as advance: advance(1)\n"
        "    with progress.task(f'Choosing for {settings}', 4) as advance, progress.task('A fold', 2) as inner:\n"
        "        advance(1), inner(1), [time.sleep(0.1) for _ in range(3000)]"
    )
    with closing(loop.Loop(project)) as steps:
        steps.start("predict", [Path("a.mp4")])
        job = until(lambda: (job := steps.describe()["predict"])["tasks"][1:] and job["share"] and job)
        assert (job["stage"], job["share"], steps.is_busy) == ("Choosing for {'videos': ('a.mp4',)}", 0.25, True)
