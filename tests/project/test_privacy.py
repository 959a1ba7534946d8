"""What is made to be passed on names no patient: the whole loop, searched byte by byte."""

import io
import zipfile
from pathlib import Path

import av
import pytest

from surgformer_hf import Project, read_frames
from surgformer_hf.cli import COMMANDS
from surgformer_hf.labels.writing import FORMATS as LABEL_FORMATS
from surgformer_hf.results.output_options import FORMATS as RESULT_FORMATS
from surgformer_hf.runtime.run_options import RUNTIMES
from tests.support import ROOT, python
from tests.support.hub import loopback_hub
from tests.support.operations import PHASES, write_operations
from tests.support.tiny import SIZES

PATIENT = "Zyxwenberg"
# A new command must be run below, or be listed here because it writes nothing from a recording into a user's folder.
WRITE_NOTHING = {"init", "status", "demo", "live", "prepare", "forget", "confirm", "convert", "refresh", "check-device"}
TESTED_WITH_THE_APP = {"review"}
TINY_SURGFORMER = [
    *("--recipe=demo", "--max_steps=2", "--save_steps=1", "--save_strategy=steps", "--report_to=tensorboard"),
    *(f"--{name}={value}" for name, value in SIZES.items()),
]


def record_with_name(source, path):
    path.parent.mkdir(parents=True)
    with av.open(path, "w") as container:
        container.metadata["title"] = PATIENT
        stream = container.add_stream("libx264", rate=1, width=32, height=32)
        stream.metadata["handler_name"] = PATIENT
        for frame in read_frames(source):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def files_in(*folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*")]
    assert all(any(path.is_relative_to(folder) and path.is_file() for path in paths) for folder in folders)
    return {path.as_posix(): path.read_bytes() if path.is_file() else b"" for path in paths}


def leaks(files, tmp_path):
    """The files whose names or bytes hold the patient's name or an absolute path."""
    secrets = [PATIENT, tmp_path.parent.as_posix(), ROOT.as_posix()]
    needles = [secret.lower().encode(encoding) for secret in secrets for encoding in ("utf-8", "utf-16-le")]
    found = []
    for name, content in files.items():
        if content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            content += b"".join(map(archive.read, archive.namelist()))
        if any(needle in (name.encode() + content).lower() for needle in needles):
            found.append(name)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("is_pseudonymous", [False, True])
def test_nothing_that_is_passed_on_names_the_patient(tmp_path, monkeypatch, encoder, run, is_pseudonymous):
    drawn, folder = write_operations(tmp_path / "drawn"), tmp_path / "study"
    Project.create(folder, phases=PHASES)
    names = []
    for number in (1, 2, 3):
        real = tmp_path / "archive" / f"{PATIENT}{number}" / f"{PATIENT}_1961-04-0{number}.mp4"
        record_with_name(drawn / "videos" / f"op{number}.mp4", real)
        names.append(name := f"case0{number}" if is_pseudonymous else f"{real.parent.name}/{real.stem}")
        for path in (video := folder / "videos" / f"{name}.mp4", labels := folder / "labels" / f"{name}.csv"):
            path.parent.mkdir(exist_ok=True)
        video.symlink_to(real)
        labels.write_bytes((drawn / "labels" / f"op{number}.csv").read_bytes())
    monkeypatch.chdir(folder)
    ran = set()

    def command(name, *flags):
        ran.add(name)
        run(name, *flags)

    splits = ["--train_videos", *names[:2], "--validation_videos=", "--test_videos", names[2]]
    command("train", f"--encoder={encoder}", *splits)
    command("train", *TINY_SURGFORMER, *splits, f"--output_dir={folder / 'surgformer'}")
    command("cross-validate", f"--encoder={encoder}")
    command("predict", "--formats", *RESULT_FORMATS, "--references", folder / "labels")
    command("predict", "--model", folder / "surgformer", "--output", folder / "by-surgformer")
    command("score", "--include-seen", "--output=scores")
    command("features")
    command("attention", video, "--model=surgformer", "--at=5", "--output=attention/figure.png")
    command("clips", "--phase=Repair", "--keep-outside")
    command("study")
    for kind in LABEL_FORMATS:
        command("labels", f"--to={kind}", f"--output=exported-labels/{kind}")
    for model in ("model", "surgformer"):
        for backend in RUNTIMES:
            command("export", folder / model, f"exports/{model}-{backend}", f"--format={backend}")
    with loopback_hub() as hub:
        script = "import sys; from surgformer_hf.cli import main; [main(['push', m, 'lab/' + m]) for m in sys.argv[1:]]"
        python("-c", script, "model", "surgformer", env=hub.env)
    assert ran | {"push"} | WRITE_NOTHING | TESTED_WITH_THE_APP == COMMANDS.keys()

    received = {f"{repo}/{name}": blob for repo, own in hub.repos.items() for name, blob in own["files"].items()}
    assert {"lab/model/model.safetensors", "lab/surgformer/model.safetensors"} <= received.keys()
    assert leaks(files_in("clips", "exports") | received, tmp_path) == []
    everything_written = files_in(*(path.name for path in Project(folder).output_folders()))
    if is_pseudonymous:
        assert leaks(everything_written, tmp_path) == []
    else:
        assert "predicted/summary.csv" in leaks(everything_written, tmp_path)
