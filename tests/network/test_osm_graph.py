import osmnx as ox
import pytest
from samples import write_osm

from trafficopt.network.osm.files import read_osm


def test_road_graph_matches_osmnx(tmp_path):
    values = ("yes", "true", "1", "F", "-1", "reverse", "T", "no", "reversible")
    tags = [{}, {"junction": "roundabout"}, *({"oneway": value} for value in values)]
    nodes = {node: (100 * node, 70 * (node % 3)) for node in range(1, len(tags) + 3)}
    ways = {way: ([way + 2, way, way, way + 1], way_tags) for way, way_tags in enumerate(tags, 1)}
    path = write_osm(tmp_path / "town.osm", nodes, ways)
    actual, expected = read_osm(path).graph, ox.graph_from_xml(path, simplify=False, retain_all=True)
    assert list(actual.nodes(data=True)) == list(expected.nodes(data=True))
    assert list(actual.edges) == list(expected.edges)
    for edge, attributes in expected.edges.items():
        for key in ("osmid", "oneway", "reversed", "length"):
            assert actual.edges[edge][key] == pytest.approx(attributes[key])
