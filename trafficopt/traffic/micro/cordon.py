"""Cuts a city's routes at the cordon of a subarea."""

from dataclasses import dataclass, replace

import numpy as np

from trafficopt.demand.trips import Trips
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.traffic.buses.runs import BusRuns
from trafficopt.traffic.routing.model import Assignment, RouteModel

_QUEUE_GAP_M = 1.5  # between standing cars; a microscopic driver adds the rest of the gap while moving


@dataclass(frozen=True, eq=False)
class TimedRoutes:
    """Trip `i` drives `arcs[starts[i]:starts[i + 1]]`. `enter_s` and `exit_s` are clock times, one per arc's edge.

    A trip's first `enter_s` is its desired departure, so any wait to enter the network is part of its first edge.
    The last trips are the runs of `buses`.
    """

    arcs: Ints
    starts: Ints
    enter_s: Floats
    exit_s: Floats
    buses: BusRuns


@dataclass(frozen=True, eq=False)
class SubareaTrips:
    """One trip for each traversal of a subarea. Trip `i` drives `arcs[starts[i]:starts[i + 1]]`.

    An edge belongs to the subarea of the junction at its end. The arrays from `city_trip` on are by trip and then
    by run of `buses`, over those edges.
    """

    trips: Trips
    arcs: Ints
    starts: Ints
    buses: BusRuns
    city_trip: Ints  # the index of the whole-network trip that it is a part of
    distance_m: Floats
    free_flow_s: Floats
    source_model_s: Floats  # the time in the model that `TimedRoutes` came from

    @property
    def vehicle_ids(self) -> list[str]:
        return [*map(str, range(len(self.trips))), *self.buses.ids]


def compute_route_times(
    model: RouteModel, assignment: Assignment, seed: int, exit_s: Floats | None = None
) -> TimedRoutes:
    """Return the routes of `assignment` with the departures of `seed`, timed by SUMO's `exit_s` or the route model."""
    arcs, starts = model.get_arc_routes(assignment)
    buses, car_arc_count = model.buses.draw_runs(assignment.network_state, seed), len(arcs)
    departures_s = np.append(model.trips.draw_departures(seed), buses.depart_s)
    if len(buses):
        arcs, starts = np.append(arcs, buses.arcs), np.append(starts, car_arc_count + buses.starts[1:])
    first_arcs, arc_counts = starts[:-1], np.diff(starts)
    if exit_s is None:
        edge_s = _compute_edge_times(model, assignment.cost, arcs[:car_arc_count])
        if len(buses):
            bus_s = _compute_edge_times(model, model.buses.compute_costs(assignment), buses.arcs) + buses.dwell_s
            edge_s = np.append(edge_s, bus_s)
        elapsed_s = np.cumsum(edge_s)
        exit_s = elapsed_s + np.repeat(departures_s - np.append(0, elapsed_s)[first_arcs], arc_counts)
    else:  # SUMO skips the edges that a vehicle teleports over, and pads the end of its route with -1
        exit_s = exit_s[np.maximum.accumulate(np.where(exit_s < 0, 0, np.arange(len(exit_s))))]
    enter_s = np.roll(exit_s, 1).astype(float)
    enter_s[first_arcs] = departures_s
    return TimedRoutes(arcs, starts, enter_s, exit_s, buses)


def _compute_edge_times(model: RouteModel, cost: Floats, arcs: Ints) -> Floats:
    """A turn's delay is spent on the edge before it. The first arc of a route is not a turn, and has zero cost."""
    return cost[len(model.graph.head) + model.graph.head[arcs]] + np.roll(cost[arcs], -1)


def cut_routes(model: RouteModel, assignment: Assignment, routes: TimedRoutes, inside: Flags) -> SubareaTrips:
    """Cut `routes` to the junctions `inside`. A trip that leaves them ends on the first edge beyond the cordon."""
    network, graph, starts = model.network, model.graph, routes.starts
    edges = graph.head[routes.arcs]
    is_inside = inside[network.target][edges]
    is_continued = is_inside.copy()
    is_continued[starts[1:] - 1] = False
    is_continuation = np.roll(is_continued, 1)
    positions = np.flatnonzero(is_inside | is_continuation)
    edges, is_inside, arcs = edges[positions], is_inside[positions], routes.arcs[positions]
    first_arcs = np.flatnonzero(~is_continuation[positions])
    trip_starts = np.append(first_arcs, len(positions))
    arcs[first_arcs] = len(graph.tail) + edges[first_arcs]
    city_trip = np.searchsorted(starts, positions[first_arcs], side="right") - 1

    def sum_per_trip(values: Floats) -> Floats:
        return np.diff(np.append(0, np.cumsum(values * is_inside))[trip_starts])

    access_points = np.column_stack([np.arange(graph.edge_count), np.full(graph.edge_count, -1)])
    departure_s = routes.enter_s[positions[first_arcs]]
    fleet = tuple(
        replace(vehicle_type, gap_m=min(vehicle_type.gap_m, _QUEUE_GAP_M)) for vehicle_type in model.trips.fleet
    )
    car_count = int(np.searchsorted(city_trip, len(model.trips)))
    cars, car_arc_count = slice(car_count), trip_starts[car_count]
    trips = Trips(
        *(access_points, edges[first_arcs[cars]], edges[trip_starts[1:][cars] - 1]),
        *(np.column_stack([departure_s[cars]] * 2), model.trips.type_index[city_trip[cars]], fleet),
    )
    bus_positions = positions[car_arc_count:] - starts[len(model.trips)]
    buses = BusRuns(
        arcs=arcs[car_arc_count:],
        starts=trip_starts[car_count:] - car_arc_count,
        dwell_s=routes.buses.dwell_s[bus_positions] * is_inside[car_arc_count:],
        stop_positions=routes.buses.stop_positions[bus_positions],
        depart_s=departure_s[car_count:],
    )
    return SubareaTrips(
        *(trips, arcs[:car_arc_count], trip_starts[: car_count + 1], buses, city_trip),
        distance_m=sum_per_trip(network.length_m[edges]),
        free_flow_s=sum_per_trip((network.length_m / assignment.network_state.speed_mps)[edges]),
        source_model_s=sum_per_trip(routes.exit_s[positions] - routes.enter_s[positions]),
    )
