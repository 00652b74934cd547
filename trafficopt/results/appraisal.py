"""The value of a plan: by the objective's weights, and in euros per year. The field names are keys of result.json."""

from collections.abc import Mapping
from dataclasses import dataclass

from trafficopt.results.statistics import Comparison
from trafficopt.rules.unit_values import UnitValue
from trafficopt.traffic.objective import Objective


@dataclass(frozen=True)
class ObjectiveChange:
    """The weighted mean of the KPIs' changes. A negative `change_pct` is an improvement."""

    weights: dict[str, float]
    change_pct: float


@dataclass(frozen=True)
class Appraisal:
    """The yearly value of the changes in the simulated `periods`. A positive value is a benefit."""

    time_eur: float
    fuel_eur: float
    co2_eur: float
    total_eur: float
    cost_eur: int
    payback_years: float | None  # undiscounted; None unless the gain stands and `total_eur` is positive
    periods: tuple[str, ...]
    unit_values: dict[str, UnitValue]
    occupancies: dict[str, float]  # persons per vehicle, by the SUMO vehicle classes of the demand


def compute_objective_change(objective: Objective, comparison: Comparison) -> ObjectiveChange:
    """Return the change of `objective`. A pollutant that the fleet does not emit counts as unchanged."""
    changes_pct = (objective.weights.get(name, 0.0) * change.change_pct for name, change in comparison.kpis.items())
    return ObjectiveChange(dict(objective.weights), sum(changes_pct))


def compute_appraisal(
    comparisons: Mapping[str, Comparison],
    cost_eur: int,
    unit_values: Mapping[str, UnitValue],
    occupancies: Mapping[str, float],
    *,
    has_gain: bool,
) -> Appraisal:
    """Return the appraisal of a plan, whose `comparisons` are keyed by period. Each period occurs once per day."""

    def compute_yearly_eur(kpi_name: str, value_name: str) -> float:
        changes = (comparison.kpis[kpi_name] for comparison in comparisons.values() if kpi_name in comparison.kpis)
        daily_saving = sum(change.before - change.after for change in changes)
        return daily_saving * unit_values[value_name].value * unit_values["days_per_year"].value

    time_eur = compute_yearly_eur("person_time_h", "time_eur_per_h")
    fuel_eur = compute_yearly_eur("fuel_l", "fuel_eur_per_l")
    co2_eur = compute_yearly_eur("co2_kg", "co2_eur_per_t") / 1000
    total_eur = time_eur + fuel_eur + co2_eur
    payback_years = cost_eur / total_eur if has_gain and total_eur > 0 else None
    return Appraisal(
        *(time_eur, fuel_eur, co2_eur, total_eur, cost_eur, payback_years),
        *(tuple(comparisons), dict(unit_values), dict(occupancies)),
    )
