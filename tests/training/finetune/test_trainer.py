"""`SurgformerTrainer` in a script of one's own."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from transformers import EvalPrediction, Trainer, TrainerCallback, TrainingArguments

from surgformer_hf import (
    InputError,
    SurgformerForVideoClassification,
    SurgformerTrainer,
    SurgformerTrainingArguments,
    SurgformerVideoProcessor,
    load_clip_dataset,
    phase_metrics,
)
from tests.support.tiny import random_clips, tiny_model
from tests.support.training import STORED

PROCESSOR = SurgformerVideoProcessor(num_frames=4, frame_interval=2, size={"height": 32, "width": 32})


@pytest.fixture(scope="module")
def clips():
    splits = {"train": 1, "validation": 2, "test": "3-4"}
    return load_clip_dataset(STORED / "data", PROCESSOR, phases=list("abc"), splits=splits)


def model_of(kind=SurgformerForVideoClassification):
    model = tiny_model(id2label=dict(enumerate("abc")), num_frames=4)
    model.__class__ = kind
    return model


@pytest.fixture
def make(clips, tmp_path):
    def trainer(settings=(), **options):
        usual = {"max_steps": 2, "warmup_steps": 0, "learning_rate": 0.01, "report_to": "none", "disable_tqdm": True}
        args = SurgformerTrainingArguments(tmp_path, **usual | dict(settings))
        usual = {"model": model_of(), "args": args, "train_dataset": clips["train"], "processing_class": PROCESSOR}
        return SurgformerTrainer(**usual | options)

    return trainer


def trained(trainer):
    trainer.train()
    return trainer.model.state_dict()


class Recording(SurgformerForVideoClassification):
    def forward(self, pixel_values, labels=None, tools=None):
        self.seen = labels, tools
        return super().forward(pixel_values, labels)


def test_the_stock_trainer_with_phase_metrics_gives_the_same_figures(make, clips, tmp_path):
    ours = make(eval_dataset=clips["test"], compute_metrics=lambda output: {"rows": len(output.label_ids)}).evaluate()
    args = TrainingArguments(tmp_path, use_cpu=True, disable_tqdm=True)
    stock = Trainer(model_of(), args, compute_metrics=phase_metrics(clips["test"]))
    theirs = stock.evaluate(clips["test"])
    for name in ("accuracy", "jaccard", "f1", "relaxed_jaccard", "relaxed_fixed_recall", "loss"):
        assert ours[f"eval_{name}"] == pytest.approx(theirs[f"eval_{name}"])
    assert ours["eval_rows"] == 48
    with pytest.raises(InputError, match="made for other clips"):
        stock.evaluate(clips["validation"])


def test_scores_are_by_video_in_any_order_of_rows(clips):
    shuffled = clips["test"].filter(lambda row: row["video"] == "case03" or row["time"] < 12).shuffle(seed=0)
    labels, is_wrong = np.array(shuffled["labels"]), np.array(shuffled["video"]) == "case04"
    scores = phase_metrics(shuffled)(EvalPrediction(np.eye(3)[(labels + is_wrong) % 3], labels))
    assert scores["accuracy"] == 50  # Of all rows together, two thirds are right.


def test_a_validation_split_chooses_the_checkpoint_and_a_test_split_never_does(make, clips):
    assert make(eval_dataset=clips["validation"]).args.load_best_model_at_end
    watching = make({"eval_strategy": "epoch"}, eval_dataset=clips["test"].map(lambda row: {"site": 1}))
    watching.train()
    assert "eval_jaccard" in watching.state.log_history[0]
    assert not watching.args.load_best_model_at_end
    with pytest.raises(InputError, match="eval_dataset is the test split"):
        make({"load_best_model_at_end": True}, eval_dataset=clips["test"])


def test_a_loss_function_and_callbacks_are_taken_as_in_transformers(make):
    class Steps(TrainerCallback):
        count = 0

        def on_step_end(self, *_, **__):
            self.count += 1

    def loss(outputs, labels, num_items_in_batch):
        return F.cross_entropy(outputs.logits, labels, reduction="sum") / num_items_in_batch

    def other_loss(outputs, labels, num_items_in_batch):
        return -loss(outputs, labels, num_items_in_batch)

    settings, steps = {"gradient_accumulation_steps": 2, "optim": "sgd"}, Steps()
    usual = trained(make(settings))
    assert_close(trained(make(settings, compute_loss_func=loss, callbacks=[steps])), usual)
    assert steps.count == 2
    assert not trained(make(settings, compute_loss_func=other_loss))["classifier.bias"].allclose(
        usual["classifier.bias"]
    )


def test_the_models_loss_function_is_heeded():
    model, labels, weight = model_of(), torch.tensor([0, 2]), torch.tensor([1.0, 1.0, 9.0])
    model.loss_function = lambda labels, logits, config: logits.sum()
    output = model(random_clips(frames=4), labels)
    assert output.loss == output.logits.sum()
    model.loss_function = torch.nn.CrossEntropyLoss(weight)
    assert model(random_clips(frames=4), labels).loss == F.cross_entropy(output.logits, labels, weight)
    assert model.state_dict().keys() == model_of().state_dict().keys()


def test_a_further_column_reaches_the_model_mixed_as_the_labels_are(make, clips):
    with_tools = clips["train"].map(lambda row: {"tools": np.eye(3)[row["labels"]], "unused": 1})
    trained(trainer := make({"label_smoothing_factor": 0}, model=model_of(Recording), train_dataset=with_tools))
    labels, tools = trainer.model.seen
    assert ((labels > 0) & (labels < 1)).any()
    assert_close(tools, labels)

    with_ids = clips["train"].add_column("tools", [1] * 24)
    with pytest.raises(InputError, match="the column tools does not hold floats"):
        trained(make(model=model_of(Recording), train_dataset=with_ids))
    trained(trainer := make({"mixup_alpha": 0, "cutmix_alpha": 0}, model=model_of(Recording), train_dataset=with_ids))
    assert trainer.model.seen[1].tolist() == [1] * 8


@pytest.mark.parametrize("augment", [True, False])
def test_clips_that_come_normalised_train_as_ours_do(make, clips, augment):
    own = [{"pixel_values": row["pixel_values"], "labels": row["labels"]} for row in clips["train"]]
    expected = trained(make({"augment": augment}))
    for rows in (own, clips["train"].with_transform(lambda rows: rows), clips["train"].with_format("torch")):
        assert_close(trained(make({"augment": augment}, train_dataset=rows)), expected, atol=0, rtol=0)


def test_a_pilot_trains_on_every_nth_second_and_counts_transitions_on_all(make):
    trainer = make({"train_every": 3})
    assert sorted(time for batch in trainer.get_train_dataloader() for time in batch["time"].tolist()) == [
        *range(0, 24, 3)
    ]
    trainer.model.config.smoothing = {"temperature": 9}
    trainer.train()
    assert trainer.model.config.smoothing["transition_counts"] == [[7, 1, 0], [0, 7, 1], [0, 0, 7]]
    assert "temperature" not in trainer.model.config.smoothing


def test_its_uploads_are_private_and_its_files_hold_no_token(make, tmp_path):
    trainer = make({"hub_token": "hunter2"})
    trainer.save_model()
    assert trainer.args.hub_private_repo
    assert b"hunter2" not in (tmp_path / "training_args.bin").read_bytes()


def test_what_it_cannot_train_on_is_refused(make, clips, tmp_path):
    refusals = {
        "must be SurgformerTrainingArguments": {"args": TrainingArguments(tmp_path)},
        "processing_class must be": {"processing_class": None},
        "cannot be an iterable": {"train_dataset": clips["train"].to_iterable_dataset()},
        "the clips' phases are a, b, c, and the model's c, b, a": {
            "model": tiny_model(id2label=dict(enumerate("cba")))
        },
        "has no label": {"train_dataset": clips["train"].map(lambda row: {"labels": -100})},
    }
    for message, options in refusals.items():
        with pytest.raises(InputError, match=message):
            make(**options).train()
