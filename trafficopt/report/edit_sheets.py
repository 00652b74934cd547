"""The report's sheet for each edit: its diagrams, and the traffic at its site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trafficopt.report.edit_summaries import EditSummary
from trafficopt.report.junction_diagram import JunctionDiagram, build_junction_diagram
from trafficopt.report.street_diagram import StreetDiagram, build_street_diagrams
from trafficopt.report.timing_diagram import TimingDiagram, build_timing_diagrams
from trafficopt.results.result import PlanResult


@dataclass(frozen=True)
class SiteTraffic:
    """Mesoscopic SUMO's means on an edited street or at an edited junction, before and after the whole plan."""

    flow_per_h: tuple[float, float]
    delay_s: tuple[float, float]  # per vehicle, on the whole street or on the junction's approaches; NaN without flow


@dataclass(frozen=True)
class EditSheet:
    summary: EditSummary
    street_diagrams: Sequence[StreetDiagram]
    junction_diagrams: Sequence[JunctionDiagram]
    timing_diagrams: Sequence[TimingDiagram]
    traffic: SiteTraffic | None


def build_edit_sheets(result: PlanResult, summaries: Sequence[EditSummary]) -> list[EditSheet]:
    """Return a sheet for each of `summaries`. Its diagrams compare the states before and after that edit."""
    after, sheets = result.network.initial_state, []
    for summary in summaries:
        before, location = after, summary.edit.location
        after = before.apply(summary.edit.edit.apply(before))
        junctions = location.junctions if after.diff(before).arrays != {"signal_timing"} else ()
        sheets.append(
            EditSheet(
                summary,
                [] if location.junctions else build_street_diagrams(before, after, location.edges),
                [build_junction_diagram(before, after, junction) for junction in junctions],
                build_timing_diagrams(before, after, location.junctions),
                _measure_junctions(result, location.junctions)
                if location.junctions
                else _measure_street(result, location.edges),
            )
        )
    return sheets


def _measure_street(result: PlanResult, edges: Sequence[int]) -> SiteTraffic:
    """The flow is that of both directions, averaged over the street's length."""
    sides = np.unique([side for edge in edges for side in (edge, edge ^ 1)])
    per_hour, delay_s = (np.nan_to_num(pair)[:, sides] for pair in (result.flows.per_hour, result.flows.delay_s))
    return _build_site_traffic(2 * np.average(per_hour, 1, result.network.length_m[sides]), (per_hour * delay_s).sum(1))


def _measure_junctions(result: PlanResult, junctions: Sequence[int]) -> SiteTraffic | None:
    if not result.junctions:
        return None
    table = result.junctions.junctions.reindex(list(junctions)).fillna(0)
    per_hour, delay_s = (table[[f"{name}_before", f"{name}_after"]].to_numpy() for name in ("flow_per_h", "delay_s"))
    return _build_site_traffic(per_hour.sum(0), (per_hour * delay_s).sum(0))


def _build_site_traffic(per_hour: np.ndarray, total_delay_s: np.ndarray) -> SiteTraffic:
    delay_s = total_delay_s / np.where(per_hour > 0, per_hour, np.nan)
    return SiteTraffic(tuple(per_hour.tolist()), tuple(delay_s.tolist()))
