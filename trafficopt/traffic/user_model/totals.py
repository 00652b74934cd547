"""The KPIs of runs of a user's configuration, in which the set of vehicles depends on the seed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trafficopt.demand.fleet import BUS
from trafficopt.network.arrays import Floats
from trafficopt.network.state import NetworkState
from trafficopt.traffic.buses.totals import add_paired_bus_totals
from trafficopt.traffic.kpis import EMISSION_NAMES, TELEPORT_PENALTY_H, Kpis, compute_kpis
from trafficopt.traffic.routing.model import RouteModel
from trafficopt.traffic.sumo.run import SimulationOutput


def compute_paired_kpis(
    model: RouteModel, runs: Sequence[SimulationOutput], plan_state: NetworkState | None = None
) -> list[Kpis]:
    """Return the KPIs of `runs` on one seed. The last run is the plan's, in `plan_state` (default: the initial one).

    sumo reports nothing of a vehicle that it discards, so a run with fewer vehicles than another is charged the longest
    mean travel time for each. Discarding also relieves the other vehicles, so the plan also gets the teleport penalty.
    """
    run_kpis, fixed_s = zip(*(_compute_run_kpis(model, run) for run in runs), strict=True)
    counts = [len(run.vehicle_ids) for run in runs]
    vehicle_times_h = [kpis.travel_time_h - run.persons_s / 3600 for kpis, run in zip(run_kpis, runs, strict=True)]
    mean_h = max(time_h / max(count, 1) for time_h, count in zip(vehicle_times_h, counts, strict=True))
    paired_kpis = []
    for kpis, count in zip(run_kpis, counts, strict=True):
        missing_count = max(counts) - count
        penalty_h = missing_count * (mean_h + TELEPORT_PENALTY_H * (kpis is run_kpis[-1]))
        factor = 1 + missing_count / max(count, 1)
        paired_kpis.append(
            replace(
                kpis,
                travel_time_h=kpis.travel_time_h + penalty_h,
                delay_h=kpis.delay_h + penalty_h,
                person_time_h=kpis.person_time_h * (1 + penalty_h / max(kpis.travel_time_h, 1e-9)),
                **{name: getattr(kpis, name) * factor for name in EMISSION_NAMES},
                unfinished=kpis.unfinished + missing_count,
            )
        )
    states = [model.network.initial_state] * (len(runs) - 1) + [plan_state or model.network.initial_state]
    return add_paired_bus_totals(model.buses, states, paired_kpis, np.array(fixed_s))


def _compute_run_kpis(model: RouteModel, run: SimulationOutput) -> tuple[Kpis, Floats]:
    """Return the KPIs, and the seconds of each fixed vehicle and bus run, which are NaN for a discarded one."""
    trips, buses = model.trips, model.buses
    routes = buses.get_routes(model.network.base_state)  # on a SUMO network, every state has the same vehicles
    fleet = (*trips.fleet, BUS)
    vehicle_ids = [
        *(trips.sumo_vehicles.ids if trips.sumo_vehicles else map(str, range(len(trips)))),
        *(vehicle.id for vehicle in trips.fixed_vehicles),
        *routes.runs.ids,
    ]
    sampled_free_flow_s = pd.Series(
        np.concatenate(
            [model.free_flow_s, [vehicle.free_flow_s for vehicle in trips.fixed_vehicles], buses.free_flow_s]
        ),
        vehicle_ids,
    )
    # A random flow or a calibrator generates vehicles that the sample of the demand does not have.
    free_flow_s = sampled_free_flow_s.reindex(run.vehicle_ids, fill_value=sampled_free_flow_s.mean()).to_numpy()
    type_indices = pd.Index([vehicle_type.id for vehicle_type in fleet]).get_indexer(pd.Index(run.type_ids))
    type_indices[type_indices < 0] = np.bincount(trips.type_index).argmax()
    speed_mps = run.distance_m[run.arrived].sum() / max(free_flow_s[run.arrived].sum(), 1.0)
    kpis = compute_kpis(run, fleet, type_indices, free_flow_s, free_flow_s * speed_mps, model.network.occupancies)
    is_bicycle = np.array([vehicle_type.sumo_class == "bicycle" for vehicle_type in fleet])[type_indices]
    vehicle_s = run.driving_s + run.waiting_s + ~run.arrived * free_flow_s
    fixed_s = pd.Series(vehicle_s, run.vehicle_ids).reindex(vehicle_ids[len(trips) :]).to_numpy()
    return replace(
        kpis,
        travel_time_h=kpis.travel_time_h + run.persons_s / 3600,
        person_time_h=kpis.person_time_h + run.persons_s / 3600,
        delay_h=kpis.delay_h + run.persons_delay_s / 3600,
        unfinished=kpis.unfinished + run.unfinished_persons,
        active_travel_time_h=float(vehicle_s[is_bicycle].sum() + run.walking_s) / 3600,
    ), fixed_s
