"""The sequential test of one search step, and the posterior that links steps."""

from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
from scipy.sparse import csr_array

from trafficopt.search.gain_test import MAX_SAMPLE_COUNT, get_test_seeds, run_gain_test
from trafficopt.search.posterior import PRIOR_SHARE, Footprint, Gaussian, SharePosterior
from trafficopt.traffic.micro.gain_sampling import GainSample, create_gain_sampler
from trafficopt.traffic.routing.assignment_iteration import INVERSE_CAPACITY, compute_travel_times


@pytest.mark.parametrize(
    ("gain_s", "noise_s", "expected"),
    [
        pytest.param(100, 10, (True, 2), id="clear gain"),
        pytest.param(100, 115, (True, 3), id="noisy gain"),
        pytest.param(-100, 10, (False, 1), id="clear loss"),
        pytest.param(2, 1, (False, 1), id="negligible gain"),
        pytest.param(1000, 2000, (False, 1), id="noise far above the estimate"),
    ],
)
def test_sampling_stops_once_the_outcome_is_clear(gain_s, noise_s, expected):
    result = run_gain_test(repeat(GainSample(gain_s, noise_s, simulated_s=1)), estimate_s=100, min_gain_s=5)
    assert (result.passed, result.sample_count) == expected
    assert result.simulated_s == result.sample_count


def test_step_with_a_low_prior_is_not_sampled():
    result = run_gain_test(repeat(GainSample(100, 10, 1)), 100, Gaussian(-1.0, 0.4))
    assert (result.passed, result.sample_count) == (False, 0)


def test_step_with_a_high_prior_needs_its_own_evidence():
    assert not run_gain_test(repeat(GainSample(10, 100, 1)), 100, Gaussian(1.0, 0.3)).passed


def test_estimate_of_a_sample_replaces_a_lower_one():
    sample = GainSample(gain_s=500, noise_s=200, simulated_s=1)
    assert not run_gain_test(repeat(sample), estimate_s=10).passed
    assert run_gain_test(repeat(replace(sample, estimate_s=400)), estimate_s=10).passed


def test_sample_with_a_queue_has_little_weight():
    samples = [GainSample(100, 10, 1), GainSample(-300, 300, 1)]
    assert run_gain_test(samples, 1000).gain_s.mean == pytest.approx(100, abs=5)


@pytest.mark.parametrize(("true_gain_s", "max_pass_rate"), [(-100, 0.02), (0, 0.2)])
def test_step_without_a_gain_rarely_passes_at_any_noise(true_gain_s, max_pass_rate):
    rng = np.random.default_rng(0)
    for noise_s in (30, 100, 300, 1000):
        gains_s = rng.normal(true_gain_s, noise_s, (200, MAX_SAMPLE_COUNT))
        results = [
            run_gain_test((GainSample(gain_s, noise_s, 0) for gain_s in row), 100, min_gain_s=15) for row in gains_s
        ]
        assert np.mean([result.passed for result in results]) <= max_pass_rate


def test_observation_moves_the_posterior_of_similar_steps_only():
    tested, similar, unrelated = (
        Footprint(csr_array([row]), np.ones(1, bool), 1.0) for row in ([1.0, 0, 0], [0.8, 0.6, 0], [0, 0, 1.0])
    )
    posterior = SharePosterior()
    posterior.add_observation(tested, Gaussian(-1.0, 0.0))
    tested_share, similar_share, unrelated_share = posterior.predict_shares([tested, similar, unrelated])
    assert tested_share.mean < similar_share.mean < 0
    assert 0 < tested_share.deviation < similar_share.deviation < PRIOR_SHARE.deviation
    assert unrelated_share == PRIOR_SHARE


@pytest.mark.slow
def test_sampler_discards_gain_that_only_route_model_predicts(shared_environment, town_study):
    model, assignment = town_study.problem.model, shared_environment.assignment
    parameters, edge = assignment.delay_parameters.copy(), model.get_edge_counts(assignment).argmax()
    parameters[len(model.graph.head) + edge, INVERSE_CAPACITY] *= 12
    congested = replace(assignment, delay_parameters=parameters, cost=compute_travel_times(parameters, assignment.flow))
    network_state = assignment.network_state
    speed_delta = {"speed_mps": {edge: network_state.speed_mps.item(edge) + 0.01}}
    edited = replace(assignment, network_state=network_state.apply(speed_delta))
    estimate_s = congested.total_s - edited.total_s
    samples = create_gain_sampler(town_study.baseline).sample_gains(congested, edited, get_test_seeds(0))
    result = run_gain_test(samples, estimate_s)
    assert estimate_s > 0.05 * assignment.total_s
    assert abs(result.gain_s.mean) < 0.02 * estimate_s
    assert not result.passed


def test_posterior_updates_each_step_from_its_own_prior():
    tested, similar = (
        Footprint(csr_array([[1.0]]), np.ones(1, bool), 1.0, prior) for prior in (Gaussian(1, 0.5), Gaussian(-1, 2))
    )
    posterior = SharePosterior()
    assert posterior.predict_shares([tested, similar]) == [tested.prior_share, similar.prior_share]
    posterior.add_observation(tested, Gaussian(1.5, 0.0))  # one standard deviation above its prior
    assert posterior.predict_shares([similar])[0] == pytest.approx((-1 + 0.8 * 2, 0.6 * 2))
