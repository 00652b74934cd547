"""Text that a report can translate. The catalogues are trafficopt/locale/LANGUAGE.po."""

import gettext
import io
import numbers
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict

from trafficopt.core.errors import InputError

LANGUAGES = ("en", "it")
LOCALE_DIRECTORY = Path(__file__).parents[1] / "locale"
# A subset of `str.format` without attribute access, as a template can come from a rule file or from result.json.
PLACEHOLDER_PATTERN = re.compile(r"\{(?P<name>\w+)(?P<capitalize>!c)?(?::(?P<spec>\+?z?,?(?:\.\d)?[fg%]?))?\}")

_current_language = ContextVar("language", default="en")


class MessageData(TypedDict):
    """A `Message` as JSON."""

    template: str
    plural: NotRequired[str]
    values: NotRequired[dict[str, MessageData | str | int | float]]


class Message(str):
    """A string in English that keeps its gettext `template` and `values`, so that `translate` can render it later.

    A placeholder is `{name}`, `{name:,.2f}` for a number, or `{name!c}` for text with a capital first letter. A value
    may be another message. String operations return plain strings, which are never translated.
    """

    template: str
    plural: str  # the template for a `count` other than 1, or empty
    values: dict[str, Any]

    def __new__(cls, template: str, plural: str = "", /, **values: object) -> Self:
        scalars = {name: _convert_value(value) for name, value in values.items()}
        english_template = plural if plural and scalars["count"] != 1 else template
        message = super().__new__(cls, _fill_placeholders(english_template, scalars, str, {}))
        message.template, message.plural, message.values = str(template), plural, scalars
        return message

    def format(self, /, **values: object) -> Message:  # type: ignore[override]
        """Return the message with these additional `values`."""
        return Message(self.template, self.plural, **self.values | values)

    def __reduce__(self) -> tuple[Any, ...]:
        return decode_message, (encode_message(self),)


def join_messages(parts: Iterable[str], separator: str = ", ") -> Message:
    """Return `separator.join(parts)` as a message, so that the parts and `separator` stay translatable."""
    values = {f"part_{index}": part for index, part in enumerate(parts)}
    return Message("{separator}".join(f"{{{name}}}" for name in values), separator=separator, **values)


def capitalize_first(text: str) -> Message:
    """Return `text` with a capital first letter, in any language."""
    return Message("{text!c}", text=text)


def encode_message(message: Message) -> MessageData:
    """Return the JSON object from which `decode_message` restores `message`."""
    data = MessageData(template=message.template)
    if message.plural:
        data["plural"] = message.plural
    if message.values:
        data["values"] = {
            name: encode_message(value) if isinstance(value, Message) else value
            for name, value in message.values.items()
        }
    return data


def decode_message(data: MessageData) -> Message:
    """Return the message that `encode_message` converted to `data`."""
    values = {
        name: decode_message(value) if isinstance(value, dict) else value
        for name, value in data.get("values", {}).items()
    }
    plural = data.get("plural", "") if isinstance(values.get("count"), int) else ""
    return Message(data["template"], plural, **values)


def check_language(language: str) -> None:
    """Raise `InputError` unless `language` is one of `LANGUAGES`."""
    if language not in LANGUAGES:
        raise InputError(f"The language is {language!r:.40}, but must be one of: {', '.join(LANGUAGES)}.")


def get_language() -> str:
    """Return the language that `use_language` has set in this thread, by default "en"."""
    return _current_language.get()


@contextmanager
def use_language(language: str) -> Iterator[None]:
    """Make `translate` render in `language`, in this thread. Raises `InputError` if it has no catalogue."""
    check_language(language)
    token = _current_language.set(language)
    try:
        yield
    finally:
        _current_language.reset(token)


def translate(text: str, escape: Callable[[str], str] = str) -> str:
    """Return a `Message` in the current language, with its number format and a true minus sign.

    Any other `text` is returned unchanged. `escape` is applied to the message's text values, and not to its template.
    """
    if not isinstance(text, Message):
        return text
    catalogue, number_symbols = _load_language(get_language())
    if text.plural:
        template = catalogue.ngettext(text.template, text.plural, text.values["count"])
    else:
        template = text.template and catalogue.gettext(text.template)  # the empty msgid is the catalogue's header
    return _fill_placeholders(template, text.values, lambda value: escape(translate(value)), number_symbols)


def _convert_value(value: object) -> str | int | float:
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value if isinstance(value, str) else str(value)


def _fill_placeholders(
    template: str, values: dict[str, Any], render_text: Callable[[str], str], number_symbols: dict[int, str]
) -> str:
    """Return `template` with its placeholders replaced. One that has no value is kept."""

    def render_placeholder(match: re.Match[str]) -> str:
        if (value := values.get(match["name"])) is None:
            return match[0]
        if not isinstance(value, str):
            spec = match["spec"] or ""
            return format(float(value) if {".", "z"} & set(spec) else value, spec).translate(number_symbols)
        text = str(render_text(value))
        return text[:1].upper() + text[1:] if match["capitalize"] else text

    return PLACEHOLDER_PATTERN.sub(render_placeholder, template)


@cache
def _load_language(language: str) -> tuple[gettext.NullTranslations, dict[int, str]]:
    """Return the catalogue of `language`, and the table that converts a number from Python's format to its own."""
    if language == "en":
        return gettext.NullTranslations(), str.maketrans({"-": "−"})
    from babel.messages import mofile, pofile
    from babel.numbers import get_decimal_symbol, get_group_symbol

    compiled = io.BytesIO()
    mofile.write_mo(compiled, pofile.read_po(io.BytesIO((LOCALE_DIRECTORY / f"{language}.po").read_bytes())))
    symbols = {"-": "−", ".": get_decimal_symbol(language), ",": get_group_symbol(language)}
    return gettext.GNUTranslations(io.BytesIO(compiled.getvalue())), str.maketrans(symbols)
