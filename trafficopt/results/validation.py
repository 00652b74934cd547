"""The result of evaluating a plan in the validation scenarios."""

from dataclasses import dataclass
from pathlib import Path

from trafficopt.core.messages import Message, join_messages
from trafficopt.results.micro_check import MAX_TELEPORT_FRACTION
from trafficopt.results.records import HARM_THRESHOLD_PCT, ScenarioOutcome
from trafficopt.results.result import DescribedEdit
from trafficopt.results.statistics import Comparison

_SCREENING_ONLY_NOTE = Message("Screened in mesoscopic SUMO, not in the model's own configuration.")


@dataclass(frozen=True)
class ScenarioResult:
    """The plan in one scenario. If there is no `comparison`, `error` gives the reason."""

    name: str
    description: str
    trip_count: int = 0
    comparison: Comparison | None = None
    error: str = ""
    agent_edits: tuple[DescribedEdit, ...] | None = None  # the agent's plan for this scenario, on the route model

    @property
    def note(self) -> str:
        if self.comparison and (fraction := max(self.comparison.teleports) / self.trip_count) > MAX_TELEPORT_FRACTION:
            return Message(
                "Traffic is gridlocked here ({fraction:.1%} of the vehicles are teleported), so no gain is claimed.",
                fraction=fraction,
            )
        return self.error

    @property
    def may_harm(self) -> bool:
        """Whether the outcome is neutral, but the confidence interval is too wide to rule out harm."""
        upper_bound_pct = self.comparison.judged_time.ci95_pct[1] if self.comparison else 0.0
        return self.outcome == "neutral" and upper_bound_pct >= HARM_THRESHOLD_PCT

    @property
    def outcome(self) -> ScenarioOutcome:
        if not self.comparison:
            return "failed"
        # Gridlock in some replications widens the interval of travel time too much to show harm.
        teleports_before, teleports_after = self.comparison.teleports
        max_teleports = MAX_TELEPORT_FRACTION * self.trip_count
        if self.comparison.is_harmful or teleports_before <= max_teleports < teleports_after - teleports_before:
            return "harms"
        return "holds" if self.comparison.significant and not self.note else "neutral"


@dataclass(frozen=True)
class Validation:
    """The result of `validate`: each scenario's `outcome` and `comparison`, and a `verdict` that summarises them."""

    scenarios: tuple[ScenarioResult, ...]
    notes: tuple[str, ...]
    wall_s: float
    run_directory: Path
    screening_only: bool = False  # a user's SUMO model ran in mesoscopic SUMO, not in its own configuration

    @property
    def verdict(self) -> str:
        """The scenarios by outcome as text, the worst first."""
        if not self.scenarios:
            return Message("The run has no edits, so there is nothing to validate.")
        warnings = [
            *self._format_outcome(Message("The plan does harm in"), "harms"),
            *_format_names(
                Message("Harm cannot be ruled out in"), [scenario for scenario in self.scenarios if scenario.may_harm]
            ),
        ]
        return join_messages(
            [
                *[_SCREENING_ONLY_NOTE] * self.screening_only,
                *(
                    warnings
                    or [Message("No scenario shows harm.")] * any(scenario.comparison for scenario in self.scenarios)
                ),
                *self._format_outcome(Message("Its gain holds in"), "holds"),
                *self._format_outcome(Message("No gain can be shown in"), "neutral"),
                *self._format_outcome(Message("It could not be evaluated in"), "failed"),
            ],
            " ",
        )

    def _format_outcome(self, prefix: str, outcome: ScenarioOutcome) -> list[str]:
        return _format_names(prefix, [scenario for scenario in self.scenarios if scenario.outcome == outcome])


def _format_names(prefix: str, scenarios: list[ScenarioResult]) -> list[str]:
    """Return one sentence that names `scenarios`, or none if the list is empty."""
    names = join_messages(scenario.name for scenario in scenarios)
    return [Message("{prefix}: {names}.", prefix=prefix, names=names)] if scenarios else []
