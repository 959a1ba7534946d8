import json
import shutil
import sys
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf import SurgformerConfig, SurgformerVideoProcessor, label_recording
from surgformer_hf.checkpoints.model_card import card_for_folder, derive_license, describe_checkpoint, render_card
from surgformer_hf.checkpoints.provenance import Provenance, provenance_from
from surgformer_hf.evaluation.frame_scores import MEASURES
from surgformer_hf.labels.presets import PRESETS
from tests.support import ROOT, python
from tests.support.hub import loopback_hub
from tests.support.operations import few_videos_flags, write_operations
from tests.support.tiny import save_tiny_checkpoint
from tests.support.training import tiny_run


@pytest.fixture
def hub(tmp_path):
    with loopback_hub() as server:
        server.env |= {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "home" / "hub")}
        yield server


def test_train_push_and_load_by_name_without_the_package(hub, synthetic_data, video, tmp_path):
    flags = [*tiny_run(synthetic_data, tmp_path / "run", report_to="tensorboard"), "--push_to_hub"]
    python(ROOT / "scripts" / "run_phase.py", *flags, "--hub_model_id=lab/model", env=hub.env)
    assert list((tmp_path / "run").rglob("events.out.tfevents.*"))
    repo = hub.repos["lab/model"]
    assert repo["private"]
    assert {name for name in repo["files"] if not name.endswith(".py")} == {
        "README.md",
        "config.json",
        "model.safetensors",
        "provenance.json",
        "video_preprocessor_config.json",
    }
    for secret in (str(tmp_path.parent), "case01", "case03"):
        assert not any(secret.encode() in content for content in repo["files"].values())
    results = ModelCard(repo["files"]["README.md"].decode()).data.eval_results
    claimed = next(r for r in results if (r.dataset_split, r.metric_name) == ("test", "jaccard (strict)"))
    measured = json.loads((tmp_path / "run" / "test_scores.json").read_text())["strict"]["jaccard"]
    assert claimed.metric_value == round(measured, 2)

    script = ROOT / "tests" / "support" / "without_package.py"
    answers = json.loads(python(script, "lab/model", video, env=hub.env).stdout)
    inputs = AutoVideoProcessor.from_pretrained(tmp_path / "run")(video)
    logits = AutoModel.from_pretrained(tmp_path / "run")(**inputs).logits[0]
    assert answers["logits"][0] == pytest.approx(logits.tolist(), abs=1e-6)
    assert answers["pipeline"][0]["score"] == pytest.approx(logits.softmax(-1).max().item(), abs=1e-6)


@pytest.mark.slow
def test_a_memory_model_is_pushed_without_its_past_and_loads_without_the_package(hub, encoder, surgformer, tmp_path):
    data, model = write_operations(tmp_path / "data"), tmp_path / "model"
    for flags in ([], ["--test_videos=op3"]):
        assert surgformer("train", *few_videos_flags(data, encoder), f"--output_dir={model}", *flags)[0] == 0
    python("-m", "surgformer_hf", "push", model, "lab/memory", env=hub.env)
    files = hub.repos["lab/memory"]["files"]
    assert (model / "earlier").is_dir()
    assert not [name for name in files if "/" in name or "scores" in name]
    texts = b"".join(content for name, content in files.items() if name != "model.safetensors").decode()
    assert str(tmp_path) not in texts
    assert "op3" not in texts
    assert "not the model of the Surgformer paper" in files["README.md"].decode()

    video, script = data / "videos" / "op3.mp4", ROOT / "tests" / "support" / "without_package.py"
    answers = json.loads(python(script, "lab/memory", video, env=hub.env).stdout)
    expected = label_recording(video, model).probabilities[-1].max()
    assert answers["pipeline"][0]["score"] == pytest.approx(expected, abs=1e-5)


def test_an_existing_public_repo_needs_consent(hub, checkpoint):
    hub.repos["lab/open"] = {"private": False, "files": {}}
    command = ["-m", "surgformer_hf", "push", checkpoint, "lab/open"]
    assert "--public" in python(*command, env=hub.env, check=False).stderr
    assert not hub.repos["lab/open"]["files"]
    python(*command, "--public", env=hub.env)
    assert hub.repos["lab/open"]["files"]["model.safetensors"] == (checkpoint / "model.safetensors").read_bytes()


PUSH_BY_EVERY_ROAD = """
import sys, tempfile, surgformer_hf, transformers
for kind, folder in (("clip", sys.argv[1]), ("memory", sys.argv[2])):
    pipeline = transformers.pipeline("video-classification", model=folder)
    model, processor = pipeline.model, pipeline.video_processor
    for road, thing in {"model": model, "config": model.config, "processor": processor, "pipeline": pipeline}.items():
        thing.push_to_hub(f"lab/{kind}-{road}")
        with tempfile.TemporaryDirectory() as saved:
            thing.save_pretrained(saved, push_to_hub=True, repo_id=f"lab/{kind}-{road}-saved")
        try:
            thing.push_to_hub("lab/open")
        except surgformer_hf.InputError as error:
            assert "private=False" in error.cause
model.push_to_hub("lab/meant", private=False)
"""


@pytest.mark.slow
def test_every_road_of_transformers_makes_a_private_repo(hub, checkpoint, memory_checkpoint):
    hub.repos["lab/open"] = {"private": False, "files": {}}
    python("-c", PUSH_BY_EVERY_ROAD, checkpoint, memory_checkpoint, env=hub.env)
    assert len(hub.repos) == 18
    assert [name for name, repo in hub.repos.items() if not repo["private"]] == ["lab/open", "lab/meant"]
    assert [name for name, repo in hub.repos.items() if not repo["files"]] == ["lab/open"]
    sent = b"".join(content for repo in hub.repos.values() for content in repo["files"].values())
    assert str(checkpoint.parent).encode() not in sent


def test_a_public_repo_gets_no_hash_of_a_recording(hub, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "model")
    describe_checkpoint(folder, Provenance(seen_recordings=["feedface"], label_digests=["decafbad"]))
    python("-m", "surgformer_hf", "push", folder, "lab/ours", env=hub.env)
    python("-m", "surgformer_hf", "push", folder, "lab/open", "--public", env=hub.env)
    assert b"feedface" in hub.repos["lab/ours"]["files"]["provenance.json"]
    public = b"".join(hub.repos["lab/open"]["files"].values())
    assert b"feedface" not in public
    assert b"decafbad" not in public


def test_a_private_repo_is_neither_stripped_of_its_record_nor_passed_off_as_public(hub, checkpoint):
    hub.repos["lab/ours"] = {"private": True, "files": {"provenance.json": b"feedface"}}
    done = python("-m", "surgformer_hf", "push", checkpoint, "lab/ours", "--public", env=hub.env, check=False)
    assert hub.repos["lab/ours"] == {"private": True, "files": {"provenance.json": b"feedface"}}
    assert (done.returncode, "name a new repo" in done.stderr) == (1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no umask")
def test_colleagues_can_read_saved_weights(checkpoint, memory_checkpoint):
    for folder in (checkpoint, memory_checkpoint):
        assert (folder / "model.safetensors").stat().st_mode == (folder / "config.json").stat().st_mode


def test_the_metrics_space_works_without_the_package(hub, tmp_path):
    python("-m", "surgformer_hf", "push", "--metric", "lab/phase-score", env=hub.env)
    assert hub.repos["lab/phase-score"]["private"]
    code = (
        "import sys; sys.modules['surgformer_hf'] = None; import evaluate; metric = evaluate.load('lab/phase-score');"
        "print(metric.compute(predictions=[0, 0], references=[0, 1], video_ids=['v', 'v'])['strict']['accuracy'])"
    )
    assert python("-c", code, env=hub.env).stdout.strip() == "50.0"


def test_a_card_claims_only_what_was_measured_on_its_weights(tmp_path):
    scores = {"strict": dict.fromkeys(MEASURES, 61.5)}
    result = {"split": "test", "videos": 2, "is_standard_split": False, "num_frames": 8, "scores": scores}
    describe_checkpoint(save_tiny_checkpoint(tmp_path), Provenance(dataset="cholec80", results=[result]))
    assert "61.5" in card_for_folder(tmp_path, "lab/model")
    card = card_for_folder(save_tiny_checkpoint(tmp_path, seed=1), "lab/model")
    assert "61.5" not in card
    assert "Nothing has been measured" in card


def test_the_licence_follows_the_data_and_the_starting_weights():
    assert derive_license(Provenance(dataset="cholec80", inherited_licenses=["apache-2.0"]))[0] == "cc-by-nc-sa-4.0"
    assert derive_license(Provenance(dataset="custom", inherited_licenses=["cc-by-nc-4.0"]))[0] == "cc-by-nc-4.0"
    assert derive_license(Provenance(dataset="custom"))[0] == "other"
    assert derive_license(Provenance(dataset="custom", license="mit"))[0] == "mit"
    with pytest.raises(ValueError, match="cannot be mit"):
        derive_license(Provenance(dataset="autolaparo", license="mit"))


@pytest.mark.parametrize(
    ("card", "derived", "term"),
    [
        ("license: cc-by-nc-nd-4.0", "cc-by-nc-nd-4.0", "cc-by-nc-nd-4.0"),
        ("license: [mit, cc-by-nc-4.0]", "cc-by-nc-4.0", "cc-by-nc-4.0"),
        ("license: other\nlicense_name: dinov3-license", "other", "dinov3-license"),
        ("license: other", "other", "other"),
        ("license: [gpl-3.0, cc-by-nc-4.0]", "other", "gpl-3.0"),
    ],
)
def test_an_encoders_licence_binds_the_model_however_it_is_written(card, derived, term, tmp_path):
    (tmp_path / "README.md").write_text(f"---\n{card}\n---\n")
    provenance = provenance_from(str(tmp_path), "a backbone")
    license, terms = derive_license(provenance)
    assert license == derived
    assert term in terms
    with pytest.raises(ValueError, match=r"cannot be apache-2\.0"):
        derive_license(replace(provenance, license="apache-2.0"))


def test_names_stay_text_in_a_card(tmp_path):
    phases = ["*Clip* _and_ `cut`", "[see](http://x.test) <b>&amp;", "# 1", "2. Dissect", "- a | b", "---"]
    card = card_for_folder(save_tiny_checkpoint(tmp_path, id2label=dict(enumerate(phases))), "lab/__model__")
    page = BeautifulSoup(MarkdownIt().render(ModelCard(card).text), "html.parser")
    assert [item.get_text() for item in page.find_all("li")] == phases
    assert page.h1.get_text() == "__model__"


def test_a_card_does_not_flatter(checkpoint):
    scores = {"strict": dict.fromkeys(MEASURES, 98.7) | {"precision": 90, "f1": 98.6, "f1_with_misses": 65.8}}
    result = {"split": "test", "videos": 2, "is_standard_split": False, "num_frames": 24, "scores": scores}
    card = card_for_folder(checkpoint, "lab/model", Provenance(results=[result], model_id="0123abcd"))
    assert "65.8" in card
    assert "98.6" not in card
    assert "takes 8 frames: these figures hold only with `--num-frames 24`" in card
    assert "0123abcd" in card


def shipped_card(dataset):
    preset = PRESETS[dataset]
    aggregation, videos = {"cholec80": ("target", 40), "autolaparo": ("mean", 10)}[dataset]
    config = SurgformerConfig(id2label=dict(enumerate(preset.phases)), cls_aggregation=aggregation)
    start = "facebook/timesformer-base-finetuned-k400"
    provenance = Provenance("a TimeSformer", start, ["cc-by-nc-4.0"], dataset=dataset, training_videos=videos)
    processor = SurgformerVideoProcessor(do_crop_margin=preset.crop_margin)
    return render_card(f"OWNER/surgformer-{dataset}", config.to_dict(), processor.to_dict(), provenance)


@pytest.mark.parametrize("dataset", ["cholec80", "autolaparo"])
def test_the_shipped_cards_follow_the_template(dataset):
    assert (ROOT / "model_cards" / f"surgformer-{dataset}.md").read_text(encoding="utf-8") == shipped_card(dataset)


_WITH_A_TOKEN = """
import copy, pickle, sys, surgformer_hf, transformers
model = transformers.AutoModel.from_pretrained("lab/model", token="hf_secret")
print(len(surgformer_hf.label_recording(sys.argv[1], model)), b"hf_secret" in pickle.dumps(model))
"""


def test_a_model_that_was_loaded_with_a_token_finds_its_processor_with_it(hub, checkpoint, video):
    files = {path.name: path.read_bytes() for path in checkpoint.iterdir() if path.is_file()}
    hub.repos["lab/model"] = {"private": True, "token": "hf_secret", "files": files}
    assert python("-c", _WITH_A_TOKEN, video, env=hub.env).stdout.split() == ["41", "False"]
