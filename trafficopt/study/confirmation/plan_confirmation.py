"""Runs a plan through the mesoscopic and the microscopic confirmation."""

from dataclasses import dataclass, replace

from trafficopt.core.errors import RunError
from trafficopt.core.messages import Message
from trafficopt.edits import Plan, apply_plan
from trafficopt.results.statistics import Comparison
from trafficopt.search.race import Race
from trafficopt.study.confirmation.mesoscopic import MesoConfirmation
from trafficopt.study.confirmation.microscopic import ATTEMPT_ALPHA_SHARES, MicroConfirmation, confirm_micro
from trafficopt.study.confirmation.plan_repair import remove_harmful_edits
from trafficopt.study.pipeline import Study


@dataclass(frozen=True, eq=False)
class PlanConfirmation:
    """The confirmation results of `plan`."""

    plan: Plan
    confirmations: list[MesoConfirmation]  # mesoscopic: the first period's, then the other peak's
    micro: MicroConfirmation | None = None
    micro_error: str = ""  # why microscopic SUMO could not be run
    removed_edits: Plan = ()  # removed after a failed microscopic confirmation
    notes: tuple[str, ...] = ()

    @property
    def comparison(self) -> Comparison:
        """The first period's comparison: in the user's own configuration for a SUMO model, and otherwise mesoscopic."""
        if self.micro and self.micro.check.is_user_model:
            return self.micro.check.comparison
        return self.confirmations[0].comparison

    @property
    def harms_other_peak(self) -> bool:
        """Whether the plan is harmful in the other peak period."""
        return any(other.comparison.is_harmful for other in self.confirmations[1:])


def confirm_provided_plan(study: Study, plan: Plan, *, micro: bool) -> PlanConfirmation:
    """Measure `plan` in the mesoscopic model and, with `micro`, in the microscopic one."""
    confirmation = PlanConfirmation(plan, study.confirm_state(apply_plan(study.scenario.network, plan)))
    return _add_micro_confirmation(study, confirmation, attempt=1) if micro and plan else confirmation


def confirm_optimized_plan(study: Study, plan: Plan, fixed_edits: Plan, race: Race | None) -> PlanConfirmation:
    """Confirm a search's `plan`. While it fails in microscopic SUMO, remove the harmful edits and test the rest.

    `fixed_edits` are never removed. Without the search's `race`, the microscopic confirmation is skipped.
    """
    network, original_plan, notes = study.scenario.network, plan, []
    for attempt in range(1, len(ATTEMPT_ALPHA_SHARES) + 1):
        confirmation = PlanConfirmation(plan, study.confirm_state(apply_plan(network, plan), attempt))
        # A user's SUMO model is confirmed microscopically even without a significant mesoscopic gain.
        is_screened = (confirmation.comparison.significant or network.sumo) and not confirmation.harms_other_peak
        if not (race and plan and is_screened):
            break
        confirmation = _add_micro_confirmation(study, confirmation, attempt)
        check = confirmation.micro.check if confirmation.micro else None
        if (
            not check
            or not check.failure_reason
            or check.baseline_gridlock_reason
            or attempt == len(ATTEMPT_ALPHA_SHARES)
        ):
            break
        if len(plan) <= max(len(fixed_edits), 1) or not (
            reduced_plan := remove_harmful_edits(study, race, plan, fixed_edits, attempt)
        ):
            break
        streets = dict.fromkeys(network.get_label(edit.edges[0]) for edit in plan if edit not in reduced_plan)
        notes.append(
            Message(
                "A plan of {count} edits failed in microscopic SUMO, where {reason}. The edits in {streets} were "
                "dropped, and the rest was tested on new seeds.",
                count=len(plan),
                reason=check.failure_reason,
                streets=", ".join(streets),
            )
        )
        plan = reduced_plan
    return replace(
        confirmation, removed_edits=tuple(edit for edit in original_plan if edit not in plan), notes=tuple(notes)
    )


def _add_micro_confirmation(study: Study, confirmation: PlanConfirmation, attempt: int) -> PlanConfirmation:
    network_state = apply_plan(study.scenario.network, confirmation.plan)
    try:
        return replace(
            confirmation, micro=confirm_micro(study.baseline, network_state, attempt, objective=study.problem.objective)
        )
    except RunError as error:
        return replace(confirmation, micro_error=Message("Microscopic SUMO could not be run. {error}", error=error))
