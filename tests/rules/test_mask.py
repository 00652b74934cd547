from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from rules.audit import Audit, SumoConnectivityReader, compute_model_connectivity, generate_feasible_plans
from rules.grid_network import build_grid_network, build_plan, find_edges, replace_features
from samples import load_sketch_network

from trafficopt.core.errors import InputError
from trafficopt.edits import EDIT_KINDS, Edit, UnitCost, apply_plan, enumerate_candidates
from trafficopt.edits.junction_entry import JunctionLocator
from trafficopt.network.model import Provenance
from trafficopt.network.reachability import build_turn_matrix
from trafficopt.rules import RuleEngine, Settings
from trafficopt.rules.settings import JunctionFacts

# The sketch's segments are so long that the default detour limit rejects most changes of direction.
RELAXED = Settings(off=("detour", "dead_end", "direction_flip", "junction_balance", "lane_continuity", "new_lane"))
STRICT = Settings(limits={"detour_m": 700, "emergency_delay_s": 45}, budget_eur=50_000)


@dataclass(frozen=True)
class BanMovement(Edit):
    """`edges` are the entry and the exit. Its resource is the movement, so it can share a segment with other edits."""

    kind, unit_cost = "ban_movement", UnitCost(500, 0, 0, "assumed")
    from_entry = to_entry = describe = None

    @classmethod
    def enumerate_candidates(cls, network, flows):
        return map(cls, map(tuple, compute_model_connectivity(network, ()).pairs.tolist()))

    def apply(self, state):
        return {"is_banned": {state.network.get_movement(*self.edges): True}}

    @property
    def resources(self):
        return [self.edges]


@pytest.fixture
def ban_kind(monkeypatch):
    monkeypatch.setitem(EDIT_KINDS, BanMovement.kind, BanMovement)


@pytest.fixture(scope="module")
def sketch_network():
    """The built-in city with five bus routes."""
    network, rng = load_sketch_network(), np.random.default_rng(0)
    graph = nx.DiGraph(compute_model_connectivity(network, ()).pairs.tolist())
    core = sorted(max(nx.strongly_connected_components(graph), key=len))
    routes = {f"Bus {index}": tuple(nx.shortest_path(graph, *rng.choice(core, 2).tolist())) for index in range(5)}
    return replace_features(network, bus_routes=routes)


def build_random_grid(rng):
    """Return a grid with random one-way streets, lane counts, banned turns and emergency stations."""
    network = build_grid_network(lanes_basis=Provenance.ASSUMED)
    lane_counts = [(1, 1)] * 6 + [(1, 0), (0, 1), (2, 0), (2, 2)]
    segments = tuple(
        replace(
            segment,
            street=replace(segment.street, lanes=lane_counts[rng.integers(10)], width_m=[None, 9.0][rng.integers(2)]),
        )
        for segment in network.segments
    )
    pairs = [(arm ^ 1, exit) for arms in network.leaving for arm in arms for exit in arms]
    network = replace(network, segments=segments, banned_turns=frozenset(pair for pair in pairs if rng.random() < 0.05))
    landmarks = tuple((kind, "", *rng.uniform(0, 500, 2)) for kind in ("hospital", "fire_station"))
    return replace_features(network, landmarks=landmarks)


def assert_mask_agrees_with_check(seed, *, has_flows=False):
    """Compare the two on random plans. Return each sampled candidate with whether it was feasible.

    With `has_flows`, the candidates include junction edits, and a third of the junctions have a signal.
    """
    rng = np.random.default_rng(seed)
    network, settings = build_random_grid(rng), [STRICT, RELAXED][seed % 2]
    get_flows = None
    if has_flows:
        junctions = [
            replace(node, signal=rng.random() < 1 / 3, osm_nodes=(index,))
            for index, node in enumerate(network.junctions)
        ]
        network = replace(network, junctions=tuple(junctions))
        facts = (
            JunctionFacts(JunctionLocator(node=str(index)), roundabout=True, pedestrian_crossing=False)
            for index in range(0, len(junctions), 2)
        )
        settings = replace(settings, junctions=tuple(facts), budget_eur=None)
        get_flows = (rng.uniform(0, 160, len(network.movements.entry)) * network.base_state.is_open).copy
    create_engine = partial(RuleEngine, network, settings, get_movement_flows=get_flows)
    rule_engine, reference_engine = create_engine(), create_engine()
    candidates, plans, samples = rule_engine.candidates, [()], []
    for _ in range(14):
        # Usually extend the last plan by a feasible edit, but sometimes an earlier plan, or by an infeasible edit.
        plan = plans[-1] if rng.random() < 0.8 else plans[rng.integers(len(plans))]
        mask = rule_engine.compute_mask(plan)
        pool = np.flatnonzero(mask if mask.any() and rng.random() < 0.9 else ~mask)
        plan += (candidates[rng.choice(pool)],)
        indices = np.concatenate([rng.choice(len(mask), 10), rng.choice(pool, 25)])
        expected = [not reference_engine.check((*plan, candidates[index])).violations for index in indices]
        assert rule_engine.compute_mask(plan, indices).tolist() == expected
        assert (rule_engine.compute_mask(plan) == create_engine().compute_mask(plan)).all()
        samples += [(candidates[index], is_feasible) for index, is_feasible in zip(indices, expected, strict=True)]
        plans += [plan] * any(expected)
    return samples


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_mask_agrees_with_check(seed):
    assert sum(is_feasible for _, is_feasible in assert_mask_agrees_with_check(seed)) > 50


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_mask_agrees_with_check_for_junction_edits(seed):
    results = {(edit.kind, is_feasible) for edit, is_feasible in assert_mask_agrees_with_check(seed, has_flows=True)}
    assert results >= set(product(("ban_turn", "set_junction_control"), (True, False)))


def test_edits_without_a_shared_resource_commute():
    """The mask applies each candidate to the base state only, so it relies on this."""
    network = build_grid_network(lanes=(2, 2), turn_lanes=("left|through;right",) * 2)
    junction = network.target[find_edges(network, (1, 2), (2, 2))[0]]
    edits = [
        edit
        for edit in enumerate_candidates(network, network.base_state.is_open * 300.0)
        if junction in apply_plan(network, [edit]).changes.junctions
    ]
    for pair in combinations(edits, 2):
        if set(pair[0].resources).isdisjoint(pair[1].resources):
            assert apply_plan(network, pair).key == apply_plan(network, pair[::-1]).key, pair


def test_mask_rejects_the_last_ban_that_opens_a_u_turn():
    network, center = build_grid_network(), (2, 2)
    *plan, last_ban = (
        EDIT_KINDS["ban_turn"](find_edges(network, start, center) + find_edges(network, center, (2, 3)))
        for start in ((1, 2), (3, 2), (2, 1))
    )
    rule_engine = RuleEngine(network, RELAXED, get_movement_flows=np.ones(len(network.movements.entry)).copy)
    index = rule_engine.candidates.index(last_ban)
    assert [rule_engine.compute_mask(plan[:length])[index] for length in range(3)] == [True, True, False]


@pytest.mark.slow
@pytest.mark.usefixtures("ban_kind")
@pytest.mark.parametrize("seed", range(4))
def test_mask_agrees_with_check_for_movement_bans(seed):
    results = [
        is_feasible for edit, is_feasible in assert_mask_agrees_with_check(seed) if isinstance(edit, BanMovement)
    ]
    assert min(results.count(True), results.count(False)) > 10


@pytest.mark.slow
@pytest.mark.usefixtures("ban_kind")
@pytest.mark.parametrize("seed", range(2))
def test_check_reports_every_ban_that_disconnects_a_street(seed):
    rng = np.random.default_rng(seed)
    network = build_random_grid(rng)
    rule_engine, audit = RuleEngine(network, RELAXED), Audit(network, compute_model_connectivity(network, ()))
    *_, plan = generate_feasible_plans(rule_engine, rng, 60)
    assert {isinstance(edit, BanMovement) for edit in plan} == {True, False}
    assert audit.find_errors(compute_model_connectivity(network, plan)) == []
    disconnecting_bans = [
        ban
        for ban in BanMovement.enumerate_candidates(network, None)
        if audit.find_errors(compute_model_connectivity(network, (*plan, ban)))
    ]
    assert len(disconnecting_bans) > 10
    for ban in disconnecting_bans:
        assert "reachable" in {violation.rule for violation in rule_engine.check((*plan, ban)).violations}
    assert not rule_engine.compute_mask(plan, list(map(rule_engine.candidates.index, disconnecting_bans))).any()


@pytest.mark.usefixtures("ban_kind")
def test_check_reports_a_ban_that_leaves_only_a_u_turn():
    network = build_grid_network()
    ban = BanMovement(find_edges(network, (1, 0), (0, 0)) + find_edges(network, (0, 0), (0, 1)))
    assert "dead_end" in {violation.rule for violation in RuleEngine(network).check((ban,)).violations}


def test_mask_allows_edit_that_resolves_violation():
    network = build_grid_network(lanes_basis=Provenance.ASSUMED)
    first, second = build_plan(network, ("make_one_way", (1, 0), (0, 0)), ("make_one_way", (0, 0), (0, 1)))
    rule_engine = RuleEngine(network)
    assert [rule_engine.candidates[index] for index in np.flatnonzero(rule_engine.compute_mask((first,)))] == [second]


def test_explain_rejections_omits_feasible_candidates():
    network = build_grid_network()
    rule_engine = RuleEngine(network)
    edits = build_plan(
        network, *[(kind, (2, y), (3, y)) for kind, y in (("make_one_way", 2), ("add_lane", 3), ("make_one_way", 4))]
    )
    indices = [rule_engine.candidates.index(edit) for edit in edits]
    rule_ids = {
        index: {violation.rule for violation in violations}
        for index, violations in rule_engine.explain_rejections(edits[:1], indices).items()
    }
    assert rule_ids == {indices[0]: {"conflict"}, indices[1]: {"new_lane", "lane_continuity"}}
    assert rule_engine.compute_mask((), np.array([], dtype=int)).shape == (0,)


def test_check_raises_for_inapplicable_edit():
    network = build_grid_network()
    with pytest.raises(InputError, match="Edit 1: reverse needs a one-way street"):
        RuleEngine(network).check(build_plan(network, ("reverse", (2, 2), (3, 2))))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [Settings(), RELAXED], ids=["default", "relaxed"])
def test_feasible_plans_preserve_reachability_and_bus_routes(sketch_network, settings, tmp_path):
    rule_engine, rng = RuleEngine(sketch_network, settings), np.random.default_rng(1)
    audit = Audit(sketch_network, compute_model_connectivity(sketch_network, ()))
    plans = [plan for _ in range(36) for plan in generate_feasible_plans(rule_engine, rng, 30)]
    assert len(set(plans)) > 1000
    assert [
        error for plan in plans for error in audit.find_errors(compute_model_connectivity(sketch_network, plan))
    ] == []
    reader = SumoConnectivityReader(sketch_network, tmp_path)
    audit = Audit(sketch_network, reader.read_connectivity(()))
    assert [error for plan in plans[29::270] for error in audit.find_errors(reader.read_connectivity(plan))] == []


@pytest.mark.slow
def test_reachable_rule_agrees_with_audit(sketch_network):
    rule_engine = RuleEngine(sketch_network, RELAXED)
    audit = Audit(replace_features(sketch_network, bus_routes={}), compute_model_connectivity(sketch_network, ()))
    *_, base_plan = generate_feasible_plans(rule_engine, np.random.default_rng(2), 60)
    edited_segments = {segment for edit in base_plan for segment in edit.segments}
    plans = [(*base_plan, edit) for edit in rule_engine.candidates if edited_segments.isdisjoint(edit.segments)][::2]
    is_violated = [
        any(violation.rule == "reachable" for violation in rule_engine.check(plan).violations) for plan in plans
    ]
    assert is_violated == [bool(audit.find_errors(compute_model_connectivity(sketch_network, plan))) for plan in plans]
    assert sum(is_violated) > 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_feasible_plans_keep_hospital_delay_within_limit(seed):
    rng = np.random.default_rng(seed)
    network = replace_features(build_random_grid(rng), landmarks=(("hospital", "", 250, 201),))
    (hospital_edge,) = find_edges(network, (2, 2), (3, 2))

    def compute_access_times_s(plan):
        graph = nx.DiGraph(build_turn_matrix(apply_plan(network, plan)).T)
        times_s = nx.multi_source_dijkstra_path_length(graph, {hospital_edge, hospital_edge ^ 1})
        return np.array([times_s.get(edge, 1e6) for edge in range(len(network.source))]).reshape(-1, 2).min(axis=1)

    rule_engine = RuleEngine(network, replace(RELAXED, limits={"emergency_delay_s": 40}))
    base_times_s, plans = compute_access_times_s(()), generate_feasible_plans(rule_engine, rng, 40)
    assert 0 < max((compute_access_times_s(plan) - base_times_s).max() for plan in plans) <= 40
