"""The options that several commands share."""

import functools
import inspect
import re
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from trafficopt.search.options import SearchOptions

Seed = Annotated[int, typer.Option(help="The random seed. The same seed gives the same result.")]
Workers = Annotated[int | None, typer.Option(help="Concurrent SUMO runs. By default the number of cores, up to 8.")]
Ray = Annotated[str | None, typer.Option(help="Run SUMO and the assignments on the Ray cluster at this address.")]
Out = Annotated[Path | None, typer.Option(help="The output directory, new or empty. By default a new one in runs/.")]
Language = Annotated[str, typer.Option(help="The language of the report: en or it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
RunDirectory = Annotated[Path, typer.Argument(help="A directory that optimize or evaluate wrote.")]

type Command = Callable[..., None]
type OptionGroup = dict[str, tuple[Any, Any, str | None]]  # by name: the type, the default and the help text

_SCENARIO_OPTIONS: OptionGroup = {
    "city": (str, None, "florence, florence-sketch, or any place name."),
    "network": (Path, None, "An OSM file, OSMnx GraphML, a SUMO network or a .sumocfg."),
    "od": (Path, None, "An origin-destination matrix."),
    "zones": (Path, None, "The matrix's zones."),
    "trips": (int, None, "Generate this many synthetic trips."),
    "area": (Path, None, "Polygons that limit where edits are allowed."),
    "rules": (Path, None, "Your own rules and corrections, in TOML."),
    "period": (str, None, "morning, evening or off-peak, for built-in and synthetic demand. By default both peaks."),
    "country": (str, None, "ISO 3166-1 alpha-2 code, for rules and speed limits. By default from the coordinates."),
    "date": (
        str,
        None,
        "When time-dependent restrictions are evaluated: 2027-03-10, 2027-03-10T08:00 or 2027-03-10T07:00/09:00. "
        "By default 07:00 to 19:00 on the next regular Wednesday.",
    ),
    "od_filter": (list[str], None, "COLUMN=VALUE: read only these rows of the matrix. May be repeated."),
    "gtfs": (Path, None, "A GTFS feed (zip) with the bus lines, their stops and their timetable."),
}


def _add_option_group(group_name: str, options: OptionGroup, command: Command) -> Command:
    """Add `options` to `command`. Its parameter `group_name` receives a dict of the values that are not None."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: value for name in options if (value := arguments.pop(name)) is not None}
        command(**{group_name: values}, **arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(name, keyword, default=default, annotation=Annotated[kind | None, typer.Option(help=text)])
        for name, (kind, default, text) in options.items()
    ] + [
        parameter.replace(kind=keyword)
        for name, parameter in inspect.signature(command).parameters.items()
        if name != group_name
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


add_scenario_options = functools.partial(_add_option_group, "source", _SCENARIO_OPTIONS)
add_search_options = functools.partial(
    _add_option_group,
    "search",
    {name: (field.annotation, field.default, field.description) for name, field in SearchOptions.model_fields.items()},
)


def generate_output_path(title: str, suffix: str = "") -> Path:
    """Return a unique path in runs/, from `title`, the current time and a random token."""
    stem = f"{'-'.join(re.findall(r'[a-z0-9]+', title.lower()))[:40] or 'city'}-{time.strftime('%Y%m%d-%H%M%S')}"
    return Path("runs") / f"{stem}-{secrets.token_hex(2)}{suffix}"
