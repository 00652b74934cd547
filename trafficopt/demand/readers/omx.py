"""Reads Open Matrix (OMX) files."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.matrix import OdMatrix
from trafficopt.demand.readers.cells import build_cells, build_matrix
from trafficopt.demand.readers.demand_segments import DemandSegment, build_segment, compute_unit_factor
from trafficopt.demand.readers.filters import Filters, check_filter_values, filter_matrix, format_filter, match_labels
from trafficopt.demand.readers.headings import parse_heading
from trafficopt.demand.readers.zone_ids import select_id_column
from trafficopt.tables import check_cell_count, format_cell, format_quoted_names, is_total


def read_omx(path: Path, filters: Filters) -> OdMatrix:
    """Read an OMX file. The filter `matrix` selects matrices by name. Raises InputError for invalid data."""
    try:
        import openmatrix
    except ImportError:
        raise InputError(f"{path}: reading OMX needs an extra. Run: pip install 'trafficopt[omx]'") from None
    try:
        with openmatrix.open_file(path) as file:
            matrices = _list_datasets(path, file, "data")
            if names := filters.get("matrix"):
                check_filter_values(str(path), "matrix", names, list(matrices))
                matrices = dict(compress(matrices.items(), match_labels(list(matrices), names)))
            matrix = _read_matrices(path, matrices, _list_datasets(path, file, "lookup"))
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: not a readable OMX file ({error}). Export it again.") from None
    return filter_matrix(matrix, {name: values for name, values in filters.items() if name != "matrix"})


def _list_datasets(path: Path, file: Any, group_name: str) -> dict[str, Any]:
    """Return a group's datasets by name, not yet loaded. Raises InputError for a link, which can open any file."""
    import h5py

    def get_member(group: Any, name: str) -> Any:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            member = group[name]
            if not (isinstance(member, h5py.Dataset) and (member.external or member.is_virtual)):
                return member
        raise InputError(f"{path}: '{name}' is a link to other data. Export a self-contained file.")

    root = h5py.Group(file.id)
    group = get_member(root, group_name) if group_name in root else None
    members = {name: get_member(group, name) for name in group} if isinstance(group, h5py.Group) else {}
    return {name: member for name, member in members.items() if isinstance(member, h5py.Dataset)}


def _read_matrices(path: Path, matrices: dict[str, Any], lookups: dict[str, Any]) -> OdMatrix:
    if not matrices:
        raise InputError(f"{path}: the file holds no matrix. Export it again as OMX.")
    notes: list[str] = []
    segments = _select_matrices(path, list(matrices), notes)
    check_cell_count(str(path), sum(matrices[name].size for name in segments))
    zone_count = len(matrices[next(iter(segments))])
    for name in segments:
        if matrices[name].shape != (zone_count, zone_count) or matrices[name].dtype.kind not in "iuf":
            raise InputError(
                f"{path}: matrix '{name}' is not {zone_count} by {zone_count} numbers. Export a square matrix."
            )
    zone_ids = _read_lookup(path, lookups, zone_count, notes)
    frames = []
    for name, segment in segments.items():
        trips = _read_trips(matrices[name], name, notes)
        if (is_invalid := ~(trips >= 0) | np.isinf(trips)).any():
            origin, destination = divmod(int(is_invalid.argmax()), zone_count)
            raise InputError(
                f"{path}, matrix '{name}': the count from '{zone_ids[origin]}' to '{zone_ids[destination]}' is "
                f"{trips[origin, destination]:g} ({is_invalid.sum():,} are negative or missing). "
                "Correct them, or write 0."
            )
        trips *= compute_unit_factor(str(path), segment, segment.end_s - segment.begin_s, notes)
        frames.append(build_cells(zone_ids[:, None], zone_ids, trips, segment.begin_s, segment.end_s, segment.vehicle))
    return build_matrix(str(path), frames, zone_ids, notes)


def _read_trips(dataset: Any, name: str, notes: list[str]) -> np.ndarray:
    """Return a matrix as floats, with 0 in the cells that hold its `NA` attribute."""
    stored_values = np.asarray(dataset)
    trips = stored_values.astype(float)
    if len(attribute := np.ravel(dataset.attrs.get("NA", []))):
        na_value = float(attribute[0])
        # A Python float is compared in the precision of a float32 matrix.
        is_missing = np.isnan(trips) if np.isnan(na_value) else stored_values == na_value
        if na_value and is_missing.any():
            notes.append(
                Message(
                    "Missing cells (NA = {na_value:g}) in '{name}' are read as no trips: {count:,}.",
                    na_value=na_value,
                    name=name,
                    count=is_missing.sum(),
                )
            )
        trips[is_missing] = 0
    return trips


def _select_matrices(path: Path, names: list[str], notes: list[str]) -> dict[str, DemandSegment]:
    """Return the segment of each matrix of trips. Others may be skims, so only known `names` are summed."""
    headings = {name: parse_heading(name) for name in names}
    selected = {name: heading for name, heading in headings.items() if len(names) == 1 or heading.names_segment}
    patterns = {(heading.year, bool(heading.mode_name), bool(heading.period_s)) for heading in selected.values()}
    if len(patterns) != 1 or not all(name in selected or is_total(name) for name in names):
        selected = {
            name: heading
            for name, heading in headings.items()
            if heading.names_quantity and not (heading.unknown_words or heading.names_segment)
        }
        if len(selected) != 1:
            raise InputError(
                f"{path}: any of the matrices {format_quoted_names(names)} could hold the trips. Select those that "
                f"do, as with {format_filter('matrix', names[0])}. Several are summed only if each is named by its "
                "period (such as 0700_0800) or its vehicle."
            )
    if ignored_names := format_quoted_names(name for name in names if name not in selected):
        notes.append(
            Message(
                "Trips are read from {names}, and not from {ignored_names}.",
                names=format_quoted_names(selected),
                ignored_names=ignored_names,
            )
        )
    return {name: build_segment(str(path), heading) for name, heading in selected.items()}


def _read_lookup(path: Path, lookups: dict[str, Any], zone_count: int, notes: list[str]) -> np.ndarray:
    """Return the zone ids from one of `lookups`, or the numbers from 1 if there is none."""
    if not lookups:
        notes.append(Message("The file names no zones, so they are numbered from 1."))
        return np.array([str(index + 1) for index in range(zone_count)], dtype=object)
    columns = {
        name: [
            format_cell(value.decode(errors="replace") if isinstance(value, bytes) else value)
            for value in lookup[()].tolist()
        ]
        for name, lookup in lookups.items()
        if lookup.shape == (zone_count,) and lookup.dtype.itemsize <= 1024
    }
    if not (columns := {name: ids for name, ids in columns.items() if len(set(ids) - {""}) == zone_count}):
        raise InputError(f"{path}: no lookup has a unique id for each of the {zone_count:,} zones. Export one.")
    return np.array(columns[select_id_column(str(path), columns, ())], dtype=object)
