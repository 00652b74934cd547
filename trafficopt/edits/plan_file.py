"""Reads plan files."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from trafficopt.core.errors import InputError
from trafficopt.core.validation_errors import format_validation_errors
from trafficopt.edits.base import Edit, PlanModel, normalize_keyword
from trafficopt.edits.plan import apply_plan
from trafficopt.edits.registry import EDIT_KINDS, list_edit_kinds
from trafficopt.network.model import Network
from trafficopt.network.section_lookup import NonEditableStreetError
from trafficopt.tables import read_text

PLAN_FORMAT = 1
MAX_EDITS = 1000
_MAX_BYTES = 8_000_000

type PlanSource = str | Path | Mapping[str, Any]  # a path, or the content of a plan file


class _PlanDocument(PlanModel):
    format: int = PLAN_FORMAT
    edits: list[dict[str, Any]] = Field(max_length=MAX_EDITS)


def read_plan(source: PlanSource, network: Network) -> tuple[Edit | NonEditableStreetError, ...]:
    """Read a plan file, or its parsed content, and locate each edit in `network`.

    An edit of a street that the model excludes by rule is returned as that error. Raises `InputError` if the plan is
    malformed, names an unknown location or has an edit that is not applicable.
    """
    source = Path(source) if isinstance(source, str) else source
    source_name = str(source) if isinstance(source, Path) else "The plan"
    try:
        document = _PlanDocument.model_validate(_read_json(source) if isinstance(source, Path) else source)
    except ValidationError as error:
        reason = format_validation_errors(error.errors(), _PlanDocument)
        raise InputError(f'{source_name}: {reason} The expected format is {{"format": 1, "edits": [...]}}.') from None
    if document.format != PLAN_FORMAT:
        raise InputError(f"{source_name} has format {document.format}; this release reads format {PLAN_FORMAT}.")
    edits: list[Edit | NonEditableStreetError] = []
    for edit_number, fields in enumerate(document.edits, 1):
        try:
            edits.append(_parse_edit(fields, network))
        except NonEditableStreetError as error:
            edits.append(error)
        except InputError as error:
            raise InputError(f"{source_name}, edit {edit_number}: {error}") from None
    try:
        apply_plan(network, [edit if isinstance(edit, Edit) else None for edit in edits])
    except InputError as error:
        raise InputError(f"{source_name}: {error}") from None
    return tuple(edits)


def _parse_edit(fields: Mapping[str, Any], network: Network) -> Edit:
    kind = next((value for key, value in fields.items() if normalize_keyword(key) == "kind"), None)
    if not (edit_class := EDIT_KINDS.get(str(normalize_keyword(kind)))):
        kinds = ", ".join(edit_class.kind for edit_class in list_edit_kinds())
        raise InputError(f"kind is {'missing' if kind is None else repr(kind)[:60]}, but must be one of: {kinds}.")
    try:
        return edit_class.from_entry(edit_class.entry_schema.model_validate(fields), network)
    except ValidationError as error:
        raise InputError(format_validation_errors(error.errors(), edit_class.entry_schema)) from None


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} exceeds the size limit of {_MAX_BYTES // 10**6} MB for a plan.")
        return json.loads(read_text(path), object_pairs_hook=_build_object)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON plan: {error}. Correct it.") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raise ValueError for a repeated key, of which JSON parsers keep only the last value."""
    for key, count in Counter(normalize_keyword(key) for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'the key "{key}" occurs {count} times in one object')
    return dict(pairs)
