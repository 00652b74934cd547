"""Moves one lane from the opposite direction to this one."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.section_edit import LaneEdit
from trafficopt.network.model import Street


@register_edit_kind
class ShiftLane(LaneEdit):
    kind, title, order = "shift_lane", Message("Shift a lane"), 4
    requirement = "a two-way street with two or more lanes in the other direction"
    sentence = Message("On {street}, give an oncoming lane to traffic from {start} to {end}")
    unit_cost = UnitCost(3000, 20_000, 8000, Message("assumed: markings removed and redrawn; detectors moved"))

    @staticmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        return (lanes_along + 1, lanes_against - 1) if lanes_along and lanes_against > 1 else None
