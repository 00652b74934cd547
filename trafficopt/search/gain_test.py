"""A sequential Bayesian test of whether one step of a search gains in SUMO."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from trafficopt.rules import Violation
from trafficopt.search.posterior import PRIOR_SHARE, Gaussian
from trafficopt.traffic.equilibrium import SeedPurpose, derive_sumo_seed
from trafficopt.traffic.micro.samples import GainSample

MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 2, 6
SEARCH_Z = 1.8  # posterior standard deviations by which the gain must exceed zero
_FUTILITY_Z = 1.0  # a test stops if it could not pass after a surprise of this many standard deviations
_FIRST_SEED_INDEX = 100  # the mesoscopic runs of a search use the indices below


@dataclass(frozen=True)
class GainTestResult:
    """All times are vehicle-seconds."""

    passed: bool
    estimate_s: float  # by the route model, or by a sample if that is more
    gain_s: Gaussian  # the posterior
    measured_s: Gaussian | None = None  # the mean of the samples with its standard error; None without samples
    sample_count: int = 0
    simulated_s: float = 0.0
    violations: tuple[Violation, ...] = ()  # of a step that gains, but fails by a simulated effect
    error: str = ""  # why SUMO could not run the test


def get_test_seeds(seed: int, test_round: int = 0) -> list[int]:
    """Return the SUMO seeds of a test. No two values of `test_round` share one, and no confirmation uses them."""
    first_index = _FIRST_SEED_INDEX + test_round * MAX_SAMPLE_COUNT
    return [derive_sumo_seed(seed, SeedPurpose.SEARCH, first_index + index) for index in range(MAX_SAMPLE_COUNT)]


def run_gain_test(
    samples: Iterable[GainSample],
    estimate_s: float,
    prior_share: Gaussian = PRIOR_SHARE,
    min_gain_s: float = 0.0,
    z: float = SEARCH_Z,
) -> GainTestResult:
    """Draw `samples` until the posterior gain exceeds `min_gain_s` and `z` deviations, or is unlikely to do so.

    The prior is proportional to `estimate_s`, so a small edit beside a long queue cannot pass on that queue's noise.
    """

    def compute_margin(gain_s: Gaussian) -> float:
        return gain_s.mean - max(min_gain_s, z * gain_s.deviation)

    def is_futile(gain_s: Gaussian, remaining_error_s: float) -> bool:
        final_deviation_s = gain_s.condition_on(Gaussian(0.0, remaining_error_s)).deviation
        upper_bound_s = gain_s.mean + _FUTILITY_Z * (gain_s.deviation**2 - final_deviation_s**2) ** 0.5
        return compute_margin(Gaussian(upper_bound_s, final_deviation_s)) <= 0

    estimate_s, drawn_samples = max(estimate_s, 1.0), list[GainSample]()
    result = GainTestResult(False, estimate_s, prior_share.multiply_by(estimate_s))
    for sample in () if is_futile(result.gain_s, 0.0) else samples:
        drawn_samples.append(sample)
        estimate_s, count = max(estimate_s, sample.estimate_s), len(drawn_samples)
        measured_s, last_noise_s = _average_samples(drawn_samples)
        gain_s = prior_share.multiply_by(estimate_s).condition_on(measured_s)
        # A high prior from similar steps must not pass a step whose own samples show no gain.
        passed = count >= MIN_SAMPLE_COUNT and compute_margin(gain_s) > 0 and measured_s.mean > measured_s.deviation
        result = GainTestResult(passed, estimate_s, gain_s, measured_s, count, result.simulated_s + sample.simulated_s)
        if passed or count == MAX_SAMPLE_COUNT or is_futile(gain_s, last_noise_s / (MAX_SAMPLE_COUNT - count) ** 0.5):
            break
    return result


def _average_samples(samples: Sequence[GainSample]) -> tuple[Gaussian, float]:
    """Return the precision-weighted mean with its standard error, and the standard deviation of the last sample.

    The samples' prior noise is scaled to their observed spread. The prior has the weight of one sample.
    """
    gains_s, noises_s = np.transpose([(sample.gain_s, max(sample.noise_s, 1.0)) for sample in samples]).astype(float)
    mean_s = np.average(gains_s, weights=noises_s**-2)
    noises_s = noises_s * np.sqrt((1 + np.square((gains_s - mean_s) / noises_s).sum()) / len(samples))
    return Gaussian(float(mean_s), float((noises_s**-2).sum() ** -0.5)), float(noises_s[-1])
