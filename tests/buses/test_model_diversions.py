"""A SUMO model's own buses at a closure, and those that sumo discards."""

import numpy as np
import pytest
from lxml import etree
from sample_models import open_baseline, run_plain_sumo, write_model
from samples import shorten_equilibration

import trafficopt
from trafficopt.edits import apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.study.mitigation import apply_given_edits, read_given_plan
from trafficopt.traffic.buses.totals import add_paired_bus_totals
from trafficopt.traffic.kpis import Kpis
from trafficopt.traffic.replication import assign_arms
from trafficopt.traffic.user_model.model import UserMicroModel

pytestmark = pytest.mark.slow

CLOSURE = {"kind": "close_street", "edge": "B0C0"}
CARS = '<vType id="coach" vClass="bus"/><flow id="car" from="A2B2" to="B2C2" end="20" number="2"/>'
EDGES = "A0B0 B0C0 C0C1 C1C2"
BUS_STOP = '<busStop id="stop" lane="B0C0_1" startPos="40" endPos="70"/>'
STOPS = '<stop busStop="stop" duration="20"/><stop lane="C1C2_1" endPos="60" duration="7"/>'
BUS = f'<vehicle id="bus_7_0" type="coach" depart="0"><route edges="{EDGES}"/>{STOPS}</vehicle>'
# One bus for each way to define a route and its stops.
BUSES = (
    f'<route id="named" edges="{EDGES}">{STOPS}</route><route id="unused" edges="{EDGES}">{STOPS}</route>{BUS}'
    '<flow id="flow" type="coach" line="8" route="named" begin="60" end="61" number="1"/>'
    f'<trip id="trip" type="coach" line="9" from="A0B0" to="C1C2" depart="120">{STOPS}</trip>'
)


def load_model(directory, vehicles=BUS):
    return trafficopt.load_scenario(network=write_model(directory, CARS + vehicles, BUS_STOP))


def list_rules(scenario, *entries):
    return [violation.rule for violation in trafficopt.check({"edits": list(entries)}, scenario).violations]


def apply_entry(network, entry):
    return apply_plan(network, read_plan({"edits": [entry]}, network))


def test_check_names_the_line_and_its_diversion(tmp_path):
    scenario = load_model(tmp_path)
    check = trafficopt.check({"edits": [CLOSURE]}, scenario)
    [diversion] = check.closures.bus_diversions
    assert [violation.rule for violation in check.violations] == ["bus_route"]
    assert diversion.line == scenario.model.buses.lines[0].name == "bus_7 (A0B0 → C1C2)"
    assert (len(diversion.via), diversion.added_m) == (2, pytest.approx(0, abs=15))
    assert not list_rules(scenario, CLOSURE | {"through_traffic_only": True})


@pytest.mark.parametrize(
    ("vehicles", "edge_id"),
    [
        (BUS, "C1C2"),
        (BUS.replace(' type="coach"', ""), "B0C0"),
        (
            BUS + '<person id="p" depart="0" departPos="50"><ride from="B0C0" to="C1C2" lines="bus_7_0"/></person>',
            "B0C0",
        ),
    ],
    ids=["terminus", "car with stops", "stop with passengers"],
)
def test_fixed_route_that_cannot_be_diverted_is_a_violation(tmp_path, vehicles, edge_id):
    assert "fixed_route" in list_rules(load_model(tmp_path, vehicles), CLOSURE | {"edge": edge_id})


def test_plan_cannot_block_the_diversion_of_a_given_closure(tmp_path):
    today = load_model(tmp_path)
    scenario = apply_given_edits(today, read_given_plan({"edits": [CLOSURE]}, today).edits)
    bans = [{"kind": "ban_turn", "from_edge": "A0B0", "to_edge": edge_id} for edge_id in ("B0B1", "B0A0")]
    assert "fixed_route" not in list_rules(scenario, bans[0])
    assert "fixed_route" in list_rules(scenario, *bans)


@shorten_equilibration()
def test_buses_take_the_diversion_with_their_stops_in_both_models(tmp_path):
    with open_baseline(write_model(tmp_path / "model", CARS + BUSES, BUS_STOP)) as baseline:
        state = apply_entry(baseline.model.network, CLOSURE)
        UserMicroModel(baseline).export_pair(state, 1, tmp_path)
        baseline.simulator.export_files(assign_arms(baseline, state)[1], 1, tmp_path, "meso-after")
    for name in ("micro-after", "meso-after"):
        options = "--vehroute-output=routes.xml", "--stop-output=stops.xml"
        run_plain_sumo(tmp_path / f"{name}.sumocfg", tmp_path, *options)
        routes, stops = (etree.parse(tmp_path / file) for file in ("routes.xml", "stops.xml"))
        assert routes.xpath("vehicle[@type='coach']//route[last()]/@edges") == ["A0B0 B0B1 B1C1 C1C2"] * 3
        durations_s = [float(stop.get("ended")) - float(stop.get("started")) for stop in stops.getroot()]
        segment_s = 10 * (name == "meso-after")  # a mesoscopic stop includes the drive along its segment
        assert np.sort(durations_s) - segment_s == pytest.approx([7] * 3 + [20] * 3, abs=2)


@shorten_equilibration()
def test_diversion_is_not_credited_as_a_shortcut(tmp_path):
    bus = '<vehicle id="bus" type="coach" depart="0"><route edges="A0B0 B0C0 C0C1 C1B1 B1A1"/></vehicle>'
    with open_baseline(write_model(tmp_path, CARS + bus)) as baseline:
        state = apply_entry(baseline.model.network, CLOSURE)
        samples = UserMicroModel(baseline).sample_network_state(state, [1], untouched_only=True)
        assert len(baseline.model.buses.get_routes(state).fixed_vehicles[0].edges) == 3
    [before], [after] = samples.references["untouched"], samples.after
    assert after.distance_km == pytest.approx(before.distance_km, rel=0.06)
    assert after.person_time_h > 0.8 * before.person_time_h


def test_discarded_bus_is_charged_for_its_passengers_and_its_line(tmp_path):
    model = load_model(tmp_path).model
    kpis = Kpis(10.0, 0.0, 0.0, 0.0, 0.0, teleports=0, unfinished=0, person_time_h=20.0)
    states, vehicle_s = [model.network.base_state] * 2, np.array([[360.0], [np.nan]])
    before, after = add_paired_bus_totals(model.buses, states, [kpis] * 2, vehicle_s)
    assert (before.person_time_h, *before.line_times_s.values()) == (20, 360)
    assert (after.person_time_h, *after.line_times_s.values()) == pytest.approx((20 + (25 - 2) * 0.6, 360 + 1800))
