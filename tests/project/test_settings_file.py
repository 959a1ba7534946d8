import pytest

from surgformer_hf import InputError, Project
from surgformer_hf.labels.saved.folder_settings import Settings
from surgformer_hf.project.training import training_run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project.create(tmp_path, phases=["No", "010", "Clip: cut"]).folder


def add_line(folder, line):
    path = folder / "surgformer.yaml"
    key = line.partition(":")[0]
    kept = [own for own in path.read_text().splitlines() if not own.startswith(f"{key}:")]
    path.write_text("\n".join([*kept, line, ""]))


def test_phases_stay_the_text_that_they_were_given_as(folder):
    assert Project(folder).phases == ("No", "010", "Clip: cut")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("vidoes: films", "unknown setting vidoes; did you mean videos?"),
        ("crop_margins: true", "unknown setting crop_margins; did you mean crop_margin?"),
        ("smooth: often", "smooth must be true or false, not 'often'"),
        ("label_fps: fast", "label_fps must be a number, not 'fast'"),
        ("label_fps: [25, 30]", "label_fps takes one value"),
        ("label_fps: -1", "label_fps must be above 0"),
        ("frame_interval: 1.5", "frame_interval must be a whole number"),
        ("videos: films", "videos: there is no folder films"),
        ("labels: [a, b]", "labels takes one value"),
        ("videos_dir: films", "videos_dir has no place in a project"),
        ("recipe: few-video", "recipe few-video is no file"),
        ("joined: [a.mp4, b.mp4]", "joined takes indented lines"),
        ("trust-remote-code: true", "trust-remote-code cannot be set in a file"),
        ("fold: 2", "fold has no place in a project"),
        ("formats: [film]", "formats must be one of"),
        ("Phases: [A, B]", "gives a setting twice: Phases"),
        ("format_version: 2", "upgrade surgformer-hf"),
    ],
)
def test_a_mistake_gets_one_line_with_the_key_and_the_cause(surgformer, folder, line, message):
    add_line(folder, line)
    status, _, errors = surgformer("status")
    assert status == 1
    assert errors.startswith("error: surgformer.yaml: ")
    assert message in errors
    assert errors.count("\n") == 1


def test_a_flag_overrides_the_file_which_overrides_the_recipe(folder):
    add_line(folder, "encoder: someone/theirs")
    add_line(folder, "frame_interval: 2")
    settings = training_run(Project(folder), {"frame_interval": 3}).settings.model
    assert settings.model_name_or_path == "someone/theirs"
    assert settings.frame_interval == 3


def test_a_file_in_a_windows_code_page_is_refused_with_the_remedy(surgformer, folder):
    (folder / "surgformer.yaml").write_bytes("phases: [Préparation, Réparation]".encode("cp1252"))
    assert surgformer("status")[2] == "error: surgformer.yaml: is not in UTF-8; save it again with that encoding\n"


def test_init_takes_the_phases_that_review_used_and_never_replaces_the_file(surgformer, tmp_path):
    assert "name the phases" in surgformer("init", tmp_path)[2]
    Settings(["In", "Out"]).write(tmp_path / "labels")
    assert surgformer("init", tmp_path)[0] == 0
    assert "exists already" in surgformer("init", tmp_path, "--phases", "A", "B")[2]
    assert Project(tmp_path).phases == ("In", "Out")


def test_python_errors_name_the_setting_and_commands_the_flag(surgformer, tmp_path):
    with pytest.raises(InputError, match="with phases or dataset"):
        Project.create(tmp_path)
    assert "with --phases or --dataset" in surgformer("init", tmp_path)[2]
