"""The editable properties of a network, and the difference between two versions of them.

Everything downstream of a plan reads the state or its diff, never the kind of an edit. To make another property
editable, declare one more `_StateArray`: cache keys, SUMO patches and reassignment then include it.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.movements import update_open_movements

if TYPE_CHECKING:
    from trafficopt.network.model import Network

type Element = Literal["edge", "approach", "movement", "junction"]  # an approach is the end of an edge
type StateDelta = Mapping[str, Mapping[int, Any]]
"""New values, by the name of a `NetworkState` array and then by index."""

_CACHED_STATE_COUNT = 8
_ARRAYS: dict[str, _StateArray[Any]] = {}


class _StateArray[Array]:
    """A read-only array of a state. It is built on first use, and shared with the base state while it is unedited."""

    def __init__(self, element: Element, build_base: Callable[[Network], Any]) -> None:
        self.element, self._build_base = element, build_base

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, _ARRAYS[name] = name, self

    def __get__(self, state: NetworkState, owner: type) -> Array:
        base = state.network.base_state
        array = np.array(self._build_base(state.network)).ravel() if state is base else getattr(base, self._name)
        if values := state.overrides.get(self._name):
            array = array.copy()
            array[list(values)] = list(values.values())
        array.flags.writeable = False
        vars(state)[self._name] = array
        return cast(Array, array)


@dataclass(frozen=True)
class StateDiff:
    """What differs between two states. The indices are ascending."""

    arrays: frozenset[str]
    edges: list[int]
    movements: list[int]
    junctions: list[int]  # those that differ themselves, and those of the edges and the movements

    def __bool__(self) -> bool:
        return bool(self.arrays)


@dataclass(frozen=True, eq=False)
class NetworkState:
    """A network under a plan: its base state with `overrides`. Start from `Network.base_state` and call `apply`."""

    network: Network = field(repr=False)
    overrides: StateDelta = field(default_factory=dict)  # only values that differ from the base state's
    either_side: tuple[int, ...] = ()  # edges whose trips may also start or end on the opposite edge
    retimed_junctions: frozenset[int] = frozenset()  # unedited, but their control follows the flows as if they were
    control_closures: frozenset[int] = frozenset()  # open edges whose trip ends move as if they had a `closure`

    lanes = _StateArray[Ints]("edge", lambda network: [segment.street.lanes for segment in network.segments])
    bus_lanes = _StateArray[Ints]("edge", lambda network: [segment.street.bus_lanes for segment in network.segments])
    closure = _StateArray[Ints]("edge", lambda network: np.zeros(len(network.source), int))  # a `Closure`
    speed_mps = _StateArray[Floats]("edge", lambda network: [segment.street.speed_mps for segment in network.segments])
    right_of_way = _StateArray[Ints](
        "approach", lambda network: [segment.street.right_of_way for segment in network.segments]
    )
    turn_lanes = _StateArray[np.ndarray](  # in the syntax of OSM's turn:lanes; empty if unknown
        "approach", lambda network: np.array([segment.street.turn_lanes for segment in network.segments], object)
    )
    bay_length_m = _StateArray[Floats]("movement", lambda network: np.zeros(len(network.movements.entry)))
    is_banned = _StateArray[Flags]("movement", lambda network: network.flag_movements(network.banned_turns))
    has_signal = _StateArray[Flags]("junction", lambda network: [junction.signal for junction in network.junctions])
    is_actuated = _StateArray[Flags](
        "junction", lambda network: [junction.is_actuated for junction in network.junctions]
    )
    signal_timing = _StateArray[np.ndarray](  # a `SignalTiming`, or None for the network's own
        "junction", lambda network: np.full(len(network.junctions), None)
    )
    ring_lanes = _StateArray[Ints]("junction", lambda network: [junction.ring_lanes for junction in network.junctions])

    def apply(self, delta: StateDelta) -> NetworkState:
        """Return this state with the values of `delta`."""
        overrides = dict(self.overrides)
        for name, values in delta.items():
            base = getattr(self.network.base_state, name)
            merged = {**overrides.get(name, {}), **values}
            overrides[name] = {int(index): value for index, value in merged.items() if value != base.item(index)}
        return replace(self, overrides={name: values for name, values in overrides.items() if values})

    def diff(self, other: NetworkState) -> StateDiff:
        """Return what differs from `other`, which is a state of the same network."""
        changed = {(name, index) for name, index, _ in self.key ^ other.key}
        edges, movements = (
            sorted({index for name, index in changed if _ARRAYS[name].element == element})
            for element in ("edge", "movement")
        )
        junctions = sorted({junction for entry in changed for junction in self._get_junctions(*entry)})
        return StateDiff(frozenset(name for name, _ in changed), edges, movements, junctions)

    def build_control_state(self, edited: NetworkState) -> NetworkState:
        """Return this state with the side effects of the step to `edited`, so that they do not count as its gain.

        Trip ends on the edges that it closes may move as they do in `edited`, and its junctions are retimed.
        """
        return replace(
            self,
            either_side=tuple(edited.closed_edges),
            retimed_junctions=frozenset(self.diff(edited).junctions),
            control_closures=edited.relocated_edges,
        )

    @cached_property
    def changes(self) -> StateDiff:
        """What differs from the base state."""
        return self.diff(self.network.base_state)

    @cached_property
    def key(self) -> frozenset[tuple[str, int, Hashable]]:
        """A cache key that is equal for two states of a network exactly if their diff is empty."""
        return frozenset((name, *item) for name, values in self.overrides.items() for item in values.items())

    def get_junction_key(self, junction: int) -> frozenset[tuple[str, int, Hashable]]:
        """Return the part of `key` that concerns `junction`, its movements and its edges. Empty if it is unedited."""
        return self._junction_keys.get(junction, frozenset())

    @cached_property
    def closed_edges(self) -> list[int]:
        """The edges that are open in the base state and have no lane in this one."""
        return sorted(edge for edge, lane_count in self.overrides.get("lanes", {}).items() if not lane_count)

    @cached_property
    def relocated_edges(self) -> frozenset[int]:
        """The edges whose trip ends move because of a closure."""
        return self.control_closures.union(self.overrides.get("closure", ()))

    @cached_property
    def is_open(self) -> Flags:
        """By movement: whether cars may use it."""
        return self._compute_open_movements(0, len(self.network.junctions))

    def list_open_movements(self, junction: int) -> list[tuple[int, int]]:
        """Return the (entry, exit) pairs of `junction` that cars may use."""
        is_open, arms = self._compute_open_movements(junction, junction + 1), self.network.leaving[junction]
        first_movement = self.network.movements.first_movement
        return [
            (arm ^ 1, exit)
            for arm in arms
            for movement, exit in enumerate(arms, first_movement.item(arm ^ 1))
            if is_open[movement]
        ]

    def is_u_turn(self, entry: int, exit: int) -> bool:
        """Return whether a movement is a U-turn. Driving round a roundabout is none."""
        is_reversal = self.network.movements.is_u_turn.item(self.network.get_movement(entry, exit))
        return is_reversal and not self.ring_lanes[self.network.target[entry]]

    def _compute_open_movements(self, first: int, stop: int) -> Flags:
        is_open = np.empty(len(self.is_banned), dtype=bool)
        update_open_movements(self.network.movements, self.lanes, self.is_banned, self.ring_lanes, first, stop, is_open)
        return is_open

    def _get_junctions(self, name: str, index: int) -> tuple[int, ...]:
        network = self.network
        match _ARRAYS[name].element:
            case "edge":
                return network.source.item(index), network.target.item(index)
            case "approach":
                return (network.target.item(index),)
            case "movement":
                return (network.target.item(network.movements.entry[index]),)
            case "junction":
                return (index,)

    @cached_property
    def _junction_keys(self) -> dict[int, frozenset[tuple[str, int, Hashable]]]:
        entries = defaultdict(set)
        for name, index, value in self.key:
            for junction in self._get_junctions(name, index):
                entries[junction].add((name, index, value))
        return {junction: frozenset(junction_entries) for junction, junction_entries in entries.items()}


def cache_by_state[Value](build: Callable[[NetworkState], Value]) -> Callable[[NetworkState], Value]:
    """Return `build` with a least-recently-used cache by `NetworkState.key`. Concurrent calls build a value once."""
    get_slot = lru_cache(_CACHED_STATE_COUNT)(lambda key: (threading.Lock(), list[Value]()))
    slot_lock = threading.Lock()

    def get_value(state: NetworkState) -> Value:
        with slot_lock:
            lock, values = get_slot(state.key)
        with lock:
            if not values:
                values.append(build(state))
        return values[0]

    return get_value
