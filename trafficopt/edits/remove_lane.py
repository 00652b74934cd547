"""Removes one of several lanes in a direction."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.section_edit import LaneEdit
from trafficopt.network.model import Street


@register_edit_kind
class RemoveLane(LaneEdit):
    kind, title, order = "remove_lane", Message("Remove a lane"), 6
    requirement = "two or more lanes in that direction"
    sentence = Message("Remove a lane on {street} from {start} to {end}")
    unit_cost = UnitCost(2000, 15_000, 3000, Message("assumed: hatching and posts"))

    @staticmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        return (lanes_along - 1, lanes_against) if lanes_along > 1 else None
