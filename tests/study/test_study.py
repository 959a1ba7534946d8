"""`study`, on made-up archives whose true durations are known."""

import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from surgformer_hf import InputError, Project
from surgformer_hf.spot_checks import SpotChecks
from surgformer_hf.study import folder
from surgformer_hf.study.prose import methods_paragraph, spot_check_progress
from surgformer_hf.study.study import WHOLE_OPERATION, Study
from tests.support import contents
from tests.support.operations import PHASES
from tests.support.studies import Archive

JUNIORS, SENIORS = ([f"{prefix}{number:02}" for number in range(30)] for prefix in ("junior", "senior"))
GRADES = dict.fromkeys(JUNIORS, "Trainee") | dict.fromkeys(SENIORS, "Consultant")


@pytest.fixture
def archive(tmp_path, monkeypatch):
    archive, random = Archive(tmp_path / "ours"), np.random.default_rng(0)
    archive.add(random, JUNIORS, repair=120)
    archive.add(random, SENIORS)
    archive.set_columns(grade=GRADES)
    SpotChecks("a seed").save(archive.project.folder)
    monkeypatch.chdir(archive.project.folder)
    return archive


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr(folder, "save_figure", lambda _, path: path.write_bytes(b"a figure"))


def study_of(by="grade", over=None):
    return Study(Project().records(), by, over)


def rows_of(study, phase="Repair"):
    return {(row["group"], row["basis"]): row for row in study.to_json()["durations"] if row["phase"] == phase}


def due(by="grade"):
    return {group.name: [record.name for record in group.due] for group in study_of(by).groups}


def do_spot_checks(archive, count=12):
    Project().draw_spot_checks(count, "grade")
    drawn = due()
    archive.label(*(name for names in drawn.values() for name in names))
    return drawn


class Page(HTMLParser):
    def __init__(self, path="study/study.html"):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.text += text


@pytest.mark.usefixtures("no_drawing")
def test_with_every_case_labelled_the_figures_are_those_of_pandas_and_scipy(archive):
    for name in JUNIORS[:2]:
        archive.true[name][:2] = [sum(archive.true[name][:2]), 0]
    archive.label(*archive.true)
    table = pd.DataFrame(archive.true, index=PHASES).T.assign(**{WHOLE_OPERATION: lambda rows: rows.sum(axis=1)})
    rows = Project().study(by="grade")["durations"]
    assert len(rows) == 8
    for row, saved in zip(rows, pd.read_csv("study/durations.csv").itertuples(), strict=True):
        seconds = table.groupby(GRADES).get_group(row["group"])[row["phase"]]
        assert (row["basis"], row["n"], row["absent"]) == ("checked", 30, (seconds == 0).sum())
        expected = [seconds.mean(), *seconds.quantile([0.5, 0.25, 0.75])]
        assert [row["mean"], row["median"], *row["quartiles"]] == pytest.approx(expected)
        assert [saved.mean, saved.median, saved.lower_quartile, saved.upper_quartile] == pytest.approx(expected)
        assert row["interval"] == pytest.approx(list(stats.ttest_1samp(seconds, 0).confidence_interval()))
        if row["group"] == "Trainee":
            welch = stats.ttest_ind(seconds, table.loc[SENIORS, row["phase"]], equal_var=False)
            expected = [*welch.confidence_interval(), welch.pvalue]
            assert [*row["difference_interval"], row["p_value"]] == pytest.approx(expected)
            assert [saved.difference_low, saved.difference_high, saved.p_value] == pytest.approx(expected)
    assert "model" not in methods_paragraph(study_of())


def test_without_spot_checks_no_interval_and_no_p_rests_on_a_prediction(archive):
    archive.label(*JUNIORS[:15], *SENIORS[:15])
    study = study_of()
    rows = study.to_json()["durations"]
    assert {row["basis"] for row in rows} == {"checked", "predicted"}
    for row in rows:
        assert row["n"] == 15
        assert (row["interval"] is None) == (row["basis"] == "predicted")
        assert row["basis"] == "checked" or (row["p_value"], row["difference_interval"]) == (None, None)
    found = rows_of(study)
    assert found["Trainee", "checked"]["mean"] == pytest.approx(np.mean([archive.true[n][1] for n in JUNIORS[:15]]))
    assert "were not corrected" in methods_paragraph(study)


def test_each_group_is_corrected_by_its_own_spot_checks_and_chosen_cases_count_as_themselves(archive):
    chosen = sorted(JUNIORS, key=lambda name: archive.true[name][1])[-5:]
    archive.label(*chosen)
    drawn = do_spot_checks(archive)
    assert [len(names) for names in drawn.values()] == [12, 12]
    assert set(drawn["Trainee"]) <= set(JUNIORS) - set(chosen)
    error = np.mean([archive.true[name][1] - archive.predicted[name][1] for name in drawn["Trainee"]])
    expected = [archive.true[name][1] if name in chosen else archive.predicted[name][1] + error for name in JUNIORS]
    row = rows_of(study := study_of())["Trainee", "corrected"]
    assert (row["n"], row["mean"]) == (30, pytest.approx(np.mean(expected)))
    assert row["interval"][0] < np.mean([archive.true[name][1] for name in JUNIORS]) < row["interval"][1]
    assert row["p_value"] < 0.05
    assert "24 were spot checks" in methods_paragraph(study)
    assert all(Project().records()[name].for_training is None for name in drawn["Trainee"])


def test_the_draw_is_kept_and_follows_a_rename(archive):
    Project().draw_spot_checks(10, "grade")
    first = due()
    Project().draw_spot_checks(10, "grade")
    assert due() == first
    Project().draw_spot_checks(12, "grade")
    assert [names[:10] for names in due().values()] == list(first.values())
    Path(f"videos/{first['Trainee'][0]}.mp4").rename("videos/renamed.mp4")
    assert "renamed" in due(by=None)["All cases"]


def test_passing_over_a_spot_check_or_accepting_it_leaves_no_random_sample(archive):
    hard = do_spot_checks(archive)["Trainee"][3]
    end = sum(archive.true[hard])
    for labels in ("", f"0,2,Access,accepted\n2,{end},Repair,set\n", f"0,{end},Repair,accepted\n"):
        Path(f"labels/{hard}.csv").write_text(f"start,end,phase,source\n{labels}")
        if not labels:
            Path(f"labels/{hard}.csv").unlink()
        rows = rows_of(study_of())
        assert set(rows) == {("Consultant", "corrected"), ("Trainee", "checked"), ("Trainee", "predicted")}
        assert rows["Trainee", "checked"]["p_value"] is None
        assert due()["Trainee"] == [hard]
    Project().leave_out(hard, "the view is blocked")
    assert rows_of(study_of())["Trainee", "corrected"]["n"] == 29


def test_cases_that_arrive_after_the_draw_get_their_chance_to_be_drawn(archive):
    do_spot_checks(archive, 10)
    archive.add(np.random.default_rng(1), later := [f"later{number}" for number in range(30)])
    archive.set_columns(grade=GRADES | dict.fromkeys(later, "Trainee"))
    study = study_of()
    assert ("Trainee", "corrected") not in rows_of(study)
    assert "can count once" in spot_check_progress(study, study.groups[1])
    assert set(do_spot_checks(archive, 10)["Trainee"]) <= set(later)
    assert rows_of(study_of())["Trainee", "corrected"]["n"] == 60


@pytest.mark.parametrize(("change", "remedy"), [({"seen": True}, "train"), ({"model": "b2"}, "predict")])
def test_a_model_that_has_seen_a_spot_check_or_is_not_the_same_corrects_nothing(archive, change, remedy):
    archive.predict(do_spot_checks(archive)["Trainee"][0], **change)
    study = study_of()
    assert [group.is_corrected for group in study.groups] == [True, False]
    assert f"run `surgformer {remedy}`" in spot_check_progress(study, study.groups[1])


def test_what_is_corrected_is_the_models_answer_and_not_a_persons_edit_of_it(archive):
    drawn = do_spot_checks(archive)["Trainee"]
    before = rows_of(study_of())["Trainee", "corrected"]
    begun = next(name for name in JUNIORS if name not in drawn)
    Path(f"labels/{begun}.csv").write_text("start (s),end (s),phase\n0,20,Repair\n")
    assert rows_of(study_of())["Trainee", "corrected"] == before


@pytest.mark.usefixtures("no_drawing")
def test_cases_are_left_out_with_their_reasons_and_only_the_json_names_them(archive, surgformer):
    reasons = {"junior00": "same patient as Junior07", "junior01": "Yes", "junior02": "no", "junior03": "FALSE"}
    archive.set_columns(grade=GRADES, Exclude=reasons)
    Project().leave_out("senior00", "converted to open")
    Path("labels/senior01.csv").write_text("start (s),end (s),phase\n0,30,Lunch\n")
    archive.predict("senior02", incomplete=True)
    Path("predicted/senior03.json").unlink()
    status, output, _ = surgformer("study", "--by", "GRADE", "--json")
    content = json.loads(output)
    assert (status, content) == (0, json.loads(Path("study/study.json").read_text(encoding="utf-8")))
    left_out = {row["case"]: row["reason"] for row in content["left_out"]}
    assert list(left_out) == ["junior00", "junior01", *SENIORS[:4]]
    assert left_out["senior00"] == "converted to open"
    assert "Lunch" in left_out["senior01"]
    assert "converted to open (1)" in Page().text
    for name, text in contents(Path("study")).items():
        assert (b"junior0" in text.lower() or b"senior0" in text) == (name == "study.json"), name

    Project().leave_out("senior00", "")
    assert len(Project().study()["left_out"]) == 5


def test_a_table_of_cases_that_cannot_be_read_is_an_error_since_it_may_leave_cases_out(archive):
    Path("cases.csv").write_text("case,exclude,exclude\njunior00,converted,\n")
    with pytest.raises(InputError, match="two columns with one heading"):
        study_of(by=None)


def test_a_phase_that_was_added_later_is_left_out_of_its_n(archive):
    archive.label(*JUNIORS[:3])
    Project().records()
    Path("surgformer.yaml").write_text("phases: [Access, Repair, Closure, Lavage]\n")
    end = sum(archive.true["senior00"])
    Path("labels/senior00.csv").write_text(f"start (s),end (s),phase\n0,5,Lavage\n5,{end},Repair\n")
    study = study_of(by=None)
    assert {basis: row["n"] for (_, basis), row in rows_of(study, "Lavage").items()} == {"checked": 1}
    assert rows_of(study)["All cases", "checked"]["n"] == 4


def test_odd_groups_are_drawn_and_the_teams_text_stays_text(archive, surgformer):
    groups = {
        "junior00": "=1+1",
        "junior01": "<script>$a_{b$",
        "junior02": "_x",
        "junior03": "-1.5",
        "junior04": "-1.5",
    }
    days = {name: f"{number % 28 + 1}/0{number % 9 + 1}/2025" for number, name in enumerate(JUNIORS + SENIORS[:20])}
    archive.set_columns(**{"<i>team": groups, "date": days | {"senior29": "n/a"}})
    archive.label(*JUNIORS[:5])
    status, output, errors = surgformer("study", "--by", "<i>team", "--over", "date")
    assert (status, errors) == (0, "")
    assert "(none)" in output
    page = Page()
    assert "<script>$a_{b$" in page.text
    assert "known for 50 of" in page.text
    assert not page.tags & {"script", "i"}
    rows = list(csv.DictReader(Path("study/durations.csv").read_text().splitlines()))
    assert {row["group"] for row in rows} == {"'=1+1", "<script>$a_{b$", "_x", "-1.5", "(none)"}
    assert [row["mean_low"] for row in rows if row["n"] == "1"] == [""] * 12
    assert r"\textless{}script\textgreater{}\$a\_\{b\$" in Path("study/durations.tex").read_text()
    assert Path("study/learning-curve.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.usefixtures("no_drawing")
def test_a_new_study_replaces_the_last_but_never_a_file_that_someone_changed(archive):
    archive.set_columns(number={name: str(number) for number, name in enumerate(archive.true)})
    Project().study(over="number")
    Project().study()
    assert "learning-curve.png" not in (before := contents(Path("study")))
    with pytest.raises(InputError, match=r"number has 60 values, too many for groups; draw .* with over"):
        Project().study(by="number")
    Path("predicted").rename("elsewhere")
    with pytest.raises(InputError, match="no case counts yet: it is not checked"):
        Project().study()
    assert contents(Path("study")) == before
    Path("elsewhere").rename("predicted")
    Path("study/durations.tex").write_text("my own")
    with pytest.raises(InputError, match=r"durations\.tex: was changed"):
        Project().study()


@pytest.mark.usefixtures("no_drawing")
def test_the_methods_give_the_cross_validated_accuracy_and_say_if_it_is_of_other_labels(archive):
    assert "was not cross-validated" in Project().study()["methods"]
    scores = {"strict": {"accuracy": 81.74}, "intervals": {"strict": {"accuracy": [70, 90]}}, "videos": ["a", "b"]}
    Path("check").mkdir()
    Path("check/scores.json").write_text(json.dumps(scores))
    methods = Project().study()["methods"]
    assert "81.7% of the time (95% CI 70.0 to 90.0)" in methods
    assert "other labels" in methods
    assert methods in Page().text
