"""Checks a user's plan against the rules, and evaluates it in SUMO."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from trafficopt.core.errors import RuleError
from trafficopt.core.messages import check_language
from trafficopt.core.progress import Progress, ProgressUpdate
from trafficopt.edits import Edit, Plan
from trafficopt.edits.plan_file import PlanSource, read_plan
from trafficopt.network.model import Network
from trafficopt.results.run_directory import open_run_directory
from trafficopt.rules import Check
from trafficopt.scenario.loading import Scenario
from trafficopt.search.problem import SearchProblem
from trafficopt.study.bus_lines import add_bus_lines
from trafficopt.study.confirmation.microscopic import EXPECTED_RUN_COUNT
from trafficopt.study.confirmation.plan_confirmation import confirm_provided_plan
from trafficopt.study.pipeline import build_problem, equilibrate_study
from trafficopt.study.result import Result
from trafficopt.study.result_builder import build_result
from trafficopt.study.run_output import finish_run
from trafficopt.study.valuation import add_valuation
from trafficopt.traffic.objective import ObjectiveSource, parse_objective
from trafficopt.traffic.worker_pool import open_worker_pool


def evaluate(
    plan: PlanSource,
    scenario: Scenario,
    *,
    objective: ObjectiveSource | None = None,
    micro: bool = True,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    language: str = "en",
    on_progress: Callable[[ProgressUpdate], None] | None = None,
) -> Result:
    """Evaluate a plan in SUMO, with the same paired replications that confirm a plan of `optimize`.

    Parameters
    ----------
    plan
        The path of a plan file, or its content.
    scenario
        The network, demand and rules, from `load_scenario`.
    objective
        The weights with which the result's `objective` is computed, as in `optimize`. With `person_time_h`, the
        confirmation tests that KPI.
    micro, seed, workers, ray, out, resume, language, on_progress
        As in `optimize`.

    Returns
    -------
    result
        The plan's edits, KPIs and status. No edit is removed.

    Raises
    ------
    InputError
        If `plan` or an option is invalid, or `out` is not empty and cannot be resumed.
    RuleError
        If `plan` violates a rule.
    RunError
        If SUMO fails.
    """
    check_language(language)
    progress, problem = Progress(on_progress), build_problem(scenario, objective=parse_objective(objective))
    progress.start_stage("Checking the plan")
    edits = read_feasible_plan(plan, problem)
    setup = scenario.build_setup(
        {
            "plan": serialize_plan(scenario.network, edits),
            "objective": None if objective is None else str(problem.objective),
            "micro": micro,
            "seed": seed,
        }
    )
    with (
        open_run_directory(out, setup, resume=resume) as run_directory,
        open_worker_pool(workers, progress, ray) as pool,
    ):
        study = equilibrate_study(scenario, problem, seed, pool, EXPECTED_RUN_COUNT * micro, edits=edits)
        confirmation = confirm_provided_plan(study, edits, micro=micro)
        result = add_bus_lines(study, build_result(study, "given", confirmation), micro=micro)
        return finish_run(study, add_valuation(study, result), confirmation, run_directory, {}, language)


def check(plan: PlanSource, scenario: Scenario) -> Check:
    """Check a plan against every rule, without running SUMO.

    Parameters
    ----------
    plan
        The path of a plan file, or its content.
    scenario
        The network, demand and rules, from `load_scenario`.

    Returns
    -------
    check
        The `violations`, the rules that were `checked`, `not_checked` or `disabled`, and for each edit its
        `site_checks` and `costs_eur`.

    Raises
    ------
    InputError
        If `plan` is malformed or names a street that the network lacks.
    """
    return _read_and_check(plan, build_problem(scenario))[1]


def read_feasible_plan(source: PlanSource, problem: SearchProblem) -> Plan:
    """Return the plan at `source`. Raises `RuleError` if it violates a rule."""
    plan, rule_check = _read_and_check(source, problem)
    if reasons := [f"  {violation.rule}: {violation.message}" for violation in rule_check.violations]:
        raise RuleError("\n".join(["The plan violates these rules:", *reasons]))
    return plan


def serialize_plan(network: Network, plan: Plan) -> dict[str, Any]:
    """Return `plan` as run.json stores it."""
    return {"edits": [edit.to_entry(network) for edit in plan]}


def _read_and_check(source: PlanSource, problem: SearchProblem) -> tuple[Plan, Check]:
    entries = read_plan(source, problem.model.network)
    edits = {index: entry for index, entry in enumerate(entries) if isinstance(entry, Edit)}
    plan, entry_indices = tuple(edits.values()), list(edits)
    if len(plan) == len(entries):
        return plan, problem.check_plan(plan)
    # An entry on a non-editable street is a violation. The other edits are checked, and keep their entry indices.
    rule_check = problem.rule_engine.check(plan)
    violations = [
        *(
            problem.rule_engine.build_violation(entry.rule, str(entry), index)
            for index, entry in enumerate(entries)
            if not isinstance(entry, Edit)
        ),
        *(
            replace(violation, edit=None if violation.edit is None else entry_indices[violation.edit])
            for violation in rule_check.violations
        ),
    ]
    site_checks = dict(zip(entry_indices, rule_check.site_checks, strict=True))
    costs_eur = dict(zip(entry_indices, rule_check.costs_eur, strict=True))
    return plan, replace(
        rule_check,
        violations=tuple(violations),
        site_checks=tuple(site_checks.get(index, ()) for index in range(len(entries))),
        costs_eur=tuple(costs_eur.get(index, 0) for index in range(len(entries))),
    )
