"""Assembles the map of a result."""

from typing import Any

from trafficopt.core.messages import Message
from trafficopt.report.area_layers import build_micro_layer, build_zone_layer
from trafficopt.report.flow_layers import build_flow_layers, build_tooltip_metrics
from trafficopt.report.map_data import build_edit_marker, build_map_context
from trafficopt.report.network_layers import build_bus_layers, build_junction_layers, list_bus_attributes
from trafficopt.results.result import PlanResult


def build_run_map(result: PlanResult) -> dict[str, Any]:
    """Return the template variables of the map. Given edits are labelled W1..., rejected R1... and unconfirmed U1..."""
    network, flows, has_edits = result.network, result.flows, bool(result.edits)
    layers = build_flow_layers(network, flows, has_edits=has_edits)
    if tables := result.junctions:
        arms = ("before", Message("Before"), network.initial_state), ("after", Message("After"), flows.network_state)
        for arm, button, state in arms[: 1 + has_edits]:
            junctions, approaches = (
                table.filter(like=f"_{arm}").rename(columns=lambda name: name.rpartition("_")[0]).dropna()
                for table in (tables.junctions, tables.approaches)
            )
            layers += build_junction_layers(state, junctions, approaches, (button,) * has_edits)
    layers += build_bus_layers(network, flows.network_state.lanes)
    if result.effects and result.effects.zones:
        layers.append(build_zone_layer(network, flows.network_state.lanes, result.effects.zones))
    if result.micro and not result.micro.is_whole_network:
        layers.append(build_micro_layer(network, flows.network_state.lanes, result.micro))
    edits_by_prefix = {
        "": result.edits,
        "W": result.given.edits if result.given else (),
        "R": tuple(rejection.edit for rejection in result.rejected_edits),
        "U": result.unconfirmed_plan[0] if result.unconfirmed_plan else (),
    }
    return build_map_context(
        network,
        layers,
        build_tooltip_metrics(network, flows, has_edits=has_edits),
        list_bus_attributes(network),
        edit_markers=[
            build_edit_marker(network, edit, f"{prefix}{edit_number}", is_in_plan=not prefix)
            | {"isGiven": prefix == "W"}
            for prefix, edits in edits_by_prefix.items()
            for edit_number, edit in enumerate(edits, 1)
        ],
        initial_buttons=("Change", "Flow") if has_edits else ("Delay",),
    )
