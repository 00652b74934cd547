"""Summarises a scenario or a matrix, so that the input can be checked before a long run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trafficopt.demand.readers import match_zones, read_matrix, read_zones
from trafficopt.demand.readers.clock import format_clock
from trafficopt.edits.junction_entry import serialize_junction
from trafficopt.report import write_network_map
from trafficopt.results.edit_description import format_junction_label
from trafficopt.results.junctions import find_worst_junctions, name_control
from trafficopt.scenario.loading import Scenario, compute_lanes_assumed_pct
from trafficopt.traffic.equilibrium_cache import load_static_equilibrium
from trafficopt.traffic.junction_metrics import aggregate_junctions, compute_movement_metrics
from trafficopt.traffic.routing.model import RouteModel

_MAX_PERIOD_COUNT = 24


def inspect(
    source: Scenario | str | Path | pd.DataFrame,
    *,
    zones: str | Path | None = None,
    map_file: str | Path | None = None,
    od_filter: Sequence[str] = (),
) -> dict[str, Any]:
    """Summarise a scenario, or a matrix alone.

    Parameters
    ----------
    source
        A scenario, or a matrix as a path or a DataFrame.
    zones
        For a matrix: a zone file to check its zone ids against.
    map_file
        For a scenario: the path at which to write its map as HTML.
    od_filter
        For a matrix: entries of the form "COLUMN=VALUE", which select its rows.

    Returns
    -------
    summary
        The object that `trafficopt inspect --json` prints: "demand", "notes", and for a scenario "network" and
        "worst_junctions". The latter is an estimate, which takes one static assignment of the first period.

    Raises
    ------
    InputError
        If a file is invalid, or `map_file` exists and is not a map that `inspect` wrote.
    """
    if not isinstance(source, Scenario):
        matrix = read_matrix(source if isinstance(source, pd.DataFrame) else Path(source), od_filter)
        if zones:
            match_zones(matrix, read_zones(Path(zones), matrix_zone_ids=matrix.zones))
        return {
            "demand": _summarize_demand(matrix.cells, matrix.total_trips, len(matrix.zones), matrix.source),
            "notes": [*matrix.notes],
        }
    network, trips = source.network, source.demand.trips
    summary = summarize_scenario(source) | {"worst_junctions": _estimate_worst_junctions(source.model)}
    if map_file:
        trip_end_segments = trips.access_points[np.concatenate([trips.origin, trips.destination]), 0] >> 1
        Path(map_file).parent.mkdir(parents=True, exist_ok=True)
        write_network_map(
            network,
            Path(map_file),
            format_summary_rows(summary),
            np.bincount(trip_end_segments, minlength=len(network.segments)).astype(float),
        )
        summary["map"] = str(map_file)
    return summary


def summarize_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return the "network", "demand" and "notes" of `inspect`, which need no assignment."""
    network, demand, trips = scenario.network, scenario.demand, scenario.demand.trips
    is_open = network.base_state.lanes > 0
    windows = np.vstack([trips.window_s, *([vehicle.depart_s] * 2 for vehicle in trips.fixed_vehicles)])
    cells = pd.DataFrame({"begin_s": windows[:, 0], "end_s": windows[:, 1], "trips": 1})
    return {
        "network": {
            "name": network.name,
            "edges": int(is_open.sum()),
            "junctions": len(network.junctions),
            "signals": len(network.sumo.programs) if network.sumo else int(network.base_state.has_signal.sum()),
            "length_km": round(float(sum(line.length for line in network.lines)) / 1000, 1),
            "lanes_assumed_pct": round(compute_lanes_assumed_pct(network), 1),
            "bus_routes": len(network.features.bus_routes),
            "drives_on": "left" if network.drives_on_left else "right",
            "country": network.country,
            "date": network.date,
            "credit": network.credit,
        },
        "demand": _summarize_demand(cells, demand.total_trips, demand.zone_count, demand.source)
        | {"peak_hour_trips": trips.peak_hour_count},
        "notes": [*scenario.notes],
    }


def format_summary_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the result of `inspect` as (label, text) rows."""
    rows, demand = [], summary["demand"]
    if network := summary.get("network"):
        rows += [
            ("Streets", f"{network['name']}: {network['length_km']:,} km, driving on the {network['drives_on']}"),
            ("Country", network["country"] or "unknown"),
            ("Size", f"{network['edges']:,} edges, {network['junctions']:,} junctions, {network['signals']:,} signals"),
            ("Lanes assumed", f"{network['lanes_assumed_pct']}% of edges"),
            ("Bus routes", f"{network['bus_routes']:,}"),
        ]
    rows += [("Demand", demand["source"]), ("Trips", f"{round(demand['trips'], 2):,.10g}")]
    rows += [("Zones", f"{demand['zones']:,}")] * bool(demand["zones"])
    return rows + [
        (f"{format_clock(period['begin_s'])}-{format_clock(period['end_s'])}", f"{period['trips']:,.0f} trips")
        for period in demand["periods"]
    ]


def format_worst_junctions(summary: dict[str, Any]) -> list[str]:
    """Return the "worst_junctions" of the result of `inspect` as the lines of a table. Empty if there are none."""
    if not (junctions := summary.get("worst_junctions")):
        return []
    return [
        "Worst junctions by total delay: an estimate of the uncorrected route model, not simulated",
        "Delay h/h   Veh/h  Delay s  Queue  Saturation  LOS  Control     Junction",
        *(
            "{delay_h_per_h:9,.1f}{flow_per_h:8,.0f}{delay_s:9,.1f}{queue95_veh:7,.0f}{saturation:12.2f}  {los:5}"
            "{control:12}{name}".format_map(junction)
            for junction in junctions
        ),
        "",
    ]


def _estimate_worst_junctions(model: RouteModel) -> list[dict[str, Any]]:
    network, state = model.network, model.network.base_state
    table = aggregate_junctions(state, compute_movement_metrics(model, [load_static_equilibrium(model)]))
    table = table.loc[find_worst_junctions(table["flow_per_h"], table["delay_s"])]
    table = table.assign(delay_h_per_h=table["flow_per_h"] * table["delay_s"] / 3600).round(3)
    return [
        {
            "name": format_junction_label(network, junction),
            "locator": serialize_junction(network, junction),
            "control": name_control(state, junction),
            "basis": "estimate",
            **metrics,
        }
        for junction, metrics in zip(table.index, table.to_dict("records"), strict=True)
    ]


def _summarize_demand(cells: pd.DataFrame, total_trips: float, zone_count: int, source: str) -> dict[str, Any]:
    timed_cells = cells.dropna(subset=["begin_s", "end_s"])
    periods = timed_cells.groupby(["begin_s", "end_s"], as_index=False)["trips"].sum()
    if len(periods) > _MAX_PERIOD_COUNT:  # individual departure times are aggregated by hour
        hour = periods["begin_s"] // 3600 * 3600
        periods = periods.assign(begin_s=hour, end_s=hour + 3600).groupby(["begin_s", "end_s"], as_index=False).sum()
    return {
        "source": source,
        "trips": total_trips,
        "zones": zone_count,
        "begin_s": float(timed_cells["begin_s"].min()) if len(timed_cells) else None,
        "end_s": float(timed_cells["end_s"].max()) if len(timed_cells) else None,
        "periods": periods.to_dict("records"),
    }
