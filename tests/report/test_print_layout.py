"""The report and the comparison in Chromium: on A4 paper, and at phone width."""

import re
from collections import Counter

import pypdfium2
import pytest
from browsing import browser, page, requires_chromium  # noqa: F401

pytestmark = [pytest.mark.slow, requires_chromium]

# The text of every section, open or closed, without controls, tooltips and the legends of the other map views.
READ_TEXT_SCRIPT = """() => {
  const skipped = ".screen-only, .link, [hidden], noscript, .frame, .toolbar, thead";
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), texts = [];
  while (walker.nextNode()) if (!walker.currentNode.parentElement.closest(skipped)) texts.push(walker.currentNode.data);
  return texts;
}"""
# Elements that extend beyond the page, and table cells whose content overflows.
LIST_OVERFLOWS_SCRIPT = """() => [...document.querySelectorAll("main *:not(svg *, .frame *)")]
  .filter(element => element.getBoundingClientRect().right > document.documentElement.clientWidth + 1
    || (element.matches("td, th") && !element.matches(".plot") && element.scrollWidth > element.clientWidth + 1))
  .map(element => element.outerHTML.slice(0, 80))"""


def count_tokens(texts):
    """Count the words and the numbers. A word that is clipped, or broken across lines, is a different token."""
    return Counter(re.findall(r"[^\W\d_]+|\d+(?:[.,]\d+)*", " ".join(texts).casefold()))


def print_pages(browser_page):
    """Return the text within the bounds of each printed page."""
    document = pypdfium2.PdfDocument(browser_page.pdf(prefer_css_page_size=True))
    assert document[0].get_size() == pytest.approx((595, 842), abs=2)
    return [pdf_page.get_textpage().get_text_bounded() for pdf_page in document]


@pytest.mark.parametrize(("file_name", "language"), [("report.html", "it"), ("comparison.html", "en")])
def test_printed_pages_have_all_of_the_text(page, town_run_factory, file_name, language):  # noqa: F811
    page.goto((town_run_factory(language) / file_name).as_uri())
    expected, page_texts = count_tokens(page.evaluate(READ_TEXT_SCRIPT)), print_pages(page)
    assert expected["cantieri"] or expected["vicolo"] == 13
    assert expected - count_tokens(page_texts) == {}
    if file_name == "report.html":  # a page for each edit, and the map with its legend on one page
        sheets = [text for text in page_texts if re.search(r"Intervento \d di 8", text)]
        assert [(text.count("Base del costo"), "Rispetta" in text) for text in sheets] == [(1, True)] * 8
        [map_page] = [text for text in page_texts if "Dove cambia il traffico" in text]
        assert "Flusso: variazione in veicoli" in map_page


@pytest.mark.parametrize("file_name", ["report.html", "comparison.html"])
def test_page_fits_a_phone_and_a_tablet(page, town_run_factory, file_name):  # noqa: F811
    page.goto((town_run_factory("it") / file_name).as_uri())  # its words are the longest
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in (360, 800, 1000, 1240):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(LIST_OVERFLOWS_SCRIPT) == []
