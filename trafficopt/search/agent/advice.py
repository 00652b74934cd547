"""Decides when the agent queries the supervisor, and builds the supervisor's input."""

from collections import deque

import numpy as np

from trafficopt.edits import Edit
from trafficopt.network.arrays import Flags
from trafficopt.rules import ExplorationState, Supervisor
from trafficopt.search.environment import SearchEnvironment
from trafficopt.search.problem import SearchProblem
from trafficopt.traffic.routing.assignment_iteration import INVERSE_CAPACITY

_STALL_STEP_COUNT = 12  # consecutive non-improving steps
_QUERY_PROBABILITY = 0.15  # with advice = "sometimes"


class AdviceScheduler:
    def __init__(self, problem: SearchProblem, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        self.supervisor = Supervisor(problem.model.network, problem.settings)
        self._recent_edits: deque[Edit] = deque(maxlen=_STALL_STEP_COUNT)
        self._idle_step_count = 0

    def record_step(self, edit: Edit, is_improving: bool) -> None:
        self._recent_edits.append(edit)
        self._idle_step_count = 0 if is_improving else self._idle_step_count + 1

    def request_action(self, environment: SearchEnvironment, mask: Flags) -> int | None:
        """Return the index of the advised action at the root, or None if there is no query or no advice."""
        is_stalled, is_sampled = self._idle_step_count >= _STALL_STEP_COUNT, self._rng.random() < _QUERY_PROBABILITY
        if not {"always": True, "sometimes": is_sampled, "stuck": is_stalled}.get(self._problem.settings.advice):
            return None
        action_indices, assignment = np.flatnonzero(mask), environment.root.state.assignment
        arc_count, lanes = len(self._problem.model.graph.head), assignment.network_state.lanes
        advice = self.supervisor.suggest_edits(
            ExplorationState(
                edits=[environment.action_set.edits[index][0] for index in action_indices],
                saturation=assignment.flow[arc_count:]
                * assignment.delay_parameters[arc_count:, INVERSE_CAPACITY]
                * (lanes > 0),
                lanes=lanes,
                detour_saving_h=environment.action_set.estimates.shortcut_s[action_indices] / 3600,
                recent_edits=tuple(self._recent_edits),
                is_stalled=is_stalled,
                is_evaluated=~np.isnan(environment.last_rewards[action_indices]),
            )
        )
        return int(action_indices[advice.edits[0]]) if advice else None
