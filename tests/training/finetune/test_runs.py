import json
import shutil
from types import SimpleNamespace

import evaluate
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor, pipeline

from surgformer_hf import METRIC_PATH, label_recording
from surgformer_hf.cli import main
from surgformer_hf.records.basis import recorded_basis
from surgformer_hf.runtime.loading import load_predictor
from surgformer_hf.training.data_arguments import DataArguments
from surgformer_hf.training.finetune.trainer import SurgformerTrainer
from tests.support import ROOT, contents, two_ranks
from tests.support.tiny import SIZES, save_tiny_encoder
from tests.support.training import STORED, brief_run, read, save_tiny_vit, stopped_at, weights

NO_RANDOMNESS = {"augment": False, "drop_path_rate": 0, "classifier_dropout": 0}
ONE_STEP = {"max_steps": 1, "validation_videos": None, "test_videos": None, "save_strategy": "no"}
FULL = {"test_num_frames": 8, "num_train_epochs": 4, "gradient_checkpointing": True, "save_total_limit": 1}
FULL["crop_margin"] = False


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    (folder / "checkpoint-best").mkdir(parents=True)
    (folder / "checkpoint-best" / "notes.txt").write_text("mine")
    assert main(["train", *brief_run(folder, **FULL)]) == 0
    return folder


@pytest.mark.slow
def test_two_ranks_match_one(train, tmp_path):
    common = NO_RANDOMNESS | {"per_device_eval_batch_size": 5}  # The last batch is short, and only one rank has it.
    train("one", **common)
    flags = brief_run(tmp_path / "two", **common, per_device_train_batch_size=2)  # Both prepare a fresh cache at once.
    two_ranks(ROOT / "scripts" / "run_phase.py", *flags)

    assert len(list(tmp_path.glob("two/checkpoint-*/rng_state_1.pth"))) == 2  # The world size was 2.
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-5, rtol=0)
    for name in ("validation_scores.json", "test_scores.json"):
        one, two = (read(tmp_path / run / name) | {"trail": None} for run in ("one", "two"))  # It names the model.
        assert two == one
    losses = [read(tmp_path / run / "test_results.json")["test_loss"] for run in ("one", "two")]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


def test_rounding_error_does_not_train_the_keys_bias(finished):
    query, key, value = weights(finished)["surgformer.layers.0.spatial.attention.qkv.bias"].chunk(3)
    assert query.any()
    assert value.any()
    assert not key.any()


def test_validation_picks_the_checkpoint_and_only_our_others_are_deleted(finished):
    history = [entry for entry in read(finished / "trainer_state.json")["log_history"] if "eval_loss" in entry]
    best = max(history, key=lambda entry: entry["eval_strict_jaccard"])["step"]
    assert best < history[-1]["step"]
    assert_close(weights(finished), weights(finished / f"checkpoint-{best}"), atol=0, rtol=0)
    assert {path.name for path in finished.glob("checkpoint-*")} == {f"checkpoint-{best}", "checkpoint-best"}


def test_transitions_are_counted_on_the_training_videos_alone(finished):
    smoothing = read(finished / "config.json")["smoothing"]
    assert smoothing["weight"] > 0
    assert smoothing["start_counts"] == [1, 0, 0]
    assert smoothing["transition_counts"] == [[7, 1, 0], [0, 7, 1], [0, 0, 7]]


def test_the_temperature_comes_from_validation_and_reaches_the_pipeline(train, finished, tmp_path):
    data = shutil.copytree(STORED / "data", tmp_path / "data")
    shutil.copy(data / "labels" / "case01.csv", data / "labels" / "case03.csv")
    train(**FULL, data_dir=data)
    smoothing = read(finished / "config.json")["smoothing"]
    assert read(tmp_path / "run" / "config.json")["smoothing"] == smoothing
    assert smoothing["temperature"] != 1

    video = data / "videos" / "case03.mp4"
    (best,) = pipeline("video-classification", model=finished)(video, top_k=1)
    assert best["score"] == pytest.approx(label_recording(video, finished).probabilities[-1].max(), abs=1e-5)


def test_the_model_records_its_id_and_its_labels(finished):
    provenance = read(finished / "provenance.json")
    assert provenance["model_id"] == load_predictor(finished).fingerprint
    assert provenance["model_id"] == read(finished / "test_scores.json")["trail"]["runs"][0]["model_id"]
    videos = DataArguments(data_dir=str(STORED / "data"), phases=list("abc"), train_videos=["1", "4"]).find()["train"]
    assert recorded_basis(provenance, {}).changes(videos, {}).labelled == ("case04",)


def test_no_file_of_a_run_holds_an_absolute_path(train, tmp_path):
    start = shutil.copytree(STORED / "finished-run", tmp_path / "start")
    changes = {"report_to": "tensorboard", "model_name_or_path": start, "logging_steps": 2}
    train(**changes)
    train(**changes, num_train_epochs=3, resume_from_checkpoint=tmp_path / "run" / "checkpoint-12")
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert {"training_args.bin", "trainer_state.json"} < {path.name for path in files}
    assert any("tfevents" in path.name for path in files)
    for folder in (tmp_path, ROOT):
        assert not [path for path in files if str(folder).encode() in path.read_bytes()]


def test_labels_that_are_edited_during_a_run_are_not_passed_over(train, tmp_path, monkeypatch):
    data, real = shutil.copytree(STORED / "data", tmp_path / "data"), SurgformerTrainer.train

    def edit_and_train(trainer, **options):
        for name in ("case01", "case03"):
            (data / "labels" / f"{name}.csv").write_text("start,end,phase\n0,24,b")
        return real(trainer, **options)

    monkeypatch.setattr(SurgformerTrainer, "train", edit_and_train)
    assert "labels of case01 changed during the run" in train(data_dir=data, max_steps=1)
    predicted = np.loadtxt(
        tmp_path / "run" / "predictions" / "case03.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4)
    )
    accuracy = read(tmp_path / "run" / "test_scores.json")["strict"]["accuracy"]
    assert accuracy == pytest.approx(100 * np.mean(predicted.argmax(1) == 1))


def test_the_attention_kernel_can_be_chosen(train, monkeypatch):
    monkeypatch.delattr(torch.nn.functional, "scaled_dot_product_attention")
    train(**ONE_STEP, attn_implementation="eager")


def test_a_converted_backbone_is_not_scored_as_if_it_were_trained(train, surgformer, tmp_path):
    assert surgformer("convert", save_tiny_vit(tmp_path / "vit"), tmp_path / "start", "--phases", *"abc")[0] == 0
    printed = train(status=1, **dict.fromkeys(SIZES), model_name_or_path=tmp_path / "start", do_predict=True)
    assert "trained on these phases" in printed


def test_test_videos_are_predicted_with_their_own_clip_length(finished):
    stored = np.loadtxt(finished / "predictions" / "case03.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    video, model = STORED / "data" / "videos" / "case03.mp4", AutoModel.from_pretrained(finished)
    gaps = [abs(label_recording(video, model, num_frames=length).probabilities - stored).max() for length in (8, 4)]
    assert gaps[0] < 2e-6 < 1e-5 < gaps[1]


def test_score_and_the_metric_agree_with_the_run(finished, surgformer):
    scores = read(finished / "test_scores.json")
    folders = ["--references", STORED / "data" / "labels", "--predictions", finished / "predictions"]
    report = json.loads(surgformer("score", *folders, "--phases", *"abc", "--skip-unpaired", "--json")[1])
    assert report["relaxed"] == scores["relaxed"]
    assert read(finished / "all_results.json").keys() >= {"eval_loss", "test_strict_jaccard"}

    predicted = np.loadtxt(finished / "predictions" / "case03.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    rows = {"predictions": predicted.argmax(1), "references": [2] * 7 + [1] * 9 + [0] * 8, "video_ids": ["case03"] * 24}
    from_metric = evaluate.load(METRIC_PATH).compute(**rows, num_phases=3)
    assert from_metric["strict"] == scores["strict"]
    assert from_metric["relaxed"] == scores["relaxed"]


def test_a_checkpoint_is_scored_again_with_every_row(train, finished, tmp_path):
    again = {"model_name_or_path": finished, "do_predict": True, "test_num_frames": 8}
    train(**again, dataloader_drop_last=True, per_device_eval_batch_size=5)
    assert read(tmp_path / "run" / "test_scores.json") == read(finished / "test_scores.json")
    other_model = again | {"model_name_or_path": STORED / "finished-run"}
    assert "belongs to another" in train(status=1, **other_model)


def test_testing_on_what_earlier_training_saw_is_noticed_and_recorded(train, finished, tmp_path):
    train("middle", **ONE_STEP, model_name_or_path=next(finished.glob("checkpoint-[0-9]*")), train_videos=4)
    data = shutil.copytree(STORED / "data", tmp_path / "data")
    for path in data.glob("*/case01.*"):
        path.rename(path.with_stem("renamed"))
    changes = {"model_name_or_path": tmp_path / "middle", "data_dir": data, "train_videos": 4}
    changes = ONE_STEP | changes | {"test_videos": "renamed,3"}
    assert "trained or chosen on renamed before" in train(status=1, **changes)
    train(**changes, include_seen=True)
    assert read(tmp_path / "run" / "test_scores.json")["seen_videos"] == ["renamed"]
    provenance = read(tmp_path / "run" / "provenance.json")
    assert provenance["results"][0]["seen_videos"] == 1
    assert len(provenance["seen_recordings"]) == 3


def test_weights_that_do_not_say_what_they_saw_get_a_note(train):
    assert "do not record" in train(model_name_or_path=STORED / "finished-run", do_predict=True)


@pytest.mark.parametrize(
    "name",
    ["README.md", "config.json", "model.safetensors", "test_scores.json", "predictions/case03.csv", "checkpoint-6/x"],
)
def test_a_file_that_is_not_ours_stops_the_run_before_it_starts(train, tmp_path, name):
    (tmp_path / "run" / name).parent.mkdir(parents=True)
    (tmp_path / "run" / name).write_text("mine")
    assert f"{name}: is not known" in train(status=1, cache_dir=tmp_path / "cache")
    assert contents(tmp_path) == {f"run/{name}": b"mine"}


def test_another_model_is_not_replaced(train, checkpoint, tmp_path):
    shutil.copytree(checkpoint, tmp_path / "run")
    train(status=1)
    assert contents(tmp_path / "run") == contents(checkpoint)


def test_a_finished_run_is_scored_later_and_an_edited_card_is_kept(train, tmp_path):
    train(max_steps=1, save_strategy="no", do_train=True)
    (tmp_path / "run" / "README.md").write_text("mine")
    with stopped_at(0):
        assert "left as they are: README.md" in train(max_steps=1, save_strategy="no")
    assert (tmp_path / "run" / "README.md").read_text() == "mine"
    train(model_name_or_path=tmp_path / "run", do_predict=True)
    train(max_steps=1, save_strategy="no", do_train=True)
    assert [result["split"] for result in read(tmp_path / "run" / "provenance.json")["results"]] == [
        "validation",
        "test",
    ]


def test_answers_that_are_not_numbers_get_no_score(train, tmp_path):
    broken = shutil.copytree(STORED / "finished-run", tmp_path / "broken")
    save_file(
        weights(STORED / "finished-run") | {"classifier.bias": torch.full((3,), torch.nan)},
        broken / "model.safetensors",
    )
    assert "answers for case03 are not numbers" in train(status=1, model_name_or_path=broken, do_predict=True)
    assert not contents(tmp_path / "run")


def test_weights_that_diverged_are_not_saved(train, tmp_path):
    assert "diverged" in train(status=1, learning_rate=1e30, validation_videos=None, test_videos=None)
    assert not list(tmp_path.rglob("model.safetensors"))


def test_a_disk_that_fills_up_is_named_and_then_refused_at_once(train, monkeypatch):
    def fill_up(*_):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        raise RuntimeError("PytorchStreamWriter failed writing file data/0: file write failed")

    monkeypatch.setattr(torch, "save", fill_up)
    assert "run: the disk is full" in train(status=1, **ONE_STEP)
    with stopped_at(0):
        assert "run: the disk is full" in train(status=1, **ONE_STEP)


def test_fine_tuning_with_other_phases_and_sizes(train, checkpoint, tmp_path):
    sizes = dict.fromkeys(SIZES) | {"num_frames": 4, "image_size": 48}
    printed = train(**ONE_STEP | sizes, model_name_or_path=checkpoint, freeze_layers=1, warmup_steps=0)
    model, before, after = AutoModel.from_pretrained(tmp_path / "run"), weights(checkpoint), weights(tmp_path / "run")
    processor = AutoVideoProcessor.from_pretrained(tmp_path / "run")
    assert model.config.phase_names == ("a", "b", "c")
    assert (processor.num_frames, processor.size["height"], processor.frame_interval) == (4, 48, 2)
    unchanged = {key for key in before if ".layers." in key and before[key].equal(after[key])}
    assert unchanged == {key for key in before if ".layers.0." in key}
    assert "random weights" not in printed


def test_a_backbone_brings_its_normalisation_unless_another_is_given(train, tmp_path):
    vit = save_tiny_vit(tmp_path / "vit", image_mean=[0.5] * 3, image_std=[0.5] * 3)
    printed = train(**ONE_STEP | dict.fromkeys(SIZES), model_name_or_path=vit, image_std=[0.2] * 3)
    processor = AutoVideoProcessor.from_pretrained(tmp_path / "run")
    assert (list(processor.image_mean), list(processor.image_std)) == ([0.5] * 3, [0.2] * 3)
    assert "was made for --image_std 0.5 0.5 0.5" in printed


def test_random_weights_and_options_without_effect_get_notes(train, tmp_path):
    printed = train(**ONE_STEP, lr_scheduler_type="constant", save_steps=3, base_learning_rate=1, hub_token="hunter2")
    assert not any(b"hunter2" in content for content in contents(tmp_path).values())
    assert "note: training starts from random weights" in printed
    for name in ("warmup_epochs", "save_steps", "base_learning_rate", "hub_token"):
        assert f"note: --{name} has no effect" in printed


def test_asking_when_to_validate_still_trains_and_keeps_the_best(train, tmp_path):
    train(eval_strategy="epoch", max_steps=1, metric_for_best_model="strict_f1")
    assert read(tmp_path / "run" / "trainer_state.json")["best_global_step"] == 1
    assert (tmp_path / "run" / "test_scores.json").exists()


def test_prepare_stores_a_memory_models_features(surgformer, tmp_path):
    flags = ["--recipe=few-videos", "--data_dir", STORED / "data", "--phases=a,b,c", "--train_videos=1"]
    flags += ["--model_name_or_path", save_tiny_encoder(tmp_path / "encoder"), "--backend=torch"]
    status, output, errors = surgformer("prepare", *flags, "--cache_dir", tmp_path / "cache")
    assert status == 0, errors
    assert output.endswith("train: 1 video, 24 s labelled, 0 s unlabelled and left out\n")
    assert contents(tmp_path / "cache")


def test_prepare_fills_the_cache(surgformer, tmp_path):
    _, output, _ = surgformer("prepare", *brief_run(tmp_path / "run"))
    assert [line.split()[:2] for line in output.splitlines()] == [["train:", "1"], ["validation:", "1"], ["test:", "1"]]
    assert len(list(tmp_path.rglob("frames.uint8"))) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test_videos": "1,3"}, "in the train split too"),
        ({"test_videos": "1", "do_train": True}, "in the train split too"),
        ({"test_num_frames": 10}, "multiple of 4"),
        ({"phases": "a,b,Closure", "validation_videos": None, "test_videos": None}, "unknown phase"),
        ({"do_predict": True}, "must be a checkpoint that"),
        ({"data_dir": "missing"}, "missing: no such folder"),
        ({"layer_decy": 1}, "did you mean --layer_decay"),
        ({"train_sampling_strategy": "sequential"}, "--train_sampling_strategy cannot be used"),
        ({"dataloader_in_order": False}, "--dataloader_in_order cannot be used"),
        ({"hub_revision": "trial"}, "--hub_revision cannot be used"),
        ({"accelerator_config": '{"split_batches": true}'}, "--accelerator_config cannot"),
        ({"metric_for_best_model": "edit"}, "one of loss, accuracy"),
        ({"metric_for_best_model": "loss", "validation_videos": None}, "--metric_for_best_model needs validation"),
        ({"resume_from_checkpoint": "missing"}, "missing: is not a whole checkpoint"),
        ({"flip_probability": 50}, "--flip_probability must be from 0 to 1"),
        ({"image_mean": [124, 116, 104]}, "--image_mean must be from 0 to 1"),
        ({"seed": -1}, "--seed must be from 0"),
        ({"frame_interval": 0}, "--frame_interval must be from 1"),
        ({"save_on_each_node": True}, "--save_on_each_node cannot be used"),
        ({"attn_implementation": "flash_attention_2"}, "does not support Flash Attention"),
        ({"lora_rank": 4}, "LoRA adapts pretrained weights"),
        ({"lora_alpha": 4}, "--lora_alpha needs --lora_rank"),
        ({"max_steps": 0}, "--max_steps must be above 0"),
    ],
)
def test_bad_settings_get_one_line_and_no_output(train, tmp_path, changes, message):
    printed = train(status=1, **changes)
    assert message in printed
    assert printed.count("\n") == 1
    assert not (tmp_path / "run").exists()
