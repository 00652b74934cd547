"""Caches the static equilibrium of a route model on disk."""

from dataclasses import replace
from typing import Any

from trafficopt.files.value_cache import ValueCache
from trafficopt.network.digest import get_content_digest
from trafficopt.traffic.equilibrium import compute_static_equilibrium
from trafficopt.traffic.routing.model import Assignment, RouteModel

_ENTRY_NAME = "static equilibrium"


def load_static_equilibrium(model: RouteModel) -> Assignment:
    """Return the result of `compute_static_equilibrium`, from the cache if it has that of an equal `model`."""
    # A digest stands for the network in the key. An assignment depends on the drawn trips, but not on their matrix.
    trips = replace(model.trips, od_source=None)
    cache = ValueCache(lambda: vars(replace(model, trips=trips)) | {"network": get_content_digest(model.network)})
    if stored := cache.get(_ENTRY_NAME):
        return _replace_network(stored, model.network)
    assignment = compute_static_equilibrium(model)
    cache.put(_ENTRY_NAME, _replace_network(assignment, None))
    return assignment


def _replace_network(assignment: Assignment, network: Any) -> Assignment:
    return replace(assignment, network_state=replace(assignment.network_state, network=network))
