"""The map layers of flow, delay and CO2: before the plan, after it, and the change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trafficopt.core.messages import Message
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.model import Network
from trafficopt.report.map_data import HIDDEN, Layer, LegendEntry
from trafficopt.report.scales import compute_class_limits, format_class_labels
from trafficopt.results.result import Flows

# Every scale varies in lightness, and the diverging one runs from blue to orange, so none needs red-green vision.
CHANGE_COLOURS = ("#08458a", "#3b86c4", "#93c4e4", "#bcc2c9", "#f7bd7c", "#e57a1f", "#9c3d00")
_FLOW_COLOURS = ("#b9c3ce", "#7cc3d6", "#2f94c0", "#2256a5", "#0b1d58")
_IMPACT_COLOURS = ("#b9c3ce", "#f2b84b", "#e2711d", "#b02a30", "#4a1042")
_DELAY_LIMITS_S = (10, 20, 40, 80)
_LEVEL_FRACTIONS = (0.02, 0.08, 0.25, 0.65)
_CHANGE_FRACTIONS = (0.08, 0.2, 0.5)
_FLOW_CHANGE_LIMITS, _MIN_FLOW_CHANGE_FRACTION = (20, 50, 200), 0.1
_FLOW_WIDTHS_PX = (0.7, 1.3, 2.0, 3.0, 4.2)
_CHANGE_WIDTHS_PX = (0.7, 1.8, 2.8, 4.0)
_MIN_LENGTH_M = 50.0  # otherwise a queue on a very short segment would set the scale of CO2


@dataclass(frozen=True, eq=False)
class _Metric:
    """Both arrays have a row for before and one for after, and a column for each edge."""

    name: str
    title: str
    levels: Floats  # shown in the Before and After layers
    limits: Sequence[float]
    colours: Sequence[str]
    totals: Floats  # their difference is shown in the Change layer
    total_unit: str
    min_change: float
    min_change_fraction: float  # of the edge's total. Route swaps between equal-cost routes cause smaller changes


def build_flow_layers(network: Network, flows: Flows, *, has_edits: bool) -> list[Layer]:
    """Return three layers for each metric, or only the baseline's if `has_edits` is false."""
    lanes, metrics = (network.initial_state.lanes, flows.network_state.lanes), _build_metrics(network, flows)
    if not has_edits:
        return [_build_level_layer((metric.name,), metric, metrics[0], 0, lanes[0]) for metric in metrics]
    level_layers = [
        _build_level_layer((arm_name, metric.name), metric, metrics[0], arm_index, lanes[arm_index])
        for arm_index, arm_name in enumerate((Message("Before"), Message("After")))
        for metric in metrics
    ]
    return level_layers + [
        _build_change_layer(
            (Message("Change"), metric.name),
            Message("{metric}: change in {unit}", metric=metric.name, unit=metric.total_unit),
            metric.totals,
            _compute_limits(np.abs(metric.totals[1] - metric.totals[0]), _CHANGE_FRACTIONS, metric.min_change),
            metric.min_change_fraction,
            lanes,
        )
        for metric in metrics
    ]


def build_flow_change_layer(per_hour: tuple[Floats, Floats], lanes: tuple[Ints, Ints]) -> Layer:
    """Return the change in flow on a fixed scale, so that one legend serves any plan. Pairs are (before, after)."""
    buttons, title = (Message("Effect of the plan"),), Message("Estimated change in vehicles per hour")
    return _build_change_layer(
        buttons, title, np.array(per_hour), _FLOW_CHANGE_LIMITS, _MIN_FLOW_CHANGE_FRACTION, lanes
    )


def build_tooltip_metrics(network: Network, flows: Flows, *, has_edits: bool) -> dict[str, Sequence[Floats | Ints]]:
    """Return the edge arrays for a street's tooltip by label: before, and also after if `has_edits`."""
    pairs: dict[str, Sequence[Floats | Ints]] = {
        Message("Lanes"): (network.initial_state.lanes, flows.network_state.lanes),
        Message("Flow, vehicles/h"): [values.round() for values in flows.per_hour],
        Message("Delay, s/vehicle"): [values.round() for values in flows.delay_s],
        Message("CO₂, kg/h"): [values.round(1) for values in flows.co2_kg or ()],
    }
    return {label: pair[: 1 + has_edits] for label, pair in pairs.items() if pair}


def _build_metrics(network: Network, flows: Flows) -> list[_Metric]:
    per_hour, delay_s = np.nan_to_num(flows.per_hour), np.nan_to_num(flows.delay_s)
    metrics = [
        _Metric(
            name=Message("Flow"),
            title=Message("Flow, vehicles per hour in each direction"),
            levels=per_hour,
            limits=_compute_limits(per_hour, _LEVEL_FRACTIONS, min_limit=1),
            colours=_FLOW_COLOURS,
            totals=per_hour,
            total_unit=Message("vehicles per hour"),
            min_change=20,
            min_change_fraction=_MIN_FLOW_CHANGE_FRACTION,
        ),
        _Metric(
            name=Message("Delay"),
            title=Message("Delay, seconds per vehicle on each segment"),
            levels=delay_s,
            limits=_DELAY_LIMITS_S,
            colours=_IMPACT_COLOURS,
            # A change per vehicle would hide congestion in a newly opened direction, and magnify it on an empty street.
            totals=per_hour * delay_s / 3600,
            total_unit=Message("vehicle-hours per hour on each segment"),
            min_change=0.2,
            min_change_fraction=0.25,
        ),
    ]
    if flows.co2_kg:
        per_km = 1000 * np.nan_to_num(flows.co2_kg) / network.length_m.clip(_MIN_LENGTH_M)
        unit, limits = (
            Message("kg per hour on a km of street"),
            _compute_limits(per_km, _LEVEL_FRACTIONS, min_limit=0.1),
        )
        metrics.append(
            _Metric("CO₂", Message("CO₂, {unit}", unit=unit), per_km, limits, _IMPACT_COLOURS, per_km, unit, 2, 0.1)
        )
    return metrics


def _compute_limits(values: Floats, fractions: Sequence[float], min_limit: float) -> list[float]:
    """Scale to a high percentile, not the maximum, so that a few congested edges do not put the rest in one class."""
    max_value = float(np.percentile(values[values > 0], 99.5, method="higher")) if (values > 0).any() else 0.0
    return compute_class_limits(max_value, fractions, min_limit)


def _build_level_layer(buttons: tuple[str, ...], metric: _Metric, flow: _Metric, arm_index: int, lanes: Ints) -> Layer:
    """Return a layer whose colour shows `metric` and whose width shows `flow`."""
    legend_widths_px = _FLOW_WIDTHS_PX if metric is flow else (4,) * len(metric.colours)
    width_legend = [
        LegendEntry(label, "#6b7785", width_px)
        for label, width_px in zip(format_class_labels(flow.limits), _FLOW_WIDTHS_PX, strict=True)
    ]
    return Layer(
        buttons=buttons,
        title=metric.title,
        colour_legend=list(
            map(LegendEntry, format_class_labels(metric.limits), metric.colours, legend_widths_px, strict=True)
        ),
        colour_classes=np.where(lanes > 0, np.digitize(metric.levels[arm_index], metric.limits), HIDDEN),
        widths_px=_FLOW_WIDTHS_PX,
        width_classes=np.digitize(flow.levels[arm_index], flow.limits),
        lanes=lanes,
        is_directional=True,
        width_title=flow.title,
        width_legend=() if metric is flow else width_legend,
    )


def _build_change_layer(
    buttons: tuple[str, ...],
    title: str,
    totals: Floats,
    limits: Sequence[float],
    min_change_fraction: float,
    lanes: tuple[Ints, Ints],
) -> Layer:
    change = totals[1] - totals[0]
    magnitude = np.digitize(np.abs(change), limits) * (np.abs(change) >= min_change_fraction * totals.max(axis=0))
    lowest_range, *ranges = format_class_labels(limits)
    neutral_label = Message(
        "{lowest_range}, or under {min_change_fraction:.0%}",
        lowest_range=lowest_range,
        min_change_fraction=min_change_fraction,
    )
    labels = [
        *(Message("down {text}", text=text) for text in ranges[::-1]),
        neutral_label,
        *(Message("up {text}", text=text) for text in ranges),
    ]
    return Layer(
        buttons=buttons,
        title=title,
        colour_legend=list(
            map(LegendEntry, labels, CHANGE_COLOURS, (*_CHANGE_WIDTHS_PX[:0:-1], *_CHANGE_WIDTHS_PX), strict=True)
        ),
        colour_classes=np.where(lanes[0] + lanes[1] > 0, len(limits) + np.sign(change).astype(int) * magnitude, HIDDEN),
        widths_px=_CHANGE_WIDTHS_PX,
        width_classes=magnitude,
        lanes=lanes[1],
        is_directional=True,
    )
