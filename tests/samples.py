"""Small towns and SUMO models that the tests generate."""

import zipfile
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
from lxml import etree

from trafficopt.edits import apply_plan, enumerate_candidates
from trafficopt.network.cities import get_city_profile
from trafficopt.network.osm.files import read_osm
from trafficopt.network.osm.streets import build_network
from trafficopt.scenario.network_loading import load_city_network
from trafficopt.sumo_tools.programs import create_working_directory, run_program
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.routing.graph import build_turn_graph
from trafficopt.traffic.sumo.build import create_meso_builder

ORIGIN = (11.25, 43.77)
METERS_PER_DEGREE = (80_400, 111_200)  # east and north, at the latitude of Florence
# For `write_one_way_town`. Tests that evaluate the same plan share its SUMO runs.
TWO_WAY_PLAN = {"edits": [{"kind": "make_two_way", "street": "Row 1", "from": "Column 0", "to": "Column 3"}]}


@cache
def load_sketch_network():
    return load_city_network(get_city_profile("florence-sketch"))


def write_osm(path, nodes, ways, restrictions=(), origin=ORIGIN, bus_routes=()):
    """`nodes` maps an id to (east m, north m, tags...), `ways` an id to (node ids, tags).

    Each of `bus_routes` is (way ids, stop node ids, tags).
    """
    root = etree.Element("osm", version="0.6")

    def add_element(kind, osm_id, tags, children=(), **coordinates):
        element = etree.SubElement(root, kind, id=str(osm_id), version="1", **coordinates)
        for name, attributes in [*children, *(("tag", {"k": k, "v": str(v)}) for k, v in tags.items())]:
            etree.SubElement(element, name, attributes)

    for osm_id, (x, y, *tags) in sorted(nodes.items()):
        lon, lat = np.add(origin, np.divide((x, y), METERS_PER_DEGREE))
        add_element("node", osm_id, tags[0] if tags else {}, lon=f"{lon:.7f}", lat=f"{lat:.7f}")
    for osm_id, (refs, tags) in sorted(ways.items()):
        add_element("way", osm_id, {"highway": "residential", **tags}, [("nd", {"ref": str(ref)}) for ref in refs])
    for osm_id, (kind, from_way, via, to_way) in enumerate(restrictions, 1):
        members = [("way", from_way, "from"), ("node", via, "via"), ("way", to_way, "to")]
        children = [("member", {"type": t, "ref": str(ref), "role": role}) for t, ref, role in members]
        add_element("relation", osm_id, {"type": "restriction", "restriction": kind}, children)
    for osm_id, (way_ids, stop_ids, tags) in enumerate(bus_routes, 1001):
        members = [*(("node", stop, "platform") for stop in stop_ids), *(("way", way, "") for way in way_ids)]
        children = [("member", {"type": t, "ref": str(ref), "role": role}) for t, ref, role in members]
        add_element("relation", osm_id, {"type": "route", "route": "bus", **tags}, children)
    path.write_bytes(etree.tostring(root, encoding="utf-8", xml_declaration=True))
    return path


def build_grid(size=4, tags=None, block_m=200):
    """Nodes and ways of a square town. Rows are ways 1.., columns ways 101..; `tags` adds to them by way."""
    signal = {"highway": "traffic_signals"}
    nodes = {
        1 + r * size + c: (c * block_m, r * block_m, signal if (r, c) in ((1, 1), (2, 2)) else {})
        for r in range(size)
        for c in range(size)
    }
    ways = {1 + r: ([1 + r * size + c for c in range(size)], {"name": f"Row {r}"}) for r in range(size)}
    ways |= {101 + c: ([1 + r * size + c for r in range(size)], {"name": f"Column {c}"}) for c in range(size)}
    return nodes, {
        n: (refs, {"highway": "tertiary", **way_tags, **(tags or {}).get(n, {})})
        for n, (refs, way_tags) in ways.items()
    }


def write_one_way_town(directory):
    """A town whose inner streets all run the same way."""
    one_way = {"oneway": "yes", "highway": "secondary", "lanes": 2}
    return write_osm(directory / "town.osm", *build_grid(tags=dict.fromkeys((2, 3, 102), one_way)))


def write_bus_town(directory, tags=None):
    """The grid town with line 7 eastwards along Row 1, which has a stop in each block."""
    nodes, ways = build_grid(tags=tags)
    stops = {900 + index: (x, 195, {"highway": "bus_stop"}) for index, x in enumerate((100, 300, 500))}
    route = [2], list(stops), {"ref": "7", "name": "Bus 7: East"}
    return write_osm(directory / "bus-town.osm", nodes | stops, ways, bus_routes=[route])


def build_gtfs_tables(points=((0, 195), (100, 195), (300, 195), (500, 195), (600, 195)), headway_s=600):
    """The text of each file of a feed. On weekdays in 2025, line 7 takes a minute between the `points` in metres."""
    stops = [np.add(ORIGIN, np.divide(point, METERS_PER_DEGREE)) for point in points]
    return {
        "routes.txt": "route_id,route_short_name,route_type\nr,7,3\n",
        "trips.txt": "route_id,service_id,trip_id,trip_headsign\nr,weekday,t,Università\n",
        "calendar.txt": "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n"
        "weekday,1,1,1,1,1,0,0,20250101,20251231\n",
        "stops.txt": "stop_id,stop_lon,stop_lat\n"
        + "".join(f"s{index},{lon:.6f},{lat:.6f}\n" for index, (lon, lat) in enumerate(stops)),
        "stop_times.txt": "trip_id,stop_id,stop_sequence,departure_time\n"
        + "".join(f"t,s{index},{index},6:{index:02}:00\n" for index in range(len(stops))),
        "frequencies.txt": f"trip_id,start_time,end_time,headway_secs\nt,06:00:00,10:00:00,{headway_s}\n",
    }


def write_gtfs(path, tables):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in tables.items():
            archive.writestr(name, text)
    return path


@contextmanager
def shorten_equilibration():
    """Equilibrate in 2 SUMO runs instead of 16, for a test whose assertions do not concern the simulated traffic."""
    with patch("trafficopt.traffic.equilibrium.compute_equilibration_iterations", return_value=1):
        yield


def build_town(directory, nodes, ways, restrictions=(), **options):
    return build_network(read_osm(write_osm(directory / "town.osm", nodes, ways, restrictions, **options)), "town")


def build_random_plan(network, rng, size):
    """Edits on different segments, of kinds drawn evenly, with no regard to the rules."""
    by_kind = {}
    for edit in enumerate_candidates(network):
        by_kind.setdefault(edit.kind, []).append(edit)
    plan, used_segments = [], set()
    for _ in range(size):
        edits = list(by_kind.values())[rng.integers(len(by_kind))]
        edit = edits[rng.integers(len(edits))]
        if used_segments.isdisjoint(edit.segments):
            plan.append(edit)
            used_segments.update(edit.segments)
    return tuple(plan), apply_plan(network, plan)


def create_zero_flow_builder(network):
    """Return a builder whose junction control is computed for zero flow."""
    junction_model = JunctionModel(network, build_turn_graph(network))
    return create_meso_builder(junction_model)


def build_zero_flow_network(builder, network_state):
    return builder.build_controlled_network(
        network_state, _compute_zero_flow_control(builder.junction_model, network_state)
    )


def _compute_zero_flow_control(junction_model, network_state):
    flow = np.zeros(len(junction_model.graph.head))
    return junction_model.compute_control(
        junction_model.base_control, network_state, flow, range(len(junction_model.network.junctions))
    )


def write_braess(directory, *, hourly=2300):
    """Two routes, each a bottleneck and a long road, and a link `ab` that lets drivers take both bottlenecks."""
    nodes = {"o": (-500, 0), "s": (0, 0), "p": (900, 300), "a": (1000, 330), "b": (1100, -330), "q": (2000, -60)}
    nodes |= {"t": (2100, 0), "d": (2600, 0)}
    edges = {"os": (4, 500), "sp": (3, 950), "pa": (1, 100), "at": (2, 3600), "sb": (2, 3600), "ab": (2, 200)}
    edges |= {"bq": (3, 950), "qt": (1, 100), "td": (4, 500)}
    (directory / "b.nod.xml").write_text(
        "<nodes>"
        + "".join(f'<node id="{n}" x="{x}" y="{y}" type="unregulated"/>' for n, (x, y) in nodes.items())
        + "</nodes>"
    )
    (directory / "b.edg.xml").write_text(
        "<edges>"
        + "".join(
            f'<edge id="{e}" from="{e[0]}" to="{e[1]}" numLanes="{lanes}" length="{length}" speed="13.89"/>'
            for e, (lanes, length) in edges.items()
        )
        + "</edges>"
    )
    run_program("netconvert", "-n", "b.nod.xml", "-e", "b.edg.xml", "-o", "braess.net.xml", working_directory=directory)
    (directory / "braess.rou.xml").write_text(
        f'<routes><flow id="f" from="os" to="td" end="3600" vehsPerHour="{hourly}" departLane="best"/></routes>'
    )
    return write_config(directory / "braess.sumocfg", {"net-file": "braess.net.xml", "route-files": "braess.rou.xml"})


@cache
def generate_sidewalk_grid(*options):
    """Return the network file of a grid with sidewalks. `options` are netgenerate's."""
    with create_working_directory() as directory:
        sidewalk_options = "--sidewalks.guess", "--crossings.guess"
        run_program("netgenerate", "--grid", *options, *sidewalk_options, "-o", "n.xml", working_directory=directory)
        return (directory / "n.xml").read_bytes()


def write_grid_model(directory):
    """A signalled grid with sidewalks, a bus line, a detector, and its signal program in an additional file."""
    options = "--grid.number=4", "--grid.length=200", "--default.lanenumber=2", "--tls.set=B1,C2", "--no-turnarounds"
    (directory / "grid.net.xml").write_bytes(generate_sidewalk_grid(*options))
    logic = etree.parse(directory / "grid.net.xml").find("tlLogic[@id='B1']")
    logic.set("programID", "own")
    logic[0].set("duration", "55")
    (directory / "grid.add.xml").write_text(
        f"<additional>{etree.tostring(logic, encoding='unicode')}"
        '<busStop id="stop" lane="B0C0_1" startPos="40" endPos="70"/>'
        '<inductionLoop id="loop" lane="B2C2_2" pos="20" period="60" file="counts.xml"/></additional>'
    )
    (directory / "grid.rou.xml").write_text(
        '<routes><vType id="coach" vClass="bus"/><vType id="small" length="3.5"/>'
        '<flow id="bus" type="coach" line="7" begin="7:00:00" end="7:30:00" period="300">'
        '<route edges="A0B0 B0C0 C0D0"/><stop busStop="stop" duration="20"/></flow>'
        '<flow id="east" type="small" from="A1B1" to="C2D2" begin="7:00:00" end="7:30:00" number="300"/>'
        '<trip id="one" from="D2C2" to="B1A1" depart="25500"/>'
        '<vehicle id="long" depart="25600"><route edges="A1B1 B1B2 B2B3 B3C3 C3C2 C2C1"/></vehicle></routes>'
    )
    files = {"net-file": "grid.net.xml", "route-files": "grid.rou.xml", "additional-files": "grid.add.xml"}
    return write_config(directory / "grid.sumocfg", files | {"begin": "6:59:00"})


def write_config(path, options):
    path.write_text("<configuration>" + "".join(f'<{k} value="{v}"/>' for k, v in options.items()) + "</configuration>")
    return path
