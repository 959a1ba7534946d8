"""The clips keep their pixels through the calls of `datasets`, or the call says that it cannot."""

import pytest
import torch
from datasets import concatenate_datasets
from torch.testing import assert_close
from transformers import Trainer, TrainingArguments

from surgformer_hf import InputError, SurgformerMemoryVideoProcessor, SurgformerVideoProcessor, load_clip_dataset
from surgformer_hf.training.finetune.frame_store import FrameStore
from tests.support.tiny import tiny_model
from tests.support.training import STORED

PROCESSOR = SurgformerVideoProcessor(num_frames=4, frame_interval=2, size={"height": 32, "width": 32})


def load(processor=PROCESSOR, phases="abc", **options):
    return load_clip_dataset(STORED / "data", processor, phases=list(phases), splits={"train": 1, "test": 3}, **options)


@pytest.fixture(scope="module")
def clips():
    return load()


def set_weight(row):
    row["weight"] = 1.0
    return row


CALLS = {
    "map": lambda clips: clips["test"].map(lambda row: {"weight": row["labels"] / 2}),
    "map in batches": lambda clips: clips["test"].map(lambda rows: {"weight": rows["labels"]}, batched=True),
    "map that returns its row": lambda clips: clips["test"].map(set_weight),
    "map that copies its row": lambda clips: clips["test"].map(lambda row: {**row, "weight": 1.0}),
    "map that looks": lambda clips: clips["test"].map(lambda row: {"light": row["pixel_values"].mean()}),
    "map of all splits": lambda clips: clips.map(set_weight)["test"],
    "add_column": lambda clips: clips["test"].add_column("weight", [1.0] * 24),
    "concatenate": lambda clips: concatenate_datasets([clips["train"], clips["test"]]),
    "concatenate and map": lambda clips: concatenate_datasets(list(clips.values())).map(set_weight),
    "with_format": lambda clips: clips["test"].with_format("torch"),
    "with_format and map": lambda clips: clips["test"].with_format("torch").map(set_weight),
    "with_transform": lambda clips: clips["test"].with_transform(lambda rows: rows),
    "to_iterable_dataset": lambda clips: clips["test"].add_column("weight", [1.0] * 24).to_iterable_dataset(),
    "filter that looks": lambda clips: clips["test"].filter(lambda row: row["pixel_values"].std() > 0),
    "shuffle and flatten": lambda clips: clips["test"].shuffle(seed=0).flatten_indices().sort("time"),
    "select_columns": lambda clips: clips["test"].select_columns(["pixel_values", "labels"]),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_pixels_are_kept_and_the_stock_trainer_takes_the_result(clips, call, tmp_path):
    changed = CALLS[call](clips)
    *_, last = changed
    assert_close(last["pixel_values"], PROCESSOR(STORED / "data" / "videos" / "case03.mp4").pixel_values[0])

    model = tiny_model(num_labels=3)
    before = model.classifier.bias.clone()
    args = TrainingArguments(tmp_path, max_steps=1, save_strategy="no", disable_tqdm=True, use_cpu=True)
    Trainer(model, args, train_dataset=changed).train()
    assert not model.classifier.bias.equal(before)


def test_no_frame_is_read_for_a_call_that_looks_at_none(clips, monkeypatch):
    monkeypatch.delattr(FrameStore, "frames_at")
    changed = clips["test"].add_column("site", [0] * 24).map(set_weight).filter(lambda row: row["time"] < 5)
    assert list(changed["weight"]) == [1.0] * 5


def test_a_call_that_cannot_keep_the_pixels_says_so(clips, tmp_path):
    def darken(row):
        row["pixel_values"] /= 2
        return row

    for change in (darken, lambda row: {"pixel_values": row["pixel_values"].flip(0)}):
        with pytest.raises(InputError, match="use with_transform"):
            clips["test"].map(change)
    for table in (clips, concatenate_datasets(list(clips.values()))):
        with pytest.raises(InputError, match="clips cannot be saved or uploaded"):
            table.save_to_disk(tmp_path / "saved")
    clips["test"].remove_columns("pixel_values").save_to_disk(tmp_path / "rows")


def test_a_processor_whose_clips_these_would_not_be_is_refused():
    class Inverting(SurgformerVideoProcessor):
        def normalize_frames(self, frames):
            return -super().normalize_frames(frames)

    with pytest.raises(InputError, match="SurgformerMemoryVideoProcessor makes no clip"):
        load(SurgformerMemoryVideoProcessor())
    with pytest.raises(InputError, match="normalize_frames of its own"):
        load(Inverting())


def test_the_advice_for_an_unknown_phase_can_be_followed(clips):
    with pytest.raises(InputError, match="rename"):
        load(phases="abz")
    assert list(load(phases="abz", rename={"c": "z"})["test"]["labels"]) == list(clips["test"]["labels"])
    with pytest.raises(InputError, match="did you mean rename"):
        load(renam={"c": "z"})


def test_a_transform_sees_the_pixels(clips):
    flipped = clips["test"].with_transform(lambda rows: {"pixel_values": torch.stack(rows["pixel_values"]).flip(1)})
    assert flipped[20]["pixel_values"].equal(clips["test"][20]["pixel_values"].flip(0))
