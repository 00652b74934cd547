"""The JSON data of the map's script: the street geometry, and layers that give each edge a colour and a width."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from trafficopt.core.messages import Message, translate
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.model import Network, Provenance, Street
from trafficopt.report.basemap import read_basemap
from trafficopt.report.geometry import build_edit_geometry
from trafficopt.report.map_projection import MapProjection
from trafficopt.results.result import DescribedEdit

HIDDEN = -1
PROVENANCE_LABELS = {
    Provenance.TAGGED: Message("tagged"),
    Provenance.PROVIDED: Message("given"),
    Provenance.ASSUMED: Message("assumed"),
}
_DIRECTION_LABELS = (
    Message("To the east"),
    Message("To the north-east"),
    Message("To the north"),
    Message("To the north-west"),
    Message("To the west"),
    Message("To the south-west"),
    Message("To the south"),
    Message("To the south-east"),
)
_SCRIPT_LABELS = {
    "beforeAndAfter": Message("Before → after"),
    "zoomIn": Message("Zoom in"),
    "zoomOut": Message("Zoom out"),
    "streetNotFound": Message("No street has this in its name. Check the spelling, or enter a part of the name."),
    "basemapFailed": Message("The basemap could not be loaded. It needs access to its tile server."),
}
_UNITS_PER_M = 10
_SIMPLIFY_TOLERANCE_M = 0.5


@dataclass(frozen=True)
class LegendEntry:
    label: str
    colour: str
    width_px: float = 4
    shape: str = "line"  # or "dashed", "dot", "area"


@dataclass(frozen=True)
class PointMarker:
    """A circle on the map. It displays its `sign` (-1, 0 or 1) or `letter`, to be readable without colour vision."""

    xy: tuple[float, float]
    radius_px: float
    colour: str
    sign: int
    name: str
    text: str
    letter: str = ""


@dataclass(frozen=True, eq=False)
class Layer:
    """One view of the map."""

    buttons: tuple[str, ...]  # the labels of the buttons that together select it
    title: str
    colour_legend: Sequence[LegendEntry]
    colour_classes: Ints  # by edge: an index into `colour_legend`, or `HIDDEN`
    widths_px: Sequence[float]
    width_classes: Ints | Flags  # by edge: an index into `widths_px`
    lanes: Ints  # by edge, for the direction arrows
    is_directional: bool = False  # each direction is drawn on its side of the street; otherwise forward edges only
    width_title: str = ""
    width_legend: Sequence[LegendEntry] = ()
    shows_signals: bool = False
    markers: Sequence[PointMarker] = ()


def build_map_context(
    network: Network,
    layers: Sequence[Layer],
    edge_metrics: Mapping[str, Sequence[Floats | Ints]],
    segment_attributes: Mapping[str, Sequence[str]] = {},
    edit_markers: Sequence[dict[str, Any]] = (),
    initial_buttons: tuple[str, ...] = (),
) -> dict[str, Any]:
    """Return the variables of the template map/figure.html. "map" is the JSON data of its script.

    A street's tooltip shows its class, `segment_attributes` and `edge_metrics` (one array, or before and after).
    `initial_buttons` selects the layer that the map opens with; the default is the first.
    """
    features, streets = network.features, [segment.street for segment in network.segments]
    attributes = {
        Message("Class"): [street.road_class.replace("_", " ") for street in streets],
        Message("Lane count"): [*map(_describe_lane_count, streets)],
        **segment_attributes,
    }
    feature_legend = [
        (features.closed_streets, LegendEntry(Message("Closed to through traffic"), "#b3a3c4", 1.5, "dashed")),
        (features.ztl, LegendEntry(Message("Limited-traffic zone (ZTL)"), "#ebe4f2", shape="area")),
        (features.boundary, LegendEntry(Message("Boundary"), "#7d8590", 1.5, "dashed")),
    ]
    projection, basemap = MapProjection(network), read_basemap()
    closed_streets = [shapely.LineString(shape) for _, shape in features.closed_streets if len(shape) > 1]
    map_data = {
        "origin": projection.origin,
        "scale": projection.scale,
        "isGeoreferenced": projection.is_georeferenced,
        "basemap": asdict(basemap) if basemap and projection.is_georeferenced else None,
        "labels": {key: translate(label) for key, label in _SCRIPT_LABELS.items()},
        "directions": [*map(translate, _DIRECTION_LABELS)],
        "unitsPerMetre": _UNITS_PER_M,
        "drivesOnLeft": network.drives_on_left,
        "streets": _encode_lines(projection, network.lines),
        "names": _encode_strings(network.get_label(edge) for edge in range(0, 2 * len(network.segments), 2)),
        "rank": _encode_classes(network.rank[::2]),
        "closed": _encode_lines(projection, closed_streets),
        "boundary": _encode_rings(projection, features.boundary),
        "ztl": _encode_rings(projection, features.ztl),
        "signals": projection.project(network.junction_xy[network.base_state.has_signal]).round().astype(int).tolist(),
        "layers": [serialize_layer(network, layer) for layer in layers],
        "first": initial_buttons or layers[0].buttons,
        "figures": [
            [translate(label), [_round_values(values) for values in arrays]] for label, arrays in edge_metrics.items()
        ],
        "facts": [[translate(label), _encode_strings(values)] for label, values in attributes.items()],
        "marks": list(edit_markers),
    }
    return {
        "network": network,
        "layers": layers,
        "feature_legend": [entry for geometry, entry in feature_legend if geometry],
        "map": map_data,
    }


def build_edit_marker(network: Network, edit: DescribedEdit, label: str, *, is_in_plan: bool) -> dict[str, Any]:
    """Return the JSON object of an edit on the map. An edit that is not in the plan is drawn only on request."""
    parts = shapely.get_parts(build_edit_geometry(network, edit.location))
    return {
        "label": label,
        "location": edit.location.type,
        "lines": _encode_lines(MapProjection(network), parts),  # a junction is a line of one point
        "edge": int(edit.edit.edges[0]),
        "isBan": edit.bans_movement,
        "inPlan": is_in_plan,
    }


def serialize_layer(network: Network, layer: Layer) -> dict[str, Any]:
    """Return `layer` as the JSON object that the map's script reads."""
    positions = MapProjection(network).project(np.array([marker.xy for marker in layer.markers]).reshape(-1, 2))
    return {
        "choices": layer.buttons,
        "colours": [entry.colour for entry in layer.colour_legend],
        "colour": _encode_classes(layer.colour_classes),
        "widths": list(layer.widths_px),
        "width": _encode_classes(layer.width_classes),
        "open": _encode_classes(layer.lanes > 0),
        "byDirection": layer.is_directional,
        "signals": layer.shows_signals,
        "dots": [
            vars(marker) | {"xy": xy, "name": translate(marker.name), "text": translate(marker.text)}
            for marker, xy in zip(layer.markers, positions.round(1).tolist(), strict=True)
        ],
    }


def _describe_lane_count(street: Street) -> str:
    basis = PROVENANCE_LABELS[street.lanes_basis]
    return Message("{basis}, 1 lane shared by both directions", basis=basis) if street.alternating else basis


def _encode_classes(classes: np.ndarray) -> str:
    """Return one character per small integer, offset from "0"."""
    return (classes.astype(int) + ord("0")).astype(np.uint8).tobytes().decode("ascii")


def _round_values(values: Floats | Ints) -> list[float]:
    """Round to one decimal. Whole numbers become integers, which are shorter in JSON."""
    tenths = np.rint(10 * np.nan_to_num(values, posinf=0, neginf=0)).astype(int).tolist()
    return [value / 10 if value % 10 else value // 10 for value in tenths]


def _encode_strings(strings: Iterable[str]) -> dict[str, Any]:
    """Return the distinct `strings`, and the index of each among them."""
    index_by_string: dict[str, int] = {}
    indices = [index_by_string.setdefault(string, len(index_by_string)) for string in strings]
    return {"words": [*map(translate, index_by_string)], "index": indices}


def _encode_rings(projection: MapProjection, area: BaseGeometry | None) -> list[list[int]]:
    return _encode_lines(projection, shapely.get_rings(shapely.get_parts(area))) if area else []


def _encode_lines(projection: MapProjection, lines: Sequence[BaseGeometry] | np.ndarray) -> list[list[int]]:
    """Delta-encode each line in integer units, which is much shorter than its coordinates."""
    if not len(lines):
        return []
    simplified_lines = shapely.simplify(lines, _SIMPLIFY_TOLERANCE_M)
    points = np.rint(projection.project(shapely.get_coordinates(simplified_lines)) * _UNITS_PER_M).astype(int)
    ends = np.cumsum(shapely.get_num_coordinates(simplified_lines))
    starts = np.append(0, ends[:-1])
    deltas = np.diff(points, axis=0, prepend=0)
    deltas[starts] = points[starts]
    flat_deltas = deltas.ravel().tolist()
    return [flat_deltas[2 * start : 2 * end] for start, end in zip(starts, ends, strict=True)]
