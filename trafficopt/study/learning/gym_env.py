"""The search as a Gymnasium environment, for external agents."""

import sys
from contextlib import ExitStack
from typing import Any

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.progress import Progress
from trafficopt.edits.plan_file import PLAN_FORMAT
from trafficopt.scenario.loading import Scenario
from trafficopt.search.agent.plan_env import PlanEnv
from trafficopt.search.environment import create_environment
from trafficopt.search.options import parse_search_options
from trafficopt.study.pipeline import build_problem, open_study


class TrafficEnv(PlanEnv):
    """An action adds one of `moves` to the plan, and the last action stops. The reward is the gain in percent.

    An infeasible action leaves the state unchanged and has reward 0. No reward confirms a gain: pass `plan` to
    `evaluate` for that. The constructor equilibrates the baseline in SUMO; `close` stops the worker threads.

    Parameters
    ----------
    scenario
        The network, demand and rules, from `load_scenario`.
    max_edits
        The maximum number of edits in the plan. An episode is truncated after three times as many steps.
    reward
        "mixed" for the route model's estimate after its correction by SUMO, or "sumo" for a SUMO run at each step.
    seed
        The seed from which the SUMO seeds are derived.
    workers
        The number of concurrent SUMO runs and assignments. By default, the number of available cores.

    Attributes
    ----------
    moves
        By action: its one or two edits, as entries of a plan file.
    move_edges
        By action: its edges, which are node indices of the observation's `graph`.

    Raises
    ------
    InputError
        If `reward` or `max_edits` is invalid, or the rules allow no edit that affects traffic.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        max_edits: int = 10,
        reward: str = "mixed",
        seed: int = 0,
        workers: int | None = None,
    ) -> None:
        if max_edits < 1:
            raise InputError(f"max_edits is {max_edits}, but must be at least 1.")
        options, problem = parse_search_options(max_edits=max_edits, reward=reward), build_problem(scenario)
        with ExitStack() as stack:
            study = stack.enter_context(open_study(scenario, problem, seed=seed, workers=workers, progress=Progress()))
            space = create_environment(problem, study.baselines, options, sys.maxsize)
            if not (action_edits := space.action_set.edits):
                raise InputError(f"The rules allow no edit that would affect any traffic in {scenario.network.name}.")
            self._exit_stack = stack.pop_all()
        super().__init__(space)
        self.moves = [[edit.to_entry(scenario.network) for edit in edits] for edits in action_edits]
        self.move_edges = [[edge for edit in edits for edge in edit.edges] for edits in action_edits]

    @property
    def plan(self) -> dict[str, Any]:
        """The episode's plan so far, as `evaluate` and `check` accept it."""
        entries = [entry for index in self.node.action_indices for entry in self.moves[index]]
        return {"format": PLAN_FORMAT, "edits": entries}

    def action_masks(self) -> np.ndarray:
        """Return a Boolean array that is true for the feasible actions, which always include the last one (stop)."""
        self.space.last_rewards[:] = np.inf  # the search's mask would exclude the pairs that have not yet improved
        self.space.is_rejected[:] = False
        mask = super().action_masks()
        self.space.last_rewards[:] = np.nan  # observations must not depend on earlier episodes
        return mask

    def close(self) -> None:
        self._exit_stack.close()
