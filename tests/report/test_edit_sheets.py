from dataclasses import replace

import pytest
from lxml import html
from sample_models import write_model

from trafficopt.report.junction_diagram import build_junction_diagram
from trafficopt.report.withdrawal import rewrite_report_status
from trafficopt.results.record_files import read_result
from trafficopt.scenario.network_loading import load_network


@pytest.fixture(scope="module")
def report(town_run_factory, page_reader):
    return page_reader(town_run_factory("en") / "report.html")


def list_attributes(report, edit_number, xpath):
    """Return the values of `xpath` in the diagrams before and after the edit."""
    return [figure.xpath(xpath) for figure in report.root.xpath(f"//*[@id='edit-{edit_number}']//figure")]


def test_reversal_is_drawn_in_the_direction_of_its_heading(report):
    assert report.get_text("//*[@id='edit-1']/h3").endswith("so that it runs from Corso Volta to Corso Verdi")
    assert list_attributes(report, 1, ".//*[@class='ends']/span/text()") == [["Corso Verdi", "Corso Volta"]] * 2
    assert list_attributes(report, 1, ".//@data-lane") == [["along"], ["against new"]]
    assert "→" not in report.get_text("(//*[@id='edit-1']//table)[1]")


def test_sheet_of_an_area_lists_all_of_its_streets(town_result, result_factory, report_factory):
    polygon = [[11.2515, 43.7712], [11.256, 43.7712], [11.256, 43.7742], [11.2515, 43.7742]]
    result = result_factory(town_result.network, [{"kind": "set_speed_limit", "speed_kph": 30, "polygon": polygon}])
    location = report_factory(result).get_text("(//*[@id='edit-1']//table)[1]//td")
    assert location == "Corso Verdi, Corso Volta, Via Pisa, Viale Università: 800 m"


def test_street_with_one_lane_is_not_shown_with_two(report):
    assert list_attributes(report, 2, ".//@data-lane") == [["both"], ["along"]]
    assert "Before: 1 lane, which the two directions share" in report.get_text("//*[@id='edit-2']")


@pytest.mark.parametrize(
    ("edit_number", "xpath", "expected"),
    [
        (3, ".//@data-movement", [["allowed"], ["banned"]]),
        (3, ".//g[@class='new']/@data-arrows", [[], ["-90 0"]]),
        (4, ".//g[@class='new']/@data-arrows", [[], ["-90 0", "90"]]),
        (5, ".//g[@class='new']/@data-arrows", [[], ["90"]]),
        (6, ".//@data-control", [["priority"], ["roundabout"]]),
        (7, ".//*[@class='speed-limit']/text()", [["40"], ["30"]]),
        (8, ".//@data-lane", [["both"], ["access"]]),
    ],
)
def test_diagram_shows_what_the_edit_changes(report, edit_number, xpath, expected):
    assert list_attributes(report, edit_number, xpath) == expected


def test_junction_diagram_names_its_arms_clockwise_and_separates_close_ones(town_result):
    network, [junction] = replace(town_result.network), town_result.edits[2].location.junctions
    diagram = build_junction_diagram(network.base_state, network.base_state, junction)
    assert list(diagram.arm_names.values()) == ["Corso Volta", "Via Pisa"] * 2
    for edge, heading_deg in zip(network.leaving[junction], (90, 80, 0, -90), strict=True):
        network.heading[edge] = heading_deg
    first, second, *_ = build_junction_diagram(network.base_state, network.base_state, junction).after.arms
    assert first.heading_deg - second.heading_deg == pytest.approx(50, abs=0.1)


@pytest.mark.slow
def test_retiming_is_drawn_as_phases_on_one_time_axis(result_factory, report_factory, tmp_path):
    network = load_network(write_model(tmp_path / "model", ""))
    page = report_factory(result_factory(network, [{"kind": "retime_signals", "node": "B1", "greens_s": [20, 34]}]))
    assert list_attributes(page, 1, "svg/text/text()") == [["37", "37"], ["20", "34"]]
    assert list_attributes(page, 1, "svg/rect[last()]/@x") == [["96.67%"], ["74.44%"]]  # 87 and 67 of 90 s


def test_sheet_shows_the_measured_change_and_the_traffic_at_the_site(report):
    assert "with all 8 edits−2.00% (95% interval −2.50% to −1.50%, microscopic)" in report.get_text("//*[@id='edit-2']")
    assert "here600 → 300" in report.get_text("//*[@id='edit-2']")
    assert "here1,440 → 1,320" in report.get_text("//*[@id='edit-3']")


@pytest.mark.parametrize(
    ("edit_number", "expected_row", "expected_note"),
    [
        (1, "", "This edit was kept, so the search did not test it."),
        (2, "due to this edit−0.62%, −12 h (standard error 0.11%, 3 seeds of the search, microscopic)", "be smaller"),
        (5, "due to edits 3 + 5 together−0.62%", "they share one measurement"),
        (8, "", "together with one that it later removed"),
    ],
)
def test_sheet_shows_the_measurement_of_its_step_or_why_it_has_none(report, edit_number, expected_row, expected_note):
    row = report.get_text(f"//*[@id='edit-{edit_number}']//tr[@class='step']")
    assert (expected_row in row, bool(row)) == (True, bool(expected_row))
    assert expected_note in report.get_text(f"//*[@id='edit-{edit_number}']//*[contains(@class, 'measurement-note')]")


def test_sheet_shows_the_estimates_under_other_lane_counts(report):
    rows = report.root.xpath("//table[contains(@class, 'estimated')]//tr[@class='lane-variant']")
    assert [row.text_content().rpartition("one lane ")[2] for row in rows] == [
        "fewerThe edit is not applicable",
        "more−0.31%",
    ]


def test_shared_measurement_is_listed_once(report):
    rows = report.root.xpath("//*[@id='measurements']/tbody/tr")
    assert ["".join(row.xpath(".//a/text()")) for row in rows] == ["1", "2", "35", "4", "6", "7", "8"]


def test_sheet_of_an_evaluated_plan_states_that_only_the_whole_was_measured(confirmed_result, report_factory):
    report = report_factory(replace(confirmed_result, method="given"))
    assert "evaluate a plan with only this edit" in report.get_text("//*[@id='edit-2']")
    assert not report.root.xpath("//*[@id='measurements']")


def test_estimated_gain_of_a_harmful_plan_is_explained_or_omitted(screened_result, comparison_factory, report_factory):
    result = replace(screened_result, method="given", comparison=comparison_factory(23.9))
    assert "−2.25% SUMO does not confirm this estimate" in report_factory(result).get_text("//*[@id='edit-1']")
    check = replace(result.rule_check, costs_eur=(6265,), site_checks=((),))
    text = report_factory(replace(result, edits=result.edits[:1], rule_check=check)).get_text("//main")
    assert ("with this edit+23.90%" in text, "2.25%" in text) == (True, False)
    assert text.count("€6,2") == text.count("€6,265") == 2


def test_report_shows_three_states_and_the_appraisal(report):
    assert report.get_text("//*[@id='given']//tbody/tr[1]/td").startswith("2,000 +5.00%")
    assert report.get_text("//*[@id='given']//tbody/tr[1]/td[last()]") == "+2.90%"  # 1.05 * 0.98
    assert all(text in report.get_text("//*[@id='given']") for text in ("Close Corso Dante", "38%", "26%", "−0.60%"))
    assert "Total, a year€9,000" in report.get_text("//*[@id='appraisal']")  # 250 days * 40 * (0.8 + 0.1)


def test_withdrawal_qualifies_the_recovery_and_the_payback(report, town_run_factory):
    withdrawn_result = read_result(town_run_factory("en")).withdraw_plan(["evening"])
    withdrawn_root = html.fromstring(rewrite_report_status(report.path.read_bytes(), withdrawn_result))
    xpaths = (
        "//a[@href='#appraisal']",
        "//*[@id='given' or @id='appraisal']/p[contains(@class, 'warning')][not(@hidden)]",
    )
    assert [[len(root.xpath(xpath)) for xpath in xpaths] for root in (report.root, withdrawn_root)] == [[1, 0], [0, 2]]


def test_report_shows_no_rule_id(report, town_result):
    text = report.get_text("//*[@id='rules' or @id='edits' or @class='summary']")
    check = town_result.rule_check
    rule_ids = [*check.checked, *(entry.rule for entry in check.not_checked)]
    assert [rule_id for rule_id in rule_ids if "_" in rule_id and rule_id in text] == []
