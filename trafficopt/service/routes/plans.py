"""The routes of a scenario's named plans and of its corrections."""

import threading
from typing import Any

from fastapi import APIRouter, Response

from trafficopt.service import plans, schemas
from trafficopt.service.errors import RequestError
from trafficopt.service.rules_file import format_rules
from trafficopt.service.state import InjectedService, Service

router = APIRouter(tags=["plans"])

MAX_CORRECTIONS = 500
_correction_lock = threading.Lock()  # a worker's corrections and the stored ones must change together


@router.get("/scenarios/{scenario_id}/plans", response_model=list[schemas.NamedPlan])
def list_plans(service: InjectedService, scenario_id: str) -> Any:
    return [*map(_serialize_plan, plans.list_plans(service.database, scenario_id))]


@router.post("/scenarios/{scenario_id}/plans", response_model=schemas.NamedPlan, status_code=201)
def create_plan(service: InjectedService, scenario_id: str, request: schemas.NewPlanRequest) -> Any:
    """Store a plan under a name that is unique in its scenario. It may violate the rules."""
    return _serialize_plan(plans.add_plan(service.database, scenario_id, request.name, request.content.model_dump()))


@router.patch("/plans/{plan_id}", response_model=schemas.NamedPlan)
def update_plan(service: InjectedService, plan_id: str, request: schemas.PlanUpdateRequest) -> Any:
    """Rename or change a plan, or undo or redo a change. The status is 409 if `revision` is not the plan's."""
    return _serialize_plan(plans.update_plan(service.database, plan_id, **request.model_dump()))


@router.delete("/plans/{plan_id}", status_code=204)
def delete_plan(service: InjectedService, plan_id: str) -> None:
    plans.delete_plan(service.database, plan_id)


@router.get("/scenarios/{scenario_id}/corrections", response_model=list[schemas.Correction])
def list_corrections(service: InjectedService, scenario_id: str) -> Any:
    return service.database.get_scenario(scenario_id).corrections


@router.post("/scenarios/{scenario_id}/corrections", response_model=schemas.Correction, status_code=201)
def add_correction(service: InjectedService, scenario_id: str, request: schemas.CorrectionRequest) -> Any:
    """Store a fact about a section or a junction. A lane count changes the traffic, so the scenario loads again."""
    with _correction_lock:
        if len(stored := service.database.get_scenario(scenario_id).corrections) >= MAX_CORRECTIONS:
            raise RequestError(422, f"A scenario has at most {MAX_CORRECTIONS} corrections. Remove one.")
        message = {"type": "correct", "correction": request.model_dump(exclude_none=True), "corrections": stored}
        correction = service.scenario_workers.send_request(scenario_id, message)
        others = [other for other in stored if other["id"] != correction["id"]]
        service.database.set_corrections(scenario_id, [*others, correction])
        if request.lanes or request.opposite_lanes:
            _reload_scenario(service, scenario_id)
    return correction


@router.delete("/scenarios/{scenario_id}/corrections/{correction_id}", status_code=204)
def delete_correction(service: InjectedService, scenario_id: str, correction_id: str) -> None:
    """Remove a correction, and load the scenario again."""
    with _correction_lock:
        stored = service.database.get_scenario(scenario_id).corrections
        if len(others := [other for other in stored if other["id"] != correction_id]) == len(stored):
            raise RequestError(404, "The correction was not found. It may have been removed in another tab.")
        service.database.set_corrections(scenario_id, others)
        _reload_scenario(service, scenario_id)


@router.get(
    "/scenarios/{scenario_id}/rules.toml",
    response_class=Response,
    responses={200: {"content": {"application/toml": {}}}},
)
def export_rules(service: InjectedService, scenario_id: str) -> Response:
    """The uploaded rules with the corrections, as a file for `--rules`."""
    scenario = service.database.get_scenario(scenario_id)
    service.scenario_workers.require_prepared(scenario.id)
    input_directory = service.database.get_scenario_directory(scenario.id) / "inputs"
    return Response(
        format_rules(input_directory, scenario.source, scenario.corrections),
        media_type="application/toml",
        headers={"Content-Disposition": 'attachment; filename="rules.toml"'},
    )


def _reload_scenario(service: Service, scenario_id: str) -> None:
    service.scenario_workers.close(scenario_id)
    service.scenario_workers.open_scenario(scenario_id)


def _serialize_plan(plan: plans.StoredPlan) -> dict[str, Any]:
    return vars(plan) | {
        "content": plan.versions[plan.version_index],
        "can_undo": plan.version_index > 0,
        "can_redo": plan.version_index < len(plan.versions) - 1,
    }
