"""Builds a `Network` from an OSM extract, and repairs the import artefacts that would congest a simulation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import shapely

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.buses.matching import match_patterns
from trafficopt.network.lines import build_lines
from trafficopt.network.model import RANK, CoordinateSystem, Junction, MapFeatures, Network, Provenance, Segment
from trafficopt.network.osm.conditions import build_condition_notes
from trafficopt.network.osm.divided import mark_divided
from trafficopt.network.osm.extract import Extract
from trafficopt.network.osm.node_consolidation import ConsolidatedNodes, consolidate_nodes, find_roundabouts
from trafficopt.network.osm.right_of_way import apply_right_of_way
from trafficopt.network.osm.transit import find_bus_route_edges, mark_transit
from trafficopt.network.osm.turn_bans import build_turn_bans, find_via_nodes
from trafficopt.network.osm.way_segments import WaySegment, merge_segments, read_segments
from trafficopt.network.reachability import build_turn_matrix, find_core_edges, find_reachable_edges

OSM_CREDIT = "© OpenStreetMap contributors, ODbL"
_MIN_EDGE_LENGTH_M = 15.0
# Mesoscopic SUMO applies the signal delay on the last edge of an approach. An edge that stores fewer than seven cars
# would limit the signal to a fraction of its real capacity.
_MIN_APPROACH_LENGTH_M = 55.0
_RING_LENGTH_FACTOR = np.pi / 2  # the arc round a roundabout, relative to its diameter
_ZTL_MARGIN_M = 15.0  # a zone's outline is drawn along the open streets that surround it


def build_network(extract: Extract, name: str, lanes_by_name: Mapping[str, int] | None = None) -> Network:
    """Return the network of the streets in `extract` that are open to through traffic.

    `lanes_by_name` gives untagged main roads their lanes in each direction. Raises `InputError` if no street remains.
    """
    nodes, context = extract.graph.nodes, extract.context
    lon_lat = np.array([(node["x"], node["y"]) for node in nodes.values()]).reshape(-1, 2)
    if not len(lon_lat):
        raise InputError(f"{extract.source} has no streets for cars.")
    coordinate_system = _build_utm_system(lon_lat)
    positions = dict(zip(nodes, coordinate_system.to_metres(lon_lat), strict=True))
    boundary, ztl, pedestrian_areas = (
        area and coordinate_system.project_geometry(area)
        for area in (extract.boundary, extract.ztl, extract.pedestrian_areas)
    )
    all_segments = _close_ztl(read_segments(extract, coordinate_system, positions, lanes_by_name or {}), ztl)
    signal_nodes = {node for node, highway in nodes(data="highway") if "traffic_signals" in str(highway)}
    via_nodes = find_via_nodes(all_segments, extract.restrictions)
    segments = [segment for segment in all_segments if segment.is_open]
    open_km = _sum_length_km(segments)
    while True:
        if not segments:
            raise InputError(f"{extract.source} has no connected streets that are open to cars.")
        segments = merge_segments(segments, via_nodes)
        consolidated = consolidate_nodes(
            _widen_ramps(_widen_roundabouts(mark_divided(segments))), positions, signal_nodes
        )
        outer_segments = mark_transit(consolidated.outer_segments, extract, coordinate_system)
        bans = build_turn_bans(replace(consolidated, outer_segments=outer_segments), extract.restrictions)
        network = Network(
            name,
            *_build_junctions_and_segments(consolidated, bans.segments, positions),
            bans.banned_turns,
            coordinate_system,
            drives_on_left=context.drives_on_left,
            credit=OSM_CREDIT,
            country=context.country,
            date=context.window.text,
        )
        edge_count, is_connected = 2 * len(outer_segments), _find_connected_edges(network)
        np.logical_or.at(is_connected, np.array(bans.copied_edges, dtype=int), is_connected[edge_count::2])
        if (is_connected == (network.base_state.lanes > 0))[:edge_count].all():
            break
        # Remove the edges that a car cannot both reach and leave. That can create new dead ends, hence the loop.
        segments = consolidated.inner_segments + [
            _restrict_directions(segment, forward, backward)
            for segment, (forward, backward) in zip(
                outer_segments, is_connected[:edge_count].reshape(-1, 2).tolist(), strict=True
            )
            if forward or backward
        ]
        positions |= _get_end_positions(segments)
    closed_segments = [segment for segment in all_segments if not segment.is_open]
    landmark_lon_lat = np.array([(landmark.lon, landmark.lat) for landmark in extract.landmarks]).reshape(-1, 2)
    features = MapFeatures(
        boundary=boundary,
        ztl=ztl,
        closed_streets=tuple((segment.street.name, segment.shape) for segment in closed_segments),
        closed_ways=frozenset(way for segment in closed_segments for way, _ in segment.ways),
        ring_ways={
            way: segment.street.name
            for segment in consolidated.inner_segments
            if segment.street.roundabout
            for way, _ in segment.ways
        },
        landmarks=tuple(
            (landmark.kind, landmark.name, x, y)
            for landmark, (x, y) in zip(
                extract.landmarks, coordinate_system.to_metres(landmark_lon_lat).tolist(), strict=True
            )
        ),
        bus_routes=find_bus_route_edges(bans.segments, extract),
        pedestrian_areas=pedestrian_areas,
        bus_services=match_patterns(network, extract.bus_patterns),
    )
    notes = _build_notes(extract, closed_segments, disconnected_km=open_km - _sum_length_km(segments))
    return replace(apply_right_of_way(network, bans.segments, extract.graph), features=features, notes=tuple(notes))


def _restrict_directions(segment: WaySegment, is_forward_open: bool, is_backward_open: bool) -> WaySegment:
    lanes = segment.street.lanes[0] * is_forward_open, segment.street.lanes[1] * is_backward_open
    return segment if lanes == segment.street.lanes else segment.replace_street(lanes=lanes)


def _build_notes(extract: Extract, closed_segments: list[WaySegment], disconnected_km: float) -> Iterator[str]:
    yield from (*extract.notes, *build_condition_notes(extract.context))
    reversible_ways = {
        way
        for _, _, edge in extract.graph.edges(data=True)
        if edge.get("oneway_tag") == "reversible"
        for way in np.ravel(edge["osmid"])
    }
    if closed_ways := reversible_ways & {way for segment in closed_segments for way, _ in segment.ways}:
        yield (
            Message(
                "Reversible one-way roads that are closed, as no direction holds throughout the time window: "
                "{count:,}. Tag their hours in `oneway:conditional`, and select a time with --date.",
                count=len(closed_ways),
            )
        )
    if closed_segments:
        closed_km = _sum_length_km(closed_segments)
        yield Message(
            "{closed_km:.1f} km of streets are closed to through traffic (limited-traffic zone, private).",
            closed_km=closed_km,
        )
    if disconnected_km >= 0.05:
        yield Message(
            "{disconnected_km:.1f} km of streets were omitted because a car cannot both reach and leave them.",
            disconnected_km=disconnected_km,
        )


def _sum_length_km(segments: list[WaySegment]) -> float:
    return sum(segment.length_m for segment in segments) / 1000


def _get_end_positions(segments: list[WaySegment]) -> dict[int, Floats]:
    return {segment.nodes[end]: segment.shape[end] for segment in segments for end in (0, -1)}


def _build_utm_system(lon_lat: Floats) -> CoordinateSystem:
    """Return the UTM zone of the median of `lon_lat`, offset so that all coordinates are non-negative."""
    lon, lat = np.median(lon_lat, axis=0)
    zone = f"{int((lon + 180) // 6) + 1}{' +south' * bool(lat < 0)}"
    projection = f"+proj=utm +zone={zone} +ellps=WGS84 +datum=WGS84 +units=m +no_defs"
    x, y = -np.floor(CoordinateSystem(projection, (0.0, 0.0)).to_metres(lon_lat).min(axis=0))
    return CoordinateSystem(projection, (float(x), float(y)))


def _close_ztl(segments: list[WaySegment], ztl: shapely.Geometry | None) -> list[WaySegment]:
    if ztl is None:
        return segments
    interior = shapely.buffer(shapely.buffer(ztl, 2.0), -_ZTL_MARGIN_M - 2.0)
    shapely.prepare(interior)
    midpoints = shapely.line_interpolate_point(
        build_lines([segment.shape for segment in segments]), 0.5, normalized=True
    )
    return [
        replace(segment, is_open=False) if is_inside and RANK[segment.street.road_class] < RANK["primary"] else segment
        for segment, is_inside in zip(segments, shapely.contains(interior, midpoints), strict=True)
    ]


def _widen_roundabouts(segments: list[WaySegment]) -> list[WaySegment]:
    """Give a roundabout with assumed lanes two lanes if any street that meets it has several, and otherwise one."""
    multilane_nodes = {
        node
        for segment in segments
        if not segment.street.roundabout and max(segment.street.lanes) > 1
        for node in segment.ends
    }
    replacements = {
        segment: segment.replace_street(lanes=(1 if multilane_nodes.isdisjoint(ring_nodes) else 2, 0))
        for ring_nodes, ring_segments in find_roundabouts(segments)
        for segment in ring_segments
        if segment.street.lanes_basis is Provenance.ASSUMED
    }
    return [replacements.get(segment, segment) for segment in segments]


def _widen_ramps(segments: list[WaySegment]) -> list[WaySegment]:
    """Give a ramp with assumed lanes two lanes if it is the only exit for several lanes, and several follow it."""
    incoming_lanes, outgoing_lanes = Counter[int](), Counter[int]()
    ramp_nodes = {node for segment in segments if segment.street.link for node in segment.ends}
    for segment in (segment for segment in segments if not ramp_nodes.isdisjoint(segment.ends)):
        for lane_count, (start, end) in zip(segment.street.lanes, (segment.ends, segment.ends[::-1]), strict=True):
            outgoing_lanes[start] += lane_count
            incoming_lanes[end] += lane_count

    def is_false_bottleneck(segment: WaySegment) -> bool:
        street, (start, end) = segment.street, segment.ends
        is_assumed_ramp = street.link and street.lanes == (1, 0) and street.lanes_basis is Provenance.ASSUMED
        return is_assumed_ramp and outgoing_lanes[start] == 1 and incoming_lanes[start] > 1 and outgoing_lanes[end] > 1

    return [segment.replace_street(lanes=(2, 0)) if is_false_bottleneck(segment) else segment for segment in segments]


def _build_junctions_and_segments(
    consolidated: ConsolidatedNodes, way_segments: list[WaySegment], positions: Mapping[int, Floats]
) -> tuple[tuple[Junction, ...], tuple[Segment, ...]]:
    junction_by_node, ring_lanes = consolidated.junction_by_node, consolidated.ring_lanes
    positions = {**positions, **_get_end_positions(consolidated.outer_segments)}
    centres = np.array(
        [
            np.mean([positions[node] for node in nodes], axis=0) if len(nodes) > 1 else positions[nodes[0]]
            for nodes in consolidated.groups
        ]
    ).reshape(-1, 2)
    # A roundabout's nodes may all lie on one side of it, so its centre is that of its bounding box.
    ring_points: dict[int, list[list[float]]] = defaultdict(list)
    for way_segment in consolidated.inner_segments:
        junction = junction_by_node.get(way_segment.nodes[0])
        if way_segment.street.roundabout and junction is not None and ring_lanes[junction]:
            ring_points[junction] += way_segment.shape.tolist()
    for junction, points in ring_points.items():
        centres[junction] = (np.min(points, axis=0) + np.max(points, axis=0)) / 2
    junctions = tuple(
        Junction(
            f"j{index}",
            round(x, 2),
            round(y, 2),
            consolidated.has_signal[index],
            ring_lanes[index],
            tuple(consolidated.groups[index]),
        )
        for index, (x, y) in enumerate(centres.tolist())
    )
    ends = np.array([junction_by_node[node] for segment in way_segments for node in segment.ends], dtype=int)
    end_points = np.array([segment.shape[end] for segment in way_segments for end in (0, -1)]).reshape(-1, 2)
    # The length is measured from centre to centre, so that node consolidation shortens no trip.
    interior_m = np.hypot(*(centres[ends] - end_points).T) * np.where(ring_lanes, _RING_LENGTH_FACTOR, 1)[ends]
    lengths_m = np.array([segment.length_m for segment in way_segments]) + (interior_m[::2] + interior_m[1::2])
    min_lengths_m = np.where(consolidated.has_signal, _MIN_APPROACH_LENGTH_M, _MIN_EDGE_LENGTH_M)
    edge_lengths_m = np.maximum(lengths_m[:, None], min_lengths_m[ends.reshape(-1, 2)[:, ::-1]])
    segments = tuple(
        Segment(
            way_segment.street,
            (start, end),
            way_segment.shape,
            (round(forward_m, 2), round(backward_m, 2)),
            (f"{index}", f"-{index}"),
            way_segment.ways,
        )
        for index, (way_segment, (start, end), (forward_m, backward_m)) in enumerate(
            zip(way_segments, ends.reshape(-1, 2).tolist(), edge_lengths_m.tolist(), strict=True)
        )
    )
    return junctions, segments


def _find_connected_edges(network: Network) -> Flags:
    """Return, by edge, whether it is in the strongly connected core or on a main road that enters or leaves it."""
    if not network.segments:
        return np.zeros(0, dtype=bool)
    turn_matrix = build_turn_matrix(network.base_state)
    is_core = find_core_edges(turn_matrix)
    if is_core.sum() < 2:
        return np.zeros_like(is_core)
    is_eligible = is_core | (network.rank >= RANK["tertiary"])
    eligible_turns = turn_matrix.multiply(is_eligible[:, None]).multiply(is_eligible[None, :]).tocsr()
    eligible_turns.eliminate_zeros()
    return find_reachable_edges(eligible_turns, is_core) | find_reachable_edges(eligible_turns.T, is_core)
