"""Driving the review app and the stand-alone page in a real browser."""

import io
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.cli.review import COMMAND, open_server
from surgformer_hf.results.exports import prediction_csv
from surgformer_hf.storage.files import digest, write_text
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction, StoredRecording
from surgformer_hf.timeline import Timeline
from tests.support.recordings import X264, draw, encode, read_time_ms

PHASES = ("Access", "Repair", "Closure")
SIZE = (128, 72)

_CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_QUIET += ["--disable-component-update", "--disable-sync"]

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg on the PATH")
expect.set_options(timeout=30_000)


@cache
def _launch_chromium(config):
    """Each folder of tests imports the fixtures anew, and all of them share this one browser."""
    playwright = sync_playwright().start()
    config.add_cleanup(playwright.stop)
    return playwright.chromium.launch(executable_path=_CHROMIUM, args=_QUIET)


@pytest.fixture(scope="module")
def browser(request):
    if not _CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    return _launch_chromium(request.config)


@pytest.fixture(scope="module")
def tab(browser):
    """A new tab costs a process, so a module's tests share one."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.errors = []
    context.on("weberror", lambda event: context.errors.append(event.error))
    context.on("dialog", lambda dialog: dialog.accept())
    yield context.new_page()
    context.close()


@pytest.fixture
def page(tab):
    """A test fails if the script throws."""
    yield tab
    for other in tab.context.pages[1:]:
        other.close()
    tab.goto("about:blank")
    errors, tab.context.errors = tab.context.errors, []
    assert not errors


@contextmanager
def serving(*arguments):
    with open_server(COMMAND.parse("review", "", [*map(str, arguments), "--no-browser"])) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            with httpx.Client(base_url=server.address, trust_env=False, timeout=60) as client:
                client.address = server.address
                yield client
        finally:
            server.stop()
            thread.join()


@pytest.fixture
def app(tmp_path):
    """Starts the app on `videos` and `labels`, stopping any that it started before, and returns a client."""
    with ExitStack() as running:

        def start(*arguments, phases=PHASES, port=0):
            running.close()
            flags = ["--labels", tmp_path / "labels", "--port", port, *(["--phases", *phases] if phases else [])]
            return running.enter_context(serving(tmp_path / "videos", *flags, *arguments))

        start.stop = running.close
        yield start


@contextmanager
def sized(page, width, height):
    before = page.viewport_size
    page.set_viewport_size({"width": width, "height": height})
    try:
        yield
    finally:
        page.set_viewport_size(before)


def rows_of(client):
    while True:
        rows = client.get("archive").json()["rows"]
        if not any(row["isPending"] for row in rows):
            return {row["name"]: row for row in rows}


def stamped(path, seconds, options=X264, **settings):
    """A recording whose frames show their own time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return encode(path, seconds, options, **{"size": SIZE, "fps": 5} | settings)


def plain_video(path, seconds=40, first_stamp=0):
    """Needs no ffmpeg command. Another `first_stamp` makes it another recording."""
    write_video(path, draw(range(first_stamp, first_stamp + 1000 * seconds, 1000), SIZE), fps=1)
    return path


def predicted(runs, unsure=(), phases=PHASES):
    """From (phase id, seconds) pairs. It is 98% sure, and 50% in the `unsure` (start, end) stretches."""
    phase_ids = np.repeat(*np.array(runs).T)
    confidence = np.full((len(phase_ids), 1), 0.98)
    for start, end in unsure:
        confidence[start:end] = 0.5
    own = np.eye(len(phases))[phase_ids]
    probabilities = own * confidence + np.roll(own, 1, axis=1) * (1 - confidence)
    return Timeline(phase_ids, tuple(phases), probabilities=probabilities.astype(np.float32))


def stored_of(files, timeline, **further):
    return StoredPrediction.of(timeline, StoredModel("model"), source=StoredRecording.of(files), **further)


def write_result(stem, files, timeline, **further):
    write_text(stem.with_name(f"{stem.name}.csv"), prediction_csv(timeline))
    stored_of(files, timeline, **further).write(stem.with_name(f"{stem.name}.json"))


def open_case(page, client, name, mode="timeline"):
    """With no `mode`, the screen chooses between the questions and the timeline."""
    page.goto("about:blank")  # A change of only the address's fragment would not load the page.
    page.goto(f"{client.address}?case={digest(name)}{f'#{mode}' if mode else ''}")
    page.wait_for_selector("body[data-scanned]")
    return page


class Tab:
    """What a page does, without a browser."""

    def __init__(self, client, name="a", editor="tab"):
        self.client, self.editor, self.address = client, editor, f"cases/{digest(name)}"
        self.load()

    def load(self):
        self.case = self._take(self.client.get(f"{self.address}/"))
        return self

    def edit(self, kind, second=0, **fields):
        edits = [{"type": kind, "second": second, **fields}]
        return self.send(self.labels["labelling"], edits=edits, shown=self.labels["shown"])

    def save(self, spans):
        """Returns "saved", "conflict" or "failed"."""
        return self.send({"stretches": spans}).get("unsaved", {}).get("state", "saved")

    def send(self, labelling, **further):
        body = {"labels": labelling, "revision": self.stored["revision"], "editor": self.editor, **further}
        return self._take(self.client.put(f"{self.address}/labels", json=body))

    def post(self, address, **body):
        answer = self.client.post(f"{self.address}/{address}", json={"revision": self.stored["revision"], **body})
        self.load()
        return answer

    def answer_all(self, phase_at, settling=False):
        asked, phases = [], self.case["phases"]
        while (second := self.question(settling)) is not None:
            self.edit("AnswerQuestion", second, phase=phases[phase_at(second)]["name"])
            asked.append(second)
        return asked

    def question(self, settling=False):
        advice = self.labels["advice"]
        return advice["boundaryQuestion"] if settling and advice["question"] is None else advice["question"]

    @property
    def rows(self):
        return self.labels["table"].splitlines()[1:]

    def _take(self, response):
        assert response.is_success, response.text
        answer = response.json()
        self.labels, self.stored = answer["labels"], answer.get("stored") or self.stored
        return answer


def asked_second(page):
    """The second of the open question, once its picture shows; None if there are no more."""
    second = page.wait_for_selector("#quiz:is([data-state=asking], [data-state=done])").get_attribute("data-second")
    return int(second) if second else None


def answer(page, key):
    """Presses it once a person could have: the same key twice in a moment counts as one."""
    key_before, time_before = getattr(page, "last_answer", (None, 0))
    if key == key_before:
        time.sleep(max(time_before + 0.45 - time.monotonic(), 0))
    page.keyboard.press(key)
    page.last_answer = key, time.monotonic()


def answer_all(page, phase_at, most=200):
    """Answers by keyboard until no question is left, and returns the seconds that were asked about."""
    asked = []
    while len(asked) < most and (second := asked_second(page)) is not None:
        answer(page, str(phase_at(second) + 1))
        asked.append(second)
    return asked


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def go_to(page, second):
    press(page, f"g {' '.join(str(second))} Enter")


def saved(page, table):
    """The rows of a label file, once the page says that it is saved."""
    page.wait_for_selector("#saving[data-state=saved]", state="attached")
    return table.read_text().splitlines()[1:]


def shown_ms(page, selector="#stage"):
    """The time that is drawn in the picture on the screen."""
    page.wait_for_selector("#stage[aria-busy=false]")
    box = page.locator(selector).bounding_box()
    width = min(box["width"], box["height"] * SIZE[0] / SIZE[1])
    height = width * SIZE[1] / SIZE[0]
    left, top = box["x"] + (box["width"] - width) / 2, box["y"] + (box["height"] - height) / 2
    clip = {"x": left, "y": top, "width": width, "height": height}
    shot = page.screenshot(clip=clip, type="jpeg")
    return read_time_ms(Image.open(io.BytesIO(shot)))
