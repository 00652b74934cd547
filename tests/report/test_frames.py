import csv
from dataclasses import replace

import osmnx as ox
import pandas as pd
import pytest
from openpyxl import load_workbook

from trafficopt import InputError
from trafficopt.scenario.network_loading import load_network


def test_kpi_frame_has_each_comparison(town_result):
    changes_pct = town_result.to_kpi_frame().xs("travel_time_h", level="kpi")["change_pct"]
    assert changes_pct.to_dict() == {
        ("mesoscopic", "morning peak"): -3,
        ("mesoscopic", "evening peak"): -1.25,
        ("microscopic", "morning peak"): -2,
    }


def test_geodataframes_join_on_their_ids(town_result):
    edits, links = town_result.to_edit_frame(), town_result.to_link_frame()
    movements, junctions = town_result.to_junction_frame("movements"), town_result.to_junction_frame()
    assert {frame.crs.to_epsg() for frame in (edits, links, movements, junctions)} == {4326}
    assert tuple(edits["cost_eur"]) == town_result.rule_check.costs_eur
    assert links.loc[edits.loc[1, "edges"], ["street", "lanes_before", "lanes_after"]].tolist() == ["Via Roma", 1, 0]
    assert movements.loc[tuple(edits.loc[3, "edges"].split()), "flow_per_h_after"] == 0
    assert junctions.loc[edits.loc[6, "junctions"], "control_after"] == "roundabout"
    with pytest.raises(InputError, match="level is 'lanes'"):
        town_result.to_junction_frame("lanes")


def test_result_without_edits_or_a_projection_has_frames_and_a_graph(no_gain_result):
    result = replace(no_gain_result, network=replace(no_gain_result.network, coordinate_system=None))
    assert result.to_edit_frame().empty
    assert result.to_link_frame().total_bounds.tolist() == [0, 0, 200, 200]
    assert ox.convert.graph_to_gdfs(result.to_osmnx_graph(edited=False), edges=False)["x"].max() == 200


def test_osmnx_routes_on_the_edited_graph(town_result):
    before, after = (town_result.to_osmnx_graph(edited=edited) for edited in (False, True))
    ox.convert.validate_graph(after)
    assert [ox.routing.shortest_path(graph, 3, 2, weight="length") for graph in (before, after)] == [
        [3, 7, 6, 2],
        [3, 2],
    ]
    assert (before[8][12][0]["maxspeed"], after[8][12][0]["maxspeed"]) == ("40", "30")
    assert after[10][11][0]["banned_to"] == [after[11][15][0]["edge_id"]]
    assert after[3][2][0]["geometry"].coords[0] == pytest.approx((after.nodes[3]["x"], after.nodes[3]["y"]))


def test_graph_can_be_saved_and_loaded_as_a_network(town_result, tmp_path):
    ox.io.save_graphml(town_result.to_osmnx_graph(edited=False), tmp_path / "town.graphml")
    networks = town_result.network, load_network(tmp_path / "town.graphml")
    expected, actual = (
        sorted(
            (segment.street.name, sorted(segment.street.lanes), segment.street.alternating)
            for segment in network.segments
        )
        for network in networks
    )
    assert actual == expected


def test_comparison_has_the_cost_in_all_three_files(town_result, town_run_factory):
    directory, costs_eur = town_run_factory("en"), town_result.rule_check.costs_eur
    with (directory / "comparison.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    workbook = load_workbook(directory / "comparison.xlsx")
    runs, edits = (
        {name: values for name, *values in zip(*workbook[title].values, strict=True)} for title in ("Runs", "Edits")
    )
    assert [int(row["cost_eur"])] == runs["cost_eur"] == [sum(costs_eur)]
    assert tuple(edits["cost_eur"]) == costs_eur
    assert f"€{sum(costs_eur):,}" in (directory / "comparison.html").read_text(encoding="utf-8")
    assert (float(row["yearly_value_eur"]), float(row["recovered_pct"])) == (9000, 38)


@pytest.mark.parametrize("file_name", ["comparison.csv", "kpis.csv", "junctions.csv"])
def test_csv_with_accents_has_the_byte_order_mark_that_excel_needs(town_run_factory, file_name):
    text = (town_run_factory("en") / file_name).read_text(encoding="utf-8")
    assert (text[0], "tà" in text) == ("\ufeff", True)


def test_frame_and_workbook_have_the_measurement_of_each_edit(town_result, town_run_factory):
    header, *rows = load_workbook(town_run_factory("en") / "comparison.xlsx")["Edits"].values
    for table in (town_result.to_edit_frame(), pd.DataFrame(rows, columns=header).set_index("number")):
        measurements = table[["measured_change_pct", "measured_standard_error_pct", "measured_edits"]]
        assert measurements.loc[5].tolist() == [-0.62, 0.11, "3 5"]
        assert table.index[table["measured_change_h"].isna()].tolist() == [1, 8]
