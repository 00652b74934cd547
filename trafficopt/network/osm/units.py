"""Parses the numbers and lengths in OpenStreetMap tag values."""

import re

_NUMBER = r"\d{1,9}(?:[.,]\d+)?"
_FEET_AND_INCHES = re.compile(rf"({_NUMBER})\s*(?:'|′|’|ft|feet)\s*({_NUMBER})?")
_UNITS_PER_METRE = {"cm": 100, "mm": 1000, '"': 1 / 0.0254}


def parse_numbers(text: str) -> list[float]:
    """Return every unsigned number in `text`. A comma is a decimal separator."""
    return [float(number.replace(",", ".")) for number in re.findall(_NUMBER, text)]


def parse_length_m(text: str) -> float | None:
    """Return the smallest length in a value such as `6.5`, `5;7 m`, `650 cm` or `19'11"`, or None if it has none."""
    lengths_m = []
    for value in text.split(";"):
        if imperial := _FEET_AND_INCHES.search(value):
            feet, inches = parse_numbers(f"{imperial[1]} {imperial[2] or 0}")
            lengths_m.append(round((12 * feet + inches) * 0.0254, 2))
        else:
            divisor = next((count for unit, count in _UNITS_PER_METRE.items() if unit in value), 1)
            lengths_m += [number / divisor for number in parse_numbers(value)]
    return min(lengths_m, default=None)
