"""Statistics of paired replications."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from trafficopt.results.records import MIN_EFFECT_PCT, Change
from trafficopt.traffic.buses.lines import BusLine
from trafficopt.traffic.kpis import KPI_NAMES, OPTIONAL_KPI_NAMES, TELEPORT_PENALTY_H, JudgedKpi, Kpis

ALPHA = 0.025  # the one-sided significance level that corresponds to a 95% confidence interval


@dataclass(frozen=True)
class LineChange(BusLine):
    """A line with its mean journey time, which includes the stops and any wait to enter the network."""

    journey_time_s: Change = field(kw_only=True)


@dataclass(frozen=True)
class Comparison:
    """A plan against the baseline. Pairs are (before, after), as means over the `seeds`."""

    kpis: dict[str, Change]
    teleports: tuple[float, float]
    unfinished: tuple[float, float]
    speed_kph: tuple[float, float]
    seeds: tuple[int, ...]
    significant: bool  # `judged_kpi` falls, even with a penalty for the plan's additional teleports
    bus_lines: tuple[LineChange, ...] = ()
    judged_kpi: JudgedKpi = "travel_time_h"

    @property
    def travel_time(self) -> Change:
        return self.kpis["travel_time_h"]

    @property
    def judged_time(self) -> Change:
        return self.kpis[self.judged_kpi]

    @property
    def counts_persons(self) -> bool:
        return self.judged_kpi == "person_time_h"

    @property
    def is_harmful(self) -> bool:
        return self.judged_time.is_harmful


def compute_paired_change(
    before: Sequence[float] | np.ndarray, after: Sequence[float] | np.ndarray, *, alpha: float = ALPHA
) -> Change:
    """Return Student's interval of the paired differences, in percent of the mean `before`, with `alpha` per tail."""
    mean_before = float(np.mean(before))
    differences = 100 * np.subtract(after, before) / (abs(mean_before) or 1.0)
    mean = float(differences.mean())
    margin = float(stdtrit(len(differences) - 1, 1 - alpha) * differences.std(ddof=1) / np.sqrt(len(differences)))
    return Change(mean_before, float(np.mean(after)), mean, (mean - margin, mean + margin))


def compare_replications(
    before: Sequence[Kpis],
    after: Sequence[Kpis],
    seeds: Sequence[int],
    alpha: float = ALPHA,
    *,
    judged_kpi: JudgedKpi = "travel_time_h",
) -> Comparison:
    """Return the comparison with 95% confidence intervals. `significant` is a one-sided test at the level `alpha`."""

    def get_samples(name: str) -> tuple[list[float], list[float]]:
        return [getattr(kpis, name) for kpis in before], [getattr(kpis, name) for kpis in after]

    time_h, distance_km, teleports, unfinished = (
        tuple(np.mean(get_samples(name), axis=1).tolist())
        for name in ("travel_time_h", "distance_km", "teleports", "unfinished")
    )
    before_h, after_h = get_samples(judged_kpi)
    mean_occupancy = max(np.mean(before_h) / time_h[0], 1.0) if judged_kpi == "person_time_h" else 1.0
    penalty_h = TELEPORT_PENALTY_H * max(teleports[1] - teleports[0], 0) * mean_occupancy
    penalized_change = compute_paired_change(before_h, np.add(after_h, penalty_h), alpha=alpha)
    names = [*KPI_NAMES, *(name for name in OPTIONAL_KPI_NAMES if any(get_samples(name)[0]) or name == judged_kpi)]
    return Comparison(
        kpis={name: compute_paired_change(*get_samples(name)) for name in names},
        teleports=teleports,
        unfinished=unfinished,
        speed_kph=(distance_km[0] / time_h[0], distance_km[1] / time_h[1]),
        seeds=tuple(seeds),
        significant=penalized_change.is_improvement and penalized_change.change_pct <= -MIN_EFFECT_PCT,
        bus_lines=compare_line_times(before, after),
        judged_kpi=judged_kpi,
    )


def compare_line_times(before: Sequence[Kpis], after: Sequence[Kpis]) -> tuple[LineChange, ...]:
    """Return the change of each bus line that every replication has measured."""
    return tuple(
        LineChange(
            **vars(line),
            journey_time_s=compute_paired_change(
                *([kpis.line_times_s[line] for kpis in arm] for arm in (before, after))
            ),
        )
        for line in before[0].line_times_s
        if all(line in kpis.line_times_s for kpis in (*before, *after))
    )
