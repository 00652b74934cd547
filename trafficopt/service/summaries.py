"""The summary of a finished run. It is read from the run directory, as a validation can change its status."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from trafficopt.core.errors import InputError
from trafficopt.results.record_files import read_json, read_result
from trafficopt.results.records import MIN_EFFECT_PCT, EditRecord
from trafficopt.service.database import StoredJob

_CACHE_SIZE = 2000


def read_summary(run_directory: Path) -> dict[str, Any]:
    """Return the fields of `schemas.Summary`. Raises `InputError` if the run's files are missing or corrupt."""
    result = read_result(run_directory)
    dropped_edits = getattr(result, "unconfirmed", {}).get("edits", ())
    return {
        "verdict": result.verdict,
        "status": result.status,
        "recommended": result.recommended,
        "kpis": result.kpis.model_dump(),
        "headline": {"model": result.headline_model, "kpis": result.headline_kpis.model_dump()},
        "micro": result.micro.build_summary() if result.micro else None,
        "plan": read_json(run_directory / "plan.json"),
        "descriptions": [edit.description for edit in result.edits],
        "harmful_edits": [
            {"description": edit.description, "estimate_pct": edit.estimate_pct}
            for edit in (*result.edits, *map(EditRecord.model_validate, dropped_edits))
            if (edit.estimate_pct or 0) >= MIN_EFFECT_PCT and result.judged_kpi == "travel_time_h"
        ],
        "given": result.given
        and {
            "descriptions": [edit.description for edit in result.given.edits],
            "change_pct": result.given.kpis.travel_time_h.change_pct,
            "recovered_pct": result.given.recovered_pct,
        },
        "cost_eur": sum(result.rules.costs_eur),
        "disabled_rules": result.rules.disabled,
    }


def get_current_summary(job: StoredJob, run_directory: Path) -> dict[str, Any] | None:
    """Return the summary of `job`. If its run directory is unreadable, return the stored KPIs without a status."""
    if job.summary is None or job.kind == "validate":
        return job.summary
    try:
        stats = run_directory.stat(), (run_directory / "result.json").stat()
        return _read_cached_summary(run_directory, tuple((stat.st_ino, stat.st_mtime_ns) for stat in stats))
    except InputError, OSError:
        verdict = "The run's files are missing or corrupt, so the plan's status is unknown. Run it again."
        return job.summary | {"verdict": verdict, "status": None, "recommended": False}


@lru_cache(_CACHE_SIZE)
def _read_cached_summary(run_directory: Path, file_versions: tuple[tuple[int, int], ...]) -> dict[str, Any]:
    return read_summary(run_directory)
