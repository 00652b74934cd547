"""Presents a result: as report.html with its CSV tables and GIS layers, or in a notebook."""

from pathlib import Path
from typing import Any

from trafficopt.core.messages import check_language, use_language
from trafficopt.report.charts import build_cost_chart, build_evaluation_chart, build_gain_chart, build_series_chart
from trafficopt.report.checks import select_headline, split_calibration_warning, summarize_checks
from trafficopt.report.edit_sheets import build_edit_sheets
from trafficopt.report.edit_summaries import summarize_edits
from trafficopt.report.gis_layers import write_geojson, write_geopackage
from trafficopt.report.junction_diagram import ARM_LENGTH, LANE_WIDTH
from trafficopt.report.junction_tables import (
    JunctionTables,
    build_junction_tables,
    summarize_junctions,
    write_junction_csv,
)
from trafficopt.report.kpi_table import write_kpi_tables
from trafficopt.report.page import render_page, write_page
from trafficopt.report.run_map import build_run_map
from trafficopt.report.status import HEADINGS_BY_STATUS
from trafficopt.report.withdrawal import find_withdrawn_result, update_exports
from trafficopt.results.micro_check import MAX_TELEPORT_FRACTION
from trafficopt.results.result import NOT_ASSESSED, PlanResult


def write_report(result: PlanResult, output_directory: Path, *, language: str = "en") -> None:
    """Write report.html, kpis*.csv, junctions.csv, edits.geojson and layers.gpkg, replacing any earlier ones.

    Args:
        result: The result of `optimize` or `evaluate`. If a validation has since withdrawn its plan, the files say so.
        output_directory: The directory to write into. It is created if necessary.
        language: The language of report.html: "en" or "it". The tables and layers are always in English.

    Raises:
        InputError: If `language` is unknown.
        OSError: If a file cannot be written.
    """
    check_language(language)
    output_directory.mkdir(parents=True, exist_ok=True)
    write_kpi_tables(result, output_directory)
    write_geojson(result, output_directory / "edits.geojson")
    junction_tables = build_junction_tables(result, result.junctions) if result.junctions else None
    if junction_tables:
        write_junction_csv(result, junction_tables, output_directory / "junctions.csv")
    write_geopackage(result, junction_tables, output_directory / "layers.gpkg")
    with use_language(language):
        _write_report_page(result, junction_tables, output_directory / "report.html")
    if withdrawn_result := find_withdrawn_result(result.folder):  # `result` predates its validation
        update_exports(output_directory, withdrawn_result)


def _write_report_page(result: PlanResult, junction_tables: JunctionTables | None, path: Path) -> None:
    episode_changes_pct, edit_summaries = [-gain for gain in result.search.episode_gains], summarize_edits(result)
    write_page(
        "run/report.html",
        path,
        **_build_summary_context(result),
        **build_run_map(result),
        headings=HEADINGS_BY_STATUS[result.status],
        edit_summaries=edit_summaries,
        edit_sheets=build_edit_sheets(result, edit_summaries),
        junction_scale={"lane_width": LANE_WIDTH, "arm_length": ARM_LENGTH},
        junction_summary=summarize_junctions(result, junction_tables) if junction_tables else {},
        max_teleport_fraction=MAX_TELEPORT_FRACTION,
        gain_chart=build_gain_chart(result),
        cost_chart=build_cost_chart(result),
        evaluation_chart=build_evaluation_chart(result.search),
        episode_chart=build_series_chart(episode_changes_pct, window_size=max(len(episode_changes_pct) // 10, 3)),
    )


def render_notebook_html(result: PlanResult) -> str:
    """Return the summary as plain HTML, and the map in an iframe, which isolates its style and script."""
    return render_page(
        "run/notebook.html",
        **_build_summary_context(result),
        verdict=(find_withdrawn_result(result.folder) or result).verdict,
        map_page=render_page("run/notebook_map.html", **build_run_map(result)),
    )


def _build_summary_context(result: PlanResult) -> dict[str, Any]:
    calibration_warning, notes = split_calibration_warning(result)
    return {
        "result": result,
        "headline": select_headline(result),
        "checks": summarize_checks(result),
        "calibration_warning": calibration_warning,
        "notes": [note for note in notes if note != NOT_ASSESSED],
        "not_assessed": NOT_ASSESSED,
    }
