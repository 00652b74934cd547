"""Reads and validates a batch file. docs/batches.md describes the format."""

import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from trafficopt.core.errors import InputError
from trafficopt.core.validation_errors import format_validation_errors
from trafficopt.demand.trips import MAX_TRIPS
from trafficopt.edits.base import OneOrMore
from trafficopt.files.toml_file import read_toml
from trafficopt.network.osm.context import parse_context_options
from trafficopt.search.options import SearchOptions
from trafficopt.study.batch.batch_inputs import check_input_file
from trafficopt.tables.name_suggestions import format_suggestion
from trafficopt.traffic.worker_pool import MAX_WORKERS

MAX_RUN_COUNT = 10_000
_MAX_NAME_BYTES = 200  # file systems allow 255


def _check_country(country: str) -> str:
    parse_context_options(country, None)
    return country


def _check_date(date: str) -> str:
    parse_context_options(None, date)
    return date


def _format_toml_date(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.date) else value


_Text = Annotated[str, Field(min_length=1)]
_SCENARIO_TYPES: dict[str, Any] = {
    **dict.fromkeys(("city", "network", "od", "zones", "area", "rules", "gtfs"), _Text),
    "trips": Annotated[int, Field(ge=1, le=MAX_TRIPS)],
    "period": Literal["morning", "evening", "off-peak"],
    "country": Annotated[str, AfterValidator(_check_country)],
    "date": Annotated[str, BeforeValidator(_format_toml_date), AfterValidator(_check_date)],
}
_STUDY_TYPES: dict[str, Any] = {
    "plan": _Text,
    **{name: field.rebuild_annotation() for name, field in SearchOptions.model_fields.items()},
    "micro": bool,
    "seed": Annotated[int, Field(ge=0)],
}
# Lists expand in this order, so that the runs of one scenario are consecutive.
_EXPANDABLE_TYPES = _SCENARIO_TYPES | _STUDY_TYPES
_FIXED_TYPES: dict[str, Any] = {
    "od_filter": OneOrMore[Annotated[str, Field(pattern="=")]],  # a list is one value: all of its filters apply
    "validate": bool | _Text,
    "workers": Annotated[int, Field(ge=1, le=MAX_WORKERS)],
    "ray": _Text,
}
_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    key: TypeAdapter(value_type, config=ConfigDict(strict=True, allow_inf_nan=False))
    for key, value_type in (_EXPANDABLE_TYPES | _FIXED_TYPES).items()
}
_FILE_KEYS = ("network", "od", "zones", "area", "rules", "gtfs", "plan", "validate")
# A run that sets the key does not inherit these defaults.
_OVERRIDDEN_DEFAULTS = {
    "city": ["network"],
    "network": ["city"],
    "trips": ["od", "zones", "od_filter"],
    "od": ["trips", "period"],
    "plan": [*SearchOptions.model_fields],
}


@dataclass(frozen=True)
class BatchJob:
    """One run. `options` holds only the keys that the batch file sets, with each file as a `Path`."""

    name: str
    options: dict[str, Any]

    @property
    def scenario_options(self) -> dict[str, Any]:
        """The keywords of `load_scenario`."""
        return self.select_options(*_SCENARIO_TYPES, "od_filter")

    @property
    def study_options(self) -> dict[str, Any]:
        """The arguments of `optimize` or `evaluate` that determine the result."""
        return self.select_options(*_STUDY_TYPES)

    def select_options(self, *keys: str) -> dict[str, Any]:
        """Return the options among `keys` that are set."""
        return {key: self.options[key] for key in keys if key in self.options}


def read_batch_file(path: Path) -> list[BatchJob]:
    """Return the runs, with their lists expanded. Raises `InputError` for any error that shows without the network."""
    content = read_toml(path)
    for key in content.keys() - {"defaults", "run"}:
        is_option = key in _ADAPTERS
        remedy = "It belongs under [defaults] or [[run]]." if is_option else format_suggestion(key, ["defaults", "run"])
        raise InputError(f"{path}: unknown top-level key `{key}`. {remedy}")
    tables = content.get("run")
    if not isinstance(tables, list) or not tables:
        raise InputError(f"{path} lists no runs. Begin each with the line [[run]].")
    defaults = _parse_options(content.get("defaults", {}), f"{path}, defaults", path.parent)
    jobs: dict[str, BatchJob] = {}
    for run_number, table in enumerate(tables, 1):
        name = table.pop("name", None) if isinstance(table, dict) else None
        if not isinstance(name, str) or not _slugify_name(name):
            raise InputError(f'{path}, run {run_number}: `name` needs a letter or digit, such as name = "trento".')
        error_location = f"{path}, run {run_number} ({name})"
        options = _merge_options(defaults, _parse_options(table, error_location, path.parent), error_location)
        lists = {key: options[key] for key in _EXPANDABLE_TYPES if isinstance(options.get(key), list)}
        if len(jobs) + math.prod(map(len, lists.values())) > MAX_RUN_COUNT:
            raise InputError(
                f"{error_location}: the batch exceeds the limit of {MAX_RUN_COUNT:,} runs. Shorten a list."
            )
        for values in product(*lists.values()):
            # A list of one value also adds a label, so extending a list renames no finished run.
            job_name = _slugify_name("-".join([name, *map(_format_label, lists, values, strict=True)]))
            if len(job_name.encode()) > _MAX_NAME_BYTES:
                raise InputError(
                    f"{error_location}: the directory name exceeds {_MAX_NAME_BYTES} bytes. Shorten `name`."
                )
            if job_name.casefold() in jobs:
                raise InputError(
                    f"{error_location}: two runs would share the directory {job_name}. Rename or remove one."
                )
            jobs[job_name.casefold()] = BatchJob(job_name, options | dict(zip(lists, values, strict=True)))
    return list(jobs.values())


def _parse_options(table: object, error_location: str, base_directory: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{error_location}: a table is expected. Begin it with the line [defaults].")
    options: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _ADAPTERS:
            raise InputError(f"{error_location}: unknown key `{key}`. {format_suggestion(key, _ADAPTERS)}")
        if not isinstance(value, list) or key == "od_filter":
            options[key] = _parse_value(key, value, error_location, base_directory)
        elif key in _FIXED_TYPES or not value:
            reason = "a list is not allowed" if value else "the list is empty"
            raise InputError(f"{error_location}, {key}: {reason}. Specify a value.")
        else:
            options[key] = [_parse_value(key, element, error_location, base_directory) for element in value]
    return options


def _parse_value(key: str, raw_value: object, error_location: str, base_directory: Path) -> Any:
    try:
        value = _ADAPTERS[key].validate_python(raw_value)
        return check_input_file(key, base_directory / value) if key in _FILE_KEYS and isinstance(value, str) else value
    except ValidationError as error:
        errors = [error.errors()[0] | {"loc": ()}]  # the location is only the member of a union
        raise InputError(f"{error_location}, {key}: {format_validation_errors(errors)}") from None
    except InputError as error:
        raise InputError(f"{error_location}, {key}: {error}") from None


def _merge_options(defaults: Mapping[str, Any], run_options: Mapping[str, Any], error_location: str) -> dict[str, Any]:
    overridden_keys = {default_key for key in run_options for default_key in _OVERRIDDEN_DEFAULTS.get(key, ())}
    options = {key: value for key, value in defaults.items() if key not in overridden_keys} | dict(run_options)
    search_keys = [key for key in SearchOptions.model_fields if key in options]
    for is_invalid, message in (
        (("city" in options) == ("network" in options), "specify either `city` or `network`."),
        (("od" in options) != ("zones" in options), "an OD matrix needs its zones. Specify `od` and `zones` together."),
        ("od" in options and "trips" in options, "`trips` generates synthetic demand, and excludes `od`. Remove one."),
        ("od" in options and "period" in options, "an OD matrix defines its own period. Remove `period`."),
        (options.get("od_filter") and "od" not in options, "`od_filter` selects rows of a matrix, so it needs `od`."),
        ("plan" in options and search_keys, f"a run with `plan` has no search. Remove {', '.join(search_keys)}."),
    ):
        if is_invalid:
            raise InputError(f"{error_location}: {message}")
    return options


def _format_label(key: str, value: object) -> str:
    if isinstance(value, Path):  # the plan of every run directory is named plan.json
        return f"{value.parent.name}-plan" if value.name == "plan.json" else value.stem
    return value if isinstance(value, str) else f"{key}-{value}".lower()


def _slugify_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")
