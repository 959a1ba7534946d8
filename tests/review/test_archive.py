"""The archive screen, and how recordings, results and labels are paired."""

import csv
import shutil
import subprocess
import threading
import time
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given
from playwright.sync_api import expect

from surgformer_hf.cases.case import Case
from surgformer_hf.project import Project
from surgformer_hf.review.archive_rows import CaseRow
from surgformer_hf.review.outliers import limits_of, rare_steps
from surgformer_hf.review.suggestions import suggest
from surgformer_hf.storage import identity
from surgformer_hf.timeline import runs_of
from tests.support import FIXTURES
from tests.support.recordings import ffmpeg
from tests.support.review import (
    PHASES,
    needs_ffmpeg,
    open_case,
    plain_video,
    predicted,
    press,
    rows_of,
    serving,
    write_result,
)
from tests.support.timelines import from_runs, runs


def case_of(client, name):
    return client.get(f"cases/{rows_of(client)[name]['id']}/").json()


def save(client, name, spans, checked=True):
    address = f"cases/{rows_of(client)[name]['id']}/labels"
    labels = {"stretches": spans, "checked": checked}
    body = {"labels": labels, "revision": client.get(address).json()["stored"]["revision"], "editor": "tab"}
    client.put(address, json=body).raise_for_status()


def notes_of(client):
    rows_of(client)
    return " ".join(client.get("archive").json()["notes"])


def copies(video, folder, names):
    """Distinct recordings, without encoding each: a player ignores an MP4's trailing `free` box."""
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(names):
        (path := folder / f"{name}.mp4").write_bytes(video.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4))
        yield path


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


@pytest.mark.slow
def test_the_table_puts_the_least_certain_first_and_marks_searches_sorts_and_exports(app, page, tmp_path):
    plans = {f"case{number}": [(0, 10), (1, 20), (2, 10)] for number in range(1, 9)}
    plans |= {"case9": [(0, 10), (2, 10), (1, 20)], "case10": [(0, 25), (1, 15)]}
    for number, (name, plan) in enumerate(plans.items()):
        video = plain_video(tmp_path / "videos" / f"{name}.mp4", first_stamp=number)
        write_result(tmp_path / "results" / name, [video], predicted(plan, [(0, (7 * number) % 10)]))
    plain_video(tmp_path / "videos" / "=<b>new.mp4", 30)
    (tmp_path / "videos" / "broken.mp4").write_text("no video")
    page.goto(app("--results", tmp_path / "results").address)

    names = page.locator("tbody a")
    expect(names).to_have_text(["broken", *(f"case{n}" for n in (8, 5, 2, 9, 6, 3, 10, 7, 4, 1)), "=<b>new"])
    expect(page.locator(".problem")).to_contain_text("not a video")
    page.get_by_role("button", name="Unusual").click()
    expect(page.locator(".remark")).to_have_text(
        ["Rare order: Access → Closure · Rare order: Closure → Repair", "Long Access (0:25)"]
    )
    page.get_by_role("button", name="All").click()
    page.get_by_role("button", name="Case", exact=True).click()
    with page.expect_download() as download:
        press(page, "e")
    header, *rows = csv.reader(download.value.path().read_text("utf-8-sig").splitlines())
    assert header[:8] == ["case", "seconds", "state", "checked_seconds", "confidence", "Access", "Repair", "Closure"]
    assert rows[0][:3] == ["'=<b>new", "30", "new"]
    assert rows[-1] == ["case10", "40", "predicted", "0", "0.944", "25", "15", "0", "Long Access (0:25)"]
    press(page, "s E 1")
    expect(names).to_have_text(["case1", "case10"])


def test_results_of_format_1_open_with_their_confidence(app, tmp_path):
    stored = FIXTURES / "format-1"
    shutil.copytree(stored / "recordings", tmp_path / "videos")
    client = app("--results", stored / "predictions", phases=None)
    table = np.loadtxt(stored / "predictions" / "one.csv", delimiter=",", skiprows=1, usecols=range(2, 9))
    assert rows_of(client)["one"]["confidence"] == pytest.approx(table.max(axis=1).mean(), abs=1e-4)
    assert rows_of(client)["2024/two"]["state"] == "predicted"

    joined = case_of(app("--results", stored / "predictions-offline", phases=None), "joined")
    assert [part["file"] for part in joined["parts"]] == ["one.mp4", "two.mp4"]


def test_files_of_the_same_names_get_their_own_results_and_a_joined_case_is_remembered(app, tmp_path):
    for phase, folder in enumerate(["x", "y"]):
        files = [plain_video(tmp_path / "first" / folder / f"{n}.mp4", 5, 10 * phase + n) for n in (1, 2)]
        write_result(tmp_path / "results" / f"patient{phase}", files, predicted([(phase, 10)]))
    (tmp_path / "first").rename(tmp_path / "videos")
    client = app("--results", tmp_path / "results")
    assert {name: row["ribbon"] for name, row in rows_of(client).items()} == {
        "patient0": [[0, 10, 0]],
        "patient1": [[0, 10, 1]],
    }
    save(client, "patient1", [[0, 10, "Repair", "set"]])
    assert {name: row["files"] for name, row in rows_of(app()).items()} == {"x/1": 1, "x/2": 1, "patient1": 2}


def test_cases_are_named_and_joined_as_train_pairs_them_with_labels(app, tmp_path):
    for stamp, name in enumerate(["case01/a", "case01/b", "op_part1", "op_part2", "2024/late", "2024/other"]):
        plain_video(tmp_path / "videos" / f"{name}.mp4", 5, stamp)
    (tmp_path / "labels").mkdir()
    for name, end in (("case01", 10), ("op", 4), ("late", 5)):
        (tmp_path / "labels" / f"{name}.csv").write_text(f"start,end,phase\n0:00,0:{end:02},Access")
    assert {name: (row["files"], row["state"]) for name, row in rows_of(app()).items()} == {
        "case01": (2, "checked"),
        "op": (2, "in progress"),
        "2024/late": (1, "checked"),
        "2024/other": (1, "new"),
    }


def test_a_result_of_another_recording_or_other_phases_is_not_shown(app, tmp_path):
    video = plain_video(tmp_path / "videos" / "a.mp4")
    write_result(tmp_path / "results" / "a", [video], predicted([(1, 40)]))
    case = case_of(app("--results", tmp_path / "results", phases=["Extra", "closure", "repair", "access"]), "a")
    assert case["prediction"]["runs"] == [[0, 40, 2]]
    assert case["prediction"]["doubts"] == []
    case = case_of(app("--results", tmp_path / "results", phases=["Access", "Repair"]), "a")
    assert case["prediction"] is None
    assert "other phases" in case["notes"][0]
    plain_video(video, first_stamp=1)
    case = case_of(app("--results", tmp_path / "results"), "a")
    assert case["prediction"] is None
    assert "another recording" in case["notes"][0]


def test_a_recording_that_takes_another_patients_name_gets_none_of_their_figures(app, tmp_path):
    first = plain_video(tmp_path / "videos" / "patientA" / "video.mp4")
    checked = plain_video(tmp_path / "videos" / "op.mp4", first_stamp=1)
    write_result(tmp_path / "results" / "patientA" / "video", [first], predicted([(1, 40)]))
    client = app("--results", tmp_path / "results")
    save(client, "op", [[0, 40, "Repair", "set"]])
    assert {row["figures"] for row in rows_of(client).values()} == {"predicted", "checked"}

    shutil.rmtree(first.parent)
    plain_video(tmp_path / "videos" / "patientB" / "video.mp4", first_stamp=2)
    plain_video(checked, first_stamp=3)
    for each in (rows_of(client), rows_of(client := app("--results", tmp_path / "results"))):
        assert {name: row["state"] for name, row in each.items()} == {"patientB/video": "new", "op": "problem"}
        assert [row["durations"] for row in each.values()] == [None, None]
        assert "another recording" in each["op"]["problem"]
    assert "belong to none of the recordings here: patientA/video" in notes_of(client)


def test_an_edit_that_the_sample_misses_is_found_by_a_hash_that_nobody_waits_for(app, tmp_path, monkeypatch):
    video = plain_video(tmp_path / "videos" / "a.mp4")
    content = bytearray(video.read_bytes() + (8 << 20).to_bytes(4) + b"free" + bytes((8 << 20) - 8))
    video.write_bytes(content)
    write_result(tmp_path / "results" / "a", [video], predicted([(1, 40)]))
    content[2 << 20] = 1
    video.write_bytes(content)
    time.sleep(0.05)  # The hash of a file that has only just changed is not remembered.

    may_hash, hash_whole = threading.Event(), identity._hash_whole
    monkeypatch.setattr(identity, "_hash_whole", lambda path: may_hash.wait(30) and hash_whole(path))
    client = app("--results", tmp_path / "results")
    assert rows_of(client)["a"]["state"] == "predicted"
    may_hash.set()
    deadline = time.monotonic() + 30
    while rows_of(client)["a"]["state"] != "new":
        assert time.monotonic() < deadline


def test_what_comes_and_goes_while_the_app_runs_is_listed_or_noted(app, tmp_path):
    video = plain_video(tmp_path / "videos" / "a.mp4")
    write_result(tmp_path / "results" / "a", [video], predicted([(1, 40)]))
    client = app("--results", tmp_path / "results")
    assert notes_of(client) == ""
    save(client, "a", [[0, 40, "Repair", "set"]])

    whole = plain_video(tmp_path / "elsewhere.mp4", 30, first_stamp=1).read_bytes()
    (arriving := tmp_path / "videos" / "b.mp4").write_bytes(whole[:100])
    assert rows_of(client)["b"]["problem"]
    arriving.write_bytes(whole)
    assert rows_of(client)["b"]["problem"] is None
    assert rows_of(client)["b"]["seconds"] == 30

    (tmp_path / "results" / "a.json").write_text((tmp_path / "results" / "a.json").read_text()[:200])
    assert "a.json: is damaged" in notes_of(client)
    (tmp_path / "labels" / "nobody.csv").write_text("start,end,phase\n0:00,0:10,Access")
    video.unlink()
    assert "fit no case: a, nobody; put their recordings back, or press Attach" in notes_of(client)
    arriving.unlink()
    assert rows_of(client) == {}


@needs_ffmpeg
def test_lengths_are_the_pictures_own_whatever_the_header_says(app, tmp_path):
    source, videos = plain_video(tmp_path / "source.mp4", 20), tmp_path / "videos"
    videos.mkdir()
    with (videos / "piped.mkv").open("wb") as pipe:
        command = ["ffmpeg", "-v", "error", "-i", source, "-c", "copy", "-f", "matroska", "-seekable", "0", "pipe:"]
        subprocess.run(command, stdout=pipe, check=True)
    ffmpeg("-i", source, "-f", "lavfi", "-i", "sine=d=40:r=8000", "-c:v", "copy", "-c:a", "mp2", videos / "sound.mkv")
    client = app()
    assert {name: row["seconds"] for name, row in rows_of(client).items()} == {"piped": 20, "sound": 20}
    save(client, "sound", [[0, 20, "Repair", "set"]])
    assert rows_of(client)["sound"]["state"] == "checked"
    save(client, "piped", [[0, 5, "Repair", "set"], [5, 20, None, "set"]], checked=False)
    assert rows_of(client)["piped"]["checkedSeconds"] == 5


def test_the_list_never_waits_for_a_scan(app, tmp_path, monkeypatch):
    plain_video(tmp_path / "videos" / "a.mp4")
    may_scan, open_recording = threading.Event(), Case.open
    monkeypatch.setattr(Case, "open", lambda case: may_scan.wait(30) and open_recording(case))
    client = app()
    (row,) = client.get("archive").json()["rows"]
    assert row["isPending"]
    assert row["seconds"] is None
    may_scan.set()
    assert rows_of(client)["a"]["seconds"] == 40


def test_cases_whose_names_are_nearly_alike_each_keep_their_own_labels(app, tmp_path):
    for stamp, name in enumerate(["op1.mp4", "op1.mov", "Case 1.mp4", "video01.mp4"]):
        plain_video(tmp_path / "videos" / "made.mp4", 5, stamp).rename(tmp_path / "videos" / name)
    client = app()
    save(client, "op1.mov", [[0, 5, "Repair", "set"]])
    save(client, "Case 1", [[0, 5, "Access", "set"]])
    assert {name: row["durations"] for name, row in rows_of(app()).items()} == {
        "op1.mp4": None,
        "op1.mov": [0, 5, 0],
        "Case 1": [5, 0, 0],
        "video01": None,
    }


def test_phases_and_joins_are_remembered_once_something_is_saved(app, tmp_path):
    for part in (1, 2):
        plain_video(tmp_path / "videos" / f"op_part{part}.mp4", 5, part)
    save(app("--join-parts"), "op", [[0, 10, "Repair", "set"]])
    client = app(phases=None)
    assert {name: row["files"] for name, row in rows_of(client).items()} == {"op": 2}
    assert tuple(phase["name"] for phase in client.get("archive").json()["phases"]) == PHASES


def test_unfamiliar_and_incomplete_cases_stay_out_of_the_figures_until_checked(app, tmp_path):
    source = plain_video(tmp_path / "source.mp4")
    *usual, odd, cut = copies(source, tmp_path / "videos", [*"abcdefg", "odd", "cut"])
    for number, video in enumerate(usual):
        write_result(tmp_path / "results" / video.stem, [video], predicted([(0, 10), (1, 30)], [(0, number)]))
    write_result(tmp_path / "results" / "odd", [odd], replace(predicted([(2, 40)]), unfamiliar=True))
    write_result(tmp_path / "results" / "cut", [cut], predicted([(0, 40)]), incomplete=True)
    client = app("--results", tmp_path / "results")
    rows, archive = rows_of(client), client.get("archive").json()
    assert list(rows)[:3] == ["odd", "g", "f"]
    assert [name for name, row in rows.items() if not row["figures"]] == ["odd", "cut"]
    assert rows["odd"]["remarks"] == ["Unfamiliar to the model, so it is in no figure"]
    assert [each["name"] for each in archive["suggestions"]] == ["odd", "g", "f"]
    assert "Unlike" in archive["suggestions"][0]["why"]

    save(client, "odd", [[0, 10, "Access", "set"], [10, 40, "Repair", "set"]])
    assert rows_of(client)["odd"]["figures"] == "checked"


@pytest.fixture
def department(tmp_path, monkeypatch):
    """A project of 170 predicted cases, served. The longest Repair, 39 s, is in the second, and the last is checked."""
    project = Project.create(tmp_path / "ours", phases=PHASES)
    names = [f"laparoscopic operation of the twelfth of March in theatre four, number {n:03}" for n in range(170)]
    for number, video in enumerate(copies(plain_video(tmp_path / "source.mp4"), project.videos, names)):
        repair = 39 if number == 1 else 20 + number % 17
        timeline = replace(predicted([(0, 40 - repair), (1, repair)]), unfamiliar=number == 2)
        write_result(project.predicted_dir / video.stem, [video], timeline)
    surgeons = "".join(f'"{name}",{"<b>Ng" if number % 2 else "Okafor"}\n' for number, name in enumerate(names[:-1]))
    project.table_file.write_text(f"case,surgeon\n{surgeons}")
    monkeypatch.chdir(project.folder)
    with serving("--port", 0) as client:
        save(client, names[-1], [[0, 30, "Access", "set"], [30, 40, "Repair", "set"]])
        yield client, names


@pytest.mark.slow
def test_a_department_sees_every_case_sorts_by_a_phase_filters_and_finds_its_place_again(department, page):
    client, names = department
    page.goto(client.address)
    page.get_by_label("Sort by a phase").select_option(label="Repair")
    expect(page.locator("tbody a").first).to_have_text(names[1])
    expect(page.locator("td.duration-cell").first).to_have_text("≈ 0:39")
    assert page.locator("tbody a").first.evaluate("link => link.scrollWidth <= link.clientWidth")
    *_, checked, unfamiliar = exported(page)
    assert checked["Repair"] == "10"
    assert unfamiliar["Repair"] == ""
    assert unfamiliar["surgeon"] == "Okafor"

    page.get_by_role("button", name="surgeon").click()
    expect(page.locator("td.column-cell").first).to_have_text("<b>Ng")
    page.get_by_label("Filter by surgeon").select_option(label="(none)")
    expect(page.locator("tbody a")).to_have_text(names[-1:])

    page.get_by_role("button", name="Predicted").click()
    page.get_by_label("Filter by surgeon").select_option(label="Okafor")
    expect(page.locator("tbody a")).to_have_count(60)
    page.locator("tbody a").last.scroll_into_view_if_needed()
    page.locator("tbody a").nth(80).scroll_into_view_if_needed()
    page.wait_for_timeout(100)  # The scroll event follows with the next frame.
    shown, top = page.locator("tbody a").all_inner_texts(), page.locator(".scroller").evaluate("box => box.scrollTop")
    page.locator("tbody a").nth(80).click()
    page.get_by_role("button", name="Cases").click()
    expect(page.locator("tbody a")).to_have_text(shown)
    assert page.locator(".scroller").evaluate("box => box.scrollTop") == top
    expect(page.get_by_role("button", name="Predicted")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_label("Filter by surgeon")).to_have_value("=okafor")


@pytest.mark.slow
def test_an_unsaved_draft_shows_in_the_archive(app, page, tmp_path):
    for stamp, name in enumerate("ab"):
        plain_video(tmp_path / "videos" / f"{name}.mp4", first_stamp=stamp)
    client = app()
    open_case(page, client, "b")
    app.stop()
    press(page, "2")
    page.wait_for_selector("#saving[data-state=failed]")
    page.goto("about:blank")
    page.goto(app(port=urlsplit(client.address).port).address)
    expect(page.locator("tbody tr", has_text="Unsaved changes").locator("a")).to_have_text(["b"])


def test_suggestions_finish_what_is_begun_and_differ_from_the_checked_cases_and_each_other():
    def row(name, surgeon, state="predicted", confidence=0.9, **further):
        known = {"durations": [5, 5], "seconds": 10, "state": state, "confidence": confidence}
        return CaseRow(name=name, columns={"surgeon": surgeon}, **known, **further)

    rows = [row("done", "A", "checked"), row("a", "A", confidence=0.85), row("b1", "B"), row("b2", "B")]
    found = suggest([*rows, row("begun", "A", "in progress")], ["Access", "Repair"])
    assert [each["name"] for each in found] == ["begun", "b1", "a"]
    assert found[1]["why"] == "No checked case has surgeon B"
    others = [row("out", "C", confidence=0.1, left_out="converted"), row("drawn", "A", is_spot_check=True)]
    assert [each["name"] for each in suggest([*rows, *others], ["Access", "Repair"])] == ["drawn", "b1", "a"]


def test_references_are_read_as_any_labels_are(app, tmp_path):
    plain_video(tmp_path / "videos" / "a.mp4")
    (tmp_path / "second.csv").write_text("video;from;to;step\na;0:00;0:15;Access\na;0:15;0:40;closure")
    assert case_of(app("--references", tmp_path / "second.csv"), "a")["reference"] == [[0, 15, 0], [15, 40, 2]]


def test_too_few_cases_and_flicker_make_nothing_unusual():
    usual, flickering = [(0, 60, 0), (60, 120, 1)], [(0, 30, 0), (30, 33, 2), (33, 60, 0), (60, 120, 1)]
    assert rare_steps([usual] * 8 + [flickering]) == [[]] * 9
    assert rare_steps([usual] * 3 + [usual[::-1]]) == [[]] * 4
    assert limits_of([60, 60, 0, 600]) is None


@given(runs)
def test_runs_give_back_the_seconds(phase_runs):
    phase_ids = from_runs(phase_runs)
    found = runs_of(phase_ids)
    assert [phase for start, end, phase in found for _ in range(start, end)] == phase_ids.tolist()
