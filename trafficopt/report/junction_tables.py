"""Names the rows of the junction results, for junctions.csv, the GeoPackage and the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from trafficopt.network.junction_names import format_approach, name_heading, name_turn
from trafficopt.report.geometry import build_approach_lines, build_movement_lines
from trafficopt.report.spreadsheets import encode_csv_text, escape_csv_text
from trafficopt.results.edit_description import format_junction_label
from trafficopt.results.junctions import ARMS, JunctionResults, find_worst_junctions, name_control
from trafficopt.results.result import PlanResult

_DECIMALS_BY_METRIC = {"flow_per_h": 1, "delay_s": 1, "queue95_veh": 1, "saturation": 3}


@dataclass(frozen=True, eq=False)
class JunctionTables:
    """The tables of `JunctionResults` with their names. Each level repeats the name columns of the level above."""

    junctions: pd.DataFrame
    approaches: pd.DataFrame
    movements: pd.DataFrame


def build_junction_tables(result: PlanResult, metrics: JunctionResults) -> JunctionTables:
    """Return `metrics` with the names of each row, rounded for export."""
    network, states = result.network, (result.network.initial_state, result.flows.network_state)
    junctions, edges, movements = metrics.junctions.index, metrics.approaches.index, metrics.movements.index
    entries, exits = network.movements.entry[movements].tolist(), network.movements.exit[movements].tolist()
    junction_names = pd.DataFrame(
        {
            "junction": [network.junctions[junction].id for junction in junctions],
            "name": [format_junction_label(network, junction) for junction in junctions],
            "edited": junctions.isin(states[1].diff(states[0]).junctions),
        }
        | {
            f"control_{arm}": [name_control(state, junction) for junction in junctions]
            for arm, state in zip(ARMS, states, strict=True)
        },
        index=junctions,
    )
    approach_names = (junction_names.loc[network.target[edges]].set_axis(edges)).assign(
        from_edge=[network.edge_ids[edge] for edge in edges],
        from_street=[network.get_label(edge) for edge in edges],
        heading=[name_heading(network, edge) for edge in edges],
    )
    movement_names = (approach_names.loc[entries].set_axis(movements)).assign(
        to_edge=[network.edge_ids[edge] for edge in exits],
        to_street=[network.get_label(edge) for edge in exits],
        turn=[name_turn(network, entry, exit) for entry, exit in zip(entries, exits, strict=True)],
    )
    decimals = {f"{name}_{arm}": count for name, count in _DECIMALS_BY_METRIC.items() for arm in ARMS}
    return JunctionTables(
        junction_names.join(metrics.junctions.round(decimals)),
        approach_names.join(metrics.approaches.round(decimals)),
        movement_names.join(metrics.movements.round(decimals)).iloc[np.argsort(network.target[entries], kind="stable")],
    )


def write_junction_csv(result: PlanResult, tables: JunctionTables, path: Path) -> None:
    """Write a row for each movement, followed by the metrics of its approach and of its junction."""
    table, network = tables.movements.copy(), result.network
    for name in ("junction", "name", "from_edge", "from_street", "to_edge", "to_street"):
        table[name] = table[name].map({text: escape_csv_text(text) for text in table[name].unique()})
    table["edited"] = np.where(table["edited"], "true", "false")
    entries, metric_columns = network.movements.entry[table.index], table.loc[:, "flow_per_h_before":].columns
    totals = [
        level.loc[indices, metric_columns].set_axis(table.index).add_prefix(prefix)
        for prefix, level, indices in (
            ("approach_", tables.approaches, entries),
            ("junction_", tables.junctions, network.target[entries]),
        )
    ]
    path.write_bytes(encode_csv_text(pd.concat([table, *totals], axis=1).to_csv(index=False, lineterminator="\r\n")))


def build_junction_layers(result: PlanResult, tables: JunctionTables) -> dict[str, pd.DataFrame]:
    """Return the tables by layer name, with a `geometry` in network coordinates."""
    network, movements = result.network, tables.movements.index
    entries, exits = network.movements.entry[movements], network.movements.exit[movements]
    layers = {
        "junctions": tables.junctions.assign(geometry=shapely.points(network.junction_xy[tables.junctions.index])),
        "approaches": tables.approaches.assign(
            geometry=build_approach_lines(network, tables.approaches.index.to_numpy())
        ),
        "movements": tables.movements.assign(geometry=build_movement_lines(network, entries, exits)),
    }
    return {name: table.reset_index(drop=True) for name, table in layers.items()}


def summarize_junctions(result: PlanResult, tables: JunctionTables) -> dict[str, list[dict[str, Any]]]:
    """Return the rows of the "edited" and the "worst" junctions, with nested `approaches` and `movements`.

    The edited ones are those of junction edits; the worst have the highest total delay before the plan.
    """
    network, junctions = result.network, tables.junctions
    approach_junctions = network.target[tables.approaches.index]
    movement_entries = network.movements.entry[tables.movements.index]

    def build_row(junction: int) -> dict[str, Any]:
        approaches = [
            dict(approach)
            | {
                "label": format_approach(network, edge),
                "movements": tables.movements[movement_entries == edge].to_dict("records"),
            }
            for edge, approach in tables.approaches[approach_junctions == junction].iterrows()
        ]
        numbers = [number for number, edit in enumerate(result.edits, 1) if junction in edit.location.junctions]
        label = format_junction_label(network, junction)
        return dict(junctions.loc[junction]) | {"label": label, "approaches": approaches, "edit_numbers": numbers}

    edited = dict.fromkeys(junction for edit in result.edits for junction in edit.location.junctions)
    worst = find_worst_junctions(junctions["flow_per_h_before"], junctions["delay_s_before"])
    return {
        "edited": [build_row(junction) for junction in edited if junction in junctions.index],
        "worst": [build_row(junction) for junction in worst],
    }
