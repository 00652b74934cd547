"""The routes that queue, monitor, cancel and delete jobs, and serve their files."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, Response, StreamingResponse

from trafficopt.core.errors import InputError
from trafficopt.edits import list_edit_kinds
from trafficopt.report.withdrawal import rewrite_report_status
from trafficopt.results.record_files import read_result
from trafficopt.service import schemas
from trafficopt.service.access_middleware import IMAGE_SOURCES
from trafficopt.service.database import NewJob, StoredJob
from trafficopt.service.errors import RequestError, replace_flags
from trafficopt.service.state import InjectedService, Service
from trafficopt.service.summaries import get_current_summary

router = APIRouter(tags=["jobs"])

_POLL_INTERVAL_S = 0.25
# The report has its scripts inline. In a sandbox they have no origin, so they cannot reach the API.
_REPORT_POLICY = (
    "sandbox allow-scripts allow-modals; default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    f"img-src {IMAGE_SOURCES}; frame-ancestors 'none'"
)
_EVENT_MEDIA_TYPE = "text/event-stream"
_EVENT_SCHEMA = {"type": "object", "properties": {"data": {"type": "string", "contentMediaType": "application/json"}}}


@router.post("/scenarios/{scenario_id}/optimize", response_model=schemas.Job, status_code=202)
def start_optimize(service: InjectedService, scenario_id: str, options: schemas.OptimizeRequest) -> Any:
    """Search for a plan, and confirm it."""
    try:
        list_edit_kinds(options.edit_kinds)
    except InputError as error:
        raise RequestError(422, replace_flags(str(error))) from None
    if options.keep and len(options.keep.edits) > options.max_edits:
        raise RequestError(
            422, f'{len(options.keep.edits)} edits are kept, but "max_edits" is {options.max_edits}. Raise it.'
        )
    return _queue_study(service, scenario_id, "optimize", options, options.keep)


@router.post("/scenarios/{scenario_id}/evaluate", response_model=schemas.Job, status_code=202)
def start_evaluate(service: InjectedService, scenario_id: str, options: schemas.EvaluateRequest) -> Any:
    """Evaluate a plan in SUMO. An invalid plan, or one that violates a rule, is rejected and not queued."""
    return _queue_study(service, scenario_id, "evaluate", options, options.plan)


@router.post("/jobs/{job_id}/validate", response_model=schemas.Job, status_code=202)
def start_validate(service: InjectedService, job_id: str, options: schemas.ValidateRequest) -> Any:
    """Evaluate a finished job's plan under other demand. The results are added to that job's report and files."""
    job = _get_finished_job(service, job_id)
    if options.agent and not (service.database.get_run_directory(job) / "agent.npz").exists():
        raise RequestError(422, f'Job {job.number} trained no agent, so "agent" cannot be set.')
    validation = NewJob(job.scenario, job.run or job.id, "validate", options.model_dump(), job.corrections, None, None)
    return _serialize_job(service, service.queue.add_job(validation))


@router.get("/jobs", response_model=list[schemas.Job])
def list_jobs(service: InjectedService, scenario_id: str | None = None) -> Any:
    return [_serialize_job(service, job) for job in service.database.list_jobs(scenario_id)]


@router.get("/jobs/{job_id}", response_model=schemas.Job)
def get_job(service: InjectedService, job_id: str) -> Any:
    return _serialize_job(service, service.database.get_job(job_id))


@router.get(
    "/jobs/{job_id}/events",
    response_class=Response,
    responses={200: {"content": {_EVENT_MEDIA_TYPE: {"schema": _EVENT_SCHEMA}}}},
)
def follow_job(service: InjectedService, job_id: str) -> StreamingResponse:
    """Server-sent events: the job as JSON whenever it changes, until it has ended."""
    initial_job = service.database.get_job(job_id)

    async def generate_events() -> AsyncIterator[str]:
        job, last_event = initial_job, ""
        while True:
            if (event := schemas.Job(**_serialize_job(service, job)).model_dump_json()) != last_event:
                yield f"data: {(last_event := event)}\n\n"
            if not job.is_active:
                return
            await asyncio.sleep(_POLL_INTERVAL_S)
            try:
                job = await run_in_threadpool(service.database.get_job, job_id)
            except RequestError:  # deleted meanwhile
                return

    return StreamingResponse(generate_events(), media_type=_EVENT_MEDIA_TYPE)


@router.post("/jobs/{job_id}/cancel", response_model=schemas.Job)
def cancel_job(service: InjectedService, job_id: str) -> Any:
    """Cancel a job and kill its SUMO runs. A job that has ended is unchanged."""
    return _serialize_job(service, service.queue.cancel_job(job_id))


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(service: InjectedService, job_id: str) -> None:
    """Delete a job, its results and its validations."""
    service.queue.delete_job(job_id)


@router.get("/jobs/{job_id}/files")
def list_files(service: InjectedService, job_id: str) -> list[str]:
    """List the files in a finished job's run directory."""
    return sorted(_list_run_files(service, job_id))


@router.get("/jobs/{job_id}/files/{name:path}", response_class=FileResponse)
def get_file(service: InjectedService, job_id: str, name: str) -> Response:
    """Download a file, such as result.json, plan.json or report.html."""
    if not (path := _list_run_files(service, job_id).get(name)):
        raise RequestError(404, "File not found in the job's run directory.")
    headers = {"Content-Security-Policy": _REPORT_POLICY}
    if name != "report.html":
        return FileResponse(path, headers=headers, filename=path.name)
    page = path.read_bytes()
    with suppress(InputError):  # the report of an earlier release may recommend an unconfirmed plan
        page = rewrite_report_status(page, read_result(path.parent))
    return HTMLResponse(page, headers=headers | {"Content-Disposition": 'inline; filename="report.html"'})


def _list_run_files(service: Service, job_id: str) -> dict[str, Path]:
    """A requested name is looked up here, never joined to a path. run.json is excluded: it has server paths."""
    directory = service.database.get_run_directory(_get_finished_job(service, job_id))
    paths = (path for path in directory.rglob("[!.]*") if path.is_file() and path.name != "run.json")
    return {path.relative_to(directory).as_posix(): path for path in paths}


def _queue_study(
    service: Service, scenario_id: str, kind: str, options: schemas.RunRequest, plan: schemas.Plan | None
) -> dict[str, Any]:
    """Queue a job, unless it would fail because of `plan` or `options`."""
    service.scenario_workers.require_prepared(scenario_id)
    request, estimate_pct = options.model_dump(exclude={"name"}), None
    plan = plan or schemas.Plan(edits=[])
    corrections = service.database.get_scenario(scenario_id).corrections
    if plan.edits or options.protect or options.objective is not None or request.get("given"):
        service.scenario_workers.wait_until_ready(scenario_id)
        message = {"type": "job", "kind": kind, "plan": plan.model_dump(), "corrections": corrections}
        check = service.scenario_workers.send_request(scenario_id, request | message)
        if check["reasons"]:
            raise RequestError(
                422, "\n".join(["The plan violates the rules, so it was not queued.", *check["reasons"]])
            )
        estimate_pct = check["estimate_pct"] if kind == "evaluate" and plan.edits else None
    job = NewJob(scenario_id, None, kind, request, corrections, options.name, estimate_pct)
    return _serialize_job(service, service.queue.add_job(job))


def _get_finished_job(service: Service, job_id: str) -> StoredJob:
    if (job := service.database.get_job(job_id)).state != "done":
        raise RequestError(409, f"Job {job.number} has no results: its state is '{job.state}'.")
    return job


def _serialize_job(service: Service, job: StoredJob) -> dict[str, Any]:
    progress = service.queue.progress.get(job.id) if job.is_active else None
    return vars(job) | {
        "progress": progress,
        "plan": job.request.get("plan") or job.request.get("keep"),
        "given": job.request.get("given"),
        "corrections": [correction["id"] for correction in job.corrections],
        "summary": get_current_summary(job, service.database.get_run_directory(job)),
    }
