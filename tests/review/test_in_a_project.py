"""The case screen on the record: earlier releases' labels, problems, spot checks, and what is outside the body."""

import shutil

import pytest
from playwright.sync_api import expect

from surgformer_hf import Project
from surgformer_hf.spot_checks import SpotChecks
from tests.support import FIXTURES
from tests.support.review import (
    PHASES,
    Tab,
    answer_all,
    asked_second,
    go_to,
    open_case,
    plain_video,
    predicted,
    press,
    saved,
    serving,
    write_result,
)


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The project that release 0.3 stored, which its README describes."""
    copy = shutil.copytree(FIXTURES / "release-0.3", tmp_path / "release")
    monkeypatch.setenv("SURGFORMER_CACHE", str(copy / "cache"))
    monkeypatch.chdir(copy / "project")
    return Project()


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project.create(tmp_path / "ours", phases=PHASES)
    plain_video(project.videos / "a.mp4", 60)
    monkeypatch.chdir(project.folder)
    return project


@pytest.fixture
def client(project):
    with serving("--port", 0) as client:
        yield client


def predict(project, runs=((0, 20), (1, 20), (2, 20)), **further):
    write_result(project.predicted_dir / "a", [project.videos / "a.mp4"], predicted(runs), **further)


def settled(page):
    page.wait_for_selector("#saving[data-state=saved]", state="attached")


def test_labels_of_release_0_3_open_whole_and_checked_cases_stay_checked_through_an_edit(released):
    states = {record.name: record.state for record in released.cases}
    with serving("--port", 0) as client:
        for name in ("op3", "op4", "op5", "op6", "2024/op8"):
            rows = (released.labels / f"{name}.csv").read_text().splitlines()[1:]
            tab = Tab(client, name)
            assert tab.labels["isChecked"] == (name in ("op3", "op6"))
            tab.edit("MarkOutside", outside=[0, 2])
            expected = [row.replace("inferred", "unconfirmed") for row in rows] if name == "op4" else rows
            assert (released.labels / f"{name}.csv").read_text().splitlines()[1:] == expected
        assert Tab(client, "op4").labels["unconfirmed"] == [[9, 36]]
    assert {record.name: record.state for record in released.cases} == states


def test_labels_for_a_recording_that_was_encoded_anew_wait_for_a_press_of_confirm(project, client, page):
    tab = Tab(client)
    tab.edit("Relabel", phase="Repair")
    tab.edit("MarkChecked")
    plain_video(project.videos / "a.mp4", 60, first_stamp=500)
    open_case(page, client, "a")
    expect(page.locator("#problem")).to_contain_text("was made for another recording")
    expect(page.locator("#problem")).not_to_contain_text("surgformer")
    expect(page.locator("#check")).to_have_text("Mark as checked")
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#check")).to_have_text("Checked")
    expect(page.locator("#problem")).to_have_count(0)
    assert project.cases[0].durations["Repair"] == 60


def test_a_sheet_that_stops_early_is_confirmed_and_one_with_a_typo_shows_no_prediction(project, client):
    predict(project)
    (project.labels / "a.csv").write_text("start,end,phase\n0,30,Acess\n")
    tab = Tab(client)
    assert "Acess" in tab.stored["problem"]
    assert (tab.stored["canConfirm"], tab.labels["segments"]) == (False, [[0, 60, -1, 0]])
    (project.labels / "a.csv").write_text("start,end,phase\n0,30,Access\n")
    assert "0:30–1:00" in tab.load().stored["problem"]
    tab.post("confirm")
    assert (tab.stored["problem"], tab.labels["isChecked"], project.cases[0].state) == (None, True, "checked")


def test_labels_that_fit_no_recording_can_be_attached(project, client, page):
    (project.labels / "old name.csv").write_text("start,end,phase\n0,60,Access\n")
    open_case(page, client, "a")
    page.get_by_text("Attach them").click()
    page.get_by_role("button", name="old name").click()
    expect(page.locator("#segments .phase")).to_have_text(["Access"])
    assert project.cases[0].state == "checked"


def test_stretches_outside_the_body_are_confirmed_moved_cleared_and_added_in_a_few_keys(project, client, page):
    predict(project, outside=((2, 8), (20, 28), (40, 44)))
    open_case(page, client, "a")
    expect(page.locator("#show-outside .count")).to_have_text("3")
    press(page, "Shift+O Enter")
    page.wait_for_selector("#outside[data-stretch='20,28']")
    go_to(page, 24)
    press(page, "e")
    page.wait_for_selector("#outside[data-stretch='20,25']")
    page.locator("#then-is-outside").click()
    page.wait_for_selector("#outside[data-stretch='40,44']")
    press(page, "x")
    expect(page.locator("#outside h2")).to_have_text("All stretches are confirmed")
    press(page, "j")
    asked_second(page)
    press(page, "j")
    go_to(page, 50)
    press(page, "o ArrowRight ArrowRight o")
    settled(page)
    [record] = project.cases
    assert (record.outside, record.state) == (((2, 8), (20, 25), (50, 53)), "predicted")
    assert record.outside_marks.inside == ((25, 28), (40, 44))


def test_outside_the_body_is_an_answer_and_can_be_said_of_a_teams_own_file(project, client, page):
    second = asked_second(open_case(page, client, "a", mode=None))
    press(page, "o")
    assert asked_second(page) != second
    settled(page)
    assert project.cases[0].outside_marks.outside == ((second, second + 1),)

    page.goto("about:blank")
    (sheet := project.labels / "ours.csv").write_text(text := "video,start,end,phase\na,0,60,Access\n")
    tab = Tab(client)
    assert "unsaved" not in tab.edit("MarkOutside", outside=[50, 55])
    assert "unsaved" not in tab.edit("MarkLookedThrough")
    assert (project.cases[0].outside[-1], project.cases[0].state, sheet.read_text()) == ((50, 55), "checked", text)


@pytest.mark.slow
def test_a_spot_check_shows_no_prediction_and_asks_until_every_boundary_is_settled(project, client, page):
    predict(project)
    assert Tab(client).edit("MarkChecked")["labels"]["isChecked"]  # Accepted unseen, before the draw.
    SpotChecks().adding([project.cases[0].case.identity()]).save(project.folder)
    open_case(page, client, "a", mode="timeline")
    expect(page.locator("#predicted, #show-timeline")).to_have_count(0)
    press(page, "c")
    expect(page.locator("#toast")).to_contain_text("only when no question is left")
    asked = answer_all(page, lambda second: (second >= 13) + (second >= 44))
    assert {12, 13, 43, 44} <= set(asked)
    press(page, "Enter")
    expect(page.locator("#then-next-case")).to_contain_text("Back to the study")
    assert {row.split(",")[-1] for row in saved(page, project.labels / "a.csv")} == {"seen", "inferred"}
    assert project.cases[0].durations == {"Access": 13, "Repair": 31, "Closure": 16}


@pytest.mark.slow
def test_a_new_case_is_predicted_before_its_first_question(released, page):
    plain_video(released.videos / "new.mp4", 30)
    with serving("--port", 0) as client:
        page.set_default_timeout(180_000)
        asked_second(open_case(page, client, "new", mode=None))
        page.set_default_timeout(30_000)
        expect(page.locator("#accuracy small")).to_have_text("from the model alone")
    assert released.records()["new"].state == "predicted"


def test_other_annotations_are_compared_with_the_labels(project, page, tmp_path):
    predict(project)
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / "a.csv").write_text("start,end,phase\n0,24,Access\n24,40,Repair\n40,60,Closure\n")
    with serving("--references", theirs, "--port", 0) as client:
        open_case(page, client, "a")
        expect(page.locator("#differences small")).to_have_text(["0:20 – 0:24 · 4 s"])


def test_recordings_are_read_through_before_their_cases_are_opened(project, monkeypatch):
    with serving("--port", 0) as client:
        while not project.records(measure=False)["a"].seconds:
            client.get("archive")
        monkeypatch.delattr("surgformer_hf.cases.joined_video.JoinedVideo")
        assert client.get(f"{Tab(client).address}/pictures/59").is_success
