"""Driving Firefox and WebKit as the system has them. Playwright drives only its own builds of those."""

import base64
import io
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from PIL import Image

from tests.support import free_port
from tests.support.recordings import read_time_ms

_PATIENCE_SECONDS = 90
_FIREFOX = {"args": ["-headless"], "prefs": {"ui.prefersReducedMotion": 1}}


class Session:
    """The few commands of the W3C's WebDriver protocol that the tests need."""

    def __init__(self, client, capabilities):
        self._client, self._address = client, ""
        self._address = "/" + self._send("", {"capabilities": {"alwaysMatch": capabilities}})["sessionId"]

    def close(self):
        self._client.delete(f"/session{self._address}")

    def goto(self, address):
        self._send("/url", {"url": address})

    def evaluate(self, expression):
        return self._send("/execute/sync", {"script": f"return {expression}", "args": []})

    def wait_for(self, selector):
        return _until(lambda: self.evaluate(f"document.querySelector({selector!r})"), selector)

    def text_of(self, selector):
        self.wait_for(selector)
        return self.evaluate(f"document.querySelector({selector!r}).textContent")

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._send("/actions", {"actions": [{"type": "key", "id": "keys", "actions": actions}]})

    def click(self, selector):
        [element] = self.wait_for(selector).values()
        self._send(f"/element/{element}/click", {})

    def wait_for_picture(self, second):
        """Until the screen shows the frame with that time drawn in it, in a stage of any shape."""

        def shows_it():
            self.wait_for("#stage[aria-busy=false]")
            # WebKit's screenshot of one element is shifted, so it is cut from the window's.
            box = self.evaluate("document.querySelector('#stage').getBoundingClientRect().toJSON()")
            shot = self._client.get(f"/session{self._address}/screenshot").json()["value"]
            window = Image.open(io.BytesIO(base64.b64decode(shot))).convert("RGB")
            stage = window.crop([round(box[side]) for side in ("left", "top", "right", "bottom")])
            width = min(stage.width, stage.height * 16 // 9)
            left, top = (stage.width - width) // 2, (stage.height - width * 9 // 16) // 2
            return read_time_ms(stage.crop((left, top, stage.width - left, stage.height - top))) == 1000 * second

        _until(shows_it, f"the picture of {second} s")

    def _send(self, command, body):
        answer = self._client.post(f"/session{self._address}{command}", json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]


@contextmanager
def session_of(browser):
    """`browser` is "firefox" or "webkit". The test is skipped where its programs are missing."""
    port = free_port()
    if browser == "firefox":
        firefox = _program("firefox-esr", "firefox")
        command = [_program("geckodriver"), f"--port={port}"]
        capabilities = {"moz:firefoxOptions": _FIREFOX | {"binary": firefox}}
    else:
        command, capabilities = [_program("xvfb-run"), "-a", _program("WebKitWebDriver"), f"--port={port}"], {}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, start_new_session=True, **quiet) as driver,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=2 * _PATIENCE_SECONDS) as client,
    ):
        try:
            _until(lambda: client.get("/status").is_success, "the driver")
            yield (session := Session(client, capabilities))
            session.close()
        finally:
            os.killpg(driver.pid, signal.SIGTERM)


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on the PATH")


def _until(look, wanted):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.ConnectError):
            if found := look():
                return found
        time.sleep(0.2)
    pytest.fail(f"{wanted} did not come")
