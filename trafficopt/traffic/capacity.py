"""Lane capacities and headways, shared by the route model and mesoscopic SUMO.

SUMO sets one headway per edge type, so headways are discrete. Headway class 0 is uninterrupted flow, and each further
class has a 4% longer headway.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import pdtr

from trafficopt.demand.fleet import VehicleType
from trafficopt.network.arrays import Ints
from trafficopt.network.conflicts import EntryType
from trafficopt.network.model import RANK, Network

CAR_M = 7.5  # the length of a standard car, including its minimum gap
HEADWAY_S = 1.35  # gives the usual saturation flow of 1,900 pcu/h at 50 km/h; SUMO's default gives 2,150
GIVE_WAY_S = 2.0
SIGNAL_DELAY_S = 15.0  # for a direction that has no signal stage
HEADWAY_CLASS_COUNT = 90  # the last class has a capacity of about 80 pcu/h, whatever the conflicting flow
_HEADWAY_CLASS_RATIO = 1.04
_SIDE_STREET_CLASS = 11  # 1,200 pcu/h at 30 km/h, for side friction from parked cars and driveways
_GREEN_RATIO = 0.5
_NOMINAL_CYCLE_S = 90.0
_INTERGREEN_TURN_FLOW = 30.0  # pcu/h that make a permitted turn at the end of green
UNSIGNALISED_CAPACITY_SHARE = 0.9  # of the saturation flow, since merging flows leave gaps


class GapAcceptance(NamedTuple):
    """The parameters of Siegloch's formula: a lane's capacity is `3600 / follow_up_s * exp(-q * min_gap_s / 3600)`."""

    follow_up_s: float
    min_gap_s: float  # the critical gap less half the follow-up time


# docs/microscopic.md has the sources. A main road's lane has no follow-up time beyond its own headway.
GAP_ACCEPTANCE = {
    EntryType.MAIN_ROAD: GapAcceptance(0.0, 3.7),
    EntryType.ROUNDABOUT: GapAcceptance(2.6, 3.7),
    EntryType.SIDE_STREET_MERGE: GapAcceptance(3.0, 4.4),
    EntryType.SIDE_STREET_CROSSING: GapAcceptance(3.3, 4.4),
}


def compute_base_headway_classes(network: Network) -> Ints:
    """Return each edge's headway class without conflicting flows."""
    return np.where((network.rank < RANK["tertiary"]) & (network.sumo is None), _SIDE_STREET_CLASS, 0)


def compute_headway_s(headway_class: int) -> float:
    """Return the net time headway of `headway_class`, in seconds."""
    return round(HEADWAY_S * _HEADWAY_CLASS_RATIO ** int(headway_class), 2)


def compute_lane_capacity(headway_class: int, speed_mps: float) -> float:
    """Return the capacity of one lane in passenger car units per hour (pcu/h)."""
    return 3600 / (compute_headway_s(headway_class) + CAR_M / speed_mps)


def compute_follow_up_factor(entry_type: EntryType, saturation_flow: float) -> float:
    """Return the headway factor of an unsignalised movement without a conflicting flow."""
    return max(GAP_ACCEPTANCE[entry_type].follow_up_s * saturation_flow * UNSIGNALISED_CAPACITY_SHARE / 3600, 1.0)


def compute_gap_acceptance_factor(priority_flow: float, entry_type: EntryType = EntryType.MAIN_ROAD) -> float:
    """Return the headway factor of a movement that gives way to `priority_flow` (pcu/h)."""
    return math.exp(min(priority_flow * GAP_ACCEPTANCE[entry_type].min_gap_s / 3600, 3.2))


def compute_permitted_turn_factor(flow: float, opposing_flow: float) -> float:
    """Return the headway factor of a permitted turn. All of `opposing_flow` (pcu/h) arrives during the shared green."""
    opposed_share = max(1 - _INTERGREEN_TURN_FLOW / max(flow, 1.0), 0.0)
    return 1 + (compute_gap_acceptance_factor(opposing_flow / _GREEN_RATIO) - 1) * opposed_share


def get_protected_green_factor(is_turning: bool) -> float:
    """Return the headway factor for start-up losses at a signal, which are larger for a turning movement."""
    return 1.2 if is_turning else 1.05


def compute_bay_factor(bay_load: float, other_load: float, lane_count: int, length_m: float) -> float:
    """Return the factor, at most 1, by which a turn bay of `length_m` reduces the headways of its approach.

    A load is a sum of flows times their headway factors. This is the short-lane formula for two queues that block each
    other once either exceeds the bay's storage. Without storage, it gives the load of the `lane_count` shared lanes.
    """
    exponent, total_load = length_m // CAR_M + 1, bay_load + other_load
    bay_share = bay_load / total_load
    factor = (bay_share**exponent + (1 - bay_share) ** exponent) ** (1 / exponent)
    return min(max(factor, bay_share * lane_count), 1.0)  # the bay itself is a single lane


def compute_bay_fit_probability(flow: float, length_m: float) -> float:
    """Return the probability that a bay of `length_m` stores the arrivals of `flow` (pcu/h) in one signal cycle."""
    return float(pdtr(length_m // CAR_M, flow * _NOMINAL_CYCLE_S / 3600))


def compute_shared_lane_capacity(capacity: float, flow: float, opposite_flow: float) -> float:
    """Return one direction's part of the `capacity` of a lane that both directions use in turn. All are per hour.

    The two parts add up to `capacity`. Each is its flow plus half the reserve, or proportional to it if overloaded.
    """
    total_flow = flow + opposite_flow
    return flow + (capacity - total_flow) / 2 if total_flow < capacity else capacity * flow / total_flow


def compute_headway_class(base_class: int, speed_mps: float, factor: float) -> int:
    """Return the headway class whose capacity is that of `base_class` divided by `factor`."""
    headway_s = 3600 / compute_lane_capacity(base_class, speed_mps) * factor - CAR_M / speed_mps
    return min(max(round(math.log(headway_s / HEADWAY_S, _HEADWAY_CLASS_RATIO)), base_class), HEADWAY_CLASS_COUNT - 1)


def compute_pcu(vehicle_type: VehicleType) -> float:
    """Return the passenger car units of `vehicle_type`: its gross headway at 50 km/h relative to a standard car's."""
    return (HEADWAY_S + (vehicle_type.length_m + vehicle_type.gap_m) / 13.9) / (HEADWAY_S + CAR_M / 13.9)
