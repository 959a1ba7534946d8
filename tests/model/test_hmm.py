from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from surgformer_hf.model.hmm import PhaseHMM
from surgformer_hf.model.phase_memory import PhaseMemory, RunningCentre

seeds = st.integers(0, 2**32 - 1)


def random_chain(random, phases, states):
    exits = random.random((phases, phases)) * (1 - np.eye(phases))
    starts = random.random((phases, states))
    return PhaseHMM(starts / starts.sum(), random.uniform(0.05, 0.9, phases), exits / exits.sum(1, keepdims=True))


def random_memory(random, width=5):
    arrays = vars(random_chain(random, 3, 4)) | {"weight": random.normal(0, 9, (3, width)), "bias": random.random(3)}
    return PhaseMemory(arrays, centring=0.75, evidence_weight=0.3)


def beliefs_from_every_path(chain, log_evidence):
    """The definition, with no recursion."""
    phases, states = chain.starts.shape

    def move(old, new):
        advance = chain.advances[old[0]]
        if old[1] == states - 1 and new[1] == 0 and new[0] != old[0]:
            return advance * chain.exits[old[0], new[0]]
        return {old: 1 - advance, (old[0], old[1] + 1): advance}.get(new, 0)

    totals = np.zeros((len(log_evidence), phases, states))
    for path in product(product(range(phases), range(states)), repeat=len(log_evidence)):
        weight = chain.starts[path[0]] * np.prod(list(map(move, path, path[1:])))
        weight *= np.exp(sum(row[phase] for row, (phase, _) in zip(log_evidence, path, strict=True)))
        for step, state in enumerate(path):
            totals[step][state] += weight
    return totals / totals.sum(axis=(1, 2), keepdims=True)


@given(seeds, st.integers(2, 3), st.integers(1, 2))
def test_both_passes_equal_the_sum_over_all_paths(seed, phases, states):
    random = np.random.default_rng(seed)
    chain, evidence = random_chain(random, phases, states), random.normal(0, 2, (3, phases))
    np.testing.assert_allclose(chain.forward_backward(evidence), beliefs_from_every_path(chain, evidence), atol=1e-12)
    online = [beliefs_from_every_path(chain, evidence[:steps])[-1] for steps in (1, 2, 3)]
    np.testing.assert_allclose(chain.forward(evidence), online, atol=1e-12)


def test_hours_of_certainty_leave_the_chain_able_to_change_its_mind():
    evidence = np.array([[0, -900.0]] * 3000 + [[-900.0, 0]] * 5)
    chain = random_chain(np.random.default_rng(0), 2, 4)
    for beliefs in (chain.forward(evidence), chain.forward_backward(evidence)):
        assert beliefs.sum(-1).argmax(-1)[[0, 2999, -1]].tolist() == [0, 0, 1]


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
        arrays = [value for owner in (stream, stream._centre) for value in vars(owner).values()]
        return sum((a if a.base is None else a.base).nbytes for a in arrays if isinstance(a, np.ndarray))

    random = np.random.default_rng(0)
    stream, hour = random_memory(random).start(), random.normal(size=(900, 5)).astype(np.float32)
    stream.push(hour[:1])
    at_first = held(stream)
    for _ in range(10):
        stream.push(hour)
    assert held(stream) == at_first > 0
