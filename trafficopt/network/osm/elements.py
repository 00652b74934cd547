"""Reads the traffic-related nodes, ways and relations of an OpenStreetMap file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import osmium

from trafficopt.core.errors import InputError
from trafficopt.network.osm.deletions import find_deleted_objects
from trafficopt.network.osm.extract import HIGHWAYS

MAX_ROADS = 150_000  # four times Milan; memory use is proportional to it
LANDMARK_AMENITIES = ("hospital", "fire_station", "school")
BUS_ROUTE_TYPES = ("bus", "trolleybus")
CAR_MODES = ("motorcar", "motor_vehicle", "vehicle")  # OSM's access keys for a car, the most specific first
_ENTITIES = osmium.osm.NODE | osmium.osm.WAY | osmium.osm.RELATION

type Tags = Mapping[str, str]


class Way(NamedTuple):
    nodes: list[int]
    tags: Tags


class Member(NamedTuple):
    kind: str  # "n", "w" or "r"
    id: int
    role: str


class Relation(NamedTuple):
    members: list[Member]
    tags: Tags

    def list_member_ids(self, kind: str, *roles: str) -> list[int]:
        return [member.id for member in self.members if member.kind == kind and member.role in roles]


@dataclass
class Elements:
    """OSM elements by id. A node that a way references but the file lacks has no position."""

    positions: dict[int, tuple[float, float]] = field(default_factory=dict)  # longitude and latitude
    node_tags: dict[int, Tags] = field(default_factory=dict)
    ways: dict[int, Way] = field(default_factory=dict)
    relations: dict[int, Relation] = field(default_factory=dict)

    def split_at_missing_nodes(self, way: Way) -> list[list[int]]:
        """Return the runs of nodes of `way` that have positions. Joining them would add a road across the gap."""
        runs = (list(run) for has_position, run in groupby(way.nodes, self.positions.__contains__) if has_position)
        return [run for run in runs if len(set(run)) > 1]

    def is_complete(self, way_id: int) -> bool:
        """Return whether the file contains the way and all its nodes."""
        return way_id in self.ways and all(node in self.positions for node in self.ways[way_id].nodes)


def is_road(tags: Tags) -> bool:
    """Return whether a way has the class of a road for cars, regardless of its access tags."""
    return tags.get("highway") in HIGHWAYS and tags.get("area") != "yes"


def read_elements(path: Path, osmium_format: str) -> Elements:
    """Read `path` in two passes, so that its elements may be in any order, as they are from Overpass and JOSM."""
    file = osmium.io.File(str(path.absolute()), osmium_format)
    elements, deleted_objects = Elements(), find_deleted_objects(path, osmium_format)
    location_index = osmium.index.create_map("flex_mem")
    location_handler = osmium.NodeLocationsForWays(location_index)
    location_handler.ignore_errors()
    element: Any

    key_filter = osmium.filter.KeyFilter("highway", "barrier", "crossing", "amenity", "public_transport", "type")
    road_count = 0
    for element in osmium.FileProcessor(file, _ENTITIES).with_filter(location_handler).with_filter(key_filter):
        if element.is_way():
            road_count += is_road(element.tags)
            if road_count > MAX_ROADS:
                raise InputError(
                    f"{path}: it has more than {MAX_ROADS:,} roads, which is the limit. "
                    "Extract the city from it, for example with `osmium extract`."
                )
        elif element.is_relation():
            if _is_relevant_relation(element.tags):
                members = [Member(member.type, member.ref, member.role) for member in element.members]
                elements.relations[element.id] = Relation(members, dict(element.tags))
        elif element.location.valid():
            elements.node_tags[element.id] = dict(element.tags)
            elements.positions[element.id] = (element.lon, element.lat)

    outline_ids = {
        member.id
        for relation in elements.relations.values()
        if _is_area_feature(relation.tags)
        for member in relation.members
        if member.kind == "w"
    }
    for element in osmium.FileProcessor(file, osmium.osm.WAY).with_filter(location_handler):
        tags = element.tags
        if is_road(tags) or element.id in outline_ids or tags.get("railway") == "tram" or _is_area_feature(tags):
            elements.ways[element.id] = way = Way([], dict(tags))
            for node in element.nodes:
                way.nodes.append(node.ref)
                if node.ref not in elements.positions and (location := node.location).valid():
                    elements.positions[node.ref] = (location.lon, location.lat)

    # Editors assign negative ids to new nodes, which osmium's location index does not store.
    if any(node < 0 for way in elements.ways.values() for node in way.nodes):
        for element in osmium.FileProcessor(file, osmium.osm.NODE):
            if element.id < 0 and element.location.valid():
                elements.positions[element.id] = (element.lon, element.lat)

    tables: dict[str, list[dict[int, Any]]] = {
        "n": [elements.positions, elements.node_tags],
        "w": [elements.ways],
        "r": [elements.relations],
    }
    for kind, object_id in deleted_objects:
        for table in tables[kind]:
            table.pop(object_id, None)
    return elements


def _is_area_feature(tags: Tags) -> bool:
    return (
        tags.get("amenity") in LANDMARK_AMENITIES
        or tags.get("highway") == "pedestrian"
        or tags.get("boundary") == "limited_traffic_zone"
    )


def _is_relevant_relation(tags: Tags) -> bool:
    is_restriction = tags.get("type", "").startswith("restriction")
    return is_restriction or tags.get("route") in BUS_ROUTE_TYPES or _is_area_feature(tags)
