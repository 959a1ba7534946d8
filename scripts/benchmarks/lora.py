"""LoRA beside full fine-tuning: the `cholec80-sample` recipe for a few dozen steps, in float32."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoVideoProcessor, TrainerState

from surgformer_hf.cases.joined_video import JoinedVideo
from surgformer_hf.checkpoints.conversion import from_backbone
from surgformer_hf.model.clip_sampling import clip_seconds
from surgformer_hf.runtime.loading import load_predictor

from .measuring import Setup, surgformer

_STEPS = 24
_WAYS = {"full": [], "lora": ["--lora_rank=8", "--learning_rate=5e-4"]}


def beside_full(setup: Setup) -> Iterator[str]:
    data = ["--recipe=cholec80-sample", f"--data_dir={setup.real('cholec80-sample')}", "--test_videos="]
    data += [f"--cache_dir={setup.scratch / 'cache'}", "--bf16=false"]
    surgformer("prepare", *data)
    for name, flags in _WAYS.items():
        run, length = (
            setup.scratch / name,
            [f"--max_steps={_STEPS}", "--warmup_steps=2", f"--logging_steps={_STEPS // 3}"],
        )
        cost = surgformer("train", *data, *flags, *length, f"--output_dir={run}")
        history = TrainerState.load_from_json(run / "trainer_state.json").log_history
        losses = ", ".join(f"{entry['loss']:.2f}" for entry in history if "loss" in entry)
        size = sum(path.stat().st_size for path in run.glob("checkpoint-*/*"))
        yield (
            f"{name}: {cost.cpu_seconds:.0f} s of CPU for {_STEPS} steps, at most {cost.peak_mebibytes:,.0f} MiB, "
            f"a checkpoint of {size / 1e6:.0f} MB; the loss by thirds: {losses}"
        )
    yield _agreement(setup, setup.scratch / "lora")


@torch.no_grad()
def _agreement(setup: Setup, run: Path) -> str:
    from peft import PeftModel

    merged, processor = AutoModel.from_pretrained(run), AutoVideoProcessor.from_pretrained(run)
    config = merged.config
    base, _ = from_backbone(
        "facebook/dinov2-small", config.phase_names, image_size=config.image_size, num_frames=config.num_frames
    )
    surgformer("export", run, export := setup.scratch / "export", "--format=onnx")

    video = JoinedVideo(setup.real("clips/cholec80.mp4"))
    frames = np.stack([processor.preparation(frame) for frame in video.frames_at(np.arange(video.seconds))])
    clips = clip_seconds(np.arange(3, video.seconds, 4), config.num_frames, processor.frame_interval)
    pixels = processor.normalize_frames(torch.from_numpy(frames[clips]))
    expected = merged(pixels).logits.softmax(-1).numpy()
    unmerged = PeftModel.from_pretrained(base, run / "adapter")(pixels).logits.softmax(-1).numpy()
    exported = load_predictor(export).run(frames, clips)
    return (
        f"on {len(clips)} real clips, the merged model's probabilities are within "
        f"{np.abs(unmerged - expected).max():.1e} of the unmerged, "
        f"and {np.abs(exported - expected).max():.1e} of its export"
    )
