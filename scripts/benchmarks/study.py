"""How often a study's intervals hold the truth. DACAT's 40 videos are the population from which archives are drawn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surgformer_hf import Timeline
from surgformer_hf.evaluation.frame_scores import Floats
from surgformer_hf.evaluation.mean_durations import GroupSeconds, difference, estimate_durations
from surgformer_hf.prediction.guide.adviser import Adviser, Answer
from surgformer_hf.prediction.guide.prior import Prior

from .measuring import Setup
from .scoring import read_cholec80

_CASES, _SPOT_CHECKS, _LABELLED_FIRST = 300, 20, 30
_DISSECTION, _CLIPPING = 1, 2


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


def _dacat(setup: Setup) -> Population:
    return Population.of(read_cholec80(setup, "dacat/references"), read_cholec80(setup, "dacat/predictions"))


def _seconds(timelines: list[Timeline]) -> Floats:
    return np.array([list(timeline.durations.values()) for timeline in timelines])


def _percentages(shares: Floats, decimals: int = 1) -> str:
    return " ".join(f"{100 * share:.{decimals}f}" for share in shares) + "%"
