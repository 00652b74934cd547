from dataclasses import replace

import pytest

from trafficopt import InputError
from trafficopt.traffic.kpis import Kpis
from trafficopt.traffic.objective import DEFAULT_OBJECTIVE, parse_objective

BEFORE = Kpis(100, 40, 50, 120, 1000, 0, 0, person_time_h=200)
AFTER = replace(BEFORE, travel_time_h=110, co2_kg=114, person_time_h=180)


def test_default_objective_weights_time_fuel_and_co2():
    assert parse_objective(None).compute_measured_gain(BEFORE, AFTER) == pytest.approx(0.6 * -10 + 0.2 * 5)
    assert parse_objective("co2_kg=1, fuel_l=1, travel_time_h=3") == DEFAULT_OBJECTIVE


def test_person_time_objective_counts_teleports():
    objective = parse_objective({"person_time_h": 5})
    assert objective.compute_measured_gain(BEFORE, AFTER) == pytest.approx(10)
    assert objective.compute_measured_gain(BEFORE, replace(AFTER, teleports=40)) == pytest.approx(0)


def test_objective_survives_serialization():
    objective = parse_objective("nox_kg=1,delay_h=7,pm_kg=3,fuel_l=0")
    assert parse_objective(str(objective)) == objective


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time=1", "KPI 'time'"),
        ("", "KPI ''"),
        ("fuel_l", "must be a number"),
        ("fuel_l=-1", "fuel_l=-1"),
        ("fuel_l=nan", "fuel_l=nan"),
        ("fuel_l=0", "no positive weight"),
        ("fuel_l=1,fuel_l=2", "twice"),
    ],
)
def test_invalid_objective_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_objective(text)
