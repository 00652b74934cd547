"""Other plausible lane counts for the streets whose own are assumed."""

from collections.abc import Iterable

from trafficopt.network.model import RANK, Network, Provenance


def vary_assumed_lanes(
    network: Network, segments: Iterable[int], lane_change: int, *, min_road_class: str, min_lane_count: int
) -> dict[int, tuple[int, int]]:
    """Return the lane counts, by segment, of those `segments` that `lane_change` lanes in each open direction change.

    Roundabouts, roads below `min_road_class` and known lane counts do not change. No direction is narrowed below
    `min_lane_count`.
    """
    lanes_by_segment = {}
    for segment in segments:
        street = network.segments[segment].street
        forward, backward = (count and max(count + lane_change, min(count, min_lane_count)) for count in street.lanes)
        is_varied = RANK[street.road_class] >= RANK[min_road_class] and not street.roundabout
        if is_varied and street.lanes_basis is Provenance.ASSUMED and (forward, backward) != street.lanes:
            lanes_by_segment[segment] = forward, backward
    return lanes_by_segment
