"""The weighted sum of KPIs that the search minimizes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from trafficopt.core.errors import InputError
from trafficopt.traffic.kpis import EMISSION_NAMES, TELEPORT_PENALTY_H, TIME_NAMES, JudgedKpi, Kpis
from trafficopt.traffic.routing.model import Assignment, RouteModel

type ObjectiveSource = str | Mapping[str, float]


@dataclass(frozen=True)
class Objective:
    """`weights` is keyed by KPI name and sums to 1. A gain is the weighted reduction of the KPIs, in percent."""

    weights: Mapping[str, float]

    def __str__(self) -> str:
        return ",".join(f"{name}={weight!r}" for name, weight in self.weights.items())

    @property
    def counts_persons(self) -> bool:
        """Whether person time has a weight. The tests of a search and the confirmation then judge it."""
        return "person_time_h" in self.weights

    @property
    def judged_kpi(self) -> JudgedKpi:
        return "person_time_h" if self.counts_persons else "travel_time_h"

    def compute_measured_gain(self, before: Kpis, after: Kpis) -> float:
        """Return the gain between two SUMO runs. Each additional teleport adds its penalty to the times."""
        penalty_h = TELEPORT_PENALTY_H * max(after.teleports - before.teleports, 0)
        after = replace(after, **{name: getattr(after, name) + penalty_h for name in TIME_NAMES})
        return sum(
            weight * _compute_reduction_pct(getattr(before, name), getattr(after, name))
            for name, weight in self.weights.items()
        )

    def compute_estimated_gain(
        self, model: RouteModel, before: Assignment, after: Assignment, time_share: float
    ) -> float:
        """Return the route model's estimate of `compute_measured_gain`.

        The share `time_share` of the emissions is proportional to travel time, and the rest to distance. Person time
        gives all of the route model's trips their mean occupancy.
        """
        before_s, after_s = map(model.estimate_total_s, (before, after))
        free_flow_s = float(model.free_flow_s.sum() + model.buses.free_flow_s.sum())
        time_pct = _compute_reduction_pct(before_s, after_s)
        distance_pct = _compute_reduction_pct(model.compute_distance_m(before), model.compute_distance_m(after))
        reductions_pct = {
            **dict.fromkeys(TIME_NAMES, time_pct),
            **dict.fromkeys(EMISSION_NAMES, time_share * time_pct + (1 - time_share) * distance_pct),
            "delay_h": _compute_reduction_pct(before_s - free_flow_s, after_s - free_flow_s),
        }
        if self.counts_persons:
            totals_s = (model.estimate_total_s(assignment, counts_persons=True) for assignment in (before, after))
            reductions_pct["person_time_h"] = _compute_reduction_pct(*totals_s)
        return sum(weight * reductions_pct[name] for name, weight in self.weights.items())


DEFAULT_OBJECTIVE = Objective({"travel_time_h": 0.6, "fuel_l": 0.2, "co2_kg": 0.2})


def parse_objective(source: ObjectiveSource | None) -> Objective:
    """Return the objective of "KPI=WEIGHT,..." or of a mapping, with the weights normalized. None gives the default.

    Raises `InputError` for an unknown or repeated KPI, a weight that is not a non-negative number, or only zeros.
    """
    if source is None:
        return DEFAULT_OBJECTIVE
    items = [term.partition("=")[::2] for term in source.split(",")] if isinstance(source, str) else source.items()
    known_names, weights = (*TIME_NAMES, *EMISSION_NAMES), dict[str, float]()
    for key, value in items:
        if (name := str(key).strip().lower()) not in known_names:
            raise InputError(f"--objective has the KPI {name!r:.60}, but takes only: {', '.join(known_names)}.")
        if name in weights:
            raise InputError(f"--objective has {name} twice. Remove one.")
        try:
            weights[name] = float(value)
        except TypeError, ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] <= 1e9:
            raise InputError(f"--objective has {name}={value!s:.60}, but a weight must be a number from 0 to 1e9.")
    if not (total := sum(weights.values())):
        raise InputError("--objective has no positive weight. Specify one, as in travel_time_h=0.7,co2_kg=0.3.")
    total = 1.0 if math.isclose(total, 1) else total  # so that normalized weights are parsed to themselves
    return Objective({name: weights[name] / total for name in known_names if weights.get(name)})


def _compute_reduction_pct(before: float, after: float) -> float:
    return 100 * (before - after) / abs(before) if before else 0.0
