import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from surgformer_hf.model.memory_classifiers import TemporalConvNet
from surgformer_hf.training.memory.arguments import MemoryArguments
from surgformer_hf.training.memory.tcn import Network
from tests.training.memory.examples import accuracy, fitted, operation

SMALL = {"head": "tcn", "tcn_layers": 2, "tcn_width": 16}


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(1, 5), st.sets(st.integers(1, 39)))
def test_numpy_in_any_pieces_gives_what_torch_gives_for_the_whole(stages, layers, cuts):
    torch.manual_seed(0)
    network = Network(5, 3, MemoryArguments(head="tcn", tcn_stages=stages, tcn_layers=layers, tcn_width=6)).eval()
    inputs = torch.randn(40, 5)
    stream = TemporalConvNet(network.arrays())
    found = np.concatenate([stream.push(piece) for piece in np.split(inputs.double().numpy(), sorted(cuts))])
    np.testing.assert_allclose(found, network(inputs)[-1].detach(), atol=1e-5)


def test_it_learns_without_the_hmm():
    examples = [operation(seed, noise=0.3) for seed in range(8)]
    examples = [own._replace(operation="all") for own in examples]  # So that no time goes on holding any out.
    memory = fitted(examples, tcn_epochs=25, online_hmm=False, **SMALL).memory()
    assert accuracy(lambda features: memory.start().push(features), [operation(9, (40, 10, 40, 10), 0.3)]) > 0.8


def test_the_seed_decides_the_weights_and_leaves_torchs_own_alone():
    def weight(seed):
        return fitted([operation(0)], seed=seed, tcn_epochs=2, **SMALL).arrays["stage0_input_weight"]

    before = torch.get_rng_state()
    np.testing.assert_array_equal(weight(1), weight(1))
    assert not np.array_equal(weight(1), weight(2))
    assert torch.equal(torch.get_rng_state(), before)
