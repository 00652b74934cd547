"""A result as pandas and GeoPandas frames. The columns are those of the exported files."""

import pandas as pd
from geopandas import GeoDataFrame

from trafficopt.core.errors import InputError
from trafficopt.report.gis_layers import build_edit_table, build_street_table, georeference_table
from trafficopt.report.junction_tables import build_junction_layers, build_junction_tables
from trafficopt.report.kpi_table import build_kpi_rows
from trafficopt.results.result import PlanResult

_JUNCTION_INDEX_COLUMNS = {
    "junctions": ["junction"],
    "approaches": ["from_edge"],
    "movements": ["from_edge", "to_edge"],
}


def build_kpi_frame(result: PlanResult) -> pd.DataFrame:
    """Return the rows of all kpis*.csv, indexed by model, period and KPI."""
    tables = build_kpi_rows(result)
    models = {"kpis.csv": result.model, "kpis-other-peak.csv": "mesoscopic", "kpis-micro.csv": "microscopic"}
    frame = pd.DataFrame({"model": models[name], **row} for name, rows in tables.items() for row in rows)
    keys = ["model", "period", "kpi"]
    return frame.drop(columns="network").drop_duplicates(keys).set_index(keys).sort_index()


def build_edit_frame(result: PlanResult) -> GeoDataFrame:
    """Return the layer `edits`, indexed by the edit's number."""
    return georeference_table(result.network, build_edit_table(result)).set_index("number")


def build_link_frame(result: PlanResult) -> GeoDataFrame:
    """Return the layer `streets`, indexed by edge id."""
    return georeference_table(result.network, build_street_table(result)).set_index("edge")


def build_bus_line_frame(result: PlanResult) -> pd.DataFrame:
    """Return a row for each of `result.bus_lines`, indexed by line and direction."""
    columns = ["line", "direction", "model", "journeys", "coverage_pct", "timetable_s"]
    columns += ["before_s", "after_s", "change_pct", "ci95_low_pct", "ci95_high_pct"]
    rows = [
        (
            *(line.line, line.direction, result.bus_lines_model, line.journeys, line.coverage_pct, line.timetable_s),
            *(time_s.before, time_s.after, time_s.change_pct, *time_s.ci95_pct),
        )
        for line in result.bus_lines
        for time_s in [line.journey_time_s]
    ]
    return pd.DataFrame(rows, columns=columns).astype({"timetable_s": float}).set_index(columns[:2])


def build_junction_frame(result: PlanResult, level: str) -> GeoDataFrame:
    """Return the layer `level`, indexed by its junction or edge ids. Raises `InputError` for an unknown `level`."""
    if level not in _JUNCTION_INDEX_COLUMNS:
        raise InputError(f"level is {level!r}, but must be one of: {', '.join(_JUNCTION_INDEX_COLUMNS)}.")
    if result.junctions is None:
        raise InputError("This result has no junction metrics.")
    table = build_junction_layers(result, build_junction_tables(result, result.junctions))[level]
    return georeference_table(result.network, table).set_index(_JUNCTION_INDEX_COLUMNS[level])
