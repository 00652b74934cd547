import re
from dataclasses import replace

import numpy as np
import pytest

from trafficopt.core.messages import translate
from trafficopt.report.page import get_template_source
from trafficopt.results.result import NOT_ASSESSED, SearchStatistics

SUMMARY_XPATH = "//header | //main/p | //div[@class='summary']"


def test_summary_shows_the_plan_its_gain_and_assumptions(screened_result, report_factory):
    text = report_factory(screened_result).get_text(SUMMARY_XPATH)
    expected = [
        translate(screened_result.verdict),
        "screened, not confirmed",
        *(edit.sentence for edit in screened_result.edits),
        "€9,502",
        "1,940",
    ]
    expected += ["−3.50% to −2.50%", *screened_result.notes, NOT_ASSESSED, "for lack of data: Bus routes"]
    assert [substring for substring in expected if substring not in text] == []


def test_report_without_a_gain_recommends_nothing(no_gain_result, report_factory):
    page = report_factory(no_gain_result)
    sentence = no_gain_result.unconfirmed_plan[0][0].sentence
    assert no_gain_result.verdict in page.get_text(SUMMARY_XPATH)
    assert sentence not in page.get_text(SUMMARY_XPATH)
    assert "not recommended" in page.get_text("//*[@id='unconfirmed']/h2")
    assert sentence in page.get_text("//*[@id='unconfirmed']")
    assert [layer["choices"] for layer in page.map["layers"]] == [["Flow"], ["Delay"]]
    assert not page.root.xpath("//*[@id='checks' or @id='other-peak' or @id='micro' or @id='scenarios']")
    assert not any(marker["inPlan"] for marker in page.map["marks"])


def test_summary_states_that_the_plan_harms_the_other_peak(screened_result, no_gain_result, report_factory):
    page = report_factory(replace(no_gain_result, unconfirmed_plan=(screened_result.edits, screened_result.comparison)))
    assert "slows the other peak" in page.get_text(SUMMARY_XPATH)
    assert not page.root.xpath("//*[@id='unconfirmed']//*[contains(@class, 'good')]")


def test_provided_plan_without_a_gain_is_shown_as_not_recommended(screened_result, no_gain_result, report_factory):
    page = report_factory(
        replace(
            screened_result, method="given", comparison=no_gain_result.unconfirmed_plan[1], search=SearchStatistics()
        )
    )
    assert "What to change" not in page.get_text(SUMMARY_XPATH)
    assert page.get_text("//*[@id='edits']/h2") == "The edits: not recommended"
    assert not page.root.xpath("//*[@id='search']")


def test_rule_violation_overrides_a_gain(screened_result, report_factory):
    page = report_factory(
        replace(
            screened_result,
            rule_check=replace(screened_result.rule_check, violations=screened_result.rejected_edits[0].violations),
        )
    )
    assert "violates the rules, so it is not recommended" in page.get_text(SUMMARY_XPATH)
    assert "cuts total travel time" not in page.get_text(SUMMARY_XPATH)
    assert "Violates a rule: Lane width" in page.get_text("//*[@id='edit-1']")
    assert "Violates" not in page.get_text("//*[@id='edit-2']")
    assert "Edit 1: The lanes would be 2.1 m wide." in page.get_text("//*[@id='rules']")


def test_edit_sheet_shows_its_estimate_cost_and_site_checks(screened_result, report_factory):
    page = report_factory(screened_result)
    first, second = page.get_text("//*[@id='edit-1']"), page.get_text("//*[@id='edit-2']")
    assert all(
        substring in first
        for substring in ("due to this edit−2.25%", "€15,000 per km", "€9,002", "Measure it.", "200 m")
    )
    assert "It meets 1 rule. Not checked, for lack of data: 1." in first
    assert "€500" in second
    assert "route model" not in second
    assert "The rules name no check" in second


@pytest.mark.parametrize(
    ("on_left", "expected_directions"), [(False, ["<", "new >", ">"]), (True, [">", "new >", "<"])]
)
def test_lane_sketch_follows_the_driving_side(screened_result, report_factory, on_left, expected_directions):
    page = report_factory(replace(screened_result, network=replace(screened_result.network, drives_on_left=on_left)))
    after = page.root.xpath("//*[@id='edit-2']//figure/svg")[1]
    arrows = after.xpath("g/svg/path")[::2]
    directions = ["new " * (arrow.get("fill") != "#fff") + ("<" if arrow.get("transform") else ">") for arrow in arrows]
    assert directions == expected_directions


def test_report_lists_rejected_edits_signals_and_sources(screened_result, report_factory):
    page = report_factory(screened_result)
    assert all(
        substring in page.get_text("//*[@id='refused']") for substring in ("−0.75%", "2.1 m wide", "article 140")
    )
    assert "North / East" in page.get_text("//*[@id='signals']")
    assert all(substring in page.get_text("//*[@id='sources']") for substring in ("7010", "1.29", "a gravity model"))
    assert len(page.root.xpath("//*[@id='search']//circle")) == 6
    assert screened_result.network.credit in page.get_text("//*[@id='map']")


def test_map_data_holds_geometry_and_changes(screened_result, report_factory):
    data = report_factory(screened_result).map
    points = np.cumsum(np.reshape(data["streets"][1], (-1, 2)), axis=0) / data["unitsPerMetre"]
    assert points[1] - points[0] == pytest.approx([5.6, 200], abs=0.6)  # UTM's north is 1.6 degrees off here
    before, _, after, _, flow, delay = data["layers"]
    assert (before["open"][:2], after["open"][:2]) == ("10", "11")
    assert flow["colour"] == "06333333"  # far down, far up, and no change elsewhere
    assert delay["colour"][:3] == "033"  # 0.8 vehicle-hours are below the first class limit, which 17.5 sets


def test_change_layer_ignores_a_small_relative_change(screened_result, report_factory):
    before = np.array([900.0, 0, 2000, 100, 30, 80, 80, 80])
    flows = replace(screened_result.flows, per_hour=(before, before + np.array([-200, 200, 60, 60, 15, 0, 0, 0])))
    assert report_factory(replace(screened_result, flows=flows)).map["layers"][4]["colour"] == "06353333"


def test_co2_layer_is_per_km_and_tooltip_is_per_segment(confirmed_result, report_factory):
    page = report_factory(confirmed_result)
    change = next(layer for layer in page.map["layers"] if layer["choices"] == ["Change", "CO₂"])
    assert change["colour"] == "06533333"
    assert "down 20 or more" in page.get_text("//*[@data-legend='8']")  # 14.5 kg on 200 m
    assert dict(page.map["figures"])["CO₂, kg/h"][1][:2] == [25.5, 10]


def test_report_escapes_names_and_makes_no_request(confirmed_result, report_factory, monkeypatch):
    monkeypatch.setenv("TRAFFICOPT_BASEMAP", "")
    page = report_factory(confirmed_result)
    assert len(page.root.xpath("//script")) == 3
    assert page.map["names"]["words"] == [confirmed_result.network.get_label(edge) for edge in (0, 2, 4, 6)]
    assert all(link.startswith(("#", "data:")) for link in page.root.xpath("//@href | //@src"))
    text = page.path.read_text(encoding="utf-8")
    for name in ("map/leaflet.js", "map/leaflet.css"):  # test_run_map.py shows that Leaflet requests nothing
        text = text.replace(get_template_source(name), "")
    assert not re.search(r"https?:|url\(|@import", text)


def test_report_renders_zero_flows_and_a_search_without_gain(screened_result, report_factory):
    zero_flows = replace(
        screened_result.flows, per_hour=(np.zeros(8), np.zeros(8)), delay_s=(np.full(8, np.nan), np.zeros(8))
    )
    page = report_factory(
        replace(
            screened_result,
            flows=zero_flows,
            search=SearchStatistics(evaluations=((2, 0.0, False),), episode_gains=(0.0,)),
        )
    )
    assert page.map["layers"][4]["colour"] == "33333333"


def test_report_lists_disabled_rules(screened_result, report_factory):
    result = replace(screened_result, rule_check=replace(screened_result.rule_check, disabled=("school_traffic",)))
    page = report_factory(result)
    assert "switched off by the rules file: Traffic at schools" in page.get_text(SUMMARY_XPATH)
    assert "Traffic at schools" in page.get_text("//*[@id='rules']")
    assert "Traffic at schools" in result._repr_html_()
