"""Exports a result for a GIS: its edits as GeoJSON, and all of the map's layers as a GeoPackage."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
from geopandas import GeoDataFrame

from trafficopt.files.atomic import write_atomically
from trafficopt.network.model import Network
from trafficopt.report.area_layers import find_microscopic_edges
from trafficopt.report.edit_summaries import EditSummary, summarize_edits
from trafficopt.report.geometry import build_edit_geometry
from trafficopt.report.junction_tables import JunctionTables, build_junction_layers
from trafficopt.report.spreadsheets import build_measurement_columns
from trafficopt.report.street_diagram import has_shared_lane
from trafficopt.results.effects import ZoneChange
from trafficopt.results.result import PlanResult
from trafficopt.sumo_tools.programs import create_working_directory

_UNDEFINED_CRS = 'LOCAL_CS["Undefined Cartesian SRS",UNIT["metre",1]]'  # the GeoPackage standard's name
_GEOPACKAGE_VERSION = "1.2"  # older releases of QGIS warn about later versions


def write_geojson(result: PlanResult, path: Path) -> None:
    """Write a feature for each edit, in WGS 84. The geometry is null if the network has no projection."""
    features = [
        {
            "type": "Feature",
            "geometry": _build_geojson_geometry(result.network, summary),
            "properties": _build_edit_properties(result, summary),
        }
        for summary in summarize_edits(result)
    ]
    collection = {"type": "FeatureCollection", "attribution": result.network.credit, "features": features}
    path.write_text(json.dumps(collection) + "\n", encoding="utf-8")


def write_geopackage(result: PlanResult, junction_tables: JunctionTables | None, path: Path) -> None:
    """Write the non-empty layers in WGS 84, or in the network's metres if it has no projection."""
    network = result.network
    tables = {
        "streets": build_street_table(result),
        "edits": build_edit_table(result),
        "refused_edits": _build_rejected_edit_table(result),
        "given_edits": _build_given_edit_table(result),
        "zones": pd.DataFrame(map(_build_zone_row, result.effects.zones if result.effects else ())),
    }
    if junction_tables:
        tables |= build_junction_layers(result, junction_tables)
    if result.micro:
        lines = network.lines[find_microscopic_edges(network, result.micro)[::2]]
        tables["micro_area"] = pd.DataFrame([{"geometry": shapely.multilinestrings(lines)}])
    options = {"layer_metadata": {"DESCRIPTION": network.credit} if network.credit else None}
    # SQLite cannot lock files on some network drives, so the database is created in a local directory.
    with create_working_directory() as working_directory:
        for name, table in tables.items():
            if len(table):
                frame = georeference_table(network, table)
                pyogrio.write_dataframe(
                    frame, working_directory / path.name, name, VERSION=_GEOPACKAGE_VERSION, **options
                )
        write_atomically(path, (working_directory / path.name).read_bytes())


def _build_edit_properties(result: PlanResult, summary: EditSummary) -> dict[str, Any]:
    edit = summary.edit
    estimates = {"estimate_pct": edit.estimate_pct, "so_far_pct": edit.so_far_pct, "share_pct": summary.share_pct}
    lanes_before, lanes_after = (lanes or (None, None) for lanes in (edit.lanes_before, edit.lanes_after))
    return {
        "number": summary.number,
        "kind": edit.edit.kind,
        "description": edit.sentence,
        "location": edit.location.type,
        "street": edit.street,
        "from": edit.from_street,
        "to": edit.to_street,
        "status": result.status,
        "recommended": result.recommended,
        "length_m": None if edit.length_m is None else round(edit.length_m, 1),
        "lanes_along_before": lanes_before[0],
        "lanes_against_before": lanes_before[1],
        "lanes_along_after": lanes_after[0],
        "lanes_against_after": lanes_after[1],
        "lanes_basis": edit.lanes_basis,
        "shared_lane_before": has_shared_lane(result.network.initial_state, edit.edit.edges[0]),
        **{name: None if value is None else round(value, 4) for name, value in estimates.items()},
        **build_measurement_columns(edit.measurement),
        "cost_eur": summary.cost_eur,
        "cost_basis": edit.cost_basis,
        "site_checks": " ".join(summary.site_checks),
        "edges": [result.network.edge_ids[edge] for edge in edit.location.edges],
        "junctions": [result.network.junctions[junction].id for junction in edit.location.junctions],
        "credit": result.network.credit,  # a GIS keeps a feature's properties but drops the collection's
    }


def _build_geojson_geometry(network: Network, summary: EditSummary) -> dict[str, Any] | None:
    if not network.coordinate_system:
        return None
    to_degrees, geometry = network.coordinate_system.to_degrees, build_edit_geometry(network, summary.edit.location)
    return shapely.transform(geometry, lambda xy: to_degrees(xy).round(7)).__geo_interface__


def georeference_table(network: Network, table: pd.DataFrame) -> GeoDataFrame:
    """Return `table`, whose `geometry` is in network coordinates, in WGS 84 if the network has a projection."""
    shapes, columns = table["geometry"].to_numpy(), table.drop(columns="geometry")
    for name in columns.select_dtypes(exclude=["number", "bool"]):
        columns[name] = [text.encode(errors="replace").decode() for text in columns[name].fillna("").tolist()]
    if not network.coordinate_system:
        return GeoDataFrame(columns, geometry=shapes, crs=_UNDEFINED_CRS)
    return GeoDataFrame(
        columns, geometry=shapely.transform(shapes, network.coordinate_system.to_degrees), crs="EPSG:4326"
    )


def build_street_table(result: PlanResult) -> pd.DataFrame:
    """Return a row for each edge that is open before or after the plan, with its line in the driving direction."""
    network, flows = result.network, result.flows
    edges = range(len(network.edge_ids))
    columns: dict[str, Any] = {
        "edge": network.edge_ids,
        "street": [network.get_label(edge) for edge in edges],
        "class": [network.get_street(edge).road_class for edge in edges],
        "length_m": network.length_m.round(1),
        "lanes_basis": [network.get_street(edge).lanes_basis.value for edge in edges],
        "geometry": np.column_stack([network.lines, shapely.reverse(network.lines)]).ravel(),
    }
    pairs: Mapping[str, Sequence[np.ndarray] | None] = {
        "lanes": (network.initial_state.lanes, flows.network_state.lanes),
        "flow_per_h": flows.per_hour,
        "delay_s": flows.delay_s,
        "delay_h_per_h": list(np.multiply(flows.per_hour, flows.delay_s) / 3600),
        "co2_kg_per_h": flows.co2_kg,
    }
    columns |= {
        f"{name}_{suffix}": values.round(3)
        for name, pair in pairs.items()
        if pair is not None
        for suffix, values in (("before", pair[0]), ("after", pair[1]), ("change", pair[1] - pair[0]))
    }
    return pd.DataFrame(columns)[network.initial_state.lanes + flows.network_state.lanes > 0].reset_index(drop=True)


def build_edit_table(result: PlanResult) -> pd.DataFrame:
    """Return a row for each edit. Without edits, the only columns are `number` and `geometry`."""
    rows = [_build_edit_row(result, summary) for summary in summarize_edits(result)]
    return pd.DataFrame(rows, columns=None if rows else ["number", "geometry"])


def _build_edit_row(result: PlanResult, summary: EditSummary) -> dict[str, Any]:
    properties = _build_edit_properties(result, summary)
    row = {name: np.nan if value is None else value for name, value in properties.items()}  # keeps a column numeric
    return row | {
        "edges": " ".join(properties["edges"]),
        "junctions": " ".join(properties["junctions"]),
        "lanes_basis": properties["lanes_basis"] or "",
        "geometry": build_edit_geometry(result.network, summary.edit.location),
    }


def _build_rejected_edit_table(result: PlanResult) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "label": f"R{edit_number}",
            "description": rejection.edit.sentence,
            "estimate_pct": np.nan if rejection.edit.estimate_pct is None else rejection.edit.estimate_pct,
            "reasons": " ".join(violation.message for violation in rejection.violations),
            "geometry": build_edit_geometry(result.network, rejection.edit.location),
        }
        for edit_number, rejection in enumerate(result.rejected_edits, 1)
    )


def _build_given_edit_table(result: PlanResult) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "label": f"W{number}",
            "description": edit.sentence,
            "geometry": build_edit_geometry(result.network, edit.location),
        }
        for number, edit in enumerate(result.given.edits if result.given else (), 1)
    )


def _build_zone_row(zone: ZoneChange) -> dict[str, Any]:
    return {
        "zone": zone.name,
        "near": zone.near,
        "trips": zone.trips,
        "travel_time_h_before": zone.travel_time_h.before,
        "travel_time_h_after": zone.travel_time_h.after,
        "change_pct": zone.travel_time_h.change_pct,
        "ci95_low_pct": zone.travel_time_h.ci95_pct[0],
        "ci95_high_pct": zone.travel_time_h.ci95_pct[1],
        "geometry": shapely.Point(zone.xy),
    }
