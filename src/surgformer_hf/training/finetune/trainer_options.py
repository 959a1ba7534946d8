"""The Trainer has over a hundred options. These are the ones that do not shape a run's weights, or do not apply."""

from dataclasses import fields

from transformers import TrainingArguments

from ... import progress
from ...errors import InputError, setting_name

# A run may go on with any of these changed. Every other option, a future one too, is part of its identity.
WITHOUT_EFFECT_ON_WEIGHTS = frozenset(
    {
        *("output_dir", "do_train", "do_eval", "do_predict", "resume_from_checkpoint", "license"),
        *("save_strategy", "save_steps", "save_total_limit", "save_only_model", "save_on_each_node"),
        *("enable_jit_checkpoint", "restore_callback_states_from_checkpoint"),
        *("push_to_hub", "hub_token", "hub_private_repo", "hub_model_id"),
        # What is logged
        *("logging_strategy", "logging_steps", "logging_first_step", "logging_nan_inf_filter", "log_on_each_node"),
        *("log_level", "log_level_replica", "disable_tqdm", "report_to", "run_name", "project", "debug"),
        *("trackio_space_id", "trackio_bucket_id", "trackio_static_space_id", "skip_memory_metrics", "eval_on_start"),
        # Speed and memory, which change no more than rounding
        *("use_cpu", "tf32", "full_determinism", "torch_compile", "torch_compile_backend", "torch_compile_mode"),
        *("activation_checkpointing", "activation_checkpointing_kwargs", "torch_empty_cache_steps"),
        *("gradient_checkpointing", "gradient_checkpointing_kwargs", "accelerator_config"),
        *("per_device_eval_batch_size", "eval_accumulation_steps", "bf16_full_eval", "fp16_full_eval"),
        *("dataloader_num_workers", "dataloader_pin_memory", "dataloader_persistent_workers"),
        *("dataloader_prefetch_factor", "dataloader_multiprocessing_context", "dataloader_drop_last"),
        *("ddp_find_unused_parameters", "ddp_bucket_cap_mb", "ddp_broadcast_buffers", "ddp_static_graph"),
        *("ddp_backend", "ddp_timeout", "local_rank"),
    }
)

# By the reason why they must keep their defaults.
_UNSUPPORTED = {
    "it is for language models": (
        *("use_cache", "use_liger_kernel", "liger_kernel_config", "neftune_noise_alpha", "length_column_name"),
        *("include_num_input_tokens_seen", "average_tokens_across_devices", "parallelism_config"),
    ),
    "scoring needs every second of each video, in order": (
        *("prediction_loss_only", "batch_eval_metrics", "eval_do_concat_batches", "eval_use_gather_object"),
        *("include_for_metrics", "dataloader_in_order", "remove_unused_columns", "label_names"),
    ),
    "the rate and the steps follow from whole, shuffled batches of a fixed size": (
        "train_sampling_strategy",
        "auto_find_batch_size",
    ),
    "all machines write into one shared folder": ("save_on_each_node",),
    "layer decay groups the parameters": ("optim_target_modules",),
    "a model is uploaded once, at the end, to the repo's main branch": (
        "hub_strategy",
        "hub_always_push",
        "hub_revision",
    ),
}


def is_changed(args: TrainingArguments, name: str) -> bool:
    """Whether an option differs from its default. One that this release of transformers lacks does not."""
    for field in fields(args):
        if field.name == name:
            return getattr(args, name) != (
                field.default_factory() if callable(field.default_factory) else field.default
            )
    return False


def refuse_unsupported(args: TrainingArguments) -> None:
    for reason, names in _UNSUPPORTED.items():
        for name in names:
            if is_changed(args, name):
                raise InputError(f"{setting_name(name)} cannot be used here: {reason}")
    loading = args.accelerator_config
    flag = setting_name("accelerator_config")
    if loading.split_batches or loading.dispatch_batches or not (loading.even_batches and loading.use_seedable_sampler):
        raise InputError(f"{flag} cannot change how batches are drawn, or divided among the ranks")
    if loading.gradient_accumulation_kwargs:
        raise InputError(f"{flag} cannot set the accumulation; use {setting_name('gradient_accumulation_steps')}")


def note_idle(args: TrainingArguments) -> None:
    """Name the options that others leave without effect. A recipe may have set them, so this is no error."""
    schedule = args.lr_scheduler_type.value
    has_warmup = schedule not in ("constant", "reduce_lr_on_plateau", "greedy")
    rate, push = setting_name("learning_rate"), setting_name("push_to_hub")
    idle = [
        (("warmup_epochs", "warmup_steps"), not has_warmup, f"with the schedule {schedule}"),
        (("base_min_learning_rate",), schedule != "cosine_with_min_lr", f"with the schedule {schedule}"),
        (("base_learning_rate",), args.learning_rate != args.scaled(args.base_learning_rate), f"with {rate}"),
        (("save_steps",), args.save_strategy != "steps", f"without {setting_name('save_strategy')} steps"),
        (("eval_steps",), args.eval_strategy != "steps", f"without {setting_name('eval_strategy')} steps"),
        (("hub_model_id", "hub_private_repo", "hub_token"), not args.push_to_hub, f"without {push}"),
        (("fp16",), args.device.type == "cpu", "on a CPU"),
    ]
    for names, is_idle, circumstance in idle:
        for name in names:
            if is_idle and is_changed(args, name) and getattr(args, name):
                progress.note(f"{setting_name(name)} has no effect {circumstance}")
