"""The study in the app, on a made-up archive."""

import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from surgformer_hf import Project
from tests.support.operations import PHASES
from tests.support.review import answer_all, plain_video, predicted, press, rows_of, serving, write_result
from tests.support.studies import Archive

NAMES = [f"op{number:02}" for number in range(50)]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    (archive := Archive(tmp_path / "ours")).add(np.random.default_rng(0), NAMES)
    grades = {name: "<b>Trainee" if number % 2 else "Consultant" for number, name in enumerate(NAMES)}
    archive.set_columns(grade=grades, number={name: name[2:] for name in NAMES})
    monkeypatch.chdir(archive.project.folder)
    return archive


def test_spot_checks_are_drawn_and_then_correct_the_table_which_is_saved(archive, page):
    archive.label(*NAMES[:3])
    with serving("--port", 0) as client:
        page.goto(client.address)
        page.get_by_role("link", name="Study").click()
        page.get_by_label("Groups").select_option("number")
        expect(page.get_by_role("alert")).to_contain_text(
            "too many for groups; draw the durations against it with “Over”"
        )
        page.get_by_label("Groups").select_option("grade")

        # Each n is the number behind its own median, and checked and predicted cases are never pooled.
        def repair(column):
            return page.locator("tbody", has_text="Repair").locator(f"td:nth-child({column})")

        expect(repair(2)).to_have_text(["<b>Trainee", "<b>Trainee", "Consultant", "Consultant"])
        expect(repair(3)).to_have_text(["checked", "predicted"] * 2)
        expect(repair(4)).to_have_text(["1", "24", "2", "23"])

        page.get_by_role("button", name="Draw 40 spot checks").click()
        link = page.get_by_role("link", name="Label the next spot check")
        expect(link).to_be_visible()
        drawn = {name: row["id"] for name, row in rows_of(client).items() if row["isSpotCheck"]}
        assert len(drawn.keys() - NAMES[:3]) == 40
        assert link.get_attribute("href").removeprefix("?case=") in drawn.values()
        archive.label(*drawn)
        page.reload()
        expect(repair(3)).to_have_text(["corrected"] * 2)
        expect(page.locator("#report img")).not_to_have_js_property("naturalWidth", 0)

        page.get_by_role("button", name="Save").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="The page").click()
        assert download.value.path().read_bytes() == Path("study/study.html").read_bytes()
        assert page.locator("#methods").inner_text() == json.loads(Path("study/study.json").read_text())["methods"]


def test_the_projects_choice_of_groups_holds_until_another_is_made(archive):
    with Path("surgformer.yaml").open("a") as settings:
        settings.write("by: Grade\n")
    with serving("--port", 0) as client:
        assert [len(client.get(address).json()["groups"]) for address in ("study", "study?by=")] == [2, 1]
        assert client.get("study/learning-curve.svg").status_code == 404


def test_a_spot_check_that_is_answered_on_its_screen_counts(page, tmp_path, monkeypatch):
    project = Project.create(tmp_path / "ours", phases=PHASES)
    video = plain_video(project.videos / "op1.mp4")
    write_result(project.predicted_dir / "op1", [video], predicted([(0, 15), (1, 15), (2, 10)]))
    monkeypatch.chdir(project.folder)
    with serving("--port", 0) as client:
        page.goto(f"{client.address}?study")
        page.get_by_role("button", name="Draw 1 spot check").click()
        page.get_by_role("link", name="Label the next spot check").click()
        answer_all(page, lambda second: (second >= 12) + (second >= 31))
        press(page, "Enter")
        expect(page.locator("#ending h2")).to_have_text("Checked")
        page.locator("#ending").get_by_role("button", name="Back to the study").click()
        expect(page.locator("#spot-checks")).to_contain_text("Every case is checked")
    study = project.study()
    assert study["groups"][0]["spot_checks"] == ["op1"]
    assert [row["mean"] for row in study["durations"]] == [12, 19, 9, 40]
