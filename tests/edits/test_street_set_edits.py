"""Closures and speed limits: their locators, their states and their rules."""

from dataclasses import replace

import numpy as np
import pytest
from samples import METERS_PER_DEGREE, build_grid, build_town, write_osm

import trafficopt
from trafficopt import InputError
from trafficopt.edits import apply_plan, enumerate_candidates, list_edit_kinds
from trafficopt.edits.plan_file import read_plan
from trafficopt.rules import Settings
from trafficopt.rules.closures import ClosureRuleEngine

BLOCK = {"street": "Row 1", "from": "Column 1", "to": "Column 2"}
CLOSURE = {"kind": "close_street", **BLOCK}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    tags = {2: {"maxspeed": 50}, 3: {"maxspeed": 20}, 104: {"highway": "trunk"}}
    osm_path = write_osm(tmp_path_factory.mktemp("town") / "town.osm", *build_grid(tags=tags))
    return trafficopt.load_scenario(network=osm_path, trips=200, period="morning")


def read_edits(network, *entries):
    return read_plan({"edits": list(entries)}, network)


def build_state(network, *entries):
    return apply_plan(network, read_edits(network, *entries))


def check_entries(scenario, network, *entries, **settings):
    engine = ClosureRuleEngine(network, Settings(**settings), trips=scenario.model.trips)
    return engine.check(read_edits(network, *entries))


def list_rules(check):
    return [violation.rule for violation in check.violations]


@pytest.mark.parametrize(
    ("entry", "edge_count", "sentence"),
    [
        (CLOSURE, 2, "Close Row 1 between Column 1 and Column 2"),
        (CLOSURE | {"direction": "backward"}, 1, "Close Row 1 in the direction from Column 2 to Column 1"),
        (
            {"kind": "close_street", "street": "row 1", "through_traffic_only": True},
            6,
            "Close Row 1 to through traffic",
        ),
    ],
)
def test_closure_is_located_described_and_serialized(scenario, entry, edge_count, sentence):
    network = scenario.network
    [edit] = read_edits(network, entry)
    assert len(apply_plan(network, [edit]).closed_edges) == edge_count
    assert edit.describe(network).sentence == sentence
    assert read_edits(network, edit.to_entry(network)) == (edit,)


def test_closure_includes_one_way_street_that_leads_only_to_it(tmp_path):
    nodes, ways = build_grid()
    one_way = {"highway": "tertiary", "oneway": "yes"}
    ways |= {201: ([1, 99], {"name": "Ramp", **one_way}), 202: ([99, 6], {"name": "Bridge", **one_way})}
    network = build_town(tmp_path, nodes | {99: (120, 80)}, ways)
    state = build_state(network, {"kind": "close_street", "way": 202})
    assert sorted(map(network.get_label, state.closed_edges)) == ["Bridge", "Ramp"]


def test_closure_between_cross_streets_includes_both_carriageways(tmp_path):
    nodes, ways = build_grid()
    carriageway = {"name": "Boulevard", "highway": "primary", "oneway": "yes"}
    ways |= {201: ([1, 98, 6], carriageway), 202: ([6, 99, 1], carriageway)}
    network = build_town(tmp_path, nodes | {98: (130, 70), 99: (70, 130)}, ways)
    entry = {"kind": "close_street", "street": "Boulevard", "from": "Row 0", "to": "Row 1"}
    assert len(build_state(network, entry).closed_edges) == 2
    assert len(build_state(network, entry | {"direction": "forward"}).closed_edges) == 1


def test_closure_includes_the_parallel_copy_of_a_turn_restriction(scenario):
    network = scenario.network
    [index] = read_edits(network, CLOSURE)[0].segments
    segment = replace(network.segments[index], street=replace(network.segments[index].street, via_restriction=True))
    copy = replace(segment, street=replace(segment.street, lanes=(1, 0)), edge_ids=("copy", "-copy"))
    network = replace(network, segments=(*network.segments[:index], segment, *network.segments[index + 1 :], copy))
    assert len(build_state(network, CLOSURE).closed_edges) == 3


def test_trip_ends_move_to_open_streets_in_both_arms_and_are_counted(scenario):
    network, trips = scenario.network, scenario.model.trips
    state = build_state(network, CLOSURE)
    access_points = trips.find_open_access_points(state)
    assert state.lanes[access_points[access_points >= 0]].all()
    assert (trips.find_open_access_points(network.base_state.build_control_state(state)) == access_points).all()
    assert not scenario.model.find_unroutable_trips(state).any()
    check = check_entries(scenario, network, CLOSURE)
    assert not check.violations
    assert check.closures.moved_trips == np.isin(trips.end_edges, state.closed_edges).any(axis=0).sum() > 0
    assert f"{check.closures.moved_trips} trips start or end" in check.site_checks[0][-1]


def test_closure_names_the_bus_line_and_its_diversion(scenario):
    route = tuple(build_state(scenario.network, {"kind": "close_street", "street": "Row 1"}).closed_edges)
    network = replace(scenario.network, features=replace(scenario.network.features, bus_routes={"14": route}))
    check = check_entries(scenario, network, CLOSURE)
    assert list_rules(check) == ["bus_route"]
    assert "Line 14 could no longer follow its route at Row 1. Divert it via Column 1" in check.violations[0].message
    assert [diversion.added_m for diversion in check.closures.bus_diversions] == pytest.approx([400, 400], abs=10)
    assert "Line 14" in check_entries(scenario, network, CLOSURE, off=("bus_route",)).site_checks[0][0]
    assert not check_entries(scenario, network, CLOSURE | {"through_traffic_only": True}).violations


def test_closure_is_subject_to_detour_and_emergency_limits(scenario):
    network = scenario.network
    x, y = network.midpoints[read_edits(network, CLOSURE | {"from": "Column 0", "to": "Column 1"})[0].segments[0]]
    network = replace(network, features=replace(network.features, landmarks=(("fire_station", "", x, y),)))
    limits = {"detour_m": 300, "emergency_delay_s": 5}
    assert list_rules(check_entries(scenario, network, CLOSURE, limits=limits)) == ["detour", "fire_access"]
    entry = CLOSURE | {"through_traffic_only": True}
    assert list_rules(check_entries(scenario, network, entry, limits=limits)) == ["detour"]


def test_closure_that_splits_the_network_is_a_violation(scenario):
    entries = [CLOSURE | {"street": f"Row {row}"} for row in range(4)]
    assert "reachable" in list_rules(check_entries(scenario, scenario.network, *entries))


def test_zone_lowers_only_higher_limits_below_trunk_roads(scenario):
    corners_m = [(-50, -50), (650, -50), (650, 650), (-50, 650)]
    polygon = np.add((11.25, 43.77), np.divide(corners_m, METERS_PER_DEGREE)).tolist()
    network, entry = scenario.network, {"kind": "set_speed_limit", "polygon": polygon, "speed_kph": 30}
    state = build_state(network, entry)
    limits_kph = {network.get_label(edge): round(3.6 * speed) for edge, speed in enumerate(state.speed_mps)}
    assert (limits_kph["Row 1"], limits_kph["Row 2"]) == (30, 20)
    assert limits_kph["Column 3"] > 30
    assert not check_entries(scenario, network, entry, CLOSURE).violations


@pytest.mark.parametrize(("speed_kph", "expected_rules"), [(70, []), (90, ["speed_increase"])])
def test_raised_limit_is_capped_and_needs_an_audit(scenario, speed_kph, expected_rules):
    check = check_entries(scenario, scenario.network, {"kind": "set_speed_limit", **BLOCK, "speed_kph": speed_kph})
    assert list_rules(check) == expected_rules
    assert "audit the safety" in check.site_checks[0][0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kind": "close_street", "street": "Row 1", "direction": "forward"}, "needs a section"),
        ({"kind": "set_speed_limit", "street": "Row 1", "speed_kph": 50}, "50 km/h already"),
        ({"kind": "set_speed_limit", "street": "Row 1", "speed_kph": 0}, "speed_kph"),
        ({"kind": "set_speed_limit", "polygon": [[43, 11], [44, 11], [44, 12]], "speed_kph": 30}, "contains no street"),
    ],
)
def test_invalid_entry_is_rejected(scenario, entry, message):
    with pytest.raises(InputError, match=message):
        read_edits(scenario.network, entry)


def test_search_does_not_propose_closures_or_speed_limits(scenario):
    assert not {"close_street", "set_speed_limit"} & {edit.kind for edit in enumerate_candidates(scenario.network)}
    with pytest.raises(InputError, match="takes only"):
        list_edit_kinds("close_street")
