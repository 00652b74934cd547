"""A cached scenario equals a computed one, and every input is part of its key."""

import gzip
import os
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import shapely
from samples import build_grid, write_grid_model, write_osm

from trafficopt import load_scenario
from trafficopt.files.value_cache import compute_value_digest
from trafficopt.network.osm import context
from trafficopt.scenario import demand_loading, network_loading
from trafficopt.traffic import equilibrium_cache
from trafficopt.traffic.equilibrium_cache import load_static_equilibrium

TAGS = {2: {"oneway": "yes"}, 3: {"motor_vehicle:conditional": "no @ (Su)"}}


@pytest.fixture
def town_path(tmp_path):
    return write_osm(tmp_path / "town.osm", *build_grid(tags=TAGS))


def compute_scenario_digest(scenario):
    demands = [period.demand for period in (scenario, scenario.other_peak) if period]
    return compute_value_digest((scenario.network, demands, scenario.notes))


def forbid_computation(monkeypatch):
    for module, name in (
        (network_loading, "build_network"),
        (network_loading, "read_sumo_network"),
        (demand_loading, "build_gravity_model"),
        (demand_loading, "read_sumo_demand"),
        (equilibrium_cache, "compute_static_equilibrium"),
    ):
        monkeypatch.setattr(module, name, lambda *_, name=name: pytest.fail(f"{name} was called."))


def load_and_compare_with_uncached(monkeypatch, **source):
    digest = compute_scenario_digest(load_scenario(**source))
    with monkeypatch.context() as patch:
        patch.setenv("TRAFFICOPT_CACHE_MB", "0")
        assert digest == compute_scenario_digest(load_scenario(**source))
    return digest


@pytest.mark.slow
@pytest.mark.uncached
def test_repeated_load_restores_scenario_and_equilibrium(town_path, monkeypatch):
    expected = load_scenario(network=town_path, trips=300)
    expected_assignment = load_static_equilibrium(expected.model)
    forbid_computation(monkeypatch)
    actual = load_scenario(**expected.source)  # with the recorded date, as `validate` and `--resume` load it
    assert compute_scenario_digest(actual) == compute_scenario_digest(expected)
    assert actual.build_setup({}) == expected.build_setup({})
    digests = set()
    for model, assignment in (
        (expected.model, expected_assignment),
        (actual.model, load_static_equilibrium(actual.model)),
    ):
        state = assignment.network_state.apply({"speed_mps": {0: 3.0}})
        reassignment = model.reassign_with_warm_start(assignment, state, np.random.default_rng(0))
        digests.add(compute_value_digest(replace(reassignment, network_state=None)))
    assert len(digests) == 1


@pytest.mark.slow
@pytest.mark.uncached
def test_changed_option_or_file_is_not_served_from_cache(town_path, tmp_path, monkeypatch):
    (rules_path := tmp_path / "rules.toml").write_text('[[correct]]\nstreet = "Row 0"\nlanes = 2\n')
    source = {"network": town_path, "trips": 50, "period": "evening"}
    variants = [{}, {"trips": 51}, {"period": None}, {"country": "GB"}, {"date": "2027-03-14"}, {"rules": rules_path}]
    digests = [load_and_compare_with_uncached(monkeypatch, **source | variant) for variant in variants]
    status = town_path.stat()
    town_path.write_text(town_path.read_text().replace("Row 1", "Row X"))
    os.utime(town_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    digests.append(load_and_compare_with_uncached(monkeypatch, **source))
    assert len(set(digests)) == len(digests)


def test_default_date_follows_calendar(town_path, monkeypatch):
    def load_date_on(today):
        for module in (network_loading, context):
            monkeypatch.setattr(module, "date", type("FixedDate", (date,), {"today": lambda: today}))
        return network_loading.load_network(town_path).date

    # 2 June is a public holiday in Italy.
    days = [date(2027, 5, 26), date(2027, 5, 27), date(2027, 6, 10), date(2027, 6, 1)]
    assert list(map(load_date_on, days)) == ["2027-05-26", "2027-06-09", "2027-06-16", "2027-06-09"]


def test_city_is_reloaded_when_geojson_file_is_added(town_path, tmp_path, monkeypatch):
    (city_directory := tmp_path / "data" / "borgo").mkdir(parents=True)
    (city_directory / "streets.osm.gz").write_bytes(gzip.compress(town_path.read_bytes()))
    monkeypatch.setenv("TRAFFICOPT_DATA", str(city_directory.parent))
    assert load_scenario(city="borgo", trips=10).network.features.ztl is None
    (city_directory / "ztl.geojson").write_text(shapely.to_geojson(shapely.box(11.252, 43.771, 11.255, 43.773)))
    assert load_scenario(city="borgo", trips=10).network.features.ztl is not None
    forbid_computation(monkeypatch)
    assert load_scenario(city="borgo", trips=10).network.features.ztl is not None


def test_equilibrium_depends_on_network_and_trips(town_path):
    model = load_scenario(network=town_path, trips=50, period="morning").model
    reversed_trips = replace(model.trips, origin=model.trips.destination, destination=model.trips.origin)
    segments = tuple(replace(segment, length_m=(300.0, 300.0)) for segment in model.network.segments)
    models = (
        model,
        replace(model, trips=reversed_trips),
        replace(model, network=replace(model.network, segments=segments)),
    )
    assert len({load_static_equilibrium(model).total_s for model in models}) == len(models)


@pytest.mark.slow
@pytest.mark.uncached
def test_sumo_model_is_reloaded_when_included_file_changes(tmp_path, monkeypatch):
    config_path = write_grid_model(tmp_path)
    routes_path, included_path = tmp_path / "grid.rou.xml", tmp_path / "included.xml"
    included_path.write_text(routes_path.read_text())
    routes_path.write_text('<routes><include href="included.xml"/></routes>')
    first = load_scenario(network=config_path)
    included_path.write_text(included_path.read_text().replace('number="300"', 'number="200"'))
    second = load_scenario(network=config_path)
    assert len(first.demand.trips) - len(second.demand.trips) == 100
    expected_s = load_static_equilibrium(second.model).total_s
    forbid_computation(monkeypatch)
    third = load_scenario(network=config_path)
    assert compute_scenario_digest(third) == compute_scenario_digest(second)
    assert load_static_equilibrium(third.model).total_s == expected_s
