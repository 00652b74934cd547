"""Runs sumo to expand a configuration's flows, trips and distributions into vehicles with routes."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from lxml import etree

from trafficopt.core.errors import InputError, RunError
from trafficopt.demand.fleet import VehicleType
from trafficopt.demand.trips import MAX_TRIPS
from trafficopt.network.sumo.configuration import VEHICLE_TAGS, Configuration
from trafficopt.network.sumo.files import parse_time_s, read_xml
from trafficopt.sumo_tools.connection import SumoConnection, connect_sumo
from trafficopt.sumo_tools.programs import create_working_directory

_CONTAINER_TAG = re.compile(rb"<container(Flow)?\s")
_STEP_S = 300
_MAX_MICRO_VEHICLE_STEPS = 300_000
_MAX_IDLE_S = 86_400  # without a departure or an arrival; an idle taxi would otherwise prevent the run from ending
# These remove vehicles after loading, or could prevent a vehicle from arriving.
_IGNORED_OPTIONS = ("max-depart-delay", "max-num-teleports", "time-to-teleport", "time-to-teleport.remove")
_OUTPUT_OPTIONS = (
    "--vehroute-output=vehicles.xml",
    "--vehroute-output.intended-depart",
    "--vehroute-output.last-route",
    "--vehroute-output.write-unfinished",
    "--vehroute-output.speedfactor=false",
    "--precision=3",
)
# For these the output has the value of one run, where the definition may have a rule such as "max" or "random".
_INSERTION_ATTRIBUTES = ("departLane", "departPos", "departPosLat", "departSpeed")


@dataclass(frozen=True, eq=False)
class ExpandedDemand:
    """What sumo loads from a configuration, on the configuration's own seed."""

    vehicles: list[etree._Element]  # in order of departure, each with a <route> of the edges that it drives
    types: Mapping[str, VehicleType]  # by id, with sumo's defaults resolved
    type_definitions: bytes
    dependents: list[etree._Element]  # persons, containers, and vehicles whose departure they trigger


class DefinitionIndex:
    """Finds the <vehicle>, <trip> or <flow> from which sumo generated a vehicle."""

    def __init__(self, roots: Iterable[etree._Element], options: Mapping[str, str]) -> None:
        self.definitions = {
            element.get("id"): element for root in roots for element in root.iter(*VEHICLE_TAGS) if element.get("id")
        }
        self._suffix = re.compile(rf"(\.|{re.escape(options.get('scale-suffix', '.'))})\d+$")

    def find_definition(self, vehicle_id: str) -> etree._Element | None:
        """Return the definition of `vehicle_id`, which may have the suffix of a flow or of a scaled copy."""
        while vehicle_id not in self.definitions and (suffix := self._suffix.search(vehicle_id)):
            vehicle_id = vehicle_id[: suffix.start()]
        return self.definitions.get(vehicle_id)


def expand_demand(configuration: Configuration, network_xml: bytes) -> ExpandedDemand:
    """Simulate `configuration` on `network_xml`, and return the vehicles that depart by its `end`.

    Raises `RunError` if sumo rejects the configuration, and `InputError` for more than `MAX_TRIPS` vehicles.
    """
    inputs = configuration.parse_inputs()
    roots = [root for option in inputs for root in inputs[option]]
    for root in roots:
        etree.strip_elements(root, "calibrator", "vaporizer")  # they respond to traffic, and are not demand
    options = {name: value for name, value in configuration.options.items() if name not in _IGNORED_OPTIONS}
    configuration, end_s = replace(configuration.replace_inputs(inputs), options=options), get_end_s(configuration)
    definition_index, output = DefinitionIndex(roots, options), None
    with suppress(RunError):  # some models need a feature that only the microscopic simulation has
        output, types = _run_simulation(configuration, network_xml, end_s, is_meso=True)
    if output is None or _is_micro_preferred(definition_index, output, options):
        output, types = _run_simulation(configuration, network_xml, end_s, is_meso=False)
    for element in output.iterfind("*[@depart='begin']"):
        element.set("depart", f"{parse_time_s(options.get('begin', '0')):.3f}")
    elements = [element for element in output.xpath("person | container | vehicle") if get_depart_s(element) <= end_s]
    vehicles: list[etree._Element] = []
    dependents: list[etree._Element] = []
    for element in sorted(elements, key=lambda element: (get_depart_s(element), element.get("id"))):
        element.attrib.pop("arrival", None)
        if is_vehicle := element.tag == "vehicle":
            _normalize_vehicle(element, definition_index.find_definition(element.get("id")))
        (vehicles if is_vehicle and math.isfinite(get_depart_s(element)) else dependents).append(element)
    return ExpandedDemand(vehicles, types, _serialize_types(roots), dependents)


def get_depart_s(element: etree._Element) -> float:
    """Return the departure time of an expanded element, or minus infinity if its departure is triggered."""
    depart = element.get("depart")
    return float(depart) if depart[0].isdigit() else -math.inf


def get_edge_ids(vehicle: etree._Element) -> list[str]:
    """Return the edge ids of the <route> of an expanded vehicle."""
    return vehicle.find("route").get("edges").split()


def get_end_s(configuration: Configuration) -> float:
    """Return the simulation time at which `configuration` ends, or infinity if it sets none."""
    end_s = parse_time_s(configuration.options.get("end", "-1"))
    return end_s if end_s > 0 else math.inf


def slice_route(edge_ids: list[str], vehicle: etree._Element) -> list[str]:
    """Return the part of a route between the `departEdge` and the `arrivalEdge` of `vehicle`."""
    first, last = (vehicle.get(key, "") for key in ("departEdge", "arrivalEdge"))
    return edge_ids[int(first) if first.isdigit() else 0 : int(last) + 1 if last.isdigit() else None] or edge_ids


def _is_micro_preferred(
    definition_index: DefinitionIndex, meso_output: etree._Element, options: Mapping[str, str]
) -> bool:
    """Return whether sumo chooses routes by the traffic state, and a microscopic run takes only seconds."""
    if all(
        definition.xpath("@route | route | routeDistribution") for definition in definition_index.definitions.values()
    ):
        return False
    arrived_xpath = "vehicle[@arrival > 0 and @depart >= 0]"
    vehicle_s = meso_output.xpath(f"sum({arrived_xpath}/@arrival) - sum({arrived_xpath}/@depart)")
    return vehicle_s / parse_time_s(options.get("step-length", "1")) < _MAX_MICRO_VEHICLE_STEPS


def _run_simulation(
    configuration: Configuration, network_xml: bytes, end_s: float, *, is_meso: bool
) -> tuple[etree._Element, dict[str, VehicleType]]:
    with create_working_directory(configuration.build_files("model", network_xml)) as directory:
        with connect_sumo(["-c", "model.sumocfg", *_OUTPUT_OPTIONS, *["--mesosim"] * is_meso], directory) as sumo:
            has_containers = any(_CONTAINER_TAG.search(xml) for files in configuration.inputs.values() for xml in files)
            _run_to_completion(sumo, end_s, waits_for_containers=has_containers)
            api = sumo.vehicletype
            types = {
                type_id: VehicleType(
                    id=type_id,
                    group="given",
                    share=0.0,
                    emission_class=api.getEmissionClass(type_id),
                    length_m=api.getLength(type_id),
                    gap_m=api.getMinGap(type_id),
                    sumo_class=api.getVehicleClass(type_id),
                )
                for type_id in api.getIDList()
            }
        return read_xml(directory / "vehicles.xml"), types


def _run_to_completion(sumo: SumoConnection, end_s: float, *, waits_for_containers: bool) -> None:
    """Continue past `end_s` without new demand, because the output omits pending vehicles, stops and containers."""
    simulation = sumo.simulation
    time_s = last_event_s = simulation.getTime()
    departed_count = 0
    while time_s - last_event_s < _MAX_IDLE_S:
        sumo.advance_to(min(time_s + _STEP_S, end_s) if time_s < end_s else time_s + _STEP_S)
        if (time_s := simulation.getTime()) >= end_s:
            simulation.setScale(0)
        departed_count += simulation.getDepartedNumber()
        waiting_count = int(simulation.getParameter("", "stats.vehicles.waiting"))
        if departed_count + waiting_count > MAX_TRIPS:
            raise InputError(f"The model has more than {MAX_TRIPS:,} vehicles, the limit for one period.")
        if simulation.getDepartedNumber() or simulation.getArrivedNumber():
            last_event_s = time_s
        is_drained = time_s >= end_s and not waiting_count and not sumo.vehicle.getIDCount()
        if (is_drained and not waits_for_containers) or not simulation.getMinExpectedNumber():
            break


def _normalize_vehicle(vehicle: etree._Element, definition: etree._Element | None) -> None:
    """Turn an output element into an input element that depends on no zone or route index."""
    route, edge_ids = vehicle.find("route"), slice_route(get_edge_ids(vehicle), vehicle)
    route.attrib.clear()
    route.set("edges", " ".join(edge_ids))
    for key in ("departEdge", "arrivalEdge", "via", "fromTaz", "toTaz", *_INSERTION_ATTRIBUTES):
        vehicle.attrib.pop(key, None)
    if definition is not None:
        vehicle.attrib.update({key: definition.get(key) for key in _INSERTION_ATTRIBUTES if definition.get(key)})
    if "type" in vehicle.attrib:
        vehicle.set("type", vehicle.get("type").partition("@")[0])  # a device may give a vehicle its own copy


def _serialize_types(roots: Iterable[etree._Element]) -> bytes:
    """Return the type definitions for use with expanded vehicles, which are already scaled."""
    elements = [element for root in roots for element in root.iterchildren("vType", "vTypeDistribution")]
    for element in elements:
        etree.strip_attributes(element, "scale")
    return b"".join(etree.tostring(element, with_tail=False) + b"\n" for element in elements)
