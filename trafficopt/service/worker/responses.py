"""Converts the results of `WhatIf` to the response bodies in `schemas`."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from trafficopt.edits import list_edit_kinds
from trafficopt.edits.base import EditLocation
from trafficopt.report.flow_layers import build_flow_change_layer
from trafficopt.report.map_data import build_edit_marker, serialize_layer
from trafficopt.report.what_if_map import build_editable_layer
from trafficopt.results.result import DescribedEdit
from trafficopt.rules import Violation
from trafficopt.service.worker.inputs import parse_selections
from trafficopt.study.location_reviews import EditOption
from trafficopt.study.remedies import build_correction_forms, build_remedy
from trafficopt.study.whatif import WhatIf


class ResponseBuilder:
    """Builds the response to one `request`, which has a `plan` and streets to `protect`."""

    def __init__(self, what_if: WhatIf, request: dict[str, Any]) -> None:
        self._what_if, self._network, self._request = what_if, what_if.network, request
        self._query = request["plan"], parse_selections(request["protect"])

    def build_street(self) -> dict[str, Any]:
        segment, network = self._request["segment"], self._network
        review = self._what_if.street(segment, *self._query, check_traffic=self._request["check_traffic"])
        street, ends = review.street, network.segments[segment].ends
        return {
            "name": review.label,
            "road_class": street.road_class,
            "length_m": network.lines[segment].length,
            "width_m": street.width_m,
            "lanes_basis": street.lanes_basis,
            "speed_basis": street.speed_basis,
            "has_shared_lane": street.alternating,
            "junctions": ends,
            "directions": [
                {
                    "edge": 2 * segment + direction,
                    "lanes": street.lanes[direction],
                    "speed_kph": 3.6 * street.speed_mps[direction],
                    "vehicles_per_h": review.per_hour[direction],
                    "delay_s": review.delay_s[direction],
                }
                for direction in (0, 1)
                if street.lanes[direction]
            ],
            "protected": review.protected,
            "selection": {"street": street.name} if street.name else {"edge": network.segments[segment].edge_ids[0]},
            "titles": {edit_class.kind: edit_class.title for edit_class in list_edit_kinds()},
            "stretches": [
                {
                    "segments": section.segments,
                    "options": [*map(self._serialize_option, section.options)],
                    "forms": [*map(asdict, section.forms)],
                    "unfit": section.inapplicable_kinds,
                    "corrections": self._list_corrections(section.options[0].edit.location, "width_m", "lanes"),
                }
                for section in review.stretches
            ],
        }

    def build_junction(self) -> dict[str, Any]:
        review, locations = self._what_if.review_junction(self._request["junction"], *self._query)
        return {
            "junction": asdict(review),
            "titles": {edit_class.kind: edit_class.title for edit_class in list_edit_kinds()},
            "locations": [
                {
                    "type": item.location.type,
                    "edges": item.location.edges,
                    "options": [*map(self._serialize_option, item.options)],
                    "forms": [*map(asdict, item.forms)],
                    "unfit": item.inapplicable_kinds,
                }
                for item in locations
            ],
        }

    def build_option(self) -> dict[str, Any]:
        return self._serialize_option(self._what_if.review_edit(self._request["entry"], *self._query))

    def build_estimate(self) -> dict[str, Any]:
        what_if, network = self._what_if, self._network
        estimate, (is_editable, editable_junctions) = (
            what_if.estimate(*self._query),
            what_if.find_editable(*self._query),
        )
        check, lanes = estimate.check, (network.base_state.lanes, estimate.lanes)
        editable_layer = build_editable_layer(network, is_editable, editable_junctions)
        return {
            "travel_time_change_pct": estimate.travel_time_pct,
            "distance_change_pct": estimate.distance_pct,
            "withheld": estimate.withheld_reason,
            "edits": [
                _serialize_edit(edit)
                | {
                    "cost_eur": check.costs_eur[index],
                    "site_checks": check.site_checks[index],
                    "marker": build_edit_marker(network, edit, str(index + 1), is_in_plan=True),
                }
                for index, edit in enumerate(estimate.edits)
            ],
            "violations": self._serialize_violations(check.violations),
            "layer": serialize_layer(network, build_flow_change_layer((what_if.per_hour, estimate.per_hour), lanes)),
            "editable_layer": serialize_layer(network, editable_layer),
        }

    def build_check(self) -> dict[str, Any]:
        check = self._what_if.check_plan(*self._query)
        return asdict(check) | {"violations": self._serialize_violations(check.violations)}

    def build_contributions(self) -> dict[str, Any]:
        return {"travel_time_change_pct": self._what_if.estimate_contributions(self._query[0])}

    @cached_property
    def _plan_edits(self) -> tuple[DescribedEdit, ...]:
        return self._what_if.describe_plan(self._query[0])

    def _list_corrections(self, location: EditLocation, *names: str) -> list[dict[str, Any]]:
        return [asdict(form) for name, form in build_correction_forms(self._network, location).items() if name in names]

    def _serialize_option(self, option: EditOption) -> dict[str, Any]:
        return _serialize_edit(option.edit) | {
            "heading_edges": _get_heading_edges(option.edit),
            "against": self._serialize_violations(option.against, option.edit),
            "is_provisional": option.is_provisional,
            "paired_edit": option.paired_edit and _serialize_edit(option.paired_edit),
        }

    def _serialize_violations(self, violations: Sequence[Violation], *added: DescribedEdit) -> list[dict[str, Any]]:
        edits = (*self._plan_edits, *added) if violations else ()
        plan, locations = tuple(edit.edit for edit in edits), [edit.location for edit in edits]
        return [
            asdict(violation)
            | {
                "remedy": asdict(build_remedy(self._network, violation, plan, locations)),
                "protections": self._what_if.find_protections(plan[violation.edit], self._query[1])
                if violation.rule == "protected" and violation.edit is not None
                else [],
            }
            for violation in violations
        ]


def _get_heading_edges(edit: DescribedEdit) -> list[int]:
    """Return the edges, in driving order, of the direction that `edit` serves. Empty if it makes a street two-way."""
    edges = [*map(int, edit.edit.edges)]
    if not (edit.lanes_before and edit.lanes_after):
        return edges
    if all(edit.lanes_after) and not all(edit.lanes_before):
        return []
    return [edge ^ 1 for edge in reversed(edges)] if edit.lanes_after[1] and not edit.lanes_after[0] else edges


def _serialize_edit(edit: DescribedEdit) -> dict[str, Any]:
    names = ("entry", "from_street", "to_street", "length_m", "lanes_before", "lanes_after")
    return {"description": edit.sentence, "location": edit.location.type, "edges": [*map(int, edit.location.edges)]} | {
        name: getattr(edit, name) for name in names
    }
