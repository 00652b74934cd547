"""The result of reading any OpenStreetMap source: an OSMnx graph, and the data that such a graph cannot store."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import networkx as nx
from shapely.geometry.base import BaseGeometry

from trafficopt.network.buses.services import BusPattern
from trafficopt.network.osm.context import Context

ROAD_CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary", "unclassified", "residential", "living_street")
HIGHWAYS = frozenset((*ROAD_CLASSES, *(f"{name}_link" for name in ROAD_CLASSES[:5]), "road"))


@dataclass(frozen=True)
class Restriction:
    """A turn restriction that applies to cars within the time window. It has either a `via_node` or `via_ways`."""

    from_way: int
    to_way: int
    is_mandatory: bool  # `only_*` rather than `no_*`
    via_node: int | None = None
    via_ways: tuple[int, ...] = ()


@dataclass(frozen=True)
class Landmark:
    """A hospital, fire station, school or bus stop."""

    kind: str  # "hospital", "fire_station", "school" or "bus_stop"
    name: str
    lon: float
    lat: float


@dataclass(frozen=True)
class Extract:
    """Streets and their context. All geometry is in longitude and latitude."""

    graph: nx.MultiDiGraph
    """As OSMnx builds it, simplified or not. An edge has `osmid`, `reversed` and its way's tags as text; `oneway` is
    OSMnx's boolean. Where the source has it, `oneway_tag` is the text of the way's `oneway` tag."""
    source: str
    context: Context
    restrictions: tuple[Restriction, ...] = ()
    bus_routes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # route name to its ways, in order
    bus_patterns: tuple[BusPattern, ...] = ()
    tram_tracks: tuple[BaseGeometry, ...] = ()
    landmarks: tuple[Landmark, ...] = ()
    boundary: BaseGeometry | None = None
    ztl: BaseGeometry | None = None
    pedestrian_areas: BaseGeometry | None = None
    notes: tuple[str, ...] = ()  # for the user, on omitted data
