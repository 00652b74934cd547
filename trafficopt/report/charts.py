"""Computes the coordinates of the report's charts. The templates draw them as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trafficopt.report.checks import select_headline
from trafficopt.report.formatting import format_number, format_tick_pct
from trafficopt.report.scales import compute_ticks
from trafficopt.results.result import PlanResult, SearchStatistics


@dataclass(frozen=True)
class Chart:
    """Coordinates are percentages of the plot area, from its left and from its top."""

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[tuple[float, float, bool]]  # x, y, and whether the marker is filled
    line: list[tuple[float, float]]
    error_bar: list[tuple[float, float]]  # the lower bound, the mean and the upper bound, or empty
    point_labels: Sequence[str] = ()  # by point, or empty


def build_gain_chart(result: PlanResult) -> Chart | None:
    """Plot the cumulative estimated change by edit count, with SUMO's measurement of the whole plan."""
    points = [
        (edit_count, edit.so_far_pct, True)
        for edit_count, edit in enumerate(result.edits, 1)
        if edit.so_far_pct is not None
    ]
    change = select_headline(result)[0].travel_time
    error_bar = [(len(result.edits), pct) for pct in (change.ci95_pct[0], change.change_pct, change.ci95_pct[1])]
    return build_chart(points, [(0, 0.0), *((x, y) for x, y, _ in points)], error_bar) if points else None


def build_cost_chart(result: PlanResult) -> Chart | None:
    """Plot the cumulative change against the cumulative cost, with the edits by descending saving per euro.

    An edit's change is its marginal estimate. Returns None if an edit has no finite estimate.
    """
    changes_pct = np.array([edit.estimate_pct for edit in result.edits], dtype=float)
    if not len(changes_pct) or not np.isfinite(changes_pct).all():
        return None
    costs_eur = np.array(result.rule_check.costs_eur)
    order = np.argsort(changes_pct / costs_eur.clip(1), kind="stable")
    totals = list(zip(costs_eur[order].cumsum().tolist(), changes_pct[order].cumsum().tolist(), strict=True))
    chart = build_chart([(x, y, True) for x, y in totals], [(0, 0.0), *totals])
    return replace(chart, point_labels=[str(index + 1) for index in order])


def build_evaluation_chart(search: SearchStatistics) -> Chart | None:
    """Plot the objective's change for each plan that SUMO evaluated, and the best one so far as a step line."""
    if not search.evaluations:
        return None
    steps, points = (
        [(0.0, 0.0)],
        [(run_count, -gain, is_accepted) for run_count, gain, is_accepted in search.evaluations],
    )
    for run_count, change_pct, is_accepted in points:
        if is_accepted:
            steps += [(run_count, steps[-1][1]), (run_count, change_pct)]
    return build_chart(points, [*steps, (points[-1][0], steps[-1][1])])


def build_series_chart(values: Sequence[float], window_size: int) -> Chart | None:
    """Plot `values` against their 1-based index, with the moving average of the last `window_size` that are not NaN."""
    series = np.ma.masked_invalid(np.array(values, dtype=float))
    windows = (series[max(stop - window_size, 0) : stop] for stop in range(1, len(series) + 1))
    means = [(x, float(window.mean())) for x, window in enumerate(windows, 1) if window.count()]
    return build_chart([(x, y, False) for x, y in enumerate(values, 1)], means) if values else None


def build_chart(
    points: Sequence[tuple[float, float, bool]],
    line: Sequence[tuple[float, float]],
    error_bar: Sequence[tuple[float, float]] = (),
) -> Chart:
    """Scale data coordinates, with y in percent, to a plot area that covers the origin. Non-finite y is omitted."""
    markers = [*((x, y) for x, y, _ in points), *error_bar]
    y_values = [0.0, *(y for _, y in markers if np.isfinite(y))]
    x_ticks, y_ticks = compute_ticks(0, max(3, *(x for x, _ in markers))), compute_ticks(min(y_values), max(y_values))

    def scale_point(x: float, y: float) -> tuple[float, float]:
        return round(100 * x / x_ticks[-1], 2), round(100 * (y_ticks[-1] - y) / (y_ticks[-1] - y_ticks[0]), 2)

    return Chart(
        x_ticks=[(scale_point(x, 0)[0], format_number(x)) for x in x_ticks],
        y_ticks=[(scale_point(0, y)[1], format_tick_pct(y)) for y in y_ticks],
        points=[(*scale_point(x, y), is_filled) for x, y, is_filled in points if np.isfinite(y)],
        line=[scale_point(x, y) for x, y in line if np.isfinite(y)],
        error_bar=[scale_point(x, y) for x, y in error_bar],
    )
