"""Holds one scenario in memory: writes its map, then serves what-if requests."""

import gc
import json
import signal
from pathlib import Path
from typing import Any

from trafficopt.core.errors import TrafficoptError
from trafficopt.core.progress import ProgressUpdate
from trafficopt.files.array_cache import compute_digest
from trafficopt.files.atomic import write_atomically
from trafficopt.report.what_if_map import render_what_if_map
from trafficopt.rules import read_settings
from trafficopt.search.options import METHOD_NAMES
from trafficopt.service.errors import replace_flags
from trafficopt.service.rules_file import write_rules
from trafficopt.service.scenario_workers import MAP_FILE, METADATA_FILE
from trafficopt.service.worker.channel import Channel
from trafficopt.service.worker.corrections import build_correction
from trafficopt.service.worker.inputs import load_task_scenario
from trafficopt.service.worker.job_check import check_job
from trafficopt.service.worker.responses import ResponseBuilder
from trafficopt.service.worker.upload_sanitizer import sanitize_upload
from trafficopt.study.inspection import summarize_scenario
from trafficopt.study.whatif import WhatIf

PREPARATION_TIMEOUT_S, REQUEST_TIMEOUT_S = 3600, 120


def run_task(task: dict[str, Any], directory: Path, channel: Channel) -> None:
    signal.alarm(PREPARATION_TIMEOUT_S)  # SIGALRM has no handler, so it ends the process even inside native code
    channel.send_progress(ProgressUpdate("Reading the network and the demand", 0.0, None))
    if not (directory / METADATA_FILE).exists():
        sanitize_upload(Path(task["inputs"]), task["source"])
    scenario = load_task_scenario(task)
    what_if = WhatIf(scenario, workers=task["workers"], on_progress=channel.send_progress)
    what_if.find_editable()  # the first call checks every candidate, which would delay the first estimate
    summary = summarize_scenario(scenario)
    tables = what_if.junction_tables
    map_html = render_what_if_map(
        scenario.network, what_if.per_hour, what_if.delay_s, tables.junctions, tables.approaches
    ).encode(errors="replace")
    write_atomically(directory / MAP_FILE, map_html)
    metadata = {key: summary["network"][key] for key in ("name", "length_km", "signals", "lanes_assumed_pct")} | {
        "segments": len(scenario.network.segments),
        "trips": scenario.demand.trips.vehicle_count,
        "period": scenario.demand.period,
        "notes": [*map(replace_flags, summary["notes"])],
        "disabled_rules": what_if.disabled_rules,
        "methods": METHOD_NAMES,
        "revision": compute_digest(map_html)[:16],
    }
    write_atomically(directory / METADATA_FILE, json.dumps(metadata).encode())
    gc.collect()
    gc.freeze()  # otherwise a full collection over the city's objects delays some requests
    channel.send_message(ready=True)
    while True:
        signal.alarm(0)
        request = channel.receive_message()
        signal.alarm(REQUEST_TIMEOUT_S)
        try:
            channel.send_message(response=_handle_request(what_if, task, request))
        except TrafficoptError as error:
            channel.send_error("request_error", error)


def _handle_request(what_if: WhatIf, task: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    if request["type"] == "job":
        return check_job(what_if, task, request)
    if request["type"] != "correct":
        return getattr(ResponseBuilder(what_if, request), f"build_{request['type']}")()
    correction = build_correction(what_if.network, request["correction"])
    settings = read_settings(write_rules(Path(task["inputs"]), task["source"], [*request["corrections"], correction]))
    what_if.add_corrections(settings.corrections, settings.junctions)
    return correction
