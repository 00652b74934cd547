"""The schema of calibration.json, and the check whether a loaded scenario is the one that was calibrated."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator, PlainSerializer

from trafficopt.core.messages import Message, join_messages
from trafficopt.demand.trips import Trips
from trafficopt.demand.zones import compute_network_digest
from trafficopt.network.model import Network

RECORD_FILE_NAME = "calibration.json"
RECORD_FORMAT = 1
GEH_THRESHOLD = 5.0
TARGET_PCT = 85
_MIN_RELIABLE_COUNTS = 20
_INPUT_NAMES = {"streets": Message("streets"), "trips": Message("trips"), "buses": Message("buses")}
_TARGET_MET_PREFIX = Message("The demand was calibrated against traffic counts: ")

type BeforeAfter[Value] = Annotated[
    tuple[Value, Value],
    BeforeValidator(lambda pair: (pair.get("before"), pair.get("after")) if isinstance(pair, dict) else pair),
    PlainSerializer(lambda pair: {"before": pair[0], "after": pair[1]}),
]
"""A tuple of the values for the original and the fitted demand. It is stored as an object."""


class GoodnessOfFit(BaseModel, frozen=True):
    """The GEH statistics of a set of counts against SUMO's flows. Pairs are (before, after)."""

    counts: int
    geh_under_5: BeforeAfter[int]
    geh_under_5_pct: BeforeAfter[float]
    mean_geh: BeforeAfter[float]


class CalibrationRecord(BaseModel, frozen=True):
    """The content of calibration.json."""

    format: int
    network: str
    period: str
    demand: str
    counts: str
    verdict: str
    fitted: GoodnessOfFit | None
    held_out: GoodnessOfFit | None
    trips: BeforeAfter[int]
    moved_pct: float
    mean_trip_km: BeforeAfter[float]
    trip_km_quartiles: BeforeAfter[list[float]]
    teleports: BeforeAfter[float]
    unfinished: BeforeAfter[float]
    files: dict[str, str]
    digests: dict[str, str]
    notes: tuple[str, ...]
    seed: int
    wall_s: float


def read_calibration_note(source: object, network: Network, trips: Trips) -> str | None:
    """Return the calibration status of `trips`, loaded from the file `source`. None if that file has no record."""
    if not isinstance(source, str | Path) or not (path := Path(source).parent / RECORD_FILE_NAME).is_file():
        return None
    uncalibrated_note = Message(
        "The model is not calibrated against traffic counts: {reason}. It is meant for screening."
    )
    try:
        if (content := json.loads(path.read_bytes()))["format"] != RECORD_FORMAT:
            return uncalibrated_note.format(
                reason=Message("its {record_file_name} has another format version", record_file_name=RECORD_FILE_NAME)
            )
        record = CalibrationRecord.model_validate(content)
    except OSError, ValueError, KeyError, TypeError:
        return uncalibrated_note.format(
            reason=Message("its {record_file_name} cannot be read", record_file_name=RECORD_FILE_NAME)
        )
    digests = compute_scenario_digests(network, trips)
    if changed_parts := [part for part, digest in digests.items() if record.digests.get(part) != digest]:
        if Path(source).name not in record.files.values():  # an unrelated demand file in the same directory
            return None
        return uncalibrated_note.format(
            reason=Message("its {inputs} changed after the calibration", inputs=join_input_names(changed_parts))
        )
    fit = record.held_out
    status = format_calibration_status(fit.geh_under_5[1], fit.counts) if fit else format_calibration_status(0, 0)
    return Message(
        "{status} The fit began from this demand: {demand}, {period}.",
        status=status,
        demand=record.demand,
        period=record.period,
    )


def is_calibrated(notes: Iterable[str]) -> bool:
    """Return whether a scenario's `notes` state that it met the target on held-out counts."""
    return any(note.startswith(_TARGET_MET_PREFIX) for note in notes)


def format_calibration_status(passed_count: int, held_out_count: int) -> str:
    """State whether the target is met, if `passed_count` of `held_out_count` counts have a GEH under 5."""
    if not held_out_count:
        return Message(
            "The demand was fitted to traffic counts, but none was held out to test it. It is meant for screening."
        )
    summary = Message(
        "GEH is under 5 on {passed_count:,} of {held_out_count:,} held-out counts ({passed_pct}%)",
        passed_count=passed_count,
        held_out_count=held_out_count,
        passed_pct=100 * passed_count // held_out_count,
    )
    if 100 * passed_count < TARGET_PCT * held_out_count:
        return Message(
            "The demand was calibrated against traffic counts, but missed the target of {target_pct}%: "
            "{summary}. It is meant for screening.",
            target_pct=TARGET_PCT,
            summary=summary,
        )
    caveat = Message(" So few counts are weak evidence.") if held_out_count < _MIN_RELIABLE_COUNTS else ""
    return Message(
        "{target_met_prefix}{summary}, which meets the target of {target_pct}%.{caveat}",
        target_met_prefix=_TARGET_MET_PREFIX,
        summary=summary,
        target_pct=TARGET_PCT,
        caveat=caveat,
    )


def join_input_names(digest_keys: Iterable[str]) -> Message:
    """Return a translatable list of keys of `compute_scenario_digests`."""
    return join_messages((_INPUT_NAMES.get(key, key) for key in digest_keys), Message(" and "))


def compute_scenario_digests(network: Network, trips: Trips) -> dict[str, str]:
    """Return digests of the loaded data, not of the files, so that corrections change them and line endings do not."""
    programs = sorted(network.sumo.programs.items()) if network.sumo else []
    vehicle_ids = [vehicle_type.id for vehicle_type in trips.fleet], [vehicle.id for vehicle in trips.fixed_vehicles]
    return {
        "streets": _compute_digest(
            [compute_network_digest(network), programs],
            network.base_state.lanes,
            network.base_state.speed_mps,
            network.length_m,
            network.rank,
            [(junction.signal, junction.ring_lanes) for junction in network.junctions],
            sorted(network.sumo.links if network.sumo else network.banned_turns),
        ),
        "trips": _compute_digest(
            vehicle_ids,
            trips.access_points[trips.origin],
            trips.access_points[trips.destination],
            trips.window_s,
            trips.type_index,
            trips.sumo_vehicles.route_edges if trips.sumo_vehicles else (),
        ),
    }


def _compute_digest(json_value: object, *arrays: object) -> str:
    digest = hashlib.sha256(json.dumps(json_value).encode())
    for array in arrays:
        digest.update(np.round(100 * np.asarray(array, dtype=float)).astype("<i8").tobytes())
    return digest.hexdigest()
