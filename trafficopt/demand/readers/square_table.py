"""Reads a matrix with one row and one column for each zone."""

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.readers.cells import build_cells, describe_invalid_id, read_trip_counts, read_zone_ids
from trafficopt.demand.readers.demand_segments import DemandSegment, parse_titles
from trafficopt.demand.readers.dimensions import is_alternative_heading
from trafficopt.demand.readers.filters import Filters, is_filtered
from trafficopt.demand.readers.mode_rows import is_mode_heading
from trafficopt.demand.readers.orientation import find_marked_role, find_row_role, list_roles
from trafficopt.demand.readers.periods import TIME_HEADINGS
from trafficopt.demand.readers.row_attributes import RowAttributes
from trafficopt.demand.readers.value_columns import UNIT_HEADINGS, find_unit_column
from trafficopt.demand.readers.zone_ids import normalize_zone_id
from trafficopt.tables import (
    HEADER_ROWS,
    Table,
    format_quoted_names,
    is_exact_sum,
    is_total,
    matches_sum,
    normalize_heading,
    split_words,
)

_MAX_LABEL_COLUMNS = 5  # the zone id, and optional attributes such as its name, a period and a vehicle
_ATTRIBUTE_HEADINGS = {"name", "nome", "nom", "zonename", "originname", *TIME_HEADINGS, *UNIT_HEADINGS}


def find_corner(sheet: Table, last_row: int = HEADER_ROWS) -> tuple[int, int] | None:
    """Return the first row up to `last_row` and the column that list the same zones, or None."""
    for row in range(min(len(sheet) - 1, last_row + 1)):
        keys, sample = list(map(normalize_zone_id, sheet.get_row(row))), sheet.select_rows(slice(row + 1, row + 5001))
        # A title such as "Zone, 1" is narrower than the rows under it.
        if 2 * np.count_nonzero(sheet.codes[row]) < np.count_nonzero(sample.codes[0]):
            continue
        candidates = []
        for column in range(min(len(keys) - 1, _MAX_LABEL_COLUMNS)):
            row_keys = {
                normalize_zone_id(label) for label in sample.get_labels(column) if label and not is_total(label)
            }
            column_keys = set(keys[column + 1 :]) - {""}
            shared_count = len(row_keys & column_keys)
            if keys[column][:1].isdigit() or keys[column] in row_keys:
                # Such a corner is more likely the start of a row of data.
                is_first_row = row == 0 or np.count_nonzero(sheet.codes[row - 1]) == 1
                is_corner = row_keys == column_keys and shared_count > 1 and is_first_row
            else:
                is_corner = shared_count >= max(min(len(row_keys), len(column_keys)) / 2, min(2, len(row_keys)), 1)
            if is_corner:
                candidates.append((shared_count, column))
        if candidates:
            return row, max(candidates)[1]
    return None


def read_square_table(
    table: Table, zone_column: int, defaults: DemandSegment, filters: Filters, notes: list[str]
) -> tuple[list[pd.DataFrame], list[str]]:
    """Return the cells and the zone ids of a square whose rows have their zone in `zone_column`.

    `defaults` is what the titles state, `filters` have been applied, and assumptions are appended to `notes`.
    """
    caption = table.header[zone_column]
    if len(table) > 1 and np.count_nonzero(table.codes[0]) == 1 and list_roles(label := table.get_row(0)[zone_column]):
        caption, table = label, table.select_rows(slice(1, None))  # a row that holds only the caption of the rows
    row_keys = set(map(normalize_zone_id, table.get_labels(zone_column)))
    attribute_columns = [
        column
        for column, heading in enumerate(table.header)
        if column < zone_column
        or (
            column > zone_column
            and heading
            and normalize_zone_id(heading) not in row_keys
            and _is_attribute_column(table, column, filters)
        )
    ]
    value_columns = [column for column in range(zone_column + 1, len(table.header)) if column not in attribute_columns]
    table, columns, trips = _read_without_totals(table, zone_column, value_columns, notes)
    if np.isnan(trips).any():
        notes.append(Message("Empty cells are read as no trips: {count:,}.", count=np.isnan(trips).sum()))
    attributes = RowAttributes(table, attribute_columns)
    table, trips = attributes.drop_period_totals(table, trips, notes)
    row_ids, row_index = read_zone_ids(table, zone_column, "origin")
    origins, destinations = row_ids[row_index][:, None], _read_column_ids(table, columns, row_ids)
    zone_ids = [*row_ids, *destinations]
    if unpaired_ids := sorted(set(row_ids) ^ set(destinations)):
        notes.append(
            Message("These zones have only a row or only a column: {names}.", names=format_quoted_names(unpaired_ids))
        )
    keys = pd.DataFrame({column: table.factorize_column(column)[1] for column in (zone_column, *attribute_columns)})
    if len(rows := np.flatnonzero(keys.duplicated())):
        raise table.build_error(rows[0], f"origin '{origins[rows[0], 0]}' has two rows. Rename or remove one.")
    unit_column = find_unit_column(table, attribute_columns)
    unit_title = "" if unit_column is None else f"trips ({table.get_row(0)[unit_column]})"
    segment = parse_titles(table.source, [unit_title, table.header[zone_column]], notes).apply_defaults(defaults)
    (row_attributes,) = attributes.read_segments(table, [row_index], {zone_column: segment}, filters, notes)
    begin_s, end_s, vehicle, factor = (np.reshape(values, (-1, 1)) for values in row_attributes)
    if _has_destination_rows(table, caption, zone_column):
        notes.append(Message("The rows are read as destinations and the columns as origins, as the captions state."))
        origins, destinations = destinations, origins
    return [build_cells(origins, destinations, trips * factor, begin_s, end_s, vehicle)], zone_ids


def _read_without_totals(
    table: Table, zone_column: int, value_columns: list[int], notes: list[str]
) -> tuple[Table, list[int], np.ndarray]:
    """Return the rows of `table` and those of `value_columns` that are zones and not totals, and their trips.

    Raises InputError for a truncated row, for a column without a zone, and for a total that does not match.
    """
    header = table.header
    if not (columns := [column for column in value_columns if header[column]]):
        raise InputError(f"{table.source}: the header {format_quoted_names(header)} has no zones. Add their columns.")
    if len(rows := np.flatnonzero(table.widths <= columns[-1])):
        raise table.build_error(rows[0], "the row ends early. Specify a cell for each zone, or export the file again.")
    unnamed_columns = [column for column in value_columns if not header[column] and table.is_numeric(column)]
    if unnamed_columns and unnamed_columns[0] < columns[-1]:
        raise InputError(f"{table.source}: the column after '{header[unnamed_columns[0] - 1]}' has no zone. Name it.")
    total_columns = [column for column in columns if is_total(header[column])] + unnamed_columns
    columns = [column for column in columns if column not in total_columns]
    values = read_trip_counts(table, columns + total_columns)
    labels, is_total_row = list(table.get_texts(zone_column)), table.map_labels(zone_column, is_total)
    is_total_row[-1] |= not labels[-1]
    if not (is_total_row.any() or total_columns):
        is_total_row[-1], has_total_column = _find_margins(values, labels, [header[column] for column in columns])
        if has_total_column:
            total_columns.append(columns.pop())
    body, (trips, declared) = table.select_rows(~is_total_row), np.hsplit(values[~is_total_row], [len(columns)])
    computed = np.nansum(trips, axis=1, keepdims=True)
    if len(cells := np.argwhere(~matches_sum(declared, computed, len(columns)))):
        row, column = cells[0]
        raise body.build_error(
            row,
            f"this row adds up to {computed[row, 0]:,.10g}, but has {declared[row, column]:,.10g} under a total or "
            "under no zone. Correct the cells or the header, or remove the totals.",
        )
    declared, computed = values[is_total_row, : len(columns)].sum(axis=0), np.nansum(trips, axis=0)
    if is_total_row.any() and len(indices := np.flatnonzero(~matches_sum(declared, computed, len(trips)))):
        raise table.build_error(
            is_total_row.argmax(),
            f"this row gives a total of {declared[indices[0]]:,.10g} for '{header[columns[indices[0]]]}', but that "
            f"column adds up to {computed[indices[0]]:,.10g}. Correct the cells, or remove the totals.",
        )
    if is_total_row.any() or total_columns:
        notes.append(Message("Rows and columns of totals are not counted as trips."))
    return body, columns, trips


def _find_margins(values: np.ndarray, labels: list[str], headings: list[str]) -> tuple[bool, bool]:
    """Return whether the last row and the last column are totals by their `values`, whatever their names."""
    if len(values) < 3 or labels[-1].isdigit() or len(set(labels)) < len(labels):
        return False, False
    values = np.nan_to_num(values)
    sums_rows = is_exact_sum(values[-1], values[:-1].sum(axis=0))
    sums_columns = len(headings) > 2 and is_exact_sum(values[:, -1], values[:, :-1].sum(axis=1))
    is_total_row = sums_rows and (sums_columns or set(labels) - set(headings) == {labels[-1]})
    return is_total_row, is_total_row and sums_columns


def _is_attribute_column(table: Table, column: int, filters: Filters) -> bool:
    """Return whether a column right of the zone ids describes the rows, by its heading or because it holds words."""
    heading = table.header[column]
    return not heading.isdigit() and (
        (not table.is_numeric(column) and any(label[:1].isalpha() for label in table.get_labels(column)))
        or normalize_heading(heading) in _ATTRIBUTE_HEADINGS
        or is_alternative_heading(heading)
        or is_filtered(heading, filters)
        or (len(split_words(heading)) <= 2 and is_mode_heading(heading))
    )


def _has_destination_rows(table: Table, corner: str, zone_column: int) -> bool:
    """The `corner` cell takes precedence, then a caption left of the rows, then the titles."""
    left_cells = (*table.header[:zone_column], *table.get_row(0)[:zone_column])
    captions = [corner, *(cell for cell in left_cells if len(split_words(cell)) <= 2)]
    roles = [*map(find_row_role, captions), *map(find_marked_role, reversed(table.titles))]
    title = table.titles[-1] if table.titles else ""
    title_roles = list_roles(title) if len(split_words(title)) <= 2 else []
    role = next(filter(None, roles), title_roles[0] if len(title_roles) == 2 else None)
    if role is None and title_roles == ["origin"]:
        raise InputError(
            f"{table.source}: the caption '{title}' may refer to the rows or to the columns. Write "
            "'Origin\\Destination' in the corner cell if the rows are origins, or else 'Destination\\Origin'."
        )
    return role == "destination"


def _read_column_ids(table: Table, columns: list[int], row_ids: np.ndarray) -> np.ndarray:
    """Return the zones of `columns` in the spelling of `row_ids`: a spreadsheet may turn 048017 into 48017 in one."""
    headings = pd.Index([table.header[column] for column in columns], dtype=object)
    if problem := next(filter(None, map(describe_invalid_id, headings)), None):
        raise InputError(f"{table.source}: the destination {problem}")
    if repeated_ids := format_quoted_names(headings[headings.duplicated()]):
        raise InputError(f"{table.source}: destination {repeated_ids} has two columns. Rename or remove one.")
    row_id_set = set(row_ids)
    spellings = {normalize_zone_id(row_id): row_id for row_id in row_ids if row_id not in headings}
    ids = [name if name in row_id_set else spellings.pop(normalize_zone_id(name), name) for name in headings]
    if len(row_ids) < len(ids) and list(row_ids) == ids[: len(row_ids)]:
        raise table.build_error(
            -1,
            f"the matrix ends here, with no row for {format_quoted_names(ids[len(row_ids) :])}. "
            "Export the file again or, if no trips start there, add rows of zeros.",
        )
    return np.array(ids, dtype=object)
