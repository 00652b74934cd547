"""The commands' output. Street names are printed as plain text, never as markup or terminal control codes."""

import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from trafficopt.core.errors import Interrupted
from trafficopt.core.progress import ProgressUpdate

if TYPE_CHECKING:
    from trafficopt.results.appraisal import Appraisal
    from trafficopt.results.given import GivenWorks
    from trafficopt.results.statistics import Change
    from trafficopt.rules import Check
    from trafficopt.study.result import Result

_KPI_LABELS = {
    "travel_time_h": "Travel time (h)",
    "delay_h": "Delay (h)",
    "fuel_l": "Fuel (l)",
    "co2_kg": "CO2 (kg)",
    "person_time_h": "Person time (h)",
    "nox_kg": "NOx (kg)",
    "pm_kg": "PM (kg)",
}
_LOG_INTERVAL_S = 30


@contextmanager
def show_progress() -> Iterator[Callable[[ProgressUpdate], None]]:
    """Yield an `on_progress` callback. It writes to standard error: a bar on a terminal, otherwise periodic lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[eta]}")
    is_terminal = sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_terminal) as bar:
        task = bar.add_task("Loading", total=1.0, eta="")
        last_stage, last_time = "", 0.0

        def show_update(update: ProgressUpdate) -> None:
            nonlocal last_stage, last_time
            eta = "" if update.left_s is None else f"about {_format_duration(update.left_s)} left"
            bar.update(task, description=update.stage, completed=update.done, eta=eta)
            if not is_terminal and (update.stage != last_stage or time.monotonic() - last_time > _LOG_INTERVAL_S):
                last_stage, last_time = update.stage, time.monotonic()
                print(f"[{update.done:4.0%}] {update.stage}{f', {eta}' * bool(eta)}", file=sys.stderr, flush=True)

        yield show_update


@contextmanager
def report_interruption() -> Iterator[None]:
    """On `Interrupted`, print the best plan so far and the command that resumes the run."""
    try:
        yield
    except Interrupted as interruption:
        print_lines(
            "Interrupted. The best plan so far, which is not confirmed:"
            if interruption.edits
            else "Interrupted before any edit was accepted.",
            *(f"{edit_number:3}. {edit.sentence}" for edit_number, edit in enumerate(interruption.edits, 1)),
        )
        if run_directory := interruption.folder:
            print_lines(
                f"Plan: {run_directory / 'plan.json'}",
                f"To resume: trafficopt optimize --resume --out {shlex.quote(str(run_directory))}",
            )
        raise


def print_result(result: Result) -> None:
    """Print the edits, the KPI table, the status and the notes of a run."""
    from trafficopt.report.checks import select_headline
    from trafficopt.results.result import NOT_ASSESSED

    comparison, model = select_headline(result)
    print_lines(f"\n{result.network.name}, {result.period}: {result.trip_count:,} trips", "")
    if result.given:
        _print_given(result.given)
    print_lines(result.verdict, "")
    for edit_number, (edit, site_checks) in enumerate(zip(result.edits, result.rule_check.site_checks, strict=True), 1):
        print_lines(
            f"{edit_number:3}. {edit.sentence}" + ("" if edit.length_m is None else f" ({edit.length_m:,.0f} m)"),
            *(f"       Check on site: {site_check}" for site_check in site_checks),
        )
    print_lines(*(f"     Dropped after a failed confirmation: {edit.sentence}" for edit in result.dropped_edits))
    print_lines("", f"{model.capitalize():16}{'Before':>12}{'After':>12}{'Change':>10}   95% interval")
    for name, kpi in comparison.kpis.items():
        totals = "".join(f"{total:12,.{3 if name in ('nox_kg', 'pm_kg') else 1}f}" for total in (kpi.before, kpi.after))
        print_lines(f"{_KPI_LABELS[name]:16}{totals}{kpi.change_pct:+9.2f}%   {format_interval(kpi.ci95_pct)}")
    for label, (before, after) in (
        ("Speed (km/h)", comparison.speed_kph),
        ("Teleports", comparison.teleports),
        ("Unfinished", comparison.unfinished),
    ):
        print_lines(f"{label:16}{before:12,.1f}{after:12,.1f}")
    print_lines("", f"Status: {result.status.replace('_', ' ')}.", *filter(None, [result.micro_verdict]))
    if result.objective and result.edits:
        weights = ", ".join(f"{name} {weight:.0%}" for name, weight in result.objective.weights.items())
        print_lines(f"Objective ({weights}): {result.objective.change_pct:+.2f}%.")
    if result.appraisal:
        _print_appraisal(result.appraisal)
    if result.other_peak and result.edits:
        print_lines(f"In the {result.other_peak.period}: {format_change(result.other_peak.comparison.travel_time)}.")
    if effects := result.effects:
        print_lines(
            f"{effects.quicker_pct:.1f}% of the trips gain over a minute and {effects.slower_pct:.1f}% lose as much "
            f"(by sampling error alone: {effects.chance_pct:.1f}%)."
        )
        if before_km := effects.residential_km[0]:
            print_lines(f"Traffic on residential streets: {effects.residential_km[1] / before_km - 1:+.1%}.")
    if result.edits and result.bus_lines:
        line = max(result.bus_lines, key=lambda line: line.journey_time_s.change_pct)
        print_lines(f"The bus line with the worst change is {line.name}: {format_change(line.journey_time_s)}.")
    if model != result.model:
        print_lines(f"In the mesoscopic screening: {format_change(result.comparison.travel_time)}.")
    if result.retimed_signals:
        print_lines(f"Signals retimed: {'; '.join(result.retimed_signals)}.")
    _print_unchecked_rules(result.rule_check)
    print_lines(*result.notes, NOT_ASSESSED, *filter(None, [result.network.credit]))
    if result.folder:
        print_lines("", f"Report: {result.folder / 'report.html'}")


def _print_given(given: GivenWorks) -> None:
    for edit, site_checks in zip(given.edits, given.rule_check.site_checks, strict=True):
        print_lines(f"Given: {edit.sentence}", *(f"       {site_check}" for site_check in site_checks))
    print_lines(*(f"       {violation.message}" for violation in given.rule_check.violations))
    travel_time, name = given.comparison.judged_time, "person" if given.comparison.counts_persons else "travel"
    print_lines(
        f"The given edits change {name} time by {travel_time.after - travel_time.before:+,.1f} h in {given.model} "
        f"SUMO: {format_change(travel_time)}."
    )
    if given.recovered_pct:
        print_lines(f"The plan recovers {given.recovered_pct:.0f}% of that loss.")
        if given.net_recovered_pct is not None:
            print_lines(f"Apart from what it would gain without them, it recovers {given.net_recovered_pct:.0f}%.")
    print_lines("What follows is measured against the network with the given edits.", "")


def _print_appraisal(appraisal: Appraisal) -> None:
    payback = "" if appraisal.payback_years is None else f" Payback: {appraisal.payback_years:,.2f} years."
    print_lines(
        f"Yearly value: EUR {appraisal.total_eur:+,.0f} (time {appraisal.time_eur:+,.0f}, fuel "
        f"{appraisal.fuel_eur:+,.0f}, CO2 {appraisal.co2_eur:+,.0f}). Cost: EUR {appraisal.cost_eur:,}.{payback}"
    )


def format_interval(interval_pct: tuple[float, float]) -> str:
    return f"{interval_pct[0]:+.2f}% to {interval_pct[1]:+.2f}%"


def format_change(change: Change) -> str:
    return f"{change.change_pct:+.2f}% ({format_interval(change.ci95_pct)})"


def print_check(check: Check) -> None:
    """Print the violations, the site checks and the unchecked rules of a plan."""
    for violation in check.violations:
        subject = "Plan" if violation.edit is None else f"Edit {violation.edit + 1}"
        print_lines(
            f"{subject}: {violation.message}", f"    {violation.rule} ({violation.level}): {violation.citation}"
        )
    if not check.violations:
        print_lines(f"The plan violates none of the {len(check.checked)} rules that were checked.")
    for edit_number, site_checks in enumerate(check.site_checks, 1):
        print_lines(*(f"Edit {edit_number}, check on site: {site_check}" for site_check in site_checks))
    _print_unchecked_rules(check)


def _print_unchecked_rules(check: Check) -> None:
    if check.not_checked:
        print_lines(f"Rules not checked, for lack of data: {', '.join(entry.rule for entry in check.not_checked)}.")
    if check.disabled:
        print_lines(f"Rules switched off by the rules file: {', '.join(check.disabled)}.")


def print_lines(*lines: str, file: TextIO | None = None) -> None:
    """Print each line, with control characters replaced by spaces. A path that is not UTF-8 gets question marks."""
    for line in lines:
        print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", line).encode(errors="replace").decode(), file=file)


def _format_duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{max(round(seconds / 5) * 5, 5)} s"
