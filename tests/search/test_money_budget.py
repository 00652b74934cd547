from dataclasses import replace

import numpy as np
import pytest

from trafficopt.search.methods import GreedySearch

pytestmark = pytest.mark.slow


def propose_first_action(environment):
    index = GreedySearch(np.random.default_rng(0)).propose_actions(environment).action_indices[0]
    return set(environment.action_set.edits[index]), environment.last_rewards[index]


def test_money_budget_ranks_actions_by_gain_per_euro(environment_factory, monkeypatch):
    best_edits, best_gain = propose_first_action(environment_factory())
    limited = environment_factory()
    problem = limited.context.problem
    monkeypatch.setattr(
        problem.rule_engine, "estimate_costs", lambda edits: [9000 if edit in best_edits else 100 for edit in edits]
    )
    limited.context = replace(
        limited.context, problem=replace(problem, settings=replace(problem.settings, budget_eur=300))
    )
    edits, gain = propose_first_action(limited)
    assert not edits & best_edits
    assert 0 < gain <= best_gain
