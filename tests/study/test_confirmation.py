"""The confirmation of plans, in real SUMO."""

import json
from dataclasses import replace

import numpy as np
import pytest
from lxml import etree
from samples import TWO_WAY_PLAN, write_braess, write_grid_model

import trafficopt
from trafficopt.edits.plan_file import read_plan
from trafficopt.results.statistics import ALPHA
from trafficopt.search.loop import SearchResult
from trafficopt.study.confirmation.microscopic import ATTEMPT_ALPHA_SHARES, LOOK_ALPHA_SHARES, compare_with_references
from trafficopt.sumo_tools.programs import run_program
from trafficopt.traffic.equilibrium import compute_static_equilibrium
from trafficopt.traffic.kpis import Kpis
from trafficopt.traffic.micro import net
from trafficopt.traffic.micro.samples import PairedSamples
from trafficopt.traffic.replication import CHAIN_COUNT, get_confirmation_seeds
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder


@pytest.fixture(scope="module")
def scenario(town_file):
    return trafficopt.load_scenario(network=town_file, trips=300, period="morning")


@pytest.fixture(scope="module")
def confirmed_result(scenario, tmp_path_factory):
    return trafficopt.evaluate(TWO_WAY_PLAN, scenario, out=tmp_path_factory.mktemp("micro"))


@pytest.mark.slow
def test_evaluate_confirms_a_gain_that_plain_sumo_reproduces(confirmed_result, tmp_path):
    micro = json.loads((confirmed_result.folder / "result.json").read_text())["micro"]
    assert micro["confirmed"] and micro["whole_city"] and confirmed_result.recommended
    assert micro["kpis"]["travel_time_h"]["ci95_pct"][1] < 0
    assert (micro["teleports"], micro["unfinished"]) == ({"before": 0, "after": 0},) * 2
    hours = []
    for arm in ("before", "after"):
        config = confirmed_result.folder / "sumo" / f"micro-{arm}.sumocfg"
        run_program("sumo", "-c", config, "--tripinfo-output=trips.xml", working_directory=tmp_path)
        assert "meso" not in config.read_text()
        hours.append(etree.parse(tmp_path / "trips.xml").xpath("sum(tripinfo/@duration)") / 3600)
    assert hours[0] == pytest.approx(micro["kpis"]["travel_time_h"]["before"], rel=0.1)
    assert hours[1] < hours[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"significant": False}, "no significant gain"),
        ({"teleports": (0, 9)}, "teleported"),
        ({"unfinished": (4, 0)}, "gridlocked"),
    ],
)
def test_result_reports_a_failed_micro_confirmation(confirmed_result, changes, expected_reason):
    micro = replace(confirmed_result.micro, comparison=replace(confirmed_result.micro.comparison, **changes))
    result = replace(confirmed_result, micro=micro)
    assert not result.recommended
    assert expected_reason in result.verdict and "failed" in result.micro_verdict
    assert result.status == "rejected"


@pytest.mark.slow
def test_result_without_micro_confirmation_is_screened(confirmed_result):
    result = replace(confirmed_result, micro=None)
    assert (result.status, result.recommended) == ("screened", False)
    assert "screened" in result.verdict and "not been confirmed" in result.micro_verdict


@pytest.mark.slow
def test_optimize_drops_edit_that_only_microscopic_sumo_rejects(scenario, tmp_path, monkeypatch):
    entries = [*TWO_WAY_PLAN["edits"], TWO_WAY_PLAN["edits"][0] | {"street": "Row 2"}]
    good_edit, bad_edit = plan = tuple(read_plan({"edits": entries}, scenario.network))
    slow_edges, format_edge = {edge ^ side for edge in bad_edit.edges for side in (0, 1)}, net.format_edge

    def format_slowed_edge(network_state, edge, *arguments):
        if edge in slow_edges and edge in network_state.changes.edges:
            network_state = network_state.apply({"speed_mps": {edge: network_state.speed_mps[edge] / 8}})
        return format_edge(network_state, edge, *arguments)

    monkeypatch.setattr(net, "format_edge", format_slowed_edge)
    monkeypatch.setattr(
        "trafficopt.study.optimization.run_search", lambda context, method: SearchResult(plan, (), (), ())
    )
    result = trafficopt.optimize(scenario, method="greedy", out=tmp_path)
    assert [[described.edit for described in edits] for edits in (result.edits, result.dropped_edits)] == [
        [good_edit],
        [bad_edit],
    ]
    assert (result.recommended, result.micro.attempt) == (True, 2)
    first_attempt_seeds = {seed for stage in range(3) for seed in get_confirmation_seeds(0, CHAIN_COUNT, stage=stage)}
    assert first_attempt_seeds.isdisjoint([*result.micro.comparison.seeds, *result.comparison.seeds])
    assert json.loads((tmp_path / "result.json").read_text())["dropped"][0]["street"] == "Row 2"


def build_samples(after_h, **references_h):
    def build_kpis(hours):
        return [Kpis(value, value, value, value, 1.0, 0, 0) for value in hours]

    references = {name: build_kpis(hours) for name, hours in references_h.items()}
    return PairedSamples(range(len(after_h)), references, build_kpis(after_h), 100)


@pytest.mark.parametrize(
    ("after_h", "reassigned_h", "expected"),
    [(110, 120, ("untouched", False)), (90, 120, ("untouched", True)), (96, 95, ("reassigned", False))],
)
def test_compare_with_references_selects_the_fastest_reference(after_h, reassigned_h, expected):
    noise_h = np.random.default_rng(0).normal(0, 0.1, (3, 10))
    samples = build_samples(after_h + noise_h[0], untouched=100 + noise_h[1], reassigned=reassigned_h + noise_h[2])
    reference, comparison = compare_with_references(samples, ALPHA)
    assert (reference, comparison.significant) == expected
    assert comparison.kpis["travel_time_h"].before == pytest.approx(min(100, reassigned_h), abs=0.2)


@pytest.mark.slow
def test_alpha_shares_bound_the_overall_error_rate():
    rng, trial_count, confirmed_count = np.random.default_rng(0), 400, 0
    for _ in range(trial_count):
        confirmed_count += any(
            compare_with_references(
                build_samples(hours[0, : 10 * look], reassigned=hours[1, : 10 * look]), ALPHA * share * look_share
            )[1].significant
            for share in ATTEMPT_ALPHA_SHARES
            for hours in [rng.normal(100, 2, (2, 10 * len(LOOK_ALPHA_SHARES)))]
            for look, look_share in enumerate(LOOK_ALPHA_SHARES, 1)
        )
    assert 0 < confirmed_count / trial_count <= 0.04


@pytest.mark.slow
def test_simulator_stops_early_at_gridlock(tmp_path):
    model = trafficopt.load_scenario(network=write_braess(tmp_path, hourly=600)).model
    builder, assignment = create_meso_builder(model.junction_model), compute_static_equilibrium(model)

    class BlockedExitBuilder:
        options = {"time-to-teleport": 5}  # noqa: RUF012
        additional = (
            '<variableSpeedSign id="v" lanes="td_0 td_1 td_2 td_3"><step time="0" speed="0.01"/></variableSpeedSign>'
        )
        get_route_encoding, build_network_xml = builder.get_route_encoding, builder.build_network_xml

    kpis = Simulator(model, BlockedExitBuilder()).run_simulation(assignment, 1).kpis
    assert 30 < kpis.teleports < 100
    assert kpis.unfinished > 400


@pytest.mark.slow
def test_evaluate_confirms_a_sumo_model_in_its_own_configuration(tmp_path):
    (tmp_path / "rules.toml").write_text('off = ["lane_continuity"]')
    scenario = trafficopt.load_scenario(network=write_grid_model(tmp_path), rules=tmp_path / "rules.toml")
    plan = {"edits": [{"kind": "shift_lane", "edge": "C2B2"}]}
    result = trafficopt.evaluate(plan, scenario, micro=True, out=tmp_path / "run")
    assert (result.micro.trip_count, result.micro.is_whole_network, result.micro.comparison.unfinished) == (
        308,
        True,
        (0, 0),
    )
    assert (result.model, result.comparison) == ("microscopic", result.micro.comparison)
    assert {"micro-before.sumocfg", "micro-after.sumocfg"} <= {
        path.name for path in (tmp_path / "run" / "sumo").iterdir()
    }
