"""Estimates the gain of a step if the assumed lane counts around it are one too high or one too low."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from trafficopt.core.errors import InputError
from trafficopt.edits import Plan
from trafficopt.edits.plan import compute_delta
from trafficopt.network.assumed_lanes import vary_assumed_lanes
from trafficopt.network.state import NetworkState
from trafficopt.traffic.routing.model import CONVERGED, Assignment, RouteModel

_LANE_CHANGES = (-1, 1)
_RADIUS_M = 150.0


@dataclass(frozen=True)
class VariantGain:
    """The gain of a step with `lane_change` lanes in each direction of `segment_count` segments."""

    lane_change: int
    segment_count: int
    gain_s: float | None  # as `RouteModel.estimate_total_s`; None if the step is not applicable to those lanes


def build_lane_variant(state: NetworkState, step: Plan, lane_change: int) -> NetworkState:
    """Return `state` with `lane_change` on the tertiary and higher roads near `step` whose lanes are assumed.

    A segment is near if one of its ends is within `_RADIUS_M` of an end of an edited edge. Those whose lanes `state`
    has already edited do not change.
    """
    network, edges = state.network, [edge for edit in step for edge in edit.edges]
    edited_xy = network.junction_xy[np.append(network.source[edges], network.target[edges])]
    is_near = KDTree(edited_xy).query(network.junction_xy)[0] <= _RADIUS_M
    edited_segments = {edge >> 1 for name in ("lanes", "bus_lanes") for edge in state.overrides.get(name, ())}
    segments = set((np.flatnonzero(is_near[network.source]) >> 1).tolist()) - edited_segments
    lanes = vary_assumed_lanes(network, segments, lane_change, min_road_class="tertiary", min_lane_count=1)
    return state.apply({"lanes": {2 * segment + side: lanes[segment][side] for segment in lanes for side in (0, 1)}})


def estimate_variant_gains(
    model: RouteModel, requests: Sequence[tuple[Assignment, Plan]], executor: Executor, *, counts_persons: bool = False
) -> list[list[VariantGain]]:
    """Return, for each assignment and step on top of it, the gain in each variant that changes a lane count."""
    futures = [
        [executor.submit(_estimate_variant_gain, model, *request, change, counts_persons) for change in _LANE_CHANGES]
        for request in requests
    ]
    return [[gain for future in step_futures if (gain := future.result())] for step_futures in futures]


def _estimate_variant_gain(
    model: RouteModel, before: Assignment, step: Plan, lane_change: int, counts_persons: bool
) -> VariantGain | None:
    def solve_state(start: Assignment, state: NetworkState) -> Assignment:
        rng = np.random.default_rng(0)
        return model.solve(model.reassign_with_warm_start(start, state, rng), CONVERGED, rng)

    variant = edited = build_lane_variant(before.network_state, step, lane_change)
    if not (segment_count := len({edge >> 1 for edge in variant.diff(before.network_state).edges})):
        return None
    try:
        for edit in step:
            edited = edited.apply(compute_delta(edit, edited))
    except InputError:
        return VariantGain(lane_change, segment_count, None)
    # Both arms start from the variant's equilibrium and retime the same junctions, so neither effect counts as a gain.
    start = solve_state(before, variant)
    control, after = (solve_state(start, state) for state in (variant.build_control_state(edited), edited))
    if after.unroutable_count:
        return VariantGain(lane_change, segment_count, None)
    control_s, after_s = (model.estimate_total_s(arm, counts_persons=counts_persons) for arm in (control, after))
    return VariantGain(lane_change, segment_count, control_s - after_s)


def compute_retained_share(estimate_s: float, variants: Sequence[VariantGain]) -> float:
    """Return the mean share of `estimate_s` that remains, over the assumed lanes and `variants`.

    Each variant's share is limited to the range from 0 to 1, and is 0 if the step is not applicable to it.
    """
    shares = np.clip([(variant.gain_s or 0.0) / max(estimate_s, 1.0) for variant in variants], 0.0, 1.0)
    return float(np.mean([1.0, *shares]))
