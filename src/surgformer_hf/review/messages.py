"""The JSON that the page and the server exchange."""

import json
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ..errors import InputError

_MAX_BODY_BYTES = 16 << 20


async def read_body(request: Request, **types: type) -> dict[str, Any]:
    """An object with exactly these keys, whose values have these types."""
    if int(request.headers.get("content-length", _MAX_BODY_BYTES)) >= _MAX_BODY_BYTES:
        raise InputError(f"a request must state its length, which must be under {_MAX_BODY_BYTES >> 20} MB")
    body = await request.json()
    if not isinstance(body, dict) or {key: type(value) for key, value in body.items()} != types:
        raise InputError(f"the request must hold {', '.join(types)}")
    return body


def json_response(content: Any, status: int = 200) -> Response:
    """As ASCII, which can also carry a file name that is not UTF-8."""
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")
