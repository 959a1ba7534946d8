"""Nobody's work is lost: to a kill, to another tab, or to the app itself."""

import subprocess
import sys

import openpyxl
import pytest
from playwright.sync_api import expect

from surgformer_hf.labels.saved import versions
from surgformer_hf.storage.files import digest
from surgformer_hf.storage.output_folder import OutputFolder
from tests.support import free_port
from tests.support.recordings import clock_restart
from tests.support.review import PHASES, Tab, needs_ffmpeg, open_case, plain_video, press, rows_of, saved

ACCESS, REPAIR = [[0, 40, "Access", "set"]], [[0, 40, "Repair", "set"]]


@pytest.fixture
def table(tmp_path):
    plain_video(tmp_path / "videos" / "a.mp4")
    (tmp_path / "labels").mkdir()
    return tmp_path / "labels" / "a.csv"


@pytest.mark.slow
def test_edits_outlast_a_kill_of_the_server_and_then_of_the_tab(app, page, table, tmp_path):
    port = free_port()
    command = [sys.executable, "-X", "importtime", "-m", "surgformer_hf", "review", tmp_path / "videos", "--no-browser"]
    flags = ["--labels", table.parent, "--port", str(port), "--phases", *PHASES]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            doomed = page.context.new_page()
            doomed.goto(server.stdout.readline().decode())
            doomed.get_by_role("link", name="a").first.click()
            doomed.wait_for_selector("body[data-scanned]")
            press(doomed, "j Shift+Digit1")
            saved(doomed, table)
        finally:
            server.kill()
    assert " torch\n" not in (tmp_path / "log").read_text()
    press(doomed, "Shift+ArrowRight 2 Shift+ArrowRight 3")
    expect(doomed.locator("#unsaved")).to_contain_text("Not saved")
    doomed.close()
    assert table.read_text().splitlines()[1:] == ["0,40,Access,set"]

    open_case(page, app(port=port, phases=None), "a")
    assert saved(page, table) == ["0,10,Access,set", "10,20,Repair,set", "20,40,Closure,set"]
    assert page.evaluate("import('./review/static/saver.js').then((saver) => saver.draftKeys().size)") == 0


def test_two_tabs_cannot_overwrite_each_other_in_silence_and_both_sets_are_kept(app, page, table):
    client = app()
    page.route("**/stored", lambda route: route.abort())
    open_case(page, client, "a")
    other = Tab(client)
    assert other.save(REPAIR) == "saved"
    press(page, "Shift+Digit1")
    expect(page.locator("#unsaved")).to_contain_text("changed in another tab")
    assert "Repair" in table.read_text()

    page.unroute("**/stored")
    page.get_by_text("Load the other labels").click()
    expect(page.locator("#segments .phase")).to_have_text(["Repair"])
    assert "Repair" in table.read_text()
    open_case(page, client, "a")
    press(page, "h")
    page.locator("#versions .row", has_text="Put aside").click()
    expect(page.locator("#segments .phase")).to_have_text(["Access"])
    assert saved(page, table) == ["0,40,Access,set"]
    assert other.save([[0, 40, "Closure", "set"]]) == "conflict"


def test_a_tab_whose_labels_were_overwritten_says_so(app, page, table):
    open_case(page, client := app(), "a")
    press(page, "Shift+Digit1")
    saved(page, table)
    other = Tab(client)
    assert other.save(REPAIR) == "saved"
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#saving")).to_have_text("Changed elsewhere")
    page.get_by_text("Save mine over them").click()
    assert saved(page, table) == ["0,40,Access,set"]
    kept = client.get(f"{other.address}/versions").json()
    assert [version["labelling"]["stretches"] for version in kept] == [ACCESS, REPAIR, ACCESS]


@needs_ffmpeg
def test_a_draft_of_release_0_3_is_recovered_whole_though_the_header_understates_the_length(app, page, tmp_path):
    (tmp_path / "videos").mkdir()
    clock_restart(tmp_path / "videos" / "a.ts", 12, tmp_path)
    page.goto(f"{(client := app()).address}archive")
    spans = [[0, 2, "Access", "set"], [2, 9, "Repair", "set"], [9, 12, "Closure", "inferred"]]
    draft = {"labels": {"spans": spans, "checked": False}, "revision": ""}
    name = f"surgformer-draft {digest((tmp_path / 'labels').resolve(), 'a')} killed"
    page.evaluate("([name, draft]) => localStorage.setItem(name, JSON.stringify(draft))", [name, draft])
    open_case(page, client, "a")
    expect(page.locator("#draft")).to_contain_text("were recovered")
    assert saved(page, tmp_path / "labels" / "a.csv") == [
        "0,2,Access,set",
        "2,9,Repair,set",
        "9,12,Closure,unconfirmed",
    ]
    expect(page.locator("#unconfirmed")).to_contain_text("once you confirm it")


def test_nothing_is_put_into_the_labels_folder_before_the_first_edit(app, table):
    table.write_text("start,end,phase\n0,40,Access\n")
    tab = Tab(client := app())
    for address in ("archive", f"{tab.address}/versions", f"{tab.address}/stored"):
        assert client.get(address).is_success
    assert list(table.parent.iterdir()) == [table]


def test_labels_from_a_workbook_stay_reset_and_can_be_begun_again(app, page, table):
    book = openpyxl.Workbook()
    for row in (["start", "end", "phase"], [0, 40, "Access"]):
        book.active.append(row)
    book.save(table.with_suffix(".xlsx"))
    open_case(page, client := app(), "a")
    page.get_by_text("Edit these labels").click()
    expect(page.get_by_text("Edit these labels")).to_have_count(0)
    press(page, "x")
    assert saved(page, table) == ["0,40,,unchecked"]
    assert rows_of(client)["a"]["state"] == "new"
    press(page, "Shift+Digit2")
    assert saved(page, table) == ["0,40,Repair,set"]


def test_versions_say_what_was_done_and_can_be_restored_over_a_table_with_a_typo(app, page, table):
    open_case(page, client := app(), "a")
    for keys in ("Shift+Digit1", "Shift+Digit2"):
        press(page, keys)
        saved(page, table)
    table.write_text(typo := table.read_text().replace("Repair", "Reapir"))
    open_case(page, client, "a")
    press(page, "h")
    expect(page.locator("#versions .text > span")).to_have_text(["Repair, 0:00 to the end", "Access, 0:00 to the end"])
    page.locator("#versions .row").last.click()
    expect(page.locator("#problem")).to_have_count(0)
    assert saved(page, table) == ["0,40,Access,set"]
    assert [path.read_text() for path in table.parent.glob(".review/originals/*/a.csv")] == [typo]


def test_labels_are_not_saved_for_a_recording_that_replaced_the_one_on_screen(app, page, table, tmp_path):
    open_case(page, app(), "a")
    plain_video(tmp_path / "videos" / "a.mp4", first_stamp=500)
    press(page, "1")
    expect(page.locator("#unsaved")).to_contain_text("The recording was replaced")
    assert not table.exists()
    page.get_by_text("Load the other labels").click()
    expect(page.locator("#unsaved")).to_have_count(0)


@pytest.mark.slow
def test_a_failed_save_is_shown_and_tried_again(app, page, table, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    open_case(page, app(), "a")
    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "_publish", full_disk)
        press(page, "Shift+Digit1")
        expect(page.locator("#unsaved")).to_contain_text("the disk is full")
        with page.expect_download() as download:
            page.get_by_text("Download mine").click()
        assert download.value.path().read_text("utf-8-sig") == "start,end,phase,source\n0,40,Access,set\n"
    assert saved(page, table) == ["0,40,Access,set"]
    expect(page.locator("#unsaved")).to_have_count(0)


def test_a_teams_own_table_is_shown_and_replaced_only_by_consent_with_a_copy_kept(app, page, table):
    own = b"Start;End;Phase;Remark\r\n0:00;0:12;access;bleeding\r\n0:12;0:40;repair;\r\n"
    table.write_bytes(own)
    open_case(page, app(), "a")
    expect(page.locator("#segments .phase")).to_have_text(["Access", "Repair"])
    press(page, "3")
    assert table.read_bytes() == own
    press(page, "Enter")
    expect(page.locator("#hold")).to_have_count(0)
    press(page, "ArrowDown .")
    assert saved(page, table) == ["0,12,Access,imported", "12,13,Access,set", "13,40,Repair,imported"]
    assert [path.read_bytes() for path in table.parent.glob(".review/originals/*/a.csv")] == [own]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a-phase.txt", "start\tend\tphase\n0\t40\tAccess"),
        ("all.csv", "video,start,end,phase\na,0,40,Access\nb,0,9,Repair"),
    ],
)
def test_a_file_of_another_name_is_left_alone_and_never_shadowed_in_silence(app, table, name, text):
    table.with_name(name).write_text(text)
    tab = Tab(app())
    assert tab.rows == ["0,40,Access,imported"]
    assert tab.save(REPAIR) == "conflict"
    tab.post("take-over")
    assert tab.save(REPAIR) == "saved"
    assert table.with_name(name).read_text() == text
    assert name in tab.load().stored["note"]
    assert tab.rows == ["0,40,Repair,set"]


@pytest.mark.parametrize(("end", "state"), [(39, "checked"), (20, "in progress")])
def test_taking_a_file_over_leaves_the_cases_state_as_it_was(app, table, end, state):
    table.write_text(f"start,end,phase\n0,9,Access\n12,{end},Repair\n")
    tab = Tab(client := app())
    assert rows_of(client)["a"]["state"] == state
    assert tab.post("take-over").is_success
    assert (rows_of(client)["a"]["state"], tab.labels["isChecked"]) == (state, state == "checked")


def test_a_table_that_was_edited_by_hand_meanwhile_is_not_overwritten(app, table):
    tab = Tab(app())
    tab.save(ACCESS)
    table.write_text(edited := table.read_text().replace("Access", "Closure"))
    assert tab.save(REPAIR) == "conflict"
    assert tab.post("take-over").status_code == 409
    assert table.read_text() == edited
    assert "Closure" in tab.rows[0]


@pytest.mark.parametrize("text", ["start,end,phase\n0,40,Unheard of", "shopping list"])
def test_a_table_that_cannot_be_read_is_named_and_kept(app, table, text):
    table.write_text(text)
    tab = Tab(app())
    assert "a.csv" in tab.stored["problem"]
    assert tab.save(ACCESS) == "conflict"
    assert tab.post("take-over").status_code == 409
    assert table.read_text() == text


def test_labels_are_held_when_the_recording_or_the_phases_have_changed(app, table, tmp_path):
    Tab(app()).save(REPAIR)
    before = table.read_bytes()
    assert "'Repair'" in Tab(app(phases=["Access", "Closure"])).stored["problem"]
    plain_video(tmp_path / "videos" / "a.mp4", first_stamp=500)
    tab = Tab(app())
    assert "another recording" in tab.stored["problem"]
    assert tab.save(ACCESS) == "conflict"
    assert table.read_bytes() == before


def test_a_kill_between_the_two_writes_loses_only_that_action(app, table):
    tab = Tab(app())
    tab.save(ACCESS)
    first = table.read_bytes()
    tab.save(REPAIR)
    table.write_bytes(first)
    tab = Tab(app(), editor="later tab")
    assert (tab.rows, tab.stored["hold"]) == (["0,40,Access,set"], None)
    assert tab.save(REPAIR) == "saved"


def test_old_versions_are_thinned_but_each_tabs_last_is_kept(app, table, monkeypatch):
    monkeypatch.setattr(versions, "_RECENT", 3)
    monkeypatch.setattr(versions, "_PERIOD_SECONDS", 10**12)
    client = app()
    for editor in ("one", "two"):
        tab = Tab(client, editor=editor)
        for end in range(1, 6):
            tab.save([[0, end, "Access", "set"], [end, 40, None, "unchecked"]])
    assert [version["number"] for version in client.get(f"{tab.address}/versions").json()] == [10, 9, 8, 5]


def test_malformed_labels_and_edits_are_refused(app, table):
    spans = [
        [],
        [[1, 40, "Access", "set"]],
        [[0, 9, "Access", "set"], [8, 40, "Repair", "set"]],
        [[0, 40, "Access", "unchecked"]],
        [[0, 40, "Other", "set"]],
        [[0, 0.5, "Access", "set"]],
        [[0, 10**9, "Access", "set"]],
        ["text"],
    ]
    edits = [
        {"type": "Other", "second": 0},
        {"type": "StartPhase", "second": -1, "phase": "Access"},
        {"type": "StartPhase", "second": 0, "phase": "Other"},
        {"type": "MarkOutside", "second": 0, "outside": [5, 5]},
    ]
    bodies = [{"labels": {key: each}} for each in spans for key in ("stretches", "spans")]
    bodies += [{"labels": {"stretches": ACCESS}, "edits": [edit]} for edit in edits]
    tab = Tab(app())
    assert {tab.client.put(f"{tab.address}/labels", json=body).status_code for body in bodies} == {400}
    assert not table.exists()


def test_deeply_nested_json_is_refused(app, table):
    tab = Tab(app())
    for address in ("labels", "take-over", "versions", "likely-questions", "confirm"):
        for body in ("[" * 200_000, '{"unknown":' + "[" * 200_000):
            method = "PUT" if address == "labels" else "POST"
            assert tab.client.request(method, f"{tab.address}/{address}", content=body).status_code == 400
