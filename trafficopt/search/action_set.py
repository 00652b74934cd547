"""The action set of one search iteration: the feasible edits, and pairs of edits, that screening ranks highest."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from trafficopt.edits import Edit, Plan
from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.model import Network
from trafficopt.search.pairs import find_pairs
from trafficopt.search.problem import MIN_GAIN_PCT, SearchProblem
from trafficopt.search.space import rank_indices
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.routing.screening import ScreeningEstimates, ScreeningModel, find_opened_section

type Action = tuple[int, ...]  # one or two indices into `RuleEngine.candidates`

MAX_SINGLE_COUNT, MAX_PAIR_COUNT = 450, 150
_NEARBY_DISTANCE_M = 400.0
_OPTIMISTIC_DETOUR_S = 5.0  # low, so that no improving edit is screened out; the route model rejects false positives


@dataclass(frozen=True, eq=False)
class ActionSet:
    """Arrays are indexed by action, in descending order of expected gain."""

    actions: list[Action]
    edits: list[Plan]
    estimates: ScreeningEstimates
    screening_gain_pct: Floats  # percent of the total travel time, per edit
    rejected_candidates: list[int]  # infeasible candidates with a positive screening estimate, in descending order
    reactivated_actions: list[Action]  # did not improve, but their screening gain has since risen by the shortfall
    network: Network

    @cached_property
    def similarity(self) -> Floats:
        """By two actions: the cosine similarity, from 0 to 1, of their (kind, edge) pairs."""
        shared_counts = self._count_shared_keys(lambda edit: [(edit.kind, edge) for edge in edit.edges])
        return shared_counts / np.sqrt(np.outer(shared_counts.diagonal(), shared_counts.diagonal()))

    @cached_property
    def is_overlapping(self) -> Flags:
        return self._count_shared_keys(lambda edit: edit.resources) > 0

    @cached_property
    def is_nearby(self) -> Flags:
        centroids = [compute_midpoints(self.network, edits).mean(0) for edits in self.edits]
        return cdist(centroids, centroids) < _NEARBY_DISTANCE_M

    def _count_shared_keys(self, get_keys: Callable[[Edit], Iterable[Hashable]]) -> Floats:
        key_columns: dict[Hashable, int] = {}
        rows, columns = np.transpose(
            [
                (action_index, key_columns.setdefault(key, len(key_columns)))
                for action_index, edits in enumerate(self.edits)
                for edit in edits
                for key in get_keys(edit)
            ]
        )
        incidence = csr_array((np.ones(len(rows), np.float32), (rows, columns)))
        return (incidence @ incidence.T).toarray()


def compute_midpoints(network: Network, edits: Plan) -> Floats:
    """Return the midpoints, in metres, of the segments of `edits`."""
    return network.midpoints[[segment for edit in edits for segment in edit.segments]]


class ActionSetBuilder:
    """Builds the action set of each iteration."""

    def __init__(self, problem: SearchProblem) -> None:
        self._network, self._rule_engine = problem.model.network, problem.rule_engine
        self._screening_model = ScreeningModel(
            problem.model, problem.rule_engine.candidates, counts_persons=problem.objective.counts_persons
        )
        self._pairs: list[tuple[int, int]] | None = None

    def build_action_set(
        self,
        plan: Plan,
        assignment: Assignment,
        rewards: Mapping[Action, float],
        screening_gains_pct: Mapping[Action, float],
    ) -> ActionSet:
        """Return the actions that may extend `plan`, whose `assignment` must have exact shortest-path trees.

        `rewards` and `screening_gains_pct` hold the values at each action's last evaluation.
        """
        estimates, is_feasible = self._screening_model.estimate_edits(assignment), self._rule_engine.compute_mask(plan)
        relief_s, shortcut_s, displaced_count = estimates.relief_s, estimates.shortcut_s, estimates.displaced_count
        if self._pairs is None:
            optimistic_saving_s = relief_s + shortcut_s - _OPTIMISTIC_DETOUR_S * displaced_count
            self._pairs = find_pairs(self._network, self._rule_engine, is_feasible, optimistic_saving_s)
        pairs = [pair for pair in self._pairs if not self._rule_engine.check(plan + self._get_edits(pair)).violations]
        # Closing a direction can gain by itself (Braess's paradox), so every edit that affects traffic is included.
        singles = np.flatnonzero(is_feasible & ((relief_s > 0) | (shortcut_s > 0) | (displaced_count > 0)))
        actions: list[Action] = [*((index,) for index in singles.tolist()), *pairs]
        first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
        pair_shortcut_s = np.maximum(
            shortcut_s[first] + shortcut_s[second], self._estimate_corridors(pairs, assignment)
        )
        relief_s = np.append(relief_s[singles], relief_s[first] + relief_s[second])
        shortcut_s = np.append(shortcut_s[singles], pair_shortcut_s)
        displaced_count = np.append(
            displaced_count[singles], np.maximum(displaced_count[first], displaced_count[second])
        )
        sizes = np.array([len(action) for action in actions])
        pct_per_s = 100 / assignment.total_s / np.maximum(sizes, 1)
        # Screening overestimates the cost of a removed lane, because drivers would change route.
        optimistic_gain_pct = (relief_s.clip(0) + shortcut_s - _OPTIMISTIC_DETOUR_S * displaced_count) * pct_per_s
        gain_pct = ScreeningEstimates(relief_s, shortcut_s, displaced_count).net_saving_s * pct_per_s
        last_rewards, last_gain_pct = (
            np.array([values.get(action, np.nan) for action in actions]) for values in (rewards, screening_gains_pct)
        )
        is_reactivated = (last_rewards <= MIN_GAIN_PCT) & (
            gain_pct - last_gain_pct > MIN_GAIN_PCT - np.minimum(last_rewards, 0)
        )
        scores = np.where(np.isnan(last_rewards) | is_reactivated, optimistic_gain_pct, last_rewards)
        order = np.array(rank_indices(np.isfinite(scores), scores), dtype=int)
        is_single = sizes[order] == 1
        order = order[
            np.where(is_single, is_single.cumsum() <= MAX_SINGLE_COUNT, (~is_single).cumsum() <= MAX_PAIR_COUNT)
        ]
        return ActionSet(
            actions=[actions[index] for index in order],
            edits=[self._get_edits(actions[index]) for index in order],
            estimates=ScreeningEstimates(relief_s[order], shortcut_s[order], displaced_count[order]),
            screening_gain_pct=gain_pct[order],
            rejected_candidates=rank_indices(~is_feasible & (estimates.net_saving_s > 0), estimates.net_saving_s),
            reactivated_actions=list(compress(actions, is_reactivated)),
            network=self._network,
        )

    def _get_edits(self, action: Action) -> Plan:
        return tuple(self._rule_engine.candidates[index] for index in action)

    def _estimate_corridors(self, pairs: list[tuple[int, int]], assignment: Assignment) -> Floats:
        """Return the vehicle-seconds saved by a shortcut through both edits, for pairs that open adjacent sections."""
        sections = []
        for pair in pairs:
            first, second = (find_opened_section(self._network, edit) for edit in self._get_edits(pair))
            is_adjacent = first and second and self._network.target[second[-1]] == self._network.source[first[0]]
            sections.append(second + first if is_adjacent else ())
        return self._screening_model.estimate_shortcuts(assignment, sections) if any(sections) else np.zeros(len(pairs))
