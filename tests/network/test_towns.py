import os
import subprocess
import sys
from functools import cache
from random import Random

import networkx as nx
import numpy as np
import pytest

from trafficopt.core.errors import InputError
from trafficopt.edits import apply_plan
from trafficopt.network import towns
from trafficopt.network.cities import get_city_profile
from trafficopt.network.model import Provenance
from trafficopt.network.osm.streets import build_network
from trafficopt.network.reachability import build_turn_matrix, find_core_edges
from trafficopt.network.towns import generate_town
from trafficopt.network.towns.lattice import generate_lattice
from trafficopt.network.towns.topology import solve_topology
from trafficopt.scenario.loading import load_scenario
from trafficopt.search.action_set import ActionSetBuilder
from trafficopt.study.pipeline import build_problem

SEEDS = (1, 2, 17)
get_town = cache(generate_town)


@cache
def get_town_network(seed):
    return build_network(get_town(seed), "town")


def serialize_town(seed):
    return repr((list(get_town(seed).graph.nodes(data=True)), list(get_town(seed).graph.edges(data=True))))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_town_is_strongly_connected(seed):
    network = get_town_network(seed)
    is_open = network.base_state.lanes > 0
    assert nx.is_strongly_connected(get_town(seed).graph)
    assert find_core_edges(build_turn_matrix(network.base_state))[is_open].all()
    assert 280 < is_open.sum() <= 1500
    assert not network.notes


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_town_has_road_hierarchy_signals_and_dead_ends(seed):
    network = get_town_network(seed)
    streets = [segment.street for segment in network.segments]
    assert {street.road_class for street in streets} >= {"primary", "secondary", "tertiary", "residential"}
    assert all(street.name for street in streets)
    assert any(max(street.lanes) > 1 and not min(street.lanes) for street in streets)
    assert any(junction.signal for junction in network.junctions)
    assert any(
        len(edges) == 1 and network.get_street(edges[0]).road_class == "residential" for edges in network.leaving
    )


@pytest.mark.slow
def test_towns_differ_in_size_tags_and_junctions():
    networks = [get_town_network(seed) for seed in SEEDS]
    tagged_fractions = [
        np.mean([segment.street.lanes_basis is Provenance.TAGGED for segment in network.segments])
        for network in networks
    ]
    assert len({len(network.segments) for network in networks}) == len(SEEDS)
    assert min(tagged_fractions) == 0 < max(tagged_fractions)
    assert any(junction.ring_lanes for network in networks for junction in network.junctions)


@pytest.mark.slow
def test_dense_town_has_boulevards_and_short_blocks():
    town = generate_town(1, is_dense=True)
    network = build_network(town, "town")
    is_open = network.base_state.lanes > 0
    assert nx.is_strongly_connected(town.graph)
    assert find_core_edges(build_turn_matrix(network.base_state))[is_open].all()
    assert any(segment.street.divided and max(segment.street.lanes) >= 3 for segment in network.segments)
    assert np.quantile(network.length_m, 0.1) < 60 < np.quantile(get_town_network(1).length_m, 0.1)
    assert get_city_profile("Dense-Town-01").is_dense_town


def test_solve_topology_builds_few_main_road_bridges():
    rng = Random(3)
    lattice = generate_lattice(rng)
    topology = solve_topology(lattice, rng)
    built_links = [lattice.links[index] for index in topology.directions]
    for barrier in range(len(lattice.barriers)):
        bridges = [
            link
            for link in built_links
            if barrier in lattice.find_crossed_barriers(link) and lattice.is_built_up(link.start)
        ]
        assert 2 <= len(bridges) <= 4
        assert "residential" not in {topology.classes[link.road] for link in bridges}


@pytest.mark.slow
def test_generate_town_is_reproducible_across_processes():
    code = (
        "from trafficopt.network.towns import generate_town; graph = generate_town(1).graph; "
        "print((list(graph.nodes(data=True)), list(graph.edges(data=True))))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
        timeout=60,
    )
    is_equal = process.stdout.strip() == serialize_town(
        1
    )  # pytest would take minutes to show how two such lines differ
    assert is_equal
    assert serialize_town(1) != serialize_town(2)


def test_generate_town_fails_after_max_attempts(monkeypatch):
    monkeypatch.setattr(towns, "solve_topology", lambda lattice, rng: None)
    monkeypatch.setattr(towns, "generate_lattice", lambda rng, is_dense: None)
    with pytest.raises(InputError, match="seed 5"):
        generate_town(5)


@pytest.mark.parametrize(("name", "seed"), [("town-0", 0), (" Town-017", 17), ("town-", None), ("Cape Town-1", None)])
def test_get_city_profile_generates_only_numbered_town(name, seed):
    assert get_city_profile(name).town_seed == seed


@pytest.mark.slow
def test_town_has_demand_that_several_edit_kinds_relieve():
    scenario = load_scenario(city="town-17", period="morning")
    assert scenario.demand.source == "synthetic"
    assert not scenario.network.credit
    assert "not a real place" in scenario.notes[0]
    problem = build_problem(scenario)
    model, assignment = problem.model, problem.model.rebuild_trees(problem.static_assignment)
    improving_kinds = {
        plan[0].kind if len(plan) == 1 else "pair"
        for plan in ActionSetBuilder(problem).build_action_set((), assignment, {}, {}).edits[:30]
        if model.reassign_with_warm_start(assignment, apply_plan(model.network, plan), np.random.default_rng(0)).total_s
        < 0.995 * assignment.total_s
    }
    assert improving_kinds >= {"make_two_way", "reverse", "pair"}
