"""The trips of one period. They are drawn once, and are the same for every plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.demand.connectors import CentroidConnectors
from trafficopt.demand.fleet import VehicleType
from trafficopt.demand.matrix import OdMatrix
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.closures import find_substitute_edges
from trafficopt.network.state import NetworkState
from trafficopt.network.sumo.configuration import Configuration

MAX_TRIPS = 2_000_000


@dataclass(frozen=True)
class FixedVehicle:
    """A bus, or another vehicle whose route no plan may change."""

    id: str
    depart_s: float
    type_index: int  # in `Trips.fleet`
    xml: bytes
    route_m: float
    free_flow_s: float
    line: tuple[str, str] | None = None  # the name and the direction, for public transport
    edges: tuple[int, ...] = ()  # of its route; -1 for one that is closed to cars


@dataclass(frozen=True, eq=False)
class SumoVehicles:
    """The vehicles of a user's SUMO model. The route of trip `i` starts at `route_edges[route_offsets[i]]`."""

    ids: tuple[str, ...]
    attributes: tuple[dict[str, str], ...]
    route_edges: Ints
    route_offsets: Ints
    type_definitions: bytes  # the vType elements
    fixed: tuple[FixedVehicle, ...]
    begin_s: float
    configuration: Configuration | None = None  # that defines exactly these vehicles; None once they are resampled


@dataclass(frozen=True, eq=False)
class TripZones:
    """Trip `i` goes from zone `names[origin[i]]` to zone `names[destination[i]]`."""

    names: tuple[str, ...]
    origin: Ints
    destination: Ints


@dataclass(frozen=True, eq=False)
class Trips:
    """Trip `i` goes from access point `origin[i]` to access point `destination[i]`, and departs within `window_s[i]`.

    A row of `access_points` holds the two edges that serve an access point, with -1 for none.
    """

    access_points: Ints
    origin: Ints
    destination: Ints
    window_s: Floats
    type_index: Ints  # in `fleet`
    fleet: tuple[VehicleType, ...]
    sumo_vehicles: SumoVehicles | None = None  # if the trips come from a user's SUMO model
    zones: TripZones | None = None  # if the trips come from a matrix
    od_source: tuple[OdMatrix, Mapping[str, CentroidConnectors]] | None = None  # the arguments of `draw_trips`

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def fixed_vehicles(self) -> tuple[FixedVehicle, ...]:
        """The vehicles that are simulated and counted in addition to these trips, but never rerouted."""
        return self.sumo_vehicles.fixed if self.sumo_vehicles else ()

    @property
    def vehicle_count(self) -> int:
        """The number of trips and fixed vehicles."""
        return len(self) + len(self.fixed_vehicles)

    @property
    def end_edges(self) -> Ints:
        """Two rows by trip: the first edge of its origin's access point, and that of its destination's."""
        return self.access_points[[self.origin, self.destination], 0]

    def draw_departures(self, seed: int) -> Floats:
        """Return seconds after midnight. They depend only on `seed`, so both arms of a comparison have the same."""
        begin_s, end_s = self.window_s.T
        return np.round(begin_s + (end_s - begin_s) * np.random.default_rng(seed).random(len(self)), 2)

    def find_open_access_points(self, network_state: NetworkState) -> Ints:
        """Return `access_points` without closed edges. One that has no open edge moves to the opposite edge.

        One on a street that a closure leaves no open direction moves to the nearest open edges.
        """
        edges = self.access_points.copy()
        for edge, substitutes in find_substitute_edges(network_state).items():
            edges[self.access_points[:, 0] == edge] = substitutes
        allows_opposite = np.isin(edges[:, 0], network_state.either_side) & (edges[:, 1] < 0)
        edges[allows_opposite, 1] = edges[allows_opposite, 0] ^ 1
        open_edges = np.where((edges >= 0) & (network_state.lanes[edges] > 0), edges, -1)
        is_closed = (open_edges < 0).all(axis=1)
        open_edges[is_closed, 0] = edges[is_closed, 0] ^ 1
        return open_edges

    @cached_property
    def peak_hour_count(self) -> int:
        """The largest number of departures in any hour."""
        times_s = np.sort(self.draw_departures(0))
        return int((np.searchsorted(times_s, times_s + 3600) - np.arange(len(times_s))).max())

    @cached_property
    def duration_h(self) -> float:
        """The time in which all trips would depart at the rate of the peak hour."""
        span_h = (self.window_s.max() - self.window_s.min()) / 3600
        return max(float(span_h), 1 / 60) if span_h <= 1 else len(self) / self.peak_hour_count


def check_trip_count(source: str, trip_count: float) -> None:
    """Raise InputError, which names `source`, unless the rounded `trip_count` is from 1 to `MAX_TRIPS`."""
    if not 0.5 <= trip_count <= MAX_TRIPS:
        raise InputError(f"{source} has {trip_count:,.1f} trips. A period needs from 1 to {MAX_TRIPS:,}.")


def expand_fractional_counts(counts: Floats) -> Ints:
    """Return each index of `counts`, repeated by its count.

    Rounding the cumulative sum keeps every run of consecutive counts within one of its sum, and preserves the total.
    """
    return np.repeat(np.arange(len(counts)), np.diff(np.floor(counts.cumsum() + 0.5), prepend=0).astype(int))
