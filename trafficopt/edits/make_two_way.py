"""Opens the closed direction of a one-way street."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.section_edit import LaneEdit
from trafficopt.network.model import Street


@register_edit_kind
class MakeTwoWay(LaneEdit):
    kind, title, order = "make_two_way", Message("Make two-way"), 3
    requirement = "a one-way street"
    sentence = Message("Make {street} two-way between {start} and {end}")
    unit_cost = UnitCost(4000, 15_000, 20_000, Message("assumed: signs and a centre line; new signal heads"))
    is_directed = False

    @staticmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        if lanes_along and lanes_against:
            return None
        lane_count = lanes_along + lanes_against
        remaining_lanes, opened_lanes = (lane_count + 1) // 2, max(lane_count // 2, 1)
        return (remaining_lanes, opened_lanes) if lanes_along else (opened_lanes, remaining_lanes)
