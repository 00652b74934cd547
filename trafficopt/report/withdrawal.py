"""Updates the files of a finished run after a validation has found harm."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from markupsafe import escape

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, translate, use_language
from trafficopt.files.atomic import write_atomically
from trafficopt.report.page import read_page_language, render_page
from trafficopt.report.status import HEADINGS_BY_STATUS, CheckStatus
from trafficopt.results.record_files import read_json, read_record, read_result, write_record
from trafficopt.results.records import ResultRecord
from trafficopt.results.run_directory import lock_run_directory
from trafficopt.sumo_tools.programs import create_working_directory

# These match the reports of every release. User text cannot match, as the page escapes each "<" in it.
_HEADER_PATTERN = re.compile(r'<header class="\w*">(.*?<h1>).*?(?=</h1>)', re.DOTALL)
_HEADING_PATTERNS = {
    "plan": re.compile(r'(<div class="summary">\s*<div>\s*<h2>)[^<]*'),
    "kpis": re.compile(r'(<div class="gains">\s*<h2>)[^<]*'),
    "edits": re.compile(r'(<section id="edits">\s*<h2>)[^<]*'),
}
_MICRO_STATUS_PATTERN = re.compile(
    r'(<a href="#micro">Microscopic</a></dt><dd>|<h2>The microscopic check ).*?(?=</dd>|</h2>)'
)
_MICRO_VERDICT_PATTERN = re.compile(r'(<section id="micro">\s*<h2>.*?</h2>\s*<p class=")\w*">[^<]*')
_SUMMARY_TABLE_PATTERN = re.compile(r'<div class="gains">.*?</table>', re.DOTALL)
_GAIN_CELL_PATTERN = re.compile(r'(<td class="(?:plot )?)good"')
_PAYBACK_LINK_PATTERN = re.compile(r'<a href="#appraisal">[^<]*</a>')
_WITHDRAWN_PROPERTIES = {"recommended": False, "status": "rejected"}
_LOCK_TIMEOUT_S = 60


def record_withdrawal(run_directory: Path, harmed_scenarios: Sequence[str] = ()) -> ResultRecord:
    """Write the withdrawal of the run's plan, if there is one, to every file that states its status.

    The plan is withdrawn if it was earlier, if a stored validation shows harm, or if `harmed_scenarios` names any.
    The caller holds the directory's lock. The atomic write of result.json commits the withdrawal; the other files
    follow from it, so another call completes an interrupted one. Returns the updated result.
    """
    result = read_result(run_directory).withdraw_plan(harmed_scenarios)
    if result.withdrawn:
        if read_record(path := run_directory / "result.json", ResultRecord) != result:
            write_record(path, result)
        update_exports(run_directory, result)
    return result


def update_exports(output_directory: Path, withdrawn_result: ResultRecord) -> None:
    """Write the withdrawal to the report and the GIS layers in `output_directory`."""
    update_report_status(output_directory, withdrawn_result)
    _update_geojson(output_directory / "edits.geojson")
    _update_geopackage(output_directory / "layers.gpkg")


def find_withdrawn_result(run_directory: Path | None) -> ResultRecord | None:
    """Return the result in `run_directory` if it can be read and its plan is withdrawn."""
    with suppress(InputError):
        if run_directory and (result := read_result(run_directory)).withdrawn:
            return result
    return None


def read_finished_run(run_directory: Path) -> ResultRecord:
    """Read a run's result, and complete a withdrawal that was interrupted or that an earlier release did not write."""
    result = read_result(run_directory)
    if result.withdrawn and os.access(run_directory, os.W_OK):
        with lock_run_directory(run_directory, timeout_s=_LOCK_TIMEOUT_S):
            return record_withdrawal(run_directory)
    return result


def update_report_status(run_directory: Path, result: ResultRecord) -> None:
    """Rewrite report.html, if it exists and its headline differs from that of `result`."""
    if (path := run_directory / "report.html").is_file():
        page = path.read_bytes()
        if (updated_page := rewrite_report_status(page, result)) != page:
            write_atomically(path, updated_page)


def rewrite_report_status(page: bytes, result: ResultRecord) -> bytes:
    """Return the report `page` with the current verdict and headings, if `result` has lost its recommendation."""
    if not (result.withdrawn or result.is_legacy_screened):
        return page
    with use_language(read_page_language(page)):
        return _rewrite_status(page, result)


def _rewrite_status(page: bytes, result: ResultRecord) -> bytes:
    html, headings = page.decode(errors="surrogateescape"), HEADINGS_BY_STATUS[result.status]
    verdict = str(escape(translate(result.verdict).encode(errors="replace").decode()))
    html = _HEADER_PATTERN.sub(
        lambda match: f'<header class="{headings["header_class"]}">{match[1]}{verdict}', html, count=1
    )
    for name, pattern in _HEADING_PATTERNS.items():
        html = pattern.sub(rf"\g<1>{escape(translate(headings[name]))}", html, count=1)
    html = _SUMMARY_TABLE_PATTERN.sub(lambda match: _GAIN_CELL_PATTERN.sub(r'\1"', match[0]), html, count=1)
    html = _PAYBACK_LINK_PATTERN.sub("", html).replace('<p class="warning unconfirmed" hidden>', '<p class="warning">')
    if (micro := result.micro) and micro.is_outdated:
        status_html = render_page("run/status.html", status=CheckStatus("open", Message("Outdated"))).strip()
        html = _MICRO_STATUS_PATTERN.sub(lambda match: match[1] + status_html, html)
        html = _MICRO_VERDICT_PATTERN.sub(lambda match: f'{match[1]}warning">{escape(translate(micro.verdict))}', html)
    return html.encode(errors="surrogateescape")


def _update_geojson(path: Path) -> None:
    with suppress(InputError, KeyError, TypeError):  # a missing or corrupt layer states no recommendation
        layer = read_json(path)
        properties = [feature["properties"] for feature in layer["features"]]
        if any(values != values | _WITHDRAWN_PROPERTIES for values in properties):
            for values in properties:
                values.update(_WITHDRAWN_PROPERTIES)
            write_atomically(path, (json.dumps(layer) + "\n").encode())


def _update_geopackage(path: Path) -> None:
    import pyogrio  # takes a second to import, and few calls need it
    from pyogrio.errors import DataLayerError, DataSourceError

    # SQLite cannot lock files on some network drives, so a local copy is modified.
    with suppress(FileNotFoundError, DataSourceError, DataLayerError), create_working_directory() as working_directory:
        local_path = shutil.copyfile(path, working_directory / path.name)
        edits = pyogrio.read_dataframe(local_path, layer="edits")
        if not edits.equals(updated_edits := edits.assign(**_WITHDRAWN_PROPERTIES)):
            metadata = pyogrio.read_info(local_path, layer="edits")["layer_metadata"]
            pyogrio.write_dataframe(updated_edits, local_path, "edits", layer_metadata=metadata)
            write_atomically(path, local_path.read_bytes())
