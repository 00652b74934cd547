"""Formats values in the current language, for the templates and the map."""

import math
import re
from typing import Any

from jinja2 import Environment, pass_context
from markupsafe import Markup, escape

from trafficopt.core.messages import Message, capitalize_first, get_language, join_messages, translate
from trafficopt.report.rule_titles import get_rule_title
from trafficopt.report.terms import get_term

KPI_LABELS = {
    "travel_time_h": Message("Travel time, h"),
    "person_time_h": Message("Person time, h"),
    "delay_h": Message("Delay, h"),
    "fuel_l": Message("Fuel, L"),
    "co2_kg": Message("CO₂, kg"),
    "nox_kg": Message("NOₓ, kg"),
    "pm_kg": Message("Particulates, kg"),
}
_FLAG_ADVICE_PATTERN = re.compile(r" \([^()]* --[a-z-]+\)|(?<=\.) (?:[^.]* )?--[a-z][^.]*\.")


def install_formatting(environment: Environment) -> None:
    """Add the filters, `_` and `ngettext` to `environment`, and make it translate every `Message` that it outputs.

    The template of `_("...", name=value)` is HTML with the placeholders of `Message`. Its values are escaped.
    """
    filters = (
        *(format_number, format_change_pct, format_interval, format_count, format_duration, format_euros),
        *(
            format_payback,
            get_rule_title,
            get_term,
            split_headline,
            format_tick_pct,
            count_decimals,
            count_error_decimals,
            capitalize_first,
            join_messages,
            remove_flag_advice,
            strip_article,
            translate,
        ),
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals.update(
        _=_translate_html, ngettext=_translate_plural_html, get_language=get_language, kpi_labels=KPI_LABELS
    )
    # Without `pass_context`, Jinja would translate a constant expression once, when it compiles the template.
    environment.finalize = pass_context(lambda context, value: translate(value))


def format_number(value: float, digits: int = 0, sign: str = "", unit: str = "") -> str:
    """Format `value` with thousands separators and a true minus sign. `sign="+"` also marks a positive value."""
    if not math.isfinite(value):
        return translate(Message("n/a"))
    return translate(Message(f"{{value:{sign}z,.{digits}f}}", value=float(value))) + unit


def count_decimals(magnitude: float) -> int:
    """Return the number of decimals with which a KPI of this `magnitude` shows a change of about 1%."""
    return sum(magnitude < limit for limit in (1000, 10, 1, 0.01))


def count_error_decimals(standard_error: float, minimum: int = 0) -> int:
    """Return the number of decimals, from `minimum` to 4, that shows the first digit of `standard_error`."""
    return max(sum(standard_error < limit for limit in (1, 0.1, 0.01, 0.001)), minimum)


def format_change_pct(value: float, digits: int = 2) -> str:
    return format_number(value, digits, "+", "%")


def format_tick_pct(value: float) -> str:
    return translate(Message("{value:zg}%", value=value))


def format_interval(bounds_pct: tuple[float, float]) -> str:
    low, high = map(format_change_pct, bounds_pct)
    return translate(Message("{low} to {high}", low=low, high=high))


def format_count(count: int, noun: str) -> str:
    """Return `count` with the English `noun`. A page that is translated uses `ngettext` instead."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_duration(seconds: float) -> str:
    minutes, remainder_s = divmod(round(seconds), 60)
    return f"{minutes} min {remainder_s} s" if minutes else f"{remainder_s} s"


def format_euros(amount: float) -> str:
    """Return whole euros, as in result.json and the spreadsheets, so that a total is the sum of its displayed parts."""
    sign = "−" * (round(amount) < 0)
    return translate(Message("{sign}€{amount:,.0f}", sign=sign, amount=abs(amount)))


def format_payback(years: float | None) -> str:
    if years is None:
        return Message("none shown")
    if years < 1 / 12:
        return Message("under a month")
    return (
        Message("{months:.1f} months", months=12 * years) if years < 1 else Message("{years:,.1f} years", years=years)
    )


def split_headline(verdict: str) -> tuple[str, str]:
    """Return the translated `verdict` up to its confidence interval or the end of its first sentence, and the rest."""
    finding, *rest = re.split(r"(?<=\.) | (?=\([^()]*95%)", translate(verdict), maxsplit=1)
    return finding, "".join(rest)


def strip_article(period: str) -> str:
    """Remove a leading "the", as in "the model's period", so that `period` can follow another article."""
    return translate(period).removeprefix("the ")


def remove_flag_advice(note: str) -> str:
    """Return the translated `note` without any parenthesis or later sentence that names a command-line flag."""
    return _FLAG_ADVICE_PATTERN.sub("", translate(note))


def _translate_html(template: str, plural: str = "", /, **values: Any) -> Markup:
    return Markup(translate(Message(template, plural, **values), escape))


def _translate_plural_html(singular: str, plural: str, count: int, /, **values: Any) -> Markup:
    return _translate_html(singular, plural, count=count, **values)
