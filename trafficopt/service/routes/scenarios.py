"""The routes that create, open and delete scenarios, and the what-if requests."""

import inspect
import shutil
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, File, Form, Path, Request, UploadFile

from trafficopt.service import schemas
from trafficopt.service.aerial_layer import write_aerial_layer
from trafficopt.service.database import StoredScenario
from trafficopt.service.errors import RequestError
from trafficopt.service.estimate_errors import REFERENCE_ERROR, measure_estimate_error
from trafficopt.service.state import InjectedService, Service
from trafficopt.service.uploads import FILE_ROLES, add_scenario, list_local_cities

router = APIRouter(tags=["scenarios"])

_Upload = Annotated[UploadFile | None, File()]
_REPEATABLE_FIELDS = ("files", "od_filter")


async def _check_form_fields(request: Request) -> None:
    """Reject unknown and repeated fields. FastAPI ignores them, so the scenario would run without those inputs."""
    form, known_fields = (
        await request.form(),
        sorted(inspect.signature(create_scenario).parameters.keys() - {"service"}),
    )
    for field in form:
        if field not in known_fields:
            raise RequestError(422, f"Unknown form field {field!r:.80}. The fields are: {', '.join(known_fields)}.")
        if len(form.getlist(field)) > 1 and field not in _REPEATABLE_FIELDS:
            raise RequestError(422, f"The form field {field!r} is repeated. Send further files as 'files'.")


@router.get("/cities", response_model=schemas.Cities)
def list_cities(service: InjectedService) -> Any:
    return {"at_hand": list_local_cities(), "download": service.allow_download}


@router.post("/scenarios", response_model=schemas.Scenario, status_code=201, dependencies=[Depends(_check_form_fields)])
def create_scenario(
    service: InjectedService,
    city: Annotated[str | None, Form(max_length=200, pattern=r"\S")] = None,
    network: _Upload = None,
    od: _Upload = None,
    zones: _Upload = None,
    area: _Upload = None,
    rules: _Upload = None,
    gtfs: _Upload = None,
    files: Annotated[list[UploadFile] | None, File(description="Files that the other files reference")] = None,
    trips: Annotated[int | None, Form(ge=1, le=10**7)] = None,
    period: Annotated[Literal["morning", "evening", "off-peak"] | None, Form()] = None,
    country: Annotated[str | None, Form(max_length=10, description="ISO 3166-1 alpha-2")] = None,
    date: Annotated[str | None, Form(max_length=100, description="An ISO 8601 date, local time or interval")] = None,
    od_filter: Annotated[list[str] | None, Form(max_length=50, description="Each is COLUMN=VALUE")] = None,
) -> Any:
    """Create a scenario from the command line's scenario options, and start preparing it."""
    uploads = {
        role: file for role, file in zip(FILE_ROLES, (network, od, zones, area, rules, gtfs), strict=True) if file
    }
    options = {"city": city, "trips": trips, "period": period, "country": country, "date": date}
    source = {key: value for key, value in (options | {"od_filter": [*filter(None, od_filter or ())]}).items() if value}
    scenario = add_scenario(
        service.database,
        source | {role: file.filename for role, file in uploads.items()},
        [(file.filename or "", file.file) for file in (*uploads.values(), *(files or ()))],
        allow_download=service.allow_download,
    )
    return open_scenario(service, scenario.id)


@router.get("/scenarios", response_model=list[schemas.Scenario])
def list_scenarios(service: InjectedService) -> Any:
    return [_serialize_scenario(service, scenario) for scenario in service.database.list_scenarios()]


@router.get("/scenarios/{scenario_id}", response_model=schemas.Scenario)
def get_scenario(service: InjectedService, scenario_id: str) -> Any:
    return _serialize_scenario(service, service.database.get_scenario(scenario_id))


@router.post("/scenarios/{scenario_id}/open", response_model=schemas.Scenario)
def open_scenario(service: InjectedService, scenario_id: str) -> Any:
    """Start loading a scenario, unless it is open. It stays `closed` while two others are loading."""
    service.scenario_workers.open_scenario(scenario_id)
    return get_scenario(service, scenario_id)


@router.delete("/scenarios/{scenario_id}", status_code=204)
def delete_scenario(service: InjectedService, scenario_id: str) -> None:
    """Delete a scenario, its files, its jobs and their results."""
    scenario = service.database.get_scenario(scenario_id)
    service.queue.delete_scenario(scenario.id)
    service.scenario_workers.close(scenario.id)
    shutil.rmtree(service.database.get_scenario_directory(scenario.id), ignore_errors=True)


@router.put("/scenarios/{scenario_id}/aerial-layer", status_code=204)
def set_aerial_layer(service: InjectedService, scenario_id: str, request: schemas.AerialLayerRequest) -> None:
    """Name the imagery that the scenario's what-if page offers. That page may then load images from its origin."""
    directory = service.database.get_scenario_directory(service.database.get_scenario(scenario_id).id)
    write_aerial_layer(directory, request.url, request.credit)


@router.post("/scenarios/{scenario_id}/streets/{segment}", response_model=schemas.Street)
def review_street(
    service: InjectedService,
    scenario_id: str,
    segment: Annotated[int, Path(ge=0, lt=2**31)],
    request: schemas.StreetRequest,
) -> Any:
    """A segment's attributes and its edits, each with the rules that adding it to the plan would violate."""
    return service.scenario_workers.send_request(
        scenario_id, request.model_dump() | {"type": "street", "segment": segment}
    )


@router.post("/scenarios/{scenario_id}/junctions/{junction}", response_model=schemas.Junction)
def review_junction(
    service: InjectedService,
    scenario_id: str,
    junction: Annotated[int, Path(ge=0, lt=2**31)],
    request: schemas.WhatIfRequest,
) -> Any:
    """A junction's movements, lanes, delays and signal stages, and its edits. `/option` completes their checks."""
    return service.scenario_workers.send_request(
        scenario_id, request.model_dump() | {"type": "junction", "junction": junction}
    )


@router.post("/scenarios/{scenario_id}/option", response_model=schemas.EditOption)
def review_edit(service: InjectedService, scenario_id: str, request: schemas.OptionRequest) -> Any:
    """Every rule that adding one edit to the plan would violate, and a second edit that would resolve them."""
    return service.scenario_workers.send_request(scenario_id, request.model_dump() | {"type": "option"})


@router.post("/scenarios/{scenario_id}/estimate", response_model=schemas.Estimate)
def estimate_plan(service: InjectedService, scenario_id: str, request: schemas.WhatIfRequest) -> Any:
    """The route model's estimate of a plan, and the rules that it violates except those on added traffic."""
    estimate = service.scenario_workers.send_request(scenario_id, request.model_dump() | {"type": "estimate"})
    error, withheld_reason = measure_estimate_error(service.database, scenario_id)
    if withheld_reason:
        estimate |= {"travel_time_change_pct": None, "distance_change_pct": None, "withheld": withheld_reason}
    return estimate | {"error": error, "reference_error": REFERENCE_ERROR}


@router.post("/scenarios/{scenario_id}/contributions", response_model=schemas.Contributions)
def estimate_contributions(service: InjectedService, scenario_id: str, request: schemas.WhatIfRequest) -> Any:
    """The route model's estimate of each edit, given the others. It takes one assignment for each."""
    _, withheld_reason = measure_estimate_error(service.database, scenario_id)
    if withheld_reason:
        return {"travel_time_change_pct": [None] * len(request.plan.edits)}
    return service.scenario_workers.send_request(scenario_id, request.model_dump() | {"type": "contributions"})


@router.post("/scenarios/{scenario_id}/check", response_model=schemas.Check)
def check_plan(service: InjectedService, scenario_id: str, request: schemas.WhatIfRequest) -> Any:
    """Every rule that a plan violates, as `trafficopt check` finds them."""
    return service.scenario_workers.send_request(scenario_id, request.model_dump() | {"type": "check"})


def _serialize_scenario(service: Service, scenario: StoredScenario) -> dict[str, Any]:
    workers = service.scenario_workers
    return vars(scenario) | workers.get_status(scenario.id)._asdict() | {"facts": workers.read_metadata(scenario.id)}
