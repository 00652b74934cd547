"""The service's error response."""

import re

from starlette.exceptions import HTTPException

_FLAGS = (
    "city|network|od-filter|od|zones|trips|area|rules|period|country|date|gtfs|"
    "max-edits|sumo-runs|minutes|method|reward|edit-kinds|seed|micro|agent|given|objective"
)
_FLAG_PATTERN = re.compile(rf"(?<![\w-])`?--({_FLAGS})(?![\w-])(?: (?:NAME|FILE|CODE|N)\b)?`?")
# The advice that no request can follow, and the rule id that prefixes each violation of a `RuleError`.
_COMMAND_LINE_TEXT_PATTERN = re.compile(r"\n.* --resume .*|(?<=\.) [^.]* --out\.|(?<=\n)  [a-z_]+: ")


class RequestError(HTTPException):
    """Becomes the response `{"detail": message}`. The message states the reason and the remedy."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message.encode(errors="replace").decode())  # user input may contain lone surrogates


def replace_flags(message: str) -> str:
    """Return `message` with each command-line flag replaced by the quoted name of the request's field."""
    message = message.replace("fewer --workers", "fewer concurrent SUMO runs on the server")
    return _FLAG_PATTERN.sub(lambda match: f'"{match[1].replace("-", "_")}"', message)


def remove_command_line_text(message: str) -> str:
    """Return `message` without the rule ids and the advice that only a user of the command line can apply."""
    return _COMMAND_LINE_TEXT_PATTERN.sub("", message)
