"""The measured error of the route model's estimates: SUMO's result minus the estimate, in percentage points."""

from statistics import median
from typing import Any

from trafficopt.service.database import Database

# Measured by `benchmarks/service.py errors florence-sketch 10`, against mesoscopic SUMO.
REFERENCE_ERROR = {"plan_count": 10, "median_pct": 0.02, "max_pct": 0.13}
MIN_PLAN_COUNT = 3  # from which a scenario's own plans can withhold its estimates
_REASON = "On the plans that SUMO has evaluated here, the estimates' median error is larger than the estimates."


def measure_estimate_error(database: Database, scenario_id: str) -> tuple[dict[str, Any] | None, str | None]:
    """Return the error on the scenario's evaluated plans, or None, and any reason to withhold its estimates."""
    pairs = {  # a plan that was evaluated again counts once
        repr(job.request["plan"]): (job.estimate_pct, job.summary["headline"]["kpis"]["travel_time_h"]["change_pct"])
        for job in database.list_jobs(scenario_id)
        if job.estimate_pct is not None and job.summary
    }.values()
    if not (errors := [abs(result - estimate) for estimate, result in pairs]):
        return None, None
    is_poor = len(errors) >= MIN_PLAN_COUNT and median(errors) > median(abs(estimate) for estimate, _ in pairs)
    return {
        "plan_count": len(errors),
        "median_pct": median(errors),
        "max_pct": max(errors),
    }, _REASON if is_poor else None
