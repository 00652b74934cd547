"""Reads the map features: landmarks, tram tracks, pedestrian areas and the limited-traffic zone."""

import math
from collections.abc import Callable, Iterator

import shapely
from shapely.geometry.base import BaseGeometry

from trafficopt.core.messages import Message
from trafficopt.network.osm.access import CAR_KEYS, get_access
from trafficopt.network.osm.conditions import resolve_tags
from trafficopt.network.osm.context import Context
from trafficopt.network.osm.elements import LANDMARK_AMENITIES, Elements, Tags, Way
from trafficopt.network.osm.extract import Landmark

# Historic centres measure a few km². Zones the size of a city restrict coaches, lorries or old engines, not all cars.
MAX_ZTL_KM2 = 25
_KM_PER_DEGREE = 111.2
_HEAVY_MODES = ("hgv", "goods", "bus", "coach", "tourist_bus")


def read_tram_tracks(elements: Elements) -> tuple[BaseGeometry, ...]:
    """Return the lines of the ways with `railway=tram`."""
    ways = (way for _, way in sorted(elements.ways.items()) if way.tags.get("railway") == "tram")
    return tuple(line for way in ways for line in _build_lines(elements, way))


def read_landmarks(elements: Elements) -> tuple[Landmark, ...]:
    """Return the hospitals, fire stations, schools and bus stops. An area is located at its outline's centroid."""
    landmarks = [
        Landmark(kind, tags.get("name", ""), *elements.positions[node])
        for node, tags in sorted(elements.node_tags.items())
        if (kind := _get_landmark_kind(tags))
    ]
    for tags, lines, _ in _find_outlines(elements, lambda tags: tags.get("amenity") in LANDMARK_AMENITIES):
        if lines:
            centroid = shapely.MultiLineString(lines).centroid
            landmarks.append(Landmark(tags["amenity"], tags.get("name", ""), centroid.x, centroid.y))
    return tuple(landmarks)


def read_pedestrian_areas(elements: Elements) -> BaseGeometry | None:
    """Return the union of the pedestrian squares. A closed way without `area=yes` is a street, not an area."""

    def is_square(tags: Tags) -> bool:
        return tags.get("highway") == "pedestrian" and (tags.get("area") == "yes" or tags.get("type") == "multipolygon")

    outlines = _find_outlines(elements, is_square)
    return shapely.union_all([_build_area(lines) for _, lines, is_complete in outlines if is_complete]) or None


def read_limited_traffic_zone(elements: Elements, context: Context) -> tuple[BaseGeometry | None, list[str]]:
    """Return the union of the zones that exclude cars at some time in `context.window`, and a note on each other."""
    zones, notes = [], list[str]()
    outlines = _find_outlines(elements, lambda tags: tags.get("boundary") == "limited_traffic_zone")
    for tags, lines, is_complete in outlines:
        area = _build_area(lines)
        if not _restricts_cars(tags, context):
            reason = Message("it does not restrict cars in the scenario's time window")
        elif not is_complete or area.is_empty:
            reason = Message("its outline is incomplete")
        elif (area_km2 := compute_area_km2(area)) > MAX_ZTL_KM2:
            reason = Message("at {area_km2:.0f} km² it is unlikely to exclude all cars", area_km2=area_km2)
        else:
            zones.append(area)
            continue
        notes.append(
            Message(
                "The limited-traffic zone '{name}' was left open: {reason}.",
                name=tags.get("name", "unnamed"),
                reason=reason,
            )
        )
    return shapely.union_all(zones) or None, notes


def compute_area_km2(area: BaseGeometry) -> float:
    """Return the approximate size of a city-sized `area` in longitude and latitude."""
    return area.area * _KM_PER_DEGREE**2 * math.cos(math.radians(area.centroid.y))


def _get_landmark_kind(tags: Tags) -> str | None:
    if tags.get("amenity") in LANDMARK_AMENITIES:
        return tags["amenity"]
    is_bus_platform = (tags.get("public_transport"), tags.get("bus")) == ("platform", "yes")
    return "bus_stop" if tags.get("highway") == "bus_stop" or is_bus_platform else None


def _restricts_cars(tags: Tags, context: Context) -> bool:
    # Without a deciding access tag a zone excludes cars, unless its tags list the times or other vehicles it excludes.
    if clauses := [text for key in CAR_KEYS if (text := tags.get(f"{key}:conditional"))]:
        is_open_by_default = not clauses[0].startswith("yes")
    else:
        is_open_by_default = any(
            key.split(":")[0] in _HEAVY_MODES and text.startswith(("no", "p")) for key, text in tags.items()
        )
    accesses = {get_access(variant) for variant in resolve_tags(tags, context)}
    return False in accesses or (None in accesses and not is_open_by_default)


def _find_outlines(
    elements: Elements, predicate: Callable[[Tags], bool]
) -> Iterator[tuple[Tags, list[BaseGeometry], bool]]:
    """Yield the tags and lines of each relation and way that satisfies `predicate`, and whether it is complete."""
    outlines = [
        (relation.tags, relation.list_member_ids("w", "outer", "inner", ""))
        for _, relation in sorted(elements.relations.items())
        if predicate(relation.tags)
    ]
    member_ids = {way_id for _, way_ids in outlines for way_id in way_ids}  # mappers repeat a relation's tags on these
    outlines += [
        (way.tags, [way_id])
        for way_id, way in sorted(elements.ways.items())
        if predicate(way.tags) and way_id not in member_ids
    ]
    for tags, way_ids in outlines:
        ways = [elements.ways[way_id] for way_id in way_ids if way_id in elements.ways]
        yield (
            tags,
            [line for way in ways for line in _build_lines(elements, way)],
            all(map(elements.is_complete, way_ids)),
        )


def _build_lines(elements: Elements, way: Way) -> list[BaseGeometry]:
    runs = elements.split_at_missing_nodes(way)
    return [shapely.LineString([elements.positions[node] for node in run]) for run in runs]


def _build_area(lines: list[BaseGeometry]) -> BaseGeometry:
    return shapely.build_area(shapely.union_all(lines))
