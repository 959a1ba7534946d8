"""The examples in the manual and in docstrings run, and the manual's links lead somewhere."""

import doctest
import inspect
import re
import shutil
from importlib import import_module

import pytest

import surgformer_hf
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted(path for path in (ROOT / "src").rglob("*.py") if ">>> " in path.read_text())


def python_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, video, checkpoint, memory_checkpoint, surgformer):
    """Small stand-ins for the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    shutil.copy(video, "case.mp4")
    shutil.copytree(checkpoint, "surgformer-cholec80")
    shutil.copytree(memory_checkpoint, "my-model")
    settings = tmp_path / "my-model" / "video_preprocessor_config.json"
    settings.write_text(settings.read_text().replace('"frame_interval": 2', '"frame_interval": 4'))
    for folder in ("videos", "phase_annotations"):
        (tmp_path / "cholec80" / folder).mkdir(parents=True)
    for name in ("video01", "video02"):
        shutil.copy(video, f"cholec80/videos/{name}.mp4")
        rows = "".join(f"{frame}\tPreparation\n" for frame in range(1015))
        (tmp_path / "cholec80" / "phase_annotations" / f"{name}-phase.txt").write_text(f"Frame\tPhase\n{rows}")
    assert surgformer("features", "case.mp4", "--model=my-model", "--output=features")[0] == 0


@pytest.mark.parametrize("page", [page for page in PAGES if python_examples(page)], ids=lambda page: page.name)
def test_a_pages_python_examples_run(page, readers_folder):
    for example in python_examples(page):
        exec(compile(example, page.name, "exec"), {})


def test_the_docstrings_examples_give_what_they_show(readers_folder):
    for source in SOURCES:
        failed, tried = doctest.testmod(import_module(".".join(source.relative_to(ROOT / "src").with_suffix("").parts)))
        assert (failed, tried > 0) == (0, True), source


def test_the_reference_lists_the_public_names_and_each_has_an_example():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs" / "reference.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(surgformer_hf.__all__)
    for name in set(listed) - {"METRIC_PATH"}:
        assert ">>> " in inspect.cleandoc(getattr(surgformer_hf, name).__doc__), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:|\?)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
