import csv
import json

import pytest
from transformers import pipeline

from tests.support import ROOT, python


@pytest.fixture
def last_row(surgformer, checkpoint, video, tmp_path):
    surgformer("predict", video, "--model", checkpoint, "--output", tmp_path)
    *_, row = csv.DictReader((tmp_path / "case.csv").read_text().splitlines())
    assert row.pop("time") == "40"
    return row.pop("phase"), pytest.approx({phase: float(value) for phase, value in row.items()}, abs=1e-5)


def as_row(answer):
    return answer[0]["label"], {entry["label"]: entry["score"] for entry in answer}


def test_the_pipeline_gives_the_last_row_of_predict(checkpoint, video, last_row):
    assert as_row(pipeline("video-classification", model=str(checkpoint))(str(video), top_k=7)) == last_row


def test_a_saved_folder_runs_without_the_package(checkpoint, video, last_row, tmp_path):
    script = ROOT / "tests" / "support" / "without_package.py"
    answers = json.loads(python(script, checkpoint, video, env={"HF_HOME": str(tmp_path / "home")}).stdout)
    assert answers["module"].startswith("transformers_modules")
    assert answers["logits"][0] == answers["logits"][1]
    assert as_row(answers["pipeline"]) == last_row


@pytest.mark.parametrize(
    "imports",
    ["surgformer_hf, transformers", "transformers, surgformer_hf", "surgformer_hf.model.layers, transformers"],
)
def test_importing_the_package_registers_the_auto_classes(checkpoint, imports):
    code = f"import sys, {imports}; print(type(transformers.AutoModel.from_pretrained(sys.argv[1])))"
    assert "surgformer_hf.model.modeling_surgformer.SurgformerForVideo" in python("-c", code, checkpoint).stdout


def test_scoring_does_not_import_torch():
    code = (
        "import sys, surgformer_hf.cli.score, surgformer_hf.prediction.live.session\n"
        "print({'torch', 'transformers', 'matplotlib'} & set(sys.modules))"
    )
    assert python("-c", code).stdout.strip() == "set()"
