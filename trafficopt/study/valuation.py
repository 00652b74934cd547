"""Adds the objective's change and the monetary appraisal to a result."""

from dataclasses import replace

from trafficopt.demand.fleet import BUS, list_occupancies
from trafficopt.report.checks import select_headline
from trafficopt.results.appraisal import compute_appraisal, compute_objective_change
from trafficopt.rules.unit_values import build_unit_values
from trafficopt.study.pipeline import Study
from trafficopt.study.result import Result


def add_valuation(study: Study, result: Result) -> Result:
    """Return `result` with `objective` and, if it has edits, `appraisal`. Both value its headline comparison."""
    comparison, model = select_headline(result)[0], study.scenario.model
    fleet = (*model.trips.fleet, BUS) if model.buses.timetabled_journey_count else model.trips.fleet
    result = replace(result, objective=compute_objective_change(study.problem.objective, comparison))
    if not result.edits:
        return result
    comparisons = {result.period: comparison}
    if result.other_peak:
        comparisons[result.other_peak.period] = result.other_peak.comparison
    occupancies = list_occupancies(fleet, result.network.occupancies).tolist()
    appraisal = compute_appraisal(
        comparisons,
        sum(result.rule_check.costs_eur),
        build_unit_values(study.scenario.settings.unit_values),
        {vehicle_type.sumo_class: persons for vehicle_type, persons in zip(fleet, occupancies, strict=True)},
        has_gain=result.status in ("recommended", "screened"),
    )
    return replace(result, appraisal=appraisal)
