"""Resolves the plan and the protected streets of a what-if query, with caches for repeated queries."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.edits import Edit, Plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.network.arrays import Flags
from trafficopt.network.model import Network
from trafficopt.results.edit_description import describe_edits
from trafficopt.results.result import DescribedEdit
from trafficopt.rules import Check, Violation
from trafficopt.rules.selection import select_segments
from trafficopt.rules.settings import Selection
from trafficopt.study.edit_forms import (
    parse_entry,
)

type PlanContent = Mapping[str, Any]  # as in plan.json


class QueryResolver:
    """Converts plan entries to edits, and selections to segments, of `network`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        # Locating an entry by street name is slow in a city, and most plans consist of entries returned earlier.
        self._edits_by_entry: dict[str, Edit] = {}
        self._select_segments = lru_cache(maxsize=256)(partial(select_segments, network))

    def parse_entry(self, entry: Mapping[str, Any]) -> Edit:
        return self._edits_by_entry.get(json.dumps(entry)) or parse_entry(self.network, entry)

    def parse_plan(self, plan: PlanContent | None) -> Plan:
        if plan is None:
            return ()
        try:
            return tuple(self._edits_by_entry[json.dumps(entry)] for entry in plan["edits"])
        except KeyError, TypeError:
            entries = read_plan(plan, self.network)
        for edit_number, entry in enumerate(entries, 1):
            if not isinstance(entry, Edit):
                raise InputError(f"The plan, edit {edit_number}: {entry}")
        return tuple(entry for entry in entries if isinstance(entry, Edit))

    def describe_edits(self, plan: Iterable[Edit]) -> tuple[DescribedEdit, ...]:
        described_edits = describe_edits(self.network, plan)
        self._edits_by_entry |= {json.dumps(edit.entry): edit.edit for edit in described_edits}
        return described_edits

    def flag_protected(self, protect: Sequence[Selection]) -> Flags:
        return np.logical_or.reduce([np.zeros(len(self.network.segments), bool), *map(self._select_segments, protect)])

    def find_protections(self, edit: Edit, protect: Sequence[Selection]) -> list[int]:
        """Return the indices of the entries of `protect` that cover a part of `edit`."""
        return [
            index for index, selection in enumerate(protect) if self._select_segments(selection)[edit.segments].any()
        ]

    def find_protection_violations(
        self, edits: Iterable[Edit], is_protected: Flags, first_index: int
    ) -> list[Violation]:
        """Equivalent to a `RuleEngine` with these protected streets, which takes 1 to 2 s to construct for a city."""
        get_label = self.network.get_label
        return [
            Violation("protected", "policy", "The planner's choice", f"{get_label(edges[0])} is protected.", index)
            for index, edit in enumerate(edits, first_index)
            if (edges := [edge for edge in edit.edges if is_protected[edge >> 1]])
        ]

    def add_protection_violations(self, check: Check, edits: Plan, protect: Sequence[Selection]) -> Check:
        violations = self.find_protection_violations(edits, self.flag_protected(protect), 0)
        return replace(check, violations=(*violations, *check.violations))
