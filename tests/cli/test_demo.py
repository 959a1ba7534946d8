import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import load_clip_dataset
from surgformer_hf.cases.synthetic import LOOK_ALIKES, PHASES
from tests.support import contents


@pytest.mark.slow
def test_the_demo_learns_what_only_earlier_frames_can_tell(surgformer, tmp_path):
    status, output, _ = surgformer("demo", "--output", tmp_path)
    assert (status, "SYNTHETIC" in output) == (0, True)
    assert json.loads((tmp_path / "model" / "test_scores.json").read_text())["strict"]["accuracy"] >= 90
    assert (tmp_path / "timeline.png").read_bytes().startswith(b"\x89PNG")

    assert json.loads((tmp_path / "check" / "scores.json").read_text())["strict"]["accuracy"] >= 80
    assert AutoModel.from_pretrained(tmp_path / "memory-model").config.model_type == "surgformer_memory"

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


def test_someones_file_with_one_of_the_demos_names_is_kept(surgformer, tmp_path):
    own = tmp_path / "data" / "videos" / "case01.mp4"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    status, _, errors = surgformer("demo", "--output", tmp_path)
    assert (status, f"{own}: is not known to be surgformer's own" in errors) == (1, True)
    assert contents(tmp_path) == {"data/videos/case01.mp4": b"mine"}
