"""Converts a task's JSON to the arguments of the study functions."""

from pathlib import Path
from typing import Any

from trafficopt.rules.settings import Selection
from trafficopt.scenario.loading import Scenario, load_scenario
from trafficopt.service.rules_file import write_rules
from trafficopt.service.uploads import FILE_ROLES


def load_task_scenario(task: dict[str, Any]) -> Scenario:
    source = task["source"]
    paths = {role: Path(task["inputs"], source[role]) for role in FILE_ROLES if role in source}
    if task["corrections"]:
        paths["rules"] = write_rules(Path(task["inputs"]), source, task["corrections"])
    return load_scenario(**source | paths)


def parse_selections(entries: list[dict[str, str]]) -> list[Selection]:
    return [Selection(entry.get("street"), edge=entry.get("edge"), where="A protected street") for entry in entries]
