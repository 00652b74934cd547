"""How a plan file names a junction, an approach or a movement."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import shapely
from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.edits.base import Keyword, PlanEntry, PlanModel
from trafficopt.network.arrays import Floats
from trafficopt.network.junction_names import COMPASS_POINTS, format_approach, format_junction, name_turn
from trafficopt.network.model import Network
from trafficopt.network.section_lookup import index_street_names
from trafficopt.tables import normalize_name
from trafficopt.tables.name_suggestions import format_suggestion

_MAX_DISTANCE_M = 30.0
_HEADING_TOLERANCE_DEG = 67.5  # a diagonal street matches both of its compass points
_MAX_LISTED_OPTIONS = 6

type Point = tuple[float, float]


class JunctionLocator(PlanModel):
    """A junction by its node, by two streets that meet there, or by longitude and latitude. All must agree."""

    node: str | None = None
    streets: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    at: Point | None = None

    def find_junction(self, network: Network) -> int:
        """Return the one junction that the locators select. Raises `InputError` if there is none, or several."""
        if not (self.node or self.streets or self.at):
            raise InputError('It names no junction. Specify "node", "streets" or "at".')
        junctions = self.list_junctions(network)
        _require_one(junctions, "junction", '"at"', lambda junction: _format_position(network, junction))
        return junctions[0]

    def list_junctions(self, network: Network) -> list[int]:
        """Return the junctions that match every locator; all of them if there is no locator."""
        matches = {}
        if self.node:
            matches["node"] = [
                index
                for index, junction in enumerate(network.junctions)
                if self.node in ([junction.id] if network.sumo else map(str, junction.osm_nodes))
            ]
        if self.streets:
            first, second = (set(network.source[_find_street_edges(network, name)].tolist()) for name in self.streets)
            matches["streets"] = sorted(first & second)
        if self.at:
            positions = np.array([(junction.x, junction.y) for junction in network.junctions])
            distances_m = np.hypot(*(positions - _project_points(network, [self.at])).T)
            matches["at"] = [int(distances_m.argmin())] * bool(distances_m.min() <= _MAX_DISTANCE_M)
        for key, junctions in matches.items():
            if not junctions:
                raise InputError(f'"{key}" {getattr(self, key)} matches no junction that is open to cars.')
        if not (common := set(range(len(network.junctions))).intersection(*matches.values())):
            raise InputError(f"{' and '.join(map('"{}"'.format, matches))} name different junctions. Remove one.")
        return sorted(common)


class JunctionEntry(JunctionLocator, PlanEntry):
    """The entry of an edit of one whole junction."""


class ApproachEntry(JunctionEntry):
    """An approach by its street, OSM way or SUMO edge. `heading` and `through` choose among several."""

    from_street: str | None = None
    from_way: int | None = None
    from_edge: str | None = None
    heading: Keyword[Literal["east", "north", "west", "south"]] | None = None
    through: Annotated[list[Point], Field(min_length=1, max_length=2)] | None = None

    def find_approach(self, network: Network) -> int:
        """Return the one edge that the locators select. Raises `InputError` if there is none, or several."""
        entries = _filter_preferred(self.list_approaches(network), lambda entry: network.base_state.lanes[entry])
        _require_one(entries, "approach", '"heading" or "at"', lambda entry: _format_entry(network, entry))
        return entries[0]

    def list_approaches(self, network: Network) -> list[int]:
        """Return the edges that match every locator of the approach and end at a matching junction."""
        if not (self.from_street or self.from_way or self.from_edge or self.through):
            raise InputError('It names no approach. Specify "from_street", "from_way" or "from_edge".')
        entries = np.flatnonzero(np.isin(network.target, self.list_junctions(network))).tolist()
        entries = _filter_edges(network, entries, self.from_street, self.from_way, self.from_edge)
        if self.heading:
            target_deg = 45 * COMPASS_POINTS.index(self.heading)
            entries = [
                entry
                for entry in entries
                if abs((network.heading[entry ^ 1] - target_deg) % 360 - 180) < _HEADING_TOLERANCE_DEG
            ]
        if self.through:
            entries = [arm ^ 1 for arm in _find_nearest_arm(network, [e ^ 1 for e in entries], self.through[0])]
        return entries


class MovementEntry(ApproachEntry):
    """A movement by its approach and its exit. `turn` chooses among several."""

    to_street: str | None = None
    to_way: int | None = None
    to_edge: str | None = None
    turn: Keyword[Literal["left", "right", "straight", "u_turn"]] | None = None

    def find_movement(self, network: Network) -> tuple[int, int]:
        """Return the one (entry, exit) that the locators select. Raises `InputError` if there is none, or several."""
        exit_point = self.through[1] if self.through and len(self.through) > 1 else None
        if not (self.to_street or self.to_way or self.to_edge or self.turn or exit_point):
            raise InputError('It names no exit. Specify "to_street", "to_way", "to_edge" or "turn".')
        entries, lanes = self.list_approaches(network), network.base_state.lanes
        exits = sorted({exit for entry in entries for exit in network.leaving[network.target[entry]]})
        exits = _filter_edges(network, exits, self.to_street, self.to_way, self.to_edge)
        exits = _find_nearest_arm(network, exits, exit_point) if exit_point else exits
        pairs = [(entry, exit) for entry in entries for exit in network.leaving[network.target[entry]] if exit in exits]
        pairs = [pair for pair in pairs if self.turn in (None, name_turn(network, *pair))]
        pairs = _filter_preferred(pairs, lambda pair: lanes[list(pair)].all())
        pairs = _filter_preferred(pairs, lambda pair: name_turn(network, *pair) != "u_turn")
        _require_one(
            *(pairs, "movement", '"heading", "turn" or "at"'),
            lambda pair: f"{name_turn(network, *pair)} from {_format_entry(network, pair[0])}",
        )
        return pairs[0]


def serialize_junction(network: Network, junction: int) -> dict[str, Any]:
    """Return the locator of `junction`. Coordinates remain valid if the junctions are renumbered."""
    node = network.junctions[junction]
    if network.sumo or not network.coordinate_system:
        return {"node": node.id}
    return {"at": network.coordinate_system.to_degrees(np.array([[node.x, node.y]]))[0].round(6).tolist()}


def serialize_path(network: Network, edges: Sequence[int]) -> dict[str, Any]:
    """Return the locators of an approach (`edges` is its edge) or of a movement (its entry and its exit)."""
    locators = serialize_junction(network, network.target.item(edges[0]))
    if network.sumo or not network.coordinate_system:
        return locators | dict(zip(("from_edge", "to_edge"), (network.edge_ids[e] for e in edges), strict=False))
    names = zip(("from_street", "to_street"), (network.get_street(edge).name for edge in edges), strict=False)
    points = network.coordinate_system.to_degrees(_compute_arm_points(network, [edges[0] ^ 1, *edges[1:]]))
    return {key: name for key, name in names if name} | locators | {"through": points.round(6).tolist()}


def _filter_edges(
    network: Network, edges: list[int], street: str | None, way: int | None, edge_id: str | None
) -> list[int]:
    street_edges = set(_find_street_edges(network, street)) if street else None
    return [
        edge
        for edge in edges
        if street_edges is None or edge in street_edges
        if way is None or any(way == edge_way for edge_way, _ in network.segments[edge >> 1].ways)
        if edge_id in (None, network.edge_ids[edge])
    ]


def _find_street_edges(network: Network, name: str) -> list[int]:
    if not (segments := index_street_names(network).get(normalize_name(name))):
        names = {segment.street.name for segment in network.segments}
        raise InputError(f"The network has no street {name!r}. {format_suggestion(name, names)}")
    return [2 * segment + side for segment in segments for side in (0, 1)]


def _compute_arm_points(network: Network, arms: Sequence[int]) -> Floats:
    """Return, for each edge that leaves a junction, the point at a third of its length."""
    lines = [shapely.LineString(network.get_shape(arm)) for arm in arms]
    return shapely.get_coordinates(shapely.line_interpolate_point(lines, 1 / 3, normalized=True))


def _find_nearest_arm(network: Network, arms: list[int], lon_lat: Point) -> list[int]:
    """Return the one of `arms` that `lon_lat` lies on, or none."""
    point = _project_points(network, [lon_lat])
    arms = [arm for arm in arms if network.lines[arm >> 1].distance(shapely.Point(point[0])) <= _MAX_DISTANCE_M]
    return arms and [arms[np.hypot(*(_compute_arm_points(network, arms) - point).T).argmin()]]


def _project_points(network: Network, lon_lat: list[Point]) -> Floats:
    if not network.coordinate_system:
        raise InputError('The network has no map projection, so coordinates cannot be used. Specify the "node".')
    return network.coordinate_system.to_metres(np.array(lon_lat))


def _filter_preferred[Item](items: list[Item], is_preferred: Callable[[Item], Any]) -> list[Item]:
    return list(filter(is_preferred, items)) or items


def _require_one[Item](items: list[Item], noun: str, remedy: str, format_item: Callable[[Item], str]) -> None:
    if not items:
        raise InputError(f"No {noun} matches all of its locators. Check that the streets meet at that junction.")
    if len(items) > 1:
        options = "; ".join(map(format_item, items[:_MAX_LISTED_OPTIONS]))
        raise InputError(f"It matches {len(items)} {noun} candidates: {options}. Add {remedy} to select one.")


def _format_position(network: Network, junction: int) -> str:
    [(key, value)] = serialize_junction(network, junction).items()
    return f'{format_junction(network, junction)} ("{key}": {value})'


def _format_entry(network: Network, entry: int) -> str:
    return f"{format_approach(network, entry)} at {_format_position(network, network.target.item(entry))}"
