import inspect
import re
import warnings
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from transformers import Trainer

from surgformer_hf import SurgformerVideoProcessor
from surgformer_hf.cli import train
from surgformer_hf.training.finetune.arguments import AugmentationArguments
from surgformer_hf.training.finetune.augmentation import OPERATIONS, ClipAugmentation
from surgformer_hf.training.finetune.trainer import SurgformerTrainer
from surgformer_hf.training.settings import RECIPES, run_settings
from tests.support.tiny import noise_frames, random_clips, tiny_model

PROCESSOR = SurgformerVideoProcessor(size={"height": 32, "width": 32}, do_crop_margin=False)


def settings(*flags):
    return run_settings(train.COMMAND.parse("train", "", [*map(str, flags), "--report_to=none", "--use_cpu"]))


def test_every_parameter_gets_the_papers_rate_and_decay(tmp_path):
    args = settings("--recipe=cholec80", "--gradient_accumulation_steps=3", "--output_dir", tmp_path).training
    args = args.settled(trains=True, has_validation=False)
    model = tiny_model(num_hidden_layers=12)
    trainer = SurgformerTrainer(model=model, args=args, train_dataset=range(24 * 4), processing_class=PROCESSOR)
    trainer.create_optimizer_and_scheduler(num_training_steps=50 * 4)
    groups = {parameter: group for group in trainer.optimizer.param_groups for parameter in group["params"]}
    assert (args.max_grad_norm, args.num_train_epochs, args.label_smoothing_factor) == (0, 50, 0.1)

    peak, floor = 1.875e-4, 1e-6 * 24 / 64
    schedule = {0: 0, 10: peak / 2, 20: peak, 110: (peak + floor) / 2, 200: floor}
    for step in range(201):
        for name, parameter in model.named_parameters() if step in schedule else ():
            layer = 0 if "embeddings" in name else int(name.split(".")[2]) + 1 if "layers" in name else 13
            is_exempt = name.endswith(("bias", "norm.weight", "cls_token", "position_embeddings", "time_embeddings"))
            group = groups[parameter]
            assert group["lr"] == pytest.approx(schedule[step] * 0.75 ** (13 - layer), rel=1e-9), (step, name)
            assert (group["weight_decay"], group["betas"], group["eps"]) == (0.05 * (not is_exempt), (0.9, 0.999), 1e-8)
        trainer.optimizer.step()
        trainer.lr_scheduler.step()


@pytest.mark.parametrize("name", [name for name in RECIPES if name.endswith("x4")])
def test_each_ablation_recipe_is_what_its_name_says(name):
    model, data, *_ = settings("--recipe", name)
    variants = {
        ("global", "mean"): "baseline",
        ("hierarchical", "mean"): "hta-ma",
        ("hierarchical", "target"): "hta-tfa",
    }
    variant = variants[model.temporal_attention, model.cls_aggregation]
    assert name == f"{data.dataset}-{variant}-{model.num_frames}x{model.frame_interval}"
    assert model.test_num_frames is None


def test_flags_beat_files_and_files_beat_recipes(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "extends: cholec80\nnum_frames: 8\nLayer-Decay: 6e-1\nphases: [No, Yes]\ntrain_videos: [010, 2-3]\naugment: no"
    )
    model, data, training = settings("--recipe", tmp_path / "mine.yaml", "--num-frames", 12)
    assert model.num_frames == 12
    assert training.layer_decay == 0.6
    assert training.augment is False
    assert data.preset.phases == ("No", "Yes")
    assert data.train_videos == ["010", "2-3"]


def test_another_clip_length_is_also_the_one_that_is_tested():
    assert settings("--recipe=cholec80").model.test_num_frames == 24
    assert settings("--recipe=cholec80", "--num_frames=8").model.test_num_frames is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("num_frame: 8", "did you mean num_frames"),
        ("num_frames: many", "num.frames.*'many'"),
        ("seed: 1\nseed: 2", "twice"),
        ("a: [", "not valid YAML"),
        ("extends: mine.yaml", "extends itself"),
    ],
)
def test_mistakes_in_a_file_are_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        settings("--recipe", tmp_path / "mine.yaml")


def still_clips(count):
    return torch.stack([PROCESSOR.prepare_frame(frame) for frame in noise_frames(count)])[:, None].repeat(1, 4, 1, 1, 1)


@pytest.mark.parametrize("seed", range(10))
def test_identical_frames_stay_identical(seed):
    torch.manual_seed(seed)
    clips, targets = ClipAugmentation(AugmentationArguments(), PROCESSOR, 7, 0.1)(still_clips(6), torch.arange(6))
    assert_close(clips, clips[:, :1].expand_as(clips), atol=0, rtol=0)
    assert not clips.equal(PROCESSOR.normalize_frames(still_clips(6)))
    assert_close(targets.sum(-1), torch.ones(6))
    assert_close(targets[:, 6], torch.full((6,), 0.1 / 7))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("strength", [-1, 0.7])
def test_each_operation_changes_all_frames_alike(name, strength):
    clip = still_clips(1)[0] // 2 + 40
    changed = OPERATIONS[name](clip, strength)
    assert (changed.dtype, changed.shape) == (torch.uint8, clip.shape)
    assert (changed == changed[:1]).all()
    assert not changed.equal(clip)


def test_translation_is_a_share_of_the_side_with_grey_fill():
    clip = torch.arange(20, dtype=torch.uint8).expand(1, 3, 20, 20)
    assert OPERATIONS["translate_x"](clip, 1)[0, 0, 10].tolist() == [*range(9, 20), *[128] * 9]


def test_apples_gpus_are_not_asked_for_a_bicubic_warp(monkeypatch):
    class OnApplesGpu(torch.Tensor):
        """It stands in for that device, until it is moved to the CPU."""

        device = torch.device("mps")

        def to(self, target, *rest):
            return self.as_subclass(torch.Tensor) if target == "cpu" else self

    class Warped(Exception):
        pass

    def warp(planes, *_, **__):
        raise Warped(planes.device.type)

    monkeypatch.setattr("surgformer_hf.training.finetune.augmentation.grid_sample", warp)
    with pytest.raises(Warped, match="cpu"):
        OPERATIONS["rotate"](still_clips(1)[0].as_subclass(OnApplesGpu), 1)


@pytest.mark.parametrize("other_mixer", ["mixup_alpha", "cutmix_alpha"])
def test_labels_are_mixed_as_the_clips_are(other_mixer):
    only_mixing = {"randaugment_ops": 0, "min_crop_area": 1, "flip_probability": 0, "erase_probability": 0}
    augmentation = ClipAugmentation(AugmentationArguments(**only_mixing, **{other_mixer: 0}), PROCESSOR, 2, 0)
    black_and_white = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1, 1).expand(2, 4, 3, 32, 32)
    black, white = PROCESSOR.normalize_frames(black_and_white)
    torch.manual_seed(0)
    clips, targets = augmentation(black_and_white, torch.tensor([0, 1]))
    whiteness = ((clips - black) / (white - black)).flatten(1).mean(1)
    assert 0.01 < whiteness[0] < 0.99
    assert_close(targets[:, 1], whiteness, atol=1e-5, rtol=0)


def test_without_augmentation_clips_are_still_normalised():
    clips, _ = ClipAugmentation(AugmentationArguments(augment=False), PROCESSOR, 2, 0)(still_clips(2), torch.arange(2))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    assert_close(clips, (still_clips(2) / 255 - mean) / std)


@pytest.mark.parametrize("branch", ["temporal.output", "spatial.attention.proj", "mlp.fc2"])
def test_drop_path_reaches_each_branch_in_training_only(branch):
    model = tiny_model(drop_path_rate=0.5, classifier_dropout=0.0, cls_aggregation="mean")
    for other in {"temporal.output", "spatial.attention.proj", "mlp.fc2"} - {branch}:
        for parameter in model.surgformer.layers[1].get_submodule(other).parameters():
            torch.nn.init.zeros_(parameter)

    def features(seed):
        torch.manual_seed(seed)
        return model.surgformer(random_clips(batch=8)).last_hidden_state

    assert features(0).equal(features(1))
    model.train()
    assert not features(0).equal(features(1))


def test_the_trainer_is_extended_through_its_public_names_only():
    private = {name for name in vars(Trainer) if name.startswith("_") and not name.endswith("__")}
    for path in Path(inspect.getfile(SurgformerTrainer)).parent.glob("*.py"):
        assert not private & set(re.findall(r"(?:self\.|trainer\.|super\(\)\.)(\w+)", path.read_text())), path.name
    assert not private & vars(SurgformerTrainer).keys()


@pytest.mark.parametrize("flag", ["--gradient_checkpointing", "--activation_checkpointing"])
def test_checkpointing_takes_either_name_on_any_transformers_without_a_warning(flag):
    with warnings.catch_warnings(action="error"):
        args = settings(flag).training
    assert args.activation_checkpointing
    assert args.gradient_checkpointing


def test_one_process_takes_one_of_several_gpus(monkeypatch):
    """The Trainer wraps the model in DataParallel if and only if `n_gpu` is above 1."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    args = run_settings(use_cpu=False, report_to="none").training
    assert (args.n_gpu <= 1, args.total_batch_size) == (True, 8)
    with pytest.warns(UserWarning, match="one of 4 GPUs"):
        args.settled(trains=True, has_validation=False)
