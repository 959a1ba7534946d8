"""Label, train, predict, correct, train again."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from surgformer_hf.training.memory import trainer as sequences
from tests.support.operations import few_videos_flags, write_operations
from tests.support.review import go_to, open_case, press, rows_of, saved


@pytest.mark.slow
def test_a_correction_in_the_browser_reaches_the_next_training_run(
    surgformer, app, page, encoder, tmp_path, monkeypatch
):
    labels, results, model = tmp_path / "labels", tmp_path / "results", tmp_path / "model"
    write_operations(tmp_path, 3)  # Access lasts 8, 10 and 12 s, then Repair 14 s and Closure 8 s.
    shutil.rmtree(labels)
    fitted, fit_head = [], sequences.fit_head
    monkeypatch.setattr(
        sequences, "fit_head", lambda *given, **named: fitted.append(given[0]) or fit_head(*given, **named)
    )

    def run(*arguments):
        status, output, errors = surgformer(*arguments)
        assert status == 0, errors
        return output

    def train():
        """Each training video's phase at every second second."""
        run("train", *few_videos_flags(tmp_path, encoder), f"--output_dir={model}")
        return [example.labels.tolist() for example in fitted[-1]]

    client = app()
    for name, repair in (("op1", 8), ("op2", 10)):
        open_case(page, client, name)
        for key, second in enumerate([0, repair, repair + 14], start=1):
            go_to(page, second)
            press(page, str(key))
        press(page, "c")
        saved(page, labels / f"{name}.csv")
    labelled = [[0] * 4 + [1] * 7 + [2] * 4, [0] * 5 + [1] * 7 + [2] * 4]
    assert train() == labelled

    run("predict", tmp_path / "videos", "--model", model, "--output", results, "--formats")
    client = app("--results", results, phases=None)
    assert next(iter(rows_of(client))) == "op3"
    open_case(page, client, "op3")
    press(page, "ArrowDown")
    expect(page.locator("#now b")).to_have_text("0:12")
    press(page, ", , , , ArrowUp a")
    assert saved(page, labels / "op3.csv") == ["0,8,Access,accepted", "8,12,Repair,set", "12,34,,unchecked"]
    assert train() == [*labelled, [0] * 4 + [1] * 2 + [-1] * 11]

    flags = ["--references", labels / "op3.csv", "--predictions", results / "op3.csv", "--json", "--bootstrap=0"]
    scores = json.loads(run("score", *flags, "--phases", "Access", "Repair", "Closure"))
    assert round(scores["strict"]["accuracy"]) == 67
