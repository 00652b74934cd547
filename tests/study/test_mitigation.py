"""Closures and speed limits in SUMO, given edits, and the appraisal."""

import json
from dataclasses import replace

import pytest
from lxml import etree
from sample_models import open_baseline, run_plain_sumo, write_model
from samples import build_grid, shorten_equilibration, write_osm

import trafficopt
from trafficopt.core.progress import Progress
from trafficopt.edits import apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.results.given import compute_recovered_pcts
from trafficopt.results.records import Change
from trafficopt.results.statistics import Comparison
from trafficopt.study.mitigation import apply_given_edits
from trafficopt.study.pipeline import build_problem, equilibrate_study
from trafficopt.study.validation.variants import ScenarioVariant, apply_variant
from trafficopt.traffic.replication import assign_arms
from trafficopt.traffic.user_model.model import UserMicroModel
from trafficopt.traffic.worker_pool import open_worker_pool

BLOCK = {"from": "Column 0", "to": "Column 1"}
WORKS = {"edits": [{"kind": "close_street", "street": "Row 0", **BLOCK}]}
ROUTES = (
    '<vType id="coach" vClass="bus"/><route id="line" edges="A1B1 B1C1 C1C2"/>'
    '<vehicle id="bus" type="coach" line="7" route="line" depart="0"/>'
    '<flow id="through" from="A1B1" to="C1C2" end="100" number="10"/>'
    '<trip id="resident" from="B1C1" to="C1C2" depart="100"/>'
)


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """A town in which the one-way Row 1 runs against the traffic that the closure of Row 0 diverts."""
    directory = tmp_path_factory.mktemp("town")
    osm_path = write_osm(directory / "town.osm", *build_grid(size=3, tags={2: {"oneway": "yes", "lanes": 2}}))
    (directory / "rules.toml").write_text("[occupancy]\npassenger = 2\n[unit_values]\ntime_eur_per_h = 20")
    return trafficopt.load_scenario(network=osm_path, trips=150, period="morning", rules=directory / "rules.toml")


def build_comparison(before_h, after_h):
    change_pct = 100 * (after_h / before_h - 1)
    change = Change(before_h, after_h, change_pct, (change_pct - 0.1, change_pct + 0.1))
    return Comparison({"travel_time_h": change}, (0, 0), (0, 0), (30, 30), (), significant=change_pct < 0)


@pytest.mark.parametrize(
    ("works_h", "without_works_h", "expected_pcts"),
    [(110, 99, (40, 30)), (110, 103, (40, 40)), (100, 99, (None, None))],
)
def test_net_recovery_excludes_the_gain_without_the_works(works_h, without_works_h, expected_pcts):
    comparisons = build_comparison(100, works_h), build_comparison(110, 106), build_comparison(100, without_works_h)
    assert compute_recovered_pcts(*comparisons) == pytest.approx(expected_pcts)


def test_recovery_is_in_person_time_if_that_is_judged():
    def build_person_comparison(vehicle_h, person_h):
        comparison, persons = build_comparison(*vehicle_h), build_comparison(*person_h).travel_time
        return replace(comparison, kpis=comparison.kpis | {"person_time_h": persons}, judged_kpi="person_time_h")

    works = build_person_comparison((100, 100), (200, 220))
    bus_lane = build_person_comparison((100, 102), (220, 210))
    assert compute_recovered_pcts(works, bus_lane, build_person_comparison((100, 102), (200, 196))) == (50, 30)


def test_search_cannot_alter_given_edits(scenario):
    entry = {"kind": "close_street", "street": "Row 0", **BLOCK, "direction": "forward"}
    [closure] = read_plan({"edits": [entry]}, scenario.network)
    problem = build_problem(apply_given_edits(scenario, (closure,)), "street")
    assert not problem.model.get_edge_counts(problem.static_assignment)[list(closure.edges)].any()
    assert problem.rule_engine.candidates
    assert all(set(closure.segments).isdisjoint(edit.segments) for edit in problem.rule_engine.candidates)
    with pytest.raises(trafficopt.InputError, match="would alter a given edit"):
        read_plan({"edits": [{"kind": "make_two_way", "street": "Row 0", **BLOCK}]}, problem.model.network)


def test_validation_variant_applies_given_edits_to_its_own_lanes(tmp_path):
    osm_path = write_osm(tmp_path / "town.osm", *build_grid(size=3, tags={2: {"highway": "primary"}}))
    today = trafficopt.load_scenario(network=osm_path, trips=20, period="morning")
    [edit] = read_plan({"edits": [{"kind": "add_lane", "street": "Row 1", **BLOCK}]}, today.network)
    scenario, edge = apply_given_edits(today, (edit,)), edit.edges[0]
    wider_network = apply_variant(scenario, ScenarioVariant(name="wider", assumed_lanes=1), ()).network
    assert wider_network.initial_state.lanes[edge] == today.network.base_state.lanes[edge] + 2
    with pytest.raises(trafficopt.InputError, match="--given plan does not apply"):
        apply_variant(scenario, ScenarioVariant(name="closed", close="Row 1"), ())


def test_optimize_rejects_works_that_cut_off_streets_and_kept_closures(scenario):
    entries = [{"kind": "close_street", "street": f"Row {row}", **BLOCK} for row in range(3)]
    with pytest.raises(trafficopt.RuleError, match="cannot be simulated"):
        trafficopt.optimize(scenario, given={"edits": entries})
    with pytest.raises(trafficopt.InputError, match="Specify closures with --given"):
        trafficopt.optimize(scenario, keep={"edits": [{"kind": "close_street", "street": "Row 1", **BLOCK}]})


@pytest.mark.slow
@shorten_equilibration()
def test_given_run_reports_the_loss_the_recovered_share_and_the_appraisal(scenario, tmp_path):
    mitigation = {"edits": [{"kind": "make_two_way", "street": "Row 1", "from": "Column 0", "to": "Column 2"}]}
    options = {"method": "greedy", "max_edits": 1, "sumo_runs": 0, "micro": False, "objective": "person_time_h=1"}
    trafficopt.optimize(scenario, given=WORKS, keep=mitigation, out=tmp_path / "run", **options)

    record = json.loads((tmp_path / "run" / "result.json").read_text())
    kpis, given, appraisal = record["kpis"], record["given"], record["appraisal"]
    saving_h, loss_h, ordinary_saving_h = (
        comparison["kpis"]["person_time_h"]["before"] - comparison["kpis"]["person_time_h"]["after"]
        for comparison in (record, given, given["without_works"])
    )
    assert given["judged_kpi"] == given["without_works"]["judged_kpi"] == "person_time_h"
    assert [edit["kind"] for edit in record["edits"]] == ["make_two_way"]
    assert loss_h < 0 < ordinary_saving_h < saving_h
    assert given["recovered_pct"] == pytest.approx(-100 * saving_h / loss_h)
    assert 0 < given["net_recovered_pct"] < given["recovered_pct"]
    before, after = (etree.parse(tmp_path / "run" / "sumo" / f"{arm}.net.xml") for arm in ("before", "after"))
    assert [len(net.xpath("edge[@name='Row 0']")) for net in (before, after)] == [2, 2]

    assert kpis["person_time_h"]["before"] == pytest.approx(2 * kpis["travel_time_h"]["before"])
    assert kpis["co2_kg"]["before"] > kpis["nox_kg"]["before"] > kpis["pm_kg"]["before"] > 0
    assert record["objective"]["change_pct"] == kpis["person_time_h"]["change_pct"]
    person_saving_h = kpis["person_time_h"]["before"] - kpis["person_time_h"]["after"]
    assert appraisal["time_eur"] == pytest.approx(person_saving_h * 20 * 250)
    assert appraisal["payback_years"] == pytest.approx(sum(record["rules"]["costs_eur"]) / appraisal["total_eur"])


@pytest.mark.slow
def test_given_edits_are_in_both_exports_of_a_sumo_model(tmp_path):
    config = write_model(tmp_path / "model", ROUTES)
    works = [
        {"kind": "close_street", "edge": "B1C1", "through_traffic_only": True},
        {"kind": "close_street", "edge": "B1B2"},
    ]
    today = trafficopt.load_scenario(network=config)
    scenario = apply_given_edits(today, read_plan({"edits": works}, today.network))
    plan = read_plan({"edits": [{"kind": "set_speed_limit", "edge": "B0C0", "speed_kph": 10}]}, scenario.network)
    with open_worker_pool(1, Progress()) as worker_pool:
        baseline = equilibrate_study(scenario, build_problem(scenario), 0, worker_pool, 0).baseline
        UserMicroModel(baseline).export_pair(apply_plan(scenario.network, plan), 1, tmp_path)

    durations_s = []
    for arm in ("before", "after"):
        trips, _ = run_plain_sumo(tmp_path / f"micro-{arm}.sumocfg", tmp_path, "--vehroute-output=routes.xml")
        routes = etree.parse(tmp_path / "routes.xml")
        assert len(trips.xpath("tripinfo[@arrival > 0]")) == 12
        assert routes.xpath("vehicle[.//route[contains(@edges, 'B1C1') or contains(@edges, 'B1B2')]]/@id") == ["bus"]
        durations_s.append(trips.xpath("sum(tripinfo/@duration)"))
    assert durations_s[1] > durations_s[0] + 100


@pytest.mark.slow
def test_moved_trip_end_is_not_a_gain_of_the_closure(tmp_path):
    routes = '<route id="r" edges="A0B0 B0C0 C0C1 C1C2 C2B2 B2A2 A2A1"/><flow id="f" route="r" end="50" number="5"/>'
    with open_baseline(write_model(tmp_path, routes)) as baseline:
        network = baseline.model.network
        state = apply_plan(network, read_plan({"edits": [{"kind": "close_street", "edge": "A2A1"}]}, network))
        samples = UserMicroModel(baseline).sample_network_state(state, [1])
    [after], [control] = samples.after, samples.references["reassigned"]
    assert after.travel_time_h == pytest.approx(control.travel_time_h, rel=0.03)


@pytest.mark.slow
def test_lower_limit_does_not_raise_speed_factors_and_is_not_overridden(tmp_path):
    routes = '<flow id="f" from="A0B0" to="C1C2" end="50" number="5" departSpeed="13"/>'
    sign = '<variableSpeedSign id="sign" lanes="A2B2_1"><step time="0" speed="13"/></variableSpeedSign>'
    with open_baseline(write_model(tmp_path / "model", routes, sign)) as baseline:
        network, micro_model = baseline.model.network, UserMicroModel(baseline)
        entries = ({"kind": "set_speed_limit", "edge": edge_id, "speed_kph": 30} for edge_id in ("A0B0", "A2B2"))
        state, overridden_state = (apply_plan(network, read_plan({"edits": [entry]}, network)) for entry in entries)
        meso_h = [baseline.simulator.run_simulation(arm, 1).kpis.travel_time_h for arm in assign_arms(baseline, state)]
        micro_model.export_pair(state, 1, tmp_path)
        with pytest.raises(trafficopt.RunError, match="variableSpeedSign sign would override"):
            micro_model.export_pair(overridden_state, 1, tmp_path)
    trips, _ = run_plain_sumo(tmp_path / "micro-after.sumocfg", tmp_path)
    assert max(map(float, trips.xpath("tripinfo/@speedFactor"))) < 1.3
    assert meso_h[1] > meso_h[0]
