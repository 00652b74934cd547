"""The demand and network variants under which a plan is validated."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, Field, WrapValidator
from scipy.spatial import KDTree

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.perturbation import perturb_trips, transpose_trips
from trafficopt.demand.trips import Trips
from trafficopt.edits import Plan, apply_plan
from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.assumed_lanes import vary_assumed_lanes
from trafficopt.network.model import RANK, Network
from trafficopt.rules.selection import select_segments
from trafficopt.rules.settings import Selection
from trafficopt.scenario.demand_loading import load_matrix_demand
from trafficopt.scenario.loading import Scenario
from trafficopt.study.mitigation import apply_given_edits
from trafficopt.traffic.routing.model import RouteModel

_BRIDGE_NAME = re.compile(r"\b(ponte|pont|puente|bridge)\b|brücke|brug\b", re.IGNORECASE)
_STREET_NAME = re.compile(r"^(via|viale|piazza|rue|calle)\b|\b(street|road|lane)$", re.IGNORECASE)
_MAX_CLOSURE_CANDIDATES = 8
_PERIOD_DESCRIPTIONS = {
    Message("morning"): Message("The morning traffic"),
    Message("evening"): Message("The evening traffic"),
    Message("off-peak"): Message("The off-peak traffic"),
}
_OFF_PEAK_FRACTION = 0.55  # of the peak's trips, as in the built-in demand

_KEEP_MESSAGE = WrapValidator(lambda value, validate: value if isinstance(value, Message) else validate(value))
_AS_LIST = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_NAME_AS_TABLE = BeforeValidator(lambda value: {"street": value} if isinstance(value, str) else value)


class StrictTable(BaseModel, extra="forbid", strict=True, allow_inf_nan=False, frozen=True):
    """A table of a scenarios file."""


class Closure(StrictTable, frozen=True):
    """Selects the segments that meet all of its conditions."""

    street: str | None = Field(default=None, min_length=1)
    way: int | None = None
    edge: str | None = None


class ScenarioVariant(StrictTable, frozen=True):
    """How a validation scenario differs from the run's. The fields are the keys in docs/validation.md."""

    name: Annotated[str, Field(min_length=1, max_length=200), _KEEP_MESSAGE]
    description: Annotated[str, _KEEP_MESSAGE] = ""
    period: str | None = None
    od: Path | None = Field(default=None, strict=False)
    zones: Path | None = Field(default=None, strict=False)
    od_filter: Annotated[list[str], _AS_LIST] = []
    transposed: bool = False
    demand: float = Field(default=1.0, gt=0, le=10)
    perturb: float = Field(default=0.0, ge=0, le=1)
    close: Annotated[list[Annotated[Closure, _NAME_AS_TABLE]], _AS_LIST] = []
    assumed_lanes: int = Field(default=0, ge=-3, le=3)


def list_built_in_variants(
    scenario: Scenario, plan: Plan, flow_per_h: Floats
) -> tuple[list[ScenarioVariant], list[str]]:
    """Return the variants that apply to `scenario`, and a note on each that does not. `flow_per_h` is by edge."""
    run_period, notes = scenario.demand.period.removesuffix(" peak"), list[str]()
    if scenario.build_period_demand:
        variants = [
            ScenarioVariant(name=name, description=description, period=None if name == run_period else name)
            for name, description in _PERIOD_DESCRIPTIONS.items()
        ]
    else:
        variants = [ScenarioVariant(name=Message("morning"), description=Message("The run's own traffic"))]
        if transpose_trips(scenario.model.trips):
            variants.append(
                ScenarioVariant(
                    name=Message("evening"),
                    description=Message("The matrix transposed, as an assumed evening"),
                    transposed=True,
                )
            )
        else:
            notes.append(
                Message("There is no evening, as this demand cannot be transposed. Specify one with --scenarios.")
            )
        variants.append(
            ScenarioVariant(
                name=Message("off-peak"),
                description=Message("{fraction:.0%} of the trips, as an assumed off-peak", fraction=_OFF_PEAK_FRACTION),
                demand=_OFF_PEAK_FRACTION,
            )
        )
    variants += [
        *(
            ScenarioVariant(
                name=Message("demand-{pct}", pct=pct),
                description=Message("{pct}% of the trips", pct=pct),
                demand=pct / 100,
            )
            for pct in (80, 120)
        ),
        ScenarioVariant(
            name=Message("perturbed"),
            description=Message(
                "The same number of trips, with each zone's and OD pair's share perturbed by about 15%"
            ),
            perturb=0.15,
        ),
    ]
    if closure := next(_generate_closures(scenario, plan, flow_per_h), None):
        variants.append(closure)
    else:
        notes.append(Message("No closure was tested, as closing any main street leaves trips without a route."))
    if _add_assumed_lanes(scenario.network, 1) is not scenario.network:
        variants.append(
            ScenarioVariant(
                name=Message("more-lanes"),
                description=Message("One more lane on main roads whose lanes are assumed"),
                assumed_lanes=1,
            )
        )
    return variants, notes


def apply_variant(scenario: Scenario, variant: ScenarioVariant, plan: Plan) -> Scenario:
    """Return `scenario` under `variant`. The segments of `plan` stay open. Raises `InputError` if it does not apply."""
    demand, network = scenario.demand, scenario.network
    if variant.od and variant.zones:
        demand = load_matrix_demand(network, variant.od, variant.zones, variant.od_filter)
    elif variant.period:
        if not scenario.build_period_demand:
            raise InputError(f"{demand.source} has only one period. Replace `period` with `od` and `zones`.")
        demand = scenario.build_period_demand(variant.period)
    trips = transpose_trips(demand.trips) if variant.transposed else demand.trips
    if trips is None:
        raise InputError("This demand cannot be transposed: it is not an OD matrix, or a zone has no entry or no exit.")
    if variant.demand != 1 or variant.perturb:
        trips = perturb_trips(trips, variant.demand, variant.perturb, np.random.default_rng(0))
    if variant.close:
        selections = (Selection(**closure.model_dump(), where="`close`") for closure in variant.close)
        is_selected = np.any([select_segments(network, selection) for selection in selections], axis=0)
        is_closed = is_selected & ~_find_protected_segments(network, plan, trips)
        if not is_closed.any():
            raise InputError(
                "`close` selects no segment that can be closed: the plan edits them, or the SUMO model's vehicles "
                "start or end on them."
            )
        network = _replace_lanes(network, dict.fromkeys(np.flatnonzero(is_closed).tolist(), (0, 0)))
        trips = _relocate_access_points(network, trips, is_closed)
    if variant.assumed_lanes:
        network = _add_assumed_lanes(network, variant.assumed_lanes)
    if network is not scenario.network:
        scenario = replace(scenario, model=RouteModel(network, trips))
        try:
            scenario = apply_given_edits(scenario, scenario.given_edits) if scenario.given_edits else scenario
        except InputError as error:
            raise InputError(f"The --given plan does not apply to this scenario's streets. {error}") from None
    return scenario.with_demand(replace(demand, trips=trips))


def _find_protected_segments(network: Network, plan: Plan, trips: Trips) -> Flags:
    """Return, by segment, whether `plan` edits it or a SUMO model's vehicles start or end on it."""
    is_protected = np.zeros(len(network.segments), dtype=bool)
    is_protected[[segment for edit in plan for segment in edit.segments]] = True
    is_protected[trips.access_points[:, 0] >> 1] |= bool(trips.sumo_vehicles)
    return is_protected


def _relocate_access_points(network: Network, trips: Trips, is_closed: Flags) -> Trips:
    """Replace each access point on a closed segment with the nearest open one."""
    access_points, segments = trips.access_points.copy(), trips.access_points[:, 0] >> 1
    is_relocated = is_closed[segments]
    open_indices = np.flatnonzero(~is_relocated & (access_points[:, 1] >= 0))
    if is_relocated.any() and len(open_indices):
        _, nearest = KDTree(network.midpoints[segments[open_indices]]).query(network.midpoints[segments[is_relocated]])
        access_points[is_relocated] = access_points[open_indices[nearest]]
    return replace(trips, access_points=access_points)


def _generate_closures(scenario: Scenario, plan: Plan, flow_per_h: Floats) -> Iterator[ScenarioVariant]:
    """Yield the closures that leave every trip a route: bridges, then other streets, each by descending flow."""
    network, segment_flow = scenario.network, flow_per_h.reshape(-1, 2).sum(axis=1)
    is_closable = (network.rank[::2] < RANK["trunk"]) & ~_find_protected_segments(network, plan, scenario.model.trips)
    names = pd.Series([network.get_label(2 * segment) for segment in range(len(segment_flow))])[is_closable]
    busiest_segments = pd.Series(segment_flow)[is_closable].groupby(names).idxmax()
    # A street that is only named after a bridge, such as "Bridge Road", is not ranked as one.
    candidates = sorted(
        (not _BRIDGE_NAME.search(name) or bool(_STREET_NAME.search(name)), -segment_flow[segment], name, segment)
        for name, segment in busiest_segments.items()
        if segment_flow[segment] > segment_flow[is_closable].max() / 4
    )
    for *_, name, segment in candidates[:_MAX_CLOSURE_CANDIDATES]:
        is_whole_street = _BRIDGE_NAME.search(name) and network.get_street(2 * segment).name
        variant = ScenarioVariant(
            name=Message("closure"),
            description=Message("{name} closed", name=name)
            if is_whole_street
            else Message("The busiest segment of {name} closed", name=name),
            close=[Closure(street=name) if is_whole_street else Closure(edge=network.edge_ids[2 * segment])],
        )
        try:
            closed_scenario = apply_variant(scenario, variant, plan)
        except InputError:
            continue
        if not closed_scenario.model.find_unroutable_trips(apply_plan(closed_scenario.network, plan)).any():
            yield variant


def _add_assumed_lanes(network: Network, lane_change: int) -> Network:
    """Add `lane_change` to main roads whose lanes are assumed. Returns `network` itself if no segment changes.

    No direction is narrowed below two lanes, as that would be another type of road.
    """
    lanes_by_segment = vary_assumed_lanes(
        network, range(len(network.segments)), lane_change, min_road_class="secondary", min_lane_count=2
    )
    return _replace_lanes(network, lanes_by_segment) if lanes_by_segment else network


def _replace_lanes(network: Network, lanes_by_segment: dict[int, tuple[int, int]]) -> Network:
    """The result has no `given_delta`, as its lane counts would override `lanes_by_segment`."""
    segments = (
        replace(segment, street=replace(segment.street, lanes=lanes_by_segment[index]))
        if index in lanes_by_segment
        else segment
        for index, segment in enumerate(network.segments)
    )
    return replace(network, segments=tuple(segments), given_delta={})
