import json

import numpy as np
import torch
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import load_clip_dataset
from surgformer_hf.data.synthetic import LOOK_ALIKES, PHASES


def test_the_demo_learns_what_only_earlier_frames_can_tell(surgformer, tmp_path):
    status, output, _ = surgformer("demo", "--output", tmp_path)
    assert (status, "SYNTHETIC" in output) == (0, True)
    assert json.loads((tmp_path / "model" / "test_scores.json").read_text())["strict"]["accuracy"] >= 90
    assert (tmp_path / "timeline.png").read_bytes().startswith(b"\x89PNG")

    model = AutoModel.from_pretrained(tmp_path / "model")
    processor = AutoVideoProcessor.from_pretrained(tmp_path / "model")
    options = {"phases": PHASES, "splits": {"test": "9-12"}, "cache_dir": tmp_path / "cache"}
    rows = load_clip_dataset(tmp_path / "data", processor, **options)["test"][:]
    is_alike = np.isin(rows["labels"], [PHASES.index(phase) for phase in LOOK_ALIKES])
    clips, labels = torch.stack(rows["pixel_values"])[is_alike], torch.tensor(rows["labels"])[is_alike]

    def accuracy(shown):
        return (model(shown).logits.argmax(-1) == labels).float().mean()

    assert accuracy(clips) > 0.9
    assert accuracy(clips[:, -1:].expand_as(clips)) < 0.65
