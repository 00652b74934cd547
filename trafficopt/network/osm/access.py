"""Interprets access tags and barriers for a vehicle class. `conditions.resolve_tags` has resolved the conditionals."""

from collections.abc import Mapping

from trafficopt.network.osm.conditions import CAR_DIMENSIONS, resolve_tags
from trafficopt.network.osm.context import Context
from trafficopt.network.osm.elements import CAR_MODES, Tags
from trafficopt.network.osm.units import parse_length_m

# The access keys of each vehicle class, the most specific first.
CAR_KEYS = (*CAR_MODES, "access")

# fmt: off
_ALLOWING_VALUES = frozenset(("yes", "designated", "permissive", "discouraged", "official", "public"))
_DENYING_VALUES = frozenset((
    "no", "private", "permit", "destination", "delivery", "customers", "agricultural", "forestry", "military",
    "emergency", "residents", "employees", "restricted", "licence", "license", "disabled", "psv", "bus", "taxi", "hov",
    "customer", "resident", "permit_holders", "staff", "students", "visitors", "guests", "school_bus", "service",
))
# A barrier of any other type stops cars unless its own access tags admit them.
_PASSABLE_BARRIERS = frozenset((
    "no", "arch", "border_control", "bump_gate", "cattle_grid", "checkpoint", "coupure", "entrance", "gate",
    "hampshire_gate", "height_restrictor", "kerb", "lift_gate", "sally_port", "sliding_beam", "sliding_gate", "spikes",
    "swing_gate", "toll_booth",
))
# fmt: on


def get_access(
    tags: Tags, direction: str = "", lane: Mapping[str, str] | None = None, keys: tuple[str, ...] = CAR_KEYS
) -> bool | None:
    """Return whether through traffic of a vehicle class may pass, or None if no tag decides.

    `keys` is the class's hierarchy of access keys, and the most specific key with a known value decides. Within a key,
    the value in `lane` (one lane's entries of the `:lanes` tags) overrides the one for `direction` (":forward" or
    ":backward"), which overrides the plain one.
    """
    for key in keys:
        for text in (lane and lane.get(key), tags.get(key + direction), tags.get(key), tags.get(f"access:{key}")):
            if text:
                values = {value.strip() for value in text.lower().replace(",", ";").split(";")}
                if values & (_DENYING_VALUES | _ALLOWING_VALUES):
                    return values.isdisjoint(_DENYING_VALUES)
    return None


def has_car_clearance(tags: Tags) -> bool:
    """Return whether a car is within `maxwidth` and `maxheight`, legal and physical."""
    limits_m = (
        (dimension, parse_length_m(tags.get(f"max{dimension}{suffix}", "")))
        for dimension in ("width", "height")
        for suffix in ("", ":physical")
    )
    return all(not limit_m or limit_m >= CAR_DIMENSIONS[dimension] for dimension, limit_m in limits_m)


def is_blocking_barrier(node_tags: Tags, context: Context) -> bool:
    """Return whether a node is a barrier that stops cars at some time in `context.window`."""
    if "barrier" not in node_tags:
        return False
    if hours := node_tags.get("opening_hours"):
        node_tags = {"locked:conditional": f"no @ ({hours})", **node_tags, "locked": "yes"}
    for tags in resolve_tags(node_tags, context):
        access = get_access(tags)
        if access is None:
            access = all(barrier.strip() in _PASSABLE_BARRIERS for barrier in tags["barrier"].lower().split(";"))
        if not access or tags.get("locked") == "yes" or not has_car_clearance(tags):
            return True
    return False
