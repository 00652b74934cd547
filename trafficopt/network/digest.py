"""The digest of all of a network's content, for the keys of the values that are cached for it."""

from weakref import WeakKeyDictionary

from trafficopt.files.value_cache import compute_value_digest
from trafficopt.network.model import Network

_digests = WeakKeyDictionary[Network, str]()


def get_content_digest(network: Network) -> str:
    """Return a digest that covers every field of `network`. It is computed once, as a network is immutable."""
    if network not in _digests:
        _digests[network] = compute_value_digest(network)
    return _digests[network]
