"""The stand-alone page."""

import functools
import http.server
import io
import shutil
import subprocess
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from surgformer_hf.cases.case import Case
from surgformer_hf.results.colours import colour_of
from surgformer_hf.results.page.media import read_header
from surgformer_hf.results.page.page_data import doubts
from surgformer_hf.results.page.stand_alone import review_page
from surgformer_hf.storage.files import write_text
from surgformer_hf.stored_prediction import StoredSettings
from tests.support.recordings import MPEG2, X264, X265, ffmpeg
from tests.support.review import go_to, needs_ffmpeg, plain_video, predicted, press, shown_ms, stamped, stored_of
from tests.support.tiny import save_tiny_checkpoint

PHASES = ["<b>x</b>", "</script><script>document.title='run'</script>"]
NAME = "<i>a #1 & 100%"


def page_of(stem, files, timeline, truth=None, **further):
    case = Case(stem.name, tuple(files))
    return review_page(stem, case, timeline, stored_of(files, timeline, **further), truth)


@pytest.fixture
def show(page, tmp_path):
    def open_page(files, runs=None, timeline=None, before=lambda: None, **options):
        timeline = timeline or predicted(runs or [(0, Case("case", tuple(files)).seconds())])
        write_text(tmp_path / "case.html", page_of(tmp_path / "case", files, timeline, **options))
        before()
        page.goto((tmp_path / "case.html").as_uri())

    return open_page


def test_predict_writes_a_page_that_shows_names_as_typed_and_asks_no_network(surgformer, page, tmp_path):
    model = save_tiny_checkpoint(tmp_path / "model", id2label=dict(enumerate(PHASES)))
    video = plain_video(tmp_path / f"{NAME}.mp4", 41)
    write_text(tmp_path / "truth" / f"{NAME}.csv", f"start,end,phase\n0,30,{PHASES[0]}\n30,41,{PHASES[1]}")
    flags = ["--references", tmp_path / "truth", "--smooth"]
    status, _, errors = surgformer("predict", video, "--model", model, "--output", tmp_path / "out", *flags)
    assert status == 0, errors
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((tmp_path / "out" / f"{NAME}.html").as_uri())

    page.locator("#ribbon").click()
    assert shown_ms(page) == 20_000
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator("#durations td:first-child")).to_have_text(PHASES)
    expect(page.locator("i, .phase b")).to_have_count(0)
    expect(page.get_by_text("not online")).to_be_visible()
    assert page.title() == f"{NAME}: phase review"
    assert "data:image" not in page.content()
    expect(page.get_by_text("This page holds no pictures")).to_be_visible()
    assert {url.partition(":")[0] for url in requested} <= {"file", "data"}


@needs_ffmpeg
@pytest.mark.parametrize("name", ["offset.mp4", "offset.mkv", "segment1.mp4"])
def test_the_picture_is_right_where_timestamps_do_not_start_at_zero(show, page, tmp_path, name):
    first_ms = 0
    if name.startswith("offset"):
        stamped(tmp_path / name, 12, f"{X264} -output_ts_offset 100", audio="aac")
    else:
        stamped(tmp_path / "whole.mp4", 24)
        ffmpeg(
            "-i",
            tmp_path / "whole.mp4",
            *["-c", "copy", "-f", "segment", "-segment_time", "12"],
            tmp_path / "segment%d.mp4",
        )
        first_ms = 12_000
    show([tmp_path / name], [(0, 3), (1, 7), (2, 2)])
    for row, second in ((2, 10), (1, 3)):
        page.locator("#segments .row").nth(row).click()
        assert shown_ms(page) == first_ms + 1000 * second


@needs_ffmpeg
def test_a_click_on_a_segment_shows_its_first_second_in_every_file_of_a_case(show, page, tmp_path):
    files = [tmp_path / f"{number}.mp4" for number in range(3)]
    for number, path in enumerate(files):
        stamped(path, 4.6, start=number * 4.6)
    show(files, [(second % 3, 1) for second in range(14)])
    for second in (5, 6, 8, 9, 10, 11, 13, 4):
        page.locator("#segments .row").nth(second).click()
        assert shown_ms(page) == 1000 * second
        expect(page.locator("#now b")).to_have_text(f"0:{second:02}")


@needs_ffmpeg
@pytest.mark.slow
def test_playing_across_a_joint_never_goes_back_or_blank(show, page, tmp_path):
    files = [tmp_path / f"{number}.mp4" for number in range(3)]
    for path in files:
        stamped(path, 2.6)
    show(files)
    assert shown_ms(page) == 0
    page.evaluate("""() => {
      window.seen = [];
      const look = () => {
        const shown = document.querySelector("#stage .shown");
        seen.push([document.querySelector("#now b").textContent, shown?.matches("canvas") || shown?.readyState]);
        requestAnimationFrame(look);
      };
      look();
    }""")
    press(page, "] ] Space")
    expect(page.locator("#now b")).to_have_text("0:07")
    times, states = zip(*page.evaluate("seen"), strict=True)
    assert list(times) == sorted(times)
    assert all(states), "a video with no frame was on screen"


def test_no_two_phases_share_a_colour():
    assert len({colour_of(phase) for phase in range(100)}) == 100


def test_differences_from_the_annotation_are_listed_marked_and_visited(show, page, tmp_path):
    show([plain_video(tmp_path / "a.mp4")], [(0, 10), (1, 20), (2, 10)], truth=predicted([(0, 14), (1, 10), (2, 16)]))
    press(page, "f f")
    assert shown_ms(page) == 24_000
    expect(page.locator("#differences small")).to_have_text(["0:10 – 0:14 · 4 s", "0:24 – 0:30 · 6 s"])
    expect(page.locator(".facts")).to_contain_text("75.0%")
    lane = np.asarray(Image.open(io.BytesIO(page.locator("#differs").screenshot())).convert("RGB"))
    is_marked = [lane[4, int((second + 0.5) / 40 * lane.shape[1]), 1] < 128 for second in range(40)]
    assert np.flatnonzero(is_marked).tolist() == [*range(10, 14), *range(24, 30)]


def test_a_moved_recording_is_called_missing_and_can_be_found_again(show, page, tmp_path):
    video, other = plain_video(tmp_path / "a.mp4"), plain_video(tmp_path / "b" / "a.mp4", 30)
    show([video], before=lambda: video.rename(tmp_path / "moved.mp4"))
    expect(page.locator("#unplayable")).to_contain_text("a.mp4 cannot be found")
    go_to(page, 20)
    expect(page.locator("#now")).to_contain_text("0:20")
    page.set_input_files("input[type=file]", other)
    expect(page.locator("#unplayable")).to_contain_text("That is not a.mp4")
    page.set_input_files("input[type=file]", tmp_path / "moved.mp4")
    expect(page.locator("#unplayable")).to_be_hidden()
    assert shown_ms(page) == 20_000
    assert "data:image" not in page.content()


@pytest.mark.parametrize(("seconds", "first_stamp"), [(22, 0), (20, 500)], ids=["longer", "as long"])
def test_another_recording_under_the_name_is_not_shown(show, page, tmp_path, seconds, first_stamp):
    video = plain_video(tmp_path / "a.mp4", 20)
    show([video], before=lambda: plain_video(video, seconds, first_stamp))
    expect(page.locator("#unplayable")).to_contain_text("a.mp4 is now another recording")
    expect(page.locator("#stage .shown")).to_have_count(0)


def test_an_empty_recording_is_called_empty(show, page, tmp_path):
    show([video := plain_video(tmp_path / "a.mp4", 4)], before=lambda: video.write_bytes(b""))
    expect(page.locator("#unplayable")).to_contain_text("a.mp4 is empty")


@needs_ffmpeg
@pytest.mark.parametrize(("name", "options"), [("a.mp4", f"{X265} -pix_fmt yuv420p"), ("a.mpg", MPEG2)])
def test_a_missing_recording_is_called_missing_though_it_could_not_be_played(show, page, tmp_path, name, options):
    stamped(video := tmp_path / name, 2, options, fps=25)
    show([video], before=video.unlink)
    expect(page.locator("#unplayable")).to_contain_text(f"{name} cannot be found")


@needs_ffmpeg
def test_no_earlier_frame_stands_in_for_the_last_second_of_a_cut_recording(show, page, tmp_path):
    stamped(video := tmp_path / "a.mkv", 30)
    show([video], before=lambda: video.write_bytes(video.read_bytes()[: video.stat().st_size // 2]))
    press(page, "End")
    expect(page.locator("#unplayable")).to_contain_text("partly copied")


def test_the_ribbon_shows_where_the_scope_is_outside_the_body(show, page, tmp_path):
    show([plain_video(tmp_path / "a.mp4")], outside=((10, 14),))
    assert shown_ms(page) == 0
    lane = np.asarray(Image.open(io.BytesIO(page.locator("#ribbon").screenshot())).convert("RGB"))
    is_black = [lane[-4, int((second + 0.5) / 40 * lane.shape[1])].max() < 40 for second in range(1, 40)]
    assert (1 + np.flatnonzero(is_black)).tolist() == [10, 11, 12, 13]


@needs_ffmpeg
@pytest.mark.parametrize("options", [X264, f"{X264} -movflags +faststart"], ids=["index last", "index first"])
def test_a_half_copied_recording_is_called_so_and_plays_once_it_is_whole(show, page, tmp_path, options):
    stamped(video := tmp_path / "a.mp4", 30, options)
    whole = video.read_bytes()
    show([video], before=lambda: video.write_bytes(whole[: len(whole) // 2]))
    go_to(page, 28)
    expect(page.locator("#unplayable")).to_contain_text("partly copied")
    video.write_bytes(whole)
    page.get_by_text("Try again").click()
    expect(page.locator("#unplayable")).to_be_hidden()
    assert shown_ms(page) == 28_000


@pytest.mark.parametrize(("code", "message"), [(2, "connection"), (3, "damaged here")], ids=["network", "decoding"])
def test_an_error_while_reading_is_named_and_lasts_only_until_the_next_move(show, page, tmp_path, code, message):
    show([plain_video(tmp_path / "a.mp4")])
    assert shown_ms(page) == 0
    page.locator("video").evaluate(
        "(video, code) => Object.defineProperty(video, 'error', { value: { code } }).dispatchEvent(new Event('error'))",
        code,
    )
    expect(page.locator("#unplayable")).to_contain_text(message)
    go_to(page, 20)
    expect(page.locator("#unplayable")).to_be_hidden()
    assert shown_ms(page) == 20_000


def test_a_near_miss_is_not_rounded_to_full_agreement_and_warnings_show(show, page, tmp_path):
    timeline = replace(predicted([(0, 3000)]), unfamiliar=True, delay=8, uses_later_frames=True)
    truth = predicted([(0, 2999), (1, 1)])
    show([plain_video(tmp_path / "a.mp4", 2)], timeline=timeline, truth=truth, incomplete=True)
    expect(page.locator(".facts")).to_contain_text("99.9%")
    expect(page.locator(".facts")).to_contain_text("8 s late")
    expect(page.locator("#warnings b")).to_have_text(["Unfamiliar video.", "Incomplete."])


def test_a_page_names_a_linked_recording_only_as_the_user_did(tmp_path):
    real = plain_video(tmp_path / "ward 9" / "Surname_1961.mp4", 4)
    (link := tmp_path / "study" / "case01.mp4").parent.mkdir()
    link.symlink_to(real)
    text = page_of(tmp_path / "out" / "case01", [link], predicted([(0, 4)]))
    assert '"../study/case01.mp4"' in text
    assert "Surname" not in text
    assert str(tmp_path) not in text


def test_a_page_is_written_without_scanning_a_recording_again(tmp_path, monkeypatch):
    files = [plain_video(tmp_path / f"{number}.mp4", 4 + number) for number in range(2)]
    time.sleep(0.05)  # Nothing is remembered of a file that has only just been written.
    Case("case", tuple(files)).open()
    monkeypatch.delattr(Case, "open")
    assert '"start":4.0' in page_of(tmp_path / "case", files, predicted([(0, 9)]))


@needs_ffmpeg
def test_webm_is_declared_as_webm(tmp_path):
    stamped(tmp_path / "a.webm", 1, "-c:v libvpx")
    assert read_header(tmp_path / "a.webm").media_type == 'video/webm; codecs="vp8"'


@needs_ffmpeg
def test_an_unplayable_recording_is_called_so(show, page, tmp_path):
    stamped(tmp_path / "a.mpg", 2, MPEG2, fps=25)
    show([tmp_path / "a.mpg"])
    expect(page.locator("#unplayable")).to_contain_text("cannot play a.mpg (MPEG-2 in MPG)")


@needs_ffmpeg
def test_a_server_without_range_requests_is_named(show, page, tmp_path):
    stamped(tmp_path / "a.mp4", 12, f"{X264} -movflags +faststart")
    show([tmp_path / "a.mp4"])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/case.html")
            expect(page.locator("#unplayable")).to_contain_text("does not answer range requests")
        finally:
            server.shutdown()


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler's pdftoppm on the PATH")
@pytest.mark.slow
def test_a_zoomed_timeline_is_printed_whole_and_in_colour(show, page, tmp_path):
    show([plain_video(tmp_path / "a.mp4")], [(0, 10), (1, 20), (2, 10)])
    press(page, "+ +")
    page.pdf(path=tmp_path / "page.pdf", print_background=False)
    subprocess.run(["pdftoppm", "-r", "40", "-singlefile", tmp_path / "page.pdf", tmp_path / "page"], check=True)
    paper = np.asarray(Image.open(tmp_path / "page.ppm"), dtype=int)
    for phase in range(3):
        is_phase = np.abs(paper - list(bytes.fromhex(colour_of(phase)[1:]))).max(axis=-1) < 12
        assert is_phase.sum(axis=1).max() > paper.shape[1] / 6


def test_past_the_limit_only_the_longest_segments_have_thumbnails(show, page, tmp_path, monkeypatch):
    monkeypatch.setattr("surgformer_hf.results.page.stand_alone._MAX_THUMBNAILS", 2)
    runs, settings = [(0, 2), (1, 12), (0, 3), (1, 23)], StoredSettings(thumbnails=True)
    show([plain_video(tmp_path / "a.mp4")], runs, settings=settings, outside=())
    assert [row.locator("img").count() for row in page.locator("#segments .row").all()] == [0, 1, 0, 1]
    expect(page.get_by_text("The 2 longest segments have a picture")).to_be_visible()


def test_doubts_are_the_unsure_stretches_with_their_rival():
    timeline = predicted([(0, 100), (1, 200)], unsure=[(20, 40), (43, 50), (150, 170)])
    found = doubts(timeline.phase_ids, timeline.probabilities)
    assert [(d["start"], d["end"], d["phase"], d["rival"]) for d in found] == [(20, 50, 0, 1), (150, 170, 1, 2)]
    sure = predicted([(0, 100)])
    assert doubts(sure.phase_ids, sure.probabilities) == []


@pytest.mark.parametrize(
    ("runs", "lack"), [([(0, 100), (2, 50)], "missing"), ([(0, 98), (1, 2), (2, 50)], "too short")]
)
def test_a_usual_phase_that_is_lacking_is_a_doubt_where_it_should_be(runs, lack):
    phase_ids = predicted(runs).phase_ids
    [doubt] = doubts(phase_ids, np.eye(3, dtype=np.float32)[phase_ids], missing=[1])
    assert doubt["lack"] == lack
    assert doubt["rival"] == 1
    assert doubt["start"] < 99 < doubt["end"]


def test_seconds_without_a_picture_are_no_doubt():
    timeline = predicted([(0, 100)])
    timeline.phase_ids[40:60], timeline.probabilities[40:60] = -1, 1 / 3
    assert doubts(timeline.phase_ids, timeline.probabilities) == []
