"""Builds a study's `Result` from the confirmation of its plan."""

from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from trafficopt.edits import Plan, apply_plan
from trafficopt.network.arrays import Floats
from trafficopt.results.edit_description import describe_edit, describe_edits, list_retimed_signals
from trafficopt.results.effects import compute_effects
from trafficopt.results.junctions import compare_junctions
from trafficopt.results.records import LaneVariantEstimate
from trafficopt.results.result import DescribedEdit, Flows, OtherPeak
from trafficopt.rules.costs import read_unit_costs
from trafficopt.search.lane_sensitivity import estimate_variant_gains
from trafficopt.search.pruning import assign_leave_one_out, assign_plan
from trafficopt.study.confirmation.mesoscopic import MesoConfirmation
from trafficopt.study.confirmation.plan_confirmation import PlanConfirmation
from trafficopt.study.pipeline import Study
from trafficopt.study.result import Result
from trafficopt.sumo_tools.programs import SUMO_VERSION
from trafficopt.traffic.equilibrium import compute_mean_edge_times
from trafficopt.traffic.junction_metrics import compute_movement_metrics
from trafficopt.traffic.replication import CityReplication
from trafficopt.traffic.routing.model import EXACT, RouteModel


def build_result(study: Study, method: str, confirmation: PlanConfirmation) -> Result:
    """Return the result for the plan of `confirmation`, without search statistics or a run directory."""
    plan, micro, first_period = confirmation.plan, confirmation.micro, confirmation.confirmations[0]
    scenario, arms = study.scenario, (first_period.before, first_period.after)
    network, demand, model, other_peak = scenario.network, scenario.demand, scenario.model, scenario.other_peak
    network_state = apply_plan(network, plan)
    before, after = (_compute_edge_metrics(model, arm) for arm in arms)
    flows = Flows(network_state, (before[0], after[0]), (before[1], after[1]), (before[2], after[2]))
    trip_s = [np.array([replication.run.trip_s[: len(model.trips)] for replication in arm]) for arm in arms]
    return Result(
        method=method,
        network=network,
        period=demand.period,
        trip_count=demand.trips.vehicle_count,
        peak_hour_trip_count=demand.trips.peak_hour_count,
        demand_source=demand.source,
        edits=describe_plan(study, plan, first_period),
        comparison=confirmation.comparison,
        flows=flows,
        rule_check=study.problem.check_plan(plan),
        retimed_signals=list_retimed_signals(network, network_state),
        notes=(
            *filter(None, [confirmation.micro_error]),
            *confirmation.notes,
            *scenario.notes,
            *(micro.notes if micro else ()),
        ),
        micro=micro.check if micro else None,
        dropped_edits=tuple(describe_edit(network, edit) for edit in confirmation.removed_edits),
        seed=study.baseline.seed,
        wall_s=study.wall_s,
        calibrated=scenario.calibrated,
        other_peak=OtherPeak(other_peak.demand.period, confirmation.confirmations[1].comparison)
        if other_peak
        else None,
        effects=compute_effects(network, model.trips, trip_s[0], trip_s[1], flows.per_hour) if plan else None,
        junctions=compare_junctions(
            (network.initial_state, network_state), [_measure_movements(model, arm) for arm in arms]
        ),
        versions={"trafficopt": version("trafficopt"), "SUMO": SUMO_VERSION},
    )


def describe_plan(study: Study, plan: Plan, confirmation: MesoConfirmation) -> tuple[DescribedEdit, ...]:
    """Describe each edit, with the route model's estimates: of its marginal effect, and of the plan up to that edit.

    The marginal effect is also estimated under other lane counts, where those are assumed.
    """
    if not plan:
        return ()
    model, pct_per_s = study.problem.model, 100 / study.baseline.assignment.total_s
    with_plan = model.solve(confirmation.representative_pair[1].assignment, EXACT)
    base = model.solve(study.baseline.assignment, EXACT)
    prefixes = study.executor.map(lambda count: assign_plan(model, base, plan[:count]), range(1, len(plan) + 1))
    leave_one_out = assign_leave_one_out(model, with_plan, plan, study.executor)
    requests = {edit: (without, (edit,)) for edit, without in zip(plan, leave_one_out, strict=True) if without}
    variant_gains = dict(
        zip(requests, estimate_variant_gains(model, [*requests.values()], study.executor), strict=True)
    )
    unit_costs = read_unit_costs(study.scenario.settings.unit_costs)
    return tuple(
        replace(
            edit,
            unit_cost=unit_costs[edit.edit.kind],
            estimate_pct=pct_per_s * (with_plan.total_s - without.total_s) if without else None,
            so_far_pct=pct_per_s * (prefix.total_s - base.total_s) if prefix else None,
            lane_variants=tuple(
                LaneVariantEstimate(
                    lane_change=gain.lane_change,
                    segment_count=gain.segment_count,
                    estimate_pct=None if gain.gain_s is None else -pct_per_s * gain.gain_s,
                )
                for gain in variant_gains.get(edit.edit, ())
            ),
        )
        for edit, without, prefix in zip(describe_edits(model.network, plan), leave_one_out, prefixes, strict=True)
    )


def _measure_movements(model: RouteModel, replications: list[CityReplication]) -> pd.DataFrame:
    edge_s = compute_mean_edge_times(tuple(replication.run for replication in replications))
    return compute_movement_metrics(model, [replication.assignment for replication in replications], edge_s)


def _compute_edge_metrics(model: RouteModel, replications: list[CityReplication]) -> tuple[Floats, Floats, Floats]:
    """Return, by edge, the mean flow (veh/h), delay (s/veh) and CO2 (kg/h) of `replications`."""
    length_m, duration_h = model.network.length_m, model.trips.duration_h
    assignments, runs = zip(*((replication.assignment, replication.run) for replication in replications), strict=True)
    per_hour = np.mean([model.get_edge_counts(assignment) for assignment in assignments], axis=0) / duration_h
    time_s = np.nan_to_num(compute_mean_edge_times(runs))
    # The total CO2 is distributed by time and distance, in the proportion fitted to the trips' emissions.
    time_weight = np.mean([run.time_dependent_fuel_share for run in runs])
    time_share, distance_share = (per_hour * cost / max(float(per_hour @ cost), 1e-9) for cost in (time_s, length_m))
    co2_kg = np.mean([run.kpis.co2_kg for run in runs]) / duration_h
    delay_s = (time_s - length_m / assignments[0].network_state.speed_mps).clip(0)
    return per_hour, delay_s, co2_kg * (time_weight * time_share + (1 - time_weight) * distance_share)
