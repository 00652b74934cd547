import pytest

from trafficopt.report.basemap import read_basemap


@pytest.mark.parametrize(
    ("url", "expected_origin"),
    [
        ("http://127.0.0.1:81/{z}/{x}/{y}.png?style=a", "http://127.0.0.1:81"),
        ("http://127.0.0.1/wms?BBOX={bbox-epsg-3857}", "http://127.0.0.1"),
        ("", None),
        ("http://127.0.0.1/tiles", None),
        ("http://127.0.0.1;script-src/{z}/{x}/{y}", None),
        ("http://127.0.0.1/{z}/{x}/{y}{unknown}", None),
    ],
)
def test_basemap_needs_a_tile_url(monkeypatch, url, expected_origin):
    monkeypatch.setenv("TRAFFICOPT_BASEMAP", url)
    assert getattr(read_basemap(), "origin", None) == expected_origin
