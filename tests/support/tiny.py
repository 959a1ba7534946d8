import json

import numpy as np
import torch
from transformers import Dinov2Config, Dinov2Model

from surgformer_hf import SurgformerConfig, SurgformerForVideoClassification, SurgformerVideoProcessor
from surgformer_hf.checkpoints.encoders import load_encoder

SIZES = {
    "image_size": 32,
    "patch_size": 16,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "num_frames": 8,
}


def randomize(model, seed=0):
    """No weight is left at zero, so that every path through the network matters."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_scale = parameter.ndim == 1 and not name.endswith("bias")
            parameter.copy_(is_scale + 0.15 * torch.randn(parameter.shape, generator=generator))
    return model.eval()


def tiny_model(seed=0, **settings):
    return randomize(SurgformerForVideoClassification(SurgformerConfig(**SIZES | settings)), seed)


def save_tiny_checkpoint(folder, seed=0, **settings):
    model = tiny_model(seed, **settings)
    model.save_pretrained(folder)
    SurgformerVideoProcessor.for_config(model.config, frame_interval=2).save_pretrained(folder)
    return folder


def random_clips(batch=2, frames=8, size=32):
    return torch.randn(batch, frames, 3, size, size, generator=torch.Generator().manual_seed(1))


def noise_frames(count, seed=0):
    """Frames of coloured blocks, each unlike the others."""
    return np.random.default_rng(seed).integers(0, 256, (count, 3, 4, 3), dtype=np.uint8).repeat(16, 1).repeat(16, 2)


def save_tiny_encoder(folder, seed=0):
    """An image backbone of two layers, for 32×32 pictures."""
    config = Dinov2Config(
        image_size=32, patch_size=8, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, mlp_ratio=2
    )
    randomize(Dinov2Model(config), seed).save_pretrained(folder)
    normalisation = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(normalisation))
    return folder


def save_tiny_memory_model(folder, encoder, phases=("Access", "Dissection", "Repair", "Closure"), seed=0):
    """Its head is random, and strong enough that each frame changes the answer."""
    loaded = load_encoder(str(encoder), frame_interval=2)
    model = loaded.build_model(phases)
    weight = np.random.default_rng(seed).normal(0, 3, model.memory_head.weight.shape)
    model.memory_head.weight.copy_(torch.from_numpy(weight))
    model.save_pretrained(folder)
    loaded.processor.save_pretrained(folder)
    return folder
