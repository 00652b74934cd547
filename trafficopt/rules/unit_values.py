"""The unit values of the appraisal. The table `[unit_values]` of a rules file replaces any of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from trafficopt.core.messages import Message

_HANDBOOK = "European Commission, Handbook on the external costs of transport, version 2019 – 1.1 (doi 10.2832/51388)"


@dataclass(frozen=True)
class UnitValue:
    """The field names are keys of result.json."""

    value: float
    unit: str
    source: str


_DEFAULT_UNIT_VALUES = {
    "time_eur_per_h": UnitValue(
        9.35,
        Message("EUR per person-hour"),
        Message(
            "{source}: the mean of the values for commuting and for personal short trips in Italy; 2016 prices, not "
            "checked against the text",
            source=_HANDBOOK,
        ),
    ),
    "fuel_eur_per_l": UnitValue(
        0.8, Message("EUR per litre"), Message("assumed: the price of petrol and diesel without taxes")
    ),
    "co2_eur_per_t": UnitValue(
        100.0,
        Message("EUR per tonne"),
        Message(
            "{source}: the central avoidance cost to 2030; 2016 prices, not checked against the text", source=_HANDBOOK
        ),
    ),
    "days_per_year": UnitValue(250.0, Message("days"), Message("assumed: the working days")),
}


def build_unit_values(user_values: Mapping[str, float]) -> dict[str, UnitValue]:
    """Return every unit value by name: the one in `user_values`, or else the built-in one."""
    return {
        name: replace(default, value=user_values[name], source=Message("the rules file"))
        if name in user_values
        else default
        for name, default in _DEFAULT_UNIT_VALUES.items()
    }
