"""The study: how often its intervals hold the truth, the whole road on real video, and its time for a large archive.

For the intervals, DACAT's 40 videos are the population from which archives are drawn.
"""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surgformer_hf import Guide, Project, Timeline
from surgformer_hf.evaluation.frame_scores import Floats
from surgformer_hf.evaluation.mean_durations import GroupSeconds, difference, estimate_durations
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.prediction.guide.adviser import Adviser, Answer
from surgformer_hf.prediction.guide.prior import Prior
from surgformer_hf.spot_checks import SpotChecks
from surgformer_hf.stored_prediction import StoredModel, StoredPrediction, StoredRecording

from .measuring import Setup, surgformer
from .scoring import read_cholec80

_CASES, _SPOT_CHECKS, _LABELLED_FIRST = 300, 20, 30
_DISSECTION, _CLIPPING = 1, 2
_GESTURES = ("G1", "G2", "G3", "G4", "G5", "G6", "G8", "G9", "G10", "G11")
_TRAINED_ON, _NOVICES = "BCD", "GHI"
_DRAWN_MINUTES = {"Access": 6, "Dissection": 18, "Clipping": 4, "Removal": 12, "Closure": 7}


class Population(NamedTuple):
    """Each is (videos, phases) seconds, but for `doubt`, which is (videos,)."""

    true: Floats
    predicted: Floats
    labelled: Floats
    doubt: Floats

    @classmethod
    def of(cls, truths: dict[str, Timeline], predictions: dict[str, Timeline]) -> "Population":
        """Hard predictions have no confidence, so the number of their segments stands for the doubt."""
        true, predicted = (_seconds([side[name] for name in truths]) for side in (truths, predictions))
        return cls(true, predicted, true, np.array([len(predictions[name].segments) for name in truths]))

    def worse(self) -> "Population":
        """With a model that takes a third of the clipping for dissection."""
        predicted = self.predicted.copy()
        predicted[:, _DISSECTION] += predicted[:, _CLIPPING] / 3
        predicted[:, _CLIPPING] *= 2 / 3
        return self._replace(predicted=predicted)

    def archive(
        self, random: np.random.Generator, cases: int, spot_checks: int, first: int = 0, later: int = 0
    ) -> GroupSeconds:
        """People label the least certain cases: `first` of them before the draw, and `later` after it."""
        videos = random.integers(len(self.true), size=cases)
        videos = videos[np.argsort(-self.doubt[videos], kind="stable")]
        drawn = random.choice(np.arange(first, cases), spot_checks, replace=False)
        others, spot = np.delete(videos, drawn), videos[drawn]
        chosen, unchecked = others[: first + later], others[first + later :]
        return GroupSeconds(self.labelled[chosen], self.predicted[unchecked], self.labelled[spot], self.predicted[spot])


def coverage(setup: Setup, trials: int = 2000) -> Iterator[str]:
    dacat = _dacat(setup)
    for model, population in {"DACAT": dacat, "the worse model": dacat.worse()}.items():
        yield from _alone(model, population, trials)
        yield corrected_coverage(model, population, trials)
        yield corrected_coverage(f"{model}, ten spot checks", population, trials, spot_checks=10)
        yield corrected_coverage(f"{model}, the least certain first", population, trials, first=_LABELLED_FIRST)
        yield corrected_coverage(f"{model}, the least certain later", population, trials, later=_LABELLED_FIRST)


def with_the_guide(setup: Setup, trials: int = 2000) -> Iterator[str]:
    """A program answers the guide's questions about DACAT's predictions, until every boundary is settled."""
    truths, predictions = read_cholec80(setup, "dacat/references"), read_cholec80(setup, "dacat/predictions")
    examples = [labels.phase_ids for labels in read_cholec80(setup, "labels/cholec80-train").values()]
    labels, answers = zip(*(_guided(truths[name], predictions[name], examples) for name in truths), strict=True)
    population = Population.of(truths, predictions)._replace(labelled=_seconds(list(labels)))
    bias = 100 * (population.labelled.mean(axis=0) / population.true.mean(axis=0) - 1)
    yield f"{np.mean(answers):.0f} answers a case; the labels' mean durations are off by {np.round(bias, 1)}%"
    yield corrected_coverage("labels that the guide made", population, trials)


def equal_groups(setup: Setup, trials: int = 2000) -> Iterator[str]:
    """Two groups of 150 cases from one population. The worse model predicts one of them."""
    from scipy.stats import ttest_ind

    dacat, random, corrected, predicted = _dacat(setup), np.random.default_rng(0), [], []
    for _ in range(trials):
        groups = [population.archive(random, _CASES // 2, _SPOT_CHECKS) for population in (dacat, dacat.worse())]
        phases = zip(*map(estimate_durations, groups), strict=True)
        corrected.append([difference(one[0], other).p_value for one, other in phases])
        predicted.append([np.concatenate([group.predicted, group.spot_predicted]) for group in groups])
    yield f"corrected, p < 0.05 in {_percentages(np.mean(np.array(corrected) < 0.05, axis=0))}"
    p_values = ttest_ind(*np.swapaxes(predicted, 0, 1), axis=1, equal_var=False).pvalue
    yield f"predictions alone, p < 0.05 in {_percentages(np.mean(p_values < 0.05, axis=0))}"


def on_suturing(setup: Setup) -> Iterator[str]:
    """A model of three surgeons predicts the other five's trials. A program answers ten spot checks in each group."""
    data, project = setup.real("jigsaws-suturing"), Project.create(setup.scratch / "project", phases=_GESTURES)
    shutil.copytree(data / "videos", project.videos, dirs_exist_ok=True)
    published = read_annotations(find_annotation_files(data / "labels"), project.preset, ReadOptions())
    truths, rows = {}, ["case,experience,exclude"]
    for record in project.cases:
        labels = next(each for each in published.values() if record.name.startswith(each.name))
        truths[record.name] = _to_the_end(labels.timeline, record.case.seconds())
        surgeon = labels.name.removeprefix("Suturing_")[0]
        if surgeon in _TRAINED_ON:
            _write_labels(project, record.name, truths[record.name])
        experience = "novice" if surgeon in _NOVICES else "experienced"
        rows.append(f"{record.name},{experience},{'it trained the model' * (surgeon in _TRAINED_ON)}")
    project.table_file.write_text("\n".join(rows))
    project.train_model()
    project.predict_files()
    SpotChecks("0").save(project.folder)
    for by in (None, "experience"):
        answers = [
            _answer_questions(project, name, truths[name])
            for group in project.study(by=by, spot_checks=10)["groups"]
            for name in group["spot_checks_due"]
        ]
        study, records = project.study(by=by), project.records()
        left_out = Counter(row["reason"] for row in study["left_out"])
        yield f"{len(answers)} more spot checks, with {sum(answers)} answers; left out: {dict(left_out)}"
        members = {group["group"]: group["checked"] + group["predicted"] for group in study["groups"]}
        for row in (row for row in study["durations"] if row["phase"] in _GESTURES):
            names, phase = members[row["group"]], row["phase"]
            true = np.mean([truths[name].durations[phase] for name in names])
            predicted = np.mean([records[name].prediction.durations[phase] for name in names])
            interval = "{:.1f} to {:.1f}".format(*row["interval"]) if row["interval"] else "no interval"
            yield (
                f"{row['group']}, n = {row['n']}, {phase}: true {true:.1f} s, predicted {predicted:.1f}, "
                f"{row['basis']} {row['mean']:.1f} ({interval})"
            )


def large_archive(setup: Setup, cases: int = 1000) -> Iterator[str]:
    """The whole command, by group and over time, with 20 spot checks in each group."""
    with chdir(drawn_project(setup.scratch / "project", cases).folder):
        costs = [surgformer("study", "--by=grade", "--over=date") for _ in range(setup.rounds)]
    wall, cpu, _ = np.median(costs, axis=0)
    yield f"{cases} cases: {wall:.1f} s, and {cpu:.1f} s of CPU"


def drawn_project(folder: Path, cases: int) -> Project:
    """Made-up operations, whose trainees get quicker. The model takes a third of the clipping for dissection."""
    project, random = Project.create(folder, phases=list(_DRAWN_MINUTES)), np.random.default_rng(0)
    truths, rows = {}, ["case,grade,date,exclude"]
    for number in range(cases):
        name, is_trainee, share = f"op{number:04}", random.random() < 0.45, number / cases
        slowness = 1 + is_trainee * (1 - share) * np.array([0.2, 0.9, 0.7, 0.3, 0])
        seconds = (random.gamma(7, 60 / 7 * slowness * list(_DRAWN_MINUTES.values())) + 20).astype(int)
        taken = int(seconds[_CLIPPING] * random.uniform(0.15, 0.5))
        errors = random.integers(-15, 15) * np.array([1, -1, 0, 1, -1]) + [0, taken, -taken, 0, 0]
        truths[name], predicted = (
            Timeline(np.arange(len(seconds)).repeat(lengths), project.phases) for lengths in (seconds, seconds + errors)
        )
        (video := project.videos / f"{name}.mp4").write_text(name)  # Its result tells its length, so it is never read.
        stored = StoredPrediction.of(predicted, StoredModel("model"), source=StoredRecording.of([video]))
        stored.write(project.predicted_dir / f"{name}.json")
        day, reason = date(2023, 1, 1) + timedelta(1000 * share), "converted to open surgery" * (number % 50 == 49)
        rows.append(f"{name},{'Trainee' if is_trainee else 'Consultant'},{day:%d/%m/%Y},{reason}")
    project.table_file.write_text("\n".join(rows))
    SpotChecks("0").save(project.folder)
    project.draw_spot_checks(_SPOT_CHECKS, "grade")
    for record in project.cases:
        if record.is_spot_check:
            _write_labels(project, record.name, truths[record.name])
    return project


def corrected_coverage(
    title: str, population: Population, trials: int, spot_checks: int = _SPOT_CHECKS, **labelled: int
) -> str:
    """A trial that gives no interval counts as a miss."""
    random = np.random.default_rng(0)
    archives = (population.archive(random, _CASES, spot_checks, **labelled) for _ in range(trials))
    intervals = [[phase[0].interval or (np.nan, np.nan) for phase in estimate_durations(each)] for each in archives]
    return _line(title, population, *np.moveaxis(intervals, -1, 0))


def _alone(model: str, population: Population, trials: int) -> Iterator[str]:
    from scipy.stats import sem, t

    videos = np.random.default_rng(0).integers(len(population.true), size=(trials, _CASES))
    samples = {
        f"{model}'s predictions alone": population.predicted[videos],
        "the checked cases alone": population.true[videos[:, :_SPOT_CHECKS]],
    }
    for title, seconds in samples.items():
        yield _line(title, population, *t.interval(0.95, seconds.shape[1] - 1, seconds.mean(1), sem(seconds, axis=1)))


def _line(title: str, population: Population, low: Floats, high: Floats) -> str:
    truth = population.true.mean(axis=0)
    holds, reach = np.mean((low <= truth) & (truth <= high), axis=0), np.nanmean(high - low, axis=0) / 2 / truth
    return f"{title}: holds in {_percentages(holds)}; half the width is {_percentages(reach, 0)}"


def _guided(truth: Timeline, prediction: Timeline, examples: list[np.ndarray]) -> tuple[Timeline, int]:
    adviser, answers = Adviser(Prior.from_prediction(prediction, examples), "prediction"), []
    while True:
        advice = adviser.advise(answers)
        if (second := advice.boundary_question if advice.question is None else advice.question) is None:
            return Timeline(advice.phase_ids, truth.phase_names), len(answers)
        answers.append(Answer(second, int(truth.phase_ids[second])))


def _answer_questions(project: Project, name: str, truth: Timeline) -> int:
    guide, answers = Guide(project.records()[name].files, project.model_dir), 0
    while (second := guide.boundary_question() if guide.question() is None else guide.question()) is not None:
        guide.answer(second, truth.phase_at(second))
        answers += 1
    _write_labels(project, name, guide.timeline)
    return answers


def _to_the_end(labels: Timeline, seconds: int) -> Timeline:
    """Where the data set has no label, a second takes the nearest that it has."""
    labelled = np.flatnonzero(labels.phase_ids >= 0)
    nearest = labelled[np.abs(labelled - np.arange(seconds)[:, None]).argmin(axis=1)]
    return Timeline(labels.phase_ids[nearest], labels.phase_names)


def _write_labels(project: Project, name: str, timeline: Timeline) -> None:
    rows = (f"{start:.0f},{end:.0f},{phase}\n" for start, end, phase in timeline.segments)
    (project.labels / f"{name}.csv").write_text("start (s),end (s),phase\n" + "".join(rows))


def _dacat(setup: Setup) -> Population:
    return Population.of(read_cholec80(setup, "dacat/references"), read_cholec80(setup, "dacat/predictions"))


def _seconds(timelines: list[Timeline]) -> Floats:
    return np.array([list(timeline.durations.values()) for timeline in timelines])


def _percentages(shares: Floats, decimals: int = 1) -> str:
    return " ".join(f"{100 * share:.{decimals}f}" for share in shares) + "%"
