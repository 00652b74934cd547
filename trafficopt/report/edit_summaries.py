"""Each edit of a plan with its share of the gain, its cost and its rule violations."""

from dataclasses import dataclass

from trafficopt.report.checks import select_headline
from trafficopt.results.edit_description import format_junction_label
from trafficopt.results.result import DescribedEdit, PlanResult
from trafficopt.rules import Violation


@dataclass(frozen=True)
class EditSummary:
    """One edit. `number` is its 1-based position in plan.json."""

    number: int
    edit: DescribedEdit
    cost_eur: int
    site_checks: tuple[str, ...]
    share_pct: float | None  # of the estimated savings
    violations: tuple[Violation, ...]  # of this edit, and of the plan as a whole
    satisfied_rules: tuple[str, ...]
    junction_labels: tuple[str, ...]  # empty for an edit of a section
    street_labels: tuple[str, ...]  # in alphabetical order


def summarize_edits(result: PlanResult) -> list[EditSummary]:
    """Return a summary of each of `result.edits`."""
    check, summaries = result.rule_check, []
    rows = zip(result.edits, check.costs_eur, check.site_checks, _compute_gain_shares(result), strict=True)
    for index, row in enumerate(rows):
        violations = tuple(violation for violation in check.violations if violation.edit in (index, None))
        satisfied_rules = tuple(
            rule for rule in check.checked if all(violation.rule != rule for violation in violations)
        )
        labels = tuple(format_junction_label(result.network, junction) for junction in row[0].location.junctions)
        streets = tuple(sorted({*map(result.network.get_label, row[0].location.edges)}))
        summaries.append(EditSummary(index + 1, *row, violations, satisfied_rules, labels, streets))
    return summaries


def _compute_gain_shares(result: PlanResult) -> list[float | None]:
    """All are None if the gain is not significant, or if an estimate is missing, which would inflate the others."""
    savings = [max(-edit.estimate_pct, 0) for edit in result.edits if edit.estimate_pct is not None]
    if (
        not select_headline(result)[0].significant
        or len(savings) < len(result.edits)
        or not (total := sum(savings)) > 0
    ):
        return [None] * len(result.edits)
    return [100 * saving / total for saving in savings]
