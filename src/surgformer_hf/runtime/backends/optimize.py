"""Making a model ready for inference with the same answers: exact savings, and peft's adapters merged."""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...model.layers import SurgformerMLP, SurgformerTemporalAttention, SurgformerZeroLinear

Model = TypeVar("Model", bound=nn.Module)

# PyTorch's default for float32 products on x86, MKL, beats oneDNN except on AMD's processors with AVX-512.
_PREFER_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.mkl.is_available()
    and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def optimize_for_inference(model: Model) -> Model:
    """Make a Surgformer faster under `torch.no_grad()`, in place, with the same logits. It is put in eval mode.

    The ordinary weights stay in the model and are the ones that get saved. `train()` and `load_state_dict()` undo
    the folding; after changing weights in any other way, call this again.

    >>> from transformers import AutoModel
    >>> optimize_for_inference(AutoModel.from_pretrained("surgformer-cholec80")).training
    False
    """
    model.eval()
    for module in list(model.modules()):
        if isinstance(module, SurgformerTemporalAttention):
            layers = (module.segments[-1].proj, module.output)
            module.folded = _FoldedLinear(*layers) if all(map(_is_only_its_weights, layers)) else None
        elif type(module) is SurgformerMLP:
            module.__class__ = _FastMLP
        elif type(module) is nn.Linear:
            module.__class__ = _FastLinear
    return model


def copy_sharing_weights(model: Model) -> Model:
    """A copy that takes no memory for weights, yet can be optimised, cast or moved without touching the original."""
    shared = {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in model.parameters()}
    return copy.deepcopy(model, shared)


def read_into_memory(model: Model) -> Model:
    """Copy weights that are still mapped from their file, which Windows will not let a new training replace."""
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()
    return model


def has_adapters(model: nn.Module) -> bool:
    return bool(getattr(model, "peft_config", None))


def merged_copy(model: nn.Module) -> Any:
    """An ordinary model with the same answers, from a `PeftModel` or from a model that transformers gave adapters."""
    from peft import PeftModel
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import ModulesToSaveWrapper

    merged = copy.deepcopy(model.get_base_model() if isinstance(model, PeftModel) else model)
    for name, module in reversed(list(merged.named_modules())):  # A wrapped module may hold adapted layers.
        if isinstance(module, ModulesToSaveWrapper):
            active = [] if module.disable_adapters else module.active_adapters
            trained = [module.modules_to_save[adapter] for adapter in active if adapter in module.modules_to_save]
            merged.set_submodule(name, trained[0] if trained else module.original_module)
        elif isinstance(module, BaseTunerLayer):
            try:
                if not (module.disable_adapters or module.merged):
                    module.merge()
            except NotImplementedError as error:
                raise InputError(f"the adapter on {name} is of a kind that peft cannot merge") from error
            merged.set_submodule(name, module.get_base_layer())
    vars(merged).pop("peft_config", None)
    return merged


def _is_only_its_weights(layer: nn.Module) -> bool:
    """A layer with an adapter, or one that is quantised or offloaded, computes more than its `weight` shows."""
    return type(layer) in (nn.Linear, _FastLinear, SurgformerZeroLinear) and not next(layer.parameters()).is_meta


class _FastMLP(SurgformerMLP):
    def forward(self, tokens: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().forward(tokens)
        # One shape for the class token and the patches, or an export holds the weights in two forms, which int8 misses.
        rows = self.norm(tokens).reshape(1, -1, tokens.shape[-1])
        # In place: this is the network's largest tensor, and on a CPU fresh memory for a second one is slow.
        return self.fc2(torch.ops.aten.gelu_(self.fc1(rows))).reshape(tokens.shape)


class _FastLinear(nn.Linear):
    def forward(self, tokens: Tensor) -> Tensor:
        return _linear(tokens, self.weight, self.bias)


class _FoldedLinear(nn.Module):
    """Two affine layers as one. Its buffers are not persistent, so no state dict holds them."""

    weight: Tensor
    bias: Tensor

    @torch.no_grad()
    def __init__(self, first: nn.Linear, second: nn.Linear) -> None:
        super().__init__()
        outer, dtype = second.weight.float(), second.weight.dtype
        weight = outer @ first.weight.float()
        bias = outer @ first.bias.float() + second.bias
        self.register_buffer("weight", weight.to(dtype), persistent=False)
        self.register_buffer("bias", bias.to(dtype), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return _linear(tokens, self.weight, self.bias)


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if (
        _PREFER_ONEDNN
        and tokens.is_cpu
        and tokens.dtype == torch.float32
        and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
    ):
        # oneDNN's product has no public name but as a 1×1 convolution. With channels last, nothing is copied.
        column = tokens.reshape(1, -1, 1, tokens.shape[-1]).permute(0, 3, 1, 2)
        product = torch.mkldnn_convolution(column, weight[..., None, None], bias, (0, 0), (1, 1), (1, 1), 1)
        return product.permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], -1)
    return F.linear(tokens, weight, bias)
