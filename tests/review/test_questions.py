"""Guided labelling on the case screen, in a real browser. A program gives the answers."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.recordings import MPEG2
from tests.support.review import (
    PHASES,
    Tab,
    answer,
    answer_all,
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

TRUTH = np.repeat([0, 1, 2], [47, 131, 62])


@pytest.fixture
def table(tmp_path):
    plain_video(tmp_path / "videos" / "a.mp4", len(TRUTH))
    return tmp_path / "labels" / "a.csv"


@pytest.fixture
def calm_page(page):
    """It does not play each moment by itself, so the picture on screen is always the one asked about."""
    page.emulate_media(reduced_motion="reduce")
    yield page
    page.emulate_media(reduced_motion="null")


def with_prediction(app, tmp_path, runs, unsure=()):
    write_result(tmp_path / "results" / "a", [tmp_path / "videos" / "a.mp4"], predicted(runs, unsure))
    return app("--results", tmp_path / "results")


def by_second(page, table):
    """The saved phase and source of each second."""
    rows = csv.reader(saved(page, table))
    return [(phase, source) for start, end, phase, source in rows for _ in range(int(start), int(end))]


@pytest.mark.slow
def test_a_new_case_is_labelled_to_the_second_by_answers_alone(app, page, table):
    open_case(page, client := app(), "a", mode=None)
    asked = answer_all(page, TRUTH.item)
    assert 3 <= len(asked) <= 25
    assert [second for second, (phase, _) in enumerate(by_second(page, table)) if phase] == sorted(asked)
    assert rows_of(client)["a"]["state"] == "in progress"
    expect(page.locator("#accuracy b")).to_have_text(re.compile("99%|100%"))

    expect(page.locator("#ending p")).to_contain_text(f"follows from your {len(asked)} answers")

    press(page, "s")
    asked += answer_all(page, TRUTH.item)
    press(page, "Enter")
    expect(page.locator("#ending h2")).to_have_text("Checked")
    expected = [(PHASES[phase], "seen" if second in asked else "inferred") for second, phase in enumerate(TRUTH)]
    assert by_second(page, table) == expected
    assert rows_of(client)["a"]["state"] == "checked"


def test_backspace_brings_the_question_back_even_after_a_reload_and_cannot_tell_asks_elsewhere(app, calm_page, table):
    page = open_case(calm_page, app(), "a", mode=None)
    first = asked_second(page)
    assert shown_ms(page) == 1000 * first
    press(page, "3")
    assert asked_second(page) != first
    assert f"{first},{first + 1},Closure,seen" in saved(page, table)
    page.reload()
    asked_second(page)
    press(page, "Backspace")
    expect(page.locator("#toast")).to_contain_text("Took back the answer")
    page.wait_for_selector("#saving[data-state=saved]", state="attached")
    assert asked_second(page) == first
    assert not table.exists()

    press(page, "x")
    nearby = asked_second(page)
    assert nearby != first
    page.wait_for_selector("#saving[data-state=saved]", state="attached")
    assert not table.exists()
    page.reload()
    assert asked_second(page) == nearby


def test_an_answer_is_for_the_second_on_screen_and_a_hasty_second_key_for_none(app, page, table):
    open_case(page, app(), "a", mode=None)
    second = asked_second(page) + 10
    press(page, "Shift+ArrowRight")
    assert asked_second(page) == second
    page.evaluate("""() => {
      for (const key of "23") document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    }""")
    asked_second(page)
    assert [row for row in saved(page, table) if "seen" in row] == [f"{second},{second + 1},Repair,seen"]


@pytest.mark.parametrize("how", ["mouse", "key"])
def test_the_second_half_of_a_double_click_does_not_answer_the_next_question(app, calm_page, table, how):
    page = open_case(calm_page, app(), "a", mode=None)
    first = asked_second(page)
    # Both halves are made at once, and the second is held back until the next question shows, however slow that is.
    page.evaluate(
        """async (how) => {
      const half = () => how === "key" ? new KeyboardEvent("keydown", { key: "2", bubbles: true })
        : new MouseEvent("click", { bubbles: true });
      const [button, quiz] = ["#answers button:nth-child(2)", "#quiz"].map((each) => document.querySelector(each));
      for (const event of [half(), half()]) {
        while (quiz.dataset.state !== "asking") await new Promise(requestAnimationFrame);
        button.dispatchEvent(event);
      }
    }""",
        how,
    )
    assert [row for row in saved(page, table) if "seen" in row] == [f"{first},{first + 1},Repair,seen"]


def test_backspace_takes_back_an_answer_and_leaves_later_work_on_the_timeline(app, calm_page, table):
    page = open_case(calm_page, app(), "a", mode=None)
    answer_all(page, TRUTH.item, most=1)
    press(page, "j 1 Shift+ArrowRight j")
    asked_second(page)
    press(page, "Backspace")
    assert saved(page, table) == ["0,11,Access,set", "11,240,,unchecked"]


def test_the_timeline_opens_at_the_start_and_not_at_the_question(app, calm_page, table):
    page = open_case(calm_page, app(), "a", mode=None)
    assert asked_second(page) > 0
    press(page, "j")
    expect(page.locator("#now b")).to_have_text("0:00")
    press(page, "Shift+ArrowRight j")
    asked_second(page)
    press(page, "j")
    expect(page.locator("#now b")).to_have_text("0:10")


def test_the_words_are_true_before_any_answer_and_where_much_stays_in_doubt(app, calm_page, table, tmp_path):
    page = open_case(calm_page, with_prediction(app, tmp_path, [(0, 80), (1, 80), (2, 80)]), "a", mode=None)
    asked_second(page)
    expect(page.locator("#accuracy small")).to_have_text("from the model alone")
    expect(page.locator(".eyebrow")).to_contain_text(re.compile(r"Question 1 · about \d+ more"))

    tab = Tab(client := app())
    while (second := tab.question()) is not None:
        tab.edit("AnswerQuestion", second)
    open_case(page, client, "a", mode=None)
    expect(page.locator("#ending p")).to_contain_text(re.compile(r"Only about \d\d% is expected to be right"))
    expect(page.locator(".seal")).to_have_count(0)

    tab.save([[0, 96, "Access", "set"], [96, 240, None, "unchecked"]])
    tab.edit("MarkChecked")
    open_case(page, client, "a", mode="questions")
    expect(page.locator("#ending p")).to_contain_text("40% of it has a phase")


def test_ordinary_playing_takes_the_question_along(app, calm_page, table):
    page = open_case(calm_page, app(), "a", mode=None)
    first = asked_second(page)
    page.locator("#play-on").click()
    page.wait_for_function(f"() => document.querySelector('#quiz').dataset.second > {first + 1}")
    page.get_by_role("button", name="Pause").click()
    second = asked_second(page)
    assert shown_ms(page) == 1000 * second > 1000 * first
    press(page, "2")
    assert f"{second},{second + 1},Repair,seen" in saved(page, table)


@needs_ffmpeg
def test_a_recording_that_browsers_cannot_play_is_replayed_in_pictures(app, calm_page, tmp_path):
    stamped(tmp_path / "videos" / "a.ts", 20, MPEG2, fps=25)
    page = open_case(calm_page, app(), "a", mode=None)
    asked_second(page)
    page.locator("#inferred").click()
    second = asked_second(page)
    page.locator("#replay").click()
    page.wait_for_selector("#filmstrip :nth-child(5).playing")
    page.wait_for_selector("#filmstrip :nth-child(4).playing")
    assert shown_ms(page) == 1000 * second


def test_the_next_questions_picture_is_fetched_before_the_answer(app, calm_page, table):
    tab = Tab(client := app())
    first = tab.question()
    body = {"labels": tab.labels["labelling"], "second": first}
    likely = client.post(f"{tab.address}/likely-questions", json=body).json()
    with calm_page.expect_response(f"**/pictures/{likely[-1]}"):
        page = open_case(calm_page, client, "a", mode=None)
    assert asked_second(page) == first
    answer(page, str(TRUTH[first] + 1))
    assert asked_second(page) in likely


@pytest.mark.slow
def test_a_question_plays_its_surroundings_and_comes_to_rest_on_its_second(app, page, table):
    open_case(page, app(), "a", mode=None)
    second = asked_second(page)
    page.wait_for_selector("#stage video.shown")
    page.wait_for_selector("#stage canvas.shown")
    assert asked_second(page) == second
    assert shown_ms(page) == 1000 * second


def screenshot_at_rest(page, **options):
    """Pictures that were fetched ahead may still be drawn, so wait until nothing has changed for a second."""
    shots = [page.screenshot(**options)]
    while len(shots) < 30 and shots[-3:] != [shots[-1]] * 3:
        page.wait_for_timeout(500)
        shots.append(page.screenshot(**options))
    return shots[-1]


def test_the_screen_is_the_same_whatever_the_model_takes_the_moment_for(app, calm_page, table, tmp_path):
    shots = []
    for runs in ([(0, 200), (1, 20), (2, 20)], [(0, 20), (1, 200), (2, 20)]):
        page = open_case(calm_page, with_prediction(app, tmp_path, runs, [(0, 240)]), "a", mode=None)
        asked_second(page)
        page.locator("#inferred").click()
        assert asked_second(page) in (119, 120)
        page.mouse.move(0, 0)
        page.wait_for_function("""() => [...document.querySelectorAll("#filmstrip canvas")]
            .every((canvas) => canvas.getContext("2d").getImageData(99, 99, 1, 1).data[3])""")
        shots.append(screenshot_at_rest(page, mask=[page.locator("#accuracy")], animations="disabled"))
    assert shots[0] == shots[1]


def test_unchecked_stretches_follow_an_edit_without_being_saved(app, page, table, tmp_path):
    runs = [(0, 40), (1, 110), (2, 10), (1, 20), (2, 60)]
    open_case(page, with_prediction(app, tmp_path, runs), "a")
    go_to(page, 150)
    press(page, "a")
    expect(page.locator("#segments .phase")).to_have_text(list(PHASES))
    assert [row for row in saved(page, table) if "unchecked" not in row] == ["150,160,Closure,accepted"]


def test_the_questions_build_on_edits_but_not_on_what_a_key_left_open(app, page, table):
    open_case(page, app(), "a")
    press(page, "1")
    go_to(page, 47)
    press(page, "2 j")
    asked = answer_all(page, TRUTH.item, most=3)
    assert len(asked) == 3
    assert min(asked) > 47


def test_finishing_on_too_few_answers_has_to_be_confirmed(app, page, table):
    open_case(page, client := app(), "a", mode=None)
    answer_all(page, TRUTH.item, most=1)
    press(page, "c")
    expect(page.locator("dialog")).to_contain_text("is expected to be right so far")
    press(page, "Enter")
    expect(page.locator("dialog")).to_have_count(0)
    saved(page, table)
    assert rows_of(client)["a"]["state"] == "in progress"


@pytest.mark.slow
@pytest.mark.parametrize("size", [(768, 1024), (1024, 768)])
def test_twenty_phases_can_be_answered_by_touch_on_a_tablet_and_none_stays_shaded(app, browser, table, size):
    client = app(phases=[f"Phase number {number}" for number in range(20)])
    viewport = {"width": size[0], "height": size[1]}
    with browser.new_context(viewport=viewport, has_touch=True, is_mobile=True) as tablet:
        page = open_case(tablet.new_page(), client, "a", mode=None)
        second = asked_second(page)
        for selector in ("#stage", "#then-skip", "#inferred", "#accuracy", "#answers button >> nth=19"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.95)
        (button := page.get_by_role("button", name="Phase number 19")).tap()
        assert f"{second},{second + 1},Phase number 19,seen" in saved(page, table)
        expect(button).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize("count", [7, 14])
def test_long_names_of_phases_stay_within_their_buttons(app, calm_page, table, count):
    name = "Dissection of the hepatocystic triangle, up to the critical view of safety and its photograph"
    with sized(calm_page, 1366, 650):
        page = open_case(calm_page, app(phases=[f"{name} {number}" for number in range(count)]), "a", mode=None)
        asked_second(page)
        overflows = page.locator("#answers button").evaluate_all("""(buttons) => buttons.map((button, index) => {
          const [box, text] = [button, button.querySelector(".phase")].map((each) => each.getBoundingClientRect());
          const below = buttons[index + (buttons.length > 8 ? 2 : 1)]?.getBoundingClientRect().top ?? box.bottom;
          return Math.max(box.top - text.top, text.bottom - box.bottom, box.bottom - below);
        })""")
    assert max(overflows) <= 0
