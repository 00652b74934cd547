"""Runs a batch file, and resumes an interrupted one."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import trafficopt
from trafficopt.core.errors import OUT_OF_MEMORY_MESSAGE, InputError, TrafficoptError
from trafficopt.core.messages import check_language
from trafficopt.core.progress import ProgressUpdate
from trafficopt.report.comparison import compare_runs
from trafficopt.report.withdrawal import read_finished_run
from trafficopt.results.record_files import read_result
from trafficopt.results.run_directory import SETUP_FILE, get_recorded_date, is_finished, read_setup
from trafficopt.results.run_set import RunSet, read_runs
from trafficopt.study.batch.batch_directory import BatchDirectory, find_unused_path, open_batch_directory
from trafficopt.study.batch.batch_file import BatchJob, read_batch_file
from trafficopt.study.batch.batch_inputs import compute_fingerprint
from trafficopt.traffic.worker_pool import count_available_cores


@dataclass(frozen=True)
class BatchResult:
    """The result of `run_batch`."""

    batch_directory: Path
    comparison: RunSet | None  # None if no run has a result
    failures: dict[str, str]  # error messages by run name


def run_batch(
    file: str | Path,
    *,
    out: str | Path | None = None,
    ray: str | None = None,
    language: str = "en",
    on_progress: Callable[[ProgressUpdate], None] | None = None,
    on_note: Callable[[str], None] = lambda line: None,
) -> BatchResult:
    """Execute the runs that have not finished with their current options, and compare all runs. Nothing is deleted.

    Args:
        file: The batch file, in TOML.
        out: The batch directory. The default is runs/NAME beside NAME.toml.
        ray: The address of a Ray cluster. It overrides `ray` in the file.
        language: "en" or "it", for the comparison and the reports of the runs that this call executes.
        on_progress: Called with the progress of the current run.
        on_note: Called with a line of text when a run starts, finishes, fails or is archived.

    Returns:
        The comparison, and the `failures` by run name. A failed run does not stop the others.

    Raises:
        InputError: Before any run starts, if `file` is invalid, or `out` is locked or holds other files.
    """
    check_language(language)
    file = Path(file)
    jobs = [replace(job, options=job.options | {"ray": ray}) if ray else job for job in read_batch_file(file)]
    with open_batch_directory(file.parent / "runs" / file.stem if out is None else Path(out)) as directory:
        runner = _BatchRunner(directory, len(jobs), language, on_progress, on_note)
        if all("ray" in job.options for job in jobs):  # a run then needs about one local core, so they run concurrently
            with ThreadPoolExecutor(count_available_cores()) as executor:
                try:
                    list(executor.map(runner.attempt_job, count(1), jobs))
                finally:
                    runner.cancel_event.set()
        else:
            for run_number, job in enumerate(jobs, 1):
                runner.attempt_job(run_number, job)
        run_directories = [directory.get_run_directory(job.name) for job in jobs if job.name not in runner.unverified]
        comparison, errors = None, {directory.get_run_directory(name): error for name, error in runner.failures.items()}
        if read_runs(run_directories, errors).runs:
            comparison = compare_runs(
                run_directories, out=find_unused_path(directory.path, "comparison"), language=language, failures=errors
            )
    return BatchResult(directory.path, comparison, runner.failures)


@dataclass
class _BatchRunner:
    directory: BatchDirectory
    job_count: int
    language: str
    on_progress: Callable[[ProgressUpdate], None] | None
    on_note: Callable[[str], None]
    cancel_event: threading.Event = field(default_factory=threading.Event)
    failures: dict[str, str] = field(default_factory=dict)
    unverified: set[str] = field(default_factory=set)  # the names of runs whose result may be from other options
    cached_scenario: tuple[dict[str, Any], trafficopt.Scenario] | None = None  # the last one, with its fingerprint

    def attempt_job(self, run_number: int, job: BatchJob) -> None:
        """Complete `job`, or record its error in `failures`."""
        self.on_note(f"Run {run_number} of {self.job_count}: {job.name}")
        try:
            self._complete_job(job, self.directory.get_run_directory(job.name))
        except Exception as error:  # no error in one run may stop the other runs
            if self.cancel_event.is_set():  # Ctrl-C is not a failure of the run
                return
            self.failures[job.name] = _format_failure(error)
            self.on_note(f"  {job.name} failed: {self.failures[job.name]}")
        self.directory.update_run_record(job.name, error=self.failures.get(job.name))

    def _report_progress(self, update: ProgressUpdate) -> None:
        if self.cancel_event.is_set():
            raise CancelledError
        if self.on_progress:
            self.on_progress(update)

    def _complete_job(self, job: BatchJob, run_directory: Path) -> None:
        if (run_directory / "result.json").exists():
            self.unverified.add(job.name)
        recorded_options = self.directory.read_run_record(job.name).options
        scenario_fingerprint = compute_fingerprint(job.scenario_options)
        options = scenario_fingerprint | compute_fingerprint(job.study_options)
        if run_directory.is_dir() and any(run_directory.iterdir()):
            self._archive_run(run_directory, _explain_outdated_run(run_directory, recorded_options, options))
        self.unverified.discard(job.name)
        if is_finished(run_directory):
            self.on_note("  Finished earlier.")
        else:
            # A resumed run keeps the options that it was recorded with.
            if recorded_options is None or not (run_directory / SETUP_FILE).exists():
                recorded_options = {"micro": True} | options
            self.directory.update_run_record(job.name, options=recorded_options, validated=None)
            job = replace(job, options=job.options | {"micro": recorded_options.get("micro", False)})
            self._run_study(job, scenario_fingerprint, run_directory)
        try:
            if read_finished_run(run_directory).edits and job.options.get("validate"):
                self._validate_run(job, run_directory)
        finally:  # after the validation, which can withdraw the plan
            self.on_note(f"  {job.name}: {read_result(run_directory).verdict}")

    def _archive_run(self, run_directory: Path, reason: str) -> None:
        """Move `run_directory` to the archive, unless `reason` is empty."""
        if reason:
            archived_path = self.directory.archive_output(run_directory, run_directory.name)
            self.on_note(f"  {reason}. The earlier directory is now {archived_path}.")

    def _run_study(self, job: BatchJob, scenario_fingerprint: dict[str, Any], run_directory: Path) -> None:
        recorded_date: dict[str, Any] = get_recorded_date(run_directory)
        cache_key, cache_entry = recorded_date | scenario_fingerprint, self.cached_scenario
        if cache_entry is None or cache_entry[0] != cache_key:
            self.cached_scenario = cache_entry = None  # at most one scenario is in memory
            self.cached_scenario = cache_entry = (
                cache_key,
                trafficopt.load_scenario(**recorded_date | job.scenario_options),
            )
        scenario = cache_entry[1]
        self._archive_run(run_directory, _explain_unresumable_run(run_directory, scenario))
        options = job.study_options | job.select_options("workers", "ray")
        options.update(out=run_directory, resume=True, language=self.language, on_progress=self._report_progress)
        if plan := options.pop("plan", None):
            trafficopt.evaluate(plan, scenario, **options)
        else:
            trafficopt.optimize(scenario, **options)

    def _validate_run(self, job: BatchJob, run_directory: Path) -> None:
        fingerprint = compute_fingerprint(job.select_options("validate"))["validate"]
        if (path := run_directory / "validation.json").exists():
            if self.directory.read_run_record(job.name).validated == fingerprint:
                return
            archived_path = self.directory.archive_output(path, f"{job.name}-validation")
            self.on_note(f"  The scenarios changed. The earlier validation is now {archived_path}.")
        self.directory.update_run_record(job.name, validated=fingerprint)
        trafficopt.validate(
            run_directory,
            scenarios=job.options["validate"] if isinstance(job.options["validate"], Path) else None,
            on_progress=self._report_progress,
            **job.select_options("workers", "ray"),
        )


def _format_failure(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY_MESSAGE
    return str(error) if isinstance(error, TrafficoptError) else f"{type(error).__name__}: {error}"


def _explain_outdated_run(run_directory: Path, recorded_options: dict[str, Any] | None, options: dict[str, Any]) -> str:
    """Return why `run_directory` does not hold a run with `options`, or an empty string if it does."""
    if recorded_options is None:
        return "Its options were not recorded"
    # A record without `micro` was written when the default was false. Its run remains valid, as a screened one.
    previous, current = {"micro": False} | recorded_options, {"micro": "micro" in recorded_options} | options
    if changed_keys := [key for key in previous | current if previous.get(key) != current.get(key)]:
        return f"Changed since it ran: {', '.join(changed_keys)}"
    return "" if any((run_directory / name).exists() for name in ("result.json", SETUP_FILE)) else "It had not finished"


def _explain_unresumable_run(run_directory: Path, scenario: trafficopt.Scenario) -> str:
    """Return why a run with unchanged options cannot be resumed, such as a new download, or an empty string."""
    try:
        if (setup := read_setup(run_directory)) is None:
            return ""
    except InputError as error:
        return str(error).rstrip(".")
    digests = scenario.build_setup({})["digests"]
    changed_inputs = [name for name, digest in digests.items() if setup["digests"].get(name) != digest]
    return f"Changed since it began: {', '.join(changed_inputs)}" if changed_inputs else ""
