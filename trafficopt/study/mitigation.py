"""Edits that are a fact, such as road works: the scenario that has them, and what they cost."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from trafficopt.core.errors import InputError, RuleError, RunError
from trafficopt.edits import Edit, Plan, apply_plan
from trafficopt.edits.plan_file import PlanSource, read_plan
from trafficopt.network.model import Network
from trafficopt.results.edit_description import describe_edits
from trafficopt.results.given import GivenWorks, compute_recovered_pcts
from trafficopt.results.statistics import Comparison
from trafficopt.rules import Check
from trafficopt.scenario.loading import Scenario
from trafficopt.search.problem import SearchProblem
from trafficopt.study.confirmation.microscopic import confirm_micro
from trafficopt.study.pipeline import Study, build_problem, equilibrate_study
from trafficopt.study.result import Result
from trafficopt.traffic.objective import DEFAULT_OBJECTIVE, Objective
from trafficopt.traffic.routing.model import RouteModel
from trafficopt.traffic.worker_pool import WorkerPool

ESSENTIAL_RULES = ("conflict", "reachable", "fixed_route")  # a plan that violates one cannot be simulated


@dataclass(frozen=True, eq=False)
class GivenPlan:
    """The given `edits`, with the first period of the scenario that does not have them."""

    edits: Plan
    rule_check: Check
    today: Scenario
    problem: SearchProblem

    def measure_effect(self, result: Result, worker_pool: WorkerPool) -> GivenWorks:
        """Compare today's network with the given edits, and with the plan of `result` alone, as `evaluate` does."""
        plan = tuple(edit.edit for edit in result.edits)
        study = equilibrate_study(
            self.today, self.problem, result.seed, worker_pool, later_run_count=0, edits=(*self.edits, *plan)
        )
        works, without_works = _compare_with_today(study, self.edits, result.model), None
        has_gain = result.status in ("recommended", "screened")
        if has_gain:
            with suppress(InputError, RunError):  # the plan may be applicable or routable only with the given edits
                without_works = _compare_with_today(study, plan, result.model)
        recovered_pct, net_pct = compute_recovered_pcts(works, result.comparison if has_gain else None, without_works)
        edits = describe_edits(self.today.network, self.edits)
        return GivenWorks(edits, works, result.model, self.rule_check, recovered_pct, without_works, net_pct)


def read_given_plan(source: PlanSource, scenario: Scenario, objective: Objective = DEFAULT_OBJECTIVE) -> GivenPlan:
    """Read and check the plan at `source`. The budgets do not apply to it, and most rules only inform.

    Raises `InputError` if it is invalid or empty, and `RuleError` if it cannot be simulated.
    """
    if not (edits := read_editable_plan(source, scenario.network)):
        raise InputError("The --given plan has no edits. Add one, or remove --given.")
    today = replace(scenario, other_peak=None, settings=replace(scenario.settings, max_edits=None, budget_eur=None))
    rule_check = (problem := build_problem(today, objective=objective)).check_plan(edits)
    violations = [violation for violation in rule_check.violations if violation.rule in ESSENTIAL_RULES]
    state = apply_plan(scenario.network, edits)
    for model in (period.model for period in (scenario, scenario.other_peak) if period and not violations):
        if len(trips := model.find_unroutable_trips(state).nonzero()[0]):
            violations += problem.rule_engine.build_no_route_violations(*model.trips.end_edges[:, trips[0]].tolist())
    if reasons := [f"  {violation.rule}: {violation.message}" for violation in violations]:
        raise RuleError("\n".join(["The --given plan cannot be simulated:", *reasons]))
    return GivenPlan(edits, rule_check, today, problem)


def read_editable_plan(source: PlanSource, network: Network) -> Plan:
    """Return the plan at `source`. Raises `RuleError` if it names a street that the network excludes."""
    entries = read_plan(source, network)
    if errors := [entry for entry in entries if not isinstance(entry, Edit)]:
        raise errors[0]
    return tuple(entry for entry in entries if isinstance(entry, Edit))


def apply_given_edits(scenario: Scenario, edits: Plan) -> Scenario:
    """Return `scenario` with `edits` in the initial state of its network, from which every plan then starts."""
    network = replace(scenario.network, given_delta=apply_plan(scenario.network, edits).overrides)

    def replace_network(period: Scenario) -> Scenario:
        other_peak = replace_network(period.other_peak) if period.other_peak else None
        return replace(period, model=RouteModel(network, period.model.trips), other_peak=other_peak, given_edits=edits)

    return replace_network(scenario)


def _compare_with_today(study: Study, plan: Plan, model: Literal["microscopic", "mesoscopic"]) -> Comparison:
    state = apply_plan(study.scenario.network, plan)
    if model == "microscopic":
        return confirm_micro(study.baseline, state, objective=study.problem.objective).check.comparison
    return study.confirm_state(state)[0].comparison
