"""The case screen, in a real browser."""

import csv
import random
import re
import subprocess
from dataclasses import replace

import pytest
from PIL import Image
from playwright.sync_api import expect

from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import Preset
from tests.support import contents
from tests.support.recordings import MPEG2, X264, X265, draw, ffmpeg
from tests.support.review import (
    SIZE,
    answer,
    asked_second,
    go_to,
    needs_ffmpeg,
    open_case,
    plain_video,
    predicted,
    press,
    rows_of,
    saved,
    shown_ms,
    sized,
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
    for number, name in enumerate(["cam1.mp4", "cam2.avi", "cam10.mp4"]):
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
    press(page, "j ArrowRight 1 Shift+ArrowRight 2 Shift+ArrowRight 0 ArrowRight ArrowRight 3")
    assert saved(page, tmp_path / "labels" / "<i>a.csv") == [
        "0,1,,unchecked",
        "1,11,'=1+1,set",
        '11,21,"<b>Clip, ""cut""</b>",set',
        "21,23,,set",
        "23,24,7,set",
        "24,40,,unchecked",
    ]
    [read] = read_annotations(find_annotation_files(tmp_path / "labels"), Preset("own", phases), ReadOptions()).values()
    assert read.timeline.segments == [(1, 11, phases[0]), (11, 21, phases[1]), (23, 24, phases[2])]
    expect(page.locator("#palette button")).to_have_text(list(phases))
    expect(page.locator("h1")).to_have_text("<i>a")
    expect(page.locator("i, .phase b")).to_have_count(0)


def test_a_boundary_that_is_three_seconds_off_takes_at_most_five_keys_from_the_one_before(correcting, page, table):
    press(page, "ArrowDown , , ,")
    assert saved(page, table) == ["0,7,,unchecked", "7,10,Repair,set", "10,40,,unchecked"]
    press(page, "ArrowDown ArrowRight ArrowRight ArrowRight b")
    assert saved(page, table)[2:-1] == ["10,30,,unchecked", "30,33,Repair,set", "33,34,Closure,set"]
    assert shown_ms(page) == 33_000


def test_only_what_a_person_accepted_is_saved_and_doubts_lead_to_each_other(correcting, page, table):
    press(page, "d v")
    expect(page.locator("#now b")).to_have_text("0:20")
    assert saved(page, table) == ["0,4,,unchecked", "4,8,Access,accepted", "8,40,,unchecked"]
    assert rows_of(correcting)["a"]["state"] == "in progress"
    press(page, "c")
    expect(page.locator("#check")).to_have_text("Checked")
    assert saved(page, table) == ["0,10,Access,accepted", "10,30,Repair,accepted", "30,40,Closure,accepted"]
    assert rows_of(correcting)["a"]["state"] == "checked"
    press(page, "x")
    assert [row for row in saved(page, table) if "unchecked" not in row] == ["4,8,Access,accepted"]
    assert rows_of(correcting)["a"]["state"] == "in progress"


def test_unmarking_takes_back_what_marking_accepted_even_after_a_reload(correcting, page, table):
    press(page, "a")
    before = saved(page, table)
    press(page, "c")
    expect(page.locator("#check")).to_have_text("Checked")
    assert saved(page, table)[-1] == "30,40,Closure,accepted"
    open_case(page, correcting, "a")
    press(page, "c")
    expect(page.locator("#check")).to_have_text("Mark as checked")
    assert saved(page, table) == before


def test_neither_an_empty_case_nor_an_early_stop_counts_as_wholly_labelled(app, page, tmp_path, table):
    plain_video(tmp_path / "videos" / "a.mp4")
    open_case(page, client := app(), "a")
    press(page, "c")
    expect(page.locator("#toast")).to_have_text("Nothing is labelled yet")
    assert rows_of(client)["a"]["state"] == "new"
    press(page, "1 Shift+ArrowRight 2 Shift+ArrowRight 3 End")
    assert saved(page, table) == ["0,10,Access,set", "10,20,Repair,set", "20,21,Closure,set", "21,40,,unchecked"]
    expect(page.locator(".facts")).to_have_text("52% labelled")
    press(page, "c")
    expect(page.locator("dialog")).to_contain_text("Nobody has given a phase for 0:21 – 0:40")
    page.get_by_text("Closure goes on to the end").click()
    expect(page.locator("#check")).to_have_text("Checked")
    assert saved(page, table)[-1] == "20,40,Closure,set"


def test_a_phase_runs_as_far_as_it_is_played_and_no_further_once_it_is_stopped(app, page, tmp_path, table):
    plain_video(tmp_path / "videos" / "a.mp4", 200)
    open_case(page, app(), "a")
    press(page, "1 ] ] Space")
    expect(page.locator("#running")).to_contain_text("Access")
    expect(page.locator("#now b")).not_to_have_text(re.compile("0:0[0-4]"))
    press(page, "Space")
    end = shown_ms(page) // 1000 + 1
    assert saved(page, table) == [f"0,{end},Access,set", f"{end},200,,unchecked"]
    page.reload()
    assert shown_ms(page) == 1000 * (end - 1)
    press(page, "ArrowRight Escape Shift+ArrowRight")
    assert saved(page, table)[0] == f"0,{end + 1},Access,set"


def test_a_menu_that_was_closed_gives_the_keys_back(correcting, page, table):
    page.locator("#relabel").click()
    press(page, "Escape ArrowDown")
    expect(page.locator("#now b")).to_have_text("0:10")
    page.locator("#faster").click()
    press(page, "ArrowDown")
    expect(page.locator("#now b")).to_have_text("0:30")
    expect(page.locator("#speed")).to_have_text("2×")
    assert not table.exists()


@pytest.mark.parametrize(
    ("typed", "row"),
    [
        pytest.param({"key": "-", "code": "Digit6"}, "0,1,P6,set", id="AZERTY 6"),
        pytest.param({"key": "/", "code": "Digit7", "shiftKey": True}, "0,40,P7,set", id="German Shift+7"),
        pytest.param({"key": "й", "code": "KeyQ"}, "0,1,P10,set", id="Russian Q"),
    ],
)
def test_a_phases_key_works_on_other_keyboards(app, page, tmp_path, table, typed, row):
    plain_video(tmp_path / "videos" / "a.mp4")
    open_case(page, app(phases=[f"P{number}" for number in range(1, 11)]), "a")
    page.dispatch_event("body", "keydown", typed)
    assert saved(page, table)[0] == row


def test_doubts_include_one_at_the_start_and_a_missing_phase_and_warnings_show(app, page, tmp_path):
    video = plain_video(tmp_path / "videos" / "a.mp4", 90)
    timeline = replace(predicted([(0, 60), (2, 30)], [(0, 6), (80, 86)]), unfamiliar=True, delay=8)
    write_result(tmp_path / "results" / "a", [video], timeline, incomplete=True, missing_phases={"Repair": 30})
    open_case(page, app("--results", tmp_path / "results"), "a")
    press(page, "d")
    expect(page.locator("#doubts")).to_be_visible()
    expect(page.locator("#now b")).to_have_text("0:00")
    press(page, "d")
    expect(page.locator("#now b")).not_to_have_text("0:00")
    expect(page.locator("#doubts .row", has_text="missing")).to_contain_text("Repair")
    expect(page.locator("#warnings b")).to_have_text(["Unfamiliar video.", "Incomplete."])
    expect(page.locator(".facts")).to_have_attribute("title", re.compile("8 s delay"))


@needs_ffmpeg
@pytest.mark.parametrize("name", ["piped.mkv", "long sound.mkv"])
def test_a_case_whose_header_misstates_its_length_can_be_checked(app, page, tmp_path, name):
    video, whole = tmp_path / "videos" / name, plain_video(tmp_path / "whole.mp4", 12)
    video.parent.mkdir()
    if name == "piped.mkv":
        command = ["ffmpeg", "-v", "error", "-i", whole, "-c", "copy", "-f", "matroska", "-"]
        video.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    else:
        ffmpeg("-i", whole, "-f", "lavfi", "-i", "sine=d=30", "-c:v", "copy", "-c:a", "mp2", video)
    open_case(page, client := app(), video.stem)
    press(page, "Shift+Digit1 c")
    expect(page.locator("#check")).to_have_text("Checked")
    assert saved(page, tmp_path / "labels" / f"{video.stem}.csv") == ["0,12,Access,set"]
    assert rows_of(client)[video.stem]["state"] == "checked"


def test_a_folder_of_pictures_is_shown_as_a_recording(app, page, tmp_path):
    (folder := tmp_path / "videos" / "a").mkdir(parents=True)
    for second, frame in zip(range(0, 40, 4), draw(range(0, 40_000, 4000), SIZE), strict=True):
        Image.fromarray(frame).save(folder / f"{25 * second:06}.png")
    open_case(page, app("--dataset", "cholec80", phases=None), "a")
    go_to(page, 22)
    assert shown_ms(page) == 20_000
    expect(page.locator("#filmstrip .caption").last).to_have_text("0:34")


def test_relabel_continue_undo_and_redo(correcting, page, table):
    go_to(page, 15)
    press(page, "Shift+Digit3")
    assert saved(page, table) == ["0,10,,unchecked", "10,30,Closure,set", "30,40,,unchecked"]
    expect(page.locator("#segments .row")).to_have_count(2)
    go_to(page, 34)
    press(page, "k")
    assert saved(page, table)[1] == "10,35,Closure,set"
    press(page, "Control+z")
    assert saved(page, table)[1] == "10,30,Closure,set"
    press(page, "Control+z")
    page.wait_for_selector("#saving[data-state=saved]", state="attached")
    assert not table.exists()
    press(page, "Control+Shift+z")
    assert saved(page, table)[1] == "10,30,Closure,set"


def test_a_double_click_accepts_one_segment(correcting, page, table):
    page.locator("#accept").dblclick()
    assert saved(page, table) == ["0,10,Access,accepted", "10,40,,unchecked"]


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
    assert saved(page, table) == ["0,10,,unchecked", "10,14,Access,set", "14,15,Repair,set", "15,40,,unchecked"]
    page.mouse.click(x_of(25.5), box["y"] + 10)
    page.locator("#palette").get_by_text("Closure").click()
    page.locator("#earlier").click()
    expect(page.locator("#now b")).to_have_text("0:24")
    page.locator("#previous-boundary").click()
    page.locator("#relabel").click()
    page.locator("dialog").get_by_text("No phase").click()
    assert saved(page, table)[2:4] == ["14,24,,set", "24,26,Closure,set"]

    page.locator("#zoom-in").dblclick()
    page.mouse.click(x_of(39), box["y"] + 10)
    expect(page.locator("#now b")).to_have_text("0:20")


@pytest.mark.slow
def test_video_ribbons_list_and_phase_are_in_view_together_however_long_the_names(app, page, tmp_path):
    name = "Laparoscopic cholecystectomy, theatre 4, morning list, second tower, " * 2 + "case 17"
    phases = ("GallbladderDissection", "CalotTriangleDissection", "CleaningCoagulation")
    video = plain_video(tmp_path / "videos" / f"{name}.mp4")
    write_result(tmp_path / "results" / name, [video], predicted([(0, 10), (1, 20), (2, 10)], [(4, 8)], phases))
    open_case(page, app("--results", tmp_path / "results", phases=None), name)
    for size in [(1366, 650), (1024, 768), (768, 1024)]:
        with sized(page, *size):
            for selector in ("#stage", "#timeline", "#segments .row >> nth=1", "#palette", "#tools", "#check"):
                expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
            assert page.locator("#stage").bounding_box()["height"] > 250
            for selector in ("#now .phase > :last-child", "h1 > :last-child"):
                expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
                assert page.locator(selector).evaluate("(text) => text.scrollWidth - text.clientWidth") == 0


@pytest.mark.slow
def test_through_random_keys_and_reloads_a_persons_seconds_stay_and_are_those_reached(correcting, page, table):
    def theirs():
        page.wait_for_selector("#saving[data-state=saved]", state="attached")
        rows = csv.reader(table.read_text().splitlines()[1:] if table.exists() else [])
        given = (row for row in rows if row[3] in ("set", "seen"))
        return {second: phase for start, end, phase, _ in given for second in range(int(start), int(end))}

    def playhead():
        return int(page.locator("#now b").text_content().removeprefix("0:"))

    choose, reached, answered = random.Random(3), 0, set()
    actions = 4 * ["start", "start", "step", "step", "step", "answer", "accept", "undo", "reload"]
    for action in choose.sample(actions, len(actions)):
        before = theirs()
        if action == "start":
            press(page, choose.choice("123"))
            assert {at: phase for at, phase in before.items() if at < playhead()}.items() <= theirs().items()
        elif action == "step":
            press(page, "ArrowRight ArrowRight ArrowRight")
            assert before.items() <= theirs().items()
        elif action == "answer":
            press(page, "j")
            if (second := asked_second(page)) is not None:
                answer(page, choose.choice("123"))
                answered.add(second)
            assert {at: phase for at, phase in before.items() if at != second}.items() <= theirs().items()
            press(page, "j")
        elif action == "accept":
            second = playhead()
            press(page, "a")
            go_to(page, second)
            assert theirs() == before
        elif action == "undo":
            press(page, "Shift+Digit2")
            if theirs() != before:
                press(page, "Control+z")
            assert theirs() == before
        else:
            open_case(page, correcting, "a")
            assert theirs() == before
        reached = max(reached, playhead())
        assert theirs().keys() <= {*range(reached + 1), *answered}
    assert answered and len(theirs()) > 10
