"""Assembles the ASGI application: routes, error handlers and access control."""

from collections.abc import Collection
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from trafficopt.core.validation_errors import format_validation_errors
from trafficopt.service.access_middleware import AccessMiddleware
from trafficopt.service.errors import RequestError
from trafficopt.service.routes import jobs, pages, plans, scenarios
from trafficopt.service.schemas import ErrorResponse
from trafficopt.service.state import Service


def create_app(service: Service, allowed_hosts: Collection[str]) -> AccessMiddleware:
    """Return the application for `service`. It accepts `allowed_hosts` in the Host header."""
    # FastAPI's documentation pages are disabled, as they load their scripts from a CDN.
    app = FastAPI(title="trafficopt", version=version("trafficopt"), docs_url=None, redoc_url=None)
    app.state.service = service
    # This dependency only documents the token in OpenAPI. `AccessMiddleware` checks it.
    dependencies = [Depends(HTTPBearer(auto_error=False))] if service.token else []
    error_response = {"model": ErrorResponse, "description": "Rejected, with the reason"}
    for router in (scenarios.router, plans.router, jobs.router):
        app.include_router(router, prefix="/api", dependencies=dependencies, responses={"4XX": error_response})
    app.include_router(pages.router)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        errors = [{**entry, "loc": entry["loc"][1:] or entry["loc"]} for entry in error.errors()]
        return await http_exception_handler(request, RequestError(422, format_validation_errors(errors)))

    @app.exception_handler(OSError)
    async def handle_os_error(request: Request, error: OSError) -> Response:
        message = f"The server could not read or write its data directory: {error.strerror}."
        return await http_exception_handler(request, RequestError(507, message))

    return AccessMiddleware(app, allowed_hosts=allowed_hosts, token=service.token)
