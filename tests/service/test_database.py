"""Opening the service database."""

import sqlite3
from contextlib import closing

import pytest

from trafficopt.core.errors import InputError
from trafficopt.service.database import Database
from trafficopt.service.plans import add_plan, list_plans


def test_database_migrates_first_version_and_rejects_later_one(tmp_path):
    with closing(sqlite3.connect(tmp_path / "service.sqlite")) as connection:
        connection.executescript("""
            CREATE TABLE scenarios (id TEXT PRIMARY KEY, source TEXT, created TEXT);
            CREATE TABLE jobs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, scenario TEXT, run TEXT,
                kind TEXT, request TEXT, created TEXT, state TEXT, starts INTEGER, error TEXT, summary TEXT);
            INSERT INTO scenarios VALUES ('a', '{"city": "florence"}', '2027-01-01T00:00:00+00:00');
            INSERT INTO jobs VALUES (1, 'b', 'a', NULL, 'optimize', '{"seed": 3}', '', 'running', 1, NULL, NULL);
            INSERT INTO jobs VALUES (2, 'c', 'a', 'b', 'validate', '{}', '', 'done', 2, NULL, '{"verdict": "Holds."}');
            PRAGMA user_version = 1;
        """)
        old_rows = connection.execute("SELECT * FROM jobs").fetchall()
        with closing(Database(tmp_path)) as database:
            assert [row[: len(old_rows[0])] for row in connection.execute("SELECT * FROM jobs")] == old_rows
            assert [job.request for job in database.list_active_jobs()] == [{"seed": 3}]
            assert database.get_scenario("a").source == {"city": "florence"}
            assert (database.get_scenario("a").corrections, database.get_job("b").corrections) == ([], [])
            add_plan(database, "a", "Centre", {"edits": []})
        with closing(Database(tmp_path)) as database:
            assert [plan.name for plan in list_plans(database, "a")] == ["Centre"]
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
        connection.execute("PRAGMA user_version = 999")
    with pytest.raises(InputError, match="from a later release"):
        Database(tmp_path)


def test_database_does_not_modify_foreign_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "service.sqlite")) as connection:
        connection.execute("CREATE TABLE invoices (total)")
    content = (tmp_path / "service.sqlite").read_bytes()
    with pytest.raises(InputError, match="not trafficopt's database"):
        Database(tmp_path)
    assert (tmp_path / "service.sqlite").read_bytes() == content
