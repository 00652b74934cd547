"""Every search method on a small town."""

import numpy as np
import pytest

from trafficopt.search.options import METHOD_NAMES
from trafficopt.search.problem import reassign_plan
from trafficopt.search.registry import GENERIC_METHODS, create_method


def test_method_names_match_registry():
    assert ("dqn", *GENERIC_METHODS) == METHOD_NAMES


@pytest.mark.slow
@pytest.mark.parametrize("name", METHOD_NAMES)
def test_proposal_is_feasible_and_has_its_stated_gain(environment_factory, town_study, name):
    environment, model = environment_factory(48), town_study.problem.model
    proposal = create_method(name, np.random.default_rng(0)).propose_actions(environment)
    assert 1 <= len(proposal.state.plan) <= 3
    assert not town_study.problem.rule_engine.check(proposal.state.plan).violations
    assignment = reassign_plan(model, environment.assignment, proposal.state.plan, np.random.default_rng(5))
    time_share = town_study.baseline.runs[0].time_dependent_fuel_share
    gain = environment.context.problem.objective.compute_estimated_gain(
        model, environment.assignment, assignment, time_share
    )
    assert gain == pytest.approx(proposal.gain, rel=0.2)
