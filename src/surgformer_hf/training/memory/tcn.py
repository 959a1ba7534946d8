"""Training a causal temporal convolutional network (TCN). `model/memory_classifiers.py` runs it, without torch.

The layers are those of MS-TCN (Abu Farha and Gall, 2019), made causal as in TeCNO (Czempiel et al., 2020).
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...model.hmm import Ids, Values
from ...model.memory_classifiers import KERNEL_SIZE
from ...model.phase_memory import Floats
from ...timeline import UNLABELLED
from .arguments import MemoryArguments
from .fitting import RULED_OUT_LOGIT, Arrays

_USUAL_EPOCHS, _LEAST_UPDATES, _ENOUGH_UPDATES = 20, 300, 4000
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_INPUT_DROPOUT, _DROPOUT = 0.3, 0.5


class Stage(nn.Module):
    """From (steps, inputs) to logits, (steps, classes). Matrix products are faster than `Conv1d` at these sizes."""

    def __init__(self, inputs: int, width: int, layers: int, classes: int) -> None:
        super().__init__()
        self.input, self.output = nn.Linear(inputs, width), nn.Linear(width, classes)
        self.dilated = nn.ModuleList(nn.Linear(KERNEL_SIZE * width, width) for _ in range(layers))
        self.pointwise = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.input(inputs)
        for layer, (dilated, pointwise) in enumerate(zip(self.dilated, self.pointwise, strict=True)):
            seen = F.pad(hidden, (0, 0, (KERNEL_SIZE - 1) * 2**layer, 0))
            taps = torch.cat([seen[tap * 2**layer :][: len(hidden)] for tap in range(KERNEL_SIZE)], dim=-1)
            hidden = hidden + F.dropout(pointwise(F.relu(dilated(taps))), _DROPOUT, self.training)
        return self.output(hidden)

    def arrays(self) -> Arrays:
        arrays = {}
        for name, module in self.named_children():
            for kind in ("weight", "bias"):
                if isinstance(module, nn.ModuleList):
                    tensor = torch.stack([getattr(layer, kind) for layer in module])
                else:
                    tensor = getattr(module, kind)
                arrays[f"{name}_{kind}"] = tensor.detach().double().numpy()
        return arrays


class Network(nn.Module):
    def __init__(self, inputs: int, classes: int, shape: MemoryArguments) -> None:
        super().__init__()
        sizes = [inputs] + [classes] * (shape.tcn_stages - 1)
        self.stages = nn.ModuleList(Stage(size, shape.tcn_width, shape.tcn_layers, classes) for size in sizes)

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Each stage's logits."""
        logits, inputs = [], F.dropout(inputs, _INPUT_DROPOUT, self.training)
        for stage in self.stages:
            logits.append(stage(inputs))
            inputs = logits[-1].softmax(-1)
        return logits

    def arrays(self) -> Arrays:
        stages = (module for module in self.modules() if isinstance(module, Stage))
        return {f"stage{n}_{name}": array for n, stage in enumerate(stages) for name, array in stage.arrays().items()}


def usual_epochs(recordings: int) -> int:
    """More for a few recordings, and fewer for hundreds, which would otherwise take hours in each fold.

    >>> [usual_epochs(recordings) for recordings in (5, 40, 200, 2000, 9000)]
    [60, 20, 20, 2, 1]
    """
    updates = min(max(_USUAL_EPOCHS * recordings, _LEAST_UPDATES), _ENOUGH_UPDATES)
    return math.ceil(updates / recordings)


def fit_tcn(
    recordings: Sequence[tuple[Floats, Ids]],
    variances: Values,
    phases: int,
    parts: int,
    shape: MemoryArguments,
    seed: int,
) -> Arrays:
    """From each recording's inputs, which have those variances, and its class at every step. An update sees one."""
    counts = sum(np.bincount(ids[ids != UNLABELLED] // parts, minlength=phases) for _, ids in recordings)
    # Weighing rare phases up fully would let their few steps rule the gradient.
    class_weights = torch.tensor(np.maximum(counts, 1).repeat(parts) ** -0.5, dtype=torch.float32)
    scales = (variances + variances.mean() + 1e-12) ** -0.5
    epochs = shape.tcn_epochs or usual_epochs(len(recordings))
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        network = Network(len(scales), phases * parts, shape)
        optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(recordings))
        for _ in range(epochs):
            for index in torch.randperm(len(recordings)).tolist():
                inputs, ids = recordings[index]
                logits, targets = network(torch.from_numpy(inputs * scales.astype(np.float32))), torch.from_numpy(ids)
                losses = [
                    F.cross_entropy(of_stage, targets, class_weights, ignore_index=UNLABELLED) for of_stage in logits
                ]
                optimizer.zero_grad()
                torch.stack(losses).mean().backward()
                optimizer.step()
                schedule.step()

    arrays = network.arrays()
    arrays["stage0_input_weight"] *= scales
    arrays[f"stage{shape.tcn_stages - 1}_output_bias"][np.repeat(counts == 0, parts)] = RULED_OUT_LOGIT
    return arrays
