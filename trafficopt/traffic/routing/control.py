"""Signal programs and approach capacities, derived from the flows by the same method before and after a plan."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.conflicts import Conflict, EntryType, classify_entries, find_conflicts, find_signal_conflicts
from trafficopt.network.model import Network
from trafficopt.network.signals import (
    Program,
    Stage,
    Staging,
    build_signal_program,
    compute_approach_saturations,
    compute_green_ratio_and_delay,
    enumerate_stagings,
    map_source_program,
    select_staging,
)
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import STRAIGHT_DEG, Bay, Movement, compute_priority, connect_movements
from trafficopt.traffic.capacity import (
    compute_base_headway_classes,
    compute_bay_factor,
    compute_bay_fit_probability,
    compute_follow_up_factor,
    compute_gap_acceptance_factor,
    compute_headway_class,
    compute_lane_capacity,
    compute_permitted_turn_factor,
    compute_shared_lane_capacity,
    get_protected_green_factor,
)
from trafficopt.traffic.routing.graph import Graph

_PRIOR_FLOW = 1.0  # pcu/h added to each movement, so that an unused approach has defined turning proportions


@dataclass(frozen=True, eq=False)
class JunctionControl:
    """Signal programs and stagings by junction, and headway classes by edge."""

    programs: Mapping[int, Program]
    stages: Mapping[int, Staging]
    headway_classes: Ints


@dataclass(frozen=True, slots=True)
class JunctionMovements:
    """The movements of a junction in one network state. The next three fields are in the order of `turns`."""

    turns: tuple[Movement, ...]
    arcs: tuple[int, ...]
    headway_factors: list[float]  # without conflicting flows
    entry_types: list[EntryType]
    conflicts: list[Conflict]
    stagings: list[Staging]


class JunctionModel:
    """Computes the junction control of a network, and caches the movements for each state of each junction."""

    def __init__(self, network: Network, graph: Graph) -> None:
        self.network, self.graph = network, graph
        self.base_control = JunctionControl({}, {}, compute_base_headway_classes(network))
        self._movements: dict[Hashable, JunctionMovements] = {}

    def get_movements(self, state: NetworkState, junction: int) -> JunctionMovements:
        """Return the movements, conflicts and possible stagings of `junction` in `state`."""
        network, key = self.network, (junction, state.get_junction_key(junction))
        if key not in self._movements:
            turns, has_signal = connect_movements(state, junction), state.has_signal[junction]
            conflicts, incompatible_entries = (
                find_signal_conflicts(network, turns) if has_signal else (find_conflicts(state, turns), set())
            )
            entries = sorted({turn.entry for turn in turns}, key=lambda edge: (-compute_priority(state, edge), edge))
            angles = [abs(network.compute_turn_angle(turn.entry, turn.exit)) for turn in turns]
            # The drivers of a SUMO model have its owner's parameters, and are not calibrated to the published gaps.
            entry_types = (
                [EntryType.MAIN_ROAD] * len(turns)
                if has_signal or network.sumo
                else classify_entries(state, turns, conflicts)
            )
            self._movements[key] = JunctionMovements(
                turns=turns,
                arcs=tuple(network.get_movement(turn.entry, turn.exit) for turn in turns),
                headway_factors=[
                    get_protected_green_factor(angle > STRAIGHT_DEG)
                    if has_signal
                    else compute_follow_up_factor(entry_type, self._compute_saturation_flow(state, turn.entry))
                    for turn, angle, entry_type in zip(turns, angles, entry_types, strict=True)
                ],
                entry_types=entry_types,
                conflicts=conflicts,
                stagings=enumerate_stagings(entries, incompatible_entries) if has_signal else [],
            )
        return self._movements[key]

    def compute_control(
        self, control: JunctionControl, state: NetworkState, flow: Floats, junctions: Iterable[int]
    ) -> JunctionControl:
        """Return `control` with `junctions` set for `flow` (pcu/h by element). A SUMO model's programs are kept."""
        network, base_classes = self.network, self.base_control.headway_classes
        programs, stages, headway_classes = dict(control.programs), dict(control.stages), control.headway_classes.copy()
        for junction in junctions:
            movements = self.get_movements(state, junction)
            flows = [max(flow.item(arc), 0.0) for arc in movements.arcs]
            programs.pop(junction, None)
            factors: dict[int, float] = {}
            if not state.has_signal[junction]:
                factors = _compute_headway_factors(movements, flows, None)
            elif network.sumo and network.base_state.has_signal[junction]:
                if source_program := map_source_program(state, movements.turns, flow):
                    programs[junction] = source_program
                    factors = self._compute_critical_lane_factors(state, movements, source_program, flow)
            elif movements.turns:
                flow_ratios = self._compute_flow_ratios(state, movements, flows)
                critical_ratio = cache(partial(_compute_critical_flow_ratio, flow_ratios, movements, flows))
                stages[junction] = staging = select_staging(movements.stagings, critical_ratio, stages.get(junction))
                programs[junction] = build_signal_program(movements.turns, movements.conflicts, staging, critical_ratio)
                for stage in staging:
                    factors |= _compute_headway_factors(movements, flows, stage)
            for entry, factor in factors.items():
                if network.get_street(entry).alternating and state.lanes[entry] == state.lanes[entry ^ 1] == 1:
                    factor = max(
                        factor, self._compute_sharing_factor(state, movements, flows, entry, programs.get(junction))
                    )
                headway_classes[entry] = compute_headway_class(
                    base_classes.item(entry), state.speed_mps.item(entry), factor
                )
        return JunctionControl(programs, stages, headway_classes)

    def build_zero_flow_programs(self, state: NetworkState, junctions: Iterable[int]) -> Mapping[int, Program]:
        """Return signal programs for zero flow: placeholders that keep a network build independent of the flows."""
        signals = [junction for junction in junctions if state.has_signal[junction]]
        return self.compute_control(self.base_control, state, np.zeros(len(self.graph.head)), signals).programs

    def _compute_saturation_flow(self, state: NetworkState, edge: int) -> float:
        return compute_lane_capacity(self.base_control.headway_classes.item(edge), state.speed_mps.item(edge))

    def _compute_critical_lane_factors(
        self, state: NetworkState, movements: JunctionMovements, program: Program, flow: Floats
    ) -> dict[int, float]:
        """Return the headway factors that make each approach of a SUMO model's signal as saturated as its worst lane.

        The delay functions have a capacity for an edge and for each turn, but none for a lane that turns share.
        """
        factors = dict.fromkeys((turn.entry for turn in movements.turns), 1.0)
        for entry, saturation in compute_approach_saturations(self.network, movements.turns, program, flow).items():
            turns = [
                (flow.item(arc), turn.lane_count, compute_green_ratio_and_delay(program, index)[0])
                for index, (turn, arc) in enumerate(zip(movements.turns, movements.arcs, strict=True))
                if turn.entry == entry
            ]
            flows, lane_counts, green_ratios = np.array(turns).T
            lane_flow = max(
                flows.sum() / state.lanes[entry] / green_ratios.max(), *(flows / lane_counts / green_ratios)
            )
            factors[entry] = max(saturation * self._compute_saturation_flow(state, entry) / lane_flow, 1.0)
        return factors

    def _compute_sharing_factor(
        self, state: NetworkState, movements: JunctionMovements, flows: list[float], entry: int, program: Program | None
    ) -> float:
        """Return the headway factor that limits `entry` to its part of a lane that it shares with the opposite edge."""
        indices = [index for index, turn in enumerate(movements.turns) if turn.entry == entry]
        flow = sum(flows[index] for index in indices) + _PRIOR_FLOW
        opposite_flow = (
            sum(flows[index] for index, turn in enumerate(movements.turns) if turn.exit == entry ^ 1) + _PRIOR_FLOW
        )
        capacity = self._compute_saturation_flow(state, entry)
        green_ratio = compute_green_ratio_and_delay(program, indices[0])[0] if program else 1.0
        return green_ratio * capacity / compute_shared_lane_capacity(capacity, flow, opposite_flow)

    def _compute_flow_ratios(
        self, state: NetworkState, movements: JunctionMovements, flows: list[float]
    ) -> dict[int, float]:
        """Return, by approach, the flow on its critical lane divided by the saturation flow."""
        total_flow, max_lane_flow = defaultdict[int, float](float), defaultdict[int, float](float)
        for turn, flow in zip(movements.turns, flows, strict=True):
            total_flow[turn.entry] += flow
            max_lane_flow[turn.entry] = max(max_lane_flow[turn.entry], flow / turn.lane_count)
        return {
            entry: max(flow / state.lanes.item(entry), max_lane_flow[entry])
            / self._compute_saturation_flow(state, entry)
            for entry, flow in total_flow.items()
        }


def _compute_critical_flow_ratio(
    flow_ratios: dict[int, float], movements: JunctionMovements, flows: list[float], stage: Stage
) -> float:
    """Return the highest flow ratio among the approaches of `stage`, adjusted for their turns and conflicts."""
    factors = _compute_headway_factors(movements, flows, stage)
    return max((flow_ratios[entry] * factor for entry, factor in factors.items()), default=0.0)


def _compute_headway_factors(movements: JunctionMovements, flows: list[float], stage: Stage | None) -> dict[int, float]:
    """Return the headway factor of each approach of `stage`, or of all approaches of an unsignalised junction.

    It is the flow-weighted mean over the approach's movements of the factors for turning and for gap acceptance. A turn
    bay reduces it.
    """
    priority_flows = [0.0] * len(flows)
    for index, priority_index, share in movements.conflicts:
        if stage is None or movements.turns[priority_index].entry in stage:
            priority_flows[index] += share * flows[priority_index]
    total_flow, weighted_sum = defaultdict[int, float](float), defaultdict[int, float](float)
    bay_loads = defaultdict[tuple[int, Bay], float](float)
    for turn, flow, turn_factor, entry_type, priority_flow in zip(
        movements.turns, flows, movements.headway_factors, movements.entry_types, priority_flows, strict=True
    ):
        if stage is None or turn.entry in stage:
            gap_factor = (
                compute_gap_acceptance_factor(priority_flow, entry_type)
                if stage is None
                else compute_permitted_turn_factor(flow, priority_flow)
            )
            total_flow[turn.entry] = total_flow[turn.entry] + flow + _PRIOR_FLOW
            weighted_sum[turn.entry] += (flow + _PRIOR_FLOW) * turn_factor * gap_factor
            if turn.bay:
                bay_loads[turn.entry, turn.bay] += (flow + _PRIOR_FLOW) * turn_factor * gap_factor
    for (entry, bay), bay_load in bay_loads.items():
        weighted_sum[entry] = _compute_load_with_bay(movements, flows, entry, bay, bay_load, weighted_sum[entry])
    return {entry: weighted_sum[entry] / flow for entry, flow in total_flow.items()}


def _compute_load_with_bay(
    movements: JunctionMovements, flows: list[float], entry: int, bay: Bay, bay_load: float, total_load: float
) -> float:
    """Return the `total_load` of `entry`, less the blocking that `bay` removes. A load is flow times headway factor.

    All traffic still passes the approach's own lanes, so the result is at least their load without any conflict.
    """
    turns = {index: turn for index, turn in enumerate(movements.turns) if turn.entry == entry}
    lane_count = max(turn.entry_lanes[-1] for turn in turns.values()) + 1
    unopposed_load = sum((flows[index] + _PRIOR_FLOW) * movements.headway_factors[index] for index in turns)
    factor = compute_bay_factor(bay_load, total_load - bay_load, lane_count, bay.length_m)
    saving = total_load - max(total_load * factor, unopposed_load)
    if movements.stagings:  # at a signal, the bay must also store the turns that arrive while none can leave
        saving *= compute_bay_fit_probability(sum(flows[index] for index in turns if turns[index].bay), bay.length_m)
    return total_load - saving
