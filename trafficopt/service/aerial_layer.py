"""A scenario's aerial layer: a tile server that the user names on the what-if page. Only the browser requests it."""

import json
from pathlib import Path

from trafficopt.files.atomic import write_atomically
from trafficopt.report.basemap import Basemap, parse_basemap
from trafficopt.service.errors import RequestError

_FILE_NAME = "aerial-layer.json"


def read_aerial_layer(scenario_directory: Path) -> Basemap | None:
    try:
        return parse_basemap(**json.loads((scenario_directory / _FILE_NAME).read_bytes()))
    except FileNotFoundError:
        return None


def write_aerial_layer(scenario_directory: Path, url: str, credit: str) -> None:
    """Store the layer. An empty `url` removes it. Raises `RequestError` if `url` is no tile URL."""
    if url and not parse_basemap(url):
        raise RequestError(
            422,
            '"url" must start with http:// or https://, and contain either {z}, {x} and {y}, or for a WMS '
            "{bbox-epsg-3857}. It can have no other placeholder and no space.",
        )
    write_atomically(scenario_directory / _FILE_NAME, json.dumps({"url": url, "credit": credit}).encode())
