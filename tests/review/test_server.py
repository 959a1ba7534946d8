"""Whom the server answers, what it serves, and the command's refusals."""

import http.client
import socket
from urllib.parse import urlsplit

import pytest

from surgformer_hf.project import Project
from tests.support.review import PHASES, Tab, plain_video, rows_of, serving


@pytest.fixture
def recording(tmp_path):
    return plain_video(tmp_path / "videos" / "a.mp4")


def test_requests_without_the_token_or_from_elsewhere_are_refused(app, recording):
    client = app()
    address, case = urlsplit(client.address), f"cases/{rows_of(client)['a']['id']}"
    assert address.hostname == "127.0.0.1"
    for path in ("", "archive", "review/static/app.js", f"{case}/video/0", f"{case}/pictures/0"):
        assert client.get(path).status_code == 200
        assert client.get(path, headers={"Host": "localhost:9"}).status_code == 200
        for prefix in ("/", address.path[:-2] + "/", address.path[:-1] + "x/", "/é/"):
            assert client.get(f"http://{address.netloc}{prefix}{path}").status_code == 403
        for host in ("clinic.example", f"127.0.0.1.clinic.example:{address.port}", "localhost:1@clinic.example"):
            assert client.get(path, headers={"Host": host}).status_code == 403
    for origin in ("http://clinic.example", "http://127.0.0.1:9", "null"):
        assert client.put(f"{case}/labels", json={}, headers={"Origin": origin}).status_code == 403
    assert urlsplit(app().address).path != address.path


def test_only_listed_recordings_are_served_and_in_ranges(app, recording, tmp_path):
    client = app()
    plain_video(tmp_path / "other.mp4")
    address, case = urlsplit(client.address), f"cases/{rows_of(client)['a']['id']}"
    part = client.get(f"{case}/video/0", headers={"Range": "bytes=10-19"})
    assert part.status_code == 206
    assert part.content == recording.read_bytes()[10:20]
    assert part.headers["cache-control"] == "no-store"
    unlisted = ["cases/other/video/0", f"{case}/video/1", f"{case}/pictures/40", "review/static/../routes.py"]
    for path in (*unlisted, f"{case}/video/../../../../other.mp4", "cases/..%2Fother.mp4/video/0"):
        connection = http.client.HTTPConnection(address.netloc)  # It sends dots as they are.
        connection.request("GET", address.path + path)
        assert connection.getresponse().status == 404, path
        connection.close()


def test_the_command_names_what_is_wrong(surgformer, app, recording, tmp_path):
    def refusal(*arguments, videos=recording.parent):
        status, output, errors = surgformer("review", videos, "--labels", tmp_path / "labels", *arguments)
        assert status == 1
        assert output == ""
        return errors

    phases = ["--dataset", "cholec80"]
    assert "name the phases" in refusal()
    assert "no such file" in refusal(*phases, videos=tmp_path / "absent")
    assert "no such file" in refusal(*phases, "--results", tmp_path / "absent")
    assert "outside --labels" in refusal(*phases, "--results", tmp_path / "labels")
    assert "--port must be" in refusal(*phases, "--port", 70000)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in refusal(*phases, "--port", taken.getsockname()[1])
    assert "no such file" in refusal(*phases, "--case", "b", tmp_path / "absent.mp4")
    assert not (tmp_path / "labels").exists()
    Tab(app()).edit("Relabel", phase="Access")
    assert "another run" in refusal(*phases)


def test_in_a_project_it_needs_no_flag_and_trains_only_on_the_projects_own_folders(tmp_path, monkeypatch):
    project = Project.create(tmp_path / "ours", phases=PHASES)
    monkeypatch.chdir(project.videos)
    with serving("--port", 0) as client:
        assert rows_of(client) == {}
        for part in (1, 2):
            plain_video(project.videos / f"op_part{part}.mp4", 5, part)
        assert rows_of(client)["op"]["seconds"] == 10
        assert client.get("loop").json() == {}
        assert client.post("loop/publish").status_code == 404
        assert client.get("check/scores.json").status_code == 404
        assert client.post("loop/train", headers={"Origin": "http://clinic.example"}).status_code == 403
    for flags in (
        ["--labels", tmp_path / "second opinion"],
        ["--phases", "In", "Out"],
        ["--labels-fps", 25],
        ["op_part1.mp4"],
    ):
        with serving(*flags, "--port", 0) as client:
            assert rows_of(client)
            assert client.get("archive").json()["project"] is None
            assert client.post("loop/train").status_code == 404
