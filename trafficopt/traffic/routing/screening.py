"""First-order estimates of the savings of all candidate edits at once, at fixed flows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from trafficopt.edits import Edit
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.model import Network
from trafficopt.network.sections import Section, reverse_section
from trafficopt.network.state import StateDelta
from trafficopt.traffic.capacity import GIVE_WAY_S, SIGNAL_DELAY_S, compute_lane_capacity
from trafficopt.traffic.routing.assignment_iteration import (
    FREE_FLOW_TIME,
    INVERSE_CAPACITY,
    INVERSE_MEASURED_FLOW,
    compute_travel_times,
)
from trafficopt.traffic.routing.delay_functions import update_delay_parameters
from trafficopt.traffic.routing.model import Assignment, RouteModel

_TYPICAL_DETOUR_S = 25.0
_MIN_JUNCTION_DELAY_SHARE = 1e-4  # of the total travel time; a junction with less delay has none worth removing


@dataclass(frozen=True, eq=False)
class ScreeningEstimates:
    """Arrays by edit."""

    relief_s: Floats  # vehicle-seconds of delay that more capacity saves; negative for less capacity
    shortcut_s: Floats  # vehicle-seconds that a newly opened direction or a bus lane saves
    displaced_count: Floats  # vehicles on the direction or movement that closes

    @property
    def net_saving_s(self) -> Floats:
        """The savings, less a typical detour for each displaced vehicle."""
        return self.relief_s + self.shortcut_s - _TYPICAL_DETOUR_S * self.displaced_count


def find_opened_section(network: Network, edit: Edit) -> Section:
    """Return the edges of the direction that `edit` opens, in driving order. Empty if it opens none."""
    section, base = reverse_section(edit.edges), network.base_state
    return section if not base.lanes[section[0]] and edit.apply(base).get("lanes", {}).get(section[0]) else ()


class ScreeningModel:
    """Estimates a fixed list of edits from their deltas to the base state."""

    def __init__(self, model: RouteModel, edits: Sequence[Edit], *, counts_persons: bool = False) -> None:
        self._model, self._edit_count, self._counts_persons = model, len(edits), counts_persons
        deltas = [edit.apply(model.network.base_state) for edit in edits]
        lane_changes = [(index, *item) for index, delta in enumerate(deltas) for item in delta.get("lanes", {}).items()]
        self._edit_indices, self._edges, self._new_lanes = np.array(lane_changes, dtype=int).reshape(-1, 3).T
        self._opened_sections = [find_opened_section(model.network, edit) for edit in edits]
        self._opened_movements = {
            index: movement
            for index, delta in enumerate(deltas)
            for movement, is_banned in delta.get("is_banned", {}).items()
            if not is_banned
        }
        self._other_deltas = {
            index: (delta, model.network.base_state.apply(delta).changes)
            for index, delta in enumerate(deltas)
            if delta.keys() != {"lanes"}
        }

    def estimate_edits(self, assignment: Assignment) -> ScreeningEstimates:
        """Return the estimates of all edits at the flows of `assignment`, which must have exact trees."""
        old_lanes, counts = (
            assignment.network_state.lanes[self._edges],
            self._model.get_edge_counts(assignment)[self._edges],
        )
        lane_ratios = np.where(old_lanes * self._new_lanes > 0, self._new_lanes / np.maximum(old_lanes, 1), 1.0)
        edge_relief_s, displaced_count = np.zeros(len(lane_ratios)), np.zeros(self._edit_count)
        for ratio in np.unique(lane_ratios[lane_ratios != 1]):
            edge_relief_s[lane_ratios == ratio] = self._estimate_relief(assignment, ratio)[
                self._edges[lane_ratios == ratio]
            ]
        relief_s = np.bincount(self._edit_indices, edge_relief_s, self._edit_count).astype(float)
        np.maximum.at(displaced_count, self._edit_indices, counts * (self._new_lanes == 0))
        workspace, network = assignment.delay_parameters.copy(), self._model.network
        free_flow_s = self._model.get_edge_counts(assignment) * network.length_m / assignment.network_state.speed_mps
        delay_s = np.bincount(network.target, self._model.compute_edge_vehicle_seconds(assignment) - free_flow_s)
        is_delayed = delay_s > _MIN_JUNCTION_DELAY_SHARE * assignment.total_s
        for index, (delta, changes) in self._other_deltas.items():
            if changes.edges or is_delayed[changes.junctions].any():
                relief_s[index], displaced_count[index] = self._estimate_at_fixed_flows(assignment, delta, workspace)
        shortcut_s = self.estimate_shortcuts(assignment, self._opened_sections, self._opened_movements)
        return ScreeningEstimates(relief_s, shortcut_s + self._estimate_bus_savings(assignment), displaced_count)

    def _estimate_bus_savings(self, assignment: Assignment) -> Floats:
        """Return, by edit, the weighted seconds that buses save in its bus lanes."""
        model, state, savings_s = self._model, assignment.network_state, np.zeros(self._edit_count)
        if deltas := {index: delta for index, (delta, _) in self._other_deltas.items() if "bus_lanes" in delta}:
            passes = model.buses.get_line_weights(self._counts_persons) @ model.buses.get_routes(state).passes
            free_flow_s = assignment.delay_parameters[:, FREE_FLOW_TIME]
            delay_s = (model.buses.compute_costs(assignment) - free_flow_s).clip(0)
            edge_savings_s = np.bincount(model.graph.element_edges, passes * delay_s)
            for index, delta in deltas.items():
                savings_s[index] = edge_savings_s[list(delta["bus_lanes"])].sum()
        return savings_s

    def _estimate_at_fixed_flows(
        self, assignment: Assignment, delta: StateDelta, workspace: Floats
    ) -> tuple[float, float]:
        """Return the vehicle-seconds that `delta` saves at its junctions, and the vehicles whose movement it closes."""
        model, state, count = self._model, assignment.network_state.apply(delta), assignment.vehicle_count
        junctions = state.diff(assignment.network_state).junctions
        control = model.junction_model.compute_control(assignment.control, state, assignment.flow, junctions)
        elements = update_delay_parameters(
            workspace, model.junction_model, state, control, junctions, model.trips.duration_h
        )
        elements = elements[count[elements] > 0]
        saving_s = count[elements] * (
            assignment.cost[elements] - compute_travel_times(workspace[elements], assignment.flow[elements])
        )
        is_closed = np.isinf(saving_s)
        return float(saving_s[~is_closed].sum()), float(count[elements[is_closed]].max(initial=0))

    def _estimate_relief(self, assignment: Assignment, capacity_factor: float) -> Floats:
        """Return the vehicle-seconds saved on each edge and its turns if its capacity grows by `capacity_factor`."""
        graph, is_used = self._model.graph, assignment.vehicle_count > 0
        parameters = assignment.delay_parameters[is_used]
        parameters[:, [INVERSE_CAPACITY, INVERSE_MEASURED_FLOW]] /= capacity_factor
        saving_s = assignment.vehicle_count[is_used] * (
            assignment.cost[is_used] - compute_travel_times(parameters, assignment.flow[is_used])
        )
        return np.bincount(graph.element_edges[is_used], saving_s, graph.edge_count).astype(float)

    def estimate_shortcuts(
        self, assignment: Assignment, sections: Sequence[Section], movements: Mapping[int, int] | None = None
    ) -> Floats:
        """Return the vehicle-seconds that opening each of `sections` would save; 0 for an empty one.

        `movements` replaces the section at an index by a movement that is opened.
        """
        model, network, graph, state = self._model, self._model.network, self._model.graph, assignment.network_state
        access_points = model.trips.find_open_access_points(state)
        # By edge and access point: the time from the edge's start to a destination, and from an origin to its end.
        onward_s = np.ascontiguousarray((assignment.trees + assignment.cost[len(graph.head) :].astype(np.float32)).T)
        arrival_s = np.ascontiguousarray(model.router.compute_times_from(assignment.cost, access_points).T)
        od_pairs, trip_counts = np.unique(
            np.column_stack([model.trips.origin, model.trips.destination]), axis=0, return_counts=True
        )
        origins, destinations = np.ascontiguousarray(od_pairs.T)
        sources = access_points[origins]
        current_s = np.where(sources >= 0, onward_s[sources, destinations[:, None]], np.inf).min(axis=1)
        is_open = np.isfinite(assignment.delay_parameters[len(graph.head) :, FREE_FLOW_TIME])
        is_usable = ~state.is_banned & ~(
            network.movements.is_u_turn & (state.ring_lanes == 0)[network.target[graph.tail]]
        )

        @cache
        def estimate_section(section: Section) -> float:
            first, last, edges = section[0], section[-1], list(section)
            entry_arcs = graph.in_arcs[graph.first_in[first] : graph.first_in[first + 1]].tolist()
            exit_arcs = range(graph.first_out[last], graph.first_out[last + 1])
            entries = [graph.tail[arc] for arc in entry_arcs if is_usable[arc] and is_open[graph.tail[arc]]]
            exits = [graph.head[arc] for arc in exit_arcs if is_usable[arc] and is_open[graph.head[arc]]]
            if not (entries and exits):
                return 0.0
            signal_count = sum(
                state.has_signal[junction] for junction in (network.source[first], *network.target[edges])
            )
            section_s = (network.length_m[edges] / state.speed_mps[edges]).sum() + SIGNAL_DELAY_S * signal_count
            return sum_savings(arrival_s[entries].min(0) + section_s, onward_s[exits].min(0), first)

        def sum_savings(to_end_s: Floats, from_end_s: Floats, edge: int) -> float:
            saving_s, user_count = _sum_savings(to_end_s, from_end_s, origins, destinations, current_s, trip_counts)
            lane_capacity = compute_lane_capacity(assignment.control.headway_classes[edge], state.speed_mps[edge])
            return saving_s * min(1.0, lane_capacity * model.trips.duration_h / 2 / max(user_count, 1))

        savings_s = np.array([estimate_section(section) if section else 0.0 for section in sections])
        for index, movement in (movements or {}).items():
            entry, exit = graph.tail.item(movement), graph.head.item(movement)
            turn_s = SIGNAL_DELAY_S if state.has_signal[network.target[entry]] else GIVE_WAY_S
            savings_s[index] = sum_savings(arrival_s[entry].astype(float) + turn_s, onward_s[exit], entry)
        return savings_s


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_savings(
    arrival_s: Floats, onward_s: Floats, origins: Ints, destinations: Ints, current_s: Floats, trip_counts: Ints
) -> tuple[float, int]:
    """Return the vehicle-seconds saved by the OD pairs that are faster through a section, and their trip count."""
    saving_s, user_count = 0.0, 0
    for pair in range(len(origins)):
        gain_s = current_s[pair] - arrival_s[origins[pair]] - onward_s[destinations[pair]]
        if gain_s > 0:
            saving_s += gain_s * trip_counts[pair]
            user_count += trip_counts[pair]
    return saving_s, user_count
