"""The period, mode and unit of a demand segment: a column, a sheet or an OMX matrix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import isnan, nan

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.readers.clock import DAY_S, parse_clock
from trafficopt.demand.readers.headings import Heading, parse_heading

MAX_RATE_INTERVAL_S = 4 * 3600  # the mean flow of a longer interval does not represent a peak

_CLOCK_IN_PROSE = re.compile(r"\d[:.h][0-5]\d\s*(?:[-–—]|to|bis|alle|à)|\d ?(?:[ap]m|uhr)\b|\b(?:d?alle|ore) \d", re.I)


@dataclass(frozen=True)
class DemandSegment:
    """What the numbers of a column or table represent. Times are seconds after midnight, NaN where unknown."""

    begin_s: float = nan
    end_s: float = nan
    vehicle: str = ""
    unit: Heading | None = None  # the heading that states the interval to which the numbers refer
    is_title_unit: bool = False

    def apply_defaults(self, defaults: DemandSegment) -> DemandSegment:
        """Return this segment, with the missing fields taken from `defaults`."""
        period_source = defaults if isnan(self.begin_s) else self
        has_unit = self.unit and (self.unit.interval_s or not (defaults.unit and defaults.unit.is_rate))
        unit_source = self if has_unit else defaults
        return DemandSegment(
            period_source.begin_s,
            period_source.end_s,
            self.vehicle or defaults.vehicle,
            unit_source.unit,
            unit_source.is_title_unit,
        )


def build_segment(source: str, heading: Heading) -> DemandSegment:
    """Return the segment of a column of trips or counts. Raises InputError for a unit that is not understood."""
    if heading.unknown_unit:
        raise _build_unit_error(source, heading, heading.unknown_unit)
    begin_s, end_s = heading.period_s or (nan, nan)
    return DemandSegment(
        begin_s, end_s, heading.mode_name, heading if heading.interval_s or heading.names_day else None
    )


def is_partition(segments: Collection[DemandSegment]) -> bool:
    """Return whether no two of `segments` can hold the same trips: each names a distinct mode, period or both."""
    patterns = {(bool(segment.vehicle), isnan(segment.begin_s)) for segment in segments}
    keys = {(segment.vehicle, str(segment.begin_s), str(segment.end_s)) for segment in segments}
    return len(patterns) == 1 and len(keys) == len(segments)


def parse_titles(source: str, titles: Sequence[str], notes: list[str]) -> DemandSegment:
    """Return the segment that the `titles` of a table state, the first taking precedence, and append to `notes`.

    Titles are prose, so unknown words are allowed. Raises InputError for a scale such as "thousands", and for a title
    that names only persons, tonnes, travel times or distances.
    """
    segment = DemandSegment()
    for title in filter(None, titles):
        heading = parse_heading(title)
        if heading.scale or heading.names_payload or heading.names_skim:
            raise _build_unit_error(source, heading, heading.scale or " ".join(heading.unknown_words))
        is_plain = not heading.unknown_words
        period_s = heading.period_s if is_plain or _CLOCK_IN_PROSE.search(title) else None
        mode_name = heading.mode_name if is_plain or heading.names_quantity else ""
        if period_s and isnan(segment.begin_s):
            notes.append(Message("The period is taken from the title '{title}'.", title=title))
        if mode_name and not segment.vehicle:
            notes.append(Message("The vehicle is taken from the title '{title}'.", title=title))
        has_unit = heading.interval_s and (is_plain or heading.names_quantity or heading.interval_s == DAY_S)
        has_unit = has_unit or (is_plain and heading.names_day and heading.names_quantity)
        segment = segment.apply_defaults(
            DemandSegment(*(period_s or (nan, nan)), mode_name, heading if has_unit else None, True)
        )
    return segment


def parse_start_times(headings: Sequence[str]) -> list[DemandSegment] | None:
    """Return the periods of columns that are headed by their start times, such as 07:00 and 07:15; otherwise None."""
    starts_s = [parse_clock(heading) for heading in headings]
    if len(set(starts_s)) < 2 or any(map(isnan, starts_s)):
        return None
    step_s = float(np.diff(np.unique(starts_s)).min())
    step_s = step_s if step_s <= MAX_RATE_INTERVAL_S else 3600
    return [DemandSegment(start_s, start_s + step_s) for start_s in starts_s]


def compute_unit_factor(
    source: str, segment: DemandSegment, duration_s: np.ndarray | float, notes: list[str]
) -> np.ndarray:
    """Return the factor that converts the numbers of `segment` to vehicles in `duration_s` (an hour where it is NaN).

    Raises InputError for daily totals, and for an interval that only a title mentions.
    """
    if (unit := segment.unit) is None:
        return np.ones(())
    is_timed, duration_s = not np.isnan(duration_s).any(), np.nan_to_num(duration_s, nan=3600)
    interval_s = unit.interval_s or DAY_S
    is_long = interval_s > MAX_RATE_INTERVAL_S
    describes_survey = not unit.interval_s or (segment.is_title_unit and (is_long or not unit.is_rate))
    if (is_timed and describes_survey) or np.all(duration_s == interval_s):
        return np.ones(())
    if is_long:
        raise InputError(
            f"{source}: '{unit.text}' denotes a daily total (a day's vehicles, or those of more than "
            f"{MAX_RATE_INTERVAL_S // 3600} hours). Specify those of the simulated period, with its begin and end."
        )
    if describes_survey:
        raise InputError(
            f"{source}: the title '{unit.text}' mentions {interval_s / 60:g} minutes, but the rows have no period. "
            "Add the columns 'begin' and 'end', or state the unit in the heading, as in 'flow (veh/h)'."
        )
    notes.append(
        Message(
            "'{unit}' is read as vehicles per {minutes:g} minutes, and scaled to each period.",
            unit=unit.text,
            minutes=interval_s / 60,
        )
    )
    return np.asarray(duration_s / interval_s)


def _build_unit_error(source: str, heading: Heading, unit: str) -> InputError:
    return InputError(
        f"{source}: '{unit}' in '{heading.text}' is not a supported unit. The numbers must be vehicles, in total or "
        f"per interval (veh/h, veh/15 min). Convert them if necessary, and remove '{unit}' from the heading."
    )
