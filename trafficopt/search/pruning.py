"""Leave-one-out assignments of a plan, and the removal of the edits that contribute no gain."""

from concurrent.futures import Executor
from itertools import repeat

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.edits import Plan
from trafficopt.search.plan_evaluator import PlanState
from trafficopt.search.problem import (
    MIN_GAIN_PCT,
    SearchProblem,
    reassign_plan,
    weight_other_peak_gain,
)
from trafficopt.traffic.routing.model import EXACT, Assignment, RouteModel


def assign_plan(model: RouteModel, assignment: Assignment, plan: Plan) -> Assignment | None:
    """Return the assignment under `plan`, or None if `plan` is not applicable or leaves a trip without a route."""
    try:
        assignment = reassign_plan(model, assignment, plan)
    except InputError:
        return None
    return None if assignment.unroutable_count else assignment


def assign_leave_one_out(
    model: RouteModel, assignment: Assignment, plan: Plan, executor: Executor
) -> list[Assignment | None]:
    """Return, for each edit, the result of `assign_plan` for `plan` without that edit."""
    return list(executor.map(lambda index: assign_plan(model, assignment, _omit_edit(plan, index)), range(len(plan))))


def prune_plan(problem: SearchProblem, state: PlanState, executor: Executor, kept_edit_count: int = 0) -> Plan:
    """Remove, one at a time, the edits without an estimated gain. The first `kept_edit_count` edits remain."""
    plan, time_share = state.plan, state.runs[0].time_dependent_fuel_share
    assignments = [peak_state.assignment for peak_state in (state, state.other_peak) if peak_state]
    while len(plan) > max(kept_edit_count, 1):
        assignments = list(executor.map(RouteModel.solve, problem.models, assignments, repeat(EXACT)))
        peaks = [
            (model, assignment, assign_leave_one_out(model, assignment, plan, executor))
            for model, assignment in zip(problem.models, assignments, strict=True)
        ]
        gains_by_peak = [
            [
                problem.objective.compute_estimated_gain(model, before, after, time_share) if before else np.inf
                for before in leave_one_out
            ]
            for model, after, leave_one_out in peaks
        ]
        gains = [first + sum(map(weight_other_peak_gain, rest)) for first, *rest in zip(*gains_by_peak, strict=True)]
        removable_indices = (
            index
            for index in np.argsort(gains).tolist()
            if index >= kept_edit_count
            and gains[index] < MIN_GAIN_PCT
            and not problem.check_plan(_omit_edit(plan, index)).violations
        )
        if (removed_index := next(removable_indices, None)) is None:
            break
        plan = _omit_edit(plan, removed_index)
        assignments = [leave_one_out[removed_index] or assignment for _, assignment, leave_one_out in peaks]
    return plan


def _omit_edit(plan: Plan, index: int) -> Plan:
    return plan[:index] + plan[index + 1 :]
