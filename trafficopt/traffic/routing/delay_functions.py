"""The volume-delay parameters of edges and turns, which approximate mesoscopic SUMO on the same lanes and signals."""

from collections.abc import Iterable

import numpy as np

from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.roundabouts import compute_ring_detour_m
from trafficopt.network.signals import compute_green_ratio_and_delay
from trafficopt.network.state import NetworkState
from trafficopt.traffic.capacity import CAR_M, GIVE_WAY_S, UNSIGNALISED_CAPACITY_SHARE, compute_lane_capacity
from trafficopt.traffic.routing.assignment_iteration import (
    FREE_FLOW_TIME,
    INVERSE_CAPACITY,
    QUEUE_SCALE,
    RANDOMNESS,
    SLOPE,
)
from trafficopt.traffic.routing.control import JunctionControl, JunctionModel

_PLATOON_DELAY_SHARE = 0.15  # of the free-flow time at capacity, since vehicles do not overtake
# Akçelik's delay parameter times 8. It is lower without a stop line: a street has one queue, not one per edge.
_STOP_LINE_RANDOMNESS, _EDGE_RANDOMNESS = 4.0, 1.0


def update_delay_parameters(
    parameters: Floats,
    junction_model: JunctionModel,
    state: NetworkState,
    control: JunctionControl,
    junctions: Iterable[int],
    duration_h: float,
) -> Ints:
    """Rewrite `parameters` in place for the turns and entry edges of `junctions`, and return those elements.

    The corrections from SUMO are kept. `duration_h` is the length of the demand period.
    """
    network, graph = junction_model.network, junction_model.graph
    rows: list[tuple[int, float, float, float, float]] = []  # element, free-flow time, slope, capacity, randomness
    elements: list[int] = []
    for junction in junctions:
        movements, program = junction_model.get_movements(state, junction), control.programs.get(junction)
        detour_m = compute_ring_detour_m(state, junction)
        for entry in (exit ^ 1 for exit in network.leaving[junction]):
            elements += [*range(graph.first_out.item(entry), graph.first_out.item(entry + 1)), len(graph.head) + entry]
            if not (lane_count := state.lanes.item(entry)):
                continue
            length_m, speed_mps = network.length_m.item(entry), state.speed_mps.item(entry)
            headway_class, free_flow_s = control.headway_classes.item(entry), length_m / speed_mps
            has_stop_line = program or headway_class > junction_model.base_control.headway_classes.item(entry) + 2
            randomness = _STOP_LINE_RANDOMNESS if has_stop_line else _EDGE_RANDOMNESS
            saturation_flow, max_lane_capacity = compute_lane_capacity(headway_class, speed_mps), 0.0
            for index, turn in enumerate(movements.turns):
                if turn.entry == entry:
                    green_ratio, delay_s = (
                        compute_green_ratio_and_delay(program, index)
                        if program
                        else (UNSIGNALISED_CAPACITY_SHARE, GIVE_WAY_S * turn.gives_way)
                    )
                    # Vehicles queue on the entry edge, so its storage limits the capacity if it is short.
                    storage_limit = (
                        max(length_m / CAR_M, 1.0) * 3600 / (free_flow_s + 1 + (0 if network.sumo else delay_s))
                    )
                    lane_capacity = min(saturation_flow * green_ratio, storage_limit)
                    max_lane_capacity = max(max_lane_capacity, lane_capacity)
                    # A turn has a separate capacity only if it has fewer lanes than its edges.
                    is_bottleneck = turn.lane_count < lane_count and (
                        program or turn.lane_count < state.lanes.item(turn.exit)
                    )
                    capacity = turn.lane_count * lane_capacity if is_bottleneck else np.inf
                    rows.append((movements.arcs[index], delay_s + detour_m / speed_mps, 0.0, capacity, randomness))
            capacity = lane_count * (max_lane_capacity or saturation_flow)
            rows.append(
                (len(graph.head) + entry, free_flow_s, _PLATOON_DELAY_SHARE * free_flow_s, capacity, randomness)
            )
    open_elements, free_flow_times, slopes, capacities, randomness_values = np.array(rows).reshape(-1, 5).T
    parameters[elements, FREE_FLOW_TIME] = np.inf  # closed, unless it is in `open_elements`
    columns = [FREE_FLOW_TIME, SLOPE, INVERSE_CAPACITY, RANDOMNESS, QUEUE_SCALE]
    parameters[open_elements.astype(int)[:, None], columns] = np.column_stack(
        [
            free_flow_times,
            slopes,
            1 / capacities,
            randomness_values / (capacities * duration_h),
            np.full(len(rows), 900 * duration_h),
        ]
    )
    return np.array(elements, dtype=int)
