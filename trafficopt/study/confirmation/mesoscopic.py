"""Compares a network state with the base network in mesoscopic SUMO, on seeds that the search has not used."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trafficopt.network.state import NetworkState
from trafficopt.results.statistics import Comparison, compare_replications
from trafficopt.traffic.equilibrium import Baseline
from trafficopt.traffic.kpis import JudgedKpi, Kpis
from trafficopt.traffic.replication import CHAIN_COUNT, CityReplication, get_confirmation_seeds, run_paired_replications


@dataclass(frozen=True, eq=False)
class MesoConfirmation:
    """Paired replications without and with a plan."""

    before: list[CityReplication]
    after: list[CityReplication]
    judged_kpi: JudgedKpi = "travel_time_h"

    @property
    def comparison(self) -> Comparison:
        """The paired comparison of the KPIs."""
        return compare_replications(
            *self._kpis, [replication.seed for replication in self.before], judged_kpi=self.judged_kpi
        )

    @property
    def without_plan(self) -> MesoConfirmation:
        """The confirmation of an empty plan: the base network against itself."""
        return MesoConfirmation(self.before, self.before, self.judged_kpi)

    @property
    def representative_pair(self) -> tuple[CityReplication, CityReplication]:
        """The pair whose change in travel time is closest to the mean. It is the one that is exported."""
        index = find_representative_index(*self._kpis)
        return self.before[index], self.after[index]

    @property
    def _kpis(self) -> tuple[list[Kpis], list[Kpis]]:
        return [before.run.kpis for before in self.before], [after.run.kpis for after in self.after]


def find_representative_index(before: Sequence[Kpis], after: Sequence[Kpis]) -> int:
    """Return the index of the pair whose change in travel time is closest to the mean change."""
    changes_h = np.array([new.travel_time_h - old.travel_time_h for old, new in zip(before, after, strict=True)])
    return int(np.abs(changes_h - changes_h.mean()).argmin())


def confirm_meso(
    baseline: Baseline,
    network_state: NetworkState,
    *,
    chain_count: int = CHAIN_COUNT,
    all_emissions: bool = True,
    attempt: int = 1,
    judged_kpi: JudgedKpi = "travel_time_h",
) -> MesoConfirmation:
    """Run five paired replications in each of `chain_count` chains. Each `attempt` has independent seeds."""
    seeds = get_confirmation_seeds(baseline.seed, chain_count, attempt=attempt)
    return MesoConfirmation(
        *run_paired_replications(baseline, network_state, seeds, all_emissions=all_emissions), judged_kpi
    )
