"""Writes the before/after tables of a result as CSV."""

from pathlib import Path

from trafficopt.report.spreadsheets import CHANGE_COLUMNS, CellValue, Row, encode_csv
from trafficopt.results.result import PlanResult
from trafficopt.results.statistics import Comparison

_GRIDLOCK_METRICS = ("teleports", "unfinished")


def write_kpi_tables(result: PlanResult, output_directory: Path) -> None:
    """Write one file for each comparison, so that the column `kpi` identifies a row."""
    for file_name, rows in build_kpi_rows(result).items():
        if rows:
            (output_directory / file_name).write_bytes(encode_csv(rows))
        else:
            (output_directory / file_name).unlink(missing_ok=True)  # it would be from an earlier result


def build_kpi_rows(result: PlanResult) -> dict[str, list[Row]]:
    """Return the rows of each comparison by file name. A check that did not run has none."""
    name, other_peak, micro = result.network.name, result.other_peak, result.micro
    micro_rows = _build_rows(name, result.period, micro.comparison) if micro else []
    return {
        "kpis.csv": _build_rows(name, result.period, result.comparison),
        "kpis-other-peak.csv": _build_rows(name, other_peak.period, other_peak.comparison) if other_peak else [],
        "kpis-micro.csv": [
            row for row in micro_rows if row["kpi"] in _GRIDLOCK_METRICS or not (micro and micro.gridlock_reason)
        ],
    }


def _build_rows(network_name: str, period: str, comparison: Comparison) -> list[Row]:
    metrics = {name: (kpi.before, kpi.after, kpi.change_pct, *kpi.ci95_pct) for name, kpi in comparison.kpis.items()}
    metrics |= {name: getattr(comparison, name) for name in ("speed_kph", *_GRIDLOCK_METRICS)}
    scenario_columns: dict[str, CellValue] = {"network": network_name, "period": period}
    return [
        scenario_columns | {"kpi": name} | dict(zip(CHANGE_COLUMNS, map(float, values), strict=False))
        for name, values in metrics.items()
    ]
