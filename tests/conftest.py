import gc
import os
from collections import Counter
from pathlib import Path

import pytest
from xdist.scheduler import LoadScopeScheduling

SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
# These start first, on different workers, so that a fresh checkout compiles the routing and rule kernels in parallel.
FIRST_GROUPS = ("tests/service", "tests/rules/test_mask.py")
SLOW_FIXTURES = frozenset(("server", "town_study"))  # a test that uses one is slow when it runs first

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers occupy every core, so BLAS threads would only busy-wait
gc.set_threshold(50_000)  # a full collection traverses thousands of imported modules


def get_group(node_id):
    """Return the unit of work of a test: its file, or all of tests/service, which shares one server."""
    return "tests/service" if node_id.startswith("tests/service/") else node_id.partition("::")[0]


class GroupScheduling(LoadScopeScheduling):
    _split_scope = staticmethod(get_group)


def pytest_xdist_make_scheduler(config, log):
    return GroupScheduling(config, log) if config.option.dist == "loadscope" else None


def pytest_ignore_collect(collection_path, config):
    """A quick run does not import the modules whose tests are all slow, because some of them import torch."""
    if config.option.markexpr == "not slow" and collection_path.match("test_*.py"):
        return "\npytestmark = pytest.mark.slow" in collection_path.read_text(encoding="utf-8") or None
    return None


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(items):
    """Start the groups with the most slow tests first, so that the quick ones balance the workers at the end."""
    slow_counts = Counter(get_group(item.nodeid) for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: ((group := get_group(item.nodeid)) not in FIRST_GROUPS, -slow_counts[group], group))


@pytest.fixture(scope="session")
def town_file(tmp_path_factory):
    """The cached SUMO runs of this town are reused by every test that loads it with 300 trips in the morning."""
    from samples import write_one_way_town  # the xdist controller also imports this module, and runs no test

    return write_one_way_town(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="session")
def shared():
    """The directory of third-party sample data, which is not part of the project."""
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("the sample data in ../shared/data is absent")
    return SHARED_DATA_DIRECTORY


@pytest.fixture(scope="session")
def _run_cache_directory(tmp_path_factory, worker_id):
    """SUMO runs are cached by their complete input, so all tests and workers can share them."""
    base_directory = tmp_path_factory.getbasetemp()
    (directory := (base_directory if worker_id == "master" else base_directory.parent) / "runs").mkdir(exist_ok=True)
    return directory


def create_cache_directory(tmp_path_factory, run_cache_directory):
    (tmp_path := tmp_path_factory.mktemp("cache")).joinpath(".results").symlink_to(run_cache_directory)
    return tmp_path


@pytest.fixture(scope="session", autouse=True)
def _session_cache_directory(tmp_path_factory, _run_cache_directory):
    """Keep session-scoped and module-scoped fixtures out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAFFICOPT_CACHE", str(create_cache_directory(tmp_path_factory, _run_cache_directory)))
        yield


@pytest.fixture(autouse=True)
def _isolated_directories(request, tmp_path, tmp_path_factory, _run_cache_directory, monkeypatch):
    """A slow test shares the cached SUMO runs, unless it is marked `uncached`. Downloads are never shared."""
    if request.node.get_closest_marker("slow") and not request.node.get_closest_marker("uncached"):
        monkeypatch.setenv("TRAFFICOPT_CACHE", str(create_cache_directory(tmp_path_factory, _run_cache_directory)))
    else:
        monkeypatch.setenv("TRAFFICOPT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TRAFFICOPT_DATA", raising=False)
