import numpy as np
import pytest
from samples import build_town

from trafficopt.network.signals import CYCLE_RANGE_S, Phase, compute_green_ratio_and_delay
from trafficopt.traffic.capacity import compute_lane_capacity
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.routing.graph import build_turn_graph


def build_crossroads(directory, centre_tags=None, **options):
    """Return the junction model of a main road from south to north that crosses a side street."""
    nodes = {1: (0, 0, centre_tags or {}), 2: (-300, 0), 3: (300, 0), 4: (0, 300), 5: (0, -300)}
    arms = {"W": (2, "tertiary"), "E": (3, "tertiary"), "N": (4, "primary"), "S": (5, "primary")}
    ways = {node: ([node, 1], {"name": name, "highway": road_class}) for name, (node, road_class) in arms.items()}
    network = build_town(directory, nodes, ways, **options)
    return JunctionModel(network, build_turn_graph(network))


def compute_crossroads_control(junction_model, flows):
    """Return the signal program, the movement indices by name ("SN") and the lane capacities by approach ("S")."""
    network = junction_model.network
    centre = int(np.bincount(network.source).argmax())
    movements = junction_model.get_movements(network.base_state, centre)
    indices = {
        network.get_label(turn.entry) + network.get_label(turn.exit): index
        for index, turn in enumerate(movements.turns)
    }
    flow = np.zeros(len(junction_model.graph.head))
    flow[[movements.arcs[indices[name]] for name in flows]] = list(flows.values())
    control = junction_model.compute_control(junction_model.base_control, network.base_state, flow, [centre])
    capacities = {
        name[0]: compute_lane_capacity(control.headway_classes[movements.turns[index].entry], 13.9)
        for name, index in indices.items()
    }
    return control.programs.get(centre), indices, capacities


def test_minor_approach_capacity_follows_gap_acceptance(tmp_path):
    _, _, capacities = compute_crossroads_control(build_crossroads(tmp_path), {"SN": 500, "NS": 500, "WE": 200})
    assert capacities["S"] == pytest.approx(1900, rel=0.03)
    assert capacities["W"] == pytest.approx(3600 / 3.3 / 0.9 * np.exp(-1000 * 4.4 / 3600), rel=0.1)


@pytest.mark.parametrize(
    ("origin", "kerb_turn", "opposed_turn"), [((11.2, 43.7), "SE", "SW"), ((-0.1, 51.5), "SW", "SE")]
)
def test_only_opposed_turn_gives_way_on_either_driving_side(tmp_path, origin, kerb_turn, opposed_turn):
    junction_model = build_crossroads(tmp_path, origin=origin)
    kerb_capacity, opposed_capacity = (
        compute_crossroads_control(junction_model, {"NS": 900, turn: 300})[2]["S"] for turn in (kerb_turn, opposed_turn)
    )
    assert opposed_capacity < 900 < 1800 < kerb_capacity


def test_signal_gives_more_green_to_higher_flow(tmp_path):
    junction_model = build_crossroads(tmp_path, {"highway": "traffic_signals"})
    for main_flow, side_flow in np.random.default_rng(0).integers(0, 1500, (10, 2)).tolist():
        program, indices, _ = compute_crossroads_control(junction_model, {"SN": main_flow, "WE": side_flow})
        assert CYCLE_RANGE_S[0] - 1 <= sum(phase.duration_s for phase in program) <= CYCLE_RANGE_S[1] + 1
        assert not any(phase.state[indices["SN"]] != "r" != phase.state[indices["WE"]] for phase in program)
        main_ratio, side_ratio = (compute_green_ratio_and_delay(program, indices[name])[0] for name in ("SN", "WE"))
        assert min(main_ratio, side_ratio) > 0.1
        assert (main_ratio > side_ratio) == (main_flow > side_flow) or abs(main_flow - side_flow) < 150


def test_signal_delay_joins_red_across_end_of_cycle():
    split_red, single_red = (Phase(20, "r"), Phase(45, "G"), Phase(25, "r")), (Phase(45, "G"), Phase(45, "r"))
    assert compute_green_ratio_and_delay(split_red, 0) == compute_green_ratio_and_delay(single_red, 0) == (0.5, 11.5)


@pytest.fixture(scope="module")
def bridge_network(tmp_path_factory):
    """Three consecutive segments, of which the middle one has a single lane for both directions."""
    nodes = {index + 1: (300 * index, 0) for index in range(4)}
    ways = {way: ([way, way + 1], {"highway": "tertiary"}) for way in (1, 2, 3)}
    ways[2][1].update(oneway="alternating", name="Bridge")
    return build_town(tmp_path_factory.mktemp("bridge"), nodes, ways)


@pytest.mark.parametrize(("eastbound", "westbound"), [(0, 0), (500, 500), (900, 300), (2000, 1000)])
def test_alternating_directions_share_one_lane_capacity(bridge_network, eastbound, westbound):
    graph, state = build_turn_graph(bridge_network), bridge_network.base_state
    junction_model = JunctionModel(bridge_network, graph)
    bridge_edges = [edge for edge in range(6) if bridge_network.get_label(edge) == "Bridge"]
    flow = np.zeros(len(graph.head))
    for arc, (entry, exit) in enumerate(zip(graph.tail, graph.head, strict=False)):
        if exit != entry ^ 1:
            shape = bridge_network.get_shape(entry)
            flow[arc] = eastbound if shape[-1, 0] > shape[0, 0] else westbound
    headway_classes = junction_model.compute_control(junction_model.base_control, state, flow, range(4)).headway_classes
    east_capacity, west_capacity = (
        compute_lane_capacity(headway_classes[edge], state.speed_mps[edge]) for edge in bridge_edges
    )
    lane_capacity = compute_lane_capacity(0, state.speed_mps[bridge_edges[0]])
    assert east_capacity + west_capacity == pytest.approx(lane_capacity, rel=0.03)
    assert (east_capacity > eastbound and west_capacity > westbound) == (eastbound + westbound < lane_capacity)
