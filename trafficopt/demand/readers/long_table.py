"""Reads a matrix with one row for each pair of zones."""

import numpy as np
import pandas as pd

from trafficopt.core.messages import Message
from trafficopt.demand.readers.cells import build_cells, read_trip_counts, read_zone_ids
from trafficopt.demand.readers.demand_segments import DemandSegment
from trafficopt.demand.readers.filters import Filters
from trafficopt.demand.readers.row_attributes import RowAttributes
from trafficopt.demand.readers.value_columns import select_value_columns
from trafficopt.tables import Table, is_total, matches_sum, normalize_heading


def _expand_headings(*stems: str) -> tuple[str, ...]:
    forms = ("{}zoneid", "{}id", "id{}", "{}code", "cod{}", "codice{}", "{}zone", "zona{}", "zonadi{}", "{}taz", "{}")
    return tuple(form.format(stem) for stem in stems for form in (*forms, "{}zoneno", "taz{}", "{}name"))


ORIGIN_HEADINGS = (
    *_expand_headings("origin", "origine", "origen", "orig", "o", "source", "quelle", "partenza", "from", "da", "von"),
    *("quellbezirk", "quellzone", "vonbezirk", "zonedorigine", "zoneorigine", "de", "origem", "herkomst", "startzone"),
)
DESTINATION_HEADINGS = (
    *_expand_headings("destination", "destinazione", "destino", "dest", "d", "target", "ziel", "arrivo", "to", "a"),
    *_expand_headings("nach"),
    *("zielbezirk", "nachbezirk", "zonededestination", "zonedestination", "vers", "bestemming", "endzone"),
)


def read_long_table(
    table: Table, defaults: DemandSegment, filters: Filters, notes: list[str]
) -> tuple[list[pd.DataFrame], list[str]]:
    """Return the cells and the zone ids of a table whose header names an origin and a destination.

    `defaults` is what the titles state, `filters` have been applied, and assumptions are appended to `notes`.
    """
    origin, destination = table.find_column(ORIGIN_HEADINGS), table.find_column(DESTINATION_HEADINGS)
    assert origin is not None and destination is not None
    table.check_overflow()
    attributes = RowAttributes(table, set(range(len(table.header))) - {origin, destination})
    candidates = [
        column
        for column in attributes.free_columns
        if normalize_heading(table.header[column]) not in ORIGIN_HEADINGS + DESTINATION_HEADINGS
    ]
    segments = {
        column: segment.apply_defaults(defaults)
        for column, segment in select_value_columns(table, candidates, Message("trips"), notes).items()
    }
    trips = read_trip_counts(table, list(segments))
    if (is_total_row := _find_total_rows(table, origin, destination, trips)).any():
        notes.append(Message("Rows of totals are not counted as trips."))
        table, trips = table.select_rows(~is_total_row), trips[~is_total_row]
    table, trips = attributes.drop_period_totals(table, trips, notes)
    origin_ids, origin_index = read_zone_ids(table, origin, "origin")
    destination_ids, destination_index = read_zone_ids(table, destination, "destination")
    if len(empty_rows := np.flatnonzero(np.isnan(trips).all(axis=1))):
        raise table.build_error(
            empty_rows[0], f"column '{table.header[next(iter(segments))]}' is empty. Write a number, or 0 for no trips."
        )
    origins, destinations = origin_ids[origin_index], destination_ids[destination_index]
    segment_attributes = attributes.read_segments(table, [origin_index, destination_index], segments, filters, notes)
    frames = [
        build_cells(origins, destinations, segment_trips * factor, begin_s, end_s, vehicle)
        for segment_trips, (begin_s, end_s, vehicle, factor) in zip(trips.T, segment_attributes, strict=True)
    ]
    return frames, [*origin_ids, *destination_ids]


def _find_total_rows(table: Table, origin: int, destination: int, trips: np.ndarray) -> np.ndarray:
    """Return a mask of the totals and subtotals. Raises InputError unless they match the other rows' `trips`."""
    # Each mask has a row for the origins and one for the destinations.
    is_empty, is_total_label, has_total_word = np.stack(
        [table.map_labels(column, _classify_label).T for column in (origin, destination)], axis=1
    )
    is_total_row = (is_total_label | (has_total_word & is_empty[::-1])).any(axis=0)
    sums_origins, sums_destinations = is_empty | is_total_label
    is_total_row[-1] |= sums_origins[-1] & sums_destinations[-1]
    if is_total_row.all():
        raise table.build_error(0, "every row is read as a total. Add the rows of the individual zones.")
    computed = np.nansum(trips[~is_total_row], axis=0)
    # The grand total and each kind of subtotal must match separately, or "Somme" is a zone and not a total.
    for is_kind in (sums_destinations & sums_origins, sums_destinations & ~sums_origins, ~sums_destinations):
        rows = np.flatnonzero(is_total_row & is_kind)
        declared = trips[rows].sum(axis=0)
        if len(rows) and len(columns := np.flatnonzero(~matches_sum(declared, computed, len(table)))):
            raise table.build_error(
                rows[0],
                f"read as a total, this row and any like it give {declared[columns[0]]:,.10g} trips, but the other "
                f"rows add up to {computed[columns[0]]:,.10g}. Restore the missing rows or zones, or remove totals.",
            )
    return is_total_row


def _classify_label(label: str) -> tuple[bool, bool, bool]:
    """Return whether `label` is empty, whether it denotes a total, and whether one of its words does."""
    return not label, is_total(label), any(map(is_total, label.split()))
