"""The rules of junction edits. Most tests use `SetValues`, because the rules read an edit's delta and not its kind."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
import shapely
from rules.grid_network import SIZE, build_grid_network, find_edges, replace_features, replace_streets
from samples import write_grid_model

import trafficopt
from trafficopt.core.errors import InputError
from trafficopt.edits import EDIT_KINDS, Edit, UnitCost
from trafficopt.edits.junction_entry import JunctionLocator
from trafficopt.network.model import Provenance, RightOfWay
from trafficopt.rules import RuleEngine, Settings
from trafficopt.rules.corrections import apply_corrections
from trafficopt.rules.settings import Correction, JunctionFacts, Selection
from trafficopt.rules.settings_file import read_settings

CENTER, WEST, EAST, SOUTH, NORTH = (2, 2), (1, 2), (3, 2), (2, 1), (2, 3)
JUNCTION, JUNCTION_NAME = 2 * SIZE + 2, "junction of Column 2 and Row 2"
NETWORK = build_grid_network()
ENTRIES = {start: find_edges(NETWORK, start, CENTER)[0] for start in (WEST, EAST, SOUTH, NORTH)}


@dataclass(frozen=True)
class SetValues(Edit):
    """`values` are (array name, index, value)."""

    values: tuple

    kind, unit_cost = "set_values", UnitCost(1, 0, 0, "assumed")
    enumerate_candidates = from_entry = to_entry = describe = None

    def apply(self, state):
        return {name: {index: value} for name, index, value in self.values}


@pytest.fixture(autouse=True)
def register_set_values(monkeypatch):
    monkeypatch.setitem(EDIT_KINDS, SetValues.kind, SetValues)


def find_turn(start, via, end):
    return find_edges(NETWORK, start, via) + find_edges(NETWORK, via, end)


def build_ban(start, via, end):
    return EDIT_KINDS["ban_turn"](find_turn(start, via, end))


def build_junction_edit(*values):
    return SetValues(tuple(ENTRIES.values()), values)


def add_signal(network):
    junctions = [replace(junction, signal=index == JUNCTION) for index, junction in enumerate(network.junctions)]
    return replace(network, junctions=tuple(junctions))


def replace_row(**attributes):
    return replace_streets(NETWORK, (0, 2), (5, 2), **attributes)


def state_facts(**facts):
    return {"junctions": (JunctionFacts(JunctionLocator(streets=["Row 2", "Column 2"]), **facts),)}


def create_rule_engine(network, approach_vph=None, area=None, **settings):
    """`approach_vph` has the flow by entry edge."""
    flows = np.zeros(len(network.movements.entry))
    for entry, flow_vph in (approach_vph or {}).items():
        flows[network.movements.first_movement[entry]] = flow_vph
    get_flows = (lambda: flows) if approach_vph else None
    return RuleEngine(network, Settings(**settings), area=area, get_movement_flows=get_flows)


def check_plan(network, *plan, **options):
    return create_rule_engine(network, **options).check(plan)


def find_messages(network, *plan, **options):
    return {violation.rule: violation.message for violation in check_plan(network, *plan, **options).violations}


def join_site_checks(network, edit):
    return " ".join(check_plan(network, edit).site_checks[0])


LEFT_TURN = find_turn(WEST, CENTER, NORTH)
BAN = build_ban(WEST, CENTER, NORTH)
ALLOW = EDIT_KINDS["allow_turn"](LEFT_TURN)
ARROWS = SetValues(LEFT_TURN[:1], (("turn_lanes", LEFT_TURN[0], "left|through;right"),))
BAY = SetValues(LEFT_TURN, (("bay_length_m", NETWORK.get_movement(*LEFT_TURN), 40.0),))
SIGNAL = build_junction_edit(("has_signal", JUNCTION, True))
RETIME = build_junction_edit(("signal_timing", JUNCTION, "timing"))
ACTUATE = build_junction_edit(("has_signal", JUNCTION, True), ("is_actuated", JUNCTION, True))
ROUNDABOUT = build_junction_edit(("has_signal", JUNCTION, False), ("ring_lanes", JUNCTION, 1))
PRIORITY = build_junction_edit(("has_signal", JUNCTION, False), ("right_of_way", ENTRIES[WEST], RightOfWay.GIVE_WAY))
# name: (edit, function that makes it applicable to a network)
EDITS = {
    "retime": (RETIME, add_signal),
    "actuate": (ACTUATE, add_signal),
    "ban": (BAN, replace),
    "allow": (ALLOW, lambda network: replace(network, banned_turns=frozenset([LEFT_TURN]))),
    "arrows": (ARROWS, replace),
    "signal": (SIGNAL, replace),
    "priority": (PRIORITY, replace),
    "roundabout": (ROUNDABOUT, replace),
    "bay": (BAY, replace),
}
AREA = shapely.box(80, 170, 320, 230)
ALL_BUT_TIMING = EDITS.keys() - {"retime", "actuate"}


@pytest.mark.parametrize(
    ("rule", "network", "options", "expected_names"),
    [
        ("bus_lane", replace_row(bus_lanes=(1, 0)), {}, {"bay", "roundabout"}),
        ("cycle_lane", replace_row(cycle_lane=True), {}, {"bay"}),
        ("new_lane", replace_row(alternating=True), {}, {"bay"}),
        ("tram", replace_row(tram=True), {}, ALL_BUT_TIMING - {"ban"}),
        ("tram", replace_streets(NETWORK, CENTER, EAST, tram=True), {}, ALL_BUT_TIMING - {"ban"}),
        ("motorway", replace_row(road_class="trunk"), {}, ALL_BUT_TIMING),
        ("roundabout", replace_row(roundabout=True), {}, ALL_BUT_TIMING),
        ("via_restriction", replace_row(via_restriction=True), {}, ALL_BUT_TIMING),
        ("ztl", replace_features(NETWORK, ztl=AREA), {}, EDITS.keys()),
        ("pedestrian_area", replace_features(NETWORK, pedestrian_areas=AREA), {}, EDITS.keys()),
        ("protected", NETWORK, {"protected": (Selection("Row 2"),)}, EDITS.keys()),
        ("area", NETWORK, {"area": shapely.box(0, 300, 500, 500)}, EDITS.keys()),
        (
            "known_facts",
            replace_row(lanes_basis=Provenance.ASSUMED),
            {"known_facts_only": True},
            {"arrows", "priority", "roundabout", "bay"},
        ),
    ],
)
def test_street_rule_rejects_only_the_changes_that_it_concerns(rule, network, options, expected_names):
    create_engine = cache(lambda prepare: create_rule_engine(prepare(network), **options))
    rejected_names = {
        name
        for name, (edit, prepare) in EDITS.items()
        if any(violation.rule == rule for violation in create_engine(prepare).check([edit]).violations)
    }
    assert rejected_names == expected_names


@pytest.mark.parametrize(
    ("network", "edit", "expected_text"),
    [
        (NETWORK, BAN, f"turn at the {JUNCTION_NAME} is allowed today"),
        (EDITS["allow"][1](NETWORK), ALLOW, "why the turn"),
        (NETWORK, SIGNAL, "has no signal today"),
        (NETWORK, ARROWS, "present lane arrows on Row 2"),
        (NETWORK, PRIORITY, "which road has priority"),
        (NETWORK, ROUNDABOUT, "1 lane(s) needs an outer diameter of 30.00 m"),
        (NETWORK, BAY, "Row 2 between the kerbs: 3 lanes need at least 7.50 m"),
        (add_signal(replace_row(tram=True)), RETIME, "tram operator"),
        (add_signal(replace_row(road_class="trunk")), RETIME, "operator of Row 2, a trunk road"),
    ],
)
def test_junction_edit_lists_its_site_check(network, edit, expected_text):
    assert expected_text in join_site_checks(network, edit)


def test_known_facts_need_no_site_check():
    assert not join_site_checks(add_signal(replace_row(lanes_basis=Provenance.ASSUMED)), RETIME)
    assert not join_site_checks(replace_row(lanes=(2, 2), turn_lanes=("left;through|right", "")), ARROWS)
    assert not join_site_checks(replace_row(right_of_way=(RightOfWay.PRIORITY_ROAD,) * 2), PRIORITY)
    assert not join_site_checks(add_signal(NETWORK), PRIORITY)


def test_ban_is_subject_to_the_detour_limit():
    assert find_messages(NETWORK, BAN, limits={"detour_m": 400}) == {}
    assert (
        "from Row 2 to Column 2 would have a detour of 400 m"
        in find_messages(NETWORK, BAN, limits={"detour_m": 399})["detour"]
    )


def test_ban_keeps_the_turns_of_buses():
    assert (
        "Row 2 and Column 2" in find_messages(replace_features(NETWORK, bus_routes={"1": LEFT_TURN}), BAN)["bus_route"]
    )
    assert find_messages(replace_features(NETWORK, bus_routes={"1": find_turn(WEST, CENTER, EAST)}), BAN) == {}


def test_ban_keeps_the_turns_of_buses_in_a_sumo_model(tmp_path):
    network = trafficopt.load_scenario(network=write_grid_model(tmp_path)).network
    [route, *_] = network.features.bus_routes.values()
    assert "bus_route" in find_messages(network, EDIT_KINDS["ban_turn"](route[:2]))


def test_bans_that_together_open_a_u_turn_are_rejected():
    bans = [build_ban(start, CENTER, NORTH) for start in (WEST, EAST, SOUTH)]
    assert find_messages(NETWORK, *bans[:2]) == {}
    assert "junction of Column 2 and Row 2" in find_messages(NETWORK, *bans)["u_turn"]


def test_bans_of_every_exit_make_a_dead_end():
    assert "dead_end" in find_messages(NETWORK, *(build_ban(WEST, CENTER, end) for end in (NORTH, EAST, SOUTH)))


def test_bans_of_every_entry_into_a_one_way_street_make_it_unreachable():
    network = replace_streets(NETWORK, CENTER, NORTH, lanes=(1, 0))
    assert "reachable" in find_messages(network, *(build_ban(start, CENTER, NORTH) for start in (WEST, EAST, SOUTH)))


@pytest.mark.parametrize(
    ("network", "flows_vph", "limits", "is_warranted"),
    [
        (NETWORK, (400, 300, 100, 0), {}, True),
        (NETWORK, (400, 290, 100, 0), {}, False),
        (NETWORK, (900, 800, 99, 99), {}, False),
        (NETWORK, (900, 800, 99, 99), {"signal_minor_one_lane_vph": 90}, True),
        (NETWORK, (100, 0, 400, 300), {}, True),
        (replace_row(lanes=(2, 2)), (140, 0, 400, 300), {}, False),
        (replace_row(lanes=(2, 2)), (150, 0, 400, 300), {}, True),
        (replace_row(lanes=(1, 0)), (550, 0, 100, 0), {}, True),
        (replace_row(lanes=(1, 0)), (540, 0, 100, 0), {}, False),
    ],
)
def test_new_signal_needs_the_warrant_volumes(network, flows_vph, limits, is_warranted):
    approach_vph = dict(zip(ENTRIES.values(), flows_vph, strict=True))
    messages = find_messages(network, SIGNAL, approach_vph=approach_vph, limits=limits)
    assert list(messages) == ([] if is_warranted else ["signal_warrant"])


def test_signal_warrant_message_states_the_volumes():
    assert find_messages(NETWORK, ACTUATE, approach_vph={ENTRIES[WEST]: 1234, ENTRIES[NORTH]: 56}) == {
        "signal_warrant": f"A signal at the {JUNCTION_NAME} needs 800 vehicles an hour in all and 100 on the busier "
        "minor approach. It has about 1,290 and 50."
    }


def test_signal_warrant_concerns_only_new_signals_and_needs_flows():
    assert find_messages(add_signal(NETWORK), ACTUATE, approach_vph={ENTRIES[WEST]: 1}) == {}
    assert "signal_warrant" in {entry.rule for entry in check_plan(NETWORK, SIGNAL).not_checked}
    assert "signal_warrant" in check_plan(NETWORK, SIGNAL, approach_vph={ENTRIES[WEST]: 1}).checked


@pytest.mark.parametrize("edit", [PRIORITY, ROUNDABOUT])
def test_signal_is_removed_only_where_there_is_no_crossing(edit):
    network = add_signal(NETWORK)
    assert JUNCTION_NAME in find_messages(network, edit, **state_facts(roundabout=True))["pedestrian_crossing"]
    assert find_messages(network, edit, **state_facts(roundabout=True, pedestrian_crossing=False)) == {}


@pytest.mark.parametrize(
    ("ring_lanes", "facts", "expected_text"),
    [
        (1, {}, "30.00 m, and the available space is unknown"),
        (1, {"roundabout": True}, None),
        (1, {"diameter_m": 30}, None),
        (1, {"diameter_m": 29.9, "roundabout": True}, "diameter_m in the rules file is less"),
        (1, {"diameter_m": 50, "roundabout": False}, "roundabout = false"),
        (2, {"diameter_m": 41}, "42.00 m"),
        (2, {"diameter_m": 42}, None),
    ],
)
def test_roundabout_needs_space_or_permission(ring_lanes, facts, expected_text):
    messages = find_messages(NETWORK, build_junction_edit(("ring_lanes", JUNCTION, ring_lanes)), **state_facts(**facts))
    assert expected_text in messages["roundabout_space"] if expected_text else messages == {}


def test_turn_bay_needs_the_width_of_one_more_lane_on_its_approach():
    assert "Row 2 would go from 2 lane(s) to 3" in find_messages(NETWORK, BAY)["new_lane"]
    assert find_messages(NETWORK, BAY, corrections=(Correction(Selection("Row 2"), new_lane=True),)) == {}
    assert "8.25 m" in find_messages(replace_row(width_m=8.2), BAY)["it_lane_width"]
    assert find_messages(replace_row(width_m=8.25), BAY) == {}


def test_turn_bay_that_is_a_whole_lane_counts_once():
    edit = SetValues(BAY.edges, (*BAY.values, ("lanes", LEFT_TURN[0], 2)))
    assert "2 lane(s) to 3" in find_messages(NETWORK, edit)["new_lane"]


def test_conflict_names_the_junction():
    assert f"The {JUNCTION_NAME} is already changed by edit 1" in find_messages(NETWORK, BAN, BAN)["conflict"]


def test_user_rule_reads_the_facts_of_a_junction_edit(tmp_path):
    (path := tmp_path / "no_bans.lp").write_text(
        'rule(no_bans,policy). citation(no_bans,"Council",planner). message(no_bans,"No ban at {junction}.").'
        "violation(no_bans,C) :- edited_junction(C), turn_banned(C)."
    )
    assert find_messages(NETWORK, BAN, rule_files=(path,)) == {"no_bans": f"No ban at the {JUNCTION_NAME}."}


def test_rules_file_states_junction_facts(tmp_path):
    (path := tmp_path / "rules.toml").write_text(
        '[[junction]]\nstreets = ["row 2", "Column 2"]\ndiameter_m = 20\npedestrian_crossing = false\n'
        '[[junction]]\nstreets = ["Column 2", "Row 2"]\ndiameter_m = 35\n'
    )
    settings = read_settings(path)
    assert RuleEngine(add_signal(NETWORK), settings).check((ROUNDABOUT,)).violations == ()
    assert "junction" not in repr(replace(settings, source=""))  # the digest of stored runs
    assert str(tmp_path) not in repr(settings.junctions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("roundabout = true", "junction 1: it names no junction"),
        ("node = 7", "junction 1: it states no fact"),
        ("node = 7\nroundabout = true", 'junction 1: "node" 7 matches no junction'),
        ('streets = ["Row 2", "Colum 2"]\nroundabout = true', "junction 1: .*Did you mean 'Column 2'"),
        ('streets = ["Row 2"]\nroundabout = true', "streets"),
        ("node = 7\ndiameter_m = -3", "diameter_m"),
        ("node = 7\nroundabuot = true", "Did you mean .roundabout"),
    ],
)
def test_invalid_junction_table_names_its_cause(tmp_path, text, message):
    (path := tmp_path / "rules.toml").write_text(f"[[junction]]\n{text}\n")
    with pytest.raises(InputError, match=message):
        apply_corrections(NETWORK, read_settings(path))
