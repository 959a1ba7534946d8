import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import AutoModel

from surgformer_hf import SurgformerConfig, SurgformerForVideoClassification, SurgformerModel
from surgformer_hf.checkpoints.conversion import build_model
from surgformer_hf.checkpoints.key_names import our_name
from surgformer_hf.checkpoints.sources import open_source
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.model.layers import drop_path
from tests.support import FIXTURES
from tests.support.tiny import SIZES, random_clips, tiny_model


@pytest.mark.parametrize("variant", ["baseline", "hta_mean", "hta_target"])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_matches_the_authors_model(variant, attention, tmp_path):
    case = load_file(FIXTURES / "model" / f"{variant}.case.safetensors")
    source = open_source(str(FIXTURES / "model" / f"{variant}.weights.safetensors"), num_attention_heads=4)
    build_model(source, "abcdefg", keep_head=True).save_pretrained(tmp_path)
    model = AutoModel.from_pretrained(tmp_path, attn_implementation=attention)
    longer = AutoModel.from_pretrained(tmp_path, num_frames=24)

    output = model(case["pixel_values"].float(), labels=case["labels"])
    output.loss.backward()
    found = {
        "logits": output.logits,
        "loss": output.loss,
        "features": model.surgformer(case["pixel_values"].float()).last_hidden_state[:, 0],
        "logits_longer": longer(case["pixel_values_longer"].float()).logits,
    }
    for name, value in found.items():
        assert_close(value.double().flatten(), case[name].double().flatten(), atol=2e-5, rtol=0, msg=name)
    expected = {our_name(key.partition(".")[2]): norm.item() for key, norm in case.items() if "grad_norm" in key}
    assert {name: p.grad.norm().item() for name, p in model.named_parameters()} == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("attention", "aggregation", "count"),
    [("global", "mean", 121_270_279), ("hierarchical", "mean", 177_967_111), ("hierarchical", "target", 177_985_543)],
)
def test_full_size_parameter_counts(attention, aggregation, count):
    with torch.device("meta"):
        config = SurgformerConfig(temporal_attention=attention, cls_aggregation=aggregation)
        assert SurgformerForVideoClassification(config).num_parameters() == count


def test_the_default_config_is_the_papers_cholec80_model():
    config = SurgformerConfig()
    assert (config.temporal_attention, config.cls_aggregation, config.num_frames) == ("hierarchical", "target", 16)
    assert config.phase_names == PRESETS["cholec80"].phases
    assert SurgformerConfig(num_labels=3).num_labels == 3


def test_new_weights_start_as_specified():
    model = SurgformerModel(SurgformerConfig(**SIZES))
    assert not model.embeddings.time_embeddings.any()
    assert not any(layer.temporal.output.weight.any() for layer in model.layers)
    assert model.layers[0].mlp.fc1.weight.std().item() == pytest.approx(0.02, rel=0.1)
    assert [layer.drop_path_rate for layer in model.layers] == [0, 0.1]


def test_hidden_states_and_attention_maps():
    model, clips = tiny_model(), random_clips()
    output = model(clips, output_hidden_states=True, output_attentions=True)
    assert_close(output.logits, model(clips).logits)
    assert [state.shape for state in output.hidden_states] == [(2, 1 + 8 * 4, 32)] * 3
    assert [weights.shape for weights in output.attentions] == [(2, 8, 4, 5, 5)] * 2
    assert [weights.shape for weights in output.temporal_attentions[1]] == [(2, 4, 4, n, n) for n in (2, 4, 8)]
    alone = model(clips[1:], output_attentions=True)
    assert_close(alone.attentions[1][0], output.attentions[1][1])
    assert_close(alone.temporal_attentions[1][0][0], output.temporal_attentions[1][0][1])
    assert_close(model(clips, return_dict=False)[0], output.logits)


def test_soft_labels_agree_with_hard_ones():
    model, labels = tiny_model(), torch.tensor([1, 5])
    assert_close(model(random_clips(), labels=torch.eye(7)[labels]).loss, model(random_clips(), labels=labels).loss)


def test_gradient_checkpointing_keeps_the_gradients():
    def gradients(model):
        torch.manual_seed(0)
        model.train()(random_clips(), labels=torch.tensor([1, 5])).loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    checkpointed, calls = tiny_model(), []
    checkpointed.gradient_checkpointing_enable()
    checkpointed.surgformer.layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_close(gradients(checkpointed), gradients(tiny_model()))
    assert len(calls) == 4  # The class token and the patches, each computed twice.


def test_drop_path_shares_a_draw_along_axes_of_one():
    torch.manual_seed(0)
    dropped = drop_path(torch.ones(3, 4000, 2), 0.25, (1, 4000, 1))
    assert (dropped == dropped[:1, :, :1]).all()
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)


def test_another_clip_length_survives_saving(checkpoint, tmp_path):
    longer = AutoModel.from_pretrained(checkpoint, num_frames=12)
    longer.save_pretrained(tmp_path)
    again = AutoModel.from_pretrained(tmp_path)
    assert again.config.num_frames == 12
    assert_close(again.state_dict(), AutoModel.from_pretrained(checkpoint).state_dict())


def test_the_backbone_loads_from_a_classifier(checkpoint):
    assert_close(SurgformerModel.from_pretrained(checkpoint).state_dict(), tiny_model().surgformer.state_dict())


def test_a_new_head_leaves_the_backbone_alone(checkpoint):
    model = AutoModel.from_pretrained(checkpoint, num_labels=3, ignore_mismatched_sizes=True)
    assert model(random_clips()).logits.shape == (2, 3)
    assert_close(model.surgformer.state_dict(), tiny_model().surgformer.state_dict())


def test_impossible_inputs_are_refused(checkpoint):
    with pytest.raises(ValueError, match="multiple of 4"):
        AutoModel.from_pretrained(checkpoint, num_frames=10)
    with pytest.raises(ValueError, match="multiple of 4"):
        tiny_model()(random_clips(frames=6))
    with pytest.raises(ValueError, match="pixel_values must be"):
        tiny_model()(random_clips().transpose(1, 2))
    with pytest.raises(ValueError, match="normalised"):
        tiny_model()(random_clips().byte())
    with pytest.raises(ValueError, match="upgrade"):
        SurgformerConfig(format_version=2)
