"""Describes a network state as plain-XML patches to a user's SUMO network.

The result must run with the user's other files. So a lane that they reference is closed, not removed, and a new
movement shares the link index of an existing one that is safe for it, which keeps every signal program valid.
"""

from collections.abc import Container, Mapping

from lxml import etree

from trafficopt.core.errors import RunError
from trafficopt.network.closures import ACCESS_CLASSES, Closure
from trafficopt.network.conflicts import find_crossings
from trafficopt.network.signals import find_source_link
from trafficopt.network.state import NetworkState
from trafficopt.network.sumo.additions import format_element
from trafficopt.network.sumo.net import allows_vehicle_class
from trafficopt.network.sumo.source import SumoSource
from trafficopt.network.turns import Movement, connect_movements
from trafficopt.traffic.sumo.control_patch import describe_control_patch
from trafficopt.traffic.sumo.plain import PlainXml, format_shape
from trafficopt.traffic.sumo.signal_programs import PROGRAM_ARRAYS
from trafficopt.traffic.sumo.signal_safety import find_safe_index

type _Link = tuple[str, str, int, int]  # a connection's from, to, fromLane and toLane
type _SignalLink = tuple[str, int]  # signal id and link index

_PATCHED_ARRAYS = {
    *("lanes", "closure", "speed_mps", "is_banned", "turn_lanes", "bay_length_m", "right_of_way", "has_signal"),
    "bus_lanes",
    *PROGRAM_ARRAYS,
}
_BUS_LANE_CLASSES = "bus coach taxi emergency"
_PRESERVED_ATTRIBUTES = (
    *("allow", "disallow", "pass", "keepClear", "contPos", "visibility", "speed", "acceleration"),
    *("changeLeft", "changeRight", "indirect", "uncontrolled"),
)


def list_rebuilt_junctions(network_state: NetworkState) -> list[int]:
    """Return the junctions that netconvert must rebuild: those at which more changes than a signal program."""
    return [
        junction
        for junction in network_state.changes.junctions
        if any(name not in PROGRAM_ARRAYS for name, _, _ in network_state.get_junction_key(junction))
    ]


def describe_patch(source: SumoSource, network_state: NetworkState) -> PlainXml:
    """Return the patch that turns the network `source` into `network_state`, apart from its edited signal programs.

    Raises `RunError` if a changed property cannot be patched, or if a movement has no safe green.
    """
    network, changes, root = network_state.network, network_state.changes, etree.fromstring(source.xml)
    if unsupported := sorted(changes.arrays - _PATCHED_ARRAYS):
        raise RunError(f"The plan changes {', '.join(unsupported)}, which cannot be patched into a SUMO network.")
    _reject_overridden_limits(source, network_state)
    edge_ids, edge_elements = network.edge_ids, {element.get("id"): element for element in root.iterfind("edge")}
    plain, removed_lanes = describe_control_patch(network_state, root), set[tuple[str, int]]()
    junctions = list_rebuilt_junctions(network_state)
    lane_counts = {edge_id: len(element.findall("lane")) for edge_id, element in edge_elements.items()}
    access_edges = {edge for edge in changes.edges if network_state.closure[edge] == Closure.THROUGH_TRAFFIC}
    for edge in changes.edges:
        if edge in access_edges and edge_ids[edge] in edge_elements:
            plain.edges.append(_format_access_patch(source, network_state, edge, edge_elements[edge_ids[edge]]))
            continue
        if not (network_state.lanes[edge] or edge_ids[edge] in edge_elements):
            continue
        element = (
            _build_edge_patch(source, network_state, edge)
            if edge_ids[edge] in edge_elements
            else _build_new_edge(source, network_state, edge, edge_elements[edge_ids[edge ^ 1]])
        )
        plain.edges.append(etree.tostring(element, encoding="unicode"))
        lane_counts[edge_ids[edge]] = int(element.get("numLanes", 0))
        removed_lanes |= {(edge_ids[edge], lane) for lane in _list_removed_lanes(source, network_state, edge)}
    old_links: dict[_Link, etree._Element] = {
        (element.get("from"), element.get("to"), int(element.get("fromLane")), int(element.get("toLane"))): element
        for element in root.xpath("connection[not(starts-with(@from, ':') or starts-with(@to, ':'))]")
    }
    exempt_classes = {
        (edge_ids[entry], edge_ids[exit]): classes
        for (entry, exit), classes in source.fixed_turns.items()
        if network_state.is_banned[network.get_movement(entry, exit)]
    } | {
        (edge_ids[entry], edge_ids[exit]): ACCESS_CLASSES - {"pedestrian"}
        for entry, exit in source.links
        if entry in access_edges or exit in access_edges
    }
    new_links = {
        link: signal_link
        for junction in junctions
        for link, signal_link in _connect_junction(source, network_state, junction, old_links, exempt_classes).items()
    }
    car_lanes = {(edge_ids[edge], lane) for edge, lanes in enumerate(source.car_lanes) for lane in lanes}
    opened_lanes = {
        (edge_ids[edge], lane)
        for edge in changes.edges
        for lane in _list_converted_lanes(source, network_state, edge)[1]
    }
    car_turns = {(edge_ids[entry], edge_ids[exit]) for entry, exit in source.links}
    old_links |= _relocate_links(
        {link: element for link, element in old_links.items() if link[:2] not in car_turns},
        removed_lanes,
        {edge_ids[edge]: lanes[-1] for edge in changes.edges if (lanes := get_car_lanes(source, network_state, edge))},
    )
    junction_ids = {network.junctions[junction].id for junction in junctions}
    signal_ids = {signal_link[0] for signal_link in new_links.values() if signal_link}
    controlled = {link: signal_link for link, signal_link in new_links.items() if signal_link and link not in old_links}
    for link, element in old_links.items():
        lanes_used, is_changed = {link[::2], link[1::2]}, edge_elements[link[0]].get("to") in junction_ids
        is_car_link = link[:2] in car_turns and lanes_used <= car_lanes
        exempt = exempt_classes.get(link[:2]) if is_car_link else None
        if lanes_used & removed_lanes or (is_changed and is_car_link and link not in new_links and not exempt):
            # netconvert drops the connections of a removed lane, but keeps those of a closed one.
            if link[2] < lane_counts[link[0]] and link[3] < lane_counts[link[1]]:
                plain.connections.append(_format_link("delete", link))
            continue
        if is_changed:
            preserved = {key: element.get(key) for key in _PRESERVED_ATTRIBUTES if element.get(key)}
            if exempt or (link in new_links and not allows_vehicle_class(element, "passenger")):
                preserved.pop("disallow", None)  # the turn is banned, or it was reserved and is now open
                preserved["allow"] = " ".join(sorted(exempt - {"ignoring"} | {"emergency"})) if exempt else "all"
            elif lanes_used & opened_lanes and link not in new_links:  # opening a bus lane opens no turn to cars
                preserved = {key: value for key, value in preserved.items() if key != "disallow"}
                preserved["allow"] = _BUS_LANE_CLASSES
            plain.connections.append(_format_link("connection", link, **preserved))
        if element.get("tl") in signal_ids:
            controlled[link] = element.get("tl"), int(element.get("linkIndex"))
    signal_entries = {edge_ids[edge] for edge in network.base_state.has_signal[network.target].nonzero()[0]}
    for link, signal_link in new_links.items():
        if link not in old_links:  # at a signal, netconvert would give a free-flowing turn an arbitrary link index
            attributes = {"uncontrolled": "1"} if not signal_link and link[0] in signal_entries else {}
            plain.connections.append(_format_link("connection", link, **attributes))
    plain.signals += [format_element(logic) for logic in root.iterfind("tlLogic") if logic.get("id") in signal_ids]
    plain.signals += [
        _format_link("connection", link, tl=signal_id, linkIndex=str(link_index))
        for link, (signal_id, link_index) in controlled.items()
    ]
    return plain


def get_car_lanes(source: SumoSource, network_state: NetworkState, edge: int) -> list[int]:
    """Return SUMO's indices of the car lanes of `edge` in `network_state`. New lanes get the highest indices."""
    car_lane_count, source_lane_count = int(network_state.lanes[edge]), source.lane_counts[edge]
    reserved_lanes, opened_lanes = _list_converted_lanes(source, network_state, edge)
    lanes = sorted({*source.car_lanes[edge], *opened_lanes}.difference(reserved_lanes))
    return [*lanes, *range(source_lane_count, source_lane_count + car_lane_count)][:car_lane_count]


def _list_converted_lanes(
    source: SumoSource, network_state: NetworkState, edge: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the car lanes of `edge` that become bus lanes, from the kerb, and its bus lanes that become car lanes."""
    bus_lane_count, source_bus_lanes = network_state.bus_lanes.item(edge), source.bus_lanes[edge]
    return source.car_lanes[edge][: max(bus_lane_count - len(source_bus_lanes), 0)], source_bus_lanes[bus_lane_count:]


def _list_removed_lanes(source: SumoSource, network_state: NetworkState, edge: int) -> list[int]:
    kept_lanes = {*get_car_lanes(source, network_state, edge), *_list_converted_lanes(source, network_state, edge)[0]}
    return [lane for lane in source.car_lanes[edge] if lane not in kept_lanes]


def _connect_junction(
    source: SumoSource,
    network_state: NetworkState,
    junction: int,
    old_links: Mapping[_Link, etree._Element],
    exempt_turns: Container[tuple[str, str]],
) -> dict[_Link, _SignalLink | None]:
    """Return the connections of the car lanes and the new bus lanes of `junction`, with their signal and link index.

    A new connection never has priority green together with one that it crosses or that enters the same lane. Where no
    link index ensures that, the connection is omitted. Raises `RunError` if that leaves a movement without any.
    `exempt_turns` are banned, but stay open to the vehicles with fixed routes.
    """
    network, movements = network_state.network, connect_movements(network_state, junction)
    link_movements, lane_ranks = dict[_Link, Movement](), dict[_Link, int]()
    for movement in movements:
        entry_id, exit_id = network.edge_ids[movement.entry], network.edge_ids[movement.exit]
        from_lanes, to_lanes = (get_car_lanes(source, network_state, edge) for edge in (movement.entry, movement.exit))
        for rank, (from_lane, to_lane) in enumerate(movement.lanes):
            link = entry_id, exit_id, from_lanes[from_lane], to_lanes[to_lane]
            link_movements[link], lane_ranks[link] = movement, rank
    crossings, exit_ids = find_crossings(network, movements), {link[1] for link in link_movements}
    edges = [edge for exit in network.leaving[junction] for edge in (exit, exit ^ 1)]
    car_lanes = {(network.edge_ids[edge], lane) for edge in edges for lane in source.car_lanes[edge]}
    bus_lanes = {
        (network.edge_ids[edge], lane)
        for edge in edges
        for lane in _list_converted_lanes(source, network_state, edge)[0]
    }
    open_turns, intact_turns = (
        {link[:2] for link in links} for links in (link_movements, link_movements.keys() & old_links)
    )
    # At a signal, a new bus lane keeps a connection into a car lane only if the cars of that turn have another lane.
    bus_links = [
        link
        for link, element in old_links.items()
        if link[:2] in open_turns
        if link[1::2] in bus_lanes or (link[::2] in bus_lanes and (link[:2] in intact_turns or not element.get("tl")))
    ]
    controlled = {
        link: (element.get("tl"), int(element.get("linkIndex")))
        for link, element in old_links.items()
        if link[1] in exit_ids and element.get("tl") and int(element.get("linkIndex")) >= 0
        # A connection from a bus lane or for exempt vehicles stays, and is a foe too.
        if link in link_movements or link[::2] not in car_lanes or link[:2] in exempt_turns or link in bus_links
    }
    links = {link: controlled.get(link) for link in link_movements if link in old_links}
    # In order of lane rank, so that an additional lane of one movement cannot exclude another movement.
    for link in sorted((link for link in link_movements if link not in old_links), key=lane_ranks.__getitem__):
        movement = link_movements[link]
        if not (preferred := find_source_link(network, source, movement.entry, movement.exit)):
            links[link] = None
            continue
        is_new_movement = (movement.entry, movement.exit) not in source.links
        foe_indices = {
            index
            for other, (signal_id, index) in controlled.items()
            if signal_id == preferred[0]
            and (other[1::2] == link[1::2] or (is_new_movement and (movement, link_movements.get(other)) in crossings))
        }
        if is_new_movement:
            foe_indices |= _find_crosswalk_indices(etree.fromstring(source.xml), preferred[0], link[1])
        if (index := find_safe_index(source.all_programs[preferred[0]], preferred[1], foe_indices)) is not None:
            links[link] = controlled[link] = preferred[0], index
        elif not any(other[:2] == link[:2] for other in links):
            raise RunError(
                f"The plan makes signal {preferred[0]} unsafe: its programs have no conflict-free green for the turn "
                f"from edge {link[0]} to edge {link[1]}."
            )
    return links | {link: controlled.get(link) for link in bus_links}


def _reject_overridden_limits(source: SumoSource, network_state: NetworkState) -> None:
    """Raise `RunError` if a variableSpeedSign sets the speed of a lane whose limit `network_state` changes."""
    if not (
        edge_ids := {network_state.network.edge_ids[edge] for edge in network_state.overrides.get("speed_mps", ())}
    ):
        return
    for root in source.configuration.parse_inputs()["additional-files"]:
        for sign in root.iter("variableSpeedSign"):
            if overridden_ids := edge_ids & {lane_id.rpartition("_")[0] for lane_id in sign.get("lanes", "").split()}:
                raise RunError(
                    f"The model's variableSpeedSign {sign.get('id')} would override the new speed limit on edge "
                    f"{min(overridden_ids)}. Change the sign in the model, or exclude that edge from the limit."
                )


def _find_crosswalk_indices(root: etree._Element, signal_id: str, exit_id: str) -> set[int]:
    """Return the link indices of signal `signal_id` for the pedestrian crossings over edge `exit_id`."""
    crossings = root.iterfind("edge[@function='crossing']")
    crossing_ids = {edge.get("id") for edge in crossings if exit_id in edge.get("crossingEdges", "").split()}
    links = root.xpath("connection[@tl = $signal_id]", signal_id=signal_id)
    return {int(link.get("linkIndex")) for link in links if crossing_ids & {link.get("from"), link.get("to")}}


def _relocate_links(
    links: Mapping[_Link, etree._Element], removed_lanes: set[tuple[str, int]], outermost_lanes: Mapping[str, int]
) -> dict[_Link, etree._Element]:
    """Move the bus or bicycle turns whose `links` all use `removed_lanes` to `outermost_lanes`, keyed by edge id."""

    def relocate_lane(edge_id: str, lane: int) -> int:
        return outermost_lanes.get(edge_id, lane) if (edge_id, lane) in removed_lanes else lane

    intact_turns = {link[:2] for link in links if removed_lanes.isdisjoint({link[::2], link[1::2]})}
    return {
        (*link[:2], relocate_lane(*link[::2]), relocate_lane(*link[1::2])): element
        for link, element in links.items()
        if link[:2] not in intact_turns
    }


def _build_edge_patch(source: SumoSource, network_state: NetworkState, edge: int) -> etree._Element:
    """Return the element that updates or deletes an `edge` of `source`."""
    network, car_lanes = network_state.network, get_car_lanes(source, network_state, edge)
    edge_id, removed_lanes = network.edge_ids[edge], _list_removed_lanes(source, network_state, edge)
    reserved_lanes, opened_lanes = _list_converted_lanes(source, network_state, edge)
    lane_count = max([source.lane_counts[edge], *(lane + 1 for lane in car_lanes)])
    while (
        lane_count - 1 in removed_lanes
        and f"{edge_id}_{lane_count - 1}" not in source.referenced_ids
        and (lane_count > 1 or edge_id not in source.referenced_ids)
    ):
        lane_count -= 1
    if not lane_count:
        return etree.Element("delete", id=edge_id)
    element = etree.Element("edge", id=edge_id, numLanes=str(lane_count), length=str(network.length_m[edge]))
    if network_state.speed_mps[edge] != network.base_state.speed_mps[edge]:
        element.set("speed", f"{network_state.speed_mps[edge]:.2f}")
    for lane in range(lane_count):
        if lane in removed_lanes:
            etree.SubElement(element, "lane", index=str(lane), disallow="all")
        elif lane in reserved_lanes:
            etree.SubElement(element, "lane", index=str(lane), allow=_BUS_LANE_CLASSES)
        elif lane in opened_lanes or (
            lane >= source.lane_counts[edge] and source.lane_counts[edge] - 1 not in source.car_lanes[edge]
        ):
            etree.SubElement(element, "lane", index=str(lane), disallow="pedestrian")
    return element


def _format_access_patch(source: SumoSource, network_state: NetworkState, edge: int, original: etree._Element) -> str:
    """Return the element that restricts the car lanes of `edge` to those of `ACCESS_CLASSES` that they allow."""
    element, lanes = (
        etree.Element("edge", id=original.get("id"), length=str(network_state.network.length_m[edge])),
        original.findall("lane"),
    )
    if network_state.speed_mps[edge] != network_state.network.base_state.speed_mps[edge]:
        element.set("speed", f"{network_state.speed_mps[edge]:.2f}")
    for index in source.car_lanes[edge]:
        classes = [name for name in sorted(ACCESS_CLASSES - {"ignoring"}) if allows_vehicle_class(lanes[index], name)]
        etree.SubElement(element, "lane", index=str(index), allow=" ".join(classes or ["emergency"]))
    return etree.tostring(element, encoding="unicode")


def _build_new_edge(
    source: SumoSource, network_state: NetworkState, edge: int, opposite: etree._Element
) -> etree._Element:
    """Return the element of an `edge` that `source` lacks, with the attributes of its `opposite` edge."""
    network, lane = network_state.network, opposite.findall("lane")[source.car_lanes[edge ^ 1][-1]]
    return etree.Element(
        "edge",
        {
            "id": network.edge_ids[edge],
            "from": opposite.get("to"),
            "to": opposite.get("from"),
            "numLanes": str(network_state.lanes[edge]),
            "speed": f"{network_state.speed_mps[edge]:.2f}",
            "length": str(network.length_m[edge]),
            "shape": format_shape(network, edge),
            **{key: opposite.get(key) for key in ("name", "priority") if opposite.get(key)},
            **{key: lane.get(key) for key in ("allow", "disallow", "width") if lane.get(key)},
        },
    )


def _format_link(tag: str, link: _Link, **attributes: str) -> str:
    link_attributes = dict(zip(("from", "to", "fromLane", "toLane"), map(str, link), strict=True))
    return etree.tostring(etree.Element(tag, link_attributes | attributes), encoding="unicode")
