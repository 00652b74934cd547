"""A scenario: a network, its demand, and the rules for editing it."""

import datetime
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

from trafficopt.calibration.record import compute_scenario_digests, is_calibrated, read_calibration_note
from trafficopt.core.errors import InputError
from trafficopt.core.garbage_collection import pause_garbage_collection
from trafficopt.core.messages import Message
from trafficopt.demand.permissions import TripPermissions
from trafficopt.demand.readers import read_zones
from trafficopt.demand.trips import MAX_TRIPS
from trafficopt.edits import Plan
from trafficopt.files.array_cache import compute_digest
from trafficopt.files.toml_file import require_file
from trafficopt.files.value_cache import compute_value_digest
from trafficopt.network.cities import CityProfile, get_city_profile
from trafficopt.network.model import Network, Provenance
from trafficopt.network.osm.context import find_regular_day, parse_context_options, parse_time_window
from trafficopt.network.reachability import build_turn_matrix, find_core_edges
from trafficopt.rules import Settings, apply_corrections, read_settings
from trafficopt.rules.packs import select_packs
from trafficopt.scenario.bus_loading import add_gtfs_services, list_bus_notes
from trafficopt.scenario.demand_loading import (
    Demand,
    GravityDemandBuilder,
    build_matrix_demand,
    load_sumo_demand,
    read_zoned_matrix,
)
from trafficopt.scenario.network_loading import NetworkSource, find_sumo_model, load_city_network, load_network
from trafficopt.tables import format_names
from trafficopt.traffic.routing.model import RouteModel

_UNCALIBRATED_NOTE = Message("The model is not calibrated against traffic counts. It is meant for screening.")


@dataclass(frozen=True, eq=False)
class Scenario:
    """The input of a study. Create it with `load_scenario`."""

    model: RouteModel
    demand: Demand
    settings: Settings
    area: BaseGeometry | None  # the editable area, in network coordinates (m)
    notes: tuple[str, ...]
    load_time_s: float = 0.0
    calibrated: bool = False
    other_peak: Scenario | None = None  # a plan must not increase its travel time
    source: Mapping[str, Any] = field(default_factory=dict)  # `load_scenario`'s arguments; empty if one is no file
    build_period_demand: Callable[[str], Demand] | None = None  # only for built-in and synthetic demand
    given_edits: Plan = ()  # those that lead to the network's initial state

    @property
    def network(self) -> Network:
        return self.model.network

    def with_demand(self, demand: Demand) -> Scenario:
        """Return a copy with `demand` as its only period. Raises `InputError` if a trip has no route."""
        model = RouteModel(self.network, demand.trips)
        # These cached properties depend only on the network.
        vars(model).update(graph=self.model.graph, junction_model=self.model.junction_model)
        _check_routable(model)
        return replace(self, model=model, demand=demand, other_peak=None)

    def build_setup(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the content of run.json for a study with `options`, which `--resume` and `validate` compare."""
        settings = self.settings
        file_contents = [path.read_bytes() for path in (*settings.rule_files, settings.unit_costs) if path]
        # File names are excluded, as they depend on the working directory. Stored runs depend on this exact `repr`.
        rules = re.sub(r"where=(['\"]).*?\1", "", repr(replace(settings, source="", rule_files=(), unit_costs=None)))
        rules += repr(settings.junctions) if settings.junctions else ""  # omitted from the repr of `settings`
        digests = compute_scenario_digests(self.network, self.model.trips) | {
            "rules": compute_digest(rules, *file_contents, self.area.wkb if self.area else b""),
            "periods": [scenario.demand.period for scenario in (self, self.other_peak) if scenario],
        }
        if services := self.network.features.bus_services:
            digests["buses"] = compute_value_digest(
                [
                    (
                        service.name,
                        service.departures_s.round(),
                        [leg.edges for leg in service.legs],
                        [leg.stop_counts for leg in service.legs],
                    )
                    for service in services
                ]
            )
        return {"scenario": dict(self.source), "options": dict(options), "digests": digests}


@pause_garbage_collection()
def load_scenario(
    *,
    city: str | None = None,
    network: NetworkSource | None = None,
    od: str | Path | pd.DataFrame | None = None,
    zones: str | Path | None = None,
    trips: int | None = None,
    area: str | Path | None = None,
    rules: str | Path | None = None,
    period: str | None = None,
    country: str | None = None,
    date: str | None = None,
    od_filter: Sequence[str] | None = None,
    gtfs: str | Path | None = None,
) -> Scenario:
    """Load a network, its demand and its rules.

    The demand is the first available of: `od`, `trips` synthetic trips, the city's or the SUMO model's own demand, and
    synthetic demand scaled to the network. Results are cached on disk by the content of their inputs.

    Parameters
    ----------
    city
        A built-in profile or a place name. Specify exactly one of `city` and `network`.
    network
        An OSM, GraphML, sketch or SUMO file, an OSMnx graph, or a polygon in longitude and latitude.
    od
        An origin-destination matrix. Requires `zones`, and excludes `trips`.
    zones
        The file with the zones of `od`.
    trips
        The number of synthetic trips in the first period, including the warm-up.
    area
        A file of polygons. Only segments whose midpoint lies in them may be edited.
    rules
        A TOML file of rules and corrections, or one `.lp` file.
    period
        "morning", "evening" or "off-peak", for built-in and synthetic demand. By default both peaks, the morning first.
    country
        An ISO 3166-1 alpha-2 code. It selects the rule pack, and for OpenStreetMap the implicit speed limits and the
        driving side. By default it is derived from the coordinates.
    date
        The ISO 8601 date, local time or interval at which OpenStreetMap's conditional tags are evaluated. By default
        07:00 to 19:00 on the next regular Wednesday.
    od_filter
        Entries of the form "COLUMN=VALUE", which select rows of `od`.
    gtfs
        A GTFS feed as a zip archive. Its buses on the day of `date` replace those from OpenStreetMap, or run in
        addition to a SUMO model's own.

    Returns
    -------
    scenario
        The input of `optimize`, `evaluate`, `check`, `inspect` and `calibrate`.

    Raises
    ------
    InputError
        If an argument or a file is invalid, or a trip has no route.
    """
    start_time = time.monotonic()
    if (city is None) == (network is None):
        raise InputError("Specify either --city NAME or --network FILE. For a demo, use --city florence-sketch.")
    if (od is None) != (zones is None):
        raise InputError("A matrix requires its zones: specify --od and --zones together.")
    if od is not None and trips is not None:
        raise InputError("--trips generates synthetic demand, so it cannot be combined with --od. Remove one.")
    if trips is not None and not 1 <= trips <= MAX_TRIPS:
        raise InputError(f"--trips is {trips:,}, but must be from 1 to {MAX_TRIPS:,}.")
    filters = [od_filter] if isinstance(od_filter, str) else list(od_filter or ())
    if filters and od is None:
        raise InputError("--od-filter selects rows of a matrix, so it needs --od.")
    options = parse_context_options(country, date)
    # The small files are read first, so that an error in one is reported before the network is loaded.
    settings = read_settings(Path(rules)) if rules else Settings()
    polygons = _read_area(Path(area)) if area else None
    matrix, matched_zones = read_zoned_matrix(od, zones, filters) if od is not None and zones else (None, {})
    if feed := Path(gtfs) if gtfs else None:
        require_file(feed)
    profile = get_city_profile(city) if city is not None else CityProfile("", "")
    roads = load_city_network(profile, options) if network is None else load_network(network, options)
    settings, pack_note = select_packs(settings, roads.country)
    roads = apply_corrections(roads, settings)
    default_note, build_period_demand = _UNCALIBRATED_NOTE, None
    if matrix:
        demand = build_matrix_demand(roads, matrix, matched_zones)
    elif (
        not trips and (sumo_model := find_sumo_model(network)) and (sumo_demand := load_sumo_demand(sumo_model, roads))
    ):
        vehicles, roads, demand_notes = sumo_demand
        demand = Demand(
            vehicles, vehicles.vehicle_count, 0, Path(str(network)).name, Message("the model's period"), demand_notes
        )
        default_note = Message("The model is used as given. Its calibration was not checked.")
    else:
        build_period_demand = GravityDemandBuilder(roads, profile, trips, period or "morning")
        demand = build_period_demand(period or "morning")
    if period not in (None, "morning") and (matrix or demand.trips.sumo_vehicles):
        raise InputError(f"--period has no effect on {demand.source}, which defines its own period. Remove --period.")
    date_text = roads.date
    if feed:
        date_text = date_text or (
            options.window.text
            if options.window
            else find_regular_day(datetime.date.today(), roads.country).isoformat()
        )
        roads = add_gtfs_services(roads, feed, parse_time_window(date_text).start.date())
    model = RouteModel(roads, demand.trips)
    _check_routable(model)
    calibration_note = read_calibration_note(od if matrix else network, roads, demand.trips) or default_note
    assumed_pct = compute_lanes_assumed_pct(roads)
    notes = [
        Message(profile.note),
        calibration_note,
        *demand.notes,
        Message("Lane counts are assumed on {assumed_pct:.0f}% of the streets.", assumed_pct=assumed_pct)
        if assumed_pct
        else "",
        pack_note,
        *roads.notes,
        *list_bus_notes(model, feed),
        Message("--date has no effect on a SUMO network.") if date and not date_text else "",
    ]
    scenario = Scenario(
        model=model,
        demand=demand,
        settings=settings,
        area=_project_area(polygons, roads, area) if polygons else None,
        notes=tuple(filter(None, notes)),
        calibrated=is_calibrated([calibration_note]),
        source=_serialize_source(
            {"network": network, "od": od, "zones": zones, "area": area, "rules": rules, "gtfs": gtfs},
            city=city,
            trips=trips,
            period=period,
            country=options.country,
            date=date_text,
            od_filter=filters or None,
        ),
        build_period_demand=build_period_demand,
    )
    other_peak = (
        scenario.with_demand(build_period_demand("evening")) if build_period_demand and period is None else None
    )
    return replace(scenario, other_peak=other_peak, load_time_s=time.monotonic() - start_time)


def _serialize_source(files: Mapping[str, object], **values: object) -> dict[str, object]:
    if not all(isinstance(file, str | Path | None) for file in files.values()):
        return {}
    paths = {name: str(Path(str(file)).absolute()) for name, file in files.items() if file}
    return paths | {name: value for name, value in values.items() if value is not None}


def compute_lanes_assumed_pct(network: Network) -> float:
    """Return the percentage of the open edges whose lane count is assumed."""
    is_assumed = np.repeat([segment.street.lanes_basis is Provenance.ASSUMED for segment in network.segments], 2)
    return 100 * float(is_assumed[network.base_state.lanes > 0].mean())


def _check_routable(model: RouteModel) -> None:
    trips, network = model.trips, model.network
    turns, access_points = build_turn_matrix(network.base_state), trips.find_open_access_points(network.base_state)
    permissions = TripPermissions(turns, find_core_edges(turns), None)
    has_route = permissions.has_route(access_points[trips.origin], access_points[trips.destination])
    if len(unroutable_trips := np.flatnonzero(~has_route)):
        street_pairs = dict.fromkeys(
            " to ".join(
                network.get_label(trips.access_points[end[trip], 0]) for end in (trips.origin, trips.destination)
            )
            for trip in unroutable_trips[:1000]
        )
        raise InputError(
            f"{len(unroutable_trips):,} trips have no route: {format_names(street_pairs, 6)}. "
            "Connect these streets, or remove the trips."
        )


def _read_area(path: Path) -> BaseGeometry:
    polygons = shapely.union_all([zone.geometry for zone in read_zones(path, matrix_zone_ids=None).values()])
    if polygons is None or not polygons.area:
        raise InputError(f"{path} has no polygon. --area takes polygons in GeoJSON, GeoPackage or Shapefile.")
    return polygons


def _project_area(polygons: BaseGeometry, network: Network, path: object) -> BaseGeometry:
    if network.coordinate_system is None:
        raise InputError(f"{network.name} has no map projection, so the area in {path} cannot be projected onto it.")
    area = network.coordinate_system.project_geometry(polygons)
    if not shapely.intersects(area, network.lines).any():
        raise InputError(f"The area in {path} contains no street of {network.name}. Check its coordinates.")
    return area
