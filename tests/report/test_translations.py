import json
import re
from collections import Counter

import pytest
from lxml import html
from samples import TWO_WAY_PLAN, shorten_equilibration, write_one_way_town
from translations import TRANSLATED_LANGUAGES, extract_message_ids, read_catalogue
from typer.testing import CliRunner

from trafficopt import InputError, compare_runs
from trafficopt.cli.main import app
from trafficopt.core.messages import PLACEHOLDER_PATTERN, Message
from trafficopt.edits import EDIT_KINDS
from trafficopt.report import write_report
from trafficopt.report.rule_titles import RULE_TITLES
from trafficopt.results.serialization import write_result_files
from trafficopt.results.validation import ScenarioResult, Validation
from trafficopt.rules.packs import PACK_DIRECTORY
from trafficopt.study.validation.runner import save_validation

ENGLISH_WORD_PATTERN = re.compile(
    r"\b(the|and|of|to|is|are|with|from|not|for|by|at|on|before|after|change|lanes?|edits?|trips?|peak|street|signal|"
    r"delay|flow|time|rules?|checked|gain|microscopic|mesoscopic|junctions?(?!.csv)|north|east|south|west)\b",
    re.IGNORECASE,
)


def list_english_texts(root):
    """A citation may have an English title."""
    texts = root.xpath("//title/text() | //main//text()[not(parent::cite)] | //@aria-label | //@data-label")
    return [text for text in texts if ENGLISH_WORD_PATTERN.search(text)]


def list_markup(text):
    """Return the names of the placeholders, and the HTML tags."""
    return {match["name"] for match in PLACEHOLDER_PATTERN.finditer(text)}, Counter(re.findall("<[^>]*>", text))


@pytest.mark.slow
@pytest.mark.parametrize("language", TRANSLATED_LANGUAGES)
def test_every_message_has_a_translation_with_its_placeholders(language):
    """If this fails, run tests/translations.py and fill in the catalogue."""
    catalogue, incomplete_ids = read_catalogue(language), []
    for message_id in (message_ids := extract_message_ids()):
        translation = message.string if (message := catalogue.get(message_id)) and not message.fuzzy else ""
        pairs = (
            zip(message_id, translation or ("", ""), strict=True)
            if isinstance(message_id, tuple)
            else [(message_id, translation)]
        )
        if not all(target and list_markup(target) == list_markup(source) for source, target in pairs):
            incomplete_ids.append(message_id)
    assert incomplete_ids == []
    assert len(catalogue) == len(message_ids) > 500


def test_every_kind_and_rule_has_a_translatable_title():
    kinds = [kind for kind in EDIT_KINDS.values() if kind.__module__.startswith("trafficopt.")]
    texts = [text for kind in kinds for text in (kind.title, kind.unit_cost.basis)]
    assert [text for text in texts if not isinstance(text, Message)] == []
    programs = "".join(path.read_text(encoding="utf-8") for path in PACK_DIRECTORY.glob("*.lp"))
    assert set(re.findall(r"^rule\((\w+),", programs, re.MULTILINE)) == RULE_TITLES.keys()


@pytest.mark.parametrize("file_name", ["report.html", "comparison.html"])
def test_italian_page_has_no_english_text(town_run_factory, file_name):
    root = html.parse(town_run_factory("it") / file_name).getroot()
    assert list_english_texts(root) == []
    assert root.get("lang") == "it"
    text = root.text_content()
    assert "Un piano di 8 interventi riduce il tempo di viaggio totale: −2,00%" in text
    assert "All'incrocio tra Via Pisa e Corso Volta, vietare la svolta a sinistra da Via Pisa (direzione est)" in text
    assert "320.000 €" in text


@pytest.mark.slow
def test_command_writes_an_italian_report_of_a_simulated_run(tmp_path):
    (plan_path := tmp_path / "plan.json").write_text(json.dumps(TWO_WAY_PLAN))
    options = "--network", write_one_way_town(tmp_path), "--trips", 100, "--period", "morning", "--no-micro"
    with shorten_equilibration():
        arguments = "evaluate", plan_path, *options, "--workers", 1, "--language", "it", "--out", tmp_path / "run"
        assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    assert list_english_texts(html.parse(tmp_path / "run" / "report.html").getroot()) == []


def test_data_files_do_not_depend_on_the_language(town_run_factory):
    for name in ("result.json", "kpis.csv", "junctions.csv", "edits.geojson"):
        assert (town_run_factory("it") / name).read_bytes() == (town_run_factory("en") / name).read_bytes()


def test_withdrawal_keeps_the_language_of_the_report(screened_result, comparison_factory, page_reader, tmp_path):
    write_report(screened_result, tmp_path, language="it")
    write_result_files(screened_result, tmp_path)
    save_validation(Validation((ScenarioResult("<b>", "", 1500, comparison_factory(4)),), (), 1.0, tmp_path))
    page = page_reader(tmp_path / "report.html")
    assert page.get_text("//h1") == "Il piano non è raccomandato: la validazione ha rilevato un peggioramento in: <b>."
    assert page.get_text("//*[@id='edits']/h2") == "Gli interventi: non raccomandati"


def test_stored_template_is_shown_as_text(screened_result, tmp_path):
    write_result_files(screened_result, tmp_path)
    record = json.loads((tmp_path / "result.json").read_bytes())
    record["messages"][record["verdict"]] = {"template": "<u>{name.real}</u>", "plural": "x", "values": {"name": 1}}
    (tmp_path / "result.json").write_text(json.dumps(record))
    assert "<u>{name.real}</u>" in html.parse(compare_runs(tmp_path, out=tmp_path).files[0]).getroot().text_content()


def test_unknown_language_is_rejected_before_anything_is_written(screened_result, tmp_path):
    with pytest.raises(InputError, match="must be one of: en, it"):
        write_report(screened_result, tmp_path / "run", language="fr")
    assert not (tmp_path / "run").exists()
