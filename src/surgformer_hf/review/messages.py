"""The server's answers to the page."""

import json
from typing import Any

import msgspec
from starlette.responses import Response


def json_response(content: Any, status: int = 200) -> Response:
    """As ASCII, which can also carry a file name that is not UTF-8."""
    text = json.dumps(content, separators=(",", ":"), default=msgspec.to_builtins)
    return Response(text, status, media_type="application/json")
