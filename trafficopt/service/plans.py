"""A scenario's named plans. Each stores its recent versions, for undo and redo, and a revision that detects races."""

import json
import secrets
import sqlite3
from dataclasses import dataclass
from typing import Any

from trafficopt.service.database import Database
from trafficopt.service.errors import RequestError

MAX_PLANS, MAX_VERSIONS = 100, 50
_NAME_CONFLICT = "Another plan has that name. Enter a different name."


@dataclass(frozen=True)
class StoredPlan:
    id: str
    scenario: str
    name: str
    revision: int
    versions: list[dict[str, Any]]
    version_index: int  # of the current version; the later ones can be redone


def list_plans(database: Database, scenario_id: str) -> list[StoredPlan]:
    query = "SELECT * FROM plans WHERE scenario = ? ORDER BY rowid"
    return [StoredPlan(**row) for row in database.execute_query(query, database.get_scenario(scenario_id).id)]


def get_plan(database: Database, plan_id: str) -> StoredPlan:
    if not (rows := database.execute_query("SELECT * FROM plans WHERE id = ?", plan_id)):
        raise RequestError(404, "The plan was not found. It may have been deleted in another tab.")
    return StoredPlan(**rows[0])


def add_plan(database: Database, scenario_id: str, name: str, content: dict[str, Any]) -> StoredPlan:
    if len(list_plans(database, scenario_id)) >= MAX_PLANS:
        raise RequestError(422, f"A scenario has at most {MAX_PLANS} plans. Delete one.")
    query = "INSERT INTO plans VALUES (?, ?, ?, 0, ?, 0) RETURNING *"
    try:
        return StoredPlan(
            **database.execute_query(query, secrets.token_hex(8), scenario_id, name, json.dumps([content]))[0]
        )
    except sqlite3.IntegrityError:
        raise RequestError(422, _NAME_CONFLICT) from None


def update_plan(
    database: Database, plan_id: str, revision: int, name: str | None, content: dict[str, Any] | None, step: int
) -> StoredPlan:
    """Rename a plan, add `content` as its next version, and move by `step` versions, unless `revision` is outdated."""
    plan = get_plan(database, plan_id)
    versions, index = plan.versions, plan.version_index
    if content is not None and content != versions[index]:
        versions = [*versions[: index + 1], content][-MAX_VERSIONS:]
        index = len(versions) - 1
    values = name or plan.name, json.dumps(versions), min(max(index + step, 0), len(versions) - 1), plan.id, revision
    query = (
        "UPDATE plans SET name = ?, versions = ?, version_index = ?, revision = revision + 1 "
        "WHERE id = ? AND revision = ? RETURNING *"
    )
    try:
        rows = database.execute_query(query, *values) if plan.revision == revision else []
    except sqlite3.IntegrityError:
        raise RequestError(422, _NAME_CONFLICT) from None
    if not rows:
        raise RequestError(409, "The plan was changed meanwhile, perhaps in another tab. Review it, and try again.")
    return StoredPlan(**rows[0])


def delete_plan(database: Database, plan_id: str) -> None:
    database.execute_query("DELETE FROM plans WHERE id = ?", get_plan(database, plan_id).id)
