"""The result types of a rule check. The field names of all but `EdgeFlows` are keys of result.json."""

from dataclasses import dataclass

from trafficopt.network.arrays import Floats


@dataclass(frozen=True, slots=True)
class Violation:
    """A rule that a plan violates. `edit` is the 0-based index of the edit that causes it, or None for the plan."""

    rule: str
    level: str  # "law", "design reference" or "policy"
    citation: str
    message: str
    edit: int | None = None


@dataclass(frozen=True, slots=True)
class NotChecked:
    """A rule whose input data is missing."""

    rule: str
    reason: str


@dataclass(frozen=True, slots=True)
class BusDiversion:
    """A way round the closed `street` for one direction of `line`. `added_m` is None if there is none."""

    line: str
    street: str
    via: tuple[str, ...]  # street names, in driving order
    added_m: int | None


@dataclass(frozen=True, slots=True)
class ClosureEffects:
    """What the closures of a plan do to trip ends and to bus lines."""

    moved_trips: int  # of the first period: those with an end that moves
    mean_moved_m: int
    bus_diversions: tuple[BusDiversion, ...]


@dataclass(frozen=True)
class Check:
    """The result of checking a plan against all rules. The plan is feasible if `violations` is empty.

    Attributes:
        violations: At most one for each rule and edit, then those of the whole plan.
        not_checked: The active rules whose input data is missing.
        checked: The ids of the other active rules.
        site_checks: By edit: the assumptions to verify in a field inspection.
        costs_eur: By edit: the estimated cost in euros.
        disabled: The ids of the rules that the user's files disable.
        closures: The moved trip ends and the bus diversions, or None if the plan closes no street.
    """

    violations: tuple[Violation, ...]
    not_checked: tuple[NotChecked, ...]
    checked: tuple[str, ...]
    site_checks: tuple[tuple[str, ...], ...]
    costs_eur: tuple[int, ...]
    disabled: tuple[str, ...] = ()
    closures: ClosureEffects | None = None


@dataclass(frozen=True, eq=False)
class EdgeFlows:
    """Vehicles per hour by edge, without the plan and with it."""

    before: Floats
    after: Floats
