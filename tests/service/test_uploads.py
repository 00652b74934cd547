"""An upload is confined to its directory."""

import json
import sqlite3
import unicodedata
from contextlib import closing

import geopandas
import httpx
import pytest
import shapely
from samples import build_grid, build_gtfs_tables, write_config, write_grid_model, write_gtfs, write_osm

from trafficopt.core.errors import InputError
from trafficopt.demand.readers import read_zones
from trafficopt.service.worker.upload_sanitizer import sanitize_upload


@pytest.mark.parametrize(
    "name", ["../town.osm", "/town.osm", ".osm", "-o.osm", "a;b.osm", "${HOME}.osm", "a%2F.osm", "x" * 300]
)
def test_upload_rejects_unsafe_file_name(server, name):
    existing_files = set(server.data_directory.rglob("*.osm"))
    response = server.post("/api/scenarios", files={"network": (name, b"<osm/>")})
    assert (response.status_code, "cannot be used" in response.json()["detail"]) == (422, True)
    assert set(server.data_directory.rglob("*.osm")) == existing_files


@pytest.mark.parametrize(
    ("request_arguments", "expected_message"),
    [
        ({}, "either a city's name or a network file"),
        ({"data": {"city": "Trento"}}, "downloads no streets"),
        ({"data": {"network": "/data/town.osm"}}, "network: "),
        ({"files": [("network", ("a.osm", b"1")), ("files", ("A.osm", b"2"))]}, "Two files are named"),
        ({"files": [("network", ("\xe0.osm", b"1")), ("files", ("a\u0300.osm", b"2"))]}, "Two files are named"),
        ({"files": [("network", ("a.osm", b"1")), ("rule", ("a.toml", b""))]}, "Unknown form field 'rule'"),
        ({"files": [("rules", ("a.toml", b"")), ("rules", ("b.toml", b""))]}, "'rules' is repeated"),
    ],
)
def test_create_scenario_rejects_invalid_form(server, request_arguments, expected_message):
    assert expected_message in server.post("/api/scenarios", **request_arguments).json()["detail"]


@pytest.mark.parametrize("missing_byte_count", [3, 4, 30, 45, 100])
def test_truncated_multipart_body_is_rejected(server, missing_byte_count):
    files = [("network", ("town.osm", b"<osm/>")), ("rules", ("rules.toml", b"[budget]\nedits = 1\n"))]
    request, scenarios = httpx.Request("POST", server.url, files=files), server.call_api("GET", "/scenarios")
    headers = {"content-type": request.headers["content-type"]}
    response = server.post("/api/scenarios", content=request.read()[:-missing_byte_count], headers=headers)
    assert (response.status_code, "truncated" in response.json()["detail"]) == (400, True)
    assert len(server.call_api("GET", "/scenarios")) == len(scenarios)


@pytest.mark.slow
def test_ordinary_file_names_load_and_disabled_rules_are_listed(server, tmp_path):
    network = write_osm(tmp_path / "L\u2019Aquila, centro & nord [2] #1.osm", *build_grid())
    (rules := tmp_path / "Sant'Agata.toml").write_text('off = ["school_traffic"]\nrule_files = ["citt\xe0.lp"]')
    (rule_file := tmp_path / unicodedata.normalize("NFD", "citt\xe0.lp")).write_text("off(bus_stop).")
    (od := tmp_path / "viaggi (\xe9t\xe9).csv").write_text("year,origin,destination,trips\n2020,A,B,10\n2030,A,B,50\n")
    zones = tmp_path / "zone #1 & [2], d'Italia.gpkg"
    points = [shapely.Point(11.25, 43.77), shapely.Point(11.256, 43.774)]
    geopandas.GeoDataFrame({"id": ["A", "B"]}, geometry=points, crs=4326).to_file(tmp_path / "zones.gpkg")
    options = {"od_filter": ["year=2030"], "country": "IT", "date": "2027-03-10"}
    files = {"network": network, "rules": rules, "od": od, "zones": (tmp_path / "zones.gpkg").rename(zones)}
    files["gtfs"] = write_gtfs(tmp_path / "orari (2025).zip", build_gtfs_tables())
    scenario = server.prepare_scenario(rule_file, **files, **options)
    path, expected = f"/scenarios/{scenario['id']}", ["bus_stop", "school_traffic"]
    assert scenario["error"] is None
    assert scenario["source"]["gtfs"] == "orari (2025).zip"
    assert scenario["facts"]["trips"] == 50 and options.items() <= scenario["source"].items()
    assert scenario["facts"]["disabled_rules"] == server.call_api("POST", f"{path}/check", {})["disabled"] == expected
    assert "bus_stop, school_traffic" in server.get(path).text
    server.call_api("DELETE", path)


@pytest.mark.slow
def test_rejected_upload_accepts_no_job_and_hides_server_paths(server, tmp_path):
    (tmp_path / "outside.net.xml").write_text("<net/>")
    scenario = server.prepare_scenario(
        network=write_config(tmp_path / "a.sumocfg", {"n": tmp_path / "outside.net.xml"})
    )
    assert scenario["error"].startswith("a.sumocfg names ")
    assert server.post(f"/api/scenarios/{scenario['id']}/optimize", json={}).status_code == 409
    server.call_api("DELETE", f"/scenarios/{scenario['id']}")
    assert not (server.data_directory / "scenarios" / scenario["id"]).exists()


@pytest.mark.slow
def test_uploaded_sumo_model_runs_without_its_outputs(server, tmp_path):
    config, outside_directory = write_grid_model(tmp_path), tmp_path / "outside"
    outside_directory.mkdir()
    replacements = {
        "grid.sumocfg": ("<begin", f'<tripinfo-output value="{outside_directory}/trips.xml"/><begin'),
        "grid.add.xml": ("counts.xml", f"{outside_directory}/counts.xml"),
        "grid.net.xml": (
            'type="static" programID="0" offset="0">',
            f'type="actuated" programID="0" offset="0"><param key="file" value="{outside_directory}/loops.xml"/>',
        ),
        "grid.rou.xml": (
            'length="3.5"/>',
            'length="3.5"><param key="has.ssm.device" value="true"/>'
            f'<param key="device.ssm.file" value="{outside_directory}/ssm.xml"/></vType>',
        ),
    }
    for name, (old, new) in replacements.items():
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
    scenario = server.prepare_scenario(*tmp_path.glob("grid.*.xml"), network=config)
    assert (scenario["error"], scenario["facts"]["trips"]) == (None, 308)  # the preparation ran SUMO on it
    assert not [*outside_directory.iterdir()]
    server.call_api("DELETE", f"/scenarios/{scenario['id']}")


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.sumocfg", '<c><n value="a.net.xml"/><r value="../b.xml"/></c>', "not among the uploaded"),
        ("a.sumocfg", '<c><n value="a.net.xml"/><a v="a.add.xml,..%2Fb.xml"/></c>', "not among the uploaded"),
        ("a.sumocfg", '<c><n value="a.net.xml"/><a value="a.sumocfg"/></c>', "among its own input files"),
        ("a.add.xml", '<additional><include href="../b.xml"/></additional>', "not among the uploaded"),
        ("more.xml", '<additional><a><include href="../b.xml"/></a></additional>', "not among the uploaded"),
        ("more.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "../b.xml">]><a>&e;</a>', "DOCTYPE"),
        ("more.xml", '<a><vType id="a" emissionClass="PHEMlight/../../b"/></a>', "not an emission class"),
        ("a.net.xml", '<net><location projParameter="+proj=merc +nadgrids=../b.xml"/></net>', "names a file"),
        ("rules.toml", 'rule_files = ["own.lp", "../b.xml"]', "not among the uploaded"),
        ("rules.toml", 'rule_files = "../b.xml"', "not among the uploaded"),
        ("rules.toml", 'budget.unit_costs = "../b.xml"', "not among the uploaded"),
    ],
)
def test_sanitize_upload_rejects_reference_outside_upload(tmp_path, name, text, expected_message):
    (tmp_path / "b.xml").write_text("<routes/>")
    (input_directory := tmp_path / "inputs").mkdir()
    valid_files = {
        "a.sumocfg": '<c><n value="./a.net.xml"/><a value="a.add.xml"/></c>',
        "a.net.xml": '<net><location projParameter="+proj=merc +nadgrids=@null"/></net>',
        "a.add.xml": '<additional><include href="more.xml"/></additional>',
        "more.xml": '<additional><vType id="a" emissionClass="HBEFA4/RT_le7.5t_Euro-VI_A-C"/></additional>',
        "rules.toml": 'rule_files = ["own.lp"]',
        "own.lp": "",
    }
    for file, content in valid_files.items():
        (input_directory / file).write_text(content)
    sanitize_upload(input_directory, source := {"network": "a.sumocfg", "rules": "rules.toml"})
    (input_directory / name).write_text(text)
    with pytest.raises(InputError, match=expected_message):
        sanitize_upload(input_directory, source)


def test_sanitize_upload_allows_only_spatial_index_as_virtual_table(tmp_path):
    geopandas.GeoDataFrame(geometry=[shapely.box(11, 43, 12, 44)], crs=4326).to_file(tmp_path / "zones.gpkg")
    sanitize_upload(tmp_path, {"zones": "zones.gpkg"})
    with closing(sqlite3.connect(tmp_path / "zones.gpkg")) as database:
        database.executescript("""
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'a', 'a', 0, 'CREATE VIRTUAL TABLE a USING VirtualOGR(b)');
        """)
    with pytest.raises(InputError, match="virtual table"):
        sanitize_upload(tmp_path, {"zones": "zones.gpkg"})


@pytest.mark.parametrize("crs", ["+init=/grids/own:1", "+proj=longlat +nadgrids=../own.gsb", "+proj=merc +grids=~/a"])
def test_read_zones_rejects_crs_that_names_a_file(tmp_path, crs):
    zone = {"type": "Feature", "id": 1, "geometry": {"type": "Point", "coordinates": [11, 43]}}
    (path := tmp_path / "zones.geojson").write_text(json.dumps(zone | {"crs": {"properties": {"name": crs}}}))
    with pytest.raises(InputError, match="names a file"):
        read_zones(path)
