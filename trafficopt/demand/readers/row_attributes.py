"""Interprets the columns other than the zones and trips of a matrix: times, modes and all others."""

from collections.abc import Collection, Mapping, Sequence
from math import isnan

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.readers.demand_segments import DemandSegment, compute_unit_factor
from trafficopt.demand.readers.dimensions import check_matrix_dimensions
from trafficopt.demand.readers.filters import Filters, is_filtered
from trafficopt.demand.readers.mode_rows import check_modes, find_mode_column
from trafficopt.demand.readers.periods import find_time_columns, read_periods
from trafficopt.tables import Table, is_total, matches_sum, normalize_heading


class RowAttributes:
    """The period and mode of each row of a matrix, from the `columns` that hold neither zones nor trips."""

    def __init__(self, table: Table, columns: Collection[int]) -> None:
        self._columns = set(columns)
        self._time_columns = find_time_columns(table, set(range(len(table.header))) - self._columns)
        column = self._time_columns.get("period")
        if column is not None and normalize_heading(table.header[column]) == "time" and table.is_numeric(column):
            del self._time_columns["period"]  # a travel time
        self._mode_column = find_mode_column(table, sorted(self._columns - set(self._time_columns.values())))
        if "duration" in self._time_columns and not self._is_period_length(table):
            del self._time_columns["duration"]

    @property
    def free_columns(self) -> list[int]:
        """The columns that hold neither times nor modes."""
        return sorted(self._columns - {*self._time_columns.values(), self._mode_column})

    @property
    def period_column(self) -> int | None:
        """The column that holds each row's period or begin."""
        return self._time_columns.get("begin", self._time_columns.get("period"))

    def drop_period_totals(self, table: Table, trips: np.ndarray, notes: list[str]) -> tuple[Table, np.ndarray]:
        """Drop the rows with a period such as "Total". Raises InputError unless they sum the other `trips`."""
        column = self.period_column
        if column is None or not 0 < (is_total_row := table.map_labels(column, is_total)).sum() < len(table):
            return table, trips
        declared, computed = np.nansum(trips[is_total_row]), np.nansum(trips[~is_total_row])
        if not matches_sum(declared, computed, trips.size):
            raise table.build_error(
                is_total_row.argmax(),
                f"the totals in column '{table.header[column]}' are {declared:,.10g} trips, but the periods "
                f"add up to {computed:,.10g}. Restore the missing periods, or remove the totals.",
            )
        notes.append(Message("Rows of totals are not counted as trips."))
        return table.select_rows(~is_total_row), trips[~is_total_row]

    def read_segments(
        self,
        table: Table,
        zone_keys: Sequence[np.ndarray],
        segments: Mapping[int, DemandSegment],
        filters: Filters,
        notes: list[str],
    ) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Return the begin, end, mode name and unit factor of each of `segments`, as scalars or by row.

        `segments` are by column of trips, and `zone_keys` identify each row's zones. Raises InputError for an
        unknown mode, and for an uninterpreted column that distinguishes rows.
        """
        periods = read_periods(table, self._time_columns, next(iter(segments.values())), notes)
        keys, vehicles = [*zone_keys, *(periods or ())], None
        if (mode_column := self._mode_column) is not None:
            heading = table.header[mode_column]
            if not is_filtered(heading, filters):
                check_modes(
                    table, mode_column, f"or select the rows to read as cars with --od-filter '{heading}=VALUE'"
                )
            keys.append(table.factorize_column(mode_column)[1])
            vehicles = table.get_texts(mode_column)
        check_heading_conflicts(table, segments, self.period_column if periods else None, mode_column)
        check_matrix_dimensions(
            table, keys, [column for column in self.free_columns if column not in segments], filters
        )
        attributes = []
        for segment in segments.values():
            begin_s, end_s = periods or (np.asarray(segment.begin_s), np.asarray(segment.end_s))
            factor = compute_unit_factor(table.source, segment, end_s - begin_s, notes)
            attributes.append(
                (begin_s, end_s, np.asarray(segment.vehicle, dtype=object) if vehicles is None else vehicles, factor)
            )
        return attributes

    def _is_period_length(self, table: Table) -> bool:
        """A duration that varies between rows with one start time is a travel time."""
        if self.period_column is None or "end" in self._time_columns:
            return False
        pairs = pd.DataFrame(table.codes[:, [self.period_column, self._time_columns["duration"]]]).drop_duplicates()
        return bool(pairs[0].is_unique)


def check_heading_conflicts(
    table: Table, segments: Mapping[int, DemandSegment], period_column: int | None, mode_column: int | None
) -> None:
    """Raise InputError if the columns of `segments` differ in a period or a mode that each row also states."""
    periods = {(segment.begin_s, segment.end_s) for segment in segments.values() if not isnan(segment.begin_s)}
    for column, values in ((period_column, periods), (mode_column, {segment.vehicle for segment in segments.values()})):
        if column is not None and len(values) > 1:
            raise InputError(
                f"{table.source}: column '{table.header[column]}' conflicts with headings such as "
                f"'{table.header[next(iter(segments))]}', which also state a period or a mode. Remove one of them."
            )
