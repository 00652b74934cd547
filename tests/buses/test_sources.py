import re
from datetime import date

import numpy as np
import pytest
from samples import build_grid, build_gtfs_tables, build_town, write_bus_town, write_gtfs

from trafficopt import load_scenario
from trafficopt.core.errors import InputError
from trafficopt.network.buses.gtfs import read_timetable
from trafficopt.network.buses.matching import match_patterns
from trafficopt.network.osm.files import read_osm
from trafficopt.scenario.network_loading import load_network

WEDNESDAY = date(2025, 3, 12)


def list_streets(network, leg):
    return [network.get_label(edge) for edge in leg.edges]


def test_route_relation_gives_edges_stops_and_default_headway(tmp_path):
    network = load_network(write_bus_town(tmp_path))
    [service] = network.features.bus_services
    [leg] = service.legs
    assert list_streets(network, leg) == ["Row 1"] * 3
    assert np.diff(network.junction_xy[network.target[leg.edges], 0]).min() > 0
    assert (leg.stop_counts.tolist(), leg.stop_positions.tolist()) == ([1, 1, 1], pytest.approx([0.5] * 3, abs=0.06))
    assert np.diff(service.departures_s[:, 0]) == pytest.approx(1200)


def test_bus_only_street_splits_a_route_into_legs(tmp_path):
    nodes, ways = build_grid(block_m=400)
    del ways[2]
    ways |= {
        way: (refs, {"highway": "tertiary", "name": "Row 1", **tags})
        for way, refs, tags in ((11, [5, 6], {}), (12, [6, 7], {"access": "no", "psv": "yes"}), (13, [8, 7], {}))
    }
    network = build_town(tmp_path, nodes, ways, bus_routes=[([11, 12, 13], [], {"interval": "00:05"})])
    [service] = network.features.bus_services
    assert [list_streets(network, leg) for leg in service.legs] == [["Row 1"], ["Row 1"]]
    assert service.coverage_pct == pytest.approx(67, abs=5)
    assert np.diff(service.departures_s[:, 0]) == pytest.approx(300)


def test_long_distance_route_is_not_simulated(tmp_path):
    network = build_town(tmp_path, *build_grid(), bus_routes=[([2, *range(1000, 1400)], [5, 8], {"ref": "Coach"})])
    assert (list(network.features.bus_routes), network.features.bus_services) == (["Bus Coach"], ())


def test_variants_of_a_line_share_its_headway(tmp_path):
    build_town(tmp_path, *build_grid(), bus_routes=[([way], [], {"ref": "7"}) for way in (1, 2, 3, 4)])
    assert sum(len(pattern.departures_s) for pattern in read_osm(tmp_path / "town.osm").bus_patterns) == 2 * 72


@pytest.mark.slow
def test_feed_without_shapes_follows_its_stops(tmp_path):
    network = load_network(write_bus_town(tmp_path))
    tables = build_gtfs_tables([(10, 195), (100, 195), (300, 195), (405, 300), (405, 590)])
    feed = write_gtfs(tmp_path / "feed.zip", {f"feed/{name}": "\ufeff" + text for name, text in tables.items()})
    [service] = match_patterns(network, read_timetable(feed, WEDNESDAY).patterns)
    assert service.name == "7 (Università)"
    assert list_streets(network, service.legs[0]) == ["Row 1", "Row 1", "Column 2", "Column 2"]
    assert service.legs[0].stop_counts.tolist() == [1, 1, 1, 0]
    assert service.timetable_s.tolist() == [240] * 24


@pytest.mark.slow
def test_day_outside_the_calendar_is_replaced_by_the_same_weekday(tmp_path):
    feed = write_gtfs(tmp_path / "feed.zip", build_gtfs_tables())
    assert read_timetable(feed, date(2027, 3, 9)).day == date(2025, 12, 30)
    with pytest.raises(InputError, match="nor on another Sunday"):
        read_timetable(feed, date(2025, 3, 9))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("routes.txt", ",3", ",2", "no route whose route_type is a bus"),
        ("stops.txt", ",", ";", "stops.txt: the column stop_id is missing"),
        ("stops.txt", "s1,11", "s1,211", "stops.txt, row 3: stop_lon '211.251244' is not a number from -180 to 180"),
        ("stops.txt", "s1,", "s0,", "stop_id 's0' is repeated"),
        ("stop_times.txt", "t,s2", "t,x", "row 4: stop_id 'x' is not in stops.txt"),
        ("stop_times.txt", "6:01:00", "6.01", "departure_time '6.01' is not a time"),
        ("stop_times.txt", "6:01:00", "5:01:00", "its times decrease"),
        ("calendar.txt", "20250101", "2025-01-01", "start_date '2025-01-01' is not a date"),
        ("calendar.txt", "weekday", "Weekday", "service_id 'weekday' is in no calendar"),
        ("trips.txt", "r,weekday,t,Università", "", "trips.txt is missing or has no rows"),
    ],
)
def test_invalid_feed_names_the_cause(tmp_path, name, old, new, message):
    tables = build_gtfs_tables()
    feed = write_gtfs(tmp_path / "feed.zip", tables | {name: tables[name].replace(old, new)})
    with pytest.raises(InputError, match=re.escape(message)):
        read_timetable(feed, WEDNESDAY)


@pytest.mark.slow
def test_feed_is_a_scenario_input(tmp_path):
    options, feed = {"network": write_bus_town(tmp_path), "trips": 50, "period": "morning"}, tmp_path / "feed.zip"
    scenarios = [
        load_scenario(**options, gtfs=write_gtfs(feed, build_gtfs_tables(headway_s=headway_s)))
        for headway_s in (600, 300)
    ]
    first, second = (scenario.model.buses.lines for scenario in scenarios)
    assert (len(first), first[0].direction, second[0].journeys) == (
        1,
        "Università",
        pytest.approx(2 * first[0].journeys, abs=1),
    )
    first, second = (scenario.build_setup({}) for scenario in scenarios)
    assert first["scenario"]["gtfs"] == str(feed)
    assert first["digests"]["buses"] != second["digests"]["buses"]
    with pytest.raises(InputError, match="no bus that enters the network during the demand's period"):
        load_scenario(**options | {"period": "evening"}, gtfs=feed)
    with pytest.raises(InputError, match="follows the streets"):
        load_scenario(**options, gtfs=write_gtfs(feed, build_gtfs_tables([(5000, 0), (6000, 0)])))
    with pytest.raises(InputError, match="is a zip archive"):
        load_scenario(**options, gtfs=options["network"])
