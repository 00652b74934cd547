"""A gravity model that distributes the commuters of a census table over the zones of a network."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trafficopt.core.messages import Message
from trafficopt.demand.census import Census
from trafficopt.demand.connectors import CentroidConnectors
from trafficopt.demand.matrix import OdMatrix
from trafficopt.demand.zoning import StreetZone, build_street_zones
from trafficopt.network.arrays import Floats
from trafficopt.network.model import RANK, Network
from trafficopt.network.reachability import build_turn_matrix

WARM_UP_S = 600
_WARM_UP_RATE = 0.6  # relative to that of the peak hour

# By `StreetZone.rank`: the straight-line speed outside the network, and the hourly capacity per unit of `size`.
# That unit is a lane of an external station, or for rank 0 a metre of weighted street length in the boundary buffer.
_APPROACH_KPH = {RANK["motorway"]: 50, RANK["trunk"]: 50, RANK["primary"]: 40, RANK["secondary"]: 35, 0: 20}
_UNIT_CAPACITY = {RANK["motorway"]: 1500, RANK["trunk"]: 1400, RANK["primary"]: 800, RANK["secondary"]: 600, 0: 0.1}
_DEFAULT_APPROACH_KPH, _DEFAULT_UNIT_CAPACITY = 30, 400
_STATION_LOGIT_PER_MIN = 0.3
_BALANCING_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class GravityModel:
    """A census table with the zones and skims of a network."""

    census: Census
    zones: list[StreetZone]
    skim_min: Floats  # free-flow time from zone to zone
    homes: Floats
    jobs: Floats
    approach_min: Floats  # from each external area to each external station and buffer zone
    ramp_usage: tuple[
        Floats, Floats
    ]  # inbound and outbound: the fraction of each ramp's capacity per vehicle of a zone

    @property
    def connectors(self) -> dict[str, CentroidConnectors]:
        """The centroid connectors by zone id."""
        return {zone.id: zone.connectors for zone in self.zones}

    def build_matrix(self, period_name: str, scale: float = 1.0) -> OdMatrix:
        """Return `scale` times the trips of one of `census.periods`: one hour, and the warm-up before it."""
        period = self.census.periods[period_name]
        to_work = self._distribute_commuters(self.skim_min, self.ramp_usage, scale)
        to_home = self._distribute_commuters(self.skim_min.T, self.ramp_usage[::-1], scale)
        start_s = period.begin.hour * 3600 + period.begin.minute * 60
        windows = ((start_s - WARM_UP_S, start_s, _WARM_UP_RATE * WARM_UP_S / 3600), (start_s, start_s + 3600, 1.0))
        ids = np.array([zone.id for zone in self.zones], dtype=object)
        frames = []
        for mode in to_work:
            flows = period.share * ((1 - period.homeward) * to_work[mode] + period.homeward * to_home[mode].T)
            origin, destination = np.nonzero(flows)
            pairs = pd.DataFrame({"origin": ids[origin], "destination": ids[destination], "vehicle": mode})
            frames += [
                pairs.assign(trips=flows[origin, destination] * share, begin_s=float(begin_s), end_s=float(end_s))
                for begin_s, end_s, share in windows
            ]
        source = Message("a gravity model on {census}", census=Message(self.census.source))
        return OdMatrix(pd.concat(frames, ignore_index=True), tuple(ids), source)

    def _distribute_commuters(
        self, skim_min: Floats, ramp_usage: tuple[Floats, ...], scale: float
    ) -> dict[str, Floats]:
        """Return the daily vehicles of each mode from home (rows) to work (columns). `skim_min` has the same layout."""
        census, assumptions, homes, jobs = self.census, self.census.assumed, self.homes, self.jobs
        shares = _balance_matrix(np.exp(-assumptions.decay_per_min * skim_min), homes / homes.sum(), jobs / jobs.sum())
        totals = {
            mode: shares * count * scale for mode, count in census.compute_vehicle_counts(census.internal).items()
        }
        if all(zone.is_internal for zone in self.zones):
            return totals
        inbound = np.array([area.inbound for area in census.outside.values()]) * scale
        outbound = np.array([area.outbound for area in census.outside.values()]) * scale
        inbound_rates, outbound_rates = map(
            census.compute_vehicle_counts, (assumptions.inbound_by, assumptions.outbound_by)
        )
        through_count = assumptions.through_vehicles * scale
        peak_share = max(period.share for period in census.periods.values())
        inbound_peak_rate = peak_share * (sum(inbound_rates.values()) + through_count / inbound.sum())
        arrivals = self._distribute_external(skim_min, jobs, inbound, ramp_usage[0], inbound_peak_rate)
        departures = self._distribute_external(
            skim_min.T, homes, outbound, ramp_usage[1], peak_share * sum(outbound_rates.values())
        ).T
        for mode in totals:
            totals[mode] += arrivals * inbound_rates.get(mode, 0) + departures * outbound_rates.get(mode, 0)
        xy = np.array([zone.xy for zone in self.zones])
        distances_m = np.hypot(*(xy[:, None] - xy).transpose(2, 0, 1))
        # Through traffic runs between distant external stations, in proportion to their commuters.
        is_station = np.array([zone.rank > 0 for zone in self.zones])
        through_weights = np.outer(arrivals.sum(axis=1) * is_station, departures.sum(axis=0) * is_station)
        through_weights *= (distances_m > distances_m.max() / 3) & np.isfinite(skim_min)
        totals["car"] += through_weights * through_count / max(through_weights.sum(), 1e-9)
        return totals

    def _distribute_external(
        self, skim_min: Floats, attractions: Floats, person_counts: Floats, ramp_usage: Floats, peak_rate: float
    ) -> Floats:
        """Return the persons from each external zone to each internal one, by a capacity-constrained logit choice.

        `person_counts` are by external area, and `peak_rate` is the peak-hour vehicles per person.
        """
        total_min = self.approach_min[:, :, None] + skim_min
        shortest_min = total_min.min(axis=1)
        is_reachable = np.isfinite(shortest_min) & (attractions > 0)
        shortest_min = np.where(is_reachable, shortest_min, 0.0)
        demand = attractions * is_reachable * np.exp(-self.census.assumed.decay_per_min / 2 * shortest_min)
        demand *= (person_counts / np.maximum(demand.sum(axis=1), 1e-30))[:, None]
        logit_weights = np.exp(-_STATION_LOGIT_PER_MIN * (total_min - shortest_min[:, None, :]))
        capacity = np.array([zone.size * _UNIT_CAPACITY.get(zone.rank, _DEFAULT_UNIT_CAPACITY) for zone in self.zones])
        balancing_factors = capacity.copy()
        for _ in range(_BALANCING_ITERATIONS):
            weights = logit_weights * balancing_factors[:, None]
            flows = (weights * (demand / np.maximum(weights.sum(axis=1), 1e-300))[:, None, :]).sum(axis=0)
            peak_flows = flows.sum(axis=1) * peak_rate
            ramp_saturation = ((ramp_usage > 0) * (peak_flows @ ramp_usage)).max(axis=1, initial=1.0)
            balancing_factors /= np.maximum(peak_flows / capacity, ramp_saturation)
        return flows


def build_gravity_model(census: Census, network: Network) -> GravityModel:
    """Build zones from the streets of `network`, and compute their jobs and free-flow skims."""
    turns, assumptions = build_turn_matrix(network.base_state), census.assumed
    zones = build_street_zones(network, turns)
    xy = np.array([zone.xy for zone in zones])
    homes = np.array([zone.size * zone.is_internal for zone in zones])

    def compute_distances_m(lon_lat: tuple[float, float] | None, default_xy: Floats) -> Floats:
        system = network.coordinate_system
        return np.hypot(*(xy - (system.to_metres(np.array([lon_lat]))[0] if lon_lat and system else default_xy)).T)

    centre_distances_m = compute_distances_m(census.centre, np.average(xy, axis=0, weights=homes))
    jobs = homes * (1 + assumptions.centre_pull * np.exp(-centre_distances_m / assumptions.centre_radius_m))
    # An external area without coordinates is at distance 0 from every zone.
    approach_m = np.array([compute_distances_m(area.at, xy) for area in census.outside.values()])
    speeds_kph = np.array([_APPROACH_KPH.get(zone.rank, _DEFAULT_APPROACH_KPH) for zone in zones])
    approach_min = np.where(homes > 0, np.inf, approach_m.reshape(-1, len(zones)) * 0.06 / speeds_kph)
    centre_edge = next(iter(zones[int(jobs.argmax())].connectors.sinks))[0] & ~1
    centre_edge += not network.base_state.lanes[centre_edge]
    ramp_usage = (
        _compute_ramp_usage(network, zones, turns.T, centre_edge, "sources"),
        _compute_ramp_usage(network, zones, turns, centre_edge, "sinks"),
    )
    return GravityModel(census, zones, _compute_skim_min(zones, turns), homes, jobs, approach_min, ramp_usage)


def _compute_ramp_usage(
    network: Network, zones: list[StreetZone], turns: csr_array, centre_edge: int, connector_field: str
) -> Floats:
    """Return the fraction of the capacity of each motorway or ramp edge (columns) per vehicle of each zone (rows).

    Several external stations can share such an edge on their route to or from `centre_edge`, and so its capacity.
    """
    _, next_edge = dijkstra(turns, indices=centre_edge, return_predecessors=True)
    usage_by_edge: dict[int, Floats] = {}
    for index, zone in enumerate(zones):
        edge = next(iter(getattr(zone.connectors, connector_field)), (-1,))[0] if zone.rank else -1
        while edge >= 0 and network.rank[edge] >= RANK["trunk"]:
            usage = usage_by_edge.setdefault(edge, np.zeros(len(zones)))
            usage[index] = 1 / (network.base_state.lanes[edge] * _UNIT_CAPACITY[RANK["motorway"]])
            edge = int(next_edge[edge])
    return np.column_stack([np.empty((len(zones), 0)), *usage_by_edge.values()])


def _compute_skim_min(zones: list[StreetZone], turns: csr_array) -> Floats:
    """Return the free-flow minutes from the nearest source of each zone, averaged over the sinks of each zone."""
    skim_min = np.full((len(zones), len(zones)), np.inf)
    sink_zones = np.array([index for index, zone in enumerate(zones) for _ in zone.connectors.sinks])
    sink_edges = np.array(
        [point if point[1] >= 0 else point[:1] * 2 for zone in zones for point in zone.connectors.sinks]
    )
    sink_counts = np.bincount(sink_zones, minlength=len(zones))
    for index, zone in enumerate(zones):
        if source_edges := [edge for point in zone.connectors.sources for edge in point if edge >= 0]:
            times_s = dijkstra(turns, indices=source_edges, min_only=True)[sink_edges].min(axis=1)
            sums_min = np.bincount(sink_zones, times_s / 60, len(zones))
            np.divide(sums_min, sink_counts, out=skim_min[index], where=sink_counts > 0)
    return skim_min


def _balance_matrix(deterrence: Floats, row_totals: Floats, column_totals: Floats) -> Floats:
    """Furness balancing: scale the columns and rows alternately to `column_totals` and `row_totals`."""
    matrix = deterrence * np.outer(row_totals, column_totals)
    for _ in range(_BALANCING_ITERATIONS):
        matrix *= column_totals / np.maximum(matrix.sum(axis=0), 1e-30)
        matrix *= (row_totals / np.maximum(matrix.sum(axis=1), 1e-30))[:, None]
    return matrix
