"""What is wrong in a project shows in the archive, as it does in `status` and the summary, and is mended there."""

import csv
import json
import shutil
from pathlib import Path

import av
import pytest
from playwright.sync_api import expect

from surgformer_hf.cases.synthetic import write_video
from tests.support import FIXTURES
from tests.support.operations import PHASES
from tests.support.review import rows_of, serving


@pytest.fixture
def client(tmp_path, monkeypatch):
    """The app, on the project that release 0.3 stored."""
    copy = shutil.copytree(FIXTURES / "release-0.3", tmp_path / "release")
    monkeypatch.setenv("SURGFORMER_CACHE", str(copy / "cache"))
    monkeypatch.chdir(copy / "project")
    with serving("--port", 0) as client:
        rows_of(client)
        yield client


def encode_anew(name, new_name=None):
    with av.open(old := Path(f"videos/{name}.mp4")) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    old.unlink()
    write_video(Path(f"videos/{new_name or name}.mp4"), frames, fps=1, lossless=True)


def table_in(text):
    return list(csv.DictReader(text.splitlines()))


def test_status_the_summary_and_the_table_agree(client, surgformer):
    encode_anew("op1")
    Path("videos/op2.mp4").rename("videos/renamed.mp4")
    Path("labels/op7.csv").write_text("start (s),end (s),phase\n0,12,Repair\n")
    Path("videos/broken.mp4").write_text("no video")
    shutil.copy("videos/op3.mp4", "videos/twin.mp4")
    surgformer("predict")
    rows, summary = rows_of(client), table_in(Path("predicted/summary.csv").read_text(encoding="utf-8-sig"))
    states = {case["name"]: case["state"] for case in json.loads(surgformer("status", "--json")[1])["cases"]}
    assert (
        {name: row["state"] for name, row in rows.items()} == states == {row["case"]: row["state"] for row in summary}
    )
    assert [states[name] for name in ("op1", "renamed", "op7", "broken")] == [
        "problem",
        "checked",
        "in progress",
        "problem",
    ]
    for row in summary:
        assert (rows[row["case"]]["durations"] or [None] * 3) == [
            int(row[each]) if row[each] else None for each in PHASES
        ]
    assert rows["op1"]["problem"].endswith("if it fits this one, press Confirm, and else move it away")


def test_a_row_that_fits_no_case_an_unplugged_folder_and_an_unknown_file_are_named(client):
    with Path("cases.csv").open("a") as table:
        table.write("nobody,Surgeon B\n")
    Path("videos/drive").symlink_to("/no/such/drive", target_is_directory=True)
    Path("videos/film.xyz").write_bytes(bytes(2 << 20))
    notes = client.get("archive").json()["notes"]
    assert [sum(name in note for note in notes) for name in ("nobody", "drive", "film.xyz")] == [1, 1, 1]


def test_a_damaged_recording_does_not_keep_predicting_the_next_step(client, surgformer):
    Path("videos/broken.mp4").write_text("no video")
    surgformer("predict")
    rows_of(client)
    assert client.get("archive").json()["project"]["unpredicted"] == 0


def test_the_export_keeps_a_negative_number_and_has_no_heading_twice(client):
    Path("cases.csv").write_text("case,state,change,Repair\nop1,Ohio,-1.5,=1+1\n")
    response = client.post("archive/export", json={"ids": [rows_of(client)["op1"]["id"]]})
    (row,) = table_in(response.content.decode("utf-8-sig"))
    assert (row["state"], row["state (cases.csv)"], row["change"]) == ("checked", "Ohio", "-1.5")
    assert (row["Repair"], row["Repair (cases.csv)"]) == ("14", "'=1+1")


def test_labels_are_confirmed_and_attached_and_a_case_is_left_out(client, page):
    for name in ("op1", "op2", "op6"):
        encode_anew(name)
    encode_anew("op3", "unknown")
    page.goto(client.address)

    def row(name):
        return page.locator("tbody tr").filter(has=page.get_by_role("link", name=name, exact=True))

    def press(verb):
        page.get_by_role("dialog").get_by_role("button", name=verb).click()

    expect(row("op1")).to_contain_text("was made for another recording")
    row("op1").get_by_role("button", name="Confirm").click()
    press("Confirm")
    expect(page.locator("tbody [data-state=problem]")).to_have_count(2)
    page.get_by_role("button", name="Confirm all").click()
    press("Confirm")
    expect(page.locator("tbody [data-state=problem]")).to_have_count(0)
    page.get_by_role("button", name="Attach").click()
    page.get_by_label("belong to the recording of").select_option(label="unknown")
    press("Attach")
    expect(page.locator("tbody [data-state=checked]")).to_have_count(4)
    assert rows_of(client)["unknown"]["durations"] == [12, 14, 8]

    row("op2").get_by_role("button", name="Leave out").click()
    page.get_by_label("The reason").fill("=converted, <b>open")
    page.keyboard.press("Enter")
    expect(row("op2")).to_contain_text("=converted, <b>open")
    assert client.get("study").json()["leftOut"] == [{"name": "op2", "reason": "=converted, <b>open"}]
    row("op2").get_by_role("button", name="Left out").click()
    press("Take it in again")
    expect(row("op2")).not_to_contain_text("converted")
