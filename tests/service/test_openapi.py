"""Requests that schemathesis generates from the OpenAPI description, valid and invalid."""

import hypothesis
import pytest
from hypothesis import strategies

pytestmark = pytest.mark.slow


def test_generated_requests_cause_no_server_error(server, scenario_path, finished_job):
    import schemathesis  # takes seconds, so only the worker that runs this test imports it

    schema = schemathesis.openapi.from_dict(server.get("/openapi.json").json())
    real_ids = {"scenario_id": scenario_path.rpartition("/")[2], "job_id": finished_job["id"]}
    existing_job_ids = {job["id"] for job in server.call_api("GET", "/jobs")}
    checks = [schemathesis.checks.not_a_server_error, schemathesis.checks.response_schema_conformance]
    statuses = set()

    def fuzz_operation(operation):
        @hypothesis.settings(
            max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(hypothesis.HealthCheck)
        )
        @hypothesis.given(strategies.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode]))
        def send_case(case):
            if operation.method.upper() != "DELETE":  # generated ids would only test the 404 path
                case.path_parameters |= {key: real_ids[key] for key in case.path_parameters if key in real_ids}
            response = case.call_and_validate(base_url=server.url, checks=checks)
            statuses.add(response.status_code)
            if response.status_code == 202:
                server.call_api("POST", f"/jobs/{response.json()['id']}/cancel")

        send_case()

    for result in schema.get_all_operations():
        fuzz_operation(result.ok())
    for job in server.call_api("GET", "/jobs"):
        if job["id"] not in existing_job_ids:
            server.call_api("DELETE", f"/jobs/{job['id']}")
    assert {200, 202, 404, 422} <= statuses
