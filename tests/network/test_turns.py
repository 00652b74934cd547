"""Signs and turn arrows, from the tags to the route model and SUMO."""

import numpy as np
import pytest
from lxml import etree
from samples import build_town, build_zero_flow_network, create_zero_flow_builder

from trafficopt.network.conflicts import EntryType, classify_entries, find_conflicts
from trafficopt.network.turns import connect_movements

GIVE_WAY, STOP = {"highway": "give_way"}, {"highway": "stop"}


def build_crossroads(tmp_path, west=None, east=None, centre=None, tags=None, arms=None):
    """A secondary road from W to E crosses a tertiary one from S to N. `west` and `east` tag nodes 10 m before it."""
    nodes = {1: (0, 0, centre or {}), 6: (-10, 0, west or {}), 7: (10, 0, east or {})}
    nodes |= {2: (-300, 0), 3: (300, 0), 4: (0, 300), 5: (0, -300)} | (arms or {})
    paths = {"W": [2, 6, 1], "E": [1, 7, 3], "N": [1, 4], "S": [5, 1]}
    ways = {
        way: (
            path,
            {"name": name, "highway": "secondary" if name in "WE" else "tertiary", **(tags or {}).get(name, {})},
        )
        for way, (name, path) in enumerate(paths.items(), 1)
    }
    network = build_town(tmp_path, nodes, ways)
    turns = connect_movements(network.base_state, int(np.bincount(network.source).argmax()))
    return network, {network.get_label(turn.entry) + network.get_label(turn.exit): turn for turn in turns}


PRIORITY_ROAD = {"priority_road": "designated"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "SN NS"),
        ({"west": GIVE_WAY, "east": STOP}, "WE EW"),
        ({"west": STOP | {"direction": "forward"}, "east": STOP | {"stop:direction": "backward"}}, "WE EW"),
        ({"west": STOP | {"direction": "backward"}, "east": STOP | {"direction": "forward"}}, "SN NS"),
        ({"west": STOP, "east": STOP, "arms": {6: (-120, 0, STOP), 7: (120, 0, STOP)}}, "SN NS"),
        ({"tags": {"N": PRIORITY_ROAD, "S": PRIORITY_ROAD}}, "WE EW"),
        ({"tags": {"S": PRIORITY_ROAD}}, "SN NS"),
        ({"centre": STOP | {"stop": "all"}}, "WE EW SN NS"),
        ({"centre": STOP | {"stop": "minor"}}, "SN NS"),
    ],
)
def test_signs_select_yielding_approaches(tmp_path, options, expected):
    _, turns = build_crossroads(tmp_path, **options)
    assert [name for name in ("WE", "EW", "SN", "NS") if turns[name].gives_way] == expected.split()


def test_side_street_entries_merge_or_cross(tmp_path):
    network, turns = build_crossroads(tmp_path)
    state, movements = network.base_state, list(turns.values())
    entry_types = dict(zip(turns, classify_entries(state, movements, find_conflicts(state, movements)), strict=True))
    assert {entry_types[name] for name in ("WE", "WS", "WN")} == {EntryType.MAIN_ROAD}
    assert entry_types["SE"] == EntryType.SIDE_STREET_MERGE
    assert entry_types["SN"] == entry_types["SW"] == EntryType.SIDE_STREET_CROSSING


def test_straightest_pair_of_equal_entries_is_the_main_road(tmp_path):
    tags = {name: {"highway": "secondary"} for name in "NS"}
    network, turns = build_crossroads(tmp_path, tags=tags, arms={4: (80, 300)})
    state, movements = network.base_state, list(turns.values())
    entry_types = dict(zip(turns, classify_entries(state, movements, find_conflicts(state, movements)), strict=True))
    assert (entry_types["WE"], entry_types["SN"]) == (EntryType.MAIN_ROAD, EntryType.SIDE_STREET_CROSSING)


def test_sign_direction_follows_way_drawn_against_traffic(tmp_path):
    _, turns = build_crossroads(
        tmp_path, east=GIVE_WAY | {"direction": "backward"}, tags={"E": {"oneway": "-1"}, "W": {"oneway": "-1"}}
    )
    assert (turns["EW"].gives_way, turns["SN"].gives_way) == (True, False)


@pytest.mark.parametrize(
    "options", [{"west": GIVE_WAY, "east": GIVE_WAY}, {"tags": dict.fromkeys("NS", PRIORITY_ROAD)}]
)
def test_signs_apply_in_route_model_and_sumo(tmp_path, options):
    network, turns = build_crossroads(tmp_path, **options)
    names = list(turns)
    yielding_pairs = {
        (names[turn], names[other]) for turn, other, _ in find_conflicts(network.base_state, list(turns.values()))
    }
    assert ("WE", "SN") in yielding_pairs and ("SN", "WE") not in yielding_pairs
    root = etree.fromstring(build_zero_flow_network(create_zero_flow_builder(network), network.base_state).encode())
    states = {(link.get("from"), link.get("to")): link.get("state") for link in root.iter("connection")}
    ids = network.edge_ids
    assert [states[ids[turns[name].entry], ids[turns[name].exit]] for name in ("WE", "SN")] == ["m", "M"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"turn:lanes": "left|through|through;right"}, ("0", "01", "2")),
        ({"turn:lanes": "left||"}, ("0", "01", "2")),
        ({"turn:lanes": "none|none|right"}, ("0", "12", "2")),
        ({"turn:lanes": "reverse;left | through; left | sharp_right"}, ("0", "1", "12")),
        ({"turn:lanes:forward": "left|merge_to_right|through|right"}, ("0", "12", "3")),
        ({"turn:lanes": "left|through|through|right", "bicycle:lanes": "||designated|", "lanes": 3}, ("0", "1", "2")),
        ({"turn:lanes": "left|through;right|through", "lanes:psv": 1, "lanes": 3}, ("0", "0", "1")),
        ({"turn:lanes": "left|left|through;right", "motor_vehicle:lanes": "no|yes|yes"}, ("0", "0", "1")),
    ],
)
def test_arrows_assign_lanes(tmp_path, tags, expected):
    _, turns = build_crossroads(tmp_path, tags={"W": {"oneway": "yes", **tags}})
    assert (
        tuple("".join(sorted({str(lane) for lane, _ in turns[name].lanes})) for name in ("WS", "WE", "WN")) == expected
    )


def test_arrows_distinguish_branches_of_shallow_fork(tmp_path):
    tags = {"W": {"oneway": "yes", "turn:lanes": "through|slight_right|slight_right"}}
    _, turns = build_crossroads(tmp_path, tags=tags, arms={5: (300, -70)})
    assert [{lane for lane, _ in turns[name].lanes} for name in ("WS", "WE")] == [{0, 1}, {2}]
