"""Trips drawn from a user's matrix: their vehicle types, their access points and their names."""

import numpy as np
import pandas as pd
import pytest
from lxml import etree
from samples import shorten_equilibration

from trafficopt import evaluate, inspect, load_scenario
from trafficopt.calibration.demand_files import MatrixFiles
from trafficopt.demand.fleet import DEFAULT_FLEET
from trafficopt.sumo_tools.programs import run_program
from trafficopt.traffic.equilibrium import compute_static_equilibrium
from trafficopt.traffic.simulator import Simulator, build_route_file
from trafficopt.traffic.sumo.build import create_meso_builder

NODES = {"X": (-200, 0), "A": (0, 0), "B": (200, 0), "C": (100, 200), "Y": (400, 0)}
EDGES = {"entry": "XA", "AB": "AB", "BC": "BC", "CA": "CA", "exit": "BY"}
TAZ = '<additional><taz id="outside" edges="entry exit"/><taz id="inside" edges="BC CA"/></additional>'
SKETCH = """streets = [
  { name = "Via\\u000BCentrale", highway = "tertiary", through = ["a", "b", "c"] },
  { name = "Via Nord", highway = "tertiary", through = ["c", "d", "a"] },
  { name = "Via Diagonale", highway = "tertiary", through = ["b", "d"] },
]
[junctions]
a = { lat = 43.770, lon = 11.240 }
b = { lat = 43.770, lon = 11.248 }
c = { lat = 43.776, lon = 11.248 }
d = { lat = 43.776, lon = 11.240 }
"""


def build_matrix(*rows):
    return pd.DataFrame(rows, columns=["origin", "destination", "mode", "trips"])


def write_ring_model(directory, edge_attributes=""):
    """Write a one-way ring with one entry-only and one exit-only edge. Returns the keywords of `load_scenario`."""
    nodes = "".join(f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in NODES.items())
    edges = "".join(
        f'<edge id="{name}" from="{source}" to="{target}" {edge_attributes}/>'
        for name, (source, target) in EDGES.items()
    )
    (directory / "ring.nod.xml").write_text(f"<nodes>{nodes}</nodes>")
    (directory / "ring.edg.xml").write_text(f"<edges>{edges}</edges>")
    (directory / "ring.taz.xml").write_text(TAZ)
    run_program(
        "netconvert", "-n", "ring.nod.xml", "-e", "ring.edg.xml", "-o", "ring.net.xml", working_directory=directory
    )
    return {"network": directory / "ring.net.xml", "zones": directory / "ring.taz.xml"}


@pytest.fixture(scope="module")
def ring_paths(tmp_path_factory):
    return write_ring_model(tmp_path_factory.mktemp("ring"))


def parse_vehicle_types(route_xml):
    """Return the attributes of the type of each vehicle in a route file."""
    routes = etree.fromstring(route_xml)
    types = {element.get("id"): dict(element.attrib) for element in routes.iter("vType")}
    return [types[vehicle.get("type")] for vehicle in routes.iter("vehicle")]


def test_boundary_zone_uses_its_entry_for_departures_and_its_exit_for_arrivals(ring_paths):
    pairs = [("outside", "inside"), ("inside", "outside"), ("outside", "outside")]
    scenario = load_scenario(od=build_matrix(*((*pair, "car", 50) for pair in pairs)), **ring_paths)
    trips, edge_ids = scenario.demand.trips, np.array(scenario.network.edge_ids)
    outside = trips.zones.names.index("outside")
    assert len(trips) == 150
    assert set(edge_ids[trips.access_points[trips.origin[trips.zones.origin == outside], 0]]) == {"entry"}
    assert set(edge_ids[trips.access_points[trips.destination[trips.zones.destination == outside], 0]]) == {"exit"}


@pytest.mark.slow
@shorten_equilibration()
def test_heavy_vehicles_are_simulated_as_trucks_despite_control_characters_in_names(tmp_path):
    (tmp_path / "town.toml").write_text(SKETCH)
    (tmp_path / "zones.csv").write_text("id,lon,lat\nwest\x01end,11.241,43.770\neast,11.248,43.776\n")
    input_paths = {"network": tmp_path / "town.toml", "zones": tmp_path / "zones.csv"}
    modes = {"car": 20, "Lkw": 7, "walk": 5}
    od = build_matrix(*(("west\x01end", "east", mode, trips) for mode, trips in modes.items()))
    scenario = load_scenario(od=od, **input_paths)
    assert inspect(od)["demand"]["trips"] == inspect(scenario)["demand"]["trips"] == 27
    evaluate({"edits": []}, scenario, out=tmp_path / "run", workers=1, micro=False)
    vehicle_types = parse_vehicle_types(next((tmp_path / "run" / "sumo").glob("before*.rou.xml")).read_bytes())
    trucks = [attributes for attributes in vehicle_types if attributes["vClass"] == "truck"]
    assert [(truck["length"], truck["emissionClass"][:9]) for truck in trucks] == [("12.0", "HBEFA4/RT")] * 7
    written_trips = MatrixFiles(scenario.network, scenario.demand.trips).write_scaled_demand(np.ones(1), tmp_path)
    assert sum(written_trips.fleet[index].group == "heavy" for index in written_trips.type_index) == 7
    assert load_scenario(od=od.iloc[:1], **input_paths).demand.trips.fleet == DEFAULT_FLEET


def test_calibration_writes_interval_ids_as_modes(tmp_path, ring_paths):
    intervals = "".join(
        f'<interval id="{name}" begin="0" end="900"><tazRelation from="outside" to="inside" count="2"/></interval>'
        for name in ("0", "car_a", "car_b", "truck_a")
    )
    (tmp_path / "od.xml").write_text(f"<data>{intervals}</data>")
    scenario = load_scenario(od=tmp_path / "od.xml", **ring_paths)
    written_trips = MatrixFiles(scenario.network, scenario.demand.trips).write_scaled_demand(np.ones(1), tmp_path)
    assert sorted(written_trips.fleet[index].group for index in written_trips.type_index) == ["car"] * 6 + ["heavy"] * 2


@pytest.mark.slow
def test_trucks_run_on_a_network_that_disallows_their_class(tmp_path):
    input_paths = write_ring_model(tmp_path, 'disallow="truck"')
    scenario = load_scenario(od=build_matrix(("outside", "inside", "hgv", 5)), **input_paths)
    assert any("closes some car lanes to trucks" in note for note in scenario.notes)
    model = scenario.model
    builder, assignment = create_meso_builder(model.junction_model), compute_static_equilibrium(model)
    assert Simulator(model, builder).run_simulation(assignment, 1).kpis.unfinished == 0
    vehicle_types = parse_vehicle_types(build_route_file(model, builder, assignment, 1))
    assert [attributes["length"] for attributes in vehicle_types] == ["12.0"] * 5
