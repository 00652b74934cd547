"""The fixture and the actions that the browser tests of the what-if page share."""

import re

import pytest
from playwright.sync_api import expect

TIMEOUT_MS = 300_000  # the first run compiles the kernels


@pytest.fixture
def open_plan(request, server, scenario_path, page):
    """Opens the town's page on a new plan with the given entries. Every plan is deleted afterwards."""

    def create_and_open(*entries):
        body = {"name": request.node.name[:90], "content": {"edits": [{"entry": entry} for entry in entries]}}
        plan = server.call_api("POST", f"{scenario_path}/plans", body)
        page.goto(f"{server.url.rstrip('/')}{scenario_path}?plan={plan['id']}")
        expect(page.locator("#estimate")).to_have_attribute("aria-busy", "false")

    yield create_and_open
    page.close()  # stops the page's requests
    for plan in server.call_api("GET", f"{scenario_path}/plans"):
        server.call_api("DELETE", f"/plans/{plan['id']}")


def click_button(parent, name):
    parent.get_by_role("button", name=name, exact=isinstance(name, str)).first.click()


def ignore_errors(page, pattern):
    """Remove the console errors of the requests that the test made fail."""
    page.errors[:] = [error for error in page.errors if not re.search(pattern, str(error))]


def list_edits(page):
    return page.locator("#edits li:not(.empty) > div > p:first-child")


def open_form(parent, title):
    """Open the first form with this title, and return it."""
    form = parent.locator("details.form", has_text=title).first
    if form.get_attribute("open") is None:
        form.locator("summary").first.click()
    return form


def find_junction(server, scenario_path, name):
    reviews = (server.call_api("POST", f"{scenario_path}/junctions/{index}", {}) for index in range(16))
    return next(index for index, review in enumerate(reviews) if review["junction"]["name"] == name)


def make_two_way(page, street):
    search_street(page, street)
    click_button(page, re.compile("^Apply: Make .* two-way"))


def search_street(page, street):
    page.get_by_label("Find a street").fill(street)
    page.keyboard.press("Enter")
    expect(page.locator("#review-title")).to_have_text(street)
