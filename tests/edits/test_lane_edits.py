"""Turn arrows, turn bays and new junction controls on one crossroads, from the plan file to both SUMO models."""

from functools import cache

import numpy as np
import pytest
from lxml import etree
from samples import build_town, write_grid_model

from trafficopt import InputError
from trafficopt.demand.fleet import DEFAULT_FLEET
from trafficopt.demand.trips import Trips
from trafficopt.edits import apply_plan, enumerate_candidates
from trafficopt.edits.plan_file import read_plan
from trafficopt.network.turns import list_approach_movements
from trafficopt.scenario.network_loading import load_network
from trafficopt.traffic.equilibrium import compute_static_equilibrium
from trafficopt.traffic.micro.build import MicroBuilder
from trafficopt.traffic.micro.cordon import compute_route_times
from trafficopt.traffic.micro.subarea import SubareaModel
from trafficopt.traffic.routing.model import RouteModel
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.sumo.run import run_job

ARROWS = {"kind": "set_turn_lanes", "node": 1, "from_street": "W"}
BAY = {"kind": "add_turn_lane", "node": 1, "from_street": "W", "to_street": "N", "length_m": 60}
CONTROL = {"kind": "set_junction_control", "node": 1}
TWO_LANES = {"lanes": 4}
MARKED_LANES = TWO_LANES | {"turn:lanes:forward": "left|through;right"}
FLOWS = {"WE": 500, "WN": 200, "EW": 900, "SN": 30}  # vehicles per hour, by the names of the entry and the exit
DURATION_S = 600


@pytest.fixture(scope="module")
def build_crossroads(tmp_path_factory):
    """Return a function that builds a secondary road from W to E, with `tags`, across a tertiary one from S to N."""

    @cache
    def build_network(*, has_signal=False, origin=(11.25, 43.77), **tags):
        nodes = {1: (0, 0, {"highway": "traffic_signals"} if has_signal else {})}
        nodes |= {2: (-300, 0), 3: (300, 0), 4: (0, 300), 5: (0, -300)}
        main_tags, side_tags = {"highway": "secondary", "maxspeed": 50, **tags}, {"highway": "tertiary"}
        ways = {
            node: ([node, 1], {"name": name, **(main_tags if name in "WE" else side_tags)})
            for node, name in enumerate("WENS", 2)
        }
        return build_town(tmp_path_factory.mktemp("crossroads"), nodes, ways, origin=origin)

    return build_network


def get_centre(network):
    return int(np.bincount(network.source).argmax())


def get_exit(network, name):
    return next(edge for edge in network.leaving[get_centre(network)] if network.get_label(edge) == name)


def get_entry(network, name):
    return get_exit(network, name) ^ 1


def apply_entries(network, *entries):
    return apply_plan(network, read_plan({"edits": list(entries)}, network))


def build_flows(network, flows):
    array = np.zeros(len(network.movements.entry))
    for (start, end), flow in flows.items():
        array[network.get_movement(get_entry(network, start), get_exit(network, end))] = flow
    return array


def assign_flows(state, flows):
    """Return the route model of `flows` and their assignment in `state`. No trip can turn round at a dead end."""
    network = state.network
    ends = [(get_entry(network, start), get_exit(network, end)) for start, end in flows]
    trip_ends = np.repeat(ends, [flow * DURATION_S // 3600 for flow in flows.values()], axis=0).astype(np.int32)
    access_points = np.column_stack([np.arange(8), np.full(8, -1)]).astype(np.int32)
    windows_s, type_indices = np.tile([0.0, DURATION_S], (len(trip_ends), 1)), np.zeros(len(trip_ends), np.int32)
    model = RouteModel(network, Trips(access_points, *trip_ends.T.copy(), windows_s, type_indices, DEFAULT_FLEET[:1]))
    u_turns = {network.get_movement(exit, exit ^ 1): True for exit in network.leaving[get_centre(network)]}
    state, rng = state.apply({"is_banned": u_turns}), np.random.default_rng(0)
    return model, model.reassign_with_warm_start(compute_static_equilibrium(model), state, rng)


def build_net(state, *, is_micro):
    model, assignment = assign_flows(state, FLOWS)
    inside = np.ones(len(state.network.junctions), bool)
    builder = MicroBuilder(model.junction_model, inside) if is_micro else create_meso_builder(model.junction_model)
    return etree.fromstring(builder.build_network_xml(assignment).encode())


def list_connections(net, network, edge_id, attribute="fromLane"):
    """Return the sorted, distinct values of `attribute` on the connections from `edge_id`, by the exit's name."""
    links = {name: f"[@from='{edge_id}'][@to='{network.edge_ids[get_exit(network, name)]}']" for name in "WENS"}
    values = {name: sorted(set(net.xpath(f"connection{link}/@{attribute}"))) for name, link in links.items()}
    return {name: "".join(value) for name, value in values.items() if value}


def run_micro(state, flows=FLOWS):
    model, assignment = assign_flows(state, flows)
    subarea = SubareaModel(model, np.arange(len(state.network.junctions)) == get_centre(state.network))
    result = subarea.run_simulation(assignment, compute_route_times(model, assignment, 1), 1, run_job, 0.0)
    assert (result.kpis.teleports, result.kpis.unfinished) == (0, 0)
    return result


def run_meso(state, flows=FLOWS):
    model, assignment = assign_flows(state, flows)
    return Simulator(model, create_meso_builder(model.junction_model)).run_simulation(assignment, 1)


@pytest.mark.parametrize("is_micro", [False, True])
def test_arrows_change_the_connections_in_sumo(build_crossroads, is_micro):
    network = build_crossroads(**MARKED_LANES)
    net = build_net(apply_entries(network, ARROWS | {"lanes": "Left; Through | through;right"}), is_micro=is_micro)
    assert list_connections(net, network, network.edge_ids[get_entry(network, "W")]) == {"S": "0", "E": "01", "N": "1"}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([ARROWS | {"lanes": "left|through|right"}], "has 3 lane.*has 2 for cars"),
        ([ARROWS | {"lanes": "left|through"}], "no lane for the movement into S"),
        ([ARROWS | {"lanes": "through;right|left"}], "paths into E and N cross"),
        ([ARROWS | {"lanes": "left|left;through;right"}], "2 lanes into N, which has 1"),
        ([ARROWS | {"lanes": "left|thru;right"}], "'thru', but takes only"),
        ([ARROWS | {"lanes": "reverse;left|through;right"}], "'reverse'.*no such movement"),
        ([ARROWS | {"lanes": "|"}], "has no arrow"),
        ([ARROWS | {"lanes": "left|right;through"}], "already"),
        ([ARROWS | {"lanes": "left", "from_street": "S"}], "two or more lanes"),
        ([BAY], "has a lane of its own"),
        ([BAY | {"to_street": "E"}], "is a through movement"),
        ([BAY | {"to_street": "S", "length_m": 290}], r"has room for 2[78]\d m"),
        ([BAY | {"to_street": "S", "length_m": 5}], "length_m"),
        ([BAY | {"to_street": "S"}, BAY], "has a turn bay already"),
        ([CONTROL | {"control": "roundabout"}, BAY | {"to_street": "S"}], "is at a roundabout"),
    ],
)
def test_invalid_lane_edit_names_its_cause(build_crossroads, entries, message):
    with pytest.raises(InputError, match=message):
        apply_entries(build_crossroads(**MARKED_LANES), *entries)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (MARKED_LANES, ["left;through|through;right"]),
        (TWO_LANES | {"turn:lanes:forward": "left|through"}, []),  # the lane of the right turn is assumed
        (TWO_LANES, []),
        (
            TWO_LANES | {"turn:lanes:forward": "left;through|right", "origin": (-0.1, 51.5)},
            ["left;through|through;right"],
        ),
    ],
)
def test_arrow_candidates_balance_the_flows_of_a_known_layout(build_crossroads, options, expected):
    network = build_crossroads(**options)
    edits = enumerate_candidates(network, build_flows(network, {"WE": 900, "WN": 50, "WS": 50}), "set_turn_lanes")
    assert [edit.lanes for edit in edits] == expected
    assert list(read_plan({"edits": [edit.to_entry(network) for edit in edits]}, network)) == edits


def test_bay_candidate_stores_the_queue_of_a_turn_that_waits(build_crossroads):
    network = build_crossroads()
    [edit] = enumerate_candidates(network, build_flows(network, FLOWS | {"WS": 200, "ES": 20}), "add_turn_lane")
    assert edit.describe(network).sentence.endswith("add a lane of 70 m for the left turn from W (heading east) into N")
    assert read_plan({"edits": [edit.to_entry(network)]}, network) == (edit,)


@pytest.mark.parametrize(
    ("options", "exit_name", "expected_lanes", "expected_branch"),
    [
        ({}, "N", {"S": "0", "E": "0", "N": "1"}, ["0", "0"]),
        (TWO_LANES | {"has_signal": True}, "S", {"S": "0", "E": "12", "N": "2"}, ["0", "0", "1"]),
        ({"origin": (-0.1, 51.5), "has_signal": True}, "N", {"N": "0", "E": "1", "S": "1"}, ["0", "0"]),
    ],
)
def test_bay_is_a_lane_of_its_length_in_micro(build_crossroads, options, exit_name, expected_lanes, expected_branch):
    network = build_crossroads(**options)
    edge_id, state = network.edge_ids[get_entry(network, "W")], apply_entries(network, BAY | {"to_street": exit_name})
    before, after = (build_net(arm_state, is_micro=True) for arm_state in (network.base_state, state))
    assert list_connections(after, network, f"{edge_id}.bay") == expected_lanes
    assert after.xpath(f"connection[@from='{edge_id}']/@fromLane") == expected_branch
    total_m = before.xpath(f"number(edge[@id='{edge_id}']/lane/@length)")
    lengths_m = [after.xpath(f"number(edge[@id='{key}']/lane/@length)") for key in (edge_id, f"{edge_id}.bay")]
    assert lengths_m == pytest.approx([total_m - 60, 60], abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("has_signal", [False, True])
def test_bay_removes_blocking_in_every_model(build_crossroads, has_signal):
    network = build_crossroads(has_signal=has_signal)
    states = [network.base_state, *(apply_entries(network, BAY | {"length_m": length_m}) for length_m in (15, 80))]
    # The long bay shortens the signal's cycle. Against 900 vehicles an hour its left turn would overflow the bay.
    flows = FLOWS | {"EW": 700} if has_signal else FLOWS
    results, entry = [run_micro(state, flows) for state in states], get_entry(network, "W")
    no_bay_s, short_bay_s, long_bay_s = (assign_flows(state, flows)[1].total_s for state in states)
    assert no_bay_s > short_bay_s > long_bay_s
    no_bay_s, short_bay_s, long_bay_s = (result.trip_s.sum() for result in results)
    assert no_bay_s > max(short_bay_s, long_bay_s)
    assert has_signal or short_bay_s > long_bay_s  # a signal's greens change too
    assert run_meso(states[2], flows).edge_s[entry] < run_meso(states[0], flows).edge_s[entry]
    is_from_west = results[2].trips.trips.origin == entry
    assert results[2].edge_s[entry] == pytest.approx(results[2].trip_s[is_from_west].mean(), rel=0.15)


def test_short_edge_limits_the_bay_candidate(tmp_path):
    for arm_m, expected in ((62, [40]), (30, [])):
        nodes = {1: (0, 0), 2: (-arm_m, 0), 3: (300, 0), 4: (0, 300), 5: (0, -300)}
        network = build_town(
            tmp_path, nodes, {node: ([node, 1], {"name": name}) for node, name in enumerate("WENS", 2)}
        )
        edits = enumerate_candidates(network, build_flows(network, FLOWS), "add_turn_lane")
        assert [edit.length_m for edit in edits] == expected


def test_bay_gains_nothing_without_a_conflict(build_crossroads):
    network, flows = build_crossroads(), {"WE": 500, "WN": 200}
    states = network.base_state, apply_entries(network, BAY)
    assert assign_flows(states[1], flows)[1].total_s == pytest.approx(assign_flows(states[0], flows)[1].total_s)


def test_sumo_model_gets_new_arrows_and_only_a_bay_over_a_whole_edge(tmp_path):
    network = load_network(write_grid_model(tmp_path))
    entry, bay = network.edge_ids.index("A1B1"), {"kind": "add_turn_lane", "from_edge": "A1B1", "to_edge": "B1B2"}
    for fields, expected in (
        ({"kind": "set_turn_lanes", "from_edge": "A1B1", "lanes": "left|through;right"}, [[0], [0], [1]]),
        (bay | {"length_m": 200}, [[0], [0, 1], [2]]),
    ):
        assert [turn.entry_lanes for turn in list_approach_movements(apply_entries(network, fields), entry)] == expected
    for fields, message in (({}, "spans its whole edge"), ({"to_edge": "B1B0"}, "would renumber the lanes")):
        with pytest.raises(InputError, match=message):
            apply_entries(network, bay | {"length_m": 60} | fields)


@pytest.mark.parametrize(("options", "radius_m"), [({}, 12), (TWO_LANES | {"origin": (-0.1, 51.5)}, 17)])
def test_new_ring_has_its_radius_and_its_arms_end_outside_it(build_crossroads, options, radius_m):
    network = build_crossroads(**options)
    net = build_net(apply_entries(network, CONTROL | {"control": "roundabout"}), is_micro=True)
    centre, arc_ids = network.junction_xy[get_centre(network)], net.find("roundabout").get("edges").split()
    for edge in net.xpath("edge[not(@function)]"):
        nodes = (net.find(f"junction[@id='{edge.get(end)}']") for end in ("from", "to"))
        shape = edge.get("shape") or " ".join(f"{node.get('x')},{node.get('y')}" for node in nodes)
        points = np.array([point.split(",") for point in shape.split()], float)
        distances_m = np.hypot(*(points - centre).T)
        assert distances_m.min() == pytest.approx(radius_m, abs=0.1)
        assert (distances_m.max() < radius_m + 0.1) == (edge.get("id") in arc_ids)


@pytest.mark.slow
@pytest.mark.parametrize("has_signal", [False, True])
def test_new_roundabout_carries_every_movement(build_crossroads, has_signal):
    state = apply_entries(build_crossroads(has_signal=has_signal, **TWO_LANES), CONTROL | {"control": "roundabout"})
    flows = {start + end: 90 for start in "WENS" for end in "WENS" if start != end}
    assert run_micro(state, flows).trip_s.mean() < 40
    assert run_meso(state, flows).kpis.unfinished == 0


@pytest.mark.slow
def test_new_roundabout_delays_the_main_road_in_every_model(build_crossroads):
    network, flows = build_crossroads(), {"WE": 120}
    before, after = network.base_state, apply_entries(network, CONTROL | {"control": "roundabout"})
    detour_m, trip_count = (np.pi - 2) * 12, 20
    added_s = (assign_flows(after, flows)[1].total_s - assign_flows(before, flows)[1].total_s) / trip_count
    queueing_s = added_s - (2 + detour_m / 13.89)  # an entry's capacity is below the main road's
    assert 0 < queueing_s < 0.3
    assert (run_meso(after, flows).trip_s - run_meso(before, flows).trip_s).mean() == pytest.approx(2, abs=0.3)
    micro_before, micro_after = run_micro(before, flows), run_micro(after, flows)
    added_km = micro_after.kpis.distance_km - micro_before.kpis.distance_km
    assert 1000 * added_km / trip_count == pytest.approx(detour_m)
    assert 3 < (micro_after.trip_s - micro_before.trip_s).mean() < 8


@pytest.mark.slow
def test_new_signal_and_new_main_road_move_the_delay_in_micro(build_crossroads):
    network, flows = build_crossroads(), {"WE": 600, "SN": 600}
    controls = {"control": "priority", "main_street": ["S", "N"]}, {"control": "signal"}
    states = network.base_state, *(apply_entries(network, CONTROL | control) for control in controls)
    entries = [get_entry(network, name) for name in "WS"]
    free_flow_s = (network.length_m / network.base_state.speed_mps)[entries]
    is_delayed = [(run_micro(state, flows).edge_s[entries] - free_flow_s > 7).tolist() for state in states]
    assert is_delayed == [[False, True], [True, False], [True, True]]
