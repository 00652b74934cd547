"""The result that `optimize` and `evaluate` return."""

import networkx as nx
import pandas as pd
from geopandas import GeoDataFrame

from trafficopt.report import frames
from trafficopt.report.osmnx_graph import build_osmnx_graph
from trafficopt.report.run_report import render_notebook_html
from trafficopt.results.result import PlanResult


class Result(PlanResult):
    """A plan with its comparisons and checks. A notebook displays it as a table and a map.

    Attributes:
        status: "recommended", "screened", "rejected" or "no_gain".
        verdict: The conclusion as text.
        micro_verdict: The result of the microscopic confirmation as text.
        edits: The plan. Each edit has a `sentence`, and its `entry` of plan.json. `optimize` leaves it empty unless
            the gain is significant.
        comparison: The plan against the baseline. `comparison.kpis` maps "travel_time_h", "delay_h", "fuel_l" and
            "co2_kg" to their `before`, `after`, `change_pct` and `ci95_pct`.
        junctions: DataFrames `movements`, `approaches` and `junctions` of the metrics in junctions.csv.
        bus_lines: Each direction of each bus line, with its `journey_time_s` in `bus_lines_model`.
        folder: The run directory, or None if none was written.
    """

    def to_kpi_frame(self) -> pd.DataFrame:
        """Return `before`, `after`, `change_pct` and its 95% interval, indexed by `model`, `period` and `kpi`."""
        return frames.build_kpi_frame(self)

    def to_edit_frame(self) -> GeoDataFrame:
        """Return each edit's description, measurement, estimates, cost and geometry, indexed by its `number`."""
        return frames.build_edit_frame(self)

    def to_link_frame(self) -> GeoDataFrame:
        """Return the lanes, flow, delay and CO2 of each street direction before and after, indexed by `edge`."""
        return frames.build_link_frame(self)

    def to_junction_frame(self, level: str = "junctions") -> GeoDataFrame:
        """Return the flow, delay, queue, saturation and level of service before and after.

        `level` is "junctions", "approaches" or "movements". Raises `InputError` for any other.
        """
        return frames.build_junction_frame(self, level)

    def to_bus_line_frame(self) -> pd.DataFrame:
        """Return each bus line's journey time in seconds before and after, indexed by `line` and `direction`."""
        return frames.build_bus_line_frame(self)

    def to_osmnx_graph(self, *, edited: bool = True) -> nx.MultiDiGraph:
        """Return the network with the plan as an OSMnx graph, or without the plan if `edited` is false."""
        return build_osmnx_graph(self.flows.network_state if edited else self.network.initial_state)

    def _repr_html_(self) -> str:
        return render_notebook_html(self)
