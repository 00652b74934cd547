"""The user's parameters of a search, with their defaults and limits. Imports no numerical library."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trafficopt.core.errors import InputError
from trafficopt.core.validation_errors import format_validation_errors

MethodName = Literal["dqn", "greedy", "annealing", "genetic", "random", "q-learning", "sarsa"]
METHOD_NAMES: tuple[str, ...] = get_args(MethodName)


class SearchOptions(BaseModel):
    """The search parameters. The field order is the order of the labels in a batch run's directory name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: MethodName = Field(default="dqn", description=f"The search method: {', '.join(METHOD_NAMES)}.")
    reward: Literal["mixed", "sumo"] = Field(
        default="mixed", description="mixed: explore on the route model. sumo: take every reward from SUMO."
    )
    max_edits: int = Field(default=10, ge=0, le=1000, description="The maximum number of edits in the plan.")
    sumo_runs: int | None = Field(
        default=None,
        ge=0,
        le=1_000_000,
        description="The search budget in SUMO runs. By default scaled to the scenario.",
    )
    minutes: float | None = Field(default=None, gt=0, description="The time limit of the search.")
    edit_kinds: str | None = Field(
        default=None,
        max_length=1000,
        description="Comma-separated kinds of edit to search, or the groups street, junction and bus. By default all, "
        "but bus lanes only with person time in the objective.",
    )

    @property
    def reward_from_sumo(self) -> bool:
        return self.reward == "sumo"


DEFAULT_SEARCH_OPTIONS = SearchOptions()


def parse_search_options(**values: Any) -> SearchOptions:
    """Return the options with these field `values`. Raises `InputError`, naming the flag, if one is invalid."""
    try:
        return SearchOptions(**values)
    except ValidationError as error:
        errors = [{**entry, "loc": [f"--{entry['loc'][0]}".replace("_", "-")]} for entry in error.errors()]
        raise InputError(format_validation_errors(errors)) from None
