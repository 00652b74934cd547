"""Finds a table's mode column, and selects the rows of motor vehicles."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import compress

import numpy as np
import pandas as pd

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.modes import Mode, classify_mode, find_modes
from trafficopt.tables import Table, format_quoted_names, matches_sum, normalize_heading, split_words

_MAX_MODE_COUNT = 200
_MODE_WORD = re.compile(r"modes?|modo|modus|modalita|mezzo|moyen|verkehrs(mittel|art|trager)|v(type|class)|travelmode")
_VEHICLE_HEADING = re.compile(
    r"(type|class|tipo|tipologia|classe|categori[ae])?(di|de)?(vehicle|veh|agent|veicolo|fahrzeug|kfz|vehicule)"
    r"(type|class|category|art|klasse|typ)?"
)
_CLASS_WORD = re.compile(r"class|classe|klasse|type|tipo|typ|tipologia|category|categori[ae]|kategorie")


def is_mode_heading(heading: str) -> bool:
    """Return whether `heading` names a column of modes, whatever the column holds."""
    words, name = split_words(heading), normalize_heading(heading)
    is_mode = any(map(_MODE_WORD.fullmatch, words)) or (name not in ("kfz", "veh") and _VEHICLE_HEADING.fullmatch(name))
    return bool(is_mode) and {"share", "split", "pct", "trips", "debit", "trafic"}.isdisjoint(words)


def find_mode_column(table: Table, columns: Collection[int]) -> int | None:
    """Return which of `columns` holds the modes: by its heading, or because its values name modes."""
    scores = {}
    first_row = table.get_row(0)
    for column in columns:
        heading = table.header[column]
        is_class = any(map(_CLASS_WORD.fullmatch, split_words(heading)))
        if not (is_mode_heading(heading) or is_class or classify_mode(first_row[column], strict=True)):
            continue
        labels = table.get_labels(column)[:_MAX_MODE_COUNT]
        is_known = [classify_mode(label, strict=not is_mode_heading(heading)) is not None for label in labels]
        # "light" and "heavy" alone may describe congestion, and "total" anything.
        has_phrase = any(find_modes(split_words(label))[0] for label in compress(labels, is_known))
        # "survey_mode" with no known value is another kind of mode.
        is_plain = len(split_words(heading)) == 1 or _VEHICLE_HEADING.fullmatch(normalize_heading(heading))
        if (
            (is_mode_heading(heading) and (is_plain or any(is_known)))
            or (has_phrase and (is_class or (all(labels) and np.mean(is_known) >= 0.5)))
            or (is_class and all(is_known))
        ):
            scores[column] = (np.mean(is_known), len(labels))
    return max(scores, key=scores.__getitem__, default=None)


def check_modes(table: Table, column: int, remedy: str) -> None:
    """Raise InputError, ending in `remedy`, if a column has several values and one of them is not a known mode."""
    phrases = {label: tuple(find_modes(split_words(label))[0].values()) for label in table.get_labels(column)}
    phrase_counts = Counter(phrases.values())
    for label in phrases:
        mode = classify_mode(label)
        # "car_base" and "car_project" differ by something other than the mode.
        is_variant = phrase_counts[phrases[label]] > 1 and mode in (Mode.CAR, Mode.SCOOTER, Mode.HEAVY)
        if (len(phrases) > 1 and mode is None) or (is_variant and not classify_mode(label, strict=True)):
            raise table.build_label_error(
                column,
                label,
                "is not a known mode. Rename it to car, van, motorcycle, truck, bus, transit, bicycle or walk, "
                f"{remedy}.",
            )


def select_motor_modes(
    source: str, mode_names: pd.Series, values: pd.Series, notes: list[str], *, include_buses: bool
) -> np.ndarray:
    """Return which of `mode_names` are motor vehicles, and append a note on the others to `notes`.

    `values` are their trips or counts. A total is excluded if its parts are listed. Raises InputError if it differs
    from their sum, or if there is no motor vehicle.
    """
    label_index, labels = pd.factorize(np.asarray(mode_names, dtype=object))
    mode_totals = np.bincount(label_index, values)
    modes = [classify_mode(label) for label in labels]

    def match_modes(*expected: Mode | None) -> np.ndarray:
        return np.array([mode in expected for mode in modes], dtype=bool)

    is_part = match_modes(Mode.CAR, Mode.SCOOTER, Mode.HEAVY, None)
    is_bus, is_other = match_modes(Mode.BUS), match_modes(Mode.OTHER)
    is_total = match_modes(Mode.TOTAL, Mode.MOTOR_TOTAL)
    if is_total.all() or (not is_part.any() and Mode.MOTOR_TOTAL in modes):
        index = modes.index(Mode.MOTOR_TOTAL) if Mode.MOTOR_TOTAL in modes else 0
        is_part[index], is_total[index], include_buses = True, False, False
    sums = [mode_totals[mask].sum() for mask in (is_part | is_bus | is_other, is_part | is_bus, is_part)]
    for index in np.flatnonzero(is_total).tolist():
        if not any(matches_sum(mode_totals[index], total, len(values)) for total in sums):
            raise InputError(
                f"{source}: the mode '{labels[index]}' is read as a total of {mode_totals[index]:,.10g}, but the other "
                f"modes add up to {sums[0]:,.10g}. Keep either the total or its parts."
            )
        notes.append(Message("The mode '{mode}' is a total, and is not counted.", mode=labels[index]))
    is_selected = is_part | (is_bus & include_buses)
    is_excluded = ~is_selected & ~is_total
    excluded_names = format_quoted_names(labels[is_excluded])
    if not is_selected.any():
        raise InputError(
            f"{source}: the only mode is {excluded_names}, which is not simulated. Specify motor vehicles."
        )
    if excluded_names:
        notes.append(
            Message(
                "{count:,.0f} trips by {excluded_names} are not simulated.",
                count=mode_totals[is_excluded].sum(),
                excluded_names=excluded_names,
            )
        )
    if unknown_names := [label for label, mode in zip(labels, modes, strict=True) if label and mode is None]:
        notes.append(
            Message(
                "These are not known modes, and are read as cars: {names}.", names=format_quoted_names(unknown_names)
            )
        )
    return is_selected[label_index]
