"""The words that a report shows for the keywords of a result."""

from trafficopt.core.messages import Message
from trafficopt.results.records import MODEL_NAMES

_TERMS = MODEL_NAMES | {
    # lanes_basis
    "tagged": Message("from the map"),
    "given": Message("from your data"),
    "assumed": Message("assumed"),
    # the control of a junction
    "priority": Message("priority"),
    "signal": Message("signal"),
    "actuated": Message("actuated signal"),
    "roundabout": Message("roundabout"),
    # the level of a rule
    "law": Message("law"),
    "design reference": Message("design reference"),
    "policy": Message("policy"),
}


def get_term(keyword: str) -> str:
    """Return the translatable term for `keyword`, or `keyword` itself if it has none."""
    return _TERMS.get(keyword, keyword)
