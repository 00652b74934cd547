"""Removes the edits that made a plan fail its microscopic confirmation."""

from itertools import chain, pairwise

import numpy as np

from trafficopt.edits import Plan, apply_plan
from trafficopt.search.gain_test import MAX_SAMPLE_COUNT, get_test_seeds
from trafficopt.search.race import Race
from trafficopt.study.pipeline import Study
from trafficopt.traffic.equilibrium import reassign_for_simulation
from trafficopt.traffic.routing.model import EXACT

_REPAIR_Z = 2.3  # stricter than in the search, because the plan is known to contain a harmful edit


def remove_harmful_edits(study: Study, search_race: Race, plan: Plan, fixed_edits: Plan, attempt: int) -> Plan:
    """Return a feasible plan that is shorter than `plan` and starts with `fixed_edits`, or `fixed_edits` itself.

    The edits race again, on seeds that are new for this `attempt`; edits that are feasible only together are one step.
    If all pass, the least certain step is removed.
    """
    problem, baseline, model = study.problem, study.baseline, study.problem.model
    study.worker_pool.progress.start_stage("Finding the harmful edits", MAX_SAMPLE_COUNT * len(plan), reset_rate=True)
    state, rng = apply_plan(model.network, fixed_edits), np.random.default_rng(0)
    assignment = model.solve(reassign_for_simulation(model, baseline.assignment, state, rng), EXACT)
    ends = [end for end in range(len(fixed_edits) + 1, len(plan) + 1) if not problem.check_plan(plan[:end]).violations]
    steps = [plan[start:end] for start, end in pairwise([len(fixed_edits), *ends])]
    race = Race(problem, search_race.sampler, study.worker_pool, get_test_seeds(baseline.seed, attempt), _REPAIR_Z)
    # The route model may have no gain for a step that SUMO credited in the search.
    estimates_s = {step: result.estimate_s if (result := search_race.results.get(step)) else 0.0 for step in steps}
    passed_steps, failed_steps = race.select_steps(fixed_edits, assignment, estimates_s)
    if failed_steps:
        return (*fixed_edits, *chain.from_iterable(passed_steps))
    for step in sorted(steps, key=lambda step: (gain_s := race.results[step].gain_s).mean / gain_s.deviation):
        if not problem.check_plan(reduced_plan := tuple(edit for edit in plan if edit not in step)).violations:
            return reduced_plan
    return fixed_edits
