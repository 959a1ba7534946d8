"""The archive screen, and how recordings, results and labels are paired."""

import csv
import shutil

import numpy as np
import pytest
from hypothesis import given
from playwright.sync_api import expect

from surgformer_hf.results.page.page_data import runs_of
from surgformer_hf.review import archive_screen
from surgformer_hf.review.outliers import durations_of, limits_of, rare_steps
from tests.support import FIXTURES
from tests.support.review import plain_video, predicted, press, rows_of, write_result
from tests.support.timelines import from_runs, runs


def case_of(client, name):
    return client.get(f"cases/{rows_of(client)[name]['id']}/").json()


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
    expect(names).to_have_text([*(f"case{n}" for n in (8, 5, 2, 9, 6, 3, 10, 7, 4, 1)), "=<b>new", "broken"])
    expect(page.locator(".problem")).to_contain_text("not a video")
    expect(page.locator(".outlier")).to_have_count(1)
    page.get_by_role("button", name="Unusual").click()
    expect(page.locator(".remark")).to_have_text(
        ["Rare order: Access → Closure · Rare order: Closure → Repair", "Long Access (0:25)"]
    )
    page.get_by_role("button", name="All").click()
    page.get_by_role("button", name="Case", exact=True).click()
    with page.expect_download() as download:
        press(page, "e")
    header, *rows = csv.reader(download.value.path().read_text("utf-8-sig").splitlines())
    assert header[:8] == ["case", "seconds", "state", "checked_seconds", "doubt", "Access", "Repair", "Closure"]
    assert rows[0][:3] == ["'=<b>new", "30", "new"]
    assert rows[-1] == ["case10", "40", "predicted", "0", "0.056", "25", "15", "0", "Long Access (0:25)"]
    press(page, "s E 1")
    expect(names).to_have_text(["case1", "case10"])


def test_results_of_format_1_open_with_their_doubt_even_when_reading_takes_several_answers(app, tmp_path, monkeypatch):
    monkeypatch.setattr(archive_screen, "_READING_SECONDS", 1e-9)
    stored = FIXTURES / "format-1"
    shutil.copytree(stored / "recordings", tmp_path / "videos")
    client = app("--results", stored / "predictions", phases=None)
    assert [row["isPending"] for row in client.get("archive").json()["rows"]] == [False, True]
    table = np.loadtxt(stored / "predictions" / "one.csv", delimiter=",", skiprows=1, usecols=range(2, 9))
    assert rows_of(client)["one"]["doubt"] == pytest.approx(1 - table.max(axis=1).mean(), abs=1e-4)
    assert case_of(client, "one")["prediction"]["confidence"] == np.round(100 * table.max(axis=1)).tolist()
    assert rows_of(client)["2024/two"]["state"] == "predicted"

    joined = case_of(app("--results", stored / "predictions-offline", phases=None), "joined")
    assert [part["file"] for part in joined["parts"]] == ["one.mp4", "two.mp4"]
    assert "not online" in joined["prediction"]["note"]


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
    body = {"spans": [[0, 10, "Repair", "set"]], "checked": True, "revision": "", "editor": "tab"}
    client.put(f"cases/{rows_of(client)['patient1']['id']}/labels", json=body).raise_for_status()
    assert {name: row["files"] for name, row in rows_of(app()).items()} == {"x/1": 1, "x/2": 1, "patient1": 2}


def test_cases_are_named_and_joined_as_train_pairs_them_with_labels(app, tmp_path):
    for name in ("case01/a", "case01/b", "op_part1", "op_part2", "2024/late", "2024/other"):
        plain_video(tmp_path / "videos" / f"{name}.mp4", 5)
    (tmp_path / "labels").mkdir()
    for name, end in (("case01", 10), ("op", 4), ("late", 5)):
        (tmp_path / "labels" / f"{name}.csv").write_text(f"start,end,phase\n0:00,0:{end:02},Access")
    assert {name: (row["files"], row["state"]) for name, row in rows_of(app()).items()} == {
        "case01": (2, "checked"),
        "op": (2, "in progress"),
        "late": (1, "checked"),
        "2024/other": (1, "new"),
    }


def test_a_result_of_another_recording_or_other_phases_is_not_shown(app, tmp_path):
    video = plain_video(tmp_path / "videos" / "a.mp4")
    write_result(tmp_path / "results" / "a", [video], predicted([(1, 40)]))
    case = case_of(app("--results", tmp_path / "results", phases=["Extra", "closure", "repair", "access"]), "a")
    assert (case["prediction"]["runs"], case["prediction"]["confidence"][0]) == ([[0, 40, 2]], 98)
    case = case_of(app("--results", tmp_path / "results", phases=["Access", "Repair"]), "a")
    assert case["prediction"] is None
    assert "'Closure'" in case["notes"][0]
    plain_video(video, first_stamp=1)
    case = case_of(app("--results", tmp_path / "results"), "a")
    assert case["prediction"] is None
    assert "another recording" in case["notes"][0]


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
def test_runs_and_durations_give_back_the_seconds(phase_runs):
    phase_ids = from_runs(phase_runs)
    found = runs_of(phase_ids)
    assert [phase for start, end, phase in found for _ in range(start, end)] == phase_ids.tolist()
    assert durations_of(found, 7) == np.bincount(phase_ids, minlength=7).tolist()
