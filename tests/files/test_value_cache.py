import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
import shapely

from trafficopt.core.messages import Message
from trafficopt.files import value_cache
from trafficopt.files.value_cache import ValueCache, compute_file_digests, compute_value_digest
from trafficopt.files.value_codec import decode_value, encode_value
from trafficopt.network.model import Junction, Provenance, RightOfWay
from trafficopt.traffic.routing.routes import create_empty_routes


def list_entries(tmp_path):
    return list((tmp_path / "cache").rglob("*.npz"))


def test_decode_value_restores_values_and_types():
    frame = pd.DataFrame({"origin": ["a", "é"], "trips": [0.1, np.nan]})
    expected = {
        "scalars": [None, True, 1, 1.0, float("inf"), 2**70, "1", b"\0"],
        (1, 2): (Provenance.TAGGED, "tagged", RightOfWay.GIVE_WAY, np.float32(0.1), np.True_, (), [], {}),
        "records": (Junction("j", 0.1, 2, osm_nodes=(4, 5)), None, create_empty_routes(2)),
        "arrays": [np.eye(2), np.zeros((0, 2)), np.arange(3, dtype=np.int32)],
        "others": [frozenset({(1, 2), (0, 9)}), shapely.box(0, 0, 1, 1 / 3), frame],
    }
    note = Message("{count:,} roads", count=1200)
    np.savez(file := io.BytesIO(), allow_pickle=False, **encode_value([expected, note]))
    actual, actual_note = decode_value(np.load(io.BytesIO(file.getvalue())))
    assert repr(actual) == repr(expected)
    assert actual["others"][1] == expected["others"][1]
    pd.testing.assert_frame_equal(actual["others"][2], frame)
    assert (actual_note, actual_note.template) == (note, note.template)


def test_value_digest_distinguishes_types_and_structure():
    values = [1, 1.0, True, "1", (1,), [1], ((1,), ()), ((), (1,)), np.zeros(2), np.zeros(2, int), np.zeros((2, 1))]
    assert len(set(map(compute_value_digest, values))) == len(values)


@pytest.mark.parametrize("value", [print, {1}, np.array([None]), pd.DataFrame({"a": [1]}, index=[5])])
def test_encode_value_rejects_unsupported_type(value):
    with pytest.raises(TypeError, match="Cannot encode"):
        encode_value(value)


@pytest.mark.parametrize(
    "class_name", [["colorsys", "ONE_THIRD"], ["pathlib", "Path"], ["trafficopt.files.value_cache", "Path"]]
)
def test_decode_value_rejects_class_outside_package(class_name, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    layout = json.dumps(["dataclass", class_name, 1, []]).encode()
    with pytest.raises(ValueError, match=class_name[0]):
        decode_value({"layout": np.frombuffer(layout, np.uint8)})
    assert "colorsys" not in sys.modules


def test_truncated_entry_is_recomputed(tmp_path):
    cache = ValueCache(lambda: "inputs")
    assert [cache.get_or_compute("name", lambda value=value: value) for value in (1, 2)] == [1, 1]
    [path] = list_entries(tmp_path)
    path.write_bytes(path.read_bytes()[:-30])
    assert [cache.get_or_compute("name", lambda value=value: value) for value in (3, 4)] == [3, 3]


def test_value_is_not_stored_if_file_changes_during_computation(tmp_path):
    (path := tmp_path / "input.txt").write_text("old")
    ValueCache(lambda: compute_file_digests([path])).get_or_compute("name", lambda: path.write_text("new"))
    assert not list_entries(tmp_path)


def test_source_change_invalidates_entries(tmp_path, monkeypatch):
    def simulate_import():
        monkeypatch.setattr(value_cache, "_IMPORTED_CODE_DIGEST", value_cache.compute_code_digest())

    monkeypatch.setattr(value_cache, "_PACKAGE_DIRECTORY", tmp_path)
    (path := tmp_path / "module.py").write_text("limit = 1")
    simulate_import()
    (cache := ValueCache(lambda: "inputs")).put("first", 1)
    path.write_text("limit = 2")
    cache.put("second", 2)  # this process may now run modules of both versions
    assert (cache.get("first"), cache.get("second")) == (1, None)
    simulate_import()
    assert cache.get("first") is None


def test_unsupported_value_is_returned_with_warning(tmp_path, caplog):
    assert ValueCache(lambda: "inputs").get_or_compute("name", lambda: {1}) == {1}
    assert "builtins.set" in caplog.text
    assert not list_entries(tmp_path)


def test_zero_size_limit_disables_cache(tmp_path, monkeypatch):
    ValueCache(lambda: "inputs").put("name", 1)
    monkeypatch.setenv("TRAFFICOPT_CACHE_MB", "0")
    assert ValueCache(lambda: "inputs").get_or_compute("name", lambda: 2) == 2
    assert len(list_entries(tmp_path)) == 1
