"""Checks the network-wide effects of closures.

The impact kernels assume that every street keeps an open direction, and skip a closure. No search adds one, so this
analysis need not be incremental.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from trafficopt.core.messages import Message, join_messages
from trafficopt.demand.bus_diversions import BusDiverter
from trafficopt.demand.sumo_demand import name_fixed_route
from trafficopt.demand.trips import Trips
from trafficopt.edits import Plan
from trafficopt.network.buses.diversions import build_access_state
from trafficopt.network.closures import ACCESS_CLASSES, Closure, build_distance_matrix, find_substitute_edges
from trafficopt.network.reachability import build_turn_matrix, find_core_edges
from trafficopt.network.state import NetworkState
from trafficopt.rules.bus_diversions import iterate_closed_paths, list_bus_diversions
from trafficopt.rules.check_result import BusDiversion, Check, ClosureEffects, EdgeFlows, Violation
from trafficopt.rules.engine import RuleEngine
from trafficopt.rules.segment_attributes import compute_segment_attributes


class ClosureRuleEngine(RuleEngine):
    """A `RuleEngine` whose `check` also covers closures. It counts those of `trips` whose ends they move."""

    def __init__(self, *arguments: Any, trips: Trips, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._trips = trips

    def check(self, plan: Plan, flows: EdgeFlows | None = None) -> Check:
        check = super().check(plan, flows)
        if any(violation.rule == "conflict" for violation in check.violations):
            return check
        state, closures = self.network.initial_state, dict[int, list[int]]()  # the closed edges by edit index
        for index, edit in enumerate(plan):
            state = state.apply(delta := edit.apply(state))
            if "closure" in delta:
                closures[index] = list(delta["closure"])
        if plan and (given_edges := list(self.network.initial_state.relocated_edges)):  # it may block a diversion
            check = replace(check, violations=(*self._check_fixed_routes(state, given_edges, None), *check.violations))
        if not closures:
            return check
        access_edges = np.flatnonzero(state.closure == Closure.THROUGH_TRAFFIC).tolist()
        access_state = build_access_state(state)
        violations, notes, diversions = list[Violation](), defaultdict[int, list[str]](list), list[BusDiversion]()
        for index, edges in closures.items():
            edit_diversions = list_bus_diversions(access_state, set(edges).difference(access_edges), self._trips)
            diversions += edit_diversions
            sentences = list(map(_format_diversion, edit_diversions))
            if sentences and self._rule_set.is_active("bus_route"):
                violations.append(self.build_violation("bus_route", join_messages(sentences, " "), index))
            else:
                notes[index] += sentences
            violations += [*self._check_fixed_routes(state, edges, index), *self._check_detours(state, edges, index)]
            notes[index] += self._describe_side_effects(state, edges, plan[index].segments)
        first_index = next(iter(closures))
        violations += [
            *self._check_reachability(state, first_index),
            *self._check_emergencies(access_state, first_index),
        ]
        return replace(
            check,
            violations=(*violations, *check.violations),
            site_checks=tuple((*checks, *notes[index]) for index, checks in enumerate(check.site_checks)),
            closures=ClosureEffects(*self._measure_moved_trips(state, state.relocated_edges), tuple(diversions)),
        )

    def _check_fixed_routes(self, state: NetworkState, edges: list[int], index: int | None) -> Iterator[Violation]:
        """Yield a violation if a SUMO model's vehicle with a fixed route can neither use `edges` nor be diverted."""
        diverter, closed_edges = BusDiverter(state, self._trips), set(edges)
        names, blocked_edges = dict[str, None](), set[int]()
        for vehicle in self._trips.fixed_vehicles:
            sumo_class = self._trips.fleet[vehicle.type_index].sumo_class
            used_edges = closed_edges.intersection(vehicle.edges)
            if sumo_class in ACCESS_CLASSES:
                used_edges &= diverter.closed_edges
            if used_edges and not (sumo_class in ACCESS_CLASSES and diverter.divert_vehicle(vehicle)):
                names[name_fixed_route(vehicle, sumo_class)] = None
                blocked_edges |= used_edges
        if names:
            values = {"street": self.network.get_label(min(blocked_edges)), "lines": ", ".join(list(names)[:10])}
            yield self._rule_set.build_violation("fixed_route", values, index)

    def _check_detours(self, state: NetworkState, edges: list[int], index: int) -> list[Violation]:
        """Return the violations of the longest detour between two streets that `edges` linked."""
        if not (paths := list(iterate_closed_paths(state, edges))):
            return []
        starts, ends, closed_m = map(np.array, zip(*paths, strict=True))
        sources, rows = np.unique(starts, return_inverse=True)
        added_m = dijkstra(build_distance_matrix(self.network, state.is_open), indices=sources)[rows, ends] - closed_m
        longest = (added_m := np.where(np.isfinite(added_m), added_m, 0)).argmax()  # no route is another rule's case
        street, other = (self.network.get_label(path_ends.item(longest)) for path_ends in (starts, ends))
        return self._rule_set.check_limit("detour_m", round(added_m[longest]), index, street=street, other=other)

    def _check_reachability(self, state: NetworkState, index: int) -> list[Violation]:
        """In a SUMO model, streets lead out of the network, so only its trips can show whether a route is lost."""
        was_core, is_core = (find_core_edges(build_turn_matrix(arm)) for arm in (self.network.initial_state, state))
        if self.network.sumo or not len(edges := np.flatnonzero(was_core & ~is_core & (state.lanes > 0))):
            return []
        streets = ", ".join(list(dict.fromkeys(map(self.network.get_label, edges.tolist())))[:10])
        message = Message("The closure would cut off {streets}. Close them too, or close less.", streets=streets)
        return [self.build_violation("reachable", message, index)]

    def _check_emergencies(self, state: NetworkState, index: int) -> Iterator[Violation]:
        """Yield the violations of the largest delays to the nearest hospital, and from the nearest fire station."""
        attributes, is_open = compute_segment_attributes(self.network, self.settings, None), state.lanes > 0
        matrices = [build_turn_matrix(arm) for arm in (self.network.initial_state, state)]
        for measure, has_station, graphs in (
            ("hospital_delay_s", attributes.has_hospital, [matrix.T for matrix in matrices]),
            ("fire_delay_s", attributes.has_fire_station, matrices),
        ):
            if not len(stations := np.flatnonzero(np.repeat(has_station, 2))):
                continue
            before_s, after_s = (
                dijkstra(graph, indices=stations, min_only=True).reshape(-1, 2).min(axis=1) for graph in graphs
            )
            is_served = np.isfinite(before_s) & np.isfinite(after_s) & is_open.reshape(-1, 2).any(axis=1)
            delay_s = np.subtract(after_s, before_s, out=np.zeros(len(after_s)), where=is_served)
            street = self.network.get_label(2 * int(delay_s.argmax()))
            yield from self._rule_set.check_limit(measure, round(delay_s.max()), index, street=street)

    def _describe_side_effects(self, state: NetworkState, edges: list[int], named_segments: list[int]) -> Iterator[str]:
        """Yield a sentence on the streets that close with the named ones, and one on the trips whose ends move."""
        if labels := dict.fromkeys(self.network.get_label(edge) for edge in edges if edge >> 1 not in named_segments):
            yield Message(
                "Parts of these streets lead only to or from the closure, and close too: {streets}.",
                streets=", ".join(labels),
            )
        count, mean_m = self._measure_moved_trips(state, edges)
        if count:
            yield Message(
                "{count:,} trip starts or ends on the closed street. It moves {distance:,} m, with and without "
                "the closure.",
                "{count:,} trips start or end on the closed street. They move {distance:,} m on average, with and "
                "without the closure.",
                count=count,
                distance=mean_m,
            )

    def _measure_moved_trips(self, state: NetworkState, edges: Collection[int]) -> tuple[int, int]:
        """Return the number of trips with an end that moves from one of `edges`, and its mean metres."""
        trips, xy, distance_m = self._trips, self.network.midpoints, np.full(len(state.lanes), np.nan)
        one_sided_edges = trips.access_points[trips.access_points[:, 1] < 0, 0]
        distance_m[np.intersect1d(one_sided_edges, list(edges))] = 0  # at least to the opposite direction
        for edge, substitutes in find_substitute_edges(state).items():
            if edge in edges:
                distance_m[edge] = min(
                    np.hypot(*(xy[other >> 1] - xy[edge >> 1])) for other in substitutes if other >= 0
                )
        moved_m = distance_m[trips.end_edges]
        trip_count = int(np.isfinite(moved_m).any(axis=0).sum())
        return trip_count, round(np.nanmean(moved_m)) if trip_count else 0


def _format_diversion(diversion: BusDiversion) -> Message:
    sentence = (
        Message("Line {line} could no longer follow its route at {street}, and no diversion was found.")
        if diversion.added_m is None
        else Message("Line {line} could no longer follow its route at {street}. Divert it via {via} ({added:+,} m).")
    )
    return sentence.format(
        line=diversion.line, street=diversion.street, via=", ".join(diversion.via), added=diversion.added_m or 0
    )
