"""The bus lines of a period, as results identify them."""

from dataclasses import dataclass

from trafficopt.network.buses.services import format_line_name


@dataclass(frozen=True)
class BusLine:
    """One direction of a line. The field names are keys of result.json."""

    line: str
    direction: str
    journeys: int  # in the period
    coverage_pct: float = 100.0  # the share of the routes' length that is simulated
    timetable_s: float | None = None  # the mean scheduled time on that part

    @property
    def name(self) -> str:
        return format_line_name(self.line, self.direction)
