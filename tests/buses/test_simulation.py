import json
from threading import Semaphore

import numpy as np
import pytest
from lxml import etree
from sample_models import open_baseline, run_plain_sumo
from samples import build_gtfs_tables, shorten_equilibration, write_bus_town, write_config, write_grid_model, write_gtfs

from trafficopt import check, evaluate, load_scenario
from trafficopt.core.errors import RunError
from trafficopt.edits import apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.sumo_tools.programs import run_program
from trafficopt.traffic.equilibrium import compute_static_equilibrium, reassign_for_simulation
from trafficopt.traffic.micro.hybrid import HybridSimulator
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.user_model.model import UserMicroModel

pytestmark = pytest.mark.slow

CLOSURE = {"kind": "close_street", "street": "Row 1", "from": "Column 1", "to": "Column 2"}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return load_scenario(network=write_bus_town(tmp_path_factory.mktemp("town")), trips=100, period="morning")


def assign_entries(model, *entries):
    state = apply_plan(model.network, read_plan({"edits": list(entries)}, model.network))
    return reassign_for_simulation(model, compute_static_equilibrium(model), state, np.random.default_rng(0))


def create_simulator(model, inside):
    builder = create_meso_builder(model.junction_model)
    if not inside.any():
        return Simulator(model, builder)
    return HybridSimulator(model, builder, inside=inside, worker_count=1, process_slots=Semaphore(1))


@pytest.mark.parametrize("max_x_m", [-1, 300, 1000], ids=["mesoscopic", "subarea", "microscopic"])
def test_each_stop_counts_once_and_passengers_count(scenario, max_x_m):
    model = scenario.model
    result = create_simulator(model, model.network.junction_xy[:, 0] < max_x_m).run_simulation(assign_entries(model), 1)
    [(line, time_s)] = result.kpis.line_times_s.items()
    assert 600 / 13.9 + 3 * 20 < time_s < 600 / 13.9 + 3 * 20 + 60  # one signal, and braking for the stops
    bus_h = line.journeys * time_s / 3600
    assert result.kpis.travel_time_h == pytest.approx(result.trip_s[:100].sum() / 3600 + bus_h, rel=1e-3)
    assert result.kpis.person_time_h == pytest.approx(1.2 * (result.kpis.travel_time_h - bus_h) + 25 * bus_h, rel=0.03)


def test_closure_diverts_the_buses_with_their_stops_and_their_flow(scenario):
    model, network = scenario.model, scenario.network
    before, after = assign_entries(model), assign_entries(model, CLOSURE)
    runs = model.buses.get_routes(after.network_state).runs
    arcs = runs.arcs[: runs.starts[1]]
    streets = [network.get_label(edge) for edge in model.graph.head[arcs]]
    assert streets in (["Row 1", "Column 1", row, "Column 2", "Row 1"] for row in ("Row 0", "Row 2"))
    [diversion] = check({"edits": [CLOSURE]}, scenario).closures.bus_diversions
    assert (diversion.via, diversion.added_m) == (tuple(streets[1:-1]), pytest.approx(400, abs=5))
    assert after.network_state.is_open[arcs[1:]].all()
    assert runs.dwell_s[: len(arcs)].sum() == 60
    assert (before.bus_flow[arcs[1:]] == 0).all()
    assert (after.flow[arcs] >= after.bus_flow[arcs] - 1e-9).all() and (after.bus_flow[arcs] > 0).all()
    assert after.flow[len(model.graph.head) + np.array(after.network_state.closed_edges)] == pytest.approx(0, abs=1e-9)


def test_buses_keep_a_street_that_is_closed_to_through_traffic(scenario):
    model = scenario.model
    simulator = create_simulator(model, np.zeros(1, bool))
    before, after = (
        simulator.run_simulation(assign_entries(model, *entries), 1).kpis
        for entries in ([], [CLOSURE | {"through_traffic_only": True}])
    )
    assert after.line_times_s == pytest.approx(before.line_times_s, abs=15)
    routes = model.buses.get_routes(assign_entries(model, CLOSURE | {"through_traffic_only": True}).network_state)
    assert routes.unsimulated_m / model.buses.journey_counts == pytest.approx([200], abs=2)


def test_line_without_a_diversion_is_an_error(scenario):
    model = scenario.model
    state = model.network.base_state
    [leg] = model.network.features.bus_services[0].legs
    state = state.apply({"is_banned": dict.fromkeys(np.flatnonzero(model.graph.tail == leg.edges[0]).tolist(), True)})
    with pytest.raises(RunError, match="Bus line Bus 7: East has no lawful route"):
        model.buses.draw_runs(state, 1)


def test_result_reports_each_line(scenario, tmp_path):
    plan = {"edits": [{"kind": "set_speed_limit", "street": "Row 1", "speed_kph": 20}]}
    with shorten_equilibration():
        result = evaluate(plan, scenario, micro=False, workers=1, out=tmp_path / "run", language="it")
    [line] = json.loads((tmp_path / "run" / "result.json").read_text())["bus_lines"]
    assert line["journey_time_s"]["after"] - line["journey_time_s"]["before"] == pytest.approx(
        600 / 5.56 - 600 / 13.9, abs=15
    )
    assert result.to_bus_line_frame().loc[("7", "Bus 7: East"), "after_s"] == line["journey_time_s"]["after"]
    assert "Linea e direzione" in (tmp_path / "run" / "report.html").read_text()


def test_sumo_model_lines_come_from_its_own_configuration(tmp_path):
    config = write_grid_model(tmp_path)
    with open_baseline(config) as baseline:
        [kpis] = UserMicroModel(baseline).sample_network_state(baseline.model.network.base_state, [3]).after
    trips, _ = run_plain_sumo(config, tmp_path, "--seed=3")
    [(line, time_s)] = kpis.line_times_s.items()
    assert (line.line, line.journeys) == ("7", 6)
    assert time_s == pytest.approx(
        trips.xpath("sum(*[@vType='coach']/@*[name()='duration' or name()='departDelay'])") / 6
    )


def test_feed_runs_on_a_sumo_model(tmp_path):
    options = "--osm-files", write_bus_town(tmp_path), "--sidewalks.guess", "--no-turnarounds", "-o", "town.net.xml"
    run_program("netconvert", *options, working_directory=tmp_path)
    edge_id = etree.parse(tmp_path / "town.net.xml").xpath("edge[not(@function)]/@id")[0]
    (tmp_path / "cars.rou.xml").write_text(
        f'<routes><flow id="car" from="{edge_id}" to="{edge_id}" begin="7:00:00" end="7:30:00" number="30"/></routes>'
    )
    config = write_config(
        tmp_path / "town.sumocfg", {"net-file": "town.net.xml", "route-files": "cars.rou.xml", "begin": 25200}
    )
    with open_baseline(config, gtfs=write_gtfs(tmp_path / "feed.zip", build_gtfs_tables())) as baseline:
        [kpis] = UserMicroModel(baseline).sample_network_state(baseline.model.network.base_state, [3]).after
        for line_times_s in (kpis.line_times_s, baseline.runs[0].kpis.line_times_s):
            [(line, time_s)] = line_times_s.items()
            assert line.journeys == 3
            assert 80 < time_s < 200
