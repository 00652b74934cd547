"""Classifies the options of a .sumocfg, using the option list that sumo itself prints."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from trafficopt.core.errors import InputError
from trafficopt.sumo_tools.program_cache import run_cached_program

# The options that name XML input files, and the suffix of the copies that a run gets.
INPUT_SUFFIXES = {
    "net-file": "net",
    "route-files": "rou",
    "additional-files": "add",
    "weight-files": "weights",
    "load-state": "state",
}
# Input files that affect the simulation but cannot be copied as XML.
UNSUPPORTED_INPUTS = ("phemlight-path", "device.fcd-replay.files")
# These control outputs, logging and remote access, not the traffic.
_DROPPED_SECTIONS = {
    *("configuration", "output", "report", "traci_server", "gui_only", "ssm_device", "fcd_device"),
    *("tripinfo_device", "vehroutes_device", "fcd_replay_device"),
}
_DROPPED_PREFIXES = ("device.emissions.", "emissions.")


class _Option(NamedTuple):
    name: str
    affects_traffic: bool


def parse_options(root: etree._Element, path: Path) -> dict[str, str]:
    """Return the options of the configuration `root` under their full names.

    Raises `InputError`, which names `path`, for an option that sumo does not have.
    """
    options = {}
    for element in root.iter(etree.Element):
        if value := (element.get("value") or element.get("v") or element.text or "").strip():
            if element.tag not in _load_schema():
                raise InputError(
                    f"{path}, line {element.sourceline}: sumo has no option {element.tag!r:.80}. "
                    "Correct or remove it, or specify a configuration for sumo."
                )
            options[_load_schema()[element.tag].name] = value
    return options


def select_traffic_options(options: Mapping[str, str]) -> dict[str, str]:
    """Return the `options` that affect the traffic. None of them names a file, a directory or a port."""
    return {name: value for name, value in options.items() if _load_schema()[name].affects_traffic}


@cache
def _load_schema() -> dict[str, _Option]:
    """Return every option by its name and by each synonym."""
    template = run_cached_program("sumo", "--save-template", "options.xml", output_name="options.xml")
    elements = etree.fromstring(template).xpath("/*/*/*")
    schema: dict[str, _Option] = {}
    for element in elements:
        name = element.tag
        is_dropped = (
            element.getparent().tag in _DROPPED_SECTIONS
            or element.get("type") == "FILE"
            or name.endswith((".file", ".output"))
            or name.startswith(_DROPPED_PREFIXES)
            or name == "random"  # it overrides the seed that pairs two runs
        )
        schema |= dict.fromkeys([name, *element.get("synonymes", "").split()], _Option(name, not is_dropped))
    return schema
