"""End-to-end tests of `optimize` and `evaluate`, in SUMO."""

import json

import numpy as np
import pytest
from lxml import etree
from samples import write_braess, write_grid_model

import trafficopt
from trafficopt.core.progress import Progress
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.sumo_tools.programs import run_program

pytestmark = pytest.mark.slow


def run_plain_sumo(config, output_directory, seed=987):
    """Return the total travel time (h), and each vehicle's scheduled departure (s)."""
    run_program(
        "sumo", "-c", config, f"--seed={seed}", "--tripinfo-output=trips.xml", working_directory=output_directory
    )
    trips = etree.parse(output_directory / "trips.xml").findall("tripinfo")
    hours = sum(float(trip.get("duration")) + float(trip.get("departDelay")) for trip in trips) / 3600
    return hours, {
        trip.get("id"): round(float(trip.get("depart")) - float(trip.get("departDelay")), 1) for trip in trips
    }


@pytest.fixture(scope="module")
def braess_scenario(tmp_path_factory):
    return trafficopt.load_scenario(network=write_braess(tmp_path_factory.mktemp("braess")))


@pytest.fixture(scope="module")
def town_scenario(town_file):
    return trafficopt.load_scenario(network=town_file, trips=300)


@pytest.fixture(scope="module")
def progress_updates():
    """Filled by `confirmed_result`."""
    return []


@pytest.fixture(scope="module")
def confirmed_result(town_scenario, progress_updates, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return trafficopt.optimize(town_scenario, max_edits=3, sumo_runs=8, out=out, on_progress=progress_updates.append)


@pytest.mark.parametrize(
    "options", [{"method": "dqn"}, {"method": "annealing"}, {"method": "sarsa"}, {"reward": "sumo"}]
)
def test_search_closes_braess_link(braess_scenario, options):
    result = trafficopt.optimize(braess_scenario, max_edits=1, sumo_runs=24, micro=False, **options)
    link = braess_scenario.network.edge_ids.index("ab")
    assert result.flows.per_hour[0][link] > 500
    assert result.flows.per_hour[1][link] == 0
    assert result.comparison.kpis["travel_time_h"].ci95_pct[1] < -3
    assert result.search.sumo_run_count <= 24


def test_run_directory_reproduces_gain_in_plain_sumo(confirmed_result, tmp_path):
    result = confirmed_result
    record = json.loads((result.folder / "result.json").read_text())
    assert 1 <= len(record["edits"]) <= 3
    assert record["sumo_runs"] <= 8
    assert {variant["lane_change"] for edit in record["edits"] for variant in edit["lane_variants"]} == {1}
    assert (record["status"], record["recommended"], record["micro"]["confirmed"]) == ("recommended", True, True)
    assert (record["trips"], record["unfinished"], len(record["seeds"])) == (300, {"before": 0, "after": 0}, 10)
    assert all(record["kpis"][name]["ci95_pct"][1] < 0 for name in ("travel_time_h", "delay_h", "fuel_l", "co2_kg"))
    assert {"report.html", "kpis.csv", "edits.geojson"} <= {path.name for path in result.folder.iterdir()}
    (before, departures_before), (after, departures_after) = (
        run_plain_sumo(result.folder / "sumo" / f"{arm}.sumocfg", tmp_path) for arm in ("before", "after")
    )
    assert departures_before == pytest.approx(departures_after, abs=0.11)
    assert before == pytest.approx(record["kpis"]["travel_time_h"]["before"], rel=0.02)
    assert 100 * (after / before - 1) < record["kpis"]["travel_time_h"]["change_pct"] * 2 / 3


def test_measured_steps_add_up_to_about_the_confirmed_change(confirmed_result):
    record = json.loads((confirmed_result.folder / "result.json").read_text())
    steps = {tuple(edit["measurement"]["edit_numbers"]): edit["measurement"] for edit in record["edits"]}
    assert sorted(number for numbers in steps for number in numbers) == [*range(1, len(record["edits"]) + 1)]
    assert all(step["change_h"] < -step["standard_error_h"] < 0 and step["seed_count"] > 1 for step in steps.values())
    total_pct = sum(step["change_pct"] for step in steps.values())
    assert total_pct == pytest.approx(record["micro"]["city_change_pct"], rel=0.5)


def test_progress_is_monotonic_and_estimates_remaining_time(confirmed_result, progress_updates):
    updates = progress_updates
    assert [update.done for update in updates] == sorted(update.done for update in updates)
    assert updates[-1].done == pytest.approx(1)
    assert any(update.left_s for update in updates)


def test_optimize_is_reproducible_with_any_worker_count(town_file, tmp_path, monkeypatch):
    scenario = trafficopt.load_scenario(network=town_file, trips=300, period="morning")
    serial = trafficopt.optimize(scenario, max_edits=1, sumo_runs=4, workers=1)
    monkeypatch.setenv("TRAFFICOPT_CACHE", str(tmp_path / "empty"))  # the parallel study repeats every SUMO run
    monkeypatch.setenv("TRAFFICOPT_CACHE_MB", "0")
    parallel = trafficopt.optimize(scenario, max_edits=1, sumo_runs=4, workers=3)
    assert [edit.entry for edit in serial.edits] == [edit.entry for edit in parallel.edits] != []
    assert serial.comparison == parallel.comparison
    assert serial.micro.comparison == parallel.micro.comparison


def test_evaluate_reproduces_comparison_of_optimize(confirmed_result, town_scenario):
    result = confirmed_result
    assert not trafficopt.check(result.folder / "plan.json", town_scenario).violations
    assert trafficopt.evaluate(result.folder / "plan.json", town_scenario, micro=False).comparison == result.comparison


def test_optimize_extends_fixed_plan(confirmed_result, town_scenario):
    fixed_entry = confirmed_result.edits[-1].entry
    result = trafficopt.optimize(
        town_scenario, max_edits=3, sumo_runs=8, keep={"edits": [fixed_entry]}, method="greedy", micro=False
    )
    assert (result.edits[0].is_kept, result.edits[0].measurement) == (True, None)
    assert result.edits[0].entry == fixed_entry
    assert len(result.edits) > 1
    assert all(rejected.edit.estimate_pct > 3 * result.edits[1].estimate_pct for rejected in result.rejected_edits)
    with pytest.raises(trafficopt.InputError, match="has 1 edits"):
        trafficopt.optimize(town_scenario, max_edits=0, keep={"edits": [fixed_entry]})


def test_optimize_proposes_plan_on_small_budget_of_sumo_rewards(town_file):
    morning = trafficopt.load_scenario(network=town_file, trips=300, period="morning")
    result = trafficopt.optimize(morning, method="greedy", reward="sumo", sumo_runs=14, max_edits=1, micro=False)
    assert result.status == "screened"
    assert result.search.sumo_run_count <= 14


def test_empty_plan_has_zero_change_and_is_not_recommended(town_scenario):
    result = trafficopt.optimize(town_scenario, max_edits=0)
    assert {(change.change_pct, change.ci95_pct) for change in result.comparison.kpis.values()} == {(0, (0, 0))}
    assert "no change is recommended" in result.verdict


def test_placebo_edit_is_not_significant():
    scenario = trafficopt.load_scenario(city="florence-sketch", trips=3000, period="morning")
    network = scenario.network
    with open_study(scenario, build_problem(scenario), seed=0, workers=2, progress=Progress()) as study:
        at_signal = np.array([junction.signal for junction in network.junctions])[network.target]
        speed = network.base_state.speed_mps.copy()
        speed[np.argmax(scenario.model.get_edge_counts(study.baseline.assignment) * at_signal)] += 0.01
        comparison = study.confirm_state(network.base_state.apply({"speed_mps": dict(enumerate(speed))}))[0].comparison
    assert comparison.kpis["travel_time_h"].change_pct != 0
    assert not comparison.significant


def test_evaluate_preserves_sumo_model(tmp_path):
    (tmp_path / "model").mkdir()
    write_grid_model(tmp_path / "model")
    originals = {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    plan = {"edits": [{"kind": "shift_lane", "edge": "C2B2"}, {"kind": "shift_lane", "edge": "A1B1"}]}
    (tmp_path / "lax.toml").write_text('off = ["lane_continuity"]')
    scenario = trafficopt.load_scenario(network=tmp_path / "model" / "grid.sumocfg", rules=tmp_path / "lax.toml")
    result = trafficopt.evaluate(plan, scenario, micro=False, out=tmp_path / "run")
    assert {path: path.read_bytes() for path in (tmp_path / "model").iterdir()} == originals
    assert (result.trip_count, result.comparison.unfinished, result.retimed_signals) == (308, (0, 0), ())
    sumo_directory = tmp_path / "run" / "sumo"
    routes = etree.parse(sumo_directory / "after.rou.xml")
    assert routes.xpath("vehicle[@id='bus.0']/route/@edges | vehicle[@id='bus.0']/stop/@busStop") == [
        "A0B0 B0C0 C0D0",
        "stop",
    ]
    assert routes.xpath("vType[@id='small']/@length") == ["3.5"]
    assert etree.parse(sumo_directory / "both.add.xml").xpath("tlLogic[@programID='own']/phase[1]/@duration") == ["55"]
    assert len(run_plain_sumo(sumo_directory / "after.sumocfg", tmp_path)[1]) == 308
    micro = [
        "-n",
        sumo_directory / "after.net.xml",
        "-r",
        sumo_directory / "after.rou.xml",
        "-a",
        "model/grid.add.xml",
        "-b",
        "25000",
        "-t",
    ]
    assert "Inserted: 308" in run_program("sumo", *micro, working_directory=tmp_path)


def test_time_limit_stops_search_with_a_note(town_scenario):
    result = trafficopt.optimize(town_scenario, method="greedy", minutes=1e-6, micro=False)
    assert result.search.sumo_run_count <= 4  # at most the current proposal, on two seeds in each peak
    assert any("cut short" in note for note in result.notes)


def test_optimize_does_not_overwrite_output_directory(town_scenario, tmp_path):
    (tmp_path / "plan.json").write_text("user content")
    with pytest.raises(trafficopt.InputError, match="not empty"):
        trafficopt.optimize(town_scenario, out=tmp_path)
    assert (tmp_path / "plan.json").read_text() == "user content"
