"""The request and response bodies, from which the OpenAPI description is generated."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator
from pydantic_core import from_json

from trafficopt.core.progress import ProgressUpdate
from trafficopt.results.records import Change, PlanStatus
from trafficopt.search.options import DEFAULT_SEARCH_OPTIONS, SearchOptions
from trafficopt.study.forms import Form
from trafficopt.study.junction_records import JunctionReview

MAX_EDITS = 100

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
_Index = Annotated[int, Field(ge=0, lt=2**31)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Plan(_Request):
    """As in plan.json."""

    format: Literal[1] = 1
    edits: list[dict[str, Any]] = Field(max_length=MAX_EDITS, examples=[[{"kind": "reverse", "way": 4711}]])


class StreetSelection(_Request):
    street: str = Field(min_length=1, max_length=300)


class EdgeSelection(_Request):
    edge: str = Field(min_length=1, max_length=300, description="A SUMO edge, for a street without a name")


class _ProtectionRequest(_Request):
    protect: list[StreetSelection | EdgeSelection] = Field(
        [], max_length=100, description="Streets that no edit may touch"
    )


class WhatIfRequest(_ProtectionRequest):
    plan: Plan = Plan(edits=[])


class StreetRequest(WhatIfRequest):
    check_traffic: bool = Field(True, description="If false, options are provisional, but no assignment is needed")


class OptionRequest(WhatIfRequest):
    entry: dict[str, Any] = Field(description="The edit to add, as in a plan's `edits`")


class DraftEdit(_Request):
    entry: dict[str, Any]
    keep: bool = True
    description: str = Field("", max_length=10_000)

    @field_validator("entry")
    @classmethod
    def _check_encoding(cls, entry: dict[str, Any]) -> dict[str, Any]:
        """Raise ValueError for a lone surrogate, a NaN or deep nesting, which could be stored but not returned."""
        from_json(json.dumps(entry, ensure_ascii=False, allow_nan=False).encode())
        return entry


class DraftProtection(_Request):
    name: str = Field(max_length=300)
    segment: _Index
    selection: StreetSelection | EdgeSelection


class Draft(_Request):
    """One version of a named plan."""

    edits: list[DraftEdit] = Field([], max_length=MAX_EDITS)
    protect: list[DraftProtection] = Field([], max_length=100)


class NewPlanRequest(_Request):
    name: _Name
    content: Draft = Draft(edits=[], protect=[])


class PlanUpdateRequest(_Request):
    revision: _Index = Field(description="The plan's revision, as last read")
    name: _Name | None = None
    content: Draft | None = None
    step: int = Field(0, ge=-1, le=1, description="-1 is undo, and 1 redo")


class CorrectionRequest(_Request):
    """Facts about the section `edges`, or about `junction`, as in a rules file."""

    edges: list[_Index] | None = Field(None, min_length=1, max_length=200, description="In driving order")
    lanes: int | None = Field(None, ge=1, le=8, description="In the direction of `edges`")
    opposite_lanes: int | None = Field(None, ge=1, le=8)
    width_m: float | None = Field(None, ge=1.5, le=60)
    new_lane: Literal[True] | None = None
    design_class: Literal["a", "b", "c", "d", "e", "f"] | None = None
    junction: _Index | None = None
    diameter_m: float | None = Field(None, ge=1, le=500)
    roundabout: Literal[True] | None = None
    pedestrian_crossing: Literal[False] | None = None

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        keys = set(self.model_dump(exclude_none=True))
        junction_keys = keys & {"junction", "diameter_m", "roundabout", "pedestrian_crossing"}
        if len(keys) < 2 or not (
            (keys == junction_keys and "junction" in keys) or (not junction_keys and "edges" in keys)
        ):
            raise ValueError("specify either `edges` or `junction`, with at least one fact about it")
        return self


class AerialLayerRequest(_Request):
    url: str = Field(max_length=2000, description="Of XYZ tiles or a WMS, in Web Mercator. Empty removes the layer")
    credit: str = Field("", max_length=200, description="The attribution. By default the server's origin")


class RunRequest(_ProtectionRequest):
    name: _Name | None = Field(None, description="A label for the job")
    micro: bool = Field(True, description="Confirm in microscopic SUMO. If false, a plan is only screened")
    objective: str | None = Field(None, max_length=1000, description="KPI=WEIGHT,..., as on the command line")
    language: Literal["en", "it"] = Field("en", description="Of the report")
    seed: int = Field(0, ge=0, lt=2**31)


class EvaluateRequest(RunRequest):
    plan: Plan


class OptimizeRequest(RunRequest, SearchOptions):
    """The search options, with lower limits than on the command line."""

    keep: Plan | None = Field(None, description="Fixed edits, which the search adds to")
    given: Plan | None = Field(
        None, description="Edits that are a fact, such as road works, which the search mitigates"
    )
    max_edits: int = Field(DEFAULT_SEARCH_OPTIONS.max_edits, ge=0, le=MAX_EDITS)
    sumo_runs: int | None = Field(None, ge=0, le=10_000)
    minutes: float | None = Field(None, gt=0, le=10_000)


class ValidateRequest(_Request):
    agent: bool = False


class ErrorResponse(BaseModel):
    detail: str


class City(BaseModel):
    name: str
    title: str
    note: str


class Cities(BaseModel):
    at_hand: list[City]
    download: bool = Field(description="Whether any other place may be named")


class ScenarioMetadata(BaseModel):
    name: str
    segments: int = Field(description="Segments are numbered from 0. Segment s has the edges 2s and 2s + 1")
    length_km: float
    signals: int
    lanes_assumed_pct: float
    trips: int
    period: str
    notes: list[str]
    disabled_rules: list[str] = Field([], description="The rules that the scenario's rules file switches off")
    methods: list[str]
    revision: str = Field(description="Changes when the map does")


class Scenario(BaseModel):
    id: str
    created: str
    source: dict[str, str | int | list[str]]
    state: Literal["closed", "loading", "ready", "failed"] = Field(description="What-if requests need `ready`")
    progress: ProgressUpdate | None = Field(description="Its `done` is from 0 to 1")
    error: str | None
    facts: ScenarioMetadata | None = Field(description="Null until the scenario has been prepared, which jobs need")


class NamedPlan(BaseModel):
    id: str
    name: str
    revision: int
    content: Draft
    can_undo: bool
    can_redo: bool


class Correction(BaseModel):
    id: str
    description: str
    tables: dict[str, list[dict[str, Any]]] = Field(description="What it adds to the rules file")


class Remedy(BaseModel):
    reason: str = Field(description="The message, without its instruction for a rules file or the command line")
    advice: str
    is_waivable: bool = Field(description="Whether the edit can be `given` to a search in spite of this rule")
    corrections: list[Form] = Field(description="Each form's result is a body for `/corrections`")
    conflicting_edits: list[int]


class Violation(BaseModel):
    rule: str
    level: str
    citation: str
    message: str
    edit: int | None = Field(description="The index of the violating edit, from 0; null for the plan as a whole")
    remedy: Remedy
    protections: list[int] = Field(description="The indices of the entries of `protect` that cause it")


class _Edit(BaseModel):
    entry: dict[str, Any] = Field(description="To put into a plan's `edits`")
    description: str
    from_street: str
    to_street: str
    location: Literal["section", "movement", "approach", "junction"]
    length_m: float | None = Field(description="Null unless the location is a section")
    edges: list[int]
    lanes_before: tuple[int, int] | None = Field(description="Null if the edit changes no lane count")
    lanes_after: tuple[int, int] | None


class EditOption(_Edit):
    heading_edges: list[int] = Field(description="The direction that it serves, in driving order. Empty for both")
    against: list[Violation] = Field(description="Empty if the edit is feasible")
    is_provisional: bool = Field(description="Whether `/option` may yet reject it, or find a `paired_edit`")
    paired_edit: _Edit | None = Field(description="With this second edit, the rejected one is feasible")


class _LocationEdits(BaseModel):
    options: list[EditOption]
    forms: list[Form] = Field(description="For the kinds with parameters. Each form's result is a plan entry")
    unfit: dict[str, str] = Field(description="The requirement of each edit kind that is not applicable")


class Section(_LocationEdits):
    segments: list[int]
    corrections: list[Form]


class JunctionLocation(_LocationEdits):
    type: Literal["junction", "approach", "movement"]
    edges: list[int]


class Junction(BaseModel):
    junction: JunctionReview = Field(description="The baseline, by the route model")
    titles: dict[str, str] = Field(description="The display name of each edit kind")
    locations: list[JunctionLocation]


class Direction(BaseModel):
    edge: int
    lanes: int
    speed_kph: float
    vehicles_per_h: float
    delay_s: float


class Street(BaseModel):
    name: str
    road_class: str
    length_m: float
    width_m: float | None
    lanes_basis: str
    speed_basis: str
    has_shared_lane: bool = Field(description="Whether the two directions use one lane alternately")
    junctions: tuple[int, int] = Field(description="At its start and its end")
    directions: list[Direction]
    protected: bool
    selection: StreetSelection | EdgeSelection = Field(description="To put into `protect`")
    titles: dict[str, str] = Field(description="The display name of each edit kind")
    stretches: list[Section]


class PlannedEdit(_Edit):
    cost_eur: int
    site_checks: list[str]
    marker: dict[str, Any] = Field(description="Its geometry, for the page's map")


class EstimateError(BaseModel):
    """The absolute difference between the estimated change in travel time and SUMO's, in percentage points."""

    plan_count: int
    median_pct: float
    max_pct: float


class Contributions(BaseModel):
    travel_time_change_pct: list[float | None] = Field(description="By edit. Positive if the edit does harm")


class Estimate(BaseModel):
    """By the route model, for the first period. The changes are null if `withheld`, or if a trip has no route."""

    travel_time_change_pct: float | None
    distance_change_pct: float | None
    withheld: str | None = Field(description="Why the route model is known to be poor here")
    error: EstimateError | None = Field(description="On the plans that were evaluated in this scenario")
    reference_error: EstimateError = Field(description="On single edits in the built-in city")
    edits: list[PlannedEdit]
    violations: list[Violation]
    layer: dict[str, Any] = Field(description="The change in flow, for the page's map")
    editable_layer: dict[str, Any] = Field(description="Where a further edit is feasible, for the page's map")


class NotChecked(BaseModel):
    rule: str
    reason: str


class Check(BaseModel):
    violations: list[Violation]
    not_checked: list[NotChecked]
    checked: list[str]
    disabled: list[str] = Field(description="The rules that the scenario's rules file switches off")


class MicroSummary(BaseModel):
    confirmed: bool = Field(description="False also for the outdated check of the first release")
    verdict: str
    city_change_pct: float | None = Field(description="The change in the whole network's travel time")


class Headline(BaseModel):
    """The KPIs to quote: the microscopic ones, where the run has valid ones."""

    model: Literal["microscopic", "mesoscopic"]
    kpis: dict[str, Change]


class HarmfulEdit(BaseModel):
    description: str
    estimate_pct: float = Field(description="The route model's change in travel time, given the plan's other edits")


class GivenSummary(BaseModel):
    """The given edits against today. The job's other KPIs compare its plan with the network that has them."""

    descriptions: list[str]
    change_pct: float = Field(description="In travel time")
    recovered_pct: float | None


class Summary(BaseModel):
    """A validation has only a verdict. Harm that it finds changes the summary of the job that it validates."""

    verdict: str
    status: PlanStatus | None = None
    recommended: bool | None = Field(None, description="True only with `micro.confirmed`")
    kpis: dict[str, Change] | None = None
    headline: Headline | None = None
    micro: MicroSummary | None = Field(None, description="The microscopic check, unless it was skipped")
    disabled_rules: list[str] = []
    plan: Plan | None = None
    descriptions: list[str] = []
    harmful_edits: list[HarmfulEdit] = Field([], description="Also those of a plan that the search dropped")
    given: GivenSummary | None = None
    cost_eur: int | None = None


class Job(BaseModel):
    id: str
    number: int
    scenario: str
    kind: Literal["optimize", "evaluate", "validate"]
    run: str | None = Field(description="The job whose plan this one validates")
    name: str | None
    plan: Plan | None = Field(description="The edits that it was given, to evaluate or to keep")
    given: Plan | None
    corrections: list[str] = Field(description="The ids of the scenario's corrections when it was queued")
    estimate_pct: float | None = Field(description="The route model's change in travel time, for `evaluate`")
    created: str
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    starts: int = Field(description="Above 1 if it was resumed")
    progress: ProgressUpdate | None = Field(description="Its `done` is from 0 to 1")
    error: str | None
    summary: Summary | None
