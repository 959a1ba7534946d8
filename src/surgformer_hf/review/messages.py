"""The server's answers to the page."""

import json
import re
from typing import Any

import msgspec
from starlette.responses import Response

_COMMAND = re.compile(r"([Rr])un `surgformer ([\w-]+)[^`]*`")
_ATTACHING = re.compile("attach them with `surgformer confirm [^`]*`")
_IN_PLACE_OF_COMMANDS = {
    "train": "press Train",
    "predict": "press Predict",
    "cross-validate": "press Test",
    "confirm": "press Confirm",
    "study": "open the study",
    "review": "open the case",
}


def json_response(content: Any, status: int = 200) -> Response:
    """As ASCII, which can also carry a file name that is not UTF-8."""
    text = json.dumps(content, separators=(",", ":"), default=msgspec.to_builtins)
    return Response(text, status, media_type="application/json")


def as_project_setting(name: str) -> str:
    """A setting's name for a person in the app, who has no flags to give."""
    return f"{name} in surgformer.yaml"


def in_the_apps_words(message: str) -> str:
    """With the app's buttons in place of the commands that do the same.

    >>> in_the_apps_words("There is no model. Run `surgformer train`")
    'There is no model. Press Train'
    """

    def button(command: re.Match[str]) -> str:
        advice = _IN_PLACE_OF_COMMANDS.get(command[2], command[0])
        return advice[0].upper() + advice[1:] if command[1] == "R" else advice

    return _COMMAND.sub(button, _ATTACHING.sub("press Attach", message))
