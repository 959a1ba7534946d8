"""Fitting a head's parts to stored features, with any one fold of the operations left out.

The features are read twice, one recording at a time. What is kept is sums for each fold, so that leaving one out
costs only a solve, and each recording's principal components, which are a sixth of its features' size.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...model.hmm import Ids, PhaseHMM, Values, least_totals, log_softmax
from ...model.memory_classifiers import LinearClassifier
from ...model.phase_memory import Floats, RunningCentre, in_pieces, unfamiliarity
from ...timeline import UNLABELLED, runs_of

Arrays = dict[str, Values]

MOST_FOLDS = 5
USUAL_SHRINKAGE = 1.0

# Each recording is also shown as if it began this far in, since some do, and their running mean is another.
_LATE_STARTS = (0, 0.2, 0.4, 0.6)
_COMPONENTS = 256
_FAMILIAR_COMPONENTS = 128
# With as many components as frames, those frames' own features could be worked out from a checkpoint.
_STEPS_FOR_A_COMPONENT = 4
_POWER_ITERATIONS = 3
RULED_OUT_LOGIT = -1e4
_AGAINST_A_LABEL = -20.0


class Example(NamedTuple):
    """One recording. Those of one operation are left out together."""

    read_features: Callable[[], Floats]
    labels: Ids
    """A phase id or -1 for each step."""
    operation: str
    testing: Ids | None
    """The labels against which a head of the other operations may be scored; None if it may not."""
    unknown_phases: tuple[int, ...] = ()
    """Those that were added after it was labelled, and that any of its steps may show."""


@dataclass(frozen=True)
class Moments:
    """Enough to give the mean and the covariance of some rows."""

    count: int
    total: Values
    products: Values

    @classmethod
    def of(cls, rows: Floats) -> "Moments":
        mean = rows.mean(axis=0, dtype=np.float64)
        offsets = rows - mean.astype(np.float32)  # Single precision is twice as fast, and enough once they are small.
        return cls(len(rows), len(rows) * mean, offsets.T @ offsets + np.outer(len(rows) * mean, mean))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total, self.products + other.products)

    @property
    def mean(self) -> Values:
        return self.total / self.count

    @property
    def covariance(self) -> Values:
        return self.products / self.count - np.outer(self.mean, self.mean)


class Projection(NamedTuple):
    """From centred features to the principal components of their standardised values."""

    mean: Values
    matrix: Values
    """(components, width)."""
    variances: Values

    @classmethod
    def of(cls, moments: Moments) -> "Projection":
        covariance = moments.covariance
        deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
        components, variances = principal_components(covariance / np.outer(deviations, deviations), _COMPONENTS)
        return cls(moments.mean, components / deviations, variances)

    def __call__(self, centred: Floats) -> Floats:
        return (centred - self.mean.astype(np.float32)) @ self.matrix.T.astype(np.float32)

    def folded_into(self, arrays: Arrays) -> Arrays:
        """The arrays of a classifier of components, as those of one that takes the centred features themselves."""
        first_layer = arrays.keys() & {"weight", "previous_weight", "stage0_input_weight"}
        weights = {name: arrays[name] @ self.matrix for name in sorted(first_layer)}
        bias = "bias" if "bias" in arrays else "stage0_input_bias"
        return arrays | weights | {bias: arrays[bias] - sum(weights.values()) @ self.mean}


class TrainingSet:
    """The examples, dealt into folds by operation. Where a method takes `without`, that is a fold to leave out.

    Args:
        divisions: Each number of parts that a classifier may be asked to divide a phase into.

    Attributes:
        folds: Each example's.
        inputs: Each example's principal components at every step. They are found without the labels, so all folds
            share them.
    """

    def __init__(self, examples: Sequence[Example], phases: int, centring: float, divisions: Collection[int]) -> None:
        self.examples, self.phases = examples, phases
        numbers = {operation: n for n, operation in enumerate(dict.fromkeys(example.operation for example in examples))}
        self.folds = [numbers[example.operation] % MOST_FOLDS for example in examples]
        self.fold_count = max(self.folds) + 1
        self._orders = [example.labels[example.labels != UNLABELLED] for example in examples]

        def centred_moments(example: Example) -> Moments:
            return Moments.of(np.concatenate([tail for _, tail in _tails(example.read_features(), centring)]))

        self.projection = Projection.of(_total(map(centred_moments, examples)))
        # Every phase counts the same, however long it lasts.
        steps = sum(
            np.bincount(ids[start:] + 1, minlength=phases + 1)[1:]
            for ids in (example.labels for example in examples)
            for start in _starts(len(ids))
        )
        self._step_weights = 1 / np.maximum(steps, 1)

        size = 2 * len(self.projection.matrix)
        self._products = np.zeros((self.fold_count, size, size))
        self._counts = {parts: np.zeros((self.fold_count, phases * parts)) for parts in {1, *divisions}}
        self._sums = {parts: np.zeros((self.fold_count, phases * parts, size)) for parts in self._counts}
        self.inputs = [self._add(example, fold, centring) for example, fold in zip(examples, self.folds, strict=True)]

    def _add(self, example: Example, fold: int, centring: float) -> Floats:
        tails = {start: self.projection(tail) for start, tail in _tails(example.read_features(), centring)}
        steps = np.concatenate([np.arange(start, len(example.labels)) for start in tails])
        is_labelled = example.labels[steps] != UNLABELLED
        steps = steps[is_labelled]
        # Unlabelled steps have counted towards the running mean, as they will in prediction, and are now left out.
        rows = np.concatenate([np.hstack([tail, np.concatenate([tail[:1], tail[:-1]])]) for tail in tails.values()])
        rows = rows[is_labelled].astype(np.float64)
        weighted = rows * np.sqrt(self._step_weights[example.labels[steps]])[:, None]
        self._products[fold] += weighted.T @ weighted
        for parts, counts in self._counts.items():
            is_of_class = np.eye(self.phases * parts)[divided(example.labels, parts)[steps]]
            counts[fold] += is_of_class.sum(axis=0)
            self._sums[parts][fold] += is_of_class.T @ rows
        return tails[0]

    def kept(self, without: int | None) -> list[int]:
        return [index for index, fold in enumerate(self.folds) if fold != without]

    def phases_seen(self, without: int | None) -> Ids:
        return np.flatnonzero(self._counts[1][np.arange(self.fold_count) != without].sum(axis=0))

    def linear(self, parts: int, shrinkage: float, previous_step: bool = False, without: int | None = None) -> Arrays:
        """Linear discriminant analysis (LDA) of each step's components, perhaps beside those of the step before.

        `shrinkage` is added to the variance within classes, as a share of a feature's whole variance.
        """
        is_kept = np.arange(self.fold_count) != without
        counts, sums = self._counts[parts][is_kept].sum(axis=0), self._sums[parts][is_kept].sum(axis=0)
        phase_counts, phase_sums = (totals[1][is_kept].sum(axis=0) for totals in (self._counts, self._sums))
        means, weights = sums / np.maximum(counts, 1)[:, None], counts * self._step_weights.repeat(parts)
        within = (self._products[is_kept].sum(axis=0) - (means.T * weights) @ means) / weights.sum()
        # A phase may always be too short to have one of its parts, which then looks like the whole.
        phase_means = (phase_sums / np.maximum(phase_counts, 1)[:, None]).repeat(parts, axis=0)
        means = (sums + phase_means) / (counts + 1)[:, None]
        size = len(within) if previous_step else len(within) // 2
        within, means = within[:size, :size], means[:, :size]
        weight = np.linalg.solve(within + shrinkage * np.eye(size), means.T).T
        bias = np.where(phase_counts.repeat(parts) > 0, -(weight * means).sum(axis=1) / 2, RULED_OUT_LOGIT)
        if not previous_step:
            return {"weight": weight, "bias": bias}
        current, previous = np.split(weight, 2, axis=1)
        return {"weight": current, "previous_weight": previous, "bias": bias}

    def hmm(self, states: int, without: int | None = None) -> PhaseHMM:
        return PhaseHMM.count([self._orders[index] for index in self.kept(without)], self.phases, states)

    def least_steps(self) -> list[int]:
        """For each phase, counted only in the examples that were labelled with it in mind."""
        least = []
        for phase in range(self.phases):
            pairs = zip(self._orders, self.examples, strict=True)
            knowing = [order for order, example in pairs if phase not in example.unknown_phases]
            least.append(least_totals(knowing, self.phases)[phase] if knowing else 0)
        return least

    def fill_in_unlabelled(self, states: int, evidence_weight: float) -> None:
        """Counted without its unlabelled stretches, a phase looks shorter than it is. A first head fills them in."""
        classifier, hmm = self.linear(1, USUAL_SHRINKAGE), self.hmm(states)
        for index, labels in enumerate(example.labels for example in self.examples):
            if not (is_labelled := labels != UNLABELLED).all():
                emissions = evidence_weight * LinearClassifier(classifier).push(self.inputs[index].astype(np.float64))
                emissions[is_labelled] = _AGAINST_A_LABEL
                emissions[is_labelled, labels[is_labelled]] = 0
                self._orders[index] = np.where(is_labelled, labels, hmm.posterior(emissions).argmax(axis=-1))


def without_added_phases(
    examples: Sequence[Example], phases: int, centring: float, states: int, evidence_weight: float
) -> list[Example]:
    """Unlabel the steps that seem to show a phase which was added after their example was labelled.

    They were given a neighbouring phase for want of a better. A head of the examples that have the new one finds them.
    """
    cleared = list(examples)
    for unknown in {example.unknown_phases for example in examples}:
        teachers = [example for example in examples if set(unknown).isdisjoint(example.unknown_phases)]
        if not any(np.isin(teacher.labels, unknown).any() for teacher in teachers):
            continue
        training = TrainingSet(teachers, phases, centring, ())
        classifier, hmm = training.linear(1, USUAL_SHRINKAGE), training.hmm(states)
        for index, example in enumerate(examples):
            if example.unknown_phases != unknown:
                continue
            _, centred = next(_tails(example.read_features(), centring))
            logits = LinearClassifier(classifier).push(training.projection(centred).astype(np.float64))
            # A step may show its own label or a new phase. One whose label the teachers lack cannot be judged.
            is_judged = np.isin(example.labels, training.phases_seen(None))
            is_possible = np.isin(range(phases), unknown) | (example.labels[:, None] == np.arange(phases))
            emissions = evidence_weight * log_softmax(logits) + np.where(is_possible, 0, _AGAINST_A_LABEL)
            found = hmm.posterior(np.where(is_judged[:, None], emissions, 0)).argmax(axis=-1)
            labels = np.where(is_judged & np.isin(found, unknown), UNLABELLED, example.labels)
            cleared[index] = example._replace(labels=labels)
    return [example for example in cleared if (example.labels != UNLABELLED).any()]


class Familiarity(NamedTuple):
    """The arrays of `unfamiliarity`, and the median distances at which new recordings are to be expected."""

    arrays: Arrays
    held_out_distances: Values
    spread: float
    """The usual distance of a training feature from the mean of all."""

    @classmethod
    def of(cls, training: TrainingSet) -> "Familiarity":
        """Each example is held against the other folds.

        Of a single operation, the halves are held against each other. They show different phases, and so differ more
        than two operations do: the nearer one counts.
        """
        parts = [(example.read_features, fold) for example, fold in zip(training.examples, training.folds, strict=True)]
        if training.fold_count == 1:
            halves = np.array_split(np.concatenate([read() for read, _ in parts]), 2)
            parts = [(half.view, fold) for fold, half in enumerate(halves)]
        folds = range(max(training.fold_count, 2))
        by_fold = [_total(Moments.of(read()) for read, its_fold in parts if its_fold == fold) for fold in folds]
        everything = _total(by_fold)

        def space(moments: Moments) -> Arrays:
            size = min(_FAMILIAR_COMPONENTS, min(moments.count, len(moments.total)) // _STEPS_FOR_A_COMPONENT)
            components, _ = principal_components(moments.covariance, max(size, 1))
            return {"familiar_mean": moments.mean, "familiar_components": components}

        others = [space(_total(by_fold[:fold] + by_fold[fold + 1 :])) for fold in folds]
        distances = np.array([np.median(unfamiliarity(read(), others[fold])) for read, fold in parts])
        if training.fold_count == 1:
            distances = distances.min(keepdims=True)
        return cls(space(everything), distances, float(np.sqrt(max(np.trace(everything.covariance), 0))))


def divided(labels: Ids, parts: int) -> Ids:
    """Each stretch of a phase cut into equal parts, as classes numbered like the HMM's states.

    >>> divided(np.array([0, 0, 0, 0, -1, 1, 1]), 2).tolist()
    [0, 0, 1, 1, -1, 2, 3]
    """
    is_labelled, classes = labels != UNLABELLED, labels * parts
    within = [
        (2 * np.arange(end - start) + 1) * parts // (2 * (end - start))
        for start, end, _ in runs_of(labels[is_labelled])
    ]
    classes[is_labelled] += np.concatenate(within)
    return np.where(is_labelled, classes, UNLABELLED)


def principal_components(covariance: Values, most: int) -> tuple[Values, Values]:
    """Their directions, (components, width), and their variances.

    Subspace iteration from a fixed start takes a tenth of the time of a whole eigendecomposition.
    """
    matrix = covariance.astype(np.float32)
    basis = np.random.default_rng(0).standard_normal((len(matrix), min(most, len(matrix))), dtype=np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(matrix @ basis).Q
    variances, rotation = np.linalg.eigh((basis.T @ matrix @ basis).astype(np.float64))
    return (basis @ rotation).T, np.maximum(variances, 0)


def _starts(steps: int) -> list[int]:
    return sorted({int(share * steps) for share in _LATE_STARTS})


def _tails(features: Floats, centring: float) -> Iterator[tuple[int, Floats]]:
    """Each late start, with the centred features from there on."""
    for start in _starts(len(features)):
        centre = RunningCentre(centring)
        yield start, np.concatenate([centre.push(piece) for piece in in_pieces(features[start:])], dtype=np.float32)


def _total(moments: Iterable[Moments]) -> Moments:
    each = iter(moments)
    return sum(each, next(each))
