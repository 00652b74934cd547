"""Stores a new scenario: a city's name, or uploaded files, which are saved in one directory by base name."""

import secrets
import shutil
import threading
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from trafficopt.files.directories import BUNDLED_DIRECTORY, get_data_directory
from trafficopt.network.cities import get_city_profile
from trafficopt.service.database import Database, StoredScenario
from trafficopt.service.errors import RequestError

FILE_ROLES = ("network", "od", "zones", "area", "rules", "gtfs")
MAX_FILES, MAX_SCENARIOS = 50, 100
# Path separators, what Windows forbids, and what SUMO or GDAL would parse as an escape, variable, list or archive.
_RESERVED_CHARACTERS = '/\\:*?"<>|%$;!'
_RESERVED_PREFIXES = (".", "-", "~", " ")
_MAX_NAME_BYTES = 200
_creation_lock = threading.Lock()


def list_local_cities() -> list[dict[str, str]]:
    """Return the cities that need no download: the built-in ones, and those in the data directory."""
    directory = get_data_directory()
    paths = [
        *BUNDLED_DIRECTORY.glob("networks/*/streets.toml"),
        *(sorted(directory.glob("*/streets.osm.gz")) if directory else ()),
    ]
    profiles = {profile.name: profile for profile in (get_city_profile(path.parent.name) for path in paths)}
    return [{"name": profile.name, "title": profile.title, "note": profile.note} for profile in profiles.values()]


def add_scenario(
    database: Database, source: dict[str, Any], files: Sequence[tuple[str, BinaryIO]], *, allow_download: bool
) -> StoredScenario:
    """Store a scenario, or return the stored one for the same city and options, which is already prepared."""
    _check_file_names([name for name, _ in files])
    if ("city" in source) == ("network" in source):
        raise RequestError(422, "Specify either a city's name or a network file.")
    if "city" in source:
        source = source | {"city": get_city_profile(source["city"].strip()).name}
        if not allow_download and source["city"] not in (names := [city["name"] for city in list_local_cities()]):
            raise RequestError(422, f"This server downloads no streets. Upload a file, or specify: {', '.join(names)}.")
    with _creation_lock:
        scenarios = database.list_scenarios()
        if not files and (duplicates := [scenario for scenario in scenarios if scenario.source == source]):
            return duplicates[0]
        if len(scenarios) >= MAX_SCENARIOS:
            raise RequestError(429, f"The service stores at most {MAX_SCENARIOS} scenarios. Delete one.")
        scenario_id = secrets.token_hex(8)
        (inputs := database.get_scenario_directory(scenario_id) / "inputs").mkdir(parents=True)
        try:
            for name, content in files:
                _save_upload(inputs, name, content)
            database.add_scenario(scenario_id, source)
        except BaseException:
            shutil.rmtree(inputs.parent)
            raise
        return database.get_scenario(scenario_id)


def _save_upload(input_directory: Path, name: str, content: BinaryIO) -> None:
    """Save a file under both Unicode forms of its name: on macOS, another file may refer to it by either."""
    with (input_directory / name).open("xb") as file:
        shutil.copyfileobj(content, file)
    for alias in (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if not (input_directory / alias).exists():
            shutil.copyfile(input_directory / name, input_directory / alias)


def _check_file_names(names: list[str]) -> None:
    if len(names) > MAX_FILES:
        raise RequestError(422, f"There are {len(names)} files, but the limit is {MAX_FILES}.")
    folded_names = set()
    for name in names:
        decomposed_name = unicodedata.normalize("NFD", name)
        if not _is_valid_name(decomposed_name):
            raise RequestError(
                422,
                f"The file name {name!r:.80} cannot be used. A name has at most {_MAX_NAME_BYTES} bytes, no control "
                f"character and none of {' '.join(_RESERVED_CHARACTERS)}. It does not start with . - ~ or a space, "
                "or end with a space.",
            )
        if decomposed_name.casefold() in folded_names:
            raise RequestError(422, f"Two files are named {name}. Send each once, under a unique name.")
        folded_names.add(decomposed_name.casefold())


def _is_valid_name(name: str) -> bool:
    if any(character in _RESERVED_CHARACTERS or unicodedata.category(character) in ("Cc", "Cs") for character in name):
        return False
    return 0 < len(name.encode()) <= _MAX_NAME_BYTES and not name.startswith(_RESERVED_PREFIXES) and name[-1] != " "
