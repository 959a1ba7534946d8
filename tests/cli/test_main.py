import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from surgformer_hf.cli import COMMANDS, main
from surgformer_hf.errors import hide_passwords
from tests.support import FIXTURES

STORED = FIXTURES / "format-1"
SCORE = [sys.executable, "-m", "surgformer_hf", "score", "--dataset=cholec80", "--bootstrap=0", "--markdown"]
SCORE += ["--references", STORED / "labels", "--predictions", STORED / "labels"]

# A command with a thread that cannot be stopped, as one inside a decoder or a model cannot.
BUSY = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from surgformer_hf.cli import main, score
def busy(_):
    work = ThreadPoolExecutor(1).submit(time.sleep, 100)
    print("busy", flush=True)
    work.result()
score.run, sys.argv = busy, ["surgformer", "score"]
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:secret@camera:554/stream", "rtsp://camera:554/…"),
        ("rtsp://admin:se@cret@camera", "rtsp://camera"),
        ("rtsp://admin:se/cr#et@camera/", "rtsp://…"),
        ("rtsp://camera/user=admin_password=se@cret", "rtsp://…"),
        ("https://host.example/file?token=secret", "https://host.example/…"),
        ("rtsp://[::1]:554/secret", "rtsp://[::1]:554/…"),
        ("admin:secret@camera/stream", "camera/…"),
        ("192.0.2.1/secret", "192.0.2.1/…"),
        ("camera/user=admin&password=secret", "camera/…"),
        *((text, text) for text in ("archive/case.mp4", r"C:\me@work\case.mp4", "10:15:00", "OWNER/NAME", "cuda:1")),
    ],
)
def test_only_the_host_of_an_address_is_shown(address, shown):
    assert hide_passwords(address) == shown


def test_no_command_repeats_a_password(surgformer):
    address = "rtsp://admin:hunter2@127.0.0.1:0/stream"
    errors = surgformer("score", "--dataset=cholec80", f"--predictions={address}", "--references", STORED / "labels")[2]
    of_the_parser = surgformer("score", "--references=a", "--predictions=b", "--json", address)[2]
    for text in (errors, of_the_parser):
        assert ("hunter2" in text, "rtsp://127.0.0.1:0/…" in text) == (False, True)


def test_a_closed_pipe_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(SCORE, stdout=writing, stderr=subprocess.PIPE, timeout=120)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_output_gets_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(SCORE, stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "error: the disk is full\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_waits_for_no_thread():
    heeding = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{BUSY}"
    with subprocess.Popen([sys.executable, "-c", heeding], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (130, b"")
        finally:
            process.kill()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_one_screen_and_has_an_example(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines) <= 40, max(map(len, lines)) <= 100) == (True, True), "\n".join(lines)
    assert lines[-1].startswith(f"  surgformer {command} ")


def test_a_repeated_flag_adds_up_if_it_takes_a_list_and_else_the_last_wins(surgformer, tmp_path):
    assert surgformer("init", tmp_path, "--phases", "A", "B", "--phases", "C")[0] == 0
    assert "- A\n- B\n- C\n" in (tmp_path / "surgformer.yaml").read_text()
    assert surgformer("init", tmp_path / "other", "--dataset=cholec80", "--dataset=autolaparo")[0] == 0
    assert "dataset: autolaparo\n" in (tmp_path / "other" / "surgformer.yaml").read_text()
