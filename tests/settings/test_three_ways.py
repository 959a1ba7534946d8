"""A flag, a key of surgformer.yaml and a keyword are three ways to say one thing."""

import inspect
from dataclasses import asdict
from pathlib import Path

import pytest

from surgformer_hf import InputError, Project
from surgformer_hf.cli import command_module
from surgformer_hf.errors import spelling_settings
from surgformer_hf.project.training import checking_run, training_run
from surgformer_hf.settings import REQUIRED, Declared, declarations
from surgformer_hf.training.settings import CLIP_GROUPS, MEMORY_GROUPS, Plan, _trainer_names

VERBS = ["train", "cross-validate", "predict", "features", "score", "clips", "study"]

# What a setting needs beside it, and values where one made from the declaration would mean nothing.
BESIDE = {
    **{name: {"head": "tcn"} for name in ("tcn_stages", "tcn_layers", "tcn_width", "tcn_epochs")},
    **{name: {"lora_rank": 2} for name in ("lora_alpha", "lora_dropout", "lora_targets")},
    **{name: {"fast": True} for name in ("grid", "min_confidence")},
    "keep_outside": {"thumbnails": True},
    "case_table": {"by": "surgeon"},
    **{name: {"output": "scores"} for name in ("figure_format", "ribbons")},
    "published": {"method": "Ours=ours"},
}
VALUES = {
    "image_size": 32,
    "phases": ["In", "Out"],
    "dataset": "autolaparo",
    "rename": ["Old=In"],
    "device": "cpu",
    "smooth": False,
    "formats": ["review"],
    "data_dir": "other",
    "case": [["op", "a.mp4", "b.mp4"]],
}


def settings_of(verb, project, given):
    if verb == "train":
        return tuple(map(asdict, training_run(project, given).settings[:3]))
    if verb == "cross-validate":
        run, plan = checking_run(project, given)
        return (*map(asdict, run.settings[:3]), asdict(plan))
    return asdict(project.settle(command_module(verb).COMMAND.groups[0], given)[1])


def rows():
    """Each setting of each verb, with the other settings that it takes."""
    for name, declared in declarations(*MEMORY_GROUPS).items():
        yield "train", declared, BESIDE.get(name, {})
    for name, declared in declarations(*CLIP_GROUPS).items():
        if name not in declarations(*MEMORY_GROUPS):
            yield "train", declared, {"method": "clips", **BESIDE.get(name, {})}
    for name, declared in declarations(Plan).items():
        yield "cross-validate", declared, BESIDE.get(name, {})
    for verb in VERBS[2:]:
        settings = declarations(command_module(verb).COMMAND.groups[0])
        needed = {name: good_value(each) for name, each in settings.items() if each.default is REQUIRED}
        for name, declared in settings.items():
            beside = {"references": "labels"} if verb == "predict" and name != "references" else {}
            companions = {key: value for key, value in BESIDE.get(name, {}).items() if key in settings}
            yield (
                verb,
                declared,
                {key: value for key, value in (needed | beside).items() if key != name} | companions,
            )


def good_value(declared: Declared):
    """One that is not the default."""
    if declared.name in VALUES:
        return VALUES[declared.name]
    if declared.kind is bool:
        return not declared.default
    if declared.choices:
        item = [choice for choice in declared.choices if choice != declared.default][-1]
    elif declared.item_kind in (int, float):
        least, most = declared.within or (0, 100)
        item = int(least) + 3 if declared.item_kind is int else min(least + 0.125, most)
    else:
        item = "some=thing"
    row = [item] * (declared.count or 1)
    return [item, row, [row]][declared.depth]


def bad_values(declared: Declared):
    if declared.kind is bool or declared.choices or declared.item_kind in (int, float):
        yield "often"
    if declared.within:
        yield int(declared.within[0]) - 1
    if declared.above is not None:
        yield int(declared.above)


def as_flags(declared, value, separator):
    flag = "--" + declared.name.replace("_", separator)
    if not isinstance(value, list):
        return [str(value)] if declared.positional else [f"{flag}={value}"]
    words = [str(word) for word in (value[0] if declared.depth == 2 else value)]
    return words if declared.positional else [flag, *words]


class Ways:
    """The settings that one value gives in each way, or the error."""

    def __init__(self, verb, declared, beside):
        self.verb, self.declared, self.beside = verb, declared, beside

    def by_flag(self, value, separator):
        command = command_module(self.verb).COMMAND
        with spelling_settings(command.spell):
            flags = command.parse(self.verb, "", as_flags(self.declared, value, separator))
            return settings_of(self.verb, Project(), self.beside | flags)

    def by_keyword(self, value):
        return settings_of(self.verb, Project(), self.beside | {self.declared.name: value})

    def by_key(self, value):
        path = Path("surgformer.yaml")
        before = path.read_text()
        in_file = {name: each for name, each in self.beside.items() if name in ("method", "head", "lora_rank", "fast")}
        replaced = {"dataset": "phases"}.get(self.declared.name, self.declared.name)
        kept = [line for line in before.splitlines() if not line.startswith(f"{replaced}:")]
        path.write_text("\n".join([*kept, *(f"{k}: {v}" for k, v in (in_file | {self.declared.name: value}).items())]))
        try:
            return settings_of(self.verb, Project(), self.beside)
        finally:
            path.write_text(before)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("videos", "labels"):
        (tmp_path / name).mkdir()
    (tmp_path / "surgformer.yaml").write_text("phases: [A, B]\nsmooth: true\n")
    return Project()


each_setting = pytest.mark.parametrize(
    ("verb", "declared", "beside"), [pytest.param(*row, id=f"{row[0]}-{row[1].name}") for row in rows()]
)


@each_setting
def test_a_flag_a_key_and_a_keyword_give_equal_settings(verb, declared, beside):
    ways, value = Ways(verb, declared, beside), good_value(declared)
    expected = ways.by_keyword(value)
    assert ways.by_flag(value, "-") == ways.by_flag(value, "_") == expected
    if not declared.one_call:
        assert ways.by_key(value) == expected
    if declared.default is not REQUIRED and declared.name not in ("join_parts", "replace_model"):  # True in a project.
        assert expected != settings_of(verb, Project(), beside)


@each_setting
def test_a_bad_value_gets_one_cause_in_the_users_spelling(verb, declared, beside):
    ways, name = Ways(verb, declared, beside), declared.name
    for item in bad_values(declared):
        row = [item] * (declared.count or 1)
        value = [item, row, [row]][declared.depth]
        with pytest.raises(InputError, match=f"^{name} must be [^\n]*, not '?{item}'?$") as by_keyword:
            ways.by_keyword(value)
        cause = str(by_keyword.value).removeprefix(name)
        for separator in "-_":
            with pytest.raises(InputError) as by_flag:
                ways.by_flag(value, separator)
            assert str(by_flag.value) == f"--{name.replace('_', separator)}{cause}"
        if not declared.one_call:
            with pytest.raises(InputError) as by_key:
                ways.by_key(value)
            assert str(by_key.value) == f"surgformer.yaml: {name}{cause}"


@pytest.mark.parametrize(
    ("name", "value", "bad"),
    [("learning_rate", 5e-4, "fast"), ("max_steps", 7, "1.5"), ("layer_decay", 0.5, "x"), ("tf32", False, "often")],
)
def test_the_trainers_own_arguments_are_given_in_the_same_three_ways(project, monkeypatch, name, value, bad):
    assert name in _trainer_names()
    monkeypatch.setitem(globals(), "settings_of", lambda _, *call: getattr(training_run(*call).settings.training, name))
    ways = Ways("train", Declared(None, "", name=name), {"method": "clips"})
    assert ways.by_flag(value, "-") == ways.by_key(value) == ways.by_keyword(value) == value
    causes = set()
    for way, spelling in (
        (lambda text: ways.by_flag(text, "_"), "--"),
        (ways.by_key, "surgformer.yaml: "),
        (ways.by_keyword, ""),
    ):
        with pytest.raises(InputError, match=f"^{spelling}{name}: ") as refusal:
            way(bad)
        causes.add(str(refusal.value).removeprefix(spelling))
    assert len(causes) == 1


@pytest.mark.parametrize("verb", VERBS)
def test_each_setting_is_in_the_signature_and_the_help(verb):
    method = getattr(Project, verb.replace("-", "_"))
    command = command_module(verb).COMMAND
    for name in declarations(command.groups[0]).keys() - {*command.without}:
        assert name in inspect.signature(method).parameters
        assert f"    {name}: " in method.__doc__


def parsed(verb, *argv):
    return command_module(verb).COMMAND.parse(verb, "", argv)


@pytest.mark.parametrize("verb", ["predict", "cross-validate"])
def test_naming_a_delay_of_0_asks_for_online_answers(project, verb):
    def later_frames(given):
        settings = settings_of(verb, project, given)
        last = settings if verb == "predict" else settings[-1]
        return last["smooth"], last["delay"]

    assert later_frames({}) == (True, 0)
    assert later_frames({"delay": 0}) == later_frames(parsed(verb, "--delay", "0")) == (False, 0)
    with pytest.raises(InputError, match="choose one"):
        later_frames({"delay": 4, "smooth": True})


def test_cross_validation_refuses_test_videos_however_they_are_given(project):
    for given, spelling in (({"test_videos": 4}, ""), (parsed("cross-validate", "--test_videos", "4"), "--")):
        with pytest.raises(InputError, match=f"^{spelling}test_videos would have no effect"):
            project.cross_validate(**given)


@pytest.mark.parametrize(
    ("text", "expected"), [("1 2 4-6", ["1", "2", "4-6"]), ("case 1", ["case 1"]), ("[010, b]", ["010", "b"]), ("", [])]
)
def test_a_list_of_videos_may_be_typed_as_after_a_flag(text, expected):
    Path("surgformer.yaml").write_text(f"phases: [A, B]\ntrain_videos: {text}")
    assert Project().data.train_videos == expected


@pytest.mark.parametrize(
    ("verb", "argv"),
    [
        ("train", ["--output", "model"]),
        ("train", ["--data_dir=.", "--videos_dir=videos", "--labels-dir=./labels/"]),
        ("cross-validate", ["--output-dir", "check"]),
    ],
)
def test_naming_a_projects_own_folders_changes_no_setting(project, verb, argv):
    assert settings_of(verb, project, parsed(verb, *argv)) == settings_of(verb, project, {})


def test_a_call_that_names_only_other_places_takes_nothing_from_the_project(project):
    def smooth(videos, model, output):
        return settings_of("predict", project, {"videos": videos, "model": model, "output": output})["smooth"]

    assert not smooth("a.mp4", "theirs", "out")
    assert all([smooth("videos", "theirs", "out"), smooth("a.mp4", "model", "out"), smooth("a.mp4", "x", "predicted")])


def test_a_flag_adds_to_the_files_renames(project):
    Path("surgformer.yaml").write_text("phases: [A, B]\nrename: [a=A, b=A]")
    assert training_run(Project(), {"rename": {"b": "B"}}).data.read_options().renames == {"a": "A", "b": "B"}


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["--fast", "1"], {"fast": "True", "videos": ["1"]}),
        (["--smooth", "false", "a.mp4"], {"smooth": "false", "videos": ["a.mp4"]}),
        (["a", "--no_smooth", "b"], {"smooth": "False", "videos": ["a", "b"]}),
        (["--rename", "a=b", "c", "--rename=d="], {"rename": ["a=b", "d="], "videos": ["c"]}),
        (["--reference-fps", "-1", "--", "--fast"], {"label_fps": "-1", "videos": ["--fast"]}),
        (["--formats"], {"formats": []}),
        (["--case", "a", "1", "--case", "b", "2"], {"case": [["a", "1"], ["b", "2"]]}),
    ],
)
def test_a_switch_never_takes_the_recording_that_follows_it(argv, expected):
    assert {name: given.value for name, given in parsed("predict", *argv).items()} == expected


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["predict", "--smoth"], "unknown setting --smoth; did you mean --smooth?"),
        (["predict", "--grid=8"], "--grid would have no effect without --fast"),
        (["predict", "--model"], "--model: expected one argument"),
        (["train", "--num_frames=8"], "--num_frames is a setting for fine-tuning Surgformer"),
        (["export", "a", "b"], "--format is required"),
    ],
)
def test_a_mistake_on_the_command_line_gets_one_line(surgformer, argv, message):
    status, _, errors = surgformer(*argv)
    assert (status, errors.count("\n")) == (1, 1)
    assert errors.startswith(f"error: {message}")
