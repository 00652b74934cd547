"""Writes the map of the loaded network, for `trafficopt inspect`."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.model import RANK, Network, Provenance
from trafficopt.report.formatting import format_number
from trafficopt.report.map_data import Layer, LegendEntry, build_map_context
from trafficopt.report.network_layers import build_bus_layers, list_bus_attributes
from trafficopt.report.page import write_page
from trafficopt.report.scales import compute_class_limits, format_class_labels

_ROAD_CLASS_LIMITS = [RANK[name] for name in ("tertiary", "secondary", "primary", "trunk")]
_ROAD_CLASS_LEGEND = (
    LegendEntry("Local", "#aab3bd", 0.8),
    LegendEntry("Tertiary", "#56b4e9", 1.5),
    LegendEntry("Secondary", "#e69f00", 2.1),
    LegendEntry("Primary", "#b8420a", 2.8),
    LegendEntry("Motorway or trunk", "#1d2f6f", 3.4),
)
_PROVENANCE_COLOURS = {Provenance.TAGGED: "#0072b2", Provenance.PROVIDED: "#1b1f24", Provenance.ASSUMED: "#e69f00"}
_LANE_WIDTHS_PX = {"1": 0.8, "2": 1.5, "3": 2.6, "4 or more": 3.8}
_TRIP_COLOURS = ("#d3d7dc", "#7cc3d6", "#2f94c0", "#2256a5", "#0b1d58")
_TRIP_WIDTHS_PX = (0.7, 1.8, 2.8, 4.0, 6.0)
_MAP_TITLE_SUFFIX = ": what was read · trafficopt</title>".encode()
_HEAD_BYTES = 2**16


def check_map_path(path: Path) -> None:
    """Raise `InputError` unless `path` is unused or holds a page of `write_network_map`, which may be replaced."""
    if not os.path.lexists(path):
        return
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(b"<!doctype html>") and _MAP_TITLE_SUFFIX in head:
            return
    raise InputError(f"{path} exists and is not a map written by inspect. It is unchanged. Specify another --map.")


def write_network_map(
    network: Network, path: Path, summary_rows: Sequence[tuple[str, str]], trip_ends: Floats | None = None
) -> None:
    """Write one offline page to `path`, with a table of the (label, text) pairs `summary_rows`.

    `trip_ends` holds, by segment, the number of trips that start or end there. Raises `InputError` if `path` exists and
    is not an earlier such page.
    """
    check_map_path(path)
    layers = [_build_road_class_layer(network), _build_lane_layer(network)]
    attributes = {"Speed limit": [segment.street.speed_basis.value for segment in network.segments]}
    if trip_ends is not None:
        layers.append(_build_trip_end_layer(network, trip_ends))
        attributes["Trip ends"] = [format_number(trip_count) for trip_count in trip_ends.tolist()]
    layers += build_bus_layers(network, network.base_state.lanes)
    attributes |= list_bus_attributes(network)
    metrics: dict[str, list[Floats | Ints]] = {
        "Lanes": [network.base_state.lanes],
        "Limit, km/h": [(3.6 * network.base_state.speed_mps).round()],
    }
    write_page(
        "inspect.html", path, summary_rows=summary_rows, **build_map_context(network, layers, metrics, attributes)
    )


def _build_road_class_layer(network: Network) -> Layer:
    classes = np.digitize(network.rank, _ROAD_CLASS_LIMITS)
    return Layer(
        buttons=("Streets",),
        title="Class",
        colour_legend=_ROAD_CLASS_LEGEND,
        colour_classes=classes,
        widths_px=[entry.width_px for entry in _ROAD_CLASS_LEGEND],
        width_classes=classes,
        lanes=network.base_state.lanes,
        shows_signals=any(junction.signal for junction in network.junctions),
    )


def _build_lane_layer(network: Network) -> Layer:
    provenances = list(_PROVENANCE_COLOURS)
    classes = np.array([provenances.index(segment.street.lanes_basis) for segment in network.segments])
    lengths_km = np.bincount(classes, network.length_m[::2] / 1000, len(provenances))
    return Layer(
        buttons=("Lanes",),
        title="Source of the lane count",
        colour_legend=[
            LegendEntry(f"{provenance.value.capitalize()}, {length_km:,.1f} km", colour)
            for (provenance, colour), length_km in zip(_PROVENANCE_COLOURS.items(), lengths_km, strict=True)
        ],
        colour_classes=classes.repeat(2),
        widths_px=list(_LANE_WIDTHS_PX.values()),
        width_classes=(network.base_state.lanes.reshape(-1, 2).sum(axis=1).clip(1, 4) - 1).repeat(2),
        lanes=network.base_state.lanes,
        width_title="Lanes, both directions together",
        width_legend=[LegendEntry(label, "#6b7785", width_px) for label, width_px in _LANE_WIDTHS_PX.items()],
    )


def _build_trip_end_layer(network: Network, trip_ends: Floats) -> Layer:
    # A few external stations have most of the trips, so the scale follows the 95th percentile.
    has_trips = trip_ends > 0
    max_value = float(np.percentile(trip_ends[has_trips], 95)) if has_trips.any() else 0
    limits = compute_class_limits(max_value, (0.15, 0.4, 1.5), min_limit=2)
    classes = np.where(has_trips, 1 + np.digitize(trip_ends, limits), 0).repeat(2)
    legend = list(map(LegendEntry, ["none", *format_class_labels(limits)], _TRIP_COLOURS, _TRIP_WIDTHS_PX, strict=True))
    title = "Trips that start or end on each segment"
    return Layer(("Trip ends",), title, legend, classes, _TRIP_WIDTHS_PX, classes, network.base_state.lanes)
