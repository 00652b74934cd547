"""The stages that every study shares: equilibrate the baseline of each period, and confirm a plan in each."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from trafficopt.core.errors import InputError
from trafficopt.core.progress import Progress
from trafficopt.edits import Edit, list_edit_kinds
from trafficopt.network.state import NetworkState
from trafficopt.rules.closures import ClosureRuleEngine
from trafficopt.scenario.loading import Scenario
from trafficopt.search.problem import SearchProblem
from trafficopt.study.confirmation.mesoscopic import MesoConfirmation, confirm_meso
from trafficopt.traffic.equilibrium import Baseline, compute_equilibration_iterations, equilibrate_baseline
from trafficopt.traffic.objective import DEFAULT_OBJECTIVE, Objective
from trafficopt.traffic.replication import CHAIN_COUNT, RUNS_PER_CHAIN
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import MesoBuilder, create_meso_builder
from trafficopt.traffic.worker_pool import WorkerPool, open_worker_pool


@dataclass(frozen=True, eq=False)
class Study:
    """A scenario with its equilibrated baselines."""

    scenario: Scenario
    problem: SearchProblem
    builder: MesoBuilder
    baselines: list[Baseline]  # the first period's, then the other peak's
    worker_pool: WorkerPool

    @property
    def baseline(self) -> Baseline:
        return self.baselines[0]

    @property
    def simulator(self) -> Simulator:
        return self.baseline.simulator

    @property
    def executor(self) -> Executor:
        return self.worker_pool.executor

    @property
    def wall_s(self) -> float:
        return self.scenario.load_time_s + self.worker_pool.progress.elapsed_s

    def confirm_state(self, network_state: NetworkState, attempt: int = 1) -> list[MesoConfirmation]:
        """Compare `network_state` with each baseline. The other peak is only tested for harm, on half the seeds."""
        self.worker_pool.progress.start_stage("Confirming on independent seeds", count_confirmation_runs(self.problem))
        confirm = partial(confirm_meso, attempt=attempt, judged_kpi=self.problem.objective.judged_kpi)
        return self.worker_pool.map_concurrently(
            lambda baseline: (
                confirm(baseline, network_state)
                if baseline is self.baseline
                else confirm(baseline, network_state, chain_count=1, all_emissions=False)
            ),
            self.baselines,
        )


def list_searched_kinds(edit_kinds: str | None, objective: Objective) -> list[type[Edit]]:
    """Return the kinds in `edit_kinds`; by default all, but bus lanes only if `objective` counts persons.

    Raises `InputError` for an unknown name.
    """
    is_bus_lane_searched = edit_kinds is not None or objective.counts_persons
    return [
        kind
        for kind in list_edit_kinds(edit_kinds)
        if kind.is_searched and (is_bus_lane_searched or not kind.changes_bus_lanes)
    ]


def build_problem(
    scenario: Scenario,
    edit_kinds: str | None = None,
    objective: Objective = DEFAULT_OBJECTIVE,
    *,
    estimates_bus_delay: bool = False,
) -> SearchProblem:
    """Return the route models and the rule engine of `scenario`, with the candidates of `list_searched_kinds`."""
    edit_kinds = ",".join(edit_class.kind for edit_class in list_searched_kinds(edit_kinds, objective))
    rule_engine = ClosureRuleEngine(
        *(scenario.network, scenario.settings),
        trips=scenario.model.trips,
        area=scenario.area,
        get_movement_flows=lambda: problem.compute_movement_flows(),
        edit_kinds=edit_kinds,
    )
    other_peak_model = scenario.other_peak.model if scenario.other_peak else None
    problem: SearchProblem = SearchProblem(
        scenario.model, rule_engine, scenario.settings, other_peak_model, objective, estimates_bus_delay
    )
    return problem


def count_confirmation_runs(problem: SearchProblem) -> int:
    """Return the number of SUMO runs in one `Study.confirm_state`."""
    return RUNS_PER_CHAIN * (CHAIN_COUNT + bool(problem.other_peak_model))


def check_seed(seed: int) -> None:
    """Raise `InputError` if `seed` is negative."""
    if seed < 0:
        raise InputError(f"--seed is {seed}, but must not be negative.")


@contextmanager
def open_study(
    scenario: Scenario, problem: SearchProblem, *, seed: int, workers: int | None, progress: Progress
) -> Iterator[Study]:
    """Equilibrate the baselines on a new worker pool, which is shut down on exit."""
    with open_worker_pool(workers, progress) as worker_pool:
        yield equilibrate_study(scenario, problem, seed, worker_pool, later_run_count=0)


def equilibrate_study(
    scenario: Scenario,
    problem: SearchProblem,
    seed: int,
    worker_pool: WorkerPool,
    later_run_count: float,
    period_count: int | None = None,
    edits: Iterable[Edit | type[Edit]] = (),
) -> Study:
    """Equilibrate the baselines of the first `period_count` periods (default: all).

    `later_run_count` is the remaining work in SUMO runs, excluding the confirmation, for the progress estimate.
    `edits` are as in `create_meso_builder`.
    """
    check_seed(seed)
    builder_future = worker_pool.executor.submit(create_meso_builder, scenario.model.junction_model, edits)
    periods = list(zip(problem.models, problem.static_assignments, strict=True))[:period_count]
    run_count = sum(2 * compute_equilibration_iterations(*period) for period in periods)
    builder = builder_future.result()
    worker_pool.progress.set_total_work(run_count + later_run_count + count_confirmation_runs(problem))
    worker_pool.progress.start_stage("Equilibrating the baseline in SUMO", run_count)
    baselines = worker_pool.map_concurrently(
        lambda period: equilibrate_baseline(
            Simulator(period[0], builder, worker_pool.execute_job), period[1], seed, worker_pool
        ),
        periods,
    )
    return Study(scenario, problem, builder, baselines, worker_pool)
