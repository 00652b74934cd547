"""Attaches the search's SUMO measurement of each step to the edits of its result."""

from dataclasses import replace

from trafficopt.edits import Edit, Plan
from trafficopt.results.records import StepMeasurement
from trafficopt.search.race import Race
from trafficopt.study.result import Result
from trafficopt.traffic.micro.gain_sampling import MesoscopicSampler


def add_measurements(result: Result, race: Race, kept_edits: Plan) -> Result:
    """Return `result` with `is_kept` and `measurement` set on its edits.

    An edit has no measurement if it is in `kept_edits`, or if another edit of its step is no longer in the plan.
    """
    comparison = result.micro.comparison if result.micro else result.comparison
    # The samplers return person time divided by the car occupancy.
    hours_per_s = (race.problem.model.buses.car_occupancy if comparison.counts_persons else 1.0) / 3600
    edit_numbers = {edit.edit: number for number, edit in enumerate(result.edits, 1) if edit.edit not in kept_edits}
    measurements: dict[Edit, StepMeasurement] = {}
    for step, test in reversed(race.results.items()):  # an edit in two steps takes the later one
        if test.passed and test.measured_s and all(edit in edit_numbers for edit in step):
            change_h, standard_error_h = -hours_per_s * test.measured_s.mean, hours_per_s * test.measured_s.deviation
            measurement = StepMeasurement(
                edit_numbers=tuple(sorted(map(edit_numbers.pop, step))),
                kpi=comparison.judged_kpi,
                model="mesoscopic" if isinstance(race.sampler, MesoscopicSampler) else "microscopic",
                seed_count=test.sample_count,
                change_h=change_h,
                standard_error_h=standard_error_h,
                change_pct=100 * change_h / comparison.judged_time.before,
                standard_error_pct=100 * standard_error_h / comparison.judged_time.before,
            )
            measurements |= dict.fromkeys(step, measurement)
    edits = (
        replace(edit, is_kept=edit.edit in kept_edits, measurement=measurements.get(edit.edit)) for edit in result.edits
    )
    return replace(result, edits=tuple(edits))
