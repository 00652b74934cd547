"""Selects the elements of a model's additional files that the mesoscopic screening runs need."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lxml import etree

from trafficopt.core.messages import Message
from trafficopt.network.sumo.configuration import VEHICLE_TAGS, Configuration

_SCREENED_TAGS = {
    *("tlLogic", "WAUT", "wautJunction", "variableSpeedSign"),
    *("busStop", "trainStop", "containerStop", "parkingArea", "chargingStation"),
}
_DETECTOR_TAGS = {"inductionLoop", "e1Detector", "laneAreaDetector", "e2Detector"}
_MICRO_ONLY_TAGS = {"rerouter", "calibrator", "vaporizer"}
_LANE_ID = re.compile(r"[^:]+_\d+")
_DETECTOR_REFERENCE = re.compile(r"\b[a-z]:([^\s()]+)")


@dataclass(frozen=True)
class Additions:
    """The elements for mesoscopic runs, the ids of the edges and lanes that any element references, and notes."""

    elements: tuple[etree._Element, ...]
    network_programs: dict[str, str]  # by signal id, the XML that replaces the programs of the network file
    referenced_ids: frozenset[str]
    notes: tuple[str, ...]


def select_additions(configuration: Configuration, network_root: etree._Element) -> Additions:
    """Return the additions of `configuration`, whose network file has the root element `network_root`."""
    roots = configuration.parse_inputs()["additional-files"]
    elements = [element for root in roots for element in root.iterchildren(etree.Element)]
    screened_elements = [element for element in elements if element.tag in _SCREENED_TAGS]
    detector_ids = {element.get("id") for element in elements if element.tag in _DETECTOR_TAGS}
    network_logics = [copy.deepcopy(logic) for logic in network_root.iterfind("tlLogic")]
    logics = [*network_logics, *(element for element in screened_elements if element.tag == "tlLogic")]
    notes = list(dict.fromkeys(note for logic in logics for note in _adapt_to_meso(logic, detector_ids)))
    if skipped_tags := sorted(_MICRO_ONLY_TAGS & {element.tag for element in elements}):
        notes.append(
            Message(
                "The model's {tags} elements act in the microscopic runs, not in the screening.",
                tags=", ".join(skipped_tags),
            )
        )
    network_programs = defaultdict[str, str](str)
    for logic in network_logics:
        network_programs[logic.get("id")] += format_element(logic)
    referenced_ids = {
        referenced_id
        for element in elements
        if element.tag not in (*VEHICLE_TAGS, "route", "routeDistribution")
        for descendant in element.iter(etree.Element)
        for key in ("lane", "lanes", "edge", "edges", *["id"] * descendant.tag.endswith("Reroute"))
        for referenced_id in descendant.get(key, "").split()
    }
    return Additions(tuple(screened_elements), dict(network_programs), frozenset(referenced_ids), tuple(notes))


def format_element(element: etree._Element) -> str:
    """Return the XML of `element` without the unused namespace declarations of its document."""
    etree.cleanup_namespaces(element := copy.deepcopy(element))
    return etree.tostring(element, encoding="unicode")


def _adapt_to_meso(logic: etree._Element, detector_ids: set[str]) -> Iterator[str]:
    """Replace, in place, the features of a tlLogic that mesoscopic SUMO lacks. Yields a note for each replacement."""
    if logic.get("type") == "delay_based":  # it would run with fixed phase durations
        logic.set("type", "actuated")
        yield Message("The mesoscopic screening runs delay_based signal programs as actuated ones.")
    for parameter in logic.findall("param"):
        if parameter.get("value") in detector_ids and _LANE_ID.fullmatch(parameter.get("key", "")):
            logic.remove(parameter)
            yield Message("The mesoscopic screening uses default detectors in place of a signal program's own.")
    expressions = logic.xpath("condition/@* | assignment/@* | function//@* | phase/@earlyTarget | phase/@finalTarget")
    if not detector_ids.isdisjoint(_DETECTOR_REFERENCE.findall(" ".join(expressions))):
        logic.set("type", "static")
        etree.strip_elements(logic, "condition", "assignment", "function")
        etree.strip_attributes(logic, "earlyTarget", "finalTarget")
        yield Message(
            "The mesoscopic screening runs signal programs whose conditions read custom detectors as static ones."
        )
