"""Browser tests of the what-if page: each kind of street edit, areas, the map's layers, and the states of a job."""

import re
import sqlite3
from contextlib import closing

import pytest
from browsing import browser, page, requires_chromium  # noqa: F401
from playwright.sync_api import expect
from serving import serve_tiles, wait_until
from what_if_page import (  # noqa: F401
    click_button,
    ignore_errors,
    list_edits,
    open_form,
    open_plan,
    search_street,
)

from trafficopt.edits import list_edit_kinds
from trafficopt.study.edit_forms import get_location_type

pytestmark = [pytest.mark.slow, requires_chromium]

MAP_MARGIN_PX, BLOCK_COUNT = 24, 3  # of the view of the whole town
# The position, in blocks east and north of the centre, and the title of each edit. They are feasible in this order.
BUTTON_EDITS = [
    ((-1, 0.5), "Make two-way"),
    ((0, -0.5), "Reverse"),
    ((0.5, 0), "Make one-way"),
    ((-1.5, -1), "Remove a lane"),
    ((-1.5, 1), "Shift a lane"),
    ((-1.5, 0), "Add a lane"),
]
# The same for the edits with a form, with the index of the section and the values by label.
FORM_EDITS = [
    ((0, 1.5), "Add a bus lane", -1, {"Direction": "To the east"}),
    ((1.5, 0), "Open the bus lane", -1, {}),
    ((-1, -0.5), "Close the street", 0, {"To through traffic only": True}),
    ((0, -1.5), "Set the speed limit", 0, {"Speed limit, km/h": 30}),
]


def get_pixel(page, east_blocks, north_blocks):
    bounds = page.locator("#map .viewport").bounding_box()
    block_px = (min(bounds["width"], bounds["height"]) - 2 * MAP_MARGIN_PX) / BLOCK_COUNT
    centre_x, centre_y = bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2
    return centre_x + east_blocks * block_px, centre_y - north_blocks * block_px


def click_map(page, *positions):
    for position in positions:
        page.mouse.click(*get_pixel(page, *position))


def select_position(page, position):
    """Click the street or junction at `position`, and wait for its panel."""
    with page.expect_response(re.compile("/(streets|junctions)/")):
        click_map(page, position)
    expect(page.locator("#review")).to_have_attribute("aria-busy", "false")


def enter_value(control, value):
    match value:
        case True:
            control.check()
        case str():
            control.select_option(label=value)
        case _:
            control.fill(str(value))


def test_every_street_kind_and_a_lifted_ban_are_applied_and_evaluated_once(server, open_plan, page):
    open_plan()
    select_position(page, (-0.5, 0.5))
    page.locator(".movement > summary", has_text="banned").click()
    click_button(page, re.compile("^Apply: .*allow the right turn from Column 1"))
    expect(list_edits(page)).to_have_count(1)
    for edit_count, (position, title) in enumerate(BUTTON_EDITS, 2):
        select_position(page, position)
        click_button(page.locator("#review li.feasible", has_text=title), re.compile("^Apply"))
        expect(list_edits(page)).to_have_count(edit_count)
    for edit_count, (position, title, section_index, values) in enumerate(FORM_EDITS, len(BUTTON_EDITS) + 2):
        select_position(page, position)
        page.locator(".sections input").nth(section_index).check()
        form = open_form(page, title)
        for label, value in values.items():
            enter_value(form.get_by_label(label), value)
        click_button(form, "Check and apply")
        expect(list_edits(page)).to_have_count(edit_count)

    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Confirm in microscopic SUMO").uncheck()
    job_count, job_ids = len(server.call_api("GET", "/jobs")), set()
    # The page ignores a click during its request. For a later click, the server returns the active job.
    for _ in range(2):
        with page.expect_response("**/evaluate") as response:
            page.get_by_role("button", name="Evaluate in SUMO").dblclick()
        job_ids.add(response.value.json()["id"])
        expect(page.locator("#verdict progress")).to_be_visible()
    assert (len(job_ids), len(server.call_api("GET", "/jobs"))) == (1, job_count + 1)
    job = server.wait_for_job(response.value.json())
    assert job["state"] == "done", job["error"]
    expect(page.locator("#verdict")).to_contain_text(job["summary"]["verdict"])
    expect(list_edits(page)).to_have_text(job["summary"]["descriptions"])
    street_kinds = {cls.kind for cls in list_edit_kinds() if get_location_type(cls) == "section"}
    assert {entry["kind"] for entry in job["summary"]["plan"]["edits"]} == street_kinds | {"allow_turn"}
    assert job["summary"]["kpis"]["travel_time_h"]["change_pct"] != 0
    page.close()
    server.call_api("DELETE", f"/jobs/{job['id']}")


def test_speed_limit_applies_to_a_drawn_area(server, scenario_path, open_plan, page):
    open_plan()
    click_button(page, "Draw an area")
    click_map(page, (-0.7, 0.7), (0.7, -0.7), (0.7, 0.7), (-0.7, -0.7))  # round the central block, but the sides cross
    form = page.locator("#review details.form")
    form.get_by_label("Speed limit, km/h").fill("30")
    click_button(form, "Check and apply")
    expect(form.locator(".warning")).to_have_text("The area intersects itself. Drag a corner until no sides cross.")
    for _ in range(3):
        click_button(page, "Remove the last")
    expect(form).to_have_count(0)
    click_map(page, (0.7, 0.7), (0.7, -0.7))
    page.locator("#map .viewport").press("Enter")  # adds the centre
    page.locator("#map .vertex").last.hover()
    page.mouse.down()
    page.mouse.move(*get_pixel(page, -0.7, -0.7), steps=2)
    page.mouse.up()
    expect(page.locator("#review")).to_contain_text("4 corners")
    click_button(form, "Check and apply")
    expect(list_edits(page)).to_contain_text([re.compile("30 km/h on .* and 1 other street")])
    expect(page.locator("#map .vertex")).to_have_count(0)
    [edit] = server.call_api("GET", f"{scenario_path}/plans")[-1]["content"]["edits"]
    [estimated] = server.call_api("POST", f"{scenario_path}/estimate", {"plan": {"edits": [edit["entry"]]}})["edits"]
    assert sorted(edge >> 1 for edge in estimated["edges"]) == [4, 7, 16, 19]
    click_map(page, (0, -1.5))  # a click selects again
    expect(page.locator("#review")).to_contain_text("Section to change")
    ignore_errors(page, "422")


def test_aerial_layer_is_set_on_the_page_and_widens_the_policy_by_one_origin(server, scenario_path, open_plan, page):
    policy = server.get(scenario_path).headers["content-security-policy"]
    open_plan()
    with serve_tiles() as wms_server:
        origin = wms_server.url.partition("/{")[0]
        page.get_by_role("checkbox", name="Aerial").click()
        page.get_by_label("Address").fill(f"{origin}/wms")
        click_button(page, "Save")
        expect(page.get_by_role("dialog")).to_contain_text("“Address” must start with http")
        page.get_by_label("Address").fill(f"{origin}/wms?BBOX={{bbox-epsg-3857}}")
        page.get_by_label("Credit").fill("<b>Comune")
        click_button(page, "Save")
        expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
        expect(page.locator(".leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
        expect(page.locator("#map .credit")).to_contain_text("Aerial: <b>Comune")
        boxes = [map(float, path.partition("BBOX=")[2].split(",")) for path in wms_server.requested_paths]
        x, y = 1_252_760, 5_430_340  # the town's centre in Web Mercator
        assert sum(left < x < right and bottom < y < top for left, bottom, right, top in boxes) == 1
        assert server.get(scenario_path).headers["content-security-policy"] == f"{policy} {origin}"
        assert server.get("/").headers["content-security-policy"] == policy
        page.get_by_role("checkbox", name="Aerial").uncheck()
        wms_server.requested_paths.clear()
        page.reload()
        click_button(page, "Source")
        page.get_by_label("Address").fill("")
        click_button(page, "Save")
        expect(page.get_by_role("button", name="Source", exact=True)).to_have_count(0)
        assert wms_server.requested_paths == []
    assert server.get(scenario_path).headers["content-security-policy"] == policy
    ignore_errors(page, "422")


def test_cancel_of_a_job_that_has_written_its_results_shows_them(server, open_plan, finished_job, page):
    with closing(sqlite3.connect(server.data_directory / "service.sqlite")) as database, database:
        database.execute("UPDATE jobs SET state = 'running', summary = NULL WHERE id = ?", [finished_job["id"]])
    open_plan()
    row = page.locator("#runs tbody tr", has_text=f"{finished_job['number']}. Your plan")
    click_button(row, "Cancel")
    expect(row.get_by_role("link", name="Open report")).to_be_visible()
    expect(row).not_to_contain_text("Cancelled")
    assert server.call_api("POST", f"/jobs/{finished_job['id']}/cancel") == finished_job  # as from an outdated tab


def test_notes_refusals_and_failures_name_fields_instead_of_flags(open_plan, finished_job, page):
    job = finished_job | {"state": "failed", "summary": None, "error": 'Check "date" and "seed".'}
    page.route("**/api/jobs?*", lambda route: route.fulfill(json=[job]))
    open_plan()
    expect(page.locator("#runs .warning")).to_have_text(
        "Check “Date, for timed restrictions” on the front page and “Seed”."
    )
    expect(page.locator(".notes")).to_contain_text("timetable with “Bus timetable, as a GTFS zip” on the front page.")
    search_street(page, "Column 2")
    form = open_form(page, "Add a bus lane")
    click_button(form, "Check and apply")
    expect(form).to_contain_text("No bus is simulated on Column 2")
    assert "--" not in page.locator("body").text_content().replace(page.locator("#map-data").text_content(), "")


def test_drag_moves_the_map_without_a_repaint(open_plan, page):
    """A repaint of a large city takes many frames. benchmarks/service.py measures both."""
    open_plan()
    canvas = page.locator("#map canvas.streets")
    canvas.evaluate(
        "canvas => { repaintCount = 0;"
        "new MutationObserver(() => repaintCount++).observe(canvas, { attributeFilter: ['width'] }) }"
    )
    page.locator("#map .viewport").hover()
    start_x, (x, y) = canvas.bounding_box()["x"], get_pixel(page, 0, 0)
    page.mouse.down()
    page.mouse.move(x + 100, y, steps=5)
    assert (canvas.bounding_box()["x"] - start_x, page.evaluate("repaintCount")) == (pytest.approx(100, abs=2), 0)
    page.mouse.up()
    assert wait_until(lambda: page.evaluate("repaintCount"), 30) == 1
