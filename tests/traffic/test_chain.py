"""A chain of paired runs accumulates the corrections of each arm."""

from types import SimpleNamespace

import numpy as np
import pytest

import trafficopt
from trafficopt.core.progress import Progress
from trafficopt.traffic.chain import PairedChain
from trafficopt.traffic.equilibrium import compute_static_equilibrium
from trafficopt.traffic.micro.selection import select_affected_junctions
from trafficopt.traffic.worker_pool import open_worker_pool

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pairs_and_shares(town_file):
    """Eight pairs, and each arm's share of the initial flow on an edge that has a queue only in the second arm."""
    model = trafficopt.load_scenario(network=town_file, trips=1500, period="morning").model
    start, state = compute_static_equilibrium(model), model.network.base_state
    counts = model.get_edge_counts(start)
    edge, edited = int(counts.argmax()), state.apply({"speed_mps": {0: state.speed_mps.item(0) + 0.01}})

    def measure_times(assignment, seed, affected):
        count = model.get_edge_counts(assignment)
        edge_s = np.full(len(count), np.nan)
        if assignment.network_state is edited:  # an overflow queue above 70% of the initial flow
            edge_s[edge] = 20 + 600 * max(count[edge] / counts[edge] - 0.7, 0)
        return SimpleNamespace(edge_s=edge_s)

    affected = np.arange(len(model.network.junctions)) == model.network.target[edge]
    with open_worker_pool(2, Progress()) as pool:
        chain = PairedChain(model, pool.executor, start, [state, edited], affected, extension_count=3)
        pairs = list(chain.iterate_pairs(range(8), measure_times))
    flows = np.array([[model.get_edge_counts(arm.assignment)[edge] for arm in pair] for pair in pairs])
    return model, pairs, flows / counts[edge]


def test_drivers_keep_avoiding_a_queue_that_only_their_arm_has(pairs_and_shares):
    _, _, shares = pairs_and_shares
    assert shares[:, 0] == pytest.approx(1, abs=0.02)
    assert shares[0, 1] > 0.95
    assert shares[3:, 1].max() < 0.8


def test_junctions_that_receive_the_diverted_traffic_become_affected(pairs_and_shares):
    model, pairs, _ = pairs_and_shares
    diverted = select_affected_junctions(model, *(arm.assignment for arm in pairs[1]))
    assert not pairs[1][0].affected[diverted].all()
    assert pairs[2][0].affected[diverted].all()
    assert all(np.array_equal(arm.affected, pairs[3][0].affected) for pair in pairs[3:] for arm in pair)
