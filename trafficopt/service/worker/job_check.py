"""Finds, before a job is queued, what would make it fail."""

from typing import Any

from trafficopt.core.errors import InputError
from trafficopt.edits import apply_plan
from trafficopt.service.worker.inputs import load_task_scenario, parse_selections
from trafficopt.service.worker.responses import ResponseBuilder
from trafficopt.study.evaluation import read_feasible_plan
from trafficopt.study.mitigation import apply_given_edits, read_given_plan
from trafficopt.study.pipeline import build_problem
from trafficopt.study.whatif import WhatIf, protect_streets
from trafficopt.traffic.objective import parse_objective


def check_job(what_if: WhatIf, task: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """Return the `reasons` for which the request's `plan` violates the rules, and otherwise its `estimate_pct`.

    Raises `TrafficoptError` if the request is invalid.
    """
    parse_objective(request["objective"])
    plan, protect = request["plan"], parse_selections(request["protect"])
    if request["kind"] == "optimize":
        edits = () if request["given"] else (edit.edit for edit in what_if.describe_plan(plan))
        if apply_plan(what_if.network, edits).relocated_edges:
            raise InputError('The kept edits close a street. Specify closures in "given".')
    if request.get("given"):  # the search starts from another network than that of `what_if`
        scenario = protect_streets(load_task_scenario(task | {"corrections": request["corrections"]}), protect)
        given_edits = read_given_plan(request["given"], scenario).edits
        if plan["edits"]:
            read_feasible_plan(plan, build_problem(apply_given_edits(scenario, given_edits)))
        return {"reasons": [], "estimate_pct": None}
    violations = ResponseBuilder(what_if, request).build_check()["violations"]
    reasons = [violation["remedy"]["reason"] for violation in violations]
    return {"reasons": reasons, "estimate_pct": None if reasons else what_if.estimate(plan).travel_time_pct}
