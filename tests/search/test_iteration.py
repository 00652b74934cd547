"""One iteration of a search: the race in microscopic SUMO, and the check of the whole network."""

import numpy as np
import pytest

from trafficopt.search.gain_test import get_test_seeds
from trafficopt.search.iteration import run_iteration
from trafficopt.search.methods import GreedySearch, SearchMethod
from trafficopt.search.problem import MIN_GAIN_PCT
from trafficopt.search.race import Race
from trafficopt.search.space import SearchNode, rank_indices
from trafficopt.traffic.micro.gain_sampling import GainSample, SubareaSampler

pytestmark = pytest.mark.slow


class FixedProposal(SearchMethod):
    """Proposes the actions in `gains` once, with those gains in percent."""

    def __init__(self, gains):
        super().__init__(np.random.default_rng(0))
        self.gains = gains

    def propose_actions(self, space):
        node = space.root
        for index, gain in self.gains.items():
            child = space.expand_nodes([(node, index)])[0]
            node = SearchNode(child.state, child.action_indices, node.gain + gain, gain, node)
        self.gains = {}
        return node


class OptimisticSampler(SubareaSampler):
    """Lets every step pass its test."""

    def sample_gains(self, before, after, seeds):
        return (GainSample(0.05 * before.total_s, 1.0, 1.0) for _ in seeds)


@pytest.fixture
def create_racing_environment(environment_factory, town_study):
    def create_environment(sampler_class=SubareaSampler, **options):
        sampler = sampler_class(town_study.baseline)
        return environment_factory(
            race=Race(town_study.problem, sampler, town_study.worker_pool, get_test_seeds(0)), **options
        )

    return create_environment


@pytest.fixture(scope="module")
def best_and_harmful_indices(environment_factory):
    environment = environment_factory(400)
    environment.expand_nodes([(environment.root, index) for index in range(len(environment.action_sizes))])
    is_single = environment.get_action_mask(environment.root) & (environment.action_sizes == 1)
    best_index, *other_indices = rank_indices(is_single, environment.last_rewards)
    return next(
        (best_index, index)
        for index in other_indices
        if 1.5 < -environment.last_rewards[index] < 4
        and environment.is_feasible((best_index, index))
        and not environment.context.problem.check_plan(environment.build_plan((best_index, index))).violations
    )


def test_race_accepts_a_gain_and_excludes_a_loss_despite_its_estimate(
    create_racing_environment, best_and_harmful_indices
):
    environment, (best_index, harmful_index) = create_racing_environment(), best_and_harmful_indices
    method = FixedProposal({best_index: 8, harmful_index: 5})
    assert run_iteration(environment, method)
    assert environment.context.evaluator.best.plan == environment.build_plan((best_index,))
    assert environment.get_action_mask(environment.root)[[best_index, harmful_index]].tolist() == [True, False]


def test_whole_network_check_excludes_a_loss_that_passed_its_test(create_racing_environment, best_and_harmful_indices):
    environment, (_, harmful_index) = create_racing_environment(OptimisticSampler), best_and_harmful_indices
    run_iteration(environment, FixedProposal({harmful_index: 5}))
    assert environment.context.evaluator.best.plan == ()
    assert [is_accepted for _, _, is_accepted in environment.context.evaluator.evaluation_log] == [False]
    assert not environment.get_action_mask(environment.root)[harmful_index]


@pytest.mark.parametrize(("retained_share", "is_passed"), [(1.0, True), (1 / 3, False)])
def test_small_gain_passes_only_if_it_holds_under_other_lane_counts(
    create_racing_environment, best_and_harmful_indices, retained_share, is_passed
):
    class SmallGainSampler(SubareaSampler):
        def sample_gains(self, before, after, seeds):
            return (GainSample(2 * MIN_GAIN_PCT / 100 * before.total_s, 1.0, 1.0) for _ in seeds)

    environment = create_racing_environment(SmallGainSampler)
    race, step = environment.context.race, environment.build_plan(best_and_harmful_indices[:1])
    race.retained_shares[step] = retained_share
    assert race.select_steps((), environment.assignment, {step: 1.0})[0] == [step] * is_passed


def test_method_proposes_again_after_all_steps_fail(create_racing_environment, environment_factory):
    first_proposal = GreedySearch(np.random.default_rng(0)).propose_actions(environment_factory(max_edits=1))

    class FailFirstSampler(OptimisticSampler):
        def sample_gains(self, before, after, seeds):
            is_first = not after.network_state.diff(first_proposal.state.assignment.network_state)
            return [GainSample(-1.0, 1.0, 1.0)] * 2 if is_first else super().sample_gains(before, after, seeds)

    environment = create_racing_environment(FailFirstSampler, max_edits=1)
    assert run_iteration(environment, GreedySearch(np.random.default_rng(0)))
    assert environment.context.evaluator.best.plan not in ((), first_proposal.state.plan)
    assert not environment.context.race.results[first_proposal.state.plan].passed
