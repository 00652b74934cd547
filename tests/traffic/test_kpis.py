from dataclasses import replace

import numpy as np
import pytest

from trafficopt.demand.fleet import DEFAULT_FLEET
from trafficopt.results.statistics import compare_replications, compute_paired_change
from trafficopt.traffic.kpis import compute_kpis
from trafficopt.traffic.sumo.run import SimulationOutput

DRIVING_S, DISTANCE_M = np.array([100.0, 200, 300, 500]), np.array([1000.0, 1500, 3000, 4000])
FUEL_L = DRIVING_S * 3e-4 + DISTANCE_M * 4e-5
BASE_OUTPUT = SimulationOutput(
    DRIVING_S,
    np.zeros(4),
    DISTANCE_M,
    np.ones(4, bool),
    FUEL_L,
    FUEL_L * 2.3,
    FUEL_L / 200,
    FUEL_L / 4000,
    np.zeros(0),
    0,
)


def build_kpis(**changes):
    return compute_kpis(replace(BASE_OUTPUT, **changes), DEFAULT_FLEET, np.zeros(4, int), DRIVING_S * 0.8, DISTANCE_M)


def test_kpis_include_insertion_delay_and_its_idling_fuel():
    base, delayed = build_kpis(), build_kpis(waiting_s=np.array([0, 0, 0, 3600.0]))
    assert delayed.travel_time_h == pytest.approx(base.travel_time_h + 1)
    assert 0.5 < delayed.fuel_l - base.fuel_l < 3


def test_kpis_count_unfinished_trip_in_full():
    completed_share = np.array([1, 1, 1, 0.3])
    kpis = build_kpis(
        arrived=completed_share == 1,
        driving_s=DRIVING_S * completed_share,
        distance_m=DISTANCE_M * completed_share,
        fuel_l=FUEL_L * completed_share,
    )
    assert kpis.unfinished == 1
    assert kpis.travel_time_h > build_kpis().travel_time_h
    assert kpis.fuel_l > build_kpis().fuel_l


def test_kpis_impute_unmeasured_emissions():
    fuel_l = FUEL_L * np.array([1, np.nan, 1, 1])
    assert build_kpis(fuel_l=fuel_l, co2_kg=fuel_l * 2.3).co2_kg == pytest.approx(build_kpis().co2_kg)


def test_comparison_penalizes_gain_from_teleports():
    before = [replace(build_kpis(), travel_time_h=100.0 + seed) for seed in range(10)]
    after = [replace(kpis, travel_time_h=kpis.travel_time_h - 2) for kpis in before]
    assert compare_replications(before, after, range(10)).significant
    assert not compare_replications(before, [replace(kpis, teleports=5) for kpis in after], range(10)).significant


def test_confidence_interval_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    intervals = [
        compute_paired_change(before, before - 1 + rng.normal(0, 1, 10)).ci95_pct
        for before in rng.normal(100, 0.1, (2000, 10))
    ]
    assert np.mean([low < -1 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.015)


def test_person_time_weights_each_vehicle_by_the_occupancy_of_its_class():
    is_scooter = np.array([False, False, False, True])
    arguments = BASE_OUTPUT, DEFAULT_FLEET, is_scooter * (len(DEFAULT_FLEET) - 1), DRIVING_S, DISTANCE_M
    assert compute_kpis(*arguments).person_time_h == pytest.approx((600 * 1.2 + 500) / 3600)
    assert compute_kpis(*arguments, {"motorcycle": 2}).person_time_h == pytest.approx((600 * 1.2 + 1000) / 3600)


def test_pollutants_include_idling_during_the_insertion_delay():
    base, delayed = build_kpis(), build_kpis(waiting_s=np.array([0, 0, 0, 3600.0]))
    assert (base.nox_kg, base.pm_kg) == pytest.approx((FUEL_L.sum() / 200, FUEL_L.sum() / 4000))
    assert 0 < delayed.nox_kg - base.nox_kg < 0.05
