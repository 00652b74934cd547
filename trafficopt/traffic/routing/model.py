"""The route model: the operations that derive one immutable assignment from another."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trafficopt.core.offloading import mark_offloadable
from trafficopt.demand.trips import Trips
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState
from trafficopt.traffic.buses.model import BusModel
from trafficopt.traffic.capacity import compute_pcu
from trafficopt.traffic.routing.assignment import CONVERGED, EXACT, REFINED, WARM_START, Assignment, StoppingRule
from trafficopt.traffic.routing.assignment_iteration import (
    DELAY_PARAMETER_COUNT,
    OFFSET,
    ElementLoads,
    RerouteCandidates,
    compute_travel_times,
    run_iteration,
)
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.routing.correction import correct_delay_parameters
from trafficopt.traffic.routing.delay_functions import update_delay_parameters
from trafficopt.traffic.routing.graph import Graph, build_turn_graph
from trafficopt.traffic.routing.improved_edges import compute_times_via_edges, find_improved_edges
from trafficopt.traffic.routing.routes import (
    Demand,
    Routes,
    compact_routes,
    compute_route_times,
    compute_tree_times,
    create_empty_routes,
    gather_routes,
    replace_routes,
)
from trafficopt.traffic.routing.trees import Router

__all__ = ["CONVERGED", "EXACT", "REFINED", "Assignment", "RouteModel", "StoppingRule"]

# The share of its travel time that a vehicle must save to change route. At 0.005, so many vehicles remain just below
# the threshold that any perturbation appears to gain 0.05%.
MIN_GAIN_FRACTION = 0.002
_ANCHOR_MARGIN = 0.1
_CONTROL_ITERATIONS = 3  # of a warm start, which update junction control; the later ones keep it fixed
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_MIN_BUSY_FLOW = 100  # pcu/h into a junction


@dataclass(frozen=True, eq=False)
class RouteModel:
    """The traffic assignment of one period's `trips` on `network`."""

    network: Network
    trips: Trips

    @cached_property
    def graph(self) -> Graph:
        return build_turn_graph(self.network)

    @cached_property
    def junction_model(self) -> JunctionModel:
        return JunctionModel(self.network, self.graph)

    @cached_property
    def buses(self) -> BusModel:
        return BusModel(self.network, self.trips, self.graph)

    @cached_property
    def router(self) -> Router:
        return Router(self.graph, self._free_flow_cost)

    @cached_property
    def demand(self) -> Demand:
        trips = self.trips
        # The model is static, so the vehicles that reroute first must be spread evenly over the period. In order of
        # departure, one route would get all of the first half hour and another all of the second.
        sequence = np.argsort(np.argsort(trips.window_s[:, 0], kind="stable")) * _GOLDEN_RATIO % 1
        weight = (
            np.array([compute_pcu(vehicle_type) for vehicle_type in trips.fleet])[trips.type_index] / trips.duration_h
        )
        return Demand(
            trips.origin, trips.destination, weight, np.lexsort((sequence, trips.destination)).astype(np.int32)
        )

    @cached_property
    def free_flow_s(self) -> Floats:
        """Each trip's time at the speed limit on the base network's fastest route; infinite if it has no route."""
        return self.compute_fastest_times(self._free_flow_cost, self.network.base_state)

    @cached_property
    def _free_flow_cost(self) -> Floats:
        """By element: the base network's time at the speed limit, without junction delays."""
        state = self.network.base_state
        turn_cost = np.where(state.is_open, 0, np.inf)
        return np.concatenate([turn_cost, np.zeros(self.graph.edge_count), self.network.length_m / state.speed_mps])

    def compute_fastest_times(self, cost: Floats, network_state: NetworkState) -> Floats:
        """Return each trip's time in seconds on its fastest route at `cost`; infinite if it has no route."""
        access_points, edge_cost = self.trips.find_open_access_points(network_state), cost[len(self.graph.head) :]
        trees, sources = self.router.compute_times_to(cost, access_points), access_points[self.trips.origin]
        times = edge_cost[sources] + trees[self.trips.destination[:, None], sources]
        return np.where(sources >= 0, times, np.inf).min(axis=1)

    def find_unroutable_trips(self, network_state: NetworkState) -> Flags:
        """Return, by trip, whether it has no route in `network_state`."""
        assignment = self.update_junction_control(
            replace(self._empty_assignment, network_state=network_state), network_state.changes.junctions
        )
        return np.isinf(self.compute_fastest_times(assignment.cost, network_state))

    @cached_property
    def _empty_assignment(self) -> Assignment:
        """The base network with no routes and no trees."""
        state, junctions, junction_model = (
            self.network.base_state,
            range(len(self.network.junctions)),
            self.junction_model,
        )
        element_count = len(self.graph.head) + self.graph.edge_count
        parameters = np.zeros((element_count, DELAY_PARAMETER_COUNT))
        bus_flow = self.buses.compute_background_flow(state) if self.buses.timetabled_journey_count else None
        flow = np.zeros(element_count) if bus_flow is None else bus_flow
        control = junction_model.compute_control(junction_model.base_control, state, flow, junctions)
        update_delay_parameters(parameters, junction_model, state, control, junctions, self.trips.duration_h)
        cost = compute_travel_times(parameters, flow)
        return Assignment(
            network_state=state,
            control=control,
            delay_parameters=parameters,
            routes=create_empty_routes(len(self.trips)),
            flow=flow,
            vehicle_count=np.zeros(element_count, np.int32),
            cost=cost,
            trees=np.zeros((0, self.graph.edge_count), np.float32),
            known_cost=cost,
            slack=np.zeros(len(self.trips)),
            bus_flow=bus_flow,
        )

    @mark_offloadable
    def solve(
        self,
        assignment: Assignment,
        rule: StoppingRule,
        rng: np.random.Generator | None = None,
        update_control: Callable[[Assignment, int], Assignment] | None = None,
    ) -> Assignment:
        """Reroute the vehicles that have a faster route, one at a time, until `rule` is met. `rng` defaults to seed 0.

        `update_control` is applied to the assignment and the index of each iteration, before that iteration. It need
        not be picklable if the caller is offloadable itself.
        """
        rng, tree_build_count, is_converged = rng or np.random.default_rng(0), 0, True
        for index in range(rule.max_iterations):
            if update_control:
                assignment = update_control(assignment, index)
            if has_exact_trees := is_converged and tree_build_count < rule.max_tree_builds:
                assignment, tree_build_count = self.rebuild_trees(assignment), tree_build_count + 1
            assignment = self._reroute_destinations(assignment, rng.permutation(len(self.trips.access_points)))
            is_converged = assignment.relative_gap <= rule.relative_gap
            if is_converged and (has_exact_trees or tree_build_count == rule.max_tree_builds):
                break
        return assignment

    def _reroute_destinations(self, assignment: Assignment, destinations: Ints) -> Assignment:
        """Run one iteration over the trips to `destinations`, in that order."""
        graph, demand, order, cost = self.graph, self.demand, self.demand.destination_order, assignment.cost
        access_points = self.trips.find_open_access_points(assignment.network_state)
        improved_edges, known_cost = find_improved_edges(graph, cost, assignment.known_cost)
        tolerance_s = np.zeros(len(self.trips)) if assignment.tolerance_s is None else assignment.tolerance_s.copy()

        # These arrays are in `order`. A vehicle reroutes only for a time below its `threshold_s`.
        via_improved_s = compute_times_via_edges(self.router, demand, access_points, cost, improved_edges)
        tree_s = compute_tree_times(demand, access_points, assignment.trees, cost[len(graph.head) :], 0.0)
        route_s = compute_route_times(graph, assignment.routes, order, cost)
        threshold_s = route_s * (1 - MIN_GAIN_FRACTION) - tolerance_s[order]
        has_stale_tree = (threshold_s > via_improved_s) | np.isinf(threshold_s)

        destination_rank = np.full(len(access_points), -1)
        destination_rank[destinations] = np.arange(len(destinations))
        indices = np.flatnonzero(has_stale_tree | (threshold_s > tree_s + assignment.slack[order]))
        ranks = destination_rank[demand.destination[order[indices]]]
        indices = indices[np.argsort(ranks, kind="stable")[np.count_nonzero(ranks < 0) :]]
        vehicles, loads = (
            order[indices],
            ElementLoads(assignment.flow.copy(), assignment.vehicle_count.copy(), cost.copy()),
        )
        changes = run_iteration(
            graph,
            self.router.get_hierarchy(cost),
            demand,
            assignment.routes,
            access_points,
            assignment.trees,
            RerouteCandidates(vehicles, has_stale_tree[indices], tolerance_s[vehicles]),
            MIN_GAIN_FRACTION,
            False,
            assignment.delay_parameters,
            loads,
        )

        has_route, is_rerouted, slack = np.isfinite(changes.time), changes.length > 0, assignment.slack.copy()
        slack[vehicles[has_route]] = changes.time[has_route] * (1 - MIN_GAIN_FRACTION / 2) - tree_s[indices[has_route]]
        tolerance_s[vehicles[is_rerouted]] = 0  # it expressed a preference for the previous route
        slack[vehicles] -= tolerance_s[vehicles]
        # Costs change during an iteration, but a vehicle that reroutes saves at least its threshold.
        old_s = route_s[indices[is_rerouted]]
        saving_s = np.maximum(old_s - changes.time[is_rerouted], MIN_GAIN_FRACTION * old_s)
        return replace(
            assignment,
            routes=replace_routes(assignment.routes, vehicles[is_rerouted], changes.length[is_rerouted], changes.arcs),
            flow=loads.flow,
            vehicle_count=loads.vehicle_count,
            cost=loads.cost,
            known_cost=known_cost,
            slack=slack,
            relative_gap=float(saving_s.sum() / max(route_s[np.isfinite(route_s)].sum(), 1.0)),
            unroutable_count=int((~has_route).sum()),
            tolerance_s=None if assignment.tolerance_s is None else tolerance_s,
        )

    def assign_initial_routes(self, rng: np.random.Generator) -> Assignment:
        """Assign the routes of a user's SUMO model, or else load the trips incrementally in four batches.

        The result is in the network's initial state.
        """
        state, assignment = self.network.initial_state, self.rebuild_trees(self._empty_assignment)
        if vehicles := self.trips.sumo_vehicles:
            assignment = self.rebuild_trees(self._load_routes(assignment, vehicles.route_edges, vehicles.route_offsets))
            if not state.changes:
                return assignment
            # The drivers respond to given edits as they do to a plan, from the routes that they prefer today.
            assignment = self.anchor_routes(
                self.update_junction_control(assignment, self.find_busy_junctions(assignment))
            )
            return self.solve(self.reassign_with_warm_start(assignment, state, rng), REFINED, rng)
        if state.changes:
            assignment = replace(assignment, network_state=state)
            assignment = self.rebuild_trees(self.update_junction_control(assignment, state.changes.junctions))
        for destinations in np.array_split(rng.permutation(len(self.trips.access_points)), 4):
            assignment = self.rebuild_trees(self._reroute_destinations(assignment, destinations))
        return assignment

    def _load_routes(self, empty: Assignment, edges: Ints, offsets: Ints) -> Assignment:
        """Return the assignment `empty` with trip `i` on `edges[offsets[i]:offsets[i + 1]]`."""
        graph, edge_count = self.graph, np.int64(self.graph.edge_count)
        arcs = np.searchsorted(
            graph.tail * edge_count + graph.head[: len(graph.tail)], np.roll(edges, 1) * edge_count + edges
        )
        arcs[offsets[:-1]] = len(graph.tail) + edges[offsets[:-1]]
        lengths, elements = np.diff(offsets).astype(np.int32), np.concatenate([arcs, len(graph.head) + edges])
        flow = np.bincount(elements, np.tile(np.repeat(self.demand.weight, lengths), 2), len(empty.flow)).astype(float)
        flow += empty.flow
        return replace(
            empty,
            routes=Routes(offsets[:-1].astype(np.int64), lengths, arcs.astype(np.int32), empty.routes.appended_arcs),
            flow=flow,
            vehicle_count=np.bincount(elements, minlength=len(flow)).astype(np.int32),
            cost=compute_travel_times(empty.delay_parameters, flow),
        )

    def anchor_routes(self, assignment: Assignment) -> Assignment:
        """Return `assignment` with tolerances that make its current routes an equilibrium.

        The routes of a user's model reflect preferences that this model does not know. A driver therefore leaves a
        route only if it closes, or if it falls behind the fastest route by a further `_ANCHOR_MARGIN` of its time.
        """
        vehicles = np.arange(len(self.trips), dtype=np.int32)
        route_s = compute_route_times(self.graph, assignment.routes, vehicles, assignment.cost)
        is_open, tolerance_s = np.isfinite(route_s), np.zeros(len(route_s))
        fastest_s = self.compute_fastest_times(assignment.cost, assignment.network_state)
        tolerance_s[is_open] = (1 + _ANCHOR_MARGIN) * route_s[is_open] - fastest_s[is_open]
        return self.rebuild_trees(replace(assignment, tolerance_s=tolerance_s))

    def rebuild_trees(self, assignment: Assignment) -> Assignment:
        """Return `assignment` with exact trees, so that the next iteration finds every vehicle with a faster route."""
        access_points = self.trips.find_open_access_points(assignment.network_state)
        return replace(
            assignment,
            routes=compact_routes(assignment.routes, self.demand.destination_order),
            trees=self.router.compute_times_to(assignment.cost, access_points),
            known_cost=assignment.cost,
            slack=np.zeros(len(self.trips)),
        )

    def update_junction_control(
        self, assignment: Assignment, junctions: Iterable[int], flow: Floats | None = None
    ) -> Assignment:
        """Return `assignment` with `junctions` set for its network state and for `flow` (default: its own flows)."""
        assignment = replace(assignment, delay_parameters=assignment.delay_parameters.copy())
        return self._update_control_in_place(assignment, list(junctions), flow)

    def _update_control_in_place(
        self, assignment: Assignment, junctions: list[int], flow: Floats | None = None
    ) -> Assignment:
        """As `update_junction_control`, but overwrite `assignment.delay_parameters`."""
        assignment = self.buses.update_background_flow(assignment)
        state, parameters, cost = assignment.network_state, assignment.delay_parameters, assignment.cost.copy()
        control = self.junction_model.compute_control(
            assignment.control, state, assignment.flow if flow is None else flow, junctions
        )
        elements = update_delay_parameters(
            parameters, self.junction_model, state, control, junctions, self.trips.duration_h
        )
        cost[elements] = compute_travel_times(parameters[elements], assignment.flow[elements])
        return replace(assignment, control=control, cost=cost)

    def estimate_total_s(self, assignment: Assignment, *, counts_persons: bool = False) -> float:
        """Return the vehicle-seconds with the buses, or with `counts_persons` the person-seconds per car occupant."""
        return assignment.total_s + self.buses.estimate_total_s(assignment, counts_persons)

    def find_busy_junctions(self, assignment: Assignment) -> list[int]:
        """Return the signalised junctions, and the others with enough flow to cause delay."""
        network, control = self.network, assignment.control
        inflow = np.bincount(network.target, assignment.flow[len(self.graph.head) :], len(network.junctions))
        is_busy = inflow > _MIN_BUSY_FLOW
        is_busy[network.target[control.headway_classes != self.junction_model.base_control.headway_classes]] = True
        return [
            junction
            for junction, exits in enumerate(network.leaving)
            if (is_busy[junction] and len(exits) > 2) or junction in control.programs
        ]

    @mark_offloadable
    def reassign_with_warm_start(
        self, assignment: Assignment, network_state: NetworkState, rng: np.random.Generator
    ) -> Assignment:
        """Return the equilibrium in `network_state`. Vehicles that the change does not affect keep their routes."""
        retimed_junctions = network_state.retimed_junctions - assignment.network_state.retimed_junctions
        junctions = sorted(retimed_junctions.union(network_state.diff(assignment.network_state).junctions))
        relocated_edges = list(network_state.relocated_edges - assignment.network_state.relocated_edges)
        if relocated_edges and assignment.tolerance_s is not None:
            # A driver who kept the original trip end in a control run would make the shorter trip a closure's gain.
            is_moved = np.isin(self.trips.end_edges, relocated_edges).any(axis=0)
            assignment = replace(assignment, tolerance_s=np.where(is_moved, 0.0, assignment.tolerance_s))
        assignment = replace(
            assignment, network_state=network_state, delay_parameters=assignment.delay_parameters.copy()
        )

        def update_control(current: Assignment, index: int) -> Assignment:
            return self._update_control_in_place(current, junctions) if index < _CONTROL_ITERATIONS else current

        return self.solve(assignment, WARM_START, rng, update_control)

    def correct_delays(
        self, assignment: Assignment, measured_s: Floats, step: float, simulated_assignment: Assignment | None = None
    ) -> Assignment:
        """Move the delays by the fraction `step` towards `measured_s`, SUMO's time on each edge.

        SUMO measured it on the routes of `simulated_assignment` (default: `assignment`).
        """
        source = simulated_assignment or assignment
        simulated = source.delay_parameters, source.flow, source.vehicle_count
        parameters = correct_delay_parameters(assignment.delay_parameters, self.graph, simulated, measured_s, step)
        return replace(assignment, delay_parameters=parameters, cost=compute_travel_times(parameters, assignment.flow))

    def copy_corrections(self, assignment: Assignment, source: Assignment, edges: Flags) -> Assignment:
        """Return `assignment` with the corrections from SUMO that `source` has on `edges` and on their turns."""
        parameters, elements = assignment.delay_parameters.copy(), edges[self.graph.element_edges]
        parameters[elements, OFFSET:] = source.delay_parameters[elements, OFFSET:]
        return replace(assignment, delay_parameters=parameters, cost=compute_travel_times(parameters, assignment.flow))

    def get_arc_routes(self, assignment: Assignment) -> tuple[Ints, Ints]:
        """Return the concatenated arcs of all routes, and the offset of each route followed by the total length."""
        return gather_routes(assignment.routes, np.arange(len(self.trips), dtype=np.int32))

    def get_edge_routes(self, assignment: Assignment) -> tuple[Ints, Ints]:
        """As `get_arc_routes`, but with edges."""
        arcs, offsets = self.get_arc_routes(assignment)
        return self.graph.head[arcs], offsets

    def find_first_unroutable_trip(self, assignment: Assignment) -> int:
        """Return the index of the first trip whose route uses a closed edge or turn."""
        arcs, offsets = self.get_arc_routes(assignment)
        is_closed = np.isinf(assignment.cost[arcs] + assignment.cost[len(self.graph.head) + self.graph.head[arcs]])
        return int(np.searchsorted(offsets, is_closed.argmax(), side="right")) - 1

    def get_edge_counts(self, assignment: Assignment) -> Ints:
        """Return the number of vehicles on each edge."""
        return assignment.vehicle_count[len(self.graph.head) :]

    def compute_edge_vehicle_seconds(self, assignment: Assignment) -> Floats:
        """Return the total travel time on each edge and its turns."""
        is_used = assignment.vehicle_count > 0
        vehicle_seconds = assignment.vehicle_count[is_used] * assignment.cost[is_used]
        return np.bincount(self.graph.element_edges[is_used], vehicle_seconds, self.graph.edge_count).astype(float)

    def compute_distance_m(self, assignment: Assignment) -> float:
        """Return the total distance in vehicle-metres."""
        return float((self.get_edge_counts(assignment) * self.network.length_m).sum())
