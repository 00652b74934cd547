"""The rule engine: masks the candidates that a plan cannot add, and lists the violations of a plan."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from shapely.geometry.base import BaseGeometry

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, capitalize_first, join_messages
from trafficopt.edits import Edit, Plan, apply_plan, enumerate_candidates
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.junction_names import format_junction
from trafficopt.network.model import Network
from trafficopt.network.sections import list_cross_streets
from trafficopt.rules.cases import CaseEvaluator
from trafficopt.rules.check_result import Check, EdgeFlows, Violation
from trafficopt.rules.costs import read_unit_costs
from trafficopt.rules.edit_arrays import EditArrays
from trafficopt.rules.edit_cases import NO_INDEX, EditCases, build_edit_cases
from trafficopt.rules.impact_analyzer import ImpactAnalyzer, build_case
from trafficopt.rules.impact_kernels import JUNCTION, MEASURE_NAMES, U_TURN
from trafficopt.rules.junction_cases import JunctionCases
from trafficopt.rules.mask import ImpactMask
from trafficopt.rules.network_arrays import build_network_arrays
from trafficopt.rules.packs import RuleSet
from trafficopt.rules.paths import NO_LIMIT
from trafficopt.rules.segment_attributes import compute_segment_attributes
from trafficopt.rules.settings import DEFAULT_SETTINGS, Settings
from trafficopt.rules.street_cases import StreetCases


class RuleEngine:
    """The active rules on `network`, to which `apply_corrections` has already been applied.

    `area` limits the location of edits, in network coordinates. `edit_kinds` restricts `candidates`.
    `get_movement_flows` returns `movement_flows`, and is called only if they are needed.
    An engine has caches and is not thread-safe.
    """

    def __init__(
        self,
        network: Network,
        settings: Settings = DEFAULT_SETTINGS,
        *,
        area: BaseGeometry | None = None,
        get_movement_flows: Callable[[], Floats] | None = None,
        edit_kinds: str | None = None,
    ) -> None:
        self.network, self.settings, self._edit_kinds = network, settings, edit_kinds
        self._get_movement_flows = get_movement_flows
        attributes = compute_segment_attributes(network, settings, area)
        self._rule_set = RuleSet(
            settings, [*attributes.available_data, *(["junction_flows"] if get_movement_flows else [])]
        )
        self._evaluator = CaseEvaluator(self._rule_set)
        self._street_cases = StreetCases(network, attributes, self._rule_set.program.text)
        self._junction_cases = JunctionCases(network, settings, lambda: self.movement_flows)
        self._analyzer = ImpactAnalyzer(build_network_arrays(network, attributes), self._rule_set, self._evaluator)
        self._unit_costs = read_unit_costs(settings.unit_costs)

    @cached_property
    def candidates(self) -> list[Edit]:
        """Every edit that is applicable to the base state, feasible or not."""
        return enumerate_candidates(self.network, self.movement_flows, self._edit_kinds)

    @cached_property
    def movement_flows(self) -> Floats | None:
        """By movement: the base network's vehicles per hour in the busier period, if the engine has demand."""
        return self._get_movement_flows() if self._get_movement_flows else None

    @cached_property
    def disabled_rules(self) -> tuple[str, ...]:
        """The sorted ids of the rules that the user disabled, in `off` or in a rule file.

        A rule that its pack leaves inactive, such as a budget that is not set, is not among them.
        """
        rule_ids = set(filter(None, self.settings.off))
        if self.settings.rule_files:
            defaults = RuleSet(replace(self.settings, off=(), rule_files=(), limits={}), self._rule_set.available_data)
            rule_ids |= self._rule_set.inactive_ids - defaults.inactive_ids
        return tuple(sorted(rule_ids))

    def compute_mask(self, plan: Plan, candidate_indices: Ints | None = None) -> Flags:
        """Return, for each of `candidate_indices` (default: all), whether `plan` with that candidate passes `check`."""
        plan, is_available = tuple(plan), self._eligibility[1].copy()
        indices = np.arange(len(is_available)) if candidate_indices is None else np.asarray(candidate_indices, np.int64)
        if (
            self._find_overlaps(plan)
            or not self._check_local_rules(plan)[1].all()
            or len(plan) >= self._rule_set.get_limit("edits")
        ):
            return np.zeros(len(indices), dtype=bool)
        for resource in (resource for edit in plan for resource in edit.resources):
            is_available[self._candidates_by_resource.get(resource, [])] = False
        remaining_eur = self._rule_set.get_limit("cost_eur") - sum(self.estimate_costs(plan))
        mask = is_available[indices] & (self._candidate_costs_eur[indices] <= remaining_eur)
        mask[mask] = self._impact_mask.find_feasible(plan, indices[mask])
        return mask

    def check(self, plan: Plan, flows: EdgeFlows | None = None) -> Check:
        """Check `plan` as a whole, in any order of its edits. The rules on added traffic require `flows`.

        An edit that overlaps an earlier one violates `conflict`, and is excluded from the other rules. Raises
        `InputError` if an edit is not applicable.
        """
        plan, rule_set = tuple(plan), self._rule_set
        overlaps = self._find_overlaps(plan)
        edits_by_index = {index: edit for index, edit in enumerate(plan) if index not in overlaps}
        edit_cases = self._build_edit_cases(list(edits_by_index.values()))
        violations, site_checks = self._find_local_violations(list(edits_by_index), edit_cases)
        violations += self._find_impact_violations(list(edits_by_index), edit_cases.arrays)
        for index, (location, earlier_index) in overlaps.items():
            violations += rule_set.check_limit("overlap", earlier_index + 1, index, street=location)
        first_violations = {(violation.edit, violation.rule): violation for violation in reversed(violations)}
        costs_eur, not_checked = self.estimate_costs(plan), rule_set.list_unchecked_rules(has_flows=flows is not None)
        return Check(
            violations=(
                *(first_violations[key] for key in sorted(first_violations)),
                *rule_set.check_limit("edits", len(plan), None),
                *rule_set.check_limit("cost_eur", sum(costs_eur), None),
                *(self.find_traffic_violations(flows) if flows else ()),
            ),
            not_checked=not_checked,
            checked=tuple(rule_id for rule_id in rule_set.rules if all(rule_id != entry.rule for entry in not_checked)),
            site_checks=tuple(tuple(dict.fromkeys(site_checks[index])) for index in range(len(plan))),
            costs_eur=tuple(costs_eur),
            disabled=self.disabled_rules,
        )

    def find_traffic_violations(self, flows: EdgeFlows) -> tuple[Violation, ...]:
        """Return a violation for each street whose added flow, over both directions, exceeds a limit; largest first."""
        added_vph = np.rint((flows.after - flows.before).reshape(-1, 2).sum(axis=1))
        violations: dict[tuple[str, str], Violation] = {}
        for rule_id, limits in self._traffic_limits.items():
            segments = np.flatnonzero(added_vph > limits)
            for segment in segments[np.argsort(-added_vph[segments], kind="stable")].tolist():
                if (rule_id, street := self.network.get_label(2 * segment)) not in violations:
                    values = {"street": street, "value": int(added_vph[segment]), "limit": int(limits[segment])}
                    violations[rule_id, street] = self._rule_set.build_violation(rule_id, values, None)
        return tuple(violations.values())

    def check_bus_delays(self, check: Check, times_s: Iterable[tuple[str, float, float]]) -> Check:
        """Return `check` with the rule `bus_delay`. `times_s` has each line's name and its time before and after."""
        if not self._rule_set.is_active("bus_delay"):
            return check
        limit_pct, min_limit_s = (int(self._rule_set.limits[name]) for name in ("bus_delay_pct", "bus_delay_s"))
        violations = [
            self._rule_set.build_violation(
                "bus_delay",
                {"line": line, "value": round(min(after_s - before_s, NO_LIMIT)), "limit": round(limit_s)},
                None,
            )
            for line, before_s, after_s in times_s
            if after_s - before_s > (limit_s := max(limit_pct / 100 * before_s, min_limit_s))
        ]
        return replace(
            check,
            violations=(*check.violations, *violations),
            not_checked=tuple(entry for entry in check.not_checked if entry.rule != "bus_delay"),
            checked=tuple(sorted({*check.checked, "bus_delay"})),
        )

    def estimate_costs(self, edits: Iterable[Edit]) -> list[int]:
        """Return the cost of each edit in euros, at the user's unit costs."""
        return [round(edit.estimate_cost(self.network, self._unit_costs[edit.kind])) for edit in edits]

    def build_violation(self, rule_id: str, message: str, edit_index: int) -> Violation:
        """Return a violation of `rule_id` with a `message` in place of the rule's template."""
        return replace(self._rule_set.build_violation(rule_id, {}, edit_index), message=message)

    def build_no_route_violations(self, origin: int, destination: int) -> list[Violation]:
        """Return the violations of a plan under which edge `origin` has no route to edge `destination`."""
        return self._rule_set.check_limit(
            "cut_off", 1, None, street=self.network.get_label(origin), other=self.network.get_label(destination)
        )

    def explain_rejections(
        self, plan: Plan, candidate_indices: Iterable[int] | Ints
    ) -> dict[int, tuple[Violation, ...]]:
        """Return, for each of `candidate_indices` that the mask rejects, the violations of `plan` with it."""
        indices = np.array(list(candidate_indices), dtype=np.int64)
        rejected_indices = indices[~self.compute_mask(plan, indices)].tolist()
        return {index: self.check((*plan, self.candidates[index])).violations for index in rejected_indices}

    @cached_property
    def _eligibility(self) -> tuple[EditArrays, Flags]:
        return self._check_local_rules(self.candidates)

    @cached_property
    def _candidate_costs_eur(self) -> Ints:
        return np.array(self.estimate_costs(self.candidates), dtype=np.int64)

    @cached_property
    def _candidates_by_resource(self) -> dict[Hashable, list[int]]:
        indices = defaultdict(list)
        for index, edit in enumerate(self.candidates):
            for resource in edit.resources:
                indices[resource].append(index)
        return indices

    @cached_property
    def _impact_mask(self) -> ImpactMask:
        return ImpactMask(self.network, self._analyzer, *self._eligibility)

    @cached_property
    def _traffic_limits(self) -> dict[str, Ints]:
        """By rule and segment: the limit on added vehicles per hour."""
        limits = [result.traffic_limits for result in self._evaluator.evaluate_cases(self._street_cases.base_cases)]
        case_indices = self._street_cases.base_case_indices.reshape(-1, 2)
        return {
            rule_id: np.array([case_limits.get(rule_id, NO_LIMIT) for case_limits in limits])[case_indices].min(axis=1)
            for rule_id in sorted(set().union(*limits))
        }

    def _build_edit_cases(self, edits: Sequence[Edit]) -> EditCases:
        return build_edit_cases(self.network, edits, self._street_cases, self._junction_cases)

    def _check_local_rules(self, edits: Sequence[Edit]) -> tuple[EditArrays, Flags]:
        """Return the arrays of `edits` and, by edit, whether it passes the rules on its own segments and junctions."""
        arrays, cases, rows = self._build_edit_cases(edits)
        is_violation = np.array([bool(result.violated_rules) for result in self._evaluator.evaluate_cases(cases)], bool)
        return arrays, np.bincount(rows[is_violation[rows[:, 1]], 0], minlength=len(edits)) == 0

    def _find_overlaps(self, plan: Plan) -> dict[int, tuple[str, int]]:
        """Return (location, earlier edit's index) by the index of each edit that shares an earlier one's resource."""
        owners: dict[Hashable, int] = {}
        overlaps = {}
        for index, edit in enumerate(plan):
            if not edit.edges or len(set(resources := list(edit.resources))) < len(resources):
                raise InputError(
                    f"Edit {index + 1}: its section is empty or repeats a segment. Specify another section."
                )
            if shared := [resource for resource in resources if resource in owners]:
                if isinstance(shared[0], int):
                    location = self.network.get_label(2 * shared[0])
                else:
                    location = self._name_junction(self._find_shared_junction(edit, plan[owners[shared[0]]]))["street"]
                overlaps[index] = location, owners[shared[0]]
            else:
                owners.update(dict.fromkeys(resources, index))
        apply_plan(self.network, [None if index in overlaps else edit for index, edit in enumerate(plan)])  # validates
        return overlaps

    def _find_shared_junction(self, edit: Edit, other: Edit) -> int:
        """Return a junction that both edits change, or else the one at the end of the first edge of `edit`."""
        first, second = (set(apply_plan(self.network, [item]).changes.junctions) for item in (edit, other))
        return min(first & second, default=self.network.target.item(edit.edges[0]))

    def _name_junction(self, junction: int) -> dict[str, str]:
        """Return the message values that name `junction`. `street` starts a sentence."""
        name = format_junction(self.network, junction)
        return {"junction": name, "location": name, "street": capitalize_first(name)}

    def _find_local_violations(
        self, edit_indices: list[int], edit_cases: EditCases
    ) -> tuple[list[Violation], dict[int, list[str]]]:
        """Return the violations on the edited segments and junctions, and the site checks by edit index."""
        _, cases, rows = edit_cases
        results, case_values = self._evaluator.evaluate_cases(cases), self._evaluator.compute_message_values(cases)
        violations, site_checks = list[Violation](), defaultdict[int, list[str]](list)
        for job, case_index, edge, junction in rows.tolist():
            if edge == NO_INDEX:
                names = self._name_junction(junction)
            else:
                names = dict.fromkeys(("street", "location"), self.network.get_label(edge))
            index, result, values = edit_indices[job], results[case_index], {**case_values[case_index], **names}
            violations += [self._rule_set.build_violation(rule_id, values, index) for rule_id in result.violated_rules]
            site_checks[index] += [self._rule_set.format_message(check_id, values) for check_id in result.site_checks]
        return violations, site_checks

    def _find_impact_violations(self, edit_indices: list[int], arrays: EditArrays) -> Iterator[Violation]:
        """Yield the violations from the impact analysis, the largest measure first."""
        rows = self._analyzer.analyze_plan(arrays, is_exhaustive=True).violation_rows
        for job, impact_type, edge, *row_values in rows[np.argsort(-rows[:, 3], kind="stable")].tolist():
            street, index = self.network.get_label(edge), edit_indices[job]
            if measure := MEASURE_NAMES.get(impact_type):
                value, other_edge = row_values[:2]
                if (other := self.network.get_label(other_edge)) == street:
                    other = Message("its opposite direction") if other_edge == edge ^ 1 else Message("its next segment")
                yield from self._rule_set.check_limit(measure, value, index, street=street, other=other)
            else:
                cases = [build_case(impact_type, *row_values)]
                is_at_junction = impact_type in (JUNCTION, U_TURN)
                names = [street, *list_cross_streets(self.network, edge)[:1]] if is_at_junction else [street]
                values = {
                    **self._evaluator.compute_message_values(cases)[0],
                    "street": join_messages(names, Message(" and ")),
                }
                for rule_id in self._evaluator.evaluate_cases(cases)[0].violated_rules:
                    yield self._rule_set.build_violation(rule_id, values, index)
