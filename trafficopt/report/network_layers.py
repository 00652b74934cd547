"""The map layers of the junctions' level of service, the queues and the bus lines."""

from collections import defaultdict

import numpy as np
import pandas as pd

from trafficopt.core.messages import Message
from trafficopt.network.arrays import Ints
from trafficopt.network.model import RANK, Network
from trafficopt.network.state import NetworkState
from trafficopt.report.map_data import HIDDEN, Layer, LegendEntry, PointMarker
from trafficopt.report.scales import format_class_labels
from trafficopt.results.edit_description import format_junction_label

BACKGROUND_COLOUR = "#c9cfd6"
MAX_JUNCTION_MARKER_COUNT = 1500
_LEVEL_COLOURS = dict(zip("ABCDEF", ("#ffffff", "#dfe8f0", "#f7dd8a", "#f0a640", "#c2402a", "#4a1042"), strict=True))
_QUEUE_LIMITS = (2, 5, 10, 20)
_QUEUE_COLOURS = (BACKGROUND_COLOUR, "#f2b84b", "#e2711d", "#b02a30", "#4a1042")
_QUEUE_WIDTHS_PX = (0.8, 1.8, 2.6, 3.4, 4.2)


def build_junction_layers(
    state: NetworkState, junctions: pd.DataFrame, approaches: pd.DataFrame, buttons: tuple[str, ...] = ()
) -> list[Layer]:
    """Return the layers of level of service and queues, whose buttons follow `buttons`.

    The tables are those of `aggregate_junctions` and `aggregate_approaches` for `state`.
    """
    return [
        _build_level_of_service_layer(state, junctions, (*buttons, Message("Level of service"))),
        _build_queue_layer(state, approaches, (*buttons, Message("Queues"))),
    ]


def build_bus_layers(network: Network, lanes: Ints) -> list[Layer]:
    """Return the layer of the directions that buses use, or no layer if `network` has no bus route."""
    classes = np.array([segment.street.bus_route for segment in network.segments], dtype=int).ravel()
    classes[[edge for edges in network.features.bus_routes.values() for edge in edges]] = 1
    if not classes.any():
        return []
    legend = [LegendEntry(Message("No bus line"), BACKGROUND_COLOUR, 2), LegendEntry(Message("Bus line"), "#00676f", 3)]
    colour_classes = np.where((lanes > 0) | (classes > 0), classes, HIDDEN)
    title = Message("Bus lines, in each direction")
    return [
        Layer((Message("Bus lines"),), title, legend, colour_classes, (0.8, 2.4), classes, lanes, is_directional=True)
    ]


def list_bus_attributes(network: Network) -> dict[str, list[str]]:
    """Return the names of each segment's bus lines, as a tooltip attribute. Empty if no line has a name."""
    names: dict[int, dict[str, None]] = defaultdict(dict)
    for name, edges in network.features.bus_routes.items():
        for edge in edges:
            names[edge >> 1][name] = None
    return (
        {Message("Bus lines"): [", ".join(names[segment]) for segment in range(len(network.segments))]} if names else {}
    )


def _build_level_of_service_layer(state: NetworkState, junctions: pd.DataFrame, buttons: tuple[str, ...]) -> Layer:
    network, title = state.network, Message("Level of service of each junction, from A (least delay) to F")
    if len(junctions) > MAX_JUNCTION_MARKER_COUNT:
        total_delay_s = junctions["flow_per_h"] * junctions["delay_s"]
        junctions = junctions.loc[total_delay_s.nlargest(MAX_JUNCTION_MARKER_COUNT).index]
        title = Message(
            "Level of service of the {total:,} junctions with most delay, from A to F", total=len(junctions)
        )
    markers = [
        PointMarker(
            xy=tuple(network.junction_xy[junction]),
            radius_px=6 + 0.8 * list(_LEVEL_COLOURS).index(row["los"]),
            colour=_LEVEL_COLOURS[row["los"]],
            sign=0,
            name=format_junction_label(network, junction),
            text=Message("Level {los}: {delay_s:,.0f} s per vehicle, {flow_per_h:,.0f} vehicles per hour", **row),
            letter=row["los"],
        )
        for junction, row in junctions.sort_values("los").to_dict("index").items()
    ]
    return Layer(
        buttons=buttons,
        title="",
        colour_legend=[LegendEntry("", BACKGROUND_COLOUR)],
        colour_classes=np.zeros_like(state.lanes),
        widths_px=(0.8, 1.6),
        width_classes=network.rank >= RANK["secondary"],
        lanes=state.lanes,
        width_title=title,
        width_legend=[LegendEntry(level, colour, shape="dot") for level, colour in _LEVEL_COLOURS.items()],
        markers=markers,
    )


def _build_queue_layer(state: NetworkState, approaches: pd.DataFrame, buttons: tuple[str, ...]) -> Layer:
    classes = np.zeros_like(state.lanes)
    classes[approaches.index.to_numpy(int)] = np.digitize(approaches["queue95_veh"].to_numpy(float), _QUEUE_LIMITS)
    legend = list(map(LegendEntry, format_class_labels(_QUEUE_LIMITS), _QUEUE_COLOURS, _QUEUE_WIDTHS_PX, strict=True))
    title = Message("Queue on each approach: 95th percentile, in vehicles per lane")
    colour_classes = np.where(state.lanes > 0, classes, HIDDEN)
    return Layer(buttons, title, legend, colour_classes, _QUEUE_WIDTHS_PX, classes, state.lanes, is_directional=True)
