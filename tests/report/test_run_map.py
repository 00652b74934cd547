"""The map of a report, opened from its file in headless Chromium."""

from dataclasses import replace

import pytest
from browsing import browser, page, requires_chromium  # noqa: F401
from playwright.sync_api import expect
from serving import serve_tiles

from trafficopt.network.model import MapFeatures
from trafficopt.report import write_network_map

pytestmark = [pytest.mark.slow, requires_chromium]


def test_map_switches_layers_shows_a_tooltip_and_prints(confirmed_result, report_factory, page):
    page.goto(report_factory(confirmed_result).path.as_uri())
    views, images = [], set()
    for choice in ("CO₂", "Before", "Zones", "Microscopic area", "Flow", "After"):
        page.locator(f"[data-choice='{choice}']").click()
        views.append(" ".join(page.locator("#map [aria-pressed=true]").all_text_contents()))
        images.add(page.locator("canvas.streets").evaluate("canvas => canvas.toDataURL()"))
    assert views == ["Change CO₂", "Before CO₂", "Zones", "Microscopic area", "Before Flow", "After Flow"]
    assert (len(images), page.locator("[data-still][width]").count()) == (6, 2)
    page.locator("[data-show='1']").first.click()  # centres the edit
    page.locator("#map .viewport").hover()
    expect(page.locator(".tip b")).to_have_text(confirmed_result.edits[0].street)
    cells = page.locator(".tip th, .tip td").all_text_contents()
    assert cells[:3] == ["Before → after", "To the east", "To the west"]
    assert {"900 → 600", "0 → 250", "40 → 25.5"} <= set(cells)
    assert page.title().endswith("trafficopt")
    page.emulate_media(media="print")
    expect(page.locator("#map .viewport")).to_be_hidden()
    expect(page.locator("#map [data-print][width]")).to_be_visible()


def test_map_shows_the_junction_results_before_and_after(town_run_factory, page):
    page.goto((town_run_factory("en") / "report.html").as_uri())
    legend, images = page.locator("#map [data-legend]:visible"), set()
    for choice, title in (("Level of service", "Level of service of each junction"), ("Queues", "Queue on each")):
        page.locator(f"[data-choice='{choice}']").click()
        for arm in ("Before", "After"):
            page.locator(f"[data-choice='{arm}']").click()
            expect(legend).to_contain_text(title)
            images.add(page.locator("canvas.streets").evaluate("canvas => canvas.toDataURL()"))
    assert len(images) == 4


def test_map_finds_a_street_with_its_bus_lines_and_loads_tiles_on_request(square_network, tmp_path, monkeypatch, page):
    network = replace(square_network, features=MapFeatures(bus_routes={"7": (4,), "<b>C1": (5,)}))
    with serve_tiles() as tile_server:
        monkeypatch.setenv("TRAFFICOPT_BASEMAP", tile_server.url)
        write_network_map(network, tmp_path / "map.html", [])
        page.goto((tmp_path / "map.html").as_uri())
        page.get_by_role("button", name="Bus lines").click()
        page.get_by_label("Find a street").fill("universita")
        page.keyboard.press("Enter")
        page.locator("#map .viewport").hover()
        expect(page.locator(".tip")).to_contain_text("Bus lines: 7, <b>C1")
        assert tile_server.requested_paths == []
        page.get_by_label("Basemap").check()
        expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
        expect(page.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
