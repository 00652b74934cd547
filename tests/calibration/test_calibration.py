import json
import shutil
import sys

import pandas as pd
import pytest
from samples import build_grid, shorten_equilibration, write_grid_model, write_osm

from trafficopt import InputError, load_scenario
from trafficopt.calibration.record import compute_scenario_digests, read_calibration_note
from trafficopt.cli.main import main
from trafficopt.study.calibration import calibrate, simulate_counts

pytestmark = pytest.mark.slow

# On a single road every trip has one route, so the true counts are known without a simulation.
TRUE_MATRIX = {("W", "E"): 600, ("W", "M"): 200, ("E", "W"): 150, ("M", "W"): 100}
TRUE_COUNTS = {"E": [800] * 2 + [600] * 3, "W": [250] * 2 + [150] * 3}
COUNTED_SEGMENTS = (1, 2, 4, 5, 6)  # those between the zones
SEGMENT_LONGITUDES = [11.25 + 300 * (segment + 0.5) / 80_400 for segment in range(8)]


@pytest.fixture(scope="module")
def road_files(tmp_path_factory):
    """The keywords of `load_scenario` for a straight road of eight segments and three zones."""
    directory = tmp_path_factory.mktemp("road")
    nodes = {index + 1: (300 * index, 0) for index in range(9)}
    ways = {
        index + 1: ([index + 1, index + 2], {"highway": "secondary", "name": f"=Block {index}"}) for index in range(8)
    }
    zone_rows = [
        f'{name},"POLYGON (({x - 1e-3} 43.76, {x + 1e-3} 43.76, {x + 1e-3} 43.78, {x - 1e-3} 43.78, {x - 1e-3} 43.76))"'
        for name, x in zip("WME", (SEGMENT_LONGITUDES[segment] for segment in (0, 3, 7)), strict=True)
    ]
    matrix_rows = [f"{origin},{destination},300" for origin, destination in TRUE_MATRIX]
    (directory / "zones.csv").write_text("\n".join(["id,geometry", *zone_rows]))
    (directory / "od.csv").write_text("\n".join(["origin,destination,trips", *matrix_rows]))
    network_path = write_osm(directory / "road.osm", nodes, ways)
    return {"network": network_path, "od": directory / "od.csv", "zones": directory / "zones.csv"}


def build_count_table():
    rows = [
        (SEGMENT_LONGITUDES[segment], 43.77, direction, count)
        for direction, counts in TRUE_COUNTS.items()
        for segment, count in zip(COUNTED_SEGMENTS, counts, strict=True)
    ]
    return pd.DataFrame(rows, columns=["lon", "lat", "direction", "count"])


@pytest.fixture(scope="module")
def road_calibrator(road_files):
    """Calibrates the road to a table of counts. Each distinct demand is simulated only once in this module."""
    scenario, cached_results = load_scenario(**road_files), {}

    def simulate_with_cache(scenario, trips, **options):
        if (key := compute_scenario_digests(scenario.network, trips)["trips"]) not in cached_results:
            cached_results[key] = simulate_counts(scenario, trips, **options)
        return cached_results[key]

    @shorten_equilibration()  # every trip has one route
    def calibrate_road(count_table, directory):
        count_table.to_csv(directory / "counted.csv", index=False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("trafficopt.study.calibration.simulate_counts", simulate_with_cache)
            return calibrate(directory / "counted.csv", scenario, hold_out=0.2, workers=1, out=directory / "out")

    return calibrate_road


@pytest.fixture(scope="module")
def road_calibration(road_calibrator, tmp_path_factory):
    return road_calibrator(build_count_table(), tmp_path_factory.mktemp("fit"))


def load_calibration_note(options):
    scenario = load_scenario(**options)
    return read_calibration_note(options.get("od", options["network"]), scenario.network, scenario.model.trips)


def test_calibrate_recovers_true_matrix(road_calibration):
    assert road_calibration.held_out.geh_under_5_pct == (0, 100)
    matrix = pd.read_csv(road_calibration.options["od"]).set_index(["origin", "destination"])["trips"]
    assert matrix.to_dict() == pytest.approx(TRUE_MATRIX, abs=45)
    record = json.loads((road_calibration.folder / "calibration.json").read_text())
    assert (record["format"], record["trips"]["before"], record["held_out"]["counts"]) == (1, 1200, 2)
    assert pd.read_csv(road_calibration.folder / "counts.csv")["street"].str.startswith("'=Block").all()


def test_held_out_counts_do_not_affect_fit(road_files, road_calibrator, road_calibration, tmp_path):
    counts = zip(road_calibration.counts, road_calibration.is_held_out, strict=True)
    count_table = build_count_table()
    count_table.loc[[int(count.line.split()[1]) - 2 for count, is_held_out in counts if is_held_out], "count"] = 1500
    result = road_calibrator(count_table, tmp_path)
    assert result.options["od"].read_bytes() == road_calibration.options["od"].read_bytes()
    assert "missed the target" in load_calibration_note(road_files | result.options)


def test_calibrate_leaves_no_partial_output_on_write_error(road_calibrator, tmp_path, monkeypatch):
    def raise_disk_full(rows):
        raise OSError("No space left on device")

    monkeypatch.setattr("trafficopt.study.calibration.encode_csv", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        road_calibrator(build_count_table(), tmp_path)
    assert not list((tmp_path / "out").iterdir())


def test_calibration_note_requires_unchanged_demand_and_network(road_files, road_calibration, tmp_path):
    assert load_calibration_note(road_files) is None
    directory = shutil.copytree(road_calibration.folder, tmp_path / "moved")
    options = road_files | {option: directory / name for option, name in road_calibration.files.items()}
    assert "2 of 2 held-out counts (100%)" in load_calibration_note(options)
    (tmp_path / "wide.osm").write_text(options["network"].read_text().replace("secondary", "primary"))
    note = load_calibration_note(options | {"network": tmp_path / "wide.osm"})
    assert "not calibrated against traffic counts: its streets changed" in note
    with pytest.raises(InputError, match="another map"):
        load_calibration_note(options | {"network": write_osm(tmp_path / "other.osm", *build_grid())})
    pd.read_csv(options["od"]).assign(trips=250).to_csv(options["od"], index=False)
    assert "its trips changed" in load_calibration_note(options)
    for content, expected_text in [
        ("[1", "cannot be read"),
        ('{"format": 1}', "cannot be read"),
        ('{"format": 2}', "another format"),
    ]:
        (directory / "calibration.json").write_text(content)
        assert expected_text in load_calibration_note(options)


def test_calibrate_command_fits_sumo_model_and_prints_next_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_grid_model(tmp_path)
    # Cars start on the first edge. Only the buses pass the second.
    (tmp_path / "n.csv").write_text("edge,begin,end,count\nA1B1,7:00,7:30,180\nA0B0,7:00,7:15,3\n")
    command = "trafficopt calibrate --counts n.csv --network grid.sumocfg --hold-out 0 --workers 1 --json"
    monkeypatch.setattr(sys, "argv", [*command.split(), "--out", "my fit"])
    with pytest.raises(SystemExit, match="0"):
        main()
    record = json.loads(capsys.readouterr().out)
    assert (record["held_out"], record["fitted"]["geh_under_5"]) == (None, {"before": 1, "after": 2})
    assert record["command"] == "trafficopt optimize --network 'my fit/calibrated.sumocfg'"
    flows = pd.read_csv(tmp_path / "my fit" / "counts.csv").set_index("edges")["before_vph"]
    assert flows.to_dict() == {"A1B1": 602, "A0B0": 12}
    assert "none was held out" in load_calibration_note({"network": "my fit/calibrated.sumocfg"})


def test_calibrate_rejects_hold_out_outside_range(road_files):
    with pytest.raises(InputError, match="--hold-out is 30"):
        calibrate("unread.csv", load_scenario(**road_files), hold_out=30)
