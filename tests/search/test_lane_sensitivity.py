"""The gain of an edit under other lane counts."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import build_grid, build_town, write_osm

import trafficopt
from trafficopt.edits import apply_plan, enumerate_candidates
from trafficopt.search.lane_sensitivity import (
    VariantGain,
    build_lane_variant,
    compute_retained_share,
    estimate_variant_gains,
)
from trafficopt.search.problem import reassign_plan
from trafficopt.traffic.equilibrium import compute_static_equilibrium

TWO_LANE_ROAD = {"oneway": "yes", "highway": "secondary"}


def find_edit(network, kind, street):
    """Return an edit of one segment."""
    edits = enumerate_candidates(network, None, kind)
    return next(edit for edit in edits if len(edit.edges) == 1 and network.get_label(edit.edges[0]) == street)


def list_varied_streets(state, edit, lane_change):
    edges = build_lane_variant(state, (edit,), lane_change).diff(state).edges
    return {state.network.get_label(edge) for edge in edges}


def test_variant_changes_only_assumed_lanes_of_main_roads_near_the_edit(tmp_path):
    tags = {2: TWO_LANE_ROAD, 101: {"lanes": 2}, 3: {"highway": "residential"}}
    network = build_town(tmp_path, *build_grid(tags=tags))
    state, edit = network.base_state, find_edit(network, "add_lane", "Row 1")
    assert list_varied_streets(state, edit, 1) == {"Row 1", "Column 1"}
    assert list_varied_streets(state, edit, -1) == {"Row 1"}  # the others have one lane
    assert build_lane_variant(apply_plan(network, [edit]), (edit,), 1).lanes[edit.edges[0]] == 3


def test_tagged_lanes_have_no_variant(tmp_path):
    _, ways = build_grid()
    network = build_town(tmp_path, *build_grid(tags={way: {"lanes": 4} for way in ways}))
    edit = find_edit(network, "add_lane", "Row 1")
    assert not any(list_varied_streets(network.base_state, edit, lane_change) for lane_change in (-1, 1))


@pytest.mark.slow
def test_added_lane_gains_more_on_a_narrower_road(tmp_path):
    path = write_osm(tmp_path / "town.osm", *build_grid(tags={2: TWO_LANE_ROAD}))
    model = trafficopt.load_scenario(network=path, trips=6000, period="morning").model
    before, removal = compute_static_equilibrium(model), find_edit(model.network, "remove_lane", "Row 1")
    counts, edits = model.get_edge_counts(before), enumerate_candidates(model.network, None, "add_lane")
    addition = max(
        (edit for edit in edits if model.network.get_label(edit.edges[0]) == "Row 1"),
        key=lambda edit: counts[list(edit.edges)].sum(),
    )
    with ThreadPoolExecutor() as executor:
        (fewer, more), (without_lane, _) = estimate_variant_gains(
            model, [(before, (addition,)), (before, (removal,))], executor
        )
    assumed_gain_s = before.total_s - reassign_plan(model, before, (addition,)).total_s
    assert (fewer.lane_change, more.lane_change) == (-1, 1)
    assert fewer.gain_s > 2 * max(assumed_gain_s, more.gain_s, 0)
    assert without_lane.gain_s is None


@pytest.mark.parametrize(
    ("gains_s", "expected"), [((), 1), ((100, 900), 1), ((50,), 0.75), ((None, -900), 1 / 3), ((900, 0), 2 / 3)]
)
def test_retained_share_counts_no_variant_above_the_estimate_or_below_zero(gains_s, expected):
    assert compute_retained_share(100, [VariantGain(1, 1, gain_s) for gain_s in gains_s]) == pytest.approx(expected)
