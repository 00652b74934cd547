"""A group-sequential comparison in mesoscopic SUMO, which omits the second chain if the first is conclusive."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import batched

from trafficopt.network.state import NetworkState
from trafficopt.results.statistics import ALPHA, Comparison, compare_replications, compute_paired_change
from trafficopt.traffic.equilibrium import Baseline
from trafficopt.traffic.kpis import JudgedKpi, Kpis
from trafficopt.traffic.replication import CHAIN_LENGTH, get_confirmation_seeds, run_paired_replications

type KpiPair = tuple[int, Kpis, Kpis]  # a seed, and its KPIs without and with the plan

# The one-sided level of each look. They sum to `ALPHA`, so all intervals hold together with at least 95% probability.
_LOOK_ALPHAS = (0.2 * ALPHA, 0.8 * ALPHA)


def compare_sequentially(
    baseline: Baseline, network_state: NetworkState, *, all_emissions: bool, judged_kpi: JudgedKpi
) -> Comparison:
    """Compare `network_state` with `baseline`, one chain of paired replications per look."""

    def run_chain(seeds: tuple[int, ...]) -> list[KpiPair]:
        arms = run_paired_replications(baseline, network_state, seeds, all_emissions=all_emissions)
        return [(before.seed, before.run.kpis, after.run.kpis) for before, after in zip(*arms, strict=True)]

    seeds = get_confirmation_seeds(baseline.seed, len(_LOOK_ALPHAS))
    return compare_until_conclusive(map(run_chain, batched(seeds, CHAIN_LENGTH, strict=True)), judged_kpi)


def compare_until_conclusive(groups: Iterable[list[KpiPair]], judged_kpi: JudgedKpi) -> Comparison:
    """Draw one of `groups` per look, until a gain or harm is significant. The KPIs' intervals have the look's level."""
    pairs = list[KpiPair]()
    for alpha, group in zip(_LOOK_ALPHAS, groups, strict=True):
        pairs += group
        seeds, *arms = zip(*pairs, strict=True)
        comparison = compare_replications(arms[0], arms[1], seeds, alpha, judged_kpi=judged_kpi)
        changes = {
            name: compute_paired_change(*([getattr(kpis, name) for kpis in arm] for arm in arms), alpha=alpha)
            for name in comparison.kpis
        }
        comparison = replace(comparison, kpis=changes)
        if comparison.significant or comparison.is_harmful:
            break
    return comparison
