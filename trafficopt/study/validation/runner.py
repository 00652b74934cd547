"""Evaluates a run's unchanged plan in each validation scenario, and stores the result."""

import itertools
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trafficopt.calibration.record import join_input_names
from trafficopt.core.errors import InputError, TrafficoptError
from trafficopt.core.messages import Message, check_language
from trafficopt.core.progress import Progress, ProgressUpdate
from trafficopt.edits import Edit, Plan, apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.files.atomic import write_atomically
from trafficopt.report.validation_section import update_validation_section
from trafficopt.report.withdrawal import record_withdrawal, update_report_status
from trafficopt.results.edit_description import describe_edit
from trafficopt.results.record_files import read_result
from trafficopt.results.records import ComparisonRecord, ResultRecord
from trafficopt.results.result import DescribedEdit
from trafficopt.results.run_directory import SETUP_FILE, is_first_release_run, lock_run_directory, read_setup
from trafficopt.results.serialization import restore_comparison, write_validation
from trafficopt.results.statistics import Comparison
from trafficopt.results.validation import ScenarioResult, Validation
from trafficopt.scenario.loading import Scenario, load_scenario
from trafficopt.search.agent.weights import AGENT_FILE, read_arrays
from trafficopt.search.environment import create_environment
from trafficopt.search.options import SearchOptions
from trafficopt.search.pruning import assign_leave_one_out
from trafficopt.study.mitigation import apply_given_edits, read_editable_plan
from trafficopt.study.pipeline import build_problem
from trafficopt.study.validation.sequential import compare_sequentially
from trafficopt.study.validation.variants import ScenarioVariant, apply_variant, list_built_in_variants
from trafficopt.study.validation.variants_file import read_variants
from trafficopt.traffic.equilibrium import (
    Baseline,
    compute_equilibration_iterations,
    compute_static_equilibrium,
    equilibrate_baseline,
)
from trafficopt.traffic.kpis import JudgedKpi
from trafficopt.traffic.replication import CHAIN_COUNT, RUNS_PER_CHAIN
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import MesoBuilder, create_meso_builder
from trafficopt.traffic.worker_pool import WorkerPool, open_worker_pool

_AGENT_STEP_BUDGET = 200
_LOCK_TIMEOUT_S = 3600  # a replay of the run holds the lock until it ends


def validate(
    run_dir: str | Path,
    *,
    scenarios: str | Path | None = None,
    agent: bool = False,
    language: str | None = None,
    scenario: Scenario | None = None,
    workers: int | None = None,
    ray: str | None = None,
    on_progress: Callable[[ProgressUpdate], None] | None = None,
) -> Validation:
    """Evaluate a finished run's plan under other demand and network assumptions, and write validation.json.

    Harm in any scenario permanently withdraws the plan's recommendation in all of the run's files.

    Args:
        run_dir: The run directory of `optimize` or `evaluate`.
        scenarios: A TOML file of scenarios, which are added to the built-in ones or replace them.
        agent: Whether to also list the edits that the run's agent selects in each scenario.
        language: "en" or "it", for the section that is added to report.html. By default that of the report.
        scenario: The run's scenario. Required only if run.json does not name its input files, or they have moved.
        workers: The number of concurrent SUMO runs. The default is the number of available cores.
        ray: The address of a Ray cluster that executes the SUMO runs and the assignments.
        on_progress: Called with each progress update.

    Returns:
        The result of each scenario, and the overall `verdict`.

    Raises:
        InputError: If the run is unfinished, its plan or input files have changed, `scenarios` is invalid, or
            `agent` is set and the run has no agent.npz.
    """
    check_language(language or "en")
    run_directory, progress = Path(run_dir), Progress(on_progress)
    result, setup = read_result(run_directory), read_setup(run_directory)
    if result.micro_error:  # resuming it can change the plan
        raise InputError(
            f"The run in {run_directory} has not finished its microscopic check. Complete it with --resume."
        )
    user_variants, includes_built_in = read_variants(Path(scenarios)) if scenarios else ([], True)
    weights = _read_weights(run_directory) if agent else None
    if not (scenario or (setup and setup["scenario"])):
        raise InputError(
            f"{run_directory} has no {SETUP_FILE} that names its input files. Specify the scenario again, with "
            "--city or --network."
        )
    progress.start_stage("Loading the scenario")
    # A download is refreshed without the user's action, and the first release read the same files differently.
    expects_same_inputs = (
        not scenario and setup and "city" not in setup["scenario"] and not is_first_release_run(run_directory)
    )
    scenario = scenario or load_scenario(**(setup or {})["scenario"])
    if given := setup and setup["options"].get("given"):
        scenario = apply_given_edits(scenario, read_editable_plan(given, scenario.network))
    plan = _read_run_plan(run_directory, scenario, result)
    if not plan and not agent:
        return save_validation(Validation((), (), progress.elapsed_s, run_directory), language)
    digests = scenario.build_setup({})["digests"]
    changed_inputs = join_input_names(
        name
        for name in ("streets", "trips", "buses")
        if setup and name in setup["digests"] and setup["digests"][name] != digests.get(name)
    )
    if changed_inputs and expects_same_inputs:
        raise InputError(
            f"The {changed_inputs} in the files of {run_directory / SETUP_FILE} have changed since the run. Restore "
            "the files, or specify the scenario again to validate the plan on the changed ones."
        )
    input_notes = (
        [Message("The scenario's {changed_inputs} are not those that the run had.", changed_inputs=changed_inputs)]
        if changed_inputs
        else []
    )
    if result.judged_kpi == "person_time_h":
        input_notes.append(
            Message("The outcomes are judged by person time, as in the run. The figures are travel time.")
        )
    with open_worker_pool(workers, progress, ray) as worker_pool:
        progress.start_stage("Finding routes")
        builder_future = worker_pool.executor.submit(create_meso_builder, scenario.model.junction_model, plan)
        assignment = compute_static_equilibrium(scenario.model)
        flow_per_h = scenario.model.get_edge_counts(assignment) / scenario.model.trips.duration_h
        variants, notes = list_built_in_variants(scenario, plan, flow_per_h) if includes_built_in else ([], [])
        variants = list({variant.name: variant for variant in (*variants, *user_variants)}.values())
        for index, variant in enumerate(user_variants, 1):  # report an error in any variant before the first simulation
            try:
                apply_variant(scenario, variant, plan)
            except InputError as error:
                raise InputError(f"{scenarios}, scenario {index} ({variant.name}): {error}") from None
        equilibration_run_count = 2 * compute_equilibration_iterations(scenario.model, assignment)
        run_count = len(variants) * (equilibration_run_count + CHAIN_COUNT * RUNS_PER_CHAIN)
        progress.set_total_work(run_count)
        progress.start_stage(f"Evaluating the plan in {len(variants)} scenario(s)", run_count)
        is_same_model = setup and not changed_inputs and not is_first_release_run(run_directory)
        is_same_model = is_same_model and setup and setup["digests"].get("buses") == digests.get("buses")
        evaluator = _ScenarioEvaluator(
            scenario,
            assignment,
            builder_future.result(),
            plan,
            result.seed or 0,
            weights,
            worker_pool,
            _list_run_comparisons(scenario, result) if is_same_model else {},
            result.judged_kpi,
        )
        results = tuple(worker_pool.map_concurrently(evaluator.evaluate_variant, variants))
    return save_validation(
        Validation(results, (*input_notes, *notes), progress.elapsed_s, run_directory, bool(scenario.network.sumo)),
        language,
    )


@dataclass(frozen=True, eq=False)
class _ScenarioEvaluator:
    scenario: Scenario
    static_assignment: Assignment
    builder: MesoBuilder
    plan: Plan
    seed: int
    weights: Mapping[str, np.ndarray] | None
    worker_pool: WorkerPool
    run_comparisons: Mapping[str | None, Comparison]  # by `ScenarioVariant.period`
    judged_kpi: JudgedKpi

    def evaluate_variant(self, variant: ScenarioVariant) -> ScenarioResult:
        """Evaluate the plan under `variant`. An error is returned in the result, so the other variants still run."""
        is_run_scenario = not variant.model_dump(exclude={"name", "description"}, exclude_defaults=True)
        changes_only_period = not variant.model_dump(exclude={"name", "description", "period"}, exclude_defaults=True)
        comparison = self.run_comparisons.get(variant.period) if changes_only_period else None
        try:
            scenario = self.scenario if is_run_scenario else apply_variant(self.scenario, variant, self.plan)
            if comparison and not self.weights:
                return ScenarioResult(variant.name, variant.description, scenario.model.trips.vehicle_count, comparison)
            network_state, model = apply_plan(scenario.network, self.plan), scenario.model
            assignment = (
                self.static_assignment
                if is_run_scenario
                else self.worker_pool.executor.submit(compute_static_equilibrium, model).result()
            )
            builder = (
                self.builder
                if scenario.network is self.scenario.network
                else create_meso_builder(model.junction_model, self.plan)
            )
            baseline = equilibrate_baseline(
                Simulator(model, builder, self.worker_pool.execute_job), assignment, self.seed, self.worker_pool
            )
            # The run's scenario is measured with the run's options, so that its SUMO runs come from the cache.
            comparison = comparison or compare_sequentially(
                baseline, network_state, all_emissions=is_run_scenario, judged_kpi=self.judged_kpi
            )
            edits = self._propose_agent_edits(scenario, baseline) if self.weights else None
        except TrafficoptError as error:
            return ScenarioResult(variant.name, variant.description, error=str(error))
        return ScenarioResult(
            variant.name, variant.description, model.trips.vehicle_count, comparison, agent_edits=edits
        )

    def _propose_agent_edits(self, scenario: Scenario, baseline: Baseline) -> tuple[DescribedEdit, ...]:
        from trafficopt.search.agent.dqn import DqnAgent, Hyperparameters  # torch takes seconds to import

        problem, options = (
            build_problem(replace(scenario, other_peak=None)),
            SearchOptions(max_edits=len(self.plan) or 10),
        )
        environment = create_environment(problem, [baseline], options, _AGENT_STEP_BUDGET)
        if not environment.action_set.actions:
            return ()
        hyperparameters = Hyperparameters(learning_rate=0, epsilon=0)
        agent = DqnAgent(np.random.default_rng(self.seed), self.weights, hyperparameters)
        proposal = agent.propose_actions(environment).state
        assignments = assign_leave_one_out(
            scenario.model, proposal.assignment, proposal.plan, self.worker_pool.executor
        )
        total_s, baseline_s = proposal.assignment.total_s, baseline.assignment.total_s
        return tuple(
            describe_edit(
                scenario.network, edit, 100 * (total_s - without_edit.total_s) / baseline_s if without_edit else None
            )
            for edit, without_edit in zip(proposal.plan, assignments, strict=True)
        )


def _list_run_comparisons(scenario: Scenario, result: ResultRecord) -> dict[str | None, Comparison]:
    """Return the run's mesoscopic comparisons, so that a report does not state two results for the same period."""
    records: dict[str | None, ComparisonRecord] = {None: result} if result.model == "mesoscopic" else {}
    if scenario.other_peak and result.other_peak:
        records[result.other_peak.period.removesuffix(" peak")] = result.other_peak
    return {period: restore_comparison(record) for period, record in records.items()}


def _read_run_plan(run_directory: Path, scenario: Scenario, result: ResultRecord) -> Plan:
    """Return the plan in plan.json. Raises `InputError` unless it is the plan that `result` records."""
    entries = read_plan(path := run_directory / "plan.json", scenario.network)
    if violations := [entry for entry in entries if not isinstance(entry, Edit)]:
        raise InputError(f"{path}: {violations[0]}")
    file_entries = json.loads(path.read_bytes())["edits"]
    if len(file_entries) != len(result.edits) or not all(
        entry.items() <= edit.model_dump().items() for entry, edit in zip(file_entries, result.edits, strict=True)
    ):
        raise InputError(f"{path} has been changed since the run. Run evaluate on it, and validate that new run.")
    return tuple(entry for entry in entries if isinstance(entry, Edit))


def _read_weights(run_directory: Path) -> dict[str, np.ndarray]:
    if not (path := run_directory / AGENT_FILE).is_file():
        raise InputError(f"{run_directory} has no {AGENT_FILE}. --agent needs a run of optimize with --method dqn.")
    return read_arrays(path)


def save_validation(validation: Validation, language: str | None = None) -> Validation:
    """Store `validation` in its run directory, and return it with a note if the plan is withdrawn.

    The withdrawal is written first, so no interruption leaves a harmful validation beside a recommendation. An earlier
    validation.json is preserved as validation-N.json.
    """
    run_directory = validation.run_directory
    harmed_scenarios = [scenario.name for scenario in validation.scenarios if scenario.outcome == "harms"]
    with lock_run_directory(run_directory, timeout_s=_LOCK_TIMEOUT_S):
        result = record_withdrawal(run_directory, harmed_scenarios)
        if result.withdrawn or result.status == "screened":
            validation = replace(validation, notes=(_format_status_note(result, harmed_scenarios), *validation.notes))
        if (path := run_directory / "validation.json").exists():
            archive_paths = (path.with_stem(f"validation-{index}") for index in itertools.count(1))
            write_atomically(next(itertools.filterfalse(os.path.lexists, archive_paths)), path.read_bytes())
        write_validation(validation, path)
        update_report_status(run_directory, result)
        update_validation_section(run_directory, language)
    return validation


def _format_status_note(result: ResultRecord, harmed_scenarios: list[str]) -> str:
    if not result.withdrawn:
        return Message("The plan remains screened: validation does not replace its microscopic confirmation.")
    return (
        result.verdict if harmed_scenarios else Message("An earlier finding stands. {verdict}", verdict=result.verdict)
    )
