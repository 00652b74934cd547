"""The cases of edits that do not depend on the rest of a plan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trafficopt.edits import Edit
from trafficopt.network.arrays import Ints
from trafficopt.network.closures import Closure
from trafficopt.network.model import Network
from trafficopt.network.state import StateDelta
from trafficopt.rules.cases import Case
from trafficopt.rules.edit_arrays import EditArrays, pack_edit_deltas
from trafficopt.rules.junction_cases import JunctionCases
from trafficopt.rules.street_cases import StreetCases

NO_INDEX = -1


class EditCases(NamedTuple):
    """An edit has one row for each of its edges, then one for each junction that it changes."""

    arrays: EditArrays
    cases: list[Case]  # distinct
    rows: Ints  # (edit, index into `cases`, edge, junction); either the edge or the junction is `NO_INDEX`


def build_edit_cases(
    network: Network, edits: Sequence[Edit], street_cases: StreetCases, junction_cases: JunctionCases
) -> EditCases:
    """Return the cases of `edits`, each applied alone to the base state."""
    deltas = [edit.apply(network.base_state) for edit in edits]
    arrays = pack_edit_deltas(network, edits, deltas)
    edge_values = zip(street_cases.base_case_indices[arrays.edges].tolist(), *arrays.lanes.T.tolist(), strict=True)
    indices: dict[tuple[int, Case], int] = {}  # by the index of the base case and the further facts
    rows = []
    for edit_index, (edit, delta) in enumerate(zip(edits, deltas, strict=True)):
        effects = junction_cases.build_effects(delta)
        for edge, (base_index, lanes_along, lanes_against) in zip(edit.edges, edge_values, strict=False):
            facts: Case = (("kind", edit.kind), ("ahead", lanes_along), ("back", lanes_against))
            facts += (
                effects.street_facts
                + effects.approach_facts.get(edge, ())
                + _list_regulation_facts(network, delta, edge)
            )
            rows.append((edit_index, indices.setdefault((base_index, facts), len(indices)), edge, NO_INDEX))
        for junction, facts in effects.junction_cases.items():
            rows.append((edit_index, indices.setdefault((NO_INDEX, facts), len(indices)), NO_INDEX, junction))
    cases = [facts if index == NO_INDEX else street_cases.base_cases[index] + facts for index, facts in indices]
    return EditCases(arrays, cases, np.array(rows, dtype=np.int64).reshape(-1, 4))


def _list_regulation_facts(network: Network, delta: StateDelta, edge: int) -> Case:
    """Return the facts of a closure, of bus lanes, or of a change of only the speed limit, on the segment of `edge`."""
    if "bus_lanes" in delta:
        counts, base_counts = delta["bus_lanes"], network.base_state.bus_lanes
        return (
            (
                "new_bus_lanes",
                sum(counts[side] - base_counts.item(side) for side in (edge, edge ^ 1) if side in counts),
            ),
        )
    if "closure" in delta:
        return (("closure", "all_traffic" if Closure.ALL_TRAFFIC in delta["closure"].values() else "through_traffic"),)
    if len(delta) > 1 or "speed_mps" not in delta:
        return ()
    speeds_mps = delta["speed_mps"]
    raised_mps = [
        speeds_mps[side] for side in (edge, edge ^ 1) if speeds_mps.get(side, 0) > network.base_state.speed_mps[side]
    ]
    return (("speed_edit", True), *(("raised_speed_kph", round(speed_mps * 3.6)) for speed_mps in raised_mps[:1]))
