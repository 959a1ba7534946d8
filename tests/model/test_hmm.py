from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf.model.hmm import FixedLagSmoother, PhaseHMM
from surgformer_hf.model.phase_memory import PhaseMemory, RunningCentre, calibrated

seeds = st.integers(0, 2**32 - 1)


def random_hmm(random, phases, states):
    exits = random.random((phases, phases)) * (1 - np.eye(phases))
    starts = random.random((phases, states))
    return PhaseHMM(starts / starts.sum(), random.uniform(0.05, 0.9, phases), exits / exits.sum(1, keepdims=True))


def random_memory(random, width=5):
    arrays = random_hmm(random, 3, 4).arrays() | {"weight": random.normal(0, 9, (3, width)), "bias": random.random(3)}
    return PhaseMemory(
        arrays | {"previous_weight": random.normal(0, 9, (3, width))}, centring=0.75, evidence_weight=0.3
    )


def beliefs_from_every_path(hmm, log_emissions):
    """The definition, with no recursion."""
    phases, states = hmm.initial.shape

    def move(old, new):
        advance = hmm.advance[old[0]]
        if old[1] == states - 1 and new[1] == 0 and new[0] != old[0]:
            return advance * hmm.next_phase[old[0], new[0]]
        return {old: 1 - advance, (old[0], old[1] + 1): advance}.get(new, 0)

    totals = np.zeros((len(log_emissions), phases, states))
    for path in product(product(range(phases), range(states)), repeat=len(log_emissions)):
        weight = hmm.initial[path[0]] * np.prod(list(map(move, path, path[1:])))
        weight *= np.exp(sum(row[phase] for row, (phase, _) in zip(log_emissions, path, strict=True)))
        for step, state in enumerate(path):
            totals[step][state] += weight
    return totals.sum(-1) / totals.sum(axis=(1, 2))[:, None]


@given(seeds, st.integers(2, 3), st.integers(1, 2))
def test_both_passes_equal_the_sum_over_all_paths(seed, phases, states):
    random = np.random.default_rng(seed)
    hmm, emissions = random_hmm(random, phases, states), random.normal(0, 2, (3, phases))
    np.testing.assert_allclose(hmm.posterior(emissions), beliefs_from_every_path(hmm, emissions), atol=1e-12)
    online = [beliefs_from_every_path(hmm, emissions[:steps])[-1] for steps in (1, 2, 3)]
    np.testing.assert_allclose(hmm.online(emissions), online, atol=1e-12)


@given(seeds, st.integers(0, 14), st.sets(st.integers(1, 11)))
def test_a_delayed_answer_is_the_posterior_of_the_steps_that_it_waited_for(seed, lag, cuts):
    random = np.random.default_rng(seed)
    hmm, emissions = random_hmm(random, 3, 2), random.normal(0, 2, (12, 3))
    smoother = FixedLagSmoother(hmm, lag)
    answers = [smoother.push(piece) for piece in np.split(emissions, sorted(cuts))]
    assert sum(map(len, answers)) == max(12 - lag, 0)
    expected = [hmm.posterior(emissions[: step + lag + 1])[step] for step in range(12)]
    np.testing.assert_allclose(np.concatenate([*answers, smoother.finish()]), expected, atol=1e-12)


def test_recordings_side_by_side_get_the_answers_that_they_get_alone():
    random = np.random.default_rng(0)
    hmm, emissions = random_hmm(random, 3, 2), random.normal(0, 2, (9, 2, 3))
    np.testing.assert_allclose(hmm.posterior(emissions)[:, 1], hmm.posterior(emissions[:, 1]))


def test_starts_lengths_and_changes_are_counted():
    hmm = PhaseHMM.count([np.repeat([0, 1, 2], [10, 40, 20]), np.repeat([0, 2, 1, 2], [30, 20, 120, 20])], 3, 2)
    np.testing.assert_allclose(hmm.advance, [2 / 20, 2 / 80, 2 / 20])
    np.testing.assert_allclose(
        hmm.next_phase, [[0, 0.5, 0.5], [0.02 / 2.04, 0, 2.02 / 2.04], [0.02 / 1.04, 1.02 / 1.04, 0]]
    )
    np.testing.assert_allclose(hmm.initial, [[0.75, 0.05], [0.05, 0.05], [0.05, 0.05]])


def test_emissions_for_each_state_that_are_alike_within_phases_equal_those_for_each_phase():
    random = np.random.default_rng(0)
    hmm, emissions = random_hmm(random, 3, 2), random.normal(0, 2, (9, 3))
    np.testing.assert_allclose(hmm.posterior(emissions.repeat(2, axis=1)), hmm.posterior(emissions))


@given(seeds, st.floats(0.5, 32))
def test_calibration_keeps_each_steps_phase_and_the_order_of_the_steps_by_confidence(seed, temperature):
    probabilities = np.random.default_rng(seed).dirichlet([0.4] * 5, 30)
    found = calibrated(probabilities, temperature)
    np.testing.assert_allclose(found.sum(-1), 1)
    np.testing.assert_array_equal(found.argmax(-1), probabilities.argmax(-1))
    np.testing.assert_array_equal(found.max(-1).argsort(), probabilities.max(-1).argsort())


def test_hours_of_certainty_leave_the_hmm_able_to_change_its_mind():
    emissions = np.array([[0, -900.0]] * 3000 + [[-900.0, 0]] * 5)
    hmm = random_hmm(np.random.default_rng(0), 2, 4)
    for beliefs in (hmm.online(emissions), hmm.posterior(emissions)):
        assert beliefs.argmax(-1)[[0, 2999, -1]].tolist() == [0, 0, 1]


@given(seeds)
def test_centring_subtracts_a_share_of_the_mean_so_far(seed):
    features = np.random.default_rng(seed).normal(3, 1, (9, 4)).astype(np.float32)
    expected = np.array([features[step] - 0.6 * features[: step + 1].mean(0) for step in range(9)])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(RunningCentre(0.6).push(features), expected, atol=1e-5)


@given(seeds, st.sets(st.integers(1, 29)))
def test_a_stream_gives_the_same_however_its_steps_are_batched(seed, cuts):
    random = np.random.default_rng(seed)
    memory, features = random_memory(random), random.normal(size=(30, 5)).astype(np.float32)
    stream = memory.start()
    pieces = [stream.push(piece) for piece in np.split(features, sorted(cuts))]
    np.testing.assert_allclose(np.concatenate(pieces), memory.start().push(features), atol=1e-6)


def test_a_stream_holds_no_more_in_the_tenth_hour_than_in_the_first():
    def held(stream):
        arrays = [value for owner in (stream, stream._centre, stream._smoother) for value in vars(owner).values()]
        return sum((a if a.base is None else a.base).nbytes for a in arrays if isinstance(a, np.ndarray))

    random = np.random.default_rng(0)
    stream, hour = random_memory(random).start(), random.normal(size=(900, 5)).astype(np.float32)
    stream.push(hour[:1])
    at_first = held(stream)
    for _ in range(10):
        stream.push(hour)
    assert held(stream) == at_first > 0
