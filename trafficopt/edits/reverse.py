"""Reverses the direction of a one-way street."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.section_edit import LaneEdit
from trafficopt.network.model import Street


@register_edit_kind
class Reverse(LaneEdit):
    kind, title, order = "reverse", Message("Reverse"), 1
    requirement = "a one-way street"
    sentence = Message("Reverse {street}, so that it runs from {end} to {start}")
    unit_cost = UnitCost(
        4000, 12_000, 15_000, Message("assumed: signs turned and markings redrawn; signal heads moved")
    )
    is_directed = False

    @staticmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        return None if lanes_along and lanes_against else (lanes_against, lanes_along)
