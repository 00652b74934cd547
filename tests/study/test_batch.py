"""Batch files, and batches in real SUMO."""

import json
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest
from samples import build_grid, shorten_equilibration, write_grid_model, write_osm

import trafficopt
from trafficopt.cli.main import main
from trafficopt.results.run_directory import open_run_directory
from trafficopt.study.batch.batch_directory import open_batch_directory
from trafficopt.study.batch.batch_file import read_batch_file
from trafficopt.study.batch.batch_inputs import compute_fingerprint
from trafficopt.study.batch.runner import run_batch

DEFAULTS = '[defaults]\nnetwork = "town.osm"\ntrips = 50\nperiod = "morning"\nmethod = "greedy"\nsumo_runs = 2\n'
DEFAULTS += "micro = false\n"
FIRST_RELEASE_RESULT = Path(__file__).parents[1] / "report" / "result_format_1.json"
EVALUATION_RUN = '[[run]]\nname = "given"\nplan = "reverse.json"\n'


@pytest.fixture
def batch_factory(tmp_path):
    write_osm(tmp_path / "town.osm", *build_grid(tags={2: {"oneway": "yes"}}))
    for name, way in (("reverse", 2), ("lost", 999)):
        (tmp_path / f"{name}.json").write_text(json.dumps({"edits": [{"kind": "reverse", "way": way}]}))

    def write_batch_file(runs, defaults=DEFAULTS):
        (tmp_path / "study.toml").write_text(defaults + runs)
        return tmp_path / "study.toml"

    return write_batch_file


def test_batch_file_expands_lists_and_overrides_conflicting_defaults(batch_factory, tmp_path):
    search = '[[run]]\nname = "../A town"\ncity = "Pisa"\nseed = [0, 1]\nmethod = ["dqn", "random"]\nmicro = false\n'
    *searches, evaluation = read_batch_file(batch_factory(search + EVALUATION_RUN))
    assert [job.name for job in searches] == [
        f"A-town-{method}-seed-{seed}" for method in ("dqn", "random") for seed in (0, 1)
    ]
    assert searches[2].scenario_options == {"city": "Pisa", "trips": 50, "period": "morning"}
    assert searches[2].study_options == {"method": "random", "sumo_runs": 2, "micro": False, "seed": 0}
    assert evaluation.study_options == {"plan": tmp_path / "reverse.json", "micro": False}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("sumo-run = 3", "Did you mean 'sumo_runs'"),
        ('method = ["greedy", "magic"]', "method: invalid value 'magic'"),
        ("seed = true", "seed: invalid value True"),
        ('country = "Italy"', "country"),
        ('date = "soon"', "date"),
        ('od_filter = "year=2030"', "needs `od`"),
        ("seed = []", "the list is empty"),
        ("seed = [1, 1]", "share the directory b-seed-1"),
        ("workers = [1, 2]", "a list is not allowed"),
        ('area = "nowhere.geojson"', "nowhere.geojson: file not found"),
        ('plan = "town.osm"', "not JSON"),
        ('validate = "lost.json"', "not a readable TOML file"),
        ('plan = "lost.json"\nmax_edits = 2', "Remove max_edits"),
        ('od = "town.osm"', "needs its zones"),
        (f"seed = {[*range(101)]}\nmax_edits = {[*range(100)]}", "limit of 10,000 runs"),
    ],
    ids=lambda value: value[:20],
)
def test_error_in_the_last_run_stops_the_batch_before_the_first(batch_factory, tmp_path, lines, message):
    with pytest.raises(trafficopt.InputError, match=rf"study\.toml, run 2 \(b\).*{message}"):
        run_batch(batch_factory(f'{EVALUATION_RUN}[[run]]\nname = "b"\n{lines}'))
    assert not (tmp_path / "runs").exists()


def test_batch_rejects_a_locked_or_foreign_directory(batch_factory, tmp_path):
    with pytest.raises(trafficopt.InputError, match="is unchanged"):
        run_batch(batch_factory(EVALUATION_RUN), out=tmp_path)
    with open_batch_directory(tmp_path / "out"), pytest.raises(trafficopt.InputError, match="Another batch"):
        run_batch(batch_factory(EVALUATION_RUN), out=tmp_path / "out")


def test_fingerprint_covers_files_that_a_model_names(tmp_path):
    options = {"network": write_grid_model(tmp_path)}
    before = compute_fingerprint(options)
    assert compute_fingerprint(options) == before
    (tmp_path / "grid.rou.xml").write_text("<routes/>")
    assert compute_fingerprint(options) != before


def test_fingerprint_covers_included_files(tmp_path):
    options = {"network": write_grid_model(tmp_path)}
    (tmp_path / "grid.rou.xml").write_text('<routes><include href="more.rou.xml"/></routes>')
    (tmp_path / "more.rou.xml").write_text("<routes/>")
    before = compute_fingerprint(options)
    (tmp_path / "more.rou.xml").write_text('<routes><vType id="van"/></routes>')
    assert compute_fingerprint(options) != before


def test_run_with_a_matrix_does_not_inherit_a_period(batch_factory):
    (job,) = read_batch_file(batch_factory('[[run]]\nname = "a"\nod = "town.osm"\nzones = "town.osm"\n'))
    assert set(job.scenario_options) == {"network", "od", "zones"}


def test_country_date_and_od_filter_reach_the_scenario(batch_factory):
    lines = 'country = "DE"\ndate = [2027-03-10, "2027-03-14T08:00"]\nod_filter = ["year=2030", "mode=car"]\n'
    jobs = read_batch_file(batch_factory(f'[[run]]\nname = "a"\nod = "town.osm"\nzones = "town.osm"\n{lines}'))
    assert [job.select_options("country", "date", "od_filter") for job in jobs] == [
        {"country": "DE", "date": date, "od_filter": ["year=2030", "mode=car"]}
        for date in ("2027-03-10", "2027-03-14T08:00")
    ]
    assert {"country", "date", "od_filter"} <= jobs[0].scenario_options.keys()


def test_validation_scenario_files_are_checked_and_fingerprinted(batch_factory, tmp_path):
    (tmp_path / "scenarios.toml").write_text('[[scenario]]\nname = "fair"\nod = "fair.csv"\nzones = "town.osm"\n')
    file = batch_factory(f'{EVALUATION_RUN}validate = "scenarios.toml"\n')
    with pytest.raises(trafficopt.InputError, match=r"fair\.csv: file not found"):
        read_batch_file(file)
    (tmp_path / "fair.csv").write_text("origin,destination,trips\nA,B,1\n")
    options = read_batch_file(file)[0].select_options("validate")
    before = compute_fingerprint(options)
    (tmp_path / "fair.csv").write_text("origin,destination,trips\nA,B,2\n")
    assert compute_fingerprint(options) != before


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_unresumable_run_is_archived_and_restarted(batch_factory, tmp_path, monkeypatch, is_corrupt):
    def fail_after_start(plan, scenario, *, micro, out, resume, language, on_progress):
        with open_run_directory(out, scenario.build_setup({}), resume=resume):
            raise trafficopt.RunError("interrupted")

    monkeypatch.setattr(trafficopt, "evaluate", fail_after_start)
    file, out = batch_factory(EVALUATION_RUN), tmp_path / "runs" / "study"
    for _ in range(2):
        run_batch(file)
    assert not (out / "set-aside").exists()
    path = out / "runs" / "given" / "run.json"
    setup = json.loads(path.read_text())
    setup["digests"]["streets"] = "of last year's map"
    path.write_text("{" if is_corrupt else json.dumps(setup))
    assert run_batch(file).failures == {"given": "interrupted"}
    assert (out / "set-aside" / "given-1" / "run.json").exists()


@pytest.mark.parametrize(
    ("recorded", "line", "expected"),
    [({}, "", []), ({}, "micro = false", []), ({}, "micro = true", [True]), ({"micro": False}, "", [True])],
)
def test_micro_is_the_default_but_repeats_no_first_release_run(
    batch_factory, tmp_path, monkeypatch, recorded, line, expected
):
    file, calls = batch_factory(EVALUATION_RUN + line, DEFAULTS.replace("micro = false", "")), []
    monkeypatch.setattr(trafficopt, "evaluate", lambda plan, scenario, *, micro, **options: calls.append(micro))
    (job,) = read_batch_file(file)
    with open_batch_directory(tmp_path / "runs" / "study") as batch_directory:
        batch_directory.update_run_record(
            "given", options=compute_fingerprint(job.scenario_options | job.select_options("plan")) | recorded
        )
        batch_directory.get_run_directory("given").mkdir(parents=True)
        shutil.copyfile(FIRST_RELEASE_RESULT, batch_directory.get_run_directory("given") / "result.json")
    comparison = run_batch(file).comparison
    assert calls == expected
    assert expected or comparison.runs[0].finding == "screened"


def test_run_whose_microscopic_check_crashed_is_repeated(batch_factory, monkeypatch):
    calls = []

    def fake_evaluate(plan, scenario, *, out, resume, **options):
        with open_run_directory(out, scenario.build_setup({}), resume=resume):
            record = json.loads(FIRST_RELEASE_RESULT.read_text()) | ({} if calls else {"micro_error": "crashed"})
            (out / "result.json").write_text(json.dumps(record))
        calls.append(out)
        if "micro_error" in record:
            raise trafficopt.RunError("crashed")

    monkeypatch.setattr(trafficopt, "evaluate", fake_evaluate)
    file = batch_factory(EVALUATION_RUN + "micro = true")
    assert [run_batch(file).failures for _ in range(3)] == [{"given": "crashed"}, {}, {}]
    assert len(calls) == 2


def test_keyboard_interrupt_is_not_reported_as_a_failure(batch_factory, monkeypatch):
    start_event, notes = threading.Event(), []

    def fake_evaluate(plan, scenario, *, seed, on_progress, **options):
        if seed == 0:
            start_event.wait(30)
            raise KeyboardInterrupt
        start_event.set()
        for _ in range(3000):
            on_progress(None)
            time.sleep(0.01)

    monkeypatch.setattr(trafficopt, "evaluate", fake_evaluate)
    monkeypatch.setattr("trafficopt.study.batch.runner.count_available_cores", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        run_batch(batch_factory(f"{EVALUATION_RUN}seed = [0, 1]"), ray="unused", on_note=notes.append)
    assert sorted(notes) == ["Run 1 of 2: given-seed-0", "Run 2 of 2: given-seed-1"]


@pytest.mark.slow
@shorten_equilibration()
def test_batch_continues_after_a_failure_and_resumes_after_an_interrupt(batch_factory, tmp_path, monkeypatch, capsys):
    file = batch_factory(f'[[run]]\nname = "lost"\nplan = "lost.json"\n{EVALUATION_RUN}[[run]]\nname = "search"\n')
    out = tmp_path / "runs" / "study"

    def raise_interrupt(update):
        if update.done and (out / "runs" / "search").exists():
            (out / "runs" / "search" / "half-written").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch(file, on_progress=raise_interrupt)
    result_path = out / "runs" / "given" / "result.json"
    modified_ns = result_path.stat().st_mtime_ns
    assert "999" in json.loads((out / "batch-records" / "lost.json").read_text())["error"]

    monkeypatch.setattr(sys, "argv", ["trafficopt", "batch", str(file)])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert "Problem with lost" in capsys.readouterr().out
    assert "999" in (out / "comparison-1" / "comparison.csv").read_text(encoding="utf-8")
    assert (out / "runs" / "search" / "result.json").exists()
    assert result_path.stat().st_mtime_ns == modified_ns

    # A changed plan must not be reported with the old plan's results.
    (tmp_path / "reverse.json").write_text((tmp_path / "lost.json").read_text())
    notes = []
    batch_result = run_batch(file, on_note=notes.append)
    assert [(run.name, run.result.method) for run in batch_result.comparison.runs] == [("search", "greedy")]
    assert list(batch_result.failures) == ["lost", "given"]
    assert any("Changed since it ran: plan" in note for note in notes)
    assert notes.count("  Finished earlier.") == 1
    assert (out / "set-aside" / "given-1" / "result.json").stat().st_mtime_ns == modified_ns
