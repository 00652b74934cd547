"""Rejects a truncated multipart body. Starlette's parser accepts one, and drops its incomplete last part."""

from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive


def require_close_delimiter(receive: Receive, content_type: str) -> Receive:
    """Wrap `receive` to raise `HTTPException` 400 if a multipart body ends before its close delimiter (RFC 2046)."""
    media_type, parameters = parse_options_header(content_type)
    if media_type != b"multipart/form-data" or b"boundary" not in parameters:
        return receive
    delimiter, tail, is_complete = b"\r\n--%b--" % parameters[b"boundary"], b"\r\n", False

    async def receive_checked() -> Message:
        nonlocal tail, is_complete
        message = await receive()
        if message["type"] == "http.request" and not is_complete:
            window = tail + message.get("body", b"")  # the delimiter can span two chunks
            is_complete, tail = delimiter in window, window[-len(delimiter) :]
            if not is_complete and not message.get("more_body"):
                raise HTTPException(400, "The upload is truncated: its closing boundary is missing. Send it again.")
        return message

    return receive_checked
