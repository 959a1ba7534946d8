import json
from contextlib import contextmanager
from unittest.mock import patch

import transformers
from safetensors.torch import load_file

from surgformer_hf.cases.synthetic import PHASES
from surgformer_hf.training.finetune.trainer import SurgformerTrainer
from tests.support import FIXTURES
from tests.support.tiny import SIZES

STORED = FIXTURES / "format-1" / "training"
IMAGE_SIZES = {key: value for key, value in SIZES.items() if key != "num_frames"}


def tiny_run(data_dir, output_dir, /, **changes):
    """The flags for a few steps of a tiny model on the synthetic data."""
    settings = SIZES | {
        "data_dir": data_dir,
        "cache_dir": data_dir / "cache",
        "output_dir": output_dir,
        "phases": ",".join(PHASES),
        "train_videos": "1",
        "validation_videos": "2",
        "test_videos": "3",
        "per_device_train_batch_size": 16,
        "num_train_epochs": 2,
        "warmup_epochs": 0.5,
        "learning_rate": 1e-3,
        "report_to": "none",
        "use_cpu": True,
        "disable_tqdm": True,
    }
    flags = []
    for name, value in (settings | changes).items():
        if value is not None:
            flags += [f"--{name}", *map(str, value)] if isinstance(value, list) else [f"--{name}={value}"]
    return flags


def brief_run(output_dir, **changes):
    """The flags with which release 0.1.0 wrote `STORED`: two epochs of six steps, on four recordings of 24 s."""
    settings = {"image_size": 16, "patch_size": 8, "hidden_size": 8, "intermediate_size": 16, "num_frames": 4}
    settings |= {"num_hidden_layers": 1, "num_attention_heads": 2, "per_device_train_batch_size": 4}
    settings |= {"phases": "a,b,c", "cache_dir": output_dir.parent / "cache", "learning_rate": 1e-2}
    return tiny_run(STORED / "data", output_dir, **settings | changes)


def save_tiny_vit(folder, **preprocessing):
    transformers.ViTModel(transformers.ViTConfig(**IMAGE_SIZES)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def weights(folder):
    return load_file(folder / "model.safetensors")


def read(path):
    return json.loads(path.read_text())


@contextmanager
def stopped_at(step):
    """Training is interrupted, as by Ctrl-C, once it has taken that many steps."""
    real = SurgformerTrainer.training_step

    def step_or_stop(trainer, *arguments):
        if trainer.state.global_step == step:
            raise KeyboardInterrupt
        return real(trainer, *arguments)

    with patch.object(SurgformerTrainer, "training_step", step_or_stop):
        yield
