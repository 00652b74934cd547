"""Evaluates cases against the rules. A result depends only on the facts of its case, so it is cached."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import clingo

from trafficopt.core.messages import Message
from trafficopt.rules.asp_program import AnswerSet, Term
from trafficopt.rules.packs import RuleSet

# Pairs of a predicate and its value: True for a unary fact, an integer, or a constant that this package defines. Only
# `name` has user input.
Case = tuple[tuple[str, Term], ...]


@dataclass(slots=True)
class CaseResult:
    violated_rules: list[str] = field(default_factory=list)
    site_checks: list[str] = field(default_factory=list)
    traffic_limits: dict[str, int] = field(default_factory=dict)  # by rule: added vehicles per hour


class CaseEvaluator:
    """Solves the program of `rule_set` for batches of cases."""

    def __init__(self, rule_set: RuleSet) -> None:
        self._rule_set = rule_set
        self._results: dict[Case, CaseResult] = {}
        self._message_values: dict[Case, dict[str, Term]] = {}

    def evaluate_cases(self, cases: Sequence[Case]) -> list[CaseResult]:
        if new_cases := [case for case in dict.fromkeys(cases) if case not in self._results]:
            answer_set = self._solve_cases(new_cases, "violation/2", "site_check/2", "traffic_cap/3")
            results: dict[Term, CaseResult] = {index: CaseResult() for index in range(len(new_cases))}
            for rule_id, index in sorted(answer_set["violation"], key=str):
                if self._rule_set.is_active(rule_id) and index in results:
                    results[index].violated_rules.append(str(rule_id))
            for check_id, index in sorted(answer_set["site_check"], key=str):
                if index in results:
                    results[index].site_checks.append(str(check_id))
            for rule_id, index, limit in answer_set["traffic_cap"]:
                if self._rule_set.is_active(rule_id) and index in results and isinstance(limit, int):
                    limits = results[index].traffic_limits
                    limits[str(rule_id)] = min(limit, limits.get(str(rule_id), limit))
            self._results.update(zip(new_cases, results.values(), strict=True))
        return [self._results[case] for case in cases]

    def compute_message_values(self, cases: Sequence[Case]) -> list[dict[str, Term]]:
        """Return, by case, the values for a message's placeholders: its facts and the derived `figure/3` atoms."""
        if new_cases := [case for case in dict.fromkeys(cases) if case not in self._message_values]:
            values: dict[Term, dict[str, Term]] = {index: dict(case) for index, case in enumerate(new_cases)}
            for index, name, value in self._solve_cases(new_cases, "figure/3")["figure"]:
                if index in values:
                    values[index][str(name)] = Message(value) if isinstance(value, str) else value
            self._message_values.update(zip(new_cases, values.values(), strict=True))
        return [self._message_values[case] for case in cases]

    def _solve_cases(self, cases: Sequence[Case], *signatures: str) -> AnswerSet:
        facts, atoms = [], list(self._rule_set.atoms)
        for index, case in enumerate(cases):
            for predicate, value in case:
                if predicate == "name":
                    atoms.append(clingo.Function("name", [clingo.Number(index), clingo.String(str(value))]))
                else:
                    facts.append(f"{predicate}({index})." if value is True else f"{predicate}({index},{value}).")
        return self._rule_set.program.solve_predicates(signatures, "".join(facts), atoms)
