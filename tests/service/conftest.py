import pytest
from samples import build_grid, write_osm
from serving import ServiceClient, serve_tiles

ONE_WAY_TAGS = {"oneway": "yes", "highway": "secondary", "lanes": 2}
WIDE_TAGS = {"lanes": 4, "width": 18}
SCRIPT_NAME = "<script>document.title='run'</script>"


@pytest.fixture(scope="session")
def tile_server():
    with serve_tiles() as tile_server:
        yield tile_server


@pytest.fixture(scope="session")
def server(tmp_path_factory, _session_cache_directory, tile_server):
    cache_directory = str(tmp_path_factory.mktemp("cache"))  # the tests of cancelling need SUMO to run
    environment = {"TRAFFICOPT_DATA": "", "TRAFFICOPT_CACHE": cache_directory, "TRAFFICOPT_BASEMAP": tile_server.url}
    with ServiceClient(tmp_path_factory.mktemp("service"), **environment) as server:
        yield server


@pytest.fixture(scope="session")
def scenario_id(server, tmp_path_factory):
    """A town with one-way inner streets, whose names must be escaped, a turn ban, two bus lines and a bus lane."""
    tags = {2: ONE_WAY_TAGS | {"name": SCRIPT_NAME}, 3: ONE_WAY_TAGS | {"name": "=1+1"}, 102: ONE_WAY_TAGS}
    tags |= {4: WIDE_TAGS, 101: WIDE_TAGS, 104: WIDE_TAGS | {"lanes:forward": 2, "lanes:bus:forward": 1}}
    path = write_osm(
        tmp_path_factory.mktemp("town") / "town.osm",
        *build_grid(tags=tags),
        restrictions=[("no_right_turn", 102, 10, 3)],
        bus_routes=[([way], [], {"ref": str(way)}) for way in (4, 104)],
    )
    scenario = server.prepare_scenario(network=path, trips=300, period="morning")
    assert scenario["state"] == "ready", scenario["error"]
    return scenario["id"]


@pytest.fixture
def scenario_path(server, scenario_id):
    """The URL path of that scenario, which is ready for what-if requests."""
    server.call_api("POST", f"/scenarios/{scenario_id}/open")
    return f"/scenarios/{server.wait_for_scenario(scenario_id)['id']}"


@pytest.fixture(scope="session")
def two_way_plan():
    return {"edits": [{"kind": "make_two_way", "way": 2}, {"kind": "make_two_way", "way": 3}]}


@pytest.fixture(scope="session")
def junction_plan():
    """A turn ban and a new signal at another junction."""
    ban = {"kind": "ban_turn", "node": 15, "from_street": "Row 3", "heading": "west", "turn": "left"}
    return {"edits": [ban, {"kind": "set_junction_control", "node": 2, "control": "signal"}]}


@pytest.fixture(scope="session")
def _streamed_job(server, scenario_id, two_way_plan):
    job = server.call_api("POST", f"/scenarios/{scenario_id}/evaluate", {"plan": two_way_plan, "micro": False})
    events = server.get(f"/api/jobs/{job['id']}/events")
    job = server.wait_for_job(job)
    assert job["state"] == "done", job["error"]
    return job, events


@pytest.fixture(scope="session")
def finished_job(_streamed_job):
    """An `evaluate` job without the microscopic confirmation."""
    return _streamed_job[0]


@pytest.fixture(scope="session")
def event_response(_streamed_job):
    """The server-sent events of `finished_job`."""
    return _streamed_job[1]
