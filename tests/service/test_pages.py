"""End-to-end tests of the pages in headless Chromium."""

import copy
import json
import re
import shutil
import tomllib
from urllib.parse import urlsplit

import pytest
from browsing import browser, page, requires_chromium  # noqa: F401
from playwright.sync_api import expect
from samples import write_grid_model
from serving import ServiceClient
from what_if_page import (  # noqa: F401
    TIMEOUT_MS,
    click_button,
    find_junction,
    ignore_errors,
    list_edits,
    make_two_way,
    open_form,
    open_plan,
    search_street,
)

from trafficopt.service.summaries import read_summary

pytestmark = [pytest.mark.slow, requires_chromium]


def test_page_leads_from_a_street_to_the_downloaded_report(server, open_plan, page, tmp_path):
    open_plan()
    page.goto(server.url)
    click_button(page.locator("#stored"), "town")
    search_street(page, protected_street := "Row 3")
    page.get_by_role("button", name="Protect", exact=True).click()
    expect(page.locator("#review .rejected").first).to_contain_text(f"{protected_street} is protected.")
    expect(page.locator("#review .feasible")).to_have_count(0)
    expect(page.locator("#review .rejected").first.get_by_role("button", name="Lift the protection")).to_be_visible()

    # A search centres the street on the map, so a click in the centre selects it again.
    search_street(page, edited_street := "Column 1")
    expect(page.locator("#review .rejected .reason").first).to_contain_text(edited_street)
    page.locator("#map .viewport").click(position={"x": 3, "y": 300})
    expect(page.locator("#review-title", has_text=edited_street)).to_have_count(0)
    page.locator("#map .viewport").click()
    expect(page.locator("#review-title")).to_have_text(edited_street)
    click_button(page, re.compile("^Apply: Make .* two-way"))
    expect(page.locator("#estimate")).to_contain_text(re.compile(r"Estimate, not yet confirmed.*\d%travel time"))
    expect(page.locator("#estimate .error")).to_contain_text(re.compile(r"missed .*by \d\.\d\d percentage points"))
    fixed_edit = page.locator("#edits li p").first.inner_text()

    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Maximum edits").fill("2")
    page.get_by_label("SUMO runs").fill("0")
    page.get_by_label("Report language").select_option("it")
    page.get_by_label("Method").select_option("greedy")
    expect(page.get_by_label("Confirm in microscopic SUMO")).to_be_checked()
    page.get_by_label("Confirm in microscopic SUMO").uncheck()
    job_count = len(server.call_api("GET", "/jobs"))
    page.get_by_role("button", name="Let the agent complete the plan").dblclick()
    expect(page.locator("#verdict progress")).to_be_visible()
    page.reload()  # the plan and the job persist
    expect(page.locator("#verdict .verdict, #verdict .warning")).to_contain_text("95% interval", timeout=TIMEOUT_MS)
    assert len(server.call_api("GET", "/jobs")) == job_count + 1
    page.locator("#runs summary").first.click()
    expect(page.locator("#runs li").first).to_have_text(fixed_edit)
    expect(page.locator("#runs ol").first).not_to_contain_text(f"{protected_street} ")

    with page.expect_download() as download:
        page.locator("#verdict").get_by_role("link", name="Download report").click()
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("html[lang=it] #edit-1 h3")).to_contain_text(edited_street)
    expect(page.locator("#map [aria-pressed=true]")).to_have_count(2)


def test_page_escapes_names_and_works_by_keyboard_on_a_phone(open_plan, finished_job, page):
    name = "<script>document.title='run'</script>"
    page.set_viewport_size({"width": 360, "height": 740})
    open_plan({"kind": "make_two_way", "way": 102})
    search_street(page, "=1+1")
    search_street(page, name)
    page.locator("#map .viewport").press("Enter")
    expect(page.locator("#review-title")).to_be_focused()
    row = page.locator("#runs tbody tr", has_text=f"{finished_job['number']}. Your plan")
    row.get_by_role("button", name="Use this plan").press("Enter")
    expect(page.locator("#edits li").first).to_contain_text(name)
    expect(page.locator("#verdict")).to_contain_text(finished_job["summary"]["verdict"])
    expect(page.locator("#verdict .chip")).to_have_text("Screened")
    expect(page.locator("#plans option")).to_have_count(2)  # the previous plan is kept
    page.get_by_role("button", name="Remove edit 2").press("Enter")
    expect(page.locator("#verdict")).to_be_empty()
    expect(page.get_by_role("button", name="Evaluate in SUMO")).to_be_enabled()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    with page.expect_popup() as report:
        row.get_by_role("link", name="Open report").click()
    expect(report.value.locator("#edit-1 h3")).to_contain_text(name)
    expect(report.value.locator("#map [aria-pressed=true]")).to_have_count(2)
    assert all(tab.title().endswith("trafficopt") for tab in (page, report.value))


def test_page_imports_the_plan_that_an_earlier_release_stored(open_plan, scenario_id, junction_plan, page):
    open_plan()
    state = json.dumps({"edits": [{"entry": entry, "keep": True} for entry in junction_plan["edits"]], "watched": None})
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", [scenario_id, state])
    page.reload()
    expect(list_edits(page)).to_contain_text(["ban the left turn", "Install a signal"])
    click_button(page, "Show edit 2")
    click_button(page, "Remove edit 2")
    expect(page.get_by_role("button", name="Evaluate in SUMO")).to_be_enabled()
    page.reload()
    expect(list_edits(page)).to_have_count(1)
    expect(page.locator("#plans option")).to_have_count(2)


def test_map_has_its_layers_and_loads_tiles_only_on_request(open_plan, tile_server, page):
    open_plan()
    images = set()
    for name in ("Congestion", "Flow", "Level of service", "Queues", "Editable"):
        click_button(page, name)
        images.add(page.locator("#map canvas.streets").evaluate("canvas => canvas.toDataURL()"))
    assert (len(images), tile_server.requested_paths) == (5, [])
    expect(page.locator("#map [data-legend]:visible")).to_contain_text("Where the rules allow an edit")
    page.get_by_label("Find a street").fill("Nowhere")
    page.keyboard.press("Enter")
    assert "No street has this" in page.get_by_label("Find a street").evaluate("input => input.validationMessage")
    page.get_by_label("Basemap").check()
    expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
    zoom, x, y = map(int, tile_server.requested_paths[0].split("/")[1:])
    assert (x / 2**zoom, y / 2**zoom) == pytest.approx((0.53126, 0.36450), abs=1e-4)  # 11.25 E, 43.77 N


def test_junction_shows_its_operation_and_offers_its_edits(server, scenario_path, open_plan, page):
    open_plan()
    search_street(page, "Row 0")
    click_button(page, re.compile("^Junction to"))
    expect(page.locator("#review")).to_contain_text("Priority junction")
    expect(page.locator("#map .selected-junction")).to_be_visible()
    page.locator("#map .viewport").click(position={"x": 3, "y": 300})
    expect(page.locator(".movement")).to_have_count(0)
    page.locator("#map .viewport").click()  # the junction is in the centre
    page.get_by_text("Change the control or the timing").click()
    form = open_form(page, "Change the junction's control")
    form.get_by_label("Control").select_option(label="Priority")
    click_button(form, "Check and apply")
    expect(form.locator(".warning")).to_contain_text("“Main road” is required")
    form.get_by_label("Control").select_option(label="Roundabout")
    click_button(form, "Check and apply")
    expect(form.locator(".remedy")).to_contain_text("Enter the diameter that is available")

    page.goto(re.sub(r"junction=\d+", f"junction={find_junction(server, scenario_path, '=1+1 / Column 2')}", page.url))
    expect(page.locator(".stages li")).to_contain_text([re.compile(r"Stage 1\d+ s"), "Stage 2"])
    approach = page.locator(".approach", has=page.get_by_role("heading", name="=1+1 (heading east)"))
    expect(approach.locator(".lane")).to_have_count(2)
    expect(approach.locator(".movement > summary")).to_contain_text(
        [re.compile(r"^Left.*\d+[A-F]$"), "Straight", "Right"]
    )
    approach.locator(".movement > summary").first.click()
    click_button(approach, re.compile("^Apply: .*ban the left turn"))
    expect(list_edits(page)).to_contain_text(["ban the left turn from =1+1"])
    expect(approach.locator(".movement.planned")).to_have_count(1)
    click_button(page, "Undo")
    expect(approach.locator(".movement.planned")).to_have_count(0)
    approach.get_by_text("Change the lanes").click()
    form = open_form(approach, "Repaint the lane arrows")
    form.get_by_label("Lane 1").select_option(label="Left")
    click_button(form, "Check and apply")
    expect(list_edits(page)).to_contain_text(["left; through and right"])
    ignore_errors(page, "422")


def test_forms_add_a_speed_limit_and_a_closure_and_harm_is_pointed_out(open_plan, page):
    open_plan()
    search_street(page, "=1+1")
    form = open_form(page, "Set the speed limit")
    form.get_by_label("Speed limit, km/h").fill("10")
    click_button(form, "Check and apply")
    expect(page.locator("#edits .harm")).to_contain_text(re.compile(r"estimated to do harm: \+\d"))
    search_street(page, "Column 2")
    form = open_form(page, "Close the street")
    form.get_by_label("To through traffic only").check()
    click_button(form, "Check and apply")
    list_edits(page).nth(1).or_(form.get_by_role("button", name="Add as a fact")).click()
    expect(list_edits(page)).to_contain_text(["10 km/h on =1+1", re.compile("Close Column 2 .* to through traffic")])
    with page.expect_response("**/optimize") as response:
        click_button(page, "Let the agent mitigate the plan")
    assert len(response.value.json()["given"]["edits"]) == 2
    click_button(page.locator("#verdict"), "Cancel")
    expect(page.locator("#verdict")).to_contain_text("Cancelled.")


def test_refusal_offers_the_paired_edit_and_the_removal_of_a_conflict(open_plan, page):
    open_plan()
    search_street(page, "Row 0")
    page.locator(".sections input").last.check()
    expect(page.locator("#review li[aria-busy]")).to_have_count(0)
    for option in page.locator("#review li.rejected").all():
        expect(option.locator(".remedy")).to_contain_text(re.compile(r"Next: \w"))
    click_button(page, "Apply both")
    expect(list_edits(page)).to_have_count(2)
    expect(page.get_by_role("button", name="Evaluate in SUMO")).to_be_enabled()
    click_button(page, "Remove edit 1 from the plan")
    expect(list_edits(page)).to_have_count(1)


def test_plans_are_named_and_undone_and_two_tabs_lose_no_edit(open_plan, page):
    open_plan()
    page.once("dialog", lambda dialog: dialog.accept("<b>Centre"))
    click_button(page, "Rename plan")
    expect(page.locator("#plans option:checked")).to_have_text("<b>Centre")
    other_tab = page.context.new_page()
    other_tab.add_init_script("BroadcastChannel = class { postMessage() {} }")  # as in another browser
    other_tab.goto(page.url)
    search_street(other_tab, "Column 1")
    make_two_way(page, "=1+1")
    expect(list_edits(page)).to_have_count(1)
    click_button(other_tab, re.compile("^Apply: Make .* two-way"))
    expect(list_edits(other_tab)).to_contain_text(["=1+1", "Column 1"])
    click_button(page, "Undo")  # this tab has not seen the second edit, so it must not undo it
    expect(page.get_by_role("alert")).to_contain_text("perhaps in another tab")
    expect(list_edits(page)).to_have_count(2)

    click_button(page, "Clear")
    expect(list_edits(page)).to_have_count(0)
    page.reload()
    click_button(page, "Undo")
    expect(list_edits(page)).to_have_count(2)
    page.keyboard.press("Control+z")
    expect(list_edits(page)).to_have_count(1)
    click_button(page, "Redo")
    expect(list_edits(page)).to_have_count(2)
    click_button(page, "New plan")
    expect(list_edits(page)).to_have_count(0)
    other_tab.reload()
    expect(list_edits(other_tab)).to_have_count(2)
    other_tab.close()
    page.get_by_label("Current plan").select_option(label="<b>Centre")
    expect(list_edits(page)).to_have_count(2)
    ignore_errors(page, "409")


def apply_with_correction(page, form, button_name):
    """Submit the edit's `form`, resolve its refusal with the correction `button_name`, and submit it again."""
    click_button(form, "Check and apply")
    click_button(form, button_name)
    expect(form.locator(".remedy")).to_have_count(0)
    click_button(form, "Check and apply")
    expect(page.get_by_role("button", name="Evaluate in SUMO")).to_be_enabled()


def test_corrections_allow_edits_and_survive_a_restart_in_mid_edit(server, scenario_path, open_plan, page):
    open_plan()
    search_street(page, "Column 1")
    option = page.locator("#review li", has=page.get_by_text("Add a lane", exact=True)).first
    form = open_form(option, "Enter the width")
    form.get_by_label("Narrowest width").fill("12")
    click_button(form, "Save the correction")
    expect(page.locator("#corrections li")).to_contain_text([re.compile("Column 1 between .*: 12 m wide")])
    expect(page.locator("#review")).to_contain_text("12 m wide")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a rules file").click()
    [table] = tomllib.loads(download.value.path().read_text())["correct"]
    assert (table["street"], table["width_m"]) == ("Column 1", 12)

    apply_button = page.get_by_role("button", name=re.compile("^Apply: Make .* two-way"))
    expect(page.locator("#review li[aria-busy]")).to_have_count(0)
    open_form(page, "Set the speed limit").get_by_label("Speed limit").fill("20")
    server.process.kill()
    server.process.wait()
    for _ in range(2):
        apply_button.click()
        expect(page.get_by_role("alert")).to_contain_text("The server does not respond")
    server.start_server(urlsplit(server.url).port)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#loading")).to_be_visible()
    expect(page.locator("#review")).to_have_attribute("aria-busy", "false", timeout=TIMEOUT_MS)
    expect(page.get_by_label("Speed limit")).to_have_value("20")
    expect(page.locator("#review")).to_contain_text("12 m wide")

    def lose_response(route):
        route.fetch()
        route.abort()

    page.route("**/api/plans/*", lose_response, times=1)
    apply_button.dblclick()
    expect(page.get_by_role("button", name="Evaluate in SUMO")).to_be_enabled()
    expect(list_edits(page)).to_have_count(1)

    form = open_form(page, "Enter the lane count")
    form.get_by_label("Lanes to the north").fill("3")
    click_button(form, "Save the correction")  # the scenario and the page load again
    expect(page.get_by_role("row", name="Lanes (given) 3")).to_be_visible(timeout=TIMEOUT_MS)
    expect(list_edits(page)).to_have_count(1)

    page.goto(re.sub(r"segment=\d+", f"junction={find_junction(server, scenario_path, '=1+1 / Column 2')}", page.url))
    movement = page.get_by_role("region", name="Column 2 (heading south)").locator(".movement").first
    movement.locator("summary").first.click()
    apply_with_correction(page, open_form(movement, "Add a turn bay"), "Permit widening by one lane")
    expect(list_edits(page)).to_contain_text(["two-way", "add a lane of 30 m"])
    click_button(page, "Clear")
    expect(list_edits(page)).to_have_count(0)
    expect(page.locator("#review")).to_have_attribute("aria-busy", "false")
    page.get_by_text("Change the control or the timing").click()
    form = open_form(page, "Change the junction's control")
    form.get_by_label("Control").select_option(label="Priority")
    for heading in ("east", "west"):
        form.get_by_label(f"=1+1 (heading {heading})").check()
    apply_with_correction(page, form, "It has no crossing")
    expect(list_edits(page)).to_contain_text(["remove the signal and give priority to =1+1"])
    for count in (3, 2, 1, 0):
        click_button(page, re.compile("^Remove the correction"))
        expect(page.locator("#corrections li")).to_have_count(count)
    ignore_errors(page, "net::ERR|409")


def test_invalid_stored_edit_can_be_removed_and_measured_harm_is_pointed_out(open_plan, finished_job, page):
    job = copy.deepcopy(finished_job)
    job["summary"]["headline"]["kpis"]["travel_time_h"] |= {"change_pct": 23.9, "ci95_pct": [20, 28]}
    page.route("**/api/jobs?*", lambda route: route.fulfill(json=[job]))
    open_plan(*job["summary"]["plan"]["edits"], {"kind": "reverse", "street": "Nowhere"})
    expect(page.locator("#estimate")).to_contain_text(re.compile("Nowhere.* Remove that edit"))
    click_button(page, "Remove edit 3")
    expect(page.get_by_role("button", name="Evaluate in SUMO")).to_be_enabled()
    expect(page.locator("#edits .harm")).to_contain_text([re.compile(r"SUMO measured \+23.90% .* untick Keep")] * 2)
    ignore_errors(page, "422")


def test_result_points_out_harmful_edits_unless_estimates_are_withheld(server, open_plan, finished_job, page, tmp_path):
    run_directory = server.data_directory / "jobs" / finished_job["id"] / "run"
    shutil.copy(run_directory / "plan.json", tmp_path)
    result = json.loads((run_directory / "result.json").read_bytes())
    gaining_edit, harmful_edit = result["edits"]
    harmful_edit["estimate_pct"] = 0.4
    for fields in ({}, {"edits": [], "unconfirmed": {"edits": [gaining_edit, harmful_edit]}}):  # kept, and dropped
        (tmp_path / "result.json").write_text(json.dumps(result | fields))
        harmful_edits = read_summary(tmp_path)["harmful_edits"]
        assert harmful_edits == [{"description": harmful_edit["description"], "estimate_pct": 0.4}]
    job = finished_job | {"kind": "optimize", "summary": finished_job["summary"] | {"harmful_edits": harmful_edits}}
    page.route("**/api/jobs?*", lambda route: route.fulfill(json=[job]))
    open_plan()
    finding = page.locator("#runs").get_by_text("Estimated to do harm")
    expect(finding).to_have_text(f"Estimated to do harm (+0.40% travel time): {harmful_edit['description']}.")
    expect(finding).to_be_visible()
    page.route("**/estimate", lambda route: route.fulfill(json=route.fetch().json() | {"withheld": "A reason."}))
    page.reload()
    expect(finding).to_have_css("display", "none")


def test_cancelled_preparation_keeps_a_stored_scenario(server, scenario_path, page):
    """After an upgrade, a stored scenario has no `facts` until it has been prepared again."""
    scenario, methods = server.call_api("GET", scenario_path) | {"facts": None, "state": "loading"}, []

    def respond_with_scenario(route):
        methods.append(route.request.method)
        route.fulfill(json=scenario)

    page.route("**/api/scenarios", lambda route: route.fulfill(json=[scenario]))
    page.route("**/api/scenarios/**", respond_with_scenario)
    page.route("**/api/jobs?*", lambda route: route.fulfill(json=[]))
    page.goto(server.url)
    page.evaluate("document.querySelector('dialog').close = () => (document.title = 'ended')")  # after any DELETE
    click_button(page.locator("#stored"), "town.osm")
    click_button(page.get_by_role("dialog"), "Cancel")
    expect(page).to_have_title("ended")
    assert (methods[0], "DELETE" in methods) == ("POST", False)


def test_errors_name_and_reveal_the_fields(server, open_plan, two_way_plan, page):
    page.goto(server.url)
    page.locator("[name=country]").evaluate("input => input.value = 'Italy'")
    page.locator("#cities").get_by_role("button", name="Florence (schematic)").click()
    expect(page.get_by_label("Country code")).to_be_focused()
    open_plan(*two_way_plan["edits"])
    for value in ("1000", "1"):  # invalid for the browser, and for the server
        page.locator("[name=max_edits]").evaluate("(input, value) => input.value = value", value)
        click_button(page, "Let the agent complete the plan")
        expect(page.get_by_label("Maximum edits")).to_be_focused()
        page.get_by_text("Options", exact=True).click()
    expect(page.get_by_role("alert")).to_have_text("2 edits are kept, but “Maximum edits” is 1. Raise it.")
    ignore_errors(page, "422")


def test_evaluation_shows_its_microscopic_result_and_the_estimates_error(server, open_plan, page):
    open_plan()
    make_two_way(page, "=1+1")
    with page.expect_response("**/evaluate") as response:
        click_button(page, "Evaluate in SUMO")
    job = server.wait_for_job(response.value.json())
    summary = job["summary"]
    expect(page.locator("#verdict")).to_contain_text("travel time, microscopic")
    for selector in ("#verdict", "#runs tbody tr:first-child"):
        expect(page.locator(selector)).to_contain_text(summary["micro"]["verdict"])
    expect(page.locator("#verdict .chip")).to_have_text("Recommended")
    make_two_way(page, "Column 1")
    expect(page.locator("#estimate .error")).to_contain_text(re.compile(r"evaluated here, .* by \d+\.\d\d percentage"))
    page.close()
    server.call_api("DELETE", f"/jobs/{job['id']}")


def test_sumo_model_has_no_estimate_but_bus_lines_and_a_timing_form(server, page, tmp_path):
    config = write_grid_model(tmp_path)
    page.goto(server.url)
    page.locator("[name=network]").set_input_files(config)
    page.locator("[name=files]").set_input_files([*tmp_path.glob("grid.*.xml")])
    click_button(page, "Upload and open")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.wait_for_url("**/scenarios/*", timeout=TIMEOUT_MS)
    path = urlsplit(page.url).path
    page.goto(f"{server.url.rstrip('/')}{path}?junction={find_junction(server, path, 'Junction B1')}")
    click_button(page, "Bus lines")
    expect(page.locator("#review")).to_contain_text("from the SUMO model")
    page.get_by_text("Change the control or the timing").click()
    form = open_form(page, "Retime the signal")
    form.get_by_label("Phase 0, s").fill("30")
    click_button(form, "Check and apply")
    expect(list_edits(page)).to_contain_text(["phase 0 green 30 s"])
    expect(page.locator("#estimate")).to_contain_text(re.compile("No estimate.*Evaluate the plan in SUMO"))
    expect(page.locator("#estimate")).not_to_contain_text("%")
    expect(page.get_by_role("button", name="Effect of the plan")).to_be_disabled()
    page.close()
    server.call_api("DELETE", path)


def test_page_signs_in_and_reports_corrupt_upload(page, tmp_path):
    (tmp_path / "cut.osm").write_text("<osm")
    with ServiceClient(tmp_path / "service", TRAFFICOPT_TOKEN="a-token-that-is-long-enough") as server:
        page.goto(server.url)
        page.get_by_label("token").fill("a-token-that-is-long-enough")
        page.keyboard.press("Enter")
        page.locator("[name=network]").set_input_files(tmp_path / "cut.osm")
        page.get_by_role("button", name="Upload and open").click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile(r"^cut\.osm: .*truncated"), timeout=TIMEOUT_MS)
        assert not [*(server.data_directory / "scenarios").iterdir()]
    page.context.clear_cookies()
    ignore_errors(page, "401")
