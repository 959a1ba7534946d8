"""Training low-rank adapters with peft, in place of all the weights."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import nn
from transformers import PreTrainedModel

from ...errors import InputError, listed, setting_name
from ...runtime.backends.optimize import merged_copy
from .arguments import ModelArguments

ADAPTER_FOLDER = "adapter"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def with_lora(model: PreTrainedModel, arguments: ModelArguments) -> Any:
    """A `PeftModel` around it. Frozen layers stay as they are, and what may have started afresh is trained whole."""
    if not find_spec("peft"):
        raise InputError(f"{setting_name('lora_rank')} needs peft: pip install 'surgformer-hf[peft]'")
    from peft import LoraConfig, get_peft_model

    unfrozen = {
        name: module
        for name, module in model.base_model.named_modules(prefix=model.base_model_prefix)
        if any(weight.requires_grad for weight in module.parameters(recurse=False))
    }
    linear = [name for name, module in unfrozen.items() if isinstance(module, nn.Linear)]
    matches = {end: [name for name in linear if name.endswith(f".{end}")] for end in arguments.lora_targets or ()}
    if unknown := [end for end, names in matches.items() if not names]:
        known = list(dict.fromkeys(name.rpartition(".")[2] for name in linear))
        raise InputError(
            f"{setting_name('lora_targets')}: no unfrozen layer is called {listed(unknown)}; "
            f"this model has {listed(known, most=10)}"
        )
    if not linear:
        raise InputError(f"{setting_name('freeze_layers')} leaves no block for {setting_name('lora_rank')} to adapt")

    heads = [name for name, part in model.named_children() if part is not model.base_model and list(part.parameters())]
    whole = [*heads, *(name for name in unfrozen if name.endswith(".cls_norm"))]
    if "surgformer.embeddings" in unfrozen and not model.surgformer.embeddings.time_embeddings.any():
        whole.append("surgformer.embeddings")
    config = LoraConfig(
        r=arguments.lora_rank,
        lora_alpha=arguments.lora_alpha or 2 * arguments.lora_rank,
        lora_dropout=arguments.lora_dropout,
        target_modules=[name for names in matches.values() for name in names] or linear,
        modules_to_save=whole,
    )
    return get_peft_model(model, config)


def save_merged(model: Any, folder: Path) -> None:
    """An ordinary checkpoint, which every command takes, with the adapter alone in a folder of its own."""
    merged_copy(model).save_pretrained(folder)
    model.save_pretrained(folder / ADAPTER_FOLDER)
    (folder / ADAPTER_FOLDER / "README.md").unlink(missing_ok=True)  # It is peft's blank form.


def load_adapter(model: Any, folder: Path) -> None:
    """From a checkpoint's folder or from that of a finished run."""
    from peft import set_peft_model_state_dict

    own = folder if (folder / ADAPTER_WEIGHTS).exists() else folder / ADAPTER_FOLDER
    set_peft_model_state_dict(model, load_file(own / ADAPTER_WEIGHTS))
