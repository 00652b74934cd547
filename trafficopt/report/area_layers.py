"""The map layers of areas: the change by origin zone, and the microscopically simulated subareas."""

import math
from collections.abc import Sequence

import numpy as np

from trafficopt.core.messages import Message, translate
from trafficopt.network.arrays import Flags, Ints
from trafficopt.network.model import RANK, Network
from trafficopt.report.flow_layers import CHANGE_COLOURS
from trafficopt.report.formatting import format_change_pct, format_interval
from trafficopt.report.map_data import Layer, LegendEntry, PointMarker
from trafficopt.report.scales import compute_class_limits, format_class_labels
from trafficopt.results.effects import ZoneChange
from trafficopt.results.micro_check import MicroCheck

_BACKGROUND_COLOUR = "#c9cfd6"
_MIN_RADIUS_PX, _MAX_RADIUS_PX = 3.0, 15.0


def build_zone_layer(network: Network, lanes: Ints, zones: Sequence[ZoneChange]) -> Layer:
    """Return a layer with a circle for each zone, coloured only if its confidence interval excludes zero."""
    changes = [zone.travel_time_h for zone in zones]
    signs = [change.is_deterioration - change.is_improvement for change in changes]
    magnitudes = [abs(change.change_pct) for change, sign in zip(changes, signs, strict=True) if sign]
    limits = compute_class_limits(float(np.percentile(magnitudes, 90)) if magnitudes else 0, (0.3, 0.8), min_limit=0.1)
    ranges = format_class_labels(limits, "%")
    labels = [
        *(Message("quicker, {text}", text=text) for text in ranges[::-1]),
        Message("no clear change"),
        *(Message("slower, {text}", text=text) for text in ranges),
    ]
    colours = (*CHANGE_COLOURS[:3], "#ffffff", *CHANGE_COLOURS[4:])
    max_trip_count = max(zone.trips for zone in zones)
    markers = [
        PointMarker(
            xy=zone.xy,
            radius_px=round(max(_MAX_RADIUS_PX * math.sqrt(zone.trips / max_trip_count), _MIN_RADIUS_PX), 1),
            colour=colours[len(ranges) + sign * (1 + int(np.digitize(abs(change.change_pct), limits)))],
            sign=sign,
            name=translate(zone.name),
            text=f"{translate(Message('{count:,} trip', '{count:,} trips', count=zone.trips))}: "
            f"{format_change_pct(change.change_pct)} ({format_interval(change.ci95_pct)})",
        )
        for zone, change, sign in zip(zones, changes, signs, strict=True)
    ]
    return Layer(
        buttons=(Message("Zones"),),
        title="",
        colour_legend=[LegendEntry("", _BACKGROUND_COLOUR)],
        colour_classes=np.zeros_like(lanes),
        widths_px=(0.7, 1.6),
        width_classes=network.rank >= RANK["secondary"],
        lanes=lanes,
        width_title=Message("Travel time of the trips that start in each zone; a larger circle has more trips"),
        width_legend=[LegendEntry(label, colour, shape="dot") for label, colour in zip(labels, colours, strict=True)],
        markers=sorted(markers, key=lambda marker: -marker.radius_px),
    )


def find_microscopic_edges(network: Network, micro: MicroCheck) -> Flags:
    """Flag the edges in the subareas, and those across the cordon, on which trips enter and leave."""
    return micro.is_microscopic[network.source] | micro.is_microscopic[network.target]


def build_micro_layer(network: Network, lanes: Ints, micro: MicroCheck) -> Layer:
    """Return a layer that highlights the microscopically simulated streets."""
    classes = find_microscopic_edges(network, micro).astype(int)
    legend = [
        LegendEntry(Message("Mesoscopic"), _BACKGROUND_COLOUR, 2),
        LegendEntry(Message("Simulated microscopically"), "#00676f", 3),
    ]
    return Layer((Message("Microscopic area"),), Message("Streets"), legend, classes, (0.8, 1.6), classes, lanes)
