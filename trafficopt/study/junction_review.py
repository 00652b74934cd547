"""One junction of the baseline: its approaches, movements, lanes, delays and signal stages."""

from dataclasses import dataclass

import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.edits.approach_lanes import format_layout
from trafficopt.network.junction_names import format_approach, format_edge_name, name_turn
from trafficopt.network.signals import find_controller
from trafficopt.network.turns import list_approach_movements
from trafficopt.results.edit_description import format_junction_label
from trafficopt.results.junctions import name_control
from trafficopt.study.junction_records import ApproachReview, JunctionReview, Metrics, MovementReview, SignalStage
from trafficopt.traffic.junction_metrics import aggregate_approaches, aggregate_junctions, compute_movement_metrics
from trafficopt.traffic.routing.model import Assignment, RouteModel

_TURN_ORDER = ("u_turn", "left", "straight", "right")


@dataclass(frozen=True, eq=False)
class JunctionTables:
    """The route model's metrics of `assignment`, by movement, approach and junction."""

    model: RouteModel
    assignment: Assignment
    movements: pd.DataFrame
    approaches: pd.DataFrame
    junctions: pd.DataFrame


def compute_junction_tables(model: RouteModel, assignment: Assignment) -> JunctionTables:
    state, movements = assignment.network_state, compute_movement_metrics(model, [assignment])
    return JunctionTables(
        model, assignment, movements, aggregate_approaches(state, movements), aggregate_junctions(state, movements)
    )


def review_junction(tables: JunctionTables, junction: int) -> JunctionReview:
    """Return the review of the junction with this index. Raises `InputError` if it is out of range."""
    network, state = tables.model.network, tables.assignment.network_state
    if not 0 <= junction < len(network.junctions):
        raise InputError(f"Junction {junction} not found: {network.name} has 0 to {len(network.junctions) - 1}.")
    program = tables.assignment.control.programs.get(junction) or ()
    turns, controller = (
        tables.model.junction_model.get_movements(state, junction).turns,
        find_controller(network, junction),
    )
    has_source_phases = controller and len(controller.phases) == len(program)
    stages = (
        SignalStage(
            phase=controller.phases[index].index if controller and has_source_phases else None,
            duration_s=phase.duration_s,
            movements=tuple(
                (turn.entry, turn.exit) for turn, letter in zip(turns, phase.state, strict=True) if letter in "Gg"
            ),
        )
        for index, phase in enumerate(program)
        if "y" not in phase.state.lower()
    )
    return JunctionReview(
        name=format_junction_label(network, junction),
        control=name_control(state, junction),
        metrics=_get_metrics(tables.junctions, junction),
        approaches=tuple(
            _review_approach(tables, arm ^ 1) for arm in network.leaving[junction] if state.lanes[arm ^ 1]
        ),
        stages=tuple(stage for stage in stages if stage.movements),
        cycle_s=sum(phase.duration_s for phase in program) or None,
        is_timing_assumed=not network.sumo,
    )


def _review_approach(tables: JunctionTables, entry: int) -> ApproachReview:
    network, state = tables.model.network, tables.assignment.network_state
    turns = {turn.exit: turn for turn in list_approach_movements(state, entry)}
    movements = [
        MovementReview(
            edges=(entry, exit),
            turn=name_turn(network, entry, exit),
            exit_name=format_edge_name(network, exit),
            lane_count=len(turns[exit].entry_lanes) if exit in turns else 0,
            metrics=_get_metrics(tables.movements, network.get_movement(entry, exit)),
        )
        for exit in network.leaving[network.target[entry]]
        if exit in turns or (state.lanes[exit] and name_turn(network, entry, exit) != "u_turn")
    ]
    layout = [turn.entry_lanes for turn in turns.values()]
    return ApproachReview(
        edge=entry,
        name=format_approach(network, entry),
        lane_count=state.lanes.item(entry),
        arrows=format_layout(state, list(turns.values()), layout) if turns else "",
        metrics=_get_metrics(tables.approaches, entry),
        movements=tuple(sorted(movements, key=lambda movement: _TURN_ORDER.index(movement.turn))),
    )


def _get_metrics(table: pd.DataFrame, index: int) -> Metrics | None:
    return Metrics(**table.loc[[index]].to_dict("records")[0]) if index in table.index else None
