"""Round class limits for legends, and tick values for axes."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from trafficopt.core.messages import Message

_MIN_AXIS_SPAN_PCT = 1.0  # a narrower axis would make sampling error look like an effect


def compute_class_limits(max_value: float, fractions: Sequence[float], min_limit: float) -> list[float]:
    """Return round limits near these `fractions` of `max_value`, and not below `min_limit`.

    Fractions that differ by a factor of 2.5 or more give distinct limits.
    """
    max_value = max(max_value, min_limit / fractions[0])
    return [_round_down(max_value * fraction * 1.0001) for fraction in fractions]


def format_class_labels(limits: Sequence[float], unit: str = "") -> list[str]:
    """Return a label for each class that `numpy.digitize` makes from `limits`."""
    texts = [Message("{limit:,.9g}", limit=limit) for limit in limits]
    ranges = (Message("{low}–{high}{unit}", low=low, high=high, unit=unit) for low, high in pairwise(texts))
    return [
        Message("under {limit}{unit}", limit=texts[0], unit=unit),
        *ranges,
        Message("{limit}{unit} or more", limit=texts[-1], unit=unit),
    ]


def compute_ticks(low: float, high: float) -> list[float]:
    """Return a few round values, from at or below `low` to at or above `high`."""
    step = _round_down((high - low) / 2.5) if high > low else 1.0
    first_index = math.floor(low / step)
    return [index * step for index in range(first_index, max(math.ceil(high / step), first_index + 1) + 1)]


def compute_interval_ticks(intervals_pct: Iterable[tuple[float, float]]) -> list[float]:
    """Return the ticks of an axis that covers zero and all of `intervals_pct`."""
    bounds = [0.0, *(bound for interval in intervals_pct for bound in interval)]
    return compute_ticks(min(*bounds, max(bounds) - _MIN_AXIS_SPAN_PCT), max(bounds))


def _round_down(value: float) -> float:
    """Return the largest of 1, 2, 5, 10, 20... (or 0.5, 0.2...) that is at most the positive `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * max((step for step in (2, 5) if step * power <= value), default=1)
