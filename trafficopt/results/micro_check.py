"""The result of a plan's microscopic confirmation."""

from dataclasses import dataclass

from trafficopt.core.messages import Message
from trafficopt.network.arrays import Flags
from trafficopt.results.statistics import Comparison

MAX_TELEPORT_FRACTION = 0.005  # of the vehicles in a valid run


@dataclass(frozen=True, eq=False)
class MicroCheck:
    """`comparison` covers the whole network: microscopic where `is_microscopic`, and mesoscopic elsewhere."""

    comparison: Comparison
    trip_count: int  # of the trips that are simulated microscopically, in whole or in part
    is_microscopic: Flags  # by junction
    rerouting_inside_pct: float = 100.0  # of the distance that the plan moves to other streets
    subarea_count: int = 1
    attempt: int = 1  # above 1 after a longer plan has failed
    is_user_model: bool = False  # the user's own configuration ran, whose `end` may leave trips unfinished
    reference: str = "reassigned"  # the baseline of `comparison`: "untouched" or "reassigned"
    limits_co2: bool = True  # whether a significant rise in CO2 fails the check

    @property
    def is_whole_network(self) -> bool:
        return bool(self.is_microscopic.all())

    @property
    def baseline_gridlock_reason(self) -> str | None:
        """Why the runs without the plan are invalid, or None. No change to the plan can remove this failure."""
        return self._describe_gridlock(0, Message("without the plan"))

    @property
    def gridlock_reason(self) -> str | None:
        """Why the runs with or without the plan are invalid, or None."""
        return self.baseline_gridlock_reason or self._describe_gridlock(1, Message("with the plan"))

    @property
    def failure_reason(self) -> str | None:
        """Why the plan failed, or None if it is confirmed."""
        if self.gridlock_reason:
            return self.gridlock_reason
        if self.comparison.is_harmful:
            return Message("person time rises") if self.comparison.counts_persons else Message("travel time rises")
        if not self.comparison.significant:
            return Message("there is no significant gain")
        return Message("CO2 rises") if self.limits_co2 and self.comparison.kpis["co2_kg"].is_deterioration else None

    @property
    def verdict(self) -> str:
        reason = self.failure_reason
        outcome = (
            Message("Microscopic confirmation failed: {reason}", reason=reason)
            if reason
            else Message("Confirmed in microscopic SUMO")
        )
        if self.gridlock_reason:
            return Message("{outcome}.", outcome=outcome)
        if self.comparison.counts_persons:
            outcome = Message(
                "{outcome} (person time {change_pct:+.2f}%)",
                outcome=outcome,
                change_pct=self.comparison.judged_time.change_pct,
            )
        change_pct, (low, high) = self.comparison.travel_time.change_pct, self.comparison.travel_time.ci95_pct
        subareas = Message("{count:,} subarea", "{count:,} subareas", count=self.subarea_count)
        coverage = (
            ""
            if self.is_whole_network
            else Message(", microscopic in {subareas} and mesoscopic outside", subareas=subareas)
        )
        return Message(
            "{outcome}. Total travel time changes by {change_pct:+.2f}% ({low:+.2f}% to {high:+.2f}%){coverage}.",
            outcome=outcome,
            change_pct=change_pct,
            low=low,
            high=high,
            coverage=coverage,
        )

    def _describe_gridlock(self, arm_index: int, arm: str) -> str | None:
        unfinished = self.comparison.unfinished
        is_truncated = self.is_user_model and unfinished[0] > 0
        if unfinished[arm_index] > is_truncated * (unfinished[0] + MAX_TELEPORT_FRACTION * self.trip_count):
            return Message("traffic is gridlocked {arm}", arm=arm)
        if (fraction := self.comparison.teleports[arm_index] / max(self.trip_count, 1)) > MAX_TELEPORT_FRACTION:
            return Message("{fraction:.1%} of the vehicles are teleported {arm}", fraction=fraction, arm=arm)
        return None
