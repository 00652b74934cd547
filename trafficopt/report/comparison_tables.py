"""Builds the rows of a comparison's spreadsheets."""

from trafficopt.report.spreadsheets import CHANGE_COLUMNS, CellValue, Row, build_measurement_columns
from trafficopt.results.records import ComparisonRecord, KpisRecord
from trafficopt.results.run_set import RunSet, StoredRun


def build_comparison_tables(run_set: RunSet) -> dict[str, list[Row]]:
    """Return the tables "Runs", "Checks" and "Edits"."""
    unreadable_rows = [
        {"run": run.name, "finding": "no result", "problem": run.error, "folder": str(run.run_directory)}
        for run in run_set.unread
    ]
    check_rows: list[Row] = [
        {"run": run.name, "check": check.kind, "name": check.name, "outcome": check.outcome}
        | _build_metric_columns(check.comparison)
        | {"description": check.description}
        for run in run_set.runs
        for check in run.checks
    ]
    edit_rows: list[Row] = [
        {
            "run": run.name,
            "finding": run.finding,
            "number": edit_number,
            "kind": edit.kind,
            "description": edit.description,
            "cost_eur": None if run.cost_eur is None else run.result.rules.costs_eur[edit_number - 1],
            "cost_basis": edit.cost_basis,
            "estimate_pct": edit.estimate_pct,
            **build_measurement_columns(edit.measurement),
        }
        for run in run_set.runs
        for edit_number, edit in enumerate(run.result.edits, 1)
    ]
    return {"Runs": [*map(_build_run_row, run_set.runs), *unreadable_rows], "Checks": check_rows, "Edits": edit_rows}


def _build_run_row(run: StoredRun) -> Row:
    result, micro, other_peak = run.result, run.result.micro, run.result.other_peak
    has_gain = result.status in ("recommended", "screened")  # a validation can withdraw it after the appraisal
    return {
        "run": run.name,
        "finding": run.finding,
        "model": "calibrated" if result.calibrated else "uncalibrated: meant for screening",
        **{key: getattr(result, key) for key in ("network", "period", "demand", "trips", "method", "seed")},
        "edits": len(result.edits),
        "significant": result.significant,
        "recommended": result.recommended,
        **_build_metric_columns(result),
        "micro": run.micro_outcome,
        "micro_whole_city": micro.whole_city if micro else None,
        "micro_city_change_pct": micro.city_change_pct if micro else None,
        **_build_travel_time_columns("micro", micro),
        "other_peak": run.other_peak_outcome,
        "other_peak_period": other_peak.period if other_peak else None,
        **_build_travel_time_columns("other_peak", other_peak),
        "validation": run.validation_outcome,
        "validation_verdict": run.validation.verdict if run.validation else None,
        **{key: getattr(result, key) for key in ("sumo_runs", "wall_s", "verdict", "credit")},
        "problem": run.error,
        "folder": str(run.run_directory),
        "status": result.status,
        "kpis_model": result.model,
        "disabled_rules": " ".join(result.rules.disabled),
        "cost_eur": run.cost_eur,
        "yearly_value_eur": result.appraisal.total_eur if result.appraisal else None,
        "payback_years": result.appraisal.payback_years if result.appraisal and has_gain else None,
        **_build_travel_time_columns("given", result.given),
        "recovered_pct": result.given.recovered_pct if result.given and has_gain else None,
    }


def _build_metric_columns(comparison: ComparisonRecord) -> dict[str, CellValue]:
    return {
        f"{name}_{column}": value
        for name in KpisRecord.model_fields
        for column, value in _get_change_values(comparison, name).items()
    } | {
        f"{name}_{column}": getattr(getattr(comparison, name), column, None)
        for name in ("teleports", "unfinished")
        for column in ("before", "after")
    }


def _build_travel_time_columns(prefix: str, comparison: ComparisonRecord | None) -> dict[str, CellValue]:
    values = _get_change_values(comparison, "travel_time_h")
    return {f"{prefix}_{column}": value for column, value in values.items() if column.endswith("_pct")}


def _get_change_values(comparison: ComparisonRecord | None, kpi_name: str) -> dict[str, CellValue]:
    kpi = getattr(comparison.kpis, kpi_name) if comparison and comparison.kpis else None
    values = (kpi.before, kpi.after, kpi.change_pct, *kpi.ci95_pct) if kpi else (None,) * 5
    return dict(zip(CHANGE_COLUMNS, values, strict=True))
