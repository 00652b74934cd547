"""The key performance indicators (KPIs) by which plans are compared. They include trips that did not arrive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.optimize import nnls

from trafficopt.demand.fleet import VehicleType, list_occupancies
from trafficopt.network.arrays import Floats, Ints
from trafficopt.traffic.buses.lines import BusLine
from trafficopt.traffic.sumo.run import SimulationOutput, compute_idling_kg_per_s

type JudgedKpi = Literal["travel_time_h", "person_time_h"]  # that whose reduction a confirmation tests

KPI_NAMES = ("travel_time_h", "delay_h", "fuel_l", "co2_kg")  # every comparison has these
OPTIONAL_KPI_NAMES = ("person_time_h", "nox_kg", "pm_kg")  # a comparison omits one whose baseline is zero
TIME_NAMES = ("travel_time_h", "delay_h", "person_time_h")
EMISSION_NAMES = ("fuel_l", "co2_kg", "nox_kg", "pm_kg")  # fields of both `Kpis` and `SimulationOutput`
TELEPORT_PENALTY_H = 0.5  # per additional teleport under a plan, since a teleport resolves congestion at no cost


@dataclass(frozen=True)
class Kpis:
    """The totals of one SUMO run."""

    travel_time_h: float  # including the insertion delay
    delay_h: float  # above the free-flow time on the base network's fastest routes
    fuel_l: float
    co2_kg: float
    distance_km: float
    teleports: int
    unfinished: int
    active_travel_time_h: float = 0.0  # the part of `travel_time_h` spent walking or cycling
    person_time_h: float = 0.0  # `travel_time_h`, with each vehicle weighted by its occupancy
    nox_kg: float = 0.0
    pm_kg: float = 0.0
    line_times_s: Mapping[BusLine, float] = field(default_factory=dict)  # the mean journey time of each bus line


def compute_kpis(
    output: SimulationOutput,
    fleet: Sequence[VehicleType],
    type_indices: Ints,
    free_flow_s: Floats,
    route_m: Floats,
    occupancies: Mapping[str, float] | None = None,
) -> Kpis:
    """Sum `output` over all trips. `type_indices` (into `fleet`), `free_flow_s` and `route_m` are by trip.

    An unfinished trip counts its elapsed time plus its whole `free_flow_s`, so that it never appears as a gain.
    `occupancies` replaces the default persons per vehicle, by vehicle class.
    """
    is_unfinished = ~output.arrived
    driving_s = output.driving_s + is_unfinished * free_flow_s
    distance_m = np.where(is_unfinished, np.maximum(route_m, output.distance_m), output.distance_m)
    usage, totals = np.column_stack([driving_s, distance_m]), np.zeros(len(EMISSION_NAMES))
    for type_index, vehicle_type in enumerate(fleet):
        has_type = type_indices == type_index
        is_measured = has_type & ~is_unfinished & np.isfinite(output.co2_kg)
        if not is_measured.any():
            continue
        # Unmeasured emissions are imputed by a regression on time and distance over the same type's measured trips.
        emissions = np.column_stack([getattr(output, name)[is_measured] for name in EMISSION_NAMES])
        rates = np.linalg.lstsq(usage[is_measured], emissions, rcond=None)[0]
        type_totals = emissions.sum(axis=0) + (usage[has_type & ~is_measured].sum(axis=0) @ rates).clip(0)
        idling_kg = output.waiting_s[has_type].sum() * compute_idling_kg_per_s(vehicle_type.emission_class)
        idling_fuel_l = idling_kg[0] * type_totals[0] / max(type_totals[1], 1e-12)  # in proportion to the CO2
        totals += type_totals + np.append(idling_fuel_l, idling_kg)
    total_s = float(driving_s.sum() + output.waiting_s.sum())
    return Kpis(
        travel_time_h=total_s / 3600,
        delay_h=(total_s - float(free_flow_s.sum())) / 3600,
        person_time_h=float((driving_s + output.waiting_s) @ list_occupancies(fleet, occupancies)[type_indices]) / 3600,
        **dict(zip(EMISSION_NAMES, totals.tolist(), strict=True)),
        distance_km=float(distance_m.sum()) / 1000,
        teleports=output.teleports,
        unfinished=int(is_unfinished.sum()),
        line_times_s={},
    )


def compute_time_dependent_fuel_share(output: SimulationOutput, type_indices: Ints) -> float:
    """Return the share of the fuel that a regression by vehicle type attributes to time rather than to distance."""
    attributed_l, usage = np.zeros(2), np.column_stack([output.driving_s, output.distance_m])
    for type_index in np.unique(type_indices):
        if (is_measured := (type_indices == type_index) & np.isfinite(output.fuel_l)).any():
            attributed_l += nnls(usage[is_measured], output.fuel_l[is_measured])[0] * usage[is_measured].sum(axis=0)
    return float(attributed_l[0] / max(attributed_l.sum(), 1e-12))
