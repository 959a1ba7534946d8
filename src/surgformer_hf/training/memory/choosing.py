"""Choosing a head and its settings, by leaving operations out of the training videos. No test video has a say.

The same held-out answers then give the temperatures and the accuracy to expect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import progress
from ...model.hmm import Ids, Values, mean_lengths
from ...model.memory_classifiers import start_classifier
from ...model.phase_memory import Floats, HeadSettings, PhaseMemory, calibrated, phase_log_probabilities
from ...runtime.smoothing import fit_temperature
from ...timeline import UNLABELLED, Timeline, runs_of
from .arguments import MemoryArguments
from .fitting import USUAL_SHRINKAGE, Arrays, Example, Familiarity, TrainingSet, divided, without_added_phases

LEAST_OPERATIONS = 3
"""With fewer, a head of the others is too unlike the final one to choose by."""

INTERVALS = (4, 2, 1)
"""The seconds between frames that training chooses among."""

_STEPS_IN_A_PHASE = 3
_MOST_USUAL_STATES, _STATES_TO_TRY = 4, (2, 3, 4)
_SHRINKAGES_TO_TRY = (0.25, 4.0)
_WEIGHT_FACTORS = 2.0 ** np.arange(-3, 4)
# Among fewer videos than this, one that has a phase of its own sways the check too much.
_VIDEOS_TO_SPARE_ONE = 8
_VIDEOS_FOR_A_TCN, _STEPS_FOR_A_TCN = 10, 3000
_MOST_CHECKED = 100
# For progress: reading the features, the default design, three kinds of rival, and the final head.
_SHARE_OF_A_STAGE = 1 / 6
# New operations lie this much further out than the held-out ones, at the most.
_FAMILIAR_MARGIN = 1.1
# Training videos may share a surgeon or a camera, and then say too little of how far out others lie. As a share of the
# training features' spread, new recordings of the same task lay within 0.53, and pictures of the room beyond 0.57.
_LEAST_FAMILIAR_SPREAD = 0.55


class Design(NamedTuple):
    """All that a classifier and an HMM are fitted by."""

    head: str
    states_per_phase: int
    classify_states: bool
    previous_step: bool | None
    shrinkage: float | None
    """This and `previous_step` are the linear head's, and None for a TCN."""

    @property
    def parts(self) -> int:
        return self.states_per_phase if self.classify_states else 1

    def as_tcn(self) -> "Design":
        return self._replace(head="tcn", previous_step=None, shrinkage=None)


class FittedHead(NamedTuple):
    arrays: dict[str, Floats]
    settings: HeadSettings
    design: Design
    tested_operations: int
    """How many could be left out and scored."""
    expected_accuracy: tuple[float, float] | None = None
    """Online and smoothed, in percent."""
    is_chosen: bool = False
    """If not, what no flag fixed is at its default."""
    lone_phases: Sequence[int] = ()
    """Those that only one operation has."""

    def memory(self) -> PhaseMemory:
        return PhaseMemory(self.arrays, **self.settings.stored())

    def chosen(self) -> dict[str, Any]:
        """By the names of the flags that would fix them."""
        weights = {name: getattr(self.settings, name) for name in ("evidence_weight", "smoothing_weight")}
        return {name: value for name, value in (self.design._asdict() | weights).items() if value is not None}


class HeldOut(NamedTuple):
    """Answers for recordings that the head had not seen, online or smoothed, at one weight of the emissions."""

    weight: float
    probabilities: list[Values]
    merits: Values
    """For each operation, the mean of accuracy and Jaccard. Accuracy alone would not miss a short phase."""


class Trial(NamedTuple):
    design: Design
    online: HeldOut
    smoothed: HeldOut

    @property
    def merits(self) -> Values:
        return (self.online.merits + self.smoothed.merits) / 2


def choose_interval(labels: Sequence[Timeline]) -> int:
    """The most seconds between frames at which a usual stretch of even the briefest phase gets a few."""
    lengths: dict[int, list[int]] = {}
    for timeline in labels:
        seconds = np.flatnonzero(timeline.phase_ids != UNLABELLED)
        for start, end, phase in runs_of(timeline.phase_ids[seconds]):
            lengths.setdefault(phase, []).append(seconds[end - 1] - seconds[start] + 1)
    briefest = min((np.median(stretches) for stretches in lengths.values()), default=np.inf)
    return next((interval for interval in INTERVALS if briefest >= _STEPS_IN_A_PHASE * interval), INTERVALS[-1])


def fit_head(examples: Sequence[Example], phases: int, given: MemoryArguments, seed: int = 0) -> FittedHead:
    """With what `given` leaves open chosen, and its probabilities calibrated. Every example must have some labels."""
    with progress.task("Choosing settings", 1) as advance:
        return _Search(examples, phases, given, seed, advance).run()


def fit_as_chosen(
    examples: Sequence[Example], phases: int, given: MemoryArguments, chosen: FittedHead, seed: int = 0
) -> FittedHead:
    """A head of more examples than could be chosen on. It takes over the settings, temperatures and accuracy."""
    untested = [example._replace(testing=None) for example in examples]
    head = _Search(untested, phases, replace(given, **chosen.chosen()), seed, advance=lambda _: None).run()
    settings = replace(
        chosen.settings, least_steps=head.settings.least_steps, familiar_limit=head.settings.familiar_limit
    )
    return chosen._replace(arrays=head.arrays, settings=settings)


def refit_head(
    examples: Sequence[Example], phases: int, given: MemoryArguments, like: FittedHead, seed: int = 0
) -> FittedHead:
    """A head of other examples with the same settings, for which nothing is held out."""
    search = _Search(examples, phases, replace(given, **like.chosen()), seed, advance=lambda _: None)
    settings = replace(like.settings, least_steps=None, familiar_limit=None)
    return FittedHead(_single(search.final_arrays(like.design)), settings, like.design, search.tested_operations)


def clearly_best(merits: Sequence[Values]) -> int:
    """Which of these is best over the operations. The first is the default, which only clear evidence displaces."""
    gains = np.array(merits) - merits[0]
    if (operations := gains.shape[1]) < 2:
        return 0
    # The lower end of a one-sided 95% interval, near enough by Student's t.
    margins = (1.65 + 2 / (operations - 1)) * gains.std(axis=1, ddof=1) / np.sqrt(operations)
    return int((gains.mean(axis=1) - margins).argmax())


class _Search:
    def __init__(
        self, examples: Sequence[Example], phases: int, given: MemoryArguments, seed: int, advance: progress.Advance
    ) -> None:
        self._given, self._seed, self._advance = given, seed, advance
        orders = [example.labels[example.labels != UNLABELLED] for example in examples]
        lengths = mean_lengths(orders, phases)
        # A phase cannot be passed in fewer steps than it has states.
        states = given.states_per_phase or int(np.clip(lengths[lengths > 0].min() // 2, 1, _MOST_USUAL_STATES))
        self._default = Design(
            "linear", states, bool(given.classify_states), bool(given.previous_step), given.shrinkage or USUAL_SHRINKAGE
        )
        if given.head == "tcn":
            self._default = self._default.as_tcn()
        # The more steps a phase lasts, the more alike they are, and the less each adds.
        usual_length = sum(map(len, orders)) / sum(len(runs_of(order)) for order in orders)
        self._usual_weight = float(usual_length**-0.5)

        # Operations go to the folds in turn, so with these first, every fold has something to test on.
        examples = sorted(examples, key=lambda example: example.testing is None)
        examples = without_added_phases(examples, phases, given.centring, states, self._usual_weight)
        divisions = {design.parts for design in (self._default, *self._finer_designs(self._default))}
        self._training = TrainingSet(examples, phases, given.centring, divisions)
        self._training.fill_in_unlabelled(states, self._usual_weight)

        having = [{example.operation for example in examples if phase in example.labels} for phase in range(phases)]
        self._lone_phases = [phase for phase in range(phases) if len(having[phase]) == 1]
        self.tested_operations = len({example.operation for example in examples if example.testing is not None})
        is_swayed = bool(self._lone_phases) and len(examples) < _VIDEOS_TO_SPARE_ONE
        self._may_choose = self.tested_operations >= LEAST_OPERATIONS and not is_swayed
        self._checked = dict(self._checkable_labels())
        advance(_SHARE_OF_A_STAGE)

    def run(self) -> FittedHead:
        settings = HeadSettings(
            self._given.centring,
            self._weights(self._given.evidence_weight, 1)[0],
            self._weights(self._given.smoothing_weight, 0.5)[0],
            self._given.online_hmm,
            least_steps=self._training.least_steps(),
        )
        design, expected = self._default, None
        if self._checked:
            design, online, smoothed = self._choose()
            settings = replace(
                settings,
                evidence_weight=online.weight,
                smoothing_weight=smoothed.weight,
                online_temperature=self._temperature(online),
                smoothing_temperature=self._temperature(smoothed),
            )
            if self.tested_operations >= LEAST_OPERATIONS:
                expected = self._accuracy(online), self._accuracy(smoothed)
        familiar, distances, spread = Familiarity.of(self._training)
        settings = replace(settings, familiar_limit=_familiar_limit(distances, spread))
        arrays = _single(self.final_arrays(design) | familiar)
        return FittedHead(
            arrays, settings, design, self.tested_operations, expected, self._may_choose, self._lone_phases
        )

    def final_arrays(self, design: Design) -> Arrays:
        classifier = self._training.projection.folded_into(self._classifier(design, None))
        return classifier | self._training.hmm(design.states_per_phase).arrays()

    def _choose(self) -> Trial:
        """One question at a time, each from the best answer to those before."""
        best = self._try(self._default, _SHARE_OF_A_STAGE)
        if self._may_choose:
            for rivals in (self._finer_designs, self._other_shrinkages, self._other_heads):
                designs = rivals(best.design)
                trials = [best, *(self._try(design, _SHARE_OF_A_STAGE / len(designs)) for design in designs)]
                self._advance(0 if designs else _SHARE_OF_A_STAGE)
                best = trials[clearly_best([trial.merits for trial in trials])]
        return best

    def _finer_designs(self, design: Design) -> list[Design]:
        """Those for short phases, which differ more in how things move than in what is in view."""
        given = self._given
        if design.head == "tcn":  # Each try would train five networks.
            return []
        moving = design._replace(previous_step=given.previous_step is not False)
        in_parts = [
            moving._replace(states_per_phase=states, classify_states=given.classify_states is not False)
            for states in ([given.states_per_phase] if given.states_per_phase else _STATES_TO_TRY)
        ]
        return [rival for rival in dict.fromkeys([moving, *in_parts]) if rival != design]

    def _other_shrinkages(self, design: Design) -> list[Design]:
        is_open = design.head == "linear" and self._given.shrinkage is None
        return [design._replace(shrinkage=shrinkage) for shrinkage in _SHRINKAGES_TO_TRY] if is_open else []

    def _other_heads(self, design: Design) -> list[Design]:
        examples = self._training.examples
        steps = sum(int((example.labels != UNLABELLED).sum()) for example in examples)
        is_open = (self._given.head, self._given.shrinkage, self._given.previous_step) == (None, None, None)
        has_enough = len(examples) >= _VIDEOS_FOR_A_TCN and steps >= _STEPS_FOR_A_TCN
        return [design.as_tcn()] if is_open and has_enough else []

    def _weights(self, given: float | None, factor: float) -> list[float]:
        """Those to try, with the default first."""
        if given:
            return [given]
        factors = [factor, *(other for other in _WEIGHT_FACTORS if other != factor and self._may_choose)]
        return [float(f"{self._usual_weight * multiple:.2g}") for multiple in factors]

    def _try(self, design: Design, share: float) -> Trial:
        """`share` is its part of the whole search."""
        for_online = self._weights(self._given.evidence_weight, 1)
        for_smoothing = self._weights(self._given.smoothing_weight, 0.5)
        weights, training = sorted({*for_online, *for_smoothing}), self._training
        online, smoothed = {}, {}
        folds = sorted({training.folds[index] for index in self._checked})
        for fold in folds:
            classifier, hmm = self._classifier(design, fold), training.hmm(design.states_per_phase, fold)
            for index in (checked for checked in self._checked if training.folds[checked] == fold):
                logits = start_classifier(classifier).push(training.inputs[index].astype(np.float64))
                online[index], smoothed[index] = hmm.online_and_posterior(logits[:, None] * np.c_[weights])
                if not self._given.online_hmm:
                    online[index][:] = np.exp(phase_log_probabilities(logits, hmm))[:, None]
            self._advance(share / len(folds))

        def best(answers: dict[int, Values], tried: list[float]) -> HeldOut:
            each = [
                self._held_out(weight, [answers[i][:, weights.index(weight)] for i in self._checked])
                for weight in tried
            ]
            return each[clearly_best([held_out.merits for held_out in each])]

        return Trial(design, best(online, for_online), best(smoothed, for_smoothing))

    def _classifier(self, design: Design, without: int | None) -> Arrays:
        training = self._training
        if design.shrinkage is not None:
            return training.linear(design.parts, design.shrinkage, bool(design.previous_step), without)
        from .tcn import fit_tcn  # torch takes seconds to import.

        kept = [
            (training.inputs[i], divided(training.examples[i].labels, design.parts)) for i in training.kept(without)
        ]
        return fit_tcn(kept, training.projection.variances, training.phases, design.parts, self._given, self._seed)

    def _checkable_labels(self) -> Iterator[tuple[int, Ids]]:
        """Of the examples that are scored. A phase that the other folds lack could not be right, and is left out."""
        training = self._training
        testable = [
            (index, example.testing) for index, example in enumerate(training.examples) if example.testing is not None
        ]
        for place in np.linspace(0, len(testable) - 1, min(len(testable), _MOST_CHECKED)).round().astype(int):
            index, labels = testable[place]
            seen = training.phases_seen(training.folds[index])
            if len(seen) > 1 and (is_seen := np.isin(labels, seen)).any():
                yield index, np.where(is_seen, labels, UNLABELLED)

    def _held_out(self, weight: float, probabilities: list[Values]) -> HeldOut:
        by_operation: dict[str, list[float]] = {}
        for (index, labels), answers in zip(self._checked.items(), probabilities, strict=True):
            merit = np.mean(_accuracy_and_jaccard(labels, answers))
            by_operation.setdefault(self._training.examples[index].operation, []).append(float(merit))
        merits = np.array([np.mean(of_videos) for of_videos in by_operation.values()])
        return HeldOut(weight, [answers.copy() for answers in probabilities], merits)

    def _temperature(self, held_out: HeldOut) -> float:
        labels = np.concatenate(list(self._checked.values()))
        is_labelled = labels != UNLABELLED
        # The final head learns from one fold more, and errors fall about as the square root of the operations.
        error_share = (1 - 1 / self._training.fold_count) ** 0.5
        probabilities = np.concatenate(held_out.probabilities)
        return fit_temperature(probabilities[is_labelled], labels[is_labelled], calibrated, error_share)

    def _accuracy(self, held_out: HeldOut) -> float:
        scores = map(_accuracy_and_jaccard, self._checked.values(), held_out.probabilities)
        return round(100 * float(np.mean([accuracy for accuracy, _ in scores])), 1)


def _accuracy_and_jaccard(labels: Ids, probabilities: Values) -> tuple[float, float]:
    is_labelled, phases = labels != UNLABELLED, probabilities.shape[-1]
    truth, found = labels[is_labelled], probabilities[is_labelled].argmax(axis=-1)
    right, true, predicted = (np.bincount(ids, minlength=phases) for ids in (truth[truth == found], truth, found))
    return right.sum() / true.sum(), (right[true > 0] / (true + predicted - right)[true > 0]).mean()


def _familiar_limit(held_out_distances: Values, spread: float) -> float:
    """The quantile is the farthest of a few recordings, and passes over a stray one among many."""
    farthest = np.quantile(held_out_distances, 0.95, method="higher")
    return float(f"{max(_FAMILIAR_MARGIN * farthest, _LEAST_FAMILIAR_SPREAD * spread, 1e-6):.4g}")


def _single(arrays: Arrays) -> dict[str, Floats]:
    """As a checkpoint holds them, so that what training scores is what `predict` gives."""
    return {name: np.ascontiguousarray(array, dtype=np.float32) for name, array in arrays.items()}
