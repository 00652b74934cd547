"""Describes junctions of the street model, and their edges, in SUMO's plain XML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from xml.sax.saxutils import quoteattr

from trafficopt.network.arrays import Floats
from trafficopt.network.model import Junction, Network
from trafficopt.network.roundabouts import compute_new_ring_radius_m
from trafficopt.network.signals import MIN_GREEN_S, Program
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import Movement, compute_priority, connect_movements
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.sumo.inputs import format_configuration

NETCONVERT_OPTIONS = {"offset.disable-normalization": True, "no-turnarounds": True, "roundabouts.guess": False}
_ACTUATED_GREEN_FACTORS = (0.6, 1.4)  # the minimum and maximum green, relative to the fixed-time green


@dataclass
class PlainXml:
    """The elements of netconvert's input files."""

    nodes: list[str] = field(default_factory=list)
    edges: list[str] = field(default_factory=list)
    roundabouts: list[str] = field(default_factory=list)
    connections: list[str] = field(default_factory=list)
    signals: list[str] = field(default_factory=list)

    def build_files(self, name: str, options: Mapping[str, object]) -> dict[str, bytes]:
        """Return the non-empty input files, and `name`.netccfg with these inputs and `options`, by file name."""
        files, input_options = {}, {}
        for option, suffix, root_tag, elements in (
            ("node-files", "nod", "nodes", self.nodes),
            ("edge-files", "edg", "edges", self.edges + self.roundabouts),
            ("connection-files", "con", "connections", self.connections),
            ("tllogic-files", "tll", "tlLogics", self.signals),
        ):
            if elements:
                input_options[option] = file_name = f"{name}.{suffix}.xml"
                files[file_name] = "\n".join([f"<{root_tag}>", *elements, f"</{root_tag}>\n"]).encode()
        return files | {f"{name}.netccfg": format_configuration({**input_options, **options})}

    def add_junction(
        self,
        network_state: NetworkState,
        junction: int,
        movements: Sequence[Movement],
        program: Program | None,
        node_type: str = "priority",
        *,
        has_bay_edges: bool = False,
        attributes_by_movement: Mapping[int, str] | None = None,
    ) -> None:
        """Add the node, lane connections and signal of `junction`. `node_type` applies if it has no `program`.

        With `has_bay_edges`, the connections of an approach with a turn bay start at the edge `format_bay_id`.
        `attributes_by_movement` has further XML attributes of the connections, by index into `movements`.
        """
        network, connected_entries = network_state.network, {movement.entry for movement in movements}
        self.nodes.append(format_node(network.junctions[junction], "traffic_light" if program else node_type))
        links = [
            attributes + (attributes_by_movement or {}).get(index, "")
            for index, attributes, _ in _list_lane_connections(network_state, movements, has_bay_edges=has_bay_edges)
        ]
        self.connections += [f"<connection {link}/>" for link in links]
        self.connections += [
            f'<connection from="{network.edge_ids[exit ^ 1]}"/>'
            for exit in network.leaving[junction]
            if network_state.lanes[exit ^ 1] and exit ^ 1 not in connected_entries
        ]
        if program:
            self.signals.append(format_signal_logic(network_state, junction, movements, program))
            self.signals += [
                f'<connection {link} tl="{network.junctions[junction].id}" linkIndex="{link_index}"/>'
                for link_index, link in enumerate(links)
            ]


def describe_junctions(
    junction_model: JunctionModel, network_state: NetworkState, junctions: Sequence[int]
) -> PlainXml:
    """Describe `junctions` with explicit connections and signals. netconvert infers only shapes and right of way."""
    network, programs = network_state.network, junction_model.build_zero_flow_programs(network_state, junctions)
    plain, selected = PlainXml(nodes=format_location(network)), set(junctions)
    exits = (exit for junction in selected for exit in network.leaving[junction])
    edges = sorted({edge for exit in exits for edge in (exit, exit ^ 1) if network_state.lanes[edge]})
    for edge in edges:
        node_ids = [network.junctions[end[edge]].id for end in (network.source, network.target)]
        plain.edges.append(format_edge(network_state, edge, node_ids, network.length_m.item(edge)))
    for junction in sorted({*network.source[edges].tolist(), *network.target[edges].tolist()}):
        if junction in selected:
            movements = connect_movements(network_state, junction)
            # Mesoscopic SUMO simulates no stop here, but gives every link of an all-way stop the minor-link penalty.
            node_type = "allway_stop" if compute_new_ring_radius_m(network_state, junction) else "priority"
            plain.add_junction(network_state, junction, movements, programs.get(junction), node_type)
        else:
            plain.nodes.append(format_node(network.junctions[junction]))
    return plain


def format_location(network: Network) -> list[str]:
    """Return the location element in a list, which is empty if `network` has no coordinate system."""
    if not network.coordinate_system:
        return []
    (x, y), projection = network.coordinate_system.offset, quoteattr(network.coordinate_system.projection)
    return [f'<location netOffset="{x},{y}" convBoundary="0,0,0,0" origBoundary="0,0,0,0" projParameter={projection}/>']


def format_node(junction: Junction, node_type: str = "priority") -> str:
    """Return the node element of `junction`."""
    return f'<node id="{junction.id}" x="{junction.x}" y="{junction.y}" type="{node_type}" rightOfWay="edgePriority"/>'


def format_shape(network: Network, edge: int) -> str:
    """Return the value of the shape attribute of `edge`."""
    return _format_points(network.get_shape(edge))


def format_bay_id(network: Network, edge: int) -> str:
    """Return the id of the microscopic edge for the last part of `edge`, which has a turn bay."""
    return f"{network.edge_ids[edge]}.bay"


def format_edge(
    network_state: NetworkState,
    edge: int,
    node_ids: Sequence[str],
    length_m: float,
    shape: Floats | None = None,
    *,
    is_bay_edge: bool = False,
) -> str:
    """Return the edge element of `edge`, from `node_ids[0]` to `node_ids[1]`, with its own shape by default.

    With `is_bay_edge`, it has the id `format_bay_id` and one more lane.
    """
    network, segment = network_state.network, network_state.network.segments[edge >> 1]
    street, bus_lane_count = segment.street, network_state.bus_lanes.item(edge)
    name_attribute = f"name={quoteattr(street.name)} " if street.name else ""
    way_ids = " ".join(str(way_id) for way_id, _ in segment.ways)
    edge_id = format_bay_id(network, edge) if is_bay_edge else network.edge_ids[edge]
    lane_count = network_state.lanes[edge] + bus_lane_count + is_bay_edge
    points = _format_points(network.get_shape(edge) if shape is None else shape)
    return (
        f'<edge id="{edge_id}" from="{node_ids[0]}" to="{node_ids[1]}" {name_attribute}'
        f'priority="{compute_priority(network_state, edge)}" numLanes="{lane_count}" '
        f'speed="{network_state.speed_mps[edge]:.2f}" length="{length_m}" shape="{points}" '
        f'spreadType="{"right" if network_state.lanes[edge ^ 1] else "center"}">'
        + "".join(f'<lane index="{lane}" allow="bus taxi"/>' for lane in range(bus_lane_count))
        + f'<param key="origId" value="{way_ids}"/></edge>'
    )


def format_signal_logic(
    network_state: NetworkState,
    junction: int,
    movements: Sequence[Movement],
    program: Program,
    *,
    actuated: bool = False,
) -> str:
    """Return the tlLogic element of `program`. An `actuated` green is shortened or extended to clear its queue."""
    connections, phases = _list_lane_connections(network_state, movements), ""
    for phase in program:
        min_s, max_s = (round(factor * phase.duration_s) for factor in _ACTUATED_GREEN_FACTORS)
        limits = f'minDur="{min_s}" maxDur="{max_s}" ' if actuated and phase.duration_s >= MIN_GREEN_S else ""
        link_states = "".join(
            phase.state[index].lower() if yields else phase.state[index] for index, _, yields in connections
        )
        phases += f'<phase duration="{phase.duration_s}" {limits}state="{link_states}"/>'
    signal_id, logic_type = network_state.network.junctions[junction].id, "actuated" if actuated else "static"
    return f'<tlLogic id="{signal_id}" type="{logic_type}" programID="0" offset="0">{phases}</tlLogic>\n'


def _format_points(points: Floats) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points.tolist())


def _list_lane_connections(
    network_state: NetworkState, movements: Sequence[Movement], *, has_bay_edges: bool = False
) -> list[tuple[int, str, bool]]:
    """Return each connection's movement index, its attributes, and whether it merges a bus lane into a car lane.

    Bus lanes are at the kerb, with the lowest indices. One serves only the movements of the car lane beside it. The
    number and order of the connections, and so a signal's link indices, do not depend on `has_bay_edges`.
    """
    network = network_state.network
    connections, bays = [], {movement.entry: movement.bay for movement in movements if movement.bay and has_bay_edges}
    for index, movement in enumerate(movements):
        from_offset, to_offset = network_state.bus_lanes[[movement.entry, movement.exit]].tolist()
        bay = bays.get(movement.entry)
        # A bay at the kerb shifts the other lanes. One at the centre line is beyond the lane that it branches off.
        bay_offset = bay is not None and bay.is_at_kerb != bool(movement.bay)
        car_pairs = [(lane + from_offset + bay_offset, to_lane + to_offset) for lane, to_lane in movement.lanes]
        bus_pairs = [(bus_lane, 0) for bus_lane in range(from_offset) if 0 in movement.entry_lanes]
        entry_id = format_bay_id(network, movement.entry) if bay else network.edge_ids[movement.entry]
        ends = f'from="{entry_id}" to="{network.edge_ids[movement.exit]}"'
        connections += [
            (index, f'{ends} fromLane="{from_lane}" toLane="{to_lane}"', from_lane < from_offset and not to_offset)
            for from_lane, to_lane in sorted(car_pairs + bus_pairs)
        ]
    return connections
