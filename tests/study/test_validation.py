"""Validation of a plan under other demand and network assumptions, in SUMO."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from samples import build_grid, shorten_equilibration, write_grid_model, write_osm

import trafficopt
from trafficopt.demand.perturbation import perturb_trips
from trafficopt.results.statistics import Change
from trafficopt.results.validation import ScenarioResult, Validation
from trafficopt.study.validation.variants import ScenarioVariant, apply_variant, list_built_in_variants
from trafficopt.study.validation.variants_file import read_variants


@pytest.fixture(scope="module")
def scenario(town_file):
    return trafficopt.load_scenario(network=town_file, trips=300, period="morning")


@pytest.fixture(scope="module")
def optimized_run(scenario, tmp_path_factory):
    return trafficopt.optimize(scenario, max_edits=2, sumo_runs=4, micro=False, out=tmp_path_factory.mktemp("run"))


def write_scenarios_file(directory, text):
    (directory / "scenarios.toml").write_text(text)
    return directory / "scenarios.toml"


@pytest.mark.slow
def test_validate_reports_interval_and_agent_edits_per_scenario(optimized_run, tmp_path):
    text = 'built_in = false\n[[scenario]]\nname = "as run"\n[[scenario]]\nname = "quiet"\ndemand = 0.5\n'
    validation = trafficopt.validate(optimized_run.folder, scenarios=write_scenarios_file(tmp_path, text), agent=True)
    run_result, quiet_result = validation.scenarios
    assert run_result.comparison == optimized_run.comparison
    assert (quiet_result.trip_count, len(quiet_result.comparison.seeds), quiet_result.outcome) == (150, 5, "holds")
    assert run_result.agent_edits and quiet_result.agent_edits
    record = json.loads((optimized_run.folder / "validation.json").read_text())
    assert [entry["name"] for entry in record["scenarios"]] == ["as run", "quiet"]
    assert record["scenarios"][1]["kpis"]["travel_time_h"]["ci95_pct"][1] < 0
    assert record["verdict"] == "No scenario shows harm. Its gain holds in: as run, quiet."


@pytest.mark.slow
def test_validate_reports_harmful_plan_and_archives_earlier_validation(scenario, tmp_path):
    plan = {"edits": [{"kind": "make_one_way", "street": "Column 2", "from": "Row 1", "to": "Row 2"}]}
    assert not trafficopt.evaluate(plan, scenario, micro=False, out=tmp_path / "run").recommended
    (tmp_path / "run" / "validation.json").write_text("earlier")
    scenarios_path = write_scenarios_file(
        tmp_path, 'built_in = false\n[[scenario]]\nname = "night"\nperiod = "off-peak"'
    )
    with shorten_equilibration():
        validation = trafficopt.validate(tmp_path / "run", scenarios=scenarios_path)
    assert validation.verdict == "The plan does harm in: night."
    assert (tmp_path / "run" / "validation-1.json").read_text() == "earlier"


@pytest.mark.slow
def test_validate_withdraws_plan_after_harm(optimized_run, scenario, tmp_path, monkeypatch):
    run_directory = shutil.copytree(optimized_run.folder, tmp_path / "run")
    kpis = dict.fromkeys(optimized_run.comparison.kpis, Change(100, 104, 4.0, (3.0, 5.0)))
    comparison = replace(optimized_run.comparison, kpis=kpis, significant=False)
    monkeypatch.setattr("trafficopt.study.validation.runner.compare_sequentially", lambda *_, **options: comparison)
    scenarios = write_scenarios_file(tmp_path, 'built_in = false\n[[scenario]]\nname = "busy"\ndemand = 1.1')
    assert "not recommended" in trafficopt.validate(run_directory, scenarios=scenarios, scenario=scenario).notes[0]
    assert json.loads((run_directory / "result.json").read_text())["status"] == "rejected"


@pytest.mark.slow
def test_validate_quotes_the_run_for_the_periods_that_it_measured(optimized_run, town_file, tmp_path):
    run_directory = shutil.copytree(optimized_run.folder, tmp_path / "run")
    record = json.loads((run_directory / "result.json").read_text())
    change = {"before": 100, "after": 99.07, "change_pct": -0.93, "ci95_pct": [-1.2, -0.66]}
    record["other_peak"] = {"period": "evening peak", "kpis": dict.fromkeys(record["kpis"], change)}
    (run_directory / "result.json").write_text(json.dumps(record))
    text = 'built_in = false\n[[scenario]]\nname = "as run"\n[[scenario]]\nname = "evening"\nperiod = "evening"'
    both_peaks = trafficopt.load_scenario(network=town_file, trips=300)
    validation = trafficopt.validate(run_directory, scenarios=write_scenarios_file(tmp_path, text), scenario=both_peaks)
    changes_pct = [result.comparison.travel_time.change_pct for result in validation.scenarios]
    assert changes_pct == [optimized_run.comparison.travel_time.change_pct, -0.93]


@pytest.mark.slow
def test_outcome_is_harm_if_only_the_plan_causes_gridlock(optimized_run):
    kpis = dict.fromkeys(optimized_run.comparison.kpis, Change(100, 115, 15.0, (-2.0, 32.0)))
    outcomes = [
        ScenarioResult(
            "busy", "", 1000, replace(optimized_run.comparison, kpis=kpis, significant=False, teleports=teleports)
        ).outcome
        for teleports in ((1, 40), (4, 6), (30, 40))
    ]
    assert outcomes == ["harms", "neutral", "neutral"]


@pytest.mark.slow
def test_validate_rejects_plan_changed_after_run(optimized_run, tmp_path):
    run_directory = shutil.copytree(optimized_run.folder, tmp_path / "run")
    (run_directory / "plan.json").write_text(json.dumps({"edits": [edit.entry for edit in optimized_run.edits[1:]]}))
    with pytest.raises(trafficopt.InputError, match="changed since the run"):
        trafficopt.validate(run_directory)


@pytest.mark.slow
def test_validate_rejects_inputs_changed_after_run(optimized_run, tmp_path):
    run_directory = shutil.copytree(optimized_run.folder, tmp_path / "run")
    setup = json.loads((run_directory / "run.json").read_text())
    setup["scenario"]["trips"] = 200
    (run_directory / "run.json").write_text(json.dumps(setup))
    with pytest.raises(trafficopt.InputError, match=r"trips in the files .* have changed since the run"):
        trafficopt.validate(run_directory)


@pytest.mark.slow
def test_verdict_does_not_rule_out_harm_with_wide_interval(optimized_run):
    kpis = dict.fromkeys(optimized_run.comparison.kpis, Change(100, 115, 15.0, (-2.0, 32.0)))
    scenario_result = ScenarioResult(
        "closure", "", 300, replace(optimized_run.comparison, kpis=kpis, significant=False)
    )
    assert Validation((scenario_result,), (), 0, optimized_run.folder).verdict.startswith(
        "Harm cannot be ruled out in: closure."
    )


@pytest.mark.slow
def test_built_in_variants_match_their_descriptions():
    scenario = trafficopt.load_scenario(city="florence-sketch", trips=3000)
    lanes, trips = scenario.network.base_state.lanes, scenario.model.trips
    variants, notes = list_built_in_variants(scenario, (), lanes * 100.0)
    scenarios = {variant.name: apply_variant(scenario, variant, ()) for variant in variants}
    assert len(scenarios) >= 7 and not notes
    assert [len(scenarios[name].model.trips) for name in ("morning", "demand-80", "demand-120")] == [3000, 2400, 3600]
    assert scenarios["off-peak"].model.trips.window_s.min() > trips.window_s.max()
    assert 0 < (scenarios["closure"].network.base_state.lanes != lanes).sum() < 20
    assert next(variant for variant in variants if variant.name == "closure").description.startswith("Ponte")
    shares = [np.bincount(demand.zones.origin, minlength=500) for demand in (trips, scenarios["perturbed"].model.trips)]
    assert 0.05 < np.abs(shares[0] - shares[1]).sum() / len(trips) < 0.3


def test_assumed_lanes_changes_only_assumed_lanes(scenario, tmp_path):
    network_path = write_osm(tmp_path / "t.osm", *build_grid(tags={2: {"highway": "primary"}}))
    assumed_scenario = trafficopt.load_scenario(network=network_path, trips=50, period="morning")
    variant, network = ScenarioVariant(name="wide", assumed_lanes=1), assumed_scenario.network
    added_lanes = apply_variant(assumed_scenario, variant, ()).network.base_state.lanes - network.base_state.lanes
    assert (added_lanes == [network.get_label(edge) == "Row 1" for edge in range(len(added_lanes))]).all()
    assert apply_variant(scenario, variant, ()).network is scenario.network  # its main roads are tagged


def test_od_filter_selects_rows_of_variant_matrix(scenario, tmp_path):
    (tmp_path / "od.csv").write_text("year,origin,destination,trips\n2020,A,B,10\n2030,A,B,50\n")
    (tmp_path / "zones.csv").write_text("id,lon,lat\nA,11.25,43.77\nB,11.256,43.774\n")
    text = '[[scenario]]\nname = "a"\nod = "od.csv"\nzones = "zones.csv"\nod_filter = "year=2030"'
    (variant,), _ = read_variants(write_scenarios_file(tmp_path, text))
    assert len(apply_variant(scenario, variant, ()).model.trips) == 50


@pytest.mark.slow
def test_perturb_trips_copies_sumo_vehicles_with_new_ids(tmp_path):
    trips = trafficopt.load_scenario(network=write_grid_model(tmp_path)).model.trips
    for seed, scale in enumerate((0.3, 1.2, 2.5)):
        perturbed_trips = perturb_trips(trips, scale, 0.2, np.random.default_rng(seed))
        assert len(perturbed_trips) == len(set(perturbed_trips.sumo_vehicles.ids)) == round(scale * len(trips))
        vehicles = perturbed_trips.sumo_vehicles
        first_edges = vehicles.route_edges[vehicles.route_offsets[:-1]]
        assert (perturbed_trips.access_points[perturbed_trips.origin, 0] == first_edges).all()


@pytest.mark.slow
def test_validate_labels_perturbed_sumo_model_as_screening(tmp_path):
    (rules_path := tmp_path / "lax.toml").write_text('off = ["lane_continuity"]')
    scenario = trafficopt.load_scenario(network=write_grid_model(tmp_path), rules=rules_path)
    plan = {"edits": [{"kind": "shift_lane", "edge": "C2B2"}]}
    run_directory = trafficopt.evaluate(plan, scenario, micro=False, workers=1, out=tmp_path / "run").folder
    text = 'built_in = false\n[[scenario]]\nname = "busy"\ndemand = 1.5\nperturb = 0.2'
    validation = trafficopt.validate(run_directory, scenarios=write_scenarios_file(tmp_path, text), workers=1)
    (scenario_result,) = validation.scenarios
    assert (scenario_result.trip_count, scenario_result.comparison.unfinished) == (453 + 6, (0, 0))
    assert validation.verdict.startswith("Screened in mesoscopic SUMO, not in the model's own configuration.")
    assert "mesoscopic screening only" in (run_directory / "report.html").read_text()
    assert trafficopt.compare_runs(run_directory).runs[0].validation_outcome.endswith("(mesoscopic screening)")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('[[scenario]]\nname = "a"\ndemnd = 2', "scenario 1 demnd: unknown key.*demand"),
        ('[[scenario]]\nname = "a"\ndemand = 120', "scenario 1 demand"),
        ('[[scenario]]\nname = "a"\n[[scenario]]\nname = "a"', "used twice"),
        ('[[scenario]]\nname = "a"\nod = "m.csv"', "`od` and `zones` together"),
        ("", "scenario"),
    ],
)
def test_read_variants_names_invalid_input(tmp_path, text, reason):
    with pytest.raises(trafficopt.InputError, match=reason):
        read_variants(write_scenarios_file(tmp_path, text))


@pytest.mark.slow
def test_validate_rejects_unknown_street_before_simulation(optimized_run, tmp_path):
    with pytest.raises(trafficopt.InputError, match=r"scenario 1 .*`close`: town has no street 'Row 9'"):
        trafficopt.validate(
            optimized_run.folder, scenarios=write_scenarios_file(tmp_path, '[[scenario]]\nname = "a"\nclose = "Row 9"')
        )
