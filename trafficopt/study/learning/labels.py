"""Measures single actions in SUMO, as the search's tests do, to label the gain model's training data."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from trafficopt.core.errors import RunError
from trafficopt.edits import Plan
from trafficopt.search.agent.step_graph import Record, build_step_graph
from trafficopt.search.environment import SearchEnvironment
from trafficopt.search.gain_test import get_test_seeds
from trafficopt.search.pruning import assign_plan
from trafficopt.traffic.micro.gain_sampling import GainSampler, create_gain_sampler
from trafficopt.traffic.routing.model import CONVERGED, Assignment


@dataclass(frozen=True)
class LabelOptions:
    """The sample of one network's actions."""

    label_count: int = 24
    max_count_per_kind: int = 8  # pairs of edits count as one further kind
    seed_count: int = 1
    max_vehicle_count: float = 150.0  # the mean in an action's subarea, to which the CPU time is proportional


def collect_labels(environment: SearchEnvironment, options: LabelOptions) -> list[Record]:
    """Simulate actions concurrently at the root of `environment`, and omit those on which SUMO fails.

    A label is the action's step graph with its `kinds` of edit and, by seed, `gains_h`, their prior standard deviations
    `noises_h`, and the travel time `simulated_h` in its runs. All are in vehicle-hours per hour.
    """
    baseline = environment.context.evaluator.baseline
    sampler = create_gain_sampler(baseline)
    steps = list(islice(_iterate_steps(environment, sampler, options), options.label_count))
    measure_step = partial(_measure_step, environment, sampler, options.seed_count)
    return list(filter(None, baseline.worker_pool.map_concurrently(measure_step, steps)))


def _iterate_steps(
    environment: SearchEnvironment, sampler: GainSampler, options: LabelOptions
) -> Iterator[tuple[Plan, Assignment]]:
    """Yield actions that do not overlap, in screening order and whatever their estimate, with their assignments."""
    model, before, action_set = environment.context.problem.model, environment.assignment, environment.action_set
    vehicle_counts = model.compute_edge_vehicle_seconds(before) / (3600 * model.trips.duration_h)
    indices, kind_counts = list[int](), Counter[str]()
    for index, edits in enumerate(action_set.edits):
        kind = edits[0].kind if len(edits) == 1 else "pair"
        if kind_counts[kind] >= options.max_count_per_kind or action_set.is_overlapping[index][indices].any():
            continue
        if not (after := assign_plan(model, before, edits)):
            continue
        after = model.solve(after, CONVERGED)
        is_simulated = sampler.select_junctions(before, after)[model.network.target]
        if vehicle_counts[is_simulated].sum() <= options.max_vehicle_count:
            indices.append(index)
            kind_counts[kind] += 1
            yield edits, after


def _measure_step(
    environment: SearchEnvironment, sampler: GainSampler, seed_count: int, step: tuple[Plan, Assignment]
) -> Record | None:
    model, before, (edits, after) = environment.context.problem.model, environment.assignment, step
    try:  # a warm-up uses seeds too, so the sampler gets all of them
        samples = list(islice(sampler.sample_gains(before, after, get_test_seeds(0)), seed_count))
    except RunError:
        return None
    values_s = np.transpose([(sample.gain_s, sample.noise_s, sample.simulated_s) for sample in samples])
    return {
        **build_step_graph(model, before, after, sampler.select_junctions(before, after)),
        **dict(zip(("gains_h", "noises_h", "simulated_h"), values_s / (3600 * model.trips.duration_h), strict=True)),
        "kinds": np.array([edit.kind for edit in edits]),
    }
