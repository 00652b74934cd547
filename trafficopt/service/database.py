"""The scenarios, plans and jobs, in SQLite. Their files are in directories beside the database."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trafficopt.core.errors import InputError
from trafficopt.service.errors import RequestError

# Migration n upgrades the schema from version n to n + 1. Append migrations; never change a released one.
_MIGRATIONS = (
    """
    CREATE TABLE scenarios (id TEXT PRIMARY KEY, source TEXT NOT NULL, created TEXT NOT NULL);
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        scenario TEXT NOT NULL REFERENCES scenarios ON DELETE CASCADE,
        run TEXT REFERENCES jobs (id) ON DELETE CASCADE,
        kind TEXT NOT NULL,
        request TEXT NOT NULL,
        created TEXT NOT NULL,
        state TEXT NOT NULL DEFAULT 'queued',
        starts INTEGER NOT NULL DEFAULT 0,
        error TEXT,
        summary TEXT
    );
    """,
    """
    ALTER TABLE scenarios ADD corrections TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE jobs ADD corrections TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE jobs ADD name TEXT;
    ALTER TABLE jobs ADD estimate_pct REAL;
    CREATE TABLE plans (
        id TEXT PRIMARY KEY,
        scenario TEXT NOT NULL REFERENCES scenarios ON DELETE CASCADE,
        name TEXT NOT NULL,
        revision INTEGER NOT NULL,
        versions TEXT NOT NULL,
        version_index INTEGER NOT NULL,
        UNIQUE (scenario, name)
    );
    """,
)
_CURRENT_TIME = "strftime('%Y-%m-%dT%H:%M:%S+00:00', 'now')"
_JSON_COLUMNS = ("source", "request", "summary", "corrections", "versions")


@dataclass(frozen=True)
class StoredScenario:
    id: str
    source: dict[str, Any]  # `load_scenario`'s arguments, with base names for files
    created: str
    corrections: list[dict[str, Any]]  # each has the fields of `schemas.Correction`


@dataclass(frozen=True)
class NewJob:
    scenario: str
    run: str | None  # the job whose plan this one validates
    kind: str
    request: dict[str, Any]
    corrections: list[dict[str, Any]]  # those at submission, so that a resumed run has the same rules
    name: str | None
    estimate_pct: float | None  # the route model's change in travel time, for `evaluate`


@dataclass(frozen=True)
class StoredJob(NewJob):
    number: int
    id: str
    created: str
    state: str
    starts: int
    error: str | None
    summary: dict[str, Any] | None

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


class Database:
    """Each call is one transaction on a new connection, so the class is thread-safe and readers never block."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._path = directory, directory / "service.sqlite"
        try:
            # This connection stays open, or SQLite would checkpoint the write-ahead log after every call.
            self._connection = sqlite3.connect(self._path, check_same_thread=False)
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            tables = {name for (name,) in self._connection.execute("SELECT name FROM sqlite_master")}
            if version > len(_MIGRATIONS):
                self.close()
                raise InputError(f"{self._path} is from a later release. Upgrade, or specify another --folder.")
            if tables and not (version and {"scenarios", "jobs"} <= tables):
                self.close()
                raise InputError(f"{self._path} is not trafficopt's database, and is unchanged. Use another --folder.")
            self._connection.execute("PRAGMA journal_mode = WAL")
            for new_version, migration in enumerate(_MIGRATIONS[version:], version + 1):
                self._connection.executescript(f"BEGIN; {migration} PRAGMA user_version = {new_version}; COMMIT;")
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path} cannot be used: {error}. Specify another --folder.") from None

    def close(self) -> None:
        self._connection.close()

    def get_scenario_directory(self, scenario_id: str) -> Path:
        return self.directory / "scenarios" / scenario_id

    def get_job_directory(self, job_id: str) -> Path:
        return self.directory / "jobs" / job_id

    def get_run_directory(self, job: StoredJob) -> Path:
        return self.get_job_directory(job.run or job.id) / "run"

    def list_scenarios(self) -> list[StoredScenario]:
        return [StoredScenario(**row) for row in self.execute_query("SELECT * FROM scenarios ORDER BY rowid")]

    def get_scenario(self, scenario_id: str) -> StoredScenario:
        if not (rows := self.execute_query("SELECT * FROM scenarios WHERE id = ?", scenario_id)):
            raise RequestError(404, "Scenario not found. It may have been deleted.")
        return StoredScenario(**rows[0])

    def add_scenario(self, scenario_id: str, source: dict[str, Any]) -> None:
        query = f"INSERT INTO scenarios (id, source, created) VALUES (?, ?, {_CURRENT_TIME})"
        self.execute_query(query, scenario_id, json.dumps(source))

    def set_corrections(self, scenario_id: str, corrections: list[dict[str, Any]]) -> None:
        self.execute_query("UPDATE scenarios SET corrections = ? WHERE id = ?", json.dumps(corrections), scenario_id)

    def delete_scenario(self, scenario_id: str) -> None:
        self.execute_query("DELETE FROM scenarios WHERE id = ?", scenario_id)

    def list_jobs(self, scenario_id: str | None = None) -> list[StoredJob]:
        query = "SELECT * FROM jobs WHERE scenario = coalesce(?, scenario) ORDER BY number"
        return [StoredJob(**row) for row in self.execute_query(query, scenario_id)]

    def list_active_jobs(self) -> list[StoredJob]:
        query = "SELECT * FROM jobs WHERE state IN ('queued', 'running') ORDER BY number"
        return [StoredJob(**row) for row in self.execute_query(query)]

    def count_jobs(self) -> int:
        return self.execute_query("SELECT count(*) AS jobs FROM jobs")[0]["jobs"]

    def get_job(self, job_id: str) -> StoredJob:
        if not (rows := self.execute_query("SELECT * FROM jobs WHERE id = ?", job_id)):
            raise RequestError(404, "Job not found. It may have been deleted.")
        return StoredJob(**rows[0])

    def add_job(self, job_id: str, job: NewJob) -> None:
        row = {key: json.dumps(value) if key in _JSON_COLUMNS else value for key, value in vars(job).items()}
        query = f"INSERT INTO jobs (id, {', '.join(row)}, created) VALUES (?{', ?' * len(row)}, {_CURRENT_TIME})"
        self.execute_query(query, job_id, *row.values())

    def start_job(self, job_id: str) -> None:
        self.execute_query("UPDATE jobs SET state = 'running', starts = starts + 1 WHERE id = ?", job_id)

    def end_job(self, job_id: str, state: str, error: str | None = None, summary: object = None) -> None:
        """Set the final state of an active job. A later call, as from a cancelled job's process, has no effect."""
        query = "UPDATE jobs SET state = ?, error = ?, summary = ? WHERE id = ? AND state IN ('queued', 'running')"
        self.execute_query(query, state, error, json.dumps(summary), job_id)

    def delete_job(self, job_id: str) -> None:
        self.execute_query("DELETE FROM jobs WHERE id = ?", job_id)

    def execute_query(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Return the rows of `query`, with their JSON columns parsed."""
        with closing(sqlite3.connect(self._path, timeout=30)) as connection, connection:
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            rows = [dict(row) for row in connection.execute(query, values)]
        return [row | {key: json.loads(row[key]) for key in _JSON_COLUMNS if row.get(key)} for row in rows]
