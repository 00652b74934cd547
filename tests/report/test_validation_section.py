import re
from dataclasses import replace

import pytest

from trafficopt.core.errors import InputError
from trafficopt.report.validation_section import update_validation_section
from trafficopt.results.record_files import write_json
from trafficopt.results.serialization import write_validation
from trafficopt.results.validation import ScenarioResult, Validation

STATUS_XPATH = "//*[@id='checks']/dd[last()]"


@pytest.fixture
def validation_writer(page_reader):
    def add_validation(page, *scenarios, notes=()):
        run_directory = page.path.parent
        write_validation(Validation(scenarios, notes, 1.0, run_directory), run_directory / "validation.json")
        assert update_validation_section(run_directory)
        return page_reader(page.path)

    return add_validation


@pytest.fixture
def scenario_factory(comparison_factory):
    def build_scenario(name, change_pct=None, **overrides):
        if change_pct is None:
            return ScenarioResult(name, "", error="SUMO stopped.")
        return ScenarioResult(name, f"The {name} traffic", 1500, comparison_factory(change_pct, **overrides))

    return build_scenario


@pytest.mark.parametrize(
    ("changes", "status", "severity"),
    [
        ((-2, -1), "Holds in 2 of 2 No harm shown", "good"),
        ((-2, 0), "Holds in 1 of 2 Harm not ruled out in evening", "quiet"),
        ((-2, None), "Holds in 1 of 2 No harm shown; 1 not evaluated", "quiet"),
        ((-2, 1), "Harms in 1 of 2 evening", "bad"),
        ((None, None), "Not evaluated No scenario could be run", "open"),
    ],
)
def test_summary_shows_the_worst_scenario_outcome(
    screened_result, report_factory, validation_writer, scenario_factory, changes, status, severity
):
    page = validation_writer(
        report_factory(screened_result), *map(scenario_factory, ("morning", "evening"), changes, strict=False)
    )
    assert page.get_text(STATUS_XPATH) == status
    assert page.root.xpath(f"{STATUS_XPATH}/span/@class")[0] == f"chip {severity}"


def test_section_shows_intervals_notes_and_agent_edits(
    screened_result, report_factory, validation_writer, scenario_factory
):
    scenarios = (
        replace(scenario_factory("morning", -2), agent_edits=screened_result.edits),
        scenario_factory("gridlock", -30, teleports=(400, 100)),
    )
    page = validation_writer(
        report_factory(screened_result), *scenarios, scenario_factory("fair"), notes=("There is no evening.",)
    )
    expected = ["−2.50% to −1.50%", "1,500 trips · 10 seeds", "is gridlocked", "SUMO stopped.", "There is no evening."]
    expected += [f"{screened_result.edits[0].sentence} (−2.25%)"]
    assert [substring for substring in expected if substring not in page.get_text("//*[@id='scenarios']")] == []
    morning, gridlock = page.root.xpath("//line[@class='range']")
    assert (morning.get("x1"), morning.get("x2")) == ("16.67%", "50.0%")  # on an axis from -3% to 0
    assert (gridlock.get("x2"), gridlock.getparent().getparent().get("class")) == ("0%", "plot quiet")


def test_later_validation_replaces_the_earlier_despite_markup_in_names(
    screened_result, report_factory, validation_writer, scenario_factory
):
    first_content = validation_writer(
        report_factory(screened_result), scenario_factory("evening", -1)
    ).path.read_bytes()
    name = r"\1 \g<0> <!--/validation-section--><!--/validation-status--><script>"
    page = validation_writer(report_factory(screened_result), scenario_factory(name, 2))
    assert name in page.get_text(STATUS_XPATH)
    assert len(page.root.xpath("//script")) == 3
    assert validation_writer(page, scenario_factory("evening", -1)).path.read_bytes() == first_content


def test_section_without_a_plan_shows_only_agent_edits(
    screened_result, no_gain_result, report_factory, validation_writer, scenario_factory
):
    page = validation_writer(
        report_factory(no_gain_result), replace(scenario_factory("evening", 0), agent_edits=screened_result.edits)
    )
    assert screened_result.edits[1].sentence in page.get_text("//*[@id='scenarios']")
    assert not page.root.xpath("//*[contains(@class, 'chip')]")
    assert "no plan to evaluate" in validation_writer(page).get_text("//*[@id='scenarios']")


def test_report_is_unchanged_without_markers_or_a_valid_validation(screened_result, report_factory, tmp_path):
    assert not update_validation_section(tmp_path)
    path = report_factory(screened_result).path
    original_content = path.read_bytes()
    assert not update_validation_section(path.parent)
    (path.parent / "validation.json").write_text('{"format": 1, "scenarios": [')
    with pytest.raises(InputError, match="truncated"):
        update_validation_section(path.parent)
    assert path.read_bytes() == original_content
    write_json(path.parent / "validation.json", {"format": 1, "scenarios": []})
    path.write_bytes(legacy_content := re.sub(rb"<!--/?validation-\w+-->", b"", original_content))
    assert not update_validation_section(path.parent)
    assert path.read_bytes() == legacy_content
