"""Closes one direction of a two-way street, and gives its lanes to the other."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.section_edit import LaneEdit
from trafficopt.network.model import RANK, Provenance, Street


@register_edit_kind
class MakeOneWay(LaneEdit):
    kind, title, order = "make_one_way", Message("Make one-way"), 2
    requirement = "a two-way street"
    sentence = Message("Make {street} one-way from {start} to {end}")
    unit_cost = UnitCost(3000, 10_000, 5000, Message("assumed: signs and markings; signals reprogrammed"))

    @staticmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        if not (lanes_along and lanes_against):
            return None
        # Many side streets on which two cars can pass are too narrow to be marked as two lanes.
        is_side_street = street.lanes_basis is Provenance.ASSUMED and RANK[street.road_class] < RANK["tertiary"]
        return (1, 0) if street.alternating or is_side_street else (lanes_along + lanes_against, 0)
