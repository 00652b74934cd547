"""Renders the map of the baseline's congestion, for the service's what-if page."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.model import Network
from trafficopt.report.flow_layers import build_flow_change_layer, build_flow_layers, build_tooltip_metrics
from trafficopt.report.map_data import Layer, LegendEntry, PointMarker, build_map_context
from trafficopt.report.map_projection import MapProjection
from trafficopt.report.network_layers import (
    BACKGROUND_COLOUR,
    build_bus_layers,
    build_junction_layers,
    list_bus_attributes,
)
from trafficopt.report.page import render_page
from trafficopt.results.result import Flows

_LARGE_NETWORK_SEGMENT_COUNT = 500
_EDITABLE_COLOUR = "#0072b2"


def render_what_if_map(
    network: Network, per_hour: Floats, delay_s: Floats, junctions: pd.DataFrame, approaches: pd.DataFrame
) -> str:
    """Return the figure and its data as HTML, without styles or scripts. The tables are as in `build_junction_layers`.

    The page fills the last two layers from the estimate of a plan.
    """
    state, projection = network.base_state, MapProjection(network)
    flows = Flows(state, (per_hour, per_hour), (delay_s, delay_s))
    flow, delay = build_flow_layers(network, flows, has_edits=False)
    layers = [
        replace(delay, buttons=("Congestion",)),
        flow,
        *build_junction_layers(state, junctions, approaches),
        *build_bus_layers(network, state.lanes),
        build_editable_layer(network, np.zeros(len(network.segments), bool), []),
        build_flow_change_layer(flows.per_hour, (state.lanes, state.lanes)),
    ]
    metrics = build_tooltip_metrics(network, flows, has_edits=False)
    context = build_map_context(network, layers, metrics, list_bus_attributes(network))
    indices = np.flatnonzero((np.diff(network.movements.first_leaving) > 2) | state.has_signal)
    positions = projection.project(network.junction_xy[indices]).round()
    context["map"]["junctions"] = np.column_stack([positions, indices]).astype(int).tolist()
    if len(network.segments) >= _LARGE_NETWORK_SEGMENT_COUNT:
        corners = np.reshape(compute_congested_bounds(network, per_hour * delay_s), (2, 2))
        context["map"]["opening"] = projection.project(corners).ravel().round().tolist()
    return render_page("map/fragment.html", **context, editable=True)


def build_editable_layer(network: Network, is_editable: Flags, junctions: Sequence[int]) -> Layer:
    """Return the layer of the segments with `is_editable`, and of the `junctions` that allow an edit."""
    classes = is_editable.repeat(2).astype(int)
    legend = [
        LegendEntry("None", BACKGROUND_COLOUR, 2),
        LegendEntry("Lanes or direction", _EDITABLE_COLOUR, 3),
        LegendEntry("Junction", _EDITABLE_COLOUR, shape="dot"),
    ]
    markers = [PointMarker(tuple(network.junction_xy[index]), 4, _EDITABLE_COLOUR, 0, "", "") for index in junctions]
    title = "Where the rules allow an edit, before the check of diverted traffic"
    return Layer(("Editable",), title, legend, classes, (0.8, 2.4), classes, network.base_state.lanes, markers=markers)


def compute_congested_bounds(network: Network, total_delay: Floats) -> list[float]:
    """Return left, bottom, right and top of the edges with most `total_delay`. Much of a city's extent is rural."""
    segment_delay = total_delay[::2] + total_delay[1::2]
    worst_segments = np.argsort(segment_delay)[-max(len(segment_delay) // 20, 1) :]
    return np.percentile(network.midpoints[worst_segments], [6, 94], axis=0).ravel().round().tolist()
