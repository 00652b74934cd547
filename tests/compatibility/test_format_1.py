"""Files that the release of format version 1 wrote, and the input files that its manual showed, open unchanged.

The archive is that release's service directory after an `optimize` and a `validate` job on the built-in city.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from markupsafe import escape
from samples import shorten_equilibration
from serving import ServiceClient

import trafficopt
from trafficopt.search.agent.weights import read_arrays

RULES_FILE = """
packs = ["general", "italy"]
off = ["cycle_lane"]
known_facts_only = false
advice = "sometimes"
rule_files = ["market.lp"]

[limits]
detour_m = 800

[budget]
edits = 6
eur = 150_000
unit_costs = "costs.csv"

[[protect]]
street = "Viale Belfiore"

[[protect]]
polygon = [[11.240, 43.762], [11.252, 43.762], [11.252, 43.769], [11.240, 43.769]]

[[correct]]
street = "Viale Galileo"
lanes = 2
width_m = 13.5
"""
MARKET_RULE = """
rule(market,policy).
citation(market,"Council decision 12/2024",planner).
message(market,"{street} hosts the market and keeps its {lanes_before} lanes and their directions.").
violation(market,C) :- name(C,"Viale Filippo Strozzi"), changed(C).
"""
STREET_KINDS = ("reverse", "make_one_way", "make_two_way", "shift_lane", "add_lane", "remove_lane")


@pytest.fixture
def service_directory(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1_service.tar.xz"), tmp_path, filter="data")
    return tmp_path / "service"


@pytest.fixture
def run_directory(service_directory):
    return next(service_directory.glob("jobs/*/run"))


def load_stored_scenario(run_directory, **options):
    return trafficopt.load_scenario(**json.loads((run_directory / "run.json").read_text())["scenario"], **options)


def test_run_directory_opens_with_its_kpis_edits_and_validation(run_directory, tmp_path):
    stored = json.loads((run_directory / "result.json").read_text())
    comparison = trafficopt.compare_runs([run_directory], out=tmp_path / "comparison")
    [run] = comparison.runs
    assert not comparison.unread
    assert run.result.kpis.travel_time_h.change_pct == stored["kpis"]["travel_time_h"]["change_pct"]
    assert len(run.validation.scenarios) == len(
        json.loads((run_directory / "validation.json").read_text())["scenarios"]
    )
    [page] = [path.read_text() for path in (tmp_path / "comparison").glob("*.html")]
    assert all(edit["description"] in page for edit in stored["edits"])


def test_plan_passes_the_rules_at_its_stored_cost(run_directory):
    check = trafficopt.check(run_directory / "plan.json", load_stored_scenario(run_directory))
    assert not check.violations
    assert list(check.costs_eur) == json.loads((run_directory / "result.json").read_text())["rules"]["costs_eur"]


def test_rules_file_applies_its_rule_and_costs(run_directory, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES_FILE)
    (tmp_path / "market.lp").write_text(MARKET_RULE)
    rows = "".join(f"{kind},100,0,0,assumed\n" for kind in STREET_KINDS)
    (tmp_path / "costs.csv").write_text("kind,per_edit_eur,per_km_eur,per_signal_eur,basis\n" + rows)
    scenario = load_stored_scenario(run_directory, rules=tmp_path / "rules.toml")
    check = trafficopt.check(run_directory / "plan.json", scenario)
    assert ("market", 1) in [(violation.rule, violation.edit) for violation in check.violations]
    assert (check.costs_eur, check.disabled) == ((100, 100), ("cycle_lane",))


@pytest.mark.slow
def test_agent_keeps_every_stored_weight(run_directory):
    from trafficopt.search.agent.qnetwork import load_q_network  # imports torch, which takes seconds

    stored = read_arrays(run_directory / "agent.npz")
    loaded = {name: tensor.numpy() for name, tensor in load_q_network(stored).state_dict().items()}
    for name, weights in stored.items():
        np.testing.assert_array_equal(np.sort(loaded[name][loaded[name] != 0]), np.sort(weights[weights != 0]))


@pytest.mark.slow
@shorten_equilibration()
def test_run_directory_can_be_validated_again(run_directory, tmp_path):
    (tmp_path / "scenarios.toml").write_text('built_in = false\n[[scenario]]\nname = "quiet"\ndemand = 0.2')
    trafficopt.validate(run_directory, scenarios=tmp_path / "scenarios.toml")
    assert "quiet" in [row["name"] for row in json.loads((run_directory / "validation.json").read_text())["scenarios"]]


@pytest.mark.slow
def test_service_lists_the_stored_scenario_jobs_and_files(service_directory, run_directory):
    with ServiceClient(service_directory) as client:
        assert len(client.get("/api/scenarios").json()) == 1
        jobs = {job["kind"]: job for job in client.get("/api/jobs").json()}
        assert [jobs[kind]["state"] for kind in ("optimize", "validate")] == ["done", "done"]
        assert (
            jobs["optimize"]["summary"]["plan"]["edits"]
            == json.loads((run_directory / "plan.json").read_text())["edits"]
        )
        report = client.get(f"/api/jobs/{jobs['optimize']['id']}/files/report.html")
        stored_report = (run_directory / "report.html").read_text()
        # The stored plan has no microscopic confirmation, so the served headline calls it screened.
        assert "screened" in report.text.partition("<h1>")[2].partition("</h1>")[0].lower()
        assert report.text.split("<script")[1:] == stored_report.split("<script")[1:] != []
        assert all(
            escape(edit["description"]) in report.text
            for edit in json.loads((run_directory / "result.json").read_text())["edits"]
        )
