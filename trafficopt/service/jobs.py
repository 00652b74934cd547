"""The job queue. Jobs run one at a time in order of submission, and an interrupted job is restarted."""

import logging
import secrets
import shutil
import sqlite3
import threading
from contextlib import suppress
from operator import attrgetter
from typing import Any

from trafficopt.core.errors import InputError
from trafficopt.results.record_files import read_validation
from trafficopt.results.run_directory import is_finished
from trafficopt.service.database import Database, NewJob, StoredJob
from trafficopt.service.errors import RequestError
from trafficopt.service.scenario_workers import build_scenario_task
from trafficopt.service.summaries import read_summary
from trafficopt.service.worker_process import WorkerProcess

MAX_ACTIVE_JOBS, MAX_STORED_JOBS = 50, 1000
_RETRY_INTERVAL_S = 30
_get_job_inputs = attrgetter("scenario", "run", "kind", "request", "corrections")


class JobQueue:
    """A job whose stored state is "running" at startup is the oldest active job, so it resumes first."""

    def __init__(self, database: Database, workers: int | None) -> None:
        self._database, self._sumo_worker_count = database, workers
        self._condition, self._is_closing = threading.Condition(), False
        self._processes: dict[str, WorkerProcess] = {}
        self.progress: dict[str, dict[str, Any]] = {}  # by the id of the running job
        self._thread = threading.Thread(target=self._run_jobs, daemon=True)
        self._thread.start()

    def add_job(self, job: NewJob) -> StoredJob:
        """Queue `job`. If an active job does the same, as after a repeated click, return that one instead."""
        database, job_id = self._database, secrets.token_hex(8)
        with self._condition:
            database.get_job(job.run) if job.run else database.get_scenario(job.scenario)  # 404 if deleted meanwhile
            for active_job in database.list_active_jobs():
                if _get_job_inputs(active_job) == _get_job_inputs(job):
                    return active_job
            if len(database.list_active_jobs()) >= MAX_ACTIVE_JOBS:
                raise RequestError(429, f"The queue is full at {MAX_ACTIVE_JOBS} jobs. Wait for one, or cancel one.")
            if database.count_jobs() >= MAX_STORED_JOBS:
                raise RequestError(429, f"The service stores at most {MAX_STORED_JOBS:,} jobs. Delete some.")
            database.add_job(job_id, job)
            self._condition.notify()
            return database.get_job(job_id)

    def cancel_job(self, job_id: str) -> StoredJob:
        """End an active job. One that has written its results is done, although its process had not reported them."""
        with self._condition:
            job = self._database.get_job(job_id)
            if process := self._processes.get(job_id):
                process.kill()
            summary = self._read_written_summary(job) if job.is_active else None
            self._database.end_job(job_id, "done" if summary else "cancelled", summary=summary)
            return self._database.get_job(job_id)

    def delete_job(self, job_id: str) -> None:
        """Delete a job and its validations."""
        with self._condition:
            scenario_jobs = self._database.list_jobs(self._database.get_job(job_id).scenario)
            self._delete_jobs([job for job in scenario_jobs if job_id in (job.id, job.run)])

    def delete_scenario(self, scenario_id: str) -> None:
        """Delete a scenario's jobs and its database row."""
        with self._condition:
            self._delete_jobs(self._database.list_jobs(scenario_id))
            self._database.delete_scenario(scenario_id)

    def close(self) -> None:
        with self._condition:
            self._is_closing = True
            for process in self._processes.values():
                process.kill()
            self._condition.notify()
        self._thread.join()

    def _read_written_summary(self, job: StoredJob) -> dict[str, Any] | None:
        run_directory, process = self._database.get_run_directory(job), self._processes.get(job.id)
        with suppress(InputError, OSError):
            if job.kind != "validate":
                return read_summary(run_directory) if is_finished(run_directory) else None
            is_new = process and (run_directory / "validation.json").stat().st_mtime >= process.start_time
            if is_new and (validation := read_validation(run_directory)):
                return {"verdict": validation.verdict}
        return None

    def _delete_jobs(self, jobs: list[StoredJob]) -> None:
        if active_numbers := [job.number for job in jobs if job.is_active]:
            raise RequestError(409, f"Job {active_numbers[0]} has not ended. Cancel it first.")
        for job in jobs:
            self._database.delete_job(job.id)
            shutil.rmtree(self._database.get_job_directory(job.id), ignore_errors=True)

    def _run_jobs(self) -> None:
        while not self._is_closing:
            try:
                self._run_next_job()
            except (OSError, sqlite3.Error) as error:  # such as a full disk, which must not terminate the thread
                logging.getLogger(__name__).error("The queue retries in %d s: %s", _RETRY_INTERVAL_S, error)
                with self._condition:
                    self._condition.wait_for(lambda: self._is_closing, _RETRY_INTERVAL_S)

    def _run_next_job(self) -> None:
        database = self._database
        with self._condition:
            self._condition.wait_for(lambda: self._is_closing or database.list_active_jobs())
            if self._is_closing:
                return
            job = database.list_active_jobs()[0]
            task = build_scenario_task(database, job.scenario, self._sumo_worker_count)
            task |= {"kind": job.kind, "request": job.request, "run": str(database.get_run_directory(job))}
            task["corrections"] = job.corrections
            database.start_job(job.id)
            process = self._processes[job.id] = WorkerProcess("job", database.get_job_directory(job.id), task)
        last_message: dict[str, Any] = {}
        for last_message in process.read_messages():
            if "progress" not in last_message:
                break
            self.progress[job.id] = last_message["progress"]
        with self._condition:
            self._processes.pop(job.id).kill()
            self.progress.pop(job.id, None)
            if "summary" in last_message:
                database.end_job(job.id, "done", summary=last_message["summary"])
            elif not (self._is_closing or process.received_sigterm):
                database.end_job(job.id, "failed", last_message.get("error") or process.exit_reason)
