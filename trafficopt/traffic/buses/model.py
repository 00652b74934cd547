"""The buses of one period, and their routes in any network state."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from trafficopt.core.errors import RunError
from trafficopt.demand.bus_diversions import BusDiverter
from trafficopt.demand.fleet import BUS, list_occupancies
from trafficopt.demand.trips import FixedVehicle, Trips
from trafficopt.files.array_cache import compute_digest
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.buses.diversions import (
    build_access_state,
    build_diversion_costs,
    compute_shortcut_m,
    divert_leg,
    list_movements,
)
from trafficopt.network.buses.services import DWELL_S, BusLeg, BusService
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState
from trafficopt.traffic.buses.lines import BusLine
from trafficopt.traffic.buses.runs import BusRuns, draw_lateness_s
from trafficopt.traffic.capacity import GIVE_WAY_S, SIGNAL_DELAY_S, compute_pcu
from trafficopt.traffic.routing.assignment import Assignment
from trafficopt.traffic.routing.assignment_iteration import FREE_FLOW_TIME, compute_travel_times
from trafficopt.traffic.routing.graph import Graph

_CACHED_ROUTES_COUNT = 16


class _ScheduledLeg(NamedTuple):
    leg: BusLeg
    movements: Ints
    line: int
    journeys: Ints
    departures_s: Floats  # by journey


@dataclass(frozen=True, eq=False)
class BusRoutes:
    """The buses in one network state. Totals by line cover all its journeys."""

    runs: BusRuns  # on time
    run_lines: Ints
    run_journeys: Ints
    passes: csr_array  # by line and element of the graph; it includes a SUMO model's own lines
    background_passes: Floats  # by element, of `runs` only
    dwell_s: Floats  # by line, in the simulated parts
    # By line: the parts that the network for cars lacks in this state, and the shortcuts that diversions would give.
    unsimulated_s: Floats
    unsimulated_m: Floats
    blocked_lines: tuple[int, ...]  # those that have no route
    fixed_vehicles: tuple[FixedVehicle, ...]  # those of the trips, with the buses diverted


class BusModel:
    """The lines of a SUMO model, which are among the fixed vehicles of `trips`, followed by the timetabled lines.

    A timetabled journey belongs to the period if it enters the network while `trips` depart.
    """

    def __init__(self, network: Network, trips: Trips, graph: Graph) -> None:
        self._network, self._trips, self._graph = network, trips, graph
        self.window_s = float(trips.window_s.min(initial=np.inf)), float(trips.window_s.max(initial=0))
        self.lines, self._legs, self.timetabled_journey_count = list[BusLine](), list[_ScheduledLeg](), 0
        self.fixed_vehicle_lines = np.full(len(trips.fixed_vehicles), -1)  # -1 for a vehicle that is on no line
        self._add_model_lines()
        self.has_model_lines = bool(self.lines)
        self._add_timetabled_lines()
        self._routes: dict[Hashable, BusRoutes] = {}
        self._lock = threading.Lock()

    def _add_model_lines(self) -> None:
        vehicles_by_line = defaultdict(list)
        for index, vehicle in enumerate(self._trips.fixed_vehicles):
            if vehicle.line:
                vehicles_by_line[vehicle.line].append(index)
        for names, indices in sorted(vehicles_by_line.items()):
            self.fixed_vehicle_lines[indices] = len(self.lines)
            self.lines.append(BusLine(*names, len(indices)))

    def _add_timetabled_lines(self) -> None:
        services_by_line = defaultdict[tuple[str, str], list[tuple[BusService, Flags]]](list)
        for service in self._network.features.bus_services:
            entry_s = service.departures_s[:, 0]
            if (is_in_period := (entry_s >= self.window_s[0]) & (entry_s < self.window_s[1])).any():
                services_by_line[service.line, service.direction].append((service, is_in_period))
        for names, services in sorted(services_by_line.items()):
            coverages_pct, timetables_s = list[float](), list[float]()
            for service, is_in_period in services:
                journeys = self.timetabled_journey_count + np.arange(is_in_period.sum())
                self.timetabled_journey_count += len(journeys)
                self._legs += [
                    _ScheduledLeg(leg, list_movements(self._network, leg.edges), len(self.lines), journeys, times_s)
                    for leg, times_s in zip(service.legs, service.departures_s[is_in_period].T, strict=True)
                ]
                coverages_pct += [service.coverage_pct] * len(journeys)
                timetables_s += [] if service.timetable_s is None else service.timetable_s[is_in_period].tolist()
            timetable_s = round(float(np.mean(timetables_s)), 1) if len(timetables_s) == len(coverages_pct) else None
            self.lines.append(BusLine(*names, len(coverages_pct), round(float(np.mean(coverages_pct)), 1), timetable_s))

    @cached_property
    def journey_counts(self) -> Ints:
        return np.array([line.journeys for line in self.lines], dtype=int)

    @cached_property
    def occupancies(self) -> Floats:
        """By line: the persons in a vehicle."""
        by_type = list_occupancies((*self._trips.fleet, BUS), self._network.occupancies)
        occupancies = np.full(len(self.lines), by_type[-1])
        for vehicle, line in zip(self._trips.fixed_vehicles, self.fixed_vehicle_lines.tolist(), strict=True):
            if line >= 0:
                occupancies[line] = by_type[vehicle.type_index]
        return occupancies

    @cached_property
    def car_occupancy(self) -> float:
        """The mean persons in a vehicle of the route model's trips. It is a divisor, so it is never 0."""
        occupancies = list_occupancies(self._trips.fleet, self._network.occupancies)
        return max(float(occupancies[self._trips.type_index].mean()), 0.01)

    def get_line_weights(self, counts_persons: bool) -> Floats:
        """Return, by line, the number of cars for which a bus counts in the route model's estimates.

        In vehicle time a SUMO model's own lines have weight 0, as its other vehicles with fixed routes do.
        """
        if counts_persons:
            return self.occupancies / self.car_occupancy
        return (np.arange(len(self.lines)) > self.fixed_vehicle_lines.max(initial=-1)).astype(float)

    @cached_property
    def free_flow_s(self) -> Floats:
        """By run of the base state: the time at the speed limit, with the stops."""
        runs, base = self.get_routes(self._network.base_state).runs, self._network.base_state
        time_s = (self._network.length_m / base.speed_mps)[self._graph.head[runs.arcs]] + runs.dwell_s
        return np.diff(np.append(0, time_s.cumsum())[runs.starts])

    def get_routes(self, state: NetworkState) -> BusRoutes:
        """Return the routes in `state`. They depend on its open streets and turns, and never on the traffic."""
        key: Hashable = None  # without a closure, a SUMO model's own lines are the same in every state
        if self._legs or (self.lines and "closure" in state.overrides):
            arrays = state.is_open, state.closure, state.has_signal, state.speed_mps
            key = compute_digest(*(array.tobytes() for array in arrays)), state.either_side
        with self._lock:
            self._routes[key] = routes = self._routes.pop(key, None) or self._build_routes(state)
            if len(self._routes) > _CACHED_ROUTES_COUNT:
                del self._routes[next(iter(self._routes))]
        return routes

    def draw_runs(self, state: NetworkState, seed: int) -> BusRuns:
        """Return the runs in `state` with the departures of `seed`. Raises `RunError` if a line has no route."""
        routes = self.get_routes(state)
        if lines := [self.lines[index] for index in routes.blocked_lines]:
            raise RunError(
                f"Bus line {lines[0].name} has no lawful route round the closed "
                "streets or turns, so it cannot be simulated. Close less, or close to through traffic only."
            )
        lateness_s = draw_lateness_s(self.timetabled_journey_count, seed)[routes.run_journeys]
        return replace(routes.runs, depart_s=np.round(routes.runs.depart_s + lateness_s, 2))

    def divert_trips(self, state: NetworkState) -> Trips:
        """Return the trips, with a SUMO model's own buses on their routes in `state`."""
        if not (vehicles := self._trips.sumo_vehicles):
            return self._trips
        return replace(self._trips, sumo_vehicles=replace(vehicles, fixed=self.get_routes(state).fixed_vehicles))

    def compute_background_flow(self, state: NetworkState) -> Floats:
        """Return, by element, the pcu/h of the timetabled buses in the lanes for cars."""
        passes = self.get_routes(state).background_passes
        return passes * (state.bus_lanes == 0)[self._graph.element_edges] * compute_pcu(BUS) / self._trips.duration_h

    def update_background_flow(self, assignment: Assignment) -> Assignment:
        """Return `assignment` with the buses on their routes and in their lanes of its network state."""
        if assignment.bus_flow is None:
            return assignment
        bus_flow = self.compute_background_flow(assignment.network_state)
        if not len(elements := np.flatnonzero(bus_flow != assignment.bus_flow)):
            return assignment
        flow, cost = assignment.flow + (bus_flow - assignment.bus_flow), assignment.cost.copy()
        cost[elements] = compute_travel_times(assignment.delay_parameters[elements], flow[elements])
        return replace(assignment, flow=flow, cost=cost, bus_flow=bus_flow)

    def compute_costs(self, assignment: Assignment) -> Floats:
        """Return a bus's seconds by element, without stops: a car's, but free flow in a bus lane and on its turns."""
        state, free_flow_s = assignment.network_state, assignment.delay_parameters[:, FREE_FLOW_TIME]
        bus_cost = np.where((state.bus_lanes > 0)[self._graph.element_edges], free_flow_s, assignment.cost)
        empty_street_s = np.append(np.zeros(len(self._graph.head)), self._network.length_m / state.speed_mps)
        return np.where(np.isfinite(bus_cost), bus_cost, empty_street_s)

    def estimate_line_times(self, assignment: Assignment) -> Floats:
        """Return the total seconds of all journeys of each of `lines`; infinite for a line without a route."""
        if not self.lines:
            return np.zeros(0)
        routes = self.get_routes(assignment.network_state)
        times_s = routes.passes @ self.compute_costs(assignment) + routes.dwell_s + routes.unsimulated_s
        times_s[list(routes.blocked_lines)] = np.inf
        return times_s

    def estimate_total_s(self, assignment: Assignment, counts_persons: bool) -> float:
        """Return the seconds of all lines, weighted by `get_line_weights`; infinite if a line has no route."""
        times_s = self.estimate_line_times(assignment)
        return float(times_s @ self.get_line_weights(counts_persons)) if np.isfinite(times_s).all() else np.inf

    def _build_routes(self, state: NetworkState) -> BusRoutes:
        network, graph, line_count = self._network, self._graph, len(self.lines)
        unsimulated_s, unsimulated_m, dwell_s = np.zeros((3, line_count))
        blocked_lines, parts = list[int](), list[tuple[_ScheduledLeg, BusLeg, float]]()  # with the time to reach it
        for scheduled, leg, is_simulated, shortcut_m in self._iterate_diverted_legs(state, blocked_lines):
            edges, count = leg.edges, len(scheduled.journeys)
            drive_s = network.length_m[edges] / state.speed_mps[edges] + DWELL_S * leg.stop_counts
            # SUMO simulates the junction at the start of an edge only between two simulated edges.
            junction_s = np.where(state.has_signal[network.source[edges]], SIGNAL_DELAY_S, GIVE_WAY_S)
            junction_s[0] = 0
            has_junction = is_simulated & np.roll(is_simulated, 1)
            shortcut_s = shortcut_m / state.speed_mps[edges].mean()
            unsimulated_s[scheduled.line] += count * (
                drive_s[~is_simulated].sum() + junction_s[~has_junction].sum() + shortcut_s
            )
            unsimulated_m[scheduled.line] += count * (network.length_m[edges[~is_simulated]].sum() + shortcut_m)
            dwell_s[scheduled.line] += count * DWELL_S * leg.stop_counts[is_simulated].sum()
            for start, stop in np.flatnonzero(np.diff(is_simulated, prepend=False, append=False)).reshape(-1, 2):
                parts.append((scheduled, _slice_leg(leg, start, stop), (drive_s + junction_s)[:start].sum()))
        runs = [
            (leg, arcs, scheduled.line, journey, depart_s + offset_s)
            for scheduled, leg, offset_s in parts
            for arcs in [np.append(len(graph.tail) + leg.edges[0], list_movements(network, leg.edges))]
            for journey, depart_s in zip(scheduled.journeys.tolist(), scheduled.departures_s.tolist(), strict=True)
        ]
        legs, arc_lists, lines, journeys, departures_s = zip(*runs, strict=True) if runs else ((),) * 5
        bus_runs = BusRuns(
            arcs=np.concatenate([[], *arc_lists]).astype(np.int32),
            starts=np.cumsum([0, *map(len, arc_lists)]),
            dwell_s=DWELL_S * np.concatenate([[], *(leg.stop_counts for leg in legs)]),
            stop_positions=np.concatenate([[], *(leg.stop_positions for leg in legs)]),
            depart_s=np.array(departures_s),
        )
        run_lines = np.array(lines, dtype=int)
        elements = np.append(bus_runs.arcs, len(graph.head) + graph.head[bus_runs.arcs])
        passes = self._count_passes(np.tile(np.repeat(run_lines, np.diff(bus_runs.starts)), 2), elements)
        diverter, fixed_vehicles = BusDiverter(state, self._trips), list(self._trips.fixed_vehicles)
        for index, line in enumerate(self.fixed_vehicle_lines.tolist()):
            if line < 0:
                continue
            if not (diverted := diverter.divert_vehicle(fixed_vehicles[index])):
                blocked_lines.append(line)
                continue
            fixed_vehicles[index], shortcut_m = diverted.vehicle, compute_shortcut_m(diverted.bypasses)
            unsimulated_m[line] += shortcut_m
            unsimulated_s[line] += shortcut_m * diverted.vehicle.free_flow_s / diverted.vehicle.route_m
        return BusRoutes(
            runs=bus_runs,
            run_lines=run_lines,
            run_journeys=np.array(journeys, dtype=int),
            passes=passes + self._count_model_passes(fixed_vehicles),
            background_passes=passes.sum(axis=0),
            dwell_s=dwell_s + self._model_dwell_s,
            unsimulated_s=unsimulated_s,
            unsimulated_m=unsimulated_m,
            blocked_lines=tuple(dict.fromkeys(blocked_lines)),
            fixed_vehicles=tuple(fixed_vehicles),
        )

    def _iterate_diverted_legs(
        self, state: NetworkState, blocked_lines: list[int]
    ) -> Iterator[tuple[_ScheduledLeg, BusLeg, Flags, float]]:
        """Yield each leg in `state`, whether SUMO simulates each of its edges, and the shortcut of its diversions.

        The closed ends of a leg are not simulated, and neither are they in the control state of that closure. Appends
        the lines without a route to `blocked_lines`.
        """
        access_state, is_user_model = build_access_state(state), bool(self._network.sumo)
        get_costs = cache(partial(build_diversion_costs, access_state))
        is_valid_end = access_state.lanes > 0
        is_valid_end[[] if is_user_model else list(state.either_side)] = False
        has_sumo_edge = (access_state if is_user_model else state).lanes > 0
        for scheduled in self._legs:
            leg, valid_indices = scheduled.leg, np.flatnonzero(is_valid_end[scheduled.leg.edges])
            start, stop = (valid_indices[0], valid_indices[-1] + 1) if len(valid_indices) else (0, 0)
            head, middle, tail = (_slice_leg(leg, *span) for span in pairwise((0, start, stop, len(leg.edges))))
            is_open = access_state.is_open[scheduled.movements[start : max(stop - 1, 0)]].all()
            diverted = (middle, []) if is_open else divert_leg(access_state, get_costs(), middle)
            if not diverted or (is_user_model and len(middle.edges) < len(leg.edges)):
                blocked_lines.append(scheduled.line)
                continue
            middle, bypasses = diverted
            is_simulated = np.pad(has_sumo_edge[middle.edges], (len(head.edges), len(tail.edges)))
            arrays = zip(*(vars(part).values() for part in (head, middle, tail)), strict=True)
            yield scheduled, BusLeg(*map(np.concatenate, arrays)), is_simulated, compute_shortcut_m(bypasses)

    def _count_model_passes(self, fixed_vehicles: Iterable[FixedVehicle]) -> csr_array:
        network, first_edge, pairs = self._network, len(self._graph.head), list[tuple[int, int]]()
        for vehicle, line in zip(fixed_vehicles, self.fixed_vehicle_lines.tolist(), strict=True):
            if line >= 0 and network.sumo:
                pairs += [(line, first_edge + edge) for edge in vehicle.edges if edge >= 0]
                pairs += [
                    (line, network.get_movement(*turn))
                    for turn in pairwise(vehicle.edges)
                    if turn in network.sumo.links
                ]
        return self._count_passes(*np.array(pairs, dtype=int).reshape(-1, 2).T)

    @cached_property
    def _model_dwell_s(self) -> Floats:
        """By line: an estimate of the time that a SUMO model's own buses spend at stops."""
        stop_counts = [vehicle.xml.count(b"<stop ") for vehicle in self._trips.fixed_vehicles]
        return DWELL_S * np.bincount(self.fixed_vehicle_lines + 1, stop_counts, len(self.lines) + 1)[1:]

    def _count_passes(self, lines: Ints, elements: Ints) -> csr_array:
        shape = len(self.lines), len(self._graph.head) + self._graph.edge_count
        return csr_array((np.ones(len(lines)), (lines, elements)), shape=shape)


def _slice_leg(leg: BusLeg, start: int, stop: int) -> BusLeg:
    return BusLeg(leg.edges[start:stop], leg.stop_counts[start:stop], leg.stop_positions[start:stop])
