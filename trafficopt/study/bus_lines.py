"""Selects the journey times of the bus lines that a result reports, and checks them against their limit."""

from dataclasses import replace

from trafficopt.results.statistics import compare_line_times
from trafficopt.search.gain_test import get_test_seeds
from trafficopt.study.pipeline import Study
from trafficopt.study.result import Result
from trafficopt.traffic.user_model.model import UserMicroModel

_BASELINE_SEED_COUNT = 4  # a search has already run the untouched model on these seeds


def add_bus_lines(study: Study, result: Result, *, micro: bool) -> Result:
    """Return `result` with `bus_lines`. If its plan has a gain, the rule `bus_delay` is checked in both periods."""
    result = _select_bus_lines(study, result, micro=micro)
    if not (result.bus_lines and result.comparison.significant):
        return result
    lines = *result.bus_lines, *(result.other_peak.comparison.bus_lines if result.other_peak else ())
    times_s = [
        (line.name, time_s.before, time_s.after) for line in lines if (time_s := line.journey_time_s).is_deterioration
    ]
    return replace(result, rule_check=study.problem.rule_engine.check_bus_delays(result.rule_check, times_s))


def _select_bus_lines(study: Study, result: Result, *, micro: bool) -> Result:
    """Return `result` with `bus_lines`: from its microscopic check if that is valid, and otherwise mesoscopic.

    With `micro`, a SUMO model runs in its own configuration for them even if the result has no edits.
    """
    if result.micro and (result.micro.is_user_model or not result.micro.gridlock_reason):
        return replace(result, bus_lines=result.micro.comparison.bus_lines, bus_lines_model="microscopic")
    if micro and result.network.sumo and result.comparison.bus_lines and not result.edits:
        seeds, state = get_test_seeds(result.seed)[:_BASELINE_SEED_COUNT], result.network.initial_state
        runs = UserMicroModel(study.baseline).sample_network_state(state, seeds, untouched_only=True).after
        return replace(result, bus_lines=compare_line_times(runs, runs), bus_lines_model="microscopic")
    return replace(result, bus_lines=result.comparison.bus_lines)
