"""The labels of a check's outcome, and the report's headings for each status of a plan."""

from dataclasses import dataclass
from typing import Literal

from trafficopt.core.messages import Message


@dataclass(frozen=True)
class CheckStatus:
    """`severity` is a CSS class. Its values mean passed, failed, inconclusive and not run."""

    severity: Literal["good", "bad", "quiet", "open"]
    label: str
    detail: str = ""


STATUS_BY_OUTCOME = {
    "holds": CheckStatus("good", Message("Gain holds")),
    "neutral": CheckStatus("quiet", Message("No gain shown")),
    "harms": CheckStatus("bad", Message("Harms")),
    "failed": CheckStatus("open", Message("Not evaluated")),
}
NOT_VALIDATED = CheckStatus("open", Message("Not checked"), Message("No other traffic was tested"))

HEADINGS_BY_STATUS = {
    "recommended": {
        "header_class": "gain",
        "plan": Message("What to change"),
        "kpis": Message("What that gains"),
        "edits": Message("The edits"),
    },
    "screened": {
        "header_class": "screened",
        "plan": Message("The plan: screened, not confirmed"),
        "kpis": Message("Before and after"),
        "edits": Message("The edits: screened, not confirmed"),
    },
    **{
        status: {
            "header_class": "loss",
            "plan": Message("The plan: not recommended"),
            "kpis": Message("Before and after"),
            "edits": Message("The edits: not recommended"),
        }
        for status in ("rejected", "no_gain")
    },
}
