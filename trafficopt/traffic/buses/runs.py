"""Buses as SUMO vehicles. A run is one continuous part of a journey."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import quoteattr

import numpy as np

from trafficopt.demand.fleet import BUS
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.buses.services import clip_stop_position_m
from trafficopt.traffic.sumo.inputs import RouteEncoding, VehicleElements, encode_routes

_MAX_LATENESS_S = 120.0  # an exact timetable would meet a fixed-time signal in the same phase on every seed
_TYPE_XML = (
    f'<vType id="{BUS.id}" vClass="{BUS.sumo_class}" length="{BUS.length_m}" minGap="{BUS.gap_m}" '
    f'emissionClass="{BUS.emission_class}" sigma="0.2" lcAssertive="2"/>\n'
).encode()


@dataclass(frozen=True, eq=False)
class BusRuns:
    """Run `i` drives `arcs[starts[i]:starts[i + 1]]`, and stops on the edge of each arc that has a `dwell_s`."""

    arcs: Ints
    starts: Ints
    dwell_s: Floats  # by arc
    stop_positions: Floats  # by arc, from 0 to 1 along its edge
    depart_s: Floats  # by run

    def __len__(self) -> int:
        return len(self.depart_s)

    @property
    def ids(self) -> list[str]:
        return [f"{BUS.id}.{run}" for run in range(len(self))]

    def format_vehicles(
        self, encoding: RouteEncoding, arc_edges: Ints, edge_ids: Sequence[str], length_m: Floats
    ) -> VehicleElements:
        """Return the runs for a route file. `arc_edges` has each arc's edge, and `length_m` each edge's SUMO length."""
        if not len(self):
            return VehicleElements()
        routes, stops = encode_routes(encoding, self.arcs, self.starts), [b""] * len(self)
        indices = np.flatnonzero(self.dwell_s)
        edges = arc_edges[self.arcs[indices]]
        runs = np.searchsorted(self.starts, indices, "right") - 1
        columns = runs, edges, self.stop_positions[indices], self.dwell_s[indices]
        for run, edge, position, dwell_s in zip(*(column.tolist() for column in columns), strict=True):
            end_m = clip_stop_position_m(position, length_m.item(edge))
            stops[run] += (
                f'<stop edge={quoteattr(edge_ids[edge])} endPos="{end_m:.1f}" '
                f'friendlyPos="true" duration="{dwell_s:g}"/>'
            ).encode()
        elements = [
            f'<vehicle id="{run_id}" type="{BUS.id}" depart="{depart_s:.2f}" '.encode()
            + b'departLane="best" departSpeed="max"><route edges="%s"/>%s</vehicle>\n' % (route, run_stops)
            for run_id, depart_s, route, run_stops in zip(self.ids, self.depart_s.tolist(), routes, stops, strict=True)
        ]
        return VehicleElements(_TYPE_XML, elements, self.depart_s.tolist())


def draw_lateness_s(journey_count: int, seed: int) -> Floats:
    """Return each journey's delay on entering the network. It depends only on `seed`, so both arms have the same."""
    return np.random.default_rng([seed, 1]).uniform(0, _MAX_LATENESS_S, journey_count)
