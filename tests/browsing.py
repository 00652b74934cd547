"""Playwright fixtures. A test module imports those that it needs."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-software-rasterizer", "--disable-site-isolation-trials"]
requires_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    """A browser context. Its tests share it, as each new one opens a window, which takes a second of CPU time."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS).new_context(
            viewport={"width": 1280, "height": 720}
        )
        # An indeterminate progress bar is animated, which would take most of the browser's CPU time.
        context.add_init_script(
            "document.adoptedStyleSheets = [new CSSStyleSheet()];"
            "document.adoptedStyleSheets[0].insertRule('progress { appearance: none }')"
        )
        context.new_page()
        yield context


@pytest.fixture
def page(browser):
    """A page that fails the test on any console error left in `errors`, and on any non-loopback request."""
    errors, requested_urls = [], []
    listeners = {
        "console": lambda message: errors.append(message.text) if message.type == "error" else None,
        "weberror": lambda error: errors.append(error.error),
        "request": lambda request: requested_urls.append(request.url),
    }
    for event, listener in listeners.items():
        browser.on(event, listener)
    page = browser.new_page()
    page.errors = errors
    yield page
    for tab in browser.pages[1:]:
        tab.close()
    for event, listener in listeners.items():
        browser.remove_listener(event, listener)
    assert errors == []
    assert requested_urls
    assert [url for url in requested_urls if not url.startswith(("http://127.0.0.1:", "file:", "data:"))] == []
