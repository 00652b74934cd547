"""Calls of the route model through serialization, with a list as the object store."""

import numpy as np
import pytest

import trafficopt
from trafficopt.core.offloading import create_executor, offload_calls
from trafficopt.edits import apply_plan, enumerate_candidates
from trafficopt.traffic import remote_calls
from trafficopt.traffic.equilibrium import compute_static_equilibrium
from trafficopt.traffic.routing.model import REFINED

pytestmark = pytest.mark.slow


def test_offloaded_calls_equal_local_ones_and_send_each_value_once(town_file, monkeypatch):
    monkeypatch.setattr(remote_calls, "_MIN_STORED_BYTES", 100)
    model, store, calls = trafficopt.load_scenario(network=town_file, trips=300, period="morning").model, [], []
    state = apply_plan(model.network, enumerate_candidates(model.network, None, "make_two_way")[:1])

    def put_value(value):
        store.append(value)
        return len(store) - 1

    def assign_state():
        rng, before = np.random.default_rng(1), compute_static_equilibrium(model)
        screened = model.reassign_with_warm_start(before, state, rng)
        model.reassign_with_warm_start(before, state, rng)
        assert screened.trees is before.trees and screened.network_state.network is model.network
        return model.solve(screened, REFINED, rng=rng), rng.random()

    with create_executor(1) as node:  # created outside `offload_calls`, so it executes the calls itself

        def execute_on_node(call):
            calls.append(call)
            return node.submit(remote_calls.execute_call, call, store.__getitem__).result()

        with offload_calls(remote_calls.CallClient(put_value, execute_on_node).run_call), create_executor() as executor:
            remote, remote_random = executor.submit(assign_state).result()
    local, local_random = assign_state()
    assert (remote.total_s, remote_random, len(calls)) == (local.total_s, local_random, 4)
    np.testing.assert_equal(model.get_arc_routes(remote), model.get_arc_routes(local))
    assert len({call.model for call in calls}) == 1
    assert calls[1].arrays == calls[2].arrays != []
