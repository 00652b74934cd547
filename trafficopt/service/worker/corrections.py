"""Converts a correction from the page's edge and junction indices to the tables of a rules file."""

from typing import Any, get_args

from trafficopt.core.errors import InputError
from trafficopt.edits.junction_entry import serialize_junction
from trafficopt.files.array_cache import compute_digest
from trafficopt.network.junction_names import COMPASS_POINTS
from trafficopt.network.model import Network
from trafficopt.network.sections import list_cross_streets, reverse_section
from trafficopt.results.edit_description import format_junction_label
from trafficopt.rules.settings import Heading
from trafficopt.study.forms import compute_compass_index

_PHRASES = {
    "width_m": "{:g} m wide",
    "new_lane": "may be widened by one lane",
    "design_class": "legal class {}",
    "diameter_m": "room for a diameter of {:g} m",
    "roundabout": "may become a roundabout",
    "pedestrian_crossing": "no pedestrian crossing",
}


def build_correction(network: Network, request: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `schemas.Correction` for those of `schemas.CorrectionRequest` that are set."""
    values = {key: request[key] for key in _PHRASES if key in request}
    phrases = [
        _PHRASES[key].format(value.upper() if isinstance(value, str) else value) for key, value in values.items()
    ]
    if (junction := request.get("junction")) is not None:
        if junction >= len(network.junctions):
            raise InputError(f"Junction {junction} not found: {network.name} has 0 to {len(network.junctions) - 1}.")
        location, tables = format_junction_label(network, junction), [serialize_junction(network, junction) | values]
    else:
        if max(edges := tuple(request["edges"])) >= len(network.edge_ids):
            raise InputError(f"Edge {max(edges)} not found: {network.name} has 0 to {len(network.edge_ids) - 1}.")
        ends = [names[0] for edge in (edges[0], edges[-1] ^ 1) if (names := list_cross_streets(network, edge))]
        location = network.get_label(edges[0]) + (f" between {ends[0]} and {ends[1]}" if len(ends) == 2 else "")
        tables = [_select_segment(network, edge) | values for edge in edges if values]
        for key, section in (("lanes", edges), ("opposite_lanes", reverse_section(edges))):
            if lane_count := request.get(key):
                phrases.append(f"{lane_count} lane(s) to the {COMPASS_POINTS[compute_compass_index(network, section)]}")
                for edge in section:
                    heading = get_args(Heading)[compute_compass_index(network, [edge], 4)]
                    tables.append(_select_segment(network, edge) | {"lanes": lane_count, "heading": heading})
    return {
        "id": compute_digest(repr(tables))[:16],
        "description": f"{location}: {', '.join(phrases)}",
        "tables": {"correct" if junction is None else "junction": tables},
    }


def _select_segment(network: Network, edge: int) -> dict[str, Any]:
    """The edge id selects the segment. The name is for the file's reader."""
    name = network.get_street(edge).name
    return ({"street": name} if name else {}) | {"edge": network.edge_ids[edge]}
