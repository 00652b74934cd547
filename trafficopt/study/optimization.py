"""Searches for a plan, and confirms it on independent seeds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, check_language
from trafficopt.core.progress import Progress, ProgressUpdate
from trafficopt.edits import apply_plan
from trafficopt.edits.plan_file import PlanSource
from trafficopt.files.array_cache import compute_digest
from trafficopt.results.edit_description import describe_edit
from trafficopt.results.result import RejectedEdit, SearchStatistics
from trafficopt.results.run_directory import open_run_directory
from trafficopt.scenario.loading import Scenario
from trafficopt.search.agent.weights import read_arrays
from trafficopt.search.budget import ESTIMATES_PER_RUN, SearchBudget, compute_default_run_count
from trafficopt.search.environment import SearchContext
from trafficopt.search.gain_test import get_test_seeds
from trafficopt.search.loop import count_planned_estimates, run_search
from trafficopt.search.options import DEFAULT_SEARCH_OPTIONS, parse_search_options
from trafficopt.search.plan_evaluator import PlanEvaluator
from trafficopt.search.race import Race
from trafficopt.search.registry import create_method
from trafficopt.study.bus_lines import add_bus_lines
from trafficopt.study.confirmation.microscopic import EXPECTED_RUN_COUNT
from trafficopt.study.confirmation.plan_confirmation import confirm_optimized_plan
from trafficopt.study.edit_measurements import add_measurements
from trafficopt.study.evaluation import read_feasible_plan, serialize_plan
from trafficopt.study.mitigation import apply_given_edits, read_given_plan
from trafficopt.study.pipeline import build_problem, check_seed, equilibrate_study, list_searched_kinds
from trafficopt.study.result import Result
from trafficopt.study.result_builder import build_result, describe_plan
from trafficopt.study.run_output import finish_run, save_plan_on_interrupt
from trafficopt.study.valuation import add_valuation
from trafficopt.traffic.micro.gain_sampling import create_gain_sampler
from trafficopt.traffic.objective import ObjectiveSource, parse_objective
from trafficopt.traffic.worker_pool import open_worker_pool


def optimize(
    scenario: Scenario,
    *,
    max_edits: int = DEFAULT_SEARCH_OPTIONS.max_edits,
    sumo_runs: int | None = DEFAULT_SEARCH_OPTIONS.sumo_runs,
    minutes: float | None = DEFAULT_SEARCH_OPTIONS.minutes,
    method: str = DEFAULT_SEARCH_OPTIONS.method,
    reward: str = DEFAULT_SEARCH_OPTIONS.reward,
    edit_kinds: str | Sequence[str] | None = DEFAULT_SEARCH_OPTIONS.edit_kinds,
    keep: PlanSource | None = None,
    given: PlanSource | None = None,
    objective: ObjectiveSource | None = None,
    agent: str | Path | None = None,
    micro: bool = True,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    language: str = "en",
    on_progress: Callable[[ProgressUpdate], None] | None = None,
) -> Result:
    """Search for a plan, and confirm it in mesoscopic and microscopic SUMO on seeds that the search did not use.

    If the plan fails in microscopic SUMO, the harmful edits are removed and the rest is tested again.

    Parameters
    ----------
    scenario
        The network, demand and rules, from `load_scenario`.
    max_edits
        The maximum number of edits, from 0 to 1,000. A lower `edits` budget in the rules file takes precedence.
    sumo_runs
        The search budget in SUMO runs, excluding equilibration and confirmation. By default scaled to the scenario.
    minutes
        The time limit of the search. A run that reaches it is not reproducible.
    method
        "dqn", "greedy", "annealing", "genetic", "random", "q-learning" or "sarsa".
    reward
        "mixed" explores on the route model and evaluates proposals in SUMO. "sumo" takes every reward from SUMO.
    edit_kinds
        The kinds of edit to search, or the groups "street", "junction" and "bus", as a list or separated by commas.
    keep
        A plan, as a path or its content, whose edits are fixed. They count towards `max_edits`.
    given
        A plan, as a path or its content, whose edits are a fact, such as road works. They are outside the budgets and
        the recommendation. The result compares its plan with the network that has them, and `given` has their cost.
    objective
        The weights of the KPIs that the search reduces, as "KPI=WEIGHT,..." or a mapping. The default is
        "travel_time_h=0.6,fuel_l=0.2,co2_kg=0.2". The tests and the confirmation judge travel time. If
        `person_time_h` has a weight they judge that, and the search may propose bus lanes.
    agent
        An agent.npz with the initial weights. Only with `method="dqn"`.
    micro
        Whether to confirm in microscopic SUMO. If False, a plan is at best "screened", never recommended.
    seed
        A non-negative integer. On one platform it determines the result, whatever `workers` is.
    workers
        The number of concurrent SUMO runs. By default the number of cores, up to 8, or those of the cluster.
    ray
        The address of a Ray cluster that runs SUMO and the assignments.
    out
        The run directory, new or empty. By default nothing is written.
    resume
        Whether to resume the interrupted run in `out`.
    language
        The language of report.html: "en" or "it".
    on_progress
        Called from any thread with an object that has `stage`, `done` (0 to 1) and `left_s`.

    Returns
    -------
    result
        The plan, its KPIs and its status. It has no edits unless their gain is significant and they do not harm the
        other peak.

    Raises
    ------
    InputError
        If an argument is invalid, or `out` is not empty and cannot be resumed.
    RuleError
        If `keep` violates a rule, or `given` cannot be simulated.
    RunError
        If SUMO fails.
    Interrupted
        On Ctrl-C. Its `edits` are the best plan so far, which is not confirmed.
    """
    edit_kinds = edit_kinds if isinstance(edit_kinds, str | None) else ",".join(edit_kinds)
    options = parse_search_options(
        max_edits=max_edits, sumo_runs=sumo_runs, minutes=minutes, method=method, reward=reward, edit_kinds=edit_kinds
    )
    check_seed(seed)
    check_language(language)
    if agent and method != "dqn":
        raise InputError(f"--agent has no effect on --method {method}. Remove one of them.")
    weights = read_arrays(Path(agent)) if agent else None
    progress, parsed_objective = Progress(on_progress), parse_objective(objective)
    given_plan = read_given_plan(given, scenario, parsed_objective) if given is not None else None
    scenario = apply_given_edits(scenario, given_plan.edits) if given_plan else scenario
    problem, network = build_problem(scenario, edit_kinds, parsed_objective, estimates_bus_delay=True), scenario.network
    fixed_edits = read_feasible_plan(keep, problem) if keep is not None else ()
    if apply_plan(network, fixed_edits).relocated_edges != network.initial_state.relocated_edges:
        raise InputError("The plan to keep closes a street. Specify closures with --given.")
    if len(fixed_edits) > max_edits:
        raise InputError(f"The plan to keep has {len(fixed_edits)} edits, but --max-edits is {max_edits}.")
    setup = scenario.build_setup(
        {
            **options.model_dump(),
            "micro": micro,
            "seed": seed,
            "keep": serialize_plan(network, fixed_edits) if fixed_edits else None,
            "given": serialize_plan(network, given_plan.edits) if given_plan else None,
            "objective": None if objective is None else str(parsed_objective),
            "agent": str(Path(agent).absolute()) if agent else None,
        }
    )
    if weights:
        setup["digests"]["agent"] = compute_digest(*(array.tobytes() for array in weights.values()))
    if scenario.settings.max_edits is not None:
        options = options.model_copy(update={"max_edits": min(max_edits, scenario.settings.max_edits)})
    best_plans = [fixed_edits]
    with (
        open_run_directory(out, setup, resume=resume) as run_directory,
        save_plan_on_interrupt(best_plans, network, run_directory),
        open_worker_pool(workers, progress, ray) as worker_pool,
    ):
        progress.start_stage("Finding routes")
        method_future = worker_pool.executor.submit(create_method, method, np.random.default_rng(seed), weights)
        run_count = compute_default_run_count(problem, options.reward_from_sumo) if sumo_runs is None else sumo_runs
        search_work = run_count + count_planned_estimates(problem, run_count) / ESTIMATES_PER_RUN
        search_method = method_future.result()
        kinds = [*map(type, fixed_edits), *list_searched_kinds(edit_kinds, parsed_objective)]
        study = equilibrate_study(
            scenario, problem, seed, worker_pool, search_work + EXPECTED_RUN_COUNT * micro, edits=kinds
        )

        progress.start_stage("Searching", search_work)
        worker_pool.map_concurrently(lambda baseline: baseline.runs, study.baselines)
        budget = SearchBudget(run_count, minutes, progress)
        evaluator = PlanEvaluator(study.baselines, budget, best_plans.append, fixed_edits, problem.objective)
        sampler = create_gain_sampler(study.baseline, micro=micro, counts_persons=parsed_objective.counts_persons)
        race = Race(problem, sampler, worker_pool, get_test_seeds(seed), predict_share=search_method.predict_share)
        search_result = run_search(
            SearchContext(problem, evaluator, budget, study.executor, options, race), search_method
        )
        statistics = SearchStatistics(
            sumo_run_count=budget.used_run_count,
            evaluated_plan_count=budget.evaluated_plan_count,
            estimate_count=budget.estimate_count,
            duration_s=budget.elapsed_s,
            evaluations=tuple(evaluator.evaluation_log),
            episode_gains=search_result.episode_gains,
        )
        best_plans.append(search_result.plan)
        weights = search_method.export_weights()
        del evaluator, search_method, method_future  # in a large city they hold gigabytes of assignments

        confirmation = confirm_optimized_plan(study, search_result.plan, fixed_edits, race if micro else None)
        unconfirmed_plan, notes, periods = None, search_result.notes, confirmation.confirmations
        if confirmation.plan and (not confirmation.comparison.significant or confirmation.harms_other_peak):
            unconfirmed_plan = describe_plan(study, confirmation.plan, periods[0]), confirmation.comparison
            if confirmation.comparison.significant:
                change_pct = periods[1].comparison.judged_time.change_pct
                notes += (
                    Message(
                        "The search's plan was dropped, as it slows the other peak ({change_pct:+.2f}%).",
                        change_pct=change_pct,
                    ),
                )
            elif confirmation.micro:
                notes += (
                    Message("The search's plan was dropped. {verdict}", verdict=confirmation.micro.check.verdict),
                )
            periods = [period.without_plan for period in periods]
            confirmation = replace(confirmation, plan=(), confirmations=periods, micro=None)
        result = add_bus_lines(study, build_result(study, method, confirmation), micro=micro)
        result = replace(
            add_measurements(result, race, fixed_edits),
            search=statistics,
            rejected_edits=tuple(
                RejectedEdit(describe_edit(network, edit, estimate_pct), violations)
                for edit, estimate_pct, violations in search_result.rejected_edits
            ),
            unconfirmed_plan=unconfirmed_plan,
            notes=result.notes + notes,
        )
        if given_plan:
            result = replace(result, given=given_plan.measure_effect(result, worker_pool))
        return finish_run(study, add_valuation(study, result), confirmation, run_directory, weights, language)
