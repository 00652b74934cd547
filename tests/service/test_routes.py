"""The HTTP API of a real server, with real SUMO."""

import json
import sqlite3
from contextlib import closing

import psutil
import pytest
from serving import filter_running, wait_until

from trafficopt.edits import list_edit_kinds
from trafficopt.service.jobs import MAX_ACTIVE_JOBS

pytestmark = pytest.mark.slow
TWO_WAY_PLAN = {"edits": [{"kind": "make_two_way", "way": 3}]}
CONFLICTING_EDITS = [*TWO_WAY_PLAN["edits"], {"kind": "add_lane", "way": 3}]
DEEP_ENTRY = {"kind": json.loads("[" * 300 + "]" * 300)}


def test_street_option_is_accepted_by_estimate_and_check(server, scenario_path):
    metadata = server.call_api("GET", scenario_path)["facts"]
    streets = [
        server.call_api("POST", f"{scenario_path}/streets/{segment}", {}) for segment in range(metadata["segments"])
    ]
    street = next(street for street in streets if street["name"] == "=1+1")
    assert [(direction["lanes"], round(direction["speed_kph"])) for direction in street["directions"]] == [(2, 50)]
    options = {option["entry"]["kind"]: option for option in street["stretches"][-1]["options"]}
    assert [violation["rule"] for violation in options["add_lane"]["against"]][:1] == ["new_lane"]
    assert not options["make_two_way"]["against"]
    assert street["titles"] == {edit_class.kind: edit_class.title for edit_class in list_edit_kinds()}
    open_edges = options["add_lane"]["edges"]
    assert [options[kind]["heading_edges"] for kind in ("add_lane", "reverse", "make_two_way")] == [
        open_edges,
        [edge ^ 1 for edge in reversed(open_edges)],
        [],
    ]
    plan = {"edits": [options["make_two_way"]["entry"]]}
    estimate = server.call_api("POST", f"{scenario_path}/estimate", {"plan": plan})
    assert (estimate["travel_time_change_pct"] < 0, estimate["violations"]) == (True, [])
    protected = server.call_api("POST", f"{scenario_path}/check", {"plan": plan, "protect": [street["selection"]]})
    assert [violation["message"] for violation in protected["violations"]] == ["=1+1 is protected."]


@pytest.mark.parametrize(
    ("path", "body", "status", "expected_message"),
    [
        ("{scenario}/streets/999", {}, 422, "Segment 999 not found"),
        ("{scenario}/estimate", {"plan": {"edits": [{"kind": "reverse", "street": "Nowhere"}]}}, 422, "Nowhere"),
        ("{scenario}/junctions/999", {}, 422, "Junction 999 not found"),
        ("{scenario}/option", {"entry": {"kind": "set_speed_limit", "way": 3}}, 422, "“Speed limit, km/h”: required"),
        ("{scenario}/corrections", {"junction": 1, "width_m": 9}, 422, "either `edges` or `junction`"),
        ("{scenario}/corrections", {"edges": [999], "width_m": 9}, 422, "Edge 999 not found"),
        ("{scenario}/plans", {"name": "Deep", "content": {"edits": [{"entry": DEEP_ENTRY}]}}, 422, "recursion limit"),
        ("{scenario}/estimate", {"plan": "/etc/plan.json"}, 422, "plan: invalid value"),
        ("{scenario}/optimize", {"method": "luck"}, 422, "method: invalid value 'luck' (Input should be 'dqn'"),
        ("{scenario}/optimize", {"edit_kinds": "turns"}, 422, "\"edit_kinds\" has 'turns', but takes only"),
        ("{scenario}/optimize", {"out": "elsewhere"}, 422, "out: unknown key"),
        ("/scenarios/gone/optimize", {}, 404, "Scenario not found"),
        ("/jobs/gone/cancel", {}, 404, "Job not found"),
    ],
)
def test_invalid_request_returns_status_and_reason(server, scenario_path, path, body, status, expected_message):
    response = server.post("/api" + path.format(scenario=scenario_path), json=body)
    assert (response.status_code, expected_message in response.json()["detail"]) == (status, True), response.text


def test_job_streams_progress_and_serves_run_directory(server, finished_job, event_response):
    job, stream = finished_job, event_response
    events = [json.loads(line.removeprefix("data: ")) for line in stream.text.split("\n\n") if line]
    assert stream.headers["content-type"].startswith("text/event-stream")
    assert any(0 < event["progress"]["done"] < 1 for event in events if event["progress"])
    assert events[-1] == job
    files_path = f"/jobs/{job['id']}/files"
    assert {"report.html", "kpis.csv", "layers.gpkg", "sumo/after.sumocfg"} <= set(server.call_api("GET", files_path))
    assert server.call_api("GET", f"{files_path}/result.json")["kpis"] == job["summary"]["kpis"]
    assert job["summary"]["kpis"]["travel_time_h"]["ci95_pct"][1] < 0
    report = server.get(f"/api{files_path}/report.html")
    assert report.headers["content-security-policy"].startswith("sandbox")
    assert ("<script>document" in report.text, "&lt;script&gt;document" in report.text) == (False, True)
    for name in ("..%2Flog.txt", "..%2F..%2F..%2Fservice.sqlite", "run.json"):
        assert server.get(f"/api{files_path}/{name}").status_code == 404


def test_junction_edits_are_estimated_checked_and_kept(server, scenario_path, junction_plan):
    edits = server.call_api("POST", f"{scenario_path}/estimate", {"plan": junction_plan})["edits"]
    assert [(edit["location"], edit["length_m"], edit["lanes_after"]) for edit in edits] == [
        ("movement", None, None),
        ("junction", None, None),
    ]
    ban_plan = {"edits": [edits[0]["entry"]]}
    assert server.call_api("POST", f"{scenario_path}/check", {"plan": ban_plan})["violations"] == []
    options = {"keep": ban_plan, "edit_kinds": "junction", "max_edits": 1, "sumo_runs": 0, "method": "greedy"}
    job = server.wait_for_job(server.call_api("POST", f"{scenario_path}/optimize", options | {"micro": False}))
    assert job["state"] == "done", job["error"]
    files_path = f"/jobs/{job['id']}/files"
    assert "junctions.csv" in server.call_api("GET", files_path)
    result = server.call_api("GET", f"{files_path}/result.json")
    assert [edit["kind"] for edit in result.get("unconfirmed", result)["edits"]] == ["ban_turn"]
    server.call_api("DELETE", f"/jobs/{job['id']}")


@pytest.mark.parametrize(
    ("kind", "body", "expected_message"),
    [
        ("evaluate", {"plan": TWO_WAY_PLAN, "protect": [{"street": "=1+1"}]}, "not queued.\n=1+1 is protected."),
        ("evaluate", {"plan": {"edits": [{"kind": "reverse", "street": "Nowhere"}]}}, "Nowhere"),
        ("evaluate", {"plan": TWO_WAY_PLAN, "objective": "joy=1"}, '"objective" has the KPI'),
        ("optimize", {"protect": [{"street": "Nowhere"}]}, "Nowhere"),
        ("optimize", {"keep": TWO_WAY_PLAN, "max_edits": 0}, '"max_edits" is 0'),
        ("optimize", {"keep": {"edits": [{"kind": "close_street", "way": 3}]}}, 'closures in "given"'),
        ("optimize", {"given": {"edits": []}}, 'The "given" plan has no edits'),
        ("optimize", {"given": {"edits": CONFLICTING_EDITS}}, "cannot be simulated:\n=1+1 is already"),
    ],
)
def test_job_that_cannot_succeed_is_not_queued(server, scenario_path, kind, body, expected_message):
    job_count = len(server.call_api("GET", "/jobs"))
    response = server.post(f"/api{scenario_path}/{kind}", json=body)
    assert (response.status_code, expected_message in response.json()["detail"]) == (422, True), response.text
    assert len(server.call_api("GET", "/jobs")) == job_count


def test_cancel_keeps_a_job_that_has_written_its_results(server, scenario_path, finished_job):
    with closing(sqlite3.connect(server.data_directory / "service.sqlite")) as database, database:
        database.execute("UPDATE jobs SET state = 'running', summary = NULL WHERE id = ?", [finished_job["id"]])
    job = server.call_api("POST", f"/jobs/{finished_job['id']}/cancel")
    assert (job["state"], job["summary"]) == ("done", finished_job["summary"])


def test_queue_is_bounded_and_cancel_kills_sumo(server, scenario_path, finished_job):
    existing_processes = set(server.list_descendants())
    running_job = server.call_api("POST", f"/jobs/{finished_job['id']}/validate", {})
    queued_jobs = [
        server.call_api("POST", f"{scenario_path}/optimize", {"seed": seed}) for seed in range(1, MAX_ACTIVE_JOBS)
    ]
    assert server.call_api("POST", f"{scenario_path}/optimize", {"seed": 1})["id"] == queued_jobs[0]["id"]
    assert server.post(f"/api{scenario_path}/optimize", json={}).status_code == 429
    assert (
        server.delete(f"/api{scenario_path}").status_code
        == server.delete(f"/api/jobs/{finished_job['id']}").status_code
        == 409
    )
    for job in queued_jobs:
        assert server.call_api("POST", f"/jobs/{job['id']}/cancel")["starts"] == 0
        server.call_api("DELETE", f"/jobs/{job['id']}")
    wait_until(lambda: "Evaluating the plan" in str(server.call_api("GET", f"/jobs/{running_job['id']}")["progress"]))
    job_processes = {
        *wait_until(lambda: server.list_descendants("sumo")),
        *server.list_descendants(),
    } - existing_processes
    assert server.call_api("POST", f"/jobs/{running_job['id']}/cancel")["state"] == "cancelled"
    wait_until(lambda: not filter_running(job_processes), 10)
    assert set(server.list_descendants()) <= existing_processes
    assert not (server.data_directory / "jobs" / running_job["id"] / "scratch").exists()
    server.call_api("DELETE", f"/jobs/{running_job['id']}")


def test_job_restarts_after_sigterm(server, scenario_path):
    job = server.call_api("POST", f"{scenario_path}/evaluate", {"plan": {"edits": []}, "micro": False})
    wait_until(lambda: (server.data_directory / "jobs" / job["id"] / "run" / "run.json").exists())
    next(child for child in psutil.Process(server.process.pid).children() if "job" in child.cmdline()).terminate()
    resumed_job = server.wait_for_job(job)
    assert (resumed_job["state"], resumed_job["starts"]) == ("done", 2)


def test_killed_server_resumes_jobs_and_leaves_no_orphan(server, scenario_path):
    first_job = server.call_api("POST", f"{scenario_path}/evaluate", {"plan": {"edits": []}, "micro": False})
    second_job = server.call_api("POST", f"{scenario_path}/optimize", {})
    wait_until(lambda: (server.data_directory / "jobs" / first_job["id"] / "run" / "run.json").exists())
    children = server.list_descendants()
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not filter_running(children), 30)
    with (
        closing(sqlite3.connect(server.data_directory / "service.sqlite")) as database,
        database,
    ):  # an older release's job
        database.execute("UPDATE jobs SET request = json_remove(request, '$.micro') WHERE id = ?", [first_job["id"]])
    server.start_server()
    assert server.call_api("POST", f"/jobs/{second_job['id']}/cancel")["starts"] == 0
    # The map is served immediately, but what-if requests need the scenario worker.
    assert 'id="map-data"' in server.get(scenario_path).text
    assert server.post(f"/api{scenario_path}/estimate", json={}).status_code == 409
    resumed_job = server.wait_for_job(first_job)
    assert (resumed_job["state"], resumed_job["starts"]) == ("done", 2)
    assert resumed_job["summary"]["kpis"]["travel_time_h"]["change_pct"] == 0


def test_job_shows_the_current_status_of_its_run(server, finished_job):
    path, run_directory = f"/jobs/{finished_job['id']}", server.data_directory / "jobs" / finished_job["id"] / "run"
    summary = server.call_api("GET", path)["summary"]
    assert (summary["status"], summary["recommended"], summary["micro"]) == ("screened", False, None)
    validation = {"format": 1, "scenarios": [{"name": "night", "outcome": "harms"}]}
    (validation_path := run_directory / "validation-1.json").write_text(json.dumps(validation))
    try:
        summary, report = server.call_api("GET", path)["summary"], server.get(f"/api{path}/files/report.html").text
    finally:
        validation_path.unlink()
    assert (summary["status"], "harm in: night" in summary["verdict"]) == ("rejected", True)
    assert f"<h1>{summary['verdict']}</h1>" in report
