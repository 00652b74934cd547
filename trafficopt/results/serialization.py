"""Converts results to the records of plan.json, result.json and validation.json."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trafficopt.core.messages import Message, encode_message
from trafficopt.edits.plan_file import PLAN_FORMAT
from trafficopt.results.given import GivenWorks
from trafficopt.results.micro_check import MicroCheck
from trafficopt.results.record_files import write_json, write_record
from trafficopt.results.records import RECORD_FORMAT, Change, ComparisonRecord, ResultRecord, ValidationRecord
from trafficopt.results.result import NO_MICRO_NOTE, NOT_ASSESSED, DescribedEdit, PlanResult
from trafficopt.results.statistics import Comparison
from trafficopt.results.validation import ScenarioResult, Validation


def write_result_files(result: PlanResult, output_directory: Path) -> None:
    """Write plan.json and result.json."""
    write_json(output_directory / "plan.json", {"format": PLAN_FORMAT, "edits": [edit.entry for edit in result.edits]})
    write_record(
        output_directory / "result.json", ResultRecord.model_validate(_add_messages(_serialize_result(result)))
    )


def write_validation(validation: Validation, path: Path) -> None:
    """Write `validation` to `path`, in the format of validation.json."""
    fields = {
        "format": RECORD_FORMAT,
        "verdict": validation.verdict,
        "scenarios": [_serialize_scenario(scenario) for scenario in validation.scenarios],
        "screening_only": validation.screening_only,
        "notes": validation.notes,
        "wall_s": round(validation.wall_s, 1),
    }
    write_record(path, ValidationRecord.model_validate(_add_messages(fields)))


def restore_comparison(record: ComparisonRecord) -> Comparison:
    """Return the comparison from which `record` was written."""
    teleports, unfinished, speed_kph = (
        (pair.before, pair.after) if pair else (0.0, 0.0)
        for pair in (record.teleports, record.unfinished, record.speed_kph)
    )
    kpis = {name: change for name, change in record.kpis or () if isinstance(change, Change)}
    return Comparison(
        kpis, teleports, unfinished, speed_kph, record.seeds, record.significant, judged_kpi=record.judged_kpi
    )


def _add_messages(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the `fields` of a record with its `messages`."""
    return fields | {"messages": {str(message): encode_message(message) for message in _find_messages(fields)}}


def _find_messages(value: object) -> Iterator[Message]:
    if isinstance(value, Message):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_messages(item)


def _serialize_result(result: PlanResult) -> dict[str, Any]:
    other_peak, unconfirmed = result.other_peak, result.unconfirmed_plan
    optional_fields = {
        "other_peak": other_peak and {"period": other_peak.period, **_serialize_comparison(other_peak.comparison)},
        "micro": result.micro and _serialize_micro_check(result.micro),
        "micro_error": result.micro_error,
        "dropped": _serialize_edits(result.dropped_edits),
        "bus_lines": [asdict(line) for line in result.bus_lines],
        "bus_lines_model": result.bus_lines and result.bus_lines_model,
        "effects": result.effects and asdict(result.effects),
        "objective": result.objective and asdict(result.objective),
        "appraisal": result.appraisal and asdict(result.appraisal),
        "given": result.given and _serialize_given(result.given),
        "unconfirmed": unconfirmed
        and {"edits": _serialize_edits(unconfirmed[0]), **_serialize_comparison(unconfirmed[1])},
    }
    return {
        "format": RECORD_FORMAT,
        "method": result.method,
        "network": result.network.name,
        "period": result.period,
        "verdict": result.verdict,
        "status": result.status,
        "recommended": result.recommended,
        "model": result.model,
        "calibrated": result.calibrated,
        "trips": result.trip_count,
        "peak_hour_trips": result.peak_hour_trip_count,
        "demand": result.demand_source,
        "edits": _serialize_edits(result.edits),
        "sumo_runs": result.search.sumo_run_count,
        "plans_judged": result.search.evaluated_plan_count,
        "search_s": round(result.search.duration_s, 1),
        "wall_s": round(result.wall_s, 1),
        "seed": result.seed,
        **_serialize_comparison(result.comparison),
        "retimed_signals": result.retimed_signals,
        "rules": asdict(result.rule_check),
        "notes": [*result.notes, *[NO_MICRO_NOTE] * (result.micro_verdict == NO_MICRO_NOTE), NOT_ASSESSED],
        "credit": result.network.credit,
        "versions": result.versions,
        **{key: value for key, value in optional_fields.items() if value},
    }


def _serialize_given(given: GivenWorks) -> dict[str, Any]:
    return {
        "edits": _serialize_edits(given.edits),
        "model": given.model,
        **_serialize_comparison(given.comparison),
        "rules": asdict(given.rule_check),
        "recovered_pct": given.recovered_pct,
        "without_works": given.without_works and _serialize_comparison(given.without_works),
        "net_recovered_pct": given.net_recovered_pct,
    }


def _serialize_micro_check(micro: MicroCheck) -> dict[str, Any]:
    travel_time = micro.comparison.travel_time
    return {
        "confirmed": not micro.failure_reason,
        "verdict": micro.verdict,
        "trips": micro.trip_count,
        "whole_city": micro.is_whole_network,
        "rerouting_inside_pct": micro.rerouting_inside_pct,
        "change_h": travel_time.after - travel_time.before,
        "city_h": travel_time.before,
        "city_change_pct": travel_time.change_pct,
        "subarea_count": micro.subarea_count,
        "attempt": micro.attempt,
        "reference": micro.reference,
        "junctions": int(micro.is_microscopic.sum()),
        **_serialize_comparison(micro.comparison),
    }


def _serialize_scenario(scenario: ScenarioResult) -> dict[str, Any]:
    fields = {name: getattr(scenario, name) for name in ("name", "description", "outcome", "note")}
    if scenario.agent_edits is not None:
        fields["agent_edits"] = [
            edit.entry | {"description": edit.sentence, "estimate_pct": edit.estimate_pct}
            for edit in scenario.agent_edits
        ]
    comparison_fields = _serialize_comparison(scenario.comparison) if scenario.comparison else {}
    return fields | {"trips": scenario.trip_count} | comparison_fields


def _serialize_edits(edits: Sequence[DescribedEdit]) -> list[dict[str, Any]]:
    return [_serialize_edit(edit) for edit in edits]


def _serialize_edit(edit: DescribedEdit) -> dict[str, Any]:
    """Return the plan entry with the edit's description. A key of the entry, such as `length_m`, keeps its value."""
    section_fields = {
        "length_m": None if edit.length_m is None else round(edit.length_m),
        **{name: getattr(edit, name) for name in ("lanes_before", "lanes_after", "lanes_basis")},
    }
    fields = {
        "description": edit.sentence,
        "location": edit.location.type,
        **{name: value for name, value in section_fields.items() if value is not None},
        **{name: getattr(edit, name) for name in ("cost_basis", "estimate_pct", "so_far_pct")},
        "measurement": edit.measurement and edit.measurement.model_dump(),
        "lane_variants": [variant.model_dump() for variant in edit.lane_variants],
        "kept": edit.is_kept,
    }
    return edit.entry | {name: value for name, value in fields.items() if name not in edit.entry}


def _serialize_comparison(comparison: Comparison) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(comparison).items() if name != "bus_lines" or value}
    return fields | {
        name: dict(zip(("before", "after"), getattr(comparison, name), strict=True))
        for name in ("teleports", "unfinished", "speed_kph")
    }
