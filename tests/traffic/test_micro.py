"""Subarea selection, the microscopic network and the hybrid simulator, in real SUMO."""

from dataclasses import replace
from threading import Semaphore

import numpy as np
import pytest
from lxml import etree
from samples import write_one_way_town, write_osm

import trafficopt
from trafficopt.edits import apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.sumo_tools.programs import run_program
from trafficopt.traffic.capacity import HEADWAY_CLASS_COUNT
from trafficopt.traffic.equilibrium import compute_static_equilibrium, reassign_for_simulation
from trafficopt.traffic.micro.build import MicroBuilder
from trafficopt.traffic.micro.cordon import compute_route_times, cut_routes
from trafficopt.traffic.micro.hybrid import HybridSimulator
from trafficopt.traffic.micro.selection import select_affected_junctions, split_subareas
from trafficopt.traffic.micro.subarea import SubareaModel
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder


@pytest.fixture(scope="module")
def city_equilibrium():
    model = trafficopt.load_scenario(city="florence-sketch", trips=500, period="morning").model
    return model, compute_static_equilibrium(model)


@pytest.fixture(scope="module")
def town_equilibrium(tmp_path_factory):
    town_file = write_one_way_town(tmp_path_factory.mktemp("town"))
    model = trafficopt.load_scenario(network=town_file, trips=1500, period="morning").model
    return model, compute_static_equilibrium(model)


def flag_all_junctions(model):
    return np.ones(len(model.network.junctions), dtype=bool)


def test_cut_routes_partitions_the_time_and_distance_of_all_trips(city_equilibrium):
    model, assignment = city_equilibrium
    network, routes, rng = model.network, compute_route_times(model, assignment, 1), np.random.default_rng(0)
    for share in (0.1, 0.5, 0.9):
        inside = rng.random(len(network.junctions)) < share
        subarea_trips = [
            cut_routes(model, assignment, routes, subarea) for subarea in (*split_subareas(network, inside), ~inside)
        ]
        assert sum(trips.source_model_s.sum() for trips in subarea_trips) == pytest.approx(assignment.total_s)
        assert sum(trips.distance_m.sum() for trips in subarea_trips) == pytest.approx(
            model.compute_distance_m(assignment)
        )
        for trips in subarea_trips:
            assert (trips.trips.draw_departures(0) >= model.trips.draw_departures(1)[trips.city_trip] - 0.01).all()


def test_compute_route_times_adds_no_time_for_edges_skipped_by_a_teleport(town_equilibrium):
    model, assignment = town_equilibrium
    routes = compute_route_times(model, assignment, 1)
    exit_s, last = routes.exit_s.copy(), routes.starts[1:][np.diff(routes.starts) > 2] - 1
    exit_s[last - 1], exit_s[last] = exit_s[last], -1
    trips = cut_routes(model, assignment, compute_route_times(model, assignment, 1, exit_s), flag_all_junctions(model))
    assert trips.source_model_s.sum() == pytest.approx(assignment.total_s)


def test_subarea_model_builds_files_without_traffic(town_equilibrium):
    model, assignment = town_equilibrium
    subarea = SubareaModel(model, np.arange(len(model.network.junctions)) == 0)
    no_trips = cut_routes(model, assignment, compute_route_times(model, assignment, 1), ~flag_all_junctions(model))
    assert b"<vehicle" not in subarea.build_files(assignment, no_trips, 1, "run")["run.rou.xml"]


def test_select_affected_junctions_includes_distant_flow_changes(town_equilibrium):
    model, before = town_equilibrium
    network = model.network
    entry = {"kind": "make_two_way", "street": "Row 1", "from": "Column 0", "to": "Column 3"}
    network_state = apply_plan(network, read_plan({"edits": [entry]}, network))
    after = reassign_for_simulation(model, before, network_state, np.random.default_rng(0))
    inside = select_affected_junctions(model, before, after)
    is_changed = np.abs(model.get_edge_counts(after) - model.get_edge_counts(before)) > 60
    expected = {*network.target[is_changed].tolist(), *network_state.changes.junctions}
    assert len(expected) > len(network_state.changes.junctions)
    assert inside[list(expected)].all()
    assert not select_affected_junctions(model, before, before).any()


@pytest.mark.slow
def test_micro_builder_preserves_route_lengths(town_equilibrium, tmp_path):
    model, assignment = town_equilibrium
    simulator = Simulator(model, MicroBuilder(model.junction_model, flag_all_junctions(model)))
    config = simulator.export_files(assignment, 1, tmp_path, "run")
    assert etree.parse(tmp_path / "run.net.xml").xpath("count(edge[@function='internal'])") > 50
    run_program("sumo", "-c", config, "--tripinfo-output=trips.xml", working_directory=tmp_path)
    distance_m = etree.parse(tmp_path / "trips.xml").xpath("sum(tripinfo/@routeLength)")
    assert distance_m == pytest.approx(model.compute_distance_m(assignment), rel=0.025)


@pytest.mark.slow
def test_mesoscopic_bottleneck_inside_a_subarea_does_not_spill_back_across_the_cordon(town_file):
    model = trafficopt.load_scenario(network=town_file, trips=1500, period="morning").model
    assignment = compute_static_equilibrium(model)
    builder, edge = create_meso_builder(model.junction_model), model.get_edge_counts(assignment).argmax()
    headway_classes = assignment.control.headway_classes.copy()
    headway_classes[edge] = HEADWAY_CLASS_COUNT - 1  # only the mesoscopic model has headway classes
    throttled = replace(assignment, control=replace(assignment.control, headway_classes=headway_classes))
    inside = np.arange(len(model.network.junctions)) == model.network.target[edge]
    hybrid = HybridSimulator(model, builder, inside=inside, worker_count=1, process_slots=Semaphore(1))
    meso_result = Simulator(model, builder).run_simulation(throttled, 1)
    expected, actual = (hybrid.run_simulation(arm, 1).kpis for arm in (assignment, throttled))
    assert meso_result.kpis.travel_time_h > 1.1 * expected.travel_time_h
    assert actual == expected


@pytest.mark.slow
def test_hybrid_simulator_counts_each_trip_once_inside_and_outside(city_equilibrium, tmp_path):
    model, assignment = city_equilibrium
    builder, x = (
        create_meso_builder(model.junction_model),
        np.array([junction.x for junction in model.network.junctions]),
    )

    def create_simulator(inside):
        return HybridSimulator(model, builder, inside=inside, worker_count=2, process_slots=Semaphore(2))

    meso = Simulator(model, builder).run_simulation(assignment, 1).kpis
    outside = create_simulator(np.zeros(len(x), dtype=bool)).run_simulation(assignment, 1).kpis
    assert outside == replace(meso, person_time_h=pytest.approx(meso.person_time_h))  # summed in another order
    micro = create_simulator(flag_all_junctions(model)).run_simulation(assignment, 1).kpis
    split_simulator = create_simulator((x < np.quantile(x, 0.3)) | (x > np.quantile(x, 0.7)))
    hybrid = split_simulator.run_simulation(assignment, 1)
    assert len(split_simulator.subareas) > 1
    assert hybrid.trip_s.sum() / 3600 == pytest.approx(hybrid.kpis.travel_time_h)
    assert hybrid.kpis.travel_time_h == pytest.approx((meso.travel_time_h + micro.travel_time_h) / 2, rel=0.05)
    assert hybrid.kpis.co2_kg == pytest.approx((meso.co2_kg + micro.co2_kg) / 2, rel=0.06)
    assert "Teleports" not in run_program(
        "sumo", "-t", "-c", split_simulator.export_files(assignment, 1, tmp_path, "cut"), working_directory=tmp_path
    )


@pytest.mark.slow
def test_hybrid_simulator_includes_a_loss_outside_the_subareas(town_equilibrium):
    model, before = town_equilibrium
    network, inside = model.network, np.arange(len(model.network.junctions)) == 0
    edge = np.argmax(model.get_edge_counts(before) * ~inside[network.target])
    speed_mps = network.base_state.speed_mps[edge] / 3
    after = replace(before, network_state=network.base_state.apply({"speed_mps": {edge: speed_mps}}))
    simulator = HybridSimulator(
        model, create_meso_builder(model.junction_model), inside=inside, worker_count=1, process_slots=Semaphore(1)
    )
    before_h, after_h = (simulator.run_simulation(assignment, 1).kpis.travel_time_h for assignment in (before, after))
    expected_s = model.get_edge_counts(before)[edge] * network.length_m[edge] / speed_mps * 2 / 3
    assert after_h - before_h == pytest.approx(expected_s / 3600, rel=0.3)


@pytest.mark.parametrize("origin", [(11.2, 43.7), (-0.1, 51.5)])
@pytest.mark.slow
def test_micro_builder_rebuilds_a_roundabout_ring(tmp_path, origin):
    direction = 1 if origin[0] > 0 else -1
    ring_points = [np.exp(direction * 2j * np.pi * index / 12) for index in range(12)]
    nodes = {1 + index: (15 * point.real, 15 * point.imag) for index, point in enumerate(ring_points)}
    nodes |= {101 + index: (300 * ring_points[index].real, 300 * ring_points[index].imag) for index in (0, 3, 6, 9)}
    ways = {1: ([*range(1, 13), 1], {"junction": "roundabout", "highway": "tertiary"})}
    ways |= {2 + index: ([1 + index, 101 + index], {"name": f"Arm {index}"}) for index in (0, 3, 6, 9)}
    model = trafficopt.load_scenario(network=write_osm(tmp_path / "r.osm", nodes, ways, origin=origin), trips=150).model
    simulator = Simulator(model, MicroBuilder(model.junction_model, np.ones(len(model.network.junctions), bool)))
    assignment = compute_static_equilibrium(model)
    net = etree.fromstring(simulator.builder.build_network_xml(assignment).encode())
    corners = np.array(
        [[float(net.find(f"junction[@id='{node_id}']").get(axis)) for axis in "xy"] for node_id in list_ring_nodes(net)]
    )
    (x, y), (u, v) = (corners[1] - corners[0]), (corners[2] - corners[1])
    assert np.sign(x * v - y * u) == direction
    kpis = simulator.run_simulation(assignment, 1).kpis
    assert (kpis.teleports, kpis.unfinished) == (0, 0)


def list_ring_nodes(net):
    arcs = sorted(net.find("roundabout").get("edges").split())
    return [net.find(f"edge[@id='{arc}']").get("from") for arc in arcs]
