import signal

import psutil
import pytest
from samples import generate_sidewalk_grid

from trafficopt import RunError
from trafficopt.sumo_tools.connection import connect_sumo


@pytest.mark.slow
def test_stalled_sumo_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("trafficopt.sumo_tools.connection._COMMAND_TIMEOUT_S", 0.5)
    monkeypatch.setattr("trafficopt.sumo_tools.connection._EXIT_TIMEOUT_S", 0)
    (tmp_path / "net.xml").write_bytes(generate_sidewalk_grid("--grid.number=2"))
    with pytest.raises(RunError, match=f"status -{signal.SIGKILL}"), connect_sumo(["-n", "net.xml"], tmp_path) as sumo:
        sumo.advance_to(1e12)
    assert not [child for child in psutil.Process().children() if child.name() == "sumo"]
