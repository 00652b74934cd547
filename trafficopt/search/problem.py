"""The optimization problem and the reward function that all search methods share."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from trafficopt.core.offloading import create_executor
from trafficopt.edits import Plan, apply_plan
from trafficopt.network.arrays import Floats
from trafficopt.rules import Check, EdgeFlows, RuleEngine, Settings, Violation
from trafficopt.traffic.equilibrium_cache import load_static_equilibrium
from trafficopt.traffic.objective import DEFAULT_OBJECTIVE, Objective
from trafficopt.traffic.routing.model import Assignment, RouteModel

MIN_GAIN_PCT = 0.03  # a smaller gain does not justify the signs of an edit
_CHECK_CACHE_SIZE = 64


@dataclass(frozen=True, eq=False)
class SearchProblem:
    """The route models and the rules of a scenario."""

    model: RouteModel
    rule_engine: RuleEngine
    settings: Settings
    other_peak_model: RouteModel | None = None  # an edit applies all day, so it must not harm the other peak
    objective: Objective = DEFAULT_OBJECTIVE
    estimates_bus_delay: bool = False  # if so, `check_plan` applies the rule `bus_delay` to the route model's times
    _rule_lock: threading.Lock = field(default_factory=threading.Lock, repr=False)  # the engine is not thread-safe

    @property
    def models(self) -> list[RouteModel]:
        return [self.model, self.other_peak_model] if self.other_peak_model else [self.model]

    @cached_property
    def check_plan(self) -> Callable[[Plan], Check]:
        """Checks every rule. Diverted traffic comes from the uncorrected route model, so it depends on no seed.

        It may be called concurrently, while nothing else uses `rule_engine`.
        """
        return lru_cache(_CHECK_CACHE_SIZE)(self._check_plan)

    def _check_plan(self, plan: Plan) -> Check:
        with self._rule_lock:
            if (check := self.rule_engine.check(plan)).violations:
                return check
        with create_executor() as executor:
            assignments = executor.map(reassign_plan, self.models, self.static_assignments, [plan] * len(self.models))
        with self._rule_lock:
            return self._check_diverted_traffic(plan, check, assignments)

    def _check_diverted_traffic(self, plan: Plan, check: Check, assignments: Iterable[Assignment]) -> Check:
        for model, before, after in zip(self.models, self.static_assignments, assignments, strict=True):
            if after.unroutable_count:
                trip, trips = model.find_first_unroutable_trip(after), model.trips
                end_edges = trips.access_points[[trips.origin[trip], trips.destination[trip]], 0].tolist()
                return replace(check, violations=tuple(self.rule_engine.build_no_route_violations(*end_edges)))
            if (check := self.rule_engine.check(plan, compute_edge_flows(model, before, after))).violations:
                break
            if self.estimates_bus_delay and (violations := self._check_bus_delays(check, model, before, after)):
                return replace(check, violations=violations)
        return check

    def _check_bus_delays(
        self, check: Check, model: RouteModel, before: Assignment, after: Assignment
    ) -> tuple[Violation, ...]:
        """Return the violations among the lines that count in the estimates."""
        buses = model.buses
        before_s, after_s = (buses.estimate_line_times(arm) / buses.journey_counts for arm in (before, after))
        times_s = [
            (buses.lines[index].name, before_s.item(index), after_s.item(index))
            for index in np.flatnonzero(buses.get_line_weights(self.objective.counts_persons)).tolist()
        ]
        return self.rule_engine.check_bus_delays(check, times_s).violations

    @cached_property
    def static_assignments(self) -> list[Assignment]:
        """For each of `models`, the base network's equilibrium without corrections from SUMO."""
        with create_executor() as executor:
            return list(executor.map(load_static_equilibrium, self.models))

    def compute_movement_flows(self) -> Floats:
        """Return the vehicles per hour on each movement of the base network, in the period in which it has most."""
        flows = [
            assignment.vehicle_count[: len(model.graph.tail)] / model.trips.duration_h
            for model, assignment in zip(self.models, self.static_assignments, strict=True)
        ]
        return np.array(flows, dtype=float).max(axis=0)

    @property
    def static_assignment(self) -> Assignment:
        return self.static_assignments[0]


def reassign_plan(
    model: RouteModel, assignment: Assignment, plan: Plan, rng: np.random.Generator | None = None
) -> Assignment:
    """Return the assignment under `plan`, with a warm start from `assignment`. By default `rng` has seed 0."""
    return model.reassign_with_warm_start(assignment, apply_plan(model.network, plan), rng or np.random.default_rng(0))


def compute_edge_flows(model: RouteModel, before: Assignment, after: Assignment) -> EdgeFlows:
    """Return the flows of two assignments in vehicles per hour."""
    return EdgeFlows(*(model.get_edge_counts(assignment) / model.trips.duration_h for assignment in (before, after)))


def weight_other_peak_gain(gain_pct: float) -> float:
    """Return the reward for a gain in the other peak. A loss has a larger weight than a gain."""
    return gain_pct * (0.5 if gain_pct > 0 else 2.0)
