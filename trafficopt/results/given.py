"""The effect of the edits that `optimize` takes as a fact, and the share of it that a plan recovers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from trafficopt.results.statistics import Comparison
from trafficopt.rules import Check

if TYPE_CHECKING:
    from trafficopt.results.result import DescribedEdit


@dataclass(frozen=True)
class GivenWorks:
    """The field names are keys of result.json. All times are those of the first period in `model`."""

    edits: tuple[DescribedEdit, ...]
    comparison: Comparison  # the given edits against today
    model: Literal["microscopic", "mesoscopic"]
    rule_check: Check  # of the given edits; its violations are reported, not enforced
    recovered_pct: float | None  # the plan's saving as a share of the loss; None unless the loss is significant
    without_works: Comparison | None  # the plan on today's network; None if it has no gain or cannot be simulated there
    net_recovered_pct: float | None  # as `recovered_pct`, less the plan's saving on today's network


def compute_recovered_pcts(
    works: Comparison, mitigation: Comparison | None, without_works: Comparison | None
) -> tuple[float | None, float | None]:
    """Return `recovered_pct` and `net_recovered_pct`. `mitigation` is None if no plan has a gain.

    The shares are of the comparisons' judged time. A loss in `without_works` does not increase the net share.
    """
    if not works.is_harmful:
        return None, None
    if mitigation is None:
        return 0.0, 0.0
    pct_per_h, saving_h = -100 / _compute_saving_h(works), _compute_saving_h(mitigation)
    if without_works is None:
        return pct_per_h * saving_h, None
    return pct_per_h * saving_h, pct_per_h * (saving_h - max(_compute_saving_h(without_works), 0.0))


def _compute_saving_h(comparison: Comparison) -> float:
    return comparison.judged_time.before - comparison.judged_time.after
