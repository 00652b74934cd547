"""The samples that a microscopic model passes to the statistical test of a step or a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trafficopt.traffic.kpis import TELEPORT_PENALTY_H, Kpis


@dataclass(frozen=True, eq=False)
class PairedSamples:
    """Whole-network totals, one per seed, in the order of `seeds`."""

    seeds: Sequence[int]
    references: Mapping[str, Sequence[Kpis]]  # each baseline that the plan must improve on, by name
    after: Sequence[Kpis]
    vehicle_count: int  # the vehicles that are simulated microscopically, in whole or in part

    def append_samples(self, other: PairedSamples) -> PairedSamples:
        """Return these samples followed by those of `other`."""
        references = {name: [*kpis, *other.references[name]] for name, kpis in self.references.items()}
        return PairedSamples([*self.seeds, *other.seeds], references, [*self.after, *other.after], self.vehicle_count)


@dataclass(frozen=True)
class GainSample:
    """The result of one seed, in vehicle-seconds."""

    gain_s: float  # in the whole network
    noise_s: float  # the prior standard deviation of `gain_s`
    simulated_s: float  # in microscopic SUMO for this sample, as a measure of its CPU time
    estimate_s: float = 0.0  # replaces a lower estimate by the route model, where the sampler has a better one


def compute_penalized_time_s(kpis: Kpis, car_occupancy: float | None = None) -> float:
    """Return the travel time in seconds, with a penalty for each vehicle that teleports or does not arrive.

    With `car_occupancy`, it is the person time divided by that, which has the scale of the route model's estimates.
    """
    time_h = kpis.person_time_h / car_occupancy if car_occupancy else kpis.travel_time_h
    return 3600 * (time_h + TELEPORT_PENALTY_H * (kpis.teleports + kpis.unfinished))
