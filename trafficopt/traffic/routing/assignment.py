"""A traffic assignment, and the rules for when to stop improving one."""

from dataclasses import dataclass

from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.state import NetworkState
from trafficopt.traffic.routing.control import JunctionControl
from trafficopt.traffic.routing.routes import Routes


@dataclass(frozen=True)
class StoppingRule:
    """`RouteModel.solve` stops at an iteration whose relative gap is at most `relative_gap`, or at `max_iterations`."""

    relative_gap: float
    max_iterations: int
    max_tree_builds: int = 0  # while any remain, only an iteration on exact shortest-path trees may stop the loop


WARM_START = StoppingRule(1e-5, 6)  # for screening an edit
CONVERGED = StoppingRule(0.0, 12)  # on the present trees
REFINED = StoppingRule(1e-5, 3, max_tree_builds=1)  # before a simulation
EXACT = StoppingRule(0.0, 60, max_tree_builds=2)  # for a reference, whose remaining gap would count as an edit's gain


@dataclass(frozen=True, eq=False)
class Assignment:
    """A route for every trip in one network state. Arrays are by element of the graph, unless stated otherwise."""

    network_state: NetworkState
    control: JunctionControl
    delay_parameters: Floats
    routes: Routes
    flow: Floats  # pcu/h
    vehicle_count: Ints
    cost: Floats  # seconds
    trees: Floats  # by destination and edge
    known_cost: Floats  # the costs that route choice has accounted for; see `find_improved_edges`
    slack: Floats  # by trip: the route's time above the tree's time, at the vehicle's last search
    relative_gap: float = 0.0  # the time that rerouting saved in the last iteration, as a share of the total
    unroutable_count: int = 0  # trips with no route
    tolerance_s: Floats | None = None  # by trip: the time saving for which the driver does not change route
    bus_flow: Floats | None = None  # the part of `flow` that is buses, which `vehicle_count` excludes

    @property
    def total_s(self) -> float:
        """The total travel time in vehicle-seconds."""
        is_used = self.vehicle_count > 0
        return float((self.vehicle_count[is_used] * self.cost[is_used]).sum())
