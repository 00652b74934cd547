"""`UserMicroModel` against plain sumo."""

from dataclasses import replace

import numpy as np
import pytest
from sample_models import open_baseline, run_plain_sumo, write_model

from trafficopt import InputError, load_scenario
from trafficopt.service.worker.upload_sanitizer import sanitize_upload
from trafficopt.traffic.equilibrium import reassign_for_simulation
from trafficopt.traffic.sumo.run import SimulationJob, run_job
from trafficopt.traffic.user_model.demand_patch import find_rerouted_trips
from trafficopt.traffic.user_model.model import UserMicroModel
from trafficopt.traffic.user_model.totals import compute_paired_kpis

DIRECT, DETOUR = "A0B0 B0C0 C0C1 C1C2", "A0B0 B0B1 B1B2 B2C2 C2C1 C1B1 B1A1"
TYPES = '<vTypeDistribution id="mix"><vType id="slow" maxSpeed="8"/><vType id="fast" tau="1.4"/></vTypeDistribution>'


def set_lanes(baseline, **lane_counts):
    network = baseline.model.network
    lanes = {network.edge_ids.index(edge_id): lane_count for edge_id, lane_count in lane_counts.items()}
    return network.base_state.apply({"lanes": lanes})


@pytest.mark.slow
def test_user_micro_model_matches_plain_sumo(tmp_path):
    routes = (
        f'<route id="direct" edges="{DIRECT}"/><route id="detour" edges="{DETOUR}"/>'
        '<routeDistribution id="either" routes="direct detour" probabilities="2 1"/>'
        '<flow id="random" type="mix" route="either" end="200" probability="0.2"/>'
        '<flow id="routed" from="A1B1" to="B2C2" via="B1C1" end="200" number="20"/>'
        '<personFlow id="walker" end="200" number="5"><walk from="A1B1" to="B1C1"/></personFlow>'
    )
    additional = (
        f'{TYPES}<include href="sign.add.xml"/><inductionLoop id="loop" lane="A0B0_1" pos="9" file="loop.xml"/>'
        '<rerouter id="r" edges="A1B1"><interval begin="90" end="150"><closingReroute id="C1C2"/></interval></rerouter>'
    )
    options = {"step-length": 0.5, "default.speeddev": 0.2, "summary-output": "summary.xml", "log": "log.txt"}
    config = write_model(tmp_path / "user", routes, additional, **options)
    (config.parent / "sign.add.xml").write_text(
        '<add><variableSpeedSign id="s" lanes="A0B0_1" file="steps.xml"/></add>'
    )
    (config.parent / "steps.xml").write_text('<vss><step time="50" speed="5"/></vss>')
    user_files = set(config.parent.iterdir())
    with open_baseline(config) as baseline:
        model, network_state = UserMicroModel(baseline), set_lanes(baseline, B0C0=0)
        samples, unedited_samples = (
            model.sample_network_state(network_state, [5, 6]),
            model.sample_network_state(set_lanes(baseline), [5]),
        )
        model.export_pair(network_state, 5, tmp_path)
    assert set(config.parent.iterdir()) == user_files
    assert (
        unedited_samples.after == unedited_samples.references["untouched"] == unedited_samples.references["reassigned"]
    )
    (working_directory := tmp_path / "elsewhere").mkdir()
    for seed, untouched, after in zip([5, 6], samples.references["untouched"], samples.after, strict=True):
        user_trips, expected_h = run_plain_sumo(config, working_directory, f"--seed={seed}")
        assert untouched.travel_time_h == pytest.approx(expected_h, rel=1e-4)
        assert untouched.active_travel_time_h == pytest.approx(user_trips.xpath("sum(//walk/@duration)") / 3600)
        assert run_plain_sumo(tmp_path / "micro-before.sumocfg", working_directory, f"--seed={seed}")[1] == expected_h
        after_trips, after_h = run_plain_sumo(tmp_path / "micro-after.sumocfg", working_directory, f"--seed={seed}")
        assert after.travel_time_h == pytest.approx(after_h, rel=1e-4)
        assert sorted(after_trips.xpath("*/@id")) == sorted(user_trips.xpath("*/@id"))
        assert after.travel_time_h > untouched.travel_time_h


@pytest.mark.slow
def test_reassignment_reroutes_only_the_affected_drivers(tmp_path):
    routes = (
        f'<flow id="detour" end="300" number="30"><route edges="{DETOUR}"/></flow>'
        f'<flow id="direct" end="300" number="10"><route edges="{DIRECT}"/></flow>'
    )
    with open_baseline(write_model(tmp_path, routes)) as baseline:
        model, rng = baseline.model, np.random.default_rng(0)
        assert not find_rerouted_trips(
            model, reassign_for_simulation(model, baseline.assignment, set_lanes(baseline), rng)
        ).any()
        is_rerouted = find_rerouted_trips(
            model, reassign_for_simulation(model, baseline.assignment, set_lanes(baseline, B0C0=0), rng)
        )
    assert is_rerouted.tolist() == [vehicle_id.startswith("direct") for vehicle_id in model.trips.sumo_vehicles.ids]


@pytest.mark.parametrize(
    "flow_tail", [f'><route edges="{DETOUR}"/></flow>', ' from="A0B0" to="B1A1" via="B2C2"/>'], ids=["route", "via"]
)
@pytest.mark.slow
def test_reassigned_reference_cancels_the_gain_of_closing_a_voluntary_detour(tmp_path, flow_tail):
    with open_baseline(write_model(tmp_path, f'<flow id="f" end="300" number="30"{flow_tail}')) as baseline:
        samples = UserMicroModel(baseline).sample_network_state(set_lanes(baseline, B2C2=0), [1])
    after_h = samples.after[0].travel_time_h
    assert after_h < 0.8 * samples.references["untouched"][0].travel_time_h
    assert after_h == pytest.approx(samples.references["reassigned"][0].travel_time_h, rel=0.03)


@pytest.mark.parametrize("options", [{"end": 150}, {"max-depart-delay": 5}], ids=["end", "max-depart-delay"])
@pytest.mark.slow
def test_user_micro_model_does_not_count_unfinished_trips_as_a_gain(tmp_path, options):
    routes = '<flow id="f" from="A0B0" to="A0B0" end="150" number="150" departLane="free" arrivalLane="2"/>'
    with open_baseline(write_model(tmp_path, routes, lane_count=2, **options)) as baseline:
        samples = UserMicroModel(baseline).sample_network_state(set_lanes(baseline, A0B0=1), [1], untouched_only=True)
    (before,), (after,) = samples.references["untouched"], samples.after
    assert after.unfinished > before.unfinished
    assert after.travel_time_h > before.travel_time_h


@pytest.mark.slow
def test_export_pair_moves_a_closed_trip_end_to_the_opposite_edge(tmp_path):
    routes = '<flow id="f" from="A1B1 " to="B2C2" end="50" number="5"/>'  # sumo accepts the trailing space
    with open_baseline(write_model(tmp_path / "user", routes)) as baseline:
        UserMicroModel(baseline).export_pair(set_lanes(baseline, A1B1=0), 1, tmp_path)
    trips, _ = run_plain_sumo(tmp_path / "micro-after.sumocfg", tmp_path)
    assert trips.xpath("tripinfo/@departLane") == ["B1A1_1"] * 5


@pytest.mark.slow
def test_user_micro_model_keeps_the_options_with_synthetic_demand(tmp_path):
    additional = '<vType id="van"/><trip id="own" depart="0" from="A0B0" to="B0C0"/>'
    config = write_model(tmp_path / "user", "", additional, **{"step-length": 0.5, "end": 10})
    with open_baseline(config, trips=30, period="morning") as baseline:
        model, network_state = UserMicroModel(baseline), set_lanes(baseline, B0C0=0)
        (after,) = model.sample_network_state(network_state, [1]).after
        model.export_pair(network_state, 1, tmp_path)
    trips, expected_h = run_plain_sumo(tmp_path / "micro-after.sumocfg", tmp_path)
    assert (len(trips.xpath("tripinfo")), after.unfinished) == (len(baseline.model.trips), 0)
    assert after.travel_time_h == pytest.approx(expected_h, rel=1e-4)
    assert any(arrival.endswith(".50") for arrival in trips.xpath("tripinfo/@arrival"))


def test_user_micro_model_writes_nothing_outside_its_working_directory(tmp_path):
    (external := tmp_path / "outside").mkdir()
    routes = (
        f'<vType id="t"><param key="has.ssm.device" value="true"/><param key="device.ssm.file" value="{external}/1"/>'
        '</vType><trip id="car" type="t" depart="0" from="A0B0" to="B0C0"/>'
    )
    additional = (
        f'<edgeData id="e" file="{external}/2"/><timedEvent type="SaveTLSStates" source="B1" dest="{external}/3"/>'
        f'<calibrator id="c" edge="A0B0" pos="5" output="{external}/4"/>'
    )
    names = "netstate", "l", "device.rerouting.output", "device.ssm.file", "save-state.prefix", "output-prefix"
    options = {name: external / name for name in names} | {"device.ssm.probability": 1, "save-state.times": 1}
    with open_baseline(write_model(tmp_path / "user", routes, additional, **options)) as baseline:
        assert UserMicroModel(baseline).sample_network_state(set_lanes(baseline), [1]).after[0].unfinished == 0
    assert not list(external.iterdir())


@pytest.mark.parametrize(
    ("additional", "options", "message"),
    [
        ('<variableSpeedSign id="s" lanes="A0B0_1" file="../other.xml"/>', {}, "not among the uploaded files"),
        ("", {"w": "../other.xml"}, "not among the uploaded files"),
        ("", {"load-state": "../other.xml"}, "not among the uploaded files"),
        ("", {"routing-algorithm": "${HOME}"}, "environment variable"),
    ],
)
def test_sanitize_upload_rejects_references_outside_the_upload(tmp_path, additional, options, message):
    (tmp_path / "other.xml").write_text("<additional/>")
    config = write_model(tmp_path / "upload", "", additional, **options)
    with pytest.raises(InputError, match=message):
        sanitize_upload(config.parent, {"network": config.name})


@pytest.mark.slow
def test_compute_paired_kpis_excludes_person_time_from_the_discard_penalty(tmp_path):
    routes = (
        f'<flow id="cars" end="100" number="10"><route edges="{DIRECT}"/></flow>'
        '<personFlow id="walker" end="100" number="50"><walk from="A1B1" to="B1C1"/></personFlow>'
    )
    scenario = load_scenario(network=write_model(tmp_path, routes))

    def run_with_options(*options):
        configuration = scenario.model.trips.sumo_vehicles.configuration
        files = replace(configuration, options=dict(options)).build_files("run", scenario.network.sumo.xml, 1)
        return run_job(SimulationJob(files, (), (), 1.0, is_micro=True, end_s=3600))

    runs = [run_with_options(("max-num-vehicles", "1"), ("max-depart-delay", "1")), run_with_options()]
    missing_count = len(runs[1].vehicle_ids) - len(runs[0].vehicle_ids)
    charged_s = 3600 * compute_paired_kpis(scenario.model, runs)[0].travel_time_h - runs[0].persons_s
    assert missing_count > 0
    assert charged_s == pytest.approx(runs[1].driving_s.sum(), rel=0.3)
