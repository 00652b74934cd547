"""The phases of a retimed signal before and after the edit, on one time axis."""

from collections.abc import Sequence
from dataclasses import dataclass

from trafficopt.network.signals import find_controller, get_source_timing
from trafficopt.network.state import NetworkState
from trafficopt.network.sumo.controllers import SignalController


@dataclass(frozen=True)
class PhaseBar:
    index: int  # in the SUMO program
    start_s: float
    duration_s: float
    is_adjustable: bool  # a green; the other phases are intergreens or fixed


@dataclass(frozen=True)
class TimingLayout:
    phases: tuple[PhaseBar, ...]
    cycle_s: float
    offset_s: float


@dataclass(frozen=True)
class TimingDiagram:
    signal_id: str
    before: TimingLayout
    after: TimingLayout


def build_timing_diagrams(before: NetworkState, after: NetworkState, junctions: Sequence[int]) -> list[TimingDiagram]:
    """Return a diagram for each signal at `junctions` whose timing differs between the states."""
    junction_by_controller = {
        find_controller(before.network, junction): junction
        for junction in junctions
        if before.signal_timing[junction] != after.signal_timing[junction]
    }
    return [
        TimingDiagram(controller.id, *(_build_layout(state, controller, junction) for state in (before, after)))
        for controller, junction in junction_by_controller.items()
        if controller
    ]


def _build_layout(state: NetworkState, controller: SignalController, junction: int) -> TimingLayout:
    timing = state.signal_timing[junction] or get_source_timing(controller)
    bars, start_s = [], 0.0
    for phase, duration_s in zip(controller.phases, timing.list_durations(controller), strict=True):
        bars.append(PhaseBar(phase.index, start_s, duration_s, phase.is_adjustable))
        start_s += duration_s
    return TimingLayout(tuple(bars), start_s, timing.offset_s)
