"""The stopping rule of a validation scenario, on synthetic replications."""

import numpy as np
import pytest

from trafficopt.study.validation.sequential import compare_until_conclusive
from trafficopt.traffic.kpis import Kpis


def create_kpis(travel_time_h):
    return Kpis(travel_time_h, 1.0, 1.0, 1.0, 1.0, teleports=0, unfinished=0)


def compare_changes(groups_pct):
    groups = ([(0, create_kpis(100.0), create_kpis(100.0 + pct)) for pct in group] for group in groups_pct)
    return compare_until_conclusive(groups, "travel_time_h")


@pytest.mark.parametrize(("mean_pct", "expected_seed_count"), [(-3, 5), (3, 5), (-1, 10), (0, 10)])
def test_second_chain_is_run_only_if_the_first_is_inconclusive(mean_pct, expected_seed_count):
    groups_pct = iter([mean_pct + np.linspace(-0.8, 0.8, 5)] * 2)  # at -1, t is 3.5: enough only for a single look
    comparison = compare_changes(groups_pct)
    assert (len(comparison.seeds), comparison.significant) == (expected_seed_count, mean_pct < 0)
    assert len(list(groups_pct)) == (expected_seed_count == 5)


def test_interval_at_the_stop_covers_the_true_change():
    samples_pct = np.random.default_rng(0).normal(-1, 1, (600, 2, 5))
    intervals = np.array([compare_changes(groups_pct).travel_time.ci95_pct for groups_pct in samples_pct])
    assert ((intervals[:, 0] < -1) & (intervals[:, 1] > -1)).mean() >= 0.94
