"""Builds a form for each kind of edit from its plan schema, so that a new kind needs no code in the what-if page."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from pydantic import ValidationError

from trafficopt.core.errors import InputError
from trafficopt.core.validation_errors import format_validation_errors
from trafficopt.edits import EDIT_KINDS, Edit, PlanEntry, list_edit_kinds
from trafficopt.edits.approach_lanes import format_layout
from trafficopt.edits.base import EditLocation
from trafficopt.edits.junction_entry import (
    ApproachEntry,
    JunctionLocator,
    MovementEntry,
    serialize_junction,
    serialize_path,
)
from trafficopt.edits.section_entry import SectionEntry, serialize_section
from trafficopt.edits.signal_edit import require_editable_controller
from trafficopt.network.junction_names import COMPASS_POINTS, format_approach
from trafficopt.network.model import Network
from trafficopt.network.sections import reverse_section
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import list_approach_movements
from trafficopt.study.forms import Choice, Form, FormField, compute_compass_index

# A subclass precedes its base.
_LOCATORS: dict[str, Any] = {
    "section": SectionEntry,
    "movement": MovementEntry,
    "approach": ApproachEntry,
    "junction": JunctionLocator,
}
_FIELD_TYPES: dict[str, Literal["number", "boolean", "text"]] = {
    "number": "number",
    "integer": "number",
    "boolean": "boolean",
    "string": "text",
}
_LABELS = {  # of the fields whose schema has no title
    "length_m": "Length, m",
    "lanes": "Arrows",
    "main_approaches": "Main road",
    "main_street": "Main road",
    "greens_s": "Greens",
    "offset_s": "Offset, s",
    "cycle_s": "Cycle, s",
}
_REDUNDANT_FIELDS = ("main_street", "cycle_s")  # `main_approaches` and `greens_s` express the same
_POLYGON_PHRASES = {  # a polygon is drawn on the map, so it has no field
    r'^"polygon"': "The area",
    r'"polygon"': "the area",
    r"List the vertices .*": "Drag a corner until no sides cross.",
    r"Specify each vertex .*": "Enlarge it.",
}
_ARROWS = ("left", "left;through", "through", "through;right", "right", "left;right", "left;through;right")
_DEFAULT_BAY_LENGTH_M = 30


@dataclass(frozen=True)
class LocationEdits:
    """The kinds for one location: the `edits` of those without parameters, and the `forms` of the others."""

    edits: tuple[Edit, ...]
    forms: tuple[Form, ...]
    inapplicable_kinds: dict[str, str]  # the reason, by kind


def get_location_type(edit_class: type[Edit]) -> str | None:
    """Return the `EditLocation.type` that the kind's plan entries name."""
    return next((name for name, base in _LOCATORS.items() if issubclass(edit_class.entry_schema, base)), None)


def list_parameters(edit_class: type[Edit]) -> list[str]:
    """Return the fields that the kind's schema adds to its locator's, or redefines."""
    inherited = PlanEntry.model_fields | _LOCATORS.get(get_location_type(edit_class) or "", PlanEntry).model_fields
    fields = edit_class.entry_schema.model_fields
    return [name for name, field in fields.items() if name not in inherited or field.default != inherited[name].default]


def list_location_edits(state: NetworkState, location: EditLocation) -> LocationEdits:
    """Return what each kind for `location.type` can do at `location` in `state`, whatever the rules say."""
    edits, forms, inapplicable_kinds = [], [], {}
    for edit_class in list_edit_kinds():
        if get_location_type(edit_class) != location.type:
            continue
        try:
            form = _build_form(edit_class, state, location)
        except InputError as error:
            inapplicable_kinds[edit_class.kind] = rephrase_error(str(error))
            continue
        try:
            edit = parse_entry(state.network, form.default_values)
            edit.apply(state)
        except InputError as error:
            # Other errors may be due to the default values, which the user can change.
            if not form.fields or edit_class.requirement in str(error):
                inapplicable_kinds[edit_class.kind] = rephrase_error(str(error))
                continue
        if form.fields:
            forms.append(form)
        else:
            edits.append(edit)
    return LocationEdits(tuple(edits), tuple(forms), inapplicable_kinds)


def list_area_forms() -> list[Form]:
    """Return the form of each kind that takes a `polygon`. The caller adds that field to the form's result."""
    return [
        Form(
            edit_class.title,
            {"kind": edit_class.kind},
            tuple(field for field in _list_schema_fields(edit_class) if field.name not in ("polygon", "direction")),
        )
        for edit_class in list_edit_kinds()
        if "polygon" in edit_class.entry_schema.model_fields
    ]


def parse_entry(network: Network, entry: Mapping[str, Any]) -> Edit:
    """Return the edit that a plan's `entry` names, applicable or not. Raises `InputError` if `entry` is invalid."""
    if not (edit_class := EDIT_KINDS.get(str(entry.get("kind")))):
        raise InputError(f"The entry's kind must be one of: {', '.join(EDIT_KINDS)}.")
    try:
        return edit_class.from_entry(edit_class.entry_schema.model_validate(entry), network)
    except ValidationError as error:
        errors = [{**item, "loc": [f'"{key}"' for key in item["loc"][:1]]} for item in error.errors()]
        raise InputError(format_validation_errors(errors)) from None


def rephrase_error(message: str) -> str:
    """Return an edit's error `message` with the forms' labels in place of the names of kinds and fields."""
    labels = {name: _get_label(cls, name) for cls in list_edit_kinds() for name in list_parameters(cls)}
    for pattern, replacement in _POLYGON_PHRASES.items():
        message = re.sub(pattern, replacement, message)
    message = re.sub(r'"(\w+)"', lambda match: f"“{labels[match[1]]}”" if match[1] in labels else match[0], message)
    message = re.sub(r"(“[^”]+”) or \1", r"\1", re.sub(r"^Edit \d+: ", "", message))
    kind, _, rest = message.partition(" ")
    return f"It {rest}" if kind in EDIT_KINDS else message


def _build_form(edit_class: type[Edit], state: NetworkState, location: EditLocation) -> Form:
    network = state.network
    if location.type == "section":
        locator = serialize_section(network, location.edges)
    elif location.type == "junction":
        locator = serialize_junction(network, location.junctions[0])
    else:
        locator = serialize_path(network, location.edges)
    fields = (
        _FIELD_BUILDERS[field.name](field, state, location) if field.name in _FIELD_BUILDERS else field
        for field in _list_schema_fields(edit_class)
    )
    usable_fields = (field for field in fields if field.type != "list" or field.items)  # a list needs a builder
    return Form(edit_class.title, {"kind": edit_class.kind} | locator, tuple(usable_fields))


@cache  # generating a JSON schema takes milliseconds
def _list_schema_fields(edit_class: type[Edit]) -> tuple[FormField, ...]:
    schema, fields = edit_class.entry_schema.model_json_schema(by_alias=False), []
    for name in (name for name in list_parameters(edit_class) if name not in _REDUNDANT_FIELDS):
        keywords = _flatten_schema(schema["properties"][name], schema.get("$defs", {}))
        field = FormField(
            name=name,
            label=_get_label(edit_class, name),
            type="choice" if "enum" in keywords else _FIELD_TYPES.get(keywords.get("type", ""), "list"),
            value=keywords.get("default"),
            is_required=name in schema.get("required", ()),
            minimum=keywords.get("minimum", keywords.get("exclusiveMinimum")),
            maximum=keywords.get("maximum"),
            choices=tuple(
                Choice(str(value).replace("_", " ").capitalize(), value) for value in keywords.get("enum", ())
            ),
        )
        fields.append(field)
    return tuple(fields)


def _get_label(edit_class: type[Edit], name: str) -> str:
    return edit_class.entry_schema.model_fields[name].title or _LABELS.get(name, name.replace("_", " ").capitalize())


def _flatten_schema(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of a JSON schema, with those of its reference or of its first alternative."""
    inner = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema.get("anyOf", [None])[0]
    return (_flatten_schema(inner, definitions) if inner else {}) | schema


def _build_direction_field(field: FormField, state: NetworkState, location: EditLocation) -> FormField:
    sections = {"forward": location.edges, "backward": reverse_section(location.edges)}
    labels = {
        value: f"To the {COMPASS_POINTS[compute_compass_index(state.network, edges)]}"
        for value, edges in sections.items()
    }
    choices = (
        replace(choice, label=labels.get(choice.value, choice.label))
        for choice in field.choices
        if choice.value not in sections or state.lanes[list(sections[choice.value])].all()
    )
    return replace(field, choices=tuple(choices))


def _build_main_road_field(field: FormField, state: NetworkState, location: EditLocation) -> FormField:
    network = state.network
    entries = [arm ^ 1 for arm in network.leaving[location.junctions[0]]]
    choices = tuple(Choice(format_approach(network, entry), serialize_path(network, [entry])) for entry in entries)
    return replace(field, type="choices", choices=choices, hint="Only for priority: tick its two arms")


def _build_arrows_field(field: FormField, state: NetworkState, location: EditLocation) -> FormField:
    turns = list_approach_movements(state, location.edges[0])
    markings = format_layout(state, turns, [turn.entry_lanes for turn in turns]).split("|") if turns else ["through"]
    choices = tuple(
        Choice(marking.replace(";", " and ").replace("_", " ").capitalize() or "None", marking)
        for marking in dict.fromkeys([*_ARROWS, *markings])
    )
    items = (
        FormField(f"lane_{number}", f"Lane {number}", "choice", marking, choices=choices)
        for number, marking in enumerate(markings, 1)
    )
    return replace(field, type="list", items=tuple(items), separator="|", hint="From the driver's left to right")


def _build_greens_field(field: FormField, state: NetworkState, location: EditLocation) -> FormField:
    items = (
        FormField(
            *(f"phase_{phase.index}", f"Phase {phase.index}, s", "number", phase.duration_s),
            is_required=True,
            minimum=phase.min_s,
            maximum=phase.max_s,
        )
        for phase in require_editable_controller(state.network, location.junctions[0]).greens
    )
    return replace(field, items=tuple(items), hint="The cycle is their sum plus the other phases")


_FIELD_BUILDERS: dict[str, Callable[[FormField, NetworkState, EditLocation], FormField]] = {
    "direction": _build_direction_field,
    "main_approaches": _build_main_road_field,
    "lanes": _build_arrows_field,
    "greens_s": _build_greens_field,
    "control": lambda field, *_: replace(field, value="signal"),
    "length_m": lambda field, *_: replace(field, value=_DEFAULT_BAY_LENGTH_M),
}
