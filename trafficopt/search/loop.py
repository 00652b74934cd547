"""The search loop: a method proposes actions, SUMO evaluates them, and edits without a gain are pruned."""

from dataclasses import dataclass

import numpy as np

from trafficopt.core.errors import RunError
from trafficopt.core.messages import Message
from trafficopt.edits import Edit, Plan
from trafficopt.rules import Violation
from trafficopt.search.environment import SearchContext, SearchEnvironment
from trafficopt.search.iteration import run_iteration
from trafficopt.search.methods import SearchMethod
from trafficopt.search.problem import SearchProblem, compute_edge_flows, reassign_plan
from trafficopt.search.pruning import prune_plan
from trafficopt.search.race import Race
from trafficopt.tables import format_names

type RejectedEdit = tuple[Edit, float, tuple[Violation, ...]]  # with the estimated change in travel time, in percent

_FIRST_STEP_BUDGET, _LATER_STEP_BUDGET = 600, 100  # route-model evaluations per iteration
_MAX_IDLE_ITERATIONS = 2
_MAX_REJECTED_ESTIMATES, _MAX_REJECTED_EDITS = 24, 8


@dataclass(frozen=True)
class SearchResult:
    plan: Plan
    episode_gains: tuple[float, ...]
    rejected_edits: tuple[RejectedEdit, ...]
    notes: tuple[str, ...]


def count_planned_estimates(problem: SearchProblem, sumo_runs: int) -> float:
    """Return the number of route-model evaluations below which a search does not stop for lack of proposals."""
    return (_FIRST_STEP_BUDGET + _LATER_STEP_BUDGET * sumo_runs / 3) * _compute_budget_scale(problem)


def run_search(context: SearchContext, method: SearchMethod) -> SearchResult:
    """Extend the evaluator's best plan until the budget is used, the plan is full or `method` has no proposal.

    Raises `RunError` if SUMO fails on every proposed plan.
    """
    problem, evaluator, budget, options = context.problem, context.evaluator, context.budget, context.options
    assert context.race
    first_environment: SearchEnvironment | None = None
    idle_count = 0
    while (
        min(budget.remaining_run_count, evaluator.available_run_count) > 0
        and len(evaluator.best.plan) < options.max_edits
        and idle_count < _MAX_IDLE_ITERATIONS
        and context.remaining_test_s > 0
    ):
        step_budget = (
            max(budget.remaining_run_count // 3, 4)
            if options.reward_from_sumo
            else round(
                (_LATER_STEP_BUDGET if first_environment else _FIRST_STEP_BUDGET) * _compute_budget_scale(problem)
            )
        )
        environment = SearchEnvironment(context, step_budget)
        first_environment = first_environment or environment
        if not environment.action_set.actions:
            break
        old_estimate_count = budget.estimate_count
        has_passed = run_iteration(environment, method)
        is_still_exploring = np.isnan(environment.last_rewards).any() and (
            old_estimate_count < budget.estimate_count < count_planned_estimates(problem, budget.sumo_runs)
        )
        idle_count = 0 if has_passed else idle_count + (not is_still_exploring)
        environment.release_assignments()
        budget.progress.advance(0, f"Searching: {len(evaluator.best.plan)} edit(s) kept")
    if evaluator.errors and not evaluator.evaluation_log:
        raise RunError(f"SUMO could not run any of the proposed plans. {evaluator.errors[0]}")
    notes: list[str] = [
        Message("SUMO could not run {count} of the plans: {error}", count=len(evaluator.errors), error=error)
        for error in evaluator.errors[:1]
    ]
    test_errors = [result.error for result in context.race.results.values() if result.error]
    notes += [Message("SUMO could not test a change: {error}", error=error) for error in test_errors[:1]]
    if budget.is_timed_out or (
        not evaluator.evaluation_log and evaluator.available_run_count <= 2 * options.reward_from_sumo
    ):
        notes.append(Message("The search was cut short by its limit on time or runs, so it may have missed a gain."))
    elif first_environment and not first_environment.action_set.actions:
        notes.append(Message("The rules allow no edit that would affect any traffic."))
    rejected_edits = _find_rejected_edits(first_environment) if first_environment and not budget.is_timed_out else ()
    plan = prune_plan(problem, evaluator.best, context.executor, len(evaluator.initial.plan))
    return SearchResult(plan, tuple(method.episode_gains), rejected_edits, (*notes, *_list_test_notes(context.race)))


def _compute_budget_scale(problem: SearchProblem) -> float:
    """Return the factor on the step budget. A small network has few useful actions, and needs fewer steps."""
    return min(max(len(problem.model.network.segments) / 2000, 0.4), 1.0)


def _list_test_notes(race: Race) -> list[str]:
    results = {step: result for step, result in race.results.items() if result.sample_count}
    failed_steps = [step for step, result in results.items() if not (result.passed or result.violations)]
    streets = list(dict.fromkeys(race.problem.model.network.get_label(step[0].edges[0]) for step in failed_steps))
    note = Message(
        "Tests in SUMO showed no gain for {failed_count} of {test_count} proposed changes, in: {streets}.",
        failed_count=len(failed_steps),
        test_count=len(results),
        streets=format_names(streets, 6),
    )
    reasons = [result.violations[0].message for result in results.values() if result.violations]
    rule_notes = [Message("A change with a gain was dropped. {reason}", reason=reason) for reason in reasons[:1]]
    return [*[note] * bool(failed_steps), *rule_notes]


def _find_rejected_edits(environment: SearchEnvironment) -> tuple[RejectedEdit, ...]:
    """Return the infeasible edits with the largest estimated gain at the root of `environment`, one per street."""
    context, before, plan = environment.context, environment.assignment, environment.root.state.plan
    model, rule_engine = context.problem.model, context.problem.rule_engine
    used_resources = {resource for edit in plan for resource in edit.resources}
    edits_by_street: dict[str, Edit] = {}
    for index in (
        *[action[0] for action in context.history.overloading_actions if len(action) == 1][
            : _MAX_REJECTED_ESTIMATES // 3
        ],
        *environment.action_set.rejected_candidates[: 40 * _MAX_REJECTED_ESTIMATES],
    ):
        edit = rule_engine.candidates[index]
        if len(edits_by_street) < _MAX_REJECTED_ESTIMATES and used_resources.isdisjoint(edit.resources):
            edits_by_street.setdefault(model.network.get_label(edit.edges[0]), edit)
    assignments = context.executor.map(
        lambda edit: reassign_plan(model, before, (*plan, edit)), edits_by_street.values()
    )
    rejected_edits = []
    for edit, after in zip(edits_by_street.values(), assignments, strict=True):
        change_pct = 100 * (after.total_s / before.total_s - 1)
        violations = rule_engine.check((*plan, edit), compute_edge_flows(model, before, after)).violations
        if violations and change_pct < 0 and not after.unroutable_count:
            rejected_edits.append((edit, change_pct, tuple(violations)))
    return tuple(sorted(rejected_edits, key=lambda entry: entry[1])[:_MAX_REJECTED_EDITS])
