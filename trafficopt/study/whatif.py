"""Interactive queries on a scenario: the feasible edits of a street or junction, and the estimate of a plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.progress import Progress, ProgressUpdate
from trafficopt.edits import Edit
from trafficopt.network.arrays import Flags
from trafficopt.results.result import DescribedEdit
from trafficopt.rules import Check, RuleEngine, apply_corrections
from trafficopt.rules.settings import Correction, JunctionFacts, Selection
from trafficopt.scenario.loading import Scenario
from trafficopt.study.edit_forms import (
    get_location_type,
)
from trafficopt.study.junction_records import JunctionReview
from trafficopt.study.junction_review import compute_junction_tables, review_junction
from trafficopt.study.location_reviews import EditOption, LocationReview, LocationReviewer, StreetReview
from trafficopt.study.pipeline import build_problem, count_confirmation_runs, equilibrate_study
from trafficopt.study.plan_estimates import Estimate, PlanEstimator, compute_edge_delays, compute_flows
from trafficopt.study.plan_queries import PlanContent, QueryResolver
from trafficopt.traffic.routing.model import EXACT
from trafficopt.traffic.worker_pool import open_worker_pool


class WhatIf:
    """Answers queries about one scenario in a fraction of a second. Not thread-safe.

    The constructor equilibrates the baseline in SUMO, as the uncorrected route model is inaccurate. `evaluate` and
    `optimize` with seed 0 reuse those runs from the cache.

    Parameters
    ----------
    scenario
        The network, demand and rules, from `load_scenario`.
    workers, on_progress
        As in `optimize`.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        workers: int | None = None,
        on_progress: Callable[[ProgressUpdate], None] | None = None,
    ) -> None:
        self.network, self._model, self._area = scenario.network, scenario.model, scenario.area
        model, progress, rng = scenario.model, Progress(on_progress), np.random.default_rng(0)
        progress.start_stage("Finding routes")
        self._problem = problem = build_problem(scenario)
        self.disabled_rules = problem.rule_engine.disabled_rules
        with open_worker_pool(workers, progress) as worker_pool:
            later_run_count = 1 - count_confirmation_runs(problem)  # no confirmation follows, only the listing
            study = equilibrate_study(scenario, problem, 0, worker_pool, later_run_count, period_count=1)
        progress.start_stage("Listing the edits")
        # Without full convergence, the remaining route changes would count as the gain of any edit.
        base = model.solve(study.baseline.assignment, EXACT, rng)
        self.per_hour, self.delay_s = compute_flows(model, base), compute_edge_delays(model, base)
        self.junction_tables = compute_junction_tables(model, base)
        self._estimator, self._resolver = PlanEstimator(model, base), QueryResolver(self.network)
        self._reviewer = LocationReviewer(problem, self._resolver)
        self.street(0, check_traffic=False)  # compiles the kernels before the first query

    def street(
        self,
        segment: int,
        plan: PlanContent | None = None,
        protect: Sequence[Selection] = (),
        *,
        check_traffic: bool = True,
    ) -> StreetReview:
        """List the edits on a segment, each with the rules that adding it to a plan would violate.

        Parameters
        ----------
        segment
            The segment index, from 0.
        plan
            The content of a plan file. By default no edits.
        protect
            Streets that no edit may change, in addition to those of the rules file.
        check_traffic
            Whether to check each otherwise feasible edit as `check_plan` does, which takes an assignment for each.
            If not, those options are provisional.

        Returns
        -------
        review
            The segment's attributes, flow (veh/h) and delay (s/veh), and the `options` of each of its `stretches`.

        Raises
        ------
        InputError
            If `segment` is out of range, or `plan` or `protect` is invalid.
        """
        network = self.network
        if not 0 <= segment < len(network.segments):
            raise InputError(f"Segment {segment} not found: {network.name} has 0 to {len(network.segments) - 1}.")
        edits, is_protected = self._resolver.parse_plan(plan), self._resolver.flag_protected(protect)
        forward, backward = 2 * segment, 2 * segment + 1
        return StreetReview(
            label=network.get_label(forward),
            street=network.get_street(forward),
            per_hour=(float(self.per_hour[forward]), float(self.per_hour[backward])),
            delay_s=(float(self.delay_s[forward]), float(self.delay_s[backward])),
            protected=bool(is_protected[segment]),
            stretches=self._reviewer.review_sections(segment, edits, is_protected, check_traffic),
        )

    def review_junction(
        self, junction: int, plan: PlanContent | None = None, protect: Sequence[Selection] = ()
    ) -> tuple[JunctionReview, list[LocationReview]]:
        """Return a junction's baseline, and the provisional edits of the whole, of each approach and of each movement.

        `plan` and `protect` are as in `street`. Raises `InputError` if an argument is invalid.
        """
        review = review_junction(self.junction_tables, junction)
        return review, self._reviewer.review_locations(
            junction, review, self._resolver.parse_plan(plan), self._resolver.flag_protected(protect)
        )

    def review_edit(
        self, entry: Mapping[str, Any], plan: PlanContent | None = None, protect: Sequence[Selection] = ()
    ) -> EditOption:
        """Check `plan` with the edit `entry` against every rule, and look for a second edit that makes it feasible.

        Raises `InputError`, in the terms of the edit's form, if `entry` is invalid or not applicable.
        """
        return self._reviewer.review_edit(
            entry, self._resolver.parse_plan(plan), self._resolver.flag_protected(protect)
        )

    def find_editable(
        self, plan: PlanContent | None = None, protect: Sequence[Selection] = ()
    ) -> tuple[Flags, list[int]]:
        """Return, by segment, whether a candidate there passes the rules with `plan`, and the junctions where one does.

        The limits on added traffic are not checked.
        """
        is_editable, junctions = np.zeros(len(self.network.segments), bool), set()
        for edit in self._reviewer.list_feasible_candidates(
            self._resolver.parse_plan(plan), self._resolver.flag_protected(protect)
        ):
            if get_location_type(type(edit)) == "section":
                is_editable[edit.segments] = True
            else:
                junctions.add(self.network.target.item(edit.edges[0]))
        return is_editable, sorted(junctions)

    def add_corrections(self, corrections: Sequence[Correction], junctions: Sequence[JunctionFacts]) -> None:
        """Replace the settings' corrections and junction facts by lists that extend them.

        Only the rules use them. A lane count or a road class also changes the traffic, which needs a new `WhatIf`.
        Raises `InputError` if one does not match the network.
        """
        previous = self._problem
        settings = replace(previous.settings, corrections=tuple(corrections), junctions=tuple(junctions))
        network = apply_corrections(self._model.network, settings)
        if not np.array_equal(network.base_state.lanes, self.network.base_state.lanes):
            return
        engine = RuleEngine(network, settings, area=self._area, get_movement_flows=previous.compute_movement_flows)
        self.network, self._problem = network, replace(previous, rule_engine=engine, settings=settings)
        vars(self._problem)["static_assignments"] = previous.static_assignments
        self._resolver.network = network
        self._reviewer = LocationReviewer(self._problem, self._resolver)

    def estimate(self, plan: PlanContent, protect: Sequence[Selection] = ()) -> Estimate:
        """Estimate a plan's effect on the first period with the route model.

        Parameters
        ----------
        plan, protect
            As in `street`.

        Returns
        -------
        estimate
            The changes `travel_time_pct` and `distance_pct` (negative is better), the lanes and flow (veh/h) by edge,
            and a `check` of every rule except the limits on added traffic.

        Raises
        ------
        InputError
            If `plan` or `protect` is invalid.
        """
        edits = self._resolver.parse_plan(plan)
        check = self._resolver.add_protection_violations(self._problem.rule_engine.check(edits), edits, protect)
        return self._estimator.estimate_plan(self._resolver.describe_edits(edits), check)

    def estimate_contributions(self, plan: PlanContent) -> list[float | None]:
        """Return, for each edit, the change in travel time (%) that it adds to the others. Positive is harm.

        A value is None if estimates are withheld, or if a trip has no route with or without that edit.
        """
        return self._estimator.estimate_contributions(self._resolver.parse_plan(plan))

    def describe_plan(self, plan: PlanContent | None) -> tuple[DescribedEdit, ...]:
        """Describe each edit of `plan`. Raises `InputError` if `plan` is invalid."""
        return self._resolver.describe_edits(self._resolver.parse_plan(plan))

    def find_protections(self, edit: Edit, protect: Sequence[Selection]) -> list[int]:
        """Return the indices of the entries of `protect` that cover a part of `edit`."""
        return self._resolver.find_protections(edit, protect)

    def check_plan(self, plan: PlanContent, protect: Sequence[Selection] = ()) -> Check:
        """Check every rule, as `evaluate` does. It reassigns each period, so it is slower than `estimate`."""
        edits = self._resolver.parse_plan(plan)
        return self._resolver.add_protection_violations(self._problem.check_plan(edits), edits, protect)


def protect_streets(scenario: Scenario, streets: Sequence[Selection]) -> Scenario:
    """Return `scenario` with `streets` added to its protected streets, and the rule "protected" enabled."""
    if not streets:
        return scenario
    settings = scenario.settings
    disabled_rules = tuple(rule for rule in settings.off if rule != "protected")
    return replace(scenario, settings=replace(settings, protected=(*settings.protected, *streets), off=disabled_rules))
