"""What-if queries on a town whose baseline is equilibrated in SUMO."""

import copy

import pytest

import trafficopt
from trafficopt.edits import list_edit_kinds
from trafficopt.rules.settings import Correction, Selection
from trafficopt.study.edit_forms import get_location_type
from trafficopt.study.remedies import ADVICE
from trafficopt.study.whatif import WhatIf, protect_streets

pytestmark = pytest.mark.slow  # the fixture equilibrates in SUMO

TWO_WAY_PLAN = {"edits": [{"kind": "make_two_way", "way": 2}]}


@pytest.fixture(scope="module")
def scenario(town_file):
    return trafficopt.load_scenario(network=town_file, trips=300, period="morning")


@pytest.fixture(scope="module")
def what_if(scenario):
    return WhatIf(scenario)


def find_segment(what_if, name):
    return next(index for index, segment in enumerate(what_if.network.segments) if segment.street.name == name)


@pytest.mark.parametrize("name", ["Row 0", "Row 1", "Column 1"])
def test_street_lists_every_kind_with_the_violations_of_check(scenario, what_if, name):
    protect = [Selection("Row 0")]
    review = what_if.street(find_segment(what_if, name), protect=protect)
    assert (review.label, review.protected) == (name, name == "Row 0")
    for section in review.stretches:
        kinds = {option.edit.edit.kind for option in section.options} | {form.fixed["kind"] for form in section.forms}
        assert sorted([*kinds, *section.inapplicable_kinds]) == sorted(
            edit_class.kind for edit_class in list_edit_kinds() if edit_class.group != "junction"
        )
    for option in review.stretches[0].options:
        check = trafficopt.check({"edits": [option.edit.entry]}, protect_streets(scenario, protect))
        assert {(violation.rule, violation.message) for violation in option.against} == {
            (violation.rule, violation.message) for violation in check.violations
        }


def test_street_rejects_second_edit_on_planned_section(what_if):
    review = what_if.street(find_segment(what_if, "Row 1"), TWO_WAY_PLAN)
    assert {
        violation.rule for section in review.stretches for option in section.options for violation in option.against
    } == {"conflict"}


def test_estimate_shows_flow_and_saving_of_opened_direction(what_if):
    estimate, empty_estimate = what_if.estimate(TWO_WAY_PLAN), what_if.estimate({"edits": []})
    is_opened = (estimate.lanes > 0) & (what_if.network.base_state.lanes == 0)
    assert (what_if.per_hour[is_opened].sum(), estimate.per_hour[is_opened].sum() > 10) == (0, True)
    assert max(estimate.travel_time_pct, estimate.distance_pct) < -0.5
    assert estimate.check.violations == what_if.check_plan(TWO_WAY_PLAN).violations == ()
    assert what_if.estimate({"edits": [estimate.edits[0].entry]}).travel_time_pct == estimate.travel_time_pct
    assert (empty_estimate.travel_time_pct, empty_estimate.distance_pct) == (0, 0)
    assert 0 < what_if.delay_s.max() < 120


def test_estimate_has_no_changes_if_trips_are_unroutable(what_if):
    outward_edits = [{"kind": "make_one_way", "way": way} for way in (1, 101)]
    estimate = what_if.estimate({"edits": outward_edits})
    assert (estimate.travel_time_pct, "reachable" in {violation.rule for violation in estimate.check.violations}) == (
        None,
        True,
    )


def test_every_kind_has_a_location_and_every_rule_advice(what_if):
    assert all(map(get_location_type, list_edit_kinds()))
    check = what_if.check_plan({"edits": []})
    assert {*check.checked, *(entry.rule for entry in check.not_checked)} <= set(ADVICE)


def test_junction_options_have_the_violations_of_check(scenario, what_if):
    junction, protect = int(what_if.network.base_state.has_signal.argmax()), [Selection("Row 1")]
    review, locations = what_if.review_junction(junction, protect=protect)
    assert review.metrics.flow_per_h == pytest.approx(sum(item.metrics.flow_per_h for item in review.approaches))
    assert sum(stage.duration_s for stage in review.stages) == review.cycle_s - 5 * len(review.stages)
    forms = {form.fixed["kind"] for location in locations for form in location.forms}
    assert forms == {"set_junction_control", "set_turn_lanes", "add_turn_lane"}
    options = [option for location in locations for option in location.options]
    assert len(options) == 4  # a ban of each movement of two one-way streets
    for option in options:
        check = trafficopt.check({"edits": [option.edit.entry]}, protect_streets(scenario, protect))
        against = what_if.review_edit(option.edit.entry, protect=protect).against
        assert {violation.rule for violation in against} == {violation.rule for violation in check.violations}


def test_option_that_diverts_too_much_traffic_is_not_shown_as_feasible(tmp_path, town_file):
    (rules := tmp_path / "rules.toml").write_text(
        '[limits]\nschool_added_vph = 1\n[[correct]]\nstreet = "Row 1"\nschool = true'
    )
    what_if = WhatIf(trafficopt.load_scenario(network=town_file, trips=300, period="morning", rules=rules))
    provisional, checked = (
        [option for section in what_if.street(segment, check_traffic=flag).stretches for option in section.options]
        for segment in [find_segment(what_if, "Row 2")]
        for flag in (False, True)
    )
    rejected = [new for old, new in zip(provisional, checked, strict=True) if new.against and not old.against]
    assert {violation.rule for option in rejected for violation in option.against} == {"school_traffic"}
    assert all(option.is_provisional for option in provisional if not option.against)


def test_correction_changes_the_rules_and_the_editable_segments(what_if):
    corrected, entry = copy.copy(what_if), {"kind": "add_lane", "way": 2}
    corrected.add_corrections([Correction(Selection("Row 1"), width_m=4)], [])
    assert "new_lane" in {violation.rule for violation in what_if.review_edit(entry).against}
    assert "lane_width" in {violation.rule for violation in corrected.review_edit(entry).against}
    segment = find_segment(what_if, "Row 1")
    assert [what_if.find_editable(protect=protect)[0][segment] for protect in ([], [Selection("Row 1")])] == [
        True,
        False,
    ]


def test_contributions_separate_a_gain_from_harm(what_if):
    plan = {"edits": [*TWO_WAY_PLAN["edits"], {"kind": "set_speed_limit", "way": 3, "speed_kph": 10}]}
    gain_pct, harm_pct = what_if.estimate_contributions(plan)
    assert gain_pct < 0 < harm_pct
