"""The computational budget of a search."""

import math
import time
from dataclasses import dataclass, field

from trafficopt.core.progress import Progress
from trafficopt.search.problem import SearchProblem

ESTIMATES_PER_RUN = 100  # route-model evaluations that take about as long as one SUMO run
_TEST_S_PER_RUN = 1500 * 3600  # vehicle-seconds that the tests of steps may simulate for each SUMO run of the budget


@dataclass
class SearchBudget:
    """Counted in SUMO runs, so that a seed reproduces its result. `minutes` is only a timeout."""

    sumo_runs: int
    minutes: float | None
    progress: Progress
    used_run_count: int = 0
    evaluated_plan_count: int = 0
    estimate_count: int = 0
    start_time: float = field(default_factory=time.monotonic)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def is_timed_out(self) -> bool:
        return self.elapsed_s >= 60 * (self.minutes or math.inf)

    @property
    def remaining_run_count(self) -> int:
        return 0 if self.is_timed_out else self.sumo_runs - self.used_run_count

    @property
    def test_limit_s(self) -> float:
        """The vehicle-seconds after which no further step is tested."""
        return 0.0 if self.is_timed_out else _TEST_S_PER_RUN * self.sumo_runs

    def record_estimates(self, count: int) -> None:
        self.estimate_count += count
        self.progress.advance(count / ESTIMATES_PER_RUN)


def compute_default_run_count(problem: SearchProblem, reward_from_sumo: bool) -> int:
    """Return the default `sumo_runs`. It decreases with the number of edge traversals, which determines run time."""
    traversal_count = int(problem.model.get_edge_counts(problem.static_assignment).sum())
    run_count = 2 * min(max(round(2.8e7 / max(traversal_count, 1)), 8), 20)
    run_count += run_count // 4 * bool(problem.other_peak_model)
    return 3 * run_count if reward_from_sumo else run_count
