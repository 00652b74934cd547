import numpy as np
import pytest

import trafficopt
from trafficopt.search.agent.qnetwork import load_q_network
from trafficopt.search.agent.weights import read_arrays
from trafficopt.study.learning.experience import read_experience
from trafficopt.traffic.worker_pool import WorkerPool

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def shorten_training(monkeypatch):
    monkeypatch.setattr("trafficopt.study.learning.collection._STEP_BUDGET", 30)
    monkeypatch.setattr("trafficopt.study.learning.fitting._BATCH_SIZE", 8)
    monkeypatch.setattr("trafficopt.study.learning.fitting._GAIN_UPDATE_COUNT", 5)


def test_resumed_and_repeated_trainings_equal_the_uninterrupted_one(town_scenario, tmp_path, monkeypatch):
    def interrupt_second_town(update):
        if update.stage == "Town 2 of 2":
            raise KeyboardInterrupt

    arguments = {"towns": 0, "scenarios": [town_scenario, town_scenario], "labels": 1}
    expected = trafficopt.train(tmp_path / "uninterrupted", **arguments)
    with pytest.raises(KeyboardInterrupt):
        trafficopt.train(tmp_path / "interrupted", **arguments, on_progress=interrupt_second_town)
    with pytest.raises(trafficopt.InputError, match="not empty"):
        trafficopt.train(tmp_path / "interrupted", **arguments)
    result = trafficopt.train(tmp_path / "interrupted", **arguments, resume=True)
    assert result.metrics == expected.metrics
    assert expected.metrics[1].agent_error < expected.metrics[1].screening_error
    np.testing.assert_equal(read_arrays(result.agent_file), read_arrays(expected.agent_file))
    assert "Training on 2 towns" in (tmp_path / "interrupted" / "curves.html").read_text()
    (label,) = read_experience(tmp_path / "interrupted" / "lessons" / "experience-1.npz").labels
    assert label["simulated_h"] > 0
    assert load_q_network(read_arrays(result.agent_file)).gain_model.predict_gains([label])[0].deviation > 0
    monkeypatch.delattr(WorkerPool, "execute_job")
    repeated = trafficopt.train(tmp_path / "repeated", experience=tmp_path / "interrupted")
    np.testing.assert_equal(read_arrays(repeated.agent_file), read_arrays(expected.agent_file))


def test_train_rejects_directory_without_experience(tmp_path):
    with pytest.raises(trafficopt.InputError, match="must be a directory that train wrote"):
        trafficopt.train(tmp_path / "out", experience=tmp_path)
    (tmp_path / "lessons").mkdir()
    np.savez(tmp_path / "lessons" / "experience-1.npz", rewards=np.zeros(1))
    with pytest.raises(trafficopt.InputError, match="not a file of experience"):
        trafficopt.train(tmp_path / "out", experience=tmp_path)
