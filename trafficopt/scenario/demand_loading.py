"""Loads the demand of one period from a matrix, a SUMO model or a gravity model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.census import read_census
from trafficopt.demand.gravity import GravityModel, build_gravity_model
from trafficopt.demand.matrix import OdMatrix, Zone
from trafficopt.demand.readers import match_zones, read_matrix, read_zones
from trafficopt.demand.sampling import draw_trips
from trafficopt.demand.scaling import compute_demand_scale
from trafficopt.demand.sumo_demand import read_sumo_demand
from trafficopt.demand.trips import Trips
from trafficopt.demand.zones import build_zone_connectors, fill_default_period
from trafficopt.files.directories import BUNDLED_DIRECTORY
from trafficopt.files.value_cache import ValueCache
from trafficopt.network.cities import CityProfile
from trafficopt.network.digest import get_content_digest
from trafficopt.network.model import Network
from trafficopt.network.sumo.configuration import load_configuration
from trafficopt.network.sumo.files import SumoModel

_PERIOD_NAMES = {
    "morning": Message("morning peak"),
    "evening": Message("evening peak"),
    "off-peak": Message("off-peak"),
}


@dataclass(frozen=True, eq=False)
class Demand:
    """The trips of one period, and their provenance."""

    trips: Trips
    total_trips: float  # before rounding
    zone_count: int
    source: str
    period: str
    notes: tuple[str, ...] = ()


def load_matrix_demand(network: Network, od: Path, zones: Path, od_filter: Sequence[str] = ()) -> Demand:
    """Return the trips of the matrix file `od` on `network`."""
    return build_matrix_demand(network, *read_zoned_matrix(od, zones, od_filter))


def read_zoned_matrix(
    od: str | Path | pd.DataFrame, zones: str | Path, filters: Sequence[str] = ()
) -> tuple[OdMatrix, dict[str, Zone]]:
    """Return the matrix `od`, and its zones by id."""
    matrix = fill_default_period(read_matrix(od if isinstance(od, pd.DataFrame) else Path(od), filters))
    return matrix, match_zones(matrix, read_zones(Path(zones), matrix_zone_ids=matrix.zones))


def build_matrix_demand(network: Network, matrix: OdMatrix, zones: Mapping[str, Zone]) -> Demand:
    connectors, notes = build_zone_connectors(network, matrix, zones)
    return Demand(
        trips=draw_trips(matrix, connectors),
        total_trips=matrix.total_trips,
        zone_count=len(matrix.zones),
        source=Path(matrix.source).name,
        period=Message("the matrix's period"),
        notes=(*matrix.notes, *notes),
    )


def load_sumo_demand(model: SumoModel, network: Network) -> tuple[Trips, Network, tuple[str, ...]] | None:
    """Return the result of `read_sumo_demand`, from the cache if possible."""
    cache = ValueCache(
        lambda: (get_content_digest(network), repr(model), load_configuration(model, include_routes=True))
    )
    return cache.get_or_compute("SUMO demand", lambda: read_sumo_demand(model, network))


class GravityDemandBuilder:
    """Builds built-in or synthetic demand for any of its periods. `trip_count` applies to `first_period`."""

    def __init__(self, network: Network, profile: CityProfile, trip_count: int | None, first_period: str) -> None:
        self._network, self._profile, self._trip_count, self._first_period = network, profile, trip_count, first_period
        self._census = census = read_census(BUNDLED_DIRECTORY / "od_matrices" / f"{profile.demand or 'synthetic'}.toml")
        settings = (
            census.model_dump_json(),
            profile.demand,
            profile.demand_scale,
            trip_count,
            trip_count and first_period,
        )
        self._cache = ValueCache(lambda: (get_content_digest(network), settings))

    def __call__(self, period: str) -> Demand:
        if period not in self._census.periods:
            raise InputError(f"Unknown period {period!r}. Specify one of: {', '.join(self._census.periods)}.")
        return self._cache.get_or_compute(f"gravity demand in {period}", lambda: self._build_demand(period))

    @cached_property
    def _gravity_model(self) -> GravityModel:
        return build_gravity_model(self._census, self._network)

    @cached_property
    def _scale(self) -> float | None:
        """The factor on the gravity model's trips in every period, or None for a city's own demand."""
        if self._trip_count:
            matrix = self._gravity_model.build_matrix(self._first_period, self._profile.demand_scale)
            return self._trip_count / matrix.total_trips
        return None if self._profile.demand else compute_demand_scale(self._network, self._gravity_model)

    def _build_demand(self, period: str) -> Demand:
        census, matrix = self._census, self._gravity_model.build_matrix(period, self._profile.demand_scale)
        source: str
        if self._scale:
            matrix = replace(matrix, cells=matrix.cells.assign(trips=matrix.cells["trips"] * self._scale))
            source, note = (
                Message("synthetic"),
                Message("The demand is synthetic: the trips are generated, not surveyed."),
            )
        else:
            source, note = (
                matrix.source,
                Message(
                    "The demand is modelled from {census}, with assumed modes and hours.", census=Message(census.source)
                ),
            )
        return Demand(
            trips=draw_trips(matrix, self._gravity_model.connectors),
            total_trips=matrix.total_trips,
            zone_count=len(matrix.zones),
            source=source,
            period=_PERIOD_NAMES[period],
            notes=(note,),
        )
