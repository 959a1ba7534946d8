"""Layer-wise learning rates, and freezing the lower layers, for any transformer."""

from itertools import takewhile
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from ...errors import InputError, setting_name


def parameters_by_layer(model: PreTrainedModel) -> list[list[nn.Parameter]]:
    """From the input up: the embeddings' parameters, each block's, and all the rest, such as the heads'.

    The blocks are the first list of modules in the backbone, and the embeddings whatever comes before them.
    """
    backbone = model.base_model
    blocks = next((module for module in backbone.modules() if isinstance(module, nn.ModuleList)), nn.ModuleList())
    in_blocks = set(blocks.parameters())
    embeddings = takewhile(lambda parameter: parameter not in in_blocks, backbone.parameters()) if in_blocks else ()
    layers, placed = [], set()
    for layer in (embeddings, *(block.parameters() for block in blocks), model.parameters()):
        layers.append([parameter for parameter in layer if parameter not in placed])
        placed.update(layers[-1])
    return layers


def parameter_groups(
    model: PreTrainedModel, learning_rate: float, layer_decay: float, weight_decay: float
) -> list[dict[str, Any]]:
    """The optimiser's groups, from the head down, since the first group's rate is the one that gets logged.

    A stored optimiser finds its parameters by their place in these lists, so their order must not change.
    """
    groups = []
    for below_head, layer in enumerate(reversed(parameters_by_layer(model))):
        rate = learning_rate * layer_decay**below_head
        for is_matrix, decay in ((True, weight_decay), (False, 0.0)):
            if members := [weight for weight in layer if weight.requires_grad and _is_matrix(weight) == is_matrix]:
                groups.append({"params": members, "lr": rate, "weight_decay": decay})
    return groups


def freeze_lower_layers(model: PreTrainedModel, blocks: int) -> None:
    """Freeze the embeddings and that many blocks; with 0, nothing."""
    *lower, _ = parameters_by_layer(model)
    if not 0 <= blocks <= (depth := len(lower) - 1):
        raise InputError(f"{setting_name('freeze_layers')} must be from 0 to the model's {depth} blocks, not {blocks}")
    for layer in lower[: blocks + 1] if blocks else ():
        for parameter in layer:
            parameter.requires_grad_(False)


def _is_matrix(weight: nn.Parameter) -> bool:
    """Weight decay spares all else: biases, norms, and learnt tokens and positions, which are (1, tokens, width)."""
    is_tokens = weight.ndim == 3 and len(weight) == 1
    return weight.ndim > 1 and not is_tokens
