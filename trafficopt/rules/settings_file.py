"""Reads a rules file. docs/rules.md describes the format."""

from pathlib import Path
from typing import Annotated, Literal

import shapely
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from trafficopt.core.errors import InputError
from trafficopt.core.validation_errors import format_validation_errors
from trafficopt.demand.fleet import DEFAULT_OCCUPANCIES
from trafficopt.edits.base import OneOrMore
from trafficopt.edits.junction_entry import JunctionLocator
from trafficopt.files.toml_file import read_toml
from trafficopt.network.model import RANK
from trafficopt.rules.costs import read_unit_costs
from trafficopt.rules.packs import RuleSet
from trafficopt.rules.settings import AdviceMode, Correction, Heading, JunctionFacts, Selection, Settings
from trafficopt.tables import normalize_name, read_head
from trafficopt.tables.name_suggestions import format_suggestion

MAX_RULES_MB = 8


def _reject_float(value: object) -> object:
    # TOML parses 50.000 as 50.0, but in many locales it means fifty thousand.
    if isinstance(value, float):
        raise ValueError("specify an integer, with no decimal point or thousands separator")
    return value


_Count = Annotated[int, BeforeValidator(_reject_float), Field(ge=0, le=2_000_000_000)]
_Vertex = Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=2, max_length=2)]
_DesignClass = Annotated[
    Literal["a", "b", "c", "d", "e", "f"], BeforeValidator(lambda value: normalize_name(str(value)))
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _SelectionTable(_Table):
    street: str | None = Field(None, min_length=1, validation_alias=AliasChoices("street", "name"))
    way: int | None = None
    edge: str | None = None
    polygon: list[_Vertex] | None = Field(None, min_length=3)


class _CorrectionTable(_SelectionTable):
    lanes: int | None = Field(None, ge=1, le=8)
    heading: Heading | None = None
    width_m: float | None = Field(None, ge=1.5, le=60)
    road_class: str | None = Field(None, alias="class")
    design_class: _DesignClass | None = None
    new_lane: bool | None = None
    school: bool | None = None


class _JunctionTable(_Table):
    node: str | int | None = None
    streets: list[str] | None = Field(None, min_length=2, max_length=2)
    at: _Vertex | None = None
    roundabout: bool | None = None
    diameter_m: float | None = Field(None, ge=1, le=500)
    pedestrian_crossing: bool | None = None


class _BudgetTable(_Table):
    edits: _Count | None = None
    eur: _Count | None = None
    unit_costs: str | None = None


class _UnitValuesTable(_Table):
    time_eur_per_h: float | None = Field(default=None, ge=0, le=1000)
    fuel_eur_per_l: float | None = Field(default=None, ge=0, le=1000)
    co2_eur_per_t: float | None = Field(default=None, ge=0, le=100_000)
    days_per_year: float | None = Field(default=None, ge=0, le=366)


class _RulesDocument(_Table):
    packs: OneOrMore[str] | None = None
    rule_files: OneOrMore[str] = []
    off: OneOrMore[str] = []
    known_facts_only: bool = False
    advice: AdviceMode = "sometimes"
    limits: dict[str, _Count] = {}
    budget: _BudgetTable = _BudgetTable()
    occupancy: dict[str, Annotated[float, Field(ge=0, le=2000)]] = {}
    unit_values: _UnitValuesTable = _UnitValuesTable()
    protect: OneOrMore[
        Annotated[
            _SelectionTable, BeforeValidator(lambda value: {"street": value} if isinstance(value, str) else value)
        ]
    ] = []
    correct: OneOrMore[_CorrectionTable] = []
    junction: OneOrMore[_JunctionTable] = []


def read_settings(path: Path) -> Settings:
    """Return the settings in the TOML file at `path`, or the defaults with the rules of an `.lp` file.

    Raises `InputError` for every error that is detectable without the network, also in the files that `path` names.
    """
    settings = Settings(rule_files=(path,), source=str(path)) if path.suffix.lower() == ".lp" else _parse_settings(path)
    RuleSet(settings)
    read_unit_costs(settings.unit_costs)
    return settings


def _parse_settings(path: Path) -> Settings:
    read_head(path)
    try:
        document = _RulesDocument.model_validate(read_toml(path, max_size_mb=MAX_RULES_MB))
    except ValidationError as error:
        raise InputError(f"{path}, {_format_errors(error)}") from None
    if unknown_classes := sorted(document.occupancy.keys() - DEFAULT_OCCUPANCIES.keys()):
        suggestion = format_suggestion(unknown_classes[0], DEFAULT_OCCUPANCIES)
        raise InputError(f"{path}, occupancy: unknown vehicle class '{unknown_classes[0]}'. {suggestion}")
    return Settings(
        occupancies=document.occupancy,
        unit_values=document.unit_values.model_dump(exclude_none=True),
        packs=None if document.packs is None else tuple(document.packs),
        rule_files=tuple(path.parent / name for name in document.rule_files),
        off=tuple(document.off),
        limits=document.limits,
        max_edits=document.budget.edits,
        budget_eur=document.budget.eur,
        unit_costs=path.parent / document.budget.unit_costs if document.budget.unit_costs else None,
        known_facts_only=document.known_facts_only,
        advice=document.advice,
        protected=tuple(
            _build_selection(table, f"{path}, protect {number}") for number, table in enumerate(document.protect, 1)
        ),
        corrections=tuple(
            _build_correction(table, f"{path}, correct {number}") for number, table in enumerate(document.correct, 1)
        ),
        source=str(path),
        junctions=tuple(
            _build_junction_facts(table, f"{path}, junction {number}")
            for number, table in enumerate(document.junction, 1)
        ),
    )


def _build_selection(table: _SelectionTable, location: str) -> Selection:
    if (table.street, table.way, table.edge, table.polygon) == (None,) * 4:
        raise InputError(f"{location}: it names no street. Add `street`, `way`, `edge` or `polygon`.")
    polygon = shapely.Polygon(table.polygon) if table.polygon else None
    if polygon is not None and not polygon.is_valid:
        raise InputError(f"{location}: `polygon` intersects itself. List the vertices in order along the boundary.")
    return Selection(table.street, table.way, table.edge, polygon, location)


def _build_correction(table: _CorrectionTable, location: str) -> Correction:
    if table.heading and not table.lanes:
        raise InputError(f"{location}: `heading` only selects the direction of `lanes`. Add `lanes`, or remove it.")
    if not (values := table.model_dump(exclude=set(_SelectionTable.model_fields), exclude_none=True)):
        raise InputError(
            f"{location}: it corrects nothing. Add lanes, width_m, class, design_class, new_lane or school."
        )
    if table.road_class is not None and table.road_class not in RANK:
        raise InputError(f"{location}: unknown class '{table.road_class}'. {format_suggestion(table.road_class, RANK)}")
    return Correction(_build_selection(table, location), **values)


def _build_junction_facts(table: _JunctionTable, location: str) -> JunctionFacts:
    locator_keys = set(JunctionLocator.model_fields)
    if not (locators := table.model_dump(include=locator_keys, exclude_none=True)):
        raise InputError(f"{location}: it names no junction. Add `streets`, `at` or `node`.")
    if not (values := table.model_dump(exclude=locator_keys, exclude_none=True)):
        raise InputError(f"{location}: it states no fact. Add `roundabout`, `diameter_m` or `pedestrian_crossing`.")
    return JunctionFacts(JunctionLocator.model_validate(locators), where=location, **values)


def _format_errors(error: ValidationError) -> str:
    """Return the validation errors, with the correct table for each misplaced key."""
    keys_by_table = {
        "limits": list(RuleSet(Settings()).limits),
        "budget": list(_BudgetTable.model_fields),
        "unit_values": list(_UnitValuesTable.model_fields),
        "correct": [field.alias or name for name, field in _CorrectionTable.model_fields.items()],
        "protect": list(_SelectionTable.model_fields),
        "junction": list(_JunctionTable.model_fields),
    }
    key_hints = {key: f"It belongs under [{table}]." for table, keys in keys_by_table.items() for key in keys}
    key_hints |= dict.fromkeys(_RulesDocument.model_fields, "Move it to the top of the file, above the first table.")
    # [limits] accepts any key, so pydantic reports a top-level key in it as an invalid value.
    errors = [
        {**entry, "type": "extra_forbidden"}
        if entry["loc"][1:] and entry["loc"][-1] in _RulesDocument.model_fields
        else entry
        for entry in error.errors()
    ]
    return format_validation_errors(errors, _RulesDocument, key_hints=key_hints)
