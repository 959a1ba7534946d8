"""What users of transformers and peft expect of any model."""

import pickle

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor, TimesformerConfig, TimesformerModel, ViTImageProcessor, pipeline

from surgformer_hf import (
    InputError,
    SurgformerConfig,
    SurgformerForVideoClassification,
    SurgformerModel,
    label_recording,
)
from tests.support.tiny import SIZES, random_clips, save_tiny_checkpoint, tiny_model
from tests.support.training import save_tiny_vit

MULTI_HOT = torch.tensor([[1.0, 0, 1], [0, 0, 0]])
COUNTS = {"start_counts": [1] * 7, "transition_counts": torch.eye(7).tolist()}


@pytest.mark.parametrize(
    ("problem_type", "labels", "loss"),
    [
        ("multi_label_classification", MULTI_HOT, F.binary_cross_entropy_with_logits),
        ("regression", MULTI_HOT * 5, F.mse_loss),
        (None, torch.tensor([0.5, -2.0]), lambda logits, labels: F.mse_loss(logits[:, 0], labels)),
    ],
)
def test_the_loss_follows_the_problem_type(problem_type, labels, loss):
    model = tiny_model(problem_type=problem_type, num_labels=labels[0].numel())
    output = model(random_clips(), labels=labels)
    assert_close(output.loss, loss(output.logits, labels))


@pytest.mark.parametrize("labels", [MULTI_HOT, MULTI_HOT.long(), torch.tensor([1.0, 2.0])])
def test_labels_that_are_neither_ids_nor_probabilities_need_a_problem_type(labels):
    with pytest.raises(ValueError, match="problem_type"):
        tiny_model(num_labels=3)(random_clips(), labels=labels)


def test_a_model_for_another_problem_labels_no_recording(tmp_path, video):
    save_tiny_checkpoint(tmp_path, problem_type="multi_label_classification")
    with pytest.raises(InputError, match="multi_label_classification"):
        label_recording(video, tmp_path)


@torch.no_grad()
def test_layers_may_be_offloaded_to_disk(checkpoint, tmp_path, video):
    places = dict.fromkeys(["surgformer.embeddings", "surgformer.norm", "classifier"], "cpu")
    model = AutoModel.from_pretrained(
        checkpoint, device_map=places | {"surgformer.layers": "disk"}, offload_folder=tmp_path
    )
    assert_close(model(random_clips()).logits, tiny_model()(random_clips()).logits)
    with pytest.raises(InputError, match="device_map"):
        label_recording(video, model)


def test_new_labels_drop_what_was_learnt_for_the_old_ones(tmp_path, video):
    save_tiny_checkpoint(tmp_path, smoothing=COUNTS)
    model = AutoModel.from_pretrained(tmp_path, id2label={0: "a", 1: "b"}, ignore_mismatched_sizes=True)
    assert model.config.label2id == {"a": 0, "b": 1}
    assert label_recording(video, model, smooth=True).phase_names == ("a", "b")
    assert AutoModel.from_pretrained(tmp_path).config.smoothing == COUNTS


def test_the_pipeline_takes_our_processor_by_the_guides_name_and_refuses_another_at_once(checkpoint, video):
    processor = AutoVideoProcessor.from_pretrained(checkpoint)
    by_guides_name = pipeline("video-classification", model=tiny_model(), image_processor=processor)
    expected = label_recording(video, checkpoint).probabilities[-1].max()
    assert by_guides_name(video)[0]["score"] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(InputError, match="image_processor"):
        pipeline("video-classification", model=tiny_model(), image_processor=ViTImageProcessor())


@pytest.mark.parametrize("model_class", [SurgformerForVideoClassification, SurgformerModel])
@pytest.mark.parametrize("options", [{}, {"config": SurgformerConfig(**SIZES)}])
def test_loading_another_models_weights_names_the_right_call(tmp_path, model_class, options):
    TimesformerModel(TimesformerConfig(**SIZES)).save_pretrained(tmp_path / "timesformer")
    for folder in (save_tiny_vit(tmp_path / "vit"), tmp_path / "timesformer"):
        with pytest.raises(InputError, match="from_backbone"):
            model_class.from_pretrained(folder, **options)


def test_returned_states_and_weights_get_gradients():
    output = tiny_model()(random_clips(), output_hidden_states=True, output_attentions=True)
    returned = [*output.hidden_states, *output.attentions, *output.temporal_attentions[0], *output.aggregation_weights]
    for tensor in returned:
        tensor.retain_grad()
    output.logits[:, 0].sum().backward()
    assert all(tensor.grad is not None and tensor.grad.any() for tensor in returned)


@torch.no_grad()
def test_aggregation_weights_are_the_shares_of_the_frames_in_the_class_token():
    model, seen = tiny_model(), {}
    spatial = model.surgformer.layers[1].spatial
    spatial.cls_norm.weight.mul_(0.2)  # Or the last frame would take nearly all.
    spatial.cls_norm.register_forward_hook(lambda _, inputs, output: seen.update(per_frame=output))
    spatial.register_forward_hook(lambda _, inputs, output: seen.update(added=output[0] - inputs[0]))
    shares = model(random_clips(), output_attentions=True).aggregation_weights[1]
    assert_close(shares.sum(1), torch.ones(2))
    assert_close(torch.einsum("bf,fbw->bw", shares, seen["per_frame"]), seen["added"])

    equal = tiny_model(cls_aggregation="mean")(random_clips(), output_attentions=True).aggregation_weights[0]
    assert_close(equal, torch.full((2, 8), 1 / 8))


def test_pictures_of_another_size_need_interpolate_pos_encoding():
    model, wide = tiny_model(), random_clips(size=64)[..., :48, :]
    with pytest.raises(ValueError, match="interpolate_pos_encoding"):
        model(wide)
    output = model(wide, interpolate_pos_encoding=True, output_hidden_states=True)
    assert output.hidden_states[0].shape == (2, 1 + 8 * 3 * 4, 32)
    with pytest.raises(ValueError, match="patches of 16"):
        model(wide[..., :40], interpolate_pos_encoding=True)


@pytest.mark.parametrize("kernel", ["flash_attention_2", "flex_attention"])
def test_kernels_that_do_not_apply_are_refused_by_name(checkpoint, kernel):
    with pytest.raises(ValueError, match=r"(?i)does not support.*(flash|flex)"):
        AutoModel.from_pretrained(checkpoint, attn_implementation=kernel)


def test_an_argument_that_would_have_no_effect_is_refused_by_name():
    with pytest.raises(TypeError, match="bool_masked_pos"):
        tiny_model()(random_clips(), bool_masked_pos=torch.ones(2, 4))


def test_input_embeddings_can_be_replaced():
    model, projection = tiny_model(), torch.nn.Conv2d(3, 32, 16, 16)
    model.set_input_embeddings(projection)
    assert model.get_input_embeddings() is model.surgformer.embeddings.projection is projection


@torch.no_grad()
def test_it_survives_pickling_and_sharding_and_gives_tuples(tmp_path):
    model = tiny_model()
    expected = model(random_clips()).logits
    assert_close(pickle.loads(pickle.dumps(model))(random_clips()).logits, expected)
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    (logits,) = AutoModel.from_pretrained(tmp_path, return_dict=False)(random_clips())
    assert_close(logits, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@torch.no_grad()
def test_it_loads_and_answers_in_half_precision(checkpoint, dtype):
    logits = AutoModel.from_pretrained(checkpoint, dtype=dtype)(random_clips()).logits
    assert logits.dtype == dtype
    assert_close(logits.float(), tiny_model()(random_clips()).logits, atol=0.1, rtol=0)
