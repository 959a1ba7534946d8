"""peft's adapters, such as LoRA, merged into the weights that they adapt."""

import copy

from transformers import PreTrainedModel

from ..errors import InputError


def has_adapters(model: PreTrainedModel) -> bool:
    return bool(getattr(model, "peft_config", None))


def merged_copy(model: PreTrainedModel) -> PreTrainedModel:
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
