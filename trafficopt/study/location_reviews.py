"""The edits at a street or junction, each with the rules that adding it to a plan would violate."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.edits import Edit, Plan, apply_plan, list_edit_kinds
from trafficopt.edits.base import EditLocation
from trafficopt.network.arrays import Flags
from trafficopt.network.model import Street
from trafficopt.results.result import DescribedEdit
from trafficopt.rules import Violation
from trafficopt.search.problem import SearchProblem
from trafficopt.study.edit_forms import (
    get_location_type,
    list_location_edits,
    list_parameters,
    rephrase_error,
)
from trafficopt.study.forms import Form
from trafficopt.study.junction_records import JunctionReview
from trafficopt.study.plan_queries import QueryResolver
from trafficopt.study.remedies import PAIRABLE_RULES

_MAX_PAIR_ATTEMPTS = 3


@dataclass(frozen=True)
class EditOption:
    """An edit that is applicable to its location. It is feasible if `against` is empty."""

    edit: DescribedEdit
    against: tuple[Violation, ...]
    is_provisional: bool = False  # `review_edit` may yet reject it, or find a `paired_edit`
    paired_edit: DescribedEdit | None = None  # with this second edit, the rejected one is feasible


@dataclass(frozen=True)
class LocationReview:
    """The edits at a junction, approach or movement. `forms` are for the kinds that have parameters."""

    location: EditLocation
    options: tuple[EditOption, ...]
    forms: tuple[Form, ...]
    inapplicable_kinds: dict[str, str]


@dataclass(frozen=True)
class SectionReview:
    """The edits that are applicable to one section."""

    segments: tuple[int, ...]
    options: tuple[EditOption, ...]
    forms: tuple[Form, ...]

    @property
    def inapplicable_kinds(self) -> dict[str, str]:
        """The requirement of each kind of section edit that is in neither `options` nor `forms`."""
        kinds = {option.edit.edit.kind for option in self.options} | {form.fixed["kind"] for form in self.forms}
        return {
            edit_class.kind: f"It needs {edit_class.requirement}."
            for edit_class in list_edit_kinds()
            if get_location_type(edit_class) == "section" and edit_class.kind not in kinds
        }


@dataclass(frozen=True)
class StreetReview:
    """One segment, and in `stretches` the sections that contain it, shortest first. Pairs are (forward, backward)."""

    label: str
    street: Street
    per_hour: tuple[float, float]
    delay_s: tuple[float, float]
    protected: bool
    stretches: tuple[SectionReview, ...]


class LocationReviewer:
    """Lists the edits at a location, and checks each on top of a plan against the rules of `problem`."""

    def __init__(self, problem: SearchProblem, resolver: QueryResolver) -> None:
        self._problem, self._resolver, self._network = problem, resolver, resolver.network
        # A section's candidates are those without parameters. Its other kinds have forms.
        self._candidates_by_segment: dict[int, list[Edit]] = defaultdict(list)
        self._candidates_by_junction: dict[int, list[Edit]] = defaultdict(list)
        kinds = {cls.kind: (get_location_type(cls), list_parameters(cls)) for cls in list_edit_kinds()}
        for edit in self._problem.rule_engine.candidates:
            location_type, parameters = kinds[edit.kind]
            if location_type != "section":
                for junction in {
                    *self._network.target[list(edit.edges if location_type == "junction" else edit.edges[:1])]
                }:
                    self._candidates_by_junction[junction].append(edit)
            elif not parameters:
                for segment in edit.segments:
                    self._candidates_by_segment[segment].append(edit)

    def review_sections(
        self, segment: int, edits: Plan, is_protected: Flags, check_traffic: bool
    ) -> tuple[SectionReview, ...]:
        """Return the sections that contain `segment`, shortest first. `is_protected` is by segment."""
        options: dict[tuple[int, ...], list[EditOption]] = defaultdict(list)
        for option in self._list_options(self._candidates_by_segment[segment], edits, is_protected, check_traffic):
            options[tuple(sorted(option.edit.edit.segments))].append(option)
        return tuple(
            SectionReview(
                segments, tuple(items), list_location_edits(self._network.base_state, items[0].edit.location).forms
            )
            for segments, items in sorted(options.items(), key=lambda item: len(item[0]))
        )

    def review_locations(
        self, junction: int, review: JunctionReview, edits: Plan, is_protected: Flags
    ) -> list[LocationReview]:
        """Return the provisional edits of `junction`, and of each approach and movement in its `review`."""
        state = self._network.base_state
        suggestions = defaultdict(list)  # the candidates with parameters, whose values the search would try
        for edit in self._candidates_by_junction[junction]:
            if list_parameters(type(edit)):
                location_type = get_location_type(type(edit))
                suggestions[location_type, () if location_type == "junction" else edit.edges].append(edit)
        locations = [EditLocation("junction", (), (junction,))]
        for approach in review.approaches:
            locations.append(EditLocation("approach", (approach.edge,), (junction,)))
            locations += [EditLocation("movement", movement.edges, (junction,)) for movement in approach.movements]
        reviews = []
        for location in locations:
            # An approach's arrows depend on the lanes that the plan gives it.
            kinds = list_location_edits(
                apply_plan(self._network, edits) if location.type == "approach" else state, location
            )
            location_edits = (*kinds.edits, *suggestions[location.type, location.edges])
            options = self._list_options(location_edits, edits, is_protected, False)
            reviews.append(LocationReview(location, options, kinds.forms, kinds.inapplicable_kinds))
        return reviews

    def review_edit(self, entry: Mapping[str, Any], edits: Plan, is_protected: Flags) -> EditOption:
        """Check `entry` on top of `edits` against every rule, and look for a second edit that makes it feasible."""
        try:
            edit = self._resolver.parse_entry(entry)
            option = self._build_option(edit, edits, is_protected, True)
        except InputError as error:
            raise InputError(rephrase_error(str(error))) from None
        paired_edit = self._find_paired_edit((*edits, edit), is_protected) if option.is_provisional else None
        return replace(option, is_provisional=False, paired_edit=paired_edit)

    def list_feasible_candidates(self, plan: Plan, is_protected: Flags) -> list[Edit]:
        engine = self._problem.rule_engine
        mask = engine.compute_mask(tuple(edit for edit in plan if edit.is_searched))  # it cannot judge the others
        edits = (engine.candidates[index] for index in np.flatnonzero(mask))
        return [edit for edit in edits if not is_protected[edit.segments].any()]

    def _list_options(
        self, edits: Iterable[Edit], plan: Plan, is_protected: Flags, check_traffic: bool
    ) -> tuple[EditOption, ...]:
        """Return the options of those `edits` that are still applicable after `plan`."""
        self._problem.rule_engine.check(plan)  # an error in `plan` itself is raised
        options = []
        for edit in edits:
            with suppress(InputError):
                options.append(self._build_option(edit, plan, is_protected, check_traffic))
        return tuple(options)

    def _build_option(self, edit: Edit, plan: Plan, is_protected: Flags, check_traffic: bool) -> EditOption:
        check_plan = self._problem.check_plan if check_traffic else self._problem.rule_engine.check
        violations = check_plan((*plan, edit)).violations
        # The plan's existing violations do not count against a further edit, which may resolve them.
        existing = {(item.rule, item.edit) for item in (check_plan(plan).violations if plan and violations else ())}
        against = (
            *self._resolver.find_protection_violations([edit], is_protected, len(plan)),
            *(violation for violation in violations if (violation.rule, violation.edit) not in existing),
        )
        try:
            described_edit = self._resolver.describe_edits([edit])[0]
        except InputError:  # it depends on an edit of the plan
            described_edit = self._resolver.describe_edits([*plan, edit])[-1]
        is_pairable = all(violation.rule in PAIRABLE_RULES for violation in against)
        return EditOption(described_edit, against, is_pairable if against else not check_traffic)

    def _find_paired_edit(self, plan: Plan, is_protected: Flags) -> DescribedEdit | None:
        """Return the nearest candidate with which `plan` passes every rule. Only the first few are assigned."""
        centre = self._network.midpoints[plan[-1].segments].mean(axis=0)
        candidates = sorted(
            self.list_feasible_candidates(plan, is_protected),
            key=lambda edit: np.hypot(*(self._network.midpoints[edit.segments] - centre).T).max(),
        )
        for edit in candidates[:_MAX_PAIR_ATTEMPTS]:
            if not self._problem.check_plan((*plan, edit)).violations:
                return self._resolver.describe_edits([*plan, edit])[-1]
        return None
