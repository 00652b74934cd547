"""A Gaussian process over the share of its estimated gain that each step of a search realizes in SUMO."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from trafficopt.network.arrays import Flags, Floats
from trafficopt.traffic.routing.model import Assignment, RouteModel


class Gaussian(NamedTuple):
    mean: float
    deviation: float

    @property
    def upper_bound(self) -> float:
        return self.mean + self.deviation

    def multiply_by(self, factor: float) -> Gaussian:
        return Gaussian(self.mean * factor, self.deviation * factor)

    def condition_on(self, observation: Gaussian) -> Gaussian:
        """Return the posterior, given an `observation` of the variable with its standard error."""
        weight = self.deviation**2 / (self.deviation**2 + observation.deviation**2)
        return Gaussian(self.mean + weight * (observation.mean - self.mean), self.deviation * (1 - weight) ** 0.5)


PRIOR_SHARE = Gaussian(0.4, 0.7)  # the best of many estimates are too high, and about one in three is a loss
_MAX_CORRELATION = 0.8  # of two steps with the same footprint
_MAX_ABSOLUTE_SHARE = 3.0  # gridlock has no bound, and must not outweigh all other observations
_MIN_FLOW_CHANGE = 10  # vehicles; reassignment noise is smaller


@dataclass(frozen=True, eq=False)
class Footprint:
    """The part of the network that a step changes."""

    features: csr_array  # one row of unit length: the flow increases, the flow decreases and the edited junctions
    tested_junctions: Flags  # those that a test simulates
    run_cost_s: float  # the vehicle-seconds in one run of a test, as a measure of its CPU time
    prior_share: Gaussian = PRIOR_SHARE


def build_footprint(model: RouteModel, before: Assignment, after: Assignment, tested_junctions: Flags) -> Footprint:
    """Return the footprint of the step from `before` to `after`."""
    change = model.get_edge_counts(after) - model.get_edge_counts(before)
    flow_features = np.concatenate([change * (change >= _MIN_FLOW_CHANGE), -change * (change <= -_MIN_FLOW_CHANGE)])
    junction_features = np.zeros(len(tested_junctions))
    junction_features[after.network_state.diff(before.network_state).junctions] = 1
    features = _normalize_vector(np.concatenate([*map(_normalize_vector, (flow_features, junction_features))]))
    run_cost_s = model.compute_edge_vehicle_seconds(before)[tested_junctions[model.network.target]].sum()
    return Footprint(csr_array(features[None]), tested_junctions, float(run_cost_s))


def _normalize_vector(values: Floats) -> Floats:
    return values / (np.linalg.norm(values) or 1.0)


def limit_share(share: Gaussian) -> Gaussian:
    """Scale a measured `share` and its standard error down, so that its magnitude is at most `_MAX_ABSOLUTE_SHARE`."""
    return share.multiply_by(1 / max(abs(share.mean) / _MAX_ABSOLUTE_SHARE, 1.0))


class SharePosterior:
    """Steps that edit the same junctions or divert the same traffic have correlated shares."""

    def __init__(self) -> None:
        self._features: list[csr_array] = []
        self._observations: list[Gaussian] = []  # standardized by the prior of their step

    def add_observation(self, footprint: Footprint, share: Gaussian) -> None:
        """Record the `share` that a test measured, with its standard error."""
        self._features.append(footprint.features)
        share, prior = limit_share(share), footprint.prior_share
        self._observations.append(Gaussian(share.mean - prior.mean, share.deviation).multiply_by(1 / prior.deviation))

    def predict_shares(self, footprints: Sequence[Footprint]) -> list[Gaussian]:
        """Return the distribution of the share of an untested step with each of `footprints`."""
        if not (self._features and footprints):
            return [footprint.prior_share for footprint in footprints]
        observed, (residuals, errors) = vstack(self._features), np.transpose(self._observations)
        correlation = _MAX_CORRELATION * (observed @ observed.T).toarray()
        np.fill_diagonal(correlation, 1 + np.square(errors))
        cross = _MAX_CORRELATION * (observed @ vstack([footprint.features for footprint in footprints]).T).toarray()
        weights = np.linalg.solve(correlation, cross)
        prior_means, prior_deviations = np.transpose([footprint.prior_share for footprint in footprints])
        means = prior_means + prior_deviations * (residuals @ weights)
        deviations = prior_deviations * np.sqrt(1 - (weights * cross).sum(axis=0))
        return list(map(Gaussian, means.tolist(), deviations.tolist(), strict=True))
