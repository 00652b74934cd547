"""Interruptions, crashes and full disks, on real runs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from samples import TWO_WAY_PLAN

import trafficopt
from trafficopt.files.array_cache import ArrayCache
from trafficopt.results.run_directory import open_run_directory
from trafficopt.sumo_tools.programs import run_program
from trafficopt.traffic.worker_pool import WorkerPool

SEARCH_OPTIONS = {"method": "greedy", "max_edits": 2, "sumo_runs": 6}
OPTIONS = SEARCH_OPTIONS | {"micro": False}


@pytest.fixture(scope="module")
def scenario(town_file):
    return trafficopt.load_scenario(network=town_file, trips=300, period="morning")


@pytest.fixture(scope="module")
def uninterrupted_result(scenario, tmp_path_factory):
    return trafficopt.optimize(scenario, **OPTIONS, out=tmp_path_factory.mktemp("uninterrupted"))


def read_metrics(run_directory):
    record = json.loads((run_directory / "result.json").read_text())
    return {key: value for key, value in record.items() if key not in ("wall_s", "search_s")}


def start_optimize(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "trafficopt", "optimize", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for_stage(process, stage):
    assert any(stage in line for line in process.stderr)


@pytest.mark.slow
@pytest.mark.uncached
def test_resume_after_interrupt_and_kill_matches_uninterrupted_run(town_file, uninterrupted_result, tmp_path):
    output_directory = tmp_path / "run"
    options = ["--no-micro", *(f"--{key.replace('_', '-')}={value}" for key, value in SEARCH_OPTIONS.items())]
    with start_optimize(
        "--network", town_file, "--trips=300", "--period=morning", *options, "--out", output_directory
    ) as process:
        wait_for_stage(process, "Confirming")
        process.send_signal(signal.SIGINT)
        stdout = process.communicate()[0]
    assert process.returncode == 130 and "not confirmed" in stdout
    assert not [pid for pid in psutil.pids() if get_session_id(pid) == process.pid]
    edits = json.loads((output_directory / "plan.json").read_text())["edits"]
    assert len(edits) == len(uninterrupted_result.edits) > 0 and "Not confirmed" in edits[0]["note"]
    with start_optimize("--resume", "--out", output_directory) as process:
        wait_for_stage(process, "Confirming")
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGKILL)
    with start_optimize("--resume", "--out", output_directory) as process:
        assert not process.communicate()[1].count("Error")
    assert read_metrics(output_directory) == read_metrics(uninterrupted_result.folder)
    assert (output_directory / "plan.json").read_text() == (uninterrupted_result.folder / "plan.json").read_text()
    assert not list(output_directory.glob(".*"))


@pytest.mark.slow
def test_early_interrupt_of_resumed_run_preserves_saved_plan(scenario, uninterrupted_result, tmp_path):
    for stage in ("Confirming", "Equilibrating"):

        def interrupt_at_stage(update, stage=stage):
            if update.stage.startswith(stage):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            trafficopt.optimize(scenario, **OPTIONS, out=tmp_path, resume=True, on_progress=interrupt_at_stage)
        assert len(json.loads((tmp_path / "plan.json").read_text())["edits"]) == len(uninterrupted_result.edits)


@pytest.mark.slow
def test_resume_of_finished_run_returns_only_its_stored_result(scenario, uninterrupted_result, tmp_path):
    output_directory = shutil.copytree(uninterrupted_result.folder, tmp_path / "run")
    assert (
        trafficopt.optimize(scenario, **OPTIONS, out=output_directory, resume=True).verdict
        == uninterrupted_result.verdict
    )
    stored_json = json.dumps(read_metrics(output_directory) | {"verdict": "What another release found."})
    (output_directory / "result.json").write_text(stored_json)
    with pytest.raises(trafficopt.InputError, match="had finished, and is unchanged: What another release found"):
        trafficopt.optimize(scenario, **OPTIONS, out=output_directory, resume=True)
    with start_optimize("--resume", "--out", output_directory) as process:
        stdout = process.communicate()[0]
    assert process.returncode == 0 and "What another release found." in stdout and "A plan of" not in stdout
    assert (output_directory / "result.json").read_text() == stored_json


@pytest.mark.slow
def test_failed_microscopic_check_is_saved_and_resumed(scenario, tmp_path, tmp_path_factory, monkeypatch):
    screened = trafficopt.evaluate(TWO_WAY_PLAN, scenario, micro=False, out=tmp_path_factory.mktemp("screened"))
    execute_job = WorkerPool.execute_job
    monkeypatch.setattr(
        WorkerPool, "execute_job", lambda pool, job: execute_job(pool, replace(job, files={}) if job.is_micro else job)
    )
    with pytest.raises(trafficopt.RunError, match="The rest of the run is saved"):
        trafficopt.evaluate(TWO_WAY_PLAN, scenario, micro=True, out=tmp_path)
    assert read_metrics(tmp_path)["kpis"] == read_metrics(screened.folder)["kpis"]
    assert read_metrics(tmp_path)["notes"][0].startswith("Microscopic SUMO could not be run.")
    with pytest.raises(trafficopt.InputError, match="Complete it with --resume"):
        trafficopt.validate(tmp_path)
    with start_optimize("--resume", "--out", tmp_path) as process:
        stdout = process.communicate()[0]
    assert process.returncode == 0 and "had finished" not in stdout
    assert "micro" in read_metrics(tmp_path) and "micro_error" not in read_metrics(tmp_path)


def get_session_id(pid):
    try:
        return os.getsid(pid)
    except ProcessLookupError:
        return None


@pytest.mark.slow
def test_optimize_rejects_different_setup_and_locked_directory(scenario, uninterrupted_result, tmp_path):
    with pytest.raises(trafficopt.InputError, match="differs in: seed"):
        trafficopt.optimize(scenario, **OPTIONS, seed=1, out=uninterrupted_result.folder, resume=True)
    with open_run_directory(tmp_path / "run"), pytest.raises(trafficopt.InputError, match="Another run"):
        trafficopt.optimize(scenario, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("micro", "expected_note"), [(False, "could not run 1 of the plans"), (True, "could not test a change")]
)
@pytest.mark.slow
def test_sumo_crash_discards_one_candidate(scenario, monkeypatch, micro, expected_note):
    updates, execute_job, search_jobs = [], WorkerPool.execute_job, []

    def fail_third_job(pool, job):
        search_jobs.extend([job] * updates[-1].stage.startswith("Searching") * (job.is_micro == micro))
        if search_jobs[2:3] == [job]:  # the first job after the baseline's two, or after the first subarea's
            job = replace(job, files=job.files | {"run.net.xml": job.files["run.net.xml"][:999]})
        return execute_job(pool, job)

    monkeypatch.setattr(WorkerPool, "execute_job", fail_third_job)
    result = trafficopt.optimize(scenario, **OPTIONS | {"sumo_runs": 10}, on_progress=updates.append)
    assert any(expected_note in note for note in result.notes)
    assert result.status == "screened"


def test_run_program_kills_sumo_on_timeout(tmp_path):
    run_program("netgenerate", "--grid", "-o", "n.net.xml", working_directory=tmp_path)
    with pytest.raises(trafficopt.RunError, match="did not finish"):
        run_program(
            "sumo", "-n", "n.net.xml", "--end", "1e9", "--no-step-log", working_directory=tmp_path, timeout_s=0.5
        )
    assert not [child for child in psutil.Process().children() if child.name() == "sumo"]


@pytest.mark.slow
@pytest.mark.uncached
def test_full_disk_is_reported_and_directory_is_reusable(scenario, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        trafficopt.optimize(scenario, **OPTIONS, out=tmp_path / "run")
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["run.json"]
    with open_run_directory(tmp_path / "run", scenario.build_setup({})) as run_directory:
        assert run_directory == tmp_path / "run"


def test_array_cache_evicts_to_its_limit_and_ignores_corrupt_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAFFICOPT_CACHE_MB", "1")
    first_cache, second_cache, array = ArrayCache(), ArrayCache(), np.arange(10_000)
    for index in range(40):
        (first_cache, second_cache)[index % 2].put(f"key{index}", {"values": array + index})
        assert first_cache.get("key0") is not None  # recently used, so it is not evicted
    files = list((tmp_path / "cache").rglob("*.npz"))
    assert 0 < sum(file.stat().st_size for file in files) <= 10**6
    assert (first_cache.get("key39")["values"] == array + 39).all() and first_cache.get("key1") is None
    for file in files:
        file.write_bytes(file.read_bytes()[:500])
    assert second_cache.get("key39") is None
