"""Adds the bus lines of a GTFS feed to a network, and describes a scenario's buses."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.files.value_cache import ValueCache, compute_file_digests
from trafficopt.network.buses.gtfs import read_timetable
from trafficopt.network.buses.matching import match_patterns
from trafficopt.network.buses.services import DWELL_S, BusService
from trafficopt.network.digest import get_content_digest
from trafficopt.network.model import Network
from trafficopt.network.osm.bus_patterns import DEFAULT_HEADWAY_S
from trafficopt.traffic.routing.model import RouteModel


def add_gtfs_services(network: Network, path: Path, day: date) -> Network:
    """Return `network` with the feed's buses on `day` in place of those from OpenStreetMap.

    Raises `InputError` if the feed is invalid, or none of its routes can run on `network`.
    """
    if network.coordinate_system is None:
        raise InputError(f"{network.name} has no map projection, so the routes in {path} cannot be matched to it.")
    if network.sumo and "bus" not in network.sumo.car_classes:
        raise InputError(f"{network.name} has car lanes that forbid buses, so --gtfs cannot route on it. Allow them.")
    cache = ValueCache(lambda: (get_content_digest(network), compute_file_digests([path]), day.isoformat()))
    services, service_day = cache.get_or_compute("GTFS services", lambda: _match_feed(network, path, day))
    routes = defaultdict[str, dict[int, None]](dict)
    for service in services:
        routes[service.name] |= dict.fromkeys(edge for leg in service.legs for edge in leg.edges.tolist())
    bus_routes = {name: tuple(edges) for name, edges in routes.items()}
    note = Message("The buses follow the timetable of {day} in {file}.", day=service_day, file=path.name)
    return replace(
        network,
        features=replace(
            network.features,
            bus_services=services,
            bus_routes={**network.features.bus_routes, **bus_routes} if network.sumo else bus_routes,
        ),
        notes=(*network.notes, note),
    )


def _match_feed(network: Network, path: Path, day: date) -> tuple[tuple[BusService, ...], str]:
    timetable = read_timetable(path, day)
    if not (services := match_patterns(network, timetable.patterns)):
        raise InputError(
            f"{path}: none of its {len(timetable.patterns):,} bus routes on {timetable.day} follows the streets of "
            f"{network.name}. Check that the feed is for this city, and that stop_lat and stop_lon are not swapped."
        )
    return services, timetable.day.isoformat()


def list_bus_notes(model: RouteModel, gtfs: Path | None) -> list[str]:
    """Return the assumptions about the buses of `model`. Raises `InputError` if `gtfs` has none in its period."""
    if not (journey_count := model.buses.timetabled_journey_count):
        if gtfs:
            begin, end = (f"{int(time_s) // 3600:02}:{int(time_s) // 60 % 60:02}" for time_s in model.buses.window_s)
            raise InputError(
                f"{gtfs} has no bus that enters the network during the demand's period, from {begin} to {end}. "
                "Departure times must be clock times. Check them and --date, or remove --gtfs."
            )
        return []
    notes = [
        Message(
            "{count:,} bus journeys are simulated, only where they share the streets of the network. A bus stops in "
            "its lane for an assumed {dwell_s:.0f} s.",
            count=journey_count,
            dwell_s=DWELL_S,
        ),
        ""
        if gtfs
        else Message(
            "The bus lines are from OpenStreetMap. Unless a route has an interval, its line is assumed to run every "
            "{minutes} minutes in each direction. Specify a timetable with --gtfs.",
            minutes=DEFAULT_HEADWAY_S // 60,
        ),
        Message("The feed's buses run in addition to the SUMO model's own.") if model.buses.has_model_lines else "",
    ]
    return list(filter(None, notes))
