"""The manual's examples run, its commands and messages are the product's, and its links lead somewhere."""

import ast
import doctest
import inspect
import re
import runpy
import shlex
import shutil
from functools import cache
from importlib import import_module

import pytest

import surgformer_hf
from surgformer_hf.cli import COMMANDS, command_module
from surgformer_hf.settings import declarations, known_name, plain_name
from surgformer_hf.settings.merging import read_given
from surgformer_hf.training.settings import trainer_parser
from tests.support import ROOT
from tests.support.operations import PHASES, write_operation

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_ELSEWHERE = {"extending.md"}  # Its examples are files that import each other.
SOURCES = sorted(path for path in (ROOT / "src").rglob("*.py") if ">>> " in path.read_text())


def python_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(text):
    """The words after `surgformer` in each command line of the page's shell blocks."""
    for block in re.findall(r"^```(?:bash|powershell)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            line = re.sub(r"^.*scripts/run_phase.py|^.*-m surgformer_hf train", "surgformer train", line)
            line = re.sub(r"\$\w+", "1", line)
            if line.startswith("surgformer "):
                yield [word for word in shlex.split(re.split(r" [>|&]", line)[0], comments=True)[1:] if word != "…"]


def check_command(name, *argv):
    command = command_module(name).COMMAND
    for setting, given in command.parse(name, COMMANDS[name], argv).items():
        if group := next((group for group in command.groups if setting in declarations(group)), None):
            read_given(group, setting, given)
        else:
            assert not trainer_parser().parse_known_args([given.spelling, *given.value])[1], given.spelling


@cache
def phrases_of_the_source():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "src").rglob("*.py"))
    texts = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {text.strip() for text in texts if isinstance(text, str) and " " in text and 3 < len(text.strip()) < 300}


def drifted_words(message):
    """The plain words of a message that no phrase of the source accounts for. Names and numbers are its values."""
    covered = set()
    for phrase in filter(message.__contains__, phrases_of_the_source()):
        for found in re.finditer(re.escape(phrase), message):
            covered.update(range(*found.span()))
    pairs = re.finditer(r"(?<=\s)[a-z]+ (?=([a-z]+)(?:[ ,;]|$))", message)
    return [pair[0] + pair[1] for pair in pairs if not {pair.start(), pair.end()} & covered]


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


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if python_examples(page) and page.name not in RUN_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_a_pages_python_examples_run(page, readers_folder):
    for example in python_examples(page):
        exec(compile(example, page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_flags_exist_and_take_those_values(page):
    text = page.read_text(encoding="utf-8")
    for words in commands(text):
        check_command(*words)
    for name, flags in re.findall(r"`(?:surgformer )?([a-z-]+)((?: [^`]*?)? --[^`]*)`", text):
        if name in COMMANDS:
            for flag in re.findall(r"--[\w-]+", flags):
                settings = command_module(name).COMMAND.settings
                is_ours = {known_name(flag, settings), plain_name(flag).removeprefix("no_")} & {
                    *settings,
                    "help",
                    "help_all",
                }
                assert is_ours or flag in trainer_parser().format_help(), f"{name} {flag}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_messages_are_in_the_source(page):
    for message in re.findall(r"^(?:error|note): .*", page.read_text(encoding="utf-8"), re.MULTILINE):
        assert not drifted_words(message), message


def test_a_command_or_a_message_that_has_drifted_is_noticed():
    with pytest.raises(ValueError, match="did you mean"):
        check_command("predict", "--smoth")
    assert not drifted_words("error: ours/surgformer.yaml: is not in UTF-8; save it again with that encoding")
    assert drifted_words("error: ours/surgformer.yaml: is not in UTF-8; store it anew with that encoding")


def test_the_guides_commands_take_a_newcomer_round_the_loop(tmp_path, monkeypatch, encoder, surgformer):
    monkeypatch.chdir(tmp_path)
    for name, *argv in commands((ROOT / "docs" / "few-videos.md").read_text(encoding="utf-8")):
        if name == "init":
            assert surgformer("init", *argv[: argv.index("--phases") + 1], *PHASES, f"--encoder={encoder}")[0] == 0
            monkeypatch.chdir(argv[0])
            for seed in range(4):
                write_operation(tmp_path / argv[0], f"op{seed}", seed=seed)
        elif name != "review":  # The labels stand for it.
            status, _, errors = surgformer(name, *argv)
            assert status == 0, errors
    assert (tmp_path / "ours" / "predicted" / "summary.csv").read_text().count("\n") == 5


def test_the_docstrings_examples_give_what_they_show(readers_folder):
    for source in SOURCES:
        failed, tried = doctest.testmod(import_module(".".join(source.relative_to(ROOT / "src").with_suffix("").parts)))
        assert (failed, tried > 0) == (0, True), source


def test_the_reference_lists_the_public_names_and_each_has_an_example():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs" / "reference" / "python.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(surgformer_hf.__all__)
    for name in set(listed) - {"METRIC_PATH"}:
        assert ">>> " in inspect.cleandoc(getattr(surgformer_hf, name).__doc__), name


def test_the_page_of_settings_is_what_the_declarations_give():
    script = runpy.run_path(str(ROOT / "scripts" / "write_settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/write_settings_page.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:|\?)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
