"""Changes the cycle, greens and offsets of fixed-time signals in a user's SUMO model."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, join_messages
from trafficopt.edits.base import Edit, EditDescription, PlanEntry, UnitCost
from trafficopt.edits.junction_entry import JunctionLocator, serialize_junction
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.signal_edit import (
    iterate_editable_controllers,
    list_entries,
    list_signal_junctions,
    require_editable_controller,
)
from trafficopt.network.arrays import Floats
from trafficopt.network.junction_names import format_junction, list_junction_streets
from trafficopt.network.model import Network
from trafficopt.network.signal_demand import SignalDemand, build_signal_demand
from trafficopt.network.signals import CYCLE_RANGE_S, SignalTiming, get_source_timing
from trafficopt.network.state import NetworkState, StateDelta
from trafficopt.network.sumo.controllers import SignalController

_DESIGN_FLOW_FACTOR = 1.15  # for heavy vehicles, and for peaks within the period
_COORDINATION_DISTANCE_M = 400.0  # signals with the same cycle are taken as coordinated up to this distance
_MIN_DELAY_REDUCTION = 0.02  # of a candidate, as a share of the delay at its signals
_CYCLE_TOLERANCE_S = 0.01


class SignalTimingFields(JunctionLocator):
    """The timing of the signal at one junction. What is absent stays; `cycle_s` alone scales the greens."""

    cycle_s: Annotated[float, Field(gt=0)] | None = None
    greens_s: list[float] | None = None
    offset_s: Annotated[float, Field(ge=-86_400, le=86_400)] | None = None


class RetimeSignalsEntry(SignalTimingFields, PlanEntry):
    """The fields of one signal, or `signals` with an optional common `cycle_s`."""

    signals: Annotated[list[SignalTimingFields], Field(min_length=1)] | None = None


@register_edit_kind
@dataclass(frozen=True)
class RetimeSignals(Edit):
    """`edges` end at the junctions of the signals. `timings` has each signal's first junction and its timing."""

    timings: tuple[tuple[int, SignalTiming], ...]

    kind, title, order, group = "retime_signals", Message("Retime the signal"), 12, "junction"
    requirement = "a fixed-time signal whose program a SUMO model gives"
    unit_cost = UnitCost(0, 0, 3000, Message("assumed: counts, a timing plan and its programming, for each controller"))
    entry_schema = RetimeSignalsEntry

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        """Yield new splits for each signal, and a new common cycle for each coordinated group or isolated signal."""
        demands = [
            build_signal_demand(network, controller, _DESIGN_FLOW_FACTOR * flows)
            for controller in iterate_editable_controllers(network)
            if not controller.is_actuated
        ]
        candidates = []
        for group in _group_coordinated_signals(network, demands):
            cycle_s = group[0].controller.cycle_s
            allocations = {demand: _allocate_greens_by_cycle(demand) for demand in group}
            cycles_s = set.intersection(*(set(by_cycle) for by_cycle in allocations.values()))
            best_cycle_s = min(
                sorted(cycles_s),
                key=lambda key: sum(demand.compute_delay(by_cycle[key]) for demand, by_cycle in allocations.items()),
            )
            for members, new_cycle_s in [*(([demand], round(cycle_s, 2)) for demand in group), (group, best_cycle_s)]:
                candidates += cls._build_candidate(network, {d: allocations[d][new_cycle_s] for d in members})
        return iter(dict.fromkeys(candidates))

    @classmethod
    def from_entry(cls, entry: RetimeSignalsEntry, network: Network) -> Self:
        if entry.signals and entry.model_fields_set & {"node", "streets", "at", "greens_s", "offset_s"}:
            raise InputError('With "signals", specify the junction, "greens_s" and "offset_s" in each of its items.')
        timings = {}
        for fields in entry.signals or [entry]:
            controller = require_editable_controller(network, fields.find_junction(network))
            if controller in timings:
                raise InputError(
                    f'"signals" names signal {controller.id} twice. All of its junctions share one timing.'
                )
            _require_fixed_time(controller, controller.is_actuated)
            timings[controller] = _parse_timing(controller, fields, fields.cycle_s or entry.cycle_s)
        return cls._from_timings(network, timings)

    def to_entry(self, network: Network) -> dict[str, Any]:
        signals = [
            serialize_junction(network, junction)
            | {
                "cycle_s": timing.compute_cycle_s(require_editable_controller(network, junction)),
                "greens_s": list(timing.greens_s),
                "offset_s": timing.offset_s,
            }
            for junction, timing in self.timings
        ]
        return {"kind": self.kind, "signals": signals}

    def apply(self, state: NetworkState) -> StateDelta:
        values: dict[int, SignalTiming | None] = {}
        for junction, timing in self.timings:
            controller = require_editable_controller(state.network, junction)
            _require_fixed_time(controller, state.is_actuated[junction])
            for phase, green_s in zip(controller.greens, timing.greens_s, strict=True):
                if not phase.min_s <= green_s <= phase.max_s:
                    raise InputError(
                        f"Phase {phase.index} of signal {controller.id} would last {green_s:g} s, but must be "
                        f"from {phase.min_s:g} to {phase.max_s:g} s."
                    )
            value = None if timing == get_source_timing(controller) else timing
            values |= dict.fromkeys(list_signal_junctions(state.network, controller), value)
        if not state.apply(delta := {"signal_timing": values}).diff(state):
            raise InputError(f'{self.kind} changes nothing. Specify a new "cycle_s", "greens_s" or "offset_s".')
        return delta

    def describe(self, network: Network) -> EditDescription:
        instructions = []
        for junction, timing in self.timings:
            controller = require_editable_controller(network, junction)
            greens = (
                Message(
                    "phase {phase} green {green_s:g} s (now {current_s:g})",
                    phase=phase.index,
                    green_s=green_s,
                    current_s=phase.duration_s,
                )
                for phase, green_s in zip(controller.greens, timing.greens_s, strict=True)
            )
            cycle = Message(
                "cycle {cycle_s:g} s (now {current_s:g})",
                cycle_s=timing.compute_cycle_s(controller),
                current_s=controller.cycle_s,
            )
            times = join_messages([cycle, *greens, Message("offset {offset_s:g} s", offset_s=timing.offset_s)])
            instructions.append(
                Message(
                    "program {program} of signal {signal} at {junction}: {times}",
                    program=controller.program_id,
                    signal=controller.id,
                    junction=format_junction(network, junction),
                    times=times,
                )
            )
        first, second, *_ = *list_junction_streets(network, self.timings[0][0]), ""
        sentence = Message("Retime {programs}", programs=join_messages(instructions, Message("; and ")))
        return EditDescription(sentence, first, first, second)

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return the fixed cost, plus that of each signal."""
        return unit_cost.per_edit_eur + unit_cost.per_signal_eur * len(self.timings)

    @property
    def resources(self) -> list[Hashable]:
        return [("control", edge) for edge in self.edges]

    @classmethod
    def _from_timings(cls, network: Network, timings: dict[SignalController, SignalTiming]) -> Self:
        signals = [(list_signal_junctions(network, controller), timing) for controller, timing in timings.items()]
        edges = list_entries(network, (junction for junctions, _ in signals for junction in junctions))
        return cls(edges, tuple((junctions[0], timing) for junctions, timing in signals))

    @classmethod
    def _build_candidate(cls, network: Network, durations_s: dict[SignalDemand, Floats]) -> list[Self]:
        """Return the edit that sets the phases of each signal to `durations_s`, unless it saves too little delay."""
        before, after, timings = 0.0, 0.0, {}
        for demand, new_s in durations_s.items():
            phases = demand.controller.phases
            before += float(demand.compute_delay(np.array([phase.duration_s for phase in phases])))
            after += float(demand.compute_delay(new_s))
            greens_s = new_s[[phase.is_adjustable for phase in phases]]
            timings[demand.controller] = SignalTiming(tuple(greens_s.tolist()), demand.controller.offset_s)
        return [cls._from_timings(network, timings)] if after < (1 - _MIN_DELAY_REDUCTION) * before else []


def _allocate_greens_by_cycle(demand: SignalDemand) -> dict[float, Floats]:
    """Return the phase durations for the present cycle, and for each other one that a candidate may have."""
    cycle_s = demand.controller.cycle_s
    # With one green for cars, a longer cycle would gain only at the expense of those whom the flows omit.
    max_cycle_s = max(cycle_s, CYCLE_RANGE_S[1]) if len(demand.controller.greens) > 1 else cycle_s
    return {
        round(float(durations_s.sum()), 2): durations_s
        for durations_s in demand.allocate_greens(max_cycle_s)
        if durations_s.sum() >= min(cycle_s, CYCLE_RANGE_S[0]) - _CYCLE_TOLERANCE_S
    }


def _group_coordinated_signals(network: Network, demands: Sequence[SignalDemand]) -> list[list[SignalDemand]]:
    if not demands:
        return []
    positions = [network.junction_xy[list_signal_junctions(network, demand.controller)].mean(0) for demand in demands]
    cycles_s = np.array([demand.controller.cycle_s for demand in demands]).round(2)
    is_linked = (cdist(positions, positions) <= _COORDINATION_DISTANCE_M) & np.equal.outer(cycles_s, cycles_s)
    group_count, labels = connected_components(is_linked, directed=False)
    return [[demands[index] for index in np.flatnonzero(labels == label).tolist()] for label in range(group_count)]


def _require_fixed_time(controller: SignalController, is_actuated: bool) -> None:
    if is_actuated:
        raise InputError(f"Signal {controller.id} is actuated, so it has no fixed cycle or greens to retime.")


def _parse_timing(controller: SignalController, fields: SignalTimingFields, cycle_s: float | None) -> SignalTiming:
    source = get_source_timing(controller)
    greens_s, fixed_s = source.greens_s, controller.cycle_s - sum(source.greens_s)
    if fields.greens_s is not None:
        greens_s = tuple(fields.greens_s)
    elif cycle_s and greens_s and cycle_s != controller.cycle_s:
        ends_s = (np.cumsum(greens_s) * (cycle_s - fixed_s) / sum(greens_s)).round()
        greens_s = tuple(np.diff([0, *ends_s[:-1], cycle_s - fixed_s]).tolist())
    if len(greens_s) != len(source.greens_s):
        phases = ", ".join(f"phase {phase.index} ({phase.duration_s:g} s)" for phase in controller.greens) or "none"
        raise InputError(
            f'"greens_s" has {len(greens_s)} values, but needs one per adjustable green of signal {controller.id}: '
            f"{phases}."
        )
    if cycle_s and not math.isclose(cycle_s, fixed_s + sum(greens_s), abs_tol=_CYCLE_TOLERANCE_S):
        raise InputError(
            f'"cycle_s" is {cycle_s:g}, but signal {controller.id} has {sum(greens_s):g} s of adjustable greens and '
            f"{fixed_s:g} s of intergreens and other fixed phases."
        )
    return SignalTiming(greens_s, source.offset_s if fields.offset_s is None else fields.offset_s)
