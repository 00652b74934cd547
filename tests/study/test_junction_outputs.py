"""The outputs of a run whose plan has junction edits."""

import json
from dataclasses import replace

import geopandas
import pandas as pd
import pytest
from lxml import html
from samples import build_grid, shorten_equilibration, write_osm

import trafficopt
from trafficopt.cli.console import print_result
from trafficopt.edits import apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.results.edit_description import list_retimed_signals
from trafficopt.results.serialization import write_result_files
from trafficopt.study.inspection import format_worst_junctions
from trafficopt.study.viewing import build_launch_config

pytestmark = pytest.mark.slow

CONTROL = {"kind": "set_junction_control", "streets": ["Row 1", "Column 2"], "control": "signal"}
BAN = {"kind": "ban_turn", "node": 6, "from_street": "Row 1", "heading": "east", "turn": "left"}
ONE_WAY = {"kind": "make_one_way", "street": "Row 3", "from": "=Column 1", "to": "Column 2"}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """A grid of 200 m blocks, with signals at (200, 200) and (400, 400) from its south-west corner."""
    directory = tmp_path_factory.mktemp("junctions")
    (directory / "costs.csv").write_text("kind,per_edit_eur,per_km_eur,per_signal_eur\nban_turn,700,0,0\n")
    (directory / "rules.toml").write_text('[budget]\nunit_costs = "costs.csv"\n')
    osm_path = write_osm(directory / "town.osm", *build_grid(tags={102: {"name": "=Column 1"}}))
    return trafficopt.load_scenario(network=osm_path, trips=900, period="morning", rules=directory / "rules.toml")


@pytest.fixture(scope="module")
def result(scenario, tmp_path_factory):
    """The plan is simulated whatever the rules say of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "trafficopt.study.evaluation.read_feasible_plan", lambda plan, _: read_plan(plan, scenario.network)
        )
        out = tmp_path_factory.mktemp("run")
        return trafficopt.evaluate({"edits": [CONTROL, BAN, ONE_WAY]}, scenario, micro=False, workers=1, out=out)


@pytest.fixture(scope="module")
def report(result):
    return html.parse(result.folder / "report.html").getroot()


def convert_to_grid(network, geometry):
    """Return the coordinates of a WGS 84 `geometry` in metres from the grid's south-west corner."""
    return (network.coordinate_system.project_geometry(geometry).coords - network.junction_xy.min(axis=0)).tolist()


@pytest.mark.parametrize(("file_name", "layer"), [("edits.geojson", None), ("layers.gpkg", "edits")])
def test_gis_layers_have_a_point_for_a_junction_and_a_short_line_for_a_movement(result, file_name, layer):
    edits = geopandas.read_file(result.folder / file_name, layer=layer)
    assert edits["location"].tolist() == ["junction", "movement", "section"]
    [junction], movement = (convert_to_grid(result.network, geometry) for geometry in edits.geometry[:2])
    assert [*junction, *movement[0], *movement[-1]] == pytest.approx([400, 200, 160, 200, 200, 240], abs=20)
    assert edits[["length_m", "lanes_along_after"]].isna().all(axis=1).tolist() == [True, True, False]


def test_report_has_lane_facts_only_for_the_street_edit(report):
    cards = [report.get_element_by_id(f"edit-{number}") for number in (1, 2, 3)]
    facts = [{row[0].text: row[1].text_content() for row in card.xpath(".//tr")} for card in cards]
    assert [bool(card.find_class("lanes")) for card in cards] == [False, False, True]
    assert ["Today's lane count" in card_facts or "Street" in card_facts for card_facts in facts] == [
        False,
        False,
        True,
    ]
    assert (facts[1]["Movement"], facts[1]["Estimated cost"]) == ("Row 1 → =Column 1", "€700")
    assert [card_facts["Basis of the cost"][:9] for card_facts in facts] == ["assumed: ", "costs.csv", "assumed: "]
    markers = json.loads(report.get_element_by_id("map-data").text)["marks"]
    assert [(marker["location"], marker["isBan"]) for marker in markers[:2]] == [
        ("junction", False),
        ("movement", True),
    ]


def test_result_json_keeps_the_keys_of_an_entry(result, tmp_path):
    bay = replace(result.edits[1], entry=result.edits[1].entry | {"length_m": 35.5, "lanes": "left|through"})
    write_result_files(replace(result, edits=(result.edits[0], bay, result.edits[2])), tmp_path)
    control, movement, section = json.loads((tmp_path / "result.json").read_text())["edits"]
    assert (control["control"], control.keys() & {"length_m", "lanes_before", "lanes_basis"}) == ("signal", set())
    assert (movement["length_m"], movement["lanes"]) == (35.5, "left|through")
    assert (section["length_m"], section["lanes_after"]) == (pytest.approx(200, abs=2), [2, 0])


def test_console_prints_a_length_only_for_a_section(result, capsys):
    print_result(result)
    edit_lines = [line for line in capsys.readouterr().out.splitlines() if line[:4] in ("  1.", "  2.", "  3.")]
    assert [line.endswith(" m)") for line in edit_lines] == [False, False, True]


def test_new_and_removed_signals_are_not_listed_as_retimed(result):
    assert [set(name.split(" / ")) for name in result.retimed_signals] == [{"Row 1", "=Column 1"}]
    removal = {"kind": "set_junction_control", "node": 6, "control": "roundabout"}
    network = result.network
    assert list_retimed_signals(network, apply_plan(network, read_plan({"edits": [removal]}, network))) == ()


def test_view_clips_junction_edits_to_their_junction(result, tmp_path):
    junction, movement, _ = build_launch_config(result.folder, "after", False, tmp_path).markers
    assert [*junction.label_position, *movement.lines[0][0], *movement.lines[1][-1]] == pytest.approx(
        [400, 200, 155, 200, 200, 245], abs=20
    )
    assert (len(junction.lines), len(movement.lines)) == (4, 2)


def test_comparison_lists_junction_edits(result, tmp_path):
    trafficopt.compare_runs(result.folder, out=tmp_path)
    assert "Install a signal at the junction of" in (tmp_path / "comparison.html").read_text()


def test_junctions_csv_has_a_row_for_each_used_movement(result):
    table = pd.read_csv(result.folder / "junctions.csv")
    assert (table[["flow_per_h_before", "flow_per_h_after"]].max(axis=1) > 0).all()
    banned = table.query("flow_per_h_after == 0 and from_street == 'Row 1' and heading == 'east' and turn == 'left'")
    [row] = banned[banned["control_before"] == "signal"].to_dict("records")
    assert (row["to_street"], row["edited"], row["flow_per_h_before"] > 0) == ("'=Column 1", True, True)
    assert (pd.isna(row["los_after"]), pd.isna(row["delay_s_after"]), row["los_before"] in "AB") == (True, True, True)
    new_signal = table.query("control_before == 'priority' and control_after == 'signal'")
    assert new_signal["flow_per_h_after"].sum() == pytest.approx(new_signal["junction_flow_per_h_after"].max(), abs=1)
    # With a cycle of 60 s and two equal stages, the mean wait at a red of 32 s is 8.8 s.
    assert new_signal["junction_delay_s_before"].max() < 3
    assert new_signal["junction_delay_s_after"].max() == pytest.approx(8.8, abs=1.3)


def test_approach_delays_are_those_that_sumo_measured(result):
    approaches = result.junctions.approaches.query("flow_per_h_after > 20")
    is_signal = result.flows.network_state.has_signal[result.network.target[approaches.index]]
    delay_s = approaches["delay_s_after"][is_signal]
    running_delay_s = result.flows.delay_s[1][delay_s.index] - delay_s
    assert (len(delay_s) > 5, running_delay_s.abs().max() < 4) == (True, True)


def test_geopackage_has_the_three_levels_of_junction_results(result):
    junctions, approaches, movements = (
        geopandas.read_file(result.folder / "layers.gpkg", layer=name)
        for name in ("junctions", "approaches", "movements")
    )
    assert (len(junctions), len(movements)) == (12, len(result.junctions.movements))  # the corners are no junctions
    total_flow = pytest.approx(movements["flow_per_h_after"].sum(), rel=0.01)
    assert [level["flow_per_h_after"].sum() for level in (junctions, approaches)] == [total_flow] * 2
    [point] = junctions.query("control_before != control_after").geometry
    assert convert_to_grid(result.network, point) == [pytest.approx([400, 200], abs=20)]


def test_report_lists_the_edited_and_the_worst_junctions(report):
    edited, worst = (
        report.xpath(f"//div[@id='{group}-junctions']/table/tbody//small/text()") for group in ("edited", "worst")
    )
    assert (edited, worst[:2]) == (["priority → signal", "signal"], ["signal", "signal"])
    assert "nan" not in report.get_element_by_id("junctions").text_content().lower()


@shorten_equilibration()
def test_network_without_a_junction_has_empty_junction_results(tmp_path):
    nodes, ways = {1: (0, 0), 2: (600, 0), 3: (1200, 0)}, {1: ([1, 2], {"name": "A"}), 2: ([2, 3], {"name": "B"})}
    scenario = trafficopt.load_scenario(network=write_osm(tmp_path / "a.osm", nodes, ways), trips=20, period="morning")
    assert trafficopt.inspect(scenario)["worst_junctions"] == []
    result = trafficopt.evaluate({"edits": []}, scenario, micro=False, workers=1, out=tmp_path / "run")
    table = pd.read_csv(result.folder / "junctions.csv")
    assert (len(table), "los_after" in table) == (0, True)
    assert 'id="junctions"' not in (result.folder / "report.html").read_text()


def test_inspect_estimates_the_worst_junctions(scenario, result):
    summary = json.loads(json.dumps(trafficopt.inspect(scenario), allow_nan=False))
    first, second, third, *_ = summary["worst_junctions"]
    assert [junction["control"] for junction in (first, second, third)] == ["signal", "signal", "priority"]
    simulated = result.junctions.junctions
    simulated_h = (simulated["flow_per_h_before"] * simulated["delay_s_before"]).max() / 3600
    assert first["delay_h_per_h"] == pytest.approx(simulated_h, rel=0.3)
    assert read_plan({"edits": [CONTROL | {"streets": None} | third["locator"]]}, scenario.network)
    title, _, first_line, *_ = format_worst_junctions(summary)
    assert ("estimate" in title, first_line.endswith(first["name"])) == (True, True)
