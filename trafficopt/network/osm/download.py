"""Loads a city's streets from the data directory, else from the cache, else by one download into the cache."""

import hashlib
import re
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

import geopandas
import shapely
from shapely.geometry.base import BaseGeometry

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.files.directories import get_cache_directory, get_data_directory
from trafficopt.files.temporary import create_temporary_directory
from trafficopt.network.osm.api_client import DownloadError, OfflineError, acquire_lock, geocode_boundary
from trafficopt.network.osm.context import DEFAULT_OPTIONS, ContextOptions
from trafficopt.network.osm.extract import Extract
from trafficopt.network.osm.files import check_file_size, read_osm
from trafficopt.network.osm.overpass import download_area

MAX_GEOJSON_MB = 50
MAX_CACHE_AGE_DAYS = 30
_STREETS_FILE = "streets.osm.gz"
_BOUNDARY_FILE = "boundary.geojson"
_SLIVER_RADIUS_DEG = 1e-4  # about 10 m
_REMEDY = "Retry later, specify an OSM file with --network, or use the built-in city: --city florence-sketch."


def load_city_extract(name: str, options: ContextOptions = DEFAULT_OPTIONS, *, query: str | None = None) -> Extract:
    """Return the streets of a city and its boundary buffer. `query` replaces `name` in the geocoder request.

    Raises `InputError` if no local copy exists and the download fails.
    """
    query = _normalize_query(query or name)
    if not query:
        raise InputError("--city is empty. Specify a name, such as florence-sketch, or a file with --network.")
    city_directory = _find_city_directory(name)
    if city_directory and (city_directory / _STREETS_FILE).exists():
        return _read_city_directory(city_directory, options)
    try:
        extract = _load_cached_extract(query.casefold(), lambda: geocode_boundary(query), options)
    except DownloadError as error:
        data_directory = get_data_directory()
        reason = f"{data_directory} has no {name}/{_STREETS_FILE}" if data_directory else "TRAFFICOPT_DATA is not set"
        raise InputError(
            f"No streets for '{name}': {reason}, the cache has no current copy, and the download failed: "
            f"{error}.\n{_REMEDY}"
        ) from error
    return _apply_geojson_files(extract, city_directory) if city_directory else extract


def load_area_extract(polygon: BaseGeometry, options: ContextOptions = DEFAULT_OPTIONS) -> Extract:
    """Return the streets of `polygon`, in longitude and latitude, and of its boundary buffer. Raises `InputError`."""
    boundary = _validate_area(polygon, "The area")
    try:
        return _load_cached_extract(_build_area_key(boundary), lambda: boundary, options)
    except DownloadError as error:
        raise InputError(f"No streets for the area: the download failed: {error}.\n{_REMEDY}") from error


def list_city_files(name: str, *, query: str | None = None) -> list[Path]:
    """Return the files that `load_city_extract` may read. Raises `FileNotFoundError` if it would download first."""
    city_directory = _find_city_directory(name)
    geojson_paths = sorted(city_directory.glob("*.geojson")) if city_directory else []
    if city_directory and (city_directory / _STREETS_FILE).exists():
        return [city_directory / _STREETS_FILE, *geojson_paths]
    return [*_list_downloaded_files(_normalize_query(query or name).casefold()), *geojson_paths]


def list_area_files(polygon: BaseGeometry) -> list[Path]:
    """Return the files that `load_area_extract` may read. Raises `FileNotFoundError` if it would download first."""
    return _list_downloaded_files(_build_area_key(_validate_area(polygon, "The area")))


def _list_downloaded_files(key: str) -> list[Path]:
    directory = _get_download_directory(key)
    if not _is_current(directory / _STREETS_FILE):
        raise FileNotFoundError(f"{directory} has no current {_STREETS_FILE}.")
    return [*sorted(directory.glob("*.geojson")), directory / _STREETS_FILE]  # it separates these from later files


def _normalize_query(query: str) -> str:
    return " ".join(query.split())


def _build_area_key(boundary: BaseGeometry) -> str:
    return f"area {hashlib.sha256(boundary.normalize().wkb).hexdigest()}"


def _get_download_directory(key: str) -> Path:
    label = "-".join(re.findall(r"\w+", key))[:24]
    return get_cache_directory() / "streets" / f"{label}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def _find_city_directory(name: str) -> Path | None:
    # `name` may contain slashes and dots, so it is compared with the existing directories and never joined to a path.
    data_directory = get_data_directory()
    directories = sorted(data_directory.iterdir()) if data_directory and data_directory.is_dir() else []
    return next((directory for directory in directories if directory.name.casefold() == name.strip().casefold()), None)


def _read_city_directory(directory: Path, options: ContextOptions) -> Extract:
    return _apply_geojson_files(read_osm(directory / _STREETS_FILE, options), directory)


def _load_cached_extract(key: str, find_boundary: Callable[[], BaseGeometry], options: ContextOptions) -> Extract:
    """Read the cache entry for `key`, first downloading it if it is missing or older than `MAX_CACHE_AGE_DAYS`.

    An entry has the layout of a city's data directory, so it can be copied there.
    """
    directory = _get_download_directory(key)
    path, notes = directory / _STREETS_FILE, []
    try:
        if not _is_current(path):
            with acquire_lock(key):
                if not _is_current(path):  # the process that held the lock may have downloaded it
                    return _download_extract(find_boundary, directory, options)
    except OSError as error:
        raise DownloadError(f"the cache is not writable ({error}); set TRAFFICOPT_CACHE to move it") from error
    except DownloadError as error:
        if not path.exists():
            raise
        download_date = date.fromtimestamp(path.stat().st_mtime)
        if not isinstance(error, OfflineError):
            raise DownloadError(
                f"{error}; to use the expired copy of {download_date}, specify --network {path}"
            ) from error
        notes.append(
            Message(
                "The streets were downloaded on {download_date} and may be out of date, but {error}.",
                download_date=download_date,
                error=error,
            )
        )
    try:
        extract = _read_city_directory(directory, options)
    except InputError as error:
        raise InputError(f"{error}\nThe cache is corrupt: delete {directory} to download the streets again.") from error
    return replace(extract, notes=(*notes, *extract.notes))


def _is_current(path: Path) -> bool:
    return path.exists() and time.time() - path.stat().st_mtime < MAX_CACHE_AGE_DAYS * 86_400


def _download_extract(find_boundary: Callable[[], BaseGeometry], directory: Path, options: ContextOptions) -> Extract:
    """Download into `directory`. Its files are replaced only after the new ones have been read without error."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(directory.parent) as staging_directory:
        boundary = find_boundary()
        download_area(boundary, staging_directory / _STREETS_FILE)
        (staging_directory / _BOUNDARY_FILE).write_text(shapely.to_geojson(boundary), encoding="utf-8")
        try:
            extract = _read_city_directory(staging_directory, options)
        except InputError as error:
            raise DownloadError(f"the server's response is invalid ({error})") from error
        directory.mkdir(exist_ok=True)
        for name in (_BOUNDARY_FILE, _STREETS_FILE):  # the streets file is last, as it marks the entry as complete
            (staging_directory / name).replace(directory / name)
    return replace(extract, source=str(directory / _STREETS_FILE))


def _apply_geojson_files(extract: Extract, directory: Path) -> Extract:
    """Override the limited-traffic zone and the boundary of `extract` with the GeoJSON files in `directory`."""
    if ztl_paths := sorted(directory.glob("ztl*.geojson")):
        extract = replace(extract, ztl=shapely.union_all([_read_area(path) for path in ztl_paths]))
    for path in (directory / _BOUNDARY_FILE, directory / "quartieri.geojson"):
        if path.exists():
            # Districts that were digitised separately leave slivers between them.
            polygons = [
                shapely.Polygon(polygon.exterior, [hole for hole in polygon.interiors if not _is_sliver(hole)])
                for polygon in shapely.get_parts(_read_area(path))
            ]
            return replace(extract, boundary=shapely.union_all(polygons))
    return extract


def _is_sliver(hole: BaseGeometry) -> bool:
    return shapely.Polygon(hole).buffer(-_SLIVER_RADIUS_DEG).is_empty


def _read_area(path: Path) -> BaseGeometry:
    check_file_size(path, MAX_GEOJSON_MB, "Simplify its polygons.")
    try:
        geometries = geopandas.read_file(path).to_crs("epsg:4326").geometry.dropna()
    except (RuntimeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: it is truncated or not GeoJSON ({error}). Export it again, or remove it.") from error
    return _validate_area(geometries.make_valid().union_all(), str(path))


def _validate_area(geometry: BaseGeometry, source: str) -> BaseGeometry:
    """Return the union of the polygons in `geometry`. `source` names it in errors."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(geometry)))
    area = shapely.union_all([part for part in parts if isinstance(part, shapely.Polygon)])
    if area.is_empty:
        raise InputError(f"{source}: it has no polygon. Specify the outline as a polygon, not as lines or points.")
    if not shapely.box(-180, -90, 180, 90).covers(area):
        raise InputError(f"{source}: its coordinates are not longitude and latitude. Convert it to EPSG:4326.")
    return area
