"""The arguments that `view` passes to sumo-gui, tested in sumo."""

import shutil

import pytest
from lxml import etree
from samples import build_grid, shorten_equilibration, write_config, write_grid_model, write_osm

import trafficopt
from trafficopt.study.viewing import build_launch_config, view
from trafficopt.sumo_tools.programs import run_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
@shorten_equilibration()
def osm_run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("imported")
    osm_path = write_osm(directory / "town.osm", *build_grid(tags={2: {"oneway": "yes", "name": 'Via <"&>'}}))
    scenario = trafficopt.load_scenario(network=osm_path, trips=50, period="morning")
    return trafficopt.evaluate({"edits": [{"kind": "reverse", "way": 2}]}, scenario, out=directory / "a, b").folder


@pytest.fixture(scope="module")
def model_run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    plan = {"edits": [{"kind": "make_one_way", "edge": "A1B1"}, {"kind": "remove_lane", "edge": "C3D3"}]}
    scenario = trafficopt.load_scenario(network=write_grid_model(directory))
    return trafficopt.evaluate(plan, scenario, micro=False, out=directory / "run").folder


def simulate_launch_config(run_directory, arm, overlay_directory, micro=False):
    """Run sumo, and return the launch configuration, the marker positions by edit number, and the viewport."""
    launch = build_launch_config(run_directory, arm, micro, overlay_directory)
    run_program("sumo", *launch.arguments, working_directory=launch.working_directory)
    marker_positions = {
        poi.find("param[@key='number']").get("value"): (float(poi.get("x")), float(poi.get("y")))
        for poi in etree.parse(overlay_directory / "edits.add.xml").iter("poi")
    }
    viewport = etree.parse(overlay_directory / "edits.view.xml").find("viewport")
    return launch, marker_positions, {key: float(value) for key, value in viewport.items()}


@pytest.mark.parametrize("arm", ["before", "after"])
def test_launch_config_marks_reversed_street_in_both_arms(osm_run_directory, tmp_path, arm):
    files = sorted(osm_run_directory.rglob("*"))
    launch, marker_positions, viewport = simulate_launch_config(osm_run_directory, arm, tmp_path)
    assert launch.arguments[1] == f"{arm}.sumocfg"
    assert [len(marker.lines) for marker in launch.markers] == [3]
    assert marker_positions["1"][1] == pytest.approx(200, abs=20)
    assert (viewport["x"], viewport["y"]) == pytest.approx((300, 200), abs=20)
    assert sorted(osm_run_directory.rglob("*")) == files


@pytest.mark.parametrize("arm", ["before", "after"])
def test_exported_microscopic_run_opens_with_its_edits(osm_run_directory, tmp_path, arm):
    launch, marker_positions, _ = simulate_launch_config(osm_run_directory, arm, tmp_path, micro=True)
    assert launch.arguments[1] == f"micro-{arm}.sumocfg"
    assert [len(marker.lines) for marker in launch.markers] == [3]
    assert marker_positions["1"][1] == pytest.approx(200, abs=20)


def test_launch_config_preserves_additional_files_of_unprojected_model(model_run_directory, tmp_path):
    _, marker_positions, _ = simulate_launch_config(
        model_run_directory, "after", tmp_path
    )  # its bus would fail without its stop
    assert marker_positions == {"1": pytest.approx((100, 200), abs=10), "2": pytest.approx((500, 600), abs=10)}


def test_launch_config_marks_only_edits_inside_subarea(model_run_directory, tmp_path):
    directory = shutil.copytree(model_run_directory, tmp_path / "run") / "sumo"
    with pytest.raises(trafficopt.InputError, match="no microscopic check"):
        build_launch_config(directory.parent, "after", True, tmp_path)
    area = "--keep-edges.in-boundary=250,250,700,700"
    run_program("netconvert", "-s", "after.net.xml", area, "-o", "area.net.xml", working_directory=directory)
    write_config(directory / "micro-after.sumocfg", {"net-file": "area.net.xml"})
    launch, marker_positions, viewport = simulate_launch_config(directory.parent, "after", tmp_path, micro=True)
    assert [bool(marker.lines) for marker in launch.markers] == [False, True]
    assert marker_positions == {"2": pytest.approx((viewport["x"], viewport["y"]))}
    assert viewport["zoom"] > 100


def test_view_errors_state_the_reason(osm_run_directory, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(trafficopt.RunError, match="DISPLAY is not set"):
        view(osm_run_directory)
    with pytest.raises(trafficopt.InputError, match=r"after\.sumocfg is missing"):
        view(tmp_path)
    run_directory = shutil.copytree(osm_run_directory, tmp_path / "run")
    (run_directory / "sumo" / "after.net.xml").write_text("<net><edge")
    with pytest.raises(trafficopt.InputError, match=r"after\.net\.xml cannot be read"):
        view(run_directory)
