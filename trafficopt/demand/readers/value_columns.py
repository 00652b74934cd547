"""Selects the columns that hold the trips of a matrix or the vehicles of a count."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.readers.clock import DAY_S, parse_clock
from trafficopt.demand.readers.demand_segments import (
    MAX_RATE_INTERVAL_S,
    DemandSegment,
    build_segment,
    is_partition,
    parse_start_times,
)
from trafficopt.demand.readers.headings import Heading, parse_heading
from trafficopt.tables import (
    Table,
    format_quoted_names,
    is_total,
    matches_sum,
    normalize_heading,
    normalize_name,
    split_words,
)

UNIT_HEADINGS = ("unit", "units", "uom", "unita", "unitadimisura", "einheit", "unite")

_DESCRIPTIVE = re.compile(
    r"dist|time|tempo|cost|length|speed|km$|dura|dauer|duree|lunghezza|velocita|entfernung|vitesse"
)
_IDENTIFIER_WORDS = ("id", "row", "index", "no", "nr", "year", "anno", "jahr", "annee", "minutes", "minuti", "minuten")
_WEIGHT = re.compile(
    r"(exp|expansion|grossing(up)?|scal(e|ing)|sampl(e|ing)|survey|trip|person|household|hh|final|adjustment|correction"
    r"|weight(ing)?|conversion|hochrechnungs|gewichtungs|korrektur|ophoog|weeg)?"
    r"(weights?|weighting|w[g]?t|wght|fac?tor|fattore|faktor|facteur|pes[io]|gewicht(ung)?|poids|ponderation|fexp?"
    r"|multiplier|scale|expansion|coeff?(icient)?e?)(di|de|d)?(e[sx]pansion?e?|expansao|riporto|redressement)?"
)
# The CSV matrices of Transportation Networks for Research have this heading, and assignments read it as vehicles.
_TNTP_HEADING = "Ton"


def is_value_heading(text: str) -> bool:
    """Return whether a heading names a quantity of trips or vehicles, a mode or a period."""
    heading = parse_heading(text)
    return heading.names_quantity or heading.names_segment or parse_clock(text) >= 0


def find_unit_column(table: Table, columns: Collection[int]) -> int | None:
    """Return which of `columns` states the unit, by its heading or its value. Raises InputError for mixed units."""
    column = table.find_column(UNIT_HEADINGS)
    if column is None or column not in columns:
        cells = table.get_row(0)
        candidates = (column for column in columns if _is_unit_name(cells[column]))
        return next((column for column in candidates if len(table.get_labels(column)) == 1), None)
    if len(units := list(filter(None, table.get_labels(column)))) > 1:
        raise InputError(
            f"{table.source}: column '{table.header[column]}' has the units {format_quoted_names(units)}. "
            "Keep the rows of one."
        )
    return column


def select_value_columns(
    table: Table, free_columns: Collection[int], value_name: str, notes: list[str]
) -> dict[int, DemandSegment]:
    """Return the one column of values among `free_columns`, or one for each period or mode, with their segments.

    `value_name` is the conventional heading, for messages. Raises InputError if the choice or the unit is ambiguous,
    or if another column holds weights.
    """
    segments = _select_columns(table, free_columns, value_name, notes)
    # The values may or may not include expansion weights, so only weights of 1 are unambiguous.
    for column in sorted(set(free_columns) - segments.keys()):
        heading = table.header[column]
        is_weight = _WEIGHT.fullmatch(normalize_name(heading)) and table.is_numeric(column)
        if is_weight and (np.abs(table.parse_numbers(column, allow_thousands=False) - 1) > 0).any():
            raise InputError(
                f"{table.source}: column '{heading}' may be an expansion weight. Multiply "
                f"'{table.header[next(iter(segments))]}' by it, unless that is already done, and remove '{heading}'."
            )
    return segments


def _select_columns(
    table: Table, free_columns: Collection[int], value_name: str, notes: list[str]
) -> dict[int, DemandSegment]:
    texts = {column: table.header[column] for column in free_columns if table.header[column]}
    headings = {column: parse_heading(text) for column, text in texts.items()}
    headings = {column: heading for column, heading in headings.items() if not _is_descriptive(heading)}
    start_columns = [column for column, text in texts.items() if parse_clock(text) >= 0]
    start_segments = dict(
        zip(start_columns, parse_start_times([texts[column] for column in start_columns]) or [], strict=False)
    )
    segment_columns = [
        column
        for column, heading in headings.items()
        if column in start_segments
        or (heading.names_segment and not heading.unknown_unit and not _is_text_column(table, column))
    ]
    other_headings = {column: heading for column, heading in headings.items() if column not in segment_columns}
    quantities = {column: heading for column, heading in other_headings.items() if _is_quantity(heading)}
    named_columns = _select_explicit_columns(
        {column: heading for column, heading in quantities.items() if table.is_numeric(column)} or quantities
    )
    total_columns = [column for column in other_headings if column in named_columns or is_total(texts[column])]
    numeric_columns = [column for column in other_headings if table.is_numeric(column)]
    if value_name != "trips":  # a table of counts has many numeric attributes, so a heading must name the quantity
        numeric_columns = [column for column in numeric_columns if headings[column].names_quantity]
    unit_column = find_unit_column(table, free_columns)
    if unit_column is not None and (unit := max(table.get_labels(unit_column))):
        headings = {column: parse_heading(f"{text} ({unit})") for column, text in texts.items()}
    if segment_columns and (named_columns or set(numeric_columns) <= set(total_columns)):
        segments = {
            column: start_segments.get(column) or build_segment(table.source, headings[column])
            for column in segment_columns
        }
        if not total_columns or any(_is_sum(table, column, segment_columns) for column in total_columns):
            if not is_partition(segments.values()) or len({headings[column].year for column in segments}) > 1:
                raise _build_choice_error(table, list(segments), value_name)
            defaults = next(
                (build_segment(table.source, headings[column]) for column in named_columns), DemandSegment()
            )
            return {
                column: segment.apply_defaults(replace(defaults, vehicle="")) for column, segment in segments.items()
            }
    candidates = named_columns or [*numeric_columns, *segment_columns]
    if not candidates:
        raise InputError(
            f"{table.source}: none of the columns {format_quoted_names(filter(None, table.header))} holds "
            f"{value_name}. Add a column of numbers named '{value_name}'."
        )
    if len(candidates) > 1 or (not named_columns and segment_columns):
        raise _build_choice_error(table, list(dict.fromkeys([*candidates, *total_columns])), value_name)
    heading = headings[column := candidates[0]]
    if segment_columns:
        ignored_names = format_quoted_names([texts[segment_column] for segment_column in segment_columns])
        notes.append(
            Message(
                "Column '{column}' is read, and not {ignored_names}, whose sum differs from it.",
                column=texts[column],
                ignored_names=ignored_names,
            )
        )
    elif not named_columns:
        notes.append(Message("{values!c} are read from column '{column}'.", values=value_name, column=texts[column]))
    if heading.text.title() == _TNTP_HEADING and value_name == "trips":
        notes.append(Message("Each unit in column '{column}' is simulated as one vehicle.", column=heading.text))
        return {column: DemandSegment()}
    if value_name != "trips" and heading.unknown_words:
        heading = replace(heading, unknown_unit=heading.unknown_unit or heading.unknown_words[0])
    return {column: build_segment(table.source, heading)}


def _is_descriptive(heading: Heading) -> bool:
    """Return whether a heading names a distance, a travel time or an identifier."""
    if heading.interval_s and heading.names_quantity:
        return False
    last_words = split_words(heading.text)[-1:]
    return bool(_DESCRIPTIVE.search(normalize_heading(heading.text))) or any(
        word in _IDENTIFIER_WORDS for word in last_words
    )


def _is_unit_name(cell: str) -> bool:
    """Return whether a cell is only a unit: veh/h, 24h, persons, thousands."""
    heading = parse_heading(cell)
    if heading.unknown_words:
        return heading.names_payload or heading.unknown_words == (heading.scale,)
    return bool(heading.interval_s and (heading.names_quantity or heading.interval_s == DAY_S))


def _is_quantity(heading: Heading) -> bool:
    """Return whether the text outside the brackets names a quantity and nothing unknown."""
    stem = parse_heading(re.sub(r"[(\[].*?[)\]]", " ", heading.text))
    return (stem.names_quantity and not stem.unknown_words) or (heading.is_rate and not heading.unknown_words)


def _select_explicit_columns(headings: dict[int, Heading]) -> list[int]:
    """Of several quantities, daily totals are descriptive, and a rate is unambiguous where a plain count is not."""
    columns = [column for column, heading in headings.items() if (heading.interval_s or 0) <= MAX_RATE_INTERVAL_S]
    columns = [column for column in columns if not headings[column].unknown_unit] or columns
    rates = [column for column in columns if headings[column].is_rate]
    is_one_year = len({headings[column].year for column in columns}) == 1
    return (rates if is_one_year else []) or columns or list(headings)


def _is_text_column(table: Table, column: int) -> bool:
    return not table.is_numeric(column) and not set(table.get_labels(column)) <= {"", "-", "–"}


def _is_sum(table: Table, total_column: int, segment_columns: list[int]) -> bool:
    if not table.is_numeric(total_column):
        return False
    values = table.parse_numbers([total_column, *segment_columns])
    return bool(matches_sum(values[:, 0], np.nansum(values[:, 1:], axis=1), len(segment_columns)).all())


def _build_choice_error(table: Table, columns: list[int], value_name: str) -> InputError:
    return InputError(
        f"{table.source}: any of the columns {format_quoted_names(table.header[column] for column in columns)} "
        f"could hold the {value_name}. Name the correct one '{value_name}', and remove the others."
    )
