import json

import evaluate
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModelForVideoClassification, AutoVideoProcessor

import surgformer_hf
from surgformer_hf.evaluation.protocols import PROTOCOLS
from tests.support.operations import PHASES, write_labels

LENGTHS = (42, 45, 41)  # The phases change between two pictures.


def write_sparse_pictures(data, name, seed):
    (data / "frames" / name).mkdir(parents=True)
    for second in range(0, sum(LENGTHS), 4):
        colour = np.random.default_rng([seed, second]).integers(0, 255, 3)
        Image.new("RGB", (32, 32), tuple(colour)).save(data / "frames" / name / f"{second}.png")
    write_labels(data, name, LENGTHS)


@pytest.mark.slow
def test_the_trainer_score_and_the_metric_agree_on_rows_4_s_apart_in_any_order(surgformer, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    for number in (1, 2, 3):
        write_sparse_pictures(data, f"op{number}", number)
    flags = ["--recipe=demo", f"--data_dir={data}", f"--output_dir={run}", "--frame_fps=1", "--frame_interval=4"]
    flags += ["--max_steps=4", "--train_videos=op1", "--test_videos=op2,op3"]
    status, _, errors = surgformer("train", *flags, "--phases", *PHASES)
    assert status == 0, errors
    by_trainer = json.loads((run / "test_scores.json").read_text())
    assert by_trainer["segments"]["predicted_segments"] > 3

    sides = ["--references", data / "labels", "--predictions", run / "predictions", "--skip-unpaired"]
    by_command = json.loads(surgformer("score", *sides, "--json", "--phases", *PHASES)[1])

    model, processor = AutoModelForVideoClassification.from_pretrained(run), AutoVideoProcessor.from_pretrained(run)
    clips = surgformer_hf.load_clip_dataset(
        data, processor, phases=PHASES, splits={"test": "op2,op3"}, frame_fps=1, with_times=True
    )
    metric, order = evaluate.load(surgformer_hf.METRIC_PATH), torch.Generator().manual_seed(0)
    for batch in torch.utils.data.DataLoader(clips["test"], batch_size=16, shuffle=True, generator=order):
        metric.add_batch(
            predictions=model(batch["pixel_values"]).logits.argmax(-1),
            references=batch["labels"],
            video_ids=batch["video"],
            time=batch["time"],
            seconds=batch["seconds"],
        )
    by_metric = metric.compute(num_phases=len(PHASES))
    for key in (*PROTOCOLS, "segments"):
        assert by_command[key] == by_trainer[key], key
        assert by_metric[key] == by_trainer[key], key
    assert by_command["trail"]["labels"] == by_trainer["trail"]["labels"]
