"""Builds an OD matrix from cells, with the checks that apply to every file format."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.matrix import OdMatrix
from trafficopt.demand.readers.clock import format_clock
from trafficopt.demand.readers.mode_rows import select_motor_modes
from trafficopt.tables import FORMULA_REMEDY, Table, is_uncalculated_formula, matches_sum

_SPREADSHEET_ERROR = re.compile(r"#N/[AD]|#[A-Z/0]+[!?]")
_MAX_COMPARED_PERIODS = 2000  # more are the departure windows of single trips
_KEY_COLUMNS = ["origin", "destination", "begin_s", "end_s", "vehicle"]


def read_trip_counts(table: Table, columns: Sequence[int], *, allow_thousands: bool = True) -> np.ndarray:
    """Return the numbers of `columns` by row and column, NaN where empty. Raises InputError for a negative one."""
    table.check_unmerged(columns)
    trips = table.parse_numbers(columns, allow_thousands=allow_thousands)
    if len(negative_cells := np.argwhere(trips < 0)):
        row, column = negative_cells[0, 0], columns[negative_cells[0, 1]]
        location = f" in column '{table.header[column]}'" if table.header else ""
        suffix = f" ({len(negative_cells):,} counts are)" if len(negative_cells) > 1 else ""
        raise table.build_error(
            row, f"the count '{table.get_row(row)[column]}'{location} is negative{suffix}. Correct it, or write 0."
        )
    return trips


def read_zone_ids(table: Table, column: int, role: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct zone ids of `column`, and each row's index among them.

    Raises InputError, which names the column by `role`, for a missing or invalid id.
    """
    labels, label_index = table.factorize_column(column)
    for index, label in enumerate(labels):
        if problem := describe_invalid_id(label):
            raise table.build_error((label_index == index).argmax(), f"the {role} {problem}")
    # A no-break space or a decomposed accent does not distinguish zones.
    merged_index, zone_ids = pd.factorize(np.array([unicodedata.normalize("NFKC", label) for label in labels], object))
    return zone_ids, merged_index[label_index]


def describe_invalid_id(label: str) -> str:
    """Return why `label` cannot be a zone id, as the predicate of a sentence; empty for a valid id."""
    if is_uncalculated_formula(label):
        return f"{label} {FORMULA_REMEDY}"
    if "\ufffd" in label:
        return f"'{label}' has lost a character in an earlier conversion. Export the file again as UTF-8."
    if not label or _SPREADSHEET_ERROR.fullmatch(label):
        return f"is {label or 'missing'}. Fill it in, or remove the row."
    return ""


def build_cells(
    origins: np.ndarray,
    destinations: np.ndarray,
    trips: np.ndarray,
    begin_s: np.ndarray | float = np.nan,
    end_s: np.ndarray | float = np.nan,
    vehicle: np.ndarray | str = "",
) -> pd.DataFrame:
    """Return `OdMatrix.cells` for the positive `trips`. The arguments broadcast, so a square needs no list of pairs."""
    columns = {"origin": origins, "destination": destinations, "trips": trips, "begin_s": begin_s, "end_s": end_s}
    columns["vehicle"], has_trips = np.asarray(vehicle, dtype=object), trips > 0
    return pd.DataFrame(
        {name: np.broadcast_to(values, trips.shape)[has_trips] for name, values in columns.items()}, copy=False
    )


def build_matrix(
    source: str, frames: Sequence[pd.DataFrame], zone_ids: Iterable[str], notes: Iterable[str] = ()
) -> OdMatrix:
    """Concatenate `frames` from `build_cells` into a matrix of motor vehicles. `zone_ids` and `notes` may repeat.

    Raises InputError if there is no such trip, or if a total does not match its parts.
    """
    if not (frames := [frame for frame in frames if len(frame)]):
        raise InputError(f"{source}: the matrix holds no trips. Check that the export is complete.")
    cells, notes = pd.concat(frames, ignore_index=True), list(dict.fromkeys(notes))
    is_motor = select_motor_modes(source, cells["vehicle"], cells["trips"], notes, include_buses=False)
    if not is_motor.all():
        cells = cells[is_motor].reset_index(drop=True)
    # Factorizing the underlying arrays is several times faster than comparing string columns.
    keys = pd.DataFrame({name: pd.factorize(np.asarray(cells[name]))[0] for name in _KEY_COLUMNS}, copy=False)
    if repeated_count := int(keys.duplicated().sum()):
        notes.append(
            Message(
                "Rows that repeat a pair of zones were added to it: {repeated_count:,}.", repeated_count=repeated_count
            )
        )
        cells = cells.groupby(_KEY_COLUMNS, sort=False, dropna=False, as_index=False)["trips"].sum()[cells.columns]
    return OdMatrix(cells, tuple(dict.fromkeys(zone_ids)), source, tuple(notes))


def drop_summary_periods(frames: list[pd.DataFrame], notes: list[str]) -> list[pd.DataFrame]:
    """Return `frames` without each period whose trips equal those of the shorter periods within it.

    `notes` records these, and any other period that contains shorter ones.
    """
    if all(frame["begin_s"].isna().all() for frame in frames):
        return frames
    totals = pd.concat([frame.groupby(["begin_s", "end_s"])["trips"].agg(["sum", "size"]) for frame in frames])
    if len(totals := totals.groupby(level=[0, 1]).sum().reset_index()) > _MAX_COMPARED_PERIODS:
        return frames
    begins_s, ends_s, trips, cell_counts = totals.to_numpy(dtype=float).reshape(-1, 4).T
    is_counted = np.ones(len(totals), dtype=bool)
    for index in np.argsort(ends_s - begins_s):
        begin_s, end_s = begins_s[index], ends_s[index]
        is_inside = is_counted & (begins_s >= begin_s) & (ends_s <= end_s) & (ends_s - begins_s < end_s - begin_s)
        period = f"{format_clock(begin_s)}-{format_clock(end_s)}"
        if is_inside.sum() > 1 and matches_sum(trips[index], trips[is_inside].sum(), cell_counts[is_inside].sum()):
            notes.append(
                Message("The period {period} is the total of the periods within it, and is not counted.", period=period)
            )
            frames = [frame[(frame["begin_s"] != begin_s) | (frame["end_s"] != end_s)] for frame in frames]
            is_counted[index] = False
        elif is_inside.any():
            notes.append(
                Message(
                    "The period {period} contains shorter periods, and its trips are added to theirs.", period=period
                )
            )
    return frames
