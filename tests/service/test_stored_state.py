"""Plans, the rules file and the estimates' error, without a server."""

import tomllib
from contextlib import closing

import pytest
from samples import build_grid, build_town

from trafficopt.core.errors import OUT_OF_MEMORY_MESSAGE
from trafficopt.network.model import Provenance
from trafficopt.rules import apply_corrections, read_settings
from trafficopt.service import plans
from trafficopt.service.database import Database, NewJob
from trafficopt.service.errors import RequestError, remove_command_line_text, replace_flags
from trafficopt.service.estimate_errors import measure_estimate_error
from trafficopt.service.rules_file import format_rules, write_rules
from trafficopt.service.worker.corrections import build_correction


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        database.add_scenario("a", {"city": "florence"})
        yield database


def test_plan_rejects_an_outdated_revision_and_limits_its_versions(database):
    plan = plans.add_plan(database, "a", "Centre", {"version": 0})
    for version in range(1, plans.MAX_VERSIONS + 1):
        plan = plans.update_plan(database, plan.id, plan.revision, None, {"version": version}, 0)
    assert (len(plan.versions), plan.versions[0]) == (plans.MAX_VERSIONS, {"version": 1})
    with pytest.raises(RequestError, match="409"):
        plans.update_plan(database, plan.id, plan.revision - 1, None, None, -1)
    with pytest.raises(RequestError, match="Another plan has that name"):
        plans.add_plan(database, "a", "Centre", {})


def test_exported_rules_extend_the_uploaded_file_and_correct_one_segment(tmp_path):
    network = build_town(tmp_path, *build_grid(tags={1: {"name": 'Via "A"'}}))
    edge = next(edge for edge in range(len(network.edge_ids)) if network.get_label(edge) == 'Via "A"')
    (tmp_path / "own.toml").write_text('[limits]\ndetour_m = 800\n[correct]\nstreet = "Row 1"\nwidth_m = 7')
    requests = {"edges": [edge], "lanes": 3, "opposite_lanes": 2, "width_m": 16.5}, {"junction": 1, "roundabout": True}
    corrections = [build_correction(network, request) for request in requests]
    settings = read_settings(write_rules(tmp_path, {"rules": "own.toml"}, corrections))
    corrected = apply_corrections(network, settings)
    changed_edges = (corrected.base_state.lanes != network.base_state.lanes).nonzero()[0].tolist()
    street = corrected.get_street(edge)
    assert (changed_edges, street.lanes, street.width_m) == ([edge, edge + 1], (3, 2), 16.5)
    assert (street.lanes_basis, settings.limits, settings.corrections[0].width_m) == (
        Provenance.PROVIDED,
        {"detour_m": 800},
        7,
    )
    assert settings.junctions[0].locator.find_junction(network) == 1
    assert tomllib.loads(format_rules(tmp_path, {"rules": "own.lp"}, [])) == {"rule_files": ["own.lp"]}


def test_estimates_are_withheld_once_their_error_exceeds_them(database):
    assert measure_estimate_error(database, "a") == (None, None)
    is_withheld = []
    for index, result_pct in enumerate((4, 2, -1.5)):
        database.add_job(str(index), NewJob("a", None, "evaluate", {"plan": index}, [], None, -1))
        database.end_job(
            str(index), "done", summary={"headline": {"kpis": {"travel_time_h": {"change_pct": result_pct}}}}
        )
        error, reason = measure_estimate_error(database, "a")
        is_withheld.append(bool(reason))
    assert (error, is_withheld) == ({"plan_count": 3, "median_pct": 3, "max_pct": 5}, [False, False, True])


def test_flags_become_field_names():
    message = "--od-filter needs --od. Specify --network FILE, not edge 3--od."
    assert replace_flags(message) == '"od_filter" needs "od". Specify "network", not edge 3--od.'
    message = "SUMO failed.\nThe rest of the run is saved in run, and --resume repeats the check."
    assert remove_command_line_text(message) == "SUMO failed."
    assert remove_command_line_text("It differs. For a new run, specify another --out.") == "It differs."
    assert "--" not in replace_flags(OUT_OF_MEMORY_MESSAGE)
