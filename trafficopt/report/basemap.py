"""The optional basemap's tile server. Imports no numerical library."""

import logging
import os
import re
from dataclasses import dataclass

_DEFAULT_URL, _DEFAULT_CREDIT = "https://tile.openstreetmap.org/{z}/{x}/{y}.png", "© OpenStreetMap contributors"
# The origin goes into a Content-Security-Policy, so it has no character that is special there.
_URL_PATTERN = re.compile(r"(https?://[\w.-]+(?::\d+)?)/(?:[^{}\s]|\{(?:[xyz]|-y|bbox-epsg-3857)\})*", re.ASCII)


@dataclass(frozen=True)
class Basemap:
    """A server of XYZ tiles, or a WMS, in Web Mercator."""

    url: str
    origin: str
    credit: str


def parse_basemap(url: str, credit: str = "") -> Basemap | None:
    """Return the basemap at `url`, or None if that is no tile URL. The default `credit` is the server's origin."""
    match = _URL_PATTERN.fullmatch(url)
    if not match or not ("{z}" in url or "{bbox-epsg-3857}" in url):
        return None
    return Basemap(url, match[1], credit or match[1])


def read_basemap() -> Basemap | None:
    """Return the basemap of TRAFFICOPT_BASEMAP, or None if that is empty or invalid."""
    if not (url := os.environ.get("TRAFFICOPT_BASEMAP", _DEFAULT_URL)):
        return None
    credit = os.environ.get("TRAFFICOPT_BASEMAP_CREDIT", _DEFAULT_CREDIT if url == _DEFAULT_URL else "")
    if not (basemap := parse_basemap(url, credit)):
        logging.getLogger(__name__).warning("TRAFFICOPT_BASEMAP is ignored: it is no tile URL such as %s", _DEFAULT_URL)
    return basemap
