"""Finds the signal programs that are active when a model's simulation begins."""

from collections.abc import Sequence

from lxml import etree

from trafficopt.core.errors import InputError, RunError
from trafficopt.network.sumo.configuration import Configuration
from trafficopt.sumo_tools.connection import connect_sumo
from trafficopt.sumo_tools.programs import create_working_directory


def find_active_programs(
    logics: Sequence[etree._Element], configuration: Configuration, network_xml: bytes
) -> dict[str, etree._Element]:
    """Return the active tlLogic by signal id. `logics` are in load order. Raises `InputError` if sumo fails."""
    last_loaded = {logic.attrib["id"]: logic for logic in logics}  # active unless a WAUT selects another
    if not any(b"<wautJunction" in xml for xml in configuration.inputs["additional-files"]):
        return last_loaded
    with create_working_directory(configuration.build_files("run", network_xml)) as directory:
        try:
            with connect_sumo(["-c", "run.sumocfg"], directory) as sumo:
                sumo.advance_to(sumo.simulation.getTime() + 1)
                signals = sumo.trafficlight
                active_ids = {(signal_id, signals.getProgram(signal_id)) for signal_id in signals.getIDList()}
        except RunError as error:
            raise InputError(f"The model's signal programs cannot be loaded. {error}") from None
    return last_loaded | {
        logic.get("id"): logic for logic in logics if (logic.get("id"), logic.get("programID")) in active_ids
    }
