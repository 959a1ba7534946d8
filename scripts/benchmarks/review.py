"""How soon the review app starts, shows a large archive, opens a long case and answers a key, in Chromium."""

import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.model.video_reading import Recording
from surgformer_hf.results.exports import prediction_csv
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction, StoredRecording
from surgformer_hf.timeline import Timeline

from .measuring import Setup, Skipped
from .recordings import repeated

CASES, CASE_SECONDS, CASE_SEGMENTS = 1000, 2400, 40
LONG_SECONDS, LONG_SEGMENTS = 6 * 3600, 2000

_ANSWERS, _THINKING_MILLISECONDS, _IDLE_SECONDS_AN_HOUR = 30, 2000, 15
_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Times come from the page's own clock, and end when the frame that shows the change has been drawn.
_STOPWATCH = """
const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
window.shown = new Promise((done) => {
  const look = () => document.querySelector("tbody tr, #stage .shown") ? done(drawn()) : requestAnimationFrame(look);
  look();
});
addEventListener("keydown", ({ timeStamp }) => {
  const isSaved = () => document.querySelector("#saving[data-state=saved]");
  const saved = new Promise((done) => {
    const look = () => (isSaved() ? done(drawn()) : requestAnimationFrame(look));
    requestAnimationFrame(look);
  });
  window.answered = saved.then((now) => now - timeStamp);
}, true);
// For comparison, every other question is asked with nothing fetched ahead.
const plainFetch = fetch;
window.fetch = (address, options) => {
  const isWithheld = window.looksAhead === false && address.endsWith("likely-questions");
  return isWithheld ? Promise.resolve(Response.json([])) : plainFetch(address, options);
};
addEventListener("click", ({ timeStamp }) => {
  const isAsking = () => document.querySelector("#quiz:is([data-state=asking], [data-state=done])");
  const next = new Promise((done) => {
    const look = () => (isAsking() ? done(drawn()) : requestAnimationFrame(look));
    requestAnimationFrame(look);
  });
  window.asked = next.then((now) => now - timeStamp);
}, true);
"""


def review_app(setup: Setup) -> Iterator[str]:
    _write_archive(setup.scratch)
    seconds: dict[str, list[float]] = defaultdict(list)
    with _page() as page:
        for _ in range(setup.rounds):
            _one_sitting(page, setup.scratch, seconds)
    yield from _lines(seconds)


def quiz(setup: Setup) -> Iterator[str]:
    """The wait for the first question and for each next one, on real 480p video with key frames 10 s apart, looped."""
    clip = Path(shutil.copy(setup.real("clips/cholec80.mp4"), setup.scratch))
    for hours, count in ((1, 7),) if setup.tiny else ((1, 7), (6, 20)):
        (videos := setup.scratch / str(hours) / "videos").mkdir(parents=True)
        video = repeated(clip, round(3600 * hours / Recording(clip).duration)).rename(videos / "long.mp4")
        phases, first = ["--phases", *(f"Phase {number + 1}" for number in range(count))], {}
        for idle_seconds in (0, _IDLE_SECONDS_AN_HOUR * hours):
            video.touch()  # Nothing is known of it again.
            with _page() as page, _app(videos.parent, *phases) as address:
                page.goto(address)
                page.wait_for_timeout(1000 * idle_seconds)
                start = time.perf_counter()
                page.get_by_role("link", name="long", exact=True).first.click()
                page.wait_for_selector("#quiz[data-state=asking]", timeout=300_000)
                first[idle_seconds] = time.perf_counter() - start
                waits = _answer_questions(page, 3600 * hours, count) if idle_seconds else {}
        at_once, once_idle = first.values()
        yield f"{hours} h, the first question: {once_idle:.1f} s once idle, {once_idle / at_once:.2f}× that at once"
        yield from _lines({f"{hours} h, the next question {name}": each for name, each in waits.items()})
        ahead, plain = map(statistics.median, waits.values())
        yield f"{hours} h, fetched ahead: {ahead / plain:.2f}×"


def _answer_questions(page: Any, seconds: int, phases: int) -> dict[str, list[float]]:
    """The seconds from each click on an answer until the next question's picture is drawn."""
    waits: dict[str, list[float]] = {"fetched ahead": [], "with nothing fetched ahead": []}
    for number, times in zip(range(_ANSWERS), cycle(waits.values())):
        second = page.wait_for_selector("#quiz[data-state=asking]").get_attribute("data-second")
        page.wait_for_timeout(_THINKING_MILLISECONDS)
        page.evaluate("(looksAhead) => { window.looksAhead = looksAhead; }", bool(number % 2))
        page.locator("#answers button").nth(min(int(second) * phases // seconds, phases - 1)).click()
        times.append(page.evaluate("asked") / 1000)
        if page.locator("#quiz[data-state=done]").count():
            break
    return waits


@contextmanager
def _page() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        raise Skipped("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=_QUIET).new_page()
        page.set_viewport_size({"width": 1366, "height": 768})
        page.add_init_script(_STOPWATCH)
        yield page


@contextmanager
def _app(folder: Path, *flags: str) -> Iterator[str]:
    command = [sys.executable, "-m", "surgformer_hf", "review", "videos", "--labels=labels", "--no-browser", "--port=0"]
    with subprocess.Popen([*command, *flags], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline()
        finally:
            server.terminate()


def _lines(seconds: dict[str, list[float]]) -> Iterator[str]:
    for name, times in seconds.items():
        yield f"{name}: {1000 * statistics.median(times):.0f} ms (slowest {1000 * max(times):.0f})"


def _one_sitting(page: Any, folder: Path, seconds: dict[str, list[float]]) -> None:
    began = time.perf_counter()
    with _app(folder, "--results=results") as address:
        seconds[f"start, with {CASES:,} cases"].append(time.perf_counter() - began)
        page.goto(address)
        seconds["show the archive"].append(page.evaluate("shown") / 1000)
        page.fill("#search", "long")
        with page.expect_navigation():
            page.get_by_role("link", name="long", exact=True).first.click()
        seconds[f"open 6 hours in {LONG_SEGMENTS:,} segments, to the picture"].append(page.evaluate("shown") / 1000)
        page.wait_for_selector("body[data-scanned]")
        page.locator("#show-timeline").click()
        for key, kind in [("ArrowDown", "moves"), (".", "edits"), ("d", "moves"), ("3", "edits")] * 5:
            page.keyboard.press(key)
            seconds[f"answer a key that {kind}"].append(page.evaluate("answered") / 1000)
            page.wait_for_selector("#saving[data-state=saved]", state="attached")
            page.wait_for_timeout(300)


def _write_archive(folder: Path) -> None:
    """The archive's cases are copies of one short file, since its screen reads only their results' JSON."""
    random, videos = np.random.default_rng(0), folder / "videos"
    frames = random.integers(0, 256, (8, 36, 64, 3), dtype=np.uint8)
    write_video(videos / "long.mp4", (frames[second // 600 % 8] for second in range(LONG_SECONDS)), fps=1)
    _write_result(folder, videos / "long.mp4", _timeline(LONG_SECONDS, LONG_SEGMENTS, random))
    write_video(folder / "short.mp4", frames, fps=1)
    for number in range(CASES - 1):
        # A box that players skip makes each a recording of its own.
        content = (folder / "short.mp4").read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4)
        (video := videos / f"case{number:04}.mp4").write_bytes(content)
        _write_result(folder, video, _timeline(CASE_SECONDS, CASE_SEGMENTS, random))


def _write_result(folder: Path, video: Path, timeline: Timeline) -> None:
    stem = folder / "results" / video.stem
    StoredPrediction.of(timeline, StoredModel("model"), source=StoredRecording.of([video])).write(
        stem.with_suffix(".json")
    )
    stem.with_suffix(".csv").write_text(prediction_csv(timeline))


def _timeline(seconds: int, segments: int, random: np.random.Generator) -> Timeline:
    phases = PRESETS["cholec80"].phases
    ends = np.sort(random.choice(np.arange(1, seconds), segments - 1, replace=False))
    lengths = np.diff([0, *ends, seconds])
    phase_ids = np.repeat(random.integers(1, len(phases), segments).cumsum() % len(phases), lengths)
    confidence = np.repeat(random.uniform(0.5, 1, (segments, 1)), lengths, axis=0)
    probabilities = np.where(np.eye(len(phases))[phase_ids], confidence, (1 - confidence) / (len(phases) - 1))
    return Timeline(phase_ids, phases, probabilities=probabilities.astype(np.float32))
