"""The report's sections on a plan's checks, its edits' shares of the gain, and its distributional effects."""

from dataclasses import replace

import numpy as np
import pytest
from lxml import html

from trafficopt.core.messages import translate
from trafficopt.results.result import OtherPeak

CHIPS_XPATH = "//*[@id='checks']//*[contains(@class, 'chip')]"


def list_check_labels(page):
    return [chip.text_content() for chip in page.root.xpath(CHIPS_XPATH)]


def find_missing_strings(text, *expected):
    return [substring for substring in expected if substring not in text]


def test_checks_that_did_not_run_are_not_shown_as_passed(screened_result, report_factory):
    page = report_factory(screened_result)
    assert list_check_labels(page) == ["Significant gain", "Not checked", "Not confirmed", "Not checked"]
    assert "has not been confirmed in microscopic SUMO. Only that model" in page.get_text("//*[@id='micro']")
    assert "--no-micro" not in page.get_text("//main")


def test_micro_section_shows_the_change_in_hours(confirmed_result, report_factory):
    page = report_factory(confirmed_result)
    assert list_check_labels(page) == ["Significant gain", "Gain holds", "Confirmed", "Not checked"]
    expected = "−40 h of 2,000 h (95% interval −50 to −30 h)", "71%", "1 of 4 junctions in 1 subarea", "0.10% before"
    assert not find_missing_strings(
        page.get_text("//*[@id='micro']"), translate(confirmed_result.micro_verdict), *expected
    )
    assert not find_missing_strings(page.get_text("//*[@id='other-peak']"), "evening peak", "−1.25%")
    assert page.map["layers"][-1]["colour"] == "11110000"


def test_summary_of_a_confirmed_plan_shows_microscopic_kpis(confirmed_result, report_factory):
    page = report_factory(replace(confirmed_result, dropped_edits=(confirmed_result.rejected_edits[0].edit,)))
    assert not find_missing_strings(page.get_text("//*[@class='gains']/table"), "Microscopic", "1,960", "−2.00%")
    assert not find_missing_strings(page.get_text("//*[@id='mesoscopic']"), "1,940", "−3.00%")
    assert confirmed_result.rejected_edits[0].edit.sentence in page.get_text("//*[@id='dropped']")
    assert (page.get_text("//h1"), page.get_text("(//h2)[1]")) == (
        translate(confirmed_result.verdict),
        "What to change",
    )


def test_report_never_calls_a_screened_plan_recommended(screened_result, report_factory):
    for text in (
        report_factory(screened_result).get_text("//main"),
        html.fromstring(screened_result._repr_html_()).text_content(),
    ):
        assert ("screened" in text, "recommended" in text.lower()) == (True, False)


def test_whole_network_check_has_no_subarea_layer(confirmed_result, report_factory):
    page = report_factory(
        replace(confirmed_result, micro=replace(confirmed_result.micro, is_microscopic=np.ones(4, dtype=bool)))
    )
    assert "The whole network" in page.get_text("//*[@id='micro']")
    assert "Microscopic area" not in page.get_text("//*[@data-choice]")


@pytest.mark.parametrize(
    ("change_pct", "gridlock_fields"),
    [(2, {}), (-0.1, {}), (-40, {"unfinished": (0, 300)}), (-40, {"teleports": (60, 0)})],
)
def test_micro_failure_is_shown_as_failed(
    confirmed_result, comparison_factory, report_factory, change_pct, gridlock_fields
):
    failed_result = replace(
        confirmed_result,
        micro=replace(confirmed_result.micro, comparison=comparison_factory(change_pct, **gridlock_fields)),
    )
    page = report_factory(failed_result)
    assert list_check_labels(page)[2] == "Failed"
    assert page.get_text("//h1") == translate(failed_result.verdict)
    assert page.get_text("//*[@id='edits']/h2") == "The edits: not recommended"
    assert not page.root.xpath("//*[@id='micro' or @class='gains']//td[contains(@class, 'good')]")
    assert bool(page.root.xpath("//*[@id='micro']//table[@class='kpis']")) == (not gridlock_fields)


@pytest.mark.parametrize(
    ("change_pct", "expected_label", "heading"), [(2, "Harms", "not recommended"), (0, "No gain shown", "change")]
)
def test_other_peak_rejects_a_plan_only_if_harmed(
    confirmed_result, comparison_factory, report_factory, change_pct, expected_label, heading
):
    page = report_factory(
        replace(confirmed_result, other_peak=OtherPeak("evening peak", comparison_factory(change_pct)))
    )
    assert list_check_labels(page)[1] == expected_label
    assert page.get_text("(//h2)[1]").endswith(heading)


@pytest.mark.parametrize(
    "note",
    [
        "The model is not calibrated against traffic counts. It is meant for screening.",
        "The demand was calibrated against traffic counts, but missed the target. It is meant for screening.",
        "The model is used as given, but in mesoscopic SUMO. Its calibration was not checked.",
    ],
)
def test_calibration_warning_appears_once_under_the_headline(screened_result, report_factory, note):
    page = report_factory(replace(screened_result, notes=("A sketch.", note)))
    assert not find_missing_strings(
        page.get_text("//header/following-sibling::*[1]"), "Uncalibrated", note, "meant for screening"
    )
    assert page.get_text("//main").count(note) == 1


def test_calibration_warning_is_omitted_only_if_calibrated(screened_result, report_factory):
    assert "meant for screening" in report_factory(replace(screened_result, notes=())).get_text("//*[@id='caveat']")
    assert "screening" not in report_factory(replace(screened_result, calibrated=True)).get_text("//main")


def test_gain_shares_are_proportional_to_estimates(confirmed_result, report_factory):
    page = report_factory(confirmed_result)
    assert not find_missing_strings(page.get_text("//*[@id='shares']//tbody/tr[1]"), "−2.25%", "75%", "−2.50%")
    assert "Share of the gain25%" in page.get_text("//*[@id='edit-2']//*[@class='facts estimated']")
    first, second = (float(point.get("cy")[:-1]) for point in page.root.xpath("(//*[@id='shares']//figure)[1]//circle"))
    assert first / second == pytest.approx(2.5 / 3.1, abs=0.001)


def test_gain_shares_need_a_significant_gain_and_all_estimates(
    confirmed_result, screened_result, comparison_factory, report_factory
):
    assert "Share of the gain" not in report_factory(
        replace(confirmed_result, comparison=comparison_factory(-0.1))
    ).get_text("//main")
    page = report_factory(screened_result)
    assert "Share of the gain" not in page.get_text("//main")
    assert "n/a" in page.get_text("//*[@id='shares']//tbody/tr[2]")


def test_effects_section_shows_trips_streets_and_zones(confirmed_result, report_factory):
    page = report_factory(confirmed_result)
    assert not find_missing_strings(page.get_text("//*[@id='trips']"), "Quicker12.5%", "Slower4.2%", "chance alone1.7%")
    assert not find_missing_strings(
        page.get_text("//*[@id='residential']"), "+7.5%", "+60", confirmed_result.edits[0].street
    )
    assert not find_missing_strings(page.get_text("//*[@id='zones']//tbody/tr[3]"), "Hill", "+3.0", "+2.50% to +3.50%")
    (zones,) = (layer for layer in page.map["layers"] if layer["choices"] == ["Zones"])
    assert [dot["sign"] for dot in zones["dots"]] == [-1, 0, 1]


def test_zone_table_shows_both_extremes_of_many_zones(confirmed_result, report_factory):
    zones = tuple(replace(confirmed_result.effects.zones[0], name=f"z{index}", near="") for index in range(30))
    page = report_factory(replace(confirmed_result, effects=replace(confirmed_result.effects, zones=zones)))
    assert page.get_text("//*[@id='zones']//div/table/tbody//th") == "z0 z1 z2 z3 z4 z25 z26 z27 z28 z29"
    assert len(page.root.xpath("//*[@id='zones']//details//tbody/tr")) == 30


def test_notebook_shows_the_table_and_the_map(confirmed_result, no_gain_result):
    document = html.fromstring(confirmed_result._repr_html_())
    assert not find_missing_strings(
        document.text_content(),
        translate(translate(confirmed_result.verdict)),
        "Microscopic SUMO",
        "1,960.0",
        "Confirmed",
        "Uncalibrated",
    )
    assert not document.xpath("//script | //style")
    (frame,) = document.xpath("//iframe[@sandbox='allow-scripts']")
    assert len(html.fromstring(frame.get("srcdoc")).xpath("//script | //*[@id='map']")) == 4
    assert no_gain_result.verdict in no_gain_result._repr_html_()


def test_result_is_rejected_for_gridlock_or_an_inconclusive_loss(confirmed_result, comparison_factory):
    assert confirmed_result.recommended
    gridlocked_result = replace(
        confirmed_result, comparison=comparison_factory(-20, teleports=(0.05 * confirmed_result.trip_count, 0.0))
    )
    inconclusive_result = replace(
        confirmed_result, other_peak=OtherPeak("evening peak", comparison_factory(12, margin=20))
    )
    assert not gridlocked_result.recommended and "is gridlocked in the model (5.0%" in gridlocked_result.verdict
    assert not inconclusive_result.recommended and "may slow the evening peak" in inconclusive_result.verdict
