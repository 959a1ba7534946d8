"""Layer-wise learning rates, and freezing the lower layers. The model says how its parameters group."""

from typing import Any

from ...errors import InputError, setting_name
from ...model import SurgformerForVideoClassification


def parameter_groups(
    model: SurgformerForVideoClassification, learning_rate: float, layer_decay: float, weight_decay: float
) -> list[dict[str, Any]]:
    """The optimiser's groups, from the head down, since the first group's rate is the one that gets logged.

    A stored optimiser finds its parameters by their place in these lists, so their order must not change.
    """
    exempt = {model.get_parameter(name) for name in model.no_weight_decay()}
    groups = []
    for below_head, layer in enumerate(reversed(model.parameters_by_layer())):
        rate = learning_rate * layer_decay**below_head
        for is_exempt, decay in ((False, weight_decay), (True, 0.0)):
            if members := [p for p in layer if p.requires_grad and (p in exempt) == is_exempt]:
                groups.append({"params": members, "lr": rate, "weight_decay": decay})
    return groups


def freeze_lower_layers(model: SurgformerForVideoClassification, blocks: int) -> None:
    """Freeze the embeddings and that many blocks; with 0, nothing."""
    depth = model.config.num_hidden_layers
    if not 0 <= blocks <= depth:
        raise InputError(f"{setting_name('freeze_layers')} must be from 0 to the model's {depth} blocks, not {blocks}")
    for index, layer in enumerate(model.parameters_by_layer()):
        for parameter in layer:
            parameter.requires_grad_(blocks == 0 or index > blocks)
