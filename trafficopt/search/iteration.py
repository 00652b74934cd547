"""One iteration of a search: a method proposes steps, they race in SUMO, and those that pass extend the best plan."""

from collections.abc import Mapping, Sequence
from itertools import chain

from trafficopt.edits import Plan
from trafficopt.search.environment import SearchEnvironment
from trafficopt.search.methods import SearchMethod
from trafficopt.search.space import ActionIndices, SearchNode

_MAX_PROPOSAL_COUNT = 8
_RETRY_STEP_COUNT = 24  # exploration steps for each proposal after the first


def run_iteration(environment: SearchEnvironment, method: SearchMethod) -> bool:
    """Race the proposals of `method` until a step passes, and return whether one did. Failed steps are excluded."""
    context, race = environment.context, environment.context.race
    assert race
    for _ in range(1 if context.options.reward_from_sumo else _MAX_PROPOSAL_COUNT):
        actions_by_step, estimates_s = _split_proposal(environment, method.propose_actions(environment))
        if not actions_by_step:
            break
        passed_steps, failed_steps = race.select_steps(
            environment.root.state.plan, environment.assignment, estimates_s, lambda: context.remaining_test_s > 0
        )
        for step in failed_steps:
            environment.exclude_actions(actions_by_step[step])
        if passed_steps:
            _accept_steps(environment, passed_steps, actions_by_step)
            return True
        if context.remaining_test_s <= 0:
            break
        environment.restore_rewards()
        environment.step_budget = environment.reserved_step_count + _RETRY_STEP_COUNT
    return False


def _split_proposal(
    environment: SearchEnvironment, proposal: SearchNode
) -> tuple[dict[Plan, ActionIndices], dict[Plan, float]]:
    """Split the path of `proposal` into the shortest steps that improve.

    Returns the actions of each step, and its estimated gain in vehicle-seconds.
    """
    actions_by_step, estimates_s, start = {}, {}, environment.root
    for node in proposal.path:
        if environment.compute_net_gain(node) > environment.compute_net_gain(start):
            step = node.state.plan[len(start.state.plan) :]
            actions_by_step[step] = node.action_indices[len(start.action_indices) :]
            estimates_s[step], start = (node.gain - start.gain) / 100 * environment.assignment.total_s, node
    return actions_by_step, estimates_s


def _accept_steps(
    environment: SearchEnvironment, steps: Sequence[Plan], actions_by_step: Mapping[Plan, ActionIndices]
) -> None:
    """Add `steps` to the best plan. If the whole network loses by them, bisect them to exclude those at fault."""
    evaluator = environment.context.evaluator
    plan = (*evaluator.best.plan, *chain.from_iterable(steps))
    if evaluator.available_run_count <= 0 or (
        not environment.context.problem.check_plan(plan).violations and evaluator.accept_plan(plan)
    ):
        return
    if len(steps) == 1:
        environment.exclude_actions(actions_by_step[steps[0]])
        return
    for half in steps[: len(steps) // 2], steps[len(steps) // 2 :]:
        _accept_steps(environment, half, actions_by_step)
