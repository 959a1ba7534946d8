"""The case screen, in a real browser."""

import pytest
from playwright.sync_api import expect

from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import Preset
from tests.support import contents
from tests.support.recordings import MPEG2, X264, X265
from tests.support.review import (
    go_to,
    needs_ffmpeg,
    open_case,
    plain_video,
    predicted,
    press,
    rows_of,
    saved,
    shown_ms,
    stamped,
    write_result,
)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "labels" / "a.csv"


@pytest.fixture
def correcting(app, page, tmp_path):
    """Access to 10 s, Repair to 30 s and Closure to 40 s are predicted, with two doubts."""
    video = plain_video(tmp_path / "videos" / "a.mp4")
    write_result(tmp_path / "results" / "a", [video], predicted([(0, 10), (1, 20), (2, 10)], [(4, 8), (20, 26)]))
    before = contents(tmp_path / "results")
    client = app("--results", tmp_path / "results", phases=None)
    open_case(page, client, "a")
    yield client
    assert contents(tmp_path / "results") == before


@needs_ffmpeg
@pytest.mark.slow
def test_the_picture_after_a_seek_is_that_seconds(app, page, tmp_path):
    videos = tmp_path / "videos"
    stamped(videos / "offset.mp4", 14, f"{X264} -output_ts_offset 100")
    stamped(videos / "offset-mkv.mkv", 14, f"{X264} -output_ts_offset 100")
    stamped(videos / "mpeg2.ts", 14, MPEG2, fps=25)
    stamped(videos / "hevc.mp4", 14, f"{X265} -pix_fmt yuv420p")
    for number, name in enumerate(["part1.mp4", "part2.avi", "part10.mp4"]):
        stamped(videos / "three" / name, 4.6, start=number * 4.6)
    client = app("--join-parts")
    assert len(rows_of(client)) == 5
    for name in rows_of(client):
        open_case(page, client, name)
        for keys, second in (("Shift+ArrowRight", 10), ("End", 13), ("g 5 Enter", 5)):
            press(page, keys)
            assert shown_ms(page) == 1000 * second, name
        if name in ("offset-mkv", "mpeg2"):
            assert page.locator("#stills").is_visible() == (name == "mpeg2")


@needs_ffmpeg
@pytest.mark.slow
def test_an_unplayable_recording_plays_as_pictures_and_shows_both_sides_of_the_playhead(app, page, tmp_path):
    stamped(tmp_path / "videos" / "a.mpg", 12, MPEG2, fps=25)
    open_case(page, app(), "a")
    expect(page.locator("#stills")).to_contain_text("one picture a second")
    press(page, "] ] ] ] Space")
    expect(page.locator("#now b")).to_have_text("0:11")
    assert shown_ms(page) == 11_000
    go_to(page, 5)
    page.wait_for_function("""() => [...document.querySelectorAll("#filmstrip canvas")]
        .every((canvas) => canvas.getContext("2d").getImageData(99, 99, 1, 1).data[3])""")
    assert [shown_ms(page, f"#filmstrip button:nth-child({n}) canvas") for n in (3, 5)] == [4000, 6000]


def test_labelling_by_keyboard_saves_a_table_that_the_readers_take(app, page, tmp_path):
    phases = ("=1+1", '<b>Clip, "cut"</b>', "7")
    plain_video(tmp_path / "videos" / "<i>a.mp4")
    page.goto(app(phases=phases).address)
    page.wait_for_selector("tbody a")
    press(page, "ArrowDown Enter")
    page.wait_for_selector("body[data-scanned]")
    press(page, "ArrowRight 1 Shift+ArrowRight 2 Shift+ArrowRight 0 ArrowRight ArrowRight 3")
    assert saved(page, tmp_path / "labels" / "<i>a.csv") == [
        "0,1,,unchecked",
        "1,11,'=1+1,set",
        '11,21,"<b>Clip, ""cut""</b>",set',
        "21,23,,set",
        "23,40,7,set",
    ]
    [read] = read_annotations(find_annotation_files(tmp_path / "labels"), Preset("own", phases), ReadOptions()).values()
    assert read.timeline.segments == [(1, 11, phases[0]), (11, 21, phases[1]), (23, 40, phases[2])]
    expect(page.locator("#palette button")).to_have_text([*phases, "Unlabelled"])
    expect(page.locator("h1")).to_have_text("<i>a")
    expect(page.locator("i, .phase b")).to_have_count(0)


def test_a_boundary_that_is_three_seconds_off_takes_at_most_five_keys_from_the_one_before(correcting, page, table):
    press(page, "ArrowDown , , ,")
    assert saved(page, table) == ["0,7,,unchecked", "7,10,Repair,set", "10,40,,unchecked"]
    press(page, "ArrowDown ArrowRight ArrowRight ArrowRight b")
    assert saved(page, table)[2:] == ["10,30,,unchecked", "30,33,Repair,set", "33,40,,unchecked"]
    assert shown_ms(page) == 33_000


def test_only_what_a_person_accepted_is_saved_and_doubts_lead_to_each_other(correcting, page, table):
    press(page, "d v")
    expect(page.locator("#now b")).to_have_text("0:20")
    assert saved(page, table) == ["0,4,,unchecked", "4,8,Access,accepted", "8,40,,unchecked"]
    assert rows_of(correcting)["a"]["state"] == "in progress"
    press(page, "3 c")
    rows = ["0,10,Access,accepted", "10,20,Repair,accepted", "20,30,Closure,set", "30,40,Closure,accepted"]
    assert saved(page, table) == rows
    assert rows_of(correcting)["a"]["state"] == "checked"
    press(page, "x")
    assert saved(page, table) == [*rows[:2], "20,40,,unchecked"]
    assert rows_of(correcting)["a"]["state"] == "in progress"


def test_split_merge_relabel_extend_undo_and_redo(correcting, page, table):
    segments = page.locator("#segments .row")
    go_to(page, 15)
    press(page, "s ArrowRight Shift+Digit1")
    assert saved(page, table) == ["0,15,,unchecked", "15,30,Access,set", "30,40,,unchecked"]
    press(page, "m")
    assert saved(page, table)[1] == "15,30,Repair,set"
    expect(segments).to_have_count(3)
    go_to(page, 34)
    press(page, "k")
    assert saved(page, table)[1] == "15,35,Repair,set"
    press(page, "Control+z Control+z")
    assert saved(page, table)[1] == "15,30,Access,set"
    press(page, "Control+z")
    page.wait_for_selector("#saving[data-state=saved]")
    assert not table.exists()
    press(page, "Control+Shift+z")
    assert saved(page, table)[1] == "15,30,Access,set"


def test_a_key_that_is_pressed_as_a_dialog_closes_is_not_lost(correcting, page):
    press(page, "g 5")
    page.locator("dialog input").evaluate("""(input) => {
      input.form.requestSubmit();
      input.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
    }""")
    expect(page.locator("#now b")).to_have_text("0:06")


def test_a_frame_that_the_browser_hands_over_late_replaces_the_picture_at_rest(correcting, page):
    press(page, "Shift+ArrowRight")
    assert shown_ms(page) == 10_000
    page.locator("video").evaluate("""(video) => new Promise((done) => {
      video.requestVideoFrameCallback(done);
      video.currentTime = 11;
    })""")
    assert shown_ms(page) == 11_000


def test_everything_can_be_done_by_pointer(correcting, page, table):
    def x_of(second):
        return box["x"] + box["width"] * second / 40

    box = page.locator("#ribbon").bounding_box()
    page.mouse.move(x_of(10), box["y"] + 10)
    page.mouse.down()
    page.mouse.move(x_of(14.2), box["y"] + 10, steps=3)
    page.mouse.up()
    assert saved(page, table) == ["0,10,,unchecked", "10,14,Access,set", "14,40,,unchecked"]
    page.mouse.click(x_of(25.5), box["y"] + 10)
    page.locator("#palette").get_by_text("Closure").click()
    page.locator("#nudge-back").click()
    page.locator("#previous-boundary").click()
    page.select_option("#relabel", label="Unlabelled")
    assert saved(page, table)[2:] == ["14,24,,set", "24,30,Closure,set", "30,40,,unchecked"]

    page.locator("#zoom-in").dblclick()
    page.mouse.click(x_of(39), box["y"] + 10)
    expect(page.locator("#now b")).to_have_text("0:20")


@pytest.mark.slow
def test_an_earlier_version_can_be_restored(correcting, page, table):
    press(page, "2")
    first = saved(page, table)
    press(page, "3")
    assert saved(page, table) != first
    page.reload()
    page.locator("#history").click()
    page.locator("#versions .row").last.click()
    expect(page.locator("#toast")).to_contain_text("Restored")
    assert saved(page, table) == first


@pytest.mark.parametrize("size", [(1366, 650), (1024, 768), (768, 1024)])
@pytest.mark.slow
def test_video_ribbons_and_list_are_in_view_together(correcting, page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    try:
        for selector in ("#stage", "#timeline", "#segments .row >> nth=1", "#palette", "#tools", "#check"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        assert page.locator("#stage").bounding_box()["height"] > 250
    finally:
        page.set_viewport_size({"width": 1366, "height": 768})


def test_random_edits_survive_saving_and_never_save_an_unchecked_phase(correcting, page):
    failures = page.evaluate("""async () => {
      const { Labels } = await import("./review/static/labels.js");
      let seed = 1;
      const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
      const [names, failures] = [["a", "b", "c"], []];
      const predicted = Int16Array.from({ length: 30 }, (_, second) => Math.floor(second / 4) % 3);
      const load = (saved) => Labels.from(saved, names, predicted, 30);
      let labels = load({ spans: [], checked: false });
      for (let step = 0; step < 2000; step++) {
        const segments = labels.segments();
        const [start, end] = segments[below(segments.length)];
        labels = [
          () => labels.withPhase(start + below(end - start), end, below(4) - 1),
          () => (start ? labels.withBoundary(start, below(31)) : labels),
          () => (start ? labels.withMerged(start, end) : labels),
          () => labels.withSplit(below(30)),
          () => labels.withAccepted(start, end),
          () => labels.withForgotten(start, end),
        ][below(6)]();
        const { spans } = labels.toJSON();
        const again = load(labels.toJSON());
        const tiles = spans.every(([from, to], index) => from === (spans[index - 1]?.[1] ?? 0) && to > from);
        const leaks = spans.some(([, , phase, source]) => source === "unchecked" && phase !== null);
        const isSame = `${again.phases} ${again.sources}` === `${labels.phases} ${labels.sources}`;
        if (!tiles || spans.at(-1)[1] !== 30 || leaks || !isSame) failures.push(spans);
      }
      return failures;
    }""")
    assert failures == []
