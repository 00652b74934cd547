"""Names of junctions, approaches and turns, for descriptions and tables."""

from typing import Literal

from trafficopt.core.messages import Message, join_messages
from trafficopt.network.model import Network
from trafficopt.network.turns import STRAIGHT_DEG

COMPASS_POINTS = (
    Message("east"),
    Message("north-east"),
    Message("north"),
    Message("north-west"),
    Message("west"),
    Message("south-west"),
    Message("south"),
    Message("south-east"),
)

type TurnName = Literal["left", "right", "straight", "u_turn"]


def list_junction_streets(network: Network, junction: int) -> list[str]:
    """Return the labels of the streets at `junction`, the named and most important first."""
    arms = sorted(network.leaving[junction], key=lambda arm: (not network.get_street(arm).name, -network.rank[arm]))
    return list(dict.fromkeys(map(network.get_label, arms)))


def format_junction(network: Network, junction: int) -> str:
    """Return a name such as "the junction of Via Roma and Via Corta", or "junction 17" in a SUMO network."""
    if network.sumo:
        return Message("junction {id}", id=network.junctions[junction].id)
    streets = join_messages(list_junction_streets(network, junction)[:2], Message(" and "))
    return Message("the junction of {streets}", streets=streets)


def format_edge_name(network: Network, edge: int) -> str:
    """Return the street's label. In a SUMO network it has the id of this direction's edge, as plan files do."""
    if not network.sumo:
        return network.get_label(edge)
    parts = network.get_street(edge).name, Message("edge {id}", id=network.edge_ids[edge])
    return join_messages(filter(None, parts), " ")


def name_heading(network: Network, entry: int) -> str:
    """Return the compass direction in which traffic on `entry` arrives at its junction."""
    return COMPASS_POINTS[round(network.heading[entry ^ 1] / 45 + 4) % 8]


def format_approach(network: Network, entry: int) -> str:
    """Return a name such as "Via Roma (heading north)"."""
    return Message(
        "{street} (heading {heading})", street=format_edge_name(network, entry), heading=name_heading(network, entry)
    )


def name_turn(network: Network, entry: int, exit: int) -> TurnName:
    """Return the direction of a movement as a driver sees it."""
    angle_deg = network.compute_turn_angle(entry, exit)
    if exit == entry ^ 1 or network.movements.is_u_turn[network.get_movement(entry, exit)]:
        return "u_turn"
    if abs(angle_deg) <= STRAIGHT_DEG:
        return "straight"
    return "left" if (angle_deg > 0) != network.drives_on_left else "right"
