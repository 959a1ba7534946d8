"""Layer-wise learning rates, and freezing the lower layers."""

import re
from typing import Any

from ..model import SurgformerForVideoClassification


def layer_of(name: str, depth: int) -> int:
    """0 for the embeddings, i + 1 for block i, and depth + 1 for the final norm and the head."""
    if "surgformer.embeddings." in name:
        return 0
    if block := re.search(r"surgformer\.layers\.(\d+)", name):
        return int(block[1]) + 1
    return depth + 1


def parameter_groups(
    model: SurgformerForVideoClassification, learning_rate: float, layer_decay: float, weight_decay: float
) -> list[dict[str, Any]]:
    """The optimiser's groups, from the head down, since the first group's rate is the one that gets logged."""
    depth = model.config.num_hidden_layers
    groups: dict[tuple[int, bool], list[Any]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decays = name.endswith(".weight") and parameter.ndim > 1
            groups.setdefault((layer_of(name, depth), decays), []).append(parameter)
    return [
        {
            "params": groups[layer, decays],
            "lr": learning_rate * layer_decay ** (depth + 1 - layer),
            "weight_decay": weight_decay if decays else 0.0,
        }
        for layer, decays in sorted(groups, reverse=True)
    ]


def freeze_lower_layers(model: SurgformerForVideoClassification, blocks: int) -> None:
    depth = model.config.num_hidden_layers
    if not 0 <= blocks <= depth:
        raise ValueError(f"--freeze_layers must be from 0 to the model's {depth} blocks, not {blocks}")
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(blocks == 0 or layer_of(name, depth) > blocks)
