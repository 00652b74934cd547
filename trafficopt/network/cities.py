"""The built-in city profiles in networks/."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from trafficopt.core.messages import Message
from trafficopt.files.directories import BUNDLED_DIRECTORY

_TOWN_NAME = re.compile(r"(dense-)?town-([0-9]{1,20})")
_TOWN_NOTE = Message("This town is generated, for training and testing. It is not a real place.")


@dataclass(frozen=True)
class CityProfile:
    """The settings of a city that its map data lack."""

    name: str
    title: str
    query: str | None = None  # for the geocoder
    demand: str | None = None  # a table in od_matrices/
    demand_scale: float = 1.0
    note: str = ""
    lanes: dict[str, int] = field(default_factory=dict)  # in each direction, by street name
    town_seed: int | None = None  # set if the streets are generated
    is_dense_town: bool = False
    sketch_path: Path | None = None  # set if the streets are a bundled sketch


def get_city_profile(name: str) -> CityProfile:
    """Return the profile of a built-in city or a generated town, or a default profile for any other `name`."""
    if match := _TOWN_NAME.fullmatch(name.strip().casefold()):
        seed, is_dense = int(match[2]), bool(match[1])
        name = f"{'dense-' * is_dense}town-{seed}"
        title = name.replace("-", " ").capitalize()
        return CityProfile(name, title, note=_TOWN_NOTE, town_seed=seed, is_dense_town=is_dense)
    for path in sorted((BUNDLED_DIRECTORY / "networks").glob("*/city.toml")):
        settings = tomllib.loads(path.read_text(encoding="utf-8"))
        if name.strip().casefold() in (path.parent.name, *settings.pop("aliases", ())):
            return CityProfile(path.parent.name, **settings, sketch_path=next(path.parent.glob("streets.toml"), None))
    return CityProfile(name, name)
