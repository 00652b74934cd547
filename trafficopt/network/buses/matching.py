"""Matches bus routes to edges, with a hidden Markov model that has a state for streets that the network lacks."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trafficopt.network.arrays import Floats
from trafficopt.network.buses.services import BusLeg, BusPattern, BusService
from trafficopt.network.model import Network

_SAMPLE_SPACING_M, _STOP_SPACING_M = 50.0, 10.0  # of the points at which a route is matched, and stops are located
_MAX_OFFSET_M, _OFFSET_DEVIATION_M = 30.0, 10.0  # between a sample and its edge
_MIN_HEADING_COSINE = 0.5
_MAX_CANDIDATE_COUNT = 6
_OFF_NETWORK_COST, _SWITCH_COST = 5.0, 6.0  # negative log-likelihoods: of an unmatched sample, and of a leg's end
_MAX_BRIDGED_M, _MAX_BRIDGE_EXCESS_M = 250.0, 150.0  # an unmatched part this short is a junction's interior
_MIN_LEG_M = 200.0
_MAX_STOP_OFFSET_M, _MIN_STOP_DISTANCE_M = 60.0, 40.0  # two stops that are closer are one stop and its platform
_MAX_ROUTE_M = 2e6
_ASSUMED_SPEED_MPS = 5.0  # including stops; without a timetable, it determines when a bus reaches each leg


class _Candidate(NamedTuple):
    edge: int
    position_m: float  # along the edge
    route_m: float  # along the route
    cost: float


@dataclass
class _MatchedLeg:
    """`route_m` and `leg_m` are the positions of the matched samples, along the route and along `edges`."""

    edges: list[int]
    last: _Candidate
    route_m: list[float] = field(default_factory=list)
    leg_m: list[float] = field(default_factory=list)


def match_patterns(network: Network, patterns: Iterable[BusPattern]) -> tuple[BusService, ...]:
    """Return the service of each of `patterns` that has a leg on the base state of the georeferenced `network`."""
    if not (patterns := list(patterns)):
        return ()
    return tuple(filter(None, map(_Matcher(network).match_pattern, patterns)))


class _Matcher:
    def __init__(self, network: Network) -> None:
        self._network, self._tree, is_open = network, shapely.STRtree(network.lines), network.base_state.is_open
        entry, exit = (edges[is_open].astype(np.int32) for edges in (network.movements.entry, network.movements.exit))
        self._matrix = csr_array((network.length_m[entry], (entry, exit)), shape=(len(network.source),) * 2)
        self._searches: dict[int, tuple[float, dict[int, tuple[float, int]]]] = {}  # the limit and result, by source

    def match_pattern(self, pattern: BusPattern) -> BusService | None:
        assert self._network.coordinate_system
        to_metres = self._network.coordinate_system.to_metres
        stops = to_metres(pattern.stops)
        points = to_metres(np.concatenate(pattern.paths)) if pattern.paths else stops
        if len(points) < 2 or not np.isfinite(points).all():
            return None
        points_m = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
        if not _MIN_LEG_M <= points_m[-1] <= _MAX_ROUTE_M:
            return None
        stops_m, extent_m = points_m, np.array([0, points_m[-1]])
        if pattern.paths:
            stops_m = _locate_stops(stops, points, points_m)
            if pattern.stop_times_s is not None:  # a journey may use only a part of its shape
                extent_m = np.where(np.isnan(stops_m[[0, -1]]), extent_m, stops_m[[0, -1]])
            samples_m = np.arange(extent_m[0] + _SAMPLE_SPACING_M / 2, extent_m[1], _SAMPLE_SPACING_M)
            before, samples, after = (
                _interpolate_points(points, points_m, samples_m + shift_m) for shift_m in (-10, 0, 10)
            )
            candidates = self._find_candidates(samples, samples_m, after - before)
            path_ends = np.cumsum([len(path) for path in pattern.paths])
            for index in np.flatnonzero(np.isin(np.searchsorted(points_m, samples_m), path_ends)).tolist():
                candidates[index] = []
        else:
            candidates = self._find_candidates(stops, points_m, None)
        if not any(candidates):
            return None
        legs = [
            leg
            for leg in self._join_legs(self._decode_best_path(candidates))
            if leg.route_m[-1] - leg.route_m[0] >= _MIN_LEG_M
        ]
        return self._build_service(pattern, legs, stops_m, extent_m) if legs else None

    def _find_candidates(self, samples: Floats, samples_m: Floats, headings: Floats | None) -> list[list[_Candidate]]:
        network, points = self._network, shapely.points(samples)
        indices, segments = self._tree.query(points, "dwithin", _MAX_OFFSET_M)
        lines = network.lines[segments]
        offset_m, line_m = shapely.distance(lines, points[indices]), shapely.line_locate_point(lines, points[indices])
        behind, ahead = (
            shapely.get_coordinates(shapely.line_interpolate_point(lines, (line_m + shift_m).clip(0)))
            for shift_m in (-10, 10)
        )
        from_middle_m, candidates = line_m - shapely.length(lines) / 2, [list[_Candidate]() for _ in samples]
        for side, sign in enumerate((1, -1)):
            edges = 2 * segments + side
            is_valid = network.base_state.lanes[edges] > 0
            if headings is not None:
                norms = np.hypot(*(ahead - behind).T) * np.hypot(*headings[indices].T)
                is_valid &= sign * ((ahead - behind) * headings[indices]).sum(axis=1) > _MIN_HEADING_COSINE * norms
            columns = (
                *(indices, edges, network.length_m[edges] / 2 + sign * from_middle_m, samples_m[indices]),
                (offset_m / _OFFSET_DEVIATION_M) ** 2 / 2,
            )
            for index, *values in zip(*(column[is_valid].tolist() for column in columns), strict=True):
                candidates[index].append(_Candidate(*values))
        return [sorted(options, key=lambda option: option.cost)[:_MAX_CANDIDATE_COUNT] for options in candidates]

    def _decode_best_path(self, candidates: list[list[_Candidate]]) -> list[_Candidate | None]:
        """Return the most likely candidate of each sample, or None where it is off the network (Viterbi)."""
        costs: dict[_Candidate | None, float] = {None: 0.0}
        predecessors = []
        for index, options in enumerate(candidates):
            best = {
                option: min(
                    (
                        (cost + (self._compute_transition_cost(previous, option) if index else 0.0), previous)
                        for previous, cost in costs.items()
                    ),
                    key=lambda entry: entry[0],
                )
                for option in (*options, None)
            }
            costs = {
                option: cost + (option.cost if option else _OFF_NETWORK_COST) for option, (cost, _) in best.items()
            }
            predecessors.append({option: previous for option, (_, previous) in best.items()})
        states = [min(costs, key=costs.__getitem__)]
        for links in predecessors[:0:-1]:
            states.append(links[states[-1]])
        return states[::-1]

    def _compute_transition_cost(self, start: _Candidate | None, end: _Candidate | None) -> float:
        if not (start and end):
            return _SWITCH_COST if start or end else 0.0
        step_m = end.route_m - start.route_m
        return abs(self._measure_distance(start, end, 3 * step_m + 150) - step_m) / (20 + 0.3 * step_m)

    def _measure_distance(self, start: _Candidate, end: _Candidate, limit_m: float) -> float:
        """Return the metres from `start` to `end` by open movements, or infinity if they exceed `limit_m`."""
        required_m = limit_m + self._network.length_m.item(start.edge)
        if self._searches.get(start.edge, (0.0,))[0] < required_m:
            distances_m, previous = dijkstra(
                self._matrix, indices=start.edge, limit=required_m, return_predecessors=True
            )
            edges = np.flatnonzero(np.isfinite(distances_m))
            values = zip(distances_m[edges].tolist(), previous[edges].tolist(), strict=True)
            self._searches[start.edge] = required_m, dict(zip(edges.tolist(), values, strict=True))
        distance_m = self._searches[start.edge][1].get(end.edge, (math.inf,))[0] + end.position_m - start.position_m
        return distance_m if -_MAX_OFFSET_M <= distance_m <= limit_m else math.inf

    def _join_legs(self, states: list[_Candidate | None]) -> Iterator[_MatchedLeg]:
        leg = None
        for is_matched, run in groupby(states, bool):
            for index, state in enumerate(filter(None, run) if is_matched else ()):
                if leg and not index:
                    gap_m = state.route_m - leg.last.route_m
                    limit_m = gap_m + _MAX_BRIDGE_EXCESS_M
                    if gap_m > _MAX_BRIDGED_M or math.isinf(self._measure_distance(leg.last, state, limit_m)):
                        yield leg
                        leg = None
                if leg:
                    self._extend_leg(leg, state)
                else:
                    leg = _MatchedLeg([state.edge], state, [state.route_m], [state.position_m])
        if leg:
            yield leg

    def _extend_leg(self, leg: _MatchedLeg, state: _Candidate) -> None:
        search, path = self._searches[leg.last.edge][1], [state.edge]
        while path[-1] != leg.last.edge:
            path.append(search[path[-1]][1])
        leg.edges += path[-2::-1]
        leg.leg_m.append(leg.leg_m[-1] + search[state.edge][0] + state.position_m - leg.last.position_m)
        leg.route_m.append(state.route_m)
        leg.last = state

    def _build_service(
        self, pattern: BusPattern, matched_legs: list[_MatchedLeg], stops_m: Floats, extent_m: Floats
    ) -> BusService:
        # A bus waits at a terminus outside its journey.
        served_m = stops_m[
            (stops_m > extent_m[0] + _MIN_STOP_DISTANCE_M) & (stops_m < extent_m[1] - _MIN_STOP_DISTANCE_M)
        ]
        served_m = served_m[np.diff(served_m, prepend=-np.inf) > _MIN_STOP_DISTANCE_M]
        legs, spans = zip(*(self._build_leg(leg, served_m) for leg in matched_legs), strict=True)
        spans_m, timetable_s = np.clip(spans, *extent_m), None
        departures_s = pattern.departures_s[:, None] + spans_m[:, 0] / _ASSUMED_SPEED_MPS
        is_located = np.isfinite(stops_m)
        if pattern.stop_times_s is not None and (np.isfinite(pattern.stop_times_s) & is_located).any(axis=1).all():
            times_s = np.array(
                [
                    np.interp(spans_m, stops_m[is_known], row[is_known])
                    for row in pattern.stop_times_s
                    if (is_known := is_located & np.isfinite(row)).any()
                ]
            )
            departures_s, timetable_s = times_s[..., 0], np.diff(times_s).sum(axis=(1, 2))
        coverage_pct = min(100 * float(np.diff(spans_m).sum() / np.ptp(extent_m)), 100.0)
        return BusService(pattern.line, pattern.direction, legs, departures_s, timetable_s, coverage_pct)

    def _build_leg(self, leg: _MatchedLeg, stops_m: Floats) -> tuple[BusLeg, tuple[float, float]]:
        """Return the leg, and the positions of its ends along the route. An end edge that it barely uses is omitted."""
        edges = np.array(leg.edges)
        ends_m = np.append(0, self._network.length_m[edges].cumsum())
        leg_m = np.maximum.accumulate(leg.leg_m)
        if len(edges) > 1 and leg_m[-1] < ends_m[-2:].mean():
            edges, ends_m = edges[:-1], ends_m[:-1]
        if len(edges) > 1 and leg_m[0] > ends_m[:2].mean():
            edges, ends_m = edges[1:], ends_m[1:]
        # Beyond the outermost samples, both positions advance equally.
        route_m, leg_m = (np.r_[values[0] - 1e6, values, values[-1] + 1e6] for values in (leg.route_m, leg_m))
        positions = np.interp(np.interp(stops_m, route_m, leg_m), ends_m, np.arange(len(ends_m)), -1, -1)
        indices, fractions = np.divmod(positions[(positions >= 0) & (positions < len(edges))], 1)
        counts, sums = (np.bincount(indices.astype(int), weights, len(edges)) for weights in (None, fractions))
        start_m, end_m = np.interp(ends_m[[0, -1]], leg_m, route_m).tolist()
        return BusLeg(edges, counts, sums / counts.clip(1)), (start_m, end_m)


def _interpolate_points(points: Floats, points_m: Floats, positions_m: Floats) -> Floats:
    return np.column_stack([np.interp(positions_m, points_m, axis) for axis in points.T])


def _locate_stops(stops: Floats, points: Floats, points_m: Floats) -> Floats:
    """Return the non-decreasing positions of `stops` along the route that are closest in all; NaN for a remote stop."""
    grid_m = np.linspace(0, points_m[-1], math.ceil(points_m[-1] / _STOP_SPACING_M) + 1)
    grid = _interpolate_points(points, points_m, grid_m)
    offsets_m = [np.hypot(*(grid - stop).T).clip(max=_MAX_STOP_OFFSET_M).astype(np.float32) for stop in stops]
    totals_m = offsets_m[:1]
    for offset_m in offsets_m[1:]:
        totals_m.append(offset_m + np.minimum.accumulate(totals_m[-1]))
    stops_m, index = np.full(len(stops), np.nan), len(grid)
    for stop in reversed(range(len(stops))):
        index = int(totals_m[stop][: index + 1].argmin())
        if offsets_m[stop][index] < _MAX_STOP_OFFSET_M:
            stops_m[stop] = grid_m[index]
    return stops_m
