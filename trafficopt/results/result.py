"""The result of optimising or evaluating a plan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from trafficopt.core.messages import Message
from trafficopt.edits import Edit
from trafficopt.edits.base import EditLocation, UnitCost
from trafficopt.network.arrays import Floats
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState
from trafficopt.results.appraisal import Appraisal, ObjectiveChange
from trafficopt.results.effects import Effects
from trafficopt.results.given import GivenWorks
from trafficopt.results.junctions import JunctionResults
from trafficopt.results.micro_check import MAX_TELEPORT_FRACTION, MicroCheck
from trafficopt.results.records import HARM_THRESHOLD_PCT, MODEL_NAMES, LaneVariantEstimate, PlanStatus, StepMeasurement
from trafficopt.results.statistics import Comparison, LineChange
from trafficopt.rules import Check, Violation

NOT_ASSESSED = Message("Safety, parking and induced demand are not assessed.")
NO_MICRO_NOTE = Message("The plan has not been confirmed in microscopic SUMO. Evaluate it without --no-micro for that.")


@dataclass(frozen=True)
class DescribedEdit:
    """An edit with its description.

    Lane counts are (along the edit's direction, against it) on its first segment. They and `lanes_basis` are None if
    the edit changes no lane count.
    """

    edit: Edit
    entry: dict[str, Any]  # as in plan.json
    sentence: str
    street: str
    from_street: str
    to_street: str
    location: EditLocation
    length_m: float | None  # None unless the location is a section
    lanes_before: tuple[int, int] | None
    lanes_after: tuple[int, int] | None
    lanes_basis: str | None  # "tagged", "given" or "assumed"
    bans_movement: bool
    unit_cost: UnitCost  # the built-in one, or the row of the user's table
    estimate_pct: float | None = None  # the route model's marginal change in travel time due to this edit
    so_far_pct: float | None = None  # the cumulative change, up to and including this edit
    lane_variants: tuple[LaneVariantEstimate, ...] = ()  # empty if no lane count near it is assumed
    measurement: StepMeasurement | None = None  # None unless the search tested this edit's step
    is_kept: bool = False  # whether the search started from it

    @property
    def cost_basis(self) -> str:
        """What the built-in unit cost covers, or the name of the user's table."""
        return self.unit_cost.basis


@dataclass(frozen=True)
class RejectedEdit:
    """A highly ranked edit that violates the rules."""

    edit: DescribedEdit
    violations: tuple[Violation, ...]


@dataclass(frozen=True)
class SearchStatistics:
    """The effort of the search, excluding the equilibration of the baseline and the confirmation of the plan."""

    sumo_run_count: int = 0
    evaluated_plan_count: int = 0
    estimate_count: int = 0  # of route-model evaluations
    duration_s: float = 0.0
    evaluations: tuple[tuple[int, float, bool], ...] = ()  # cumulative SUMO runs, measured gain in %, whether accepted
    episode_gains: tuple[float, ...] = ()  # in %, relative to the best plan at the time of each episode


@dataclass(frozen=True, eq=False)
class Flows:
    """Traffic by edge, as means over the confirmation's replications. Pairs are (before, after)."""

    network_state: NetworkState  # after the plan
    per_hour: tuple[Floats, Floats]
    delay_s: tuple[Floats, Floats]  # per vehicle, above the time at the speed limit; 0 on an unused edge
    co2_kg: tuple[Floats, Floats] | None = None  # per hour: the total, allocated by time and distance


@dataclass(frozen=True)
class OtherPeak:
    """The plan's comparison in the second demand period."""

    period: str
    comparison: Comparison


@dataclass(frozen=True, eq=False)
class PlanResult:
    """A plan with its comparisons and checks. `optimize` leaves `edits` empty unless the gain is significant."""

    method: str  # "given" for a plan that was passed to `evaluate`
    network: Network = field(repr=False)
    period: str
    trip_count: int
    peak_hour_trip_count: int
    demand_source: str
    edits: tuple[DescribedEdit, ...]
    comparison: Comparison
    flows: Flows = field(repr=False)
    rule_check: Check
    retimed_signals: tuple[str, ...]  # by their street names
    notes: tuple[str, ...]  # assumptions and omissions, the most important first
    seed: int
    wall_s: float
    search: SearchStatistics = SearchStatistics()
    rejected_edits: tuple[RejectedEdit, ...] = ()
    unconfirmed_plan: tuple[tuple[DescribedEdit, ...], Comparison] | None = None  # the search's plan, if it failed
    calibrated: bool = False
    other_peak: OtherPeak | None = None
    micro: MicroCheck | None = None
    micro_error: str = ""  # why microscopic SUMO could not be run; the run is then unfinished
    dropped_edits: tuple[DescribedEdit, ...] = ()  # removed from the search's plan after it failed in microscopic SUMO
    effects: Effects | None = None
    bus_lines: tuple[LineChange, ...] = ()  # in the first period
    bus_lines_model: Literal["microscopic", "mesoscopic"] = "mesoscopic"
    junctions: JunctionResults | None = field(default=None, repr=False)
    objective: ObjectiveChange | None = None
    appraisal: Appraisal | None = None
    given: GivenWorks | None = None  # if set, `comparison` and `flows` start from the network with these edits
    versions: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None  # the run directory

    @property
    def rejection_reason(self) -> str | None:
        """Why the plan is not recommended even if its gain in the first period is significant, or None."""
        if (fraction := max(self.comparison.teleports) / self.trip_count) > MAX_TELEPORT_FRACTION:
            return Message(
                "traffic is gridlocked in the model ({fraction:.1%} of the vehicles are teleported), so no gain is "
                "claimed",
                fraction=fraction,
            )
        if other_peak := self.other_peak:
            change_pct = other_peak.comparison.judged_time.change_pct
            if other_peak.comparison.is_harmful:
                return Message(
                    "it slows the {period} by {change_pct:.2f}%", period=other_peak.period, change_pct=change_pct
                )
            # Gridlock in some replications widens the confidence interval too much for `is_harmful`.
            if change_pct > max(-self.comparison.judged_time.change_pct, HARM_THRESHOLD_PCT):
                return Message(
                    "it may slow the {period} by more than it gains ({change_pct:+.2f}% on average)",
                    period=other_peak.period,
                    change_pct=change_pct,
                )
        if self.rule_check.violations:
            return Message("it violates a rule")
        micro_failure = self.micro.failure_reason if self.micro else None
        return (
            Message("it failed in microscopic SUMO, where {micro_failure}", micro_failure=micro_failure)
            if micro_failure
            else None
        )

    @property
    def model(self) -> Literal["microscopic", "mesoscopic"]:
        """The model that `comparison` comes from."""
        return "microscopic" if self.micro and self.micro.is_user_model else "mesoscopic"

    @property
    def status(self) -> PlanStatus:
        """A significant gain with no `rejection_reason` is "recommended" once confirmed, and "screened" until then."""
        if not self.edits or not self.comparison.significant:
            return "no_gain"
        if self.rejection_reason:
            return "rejected"
        return "recommended" if self.micro else "screened"

    @property
    def recommended(self) -> bool:
        """Whether `status` is "recommended"."""
        return self.status == "recommended"

    @property
    def micro_verdict(self) -> str:
        """The result of the microscopic confirmation as text. Empty if there is neither a check nor an edit."""
        return self.micro.verdict if self.micro else NO_MICRO_NOTE if self.edits else ""

    @property
    def verdict(self) -> str:
        """The conclusion as text, with the change in the judged time (negative is less) and its 95% interval."""
        change, count = _format_change(self.comparison), len(self.edits)
        plan = Message("plan of {count} edit", "plan of {count} edits", count=count)
        if self.comparison.significant and (reason := self.rejection_reason):
            return Message(
                "The {plan} is not recommended: {reason}. {model!c} SUMO shows a gain in the {period}: {change}.",
                plan=plan,
                reason=reason,
                model=MODEL_NAMES[self.model],
                period=Message("simulated period") if self.period.startswith("the ") else self.period,
                change=change,
            )
        if self.comparison.significant and self.comparison.counts_persons:
            comparison = self.micro.comparison if self.micro else self.comparison
            sentence = (
                Message(
                    "A {plan} saves time: {change}, confirmed in microscopic SUMO. Vehicle-hours change by "
                    "{pct:+z.2f}%."
                )
                if self.micro
                else Message(
                    "A {plan} saves time: {change}. It is screened only, in mesoscopic SUMO. Vehicle-hours "
                    "change by {pct:+z.2f}%."
                )
            )
            return sentence.format(plan=plan, change=_format_change(comparison), pct=comparison.travel_time.change_pct)
        if self.comparison.significant and self.micro:
            return Message(
                "A {plan} cuts total travel time: {change}, confirmed in microscopic SUMO.",
                plan=plan,
                change=_format_change(self.micro.comparison),
            )
        if self.comparison.significant:
            return Message(
                "A {plan} cuts total travel time: {change}. It is screened only, in mesoscopic SUMO.",
                plan=plan,
                change=change,
            )
        if self.unconfirmed_plan and self.unconfirmed_plan[1].significant:
            return Message("The plan that was found harms the other peak, so no change is recommended.")
        if self.method != "given":
            return Message("No significant gain was found, so no change is recommended.")
        if self.comparison.judged_time.is_deterioration and self.comparison.counts_persons:
            return Message("The plan costs time: {change}. It is not recommended.", change=change)
        if self.comparison.judged_time.is_deterioration:
            return Message("The plan raises total travel time: {change}. It is not recommended.", change=change)
        if self.comparison.judged_time.is_improvement:
            adds_teleports = self.comparison.teleports[1] > self.comparison.teleports[0]
            reason = (
                Message("comes with more teleports")
                if adds_teleports
                else Message("is too small or too uncertain to trust")
            )
            return Message(
                "The plan's gain {reason}, so it is not recommended: {change}.", reason=reason, change=change
            )
        return Message("The plan shows no significant gain, so it is not recommended: {change}.", change=change)


def _format_change(comparison: Comparison) -> Message:
    low, high = comparison.judged_time.ci95_pct
    change = Message(
        "{change_pct:+z.2f}% (95% interval {low:+z.2f}% to {high:+z.2f}%, {count} paired seeds)",
        change_pct=comparison.judged_time.change_pct,
        low=low,
        high=high,
        count=len(comparison.seeds),
    )
    return Message("person time {change}", change=change) if comparison.counts_persons else change
