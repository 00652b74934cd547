"""A plan is a sequence of edits to the base network."""

from collections.abc import Iterable

from trafficopt.core.errors import InputError
from trafficopt.edits.base import Edit
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta

type Plan = tuple[Edit, ...]


def apply_plan(network: Network, plan: Iterable[Edit | None]) -> NetworkState:
    """Return the initial state of `network` with each edit applied in turn. None skips a number in error messages.

    Raises `InputError` if an edit is not applicable to the state before it.
    """
    state = network.initial_state
    for edit_number, edit in enumerate(plan, 1):
        try:
            state = state.apply(compute_delta(edit, state)) if edit else state
        except InputError as error:
            raise InputError(f"Edit {edit_number}: {error}") from None
    return state


def compute_delta(edit: Edit, state: NetworkState) -> StateDelta:
    """Return `edit.apply(state)`. Raises `InputError` if it is not applicable, or would alter a given edit."""
    delta, given_delta = edit.apply(state), state.network.given_delta
    names = {*delta, "bus_lanes"} if "lanes" in delta else delta.keys()  # both kinds of lane share a carriageway
    for name in given_delta.keys() & names:
        is_lane_count = name in ("lanes", "bus_lanes")
        indices = [2 * segment + side for segment in edit.segments for side in (0, 1)] if is_lane_count else delta[name]
        if not given_delta[name].keys().isdisjoint(indices):
            raise InputError(f"{edit.kind} would alter a given edit at {state.network.get_label(edit.edges[0])}.")
    return delta
