"""Renders the Jinja templates as self-contained pages."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from trafficopt.core.messages import LANGUAGES
from trafficopt.files.atomic import write_atomically
from trafficopt.report.formatting import install_formatting

_LOADER = PackageLoader("trafficopt.report")
# Read at import, so that an upgrade during a long run cannot pair new templates with old code and lose the results.
_TEMPLATE_SOURCES = {
    name: _LOADER.get_source(Environment(), name)[0]
    for name in _LOADER.list_templates()
    if name.endswith((".html", ".css", ".js"))
} | {
    # The source map is not inlined, so its URL is removed.
    f"map/{name}": (files("js_lib_leaflet") / "static/js_lib_leaflet" / name)
    .read_text("utf-8")
    .partition("//# sourceMappingURL")[0]
    for name in ("leaflet.js", "leaflet.css")
}


def get_template_source(name: str) -> str:
    """Return the text of a template, style sheet or script, by its path in templates/."""
    return _TEMPLATE_SOURCES[name]


def read_page_language(page: bytes) -> str:
    """Return the language in which `page` was rendered."""
    return next((language for language in LANGUAGES if f'<html lang="{language}"'.encode() in page[:200]), "en")


def render_page(template_name: str, **context: Any) -> str:
    """Return the template rendered with `context`."""
    return _get_environment().get_template(template_name).render(**context)


def write_page(template_name: str, path: Path, **context: Any) -> None:
    """Render the template with `context`, and write it to `path` atomically. Creates the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, render_page(template_name, **context).encode(errors="replace"))


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=DictLoader(_TEMPLATE_SOURCES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    install_formatting(environment)
    environment.globals.update(inline_file=lambda name: Markup(get_template_source(name)))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
