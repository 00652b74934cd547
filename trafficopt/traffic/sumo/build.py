"""Builds mesoscopic SUMO networks: the base network once, and then only the junctions that a plan changes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from trafficopt.core.errors import RunError
from trafficopt.edits import Edit
from trafficopt.network.model import Network
from trafficopt.network.signals import Program
from trafficopt.network.state import NetworkState, cache_by_state
from trafficopt.sumo_tools.program_cache import run_cached_program
from trafficopt.sumo_tools.programs import write_files
from trafficopt.traffic.capacity import GIVE_WAY_S, HEADWAY_CLASS_COUNT, HEADWAY_S, compute_headway_s
from trafficopt.traffic.routing.control import JunctionControl, JunctionModel
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.sumo.control_patch import list_new_signal_ids, require_main_road_priority
from trafficopt.traffic.sumo.inputs import RouteEncoding, build_route_encoding
from trafficopt.traffic.sumo.netfile import NetFile, parse_net_file
from trafficopt.traffic.sumo.patch import describe_patch, list_rebuilt_junctions
from trafficopt.traffic.sumo.plain import NETCONVERT_OPTIONS, PlainXml, describe_junctions, format_signal_logic
from trafficopt.traffic.sumo.signal_programs import edit_logic_fragments
from trafficopt.traffic.sumo.signal_safety import SafetyWarnings, list_safety_warnings, require_no_new_warning

_MESO_OPTIONS: dict[str, object] = {
    "mesosim": True,
    "meso-ltm": True,
    "meso-edgelength": 500,
    "meso-tauff": HEADWAY_S,
}
# An imported network's signals act through their mean delay and green ratio.
_IMPORTED_NETWORK_OPTIONS = _MESO_OPTIONS | {
    "meso-tls-penalty": 1,
    "meso-tls-flow-penalty": 1,
    "meso-minor-penalty": GIVE_WAY_S,
}
_WITHOUT_BUSES_OPTIONS = {"meso-ignore-lanes-by-vclass": "pedestrian,bicycle,bus,taxi"}
# With one queue per edge, a stopping bus would block every lane, and a bus lane would be capacity for cars.
_WITH_BUSES_OPTIONS = {"meso-lane-queue": True}
# A user's SUMO network has short edges at its signals, which those penalties would throttle. It also has real timings
# and right of way, so SUMO simulates its junction control.
_USER_NETWORK_OPTIONS = _MESO_OPTIONS | {"no-internal-links": True, "meso-junction-control": True}
# SUMO reads an edge type's headway only from an additional file. It silently ignores one in the network file.
_HEADWAY_TYPES = "\n".join(
    f'<type id="headway{headway_class}"><meso tauff="{compute_headway_s(headway_class)}"/></type>'
    for headway_class in range(1, HEADWAY_CLASS_COUNT)
)


class MesoBuilder:
    """Builds the mesoscopic network of any network state by patching `base_net_file`."""

    def __init__(
        self, junction_model: JunctionModel, base_net_file: NetFile, *, changes_bus_lanes: bool = False
    ) -> None:
        self.junction_model, self.network, self.base_net_file = junction_model, junction_model.network, base_net_file
        has_buses = bool(self.network.features.bus_services)
        self.options = _IMPORTED_NETWORK_OPTIONS | (_WITH_BUSES_OPTIONS if has_buses else _WITHOUT_BUSES_OPTIONS)
        self.additional = _HEADWAY_TYPES
        if source := self.network.sumo:
            # Without lane queues, reserved lanes count as capacity for cars.
            self.options = _USER_NETWORK_OPTIONS | {
                "meso-lane-queue": source.has_reserved_lanes or has_buses or changes_bus_lanes
            }
            self.additional = source.additional
        self.patch_network = cache_by_state(self._build_patched_network)
        self._route_encoding = build_route_encoding(
            self.network.edge_ids[edge] for edge in junction_model.graph.head.tolist()
        )

    def get_route_encoding(self, network_state: NetworkState) -> RouteEncoding:
        """Return the route encoding, which is the same for every `network_state`."""
        return self._route_encoding

    def build_network_xml(self, assignment: Assignment) -> str:
        """Return the .net.xml for the network state and the junction control of `assignment`."""
        return self.build_controlled_network(assignment.network_state, assignment.control)

    def build_controlled_network(
        self, network_state: NetworkState, control: JunctionControl, type_overrides: Mapping[str, str] | None = None
    ) -> str:
        """Return the .net.xml. On an imported network, `type_overrides` replaces the types of edges, by edge id.

        Raises `RunError` if `network_state` makes a signal of a user's SUMO network unsafe.
        """
        network, net_file = self.network, self.patch_network(network_state)
        if network.sumo:
            if "bus_lanes" in network_state.overrides and not self.options["meso-lane-queue"]:
                raise RunError("The plan adds a bus lane, but the mesoscopic model was built without lane queues.")
            logics = edit_logic_fragments(network.sumo.meso_programs, network_state)
            return net_file.replace_signals(net_file.signals | logics).to_xml()
        edge_types = {
            network.edge_ids[edge]: f"headway{control.headway_classes[edge]}"
            for edge in np.flatnonzero(control.headway_classes).tolist()
        }
        logics = format_signal_logics(self.junction_model, network_state, control.programs)
        return net_file.replace_signals(logics).assign_edge_types({**edge_types, **(type_overrides or {})}).to_xml()

    def rebuild_junctions(self, junctions: Sequence[int]) -> bytes:
        """Return a user's SUMO network in its initial state, but with `junctions` as netconvert recomputes them."""
        assert self.network.sumo
        net_file = self.patch_network(self.network.initial_state)
        initial_xml = net_file.to_xml().encode() if self.network.given_delta else self.network.sumo.xml
        if not junctions:
            return initial_xml
        junction_ids = [self.network.junctions[junction].id for junction in junctions]
        network_xml = net_file.replace_elements(self._converted_initial_state, junction_ids, []).to_xml()
        is_unchanged = network_xml.split() == net_file.to_xml().split()
        return initial_xml if is_unchanged else network_xml.encode()

    def write_patches(self, network_state: NetworkState, output_directory: Path) -> None:
        """For a user's SUMO network, write the plan as plain XML and patch.netccfg, which patches before.net.xml.

        With given edits, the patch includes them, and applies to today.net.xml.
        """
        if self.network.sumo and network_state.changes.junctions:
            patch = describe_patch(self.network.sumo, network_state)
            logics = edit_logic_fragments(self.base_net_file.signals, network_state)
            patch.signals += [xml for key, xml in logics.items() if xml != self.base_net_file.signals[key]]
            if self.network.given_delta:
                write_files(output_directory, {"today.net.xml": self.network.sumo.xml})
            source_file = "today.net.xml" if self.network.given_delta else "before.net.xml"
            write_files(output_directory, _build_netconvert_files(self.network, patch, source_file))

    def _build_patched_network(self, network_state: NetworkState) -> NetFile:
        """Return the base network with the edges and junctions of `network_state`.

        A user's SUMO network also gets the edited programs of its network file. An imported one keeps its programs.
        """
        network, source, junctions = self.network, self.network.sumo, network_state.changes.junctions
        if not junctions:
            return self.base_net_file
        if not source:
            converted = run_netconvert(network, describe_junctions(self.junction_model, network_state, junctions))
            return self._replace_junctions(converted, network_state, junctions)
        net_file, logics = self.base_net_file, edit_logic_fragments(self.base_net_file.signals, network_state)
        if not (junctions := list_rebuilt_junctions(network_state)):
            return net_file.replace_signals(logics)
        converted = run_netconvert(network, describe_patch(source, network_state))
        require_main_road_priority(converted, network_state)
        logics |= {signal_id: converted.signals[signal_id] for signal_id in list_new_signal_ids(network_state)}
        net_file = self._replace_junctions(converted, network_state, junctions).replace_signals(logics)
        if network_state.has_signal[junctions].any():
            require_no_new_warning(self._base_warnings, list_safety_warnings(source, net_file))
        return net_file

    def _replace_junctions(self, converted: NetFile, network_state: NetworkState, junctions: Sequence[int]) -> NetFile:
        return self.base_net_file.replace_elements(
            converted,
            junction_ids=[self.network.junctions[junction].id for junction in junctions],
            edge_ids=[self.network.edge_ids[edge ^ side] for edge in network_state.changes.edges for side in (0, 1)],
        )

    @cached_property
    def _base_warnings(self) -> SafetyWarnings:
        assert self.network.sumo
        return list_safety_warnings(self.network.sumo, self.base_net_file)

    @cached_property
    def _converted_initial_state(self) -> NetFile:
        network = self.network
        assert network.sumo
        return run_netconvert(
            network, describe_patch(network.sumo, network.initial_state) if network.given_delta else PlainXml()
        )


def create_meso_builder(junction_model: JunctionModel, edits: Iterable[Edit | type[Edit]] = ()) -> MesoBuilder:
    """Build the base network. The builder serves every period, because each run has its own signal programs.

    `edits` are the edits or kinds that it will simulate. If one changes bus lanes, every run gets lane queues.
    """
    network = junction_model.network
    if network.sumo:
        changes_bus_lanes = "bus_lanes" in network.given_delta or any(edit.changes_bus_lanes for edit in edits)
        return MesoBuilder(junction_model, parse_net_file(network.sumo.xml), changes_bus_lanes=changes_bus_lanes)
    plain = describe_junctions(junction_model, network.base_state, range(len(network.junctions)))
    return MesoBuilder(junction_model, run_netconvert(network, plain))


def format_signal_logics(
    junction_model: JunctionModel,
    network_state: NetworkState,
    programs: Mapping[int, Program],
    *,
    actuated: bool = False,
) -> dict[str, str]:
    """Return the tlLogic element of each of `programs` by signal id. `programs` is keyed by junction index."""
    network = junction_model.network
    return {
        network.junctions[junction].id: format_signal_logic(
            network_state,
            junction,
            junction_model.get_movements(network_state, junction).turns,
            program,
            actuated=actuated,
        )
        for junction, program in programs.items()
    }


def run_netconvert(network: Network, plain: PlainXml) -> NetFile:
    """Return the network that `plain` describes. For a user's SUMO network, `plain` is a patch to it."""
    base_file = {"before.net.xml": network.sumo.xml} if network.sumo else {}
    arguments = "-c", "patch.netccfg", "--no-warnings", "--xml-validation=never"
    files = base_file | _build_netconvert_files(network, plain)
    return parse_net_file(run_cached_program("netconvert", *arguments, output_name="patched.net.xml", files=files))


def _build_netconvert_files(network: Network, plain: PlainXml, source_file: str = "before.net.xml") -> dict[str, bytes]:
    # With shapes inferred from a map, cars that stop inside junctions gridlock whole blocks, so there are no interiors.
    imported_options = {"no-internal-links": True, "output.street-names": True, "lefthand": network.drives_on_left}
    options = {"sumo-net-file": source_file} if network.sumo else imported_options
    return plain.build_files("patch", {**options, **NETCONVERT_OPTIONS, "output-file": "patched.net.xml"})
