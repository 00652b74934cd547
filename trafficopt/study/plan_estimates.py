"""The route model's estimates of a plan, for what-if queries."""

from dataclasses import dataclass

import numpy as np

from trafficopt.edits import Plan, apply_plan
from trafficopt.network.arrays import Floats, Ints
from trafficopt.results.result import DescribedEdit
from trafficopt.rules import Check
from trafficopt.search.pruning import assign_plan
from trafficopt.traffic.routing.model import Assignment, RouteModel

_SUMO_MODEL_REASON = (
    "A SUMO model has its own routes, signal programs and junction geometry, which the route model only approximates. "
    "Its estimates have had the wrong sign on such models."
)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The route model's estimate of a plan in the first period.

    The changes are None if a trip has no route, or if there is a `withheld_reason`.
    """

    edits: tuple[DescribedEdit, ...]
    check: Check
    lanes: Ints
    per_hour: Floats
    travel_time_pct: float | None
    distance_pct: float | None
    withheld_reason: str | None = None


class PlanEstimator:
    """Compares plans with the assignment `base`, which must have converged."""

    def __init__(self, model: RouteModel, base: Assignment) -> None:
        self._model, self._base = model, base
        self.withheld_reason = _SUMO_MODEL_REASON if model.network.sumo else None

    def estimate_plan(self, described_edits: tuple[DescribedEdit, ...], check: Check) -> Estimate:
        edits, model, base = tuple(edit.edit for edit in described_edits), self._model, self._base
        assignment = None if self.withheld_reason else self._assign_plan(edits)
        return Estimate(
            edits=described_edits,
            check=check,
            lanes=apply_plan(model.network, edits).lanes,
            per_hour=compute_flows(model, assignment or base),
            travel_time_pct=100 * (assignment.total_s / base.total_s - 1) if assignment else None,
            distance_pct=(
                100 * (model.compute_distance_m(assignment) / model.compute_distance_m(base) - 1)
                if assignment
                else None
            ),
            withheld_reason=self.withheld_reason,
        )

    def estimate_contributions(self, edits: Plan) -> list[float | None]:
        """Return, for each edit, the change in travel time (%) that it adds to the others, or None."""
        if self.withheld_reason or not (with_plan := self._assign_plan(edits)):
            return [None] * len(edits)
        assignments = (self._assign_plan(edits[:index] + edits[index + 1 :]) for index in range(len(edits)))
        return [
            100 * (with_plan.total_s - other.total_s) / self._base.total_s if other else None for other in assignments
        ]

    def _assign_plan(self, edits: Plan) -> Assignment | None:
        return assign_plan(self._model, self._base, edits) if edits else self._base


def compute_flows(model: RouteModel, assignment: Assignment) -> Floats:
    """Return the vehicles per hour on each edge."""
    return model.get_edge_counts(assignment) / model.trips.duration_h


def compute_edge_delays(model: RouteModel, assignment: Assignment) -> Floats:
    """Return the delay (s/veh) on each edge and at its downstream junction, relative to the speed limit."""
    graph, network, edge_counts = model.graph, model.network, model.get_edge_counts(assignment)
    turns = np.flatnonzero(assignment.vehicle_count[: len(graph.tail)])
    turn_s = np.bincount(graph.tail[turns], assignment.vehicle_count[turns] * assignment.cost[turns], graph.edge_count)
    edge_delay_s = assignment.cost[len(graph.head) :] - network.length_m / network.base_state.speed_mps
    return np.where(edge_counts > 0, edge_delay_s + turn_s / edge_counts.clip(1), 0).clip(0)
