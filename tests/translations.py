"""Extracts the translatable texts. Run it to add the new ones to the catalogues, and to remove the unused ones."""

import ast
import re
import tomllib
from pathlib import Path

from babel.messages import Catalog, pofile
from jinja2 import Environment
from jinja2.ext import extract_from_ast

from trafficopt.core.messages import LANGUAGES, LOCALE_DIRECTORY, PLACEHOLDER_PATTERN

ROOT = Path(__file__).parents[1]
TRANSLATED_LANGUAGES = LANGUAGES[1:]


def extract_message_ids():
    """Return each msgid that has words, in the order of its first use. A plural one is (singular, plural)."""
    templates = [*_extract_from_python(), *_extract_from_templates(), *_extract_from_data()]
    return [
        texts if len(texts) > 1 else texts[0]
        for texts in dict.fromkeys(templates)
        if texts and re.search("[a-z€]", PLACEHOLDER_PATTERN.sub("", texts[0]))
    ]


def read_catalogue(language):
    with (LOCALE_DIRECTORY / f"{language}.po").open("rb") as file:
        return pofile.read_po(file, abort_invalid=True)


def update_catalogue(language):
    old_catalogue = read_catalogue(language)
    catalogue = Catalog(language, header_comment=old_catalogue.header_comment, fuzzy=False)
    catalogue.mime_headers = old_catalogue.mime_headers
    for message_id in extract_message_ids():
        old_message = old_catalogue.get(message_id)
        catalogue.add(message_id, old_message and old_message.string).flags.clear()
    with (LOCALE_DIRECTORY / f"{language}.po").open("wb") as file:
        pofile.write_po(file, catalogue, width=120)


def _extract_from_python():
    for path in sorted((ROOT / "trafficopt").rglob("*.py")):
        if "Message(" in (source := path.read_text(encoding="utf-8")):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Message":
                    yield tuple(argument.value for argument in node.args if isinstance(argument, ast.Constant))


def _extract_from_templates():
    for path in sorted((ROOT / "trafficopt" / "report" / "templates").rglob("*.html")):
        for _, _, arguments in extract_from_ast(Environment().parse(path.read_text(encoding="utf-8"))):
            yield (arguments,) if isinstance(arguments, str) else tuple(filter(None, arguments))


def _extract_from_data():
    """Yield the strings of the rule packs, the notes of the cities, and the sources of the built-in demand."""
    for path in sorted((ROOT / "constraints").glob("*.lp")):
        yield from ((text,) for text in re.findall(r'%.*|"([^"]*)"', path.read_text(encoding="utf-8")))
    for pattern, key in (("networks/*/city.toml", "note"), ("od_matrices/*.toml", "source")):
        for path in sorted(ROOT.glob(pattern)):
            yield (tomllib.loads(path.read_text(encoding="utf-8")).get(key, ""),)


if __name__ == "__main__":
    for translated_language in TRANSLATED_LANGUAGES:
        update_catalogue(translated_language)
