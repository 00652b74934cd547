"""Comparisons of stored runs. result_format_1.json is as the first release wrote it, and must remain readable."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from lxml import html
from openpyxl import load_workbook

from trafficopt import InputError
from trafficopt.report.comparison import compare_runs
from trafficopt.report.withdrawal import record_withdrawal
from trafficopt.service.summaries import read_summary

FIRST_RELEASE_TEXT = (Path(__file__).parent / "result_format_1.json").read_text(encoding="utf-8")
FIRST_RELEASE_RECORD = json.loads(FIRST_RELEASE_TEXT)


def build_comparison_fields(change):
    kpi = {"before": 100, "after": 100 + change, "change_pct": change, "ci95_pct": [change - 1, change + 1]}
    pair = {"before": 0, "after": 0}
    return {"kpis": dict.fromkeys(FIRST_RELEASE_RECORD["kpis"], kpi), "teleports": pair, "unfinished": pair}


@pytest.fixture
def run_factory(tmp_path):
    def write_run(name, text=None, validation=None, **overrides):
        (run_directory := tmp_path / name).mkdir(parents=True)
        (run_directory / "result.json").write_text(
            json.dumps(FIRST_RELEASE_RECORD | overrides) if text is None else text, encoding="utf-8"
        )
        if validation:
            (run_directory / "validation.json").write_text(json.dumps({"format": 1} | validation))
        return run_directory

    return write_run


def write_and_read_comparison(run_directories, output_directory):
    page, table, workbook = compare_runs(run_directories, out=output_directory).files
    with table.open(encoding="utf-8-sig", newline="") as file:
        return html.parse(page).getroot(), list(csv.DictReader(file)), load_workbook(workbook)


def test_first_release_run_has_equal_values_in_all_three_files(run_factory, tmp_path):
    (run_factory("a run", FIRST_RELEASE_TEXT) / "report.html").touch()
    page, (row,), workbook = write_and_read_comparison(tmp_path / "a run", tmp_path / "out")
    cells = dict(zip(*workbook["Runs"].values, strict=True))
    assert float(row["travel_time_h_change_pct"]) == cells["travel_time_h_change_pct"] == -15.5623
    assert float(row["co2_kg_ci95_high_pct"]) == cells["co2_kg_ci95_high_pct"] == -15.3035
    assert (row["recommended"], row["micro"], row["other_peak"], row["validation"]) == ("false", *["not checked"] * 3)
    assert "−15.68% to −15.45%" in page.get_element_by_id("runs").text_content()
    assert all("screening" in text for text in (page.get_element_by_id("caveat").text, row["model"], cells["model"]))
    assert [link for link in page.xpath("//body//@href | //@src") if link[0] != "#"] == ["../a%20run/report.html"]
    assert workbook["Edits"].max_row == 1 + len(FIRST_RELEASE_RECORD["edits"])


def test_first_release_recommendation_without_micro_is_screened(run_factory, tmp_path):
    page, (row,), workbook = write_and_read_comparison([run_factory("run", recommended=True)], tmp_path / "out")
    assert row["finding"] == row["status"] == workbook["Edits"]["B2"].value == "screened"
    assert row["verdict"].startswith("Screened") and row["verdict"].endswith(FIRST_RELEASE_RECORD["verdict"])
    assert "recommended" not in page.find(".//main").text_content().lower()


@pytest.mark.parametrize("whole_city", [False, True])
def test_first_release_microscopic_check_confirms_nothing(run_factory, tmp_path, whole_city):
    micro = {
        "confirmed": True,
        "verdict": "Confirmed in microscopic SUMO.",
        "whole_city": whole_city,
        **build_comparison_fields(-5),
    }
    run_directory = run_factory("run", recommended=True, micro=micro)
    page, (row,), _ = write_and_read_comparison([run_directory], tmp_path / "out")
    assert (row["status"], row["micro"], row["micro_change_pct"]) == ("screened", "outdated", "-5.0000")
    assert "Confirmed in" not in page.text_content()
    (run_directory / "plan.json").write_text("{}")
    summary = read_summary(run_directory)
    assert (summary["micro"]["confirmed"], summary["headline"]["model"]) == (False, "mesoscopic")


def test_comparison_quotes_the_microscopic_change_of_the_whole_network(run_factory, tmp_path):
    micro = {"confirmed": True, "whole_city": False, "subarea_count": 2, **build_comparison_fields(-5)}
    page, _, _ = write_and_read_comparison([run_factory("run", micro=micro)], tmp_path / "out")
    assert page.xpath("//td[@class='figure good']/b/text()") == ["−5.00%"]


def test_harm_in_an_earlier_validation_withdraws_a_first_release_recommendation(run_factory):
    validation = {"scenarios": [{"name": "bridge", "outcome": "harms"}]}
    run_directory = run_factory("run", validation=validation, recommended=True, micro={"confirmed": True})
    (run_directory / "validation.json").rename(run_directory / "validation-1.json")
    (run,) = compare_runs(run_directory).runs
    assert (run.finding, run.result.recommended, "bridge" in run.result.verdict) == ("not recommended", False, True)


def test_comparison_does_not_show_a_failed_plan_as_a_gain(run_factory, tmp_path):
    scenarios = [
        {"name": "bridge", "outcome": "harms", **build_comparison_fields(4)},
        {"name": "rain", "outcome": "failed"},
    ]
    failed_run = run_factory(
        "failed",
        validation={"verdict": "It harms.", "scenarios": scenarios},
        micro={"confirmed": False, "whole_city": False, "city_change_pct": 0.5, **build_comparison_fields(2)},
        other_peak={"period": "evening peak", "significant": False, **build_comparison_fields(3)},
        recommended=False,
        calibrated=True,
    )
    page, (row, _), workbook = write_and_read_comparison(
        [
            failed_run,
            run_factory(
                "good", calibrated=True, micro={"confirmed": True, "subarea_count": 1}, **build_comparison_fields(-5)
            ),
        ],
        tmp_path / "out",
    )
    assert (row["finding"], row["micro"], row["other_peak"]) == ("not recommended", "failed", "harms")
    assert (row["validation"], row["micro_change_pct"]) == ("harms in 1, failed in 1", "2.0000")
    assert [cells[3] for cells in workbook["Checks"].values][1:] == ["failed", "harms", "harms", "failed", "confirmed"]
    assert page.xpath("//td[svg]/@class") == ["plot quiet", "plot good"]
    first, second, zero = (
        float(x[:-1]) for x in (*page.xpath("//circle/@cx"), page.xpath("//*[@class='zero']/@x1")[0])
    )
    assert (zero - first) / (zero - second) == pytest.approx(15.5623 / 5, rel=0.01)
    assert not page.xpath("//*[@id='caveat']")


def test_other_peak_loss_below_the_minimum_effect_is_neutral(run_factory):
    peak = {"period": "evening peak", **build_comparison_fields(0.02)}
    peak["kpis"]["travel_time_h"]["ci95_pct"] = [0.01, 0.03]
    (run,) = compare_runs(run_factory("run", other_peak=peak)).runs
    assert (run.finding, run.other_peak_outcome) == ("screened", "neutral")


@pytest.mark.parametrize(
    ("corruption", "expected_error"),
    [
        ({"text": FIRST_RELEASE_TEXT[:500]}, "truncated"),
        ({"text": "[]"}, "no format number"),
        ({"format": 2}, "format 2"),
        ({"kpis": {}}, "kpis travel_time_h"),
        ({"significant": "no"}, "significant"),
        ({"micro": 3}, "micro"),
        (build_comparison_fields(float("nan")), "finite"),
    ],
)
def test_comparison_names_a_corrupt_run_and_reports_the_rest(run_factory, tmp_path, corruption, expected_error):
    corrupt_run = run_factory("corrupt", **corruption)
    page, rows, workbook = write_and_read_comparison([corrupt_run, run_factory("valid")], tmp_path / "out")
    assert [(row["run"], row["finding"]) for row in rows] == [("valid", "screened"), ("corrupt", "no result")]
    assert expected_error in rows[1]["problem"]
    assert rows[1]["problem"] in page.get_element_by_id("problems").text_content()
    assert rows[1]["problem"] in list(workbook["Runs"].values)[2]
    with pytest.raises(InputError, match=expected_error):
        compare_runs([corrupt_run], out=tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_corrupt_validation_leaves_the_result_readable(run_factory):
    (run,) = compare_runs([run_factory("a", validation={"scenarios": [{"name": "x"}]})]).runs_with_errors
    assert run.validation_outcome == "failed"
    assert "validation.json is corrupt: scenarios 1 outcome" in run.error


def test_withdrawal_preserves_all_other_keys_of_a_record(run_factory):
    run_directory = run_factory("run", later_key={"a": 1})
    record_withdrawal(run_directory, ["bridge"])
    record = json.loads((run_directory / "result.json").read_text(encoding="utf-8"))
    assert record.pop("withdrawn")["scenarios"] == ["bridge"]
    changes = {"status": "rejected", "recommended": False, "verdict": record["verdict"]}
    assert record == FIRST_RELEASE_RECORD | {"later_key": {"a": 1}} | changes


def test_comparison_deduplicates_directories_and_names_them_uniquely(run_factory, tmp_path):
    run_directories = [run_factory("rome/run"), run_factory("pisa/run"), tmp_path / "pisa" / ".." / "rome" / "run"]
    assert [run.name for run in compare_runs(run_directories).runs] == ["rome/run", "pisa/run"]


def test_comparison_escapes_markup_and_formulas(run_factory, tmp_path):
    script = "<script>alert(1)</script>"
    run_directory = run_factory(
        "=1+1", network=script, period="#N/A", demand="\t@SUM(1)\x00", verdict=script, credit=script
    )
    page, (row,), workbook = write_and_read_comparison([run_directory], tmp_path / "out")
    assert not page.xpath("//script")
    assert script in page.get_element_by_id("runs").text_content()
    assert (row["run"], row["demand"], row["network"]) == ("'=1+1", "' @SUM(1) ", script)
    assert workbook["Runs"]["A2"].value == "=1+1"
    assert not {cell.data_type for sheet in workbook for cells in sheet for cell in cells} & {"f", "e"}


def test_comparison_overwrites_no_file(run_factory, tmp_path):
    (tmp_path / "comparison.xlsx").write_text("mine")
    with pytest.raises(InputError, match="is unchanged"):
        compare_runs([run_factory("a")], out=tmp_path)
    assert [path.read_text() for path in tmp_path.glob("comparison.*")] == ["mine"]


@pytest.mark.slow
def test_report_command_names_unfinished_runs_and_imports_no_heavy_library(run_factory, tmp_path):
    (tmp_path / "unfinished" / "sumo").mkdir(parents=True)

    def run_report_command(*run_directories):
        command = [sys.executable, "-X", "importtime", "-m", "trafficopt", "report", *run_directories]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    process = run_report_command(run_factory("a"), "unfinished", "missing")
    assert process.returncode == 0
    assert all(
        text in process.stdout for text in ("-15.56%", "screening", "has not finished", "missing does not exist")
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "openpyxl" in imported
    assert not imported & {"torch", "numba", "geopandas", "pandas", "scipy"}
    assert len(list(tmp_path.glob("runs/comparison-*/comparison.*"))) == 3
    assert run_report_command("unfinished").returncode == 2
