"""Reads several run directories for a comparison."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, join_messages
from trafficopt.results.record_files import read_result, read_validation
from trafficopt.results.records import ComparisonRecord, PlanStatus, ResultRecord, ValidationRecord

NOT_CHECKED = Message("not checked")
_SUMMARY_TEXTS: dict[PlanStatus, str] = {
    "recommended": Message("a recommended plan"),
    "screened": Message("a screened plan, with no microscopic confirmation"),
}
_OUTCOME_NAMES = {
    "harms": Message("harms"),
    "failed": Message("failed"),
    "neutral": Message("neutral"),
    "holds": Message("holds"),
}


@dataclass(frozen=True)
class CheckSummary:
    """One check of a run's plan, in addition to its confirmation in the first period."""

    kind: str  # "micro", "other_peak" or "validation"
    name: str
    outcome: str
    description: str
    comparison: ComparisonRecord


@dataclass(frozen=True)
class StoredRun:
    """A finished run. `result` and `validation` have the keys of result.json and validation.json as attributes."""

    name: str
    run_directory: Path
    result: ResultRecord
    validation: ValidationRecord | None
    error: str = ""  # of the validation; `result` remains valid

    @property
    def finding(self) -> str:
        """One of "recommended", "screened", "not recommended" and "no change"."""
        if self.result.status in ("recommended", "screened"):
            return Message("recommended") if self.result.recommended else Message("screened")
        return Message("not recommended") if self.result.edits else Message("no change")

    @property
    def cost_eur(self) -> int | None:
        """The plan's estimated cost, or None if the record lacks that of an edit."""
        costs_eur = self.result.rules.costs_eur
        return sum(costs_eur) if len(costs_eur) == len(self.result.edits) else None

    @property
    def micro_outcome(self) -> str:
        if (micro := self.result.micro) is None:
            return NOT_CHECKED
        return (
            Message("confirmed") if micro.confirmed else Message("outdated") if micro.is_outdated else Message("failed")
        )

    @property
    def other_peak_outcome(self) -> str:
        if (peak := self.result.other_peak) is None:
            return NOT_CHECKED
        return _OUTCOME_NAMES[
            "holds" if peak.significant else "harms" if peak.judged_time and peak.judged_time.is_harmful else "neutral"
        ]

    @property
    def validation_outcome(self) -> str:
        """The number of scenarios with each outcome, the worst first."""
        if not (self.validation and self.validation.scenarios):
            return Message("failed") if self.error else NOT_CHECKED
        counts = Counter[str](scenario.outcome for scenario in self.validation.scenarios)
        text = join_messages(
            Message("{outcome} in {count}", outcome=name, count=counts[name])
            for name in _OUTCOME_NAMES.values()
            if counts[name]
        )
        return Message("{outcomes} (mesoscopic screening)", outcomes=text) if self.validation.screening_only else text

    @property
    def checks(self) -> list[CheckSummary]:
        checks, restore_message = [], self.result.restore_message
        if micro := self.result.micro:
            name = (
                Message("Microscopic, whole network") if micro.covers_whole_network else Message("Microscopic, subarea")
            )
            checks.append(CheckSummary("micro", name, self.micro_outcome, restore_message(micro.verdict), micro))
        if peak := self.result.other_peak:
            checks.append(CheckSummary("other_peak", restore_message(peak.period), self.other_peak_outcome, "", peak))
        if validation := self.validation:
            for scenario in validation.scenarios:
                title, description = map(validation.restore_message, (scenario.name, scenario.description))
                checks.append(
                    CheckSummary("validation", title, _OUTCOME_NAMES[scenario.outcome], description, scenario)
                )
        return checks


@dataclass(frozen=True)
class UnreadableRun:
    """A directory that has no readable result."""

    name: str
    run_directory: Path
    error: str


@dataclass(frozen=True)
class RunSet:
    """Runs in the order of the input: runs on different networks or demand cannot be ranked."""

    runs: tuple[StoredRun, ...]
    unread: tuple[UnreadableRun, ...]
    files: tuple[Path, ...] = ()  # the comparison as HTML, CSV and XLSX, if it was written

    @property
    def runs_with_errors(self) -> list[StoredRun | UnreadableRun]:
        return [*self.unread, *(run for run in self.runs if run.error)]

    @property
    def summary(self) -> str:
        counts = Counter(run.result.status for run in self.runs)
        total = Message("{count:,} run", "{count:,} runs", count=len(self.runs))
        sentences = (
            Message(
                "{count:,} of {total} has {plan}.",
                "{count:,} of {total} have {plan}.",
                count=counts[status],
                total=total,
                plan=_SUMMARY_TEXTS[status],
            )
            for status in [status for status in _SUMMARY_TEXTS if counts[status]] or list(_SUMMARY_TEXTS)[:1]
        )
        return join_messages(sentences, " ")

    @property
    def calibration_warning(self) -> str:
        """Empty if every model is calibrated."""
        count = sum(not run.result.calibrated for run in self.runs)
        return (
            Message(
                "Uncalibrated models ({count:,} of {total:,} here) are meant for screening.",
                count=count,
                total=len(self.runs),
            )
            if count
            else ""
        )


def read_runs(run_directories: Iterable[Path], failures: Mapping[Path, str]) -> RunSet:
    """Read each distinct directory once. `failures` maps a directory to the reason why its run did not finish."""
    by_real_path: dict[str, Path] = {}
    for run_directory in run_directories:
        by_real_path.setdefault(os.path.realpath(run_directory), run_directory)
    runs, unreadable_runs = [], []
    for name, run_directory in _assign_unique_names(list(by_real_path.values())).items():
        failure = failures.get(run_directory, "")
        try:
            runs.append(_read_run(name, run_directory, failure))
        except InputError as error:
            unreadable_runs.append(UnreadableRun(name, run_directory, failure or str(error)))
        except OSError as error:
            message = f"{run_directory} cannot be read: {error.strerror}."
            unreadable_runs.append(UnreadableRun(name, run_directory, message))
    return RunSet(tuple(runs), tuple(unreadable_runs))


def _read_run(name: str, run_directory: Path, failure: str) -> StoredRun:
    result = read_result(run_directory)
    try:
        return StoredRun(name, run_directory, result, read_validation(run_directory), failure)
    except InputError as error:
        return StoredRun(name, run_directory, result, None, str(error))


def _assign_unique_names(paths: list[Path]) -> dict[str, Path]:
    """Return the distinct `paths` by name. A name is the fewest trailing components that distinguish them all."""
    depth = 1
    while len(names := {Path(*path.absolute().parts[-depth:]).as_posix(): path for path in paths}) < len(paths):
        depth += 1
    return names
