"""Compares any number of runs in HTML, CSV and XLSX."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from trafficopt.core.errors import InputError
from trafficopt.core.messages import check_language, use_language
from trafficopt.report.comparison_tables import build_comparison_tables
from trafficopt.report.page import render_page
from trafficopt.report.scales import compute_interval_ticks
from trafficopt.report.spreadsheets import encode_csv, encode_xlsx
from trafficopt.results.run_directory import create_output_directory
from trafficopt.results.run_set import RunSet, read_runs


def compare_runs(
    run_directories: Iterable[str | Path] | str | Path,
    *,
    out: str | Path | None = None,
    language: str = "en",
    failures: Mapping[Path, str] | None = None,
) -> RunSet:
    """Read finished runs, and optionally write their comparison.

    Args:
        run_directories: One or more directories that `optimize` or `evaluate` wrote.
        out: The directory for comparison.html, comparison.csv and comparison.xlsx. By default nothing is written.
        language: The language of comparison.html: "en" or "it".
        failures: The reason to report for a directory whose run did not finish.

    Returns:
        The readable `runs` in the order of the input, the `unread` directories with their errors, and the `files`.

    Raises:
        InputError: If `language` is unknown, no directory can be read, or one of the three files exists already.
    """
    check_language(language)
    paths = map(Path, [run_directories] if isinstance(run_directories, str | Path) else run_directories)
    run_set = read_runs(paths, failures or {})
    if not run_set.runs:
        raise InputError("\n  ".join(["No run directory could be read.", *(run.error for run in run_set.unread)]))
    with use_language(language):
        return run_set if out is None else replace(run_set, files=_write_comparison(run_set, Path(out)))


def _write_comparison(run_set: RunSet, output_directory: Path) -> tuple[Path, ...]:
    paths = tuple(output_directory / f"comparison.{suffix}" for suffix in ("html", "csv", "xlsx"))
    with create_output_directory(output_directory):
        if existing_path := next(filter(os.path.lexists, paths), None):
            raise InputError(f"{existing_path} exists, and is unchanged. Specify another directory with --out.")
    html = render_page(
        "comparison.html",
        run_set=run_set,
        ticks=compute_interval_ticks(run.result.headline_kpis.travel_time_h.ci95_pct for run in run_set.runs),
        links={run.name: _format_link(run.run_directory / "report.html", output_directory) for run in run_set.runs},
    )
    tables = build_comparison_tables(run_set)
    contents = html.encode(errors="replace"), encode_csv(tables["Runs"]), encode_xlsx(tables)
    for path, content in zip(paths, contents, strict=True):
        with path.open("xb") as file:
            file.write(content)
    return paths


def _format_link(report_path: Path, output_directory: Path) -> str:
    """Return a relative URL, so that the comparison and its runs can be moved together. Empty if there is none."""
    report_path, output_directory = report_path.resolve(), output_directory.resolve()
    if not report_path.is_file() or report_path.drive != output_directory.drive:
        return ""
    return quote(os.fsencode(report_path.relative_to(output_directory, walk_up=True).as_posix()))
