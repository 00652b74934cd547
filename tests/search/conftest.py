import pytest
from samples import write_one_way_town

import trafficopt
from trafficopt.core.progress import Progress
from trafficopt.search.budget import SearchBudget
from trafficopt.search.environment import SearchContext, SearchEnvironment
from trafficopt.search.options import SearchOptions
from trafficopt.search.plan_evaluator import PlanEvaluator
from trafficopt.study.pipeline import build_problem, open_study


@pytest.fixture(scope="session")
def town_scenario(tmp_path_factory):
    return trafficopt.load_scenario(
        network=write_one_way_town(tmp_path_factory.mktemp("town")), trips=1500, period="morning"
    )


@pytest.fixture(scope="session")
def town_study(town_scenario):
    with open_study(town_scenario, build_problem(town_scenario), seed=0, workers=2, progress=Progress()) as study:
        yield study


@pytest.fixture(scope="session")
def environment_factory(town_study):
    def create_environment(step_budget=120, environment_class=SearchEnvironment, max_edits=3, race=None):
        budget = SearchBudget(20, None, Progress())
        evaluator, options = PlanEvaluator(town_study.baselines, budget), SearchOptions(max_edits=max_edits)
        context = SearchContext(town_study.problem, evaluator, budget, town_study.executor, options, race)
        return environment_class(context, step_budget)

    return create_environment


@pytest.fixture(scope="session")
def shared_environment(environment_factory):
    """For tests that do not modify it."""
    return environment_factory()
