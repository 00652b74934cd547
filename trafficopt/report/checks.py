"""Summarises the checks of a result, and the calibration status of its model."""

import re
from dataclasses import replace

from trafficopt.core.messages import Message, capitalize_first, join_messages
from trafficopt.report.formatting import format_change_pct, format_interval
from trafficopt.report.status import NOT_VALIDATED, STATUS_BY_OUTCOME, CheckStatus
from trafficopt.results.micro_check import MicroCheck
from trafficopt.results.records import MODEL_NAMES
from trafficopt.results.result import PlanResult
from trafficopt.results.statistics import Comparison

_SCREENING_NOTE = Message("It is meant for screening.")
_CALIBRATION_NOTE_PATTERN = re.compile(f"{re.escape(_SCREENING_NOTE)}|calibration was not checked")


def summarize_checks(result: PlanResult) -> dict[str, CheckStatus]:
    """Return the status of each check. `update_validation_section` replaces that of "scenarios" later."""
    first_period = _summarize_period(result.comparison, result.model)
    return {
        "first_period": replace(first_period, label=Message("Significant gain"))
        if first_period.severity == "good"
        else first_period,
        "other_peak": _summarize_period(result.other_peak.comparison, "mesoscopic")
        if result.other_peak
        else CheckStatus("open", Message("Not checked"), Message("The run has one period")),
        "micro": _summarize_micro_check(result.micro),
        "scenarios": NOT_VALIDATED,
    }


def split_calibration_warning(result: PlanResult) -> tuple[str, list[str]]:
    """Return the warning about an uncalibrated model (empty for a calibrated one), and the other notes."""
    if result.calibrated:
        return "", list(result.notes)
    calibration_note = next(filter(_CALIBRATION_NOTE_PATTERN.search, result.notes), "")
    warning = calibration_note or Message("The model is not calibrated against traffic counts.")
    other_notes = [note for note in result.notes if note != calibration_note]
    return warning if _SCREENING_NOTE in warning else join_messages([warning, _SCREENING_NOTE], " "), other_notes


def select_headline(result: PlanResult) -> tuple[Comparison, str]:
    """Return the comparison that the verdict is based on, and its model: "microscopic" or "mesoscopic"."""
    if result.micro and result.comparison.significant and not result.micro.gridlock_reason:
        return result.micro.comparison, "microscopic"
    return result.comparison, result.model


def _summarize_period(comparison: Comparison, model: str) -> CheckStatus:
    outcome = "harms" if comparison.is_harmful else "holds" if comparison.significant else "neutral"
    return replace(
        STATUS_BY_OUTCOME[outcome], detail=join_messages([_format_travel_time(comparison), MODEL_NAMES[model]])
    )


def _summarize_micro_check(micro: MicroCheck | None) -> CheckStatus:
    if micro is None:
        return CheckStatus("open", Message("Not confirmed"), Message("The check was not run"))
    if reason := micro.failure_reason:
        return CheckStatus("bad", Message("Failed"), capitalize_first(reason))
    return CheckStatus("good", Message("Confirmed"), _format_travel_time(micro.comparison))


def _format_travel_time(comparison: Comparison) -> str:
    time = comparison.judged_time
    change = f"{format_change_pct(time.change_pct)} ({format_interval(time.ci95_pct)})"
    return Message("person time {change}", change=change) if comparison.counts_persons else change
