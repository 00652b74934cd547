"""The result types of `review_junction`. Imports no numerical library, so that the server can use them as schemas."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metrics:
    flow_per_h: float
    delay_s: float
    queue95_veh: float
    saturation: float
    los: str


@dataclass(frozen=True)
class MovementReview:
    """`edges` are its entry and its exit. A banned movement has no lane, and one without traffic no `metrics`."""

    edges: tuple[int, int]
    turn: str
    exit_name: str
    lane_count: int
    metrics: Metrics | None


@dataclass(frozen=True)
class ApproachReview:
    """`arrows` is in the syntax of OSM's turn:lanes."""

    edge: int
    name: str
    lane_count: int
    arrows: str
    metrics: Metrics | None
    movements: tuple[MovementReview, ...]


@dataclass(frozen=True)
class SignalStage:
    """The `movements` that have green together. `phase` is the index in a SUMO model's program."""

    phase: int | None
    duration_s: float
    movements: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class JunctionReview:
    name: str
    control: str
    metrics: Metrics | None
    approaches: tuple[ApproachReview, ...]
    stages: tuple[SignalStage, ...]
    cycle_s: float | None
    is_timing_assumed: bool
