"""Inserts the results of `validate` into an existing report."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from trafficopt.core.messages import Message, join_messages, use_language
from trafficopt.files.atomic import write_atomically
from trafficopt.report.page import read_page_language, render_page
from trafficopt.report.scales import compute_interval_ticks
from trafficopt.report.status import NOT_VALIDATED, STATUS_BY_OUTCOME, CheckStatus
from trafficopt.results.record_files import read_validation
from trafficopt.results.records import HARM_THRESHOLD_PCT, ValidationRecord

# User text cannot forge these comment markers, as the page escapes each "<" in it.
_STATUS_PATTERN, _SECTION_PATTERN = (
    re.compile(rb"(?<=<!--%b-->).*?(?=<!--/%b-->)" % (name, name), re.DOTALL)
    for name in (b"validation-status", b"validation-section")
)


def update_validation_section(run_directory: Path, language: str | None = None) -> bool:
    """Show the run's validation.json in its report.html, replacing any earlier one. Returns whether it did.

    The default `language` is that of the report.
    Nothing changes if either file is missing, or the report is from a release without the markers. Raises `InputError`
    if validation.json is corrupt.
    """
    page = path.read_bytes() if (path := run_directory / "report.html").is_file() else b""
    if not _SECTION_PATTERN.search(page) or (validation := read_validation(run_directory)) is None:
        return False
    with use_language(language or read_page_language(page)):
        status_html, section_html = _render_validation(validation, has_plan=bool(_STATUS_PATTERN.search(page)))
    page = _STATUS_PATTERN.sub(lambda _: status_html.encode(errors="replace"), page)
    write_atomically(path, _SECTION_PATTERN.sub(lambda _: section_html.encode(errors="replace"), page))
    return True


def _render_validation(validation: ValidationRecord, *, has_plan: bool) -> tuple[str, str]:
    """Return the HTML of the status and of the section. A report without a plan lists no checks."""
    status = _summarize_validation(validation)
    if validation.screening_only and validation.scenarios:
        severity = "quiet" if status.severity == "good" else status.severity
        status = replace(
            status, severity=severity, detail=Message("{detail}; mesoscopic screening only", detail=status.detail)
        )
    # A gridlocked scenario has a note, and an interval so wide that it would compress the others.
    intervals = [
        (scenario.note, scenario.kpis.travel_time_h.ci95_pct) for scenario in validation.scenarios if scenario.kpis
    ]
    status_html = render_page("run/status.html", status=status)
    section_html = render_page(
        "run/validation.html",
        validation=validation,
        status=status,
        has_plan=has_plan,
        status_by_outcome=STATUS_BY_OUTCOME,
        ticks=compute_interval_ticks(
            [interval for note, interval in intervals if not note] or [interval for _, interval in intervals]
        ),
    )
    return status_html, section_html


def _summarize_validation(validation: ValidationRecord) -> CheckStatus:
    """Harm in any scenario is a failure, and only a gain in all of them is a pass."""
    if not (scenarios := validation.scenarios):
        return NOT_VALIDATED
    counts, total = Counter(scenario.outcome for scenario in scenarios), len(scenarios)
    if counts["harms"]:
        names = join_messages(
            validation.restore_message(scenario.name) for scenario in scenarios if scenario.outcome == "harms"
        )
        return CheckStatus("bad", Message("Harms in {count} of {total}", count=counts["harms"], total=total), names)
    if counts["failed"] == total:
        return CheckStatus("open", Message("Not evaluated"), Message("No scenario could be run"))
    inconclusive_names = [
        validation.restore_message(scenario.name)
        for scenario in scenarios
        if scenario.judged_time and scenario.judged_time.ci95_pct[1] >= HARM_THRESHOLD_PCT
    ]
    detail = (
        Message("Harm not ruled out in {names}", names=join_messages(inconclusive_names))
        if inconclusive_names
        else Message("No harm shown")
    )
    if counts["failed"]:
        detail = Message("{detail}; {count} not evaluated", detail=detail, count=counts["failed"])
    return CheckStatus(
        "good" if counts["holds"] == total else "quiet",
        Message("Holds in {count} of {total}", count=counts["holds"], total=total),
        detail,
    )
