"""A real Ray cluster of two nodes on this machine."""

import os
import socket

import pytest

import trafficopt

# Read when Ray is imported. They keep it on the loopback interface.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

OPTIONS = {"micro": False, "method": "greedy", "max_edits": 2, "sumo_runs": 6}


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "nonsense"])
def test_optimize_rejects_unreachable_ray_address(town_file, address):
    scenario = trafficopt.load_scenario(network=town_file, trips=50, period="morning")
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))  # reserves a port without listening on it
        with pytest.raises(trafficopt.InputError, match="No Ray cluster responds"):
            trafficopt.optimize(scenario, method="greedy", ray=address.format(port=closed_socket.getsockname()[1]))


@pytest.mark.slow
def test_cluster_reproduces_local_result_after_node_failure(town_file, tmp_path, monkeypatch):
    import ray
    from ray.cluster_utils import Cluster

    scenario = trafficopt.load_scenario(network=town_file, trips=300, period="morning")
    local = trafficopt.optimize(scenario, **OPTIONS)
    monkeypatch.setenv("TRAFFICOPT_CACHE_MB", "0")
    monkeypatch.setenv("TRAFFICOPT_CACHE", str(tmp_path / "empty"))
    node_options = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=node_options | {"include_dashboard": False})
    try:
        removable_nodes, was_busy = [cluster.add_node(**node_options)], []

        def remove_node_when_busy(update):
            if update.stage.startswith("Confirming") and removable_nodes and not ray.available_resources().get("CPU"):
                was_busy.append(True)
                cluster.remove_node(removable_nodes.pop(), allow_graceful=False)

        remote = trafficopt.optimize(
            scenario, **OPTIONS, ray=cluster.address, workers=4, on_progress=remove_node_when_busy
        )
        assert was_busy and not cluster.worker_nodes
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert remote.comparison == local.comparison
    assert [edit.entry for edit in remote.edits] == [edit.entry for edit in local.edits]
