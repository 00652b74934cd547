"""Each rule rejects one plan and allows another that differs from it minimally."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from rules.grid_network import (
    build_grid_network,
    build_plan,
    find_edges,
    find_violation_messages,
    replace_features,
    replace_streets,
)
from samples import write_grid_model

import trafficopt
from trafficopt.network.model import Provenance
from trafficopt.rules import EdgeFlows, RuleEngine, Settings
from trafficopt.rules.settings import Correction, Selection

ROW = (0, 2), (5, 2)
SEGMENT = (2, 2), (3, 2)
ONE_WAY = ("make_one_way", *SEGMENT)
NETWORK = build_grid_network()
SEGMENT_AREA = shapely.box(180, 170, 320, 230)
OTHER_AREA = shapely.box(180, 370, 320, 430)
SIDE_STREET = replace_streets(NETWORK, *ROW, lanes_basis=Provenance.ASSUMED)


def replace_row(**attributes):
    return replace_streets(NETWORK, *ROW, **attributes)


def add_landmarks(*landmarks, network=NETWORK):
    return replace_features(network, landmarks=tuple((kind, "", x, y) for kind, x, y in landmarks))


def ban_turns(network, *turns):
    pairs = {(find_edges(network, start, via)[0], find_edges(network, via, end)[0]) for start, via, end in turns}
    return replace(network, banned_turns=frozenset(pairs))


def build_row_correction(**attributes):
    return {"corrections": (Correction(Selection("Row 2"), **attributes),)}


def build_case(network, *edits, **settings):
    return network, edits, settings


ADD, SHIFT, REMOVE = (("add_lane", *ROW), ("shift_lane", *ROW), ("remove_lane", *ROW))
TWO_WAY, REVERSE = ("make_two_way", *ROW), ("reverse", *ROW)
WEST_BUS = replace_row(bus_route=(False, True))
OPPOSITE_ONE_WAY = ("make_one_way", *SEGMENT[::-1])
# The movements into the segment at its eastern end.
ENTRY_TURNS = [(start, (3, 2), (2, 2)) for start in ((4, 2), (3, 1), (3, 3), (2, 2))]
ONE_WAY_CORNER = replace_streets(NETWORK, (0, 0), (0, 1), lanes=(0, 1))

# rule id: (infeasible case, feasible case, substring of the message)
RULE_CASES = {
    "conflict": (
        build_case(NETWORK, ONE_WAY, OPPOSITE_ONE_WAY),
        build_case(NETWORK, ONE_WAY, ("make_one_way", (3, 2), (4, 2))),
        "edit 1",
    ),
    "edit_budget": (build_case(NETWORK, ONE_WAY, max_edits=0), build_case(NETWORK, ONE_WAY, max_edits=1), "allows 0"),
    "money_budget": (
        build_case(NETWORK, ONE_WAY, budget_eur=3999),
        build_case(NETWORK, ONE_WAY, budget_eur=4000),
        "EUR 4,000",
    ),
    "reachable": (
        build_case(ban_turns(NETWORK, *ENTRY_TURNS), OPPOSITE_ONE_WAY),
        build_case(ban_turns(NETWORK, *ENTRY_TURNS[1:]), OPPOSITE_ONE_WAY),
        "Row 2",
    ),
    "detour": (
        build_case(NETWORK, ONE_WAY, limits={"detour_m": 299}),
        build_case(NETWORK, ONE_WAY, limits={"detour_m": 300}),
        "300 m",
    ),
    "hospital_access": (
        build_case(add_landmarks(("hospital", 150, 205), network=build_grid_network(speed_mps=(4, 4))), ONE_WAY),
        build_case(add_landmarks(("hospital", 150, 205)), ONE_WAY),
        "75 s",
    ),
    "fire_access": (
        build_case(add_landmarks(("fire_station", 350, 205), network=build_grid_network(speed_mps=(4, 4))), ONE_WAY),
        build_case(add_landmarks(("fire_station", 150, 205), network=build_grid_network(speed_mps=(4, 4))), ONE_WAY),
        "75 s",
    ),
    "junction_balance": (
        build_case(ONE_WAY_CORNER, ("make_one_way", (1, 0), (0, 0))),
        build_case(ONE_WAY_CORNER, ("make_one_way", (0, 0), (1, 0))),
        "2 open approach(es) and 0 exit(s)",
    ),
    "dead_end": (
        build_case(SIDE_STREET, ("make_one_way", (1, 0), (0, 0))),
        build_case(
            build_grid_network(lanes_basis=Provenance.ASSUMED),
            ("make_one_way", (1, 0), (0, 0)),
            ("make_one_way", (0, 0), (0, 1)),
        ),
        "Row 0 and Column 0",
    ),
    "direction_flip": (
        build_case(replace_row(lanes=(1, 0)), ("reverse", *SEGMENT)),
        build_case(replace_row(lanes=(1, 0)), ("reverse", (4, 2), (5, 2))),
        "1 segment",
    ),
    "lane_continuity": (
        build_case(replace_row(lanes=(2, 2)), ("remove_lane", *SEGMENT)),
        build_case(replace_row(lanes=(2, 2)), REMOVE),
        "2 lanes to 1",
    ),
    "new_lane": (
        build_case(NETWORK, ADD),
        build_case(NETWORK, ADD, **build_row_correction(new_lane=True)),
        "2 lane(s) to 3",
    ),
    "lane_width": (
        build_case(replace_row(width_m=7.4), ADD, packs=("general",)),
        build_case(replace_row(width_m=7.5), ADD, packs=("general",)),
        "7.40 m wide",
    ),
    "divided_road": (
        build_case(replace_row(lanes=(2, 0), divided=True), TWO_WAY),
        build_case(replace_row(lanes=(2, 0)), TWO_WAY),
        "Row 2",
    ),
    "motorway": (
        build_case(replace_row(lanes=(3, 3), road_class="trunk", link=True), SHIFT),
        build_case(replace_row(lanes=(3, 3), road_class="primary", link=True), SHIFT),
        "trunk",
    ),
    "roundabout": (
        build_case(replace_row(lanes=(1, 0), roundabout=True), REVERSE),
        build_case(replace_row(lanes=(1, 0)), REVERSE),
        "Row 2",
    ),
    "via_restriction": (build_case(replace_row(via_restriction=True), ONE_WAY), build_case(NETWORK, ONE_WAY), "Row 2"),
    "tram": (
        build_case(replace_row(tram=True), ONE_WAY),
        build_case(replace_streets(NETWORK, (0, 3), (5, 3), tram=True), ONE_WAY),
        "Row 2",
    ),
    "bus_lane": (
        build_case(replace_row(lanes=(1, 0), bus_lanes=(0, 1)), REVERSE),
        build_case(replace_streets(replace_row(lanes=(1, 0)), (0, 3), (5, 3), bus_lanes=(0, 1)), REVERSE),
        "1 bus lane",
    ),
    "cycle_lane": (
        build_case(replace_row(cycle_lane=True), ONE_WAY),
        build_case(replace_row(cycle_lane=True, lanes=(2, 2)), SHIFT),
        "Row 2",
    ),
    "pedestrian_area": (
        build_case(replace_features(NETWORK, pedestrian_areas=SEGMENT_AREA), ONE_WAY),
        build_case(replace_features(NETWORK, pedestrian_areas=OTHER_AREA), ONE_WAY),
        "Row 2",
    ),
    "ztl": (
        build_case(replace_features(NETWORK, ztl=SEGMENT_AREA), ONE_WAY),
        build_case(replace_features(NETWORK, ztl=shapely.box(100, 199, 400, 400)), ONE_WAY),
        "hours",
    ),
    "protected": (
        build_case(NETWORK, ONE_WAY, protected=(Selection("Row 2"),)),
        build_case(NETWORK, ONE_WAY, protected=(Selection("Column 2"),)),
        "Row 2",
    ),
    "area": (build_case(NETWORK, ONE_WAY, area=OTHER_AREA), build_case(NETWORK, ONE_WAY, area=SEGMENT_AREA), "Row 2"),
    "bus_route": (build_case(WEST_BUS, ONE_WAY), build_case(WEST_BUS, OPPOSITE_ONE_WAY), "Row 2"),
    "bus_stop": (
        build_case(add_landmarks(("bus_stop", 250, 208)), OPPOSITE_ONE_WAY),
        build_case(add_landmarks(("bus_stop", 250, 208), network=WEST_BUS), OPPOSITE_ONE_WAY),
        "Row 2",
    ),
    "known_facts": (
        build_case(SIDE_STREET, ONE_WAY, known_facts_only=True),
        build_case(replace_row(width_m=6), ONE_WAY, known_facts_only=True),
        "Row 2",
    ),
    "it_minimum_lanes": (
        build_case(replace_row(lanes=(2, 0), road_class="primary", divided=True), REMOVE),
        build_case(replace_row(lanes=(3, 0), road_class="primary", divided=True), REMOVE),
        "D (urban arterial)",
    ),
    "it_separate_carriageways": (
        build_case(replace_row(lanes=(4, 0)), TWO_WAY, **build_row_correction(design_class="d")),
        build_case(replace_row(lanes=(4, 0)), TWO_WAY, **build_row_correction(design_class="e")),
        "class D",
    ),
    "it_lane_width": (build_case(replace_row(width_m=8.2), ADD), build_case(replace_row(width_m=8.25), ADD), "8.25 m"),
    "it_design_width": (
        build_case(replace_row(width_m=8.9, road_class="tertiary"), ADD),
        build_case(replace_row(width_m=9, road_class="tertiary"), ADD),
        "9.00 m",
    ),
    "it_bus_width": (
        build_case(replace_row(width_m=9.7, bus_route=(True, True)), ADD),
        build_case(replace_row(width_m=9.75, bus_route=(True, True)), ADD),
        "9.75 m",
    ),
}


@pytest.mark.parametrize("rule", RULE_CASES)
def test_rule_rejects_infeasible_plan(rule):
    (network, edits, settings), _, expected_text = RULE_CASES[rule]
    assert expected_text in find_violation_messages(network, *edits, **settings)[rule]


@pytest.mark.parametrize("rule", RULE_CASES)
def test_rule_allows_feasible_plan(rule):
    network, edits, settings = RULE_CASES[rule][1]
    assert find_violation_messages(network, *edits, **settings) == {}


@pytest.mark.parametrize(("rule", "limit"), [("residential_traffic", 300), ("school_traffic", 100)])
def test_traffic_limit_applies_to_sum_of_both_directions(rule, limit):
    network = add_landmarks(("school", 250, 240 if rule == "school_traffic" else 540))
    rule_engine, before, (edge,) = (
        RuleEngine(network),
        np.full(len(network.source), 900.0),
        find_edges(network, *SEGMENT),
    )
    after = before.copy()
    after[[edge, edge ^ 1]] += limit + 50, -50
    assert rule_engine.find_traffic_violations(EdgeFlows(before, after)) == ()
    after[edge ^ 1] += 1
    (violation,) = rule_engine.check((), EdgeFlows(before, after)).violations
    assert (violation.rule, violation.edit) == (rule, None)
    assert f"Row 2, a {rule.split('_')[0]} street, would carry {limit + 1} more" in violation.message


def test_traffic_limit_exempts_main_roads():
    network = add_landmarks(("school", 250, 240), network=build_grid_network(road_class="secondary"))
    assert (
        RuleEngine(network).find_traffic_violations(
            EdgeFlows(np.zeros(len(network.source)), np.full(len(network.source), 999))
        )
        == ()
    )


def test_rule_cases_cover_every_rule():
    settings = Settings(max_edits=1, budget_eur=1, known_facts_only=True, protected=(Selection("Row 2"),))
    check = RuleEngine(NETWORK, settings, area=SEGMENT_AREA).check(())
    declared_ids = {*check.checked, *(entry.rule for entry in check.not_checked)}
    junction_ids = "pedestrian_crossing", "roundabout_space", "signal_warrant", "u_turn"  # in test_junction_rules.py
    street_set_ids = "fixed_route", "speed_increase"  # see test_street_set_edits.py
    bus_lane_ids = "bus_lane_use", "bus_lane_width"  # see test_bus_lanes.py
    assert declared_ids == {
        *RULE_CASES,
        *junction_ids,
        *street_set_ids,
        *bus_lane_ids,
        "residential_traffic",
        "school_traffic",
    }


def test_rules_ignore_existing_deficiencies():
    assert find_violation_messages(replace_row(lanes=(1, 0), width_m=2.4, road_class="secondary"), REVERSE) == {}
    assert find_violation_messages(replace_row(lanes=(2, 0), width_m=4.5), TWO_WAY) == {}
    flipped_network = replace_streets(replace_row(lanes=(2, 0)), *SEGMENT, lanes=(0, 1))
    assert find_violation_messages(flipped_network, ("reverse", (0, 2), (5, 2))) == {}


def test_minimum_lanes_rule_depends_on_design_class():
    assert (
        "2 lanes in all"
        in find_violation_messages(replace_row(lanes=(2, 0), road_class="tertiary"), REMOVE)["it_minimum_lanes"]
    )
    assert (
        "a lane each way"
        in find_violation_messages(NETWORK, ONE_WAY, **build_row_correction(design_class="c"))["it_minimum_lanes"]
    )


def test_new_lane_rule_counts_opened_direction():
    assert "new_lane" in find_violation_messages(replace_row(lanes=(1, 0)), TWO_WAY)
    assert find_violation_messages(replace_row(lanes=(1, 0), width_m=5.5), TWO_WAY) == {}


def test_new_lane_permission_is_limited_to_one_lane_and_unknown_width():
    assert "new_lane" in find_violation_messages(
        replace_row(alternating=True), ADD, **build_row_correction(new_lane=True)
    )
    assert "it_lane_width" in find_violation_messages(
        replace_row(width_m=8), ADD, **build_row_correction(new_lane=True)
    )


def test_rules_allow_flip_and_lane_drop_between_main_junctions():
    network = replace_streets(
        replace_streets(NETWORK, (2, 0), (2, 5), road_class="tertiary"), (3, 0), (3, 5), road_class="tertiary"
    )
    assert find_violation_messages(replace_streets(network, *ROW, lanes=(1, 0)), ("reverse", *SEGMENT)) == {}
    assert find_violation_messages(replace_streets(network, *ROW, lanes=(2, 2)), ("remove_lane", *SEGMENT)) == {}


def test_bus_route_rule_preserves_u_turn_at_terminus():
    network = replace_streets(
        replace_streets(NETWORK, (0, 0), (0, 1), lanes=(0, 2)), (0, 0), (1, 0), bus_route=(True, True)
    )
    assert "Column 0 and Row 0" in find_violation_messages(network, ("make_two_way", (0, 1), (0, 0)))["bus_route"]


def test_check_evaluates_whole_plan_in_any_order():
    network = replace_streets(replace_streets(NETWORK, (0, 0), (1, 0), lanes=(1, 0)), (0, 0), (0, 1), lanes=(0, 1))
    pair = ("reverse", (0, 0), (1, 0)), ("reverse", (0, 1), (0, 0))
    assert "junction_balance" in find_violation_messages(network, pair[0])
    assert "junction_balance" in find_violation_messages(network, pair[1])
    assert find_violation_messages(network, *pair) == find_violation_messages(network, *pair[::-1]) == {}


def test_violation_has_edit_index_level_and_citation():
    network = replace_row(width_m=8.2)
    plan = build_plan(network, ("make_one_way", (2, 4), (3, 4)), ADD)
    details = {
        violation.rule: (violation.edit, violation.level, violation.citation)
        for violation in RuleEngine(network).check(plan).violations
    }
    assert details == {
        "it_lane_width": (1, "law", "DPR 495/1992, art. 140 (checked against the text)"),
        "it_design_width": (1, "design reference", "DM 6792/2001 (not checked against the text)"),
    }


def test_check_lists_rules_without_data_as_not_checked():
    def find_unchecked_rules(network, flows=None):
        check = RuleEngine(network).check((), flows)
        assert not {entry.rule for entry in check.not_checked} & set(check.checked)
        return {entry.rule: entry.reason for entry in check.not_checked}

    base_reasons, zero_flow = find_unchecked_rules(NETWORK), np.zeros(len(NETWORK.source))
    assert "no bus routes" in base_reasons["bus_route"]
    assert base_reasons.keys() - find_unchecked_rules(WEST_BUS).keys() == {"bus_route"}
    assert base_reasons.keys() - find_unchecked_rules(add_landmarks(("hospital", 0, 0))).keys() == {"hospital_access"}
    assert base_reasons.keys() - find_unchecked_rules(NETWORK, EdgeFlows(zero_flow, zero_flow)).keys() == {
        "residential_traffic"
    }


def test_check_lists_assumptions_as_site_checks():
    network = replace_streets(NETWORK, *ROW, lanes=(2, 0), lanes_basis=Provenance.ASSUMED)
    network = replace_streets(network, (0, 4), (5, 4), width_m=6)
    check = RuleEngine(network).check(build_plan(network, TWO_WAY, ("make_one_way", (2, 4), (3, 4))))
    (lane_check, width_check), other_checks = check.site_checks
    assert "Count the lanes of Row 2: 2 assumed" in lane_check
    assert "5.00 m" in width_check
    assert other_checks == ()


def test_rules_apply_to_unnamed_streets():
    network = replace_streets(build_grid_network(name=""), *ROW, lanes=(1, 0))
    assert "way " in find_violation_messages(network, ("reverse", *SEGMENT))["direction_flip"]


def test_bus_stop_rule_covers_sumo_stop_without_line(tmp_path):
    config_path, additional_path = write_grid_model(tmp_path), tmp_path / "grid.add.xml"
    additional_path.write_text(
        additional_path.read_text().replace("<busStop", '<busStop id="s" lane="A2B2_1"/><busStop')
    )
    scenario = trafficopt.load_scenario(network=config_path)

    def list_violated_rules(edge_id):
        check = trafficopt.check({"edits": [{"kind": "make_one_way", "edge": edge_id}]}, scenario)
        return [violation.rule for violation in check.violations]

    assert "bus_stop" in list_violated_rules("B2A2")
    assert "bus_stop" not in list_violated_rules("B2B3")
