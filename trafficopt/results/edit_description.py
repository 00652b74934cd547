"""Describes edits and signals by their street names."""

from collections.abc import Iterable

from trafficopt.core.messages import capitalize_first
from trafficopt.edits import Edit
from trafficopt.network.junction_names import format_junction, list_junction_streets
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState
from trafficopt.results.result import DescribedEdit


def describe_edit(
    network: Network, edit: Edit, estimate_pct: float | None = None, state: NetworkState | None = None
) -> DescribedEdit:
    """Return `edit` with its description and location. `state` is the state before it (default: the initial state)."""
    before = state or network.initial_state
    location, after, edge = edit.locate(before), before.apply(edit.apply(before)), edit.edges[0]
    changes_lanes = "lanes" in after.diff(before).arrays
    lanes_before, lanes_after = (
        (lanes.item(edge), lanes.item(edge ^ 1)) if changes_lanes else None for lanes in (before.lanes, after.lanes)
    )
    return DescribedEdit(
        edit=edit,
        entry=edit.to_entry(network),
        **edit.describe(network)._asdict(),
        location=location,
        length_m=float(sum(line.length for line in network.lines[edit.segments]))
        if location.type == "section"
        else None,
        lanes_before=lanes_before,
        lanes_after=lanes_after,
        lanes_basis=min(network.get_street(edge).lanes_basis for edge in edit.edges).value if changes_lanes else None,
        bans_movement=location.type == "movement" and after.is_banned.item(network.get_movement(*location.edges)),
        unit_cost=edit.unit_cost,
        estimate_pct=estimate_pct,
    )


def describe_edits(network: Network, plan: Iterable[Edit]) -> tuple[DescribedEdit, ...]:
    """Describe each edit of `plan` in the state after the preceding ones, on which it may depend."""
    state, described_edits = network.initial_state, []
    for edit in plan:
        described_edits.append(describe_edit(network, edit, state=state))
        state = state.apply(edit.apply(state))
    return tuple(described_edits)


def list_retimed_signals(network: Network, network_state: NetworkState) -> tuple[str, ...]:
    """Return the names of the signals that exist before and after the plan, and whose timing the plan changes.

    Assumed timings are recomputed at every changed junction. A SUMO model's timings change only if an edit sets them.
    """
    before, after = network.initial_state, network_state
    return tuple(
        format_junction_label(network, junction)
        for junction in after.diff(before).junctions
        if before.has_signal[junction] and after.has_signal[junction]
        if not network.sumo
        or after.signal_timing[junction] != before.signal_timing[junction]
        or after.is_actuated[junction] != before.is_actuated[junction]
    )


def format_junction_label(network: Network, junction: int) -> str:
    """Return a short name for tables: up to three streets, or the junction's id in a SUMO network."""
    if network.sumo:
        return capitalize_first(format_junction(network, junction))
    return " / ".join(list_junction_streets(network, junction)[:3])
