"""A kind of edit that only this module knows works in every stage of the pipeline."""

import json
from dataclasses import dataclass

import pytest
import sumolib
from samples import build_grid, shorten_equilibration, write_osm

import trafficopt
from trafficopt.edits import EDIT_KINDS, UnitCost
from trafficopt.edits.section_edit import SectionEdit
from trafficopt.network.sections import find_open_sections

OPEN_ROAD_MPS = 13.89


@dataclass(frozen=True)
class RemoveHumps(SectionEdit):
    kind, title = "remove_humps", "Remove the humps"
    requirement = "a street that is slower than 50 km/h"
    sentence = "Remove the humps on {street} between {start} and {end}"
    unit_cost = UnitCost(1234, 0, 0, "assumed")

    @classmethod
    def enumerate_candidates(cls, network, flows):
        is_slow = network.base_state.speed_mps < OPEN_ROAD_MPS / 2
        return [cls(edges) for edges in find_open_sections(network) if is_slow[list(edges)].all()]

    def apply(self, state):
        return {"speed_mps": {side: OPEN_ROAD_MPS for edge in self.edges for side in (edge, edge ^ 1)}}


@pytest.fixture
def osm_path(tmp_path, monkeypatch):
    monkeypatch.setitem(EDIT_KINDS, RemoveHumps.kind, RemoveHumps)
    return write_osm(tmp_path / "town.osm", *build_grid(size=3, tags={2: {"maxspeed": 10}}))


@pytest.mark.slow
@shorten_equilibration()
def test_new_kind_is_searched_simulated_saved_and_reported(osm_path, tmp_path):
    scenario, run_directory = trafficopt.load_scenario(network=osm_path, trips=100, period="morning"), tmp_path / "run"
    result = trafficopt.optimize(scenario, max_edits=1, sumo_runs=4, out=run_directory)

    assert result.recommended
    [entry] = json.loads((run_directory / "plan.json").read_text())["edits"]
    assert (entry["kind"], entry["street"]) == ("remove_humps", "Row 1")
    assert trafficopt.check(run_directory / "plan.json", scenario).costs_eur == (1234,)
    assert "Remove the humps on Row 1" in (run_directory / "report.html").read_text()
    edges = sumolib.net.readNet(str(run_directory / "sumo" / "micro-after.net.xml")).getEdges()
    assert max(edge.getSpeed() for edge in edges if edge.getName() == "Row 1") == OPEN_ROAD_MPS


def test_new_kind_is_subject_to_the_rules(osm_path, tmp_path):
    (rules_file := tmp_path / "rules.toml").write_text('[[protect]]\nstreet = "Row 1"')
    scenario = trafficopt.load_scenario(network=osm_path, trips=50, period="morning", rules=rules_file)
    check = trafficopt.check({"edits": [{"kind": "remove_humps", "way": 2}]}, scenario)
    assert [violation.rule for violation in check.violations] == ["protected"]
