"""Confirms a plan in microscopic SUMO, with a bounded probability of confirming one that has no gain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from trafficopt.core.messages import Message
from trafficopt.network.state import NetworkState
from trafficopt.results.micro_check import MicroCheck
from trafficopt.results.statistics import ALPHA, Comparison, compare_replications, compute_paired_change
from trafficopt.study.confirmation.mesoscopic import find_representative_index
from trafficopt.traffic.equilibrium import Baseline
from trafficopt.traffic.kpis import JudgedKpi
from trafficopt.traffic.micro.city import CityMicroModel
from trafficopt.traffic.micro.samples import PairedSamples
from trafficopt.traffic.objective import DEFAULT_OBJECTIVE, Objective
from trafficopt.traffic.replication import CHAIN_COUNT, get_confirmation_seeds
from trafficopt.traffic.user_model.model import UserMicroModel

# Each test of a run spends the product of its attempt's and its look's share of ALPHA, so their sum is ALPHA.
ATTEMPT_ALPHA_SHARES = (0.6, 0.25, 0.15)
LOOK_ALPHA_SHARES = (0.7, 0.3)  # each look (interim analysis) adds ten paired replications
EXPECTED_RUN_COUNT = 30  # for the estimate of the remaining time
_FUTILITY_ALPHA = 0.15  # a gain that is not significant even at this level gets no further look


@dataclass(frozen=True, eq=False)
class MicroConfirmation:
    """The result of `confirm_micro`."""

    check: MicroCheck
    notes: tuple[str, ...]
    export_pair: Callable[[Path], None]  # writes the pair of runs whose change is closest to the mean


def confirm_micro(
    baseline: Baseline, network_state: NetworkState, attempt: int = 1, *, objective: Objective = DEFAULT_OBJECTIVE
) -> MicroConfirmation:
    """Test `network_state` on seeds that no other test of the run uses.

    `attempt` counts from 1 up to `len(ATTEMPT_ALPHA_SHARES)`. Raises `RunError` if SUMO cannot simulate it.
    """
    network, progress = baseline.model.network, baseline.worker_pool.progress
    model = UserMicroModel(baseline) if network.sumo else CityMicroModel(baseline, network_state)
    samples: PairedSamples | None = None
    compare = partial(compare_with_references, judged_kpi=objective.judged_kpi)
    # A plan that gains person time at the expense of cars raises CO2. It fails for that only if CO2 has a weight.
    limits_co2 = not objective.counts_persons or "co2_kg" in objective.weights
    for look, look_share in enumerate(LOOK_ALPHA_SHARES):
        seeds = get_confirmation_seeds(baseline.seed, CHAIN_COUNT, attempt=attempt, stage=1 + look)
        progress.start_stage("Confirming in microscopic SUMO", model.count_runs(len(seeds)), reset_rate=True)
        new_samples = model.sample_network_state(network_state, seeds)
        samples = samples.append_samples(new_samples) if samples else new_samples
        reference, comparison = compare(samples, ALPHA * ATTEMPT_ALPHA_SHARES[attempt - 1] * look_share)
        check = MicroCheck(
            *(comparison, samples.vehicle_count, model.inside, model.rerouting_inside_pct),
            *(model.subarea_count, attempt, bool(network.sumo), reference),
            limits_co2=limits_co2,
        )
        if check.gridlock_reason or comparison.significant or not compare(samples, _FUTILITY_ALPHA)[1].significant:
            break
    assert samples
    seed = samples.seeds[find_representative_index(samples.references[reference], samples.after)]
    return MicroConfirmation(check, _list_notes(samples, reference), partial(model.export_pair, network_state, seed))


def compare_with_references(
    samples: PairedSamples, alpha: float, *, judged_kpi: JudgedKpi = "travel_time_h"
) -> tuple[str, Comparison]:
    """Return the name of the fastest reference and the comparison with it, which gives the smallest gain.

    It is significant at the one-sided level `alpha` only if the comparison with the first reference is too.
    """
    comparisons = {
        name: compare_replications(reference, samples.after, samples.seeds, alpha, judged_kpi=judged_kpi)
        for name, reference in samples.references.items()
    }
    fastest = min(comparisons, key=lambda name: comparisons[name].judged_time.before)
    significant = comparisons[fastest].significant and next(iter(comparisons.values())).significant
    return fastest, replace(comparisons[fastest], significant=significant)


def _list_notes(samples: PairedSamples, reference: str) -> tuple[str, ...]:
    notes = []
    if len(samples.references) > 1:
        baseline = (
            Message("the untouched model")
            if reference == "untouched"
            else Message("the model with the same drivers rerouted")
        )
        notes.append(
            Message("The change is measured in the model's own configuration, against {baseline}.", baseline=baseline)
        )
    arms = samples.references[reference], samples.after
    change = compute_paired_change(*([kpis.active_travel_time_h for kpis in arm] for arm in arms))
    if change.is_deterioration:
        notes.append(
            Message(
                "Walking and cycling take {change_pct:.1f}% longer. The total travel time includes that.",
                change_pct=change.change_pct,
            )
        )
    return tuple(notes)
