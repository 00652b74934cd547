import numpy as np
import pytest
from lxml import etree
from sample_models import open_baseline, write_model
from samples import METERS_PER_DEGREE, ORIGIN, shorten_equilibration, write_bus_town, write_osm

from trafficopt import check, evaluate, load_scenario, optimize
from trafficopt.core.errors import InputError, RunError
from trafficopt.edits import apply_plan, enumerate_candidates
from trafficopt.edits.plan_file import read_plan
from trafficopt.study.pipeline import build_problem
from trafficopt.traffic.equilibrium import reassign_for_simulation
from trafficopt.traffic.objective import parse_objective
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.user_model.model import UserMicroModel

pytestmark = pytest.mark.slow

ADDITION = {"kind": "add_bus_lane", "way": 2, "direction": "forward"}
REMOVAL = {"kind": "remove_bus_lane", "street": "Row 1"}


def load_town(directory, tags):
    return load_scenario(network=write_bus_town(directory, {2: tags}), trips=50, period="morning")


def list_violated_rules(scenario, entry):
    return {violation.rule for violation in check({"edits": [entry]}, scenario).violations}


def load_corridor(directory):
    """A full bus every minute queues with the through traffic at a signal, beyond which it has a bus lane.

    Extending that lane upstream costs the left turn its own lane.
    """
    nodes = {1: (0, 0), 2: (300, 0), 3: (800, 0, {"highway": "traffic_signals"})}
    nodes |= {4: (1000, 0), 5: (800, 150), 6: (800, -150), 7: (300, 100)}
    ways = {
        way: (refs, {"highway": "secondary", "name": name, "lanes": lane_count})
        for way, (refs, name, lane_count) in enumerate(
            [
                ([1, 2], "West", 4),
                ([2, 3], "Main", 4),
                ([3, 4], "East", 2),
                ([5, 3, 6], "Cross", 2),
                ([2, 7], "Side", 2),
            ],
            1,
        )
    }
    ways[3][1].update({"lanes": 3, "lanes:forward": 2, "lanes:bus:forward": 1})
    network = write_osm(
        directory / "corridor.osm", nodes, ways, bus_routes=[([1, 2, 3], [1], {"ref": "1", "interval": "1"})]
    )
    points = {
        name: np.add(ORIGIN, np.divide(nodes[node][:2], METERS_PER_DEGREE))
        for name, node in zip("WENS", (1, 4, 5, 6), strict=True)
    }
    (directory / "zones.csv").write_text(
        "zone,lon,lat\n" + "".join(f"{name},{lon},{lat}\n" for name, (lon, lat) in points.items())
    )
    (directory / "od.csv").write_text(
        "origin,destination,begin,end,trips\nW,E,7:00,7:06,135\nW,N,7:00,7:06,25\nN,S,7:00,7:06,100\n"
    )
    (directory / "rules.toml").write_text("[occupancy]\nbus = 60")
    return load_scenario(
        network=network, od=directory / "od.csv", zones=directory / "zones.csv", rules=directory / "rules.toml"
    )


def test_search_finds_a_bus_lane_that_raises_vehicle_hours_and_lowers_person_hours(tmp_path):
    scenario = load_corridor(tmp_path)
    with shorten_equilibration():
        result = optimize(
            scenario,
            objective="person_time_h=1",
            edit_kinds="bus",
            method="greedy",
            max_edits=1,
            sumo_runs=4,
            workers=1,
            out=tmp_path / "run",
        )
    assert [edit.edit.kind for edit in result.edits] == ["add_bus_lane"]
    assert result.recommended
    assert result.micro.comparison.kpis["travel_time_h"].is_deterioration
    assert result.micro.comparison.kpis["person_time_h"].is_improvement
    assert result.bus_lines[0].journey_time_s.is_improvement
    assert "person time" in result.verdict
    assert read_plan(tmp_path / "run" / "plan.json", scenario.network) == (result.edits[0].edit,)


@pytest.mark.parametrize(
    ("tags", "entry", "expected_rules"),
    [
        ({"width": 7}, ADDITION, {"lane_width", "bus_lane_width", "it_lane_width", "it_design_width", "it_bus_width"}),
        ({}, ADDITION, {"new_lane"}),
        ({"width": 10.5}, ADDITION, set()),
        ({"lanes": 4}, ADDITION, set()),
        ({}, ADDITION | {"way": 1}, {"new_lane", "bus_lane_use"}),
        ({"lanes": 3, "lanes:forward": 2, "lanes:bus:forward": 1}, REMOVAL, set()),
    ],
)
def test_bus_lane_needs_room_and_buses(tmp_path, tags, entry, expected_rules):
    assert list_violated_rules(load_town(tmp_path, tags), entry) == expected_rules


def test_bus_lane_takes_the_buses_out_of_the_background_flow(tmp_path):
    problem = build_problem(load_town(tmp_path, {"lanes": 4}))
    network, before = problem.model.network, problem.static_assignment
    state = apply_plan(network, plan := read_plan({"edits": [ADDITION]}, network))
    after = reassign_for_simulation(problem.model, before, state, np.random.default_rng(0))
    edges = list(plan[0].edges)
    assert (state.lanes[edges].tolist(), state.bus_lanes[edges].tolist()) == ([1] * 3, [1] * 3)
    assert before.bus_flow.any() and not after.bus_flow.any()
    with pytest.raises(InputError, match="needs a bus lane"):
        apply_plan(network, read_plan({"edits": [REMOVAL]}, network))


def test_only_person_time_makes_bus_lanes_candidates(tmp_path):
    scenario = load_town(tmp_path, {"lanes": 4})
    default_kinds, person_kinds = (
        {edit.kind for edit in build_problem(scenario, objective=parse_objective(objective)).rule_engine.candidates}
        for objective in (None, "person_time_h=1,co2_kg=1")
    )
    assert person_kinds - default_kinds == {"add_bus_lane"}
    for edit in enumerate_candidates(scenario.network, selection="bus"):
        assert read_plan({"edits": [edit.to_entry(scenario.network)]}, scenario.network) == (edit,)


def test_search_rejects_a_plan_that_slows_a_line(tmp_path):
    scenario = load_town(tmp_path, {})
    problem = build_problem(scenario, estimates_bus_delay=True)
    small, large = (
        problem.check_plan(
            read_plan({"edits": [{"kind": "set_speed_limit", "way": 2, "speed_kph": speed_kph}]}, scenario.network)
        )
        for speed_kph in (35, 15)
    )
    assert not small.violations
    assert [(violation.rule, "Bus 7: East" in violation.message) for violation in large.violations] == [
        ("bus_delay", True)
    ]


def write_bus_model(directory):
    routes = (
        '<vType id="bus" vClass="bus"/>'
        '<flow id="car" from="A0A1" to="B1C1" via="A1B1" end="100" number="45" departLane="best"/>'
        '<flow id="bus" type="bus" line="1" begin="60" end="120" number="2" departLane="best">'
        '<route edges="A1B1 B1C1"/><stop busStop="stop" duration="10"/></flow>'
    )
    return write_model(directory, routes, '<busStop id="stop" lane="B1C1_1" startPos="40" endPos="70"/>', lane_count=2)


def test_bus_lane_is_patched_into_a_sumo_model_and_out_of_it(tmp_path):
    config, entry = write_bus_model(tmp_path), {"edge": ["A1B1", "B1C1"], "direction": "forward"}
    with open_baseline(config) as baseline:
        network = baseline.model.network
        plan = read_plan({"edits": [entry | {"kind": "add_bus_lane"}]}, network)
        samples = UserMicroModel(baseline).sample_network_state(
            state := apply_plan(network, plan), [1], untouched_only=True
        )
        assignment = reassign_for_simulation(baseline.model, baseline.assignment, state, np.random.default_rng(0))
        with pytest.raises(RunError, match="without lane queues"):
            baseline.simulator.run_simulation(assignment, 1)
    builder = create_meso_builder(baseline.model.junction_model, plan)
    simulator = Simulator(baseline.model, builder)
    mesoscopic_kpis = [simulator.run_simulation(arm, 1).kpis for arm in (baseline.assignment, assignment)]
    for before, after in (mesoscopic_kpis, (*samples.references["untouched"], *samples.after)):
        assert after.travel_time_h > before.travel_time_h
        assert max(after.line_times_s.values()) < max(before.line_times_s.values())

    (tmp_path / "m.net.xml").write_text(builder.patch_network(state).to_xml())
    with open_baseline(config) as baseline:
        network = baseline.model.network
        state = apply_plan(network, read_plan({"edits": [entry | {"kind": "remove_bus_lane"}]}, network))
        [restored] = UserMicroModel(baseline).sample_network_state(state, [1], untouched_only=True).after
        root = etree.fromstring(baseline.simulator.builder.patch_network(state).to_xml().encode())
    assert root.xpath("//lane[@id='A1B1_1']/@disallow") == ["pedestrian"]
    assert restored.travel_time_h < samples.after[0].travel_time_h


def test_confirmed_gain_that_slows_a_line_is_not_recommended(tmp_path):
    routes = (
        '<vType id="bus" vClass="bus"/><flow id="car" from="A1B1" to="B1C1" end="60" number="40" departLane="best"/>'
        '<flow id="bus" type="bus" line="1" end="60" number="1"><route edges="A0B0 B0C0"/></flow>'
    )
    entries = [
        {"kind": "set_speed_limit", "edge": ["A1B1", "B1C1"], "speed_kph": 70},
        {"kind": "set_speed_limit", "edge": ["A0B0", "B0C0"], "speed_kph": 15},
    ]
    (tmp_path / "rules.toml").write_text('off = ["speed_increase"]')
    scenario = load_scenario(network=write_model(tmp_path, routes, lane_count=2), rules=tmp_path / "rules.toml")
    result = evaluate({"edits": entries}, scenario, micro=False, workers=1)
    assert result.status == "rejected"
    assert [violation.rule for violation in result.rule_check.violations] == ["bus_delay"]
