"""Finds the matrices in the tables of a CSV file, a workbook or a data frame."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.matrix import OdMatrix
from trafficopt.demand.readers.cells import build_matrix, drop_summary_periods
from trafficopt.demand.readers.demand_segments import DemandSegment, is_partition, parse_titles
from trafficopt.demand.readers.dimensions import is_alternative_heading
from trafficopt.demand.readers.filters import Filters, filter_tables, format_filter
from trafficopt.demand.readers.headings import parse_heading
from trafficopt.demand.readers.long_table import DESTINATION_HEADINGS, ORIGIN_HEADINGS, read_long_table
from trafficopt.demand.readers.orientation import list_roles
from trafficopt.demand.readers.square_table import find_corner, read_square_table
from trafficopt.tables import Table, build_table, check_cell_count, find_repeated_headers, format_quoted_names


def convert_data_frame(source: str, frame: pd.DataFrame) -> Table:
    """Return a long `frame`, or a square one with the origins as its index or first column, as a table.

    Its rows are numbered from 0. Raises InputError if it is empty or too large, or has a cell of another type.
    """
    if frame.empty:
        raise InputError(f"{source}: it is empty. Specify the columns 'origin', 'destination' and 'trips'.")
    check_cell_count(source, frame.size)
    if frame.index.names == [None] and list_roles(str(frame.columns.name)) == ["origin"]:
        frame = frame.rename_axis(index="destination")
    layouts = [frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True), frame]
    if isinstance(frame.index, pd.RangeIndex) and not frame.index.name and not frame.index.equals(frame.columns):
        layouts.reverse()
    for layout in layouts:
        cells = layout.astype(object).where(layout.notna(), None)
        rows = chain([[str(name) for name in layout.columns]], cells.itertuples(index=False, name=None))
        try:
            table = replace(build_table(source, enumerate(rows, -1)), row_term="row")
        except TypeError as error:
            raise InputError(f"{source}: a cell is neither text nor a number ({error}). Drop its column.") from None
        if _find_header(table):
            break
    return table


def read_spreadsheet(source: str, sheets: list[Table], filters: Filters) -> OdMatrix:
    """Sum the long and square matrices in `sheets`. Raises InputError if there is none, or if they may overlap."""
    notes: list[str] = []
    tables: list[Table] = []
    zone_columns: list[int | None] = []  # None for a long table
    for sheet in sheets:
        if not (header := _find_header(sheet)) and (sheet.widths == sheet.codes.shape[1]).all():
            # The zone ids of a square may be in its last column.
            header = find_corner(sheet := replace(sheet, codes=np.roll(sheet.codes, 1, axis=1)))
        if not header:
            notes.append(Message("Sheet '{sheet}' holds no matrix and is left out.", sheet=sheet.sheet))
            continue
        header_row, zone_column = header
        tables += _split_sheet(sheet, header_row, is_square=zone_column is not None)
        zone_columns += [zone_column] * (len(tables) - len(zone_columns))
    if not tables:
        raise InputError(
            f"{sheets[0].source}: found no matrix; the first row is "
            f"{format_quoted_names(filter(None, sheets[0].get_row(0)))}. Specify the columns 'origin', 'destination' "
            "and 'trips' in a header row, or a square with the zones in the first column and in the first row."
        )
    selected = filter_tables(source, tables, filters)
    segments = [
        parse_titles(table.source, [*reversed(table.titles), table.sheet], notes) for table in selected.values()
    ]
    if len(selected) > 1:
        _check_disjoint(source, list(selected.values()), segments, is_square=zone_columns[min(selected)] is not None)
    frames, zone_ids = [], []
    for (index, table), segment in zip(selected.items(), segments, strict=True):
        table_frames, table_zone_ids = (
            read_long_table(table, segment, filters, notes)
            if (zone_column := zone_columns[index]) is None
            else read_square_table(table, zone_column, segment, filters, notes)
        )
        frames += table_frames
        zone_ids += table_zone_ids
    return build_matrix(source, drop_summary_periods(frames, notes), zone_ids, notes)


def _check_disjoint(source: str, tables: list[Table], segments: list[DemandSegment], *, is_square: bool) -> None:
    """Raise InputError unless `tables` differ by period or mode and not by year, or are pages of one long table."""
    sheets = list(dict.fromkeys(table.sheet for table in tables))
    titles = list(dict.fromkeys(table.titles[-1] if table.titles else "" for table in tables))
    years = {parse_heading(" ".join([table.sheet, *table.titles[-1:]])).year for table in tables} - {""}
    alternatives = {
        tuple(cell for name, cell in zip(table.header, table.get_row(0), strict=True) if is_alternative_heading(name))
        for table in tables
    }
    is_paginated = len(sheets) == len(titles) == 1 and not is_square
    if len(years) <= 1 and len(alternatives) == 1 and (is_partition(segments) or is_paginated):
        return
    if len(sheets) > 1:
        problem, selection = f"the sheets {format_quoted_names(sheets)} each hold a matrix", ("sheet", sheets[0])
    else:
        problem = f"it has several {'squares' if is_square else 'tables'}, titled {format_quoted_names(titles)}"
        selection = "title", max(titles, key=bool) or "TITLE"
    raise InputError(
        f"{source}: {problem}. Select one, as with {format_filter(*selection)}. To read all, title each with only its "
        "period (such as 07.00-08.00) or its vehicle."
    )


def _find_header(sheet: Table) -> tuple[int, int | None] | None:
    """Return the header row and, for a square, the column of zone ids. Returns None if `sheet` holds no matrix."""
    if (row := sheet.find_header_row(ORIGIN_HEADINGS, DESTINATION_HEADINGS)) is None:
        return find_corner(sheet)
    # "Origin, Destination" alone may be the caption over a square, and "O", "D" and "A" may be its zones.
    is_caption = np.count_nonzero(sheet.codes[row]) == 2
    return find_corner(sheet, last_row=row + bool(is_caption)) or (row, None)


def _split_sheet(sheet: Table, first_header_row: int, *, is_square: bool) -> Iterator[Table]:
    """Yield the vertically stacked tables of `sheet`, each with the same header and an optional title.

    Long tables without separate titles are concatenated exports, and form one table.
    """
    is_header = find_repeated_headers(replace(sheet, header=sheet.get_row(first_header_row)))
    header_rows = [row for row in np.flatnonzero(is_header).tolist() if row >= first_header_row]
    starts = [0] + [
        row - 1 if row - 1 > previous_row and np.count_nonzero(sheet.codes[row - 1]) == 1 else row
        for previous_row, row in pairwise(header_rows)
    ]
    if not is_square and len(header_rows) > 1 and starts[1:] == header_rows[1:]:
        sheet = sheet.select_rows(np.delete(np.arange(len(sheet)), header_rows[1:]))
        starts, header_rows = [0], [first_header_row]
    for start, header_row, stop in zip(starts, header_rows, [*starts[1:], len(sheet)], strict=True):
        if not (table := sheet.select_rows(slice(start, stop)).apply_header(header_row - start)):
            raise sheet.build_error(header_row, "the header is followed by no rows. Export the file again.")
        yield table
