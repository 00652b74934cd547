"""The two pages, their scripts and styles, and signing in."""

from dataclasses import asdict
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from trafficopt.edits import list_edit_kinds
from trafficopt.report.formatting import format_count, strip_article
from trafficopt.report.page import get_template_source
from trafficopt.search.options import DEFAULT_SEARCH_OPTIONS
from trafficopt.service.access_middleware import COOKIE_NAME, MAX_UPLOAD_MB, PAGE_POLICY, derive_cookie_value
from trafficopt.service.aerial_layer import read_aerial_layer
from trafficopt.service.errors import RequestError
from trafficopt.service.scenario_workers import MAP_FILE
from trafficopt.service.state import InjectedService
from trafficopt.study.edit_forms import list_area_forms

router = APIRouter(include_in_schema=False)

# The labels of the front page's fields, which messages on the what-if page also name.
_FIELD_LABELS = {
    "city": "Another place",
    "network": "Streets",
    "files": "Files that go with it",
    "od": "Trip matrix",
    "zones": "Zones of the matrix",
    "od_filter": "Only these rows of the matrix",
    "trips": "Number of synthetic trips",
    "period": "Period",
    "country": "Country code",
    "date": "Date, for timed restrictions",
    "gtfs": "Bus timetable, as a GTFS zip",
    "rules": "Your rules",
    "area": "Area where edits may go",
}
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATIC_FILES = {path.name: path.read_text("utf-8") for path in (Path(__file__).parents[1] / "static").glob("*.*")}
# The report's map scripts and styles are prepended to the page's files of these names.
_STATIC_FILES["map.js"] = (
    "".join(get_template_source(f"map/{name}.js") for name in ("geometry", "draw", "view", "controls"))
    + _STATIC_FILES["map.js"]
)
_STATIC_FILES["site.css"] = (
    "".join(map(get_template_source, ("map/leaflet.css", "page.css", "map/map.css"))) + _STATIC_FILES["site.css"]
)
_STATIC_FILES["leaflet.js"] = get_template_source("map/leaflet.js")
_templates = Environment(loader=PackageLoader("trafficopt.service"), autoescape=True, undefined=StrictUndefined)
_templates.globals["given_kinds"] = [edit_class.kind for edit_class in list_edit_kinds() if not edit_class.is_searched]
_templates.globals["area_forms"] = [*map(asdict, list_area_forms())]
_templates.globals["field_labels"] = _FIELD_LABELS
_templates.filters |= {"format_count": format_count, "strip_article": strip_article}


@router.get("/")
def get_front_page() -> Response:
    return HTMLResponse(_templates.get_template("home.html").render(max_upload_mb=MAX_UPLOAD_MB))


@router.get("/scenarios/{scenario_id}")
def get_what_if_page(service: InjectedService, scenario_id: str) -> Response:
    is_stored = any(scenario.id == scenario_id for scenario in service.database.list_scenarios())
    if not is_stored or not (metadata := service.scenario_workers.read_metadata(scenario_id)):
        return RedirectResponse("/", 303)
    directory = service.database.get_scenario_directory(scenario_id)
    aerial_layer = read_aerial_layer(directory)
    page = _templates.get_template("what_if.html").render(
        id=scenario_id,
        metadata=metadata,
        map_html=Markup((directory / MAP_FILE).read_text("utf-8")),
        defaults=DEFAULT_SEARCH_OPTIONS,
        aerial_layer=aerial_layer and asdict(aerial_layer),
    )
    policy = f"{PAGE_POLICY} {aerial_layer.origin}" if aerial_layer else PAGE_POLICY
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


@router.get("/static/{name}")
def get_static_file(name: str) -> Response:
    if name not in _STATIC_FILES:
        raise RequestError(404, "File not found.")
    return Response(_STATIC_FILES[name], media_type=_MEDIA_TYPES.get(Path(name).suffix))


@router.post("/api/session", status_code=204)
def sign_in(service: InjectedService, request: Request, response: Response) -> None:
    """`AccessMiddleware` has checked the token. Set a cookie, so that links and downloads are authenticated."""
    is_https = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        COOKIE_NAME, derive_cookie_value(service.token), httponly=True, samesite="strict", secure=is_https
    )
